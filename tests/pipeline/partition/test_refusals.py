"""Malformed records, and every limit at and past its value."""

import json
import random

import pytest

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.documents import read_records
from awoe.pipeline.state.arrays import unpack
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled

MIB = 1 << 20
BEFORE, AFTER = simple_records(40), simple_records(40, seed=2)


def state_of(driver):
    """Leaves out the count of refused labels, which the `labels` alarm needs."""
    parts = driver.partition.export(everything=True).changed
    head = unpack(parts.pop("waiting"), "the head")
    return parts, {name: one.tobytes() for name, one in head.items() if not name.startswith("label_counts.")}


def assert_refused(message, cause, before=BEFORE, **given):
    """The message becomes one dead letter, and leaves no trace in the state or in later predictions."""
    driver = Driver(**given).send(before)
    state = state_of(driver)
    driver.send([message])
    assert [cause in text for text in driver.causes] == [True], driver.causes
    assert state_of(driver) == state
    among_others = Driver(**given).send([*before, message, *AFTER])
    assert among_others.verdicts == Driver(**given).send([*before, *AFTER]).verdicts


def nested(levels):
    return {"n": nested(levels - 1)} if levels else 1


def padded(size):
    return b'{"a": 1}'.ljust(size)


def wide(count):
    return {"features": {"a": 1, "b": 1} | {f"f{i}": 1 for i in range(count - 2)}}


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "not JSON"),
        (b'{"a": 1', "not JSON"),
        (b'{"a": nan}', "not JSON"),
        (b'{"a": 1e999}', "not JSON"),
        (b'{"a": "\xff"}', "not JSON"),
        (b'{"a": "\\ud800"}', "not JSON"),
        (b"\0\0\0\0\1datum", "--schema-registry-url"),
        (b"[" * 100_000, "nested too deeply"),
        ([1, 2], "not an object"),
        ({}, "no features"),
        ({"label": "low"}, "no features"),
        ({"id": "x"}, "no features"),
        ({"features": "a"}, "`features`"),
        ({"new": 1, "label": 1.5}, "the label has a fraction"),
        ({"new": 1, "label": ["low"]}, "the label is not"),
        ({"new": 1, "id": {"n": 1}}, "the id is"),
        ({"new": 1, "learn_only": True}, "needs a label"),
        ({"new": 1, "label": "new", "learn_only": "yes"}, "`learn_only`"),
        ({"x.y": 1, "x": {"y": 2}}, "both named 'x.y'"),
        ({"n" * 500_000: [0] * 100_000}, "name_bytes"),
        ({"features": [0] * 300_000}, "too many features"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_malformed_record_is_a_dead_letter_and_changes_nothing(value, cause):
    assert_refused(value, cause, label_timeout="5")


def test_a_dead_letter_keeps_the_key_and_bytes_and_tells_its_source():
    ((key, value, headers),) = Driver().send([{"a": 1}, Message(b"\xfe{", b"k")]).letters
    assert (key, value) == (b"k", b"\xfe{")
    assert headers[1:] == [("awoe.topic", b"t"), ("awoe.partition", b"0"), ("awoe.offset", b"1")]


@pytest.mark.parametrize(
    "message", [Message(b"x" * 2 * MIB, b"k"), Message({"a": 1}, b"k" * MIB)], ids=["value", "key"]
)
def test_a_dead_letter_that_would_not_fit_is_cut_and_marked(message):
    ((key, value, headers),) = Driver().send([message]).letters
    assert len(key) + len(value) + len(repr(headers)) < 999_900
    assert ("awoe.truncated", b"true") in headers and message.key.startswith(key)


@pytest.mark.parametrize(
    ("at", "past", "limit"),
    [
        (padded(MIB), padded(MIB + 1), "record_bytes=1048576"),
        (nested(16), nested(17), "nesting=16"),
        ({"a": 1, "id": "é" * 128}, {"new": 1, "id": "é" * 128 + "x"}, "name_bytes=256"),
        ({"a": 1, "id": 10**255}, {"new": 1, "id": 10**256}, "name_bytes=256"),
        ({"a": 1, "label": "é" * 128}, {"new": 1, "label": "é" * 128 + "x"}, "name_bytes=256"),
        ({"é" * 128: 1}, {"new": 1, "é" * 128 + "x": 1}, "name_bytes=256"),
        ({"x": {"y" * 254: 1}}, {"x": {"y" * 255: 1}}, "name_bytes=256"),
        (wide(2_000), wide(2_001), "features=2000"),
        (wide(2_000)["features"] | {"id": 1, "label": "low"}, wide(2_001)["features"], "features=2000"),
    ],
    ids=["size", "nesting", "id", "whole id", "label", "field", "nested field", "features", "flat"],
)
def test_a_record_is_taken_at_a_limit_and_refused_past_it(at, past, limit):
    driver = Driver().send([*BEFORE, at]).restart()
    assert (len(driver.values), driver.letters) == (len(BEFORE) + 1, [])
    assert_refused(past, limit)


def test_flat_records_that_are_too_wide_are_refused_before_they_become_columns():
    documents = [{f"{row}-{at}": 1 for at in range(2_001)} for row in range(3)]
    options = Options.of({"features_field": "features"})
    (batch,) = read_records([*documents, documents[0] | {"features": {"a": 1}}], options)
    assert batch.numeric_names == ("a",)
    assert {row: "too many features" in cause for row, cause in batch.faults.items()} == dict.fromkeys(
        range(3), True
    )


def test_features_count_over_all_records():
    assert_refused({"d": 1, "label": "new"}, "'d' would be one feature", [*BEFORE, {"c": 1}], features=3)


def test_classes_are_limited_whichever_way_their_label_comes():
    before = [*BEFORE, *({"a": i, "label": i // 3} for i in range(3 * 254)), {"id": "w", "a": 1}]
    assert not Driver().send(before).letters
    assert_refused({"new": 1, "label": "more"}, "classes=256", before)
    assert_refused({"id": "w", "label": "more"}, "classes=256", before)


def test_a_prediction_always_fits_a_message():
    documents = [{"a": 1, "label": "\x01" * 4_000 + str(i)} for i in range(40)]
    driver = Driver(name_bytes=4_096).send([Message(one, b"k" * (256 << 10)) for one in documents])
    assert "would not fit a message" in driver.causes[0]
    assert max(map(len, driver.values)) + (256 << 10) < 999_000


def test_keys_are_limited_in_length_and_number():
    before = [Message(BEFORE[0], b"k" * 256), *BEFORE]
    assert_refused(Message(BEFORE[0], b"k" * 257), "name_bytes=256", before, model_per="key")
    assert_refused(Message(BEFORE[0], b"third"), "models=2", before, model_per="key", models=2)
    assert_refused(Message({"a": 1, "label": "x" * 300}, b"third"), "name_bytes", before, model_per="key")


def test_categories_past_the_limit_share_a_bucket_with_one_warning():
    driver = Driver(learner="awoe").send([{"c": f"v{i}", "label": "known"} for i in range(1_000)])
    assert not driver.warnings
    driver.send([{"c": f"w{i}", "label": "other"} for i in range(500)]).restart()
    driver.send([{"c": "v7"}, {"c": "never seen"}])
    assert [one["prediction"] for one in driver.predictions[-2:]] == ["known", "other"]
    assert (len(driver.model.features[0].categories), len(driver.warnings), driver.letters) == (
        1_000,
        1,
        [],
    )


def test_overlong_categories_share_the_bucket_and_leave_room_for_others():
    driver = Driver(learner="awoe").send(
        [{"c": text, "label": 0} for text in ("x" * 256, "y" * 257, "z" * 257, "short")]
    )
    assert driver.model.features[0].categories == {"x" * 256: 0, "short": 2}
    assert ["longer than 256 bytes" in warning for warning in driver.warnings] == [True]


def test_at_its_memory_limit_a_model_goes_on_learning_and_refuses_what_cannot_fit():
    documents = simple_records(20_000, flip_at=15_000)
    limit = Driver().send(documents[:2]).model.size + 8_000
    assert Driver().send(documents).model.size > limit
    driver = Driver(model_bytes=limit).send(documents)
    assert driver.model.size <= limit and not driver.letters
    assert sum(one["prediction"] == one["label"] for one in driver.predictions[-1_000:]) > 900
    assert_refused(wide(500), "no memory", documents[:50], model_bytes=limit)
    driver.send([{"a": 0.5, "c": f"v{i}", "label": "low"} for i in range(500)])
    assert driver.model.size <= limit


def test_a_partition_of_keyed_models_and_waiting_records_stays_within_its_memory():
    limit, driver = 600_000, Driver(model_per="key", partition_bytes=600_000)
    documents = simple_records(24_000)
    for start in range(0, len(documents), 500):
        some = [one if i % 4 else unlabelled(one) for i, one in enumerate(documents[start : start + 500])]
        driver.send([Message(one, b"%d" % (i % (3 + start // 1_000))) for i, one in enumerate(some)])
        assert driver.partition.model_bytes + driver.partition.stream.waiting.size <= limit
    assert driver.partition.model_bytes > limit / 2
    assert driver.labels["forgotten"] and driver.partition.pending_records > 100
    assert driver.causes and all("no memory" in cause for cause in driver.causes)


def test_a_limit_that_no_model_fits_is_refused_at_the_start():
    with pytest.raises(UserError, match="raise --limit model_bytes"):
        Driver(model_bytes=1_000)


def test_no_mangled_message_stops_a_partition():
    rng = random.Random(7)
    rich = {"id": 5, "features": {"a": -1.5e10, "c": "é\n", "n": {"v": [1, None, True]}}, "label": True}
    seeds = [
        json.dumps(one).encode()
        for one in (*BEFORE[:3], rich, unlabelled(rich), label_for(rich), {"x": [[1]]})
    ]
    pieces = b'{ } [ ] " \\ : , null true 1e308 -0 . \\u0000 \\ud83d \0 \xff "label": "id": "features": '
    pieces += b"9" * 20

    def mangled():
        value = bytearray(rng.choice(seeds).replace(b'"r', b'"r%d' % rng.randrange(1_000)))
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(value) + 1)
            value[at : at + rng.randrange(4)] = rng.choice([*pieces.split(), rng.randbytes(1), b""])
        return Message(bytes(value), rng.choice([None, b"", b"\xff/"]), rng.choice([-1, 0, 2**62, None]))

    for given in ({}, {"model_per": "key", "label_timeout": "1s", "default_label": "low"}):
        driver = Driver(features=30, classes=8, **given).send([mangled() for _ in range(5_000)], 20).restart()
        outcomes = ("matched", "corrected", "unknown", "repeated", "too_late")
        late = sum(driver.labels[outcome] for outcome in outcomes)
        unheard = 5_000 - len(driver.values) - len(driver.letters) - late
        assert 0 <= unheard <= driver.labels["held_back"]
        assert min(len(driver.values), len(driver.letters)) > 1_000
        assert all(
            abs(sum(one["probabilities"].values()) - 1) < 1e-9
            for one in driver.predictions
            if one["labels_seen"]
        )
