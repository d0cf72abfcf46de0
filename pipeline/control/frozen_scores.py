"""Checkpoints are tried on the group's latest labels, without learning them.

A frozen model may do far worse than it did while it learnt, so these scores say more than those that were
stored with it. A label may come weeks after its record, so the records are searched for in the input.
"""

import heapq
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain, compress

import numpy as np
from confluent_kafka import Message

from awoe.core.records.batch import LABEL, RECORD, SHARED_LABEL
from awoe.core.scores.numbers import NumberSums
from awoe.core.stream.outcome import Outcome
from awoe.core.tasks.classification import ScoredClasses
from awoe.core.tasks.regression import ScoredNumbers
from awoe.pipeline.control import chunks
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.restore import PartitionState
from awoe.pipeline.kafka.offsets import offset_range
from awoe.pipeline.kafka.reading import Place, offset_of, place_of, read_range
from awoe.pipeline.partition.inputs import Decoder
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.messages import labels_of, records_of
from awoe.pipeline.recovery.positions import positions

TRIAL_MESSAGES = 2_000
SEARCHED_MESSAGES = 2_000_000
_SEARCH_STEP = 50_000


def frozen_scores(client: GroupClient, partition: PartitionState) -> Iterator[tuple[int, dict[str, float]]]:
    """Yields the time and the scores of each trained checkpoint that has not seen all the latest labels."""
    if not (checkpoints := [one for one in partition.checkpoints if one.labels_seen]):
        return
    store = client.checkpoint_topic("Read")
    place, label_topic, trial = partition.place, partition.progress.label_topic, None
    for checkpoint in reversed(checkpoints):
        parts = chunks.load(store, place, checkpoint.location)
        frozen = Partition.from_checkpoint(place, parts, {})
        trial = trial or _Trial(client, partition, frozen.decoder)
        if trial.labels or trial.records:  # These are not fed in their real order, so none may time out.
            frozen = Partition.from_checkpoint(place, parts, {"label_timeout": None, "default_label": None})
        frozen.stream.is_paused = True
        seen = positions(place, checkpoint.progress)
        inputs, labels, seen_inputs = (
            [one for one in latest if (offset_of(one) < seen.get(place_of(one), 0)) == is_seen]
            for latest, is_seen in ((trial.inputs, False), (trial.labels, False), (trial.inputs, True))
        )
        earlier = trial.records + trial.unlabelled_among(seen_inputs)
        batches = [*records_of(earlier + inputs, frozen.decoder), labels_of(labels, frozen.decoder)]
        outcome = frozen.take(list(filter(len, batches)), label_topic).outcome
        if outcome.scored:
            yield checkpoint.time, _scores_of(outcome, "log_loss" in checkpoint.scores)


def _scores_of(outcome: Outcome, has_log_loss: bool) -> dict[str, float]:
    if numbers := [one for one in outcome.scored if isinstance(one, ScoredNumbers)]:
        found = reduce(NumberSums.joined, (NumberSums.of(*one[:4]) for one in numbers)).scores()
        scores = {"frozen_mae": found.mae, "frozen_coverage": found.coverage}
    else:
        losses = np.concatenate([one.losses for one in outcome.scored if isinstance(one, ScoredClasses)])
        scores = {"frozen_accuracy": outcome.counts["correct"] / outcome.counts["scored"]}
        if has_log_loss and len(losses := losses[~np.isnan(losses)]):
            scores["frozen_log_loss"] = losses.mean()
    return {name: float(score) for name, score in scores.items() if not np.isnan(score)}


class _Trial:
    """A trial has the latest messages of input and labels, and the earlier records that they label."""

    def __init__(self, client: GroupClient, partition: PartitionState, decoder: Decoder) -> None:
        self._client, self._decoder = client, decoder
        ends = positions(partition.place, partition.progress)
        own = {place: end for place, end in ends.items() if place[0] == partition.place[0]}
        self.inputs = self._latest(own)
        self.labels = self._latest({place: end for place, end in ends.items() if place not in own})
        self._ids = {id_ for _, id_, kind in self._decoded(self.inputs) if kind == LABEL}
        if self.labels:
            labels = labels_of(self.labels, decoder)
            self._ids.update(map(str, compress(labels.ids or (), labels.all_kinds() == SHARED_LABEL)))
        for one in reversed(self.inputs):
            own[place_of(one)] = offset_of(one)
        self.records = self._search(own)

    def unlabelled_among(self, messages: list[Message]) -> list[Message]:
        """Returns the records whose labels are among the latest."""
        return [one for one, id_, kind in self._decoded(messages) if kind == RECORD and id_ in self._ids]

    def _search(self, ends: dict[Place, int]) -> list[Message]:
        """Reads backwards until it has a record for half of the labels, or has read its limit."""
        found, wanted = list[Message](), len(self._ids) // 2 - len(self.unlabelled_among(self.inputs))
        step = max(_SEARCH_STEP // len(ends), TRIAL_MESSAGES)
        for back in range(0, SEARCHED_MESSAGES // len(ends), step):
            if len(found) >= wanted:
                break
            if not (messages := list(self._read({place: end - back for place, end in ends.items()}, step))):
                break
            found[:0] = self.unlabelled_among(messages)
        return found

    def _decoded(self, messages: list[Message]) -> Iterator[tuple[Message, str, int]]:
        """Yields each message with its id and its kind. A record that holds its label is left out."""
        batches = records_of(messages, self._decoder) if messages else ()
        rows = chain.from_iterable(
            zip(one.ids or [None] * len(one), one.all_kinds().tolist(), one.labels, strict=True)
            for one in batches
        )
        for message, (id_, kind, label) in zip(messages, rows, strict=True):
            if id_ is not None and (kind != RECORD or label is None):
                yield message, str(id_), kind

    def _latest(self, ends: dict[Place, int]) -> list[Message]:
        return list(self._read(ends, TRIAL_MESSAGES))[-TRIAL_MESSAGES:]

    def _read(self, ends: dict[Place, int], count: int) -> Iterable[Message]:
        """Reads so many offsets before each partition's end, and merges them by timestamp."""
        cluster, group, tails = self._client.cluster, self._client.job.group, []
        for place, end in ends.items():
            start = max(end - count, offset_range(cluster, *place)[0])
            tails.append([*chain(*read_range(cluster, group, place, start, end))])
        return heapq.merge(*tails, key=lambda one: one.timestamp()[1])
