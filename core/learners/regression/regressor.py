"""The regressor runs its stages in this order, and saved models hold these names."""

from collections.abc import Callable, Iterator

import numpy as np

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Sizes, State, link, part
from awoe.core.config.settings import Settings
from awoe.core.features.clock import Clock
from awoe.core.features.entity_store import EntityStore
from awoe.core.features.history import History
from awoe.core.features.inputs import InputVector
from awoe.core.features.repeats import Repeats
from awoe.core.features.stage import Stage
from awoe.core.features.text import TextTerms
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation
from awoe.core.learners.base import Learner
from awoe.core.learners.regression.blend import NumberBlend
from awoe.core.learners.regression.censoring import Censoring
from awoe.core.learners.regression.groups import Groups
from awoe.core.learners.regression.intervals import Intervals
from awoe.core.learners.regression.label_stats import LabelStats
from awoe.core.learners.regression.linear import LinearModels
from awoe.core.learners.regression.refit import NumberRefit
from awoe.core.learners.regression.words import WordCorrection
from awoe.core.learners.workspace import Workspaces


class Regressor(Learner):
    follows_classifier = True  # It can take over the features that the two share.
    inputs: InputVector
    entity_store: EntityStore
    text_terms: TextTerms
    stats: LabelStats = link(LabelStats)
    room_checks: Calls = part(Calls)
    readers: Calls = part(Calls)
    predictors: Calls = part(Calls)
    arrivers: Calls = part(Calls)
    learners: Calls = part(Calls)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.inputs, self.entity_store = inputs, store = InputVector(self.row), EntityStore(self.row)
        # These are the classifier's too, under the same names. Here they are told no labels.
        shared: dict[str, Stage] = {"inputs": inputs, "clock": (clock := Clock(inputs))}
        shared |= {"repeats": Repeats(inputs), "ledger": store, "history": History(inputs, store)}
        shared["text_terms"] = self.text_terms = TextTerms(self.row, store)
        self.stats = LabelStats(inputs)
        groups = Groups(self.stats, store, clock)
        self._refit = NumberRefit(self.stats, store, lambda: self._blend.tree_efforts())
        self.linear = LinearModels(groups, self._refit)
        self._blend = NumberBlend(self.linear, words := WordCorrection(self.linear, self.text_terms))
        own: dict[str, Stage] = {"label_stats": self.stats, "groups": groups, "number_refit": self._refit}
        own |= {
            "linear_models": self.linear,
            "words": words,
            "number_blend": self._blend,
            "censoring": (censoring := Censoring(self._blend)),
            "intervals": Intervals(censoring),
        }
        self.by_name = shared | own
        self.room_checks, self.readers, self.predictors, self.arrivers = (
            Calls(self.by_name.values(), method) for method in ("has_room", "read", "predict", "arrive")
        )
        self.learners = Calls(own.values(), "learn")

    def parts(self) -> Iterator[tuple[str, State]]:
        yield from super().parts()
        yield from ((f"stages.{name}", stage) for name, stage in self.by_name.items())

    def experts(self) -> dict[str, float]:
        return self._blend.weights()

    def equip(self, workspaces: Workspaces) -> None:
        self._refit.equip(workspaces)

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        for stage in self.by_name.values():
            stage.price(bytes_with)

    def allow(self, max_bytes: int) -> None:
        for stage in self.by_name.values():
            stage.allow(max_bytes)

    def forget(self, kept: Kept) -> None:
        super().forget(kept)
        self.inputs.plan()

    def take_over(self, translation: Translation, spare_bytes: int) -> None:
        old = translation.old
        if not (old.inputs.records or old.row.columns):
            return
        if not (isinstance(old, Regressor) or old.row.classes or self.inputs.count):
            self._copy_inputs_of(old)
        for name, stage in self.by_name.items():
            if name in old.by_name:
                stage.take_over(old.by_name[name], translation, spare_bytes)

    def _copy_inputs_of(self, classifier: "Regressor") -> None:
        """A classifier that has had no label has derived just what this would have, in the same order."""
        for name in ("inputs", "clock", "repeats", "history"):
            theirs = classifier.by_name[name].views({})
            for key, view in self.by_name[name].views({}).items():
                corner = tuple(map(slice, map(min, view.shape, theirs[key].shape)))
                view[corner] = theirs[key][corner]

    def translate_cached(self, cached_features: CachedFeatures, translation: Translation) -> CachedFeatures:
        """A classifier's other stages read theirs only to get past them, and this one's own find NaN."""
        old, reader = translation.old, CachedReader(cached_features)
        same = Translation(
            old, old, *(np.append(np.arange(one), -1) for one in (old.row.columns, old.row.classes))
        )
        found = {}
        for name, stage in old.by_name.items():
            own, how = (self.by_name[name], translation) if name in self.by_name else (stage, same)
            found[name] = own.translate_cached(stage, reader, how)
        nothing = CachedReader(CachedFeatures.whole(cached_features.cells[:, :0]))
        parts = [
            found[name] if name in found else stage.translate_cached(stage, nothing, translation)
            for name, stage in self.by_name.items()
        ]
        cells, is_used = CachedFeatures.joined(list(filter(None, parts)))
        return CachedFeatures(cells, is_used & cached_features.is_used.any(axis=1, keepdims=True))

    @inlined
    def has_room(self) -> bool:
        return self.room_checks.run() == len(self.room_checks.addresses)

    @inlined
    def read(self) -> None:
        self.readers.run()

    @inlined
    def predict(self) -> None:
        self.predictors.run()

    @inlined
    def recall(self) -> None:
        self.predictors.run()

    @inlined
    def arrive(self) -> None:
        self.arrivers.run()

    @inlined
    def learn(self, label: int, has_drifted: bool) -> None:
        """The label is `row.target`, since no class's code stands for a number."""
        self.learners.run()
