"""`awoe reset` replaces a stopped group's models, or moves its offsets."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import FieldOptions, LearningOptions
from awoe.pipeline.cli.worker import GroupOptions
from awoe.pipeline.terminal import confirm, printable

if TYPE_CHECKING:
    from awoe.pipeline.control.reset import Fate


def reset(
    *,
    partition: list[int] | None = None,
    from_file: Annotated[Path | None, Parameter(name="--from")] = None,
    keep_model: bool = False,
    discard_model: bool = False,
    discard_options: bool = False,
    forget_field: list[str] | None = None,
    forget_class: list[str] | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"])] = False,
    group: GroupOptions = GroupOptions(),
    learning: LearningOptions = LearningOptions(),
    fields: FieldOptions = FieldOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """The group keeps its waiting records, and its options except for those that are given here.

    Parameters
    ----------
    partition
        Reset only this partition. Repeatable.
    from_file
        Replace the models with those of this model file.
    keep_model
        Keep the models (the default with --start-from).
    discard_model
        Discard the models, so that the next worker starts new ones (the default otherwise).
    discard_options
        Discard the group's options and waiting records along with its models.
    forget_field
        Drop this feature, and all that is nested under it, from the models that are kept. Repeatable.
    forget_class
        Drop this class from the models that are kept. Repeatable.
    yes
        Do not ask for confirmation.
    """
    from awoe.pipeline.control.reset import Forgetting, Reset

    file = from_file or learning.initial_model
    fate = _fate(bool(file), keep_model, discard_model, moves=group.start_from is not None)
    job = group.job(replace(learning, initial_model=file), fields)
    if fate == "keep" and discard_options:
        raise UserError("--discard-options needs --discard-model or --from")
    forgetting = Forgetting(forget_field or (), forget_class or ())
    if fate == "discard" and any(forgetting):
        raise UserError("--forget-field and --forget-class need --keep-model or --from")
    resetting = Reset(kafka.connect(), job, fate, forgetting, discard_options)
    changes = resetting.plan(partition)
    models = f"replace the models with those of {file}" if file else f"{fate} the models"
    for change in changes:
        old, new = change.old_offset, change.progress.offset
        move = f"stay at offset {new}" if old == new else f"move to offset {new}"
        was = "" if old in (None, new) else f" from {old}"
        lost = f", forget {change.forgotten}" if any(forgetting) else ""
        plan = f"{models}, {move}{was}{lost}" if change.has_models else f"{move}{was}"
        if change.has_models or change.losses:
            plan += f". Lost: {'; '.join(change.losses) or 'nothing'}"
        print(printable(f"{change.place[0]}/{change.place[1]}: {plan}."))
        for remark in change.remarks:
            print(f"  {printable(remark)}")
    sys.stdout.flush()
    if not (yes or confirm(f"Reset group {job.group}?")):
        raise UserError("nothing was reset: answer y, or give --yes")
    resetting.apply(changes)
    print(printable(f"Group {job.group} is reset."))


def _fate(has_file: bool, keep: bool, discard: bool, moves: bool) -> "Fate":
    if has_file + keep + discard > 1:
        raise UserError("give only one of --from, --keep-model and --discard-model")
    if has_file:
        return "replace"
    return "keep" if keep or (moves and not discard) else "discard"
