"""The cursor is where the compiled loop stands in a batch, with all that it has found so far."""

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, Ints, Longs, Records, State, integer, part, scratch
from awoe.core.compiled.state_type import call_at, state_at
from awoe.core.engine.reasons import Reasons
from awoe.core.features.row import DONE, HELD, NO_OUTPUT
from awoe.core.model.codebook import HELD_BACK, NEW_LABEL, Codebook
from awoe.core.monitors.labels import LabelCounts
from awoe.core.stream import outcome as tally
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.idle_models import IdleModels
from awoe.core.stream.pending import PendingRecords
from awoe.core.tasks.task import SCORE

NOT_ASKED = -2


class Cursor(State):
    encoded: EncodedBatch = part(EncodedBatch)
    pending: PendingRecords = part(PendingRecords)
    idle_models: IdleModels = part(IdleModels)
    reasons: Reasons = part(Reasons)
    label_counts: LabelCounts = part(LabelCounts)
    has_default: int = integer(saved=False)  # There is a --default-label.
    has_times: int = integer(saved=False)  # There is a --time-field.
    is_last: int = integer(saved=False)  # The stream ends, so every wait times out.
    is_watched: int = integer(saved=False)  # The models' monitors are on.
    is_paused: int = integer(saved=False)  # Labels are scored, and not learnt.
    models: Longs = scratch(np.int64, "keys")  # Each of the batch's keys has its codebook's address, or 0.
    versions: Ints = scratch(np.int32, "keys")  # Each numbers the names that its model's outputs have now.
    classes_ids: Longs = scratch(np.int64, "keys")  # Those names had this `id`. Another loop may change them.

    row: int = integer(saved=False)
    label: int = integer(saved=False)  # These are the current label's tokens, as spelt and plain.
    plain_label: int = integer(saved=False)
    early: int = integer(saved=False)  # This is the slot of the last record's early label, or NOT_FOUND.
    unmatched_row: int = integer(saved=False)  # The last label that found no record was here, unless -1.
    labelled_model: int = integer(saved=False)  # The last label went to it; it is 0 if that was refused.
    has_refusal: int = integer(saved=False)  # Python has refused what the loop stopped for.
    is_admitted: int = integer(saved=False)  # The row's model has grown for it.
    is_written: int = integer(saved=False)  # The row was predicted, and stands after the pending records.
    has_work_due: int = integer(saved=False)  # Time has passed, and not all that is due has been done.
    monitors_are_due: int = integer(saved=False)
    review_is_due: int = integer(saved=False)  # The model of the last row is due for a review.
    time: int = integer(saved=False)
    model: int = integer(saved=False)
    offset: int = integer(saved=False)  # This is the offset of the record in the row buffer.
    place: int = integer(saved=False)  # The record that was learnt last waited here, unless it is -1.

    # The loop writes these for each row.
    predictions: Ints = scratch(np.int32, "rows")
    row_versions: Ints = scratch(np.int32, "rows")
    labels_seen: Longs = scratch(np.int64, "rows")
    outputs: Floats = scratch(np.float64, "rows", "outputs")
    is_refused: NDArray[np.bool_] = scratch(np.bool_, "rows")
    # It appends to these.
    scores: Records = scratch(SCORE, "scores")
    delays: Longs = scratch(np.int64, "rows")
    delayed: int = integer(saved=False)
    counts: Longs = scratch(np.int64, len(tally.COUNTS))

    @inlined
    def _model_at(self, address: int) -> Codebook:
        self.model = address
        return state_at(self.pending.like, address)

    @inlined
    def _code_in(self, model: Codebook) -> int:
        """Returns the code of the current label. A pause lets no new label in."""
        code = model.code_for(self.label, self.plain_label)
        return HELD_BACK if self.is_paused and code == NEW_LABEL else code

    @inlined
    def _step(self, model: Codebook, mode: int, target: float, time: int) -> int:
        buffer = model.row
        buffer.mode, buffer.target, buffer.time = mode, target, time if self.has_times else -1
        buffer.least_labels = self.pending.holding.least_labels
        return buffer.run()

    @inlined
    def _explained_step(self, model: Codebook, mode: int, target: float, time: int) -> int:
        """A prediction is explained before its record changes the model."""
        buffer, reasons = model.row, self.reasons
        buffer.is_paused = self.is_paused
        if reasons.most:
            buffer.held_output = model.output_for(reasons.label, reasons.plain_label)
        stop, buffer.held_output = self._step(model, mode, target, time), NO_OUTPUT
        if stop != HELD:
            return stop
        reasons.begin(self.row, self.model)
        call_at(buffer.explain_address, buffer.explainer_address, reasons)
        return self._step(model, mode, target, time)

    @inlined
    def _publish(self, model: Codebook) -> None:
        buffer, row = model.row, self.row
        self.predictions[row], self.labels_seen[row] = buffer.prediction, buffer.labels_seen
        self.row_versions[row] = self.versions[self.encoded.owners[row]]
        for at in range(buffer.output_count):
            self.outputs[row, at] = buffer.outputs[at]

    @kernel
    def _score(self, model: Codebook) -> None:
        """Notes how the model's last step scored."""
        buffer, score = model.row, self.scores[self.counts[tally.SCORED]]
        if self.is_watched:
            self.monitors_are_due |= model.watch.block.add(buffer)
        score["target"] = model.stable_code(buffer.target)
        score["published"] = model.stable_code(float(buffer.published))
        score["first"] = score["second"] = score["third"] = 0.0 if buffer.output_count else np.nan
        for at in range(buffer.output_count):
            place = model.stable_code(float(at))
            if place == 0:
                score["first"] = buffer.outputs[at]
            elif place == 1:
                score["second"] = buffer.outputs[at]
            elif place == 2:
                score["third"] = buffer.outputs[at]
        score["loss"], score["model"], score["offset"] = buffer.loss, self.model, self.offset
        self.counts[tally.SCORED] += 1
        self.counts[tally.CORRECT] += buffer.is_correct

    @inlined
    def _next_row(self) -> int:
        self.row += 1
        self.is_admitted = self.is_written = 0
        return DONE

    @inlined
    def _pass_time(self, records: int) -> None:
        self.time, self.has_work_due = self.encoded.times[self.row], 1
        self.pending.holding.steps = 0
        if records:  # A label's time may be by another clock than the records'.
            if self.pending.queue.timeout:
                self.pending.queue.tick(self.time, records)
            self.idle_models.tick(self.time, records)
        self._next_row()
