"""This module runs several learners on one feed, which is read once."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records.batch import Batch
from awoe.pipeline.evaluate.columns import class_warnings, file_warnings
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.progress import progress_bar
from awoe.pipeline.evaluate.reliance import Reliance
from awoe.pipeline.evaluate.waiting_room import WaitingRoom
from awoe.producers.feed import Feed
from awoe.producers.late_labels import Labelling

UNPREDICTED_SHARE = 0.01  # Past this share, the report explains the low accuracy.
UNMATCHED_SHARE = 0.01

_KIND_NAMES = {
    "number": "numeric",
    "category": "categorical",
    "entity": "categorical",
    "text": "text",
    "tags": "tag",
}

log = logging.getLogger(__name__)


def compare(
    evaluations: Sequence[Evaluation],
    detailed: Sequence[Evaluation],
    feed: Feed,
    labelling: Labelling,
    seed: int,
    listeners: Sequence[Callable[[Batch], None]],
    reliance: Reliance,
) -> list[Result]:
    """The listeners get each batch after the learners. The `detailed` come first, and only they may warn."""
    first = next(feed.batches)
    stream, rooms = evaluations[0].stream, [WaitingRoom(each.stream) for each in evaluations]
    if feed.label_field:
        fields, learnt = stream.options.fields, stream.pool.some_model().feature_names
        _warn(file_warnings(feed, first, fields, learnt))
    gc.freeze()  # Otherwise every collection walks the compiler's many objects again.
    with progress_bar() as bar:
        task = bar.add_task("Evaluating", total=feed.records)
        batches = labelling.apply(replace(feed, batches=chain([first], feed.batches)), seed)
        for batch in reliance.passing(batches):
            warnings = [each.add(batch, feed.place) for each in evaluations]
            _warn(_attributed(detailed, warnings[: len(detailed)]))
            for listener in listeners:
                listener(batch)
            for room in rooms:
                room.measure()
            bar.update(task, completed=evaluations[0].records)
    example = stream.waiting.example()  # No record waits once the evaluations have finished.
    results = [evaluation.finish() for evaluation in evaluations]
    _warn(warning for room in rooms[: len(detailed)] for warning in room.warnings())
    _check_labels(feed, labelling, results[0], example)
    return results


def _attributed(evaluations: Sequence[Evaluation], warnings: Sequence[list[str]]) -> Iterator[str]:
    """A warning that only some learners give names them."""
    for warning in dict.fromkeys(chain(*warnings)):
        pairs = zip(evaluations, warnings, strict=True)
        names = [each.stream.options.settings.learner for each, own in pairs if warning in own]
        yield warning if len(names) == len(evaluations) else f"{', '.join(names)}: {warning}"


def _check_labels(feed: Feed, labelling: Labelling, result: Result, example: str) -> None:
    _warn(class_warnings(result.classes))
    by_count = sorted(zip(result.classes, result.class_counts, strict=True), key=lambda pair: -pair[1])
    for text, count in by_count[2:] if result.ranking else ():
        cause = f"the class {quoted(text)} has only {count:,} of {result.scored:,} labels"
        _warn([f"{cause}, so the other two are scored as a pair: if it is a slip, mend it"] * bool(count))
    if (lost := result.labels["unknown"] - result.labels["early"]) > UNMATCHED_SHARE * result.met:
        _warn([f"{lost:,} labels found no record with their id: {example}"])
    learnt = result.met + result.labels["learn_only"]
    if replaced := result.labels["replaced"]:
        cause = f"{replaced:,} records have the id of one that still waited, so labels met the wrong records"
        _warn([f"{cause}: give an --id-field that does not repeat"])
    if not learnt:
        raise UserError(
            f"no record of {feed.name} got a label in time{_why_unlabelled(feed, labelling, result)}"
        )
    if result.met and not (result.scored or result.unpredicted):
        raise UserError(f"--score-from leaves no labelled record to score, of {result.records:,}")
    if forgotten := result.labels["forgotten"]:
        _warn([f"{forgotten:,} records were forgotten while they waited, and were neither learnt nor scored"])


def _why_unlabelled(feed: Feed, labelling: Labelling, result: Result) -> str:
    if late := result.labels["too_late"]:
        return f": {late:,} labels came after their records had stopped waiting, so lengthen --label-timeout"
    for incident in result.alarms.incidents:
        if incident.finding.kind == "labels":
            return f": {incident.finding.summary}"
    if labelling.fraction < 1:
        return f": --label-fraction {labelling.fraction:g} let none through"
    return f": the label is {feed.label_field!r}, and --label-field names another" if feed.label_field else ""


def describe(feed: Feed, evaluation: Evaluation, result: Result) -> Iterator[str]:
    """Yields lines that say how the source was understood."""
    labels = "labels that are numbers" if result.numbers else f"{len(result.classes)} classes"
    yield f"{feed.name}: {result.records:,} records, {result.scored:,} scored, {labels}"
    if result.left_out:
        yield f"warm-up: the first {result.left_out:,} records"
    if result.unpredicted > UNPREDICTED_SHARE * result.scored + len(evaluation.stream.models):
        fate = "are not scored" if result.numbers else "count as wrong: see --score-from"
        yield f"{result.unpredicted:,} came before any label and {fate}"
    if feed.label_field:
        yield f"label: {feed.label_field}"
        features = [
            feature for model in evaluation.stream.models.values() for feature in model.load().features
        ]
        for kind in dict.fromkeys(_KIND_NAMES.values()):
            if names := {
                one.name: None for one in features if _KIND_NAMES[one.kind] == kind and not one.flag_of
            }:
                yield f"{kind} features: {', '.join(names)}"
    if set(+result.labels) - {"inline"}:
        outcomes = (
            f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in result.labels.most_common()
        )
        yield f"labels: {', '.join(outcomes)}"


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)
