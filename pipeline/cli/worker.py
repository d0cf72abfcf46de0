"""`awoe worker` shares these options with `topics` and `reset`."""

import socket
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from awoe.core.config.timeout import Timeout
from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import ExplainOptions, FieldOptions, LearningOptions

if TYPE_CHECKING:
    from awoe.pipeline.kafka.cluster import Cluster
    from awoe.pipeline.recovery.job import Job, OutputTopics


MOST_CHECKPOINTS = 200  # Their list must fit one message.


@Parameter(name="*", group="Group")
@dataclass(frozen=True, kw_only=True)
class GroupOptions:
    topic: Annotated[
        list[str] | None, Parameter(env_var_split=lambda _, text: text.replace(",", " ").split())
    ] = None
    """A topic of records. Repeatable."""
    group: str = "awoe"
    """The consumer group. Its name also begins those of its topics."""
    start_from: str | None = None
    """earliest, latest or a time (2026-03-01T12:00Z): where a new group begins, or where reset moves one."""
    state_topic: str | None = None
    """The compacted topic that holds the models (default: GROUP.state)."""
    replication_factor: int | None = None
    """Replicas of the topics that are created (default: up to 3); -1 for the cluster's own default."""
    model_per: Literal["partition", "key", "topic"] | None = None
    """One model for a whole topic (the default), for each partition, or for each message key."""
    key_timeout: str | None = None
    """Retire a key's model after so long without a record: a count of records, or a duration (30d)."""
    label_topic: str | None = None
    """A topic on which labels arrive, under any key."""
    label_id_field: str | None = None
    """The field of a label-topic message that holds its record's id (default: as --id-field)."""
    label_value: str | None = None
    """The label that a label-topic message stands for, if it holds none."""
    schema_registry_url: str | None = None
    """Confluent's Schema Registry, for records in Avro, Protobuf or JSON Schema."""

    def job(self, learning: LearningOptions, fields: FieldOptions) -> "Job":
        from awoe.pipeline.kafka.offsets import parse_start
        from awoe.pipeline.kafka.topics import CLUSTER_DEFAULT, check_topic_name
        from awoe.pipeline.recovery.job import Job
        from awoe.pipeline.state.model_file import read_model_file

        names = ("model_per", "key_timeout", "label_id_field", "label_value")
        own = {name: value for name in names if (value := getattr(self, name)) is not None}
        job = Job(
            self.group,
            self.state_topic or f"{self.group}.state",
            tuple(dict.fromkeys(self.topic or ())),
            self.label_topic,
            parse_start(self.start_from),
            learning.given() | fields.given() | own,
            read_model_file(learning.initial_model) if learning.initial_model else None,
            replicas=self.replication_factor,
        )
        if job.replicas not in (None, CLUSTER_DEFAULT) and job.replicas not in range(1, 2**15):
            raise UserError("--replication-factor takes a number of brokers, or -1 for the cluster's default")
        if not self.group:
            raise UserError("--group cannot be empty")
        for name in (*job.inputs, job.state_topic):
            check_topic_name(name)
        return job

    def with_registry(self, job: "Job", cluster: "Cluster") -> "Job":
        settings = cluster.registry_settings
        configured_url = settings.pop("url", None)
        if not (url := self.schema_registry_url or configured_url):
            return job
        from awoe.pipeline.kafka.registry import registry_lookup

        return replace(job, lookup=registry_lookup(url, settings))


@Parameter(name="*", group="Worker")
@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    predictions_topic: str | None = None
    """Default: GROUP.predictions."""
    drift_topic: str | None = None
    """Default: GROUP.drift."""
    dead_letter_topic: str | None = None
    """Default: GROUP.dead-letters."""
    metrics_port: int = 8000
    """The port of /metrics, /healthz and /readyz; 0 for none."""
    metrics_host: str = "127.0.0.1"
    """The address on which they are served."""
    exit_when_idle: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None
    """Stop after so many seconds with nothing to do."""
    checkpoint_every: str = "6h"
    """How often to keep the models for `awoe restore`: a duration, or a count of a partition's messages."""
    checkpoints: Annotated[
        int | None, Parameter(validator=validators.Number(gte=0, lte=MOST_CHECKPOINTS))
    ] = None
    """Keep only this many of the latest; 0 takes none. Default: thin them with age, over 35 days."""

    def outputs(self, job: "Job") -> "OutputTopics":
        from awoe.pipeline.recovery.job import OutputTopics, needed_topics

        if not job.inputs:
            raise UserError("name the topic of the records with --topic")
        outputs = OutputTopics(
            self.predictions_topic or f"{job.group}.predictions",
            self.drift_topic or f"{job.group}.drift",
            self.dead_letter_topic or f"{job.group}.dead-letters",
        )
        needed_topics(job, outputs)  # This checks their names.
        return outputs


def worker(
    *,
    group: GroupOptions = GroupOptions(),
    options: WorkerOptions = WorkerOptions(),
    learning: LearningOptions = LearningOptions(),
    fields: FieldOptions = FieldOptions(),
    explanations: ExplainOptions = ExplainOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    from awoe.core.model.saved import starting_options
    from awoe.pipeline.monitoring.metrics import Metrics

    job = replace(group.job(learning, fields), explaining=explanations.given())
    every = Timeout.parse(options.checkpoint_every, "--checkpoint-every")
    job = replace(job, checkpoint_every=every, checkpoints_kept=options.checkpoints)
    outputs = options.outputs(job)
    # A wrong option is reported before any broker is asked.
    explanations.explaining().check(starting_options(job.given, job.initial).settings.task)
    job.require_saved_models_of(job.inputs)
    if job.initial and job.start_from is None:
        raise UserError("--initial-model needs --start-from, so that the model does not learn its past twice")
    host, port, metrics = options.metrics_host, options.metrics_port, Metrics(job.group)
    # A port has one holder, so this name is unique; and a restart under it aborts what a crash left open.
    name = f"{socket.gethostname()}-{port}" if port else uuid.uuid4().hex
    with ExitStack() as serving:
        if port:  # The demo's worker has none, and starts before the HTTP libraries are installed.
            from awoe.pipeline.http.server import serving_metrics

            serving.enter_context(serving_metrics(metrics, host, port))
        cluster = kafka.connect()
        from awoe.pipeline.worker.launch import build_worker, run_until_signalled

        built = build_worker(cluster, group.with_registry(job, cluster), outputs, metrics, name)
        run_until_signalled(built, options.exit_when_idle)
