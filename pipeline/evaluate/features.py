"""This module ranks a run's features, and warns of those that may not be known when a prediction is made.

A *lead* is the share of the way from guessing to a perfect score.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from awoe.core.config.limits import quoted
from awoe.pipeline.evaluate.alone import score_alone
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.measures import evidence_in, measure_of, shown
from awoe.pipeline.evaluate.sample import RecordSample, fields_of
from awoe.pipeline.evaluate.verdict import LEAST_EVIDENCE, LEAST_RECORDS

MOST_LISTED, MOST_SUSPECTS = 10, 3
GIVEAWAY_LEAD = 0.8  # This is a ROC AUC of 0.9.
LEAST_LEAD = 0.4  # A model with less has no lead worth a doubt.
MOST_OF_THE_SHARES, MOST_OF_THE_LEAD = 0.5, 0.8


class FeatureScore(NamedTuple):
    name: str
    share: float  # The model relies on it so much, of 1 in all.
    alone: float  # It is NaN for free text, and where there are too few labels.


class FeatureStudy:
    """It scores each field alone, by ROC AUC for two classes, by accuracy for more, and by R² for numbers."""

    def __init__(self, sample: RecordSample, evaluation: Evaluation, result: Result) -> None:
        self._is_text, measure = fields_of(evaluation.stream), measure_of(result)
        records, labels = sample.labelled(self._is_text)
        self.score_name, self._form = measure.name, measure.form
        if result.numbers:
            self.score_name, self._form = "R²", ".3f"
            self._guessing, self._score = 0.0, result.numbers.sums.scores().r2
        elif result.ranking:
            labels = 1.0 * (labels == result.ranking.positive)
            self._guessing, self._score = 0.5, result.ranking.roc_auc
        else:
            self._guessing = 1 - evidence_in(labels, measure) / max(len(labels), 1)
            self._score = result.scores.accuracy
        self._has_evidence = len(labels) >= LEAST_RECORDS and evidence_in(labels, measure) >= LEAST_EVIDENCE
        self._alone = {
            name: score_alone(records, name, labels, measure)
            for name in (*records.numeric_names, *records.categories)
            if self._has_evidence and not self._is_text[name]
        }

    def ranked(self, shares: Mapping[str, float]) -> list[FeatureScore]:
        """Returns the features, with the one that a learner relies on most first."""
        features = (
            FeatureScore(name, shares.get(name, 0.0), self._alone.get(name, np.nan)) for name in self._is_text
        )
        return sorted(features, key=lambda one: (-one.share, -np.nan_to_num(one.alone)))

    def shown(self, score: float) -> str:
        return shown(score, self._form)

    def suspects(self, ranked: list[FeatureScore], known: Collection[str]) -> dict[str, str]:
        """Returns a warning for each feature that does nearly all of the work, unless it is known in time."""
        others = [one for one in ranked if one.name.casefold() not in map(str.casefold, known)]
        return dict([*self._suspects(others)][:MOST_SUSPECTS]) if self._has_evidence else {}

    def _suspects(self, ranked: list[FeatureScore]) -> Iterator[tuple[str, str]]:
        whole = self._lead(self._score)
        for name, share, alone in ranked:
            does_as_well = self._is_text[name] or self._lead(alone) >= MOST_OF_THE_LEAD * whole
            if self._lead(alone) >= GIVEAWAY_LEAD:
                finding = "gives the label away almost by itself"
            elif whole >= LEAST_LEAD and share > MOST_OF_THE_SHARES and does_as_well:
                finding = "carries most of the model's lead"
            else:
                continue
            if not self._is_text[name]:
                finding += f": its {self.score_name} alone is {self.shown(alone)}"
                finding += f", and the whole model's is {self.shown(self._score)}"
            question = (
                "Is it known at the time of the prediction? If not, give --ignore-field; if so, --known-field"
            )
            yield name, f"column {quoted(name)} {finding}. {question}"

    def _lead(self, score: float) -> float:
        return (score - self._guessing) / (1 - self._guessing)
