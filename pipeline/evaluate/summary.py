"""`awoe evaluate` prints JSON lines for programs, and tables for people."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from rich.box import SIMPLE_HEAD
from rich.console import RenderableType
from rich.table import Column, Table

from awoe.core.scores.numbers import NumberScores
from awoe.pipeline.evaluate.backtest import Backtest
from awoe.pipeline.evaluate.baseline import BaselineResult
from awoe.pipeline.evaluate.evaluation import Result
from awoe.pipeline.evaluate.features import MOST_LISTED
from awoe.pipeline.terminal import printable

MOST_ALARMS_LISTED, MOST_CLASSES = 10, 12
_FEATURES = "features that matter most"
_COSTS = "alarms", "records/s", "MB"


def json_lines(backtest: Backtest) -> Iterator[str]:
    """A score that is undefined is null."""
    for fields in all_fields(backtest):
        yield json.dumps(msgspec.json.decode(msgspec.json.encode(fields)))  # msgspec writes NaN as null.


def all_fields(backtest: Backtest) -> list[dict[str, Any]]:
    """Returns the fields of each learner, and then those of the baseline."""
    first, baseline, lines = backtest.results[0], backtest.baseline, list(map(_fields, backtest.results))
    for line, features, cost in zip(lines, backtest.features, backtest.delay_costs, strict=False):
        line["features"] = [feature._asdict() for feature in features]
        line["with_late_labels"] = cost and {"delay": cost.delay, cost.measure.key: cost.late}
    start = dict.fromkeys(lines[0]) | {"learner": "baseline", "records": first.records}
    if isinstance(baseline, NumberScores):
        lines.append(start | baseline._asdict())
    elif baseline:
        own = {"scored": baseline.scored, "accuracy": baseline.accuracy}
        lines.append(start | own | _ranking_fields(baseline, first.classes))
    return lines


def _ranking_fields(result: Result | BaselineResult, classes: Sequence[str]) -> dict[str, object]:
    ranking = result.ranking
    return {
        "positive_class": ranking and classes[ranking.positive],
        "roc_auc": ranking and ranking.roc_auc,
        "average_precision": ranking and ranking.average_precision,
        "log_loss": ranking and ranking.log_loss,
        "calibration_error": result.calibration_error,
        "thresholds": [threshold._asdict() for threshold in result.thresholds],
    }


def _fields(result: Result) -> dict[str, object]:
    return {
        "learner": result.learner,
        "records": result.records,
        **(result.numbers.sums.scores()._asdict() if result.numbers else _class_fields(result)),
        "drifts": result.drifts,
        "alarms": result.alarms.messages,
        "records_per_second": round(result.records_per_second),
        "model_bytes": result.model_bytes,
    }


def _class_fields(result: Result) -> dict[str, object]:
    scores = result.scores
    return {
        "scored": scores.scored,
        "accuracy": scores.accuracy,
        "kappa": scores.kappa,
        "kappa_temporal": scores.kappa_temporal,
        "no_change_accuracy": scores.no_change_accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        "precision": dict(zip(result.classes, scores.precision, strict=True)),
        "recall": dict(zip(result.classes, scores.recall, strict=True)),
        **_ranking_fields(result, result.classes),
        **({"log_loss": result.log_loss} if len(result.classes) > 2 and not result.ranking else {}),
    }


def tables(backtest: Backtest) -> Iterator[RenderableType]:
    """The details come first, so that the main scores stand next to the verdict."""
    results, baseline = backtest.results, backtest.baseline
    detailed = results if backtest.plan.compares_learners else results[:1]
    rivals = [baseline] if isinstance(baseline, BaselineResult) else []
    if not results[0].numbers:
        yield from _class_details(detailed, rivals)
    if features := backtest.features[0][:MOST_LISTED]:
        study = backtest.study
        rows = [[printable(name), f"{share:.1%}", study.shown(alone)] for name, share, alone in features]
        yield _table((_FEATURES, "share", f"{study.score_name} alone"), rows)
    for result in detailed:
        if result.drifts:
            listed = "; ".join(f"{count:,}" for count in result.drifts[:MOST_ALARMS_LISTED])
            more = " and more" if len(result.drifts) > MOST_ALARMS_LISTED else ""
            yield f"{result.learner} saw its errors rise, which pages nobody, at labels {listed}{more}"
        yield from result.alarms.lines(result.learner)
    if results[0].numbers:
        yield _table(("learner", *_COSTS), [[one.learner, *_costs(one)] for one in results])
        yield _number_table(results, baseline if isinstance(baseline, NumberScores) else None)
    else:
        yield from _class_scores(results, rivals)


def _number_table(results: Sequence[Result], baseline: NumberScores | None) -> Table:
    def shown(scores: NumberScores) -> list[str]:
        return list(map(_shown, scores[1:], (",.5g", ",.5g", ".3f", ".1%", ",.5g")))

    scorers = [(one, one.numbers) for one in results if one.numbers]
    rows = [[one.learner, *shown(numbers.sums.scores())] for one, numbers in scorers]
    rows += [["baseline", *shown(baseline)]] if baseline else []
    rows.append(["no change", *shown(scorers[0][1].no_change_sums.scores())])
    return _table(("learner", "MAE", "RMSE", "R²", "coverage", "width"), rows)


def _class_scores(results: Sequence[Result], baselines: Sequence[BaselineResult]) -> Iterator[Table]:
    first = results[0]
    rows = [_overall(result) for result in results]
    rows += [[one.learner, _shown(one.accuracy)] for one in baselines if not one.ranking]
    rows.append(["no change", _shown(first.scores.no_change_accuracy)])
    yield _table(("learner", "accuracy", "balanced", "kappa", "kappa-t", *_COSTS), rows)
    if first.ranking:
        all_: list[Result | BaselineResult] = [*results, *baselines]
        scores = [(one.learner, (*one.ranking[1:], one.calibration_error)) for one in all_ if one.ranking]
        headers = (
            "learner",
            "ROC AUC",
            f"average precision ({_rarer(first)})",
            "log loss",
            "calibration error",
        )
        yield _table(headers, [[learner, *(_shown(one, ".4f") for one in row)] for learner, row in scores])
    elif len(first.classes) > 2:
        yield _table(("learner", "log loss"), [[one.learner, _shown(one.log_loss, ".4f")] for one in results])


def _class_details(
    results: Sequence[Result], baselines: Sequence[BaselineResult]
) -> Iterator[RenderableType]:
    first = results[0]
    all_: list[Result | BaselineResult] = [*results, *baselines]
    flagging = [
        [one.learner, f"{row.threshold:g}", *map(_shown, (row.flagged, row.precision, row.recall))]
        for one in all_
        for row in one.thresholds
        if 0 < row.flagged < 1
    ]
    if flagging:
        yield _table(("learner", f"threshold ({_rarer(first)})", "flagged", "precision", "recall"), flagging)
    commonest = sorted(enumerate(first.classes), key=lambda pair: -first.class_counts[pair[0]])
    by_class = [
        [printable(text), result.learner, f"{first.class_counts[code]:,}", *_of_class(result, code)]
        for code, text in commonest[:MOST_CLASSES]
        for result in results
    ]
    yield _table(("class", "learner", "labels", "precision", "recall"), by_class)
    if len(first.classes) > MOST_CLASSES:
        yield f"These are the commonest of {len(first.classes):,} classes. --json has them all."


def _rarer(result: Result) -> str:
    return printable(result.classes[result.ranking.positive]) if result.ranking else "the rarer class"


def _overall(result: Result) -> list[str]:
    scores = result.scores
    return [
        result.learner,
        *map(_shown, (scores.accuracy, scores.balanced_accuracy)),
        *(_shown(kappa, ".3f") for kappa in (scores.kappa, scores.kappa_temporal)),
        *_costs(result),
    ]


def _costs(result: Result) -> list[str]:
    """The alarms are those that would page someone."""
    alarms = len(result.alarms.incidents)
    return [f"{alarms:,}", f"{result.records_per_second:,.0f}", f"{result.model_bytes / 1e6:.2f}"]


def _of_class(result: Result, code: int) -> tuple[str, str]:
    return _shown(result.scores.precision[code]), _shown(result.scores.recall[code])


def _shown(score: float, form: str = ".2%") -> str:
    return "-" if math.isnan(score) else format(score, form)


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    columns = (
        Column(
            header, justify="left" if header in ("learner", "class", _FEATURES) else "right", overflow="fold"
        )
        for header in headers
    )
    table = Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    return table
