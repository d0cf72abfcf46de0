"""`awoe set` is planned by the operator's client and carried out by each partition, by the same rules."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from awoe.core.config.limits import quoted
from awoe.core.config.options import Given, Options
from awoe.core.config.timeout import Timeout
from awoe.core.errors import UserError
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.task_switch import DECIDED_FOR_TWO
from awoe.pipeline.control.commands import Commands
from awoe.pipeline.control.formatting import changes_between
from awoe.pipeline.control.restore import PartitionState
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.control import OptionChanges, SetOptions


class SetPlan(NamedTuple):
    changes: OptionChanges
    losses: list[str]


def options_after(present: Given, command: SetOptions) -> dict[str, Any]:
    """Takes and returns flat options with those of --explain. It raises if they do not go together."""
    for name in sorted(set(command.used) - set(present["ignore_field"])):
        raise UserError(f"--use-field takes a field that is ignored, and {quoted(name)} is not")
    ignored = dict.fromkeys([*present["ignore_field"], *command.ignored])
    wanted = {
        **present,
        **command.options,
        "ignore_field": [one for one in ignored if one not in command.used],
    }
    count, label = wanted.pop("explain"), wanted.pop("explain_class")
    explaining = Explaining(count, label if count or "explain_class" in command.options else None)
    options = Options.of(wanted)
    explaining.check(options.settings.task)
    return options.flat() | {"explain": explaining.count, "explain_class": explaining.label}


def plan(partition: PartitionState, commands: Commands, command: SetOptions) -> SetPlan:
    """The earlier commands that still wait for a worker count as done."""
    present = partition.options | partition.control_state.explain_options
    for _, earlier in commands.due(partition.place, partition.control_state):
        if isinstance(earlier, SetOptions) and partition.control_state.reset in earlier.resets:
            with suppress(UserError):
                present = options_after(present, earlier)
    changes = changes_between(present, options_after(present, command))
    return SetPlan(changes, list(_losses(changes)))


def check(partition: Partition, command: SetOptions) -> None:
    """Under `--task auto`, only the models know that they predict classes."""
    has_classes = not partition.options.settings.regresses and partition.labels_seen >= DECIDED_FOR_TWO
    if has_classes and "coverage" in command.options:
        raise UserError("--coverage is for the interval around a number, and its models predict classes")


def unknown_names(partition: Partition, command: SetOptions) -> Iterator[str]:
    """A class or a field may be yet to come, so a name that the models lack is only warned of."""
    models = [model for model in partition.stream.pool.cache.loaded() if model.engine.labels_seen]
    threshold = Options.of({"threshold": command.options.get("threshold")}).threshold
    for label in dict.fromkeys(
        [threshold.label if threshold else None, command.options.get("explain_class")]
    ):
        if models and label and all(model.code_of(label) is None for model in models):
            yield f"no label has had the class {quoted(label)}: check its spelling"
    fields = {f"{name.casefold()}." for model in models for name in model.fields}
    for name in set(command.ignored).difference(partition.options.fields.ignore_field):
        if models and not any(one.startswith(f"{name.casefold()}.") for one in fields):
            yield f"no record has had the field {quoted(name)}: check its spelling"


def _losses(changes: OptionChanges) -> Iterator[str]:
    for name, (old, new) in changes.items():
        if name == "ignore_field" and set(new) - set(old):
            yield "what was learnt of the fields that are now ignored"
        elif name in ("waiting_records", "partition_bytes") and new < old:
            yield f"any waiting records that do not fit --limit {name}"
        elif name == "label_timeout" and new and old and _is_shorter(new, old):
            yield "the labels of records that have already waited for longer than --label-timeout"


def _is_shorter(timeout: str, other: str) -> bool:
    new, old = (Timeout.parse(text, "--label-timeout") for text in (timeout, other))
    return new.is_duration == old.is_duration and new.length < old.length
