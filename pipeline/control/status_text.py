"""This module writes a group's status for people."""

from collections.abc import Iterator
from itertools import groupby

from awoe.pipeline.control.status import CommandStatus, ModelStatus, Status, mean_scores
from awoe.pipeline.terminal import plain_table, printable

_MOST_COMMANDS, _MOST_OFFSETS = 20, 6
_SCORES = {
    "roc_auc": "ROC AUC {:.3f}",
    "average_precision": "average precision {:.3f}",
    "accuracy": "accuracy {:.1%}",
    "mae": "mean absolute error {:.4g}",
    "rmse": "RMSE {:.4g}",
    "r2": "R2 {:.3f}, where the mean would score 0",
    "coverage": "{:.1%} of labels in their intervals",
}


def text_of(status: Status) -> str:
    count = len(status.problems)
    verdict = f"has {count} problem{'s' * (count > 1)}" if count else "is well"
    facts = (f"{title:<12}{text}" for title, text in _facts(status))
    sections = ["\n".join(map(printable, [f"Group {status.group} {verdict}.", *facts]))]
    if status.commands:
        sections.append(plain_table(list(map(_row_of, status.commands[-_MOST_COMMANDS:]))))
    sections += [
        f"Problem: {printable(one.summary)}\n  What to do: {printable(one.remedy)}" for one in status.problems
    ]
    return "\n\n".join(sections)


def _facts(status: Status) -> Iterator[tuple[str, str]]:
    yield "Workers", f"{status.workers:,}"
    also = "" if status.label_lag is None else f", and {status.label_lag:,} in the label topic"
    yield "Lag", f"{status.lag:,} messages{also}"
    yield "Learning", "paused, until `awoe resume`" if status.paused else "on"
    letters = f"; {status.dead_letters:,} dead letters" if status.dead_letters else ""
    yield "Records", f"{status.records:,}, of which {status.waiting_records:,} wait for a label{letters}"
    outcomes = (f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in status.labels.items())
    yield "Labels", ", ".join(outcomes) or "none yet"
    for topic, group in groupby(status.models, lambda one: one.topic):
        models = list(group)
        yield "Model", f"{topic}: {_described(models)}"
        yield "Scores", _scores_in_words(mean_scores([one.scores for one in models]))
    yield "Alarms", ", ".join(dict.fromkeys(one.kind for one in status.alarms)) or "none firing"
    yield "Checkpoint", status.checkpoint or "none yet"


def _described(models: list[ModelStatus]) -> str:
    versions = ", ".join(dict.fromkeys(one.model_version for one in models))
    if not (learners := dict.fromkeys(one.learner for one in models if one.learner)):
        return f"version {versions}"
    labels = sum(one.labels_seen or 0 for one in models)
    return f"{', '.join(learners)}, version {versions}, {labels:,} labels learnt"


def _scores_in_words(scores: dict[str, float]) -> str:
    told = [form.format(scores[name]) for name, form in _SCORES.items() if name in scores]
    if base := scores.get("base_rate_log_loss"):
        loss = scores["log_loss"]
        side = "better" if loss < base else "no better"
        told.insert(0, f"log loss {loss:.3f}, {side} than the class rate's {base:.3f}")
    return "; ".join(told) or "none yet"


def _row_of(one: CommandStatus) -> dict[str, str]:
    offsets = [f"{name}:{offset}" for name, offset in one.offsets.items()]
    offsets[_MOST_OFFSETS:] = ["..."] * (len(offsets) > _MOST_OFFSETS)
    details = [one.details, *(f"refused: {cause}" for cause in dict.fromkeys(one.refused.values()))]
    details += [f"waits for {', '.join(one.waiting)}"] * bool(one.waiting)
    return {
        "time": one.time,
        "command": one.command,
        "from offset": " ".join(offsets) or "-",
        "version": one.model_version or "-",
        "details": printable("; ".join(filter(None, details))),
    }
