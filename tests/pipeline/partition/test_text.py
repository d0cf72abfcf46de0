"""Free text is known by sight, is learnt, and is never kept."""

import pickle
import random
from itertools import chain

import numpy as np
import pandas as pd
import pytest

from awoe import AWOE
from awoe.core.learners.plus.blend import IMAGINED_GAIN
from awoe.core.model import cache
from awoe.core.records.words import MOST_WORDS, is_phrase, words_of
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.forgetting import forget
from tests.pipeline.partition.test_steering import restore
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled
from tests.support.texts import CUES, accuracy, random_words, tickets

TICKETS = tickets(700)


def delayed(documents, delay=40):
    pairs = zip(map(unlabelled, documents[delay:]), map(label_for, documents), strict=False)
    return [*map(unlabelled, documents[:delay]), *chain(*pairs)]


def kinds(driver):
    return {feature.name: feature.kind for feature in driver.model.features}


def stored(driver):
    return b"".join(driver.snapshot().values()) + driver.model.encoded_names()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can't log_in, v2!", ["can", "t", "log", "in", "v2", "!"]),
        ("STRASSE Straße ＡＢ cafe\u0301", ["strasse", "strasse", "ab", "café"]),  # noqa: RUF001
        ("要退款ok👍\ufe0f", ["要退", "退款", "款", "ok", "👍"]),
        ("हिन्दी भाषा \ud800 환불을", ["हिन्दी", "भाषा", "환불을"]),
        (" ... ", []),
    ],
)
def test_words(text, expected):
    words = words_of(["before", text, "after"])
    assert [words.letters[start:end] for start, end in words.spans] == ["before", *expected, "after"]
    assert words.bounds.tolist() == [0, 1, 1 + len(expected), 2 + len(expected)]


def test_the_hashes_that_stored_models_hold_stay():
    assert words_of(["refund refunds"]).hashes.tolist() == [8904276166332341, 4653846540341173]


def test_a_long_text_is_read_at_both_ends():
    words = words_of([f"first {'and so on ' * 50_000} last"] * 2)
    assert words.bounds.tolist() == [0, MOST_WORDS, 2 * MOST_WORDS]
    assert words.hashes[[0, -1]].tolist() == words_of(["first last"]).hashes.tolist()


def test_phrases():
    assert all(map(is_phrase, ["fix the build", "我想要退款", "ขอคืนเงิน"]))
    assert not any(map(is_phrase, ["Group 70", "New York", "2021-03-04 15:30 UTC", "北京", "x" * 300]))


@pytest.mark.parametrize(
    "script",
    [
        {},
        {"cues": {"a": "退款", "b": "密码"}, "letters": list(map(chr, range(0x4E00, 0x5000))), "gap": ""},
        {"cues": {"a": "คืนเงิน", "b": "รหัสผ่าน"}, "letters": list(map(chr, range(0xE01, 0xE2F))), "gap": ""},
    ],
    ids=["latin", "chinese", "thai"],
)
def test_text_is_known_by_sight_and_teaches_through_late_labels(script):
    documents = tickets(700, **script)
    driver = Driver().send(delayed(documents))
    assert kinds(driver) == {"shop": "category", "size": "number", "subject": "text"}
    assert accuracy(driver, documents) > 0.95
    assert not driver.warnings


def test_batches_restarts_and_the_order_of_fields_change_nothing():
    documents = [
        one | {"features": one["features"] | {"body": one["features"]["subject"][3:]}} for one in TICKETS
    ]
    turned = [one | {"features": dict(reversed(one["features"].items()))} for one in documents]
    whole, driver, messages = Driver().send(delayed(documents)), Driver(), delayed(turned)
    for start in range(0, len(messages), 450):
        driver.send(messages[start : start + 20], 1).restart().send(messages[start + 20 : start + 450], 97)
    assert driver.values == whole.values


def test_python_agrees_by_record_and_by_table():
    by_record, by_table, made = AWOE(), AWOE(), []
    for at, one in enumerate(TICKETS[:300]):
        x = one["features"] if at % 2 else dict(reversed(one["features"].items()))
        made.append(by_record.observe_one(x, at))
        by_record.label_one(at, one["label"])
    table = pd.DataFrame([one["features"] for one in TICKETS])
    by_table.learn_many(table[:300], [one["label"] for one in TICKETS[:300]])
    expected = Driver().send(delayed(TICKETS[:300], 1)[:1])
    expected.send(
        [label_for(TICKETS[0]), *chain(*((unlabelled(one), label_for(one)) for one in TICKETS[1:300]))]
    )
    assert made == [one["probabilities"] for one in expected.predictions]
    asked = [list(by_table.predict_proba_one(one["features"]).values()) for one in TICKETS[300:]]
    assert by_table.predict_proba_many(table[300:]).to_numpy().tolist() == asked


def test_no_prediction_sees_its_own_label_or_a_later_one():
    rng = random.Random(1)
    changed = [*TICKETS[:400], *(one | {"label": rng.choice(list(CUES))} for one in TICKETS[400:])]
    for spell, same in ((list, 401), (delayed, 441)):
        first, second = (Driver().send(spell(documents)).verdicts for documents in (TICKETS, changed))
        assert first[:same] == second[:same] and first != second


@pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
def test_no_text_is_kept_in_the_clear(learner):
    driver = Driver(learner=learner)
    short = {"id": "short", "features": {"subject": "shortsecret"}}
    for messages in (delayed(TICKETS[:5], 2), [short, *delayed(TICKETS[5:200]), short]):
        kept = stored(driver.send(messages))
        assert not any(word.encode() in kept for word in (*CUES.values(), "shortsecret"))
    assert len(driver.warnings) == 1 + (learner == "awoe")  # One is of the id that came twice.


