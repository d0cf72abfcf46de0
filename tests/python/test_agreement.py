"""From Python, a model says what `awoe evaluate` writes."""

import csv
import json

import pandas as pd
import pytest

from awoe import AWOE
from awoe.pipeline.cli.main import run
from tests.support.records import simple_records


def evaluated(path, *arguments):
    assert run(["evaluate", *map(str, arguments), "--json", "--predictions", str(path)]) == 0
    return path


@pytest.mark.filterwarnings("ignore:the field")
@pytest.mark.parametrize("records", [4_000, pytest.param(327_346, marks=pytest.mark.slow)])
@pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
def test_late_labels_on_flights(data_dir, tmp_path, learner, records):
    source = data_dir / "tables/flights.csv.gz"
    options = ["--learner", learner, "--time-field", "time", "--entity-field", "tailnum"]
    evaluated(
        path := tmp_path / "p.jsonl",
        source,
        *options,
        "--label-time-field",
        "label_time",
        "--keep-order",
        "--records",
        records,
    )
    model, said = AWOE(learner=learner, time_field="time", entity_field="tailnum"), []
    flights = pd.read_csv(source, nrows=records, parse_dates=["time", "label_time"])
    labels = (
        flights.sort_values("label_time", kind="stable")[["id", "label", "label_time"]]
        .to_numpy()[::-1]
        .tolist()
    )
    for x in flights.drop(columns=["label", "label_time"]).to_dict("records"):
        while labels[-1][2] < x["time"]:
            assert model.label_one(*labels.pop())
        id_ = x.pop("id")
        said.append(model.observe_one(x, id_))
    with path.open() as lines:
        assert said == [json.loads(line)["probabilities"] for line in lines]


def test_explanations_go_to_each_kind_of_file(tmp_path):
    documents, model, expected = simple_records(200), AWOE(), []
    (source := tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, documents)))
    for one in documents:
        is_high = model.predict_one(one["features"]) == "high"
        expected.append(model.explain_one(one["features"], 1) if is_high else None)
        model.learn_one(one["features"], one["label"])
    lines, table, parquet = (
        evaluated(tmp_path / f"p.{kind}", source, "--explain", 1, "--explain-class", "high")
        for kind in ("jsonl", "csv", "parquet")
    )
    assert sum(map(bool, expected)) > 50
    assert [json.loads(line)["explanation"] for line in lines.read_text().splitlines()] == expected
    rows = csv.DictReader(table.read_text().splitlines())
    for texts in ([row["explanation"] for row in rows], pd.read_parquet(parquet)["explanation"].fillna("")):
        assert [json.loads(text or "null") for text in texts] == expected
    assert run(["evaluate", str(source), "--explain", "1"]) == 1
