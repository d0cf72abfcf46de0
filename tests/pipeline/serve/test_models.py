"""Which model answers, what it refuses, and when the server is ready."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from confluent_kafka import murmur2

from awoe.core.config.limits import Refusal
from awoe.core.model.saved import SavedModels
from awoe.pipeline.http.predict import serve_app
from awoe.pipeline.http.server import _server_of, listen
from awoe.pipeline.partition.partition import Inputs
from awoe.pipeline.serve.models import Models, Query
from awoe.pipeline.state.model_file import write_model_file
from tests.pipeline.serve.served import Served
from tests.support.records import Driver, Message, simple_records


def test_a_key_finds_its_model_in_a_file_that_omits_partitions(tmp_path):
    key = next(key for key in (b"%d" % at for at in range(100)) if murmur2(key, 4) == 2 != murmur2(key, 3))
    stream = Driver(model_per="key").send([Message(one, key) for one in simple_records(50)]).partition.stream
    (model,) = stream.saved().models.values()
    write_model_file(tmp_path / "model", SavedModels(stream.options, {f"t/2/{key.decode()}": model}))
    models = Models.of_file(tmp_path / "model")
    (answer,) = models.answer(Query(key=key), [b'{"a": 0.5}'])
    assert json.loads(answer)["labels_seen"] == 50 and models.is_ready


def models_after(records):
    models = Models()
    models.partitions["t", 0], models.counts["t"] = Driver().send(records).partition, 1
    return models


def test_unknown_fields_change_no_answer_and_get_no_column():
    models = models_after(simple_records(300))
    plain = [{"a": at / 40} for at in range(40)]
    wide = [one | {f"f{at}-{more}": 1 for more in range(250)} for at, one in enumerate(plain)]
    values, plain_values = ([json.dumps(one).encode() for one in records] for records in (wide, plain))
    first, second = (
        [json.loads(one)["probabilities"] for one in models.answer(Query(), own)]
        for own in (values, plain_values)
    )
    assert first == second and first[0] != first[-1]
    inputs = Inputs(values, [None] * 40, range(40), range(40))
    (batch,) = models.partitions["t", 0].decoder.records(inputs, known={"a"})
    assert (batch.numeric_names, batch.categories) == (("a",), {})


def test_probes_are_answered_while_a_long_request_is(monkeypatch):
    models, began, probed = models_after(simple_records(50)), Event(), Event()
    answer = models.answer
    monkeypatch.setattr(models, "answer", lambda *asked: began.set() or (probed.wait(20) and answer(*asked)))
    server = _server_of(serve_app(models, None))
    with listen("127.0.0.1", 0, False, "", "") as listener, ThreadPoolExecutor() as threads:
        served = Served(listener.getsockname()[1], None)
        threads.submit(server.run, [listener])
        try:
            answers = threads.submit(served.predict, [{"a": 0.5, "note": "w" * 1_000}] * 100)
            assert began.wait(20) and served.request("/healthz")[0] == 200
            probed.set()
            assert len(answers.result()) == 100
        finally:
            server.should_exit = True


@pytest.mark.parametrize("step", [1, 100])
def test_a_record_needs_a_value_in_a_known_field_whatever_shares_its_batch(step):
    models = models_after([{"amount": at, "shop": "ab"[at % 2], "label": at % 2} for at in range(50)])
    known = [{"amount": 0}, {"shop": "new", "other": 1}, {"features": {"amount": 2}}]
    known += [{"amount": "3.5"}, {"shop": "N/A"}]
    unknown = [
        {},
        {"id": 1},
        {"Amount": 3, "store": "a"},
        {"amount": None, "other": 1},
        {"data": {"amount": 1}},
        {"amount": "N/A"},
        {"amount": "much", "shop": None},
    ]
    values = [json.dumps(one).encode() for one in known + unknown]
    answers = [one for at in range(0, 12, step) for one in models.answer(Query(), values[at : at + step])]
    assert [json.loads(one)["labels_seen"] for one in answers[:5]] == [50] * 5
    assert all(isinstance(one, Refusal) and str(one).endswith(": 'amount', 'shop'") for one in answers[5:])


def test_a_wide_model_names_only_its_first_fields():
    models = models_after([{f"x{at:02}": at for at in range(60)} | {"label": 1}])
    (refusal,) = models.answer(Query(), [b'{"y": 1}'])
    assert str(refusal).endswith("'x49' and 10 more")


def test_a_model_that_knows_no_field_yet_answers_as_the_worker_would():
    (answer,) = models_after([]).answer(Query(), [b'{"y": 1}'])
    assert json.loads(answer)["prediction"] is None


@pytest.mark.parametrize(
    ("seconds_behind", "readiness"),
    [
        ([90, 20, 0, 90], [False, False, True, True]),
        ([90, 20, 21], [False, False, True]),  # Its snapshots take that long to load.
    ],
)
def test_a_follower_is_ready_once_it_has_caught_up(seconds_behind, readiness):
    models = Models()
    models.note_current(time.monotonic())  # The group has no state yet.
    models.partitions["t", 0], models.counts["t"] = Driver().partition, 1
    assert not models.is_ready
    for seconds, is_ready in zip(seconds_behind, readiness, strict=True):
        models.note_current(time.monotonic() - seconds)
        assert models.is_ready == is_ready
