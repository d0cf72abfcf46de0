"""Every command that uses Kafka takes these options."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from awoe.pipeline.kafka.settings import client_settings

if TYPE_CHECKING:
    from awoe.pipeline.kafka.cluster import Cluster

DEFAULT_SERVERS = "localhost:9092"


@Parameter(name="*", group="Kafka")
@dataclass(frozen=True)
class KafkaOptions:
    bootstrap_servers: str | None = None
    """The brokers, as HOST:PORT,... Default: those in the client settings, else localhost:9092."""

    kafka_setting: Annotated[
        tuple[str, ...],
        Parameter(name=["--kafka-setting", "-X"], negative=(), env_var_split=lambda _, s: [s]),
    ] = field(default=(), repr=False)
    """A librdkafka client setting, as NAME=VALUE; repeatable. Keep secrets in --kafka-config instead."""

    kafka_config: Path | None = None
    """A file of client settings (TLS, SASL), one NAME=VALUE on each line."""

    def settings(self) -> dict[str, str]:
        """Returns the client settings. They hold `bootstrap.servers` only if the user named a broker."""
        named = {"bootstrap.servers": self.bootstrap_servers} if self.bootstrap_servers else {}
        return client_settings(self.kafka_config, self.kafka_setting) | named

    def connect(self) -> "Cluster":
        from awoe.pipeline.kafka.cluster import connect

        return connect({"bootstrap.servers": DEFAULT_SERVERS} | self.settings())
