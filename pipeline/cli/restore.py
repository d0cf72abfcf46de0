"""`awoe restore` puts other models into a running group."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from awoe.core.errors import UserError
from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.terminal import confirm, plain_table, printable

_LEGEND = (
    "Scores cover the labels just before each checkpoint. Alarms are counted since the one before.\n"
    "FROZEN scores cover the latest labels, which it does not learn. Trust them if those labels are right."
)


def restore(
    *,
    to: str | None = None,
    from_file: Annotated[Path | None, Parameter(name="--from")] = None,
    from_group: str | None = None,
    from_state_topic: str | None = None,
    list_checkpoints: Annotated[bool, Parameter(name="--list")] = False,
    topic: list[str] | None = None,
    partition: list[int] | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"])] = False,
    control: ControlOptions = ControlOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """The group predicts throughout. Offsets, waiting records and a pause stay as they are.

    Parameters
    ----------
    to
        Go back to each partition's last checkpoint of this time or earlier (2026-03-01T12:00Z), or to the
        `latest` or `earliest`.
    from_file
        Take the models of this model file.
    from_group
        Promote this challenger: take its models, with their learner and their options for fields.
    from_state_topic
        The challenger's state topic. Default: FROM_GROUP.state.
    list_checkpoints
        Show the checkpoints and their scores, and change nothing.
    topic
        Only this input topic. Repeatable.
    partition
        Only this partition. Repeatable.
    yes
        Do not ask for confirmation.
    """
    from awoe.pipeline.control import listing, promotion
    from awoe.pipeline.control import restore as restoring
    from awoe.pipeline.control.formatting import name_of, now, time_of
    from awoe.pipeline.kafka.offsets import parse_start
    from awoe.pipeline.state.model_file import read_model_file
    from awoe.pipeline.state.topic import open_state

    if (to is not None) + bool(from_file) + bool(from_group) + list_checkpoints != 1:
        raise UserError("give one of --to TIME, --from FILE, --from-group GROUP and --list")
    if from_group == control.group:
        raise UserError("--from-group names a challenger, and --group the group that takes its models")
    time, saved = parse_start(to, "--to"), from_file and read_model_file(from_file)
    client = control.client(kafka, topic or ())
    partitions = restoring.read_partitions(client, partition or ())
    if list_checkpoints:
        rows = listing.rows_of(client, partitions)
        none = f"Group {control.group} has no checkpoints: see --checkpoints and its workers' logs."
        return print(f"{plain_table(rows)}\n\n{_LEGEND}" if rows else printable(none))
    used = partitions if saved or from_group else restoring.in_use(partitions)
    if from_group:
        challenger = open_state(client.cluster, from_group, from_state_topic)
        changes = list(promotion.from_group(client, used, challenger))
    elif saved:
        changes = [restoring.from_file(client, one, saved) for one in used]
    else:
        changes = [restoring.back_to(one, time or 0) for one in used]
    idle = [name_of(one.place) for one in partitions if one not in used]
    for plan in [
        *(line for one in changes for line in one.lines()),
        *(f"{one}: stays as it is, with no messages." for one in idle),
    ]:
        print(printable(plan), flush=True)
    if not (yes or confirm(f"Restore group {control.group}?")):
        raise UserError("nothing was restored: answer y, or give --yes")
    print(f"To undo this, restore --to {time_of(time := now())}, unless the workers have --checkpoints 0.")
    return control.report(restoring.carry_out(client, changes, time, control.timeout), "restored")
