"""A backtest scores the learners on a feed, and then looks for what may have flattered them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import Batch
from awoe.core.scores.numbers import NumberScores
from awoe.pipeline.evaluate.baseline import Baseline, BaselineResult
from awoe.pipeline.evaluate.comparison import compare, describe
from awoe.pipeline.evaluate.delay import UNDATED, DelayCost, DelayTrial, came_at_once, delay_warning
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.features import FeatureScore, FeatureStudy
from awoe.pipeline.evaluate.history import KeptRecords, RecordKeeper
from awoe.pipeline.evaluate.predictions import PredictionsFile
from awoe.pipeline.evaluate.reliance import Reliance
from awoe.pipeline.evaluate.sample import RecordSample
from awoe.producers.feed import Feed
from awoe.producers.late_labels import Labelling

MOST_JUDGED = 1_000_000  # A verdict needs about 150 bytes a record, so only a report gives one on more.


@dataclass(frozen=True, kw_only=True)
class Plan:
    labelling: Labelling
    seed: int
    has_own_delay: bool  # The user gave --label-delay, be it 0.
    label_guess: str | None
    known_fields: Sequence[str]
    baseline_field: str | None
    predictions: Path | None
    has_report: bool
    has_verdict: bool
    compares_learners: bool  # The user named several. Otherwise a second one is only there for its scores.
    studies_all: bool  # Otherwise only the first learner's features and delay are studied.


@dataclass(frozen=True)
class Backtest:
    """Each list has the first learner first."""

    feed: Feed
    plan: Plan
    description: list[str]
    results: list[Result]
    records: list[KeptRecords]  # It is empty unless a verdict or a trial of a delay needs them.
    baseline: BaselineResult | NumberScores | None
    baseline_outputs: Floats | None
    study: FeatureStudy
    features: list[list[FeatureScore]]
    suspects: dict[str, str]  # These are warnings, by the features that they name.
    delay_costs: list[DelayCost | None]
    at_once: str | None  # This warns that the labels were not held back.


def run_backtest(evaluations: Sequence[Evaluation], feed: Feed, plan: Plan) -> Backtest:
    first, studied = evaluations[0], evaluations if plan.studies_all else evaluations[:1]
    are_labels_timed = plan.has_own_delay or plan.labelling.has_default or feed.has_label_times
    trial = DelayTrial(feed) if first.stream.options.fields.time_field and not are_labels_timed else None
    detailed = evaluations if plan.compares_learners else evaluations[:1]
    most = None if plan.has_report or trial else MOST_JUDGED
    histories = [RecordKeeper(one, most) for one in detailed] if plan.has_verdict or trial else []
    file = PredictionsFile(plan.predictions, evaluations) if plan.predictions else None
    baseline = Baseline(plan.baseline_field, feed.place) if plan.baseline_field else None
    sample = RecordSample(first)
    listeners: list[Callable[[Batch], None]] = [
        one.add for one in (file, baseline, sample, trial, *histories) if one
    ]
    reliance = Reliance(studied, sample)
    results = compare(evaluations, detailed, feed, plan.labelling, plan.seed, listeners, reliance)
    if file:
        file.write()
    records = [one.finish(result) for one, result in zip(histories, results, strict=False) if one.is_whole]
    rival = baseline.finish(first, results[0]) if baseline else None
    study = FeatureStudy(sample, first, results[0])
    features = list(map(study.ranked, reliance.shares))

    costs: list[DelayCost | None] = [None] * len(studied)
    at_once = None
    if trial and came_at_once(results[0]):
        costs = list(map(trial.cost, studied, results, records))
        at_once = delay_warning(results[0].learner, costs[0])
    elif feed.label_field and not are_labels_timed and came_at_once(results[0]):
        at_once = UNDATED
    return Backtest(
        feed,
        plan,
        list(describe(feed, first, results[0])),
        results,
        records,
        rival,
        baseline.outputs(results[0]) if baseline and records else None,
        study,
        features,
        study.suspects(features[0], plan.known_fields) if feed.label_field else {},
        costs,
        at_once,
    )
