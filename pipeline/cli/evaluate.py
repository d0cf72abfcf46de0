"""`awoe evaluate` runs test-then-train on a source, without Kafka."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from awoe.core.errors import UserError
from awoe.core.model.saved import starting_options
from awoe.pipeline.cli.learning_options import ExplainOptions, FieldOptions, LearningOptions
from awoe.pipeline.cli.source_options import SourceOptions
from awoe.pipeline.evaluate.warm_up import WarmUp
from awoe.pipeline.state.model_file import read_model_file, write_model_file
from awoe.pipeline.terminal import out, printable
from awoe.producers.listing import files_of
from awoe.producers.open import is_named, open_feed
from awoe.producers.ordering import counted
from awoe.producers.sources import TIMED

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
PREDICTIONS_SUFFIXES = (".jsonl", ".csv", ".parquet")
COMPARED = ("awoe-plus", "awoe")

log = logging.getLogger(__name__)


def evaluate(
    source: str,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    plot: Path | None = None,
    save: Path | None = None,
    predictions: Path | None = None,
    score_from: str = "0",
    baseline_field: str | None = None,
    key_field: str | None = None,
    model_per: Literal["partition", "key", "topic"] | None = None,
    stream: SourceOptions = SourceOptions(),
    learning: LearningOptions = LearningOptions(),
    fields: FieldOptions = FieldOptions(),
    explanations: ExplainOptions = ExplainOptions(),
) -> None:
    """Score learners on a source: each record is predicted before its label is learnt.

    Repeat --learner to compare several on the same records. A file gets awoe-plus, and awoe beside it,
    unless --learner, --json, --save or --initial-model is given.

    Parameters
    ----------
    source
        sea, led, hyperplane, waveform, friedman, cards, clicks, covertype, electricity, poker,
        or a file, folder
        or glob.
    as_json
        Print one line of JSON for each learner.
    plot
        Draw the accuracy or the error over time, with the alarms, into this .png, .svg or .pdf file.
    save
        Write the trained model to this file, for --initial-model.
    predictions
        Write each prediction, with the label that it met, to this .jsonl, .csv or .parquet file.
    score_from
        Leave a warm-up out of the scores: a count of records, a share such as 20%, or a time.
    baseline_field
        Another model's number, its score for the rarer of two classes, or its choice among more.
        It is scored too, and is no feature.
    key_field
        The field that would be each message's key.
    model_per
        One model for the whole source (topic, the default, or partition), or for each value of --key-field.
    """
    if model_per == "key" and (key_field is None or save):
        raise UserError("--model-per key needs --key-field, and has no single model to --save")
    explaining = explanations.explaining()
    if explaining.count and not predictions:
        raise UserError("--explain needs --predictions, the file that the explanations go to")
    is_for_a_program = as_json or save or learning.initial_model
    is_paired = not (learning.learner or is_for_a_program or learning.task == "regress" or learning.coverage)
    if is_paired and (source.lower() in TIMED or not is_named(source)):
        learning = replace(learning, learner=list(COMPARED))
    initial = read_model_file(learning.initial_model).single() if learning.initial_model else None
    shared = stream.implied(source) | fields.given() | ({"model_per": model_per} if model_per else {})
    readings = [
        stream.reading(
            source, starting_options(given | shared, initial), fields.given(), key_field, baseline_field
        )
        for given in learning.given_per_learner()
    ]
    all_options, labelling = [one.options for one in readings], stream.labelling(readings[0].options)
    warm_up = WarmUp.parse(score_from, all_options[0].fields)
    _check_outputs(files_of(source), plot, save, predictions, len(all_options))
    feed = open_feed(source, readings[0], stream.records, stream.seed)
    if feed.fields:  # A model that is saved then knows its file's label, id and times by name.
        all_options = [replace(options, fields=feed.fields) for options in all_options]
    explaining.check(task := all_options[0].settings.task)
    if task == "auto":
        from awoe.pipeline.evaluate.task_guess import has_fractions, refusing_whole_quantities

        fields_used, batches = all_options[0].fields, feed.batches
        if not (
            fields_used.is_categorical(fields_used.label_field, 0.0) or all_options[0].why_only_classes()
        ):
            batches = refusing_whole_quantities(batches)
        first = next(batches)
        feed = replace(feed, batches=chain([first], batches))
        if is_paired and has_fractions(first):  # Only the first learner can regress.
            all_options = all_options[:1]
    if warm_up.share:
        feed = counted(feed)
        warm_up = warm_up.among(feed.records or 0)

    from awoe.pipeline.evaluate import summary
    from awoe.pipeline.evaluate.baseline import Baseline
    from awoe.pipeline.evaluate.comparison import compare, describe
    from awoe.pipeline.evaluate.evaluation import Evaluation
    from awoe.pipeline.evaluate.predictions import PredictionsFile

    keeps_labels = bool(predictions or baseline_field)
    evaluations = [Evaluation(options, initial, warm_up, keeps_labels, explaining) for options in all_options]
    file = predictions and PredictionsFile(predictions, evaluations)
    baseline = Baseline(baseline_field, feed.place) if baseline_field else None
    results = compare(evaluations, feed, labelling, stream.seed, [one.add for one in (file, baseline) if one])
    if file:
        file.write()
    rival = baseline.finish(evaluations[0], results[0]) if baseline else None
    description = describe(feed, evaluations[0], results[0])
    if as_json:
        for line in description:
            log.info("%s", line)
        print(*summary.json_lines(results, rival), sep="\n")
    else:
        print(*map(printable, description), sep="\n")
        out.print(*summary.tables(results, rival), sep="\n")
    if save:
        write_model_file(save, evaluations[0].stream.saved(single=True))
    if plot:
        from awoe.pipeline.evaluate.plots import plot_accuracy

        plot_accuracy(plot, feed.name, results)


def _check_outputs(
    sources: list[Path], plot: Path | None, save: Path | None, predictions: Path | None, learners: int
) -> None:
    """This comes before the run, so that no run is wasted."""
    if save and learners > 1:
        raise UserError("--save writes one model: give one --learner")
    files = {"--plot": (plot, PLOT_SUFFIXES), "--predictions": (predictions, PREDICTIONS_SUFFIXES)}
    for option, (path, suffixes) in files.items():
        if path and path.suffix.lower() not in suffixes:
            raise UserError(f"{option} takes a file that ends in {', '.join(suffixes)}, not {path}")
        if path and path == save:
            raise UserError(f"{option} and --save need two files")
    for path in filter(None, (plot, save, predictions)):
        try:
            if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
                raise UserError(f"cannot write {path}: it must be a file in a writable folder that exists")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        with suppress(OSError):  # Either file may not exist.
            if any(map(path.samefile, sources)):
                raise UserError(f"writing {path} would overwrite the source")
