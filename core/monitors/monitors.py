"""A model's monitors are its compiled counts and the rules that judge them. Both are saved with it.

Everything follows from the sequence of the model's records and labels. No clock is read.
"""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from awoe.core.checks import AMOUNT, COUNT, Range, check_state, fill, require
from awoe.core.compiled.state import State
from awoe.core.monitors import inputs
from awoe.core.monitors.fields import WINDOW, FieldStats
from awoe.core.monitors.incidents import Finding, Incidents, Notice
from awoe.core.monitors.inputs import InputRules
from awoe.core.monitors.predictions import PredictionRules
from awoe.core.monitors.quality import ABSOLUTE_ERROR, LOG_LOSS, QualityRules, base_rate_loss, skill_of
from awoe.core.monitors.watch import CLASSES, FADING, ROUND, Block, Watch

PREFIX = "monitors/"  # This sets their arrays apart among a model's.
RULES = PREFIX + "rules"
_FIRST_MEMORY = 8_000  # The ranges first drop their older part after so many records.
ERROR_ALARMS_APART = 1_000  # Within so many labels, the detector is still reporting the same change.

Arrays = Mapping[str, NDArray[Any]]
Columns = Mapping[tuple[str, bool], int]  # A key is a field's name, and whether it is categorical.


class Labelled(NamedTuple):
    """These are a classifier's recent labels."""

    ranks: NDArray[np.float32]  # It counts the first two classes by the log odds that the second was given.
    counts: list[float]  # There is one for each class.
    loss: float  # This is the sum of their log loss.


class _Rules(Struct):
    fields: list[tuple[str, bool]] = []  # They are in the order of `FieldStats`.
    classes: tuple[str, ...] = ()
    inputs: InputRules = field(default_factory=InputRules)
    predictions: PredictionRules = field(default_factory=PredictionRules)
    quality: QualityRules = field(default_factory=QualityRules)
    judged_at: int = 0  # This counts records, as does the next.
    forgets_at: int = _FIRST_MEMORY
    blocks: int = 0
    faded_loss: float = 0.0
    faded_counts: list[float] = []
    error_alarm_at: int | None = None  # This counts labels.


