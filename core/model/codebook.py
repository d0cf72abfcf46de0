"""The codebook lets kernels look up a field's column, a category's code and a label's target."""

from collections.abc import Iterable, Sequence

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Ints, Longs, Records, State, integer, link, part, real, scratch
from awoe.core.features.row import ANY_OUTPUT, FieldKind, Row
from awoe.core.model.admission import CLASS_RULES, FIELD_RULES, AdmissionFilter
from awoe.core.model.cells import TOO_LONG, known_token
from awoe.core.model.column_stats import ColumnStats
from awoe.core.model.features import NO_BUCKET, Feature
from awoe.core.model.int_map import NOT_FOUND, IntMap
from awoe.core.model.texts import NAMING_VALUES, category_token, is_mask
from awoe.core.monitors.watch import Watch
from awoe.core.records.tokens import NO_TOKEN, number_token
from awoe.core.records.values import plain_class

UNLABELLED, NEW_LABEL, HELD_BACK = -1, -2, -3  # A label that can be learnt has a code from 0 up.
NEW = np.inf  # A value that the model must grow for has this code. An engine takes it as missing.
FIRST_REVIEW, REVIEW_RECORDS = 512, 4_096

# `numeric` and `categorical` are the columns of the same field, or -1.
_COLUMN = np.dtype(
    [
        ("numeric", np.int32),
        ("categorical", np.int32),
        ("counts_numbers", np.bool_),
        ("is_full", np.bool_),
        ("is_text", np.bool_),
        ("takes_flags", np.bool_),
        ("bucket", np.float64),
        ("absent", np.float64),  # A record that lacks the field has this value.
    ],
    align=True,
)
# A key is a token, offset by the kind of name that it is. Each column's categories are a kind.
_FIELD, _LABEL, _PLAIN_LABEL, _FIRST_COLUMN = range(1, 5)
_SPREAD = 0x9E3779B1
_UNNAMED = 1 << 40  # This is added to the code of a category that may yet get its name.


