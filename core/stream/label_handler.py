"""This part of the compiled loop deals with labels: those that come late, early, astray or never."""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.features.row import ALARM, DONE, LATE, NEEDS_ROOM
from awoe.core.model.codebook import HELD_BACK, NEW_LABEL, UNLABELLED, Codebook
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.records.batch import SHARED_LABEL
from awoe.core.stream import outcome as tally
from awoe.core.stream.cursor import Cursor
from awoe.core.stream.stops import ADMIT_LABEL, BIND, PACK_MODELS


class LabelHandler(Cursor):
    @kernel
    def _learn_late(self, model: Codebook, place: int, target: float, time: int) -> int:
        self.pending.recall(place, model)
        self.offset = self.pending.columns[place]["offset"]
        model.row.is_paused = self.is_paused or self.pending.columns[place]["is_paused"]
        stop, self.place = self._step(model, LATE, target, time), place
        if stop != NEEDS_ROOM:
            self._score(model)
        return stop

    @inlined
    def _count_label(self, model: Codebook, code: int, outcome: int) -> None:
        if not self.is_paused:
            self.needs_upkeep |= model.count_label(code, self.plain_label)
        self.counts[tally.HELD_BACK_LABELS if code == HELD_BACK else outcome] += 1
        self.labelled_model = self.model
        self.label_counts.add_taken(code != HELD_BACK or self.is_paused != 0, model.may_have_quantities())

    @kernel
    def _take_label(self, place: int, time: int, outcome: int) -> int:
        """Gives the label in hand to the record that waits at this place."""
        pending, record, stop = self.pending, self.pending.columns[place], DONE
        model = self._model_at(pending.queue.marks[place]["model"])
        if model.needs_binding:
            return BIND
        code = self._code_in(model)
        target, is_first = model.target_for(code, self.plain_label), np.isnan(record["target"])
        if not self.has_default and record["rank"] >= pending.sample.share:
            pending.end_with_label(place)
            self.counts[tally.FORGOTTEN] += 1
            self.label_counts.add_matched(outcome == tally.EARLY)
            return stop
        if code == NEW_LABEL:
            return ADMIT_LABEL
        if self.has_default and target == record["target"]:
            self.counts[tally.REPEATED] += 1
            return stop
        if code != HELD_BACK and not self.has_default:
            stop = self._learn_late(model, place, target, time)
            if stop == NEEDS_ROOM:
                return stop
            pending.end_with_label(place)
        self.label_counts.add_matched(outcome == tally.EARLY)
        self._count_label(model, code, outcome if is_first else tally.CORRECTED)
        if code != HELD_BACK:
            if is_first and min(time, record["happened"]) >= 0:
                self.delays[self.delayed] = max(0, time - record["happened"])
                self.delayed += 1
            record["target"], record["is_paused"] = target, self.is_paused
            self.idle_models.touch(model, self.model, time)
        return stop

    @kernel
    def _take_early_label(self) -> int:
        """Gives the record that has just begun to wait the label that came ahead of it."""
        early = self.pending.early
        if self.idle_models.idle.timeout and self.idle_models.idle.is_full():
            return PACK_MODELS
        self.label, self.plain_label = early.entries[self.early]["value"], early.entries[self.early]["other"]
        stop = self._take_label(
            self.pending.by_id.get(early.entries[self.early]["id"]), self.time, tally.EARLY
        )
        if stop in (DONE, ALARM):
            early.remove(self.early)
            self.early = NOT_FOUND
        return stop

    @kernel
    def _take_unmatched(self) -> int:
        """Keeps a label whose record may be yet to come, and counts any other."""
        encoded, pending, row = self.encoded, self.pending, self.row
        id_, outcome, is_lost = encoded.ids[row], tally.UNKNOWN, True
        slot = pending.endings.find(id_)
        if slot != NOT_FOUND:
            outcome, inline = pending.endings.entries[slot]["value"], pending.endings.entries[slot]["other"]
            is_lost = outcome != tally.REPEATED or (inline != 0 and inline != self.plain_label)
        elif id_ and self.label:
            pending.early.put(id_, self.label, self.plain_label, row)
        self.counts[outcome] += 1
        if is_lost:
            self._count_unmatched()
        if encoded.kinds[row] == SHARED_LABEL:  # It is likely to be another partition's.
            return self._next_row()
        self._pass_time(0)
        return DONE

    @kernel
    def _count_unmatched(self) -> None:
        pending, is_shared = self.pending, self.encoded.kinds[self.row] == SHARED_LABEL
        self.unmatched_row = self.row
        self.label_counts.add_unmatched(is_shared, pending.queue.count, pending.least_share())

    @kernel
    def count_refusal(self) -> None:
        """Deals with the label of the row that has been refused, or with the early label that has."""
        self.has_refusal = 0
        if self.label:
            self.labelled_model = 0
            self.label_counts.add_taken(False, False)
        if self.early != NOT_FOUND:
            self.pending.early.remove(self.early)
            self.early = NOT_FOUND
            self.counts[tally.HELD_BACK_LABELS] += 1

    @kernel
    def _time_out(self, place: int) -> int:
        model = self._model_at(self.pending.queue.marks[place]["model"])
        target, stop = self.pending.columns[place]["target"], DONE
        if model.needs_binding:
            return BIND
        has_label = not np.isnan(target)
        if has_label or self.has_default:
            stop = self._learn_late(model, place, target if has_label else model.default_target, self.time)
            if stop == NEEDS_ROOM:
                return stop
        if not has_label:
            self.counts[tally.DEFAULTED if self.has_default else tally.EXPIRED] += 1
            if self.has_default and not self.is_paused:
                model.count_label(UNLABELLED, 0)
        self.pending.remove(place)
        return stop