class Monitors:
    def __init__(self, saved: Arrays | None = None) -> None:
        """Takes a model's arrays, which may have none of these. `follow` must come next."""
        self.watch, self._rules = Watch(), _Rules()
        self._places: dict[str, int] = {}
        self._followed: tuple[Columns, tuple[str, ...]] | None = None
        if saved and RULES in saved:
            self._rules = msgspec.json.decode(saved[RULES].data, type=_Rules)
            fields = len(saved[PREFIX + "inputs.past"])
            require(len(self._rules.fields) == fields, "its monitors do not match their fields")
            self.watch.inputs = _fields_for(self._rules.fields)
            for name, view in self._views().items():
                fill(view, saved[name], name)

    def check(self) -> None:
        rules, kinds = self._rules, [is_categorical for _, is_categorical in self._rules.fields]
        require(
            kinds == sorted(kinds, reverse=True)
            and len(rules.predictions.shares) <= min(len(rules.classes), CLASSES)
            and COUNT.covers(rules.predictions.latest)
            and AMOUNT.covers(rules.faded_counts)
            and Range(-2, 2).covers(rules.quality.recent + rules.quality.past),
            "its monitors' rules are out of range",
        )
        for start, root in self.roots():
            check_state(root, start=start)

    def export(self) -> dict[str, NDArray[Any]]:
        rules = np.frombuffer(self.encoded_rules(), np.uint8)
        return {RULES: rules} | {name: view.copy() for name, view in self._views().items()}

    def encoded_rules(self) -> bytes:
        return msgspec.json.encode(self._rules)

    def take_over(self, rules: bytes) -> None:
        """The watch now holds another model's counts, and these are its rules."""
        self._rules, self._followed = msgspec.json.decode(rules, type=_Rules), None

    def roots(self) -> list[tuple[str, State]]:
        """Returns the saved parts of the watch, each with the start of its stored names."""
        return [(PREFIX, self.watch), (PREFIX + "inputs.", self.watch.inputs)]

    def follow(self, columns: Columns, classes: tuple[str, ...]) -> None:
        """Call it when a column or a class may have moved. New fields wait for the end of a round."""
        rules, self._followed = self._rules, (columns, classes)
        self._watch_only([one for one in rules.fields if one in columns], columns)
        if classes[: len(rules.classes)] != rules.classes:
            self.watch.block, rules.faded_loss, rules.faded_counts = Block(), 0.0, []
            self.watch.predicted[:] = 0
            rules.predictions = PredictionRules(rules.predictions.incidents)
            rules.quality = QualityRules(rules.quality.incidents)
        rules.classes = classes

    def judge(self, columns: Columns, classes: tuple[str, ...]) -> list[Notice]:
        """Call it when the watch has said that the rules are due."""
        if (columns, classes) != self._followed:
            self.follow(columns, classes)
        watch, rules, now, notices = self.watch, self._rules, self.watch.records, list[Notice]()
        if now % WINDOW == 0 and now > rules.judged_at:
            rules.judged_at = now
            rules.inputs.judge(watch.inputs, self._places, now, notices)
            watch.has_suspects = bool(rules.inputs.incidents.open)
            if now % ROUND == 0:
                self._end_round(columns, notices)
        if watch.block.is_full:
            self._end_block(notices)
        return notices

    def firing(self) -> list[Finding]:
        return [finding for incidents in self._incidents() for finding in incidents.firing()]

    def end_incidents(self, how: str = "") -> list[Notice]:
        return [one for kind in self._incidents() for key in list(kind.open) for one in kind.end(key, how)]

    def is_news(self, labels_seen: int) -> bool:
        """Says whether to publish an alarm of the detector, and notes it if so."""
        last = self._rules.error_alarm_at
        if last is not None and 0 <= labels_seen - last < ERROR_ALARMS_APART:
            return False
        self._rules.error_alarm_at = labels_seen
        return True

    def labelled(self) -> Labelled:
        block, rules = self.watch.block, self._rules
        counts = zip_longest(block.by_class[: len(rules.classes)].tolist(), rules.faded_counts, fillvalue=0)
        return Labelled(block.ranks, list(map(sum, counts)), rules.faded_loss + block.loss)

    def predicted(self, classes: int) -> list[int]:
        """Counts the predictions of this round and the last, by class."""
        counts = zip_longest(
            self.watch.predicted[:classes].tolist(), self._rules.predictions.latest, fillvalue=0
        )
        return list(map(sum, counts))

    def _incidents(self) -> list[Incidents]:
        return [
            self._rules.inputs.incidents,
            self._rules.predictions.incidents,
            self._rules.quality.incidents,
        ]

    def _views(self) -> dict[str, NDArray[Any]]:
        return {start + name: view for start, root in self.roots() for name, view in root.views({}).items()}

    def _watch_only(self, wanted: list[tuple[str, bool]], columns: Columns) -> None:
        """Each field keeps what is known of it."""
        if wanted != self._rules.fields:
            old, new = self.watch.inputs.views({}), _fields_for(wanted)
            places = {one: at for at, one in enumerate(self._rules.fields)}
            kept = np.array(
                [(at, places[one]) for at, one in enumerate(wanted) if one in places], int
            ).reshape(-1, 2)
            for name, view in new.views({}).items():
                to, source = kept[kept[:, 0] < len(view)].T
                view[to] = old[name][source]
            self.watch.inputs, self._rules.fields = new, wanted
        self.watch.inputs.columns[:] = [columns[one] for one in wanted]
        self._places = {name: at for at, (name, _) in enumerate(wanted)}

    def _end_round(self, columns: Columns, notices: list[Notice]) -> None:
        watch, rules = self.watch, self._rules
        counts = watch.predicted.data[: len(rules.classes)].tolist()
        rules.predictions.judge(counts, rules.classes, watch.records, notices)
        watch.predicted.fill(0)
        if len(columns) > len(rules.fields):
            self._watch_only(sorted(columns, key=lambda one: (not one[1], one[0])), columns)
        # So the ranges cover at least half of the model's life: its weeks, whatever the stream's rate.
        if watch.records >= rules.forgets_at:
            rules.forgets_at = 2 * watch.records
            inputs.forget_older(watch.inputs)
            rules.predictions.forget_older()
            rules.quality.forget_older()

    def _end_block(self, notices: list[Notice]) -> None:
        block, rules = self.watch.block, self._rules
        rules.blocks += 1
        counts, whole_loss = block.by_class.data[: len(rules.classes)].tolist(), block.loss
        if block.commonest:
            measure, loss, base = LOG_LOSS, block.capped_loss, base_rate_loss(*counts)
        else:
            measure, loss, base = ABSOLUTE_ERROR, whole_loss, block.base_loss
        if base:
            rules.quality.judge(skill_of(loss, base), measure, rules.blocks, notices)
        pairs = zip_longest(counts, rules.faded_counts, fillvalue=0)
        rules.faded_counts = [(count + faded) * FADING for count, faded in pairs]
        rules.faded_loss = (rules.faded_loss + whole_loss) * FADING
        block.start_next()


def without_monitors(saved: Arrays) -> dict[str, NDArray[Any]]:
    return {name: values for name, values in saved.items() if not name.startswith(PREFIX)}


def _fields_for(names: list[tuple[str, bool]]) -> FieldStats:
    fields = FieldStats(fields=len(names), categoricals=sum(is_categorical for _, is_categorical in names))
    inputs.tune(fields)
    return fields
