"""`awoe inspect` shows what a group's models, or those of a model file, have learnt."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from awoe.core.errors import UserError
from awoe.pipeline.cli.control_options import ControlOptions
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import Texts
from awoe.pipeline.terminal import out

log = logging.getLogger(__name__)


def inspect(
    file: Path | None = None,
    *,
    group: str | None = None,
    state_topic: str | None = None,
    at: str | None = None,
    save: Path | None = None,
    model: Texts = None,
    most: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 12,
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Show the members, weights, features and rules of a group's models, or of a model file.

    Parameters
    ----------
    file
        A model file. Default: the group's models as of its last commit, whether or not it is running.
    group
        The consumer group. Default: awoe.
    state_topic
        The group's state topic. Default: GROUP.state.
    at
        Take the group's last checkpoint of this time or earlier, as `awoe restore --to` would.
    save
        Write all of the models to this file, for `awoe reset --from` and --initial-model.
    model
        Show only the model with this name or message key. Repeatable.
    most
        The most rows in a table, and so the most rules.
    """
    from awoe.pipeline.state.model_file import read_model_file, write_model_file

    if file and (group or state_topic or at):
        raise UserError("give a model file or a group, not both")
    notices: list[str] = []
    options = ControlOptions(group=ControlOptions.group if group is None else group, state_topic=state_topic)
    if file:
        saved = read_model_file(file)
    elif at:
        from awoe.pipeline.control.restore import models_at
        from awoe.pipeline.kafka.offsets import parse_start

        saved, notices = models_at(options.client(kafka), parse_start(at, "--at") or 0)
    else:
        from awoe.pipeline.control.formatting import pauses_of
        from awoe.pipeline.recovery.models import read_group_models
        from awoe.pipeline.state.topic import open_state

        cluster, group = kafka.connect(), options.group
        saved = read_group_models(cluster, group, state_topic)
        notices = pauses_of(open_state(cluster, group, state_topic))
    if save:  # This comes first, so that a closed pipe cannot cost the file.
        write_model_file(save, saved)
        log.info("wrote %s", save)

    from awoe.pipeline.inspect.report import report

    for notice in notices:
        print(notice)
    for section in report(saved, model or (), most):
        out.print(section)
