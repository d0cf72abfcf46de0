import random
import re
import shlex
from html.parser import HTMLParser

import pytest

from awoe.core.config.options import Options
from awoe.pipeline.cli.main import app
from tests.pipeline.evaluate.test_backtest import TIMED, payments, write
from tests.pipeline.samples import json_lines


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text())
        self.text = " ".join("".join(self.texts).split())
        self.command = shlex.split(
            next(one for one in self.texts if "awoe worker" in one).replace("\\\n", "")
        )

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)

    def handle_endtag(self, tag):
        self.texts.append(" ")


@pytest.fixture
def report(awoe, tmp_path):
    """Gives the lines of --json and the page."""

    def run(rows, *options, name="rows.csv"):
        path = tmp_path / "report.html"
        output = awoe("evaluate", write(tmp_path / name, rows), "--json", "--report", path, *options)
        return json_lines(output), Page(path)

    return run


def test_a_report_of_two_classes_has_the_scores_and_keeps_users_text_as_text(report):
    rng, column = random.Random(1), "<script>'$(id)'"
    rows = [
        {
            column: row.pop("card"),
            "old": rng.random(),
            "token": f"t{n}",
            **row,
            "label": f"<img>{row['label']}",
        }
        for n, row in enumerate(payments(1_500))
    ]
    options = ("--baseline-field", "old", "--entity-field", column, "--threshold", "<img>fraud=0.3")
    (ours, theirs), page = report(
        rows, *TIMED, *options, "--limit=classes=9", "--known-field=Amount", name="<iframe>.csv"
    )
    assert "awoe-plus beats the baseline The" in page.text
    assert f"{ours['roc_auc']:.3f} ROC AUC the baseline {theirs['roc_auc']:.3f} ROC AUC" in page.text
    low, high = map(float, re.search(r"interval: (\S+) to (\S+)", page.text).groups())
    assert 0 < low < ours["roc_auc"] - theirs["roc_auc"] < high
    for text in (
        column,
        "<img>fraud",
        "<iframe>",
        "Recall at a review",
        "Calibration",
        "'token' looks like an id",
    ):
        assert text in page.text
    assert not page.tags & {"script", "img", "iframe", "link"} and {link[0] for link in page.links} == {"#"}

    given = app.parse_args(page.command[1:])[1].arguments
    assert Options.of(given["learning"].given() | given["fields"].given()) == Options.of(
        {
            "time_field": "time",
            "label_time_field": "label_time",
            "entity_field": [column],
            "ignore_field": ["old"],
        }
        | {"threshold": "<img>fraud=0.3", "classes": 9}
    )


def test_a_report_of_many_classes_doubts_a_win_that_rests_on_a_leak(report, tmp_path):
    rng = random.Random(1)
    teams = [rng.choice("abcd") for _ in range(600)]
    rows = [{"time": 60 * n, "closed_by": one, "rule": "a", "team": one} for n, one in enumerate(teams)]
    _, page = report(rows, "--time-field", "time", "--baseline-field", "rule", "--save", tmp_path / "a model")
    assert "awoe-plus beats the baseline, but the test may flatter it" in page.text
    for text in (
        "'closed_by' gives the label away",
        "labels 1m late",
        "'team' is a guess",
        "Mistakes caught",
    ):
        assert text in page.text
    assert "Calibration error" not in page.text
    assert page.command[6:10] == ["--initial-model", str(tmp_path / "a model"), "--start-from", "latest"]


def test_a_report_of_numbers_says_when_the_baseline_is_better(report):
    rng = random.Random(1)
    draws = [(rng.random(), rng.gauss(0, 1)) for _ in range(800)]
    rows = [{"x": x, "old": x + 0.9 * unknown, "label": x + unknown} for x, unknown in draws]
    (ours, _), page = report(rows, "--baseline-field", "old", "--label-delay", 5)
    assert (
        f"does worse than the baseline The baseline is the column 'old'. awoe-plus {ours['mae']:.4g}"
        in page.text
    )
    assert f"Within its interval {ours['coverage']:.1%}" in page.text and "regress" in page.command
    assert "label_time" not in page.command


@pytest.mark.parametrize("options", [(), ("--label-delay", 100)], ids=["few records", "no prediction"])
def test_a_report_of_too_little_claims_nothing(report, options):
    assert "Too little data to compare awoe-plus with guessing" in report(payments(30), *options)[1].text
