"""The blend publishes a weighted sum of the stack's and the later experts' log odds, with biases.

It learns from what they said when the record was predicted, so it also calibrates them. No weight falls
below 0, so no run of odd labels can turn an expert on its head. A learnt share of the labels is put down to
noise: without that, the log loss would favour timid experts over those that find the boundary.
"""

import math
from typing import Any, Self

import numpy as np

from awoe.core.checks import Count, Signed
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, lanes, load, store, total
from awoe.core.compiled.maths import TINY, exp, first_greatest, log, log_of, softmax
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, link, part, real, scratch
from awoe.core.features.inputs import InputVector
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation, within
from awoe.core.learners.plus.expert import Expert
from awoe.core.learners.plus.newton import Newton
from awoe.core.learners.plus.stack import Stack

RANKED_CLASSES = 8  # The outputs of this many of the likeliest classes wait with a record.
STACK_WEIGHT = 0.25
# A member is needed if it has this weight, and this share of the weight of the stack, which can stand in.
NEEDED_WEIGHT, NEEDED_SHARE = 0.03, 0.4
DOUBT = 1e-4  # It is added to the stack's probabilities before their logarithm.
LEAST_PROBABILITY = 1e-6
LEAST_NOISE = 1e-4
RETENTION = 1 - 1e-4  # This share of past squared gradients is kept.
LEAST_INFORMATION = 0.02  # Even a label that was certain makes the past fade by this much.
BIAS_RATE, NOISE_RATE = 0.015, 0.0005
DISORDER_HORIZON, DISORDER_AT_HALF_PACE, LEAST_PACE = 256, 1_000, 0.3
IMAGINED_LOSS, IMAGINED_GAIN = 100.0, 2.0  # The costly members get the benefit of this much doubt.
DECISIVE_LEAD = 4.0  # A member that is no better gets so far ahead with a chance of e^-4.


