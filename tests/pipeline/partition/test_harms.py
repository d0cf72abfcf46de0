"""A few bad records harm no model for good."""

import pytest

from awoe.core.config.settings import LEARNERS
from awoe.core.errors import UserError
from awoe.core.stream.forgetting import forget
from tests.pipeline.partition.test_oracle import assert_alike, oracle_of
from tests.support.harms import payments, reported, scores, with_array, with_junk_labels, with_outlier
from tests.support.records import START_MS, Driver, Message, label_for, unlabelled

CLEAN = list(payments(22_000))
TIMED = {"label_timeout": "10m", "default_label": "ok"}


def footprint(model):
    """The refit's rows double with the weight that its trees earn, so it is judged by its columns."""
    size = sum(array.nbytes for name, array in model.export().items() if ".refit." not in name)
    return size, model.engine.learner.by_name["refit"].booster.window.columns


def assert_unharmed(harmed, clean, last=5_000):
    (accuracy, recall), wanted = (scores(one.values[-last:], CLEAN) for one in (harmed, clean))
    assert accuracy > wanted[0] - 0.002 and recall > wanted[1] - 0.02
    (size, columns), usual = footprint(harmed.model), footprint(clean.model)
    assert size < 1.5 * usual[0] and columns <= usual[1]
    assert harmed.warnings and not harmed.letters


@pytest.fixture(scope="module")
def clean():
    return Driver().send(CLEAN)


@pytest.mark.parametrize("at", [0, 2_000])
@pytest.mark.parametrize("harm", [with_array, with_junk_labels, with_outlier])
def test_a_model_gets_over_a_harm_and_still_takes_what_is_real(clean, harm, at):
    documents = list(CLEAN)
    harm(documents, at)
    if harm is with_junk_labels and not at:  # or the classes would be full, and refuse records for a while
        documents[200:300] = CLEAN[200:300]
    driver = Driver().send(documents)
    assert_unharmed(driver, clean)
    assert (driver.model.feature_names, driver.model.classes.texts) == (
        ["age", "amount", "channel"],
        ("ok", "fraud"),
    )
    driver.restart().send([one | {"new": 1.5, "label": "refund"} for one in CLEAN[:20]])
    assert ("new" in driver.model.fields, set(driver.model.classes.texts)) == (
        True,
        {"ok", "fraud", "refund"},
    )


@pytest.mark.parametrize("ahead", [range(60), range(2_000, 2_060), range(2_000, 3_500)], ids=str)
def test_the_clock_gets_over_records_from_the_future(ahead):
    harmed = Driver(**TIMED).send(reported(CLEAN, ahead))
    assert_unharmed(harmed, Driver(**TIMED).send(reported(CLEAN)))
    assert harmed.partition.pending_records < 700 and harmed.counts["clock_corrections"]
    assert not harmed.labels["too_late"] or ahead != range(2_000, 2_060)


def test_a_leap_that_lasts_is_followed_and_records_from_the_past_move_nothing():
    assert Driver(**TIMED).send(reported(CLEAN[:5_000], range(2_000, 5_000))).partition.pending_records < 700
    messages = reported(CLEAN[:3_000])
    messages[2_000:2_200] = [one._replace(timestamp=0) for one in messages[2_000:2_200]]
    assert not Driver(**TIMED).send(messages).labels["too_late"]


def test_a_new_scale_that_lasts_is_learnt():
    driver = (
        Driver().send(CLEAN[:1_000]).send([one | {"amount": one["amount"] * 1e12} for one in CLEAN[:1_000]])
    )
    assert driver.counts["wild_values"] == 100


def test_a_few_late_fields_and_classes_are_learnt_at_once():
    late = [CLEAN[0] | {"address": [1] * 12, "label": "refund"}, CLEAN[1] | {"label": "other"}]
    driver = Driver().send([*CLEAN[:2_000], *late])
    assert (len(driver.model.features), len(driver.model.classes.texts), driver.warnings) == (15, 4, [])


@pytest.mark.parametrize("harm", [with_array, with_junk_labels])
def test_junk_that_fills_a_young_model_makes_way(harm):
    documents = list(CLEAN[:700])
    harm(documents, 2)
    driver = Driver().send(documents)
    letters = len(driver.letters)
    driver.send([one | {"new": 1, "label": "refund"} for one in CLEAN[:20]])
    assert (len(driver.letters), "new" in driver.model.fields, "refund" in driver.model.classes.texts) == (
        letters,
        True,
        True,
    )


