"""These functions look up and create topics."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from re import fullmatch
from time import monotonic, sleep
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster

log = logging.getLogger(__name__)

REQUEST_SECONDS = 15
CLUSTER_DEFAULT = -1
USUAL_REPLICAS = 3
_REFUSED_SETTING = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)
# A managed cluster may refuse settings, so fewer are asked for in turn. The last one keeps the models.
_FEWER_SETTINGS = ({"cleanup.policy", "min.insync.replicas"}, {"cleanup.policy"})


@dataclass(frozen=True)
class Topic:
    """This describes a topic as it should be created."""

    name: str
    partitions: int = CLUSTER_DEFAULT
    config: dict[str, str] = field(default_factory=dict)
    replicas: int | None = CLUSTER_DEFAULT  # None asks for the usual number, if there are enough brokers.

    def __post_init__(self) -> None:
        check_topic_name(self.name)

    @property
    def replication_factor(self) -> int:
        return self.replicas or USUAL_REPLICAS

    @property
    def replica_config(self) -> dict[str, str]:
        """Half the replicas, rounded up, must hold a write: any one may fail, and writing goes on."""
        if self.replicas == CLUSTER_DEFAULT:
            return {}
        return {"min.insync.replicas": str((self.replication_factor + 1) // 2)}

    @property
    def all_config(self) -> dict[str, str]:
        return self.config | self.replica_config


@dataclass(frozen=True)
class FoundTopic:
    id: str  # It differs when a topic is deleted and created again.
    partitions: int
    replicas: int = 1  # This is the least that any partition has.


def check_topic_name(name: str) -> None:
    if not fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise UserError(
            f"{name!r} cannot name a topic: use up to 249 ASCII letters, digits, '.', '_' and '-'"
        )


def find_topics(cluster: Cluster, names: Iterable[str]) -> dict[str, FoundTopic]:
    """Returns those of the named topics that exist. On the embedded broker, asking creates them."""
    admin = cluster.shared_admin
    if cluster.is_embedded:
        with cluster.trying_to("list topics"):
            listed = {name: admin.list_topics(name, timeout=REQUEST_SECONDS).topics[name] for name in names}
        return {name: FoundTopic("", len(topic.partitions)) for name, topic in listed.items()}
    found = {}
    answers = admin.describe_topics(TopicCollection(sorted(set(names))), request_timeout=REQUEST_SECONDS)
    for name, answer in answers.items():
        if (error := _error_of(answer)) is None:
            replicas = [len(partition.replicas) for partition in answer.result().partitions]
            found[name] = FoundTopic(str(answer.result().topic_id), len(replicas), min(replicas))
        elif error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise cluster.explain(error, f"describe topic {name}")
    return found


def ensure_topics(cluster: Cluster, topics: Sequence[Topic]) -> dict[str, FoundTopic]:
    """Creates those that are missing, or lists the ones that the cluster would not create."""
    names = {topic.name for topic in topics}
    found = find_topics(cluster, names)
    missing = {topic.name: topic for topic in topics if topic.name not in found}
    if missing and (refused := _create(cluster, missing)):
        causes = "; ".join(sorted({error.str().rstrip(".") for error in refused.values()}))
        raise UserError(
            f"missing topics that Kafka would not create: {', '.join(refused)} ({causes}); "
            "create them first (`awoe topics` prints the settings of a worker's)"
        )
    deadline = monotonic() + REQUEST_SECONDS
    while unseen := names - found.keys():  # Brokers learn of a new topic a moment after the controller.
        if monotonic() > deadline:
            raise UserError(f"created topics {', '.join(sorted(unseen))}, but the brokers do not show them")
        sleep(0.05)
        found = find_topics(cluster, names)
    return found


def live_brokers(cluster: Cluster) -> int:
    """Any broker answers this; `describe_cluster` waits for a certain one, even if it has just died."""
    with cluster.trying_to("count the brokers"):
        return len(cluster.shared_admin.list_topics(timeout=REQUEST_SECONDS).brokers)


def require_rights(cluster: Cluster, needed: Mapping[str, Iterable[str]]) -> None:
    """Some rights would be missed only much later: that to read the state topic, at the first recovery."""
    if cluster.is_embedded:
        return
    answers = cluster.shared_admin.describe_topics(
        TopicCollection(list(needed)), include_authorized_operations=True, request_timeout=REQUEST_SECONDS
    )
    lacking = []
    for name, answer in answers.items():
        with cluster.trying_to(f"describe topic {name}"):
            granted = {one.name.replace("_", "") for one in answer.result().authorized_operations or ()}
        if granted:  # Not every broker tells.
            lacking += [f"{right} on topic {name}" for right in needed[name] if right.upper() not in granted]
    if lacking:
        raise UserError(
            f"this Kafka user lacks a right: {', '.join(lacking)}; "
            "`awoe topics` prints the ACLs that a worker needs"
        )


def topic_config(cluster: Cluster, name: str) -> dict[str, str]:
    admin = cluster.shared_admin
    resource = ConfigResource(ResourceType.TOPIC, name)
    answer = admin.describe_configs([resource], request_timeout=REQUEST_SECONDS)[resource]
    if error := _error_of(answer):
        raise cluster.explain(error, f"read the settings of topic {name}")
    return {setting: entry.value for setting, entry in answer.result().items()}


def _create(cluster: Cluster, topics: Mapping[str, Topic]) -> dict[str, KafkaError]:
    """Returns the refusals. A broker that is down is not listed, yet Kafka gives it replicas: so ask."""
    if (brokers := live_brokers(cluster)) == 1:
        return _request(cluster, (_settled(topic, CLUSTER_DEFAULT) for topic in topics.values()))
    refused = _request(cluster, topics.values())
    if any(error.code() == KafkaError.INVALID_REPLICATION_FACTOR for error in refused.values()):
        return _request(cluster, (_settled(topics[name], min(brokers, USUAL_REPLICAS)) for name in refused))
    return refused


def _settled(topic: Topic, replicas: int) -> Topic:
    return replace(topic, replicas=topic.replicas or replicas)


def _request(cluster: Cluster, topics: Iterable[Topic]) -> dict[str, KafkaError]:
    wanted = {topic.name: topic for topic in topics}
    refused = _send(cluster, wanted.values())
    for kept in _FEWER_SETTINGS:
        causes = {name: error for name, error in refused.items() if error.code() in _REFUSED_SETTING}
        refused = {name: error for name, error in refused.items() if name not in causes}
        refused |= _send(cluster, map(wanted.__getitem__, causes), kept)
        for name in sorted(causes.keys() - refused.keys()):
            left_out = ", ".join(sorted(wanted[name].all_config.keys() - kept))
            log.warning("created topic %s without %s: %s", name, left_out, causes[name].str())
    return refused


def _send(cluster: Cluster, topics: Iterable[Topic], kept: Set[str] | None = None) -> dict[str, KafkaError]:
    wanted = []
    for one in topics:
        config = {name: value for name, value in one.all_config.items() if kept is None or name in kept}
        wanted.append(NewTopic(one.name, one.partitions, one.replication_factor, config=config))
    answers = cluster.shared_admin.create_topics(wanted, request_timeout=REQUEST_SECONDS) if wanted else {}
    return {
        name: error
        for name, answer in answers.items()
        if (error := _error_of(answer)) and error.code() != KafkaError.TOPIC_ALREADY_EXISTS
    }


def _error_of(answer: Future[Any]) -> KafkaError | None:
    try:
        answer.result()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None
