"""The compiled loop that every row goes through: match it, admit it, predict, learn, and let time pass.

It allocates nothing and knows no names. For what needs either, it stops and says why; `Stream` sees to that,
and the loop goes on where it was. A stop before a step has changed nothing, so the step is tried again.
"""

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined, kernel, long_entry
from awoe.core.compiled.state import Floats, Ints, Longs, Records, State, integer, part, scratch
from awoe.core.compiled.state_type import call_at, state_at
from awoe.core.engine.reasons import Reasons
from awoe.core.features.row import (
    ALARM,
    ANY_CLASS,
    BOTH,
    DONE,
    HELD,
    LATE,
    LEARN,
    NEEDS_ROOM,
    NO_CLASS,
    PEEK,
    PREDICT,
)
from awoe.core.model.codebook import HELD_BACK, NEW_CLASS, UNLABELLED, Codebook
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.monitors.labels import LabelCounts
from awoe.core.records.batch import FAULTY, LABEL, LEARN_ONLY, QUESTION, RECORD, SHARED_LABEL, SKIPPED
from awoe.core.stream import outcome as tally
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.pending import PendingRecords
from awoe.core.stream.pool import IdleModels

# Why it stops, beside the engine's DONE, NEEDS_ROOM and ALARM. Most concern `Loop.model` and the row in hand.
(
    ADMIT,  # the record has a new key, feature, category or class
    ADD_CLASS,  # it has been predicted, so its class may now exist
    NEW_LABEL,  # a late label has a new class
    WIDEN,  # `probabilities` has too few columns
    PACK_PENDING,
    PACK_MODELS,
    OVERFLOW,  # too many records wait
    RESAMPLE,  # the share of labels that can be learnt fairly may have risen
    JUDGE_LABELS,  # the rules of the `labels` alarm are due
    RETIRE,  # the idlest model has timed out
    REVIEW,  # the models' allowances are due
    JUDGE,  # the monitors' rules are due
    UPKEEP,  # the model's types and names are due for a review
    CLOCK,  # a clock has held back a leap, or gone back
    BIND,  # the model is not runnable, as after sleep
) = range(3, 18)

NOT_ASKED = -2
SCORE = np.dtype(
    [
        ("label", np.int32),
        ("published", np.int32),
        ("probability", np.float64),
        ("model", np.int64),
        ("offset", np.int64),
    ]
)


