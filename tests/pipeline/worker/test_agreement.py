"""Through Kafka, a worker predicts what `evaluate` does."""

import csv
import json

import pytest

from awoe import AWOE
from awoe.core.records.batch import QUESTION
from awoe.core.stream.stream import Stream
from awoe.pipeline.cli.main import run
from awoe.pipeline.worker.loop import Worker
from benchmarks.tables.flights import write_flights
from tests.pipeline.worker.rig import START_MS, Sent, documents, stream
from tests.pipeline.worker.scenarios import SCHEMA, SCHEMA_ID, as_avro, as_json


@pytest.fixture
def evaluate(capfd, monkeypatch):
    """Runs the command, and returns its result and the class and probabilities of each prediction it made."""

    def evaluate(*arguments):
        made, process = [], Stream.process

        def spy(*inputs):
            outcome = process(*inputs)
            for some in outcome.predictions if QUESTION not in inputs[1].all_kinds() else ():
                for one, owner, row in zip(
                    some.labels(), some.owners, some.probabilities.tolist(), strict=True
                ):
                    texts = some.classes[owner].texts
                    assert not any(row[len(texts) :])
                    made.append(
                        (one, {} if one is None else dict(zip(texts, row[: len(texts)], strict=True)))
                    )
            return outcome

        capfd.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(Stream, "process", spy)
            assert run(["evaluate", *map(str, arguments), "--json"]) == 0
        return json.loads(capfd.readouterr().out), made

    return evaluate


def published(rig):
    return [(one["prediction"], one["probabilities"]) for one in rig.predictions()]


@pytest.mark.parametrize(("source", "records"), [("sea", 40_000), ("led", 8_000), ("covertype", 8_000)])
def test_every_record_gets_the_prediction_of_evaluate(request, rig, evaluate, source, records):
    if source == "covertype":
        request.getfixturevalue("data_dir")
    assert run(["produce", source, "--records", str(records), "--topic", rig.topic, *rig.broker]) == 0
    assert rig.work() == 0
    result, expected = evaluate(source, "--records", records)
    assert len(expected) == records
    assert published(rig) == expected
    assert [json.loads(alarm.value())["labels_seen"] for alarm in rig.read("drift")] == result["drifts"]


@pytest.mark.parametrize("records", [4_000, pytest.param(327_346, marks=pytest.mark.slow)])
def test_flights_get_the_predictions_of_a_backtest(rig, tmp_path, records):
    with (file := tmp_path / "flights.csv").open("w", newline="") as text:
        write_flights(text, records)
    fields = ["--time-field", "time", "--entity-field", "tailnum"]
    learning = [*fields, "--learner", "awoe-plus", "--label-timeout", "6h"]  # which some flights outlast
    source, made = [str(file), "--label-time-field", "label_time"], tmp_path / "made.jsonl"
    assert run(["produce", *source, *fields, "--topic", rig.topic, *rig.broker]) == 0
    assert rig.work(*learning) == 0
    assert run(["evaluate", *source, *learning, "--predictions", str(made)]) == 0
    expected = list(map(json.loads, made.read_text().splitlines()))
    assert len(expected) == records and {one["label"] for one in expected} == {"late", "on-time", None}
    for found, one in zip(rig.predictions(), expected, strict=True):
        assert all(found[name] == one[name] for name in ("id", "prediction", "probabilities"))
        assert found["timestamp"] > START_MS  # of sending, or retention would delete the flights of 2013


def test_a_worker_with_a_label_topic_gets_the_predictions_of_a_backtest(rig, data_dir, tmp_path):
    source = [str(data_dir / "tables/tasks.csv.gz"), "--records=1500", "--seed=5", "--time-field=time"]
    source.append("--label-time-field=label_time")
    labels, made = ["--label-topic", rig.label_topic], tmp_path / "made.jsonl"
    rig.create(rig.label_topic)
    assert run(["produce", *source, "--topic", rig.topic, *labels, *rig.broker]) == 0
    assert rig.work("--time-field=time", *labels) == 0
    assert run(["evaluate", *source, "--json", "--predictions", str(made)]) == 0
    expected = list(map(json.loads, made.read_text().splitlines()))
    assert published(rig) == [(one["prediction"], one["probabilities"]) for one in expected]


@pytest.mark.parametrize("encode", [as_json, as_avro])
def test_a_model_of_the_first_half_predicts_the_second_as_evaluate_does(
    rig, registry, evaluate, tmp_path, encode
):
    rows = list(documents(6_000))
    with (file := tmp_path / "sales.csv").open("w", newline="") as text:
        table = csv.DictWriter(text, ["x", "y", "shop", "label"])
        table.writeheader()
        table.writerows(row["features"] | {"label": row["label"]} for row in rows)
    evaluate(file, "--records", 3_000, "--save", model := tmp_path / "half.awoe")
    rig.send([Sent(0, b"k", encode(row), START_MS) for row in rows[3_000:]])

    options = ("--initial-model", model, "--schema-registry-url", registry.url)
    assert rig.work(*options) == 1  # without --start-from
    assert rig.work(*options, "--start-from", "earliest") == 0
    assert published(rig) == evaluate(file)[1][3_000:]


def test_a_registry_that_is_down_holds_the_worker_back(rig, registry):
    registry.outage = 503
    worker = rig.start("--schema-registry-url", registry.url)
    messages = stream(900, encode=as_avro)
    rig.send(messages[:400])
    worker.wait_for(lambda: registry.requests >= 2, "a second try")
    rig.send(messages[400:])
    worker.wait_for(lambda: worker.total("awoe_consumer_lag") == 900, "the lag to show")
    assert (worker.get("/healthz")[0], worker.get("/readyz")[0], rig.published()) == (200, 503, {})
    registry.outage = None
    worker.wait_for(lambda: worker.total("awoe_records_total") == 899, "the records")
    rig.assert_unbroken(lookup={SCHEMA_ID: [json.dumps(SCHEMA)]}.get)


def test_a_replay_does_not_ask_a_registry_that_the_first_run_lacked(rig, registry, monkeypatch):
    messages = stream(20, encode=as_avro)
    rig.send(messages[:10])
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_save_all", lambda _: None)
        assert rig.work() == 0
    rig.send(messages[10:])
    assert rig.work("--schema-registry-url", registry.url) == 0
    assert (len(rig.read("dead-letters")), len(rig.predictions())) == (10, 10)


def test_a_model_goes_from_python_to_a_worker_that_explains_as_it_does_and_back(rig, tmp_path):
    rows, model, path = list(documents(1_500)), AWOE(threshold={"high": 0.3}), tmp_path / "model.awoe"
    for row in rows[:500]:
        model.learn_one(row["features"], row["label"])
    model.save(path)
    rig.send([Sent(0, b"k", as_json(row), START_MS) for row in rows[500:]])
    explaining = ("--explain", 2, "--explain-class", "high")
    assert rig.work("--initial-model", path, "--start-from", "earliest", *explaining) == 0
    for row, one in zip(rows[500:], rig.predictions(), strict=True):
        assert one["prediction"] == model.predict_one(row["features"])
        is_explained = one["prediction"] == "high"
        assert one.get("explanation") == (model.explain_one(row["features"], 2) if is_explained else None)
        model.learn_one(row["features"], row["label"])
    assert run(["inspect", "--group", rig.group, "--save", str(path), *rig.broker]) == 0
    # The rest of a pickle has the stream's tallies of labels, which a group's model file does not carry.
    assert AWOE.load(path).__getstate__()[0] == model.__getstate__()[0]
