"""A job is what a worker is asked to do. It decides which topics and rights the worker needs."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from awoe.core.config.options import Given
from awoe.core.config.timeout import Timeout
from awoe.core.errors import UserError
from awoe.core.model.saved import EVERY_MODEL, SavedModels
from awoe.pipeline.kafka.topics import Topic
from awoe.pipeline.state import topic as state_topic

if TYPE_CHECKING:
    from awoe.core.formats.schemas import Lookup


_LONGEST_STEM = 249 - len(".checkpoints")


class Acl(NamedTuple):
    resource: str
    name: str
    pattern: str
    operations: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    group: str
    state_topic: str
    inputs: tuple[str, ...] = ()
    label_topic: str | None = None
    start_from: int | None = None  # This is in milliseconds, or EARLIEST or LATEST.
    given: Given = field(default_factory=dict)
    initial: SavedModels | None = None
    lookup: "Lookup | None" = None
    replicas: int | None = None  # The topics that it creates get so many, as in `Topic`.
    explaining: Given = field(default_factory=dict)  # It has those of --explain's options that were given.
    checkpoint_every: Timeout | None = None
    checkpoints_kept: int | None = 0  # None thins them with age.

    def reset_command(self, topic: str | None, *options: str) -> str:
        return self.command("reset", *(["--topic", topic] if topic else []), *options)

    def command(self, name: str, *options: str) -> str:
        """Spells a command for this group, for a message. The options must be safe for a shell."""
        renamed = [] if self.state_topic == f"{self.group}.state" else ["--state-topic", self.state_topic]
        command = shlex.join(["awoe", name, "--group", self.group, *renamed])
        return f"`{' '.join([command, *options])}`"

    def require_saved_models_of(self, topics: Collection[str]) -> None:
        """A group's model file seeds only the models of the same names, so it must not miss them all."""
        saved = {name.partition("/")[0] for name in self.initial.models} if self.initial else {EVERY_MODEL}
        if EVERY_MODEL not in saved and saved.isdisjoint(topics):
            raise UserError(
                f"the model file holds models of {', '.join(sorted(saved)) or 'no topic'}, "
                f"and none of {', '.join(topics)}: check --topic"
            )

    def state(self) -> Topic:
        return Topic(self.state_topic, state_topic.PARTITIONS, state_topic.CONFIG, self.replicas)

    def control(self) -> Topic:
        return replace(self._beside_state("control"), partitions=1)

    def checkpoints(self) -> Topic:
        return self._beside_state("checkpoints")

    def _beside_state(self, suffix: str) -> Topic:
        """The name follows the state topic's, so that a command which finds one finds them all."""
        return replace(
            self.state(), name=f"{self.state_topic.removesuffix('.state')[:_LONGEST_STEM]}.{suffix}"
        )


class OutputTopics(NamedTuple):
    predictions: str
    drift: str
    dead_letters: str


def needed_topics(job: Job, outputs: OutputTopics) -> list[tuple[str, Topic]]:
    """Returns each topic's purpose, and the topic."""
    names = [("input", name) for name in job.inputs]
    names += [("labels", job.label_topic)] if job.label_topic else []
    names += [(purpose.replace("_", "-"), name) for purpose, name in outputs._asdict().items()]
    needed = [(purpose, Topic(name, replicas=job.replicas)) for purpose, name in names]
    needed.append(("state", job.state()))
    purposes: dict[str, str] = {}
    for purpose, topic in needed:
        if (other := purposes.setdefault(topic.name, purpose)) != purpose:
            raise UserError(f"topic {topic.name} cannot serve for both {other} and {purpose}")
    return needed


def needed_acls(job: Job, outputs: OutputTopics) -> list[Acl]:
    rights = {"input": ("Read",), "labels": ("Read",), "state": ("Read", "Write", "DescribeConfigs")}
    return [
        *(
            Acl("topic", topic.name, "literal", rights.get(purpose, ("Write",)))
            for purpose, topic in needed_topics(job, outputs)
        ),
        Acl("group", job.group, "literal", ("Read",)),
        Acl("transactional-id", f"{job.group}.", "prefixed", ("Write",)),
    ]
