"""Notes what a stream's unlabelled records look like. A message that is unlike them may be a label."""

import numpy as np

from awoe.core.checks import AnyValue, Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Ints, State, array, integer
from awoe.core.model.codebook import Codebook
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.stream.encoded_batch import EncodedBatch

_PLACES = 1_024  # Fields are counted by a hash of their names.
_FIRST_RECORDS, _LATER_STEP = 256, 16  # The first records are all counted, and later ones only so often.
_LEAST_COUNTED, _USUAL_PART = 4, 16
_MOST_LABEL_FIELDS = 2  # A label seldom has more fields of its own.
_SPARE_SUSPECTED = 20


class Shapes(State):
    """A *suspected label* is a message with a label, an unknown id and none of the model's features."""

    records: Count = integer()
    counted: Count = integer()
    widest: Count = integer()
    uses: AnyValue[Ints] = array(np.int32, _PLACES)
    suspected_labels: Count = integer()  # So many have come since a label last found its record.

    @inlined
    def add_unlabelled(self, encoded: EncodedBatch, row: int) -> None:
        self.records += 1
        if self.records <= _FIRST_RECORDS or self.records % _LATER_STEP == 0:
            self.counted += 1
            self.widest = max(self.widest, encoded.count_values(row))
            for field in range(len(encoded.name_tokens)):
                self.uses[encoded.name_tokens[field] % _PLACES] += encoded.has_value(row, field)

    @kernel
    def is_narrow(self, encoded: EncodedBatch, row: int) -> bool:
        """Tells whether the row has as few values as a label would, and far fewer than records have."""
        return self.widest > 1 and encoded.count_values(row) <= min(_MOST_LABEL_FIELDS, self.widest // 2)

    @kernel
    def is_label(
        self, encoded: EncodedBatch, row: int, model: Codebook, has_ended: bool, waiting: int
    ) -> bool:
        """Decides for a flat message with an id, a label and other fields, whose record does not wait."""
        values = encoded.count_values(row)
        # A label that came before any record has made its own fields features, but no record has them.
        doubts_model = values <= _MOST_LABEL_FIELDS and self.counted >= _LEAST_COUNTED
        for field in range(len(encoded.name_tokens)):
            name = encoded.name_tokens[field]
            is_feature = encoded.has_value(row, field) and model.column_of(name) != NOT_FOUND
            if is_feature and not (doubts_model and self.uses[name % _PLACES] * _USUAL_PART < self.counted):
                return False
        if not (values and model.row.columns):
            return False
        if has_ended:
            return True
        # If they outnumber the waiting records, they are no labels: the records' fields have changed.
        if self.suspected_labels >= waiting + _SPARE_SUSPECTED * (values <= _MOST_LABEL_FIELDS):
            return False
        self.suspected_labels += 1
        return True
