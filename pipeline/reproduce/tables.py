"""Arranges the study's results as the paper's tables, with the paper's own figures beside ours."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import NamedTuple

from awoe.core.config.settings import DETECTORS
from awoe.pipeline.evaluate.evaluation import Result
from awoe.pipeline.reproduce import paper, sweep
from awoe.pipeline.reproduce.detection import GRACE, LEADS, Detection, detection
from awoe.pipeline.reproduce.experiments import SEEDS, Run, Study
from awoe.pipeline.reproduce.paper import Figures
from awoe.producers.generators import GENERATORS

AVERAGE_RANK = "Average rank"


class StudyTable(NamedTuple):
    name: str  # It names the CSV file.
    title: str
    note: str
    ours: Figures  # The keys are a row, and then a column.
    printed: Figures  # These are the paper's, where it has any.
    decimals: int = 2


def detector_tables(study: Study) -> list[StudyTable]:
    def table(field: str) -> Figures:
        return {
            stream: {name: getattr(found, field) for name, found in _detections(study, stream).items()}
            for stream in LEADS
            if LEADS[stream] or field == "alarms_per_million"
        }

    return [
        StudyTable(
            "table1-false-positives",
            "Table 1. False positive rate",
            "The share of alarms that are not the first in a change's window. A window runs from the start "
            f"of the change to {GRACE:.0%} of the stream after its middle. Each detector works inside awoe, "
            f"on seeds {SEEDS[0]} to {SEEDS[-1]}. The paper does not define its rates, so they do not "
            "compare with ours.",
            table("false_positive_rate"),
            paper.FALSE_POSITIVE_RATES,
        ),
        StudyTable(
            "table2-false-negatives",
            "Table 2. False negative rate",
            "The share of changes with no alarm in their window.",
            table("false_negative_rate"),
            paper.FALSE_NEGATIVE_RATES,
        ),
        StudyTable(
            "delay",
            "Mean delay",
            "Records from the start of a window to its first alarm, over the changes that were found.",
            table("mean_delay"),
            {},
            0,
        ),
        StudyTable(
            "alarms",
            "Alarms per million records",
            "HyperPlane changes with every record, so it has no change points, and no rates but this.",
            table("alarms_per_million"),
            {},
            1,
        ),
    ]


def learner_tables(study: Study) -> list[StudyTable]:
    accuracy = by_learner(study, lambda result: 100 * result.scores.accuracy)
    for stream, row in accuracy.items():
        row["no change"] = 100 * study.results[Run(stream)].scores.no_change_accuracy
    return [
        StudyTable(
            "table3-accuracy",
            "Table 3. Accuracy (%)",
            f"Prequential, on seed {SEEDS[0]}. Ranks are among the paper's six learners; its own are "
            'worked out anew from its figures. "No change" predicts the previous label.',
            *_with_ranks(accuracy, paper.ACCURACY_PERCENT, is_more_better=True),
        ),
        _seed_table(study),
        StudyTable(
            "table4-time",
            "Table 4. Time (seconds)",
            "Processor time of test-then-train alone. The paper's machine was another, so compare ranks.",
            *_with_ranks(by_learner(study, lambda result: result.seconds), paper.SECONDS),
        ),
        StudyTable(
            "table5-memory",
            "Table 5. Memory (MB)",
            "What the model holds at the end of the stream. The paper's models were Java objects.",
            *_with_ranks(by_learner(study, lambda result: result.model_bytes / 1e6), paper.MEGABYTES),
        ),
    ]


def sweep_table(study: Study, name: str) -> StudyTable:
    measure = sweep.MEASURES[name]
    rows = {
        f"{point.change}, confidence {point.confidence:g}": {
            "mean delay": point.mean_delay,
            "missed": point.missed,
            "adwin": measure(point),
            "entropy": ours,
        }
        for point, ours in sweep.at_equal_delay(study.sweep, measure)
    }
    return StudyTable(
        name.replace(" ", "-"),
        f"{name.capitalize()} at equal delay",
        f"The points on ADWIN's line with {sweep.LEAST_FALSE_ALARMS} or more, and what entropy's line gives "
        "at the same mean delay. A dash means that no confidence makes entropy so quick.",
        rows,
        {},
        0,
    )


def by_learner(study: Study, measure: Callable[[Result], float]) -> Figures:
    return {
        stream: {learner: measure(study.results[Run(stream, learner)]) for learner in study.learners}
        for stream in study.streams
    }


def average_ranks(figures: Figures, is_more_better: bool = False) -> dict[str, float]:
    """Ranks the paper's learners. Those that tie share their ranks evenly."""

    def rank(learner: str, row: Mapping[str, float]) -> float:
        others = [row[other] for other in paper.LEARNERS if other != learner]
        better = sum(other > row[learner] if is_more_better else other < row[learner] for other in others)
        return 1 + better + others.count(row[learner]) / 2

    return {learner: fmean(rank(learner, row) for row in figures.values()) for learner in paper.LEARNERS}


def _with_ranks(ours: Figures, printed: Figures, is_more_better: bool = False) -> tuple[Figures, Figures]:
    printed = {stream: printed[stream] for stream in ours}
    return (
        ours | {AVERAGE_RANK: average_ranks(ours, is_more_better)},
        printed | {AVERAGE_RANK: average_ranks(printed, is_more_better)},
    )


def _seed_table(study: Study) -> StudyTable:
    ours: Figures = {}
    for stream in filter(GENERATORS.__contains__, study.streams):
        row = {f"seed {seed}": 100 * study.results[Run(stream, seed=seed)].scores.accuracy for seed in SEEDS}
        ours[stream] = row | {"mean": fmean(row.values())}
    printed = {stream: {"mean": paper.ACCURACY_PERCENT[stream]["awoe"]} for stream in ours}
    return StudyTable("seeds", "Accuracy of awoe by seed (%)", "On the four generators.", ours, printed)


def _detections(study: Study, stream: str) -> dict[str, Detection]:
    drifts = GENERATORS[stream].drifts(study.records)
    return {
        detector: detection(
            stream,
            study.records,
            drifts,
            [study.results[Run(stream, "awoe", detector, seed)].detections for seed in SEEDS],
        )
        for detector in dict.fromkeys([*paper.DETECTORS, *DETECTORS])
    }
