"""`awoe pause` stops a running group's learning."""

from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions


def pause(*, control: ControlOptions = ControlOptions(), kafka: KafkaOptions = KafkaOptions()) -> None:
    """Predictions, scores and alarms go on. Labels that come meanwhile are never learnt."""
    control.set_learning(kafka, is_paused=True)
