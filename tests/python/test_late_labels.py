import pickle
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from awoe import AWOE
from awoe.pipeline.state.model_file import read_model_file, write_model_file
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled

DOCUMENTS = simple_records(1_200, flip_at=700)


def late(documents, delay=50, kept=lambda document: True):
    for at, document in enumerate(documents):
        yield unlabelled(document)
        if at >= delay and kept(documents[at - delay]):
            yield label_for(documents[at - delay])


@pytest.mark.parametrize(
    "options",
    [{}, {"label_timeout": "80", "default_label": "low", "threshold": "high=0.3"}, {"waiting_records": 30}],
    ids=["plain", "default", "overflow"],
)
@pytest.mark.filterwarnings("ignore:records that wait")
def test_late_labels_are_taken_as_a_worker_takes_them_across_a_pickle(options):
    messages = list(
        late(DOCUMENTS, kept=lambda one: one["label"] == "high" or "default_label" not in options)
    )
    worker, model, said, matched = Driver(**options).send(messages), AWOE(**options), [], 0
    for at, message in enumerate(messages):
        if at % 500 == 499:
            model = pickle.loads(pickle.dumps(model))
        if "features" in message:
            said.append(model.observe_one(message["features"], message["id"]))
        else:
            matched += model.label_one(message["id"], message["label"])
    assert said == [one["probabilities"] for one in worker.predictions]
    assert matched == worker.labels["matched"]


@pytest.mark.parametrize(
    "options", [{}, {"label_timeout": "40", "default_label": "low"}], ids=["plain", "default"]
)
def test_early_and_corrected_labels_are_taken_as_a_worker_takes_them_across_a_file(options, tmp_path):
    messages = []
    for at, document in enumerate(DOCUMENTS[5:400]):
        messages.append(unlabelled(document))
        if at % 3 == 0:
            messages.append(label_for(DOCUMENTS[at + 10]))  # Its record comes five later.
        elif at % 3 == 1:
            messages += [label_for(document) | {"label": "wrong"}, label_for(document)]
    worker, model, said, taken = Driver(**options).send(messages), AWOE(**options), [], 0
    for at, message in enumerate(messages):
        if at % 101 == 100:
            model.save(tmp_path / "model.awoe")
            model = AWOE.load(tmp_path / "model.awoe")
        if "features" in message:
            said.append(model.observe_one(message["features"], message["id"]))
        else:
            taken += model.label_one(message["id"], message["label"])
    assert said == [one["probabilities"] for one in worker.predictions]
    assert taken == worker.labels["matched"] + worker.labels["corrected"]
    assert worker.labels["early"] > 100
    assert worker.labels["corrected"] > 100 or not options


def test_a_label_that_comes_first_is_learnt_after_its_records_prediction():
    model = AWOE()
    assert not model.label_one("a", "x")
    assert model.observe_one({"n": 1}, "a") == {}
    assert model.predict_one({"n": 1}) == "x"


def test_the_last_label_before_the_timeout_counts():
    model = AWOE(label_timeout="1", default_label="ok")
    model.observe_one({"n": 1}, "a")
    assert [model.label_one("a", label) for label in ("ok", "fraud")] == [True, True]
    for id_ in "bc":
        model.observe_one({"n": 1}, id_)
    assert model.predict_one({"n": 1}) == "fraud"


@pytest.mark.parametrize(
    ("options", "id_", "words"),
    [({}, "other {}", "find no waiting record"), ({"waiting_records": 20}, "{}", "dropped for want of room")],
)
def test_labels_that_teach_nothing_are_warned_of(options, id_, words):
    model = AWOE(**options)
    with pytest.warns(UserWarning) as caught:
        for n in range(300):
            model.observe_one({"n": n}, n)
            model.label_one(id_.format(n - 50), "x")
    assert any(words in str(one.message) for one in caught)


