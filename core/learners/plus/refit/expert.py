"""The refit is the expert that predicts classes with boosted trees, and it has an output for each view."""

from typing import Any

import numpy as np

from awoe.core.checks import Index, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, load, store
from awoe.core.compiled.maths import log, log_of, scramble, softmax
from awoe.core.compiled.state import Floats, link, part, scratch
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.plus.logistic import PLAIN, RICH, Logistic
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, OWN_FIELDS, Booster
from awoe.core.learners.plus.refit.log_loss import LogLoss
from awoe.core.learners.plus.refit.trees import Trees
from awoe.core.learners.workspace import Workspaces

NAMES = "trees on the fields", "trees on all inputs"
FIRST_WEIGHT = 0.1
FIRST_CAPACITY = 0.5
RESTING_SHARE = 1 / 8  # A view that the blend does not need predicts only this share of the records.
RARE_SHARE = 0.02  # So few records would hold too little of a rarer class for the view to show its worth.
LEAST_KEPT_SHARE, KEPT_PER_MISS = 0.05, 16
# A view gets the full effort if it has this weight, and the trees save these shares of the loss and mistakes.
FULL_WEIGHT, FULL_GAIN, FULL_MENDING = 0.25, 0.01, 0.05
BUSY_STACK, IDLE_STACK = 0.4, 0.55  # The effort falls to nothing as the stack's weight rises between these.
YOUTH = 10_000  # Trees need many labels to show what they can earn, so until then they need not earn.
LABELS_PER_RARER = 4  # Only so many count for each label that is not of the commonest class.
LEAST_CHANCE = 1e-12


class Refit(Expert):
    """The window keeps few of the rows that are easy to predict, and each weighs the more for it.

    So it reaches far back for a rare class.
    """

    inputs: InputVector = link(InputVector)
    logistic: Logistic = link(Logistic)
    booster: Booster = part(Booster, "")
    scores: Floats = scratch(np.float64, "classes")

    def __init__(self, learner: Any) -> None:
        super().__init__(
            learner, *(ExpertOutput(name, FIRST_WEIGHT, False, is_costly=True) for name in NAMES)
        )
        self.inputs, self.logistic, self._by_name = (
            learner.inputs,
            learner.by_name["logistic"],
            learner.by_name,
        )
        self.booster = Booster(learner.inputs, learner.entity_store, LogLoss(), self._efforts)
        self.booster.capacities[:] = FIRST_CAPACITY

    def _efforts(self) -> list[float]:
        blend = self._by_name["blend"]
        (gain, mending), weights = blend.costly_gains(), blend.shares()
        earned = min(gain / FULL_GAIN, 1)
        if self.inputs.classes > 2:  # One of two is often too rare to be predicted, however well ranked.
            earned = min(earned, mending / FULL_MENDING)
        rarer = int(self.inputs.class_sightings.sum() - self.inputs.class_sightings.max(initial=0))
        age = min(self.booster.labels, LABELS_PER_RARER * rarer)
        # Where a text's words overrule the blend, young trees have little to earn.
        youth = YOUTH / max(age, YOUTH) * (1 - self._by_name["text"].doubt)
        most = (IDLE_STACK - weights["stack"]) / (IDLE_STACK - BUSY_STACK)
        return [max(min(earned * min(weights[name] / FULL_WEIGHT, 1), most), youth * youth) for name in NAMES]

    def equip(self, workspaces: Workspaces) -> None:
        self.booster.equip(workspaces)

    def allow(self, max_bytes: int) -> None:
        self.booster.allow(max_bytes)

    def check(self) -> None:
        require(
            Index(self.row.classes).covers(self.booster.window.targets)
            and all(trees.outputs <= self.row.classes for trees in self.booster.all_trees),
            "its boosted trees have an unknown class",
        )

    def free(self, kept: Kept) -> None:
        window, codes = self.booster.window, kept.codes("classes")
        places = window.latest(window.held)
        targets = window.targets[places].astype(np.int64)
        if (codes[targets] != targets).any():
            window.targets[places] = codes[targets]
            window.keep_rows(places[codes[targets] >= 0])
        if not kept["classes"][: max(2, *(trees.outputs for trees in self.booster.all_trees))].all():
            self.booster.start_over()
            for trees in self.booster.all_trees:
                _keep_outputs(trees, np.flatnonzero(kept["classes"][: max(trees.outputs, 2)]))

    @kernel
    def has_room(self) -> bool:
        return self.booster.has_room()

    @inlined
    def _to_chances(self, outputs: int) -> int:
        """Turns `scores` into probabilities, and returns their number."""
        if outputs == 1:
            self.scores[0], self.scores[1], outputs = 0.0, self.scores[0], 2
        softmax(self.scores, outputs)
        return outputs

    @kernel
    def _log_loss(self, outputs: int) -> float:
        is_known = self.row.label < self._to_chances(outputs)
        return -log_of(self.scores[self.row.label] + LEAST_CHANCE) if is_known else 0.0

    @inlined
    def _is_heard(self) -> bool:
        """The draw depends on the record and the labels, so one model gives one record one answer."""
        counts = self.inputs.class_sightings
        if self.inputs.classes == 2 and min(counts[0], counts[1]) < RARE_SHARE * (counts[0] + counts[1]):
            return True
        bits = np.float32(self.logistic.scores[PLAIN, max(self.inputs.classes - 1, 0)]).view(np.uint32)
        draw = scramble((self.logistic.labels << 32) + int(bits))
        return bool(draw * 2.0**-53 < RESTING_SHARE)

    @kernel
    def predict(self) -> None:
        """It gives the logarithms of probabilities, so that the stack can stand in for a later class."""
        scores, is_heard, is_needed = self.scores, self._is_heard(), self.expert_outputs.is_needed
        if is_heard or is_needed[self.place + OWN_FIELDS] or is_needed[self.place + ALL_INPUTS]:
            self.booster.window.gather()
        for view in (OWN_FIELDS, ALL_INPUTS):
            known = self.booster.score(view, scores) if is_heard or is_needed[self.place + view] else 0
            known = self._to_chances(known)
            for at in range(0, known, WIDTH):
                store(log(load(scores, at) + LEAST_CHANCE), scores, at)
            for label in range(self.inputs.classes):
                self.set_output(view, label, scores[label] if label < known else np.nan)

    @kernel
    def learn(self) -> None:
        if not self.inputs.can_teach():
            return
        miss = 1 - self.logistic.scores[RICH, self.row.label]  # Its learning has left probabilities there.
        chance = min(LEAST_KEPT_SHARE + KEPT_PER_MISS * miss, 1.0)
        if scramble(self.logistic.labels) * 2.0**-53 < chance:
            self.booster.window.add(float(self.row.label), 1 / chance)
            for view in (OWN_FIELDS, ALL_INPUTS):
                if self.booster.needs_judging(view):
                    trees, loss = (
                        self.booster.trees(view),
                        self._log_loss(self.booster.score(view, self.scores)),
                    )
                    trees.sum_leaves(2 * trees.count // 3, self.scores)
                    self.booster.judge(view, loss / chance, self._log_loss(trees.outputs) / chance)
        self.booster.advance()


def _keep_outputs(trees: Trees, classes: Any) -> None:
    if len(classes) < 2:
        trees.clear()
    elif trees.outputs > 1:
        trees.outputs = len(classes) if len(classes) > 2 else 1
        for scores in (trees.baseline, trees.values):
            own = scores[..., classes]
            scores[...] = 0
            scores[..., : trees.outputs] = own if len(classes) > 2 else own[..., 1:] - own[..., :1]