def test_steady_junk_is_held_back_without_a_stop_for_each_record(monkeypatch):
    driver, growths = Driver().send(CLEAN[:1_000]), []
    grow = driver.model.grow
    monkeypatch.setattr(driver.model, "grow", lambda *given: growths.append(1) or grow(*given))
    junk = [
        one | {f"f{n}": 1, "label": f"junk {n}" if n % 2 else "ok"} for n, one in enumerate(CLEAN[:4_500])
    ]
    driver.send([one | ({} if n % 50 else {"real": 1, "label": "refund"}) for n, one in enumerate(junk)], 100)
    assert len(growths) < 100
    assert "real" in driver.model.fields and "refund" in driver.model.classes.texts


def test_the_oracle_agrees_through_restarts():
    given = {"label_timeout": "20s", "default_label": "ok", "waiting_records": 40}
    documents = [one | {"amount": str(one["amount"])} for one in CLEAN[:9_000]]
    documents[0] |= {"early": [1, "a"] * 5}
    with_array(documents, 300)
    with_outlier(documents, 400)
    messages = reported(documents, range(2_000, 3_300), delay=10)
    messages[500:500] = [
        Message(one | {"id": None, "label": n}, None, START_MS) for n, one in enumerate(CLEAN[:80])
    ]
    driver, broken = Driver(**given).send(messages), Driver(**given)
    assert_alike(driver, oracle_of(given, messages))
    assert driver.counts["retired_fields"] == 10
    for start in range(0, len(messages), 530):
        broken.send(messages[start : start + 530], 97).restart()
    assert broken.values == driver.values


@pytest.mark.parametrize(
    "learner",
    [
        one if one in ("awoe", "awoe-plus", "aue2") else pytest.param(one, marks=pytest.mark.slow)
        for one in LEARNERS
    ],
)
def test_forgetting_keeps_the_rest_of_a_model_and_its_waiting_records(learner):
    documents = [one | {"a": {"leak": one["label"], "size": 2 * one["amount"]}} for one in CLEAN[:6_000]]
    documents[::10] = [one | {"label": "junk"} for one in documents[::10]]
    driver = Driver(learner=learner).send([*documents[:5_000], *map(unlabelled, documents[5_000:5_100])])
    size, stream = driver.model.size, driver.partition.stream
    assert str(forget(stream, ["a"], ["junk"])) == "2 field(s), 1 class(es) and 0 waiting record(s)"
    assert driver.model.size < size and driver.model.feature_names == ["age", "amount", "channel"]
    later = [*map(label_for, CLEAN[5_000:5_100]), *CLEAN[5_100:12_000]]
    twin = Driver(learner=learner)
    twin.parts, twin.partition, twin.offset = (
        {},
        driver.partition.restore("t", 0, driver.snapshot(), {}),
        driver.offset,
    )
    assert driver.send(later).values[5_100:] == twin.send(later).values
    assert driver.labels["matched"] == 100 and driver.model.engine.labels_seen == 12_000
    assert scores(driver.values[-2_000:], CLEAN)[0] > 0.85


def test_forgetting_a_field_predicts_as_leaving_it_out_did():
    documents = [one | {"a": 2 * one["amount"]} for one in CLEAN[:5_000]]
    kept, pruned = (Driver(learner="awoe").send(documents) for _ in range(2))
    forget(pruned.partition.stream, ["a"], [])
    found, wanted = (
        one.send(list(map(unlabelled, CLEAN[:300]))).predictions[-300:] for one in (pruned, kept)
    )
    assert [one["probabilities"]["ok"] for one in found] == pytest.approx(
        [one["probabilities"]["ok"] for one in wanted]
    )


def test_a_waiting_record_goes_with_its_label_and_a_needed_class_stays():
    driver = Driver(**TIMED).send([*CLEAN[:50], CLEAN[50] | {"label": "junk"}])
    assert forget(driver.partition.stream, [], ["junk"]).waiting_records == 1
    assert driver.restart().partition.pending_records == 50
    with pytest.raises(UserError, match="declared"):
        forget(driver.partition.stream, [], ["ok"])
    with pytest.raises(UserError, match="no class left"):
        forget(Driver().send(CLEAN[:50]).partition.stream, [], ["ok", "fraud"])
