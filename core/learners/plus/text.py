"""The text expert is a softmax regression over a record's words and other fields. It amends the blend.

The published log odds are `1 - doubt` times the blend's plus `weight` times its own. Both start at 0, and
are learnt by online Newton steps from what was said when the record was predicted. The words are evidence
that the blend lacks, so the two need not be equal. But doubt grows only with the weight, so useless words
leave the blend as it is.
"""

from typing import Any, Self

import numpy as np

from awoe.core.checks import require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, load, store
from awoe.core.compiled.maths import TINY, log, softmax
from awoe.core.compiled.state import Floats, Sizes, array, integer, link, part, real, scratch
from awoe.core.features.inputs import InputVector
from awoe.core.features.marks import cache_marked, marked, next_marked, read_marked
from awoe.core.features.text import TextTerms
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation, within
from awoe.core.learners.plus.blend import LEAST_PROBABILITY, RANKED_CLASSES
from awoe.core.learners.plus.expert import Expert
from awoe.core.learners.sparse_linear import SparseLinear

LABEL, BLEND, OWN = SAID = range(3)
RETENTION = 1 - 5e-4  # This share of the past curvature is kept.
LEAST_CURVATURE = 10.0
MOST_WEIGHT = 2.0


class TextExpert(Expert):
    inputs: InputVector = link(InputVector)
    terms: TextTerms = link(TextTerms)
    linear: SparseLinear = part(SparseLinear, "linear")
    weight: float = real("weight")
    doubt: float = real("doubt")
    curvature: Floats = array(np.float64, 3, saved="curvature")  # It is by doubt, by both and by weight.

    scores: Floats = scratch(np.float64, "classes")
    logs: Floats = scratch(np.float64, "classes")
    chances: Floats = scratch(np.float64, "classes")
    ranked: int = integer(saved=False)
    said: Floats = scratch(np.float64, RANKED_CLASSES, len(SAID))
    ranked_chances: Floats = scratch(np.float64, RANKED_CLASSES)

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self.inputs, self.terms = learner.inputs, learner.text_terms
        self.linear = SparseLinear(self.terms)

    def shares(self) -> dict[str, float]:
        return {"text": self.weight} if self.terms.texts else {}

    def lengths(self, schema: Sizes) -> Sizes:
        return {"cached_features": (1 + RANKED_CLASSES * len(SAID)) * (self.terms.texts > 0)}

    def allow(self, max_bytes: int) -> None:
        self.linear.max_bytes = max_bytes

    def make_room(self, spare_bytes: int) -> Sizes:
        self.linear.make_room_for(self.inputs.classes, spare_bytes)
        return {}

    def free(self, kept: Kept) -> None:
        self.linear.keep_outputs(kept["classes"])
        if not kept["texts"].any():
            self.weight = self.doubt = self.curvature[:] = 0

    def check(self) -> None:
        require(self.linear.outputs <= self.row.classes, "its terms have weights for an unknown class")

    def check_cached(self, reader: CachedReader) -> None:
        ranked = within(read_marked(reader), RANKED_CLASSES if self.terms.texts else 0)
        labels = reader.next_several(len(SAID) * ranked, len(SAID) * RANKED_CLASSES)[:, LABEL :: len(SAID)]
        within(labels[~np.isnan(labels)].astype(np.int64), self.row.classes - 1)

    def translate_cached(
        self, old: Self, reader: CachedReader, translation: Translation
    ) -> CachedFeatures | None:
        """What an expert said that knew more than this one cannot weigh it."""
        said = reader.next_several(len(SAID) * read_marked(reader), len(SAID) * RANKED_CLASSES)
        if not self.terms.texts:
            return None
        labels = translation.classes[np.nan_to_num(said[:, LABEL :: len(SAID)], nan=-1).astype(int)]
        said[:, LABEL :: len(SAID)] = labels
        is_own = (labels >= 0) & (self.linear.labels >= old.linear.labels)
        counts = marked(is_own.sum(axis=1))
        return CachedFeatures.joined([counts, CachedFeatures(said, is_own.repeat(len(SAID), axis=1))])

    @kernel
    def has_room(self) -> bool:
        return self.linear.has_room(self.inputs.classes)

    @kernel
    def read(self) -> None:
        if self.terms.texts:
            self.linear.score(self.scores)
            self.ranked = next_marked(self.row) if self.row.is_late else 0
            for each in range(self.ranked):
                for what in range(OWN + 1):
                    self.said[each, what] = self.row.next_cached()

    @inlined
    def _keep_likeliest(self, classes: int) -> None:
        self.ranked = min(classes, RANKED_CLASSES)
        for each in range(self.ranked):
            best = 0
            for label in range(1, classes):
                best = label if self.chances[label] > self.chances[best] else best
            self.said[each, LABEL], self.chances[best] = best, -1
            self.said[each, BLEND], self.said[each, OWN] = self.logs[best], self.scores[best]

    @kernel
    def predict(self) -> None:
        """A class that is on trial keeps what the blend gave it."""
        row, classes, whole = self.row, self.inputs.classes, 0.0
        if row.is_late or not self.terms.texts:
            return
        for at in range(0, classes, WIDTH):
            store(log(load(row.support, at) + TINY), self.logs, at)
        for label in range(classes):
            whole += row.support[label]
            self.chances[label] = (1 - self.doubt) * self.logs[label] + self.weight * self.scores[label]
        softmax(self.chances, classes)
        for label in range(classes if self.weight else 0):
            row.support[label] = whole * self.chances[label] + LEAST_PROBABILITY
        self._keep_likeliest(classes)

    @kernel
    def arrive(self) -> None:
        if self.terms.texts and self.row.will_wait:
            cache_marked(self.row, self.ranked)
            for each in range(self.ranked):
                for what in range(OWN + 1):
                    self.row.cache_feature(self.said[each, what])

    @inlined
    def _learn_weights(self) -> None:
        """Works among the ranked classes, if the label is one of them."""
        said, chances, curvature, found = self.said, self.ranked_chances, self.curvature, -1
        for each in range(self.ranked):
            chances[each] = (1 - self.doubt) * said[each, BLEND] + self.weight * said[each, OWN]
            found = each if said[each, LABEL] == self.row.label else found
        if found < 0:
            return
        softmax(chances, self.ranked)
        blend = own = 0.0
        for each in range(self.ranked):
            blend, own = blend + chances[each] * said[each, BLEND], own + chances[each] * said[each, OWN]
        for at in range(len(curvature)):
            curvature[at] *= RETENTION
        for each in range(self.ranked):
            by_blend, by_own = said[each, BLEND] - blend, said[each, OWN] - own
            curvature[0] += chances[each] * by_blend * by_blend
            curvature[1] += chances[each] * by_blend * by_own
            curvature[2] += chances[each] * by_own * by_own
        by_blend, by_own = said[found, BLEND] - blend, said[found, OWN] - own
        first, both, second = curvature[0] + LEAST_CURVATURE, curvature[1], curvature[2] + LEAST_CURVATURE
        determinant = first * second - both * both
        weight = self.weight + (first * by_own - both * by_blend) / determinant
        doubt = self.doubt - (second * by_blend - both * by_own) / determinant
        self.weight = min(max(weight, 0.0), MOST_WEIGHT)
        self.doubt = min(max(doubt, 0.0), 2 * self.weight, 1.0)

    @kernel
    def learn(self) -> None:
        if not (self.terms.texts and self.inputs.can_teach()):
            return
        self._learn_weights()
        softmax(self.scores, self.inputs.classes)
        for label in range(self.inputs.classes):
            self.scores[label] = (label == self.row.label) - self.scores[label]
        self.linear.step(self.scores)

    @kernel
    def weigh_words(self) -> None:
        """Follows a prediction. The effects are on the predicted class's log odds, to first order."""
        row, rest = self.row, TINY
        for label in range(row.classes):
            rest += row.outputs[label] * (label != row.prediction)
        for label in range(row.classes):
            self.chances[label] = self.weight * (1 if label == row.prediction else -row.outputs[label] / rest)
        self.linear.weigh_words(self.chances)
