"""`awoe restore`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.steering_options import SteeringOptions
from awoe.pipeline.terminal import confirm, plain_table, printable

_LEGEND = (
    "Scores are of the labels just before each checkpoint, and alarms since the one before.\n"
    "FROZEN is how it does on the latest records without learning: trust it if their labels are right."
)


def restore(
    *,
    to: str | None = None,
    from_file: Annotated[Path | None, Parameter(name="--from")] = None,
    list_checkpoints: Annotated[bool, Parameter(name="--list")] = False,
    topic: list[str] | None = None,
    partition: list[int] | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"])] = False,
    steering: SteeringOptions = SteeringOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Offsets, waiting records, options and a pause stay as they are.

    Parameters
    ----------
    to
        Go back to each partition's last checkpoint of this time or earlier (2026-03-01T12:00Z), or `latest`.
    from_file
        Take the models of this model file.
    list_checkpoints
        Show the checkpoints and their scores, and change nothing.
    topic
        Only this input topic. Repeatable.
    partition
        Only this partition. Repeatable.
    yes
        Do not ask for confirmation.
    """
    from awoe.pipeline.recovery.job import parse_start
    from awoe.pipeline.state.model_file import read_model_file
    from awoe.pipeline.steering import listing, restoring
    from awoe.pipeline.steering.words import name_of, time_of

    if (to is not None) + bool(from_file) + list_checkpoints != 1:
        raise UserError("give one of --to TIME, --from FILE and --list")
    time, saved = parse_start(to, "--to"), from_file and read_model_file(from_file)
    console = steering.console(kafka, topic or ())
    standings = restoring.standings(console, partition or ())
    if list_checkpoints:
        rows = listing.rows_of(console, standings)
        none = f"Group {steering.group} has no checkpoints yet: see --checkpoint-every and its workers' logs."
        return print(f"{plain_table(rows)}\n\n{_LEGEND}" if rows else printable(none))
    chosen = standings if saved else restoring.chosen(standings)
    changes = [
        restoring.from_file(one, saved) if saved else restoring.back_to(one, time or 0) for one in chosen
    ]
    idle = [one for one in standings if one not in chosen]
    stays = [f"{name_of(one.place)}: stays as it is, since it has had no messages." for one in idle]
    for plan in [*(change.plan for change in changes), *stays]:
        print(printable(plan), flush=True)
    if not (yes or confirm(f"Restore group {steering.group}?")):
        raise UserError("nothing was restored: answer y, or give --yes")
    print(f"To undo this, restore --to {time_of(console.time)}, unless the workers have --checkpoints 0.")
    return steering.report(restoring.carry_out(console, changes, steering.timeout), "restored")
