"""`awoe evaluate` runs test-then-train on a source, without Kafka."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.saved import starting_options
from awoe.pipeline.cli.learning_options import ExplainOptions, FieldOptions, LearningOptions, Texts
from awoe.pipeline.cli.source_options import SourceOptions, default_topic
from awoe.pipeline.cli.worker_command import worker_command
from awoe.pipeline.evaluate.warm_up import WarmUp
from awoe.pipeline.monitoring.logs import collected_warnings
from awoe.pipeline.state.model_file import read_model_file, write_model_file
from awoe.pipeline.terminal import out, printable
from awoe.producers.label_column import label_guess
from awoe.producers.listing import files_of
from awoe.producers.open import is_named, open_feed
from awoe.producers.ordering import counted
from awoe.producers.sources import TIMED

if TYPE_CHECKING:
    from awoe.pipeline.evaluate.backtest import Backtest
    from awoe.pipeline.evaluate.conclusion import Conclusion

SUFFIXES = {
    "--plot": (".png", ".svg", ".pdf"),
    "--predictions": (".jsonl", ".csv", ".parquet"),
    "--report": (".html", ".htm"),
}
COMPARED = ("awoe-plus", "awoe")

log = logging.getLogger(__name__)


def evaluate(
    source: str,
    *,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    report: Path | None = None,
    plot: Path | None = None,
    save: Path | None = None,
    predictions: Path | None = None,
    score_from: str = "0",
    baseline_field: str | None = None,
    known_field: Texts = None,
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
        or a file, folder or glob.
    as_json
        Print one line of JSON for each learner.
    report
        Write one .html page for people, with the verdict against the baseline. It needs no network.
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
    known_field
        This feature is known at the time of the prediction, so do not suspect it of a leak. Repeatable.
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
    all_options = [one.options for one in readings]
    warm_up = WarmUp.parse(score_from, all_options[0].fields)
    outputs = {"--plot": plot, "--save": save, "--predictions": predictions, "--report": report}
    _check_outputs(files_of(source), {option: path for option, path in outputs.items() if path})
    if save and len(all_options) > 1:
        raise UserError("--save writes one model: give one --learner")
    with collected_warnings() as warnings:
        feed = open_feed(source, readings[0], stream.records, stream.seed)

        from awoe.pipeline.evaluate.backtest import Plan, run_backtest
        from awoe.pipeline.evaluate.conclusion import conclusion_of
        from awoe.pipeline.evaluate.evaluation import Evaluation
        from awoe.pipeline.evaluate.task_guess import with_labels_checked

        if feed.fields:  # A model that is saved then knows its file's label, id and times by name.
            all_options = [replace(options, fields=feed.fields) for options in all_options]
        explaining.check(task := all_options[0].settings.task)
        if task == "auto":
            feed, has_fractions = with_labels_checked(feed, all_options[0])
            if is_paired and has_fractions:  # Only the first learner can regress.
                all_options = all_options[:1]
        if warm_up.share:
            feed = counted(feed)
            warm_up = warm_up.among(feed.records or 0)
        keeps_labels = bool(predictions or baseline_field)
        evaluations = [
            Evaluation(options, initial, warm_up, keeps_labels, explaining) for options in all_options
        ]
        plan = Plan(
            labelling=stream.labelling(readings[0].options),
            seed=stream.seed,
            has_own_delay=stream.label_delay is not None,
            label_guess=label_guess(feed, readings[0]),
            known_fields=known_field or (),
            baseline_field=baseline_field,
            predictions=predictions,
            has_report=report is not None,
            has_verdict=report is not None or not as_json,
            compares_learners=len(all_options) > 1 and not is_paired,
            studies_all=as_json,
        )
        backtest = run_backtest(evaluations, feed, plan)
    conclusion = conclusion_of(backtest, warnings)
    _print(backtest, conclusion, as_json)
    if save:
        write_model_file(save, evaluations[0].stream.saved(single=True))
    if plot:
        from awoe.pipeline.evaluate.plots import plot_accuracy

        plot_accuracy(plot, feed.name, backtest.results)
    if report:
        from awoe.pipeline.evaluate.report.page import Setting, write_report

        options = evaluations[0].stream.options
        saved = options if save else initial.options if initial else Options()
        command = worker_command(
            default_topic(source), options, save or learning.initial_model, saved, feed.columns
        )
        write_report(report, backtest, conclusion, Setting(command, bool(save), options.coverage))
        log.info("wrote the report to %s", report)


def _print(backtest: "Backtest", conclusion: "Conclusion", as_json: bool) -> None:
    from awoe.pipeline.evaluate import summary
    from awoe.pipeline.evaluate.conclusion import closing_lines

    for warning in backtest.suspects.values():
        log.warning("%s", warning)
    if as_json:
        for line in [*backtest.description, *filter(None, [backtest.plan.label_guess])]:
            log.info("%s", line)
        if backtest.at_once:
            log.log(logging.WARNING if backtest.delay_costs[0] else logging.INFO, "%s", backtest.at_once)
        print(*summary.json_lines(backtest), sep="\n")
    else:
        print(*map(printable, backtest.description), sep="\n")
        out.print(*summary.tables(backtest), *closing_lines(conclusion), sep="\n")


def _check_outputs(sources: list[Path], outputs: dict[str, Path]) -> None:
    """This comes before the run, so that no run is wasted."""
    for option, path in outputs.items():
        if option in SUFFIXES and path.suffix.lower() not in SUFFIXES[option]:
            raise UserError(f"{option} takes a file that ends in {', '.join(SUFFIXES[option])}, not {path}")
        if option != "--save" and path == outputs.get("--save"):
            raise UserError(f"{option} and --save need two files")
        try:
            if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
                raise UserError(f"cannot write {path}: it must be a file in a writable folder that exists")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None
        with suppress(OSError):  # Either file may not exist.
            if any(map(path.samefile, sources)):
                raise UserError(f"writing {path} would overwrite the source")