class Blend(Expert):
    """Labels that overtake others are a biased sample, as when cancellations are known before stays.

    The further they overtake, the smaller the steps and the longer the memory.
    """

    stack: Stack = link(Stack)
    inputs: InputVector = link(InputVector)
    weights: Floats = array(np.float64, "members", saved="weights")  # The stack's comes first.
    is_muted: Ints = array(np.int32, "members", saved=False)  # The ablation sets these.
    is_finished: Ints = array(np.int32, "members", saved=False)
    is_costly: Ints = array(np.int32, "members", saved=False)
    leads: Floats = array(np.float64, "members", saved="leads")
    newton: Newton = part(Newton, "")
    pulls: Floats = array(np.float64, "members", saved="pulls")
    biases: Floats = array(np.float64, "classes", saved="biases")
    bias_squares: Floats = array(np.float64, "classes", saved="bias_squares")
    # A class has this chance, whatever the record.
    noises: Floats = array(np.float64, "classes", saved="noises")
    # These are fading sums of log loss and of mistakes, and what they would gain without the costly members.
    losses: Floats = array(np.float64, 2, saved="losses")
    gains: Floats = array(np.float64, 2, saved="gains")
    cheap_weights: Floats = array(np.float64, "members", saved="cheap_weights")
    cheap_pulls: Floats = array(np.float64, "members", saved="cheap_pulls")
    records: Count = integer("records")
    labels: Count = integer("labels")
    last_labelled: Signed = integer("last_labelled")  # This numbers the latest record that has its label.
    disorder: float = real("disorder")  # A label is usually overtaken by this many records.

    probabilities: Floats = scratch(np.float64, "classes")
    number: int = integer(saved=False)
    ranked: int = integer(saved=False)
    ranked_classes: Ints = scratch(np.int32, RANKED_CLASSES)
    logits: Floats = scratch(np.float64, RANKED_CLASSES, "members")
    stack_scores: Floats = scratch(np.float64, "classes")
    chances: Floats = scratch(np.float64, RANKED_CLASSES)
    expected: Floats = scratch(np.float64, "members")

    def __init__(self, learner: Any) -> None:
        stack = learner.by_name["stack"]
        later = learner.expert_outputs.all[stack.place :]
        super().__init__(learner, members=1 + len(later))
        self.stack, self.inputs, self.newton = stack, learner.inputs, Newton(1 + len(later))
        self.names = ["stack", *(output.name for output in later)]
        self.weights[:] = STACK_WEIGHT, *(output.weight for output in later)
        self.is_finished[1:] = [output.is_finished for output in later]
        self.is_costly[1:] = [output.is_costly for output in later]
        self.cheap_weights[:] = self.newton.anchors[:] = self.weights * (1 - self.is_costly)
        self.cheap_weights /= self.cheap_weights.sum()

    def costly_gains(self) -> tuple[float, float]:
        """Returns the shares of the log loss and the mistakes that the costly members have lately saved."""
        loss, mistakes = ((self.gains + IMAGINED_GAIN) / (self.losses + IMAGINED_LOSS)).tolist()
        return loss, mistakes

    def shares(self) -> dict[str, float]:
        return dict(zip(self.names, (self.weights / (math.fsum(self.weights) + TINY)).tolist(), strict=True))

    def lengths(self, schema: Sizes) -> Sizes:
        return {"cached_features": 2 + min(schema["classes"], RANKED_CLASSES) * (1 + len(self.weights))}

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        self.last_labelled = old.last_labelled + self.records - old.records

    def check_cached(self, reader: CachedReader) -> None:
        reader.next_count()
        members, ranked = np.divmod(reader.next_count(), RANKED_CLASSES + 1)
        reader.skip_rest(members != len(self.weights))
        for each in range(RANKED_CLASSES):
            is_ranked = (each < ranked) & (members == len(self.weights))
            labels = reader.next_several(is_ranked * (1 + len(self.weights)), 1)[is_ranked]
            within(np.nan_to_num(labels).astype(np.int64), self.inputs.classes - 1)

    def translate_cached(self, old: Self, reader: CachedReader, translation: Translation) -> CachedFeatures:
        """What was said after this model was saved came from other experts, and cannot calibrate these."""
        numbers, each = reader.next_count(), 1 + len(self.weights)
        members, ranked = np.divmod(reader.next_count(), RANKED_CLASSES + 1)
        reader.skip_rest(members != len(self.weights))
        ranked *= members == len(self.weights)
        logits = reader.next_several(ranked * each, ranked.max() * each).reshape(
            len(ranked), ranked.max(), each
        )
        labels = translation.classes[np.nan_to_num(logits[..., 0], nan=-1).astype(int)]
        is_own = (labels >= 0) & (labels < self.inputs.classes) & (numbers < self.records)[:, None]
        logits[..., 0] = np.where(is_own, labels, np.inf)
        logits = np.take_along_axis(logits, logits[..., :1].argsort(axis=1), axis=1)
        head = np.column_stack(
            [
                numbers + self.records - old.records,
                is_own.sum(axis=1) + len(self.weights) * (RANKED_CLASSES + 1),
            ]
        )
        is_used = np.isfinite(logits[..., 0]).repeat(each, axis=1)
        return CachedFeatures.joined(
            [CachedFeatures.whole(head), CachedFeatures(logits.reshape(is_used.shape), is_used)]
        )

    @inlined
    def _said(self, label: int, member: int) -> float:
        """The stack stands in for an expert that says NaN."""
        score = self.expert_outputs.output_values[label, self.stack.place + member - 1]
        return float(score if member and not np.isnan(score) else self.stack_scores[label])

    @inlined
    def _signal(self) -> float:
        signal = 1.0
        for label in range(self.row.classes):
            signal -= self.noises[label]
        return signal

    @kernel
    def read(self) -> None:
        row, needed = self.row, max(NEEDED_WEIGHT, NEEDED_SHARE * self.weights[0])
        for member in range(1, len(self.weights)):
            self.expert_outputs.is_needed[self.stack.place + member - 1] = self.weights[member] >= needed
        self.number, self.ranked = (row.next_count(), row.next_count()) if row.is_late else (self.records, 0)
        if row.is_late and row.cached_count == 0:  # Another learner predicted it, so its number is unknown.
            self.number = self.last_labelled
        members, self.ranked = divmod(self.ranked, RANKED_CLASSES + 1)
        if row.is_late and members != len(self.weights):  # Other members cannot calibrate these.
            self.ranked, row.cached_read = 0, row.cached_count
        for each in range(self.ranked):
            self.ranked_classes[each] = row.next_count()
            for member in range(len(self.weights)):
                self.logits[each, member] = row.next_cached()

    @kernel
    def _keep_likeliest(self) -> None:
        classes, probabilities, seen = self.inputs.classes, self.probabilities, 0
        for label in range(classes):
            seen += self.inputs.class_sightings[label] > 0
        if seen < 2:  # What experts say while they know one class tells nothing of their worth.
            self.ranked = 0
            return
        self.ranked = min(classes, RANKED_CLASSES)
        for each in range(self.ranked):
            self.ranked_classes[each] = each
        for label in range(self.ranked, classes):
            weakest = 0
            for each in range(1, self.ranked):
                if probabilities[self.ranked_classes[each]] < probabilities[self.ranked_classes[weakest]]:
                    weakest = each
            if probabilities[label] > probabilities[self.ranked_classes[weakest]]:
                self.ranked_classes[weakest] = label
        for each in range(self.ranked):
            for member in range(len(self.weights)):
                self.logits[each, member] = self._said(self.ranked_classes[each], member)

    @inlined
    def _support_unproven(self) -> float:
        """A class on trial gets at most its share of the labels, unless the stack predicts it.

        Returns the probability that is left for the others.
        """
        rest = 1.0
        for label in range(self.inputs.classes, self.row.classes):
            chance = self.stack.probabilities[label]
            if chance <= 0.5:
                chance = min(chance, self.inputs.class_sightings[label] / self.summaries.records)
            self.row.support[label] = chance + LEAST_PROBABILITY
            rest -= chance
        return max(rest, 0.0)

    @kernel
    def predict(self) -> None:
        row, classes, probabilities = self.row, self.inputs.classes, self.probabilities
        if row.is_late:
            return
        for at in range(0, classes, WIDTH):
            store(log(load(self.stack.probabilities, at) + DOUBT), self.stack_scores, at)
        for label in range(classes):
            score = self.biases[label]
            for member in range(len(self.weights)):
                score += self.weights[member] * self._said(label, member)
            probabilities[label] = score
        softmax(probabilities, classes)
        signal, rest = self._signal(), self._support_unproven()
        for label in range(classes):
            row.support[label] = (
                rest * (signal * probabilities[label] + self.noises[label]) + LEAST_PROBABILITY
            )
        self._keep_likeliest()

    @kernel
    def recall(self) -> bool:
        return not self.row.is_late

    @kernel
    def arrive(self) -> None:
        row = self.row
        self.records += 1
        if row.will_wait:
            row.cache_feature(self.number)
            row.cache_feature(self.ranked + len(self.weights) * (RANKED_CLASSES + 1))  # Both fit one cell.
            for each in range(self.ranked):
                row.cache_feature(self.ranked_classes[each])
                for member in range(len(self.weights)):
                    row.cache_feature(self.logits[each, member])

    @kernel
    def _find_chances(self, weights: Floats) -> float:
        """Works among the ranked classes. Returns the label's chance, or 0 if it is not one of them."""
        chance = 0.0
        for each in range(self.ranked):
            score = self.biases[self.ranked_classes[each]]
            for member in range(len(weights)):
                score += weights[member] * self.logits[each, member]
            self.chances[each] = score
        softmax(self.chances, self.ranked)
        for each in range(self.ranked):
            chance += (self.ranked_classes[each] == self.row.label) * self.chances[each]
        return chance

    @kernel
    def _learn_noise(self, chance: float, pace: float) -> float:
        """Takes a step of online EM. Returns the chance that this label was not noise."""
        noise = self.noises[self.row.label] + LEAST_NOISE
        blame, step = noise / (noise + self._signal() * chance), pace * pace * pace * NOISE_RATE
        for label in range(self.row.classes):
            kept = self.noises[label] * (1 - step)
            self.noises[label] = kept if kept > 1e-12 else 0.0
        self.noises[self.row.label] += step * blame
        return float(1 - blame)

    @inlined
    def _has_output(self, member: int) -> bool:
        return not self.is_muted[member] and (member == 0 or self.logits[0, member] != self.logits[0, 0])

    @inlined
    def _is_judged(self, member: int) -> bool:
        """A resting member would never wake if it were blamed for the stack that stands in for it."""
        return self._has_output(member) or not self.is_costly[member]

    @kernel
    def _add_curvature(self, pace: float, credit: float) -> None:
        newton, information = self.newton, 1.0
        for each in range(self.ranked):
            information -= self.chances[each] * self.chances[each]
        newton.fade(pace * (LEAST_INFORMATION + credit * information), pace * pace * pace)
        for member in range(len(self.weights)):
            self.expected[member] = 0
            for each in range(self.ranked):
                self.expected[member] += self.chances[each] * self.logits[each, member]
        for each in range(self.ranked):
            for member in range(len(self.weights)):
                distance = self.logits[each, member] - self.expected[member]
                newton.distances[member] = distance * self._is_judged(member)
            newton.add_curvature(pace * credit * self.chances[each])

    @kernel
    def _step(self, weights: Floats, pulls: Floats, rate: float, is_cheap: bool) -> None:
        """Follows `chances`. A member for which the stack stood in can only lose weight."""
        for member in range(len(weights)):
            gradient = 0.0
            for each in range(self.ranked):
                gradient += self._miss(each) * self.logits[each, member]
            self.newton.gradients[member] = rate * gradient * self._is_judged(member)
            self.newton.may_rise[member] = self._has_output(member) and not (
                is_cheap and self.is_costly[member]
            )
        self.newton.step(weights, pulls)

    @inlined
    def _miss(self, each: int) -> float:
        return float((self.ranked_classes[each] == self.row.label) - self.chances[each])

    @inlined
    def _is_mistake(self) -> int:
        return int(self.ranked_classes[first_greatest(self.chances, self.ranked)] != self.row.label)

    @kernel
    def _measure_gain(self, published: float, pace: float) -> None:
        """A second blend, which is never published, learns to do without the costly members."""
        mistake = self._is_mistake()
        chance = self._signal() * self._find_chances(self.cheap_weights)
        cheap = chance + self.noises[self.row.label] + LEAST_PROBABILITY
        self.losses[0] = self.losses[0] * RETENTION - log_of(published)
        self.losses[1] = self.losses[1] * RETENTION + mistake
        self.gains[0] = self.gains[0] * RETENTION + log_of(published / cheap)
        self.gains[1] = self.gains[1] * RETENTION + self._is_mistake() - mistake
        self._step(self.cheap_weights, self.cheap_pulls, pace * chance / cheap, True)

    @kernel
    def _yield_to_leader(self, published: float) -> None:
        """Starts again from a finished member that does better alone, since small steps take too long."""
        label = self.row.label
        for member in range(len(self.weights) if self.inputs.classes == 2 else 0):
            odds = self.logits[1 - label, member] - self.logits[label, member]
            if self.is_finished[member] and self._has_output(member):
                lead = -log_of(published * (1 + total(exp(lanes(odds))) / WIDTH))
                self.leads[member] = self.leads[member] * RETENTION + lead
                if self.leads[member] > DECISIVE_LEAD:
                    for other in range(len(self.weights)):
                        self.weights[other], self.pulls[other] = other == member, 0
                        self.newton.anchors[other] = other == member
                    self.biases[0] = self.biases[1] = self.noises[0] = self.noises[1] = 0
                    self.leads[member] = 0

    @kernel
    def learn(self) -> None:
        """The weights take a Newton step on the log loss, and the biases an AdaGrad step."""
        self.labels += 1
        overtaken = max(self.last_labelled - self.number, 0)
        self.disorder += (overtaken - self.disorder) / min(self.labels, DISORDER_HORIZON) + 1e-12
        self.last_labelled = max(self.last_labelled, self.number)
        if self.labels == 1 or self.ranked < 2:
            return
        chance = self._find_chances(self.weights)
        if not chance > 0:
            return
        pace = max(1 / (1 + self.disorder / DISORDER_AT_HALF_PACE), LEAST_PACE)
        published = self._signal() * chance + self.noises[self.row.label] + LEAST_PROBABILITY
        credit = self._learn_noise(chance, pace)
        for each in range(self.ranked):
            label, miss = self.ranked_classes[each], credit * self._miss(each)
            self.bias_squares[label] = self.bias_squares[label] * RETENTION + miss * miss
            self.biases[label] += pace * BIAS_RATE * miss / math.sqrt(self.bias_squares[label] + 1)
        self._add_curvature(pace, credit)
        self._step(self.weights, self.pulls, pace * credit, False)
        self._measure_gain(published, pace)
        self._yield_to_leader(published)
