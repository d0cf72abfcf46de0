"""`awoe topics` prints the topics, settings and ACLs that a worker needs."""

from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import FieldOptions, LearningOptions
from awoe.pipeline.cli.worker import GroupOptions, WorkerOptions
from awoe.pipeline.terminal import plain_table, printable


def topics(
    *,
    json: bool = False,
    group: GroupOptions = GroupOptions(),
    options: WorkerOptions = WorkerOptions(),
    learning: Annotated[LearningOptions, Parameter(show=False)] = LearningOptions(),
    fields: Annotated[FieldOptions, Parameter(show=False)] = FieldOptions(),
    kafka: Annotated[KafkaOptions, Parameter(show=False)] = KafkaOptions(),
) -> None:
    """Takes any of a worker's options, and asks no broker.

    Parameters
    ----------
    json
        Print one JSON object instead of tables.
    """
    from awoe.pipeline.recovery.job import Acl, needed_acls, needed_topics

    job = group.job(LearningOptions(), fields)
    outputs = options.outputs(job)
    optional = [("control", job.control()), ("checkpoints", job.checkpoints())]
    needed = [
        {
            "name": topic.name,
            "purpose": purpose,
            "partitions": topic.partitions if topic.partitions > 0 else None,
            "config": topic.config,
            # This is kept apart from `config`, which holds on a cluster of any size.
            "replication": {"replication.factor": topic.replication_factor, **topic.replica_config},
        }
        for purpose, topic in needed_topics(job, outputs) + optional
    ]
    more = [Acl("topic", one.name, "literal", ("Read", "Write", "DescribeConfigs")) for _, one in optional]
    acls = [acl._asdict() for acl in needed_acls(job, outputs) + more]
    if json:
        print(msgspec.json.encode({"topics": needed, "acls": acls}).decode())
    else:
        print(f"Topics:\n{_table(needed)}")
        if job.replicas is None:
            print("Two brokers get the replication of --replication-factor 2, and a lone one its defaults.")
        print(f"\nACLs to allow the worker's principal:\n{_table(acls)}")
        print(
            "\nOnly checkpoints, pause, resume, set and restore need the topics for control and checkpoints."
        )


def _table(rows: list[dict[str, Any]]) -> str:
    return plain_table([{name: _cell(value) for name, value in row.items()} for row in rows])


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={setting}" for name, setting in value.items())
    return ",".join(value) if isinstance(value, tuple) else "any" if value is None else printable(value)
