"""On a real table with free text, a worker, `evaluate`, Python and `serve` predict alike."""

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
def test_patches_get_the_same_predictions_everywhere(rig, data_dir, tmp_path, monkeypatch):
    source = [
        str(data_dir / "tables" / "patches.csv.gz"),
        "--time-field",
        "time",
        "--label-time-field",
        "label_time",
    ]
    assert run(["produce", *source, "--topic", rig.topic, *rig.broker]) == 0
    assert rig.work("--time-field", "time") == 0
    published = rig.predictions()

    batches, process, path = [], Stream.process, tmp_path / "made.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr(Stream, "process", lambda *given: batches.append(given[1]) or process(*given))
        assert run(["evaluate", *source, "--learner", "awoe-plus", "--predictions", str(path)]) == 0
    batches = [batch for batch in batches if QUESTION not in batch.all_kinds()]
    evaluated = [json.loads(line)["probabilities"] for line in path.read_text().splitlines()]
    assert len(evaluated) == 23_732 and [one["probabilities"] for one in published] == evaluated

    with warnings.catch_warnings(action="ignore"):
        model, made = in_python(filter(len, batches))
    assert made == evaluated

    last = [one for batch in batches[-3:] for one in batch.features() if one][-50:]
    questions = [one | {"subject": f"{one['subject']} again", "time": "2030-01-01T00:00:00Z"} for one in last]
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        expected = [model.predict_proba_one(one) for one in questions]
        wait_until(
            lambda: (served.predict(questions[0]) or {}).get("probabilities") == expected[0], "serve", 120
        )
        assert [served.predict(one)["probabilities"] for one in questions] == expected and len(expected) == 50
