"""A promotion is a restore whose models are another group's, with the options that they depend on."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from awoe.core.config.options import FIELD_NAMES, SETTING_NAMES, Options
from awoe.core.errors import UserError
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, option_changes
from awoe.pipeline.control.restore import PartitionRestore, PartitionState, uploaded
from awoe.pipeline.partition.partition import Partition, without_scores
from awoe.pipeline.recovery.models import read_partition
from awoe.pipeline.recovery.positions import positions
from awoe.pipeline.recovery.regrouping import merge_waiting, split_waiting
from awoe.pipeline.state.topic import StateTopic

_FAR_BEHIND = 1_000  # This counts messages.


def from_group(
    client: GroupClient, partitions: list[PartitionState], challenger: StateTopic
) -> Iterator[PartitionRestore]:
    served = {place: progress for place, one in challenger.served().items() if (progress := one.progress())}
    reached = {
        one: at for place, progress in served.items() for one, at in positions(place, progress).items()
    }
    for topic, group in groupby(partitions, lambda one: one.place[0]):
        own = list(group)
        found = (read_partition(challenger, place) for place in served if place[0] == topic)
        theirs = {one.place[1]: one for one in found if one}
        if not any(one.labels_seen for one in theirs.values()):
            raise UserError(f"group {challenger.group} has no trained model of {topic}: check --from-group")
        unused = next(iter(theirs.values())).options.flat()
        models = _regrouped(theirs, own, challenger.group)
        for partition in own:
            new = models.get(partition.place[1])
            if not (new and (new.labels_seen or new.stream.pool.seed or not partition.progress.messages)):
                raise UserError(
                    f"group {challenger.group} has no trained model for {name_of(partition.place)}"
                )
            learnt = new.labels_seen or theirs[0].labels_seen
            plan = f"take group {challenger.group}'s models, which have learnt {learnt:,} labels"
            ahead = positions(partition.place, partition.progress).items()
            if (behind := sum(at - reached.get(one, at) for one, at in ahead)) > _FAR_BEHIND:
                plan += f" and are {behind:,} messages behind"
            # The waiting records go along, for what the challenger's learner derived from them.
            parts, options = without_scores(new.export(everything=True).changed), _brought(new, partition)
            restore = uploaded(client, partition, parts, plan, f"group {challenger.group}", options)
            kept = {name: one for name, one in unused.items() if name not in (*options, "task")}
            restore.remarks += option_changes(partition.options, kept, "stays, though the challenger has")
            yield restore


def _brought(new: Partition, old: PartitionState) -> dict[str, Any]:
    """The models were compared as they read and learnt the records, so those options come with them."""
    flat, regressed = new.options.flat(), old.options["task"] == "regress"
    if new.options.settings.regresses != regressed and old.options["task"] != "auto":
        raise UserError(
            "one of the two groups predicts classes and the other numbers: save the challenger's models with"
            " `awoe inspect --save FILE`, stop this group, and run `awoe reset --from FILE`"
        )
    names = [name for name in (*SETTING_NAMES, *FIELD_NAMES) if name != "task"]
    brought = {name: flat[name] for name in names if flat[name] != old.options[name]}
    Options.of(old.options | brought)  # This refuses options that do not go with the group's own.
    return brought


def _regrouped(theirs: dict[int, Partition], own: list[PartitionState], group: str) -> dict[int, Partition]:
    """Returns the challenger's models under the group's --model-per. A lone model seeds all the others."""
    first, wanted = next(iter(theirs.values())), own[0].options["model_per"]
    if (model_per := first.options.model_per) == wanted:
        return theirs
    if model_per == "key" or len(theirs) > 1:
        raise UserError(
            f"group {group} has a model for each {model_per}, and this one for each {wanted}:"
            f" start a challenger with --model-per {wanted}"
        )
    given, seed = {"model_per": wanted}, first.stream.saved(single=True)
    new = {one.place[1]: Partition(*one.place, given, seed) for one in own}
    if wanted == "partition":
        split_waiting(first, new)
    elif wanted == "topic":
        merge_waiting(theirs, new[0])
    return new
