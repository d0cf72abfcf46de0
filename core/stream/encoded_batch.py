"""The compiled loop reads a batch as cells for features, two tokens for each label, and hashes for ids."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import prefetch
from awoe.core.compiled.state import CACHE_LINE_BYTES, Floats, Longs, State, integer, part, scratch
from awoe.core.config.fields import Fields
from awoe.core.config.limits import is_longer
from awoe.core.config.options import Options
from awoe.core.model.cells import cell_of, cells_of, known_token
from awoe.core.model.codebook import NEW, Codebook
from awoe.core.model.column_stats import OUTLIER_FACTOR
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.model.model import Model
from awoe.core.records.batch import (
    FAULTY,
    LEARN_ONLY,
    Batch,
    are_all_none,
    distinct_of,
    filled,
    packed,
    rows_where,
)
from awoe.core.records.tokens import NO_TOKEN
from awoe.core.records.values import Id, Key, Label, Value
from awoe.core.stream import outcome as tally
from awoe.core.stream.encoded_texts import EncodedTexts
from awoe.core.stream.ids import id_hashes, measure_ids
from awoe.core.tasks.choice import task_of

BAD_VALUES = ("unparsed_values", "wild_values")
_UNPARSED, _OUTLIER = range(2)
_NOT_SEEN = np.iinfo(np.int64).max
_WORDS_A_LINE = CACHE_LINE_BYTES // 8
_PLAIN = frozenset({float, int, str, bool, type(None)})


class EncodedBatch(State):
    name_tokens: Longs = scratch(np.int64, "fields")
    # The first fields hold more than numbers. They come a column at a time, and the others a row at a time.
    text_numbers: Floats = scratch(np.float64, "texts", "rows")
    tokens: Longs = scratch(np.int64, "texts", "rows")
    numbers: Floats = scratch(np.float64, "rows", "numerics")
    texts: EncodedTexts = part(EncodedTexts)
    kinds: NDArray[np.uint8] = scratch(np.uint8, "rows")
    are_flat: NDArray[np.bool_] = scratch(np.bool_, "rows")
    labels: Longs = scratch(np.int64, "rows")
    plain_labels: Longs = scratch(np.int64, "rows")
    ids: Longs = scratch(np.int64, "rows")
    name_bytes: Longs = scratch(np.int64, "rows")  # The id and the message's key take so many.
    owners: Longs = scratch(np.int64, "rows")  # Each is an index into `model_keys`.
    timestamps: Longs = scratch(np.int64, "rows")
    times: Longs = scratch(np.int64, "rows")  # They go by --time-field, or else are the timestamps.
    offsets: Longs = scratch(np.int64, "rows")

    columns: Longs = scratch(np.int64, "fields")  # Each field has this column in the model at `mapped`.
    # This has the same column where the model takes only numbers from the field, and else -1.
    numerics: Longs = scratch(np.int64, "fields")
    mapped: int = integer(saved=False)
    first_bad_rows: Longs = scratch(np.int64, "fields", len(BAD_VALUES))  # See `take_bad_values`.

    def __init__(self, batch: Batch, options: Options) -> None:
        super().__init__()
        self.batch, self.faults, self._limits = batch, dict(batch.faults), options.limits
        self.task = task_of(options.settings)
        texts, numeric, self.names, self.name_tokens = _chosen(
            options.fields, batch.numeric_names, tuple(batch.categories)
        )
        self.texts, self._text_places = EncodedTexts(len(self.names)), texts
        self.columns, self.numerics = np.empty_like(self.name_tokens), np.empty_like(self.name_tokens)
        self.first_bad_rows = filled((len(self.names), len(BAD_VALUES)), _NOT_SEEN)
        has_all = len(numeric) == len(batch.numeric_names)
        numbers = batch.numbers if has_all else batch.numbers[:, numeric]
        self.numbers = np.ascontiguousarray(numbers, np.float64)
        if texts:
            self.text_numbers = np.empty((len(texts), len(batch)))
            self.tokens = np.empty((len(texts), len(batch)), np.int64)
        for name, at in texts.items():
            self.text_numbers[at], self.tokens[at] = cells_of(
                batch.categories[name], self._limits.category_bytes
            )
        self.kinds = batch.all_kinds().copy()
        self.are_flat = (
            np.array(batch.are_flat, np.bool_) if batch.are_flat else np.zeros(len(batch), np.bool_)
        )
        self._read_labels(batch.labels)
        words = np.zeros((3, len(batch)), np.int64)
        self.ids, self.name_bytes, self.owners = words[0], words[1], words[2]
        self.given_ids = None if batch.ids is None else self._read_ids(batch.ids)
        self.model_keys: list[Key] = [None]
        if batch.keys is not None:
            self._read_keys(batch.keys, options)
        unknown = filled(len(batch), -1)
        self.timestamps, self.offsets = _longs(batch.timestamps, unknown), _longs(batch.offsets, unknown)
        self.times = _longs(batch.times, self.timestamps)

    def record_at(self, row: int) -> tuple[Mapping[str, Value], Label | None]:
        return self.batch.features_at(row), self.batch.labels[row]

    def label_column(self) -> Sequence[Label | None]:
        return self.batch.labels

    def split_texts(self, model: Model) -> None:
        """It must come before the model meets the batch, and again whenever the model has changed."""
        for name in (feature.name for feature in model.text_features):
            if (field := self._text_places.get(name)) is not None and self.texts.starts[field] < 0:
                self.texts.add(field, name, self._column(name), model.engine.learner.text_terms is not None)

    def _column(self, name: str) -> Sequence[Value]:
        return self.batch.categories[name]

    def take_bad_values(self) -> list[tuple[str, str]]:
        """Returns the fields that have had each of `BAD_VALUES` since the last call, in order."""
        seen = np.argwhere(self.first_bad_rows != _NOT_SEEN).tolist()
        found = sorted((self.first_bad_rows[at, kind], self.names[at], BAD_VALUES[kind]) for at, kind in seen)
        self.first_bad_rows[:] = _NOT_SEEN
        return [(name, problem) for _, name, problem in found]

    def _read_labels(self, column: Sequence[Label | None]) -> None:
        self.labels, self.plain_labels = self.task.encode_all(column)
        if LEARN_ONLY not in self.kinds.tobytes():
            return
        for row in rows_where((self.kinds == LEARN_ONLY) & (self.labels == NO_TOKEN)):
            self.kinds[row], self.faults[row] = FAULTY, "a `learn_only` record needs a label"

    def _read_ids(self, ids: Sequence[Id | None]) -> Sequence[Id | None] | None:
        if are_all_none(ids):
            return None
        most = self._limits.name_bytes
        hashes, lengths = self.batch.id_hashes, self.batch.id_lengths
        if hashes is None or lengths is None:
            hashes, lengths = measure_ids(ids)
        self.ids[:], self.name_bytes[:] = hashes, lengths
        for row in rows_where(lengths > most // 4):
            if is_longer(text := str(ids[row]), most):
                self.kinds[row] = FAULTY
                self.faults.setdefault(row, str(self._limits.too_long("the id", text)))
        return ids

    def _read_keys(self, keys: Sequence[Key], options: Options) -> None:
        if options.model_per == "key":
            self.model_keys, self.owners = distinct_of(keys)
        may_wait = self.given_ids is not None or options.default_label is not None
        if may_wait and any(keys):
            self.name_bytes += packed(map(length_hint, keys), len(keys))

    @inlined
    def fetch_ahead(self, row: int) -> None:
        """A step reads so much else that the processor does not see that these are read in order."""
        soon, later = min(row + 1, len(self.kinds) - 1), min(row + _WORDS_A_LINE, len(self.kinds) - 1)
        for at in range(0, self.numbers.shape[1], _WORDS_A_LINE):
            prefetch(self.numbers, soon, at)
        if row % _WORDS_A_LINE == 0:
            for words in (self.labels, self.plain_labels, self.ids, self.owners, self.times, self.offsets):
                prefetch(words, later)
            for field in range(len(self.tokens)):
                prefetch(self.tokens, field, later)
                prefetch(self.text_numbers, field, later)

    @inlined
    def _cell(self, row: int, field: int) -> tuple[float, int]:
        if field < len(self.tokens):
            return self.text_numbers[field, row], self.tokens[field, row]
        return self.numbers[row, field - len(self.tokens)], NO_TOKEN

    @inlined
    def has_value(self, row: int, field: int) -> bool:
        number, token = self._cell(row, field)
        return abs(number) < np.inf or token != NO_TOKEN

    @kernel
    def count_values(self, row: int) -> int:
        values = 0
        for field in range(len(self.name_tokens)):
            values += self.has_value(row, field)
        return values

    @kernel
    def write(self, row: int, model: Codebook, address: int, is_admitted: int) -> bool:
        """Puts the row in the model's row buffer. Returns whether the model must grow for it first."""
        buffer, entries, values, numerics = model.row, model.columns, model.row.values, self.numerics
        if self.mapped != address:
            self.mapped = address
            for field in range(len(self.name_tokens)):
                column = self.columns[field] = model.column_of(self.name_tokens[field])
                is_numeric = column != NOT_FOUND and entries[column]["categorical"] < 0
                self.numerics[field] = column if is_numeric else -1
        for column in range(buffer.columns):
            buffer.values[column], buffer.tokens[column] = entries[column]["absent"], NO_TOKEN
        buffer.word_count, held_back, must_grow = 0, 0, False
        for field in range(len(numerics)):
            number, token = self._cell(row, field)
            if numerics[field] >= 0 and abs(number) <= OUTLIER_FACTOR:  # Most values need no more thought.
                values[numerics[field]] = number
                continue
            column, is_number = self.columns[field], abs(number) < np.inf
            if not (is_number or token):
                continue
            if column == NOT_FOUND:
                must_grow |= not model.field_admission.holds_back(self.name_tokens[field])
                held_back += 1
                continue
            entry = entries[column]
            numeric, categorical = entry["numeric"], entry["categorical"]
            if is_number and numeric >= 0:
                is_outlier = model.column_stats.is_outlier(numeric, abs(number))
                values[numeric] = np.nan if is_outlier else number
            if categorical >= 0 and (entry["counts_numbers"] or not is_number):
                must_grow |= model.write_category(categorical, number, token, is_admitted) == NEW
            if entry["is_text"] and token and self.texts.has_words(row, field):
                must_grow |= self.texts.write(row, field, model, categorical)
                held_back += self.texts.count_tags(row, field)
        return must_grow or not model.field_admission.candidates.has_room_for(held_back)

    @inlined
    def _note_bad_value(self, row: int, field: int, kind: int) -> int:
        self.first_bad_rows[field, kind] = min(self.first_bad_rows[field, kind], row)
        return 1

    @kernel
    def count(self, row: int, model: Codebook, counts: Longs) -> bool:
        """Follows `write`, once the row is sure to be taken. Returns whether the model is due a review."""
        admission, column_stats, is_due = model.field_admission, model.column_stats, model.count_record()
        for field in range(len(self.name_tokens)):
            (number, token), column = self._cell(row, field), self.columns[field]
            if self.numerics[field] >= 0 and column_stats.is_usual(column, abs(number)):
                admission.use(column)
                continue
            is_number = abs(number) < np.inf
            if not (is_number or token):
                continue
            if column == NOT_FOUND:
                admission.sight(self.name_tokens[field])
                counts[tally.HELD_BACK_VALUES] += 1
                continue
            admission.use(column)
            entry = model.columns[column]
            if entry["is_text"] and token and self.texts.has_words(row, field):
                self.texts.sight_tags(row, field, model, column)
            if is_number:
                if entry["numeric"] >= 0 and column_stats.note_number(entry["numeric"], abs(number)):
                    counts[tally.OUTLIERS] += self._note_bad_value(row, field, _OUTLIER)
            elif entry["categorical"] < 0 and not np.isnan(number):
                is_due |= column_stats.note_text(column)
                counts[tally.UNPARSED] += self._note_bad_value(row, field, _UNPARSED)
        return is_due or admission.is_crowded()


