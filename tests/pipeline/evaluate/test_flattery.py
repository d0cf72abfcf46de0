"""A backtest says what may have flattered it."""

import random
import re

import pytest

from tests.pipeline.evaluate.test_backtest import START, TIMED, payments, write
from tests.pipeline.samples import json_lines

# Each makes a column from a random source and the label.
LEAKS = {
    "number": lambda rng, is_rare: rng.gauss(2.33 * is_rare, 1),  # Its ROC AUC is 0.95.
    "category": lambda rng, is_rare: "refunded" if is_rare ^ (rng.random() < 0.05) else "paid",
    "gap": lambda rng, is_rare: 1 if is_rare and rng.random() < 0.9 else "",
    "text": lambda rng, is_rare: f"case {rng.random()} was closed as {'stolen' if is_rare else 'fine'} by us",
}


@pytest.fixture
def evaluate(awoe, tmp_path):
    """Gives the line of --json and the columns that were suspected."""

    def run(rows, *options):
        output = awoe("evaluate", write(tmp_path / "rows.csv", rows), "--json", *options)
        return json_lines(output)[0], re.findall(r"warning: column '(\w+)' .* Is it known", output.err)

    return run


@pytest.mark.parametrize("kind", LEAKS)
def test_a_planted_leak_is_named_and_ranked_first(evaluate, kind):
    rng = random.Random(1)
    rows = [{"later": LEAKS[kind](rng, row["label"] == "fraud")} | row for row in payments(1_500)]
    line, suspects = evaluate(rows, *TIMED)
    assert suspects == ["later"] == [line["features"][0]["name"]]
    assert line["features"][0]["alone"] == (None if kind == "text" else pytest.approx(0.95, abs=0.025))


@pytest.mark.parametrize("label_of", [lambda x: "abcde"[int(5 * x)], float], ids=["many classes", "numbers"])
def test_a_leak_is_named_whatever_the_task(evaluate, label_of):
    rng = random.Random(1)
    draws = [rng.random() for _ in range(1_000)]
    rows = [{"other": rng.random(), "later": rng.gauss(x, 0.02), "label": label_of(x)} for x in draws]
    assert evaluate(rows)[1] == ["later"]


def test_honest_features_are_not_suspected_and_one_that_is_only_memorised_does_not_matter(
    evaluate, monkeypatch
):
    monkeypatch.setattr("awoe.pipeline.evaluate.sample.MOST_RECORDS", 1_000)
    rng = random.Random(1)
    rows = [row | {"device": f"d{rng.randrange(1_500)}"} for row in payments(3_000)]
    line, suspects = evaluate(rows, *TIMED)
    shares = {one["name"]: one["share"] for one in line["features"]}
    assert not suspects and shares["device"] < 0.05 < 0.2 < min(shares["card"], shares["amount"])
    monkeypatch.setattr("awoe.producers.ordering.SORTED_CELLS", 1)  # The batches are now shorter.
    assert evaluate(rows[::-1], *TIMED)[0]["features"] == line["features"]


def test_labels_that_come_at_once_are_tried_with_a_delay(awoe, evaluate, tmp_path):
    """The label holds for half a day, and the feature is noise."""
    rng = random.Random(1)
    spells = [rng.choice("ab") for _ in range(100)]
    rows = [{"time": START + 3_600 * n, "x": rng.random(), "label": spells[n // 12]} for n in range(1_200)]
    line, _ = evaluate(rows, "--time-field", "time")
    delayed, _ = evaluate(rows, "--time-field", "time", "--label-delay", "1d")
    assert line["with_late_labels"] == {
        "delay": "1d",
        "roc_auc": pytest.approx(delayed["roc_auc"], abs=0.002),
    }
    assert line["roc_auc"] > 0.85 > 0.6 > delayed["roc_auc"] and delayed["with_late_labels"] is None
    command = ("evaluate", tmp_path / "rows.csv", "--learner", "awoe-plus", "--time-field", "time")
    said = " ".join(awoe(*command).out.split())
    assert "came at once" in said and f"to {line['with_late_labels']['roc_auc']:.3f}" in said
    assert "came at once" not in awoe(*command, "--label-delay", 0).out


def test_labels_that_are_only_late_are_not_blamed_on_the_label_field(awoe, tmp_path):
    rows = [row | {"label_time": START + 10**6} for row in payments(400)]
    rows += [row | {"id": f"q{n}", "time": START + 10**5, "label": ""} for n, row in enumerate(payments(200))]
    path = write(tmp_path / "rows.csv", rows)
    error = awoe("evaluate", path, *TIMED, "--json", "--label-timeout", "1h", status=1).err.splitlines()[-1]
    assert "400 labels came after" in error and "--label-timeout" in error and "--label-field" not in error


def test_the_verdict_and_every_warning_come_last(awoe, tmp_path):
    rng = random.Random(1)
    teams = [f"team {rng.randrange(15)}" for _ in range(600)]
    rows = [{"token": f"t{n}", "closed_by": one, "team": one} for n, one in enumerate(teams)]
    tables, _, end = awoe("evaluate", write(tmp_path / "rows.csv", rows)).out.partition("awoe-plus beats")
    assert len(re.findall(r"^ team \d+ ", tables, re.MULTILINE)) == 12
    assert len(re.findall(r"\bawoe ", tables)) == 2  # The paper's learner has only its scores.
    verdict, *warnings = (" ".join(one.split()) for one in end.split("\n- "))
    assert verdict.startswith("guessing, but the test may flatter it.") and "95% interval" in verdict
    starts = ["Column 'closed_by' gives", "Each label came", "The label 'team' is a guess", "Column 'token'"]
    assert len(warnings) == len(starts) and all(map(str.startswith, warnings, starts))


def test_a_long_run_keeps_its_records_only_for_a_report(awoe, tmp_path, monkeypatch):
    monkeypatch.setattr("awoe.pipeline.evaluate.backtest.MOST_JUDGED", 500)
    command = ("evaluate", "sea", "--records", 1_000)
    assert "records needs --report" in awoe(*command).out
    assert "awoe-plus beats guessing" in awoe(*command, "--report", tmp_path / "report.html").out
