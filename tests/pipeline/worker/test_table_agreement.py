"""On real tables with free text and with numbers, a worker, `evaluate`, Python and `serve` predict alike."""

import json
import warnings

import pytest

from awoe import AWOE
from awoe.core.records.batch import QUESTION, RECORD
from awoe.core.records.times import iso_texts
from awoe.core.stream.stream import Stream
from awoe.pipeline.cli.main import run
from tests.pipeline.serve.served import serving
from tests.support.processes import wait_until


def answer_in(message):
    if "probabilities" in message:
        return message["probabilities"]
    interval = message["interval"] and tuple(message["interval"])
    return (
        {} if message["prediction"] is None else {"prediction": message["prediction"], "interval": interval}
    )


def asked(model, question, name):
    if name == "taxi":
        return {"prediction": model.predict_one(question), "interval": model.predict_interval_one(question)}
    return model.predict_proba_one(question)


def in_python(batches):
    model, made = AWOE(time_field="time"), []
    for batch in batches:
        rows = zip(
            batch.all_kinds(), batch.ids, batch.features(), batch.labels, iso_texts(batch.times), strict=False
        )
        for kind, id_, features, label, time in rows:
            if kind == RECORD:
                made.append(model.observe_one(features | {"time": time}, id_))
            else:
                model.label_one(id_, label, time)
    return model, made


@pytest.mark.slow
@pytest.mark.parametrize(("name", "records"), [("patches", 23_732), ("taxi", 202_639)])
def test_a_table_gets_the_same_predictions_everywhere(rig, data_dir, tmp_path, monkeypatch, name, records):
    source = [str(data_dir / f"tables/{name}.csv.gz"), "--time-field=time", "--label-time-field=label_time"]
    assert run(["produce", *source, "--topic", rig.topic, *rig.broker]) == 0
    assert rig.work("--time-field", "time") == 0
    published = rig.predictions()

    batches, process, path = [], Stream.process, tmp_path / "made.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr(Stream, "process", lambda *given: batches.append(given[1]) or process(*given))
        assert run(["evaluate", *source, "--learner", "awoe-plus", "--predictions", str(path)]) == 0
    batches = [batch for batch in batches if QUESTION not in batch.all_kinds()]
    evaluated = [answer_in(json.loads(line)) for line in path.read_text().splitlines()]
    assert len(evaluated) == records and list(map(answer_in, published)) == evaluated

    with warnings.catch_warnings(action="ignore"):
        model, made = in_python(filter(len, batches))
    assert made == evaluated

    last = [one for batch in batches[-3:] for one in batch.features() if one][-50:]
    questions = [one | {"time": "2030-01-01T00:00:00Z"} for one in last]
    for one in questions if name == "patches" else ():
        one["subject"] += " again"
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        expected = [asked(model, one, name) for one in questions]
        wait_until(
            lambda: (one := served.predict(questions[0])) and answer_in(one) == expected[0], "serve", 120
        )
        assert [answer_in(served.predict(one)) for one in questions] == expected and len(expected) == 50
