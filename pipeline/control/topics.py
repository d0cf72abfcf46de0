"""The control and checkpoint topics have keys like the state topic's. A worker can do without both."""

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import Topic, ensure_topics, require_rights, topic_config
from awoe.pipeline.state.topic import StateTopic


def open_topic(cluster: Cluster, group: str, topic: Topic, *rights: str, creates: bool = False) -> StateTopic:
    """Raises for a missing topic or right here, so that no transaction fails for it."""
    if creates:
        ensure_topics(cluster, [topic])
    require_rights(cluster, {topic.name: rights})
    if topic_config(cluster, topic.name).get("cleanup.policy") != "compact":
        raise UserError(f"topic {topic.name} needs cleanup.policy=compact: `awoe topics` prints its settings")
    return StateTopic(cluster, topic.name, group)
