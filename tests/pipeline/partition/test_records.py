"""What a record may look like, and what comes out for it."""

import json

import pytest

from tests.support.records import START_MS, Driver, Message, simple_records


def test_a_prediction_has_every_documented_field():
    documents = [{"features": {"a": 1}, "label": "ok"}, {"id": "a1", "features": {"a": 2}}]
    driver = Driver().send([Message(document, b"key") for document in documents])
    first, second = driver.predictions
    assert (first["id"], first["prediction"], first["probabilities"], first["label"]) == (
        None,
        None,
        {},
        "ok",
    )
    assert second == {
        "id": "a1",
        "model": "t",
        "model_version": "initial",
        "prediction": "ok",
        "probabilities": {"ok": 1.0},
        "label": None,
        "labels_seen": 1,
        "timestamp": START_MS + 1,
        "source": {"topic": "t", "partition": 0, "offset": 1},
    }
    assert driver.keys == [b"key", b"key"]


@pytest.mark.parametrize("batch_size", [1, 1_000])
@pytest.mark.parametrize(
    ("reshape", "given"),
    [
        (lambda id_, a, b, y: {"label": y, "features": {"b": b, "a": a}, "id": id_}, {}),
        (lambda id_, a, b, y: {"label": y, "features": {"a": a}, "b": b, "a": 0, "id": id_}, {}),
        (
            lambda id_, a, b, y: {"label": y, "features": [a, b], "id": id_, "c": y},
            {"features_field": "features"},
        ),
        (lambda id_, a, b, y: {"id": id_, "features": [a, b], "label": y}, {}),
        (lambda id_, a, b, y: {"id": id_, "b": b, "a": a, "label": y, "learn_only": False}, {}),
        (lambda id_, a, b, y: {"id": id_, "x": {"v": [a], "w": {"z": b}}, "c": None, "label": y}, {}),
        (lambda id_, a, b, y: {"id": id_, "a": repr(a), "b": b, "label": y}, {"numeric_field": ["a"]}),
        (
            lambda id_, a, b, y: {"id": id_, "a": a, "b": b, "c": {"d": y}, "label": y},
            {"ignore_field": ["c"]},
        ),
        (
            lambda id_, a, b, y: {"id": id_, "x": {"a": a, "b": b, "c": y}, "label": y},
            {"feature_field": ["x.a", "x.b"]},
        ),
        (
            lambda id_, a, b, y: {"m": {"n": id_, "y": y}, "a": a, "b": b},
            {"label_field": "m.y", "id_field": "m.n"},
        ),
        (
            lambda id_, a, b, y: {"id": id_, "features": {"a": a, "b": b, "y": y}},
            {"label_field": "features.y"},
        ),
        (
            lambda id_, a, b, y: {"id": id_, "features": {"a": a, "b": b}, "label": y},
            {"label_field": "class"},
        ),
    ],
)
def test_every_form_of_a_record_gives_the_same_predictions(reshape, given, batch_size):
    documents = simple_records(200)
    reshaped = [reshape(one["id"], *one["features"].values(), one["label"]) for one in documents]
    driver = Driver(**given).send(reshaped, batch_size)
    # A feature's name seeds its hashes, so the plain form takes the same two names.
    first, second = driver.model.feature_names
    plain = [
        one | {"features": {first: one["features"]["a"], second: one["features"]["b"]}} for one in documents
    ]
    assert driver.values == Driver().send(plain).values


def test_nested_names_join_with_dots_and_the_first_value_gives_the_type():
    first = {"card": {"country": "DE", "is_new": True}, "embedding": [0.5, 2], "zip": 10115, "label": 0}
    later = {
        "card": {"country": 49.0},
        "embedding": [" 1.5 ", "two", 3],
        "zip": "10115",
        "late": 1,
        "label": 0,
    }
    driver = Driver(category_field=["zip"]).send([first, later])
    assert {feature.name: feature.categories for feature in driver.model.features} == {
        "card.country": {"DE": 0, "49": 1},
        "card.is_new": {"true": 0},
        "embedding.0": None,
        "embedding.1": None,
        "embedding.2": None,
        "zip": {"10115": 0},
        "late": None,
    }
    assert driver.counts["unparsed_values"] == 1
    assert ["'embedding.1'" in warning for warning in driver.warnings] == [True]