def test_a_few_phrases_that_recur_are_categories_with_names():
    names = ["paid by card", "paid in cash", "not yet paid"]
    documents = [{"features": {"how": names[at % 3]}, "label": at % 3} for at in range(200)]
    driver = Driver(learner="awoe").send(documents)
    assert driver.model.features[0].categories == dict(zip(names, range(3), strict=True))
    plain = Driver(learner="awoe").send(
        [one | {"features": {"how": f"c{one['label']}"}} for one in documents]
    )
    assert driver.verdicts == plain.verdicts and kinds(driver) == {"how": "category"}


def test_options_spare_the_guess():
    assert kinds(Driver(text_field=["Shop"]).send(TICKETS[:1]))["shop"] == "text"
    assert kinds(Driver(category_field=["subject"]).send(TICKETS[:200]))["subject"] == "category"


def test_a_stored_field_of_named_phrases_becomes_text_at_the_next_review():
    driver = Driver(category_field=["subject"], categories=100).send(TICKETS[:300])
    assert b"refund" in driver.model.encoded_names()
    driver.restart(override=True, category_field=[]).send(TICKETS[300:])
    assert kinds(driver)["subject"] == "text" and b"refund" not in stored(driver)


def test_explanations_name_the_field_and_the_word():
    driver = Driver()
    driver.partition.explaining = Explaining(2)
    published = driver.send(TICKETS).predictions
    tops = [(one["explanation"][0], CUES[one["prediction"]]) for one in published[-100:]]
    assert (
        sum(top["feature"] == "subject" and top["value"] == cue and top["effect"] > 1 for top, cue in tops)
        > 95
    )
    assert driver.verdicts == Driver().send(TICKETS).verdicts


def test_memory_is_bounded_whatever_the_vocabulary():
    rng, limit = random.Random(1), 1 << 20
    documents = tickets(1_500)
    for one in documents:
        one["features"]["body"] = " ".join(random_words(rng, 30))
    driver = Driver(model_bytes=limit).send(documents)
    linear = driver.model.engine.learner.by_name["text"].linear
    assert (
        limit / 8 < linear.entries.nbytes + linear.weights.nbytes < limit / 3 and driver.model.size <= limit
    )
    assert accuracy(driver, documents) > 0.9 and not driver.letters


def test_a_model_without_text_holds_and_caches_nothing_for_it():
    learner = Driver().send(simple_records(100)).model.engine.learner
    assert sum(getattr(one, "nbytes", 0) for one in vars(learner.by_name["text"].linear).values()) < 200
    assert len(learner.text_terms.terms) == len(learner.row.text_words) == 0


def test_forgetting_a_text_drops_its_words_and_no_others():
    rng = random.Random(1)
    documents = [
        one | {"features": one["features"] | {"a": " ".join(random_words(rng, 4))}} for one in TICKETS
    ]
    driver, (*early, _) = Driver(), delayed(documents)
    stream, used = (
        driver.send(early).partition.stream,
        driver.model.engine.learner.by_name["text"].linear.used,
    )
    forget(stream, ["a"], ["access"])
    assert driver.model.engine.learner.by_name["text"].linear.used < used / 2
    later = [one for one in tickets(150, 2) if one["label"] != "access"]
    driver.send([*map(label_for, documents[-40:]), *map(unlabelled, later)])
    assert accuracy(driver, later, len(later)) > 0.95
    forget(stream, ["subject"], [])
    driver.send(list(map(label_for, later)))
    assert driver.model.engine.learner.by_name["text"].linear.size == 0 and not driver.letters


def test_waiting_words_teach_a_restored_model():
    messages = delayed(TICKETS)
    driver, twin = (Driver().send(messages[:800]) for _ in range(2))
    restore(driver, driver.snapshot())
    assert driver.send(messages[800:]).verdicts == twin.send(messages[800:]).verdicts

    young = Driver().send(TICKETS[:5]).snapshot()  # It has yet to know the field for a text.
    waiting, probes = tickets(300, 2), tickets(100, 3)
    restore(driver.send(list(map(unlabelled, waiting))), young)
    driver.send([*map(label_for, waiting), *probes])
    assert accuracy(driver, probes, 60) > 0.9


def test_eviction_changes_nothing(monkeypatch):
    plain = [one | {"id": f"p{at}"} for at, one in enumerate(simple_records(200))]
    messages = [
        Message(one, key)
        for pair in zip(delayed(TICKETS[:150], 10), delayed(plain, 10), strict=False)
        for one, key in zip(pair, (b"text", b"plain"), strict=True)
    ]
    expected = Driver(model_per="key").send(messages).values
    monkeypatch.setattr(cache, "LARGEST_EVICTED", 1 << 30)
    monkeypatch.setattr(cache, "MOST_LOADED", 1)
    assert (
        Driver(model_per="key").send(messages[:300], 50).restart().send(messages[300:], 50).values == expected
    )


def test_a_pickle_keeps_what_the_words_taught():
    model = AWOE(text_field="subject")
    for one in TICKETS[:200]:
        model.learn_one(one["features"], one["label"])
    chances = pickle.loads(pickle.dumps(model)).predict_proba_one({"subject": "My PARCEL is late"})
    assert chances["shipping"] > 0.8 and np.isclose(sum(chances.values()), 1)


def test_young_trees_get_less_effort_as_the_words_overrule_them():
    stages = Driver().send(TICKETS).model.engine.learner.by_name
    stages["blend"].gains[:] = -IMAGINED_GAIN  # The trees have earned nothing.
    efforts = []
    for doubt in (0, 0.5, 1):
        stages["text"].doubt = doubt
        efforts.append(max(stages["refit"]._efforts()))
    assert efforts == [1, 0.25, 0]
