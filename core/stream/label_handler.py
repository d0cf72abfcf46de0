"""This part of the compiled loop deals with labels: those that come late, early, unmatched or never."""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.features.row import DONE, LATE, NEEDS_ROOM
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
            self.review_is_due |= model.count_label(code, self.plain_label)
        self.counts[tally.HELD_BACK_LABELS if code == HELD_BACK else outcome] += 1
        self.labelled_model = self.model
        self.label_counts.add_taken(code != HELD_BACK or self.is_paused != 0, model.has_quantities != 0)

    @kernel
    def _take_label(self, place: int, time: int, outcome: int) -> int:
        """Gives the current label to the record that waits at this place. It is learnt when it is due."""
        pending, record, holding = self.pending, self.pending.columns[place], self.pending.holding
        model = self._model_at(pending.queue.marks[place]["model"])
        if model.needs_binding:
            return BIND
        code = self._code_in(model)
        target, is_first = model.target_for(code, self.plain_label), np.isnan(record["target"])
        is_left_out = not self.has_default and record["rank"] >= pending.sample.share
        if code == NEW_LABEL and not is_left_out:
            return ADMIT_LABEL
        if self.has_default and target == record["target"]:
            self.counts[tally.REPEATED] += 1
            return DONE
        self.label_counts.add_matched(outcome == tally.EARLY)
        group = NOT_FOUND
        if not (self.has_default or code == HELD_BACK or model.takes_numbers):
            group = holding.note_label(pending.columns, place, pending.added, self.label, self.plain_label)
        if is_left_out:
            pending.close_with_label(place)
            pending.remove(place)
            self.counts[tally.FORGOTTEN] += 1
            return DONE
        self._count_label(model, code, outcome if is_first else tally.CORRECTED)
        if code == HELD_BACK:
            return DONE
        if is_first and min(time, record["happened"]) >= 0:
            self.delays[self.delayed] = max(0, time - record["happened"])
            self.delayed += 1
        record["target"] = target
        record["is_paused"] = self.is_paused or (record["is_presumed"] and group == holding.commonest)
        self.idle_models.touch(model, self.model, time)
        if not self.has_default:
            pending.close_with_label(place)
            if group == NOT_FOUND or not holding.holds(group, record["number"]):
                holding.ready = place
        return DONE

    @kernel
    def _presume(self, model: Codebook, place: int) -> int:
        """Learns a record that still waits as the slow class. It is scored when its label comes."""
        holding = self.pending.holding
        code = model.code_for(holding.tokens[holding.commonest, 0], holding.tokens[holding.commonest, 1])
        if code < 0 or self.is_paused or self.pending.columns[place]["is_presumed"]:  # A challenger may have.
            return DONE
        self.pending.recall(place, model)
        model.row.is_paused, model.row.is_unscored = 0, 1
        stop, model.row.is_unscored = self._step(model, LATE, float(code), self.time), 0
        self.pending.columns[place]["is_presumed"] = stop != NEEDS_ROOM
        return stop

    @kernel
    def _learn_what_is_due(self) -> int:
        """Deals with the next record that `Holding` names."""
        pending, holding, stop = self.pending, self.pending.holding, DONE
        place = holding.next_place(pending.columns)
        if place == NOT_FOUND:
            return stop
        record = pending.columns[place]
        has_label, is_in_sample = not np.isnan(record["target"]), record["rank"] < pending.sample.share
        is_learnt = is_in_sample and (has_label or holding.is_presuming != 0) and not self.has_default
        if is_learnt:
            model = self._model_at(pending.queue.marks[place]["model"])
            if model.needs_binding:
                return BIND
            if has_label:
                stop = self._learn_late(model, place, record["target"], self.time)
            else:
                stop = self._presume(model, place)
            if stop == NEEDS_ROOM:
                return stop
        if has_label and not self.has_default:
            self.counts[tally.FORGOTTEN] += not is_in_sample
            pending.remove(place)
        holding.advance(record["number"], is_learnt)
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
        if stop == DONE:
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