class Loop(State):
    encoded: EncodedBatch = part(EncodedBatch)
    pending: PendingRecords = part(PendingRecords)
    idle_models: IdleModels = part(IdleModels)
    reasons: Reasons = part(Reasons)
    label_counts: LabelCounts = part(LabelCounts)
    has_default: int = integer(saved=False)  # --default-label
    has_times: int = integer(saved=False)  # --time-field
    is_last: int = integer(saved=False)  # the stream ends, so every wait times out
    is_watched: int = integer(saved=False)  # by the models' monitors
    is_paused: int = integer(saved=False)  # labels are scored, and not learnt
    models: Longs = scratch(np.int64, "keys")  # the codebook for each of the encoded batch's keys, or 0
    class_versions: Ints = scratch(np.int32, "keys")  # which list of classes that model has now

    row: int = integer(saved=False)
    label: int = integer(saved=False)  # These are the tokens of the label in hand.
    plain_label: int = integer(saved=False)
    early: int = integer(saved=False)  # This is the slot of the last record's early label, or NOT_FOUND.
    unmatched_row: int = integer(saved=False)  # The last label that found no record was here, unless -1.
    labelled_model: int = integer(saved=False)  # The last label went to it; it is 0 if that was refused.
    has_refusal: int = integer(saved=False)  # Python has refused what the loop stopped for.
    is_admitted: int = integer(saved=False)  # the row's model has grown for it
    is_drafted: int = integer(saved=False)  # the row has been predicted
    is_unsettled: int = integer(saved=False)  # time has passed, and what is due has not all been done
    must_judge: int = integer(saved=False)
    needs_upkeep: int = integer(saved=False)  # the model of the row that was taken last
    time: int = integer(saved=False)
    model: int = integer(saved=False)
    offset: int = integer(saved=False)  # of the record in the row buffer
    place: int = integer(saved=False)  # of the waiting record that was learnt last, or -1 if it did not wait

    # What it finds, by row and then in order.
    predictions: Ints = scratch(np.int32, "rows")
    row_versions: Ints = scratch(np.int32, "rows")
    labels_seen: Longs = scratch(np.int64, "rows")
    probabilities: Floats = scratch(np.float64, "rows", "classes")
    is_refused: NDArray[np.bool_] = scratch(np.bool_, "rows")
    scores: Records = scratch(SCORE, "scores")
    delays: Longs = scratch(np.int64, "rows")
    delayed: int = integer(saved=False)
    counts: Longs = scratch(np.int64, len(tally.COUNTS))

    @inlined
    def _model_at(self, address: int) -> Codebook:
        self.model = address
        return state_at(self.pending.like, address)

    @inlined
    def _class_in(self, model: Codebook) -> int:
        """Returns the class of the label in hand. A pause lets no new class in."""
        label = model.class_for(self.label, self.plain_label)
        return HELD_BACK if self.is_paused and label == NEW_CLASS else label

    @inlined
    def _step(self, model: Codebook, mode: int, label: int, time: int) -> int:
        buffer = model.row
        buffer.mode, buffer.label, buffer.time = mode, label, time if self.has_times else -1
        return buffer.run()

    @inlined
    def _explained_step(self, model: Codebook, mode: int, label: int, time: int) -> int:
        """A prediction is explained before its record changes the model."""
        buffer, reasons = model.row, self.reasons
        buffer.is_paused = self.is_paused
        if reasons.most:
            buffer.held_class = model.class_of(reasons.label) if reasons.label else ANY_CLASS
        stop, buffer.held_class = self._step(model, mode, label, time), NO_CLASS
        if stop != HELD:
            return stop
        reasons.begin(self.row, self.model)
        call_at(buffer.explain_address, buffer.explainer_address, reasons)
        return self._step(model, mode, label, time)

    @inlined
    def _publish(self, model: Codebook) -> float:
        """Returns the probability of the second class."""
        buffer, row = model.row, self.row
        self.predictions[row], self.labels_seen[row] = buffer.prediction, buffer.labels_seen
        self.row_versions[row] = self.class_versions[self.encoded.owners[row]]
        if buffer.prediction < 0:
            return np.nan
        for label in range(buffer.classes):
            self.probabilities[row, label] = buffer.probabilities[label]
        return float(buffer.probabilities[1]) if buffer.classes > 1 else 0.0

    @inlined
    def _score(self, model: Codebook, label: int, published: int, probability: float) -> None:
        if self.is_watched:
            self.must_judge |= model.watch.block.add(label, published, probability)
        score = self.scores[self.counts[tally.SCORED]]
        score["label"], score["probability"] = model.serials[label], probability
        score["published"] = model.serials[published] if published >= 0 else -1
        score["model"], score["offset"] = self.model, self.offset
        self.counts[tally.SCORED] += 1
        self.counts[tally.CORRECT] += label == published

    @kernel
    def _learn_late(self, model: Codebook, place: int, label: int, time: int) -> int:
        self.pending.recall(place, model)
        self.offset = self.pending.columns[place]["offset"]
        model.row.is_paused = self.is_paused or self.pending.columns[place]["is_paused"]
        stop, self.place = self._step(model, LATE, label, time), place
        if stop != NEEDS_ROOM:
            record = self.pending.columns[place]
            self._score(model, label, record["published"], record["probability"])
        return stop

    @inlined
    def _next_row(self) -> int:
        self.row += 1
        self.is_admitted = self.is_drafted = 0
        return DONE

    @inlined
    def _pass_time(self, records: int) -> None:
        self.time, self.is_unsettled = self.encoded.times[self.row], 1
        if records:  # A label's time may be by another clock than the records'.
            if self.pending.queue.timeout:
                self.pending.queue.tick(self.time, records)
            self.idle_models.tick(self.time, records)
        self._next_row()

    @inlined
    def _count_label(self, model: Codebook, label: int, outcome: int) -> None:
        if not self.is_paused:
            model.count_label(label, self.plain_label)
        self.counts[tally.HELD_BACK_LABELS if label == HELD_BACK else outcome] += 1
        self.labelled_model = self.model
        self.label_counts.add_taken(label != HELD_BACK or self.is_paused != 0, model.row.classes)
        self.needs_upkeep |= model.class_admission.is_crowded()

    @kernel
    def _take_label(self, place: int, time: int, outcome: int) -> int:
        """Gives the label in hand to the record that waits at this place."""
        pending, record, stop = self.pending, self.pending.columns[place], DONE
        model = self._model_at(pending.queue.marks[place]["model"])
        if model.needs_binding:
            return BIND
        label = self._class_in(model)
        if not self.has_default and record["rank"] >= pending.sample.share:
            pending.end_with_label(place)
            self.counts[tally.FORGOTTEN] += 1
            self.label_counts.add_matched(outcome == tally.EARLY)
            return stop
        if label == NEW_CLASS:
            return NEW_LABEL
        if self.has_default and label >= 0 and label == record["label"]:
            self.counts[tally.REPEATED] += 1
            return stop
        if label != HELD_BACK and not self.has_default:
            stop = self._learn_late(model, place, label, time)
            if stop == NEEDS_ROOM:
                return stop
            pending.end_with_label(place)
        self.label_counts.add_matched(outcome == tally.EARLY)
        self._count_label(model, label, outcome if record["label"] == UNLABELLED else tally.CORRECTED)
        if label != HELD_BACK:
            if record["label"] == UNLABELLED and min(time, record["happened"]) >= 0:
                self.delays[self.delayed] = max(0, time - record["happened"])
                self.delayed += 1
            record["label"], record["is_paused"] = label, self.is_paused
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
        """The first half of a record's step. Unless that is all, it leaves a draft among the waits."""
        encoded, row = self.encoded, self.row
        must_grow = encoded.write(row, model, self.model, self.is_admitted)
        label = self._class_in(model)
        if not (is_question or self.is_admitted) and (must_grow or label == NEW_CLASS):
            return ADMIT
        if label == HELD_BACK:
            if encoded.kinds[row] == LEARN_ONLY:
                return DONE
            label = UNLABELLED
        if model.row.classes > self.probabilities.shape[1]:
            return WIDEN
        mode, self.offset = PEEK if is_question else PREDICT, encoded.offsets[row]
        if encoded.kinds[row] == LEARN_ONLY:
            mode = LEARN
        elif label >= 0 and not self.has_default:
            mode = BOTH
        self.is_drafted = mode == PREDICT and (label != UNLABELLED or encoded.ids[row] != 0)
        stop = PACK_PENDING
        if not self.is_drafted or self.pending.has_room_for(model):
            stop = self._explained_step(model, mode, label, encoded.times[row])
        if stop in (NEEDS_ROOM, PACK_PENDING):
            self.is_drafted = 0
            return stop
        if self.is_watched and not is_question:
            self.must_judge |= model.watch.add_record(model.row)
        if mode != LEARN:
            probability = self._publish(model)
            if mode == BOTH:
                self._score(model, label, model.row.prediction, probability)
            elif self.is_drafted:
                self.pending.draft(model, probability)
        if not is_question:
            self.needs_upkeep = encoded.count(row, model, self.counts)
        return stop

    @inlined
    def _take_record(self, replaced: int) -> int:
        encoded, pending, row, stop = self.encoded, self.pending, self.row, DONE
        if self.models[encoded.owners[row]] == 0:
            return ADMIT
        model = self._model_at(self.models[encoded.owners[row]])
        if model.needs_binding:
            return BIND
        if not self.is_drafted:
            if not self.is_admitted and self._is_only_label(model):
                return self._take_unmatched()
            stop = self._predict(model, encoded.kinds[row] == QUESTION)
            if stop not in (DONE, ALARM):
                return stop
            if encoded.kinds[row] == QUESTION:
                return self._next_row()
        found = self._class_in(model)
        if self.is_drafted:
            record, label = pending.columns[pending.queue.end], UNLABELLED if found == HELD_BACK else found
            if label == NEW_CLASS:
                return ADD_CLASS
            record["offset"], record["is_paused"] = (
                encoded.offsets[row],
                self.is_paused and label != UNLABELLED,
            )
            if label == UNLABELLED or self.has_default:
                record["id"], record["label"], record["row"] = encoded.ids[row], label, row
                record["timestamp"], record["happened"] = encoded.timestamps[row], encoded.times[row]
                pending.add(self.model, encoded.name_bytes[row])
            else:
                stop = self._learn_late(model, pending.queue.end, label, encoded.times[row])
                if stop == NEEDS_ROOM:
                    return stop
        if self.label:
            self.label_counts.add_inline()
            self._count_label(
                model, found, tally.LEARN_ONLY if encoded.kinds[row] == LEARN_ONLY else tally.INLINE
            )
        if replaced != NOT_FOUND:
            if pending.columns[replaced]["label"] == UNLABELLED:
                pending.remove(replaced)
                self.counts[tally.REPLACED] += 1
            else:  # It is still learnt at its timeout, with the label that it has.
                pending.close(replaced, tally.REPEATED)
        self.early = pending.early.find(encoded.ids[row]) if encoded.ids[row] else NOT_FOUND
        if self.early != NOT_FOUND and self.label:  # The record's own label is the later word.
            pending.early.remove(self.early)
            self.early = NOT_FOUND
        self.counts[tally.RECORDS] += 1
        self.label_counts.records += 1
        self._note_shape(replaced != NOT_FOUND)
        self.place = -1
        self.idle_models.touch(model, self.model, encoded.times[row])
        self._pass_time(1)
        return stop

    @kernel
    def count_refusal(self) -> None:
        """Deals with the label of the row that has been refused, or with the early label that has."""
        self.has_refusal = 0
        if self.label:
            self.labelled_model = 0
            self.label_counts.add_taken(False, 0)
        if self.early != NOT_FOUND:
            self.pending.early.remove(self.early)
            self.early = NOT_FOUND
            self.counts[tally.HELD_BACK_LABELS] += 1

    @inlined
    def take_row(self) -> int:
        encoded, pending = self.encoded, self.pending
        kind, id_ = encoded.kinds[self.row], encoded.ids[self.row]
        if kind == SKIPPED:
            return self._next_row()
        if self.idle_models.idle.timeout and self.idle_models.idle.is_full():
            return PACK_MODELS
        self.label, self.plain_label = encoded.labels[self.row], encoded.plain_labels[self.row]
        place = pending.by_id.get(id_) if id_ and pending.by_id.count else NOT_FOUND
        if place != NOT_FOUND and self.label:
            stop = self._take_label(place, encoded.times[self.row], tally.MATCHED)
            if stop in (DONE, ALARM):
                self._pass_time(0)
            return stop
        if kind == FAULTY:
            self.is_refused[self.row] = True
            self.count_refusal()
            return self._next_row()
        return self._take_unmatched() if kind in (LABEL, SHARED_LABEL) else self._take_record(place)

    @kernel
    def _time_out(self, place: int) -> int:
        model = self._model_at(self.pending.queue.marks[place]["model"])
        label, stop = self.pending.columns[place]["label"], DONE
        if model.needs_binding:
            return BIND
        if label != UNLABELLED or self.has_default:
            stop = self._learn_late(model, place, model.default_class if label < 0 else label, self.time)
            if stop == NEEDS_ROOM:
                return stop
        if label == UNLABELLED:
            self.counts[tally.DEFAULTED if self.has_default else tally.EXPIRED] += 1
            model.class_admission.ticks += self.has_default and not self.is_paused
        self.pending.remove(place)
        return stop

    @inlined
    def settle(self) -> int:
        """Does what is due after a row."""
        pending, queue = self.pending, self.pending.queue
        if self.early != NOT_FOUND:
            return self._take_early_label()
        if self.needs_upkeep:
            self.needs_upkeep = 0
            return UPKEEP
        if queue.corrections or self.idle_models.idle.corrections:
            return CLOCK
        while not self.must_judge and (queue.has_expired() or (self.is_last and queue.count)):
            stop = self._time_out(queue.first)
            if stop != DONE:
                return stop
        if self.must_judge:
            self.must_judge = 0
            return JUDGE
        if pending.overflows():
            return OVERFLOW
        if 0 < pending.sample.review_at <= pending.added:
            return RESAMPLE
        if self.idle_models.idle.has_expired():
            return RETIRE
        if self.idle_models.records_to_review == 0:
            return REVIEW
        self.is_unsettled = 0
        return DONE


@long_entry
def advance(loop: Loop, is_new: bool) -> int:
    """Runs to the end of the encoded batch or to the next stop. With `is_new`, from its first row."""
    if is_new:
        loop.row = loop.delayed = loop.encoded.mapped = 0
        for at in range(len(loop.counts)):
            loop.counts[at] = 0
    if loop.has_refusal:
        loop.count_refusal()
    stop = DONE
    while stop == DONE:
        if loop.is_unsettled:
            stop = loop.settle()
        elif loop.label_counts.is_due:
            stop = JUDGE_LABELS
        elif loop.row < len(loop.predictions):
            stop = loop.take_row()
        else:
            break
    return stop