class OneRow(EncodedBatch):
    """Records with the same fields that come one at a time overwrite each other in this batch."""

    def __init__(self, names: Sequence[str], options: Options) -> None:
        super().__init__(Batch((), np.empty((1, 0)), [None], {name: [None] for name in names}), options)
        self._record: tuple[Mapping[str, Value], Label | None] = {}, None
        self._numbers: Any = self.text_numbers.reshape(-1).data
        self._tokens = self.tokens.reshape(-1).data
        self._kinds, self._labels, self._plain = self.kinds.data, self.labels.data, self.plain_labels.data

    def load(self, kind: int, features: Mapping[str, Any], label: Label | None) -> bool:
        """Returns False if a value is not a plain one, and needs a reader."""
        numbers, tokens, most = self._numbers, self._tokens, self._limits.category_bytes
        for at, name in enumerate(self.names):
            if type(value := features[name]) is float:
                numbers[at], tokens[at] = value, NO_TOKEN
            elif type(value) in _PLAIN:
                numbers[at], tokens[at] = cell_of(value, most)
            else:
                return False
        self._labels[0], self._plain[0] = self.task.encode(label)
        self._kinds[0], self._record = kind, (features, label)
        if len(self.texts.bounds):
            self.texts.clear()
        return True

    def _column(self, name: str) -> Sequence[Value]:
        return [self._record[0].get(name)]

    def identify(self, id_: Id) -> None:
        """Every record of this batch must get an id, or none."""
        self._limits.check_name("the id", text := str(id_))
        self.ids[0], self.name_bytes[0], self.given_ids = id_hashes([text])[0], len(text), [text]

    def record_at(self, row: int) -> tuple[Mapping[str, Value], Label | None]:
        return self._record

    def label_column(self) -> Sequence[Label | None]:
        return self._record[1:]


@lru_cache(16)
def _chosen(
    fields: Fields, numeric_names: tuple[str, ...], other_names: tuple[str, ...]
) -> tuple[dict[str, int], list[int], list[str], Longs]:
    """Returns the features' places among the texts and among a batch's numbers, their names and tokens."""
    # They are sorted, so that a record's words stand in the same order in any batch.
    texts = {name: at for at, name in enumerate(sorted(filter(fields.selects, other_names)))}
    numeric = [at for at, name in enumerate(numeric_names) if fields.selects(name)]
    names = [*texts, *(numeric_names[at] for at in numeric)]
    return texts, numeric, names, np.array(list(map(known_token, names)), np.int64)


def _longs(values: Any, otherwise: Longs) -> Longs:
    return otherwise if values is None else np.ascontiguousarray(values, np.int64)
