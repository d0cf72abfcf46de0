"""Checks each of the paper's claims against the study's results, so that the text follows them."""

from collections.abc import Iterator

from awoe.pipeline.reproduce import paper, sweep
from awoe.pipeline.reproduce.experiments import Run, Study
from awoe.pipeline.reproduce.tables import average_ranks, by_learner

TOLERANCE_POINTS = 1.0
LEVEL_POINTS = 0.1  # A smaller lead is within what another seed changes.


def findings(study: Study) -> list[str]:
    accuracy = by_learner(study, lambda result: 100 * result.scores.accuracy)
    return [
        *_accuracy(accuracy),
        *_leads(accuracy),
        *_baseline(study),
        *_ranks(study, accuracy),
        *_detectors(study),
    ]


def _accuracy(accuracy: paper.Figures) -> Iterator[str]:
    verdicts: dict[str, list[str]] = {}
    for stream, row in accuracy.items():
        ours, printed = row["awoe"], paper.ACCURACY_PERCENT[stream]["awoe"]
        if abs(ours - printed) <= TOLERANCE_POINTS:
            verdict = "Reproduces: awoe is within a point of the paper's accuracy"
        else:
            verdict = (
                f"Does not reproduce: awoe is {'above' if ours > printed else 'below'} the paper's accuracy"
            )
        verdicts.setdefault(verdict, []).append(f"{paper.STREAMS[stream]} ({ours:.2f} against {printed:.2f})")
    for verdict, streams in sorted(verdicts.items()):
        yield f"{verdict} on {', '.join(streams)}."


def _leads(accuracy: paper.Figures) -> Iterator[str]:
    for stream, row in accuracy.items():
        if max(paper.LEARNERS, key=paper.ACCURACY_PERCENT[stream].__getitem__) == "awoe":
            rival = max((learner for learner in paper.LEARNERS if learner != "awoe"), key=row.__getitem__)
            yield (
                f"{_verdict(row['awoe'] - row[rival])}: the paper has AWOE first on {paper.STREAMS[stream]}. "
                f"Here it has {row['awoe']:.2f}, and the best of the other five, {rival}, {row[rival]:.2f}."
            )


def _baseline(study: Study) -> Iterator[str]:
    scores = {
        name: study.results[Run(stream)].scores
        for stream, name in paper.STREAMS.items()
        if stream in study.streams
    }
    if beaten := [name for name, score in scores.items() if score.no_change_accuracy > score.accuracy]:
        yield f"Predicting the previous label, which the paper omits, beats awoe on {', '.join(beaten)}."


def _ranks(study: Study, accuracy: paper.Figures) -> Iterator[str]:
    for what, ours, printed in (
        ("accuracy", accuracy, paper.ACCURACY_PERCENT),
        ("time", by_learner(study, lambda result: result.seconds), paper.SECONDS),
        ("memory", by_learner(study, lambda result: result.model_bytes), paper.MEGABYTES),
    ):
        here, there = (
            _place(average_ranks({stream: figures[stream] for stream in ours}, what == "accuracy"))
            for figures in (ours, printed)
        )
        yield f"By average rank in {what}, awoe is number {here} of 6 here, and number {there} in the paper."


def _detectors(study: Study) -> Iterator[str]:
    for name, measure in sweep.MEASURES.items():
        if pairs := list(sweep.at_equal_delay(study.sweep, measure)):
            fewer = sum(ours < measure(point) for point, ours in pairs)
            halved = sum(ours <= measure(point) / 2 for point, ours in pairs)
            yield (
                f"Our aim of half of ADWIN's {name} at the same mean delay is "
                f"{'met' if halved == len(pairs) else 'not met'}: of {len(pairs)} settings compared, entropy "
                f"raises at most half as many at {halved}, and fewer at {fewer}."
            )
    yield "The entropy detector is our repair of the paper's rule. The rule as printed is entropy-paper."


def _verdict(lead_points: float) -> str:
    if abs(lead_points) < LEVEL_POINTS:
        return "Too close to call"
    return "Reproduces" if lead_points > 0 else "Does not reproduce"


def _place(ranks: dict[str, float]) -> int:
    return 1 + sum(rank < ranks["awoe"] for rank in ranks.values())