class Codebook(State):
    """All but its statistics follow from the model's names. Its address stands for the model."""

    # Only these hold while the model is evicted.
    pending: int = integer(saved=False)  # This many of its records wait.
    idle_place: int = integer(saved=False)  # This is in the queue of --key-timeout, or -1.
    needs_binding: int = integer(saved=False)  # It is new, or was evicted or grew since it was last bound.

    row: Row = link(Row)
    watch: Watch = part(Watch)
    codes: IntMap = part(IntMap)
    categories: IntMap = part(IntMap)  # A mask can spell any key, so these stay apart from the other codes.
    columns: Records = scratch(_COLUMN, "columns")
    serials: Ints = scratch(np.int32, "classes")  # Each is a place in `Model.classes_ever`.
    default_target: float = real(saved=False)  # This is --default-label's.
    takes_numbers: int = integer(saved=False)  # Each label's second token then holds the bits of a float.
    classes_id: int = integer(saved=False)  # This is the `id` of its classes when it was last bound.
    has_quantities: int = integer(saved=False)  # Its classes look like values of a quantity.

    field_admission: AdmissionFilter = part(AdmissionFilter)  # A field is counted at its first column.
    class_admission: AdmissionFilter = part(AdmissionFilter)
    column_stats: ColumnStats = part(ColumnStats)

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.field_admission = AdmissionFilter(FIELD_RULES)
        self.class_admission = AdmissionFilter(CLASS_RULES)
        self.column_stats = ColumnStats()
        self.watch, self.idle_place = watch, -1

    @staticmethod
    def vacant_table() -> Longs:
        """Returns a table for a model that is not loaded yet."""
        table = np.zeros(Codebook.words, np.int64)
        table[Codebook.fields["idle_place"].offset], table[Codebook.fields["needs_binding"].offset] = -1, 1
        return table

    def move_to(self, table: Longs, address: int) -> None:
        """Makes it serve the model that owns this table."""
        first = Codebook.fields["row"].offset
        table[first:] = self.table[first:]
        self.table, self.address = table, address
        self.words_as = {"i": table.data, "f": table.view(np.float64).data}

    def reserve_like(self, other: "Codebook") -> None:
        self.grow({"columns": len(other.columns), "classes": len(other.serials)})
        self.column_stats.grow({"columns": len(other.column_stats.columns)})
        self.codes.reserve(other.codes.count - self.codes.count)
        self.categories.reserve(other.categories.count - self.categories.count)
        for own, others in (
            (self.field_admission, other.field_admission),
            (self.class_admission, other.class_admission),
        ):
            own.grow({"names": len(others.uses)})

    def start(self, row: Row) -> None:
        """Starts with no names."""
        self.row, self.codes, self.categories = row, IntMap(), IntMap()

    def note_fields(self, fields: Iterable[Sequence[Feature]]) -> None:
        """Notes the features of each field that is new or has changed."""
        firsts = {}
        for features in fields:
            if (needed := features[-1].column + 1) > len(self.columns):
                self.columns = np.resize(self.columns, 2 * needed)
            numeric = next((one.column for one in features if one.kind is FieldKind.NUMBER), -1)
            entry: tuple[float | None, ...] = (numeric, -1, False, False, False, False, NEW)
            for one in features:
                if one.categories is not None:
                    bucket = {None: NEW, NO_BUCKET: np.nan}.get(one.bucket, one.bucket)
                    flags = one.counts_numbers, one.is_full, one.is_text, one.takes_flags
                    entry = (numeric, one.column, *flags, bucket)
            for one in features:
                self.columns[one.column] = (*entry, np.nan if one.flag_of is None else 0.0)
            firsts[features[0].name] = features[0].column
        self._note(_FIELD, firsts)

    def note_categories(self, feature: Feature, codes: dict[str, int]) -> None:
        if codes:
            keys = [category_token(name) + (_FIRST_COLUMN + feature.column) * _SPREAD for name in codes]
            values = [
                code + _UNNAMED * (is_mask(name) and not feature.is_text) for name, code in codes.items()
            ]
            self.categories.update(keys, values)

    def category_of(self, feature: Feature, name: str) -> int | None:
        """Returns a category's code, whether it is given or kept by its name or by its mask."""
        (code,) = self.categories.values_of(
            [category_token(name) + (_FIRST_COLUMN + feature.column) * _SPREAD]
        )
        return None if code == NOT_FOUND else int(code) % _UNNAMED

    def note_class(self, text: str, code: int, plain_code: int) -> None:
        """`plain_code` is that of its other spellings."""
        self._note(_LABEL, {text: code})
        self._note(_PLAIN_LABEL, {plain_class(text): plain_code})

    def _note(self, kind: int, codes: dict[str, int]) -> None:
        if codes:
            self.codes.update([known_token(text) + kind * _SPREAD for text in codes], [*codes.values()])

    @inlined
    def column_of(self, field: int) -> int:
        return self.codes.get(field + _FIELD * _SPREAD)

    @inlined
    def output_for(self, label: int, plain: int) -> int:
        """Returns the output of the class with these tokens, or ANY_OUTPUT for no token."""
        if label == NO_TOKEN:
            return ANY_OUTPUT
        code = self.codes.get(label + _LABEL * _SPREAD)
        if code < 0:  # It is spelt otherwise, or is declared and has had no label of its own.
            code = self.codes.get(plain + _PLAIN_LABEL * _SPREAD)
        return NEW_LABEL if code == NOT_FOUND else code

    @inlined
    def code_for(self, label: int, plain: int) -> int:
        """Returns the code of a record's label, however it is spelt. Every number has the code 0."""
        if label == NO_TOKEN:
            return UNLABELLED
        if self.takes_numbers:
            return 0
        code = self.codes.get(label + _LABEL * _SPREAD)
        if code == NOT_FOUND:
            code = self.codes.get(plain + _PLAIN_LABEL * _SPREAD)
        if code != NOT_FOUND:
            return code
        admission = self.class_admission
        return (
            HELD_BACK if admission.holds_back(plain) and admission.candidates.has_room_for(1) else NEW_LABEL
        )

    @inlined
    def target_for(self, code: int, plain: int) -> float:
        """It is NaN unless the label can be learnt."""
        if code < 0:
            return np.nan
        return float(np.int64(plain).view(np.float64)) if self.takes_numbers else float(code)

    @inlined
    def stable_code(self, target: float) -> float:
        """Returns a class's place in `classes_ever`, which no renumbering changes. A number is kept."""
        return target if self.takes_numbers or target < 0 else float(self.serials[int(target)])

    @inlined
    def count_label(self, code: int, plain: int) -> bool:
        """Returns whether a review is due. A default label has the code UNLABELLED."""
        admission = self.class_admission
        admission.ticks += 1
        if code == HELD_BACK:
            admission.sight(plain)
        elif code >= 0 and not self.takes_numbers:
            admission.use(code)
        return admission.is_crowded()

    @inlined
    def count_record(self) -> bool:
        """Returns whether a review is due."""
        self.field_admission.ticks += 1
        return self.field_admission.ticks == FIRST_REVIEW or self.field_admission.ticks % REVIEW_RECORDS == 0

    @inlined
    def write_category(self, column: int, number: float, token: int, is_admitted: int) -> float:
        """Puts a cell that is not missing in the row. Returns its code, or NEW if the model must grow."""
        token = token or number_token(number)
        code = float(self.categories.get(token + (_FIRST_COLUMN + column) * _SPREAD))
        if code == NOT_FOUND:
            entry = self.columns[column]
            code = entry["bucket"] if entry["is_full"] or number == TOO_LONG or is_admitted else NEW
        elif code >= _UNNAMED:
            self.row.values[column], self.row.tokens[column] = code - _UNNAMED, token
            numeric = self.columns[column]["numeric"]
            seen = self.field_admission.uses[numeric if 0 <= numeric < column else column]["seen"]
            return NEW if seen >= NAMING_VALUES and number != TOO_LONG else code - _UNNAMED
        self.row.values[column], self.row.tokens[column] = code, token
        return code
