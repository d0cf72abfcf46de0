"""`awoe resume` lets a paused group learn again."""

from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions


def resume(*, control: ControlOptions = ControlOptions(), kafka: KafkaOptions = KafkaOptions()) -> None:
    """The labels that came during the pause stay unlearnt."""
    control.set_learning(kafka, is_paused=False)
