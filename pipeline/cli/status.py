"""`awoe status` says how a group is."""

import msgspec

from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions


def status(
    *,
    group: str = ControlOptions.group,
    state_topic: str | None = None,
    topic: list[str] | None = None,
    json: bool = False,
    kafka: KafkaOptions = KafkaOptions(),
) -> int:
    """Exits with 1 if the group has no worker, is stalled or has an alarm to page on, and else with 0.

    Parameters
    ----------
    group
        The consumer group.
    state_topic
        The group's state topic. Default: GROUP.state.
    topic
        Only this input topic. Repeatable.
    json
        Print one JSON object.
    """
    from awoe.pipeline.control.status import status_of
    from awoe.pipeline.control.status_text import text_of

    found = status_of(ControlOptions(group=group, state_topic=state_topic).client(kafka, topic or ()))
    print(msgspec.json.encode(found).decode() if json else text_of(found))
    return int(bool(found.problems))
