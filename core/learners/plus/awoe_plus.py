"""`awoe-plus` runs its features and experts beside trees, of which half are AWOE's and half are bagged."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Floats, Sizes, State, array, part
from awoe.core.config.settings import Settings
from awoe.core.features.entity_store import EntityStore
from awoe.core.features.inputs import InputVector
from awoe.core.features.stage import Stage
from awoe.core.features.text import TextTerms
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation
from awoe.core.learners.awoe import Awoe
from awoe.core.learners.bagging import Bag
from awoe.core.learners.plus import registry
from awoe.core.learners.plus.expert import Expert, ExpertOutputs
from awoe.core.learners.workspace import Workspaces

FAST_RATE = 0.2  # The fast vote follows each tree's error on about the last five records.
ERROR_FLOOR = 0.01
NEW_TREE_ERROR = 0.5
NEW_TREE_RECORDS = 10  # These are imagined at that error, so that a lucky start earns no weight.


class AwoePlus(Awoe):
    inputs: InputVector
    entity_store: EntityStore
    text_terms: TextTerms
    bag: Bag = part(Bag, "bag")
    fast_errors: Floats = array(np.float64, "trees", fill=NEW_TREE_ERROR, saved="fast_errors")
    fast_weights: Floats = array(np.float64, "tree_lanes", saved="fast_weights")
    # These are equation 6's, or 0 for a bagged tree.
    awoe_weights: Floats = array(np.float64, "tree_lanes", saved="awoe_weights")
    expert_outputs: ExpertOutputs = part(ExpertOutputs)
    room_checks: Calls = part(Calls)
    readers: Calls = part(Calls)
    predictors: Calls = part(Calls)
    recallers: Calls = part(Calls)
    arrivers: Calls = part(Calls)
    learners: Calls = part(Calls)

    def __init__(self, settings: Settings) -> None:
        bagged = (settings.members + 1) // 2
        super().__init__(replace(settings, members=max(settings.members - bagged, 1)), other_trees=bagged)
        self.bag = Bag(settings, first_tree=self.members + 1, trees=bagged)
        self.expert_outputs, self.inputs, self.entity_store = (
            ExpertOutputs(),
            InputVector(self.row),
            EntityStore(self.row),
        )
        self.text_terms = TextTerms(self.row, self.entity_store)
        self.by_name: dict[str, Stage] = {}
        for name, build in (registry.FEATURES | registry.EXPERTS).items():
            self.by_name[name] = build(self)
        self._experts = [stage for stage in self.by_name.values() if isinstance(stage, Expert)]
        self.room_checks, self.readers, self.predictors, self.recallers, self.arrivers, self.learners = (
            Calls(self.by_name.values(), method)
            for method in ("has_room", "read", "predict", "recall", "arrive", "learn")
        )

    def parts(self) -> Iterator[tuple[str, State]]:
        yield from super().parts()
        yield from ((f"experts.{name}", stage) for name, stage in self.by_name.items())

    def experts(self) -> dict[str, float]:
        return {name: share for expert in self._experts for name, share in expert.shares().items()}

    def equip(self, workspaces: Workspaces) -> None:
        for expert in self._experts:
            expert.equip(workspaces)

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        super().price(bytes_with)
        for stage in self.by_name.values():
            stage.price(bytes_with)

    def allow(self, max_bytes: int) -> None:
        super().allow(max_bytes)
        for stage in self.by_name.values():
            stage.allow(max_bytes)

    def forget(self, kept: Kept) -> None:
        super().forget(kept)
        self.inputs.plan()

    def take_over(self, translation: Translation, spare_bytes: int) -> None:
        for name, stage in self.by_name.items():
            stage.take_over(translation.old.by_name[name], translation, spare_bytes)

    def translate_cached(self, cached_features: CachedFeatures, translation: Translation) -> CachedFeatures:
        reader, old = CachedReader(cached_features), translation.old.by_name
        parts = [
            stage.translate_cached(old[name], reader, translation) for name, stage in self.by_name.items()
        ]
        cells, is_used = CachedFeatures.joined(list(filter(None, parts)))
        return CachedFeatures(cells, is_used & cached_features.is_used.any(axis=1, keepdims=True))

    @inlined
    def has_room(self) -> bool:
        return self.forest.has_room() and self.room_checks.run() == len(self.room_checks.addresses)

    @inlined
    def read(self) -> None:
        self.forest.vote()
        self.readers.run()

    @inlined
    def predict(self) -> None:
        self.predictors.run()

    @inlined
    def recall(self) -> None:
        if self.recallers.run():
            self.predictors.run()

    @inlined
    def arrive(self) -> None:
        self.arrivers.run()

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.learners.run()
        for tree in range(self.forest.trees):
            miss = 1 - self.forest.votes[label, tree]
            self.fast_errors[tree] += FAST_RATE * (miss * miss + ERROR_FLOOR - self.fast_errors[tree])
        self.score_and_train(label)
        if self.buffered == self.buffer_size or has_drifted:
            self.promote_online()
            self.fast_errors[self.online] = NEW_TREE_ERROR
        for tree in range(self.started):
            self.awoe_weights[tree] = self.weights[tree]
        replaced = self.bag.learn(self.forest, label)
        if replaced >= 0:
            self.errors.forget(replaced)
            self.fast_errors[replaced] = NEW_TREE_ERROR
        for tree in range(self.forest.trees):
            error_sum = self.errors.sums[tree] + NEW_TREE_ERROR * NEW_TREE_RECORDS
            slow = 1 / (error_sum / (self.errors.ages[tree] + NEW_TREE_RECORDS) + ERROR_FLOOR)
            self.weights[tree] = (slow * slow) * (slow * slow)
            self.fast_weights[tree] = 1 / (self.fast_errors[tree] * self.fast_errors[tree])