def test_a_file_keeps_waiting_records_under_other_options_and_gives_a_worker_none(tmp_path):
    model, path = AWOE(label_timeout="5"), tmp_path / "model.awoe"
    model.observe_one({"n": 1}, "a")
    model.save(path)
    assert AWOE.load(path).label_one("a", "x")
    assert AWOE.load(path, label_timeout="9").label_one("a", "x")
    assert Driver(read_model_file(path)).partition.pending_records == 0


def test_times_end_waits_as_they_do_in_a_worker():
    options = {"time_field": "meta.at", "entity_field": "card", "default_label": "low"}
    worker = Driver(**options | {"entity_field": ["card"], "label_timeout": "1h"})
    model, by_table = (AWOE(**options, label_timeout=timedelta(hours=1)) for _ in range(2))
    rows, labels, said = [], [], []
    for n, document in enumerate(DOCUMENTS[:600]):
        at = datetime(2026, 3, 1 + n // 200, tzinfo=UTC) + timedelta(
            seconds=n
        )  # a day ends many waits at once
        rows.append(document["features"] | {"card": n % 7, "meta": {"at": at}})
        labels.append(document["label"])
        said.append(model.predict_proba_one(rows[-1]))
        model.learn_one(rows[-1], labels[-1])
    written = [row | {"meta": {"at": row["meta"]["at"].isoformat()}} for row in rows]
    worker.send([{"features": row, "label": label} for row, label in zip(written, labels, strict=True)])
    by_table.learn_many(pd.DataFrame(rows), labels)
    assert worker.predictions[-1]["labels_seen"] == 400
    assert said == [one["probabilities"] for one in worker.predictions]
    assert by_table.__getstate__()[0] == model.__getstate__()[0]
    with pytest.raises(ValueError, match=r"'meta\.at' is not a time"):
        model.observe_one({"meta": {"at": "soon"}}, 1)


def test_an_id_is_its_text_and_takes_one_label():
    model = AWOE()
    model.observe_one({"a": 1}, 7)
    assert [model.label_one(id_, "x") for id_ in (8, "7", 7)] == [False, True, False]
    assert model.predict_one({"a": 1}) == "x"


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda model: model.observe_one({"a": 1}, None), "the id is neither"),
        (lambda model: model.observe_one({"a": 1}, "x" * 300), "the id is too long"),
        (lambda model: model.label_one("a", None), "needs a label"),
        (lambda model: AWOE(label_timeout="1h").observe_one({"a": 1}, 1), "needs time_field"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(misuse, words):
    model = AWOE()
    with pytest.raises(ValueError, match=words):
        misuse(model)
    assert pickle.dumps(model) == pickle.dumps(AWOE())


@pytest.mark.filterwarnings("ignore:ignore_field")
def test_a_model_goes_to_a_worker_and_back_whole(tmp_path):
    model, path = AWOE(members=4, threshold={"high": 0.3}, ignore_field="c"), tmp_path / "model.awoe"
    for document in DOCUMENTS[:600]:
        model.learn_one(document["features"], document["label"])
    model.save(path)
    worker = Driver(read_model_file(path)).send(DOCUMENTS[600:])
    for document, published in zip(DOCUMENTS[600:], worker.predictions, strict=True):
        assert model.predict_one(document["features"]) == published["prediction"]
        model.learn_one(document["features"], document["label"])
    write_model_file(path, worker.partition.stream.saved())
    assert AWOE.load(str(path)).__getstate__()[0] == model.__getstate__()[0]


def test_one_of_a_groups_models_is_loaded_by_name_or_key(tmp_path):
    messages = [Message({"features": {"a": 1}, "label": key}, key.encode()) for key in ("pump 7", "fan")]
    worker = Driver(model_per="key", label_timeout="1h").send(messages)
    write_model_file(path := tmp_path / "group.awoe", worker.partition.stream.saved())
    assert [AWOE.load(path, name).classes for name in ("pump 7", "t/0/fan")] == [("pump 7",), ("fan",)]
    with pytest.raises(ValueError, match="choose with model= from t/0/fan"):
        AWOE.load(path)
    with pytest.raises(ValueError, match="conflicts with the model"):
        AWOE.load(path, "fan", members=3)
