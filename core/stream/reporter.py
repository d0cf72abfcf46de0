"""A reporter turns what the compiled loop has found, and what happened at its stops, into an outcome."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from awoe.core.config.limits import quoted
from awoe.core.model.model import Model, News
from awoe.core.monitors.incidents import Notice
from awoe.core.records.batch import rows_where
from awoe.core.stream import outcome as tally
from awoe.core.stream.cursor import NOT_ASKED, Cursor
from awoe.core.stream.explanations import Explaining, name_reasons
from awoe.core.stream.outcome import Alarm, Drift, Origin, Outcome
from awoe.core.stream.stream_state import StreamState
from awoe.core.tasks.task import Classes, Published, Reason

BAD_VALUE_WARNINGS = {
    "unparsed_values": "has values that are not numbers, which count as missing while few: check them",
    "wild_values": "has values far beyond its others, which count as missing unless they last: check them",
}
CLOCK_LEAP = (
    "timestamps have leapt months ahead, and timeouts follow only if that lasts: check the producers' clocks"
)
CLOCK_BACK = (
    "timestamps have stayed far behind earlier ones, so the clock went back and waits began anew;"
    " some records may have timed out too soon: check the producers' clocks"
)
REPLACED = (
    "a record came with the id of one that still waits for its label, and took its place:"
    " check that ids are unique in the whole topic"
)
_MOST_WARNINGS = 1_000
_LABELS_TO_MISS_A_CLASS = 1_000


class Reporter:
    def __init__(self, stream: StreamState, cursor: Cursor, explaining: Explaining) -> None:
        self._stream, self._cursor, self._encoded = stream, cursor, cursor.encoded
        self._pool, self._waiting, self._explaining = stream.pool, stream.waiting, explaining
        self.events = Outcome()  # It holds what happened at the stops.
        self.versions: list[Classes] = []  # The cursor's versions index this.
        self._explanations: dict[int, list[Reason]] = {}

    def outcome(self) -> Outcome:
        self.catch_up()
        self._warn_of_unknown_classes()
        cursor, task, outcome, self.events = self._cursor, self._encoded.task, self.events, Outcome()
        outcome.add_counts(cursor.counts.tolist())
        refused = rows_where(cursor.is_refused)
        outcome.refusals = sorted(outcome.refusals + [(row, self._encoded.faults[row]) for row in refused])
        outcome.label_delays_ms = cursor.delays[: cursor.delayed]
        if len(scores := cursor.scores[: cursor.counts[tally.SCORED]]):
            outcome.scored.append(task.scored(scores))
        if len(positions := (cursor.predictions != NOT_ASKED).nonzero()[0]):
            columns: Any = (cursor.row_versions, cursor.predictions, cursor.outputs, cursor.labels_seen)
            if len(positions) < len(cursor.predictions):
                columns = [one[positions] for one in columns]
            columns = (*columns, self._take_explanations())
            outcome.predictions.append(task.predictions(Published(positions, self.versions, *columns)))
        return outcome

    def catch_up(self) -> None:
        """Reads what the loop has done since its last stop."""
        self.copy_new_texts()
        if self._cursor.reasons.count:
            time_field, models = self._stream.options.fields.time_field or "time", self._pool.by_address
            name_reasons(self._cursor.reasons, self._encoded, models, time_field, self._explanations)
        counts = self._cursor.counts.tolist()
        if counts[tally.UNPARSED] or counts[tally.OUTLIERS]:
            for name, problem in self._encoded.take_bad_values():
                self._warn(f"the numeric field {quoted(name)} {BAD_VALUE_WARNINGS[problem]}")
        if counts[tally.REPLACED]:
            self._warn(REPLACED)

    def copy_new_texts(self) -> None:
        """Keeps the ids, keys and labels that the loop has stored only as hashes."""
        ids, cursor = self._encoded.given_ids, self._cursor
        self._waiting.copy_new_texts(ids, self._encoded.batch.keys, cursor.place)
        self._waiting.early.copy_new_texts(self._encoded.label_column())
        if (row := cursor.unmatched_row) >= 0:
            id_ = ids[row] if ids else None
            self._waiting.unmatched_id, cursor.unmatched_row = None if id_ is None else str(id_), -1

    def tell(self, news: Iterable[News]) -> None:
        for warning, counter, amount in news:
            self._warn(warning)
            if counter:
                self.events.counts[counter] += amount

    def note_clock(self) -> None:
        queues = (self._cursor.pending.queue, self._cursor.idle_models.idle)
        is_leap = any(queue.corrections and queue.doubted > 0 for queue in queues)
        self.tell([News(CLOCK_LEAP if is_leap else CLOCK_BACK, "clock_corrections")])
        for queue in queues:
            queue.corrections = 0

    def note_drift(self, model: Model) -> None:
        alarm = model.engine.alarm()
        self.events.detections.append(alarm.labels_seen)
        if model.monitors.is_news(alarm.labels_seen):
            moved = [(model.features[column].name, score) for column, score in alarm.moved]
            self.events.alarms.append(
                Drift(self._cursor.row - 1, model.name, *alarm[:-1], moved, self.origin())
            )

    def origin(self) -> Origin | None:
        return self._waiting.origin(self._cursor.place) if self._cursor.place >= 0 else None

    def announce(self, model: Model, notices: list[Notice], origin: Origin | None) -> None:
        scored = int(self._cursor.counts[tally.SCORED])
        about = (self._cursor.row - 1, model.name, model.key, model.monitors.watch.records, scored)
        self.events.alarms += [Alarm(*about, *notice, origin) for notice in notices]

    def announce_labels(self, notices: list[Notice]) -> None:
        """They concern the whole stream, whatever models it has."""
        records, scored = self._cursor.label_counts.records, int(self._cursor.counts[tally.SCORED])
        about = (self._cursor.row - 1, self._stream.name, None, records, scored)
        self.events.alarms += [Alarm(*about, *notice, None) for notice in notices]

    def _warn(self, warning: str) -> None:
        if warning not in (warned := self._stream.warned) and len(warned) < _MOST_WARNINGS:
            warned.add(warning)
            self.events.warnings.append(warning)

    def _take_explanations(self) -> dict[int, list[Reason]]:
        """A prediction that no feature moved has an empty one."""
        found, self._explanations, cursor = self._explanations, {}, self._cursor
        if not self._explaining.count:
            return found
        is_explained, label = cursor.predictions >= 0, self._explaining.label
        if label is not None and is_explained.any():
            codes = [one.code_of(label) for one in self.versions]
            is_explained &= cursor.predictions == np.take(codes, cursor.row_versions)
        return {row: found.get(row, []) for row in np.flatnonzero(is_explained).tolist()}

    def _warn_of_unknown_classes(self) -> None:
        threshold = self._stream.options.threshold
        named = {
            "--threshold": threshold.label if threshold else None,
            "--explain-class": self._explaining.label,
        }
        for option, label in named.items():
            is_unknown = label is not None and all(one.code_of(label) < 0 for one in self.versions)
            if is_unknown and self._cursor.labels_seen.max(initial=0) >= _LABELS_TO_MISS_A_CLASS:
                self._warn(f"no label has had {option}'s class {quoted(str(label))}: check its spelling")
