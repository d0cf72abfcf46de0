"""A promotion is a restore whose models are another group's, with the options that they depend on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from awoe.core.config.options import FIELD_NAMES, SETTING_NAMES, Options
from awoe.core.errors import UserError
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, option_changes
from awoe.pipeline.control.restore import PartitionRestore, PartitionState, uploaded
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition, without_scores
from awoe.pipeline.recovery.models import read_with_progress
from awoe.pipeline.recovery.positions import positions
from awoe.pipeline.recovery.regrouping import merge_waiting, split_waiting
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.topic import StateTopic

_FAR = 1_000  # This counts messages.


def from_group(
    client: GroupClient, partitions: list[PartitionState], challenger: StateTopic
) -> Iterator[PartitionRestore]:
    served = [place for place, one in challenger.served().items() if one.progress()]
    for topic, group in groupby(partitions, lambda one: one.place[0]):
        own = list(group)
        read = (read_with_progress(challenger, place) for place in served if place[0] == topic)
        found = list(filter(None, read))
        theirs = {one.place[1]: one for one, _ in found}
        reached = {one.place: progress for one, progress in found}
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
            source = new if models is theirs else next(iter(theirs.values()))
            learnt, offsets = source.labels_seen, _offsets(partition, source.place, reached[source.place])
            plan = f"take group {challenger.group}'s models, which have learnt {learnt:,} labels"
            lead = sum(offsets.values()) - sum(positions(partition.place, partition.progress).values())
            if lead > _FAR:
                plan += f", once the group has taken {lead:,} more messages"
            elif lead < -_FAR:
                plan += f" and will first learn from the {-lead:,} messages that they lack"
            # The waiting records go along, for what the challenger's learner derived from them.
            parts, options = without_scores(new.export(everything=True).changed), _brought(new, partition)
            restore = uploaded(client, partition, parts, plan, f"group {challenger.group}", options)
            kept = {name: one for name, one in unused.items() if name not in (*options, "task")}
            restore.remarks += option_changes(partition.options, kept, "stays, though the challenger has")
            yield replace(restore, offsets=offsets)


def _offsets(own: PartitionState, place: Place, theirs: Progress) -> dict[Place, int]:
    """Returns the challenger's offsets in what the group reads, and the group's where it has none."""
    ours, reached = own.progress, positions(place, theirs)
    # A topic that was made anew has other offsets under the same name.
    is_same = {place[0]: ours.topic_id == theirs.topic_id}
    if ours.labels and theirs.labels:
        is_same[ours.labels.topic] = ours.labels.topic_id == theirs.labels.topic_id
    return {
        one: reached.get(one, offset) if is_same.get(one[0]) else offset
        for one, offset in positions(own.place, ours).items()
    }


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
    if wanted == "topic":
        merge_waiting(theirs, new[0])
    else:
        split_waiting(first, new)
    return new
