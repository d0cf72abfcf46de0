"""`awoe evaluate` prints JSON lines for programs, and tables for people."""

import json
import math
from collections.abc import Iterator, Sequence

import msgspec
from rich.box import SIMPLE_HEAD
from rich.console import RenderableType
from rich.table import Column, Table

from awoe.core.scores.numbers import NumberScores
from awoe.pipeline.evaluate.baseline import BaselineResult
from awoe.pipeline.evaluate.evaluation import Result
from awoe.pipeline.terminal import printable

MOST_ALARMS_LISTED = 10
Rival = BaselineResult | NumberScores | None


def json_lines(results: Sequence[Result], baseline: Rival = None) -> Iterator[str]:
    """A score that is undefined is null."""
    lines = list(map(_fields, results))
    if isinstance(baseline, NumberScores):
        lines.append(
            dict.fromkeys(lines[0])
            | {"learner": "baseline", "records": results[0].records}
            | baseline._asdict()
        )
    elif baseline:
        own = {"learner": baseline.learner, "records": results[0].records, "scored": baseline.scored}
        own["accuracy"] = baseline.accuracy
        lines.append(dict.fromkeys(lines[0]) | own | _ranking_fields(baseline, results[0].classes))
    for fields in lines:
        yield json.dumps(msgspec.json.decode(msgspec.json.encode(fields)))  # msgspec writes NaN as null.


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
        **({"log_loss": result.log_loss} if len(result.classes) > 2 else {}),
    }


def tables(results: Sequence[Result], baseline: Rival = None) -> Iterator[RenderableType]:
    if results[0].numbers:
        yield _number_table(results, baseline if isinstance(baseline, NumberScores) else None)
    else:
        yield from _class_tables(results, baseline if isinstance(baseline, BaselineResult) else None)
    for result in results:
        if result.drifts:
            listed = "; ".join(f"{count:,}" for count in result.drifts[:MOST_ALARMS_LISTED])
            more = " and more" if len(result.drifts) > MOST_ALARMS_LISTED else ""
            yield f"{result.learner} raised alarms at labels {listed}{more}"
        yield from result.alarms.lines(result.learner)


def _number_table(results: Sequence[Result], baseline: NumberScores | None) -> Table:
    def shown(scores: NumberScores) -> list[str]:
        return list(map(_shown, scores[1:], (",.5g", ",.5g", ".3f", ".1%", ",.5g")))

    scorers = [(one, one.numbers) for one in results if one.numbers]
    rows = [[one.learner, *shown(numbers.sums.scores()), *_costs(one)] for one, numbers in scorers]
    rows += [["baseline", *shown(baseline)]] if baseline else []
    rows.append(["no change", *shown(scorers[0][1].no_change_sums.scores())])
    return _table(("learner", "MAE", "RMSE", "R²", "coverage", "width", "alarms", "records/s", "MB"), rows)


def _class_tables(results: Sequence[Result], baseline: BaselineResult | None) -> Iterator[Table]:
    first = results[0]
    rows = [_overall(result) for result in results]
    if baseline and not baseline.ranking:
        rows.append([baseline.learner, _shown(baseline.accuracy)])
    no_change = ["no change", _shown(first.scores.no_change_accuracy)]
    headers = ("learner", "accuracy", "balanced", "kappa", "kappa-t", "alarms", "records/s", "MB")
    yield _table(headers, [*rows, no_change])
    if first.ranking:
        positive = printable(first.classes[first.ranking.positive])
        yield from _ranking_tables([*results, baseline] if baseline else results, positive)
    elif len(first.classes) > 2:
        yield _table(("learner", "log loss"), [[one.learner, _shown(one.log_loss, ".4f")] for one in results])
    by_class = [
        [printable(text), result.learner, f"{first.class_counts[code]:,}", *_of_class(result, code)]
        for code, text in sorted(enumerate(first.classes), key=lambda pair: -first.class_counts[pair[0]])
        for result in results
    ]
    yield _table(("class", "learner", "labels", "precision", "recall"), by_class)


def _ranking_tables(results: Sequence[Result | BaselineResult], positive: str) -> Iterator[Table]:
    scores = [(one.learner, (*one.ranking[1:], one.calibration_error)) for one in results if one.ranking]
    headers = ("learner", "ROC AUC", f"average precision ({positive})", "log loss", "calibration error")
    yield _table(headers, [[learner, *(_shown(one, ".4f") for one in row)] for learner, row in scores])
    flagging = [
        [one.learner, f"{row.threshold:g}", *map(_shown, (row.flagged, row.precision, row.recall))]
        for one in results
        for row in one.thresholds
        if 0 < row.flagged < 1
    ]
    if flagging:
        yield _table(("learner", f"threshold ({positive})", "flagged", "precision", "recall"), flagging)


def _overall(result: Result) -> list[str]:
    scores = result.scores
    return [
        result.learner,
        *map(_shown, (scores.accuracy, scores.balanced_accuracy)),
        *(_shown(kappa, ".3f") for kappa in (scores.kappa, scores.kappa_temporal)),
        *_costs(result),
    ]


def _costs(result: Result) -> list[str]:
    return [f"{len(result.drifts):,}", f"{result.records_per_second:,.0f}", f"{result.model_bytes / 1e6:.2f}"]


def _of_class(result: Result, code: int) -> tuple[str, str]:
    return _shown(result.scores.precision[code]), _shown(result.scores.recall[code])


def _shown(score: float, form: str = ".2%") -> str:
    return "-" if math.isnan(score) else format(score, form)


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    columns = (
        Column(header, justify="left" if header in ("learner", "class") else "right", overflow="fold")
        for header in headers
    )
    table = Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    return table
