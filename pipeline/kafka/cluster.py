"""A cluster is known to answer, and makes the clients for itself."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from awoe.core.errors import UserError
from awoe.pipeline.kafka.msk import IamLogin, uses_iam
from awoe.pipeline.kafka.settings import for_brokers, for_registry, redact

log = logging.getLogger(__name__)
_client_log = logging.getLogger("librdkafka")
_client_log.setLevel(logging.DEBUG)  # The client's own `log_level` decides.
_client_log.addFilter(lambda record: record.levelno < logging.CRITICAL)  # A failing call reports these.
Client = TypeVar("Client")

CONNECT_SECONDS = 5.0
_PRODUCER_DEFAULTS = {
    "partitioner": "murmur2_random",  # This is Java's, so a key lands where other producers put it.
    "enable.idempotence": True,
}
_MISSING_RIGHTS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "a topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "the group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "the transactional id",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "the cluster",
}
# Trying again does not help against these.
_LASTING = {
    KafkaError._AUTHENTICATION,
    KafkaError._INVALID_ARG,
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.FENCED_INSTANCE_ID,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_GROUP_ID,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
}


class Unavailable(UserError):
    """This trouble may pass. A worker tries again; a command that ends reports it."""


@dataclass
class Cluster:
    """Each client takes `defaults`, then the user's settings, then the settings that are `fixed`."""

    settings: dict[str, str] = field(repr=False)
    is_embedded: bool = False
    _complaints: dict[int, float] = field(default_factory=dict, repr=False)

    @property
    def servers(self) -> str:
        return self.settings["bootstrap.servers"]

    @property
    def registry_settings(self) -> dict[str, str]:
        return for_registry(self.settings)

    @cached_property
    def shared_admin(self) -> AdminClient:
        return self.admin()

    @cached_property
    def _login(self) -> dict[str, Any]:
        return {"oauth_cb": IamLogin(self.settings)} if uses_iam(self.settings) else {}

    def producer(
        self, defaults: dict[str, Any] | None = None, fixed: dict[str, Any] | None = None
    ) -> Producer:
        return self._client(Producer, _PRODUCER_DEFAULTS | (defaults or {}), fixed or {})

    def consumer(
        self, group: str, defaults: dict[str, Any] | None = None, fixed: dict[str, Any] | None = None
    ) -> Consumer:
        """Reads committed records, and commits no offsets by itself."""
        manual = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_committed"}
        return self._client(Consumer, defaults or {}, manual | (fixed or {}))

    def admin(self, fixed: dict[str, Any] | None = None) -> AdminClient:
        """Keep a reference to it: its requests die with it."""
        return self._client(AdminClient, {}, {"allow.auto.create.topics": self.is_embedded} | (fixed or {}))

    def explain(self, error: KafkaError, doing: str) -> UserError:
        """Puts a failure in one line. `doing` follows "cannot", as "write to topic t" does."""
        cause = redact(error.str(), self.settings)
        if resource := _MISSING_RIGHTS.get(error.code()):
            return UserError(
                f"cannot {doing}: this Kafka user lacks a right on {resource} ({cause}); "
                "`awoe topics` prints the ACLs that a worker needs"
            )
        return (UserError if error.code() in _LASTING else Unavailable)(f"cannot {doing}: {cause}")

    @contextmanager
    def trying_to(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            raise self.explain(failure.args[0], doing) from None

    def _client(
        self, kind: Callable[[dict[str, Any]], Client], defaults: dict[str, Any], fixed: dict[str, Any]
    ) -> Client:
        # librdkafka's own log repeats what `error_cb` reports, many times a second; `-X debug=` turns it on.
        ours = {"client.id": "awoe", "log_level": 0, "error_cb": self._complain}
        ours |= {"logger": _client_log, "reconnect.backoff.max.ms": 1_000} | self._login
        try:
            return kind(ours | defaults | for_brokers(self.settings) | fixed)
        except KafkaException as error:
            cause = redact(error.args[0].str(), self.settings)
            raise UserError(f"cannot use the Kafka client settings: {cause}") from None

    def _complain(self, error: KafkaError) -> None:
        """Clients reconnect by themselves, so each kind of trouble is logged now and then."""
        now = time.monotonic()
        if not error.fatal() and now >= self._complaints.get(error.code(), now):
            self._complaints[error.code()] = now + 30
            log.warning("Kafka: %s", redact(error.str(), self.settings))


def connect(settings: dict[str, str]) -> Cluster:
    """Returns the cluster of `settings["bootstrap.servers"]`, or raises within seconds."""
    cluster = Cluster(settings)
    errors: list[KafkaError] = []
    admin = cluster.admin({"error_cb": errors.append})
    deadline = time.monotonic() + CONNECT_SECONDS
    patience = 0.25  # It is short at first, so that a refusal is reported at once.
    while (left := deadline - time.monotonic()) > 0 and not any(map(_is_refusal, errors)):
        try:
            cluster_id = admin.list_topics(timeout=min(patience, left)).cluster_id or ""
        except KafkaException:
            admin.poll(0.01)
            patience *= 2
        else:
            cluster.is_embedded = cluster_id.startswith("mockCluster")
            return cluster
    raise _unreachable(cluster, errors)


def _unreachable(cluster: Cluster, errors: list[KafkaError]) -> UserError:
    causes = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    if not causes:
        return UserError(
            f"cannot reach Kafka at {cluster.servers}: no answer in {CONNECT_SECONDS:g} s; "
            "check --bootstrap-servers and security.protocol"
        )
    cause = max(causes, key=_is_refusal)
    verb = "log in to" if cause.code() == KafkaError._AUTHENTICATION else "reach"
    return cluster.explain(cause, f"{verb} Kafka at {cluster.servers}")


def _is_refusal(error: KafkaError) -> bool:
    return error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
