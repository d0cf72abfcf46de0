"""`evaluate` and `inspect` on a file whose labels are numbers."""

import json

import numpy as np
import pandas as pd
import pytest

from awoe import AWOE
from awoe.pipeline.cli.main import run
from tests.support.numbers import labels_of, sales

SALES = sales(600)


def written(path, spell=float):
    path.write_text("\n".join(json.dumps(one | {"label": spell(one["label"])}) for one in SALES))
    return str(path)


def test_the_scores_are_those_of_the_predictions_and_the_model_is_saved(tmp_path, capsys):
    made, model = tmp_path / "made.csv", tmp_path / "model.awoe"
    source = written(tmp_path / "sales.jsonl")
    assert run(["evaluate", source, "--json", f"--predictions={made}", f"--save={model}"]) == 0
    line, table, labels = json.loads(capsys.readouterr().out), pd.read_csv(made)[1:], labels_of(SALES)[1:]
    errors, bounded = table["prediction"] - labels, table.dropna(subset="interval_low")
    expected = {
        "mae": abs(errors).mean(),
        "rmse": np.square(errors).mean() ** 0.5,
        "r2": 1 - np.square(errors).mean() / labels.var(),
        "coverage": bounded["label"].between(bounded["interval_low"], bounded["interval_high"]).mean(),
        "interval_width": (bounded["interval_high"] - bounded["interval_low"]).mean(),
    }
    assert {name: line[name] for name in expected} == pytest.approx(expected) and line["r2"] > 0.9
    low, high = AWOE.load(model).predict_interval_one({"size": 0.5, "idle": 0.5, "shop": "b"})
    assert 22 < low < 25 < high < 28
    assert run(["inspect", str(model)]) == 0
    assert f"MAE {line['mae']:.4g}" in capsys.readouterr().out


@pytest.mark.parametrize("spell", [lambda label: round(3 * label), "{:.2f}".format], ids=["whole", "quoted"])
def test_numbers_that_may_be_codes_need_the_task(tmp_path, capsys, spell):
    source = written(tmp_path / "sales.jsonl", spell)
    assert run(["evaluate", source]) == 1
    assert "give --task regress if they are quantities" in capsys.readouterr().err
    assert run(["evaluate", source, "--task=regress", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["r2"] > 0.9
