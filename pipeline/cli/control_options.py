"""`pause`, `resume`, `set` and `restore` share these options."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.worker import GroupOptions
from awoe.pipeline.terminal import printable

if TYPE_CHECKING:
    from awoe.pipeline.control.client import GroupClient
    from awoe.pipeline.kafka.reading import Place
    from awoe.pipeline.state.control import Receipt

log = logging.getLogger(__name__)


@Parameter(name="*", group="Group")
@dataclass(frozen=True, kw_only=True)
class ControlOptions:
    group: str = GroupOptions.group
    """The consumer group."""
    state_topic: str | None = None
    """The group's state topic (default: GROUP.state)."""
    timeout: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 60
    """Seconds to wait for the workers to answer."""

    def client(self, kafka: KafkaOptions, topics: Sequence[str] = ()) -> "GroupClient":
        from awoe.pipeline.control.client import GroupClient
        from awoe.pipeline.kafka.topics import check_topic_name
        from awoe.pipeline.recovery.job import Job

        job = Job(self.group, self.state_topic or f"{self.group}.state", tuple(topics))
        check_topic_name(job.state_topic)
        return GroupClient(kafka.connect(), job)

    def set_learning(self, kafka: KafkaOptions, is_paused: bool) -> None:
        from awoe.pipeline.control.commands import EVERY_PLACE
        from awoe.pipeline.state.control import Learning

        client = self.client(kafka)
        receipts = client.command({EVERY_PLACE: Learning(client.id, is_paused)}, self.timeout)
        self.report(receipts, "paused" if is_paused else "learning")

    def report(self, receipts: Iterable[tuple["Place", "Receipt"]], done: str) -> None:
        from awoe.pipeline.control.client import NotRunning
        from awoe.pipeline.control.formatting import name_of, point_of, time_of

        refused = []
        try:
            for place, one in receipts:
                if one.refusal:
                    refused.append(f"{name_of(place)} is as it was: {one.refusal}")
                    continue
                lost = f"; {one.lost_records:,} waiting records found no room" if one.lost_records else ""
                version = f", as version {one.version}" if one.command in ("set", "restore") else ""
                line = f"{name_of(place)}: {done} from {point_of(one.progress)}, at {time_of(one.time)}"
                print(printable(line + version + lost), flush=True)
                for warning in one.warnings:
                    log.warning("%s: %s", name_of(place), warning)
        except NotRunning:
            print(printable(f"Group {self.group} is not running. Its next worker does this first."))
        if refused:
            raise UserError("; ".join(refused))
