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


@pytest.mark.parametrize("mark", ["NA", "-", "None"])
@pytest.mark.parametrize("row", [0, 300])
def test_a_mark_among_a_files_numbers_is_no_label(tmp_path, capsys, mark, row):
    def scores(cell):
        table = pd.DataFrame([one["features"] | {"label": str(one["label"])} for one in SALES])
        table.loc[row, "label"] = cell
        table.to_csv(path := tmp_path / "sales.csv", index=False)
        assert run(["evaluate", str(path), "--json"]) == 0
        line = json.loads(capsys.readouterr().out)
        return line["scored"], line["mae"]

    assert scores(mark) == scores("") and scores(mark)[0] == len(SALES) - 2


@pytest.mark.parametrize("spell", [lambda label: round(3 * label), "{:.2f}".format], ids=["whole", "quoted"])
def test_numbers_that_may_be_codes_need_the_task(tmp_path, capsys, spell):
    source = written(tmp_path / "sales.jsonl", spell)
    assert run(["evaluate", source]) == 1
    assert "give --task regress if they are quantities" in capsys.readouterr().err
    assert run(["evaluate", source, "--task=regress", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["r2"] > 0.9


def printed(tmp_path, capsys, sizes, labels):
    pd.DataFrame({"size": sizes, "label": labels}).to_csv(source := tmp_path / "claims.csv", index=False)
    assert run(["evaluate", str(source), "--task=regress", "--score-from=20%"]) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("is_telling", [True, False])
def test_labels_that_are_mostly_zero_are_judged_against_their_mean(tmp_path, capsys, is_telling):
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, size=4_000)
    labels = rng.poisson(0.5 * sizes if is_telling else np.full(len(sizes), 0.25))
    text = printed(tmp_path, capsys, sizes, labels)
    assert "root mean squared error is" in text and "the mean label" in text
    assert ("awoe-plus beats guessing" in text) == is_telling


def test_one_wild_label_does_not_decide_the_verdict(tmp_path, capsys):
    sizes = np.random.default_rng(0).random(1_000)
    text = printed(tmp_path, capsys, sizes, np.where(np.arange(1_000) == 700, 1e9, sizes))
    assert "awoe-plus beats guessing" in text and "the median label" in text


@pytest.mark.parametrize("scale", [1e-7, 1e9])
def test_long_scores_stay_whole_on_a_narrow_terminal(tmp_path, capsys, monkeypatch, scale):
    monkeypatch.setenv("COLUMNS", "80")
    sizes = np.random.default_rng(0).random(300)
    text = printed(tmp_path, capsys, sizes, scale * sizes)
    assert "R² coverage width" in text and f"no change {scale * abs(np.diff(sizes))[59:].mean():,.5g}" in text
