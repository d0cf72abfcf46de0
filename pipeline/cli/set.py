"""`awoe set` changes a running group's options."""

import sys
from typing import Annotated

from cyclopts import Parameter

from awoe.core.errors import UserError
from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import ExplainOptions, LearningOptions, Texts
from awoe.pipeline.terminal import confirm, printable


def set(
    *,
    threshold: str | None = None,
    coverage: float | None = None,
    ignore_field: Texts = None,
    use_field: Texts = None,
    label_timeout: str | None = None,
    limit: Texts = None,
    topic: list[str] | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"])] = False,
    explanations: ExplainOptions = ExplainOptions(),
    control: ControlOptions = ControlOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """The group predicts throughout, and keeps the change whatever options its workers restart with.

    Parameters
    ----------
    threshold
        CLASS=P, or none for the likeliest class.
    coverage
        The share of labels that the interval around a predicted number should hold.
    ignore_field
        Ignore this field too, and forget what was learnt of it. Repeatable.
    use_field
        Stop ignoring this field. Repeatable.
    label_timeout
        How long a record waits for its label: a count of records, a duration (30d), or none.
    limit
        NAME=VALUE, as the worker takes it. Repeatable.
    topic
        Only this input topic. Repeatable.
    yes
        Do not ask at a terminal before a change that loses something.
    """
    from awoe.pipeline.control import set_options
    from awoe.pipeline.control.commands import EVERY_PLACE, Commands
    from awoe.pipeline.control.formatting import in_words, now
    from awoe.pipeline.control.restore import read_partitions
    from awoe.pipeline.state.control import SetOptions

    learning = LearningOptions(
        threshold=threshold, coverage=coverage, label_timeout=label_timeout, limit=limit
    )
    given = learning.given() | explanations.given()
    if not (given or ignore_field or use_field):
        raise UserError("give an option to change, such as --threshold: `awoe set --help` lists them")
    if given.get("explain_class") == "none":
        given["explain_class"] = None
    client = control.client(kafka, topic or ())
    partitions, commands = read_partitions(client), Commands.read(client.control)
    resets = tuple(dict.fromkeys(one.control_state.reset for one in partitions))
    fields = tuple(ignore_field or ()), tuple(use_field or ())
    command = SetOptions(client.id, now(), given, *fields, client.job.inputs, resets)
    plans = [(one.place[0], set_options.plan(one, commands, command)) for one in partitions]
    lines = (
        f"{name}: {'; '.join(in_words(plan.changes)) or 'no option differs'}."
        f" Lost: {'; '.join(plan.losses) or 'nothing'}."
        for name, plan in plans
    )
    print(*map(printable, dict.fromkeys(lines)), sep="\n", flush=True)
    must_ask = any(plan.losses for _, plan in plans) and sys.stdin.isatty() and not yes
    if must_ask and not confirm(f"Change group {control.group}?"):
        raise UserError("nothing was changed: answer y, or give --yes")
    control.report(client.command({EVERY_PLACE: command}, control.timeout), "set")
