"""This module chooses what the first learner is judged against, and words the verdict."""

from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.pipeline.evaluate.backtest import Backtest
from awoe.pipeline.evaluate.history import KeptRecords
from awoe.pipeline.evaluate.measures import ACCURACY, MAE, RMSE, Measure, measure_of
from awoe.pipeline.evaluate.verdict import Verdict, judge

_HEADLINES = {
    "better": "{ours} beats {theirs}",
    "worse": "{ours} does worse than {theirs}",
    "level": "No clear difference between {ours} and {theirs}",
    "unknown": "Too little data to compare {ours} with {theirs}",
}
_MEANINGS = {
    "roc_auc": "ROC AUC is the chance that a record of the rarer class scores higher than another.",
    "accuracy": "Accuracy is the share of predictions that were right.",
    "mae": "The mean absolute error is how far a prediction was from its label, on average.",
    "rmse": "The root mean squared error is a mean of the errors in which the large ones count most.",
}


class Contest(NamedTuple):
    ours: str
    theirs: str
    rival: str  # This sentence says what the rival is.
    is_guessing: bool
    measure: Measure
    records: KeptRecords
    rival_outputs: Floats
    verdict: Verdict

    @property
    def headline(self) -> str:
        return _HEADLINES[self.verdict.outcome].format(ours=self.ours, theirs=self.theirs)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.measure.key]

    @property
    def unit(self) -> str:
        return " points" * (self.measure is ACCURACY)

    @property
    def lead_name(self) -> str:
        return "lead" if self.measure.sign > 0 else "error saved"

    @property
    def figures(self) -> str:
        verdict, measure = self.verdict, self.measure
        lead, low, high = (self.gap(verdict.lead + side * verdict.margin) for side in (0, -1, 1))
        return (
            f"On the {len(verdict.rows):,} records that both predicted, its {measure.name} is"
            f" {measure.shown(verdict.ours)} against {measure.shown(verdict.theirs)}."
            f" The {self.lead_name} is {lead}{self.unit}, with a 95% interval from {low} to {high}."
        )

    def with_records(self, records: KeptRecords) -> "Contest":
        """Judges another run of the learner against the same rival."""
        verdict = judge(self.measure, records.labels, records.outputs, self.rival_outputs, records.times)
        return self._replace(records=records, verdict=verdict)

    def gap(self, lead: float) -> str:
        """A gap between accuracies is in points, and one between errors has the label's unit."""
        size = f"{abs(100 * lead):.1f}" if self.measure is ACCURACY else self.measure.shown(abs(lead))
        return size if np.isnan(lead) else ("\N{MINUS SIGN}" if lead < 0 else "+") + size


def contest_of(backtest: Backtest) -> Contest:
    """The rival is the baseline, else a second learner that the user named, else a guess."""
    (result, *others), records = backtest.results, backtest.records[0]
    measure, is_guessing = measure_of(result), False
    if (outputs := backtest.baseline_outputs) is not None:
        name, rival = "the baseline", f"The baseline is the column {backtest.plan.baseline_field!r}."
    elif backtest.plan.compares_learners and measure_of(others[0]) is measure:
        name, outputs = others[0].learner, backtest.records[1].outputs
        rival = "Both learners got the same records and labels."
    else:
        runs = [records, *([cost.records] if (cost := backtest.delay_costs[0]) else [])]
        if measure is MAE and not all(map(_beats_the_median, runs)):
            measure = RMSE
        name, (outputs, words), is_guessing = "guessing", _guesses(records, measure), True
        rival = (
            f"Guessing gives every record {words}, which is a low bar."
            " To compare with the model that you run today, name its column in --baseline-field."
        )
    verdict = judge(measure, records.labels, records.outputs, outputs, records.times)
    return Contest(result.learner, name, rival, is_guessing, measure, records, outputs, verdict)


def _beats_the_median(run: KeptRecords) -> bool:
    """Where labels are skewed, even their true expected values may not. The squared error is fair to those.

    It is only the second choice, because one wild label can decide it.
    """
    return judge(MAE, run.labels, run.outputs, _guesses(run, MAE)[0], run.times).outcome == "better"


def _guesses(records: KeptRecords, measure: Measure) -> tuple[Floats, str]:
    guess, words = _guess(records.labels[~np.isnan(records.labels)], measure)
    return np.full(len(records.labels), guess), words


def _guess(labels: Floats, measure: Measure) -> tuple[float, str]:
    """Returns the best output that is the same for every record."""
    if measure is MAE:
        return float(np.median(labels)) if len(labels) else np.nan, "the median label"
    if measure is RMSE:
        return float(labels.mean()) if len(labels) else np.nan, "the mean label"
    if measure is ACCURACY:
        return float(np.bincount(labels.astype(np.intp), minlength=1).argmax()), "the commonest class"
    return float(labels.mean()), "the same score"
