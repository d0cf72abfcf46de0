"""Every row goes through this compiled loop, which matches it, predicts, learns and lets time pass.

It allocates nothing and knows no names. For what needs either, it stops and says why; `BatchRunner` handles
that, and the loop goes on where it was. A stop before a step has changed nothing, so the step is tried again.
"""

import numpy as np

from awoe.core.compiled.jit import inlined, long_entry
from awoe.core.features.row import ALARM, BOTH, DONE, LEARN, NEEDS_ROOM, PEEK, PREDICT
from awoe.core.model.codebook import HELD_BACK, NEW_LABEL, UNLABELLED, Codebook
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.records.batch import FAULTY, LABEL, LEARN_ONLY, QUESTION, RECORD, SHARED_LABEL, SKIPPED
from awoe.core.stream import outcome as tally
from awoe.core.stream import stops
from awoe.core.stream.label_handler import LabelHandler
from awoe.core.tasks.task import UNFIT


class Loop(LabelHandler):
    @inlined
    def _is_only_label(self, model: Codebook) -> bool:
        """Tells whether the row is a label with fields of its own, and none of the model's."""
        encoded, pending, row = self.encoded, self.pending, self.row
        if not (self.label and encoded.ids[row] and encoded.are_flat[row] and encoded.kinds[row] == RECORD):
            return False
        has_ended = pending.endings.find(encoded.ids[row]) != NOT_FOUND
        return pending.shapes.is_label(encoded, row, model, has_ended, pending.queue.count)

    @inlined
    def _note_shape(self, has_replaced: bool) -> None:
        """A label whose id or label field has another name passes for a record, so it is counted here."""
        encoded, pending, row = self.encoded, self.pending, self.row
        is_suspect = encoded.ids[row] == 0 if self.label else has_replaced
        if is_suspect and encoded.are_flat[row] and pending.shapes.is_narrow(encoded, row):
            self._count_unmatched()
        if not self.label:
            pending.shapes.add_unlabelled(encoded, row)
        elif encoded.ids[row] and not self.has_default and pending.early.added:
            # Only a stream that has had stray labels pays for knowing the repeats of inline ones.
            pending.endings.put(encoded.ids[row], tally.REPEATED, self.plain_label, 0)

    @inlined
    def _predict(self, model: Codebook, is_question: bool) -> int:
        """Takes a record's first step. If it needs a second, it is written after the pending records."""
        encoded, row = self.encoded, self.row
        must_grow = encoded.write(row, model, self.model, self.is_admitted)
        code = self._code_in(model)
        if not (is_question or self.is_admitted) and (must_grow or code == NEW_LABEL):
            return stops.ADMIT
        if code == HELD_BACK:
            if encoded.kinds[row] == LEARN_ONLY:
                return DONE
            code = UNLABELLED
        if len(model.row.outputs) > self.outputs.shape[1]:
            return stops.WIDEN
        mode, self.offset = PEEK if is_question else PREDICT, encoded.offsets[row]
        if encoded.kinds[row] == LEARN_ONLY:
            mode = LEARN
        elif code >= 0 and not self.has_default:
            mode = BOTH
        self.is_written = mode == PREDICT and (code != UNLABELLED or encoded.ids[row] != 0)
        stop = stops.PACK_PENDING
        if not self.is_written or self.pending.has_room_for(model):
            stop = self._explained_step(
                model, mode, model.target_for(code, self.plain_label), encoded.times[row]
            )
        if stop in (NEEDS_ROOM, stops.PACK_PENDING):
            self.is_written = 0
            return stop
        if self.is_watched and not is_question:
            self.monitors_are_due |= model.watch.add_record(model.row)
        if mode != LEARN:
            self._publish(model)
            if mode == BOTH:
                self._score(model)
            elif self.is_written:
                self.pending.write_next(model)
        if not is_question:
            self.review_is_due = encoded.count(row, model, self.counts)
        return stop

    @inlined
    def _take_record(self, replaced: int) -> int:
        encoded, pending, row, stop = self.encoded, self.pending, self.row, DONE
        if self.models[encoded.owners[row]] == 0:
            return stops.ADMIT
        model = self._model_at(self.models[encoded.owners[row]])
        if model.needs_binding or model.classes_id != self.classes_ids[encoded.owners[row]]:
            return stops.BIND
        if not self.is_written:
            if not self.is_admitted and self._is_only_label(model):
                return self._take_unmatched()
            stop = self._predict(model, encoded.kinds[row] == QUESTION)
            if stop not in (DONE, ALARM):
                return stop
            if encoded.kinds[row] == QUESTION:
                return self._next_row()
        code = self._code_in(model)
        if self.is_written:
            if code == NEW_LABEL:
                return stops.ADD_LABEL
            record, target = pending.columns[pending.queue.end], model.target_for(code, self.plain_label)
            record["offset"], record["is_paused"] = encoded.offsets[row], self.is_paused and code >= 0
            if code < 0 or self.has_default:
                record["id"], record["target"], record["row"] = encoded.ids[row], target, row
                record["timestamp"], record["happened"] = encoded.timestamps[row], encoded.times[row]
                pending.add(self.model, encoded.name_bytes[row])
            else:
                stop = self._learn_late(model, pending.queue.end, target, encoded.times[row])
                if stop == NEEDS_ROOM:
                    return stop
        if self.label:
            self.label_counts.add_inline()
            self._count_label(
                model, code, tally.LEARN_ONLY if encoded.kinds[row] == LEARN_ONLY else tally.INLINE
            )
        if replaced != NOT_FOUND:
            if np.isnan(pending.columns[replaced]["target"]):
                pending.remove(replaced)
                self.counts[tally.REPLACED] += 1
            else:  # It is still learnt at its timeout, with the label that it has.
                pending.close(replaced, tally.REPEATED)
        self.early = pending.early.find(encoded.ids[row]) if encoded.ids[row] else NOT_FOUND
        if self.early != NOT_FOUND and self.label:  # The record's own label is the newer one.
            pending.early.remove(self.early)
            self.early = NOT_FOUND
        self.counts[tally.RECORDS] += 1
        self.label_counts.records += 1
        self._note_shape(replaced != NOT_FOUND)
        self.place = -1
        self.idle_models.touch(model, self.model, encoded.times[row])
        self._pass_time(1)
        return stop

    @inlined
    def take_row(self) -> int:
        encoded, pending = self.encoded, self.pending
        encoded.fetch_ahead(self.row)
        kind, id_ = encoded.kinds[self.row], encoded.ids[self.row]
        if kind == SKIPPED:
            return self._next_row()
        if self.idle_models.idle.timeout and self.idle_models.idle.is_full():
            return stops.PACK_MODELS
        self.label, self.plain_label = encoded.labels[self.row], encoded.plain_labels[self.row]
        if self.label == UNFIT:
            return stops.UNFIT_LABEL
        place = pending.by_id.get(id_) if id_ and pending.by_id.count else NOT_FOUND
        if place != NOT_FOUND and self.label:
            stop = self._take_label(place, encoded.times[self.row], tally.MATCHED)
            if stop == DONE:
                self._pass_time(0)
            return stop
        if kind == FAULTY:
            self.is_refused[self.row] = True
            self.count_refusal()
            return self._next_row()
        return self._take_unmatched() if kind in (LABEL, SHARED_LABEL) else self._take_record(place)

    @inlined
    def do_what_is_due(self) -> int:
        pending, queue = self.pending, self.pending.queue
        if self.early != NOT_FOUND:
            return self._take_early_label()
        while not self.monitors_are_due and pending.holding.has_work():
            stop = self._learn_what_is_due()
            if stop != DONE:
                return stop
        if self.monitors_are_due and pending.holding.has_work():
            self.monitors_are_due = 0
            return stops.CHECK_MONITORS
        if pending.holding.until_review <= 0:
            return stops.CHECK_DELAYS
        if self.review_is_due:
            self.review_is_due = 0
            return stops.REVIEW_MODEL
        if queue.corrections or self.idle_models.idle.corrections:
            return stops.CLOCK
        while not self.monitors_are_due and (queue.has_expired() or (self.is_last and queue.count)):
            stop = self._time_out(queue.first)
            if stop != DONE:
                return stop
        if self.monitors_are_due:
            self.monitors_are_due = 0
            return stops.CHECK_MONITORS
        if pending.overflows():
            return stops.OVERFLOW
        if 0 < pending.sample.review_at <= pending.added:
            return stops.RESAMPLE
        if self.idle_models.idle.has_expired():
            return stops.RETIRE
        if self.idle_models.records_to_review == 0:
            return stops.SHARE_MEMORY
        self.has_work_due = 0
        return DONE


@long_entry
def advance(loop: Loop, is_new: bool) -> int:
    """Runs to the end of the batch or to the next stop. With `is_new`, it starts at the first row."""
    if is_new:
        loop.row = loop.delayed = loop.encoded.mapped = 0
        for at in range(len(loop.counts)):
            loop.counts[at] = 0
    if loop.has_refusal:
        loop.count_refusal()
    stop = DONE
    while stop == DONE:
        if loop.has_work_due:
            stop = loop.do_what_is_due()
        elif loop.label_counts.is_due:
            stop = stops.CHECK_LABELS
        elif loop.row < len(loop.predictions):
            stop = loop.take_row()
        else:
            break
    return stop
