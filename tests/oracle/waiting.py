"""Records that wait, as objects in dicts."""

from dataclasses import dataclass
from itertools import compress
from math import ceil, exp, log
from typing import Any

import numpy as np

from awoe.core.features.translation import CachedFeatures
from tests.oracle.timer import Timer


@dataclass(eq=False)
class Wait:
    model: Any
    values: list
    cached_features: list
    published: int
    outputs: list
    id: str | None
    message: Any
    label: int | None = None
    number: int = 0
    stamp: Any = None
    share: float = 1.0
    is_presumed: bool = False
    is_learnt: bool = False

    @property
    def size(self):
        return (
            320
            + 8 * len(self.values + self.cached_features + self.outputs)
            + len(self.id or "")
            + len(self.message.key or b"")
        )

    @property
    def rank(self):
        """It is SplitMix64's output for the record's number."""
        bits = (self.number + 1) * 0x9E3779B97F4A7C15 % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = (bits ^ bits >> shift) * factor % 2**64
        return (bits >> 11) / 2**53


class Recent:
    """It holds values by id, each until so many later ones have been put."""

    def __init__(self, most):
        self._most, self.count, self._held = most, 0, {}

    def get(self, id_, otherwise=None):
        value, number = self._held.get(id_, (otherwise, self.count))
        return value if self.count - number < self._most else otherwise

    def put(self, id_, value):
        self.count += 1
        self._held[id_] = value, self.count

    def pop(self, id_):
        value = self.get(id_)
        self._held.pop(id_, None)
        return value


class Waiting:
    def __init__(self, options):
        self._most = options.limits.waiting_records
        self.timer = Timer(options.label_timeout) if options.label_timeout else None
        self.queue, self.by_id, self.suspected_labels = [], {}, 0
        self.endings, self.early = Recent(self._most), Recent(self._most)
        self.added, self.share, self._delays, self._dropping_until, self._review_at = 0, 1.0, [], 0, 0

    def add(self, wait):
        wait.number, self.added = self.added, self.added + 1
        wait.stamp = self.timer and self.timer.stamp(wait.message.timestamp)
        self.queue.append(wait)
        if wait.id is not None:
            self.by_id[wait.id] = wait

    def remove(self, wait, ending="too_late"):
        self.close(wait, ending)
        self.queue.remove(wait)

    def close(self, wait, ending):
        if self.by_id.get(wait.id) is wait:
            del self.by_id[wait.id]
            self.endings.put(wait.id, ending)

    def close_with_label(self, wait):
        self._delays.append((self.added - wait.number, 1 / wait.share))
        if wait.share < self.share and not self._review_at:
            self._review_at = self.added
        self.suspected_labels = 0
        self.close(wait, "repeated")

    def pop_expired(self):
        while self.timer and self.queue and self.timer.has_expired(self.queue[0].stamp):
            self.remove(wait := self.queue[0])
            yield wait

    def forget_overflow(self, room_bytes):
        before = len(self.queue)
        if before > self._most or sum(wait.size for wait in self.queue) > room_bytes:
            young = 2 * self._longest_delay()
            ages = {wait: max((self.added - wait.number) / young, 1) if young else 1 for wait in self.queue}
            kept = sorted(self.queue, key=lambda wait: wait.rank * ages[wait])
            most, most_bytes = (limit - limit // 16 for limit in (self._most, room_bytes))
            while len(kept) > most or sum(wait.size for wait in kept) > most_bytes:
                last = kept.pop()
            for wait in list(self.queue):
                wait.share = min(wait.share, last.rank * ages[last] / ages[wait])
                if wait not in kept:
                    self.remove(wait)
            self._dropping_until, self._review_at = self.added + max(len(kept), 256, young), self.added
        if 0 < self._review_at <= self.added:
            young = [wait for wait in self.queue if self.added - wait.number <= self._longest_delay()]
            self.share = young[0].share if young else 1.0
            is_dropping = self.added < self._dropping_until
            self._review_at = self.added + 256 if is_dropping or self.share < 1 else 0
        return before - len(self.queue)

    def _longest_delay(self):
        left = 0.999 * sum(weight for _, weight in self._delays)
        for delay, weight in sorted(self._delays):
            if (left := left - weight) <= 0:
                return ceil(exp((int(6 * log(delay)) + 1) / 6))
        return 0

    def prune(self, model, translation):
        codes = {old: new for old, new in enumerate(translation.classes.tolist()) if new >= 0} | {None: None}
        own = [wait for wait in self.queue if wait.model is model]
        lost = [wait for wait in own if wait.label not in codes]
        for wait in lost:
            self.remove(wait)
        for wait in own:
            wait.values = list(compress(wait.values, translation.columns >= 0))
            cached_features, is_used = translation.cached_features(
                CachedFeatures.whole(np.array([wait.cached_features]))
            )
            wait.cached_features = cached_features[is_used].tolist()
            wait.label, wait.published = codes.get(wait.label), codes.get(wait.published, -1)
            wait.outputs = list(compress(wait.outputs, translation.classes >= 0)) * (wait.published >= 0)
        return len(lost)

    def forget_model(self, model):
        waits = [wait for wait in self.queue if wait.model is model]
        for wait in waits:
            self.remove(wait)
        return len(waits)