def test_long_whole_numbers_stay_apart_as_categories():
    documents = [{"shop": 2**60 + i % 2, "label": i % 2} for i in range(100)]
    assert Driver(category_field=["shop"]).send(documents).predictions[-1]["prediction"] == 1


@pytest.mark.parametrize("batch_size", [1, 1_000])
def test_a_class_is_its_text_and_keeps_its_first_type(batch_size):
    labels = [1, "1", True, "true", "1.0", False, 0, "0.00"] * 25 + [1.0]
    documents = [{"kind": str(label in (0, "0.00")), "label": label} for label in labels]
    driver = Driver().send(documents[:-1], batch_size).send(documents[-1:])
    assert list(driver.predictions[-1]["probabilities"]) == ["1", "false"]
    assert [repr(one["prediction"]) for one in driver.predictions[-5:]] == [
        "1",
        "False",
        "False",
        "False",
        "1",
    ]


def test_a_class_shows_only_after_its_first_record_is_predicted_unless_declared():
    documents = [{"a": 1, "label": "ok"}, {"a": 9, "label": "7"}, {"a": 9}]
    assert [list(one["probabilities"]) for one in Driver().send(documents).predictions] == [
        [],
        ["ok"],
        ["ok", "7"],
    ]
    declared = Driver(declared_classes=["7", "ok"]).send(documents[:1]).restart().send(documents[1:])
    assert [list(one["probabilities"]) for one in declared.predictions] == [[], ["7", "ok"], ["7", "ok"]]
    assert declared.model.classes.labels == ("7", "ok")


def test_learn_only_records_teach_and_publish_nothing():
    documents = simple_records(300)
    driver = Driver().send([{**one, "learn_only": True} for one in documents])
    assert (driver.values, driver.counts["scored"], driver.labels) == ([], 0, {"learn_only": 300})
    (prediction,) = driver.send([{"a": 0.9, "b": 0.9}]).predictions
    assert (prediction["prediction"], prediction["labels_seen"]) == ("high", 300)


def test_a_tombstone_is_counted_and_passed_over():
    driver = Driver().send([None, {"a": 1}, None])
    assert (len(driver.values), driver.letters, driver.counts["tombstones"]) == (1, [], 2)


@pytest.mark.parametrize(
    "text", ["金額", "مبلغ", 'a"b\\', "<b>[red]", "a\nb\x1b[2J\u2028", "%s{0}/", " ", "😀"]
)
def test_any_text_stays_text(text):
    labels = [f".{text}.", f".{text}{text}."]  # The spaces around a label are dropped.
    documents = [
        {"id": text, "features": {text: f"{text}{i % 2}"}, "label": labels[i % 2]} for i in range(60)
    ]
    driver = Driver(learner="awoe", model_per="key", categories=1).send(
        [Message(one, text.encode()) for one in documents]
    )
    last = driver.restart().send([Message(documents[0], text.encode())]).predictions[-1]
    assert (last["id"], last["prediction"], list(last["probabilities"])) == (text, labels[0], labels)
    assert last["model"].isascii() and last["model"].count("/") == 2
    assert [warning.isprintable() for warning in driver.warnings] == [True]


def test_an_alarm_tells_where_it_fired_and_which_feature_moved():
    documents = simple_records(6_000, flip_at=4_000)
    for document in documents[4_000:]:
        document["features"]["b"] += 3
    key, value = Driver().send([Message(one, b"k") for one in documents]).alarms[0]
    alarm = json.loads(value)
    offset = alarm["source"]["offset"]
    assert (key, alarm["kind"], alarm["model"], alarm["detector"]) == (b"k", "error", "t", "entropy")
    assert 4_000 <= offset < 4_200
    assert (alarm["labels_seen"], alarm["timestamp"]) == (offset + 1, START_MS + offset)
    assert alarm["error_before"] < alarm["error_after"] and alarm["window_before"] > alarm["window_after"]
    assert alarm["features"][0]["name"] == "b"


def test_ten_thousand_records_without_a_label_get_one_warning():
    driver = Driver().send([{"a": 1}] * 9_999)
    assert not driver.warnings
    assert ["without a label" in one for one in driver.send([{"a": 1}] * 3_000).warnings] == [True]
