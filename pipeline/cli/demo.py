"""`awoe demo` shows the whole pipeline on one machine."""

from contextlib import ExitStack

from awoe.pipeline.cli.kafka_options import KafkaOptions


def demo(*, records: int = 200_000, kafka: KafkaOptions = KafkaOptions()) -> None:
    """Stream SEA, LED and Covertype through Kafka into a worker, and watch it learn.

    Parameters
    ----------
    records
        How many to send of each stream. Without --bootstrap-servers they go through an embedded broker.
    """
    from awoe.pipeline.demo.run import run_demo
    from awoe.pipeline.kafka.cluster import connect
    from awoe.pipeline.kafka.embedded import embedded_broker

    settings = kafka.settings()
    with ExitStack() as stack:
        if "bootstrap.servers" not in settings:
            settings["bootstrap.servers"] = stack.enter_context(embedded_broker())
        options = [f"--bootstrap-servers={settings['bootstrap.servers']}"]
        options += [f"--kafka-setting={setting}" for setting in kafka.kafka_setting]
        options += [f"--kafka-config={kafka.kafka_config}"] if kafka.kafka_config else []
        run_demo(connect(settings), options, records)
