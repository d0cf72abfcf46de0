"""This module gathers the features of nested documents as columns, by dotted name."""

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from types import NoneType

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.limits import Refusal, quoted
from awoe.core.config.options import Options
from awoe.core.formats.columns import Column, Mask, bool_array, is_container, is_deeper, items_of
from awoe.core.formats.lists import summary_of
from awoe.core.records.batch import Rows, filled, packed
from awoe.core.records.values import EXACT_INTEGERS, Value

_NUMBERS = frozenset({float, int, NoneType})
_VECTOR_ITEMS = frozenset({float, int, bool, list})
# These names are no features, each in the rows of its mask or, with True, in all.
Reserved = Mapping[str, Mask | bool]
_FEW_CELLS = 1 << 18
_MOST_GAPS = 16  # A batch of more cells than that may have so many for each value.


def are_mostly_gaps(columns: int, rows: int, values: int) -> bool:
    return bool(rows > 1 and columns * rows > max(_FEW_CELLS, _MOST_GAPS * values))


class Flattener:
    """A flattener serves one batch. A row's first fault counts, and ends the work on that row."""

    def __init__(
        self, options: Options, rows: int, has: Callable[[str], Mask | bool] = lambda _: False
    ) -> None:
        """`has` says which rows have a field of exactly some name, as `Fields.keeps` needs to know."""
        self._has = has
        self.skipped = ""  # The field of this name has been added already, under the names inside it.
        self._fields, self._limits, self._rows = options.fields, options.limits, rows
        self.leaves: dict[str, list[Column]] = defaultdict(list)
        self.leaf_count = 0
        self.is_too_sparse = False  # It has given up, and the rows must be flattened a few at a time.
        self.faults: dict[int, str] = {}
        self.suspects: set[int] = set()  # These rows may be nested too deeply.
        self._is_sound = filled(rows, True, np.bool_)
        self._filled: dict[str, set[int]] = {}  # If a name has several leaves, these rows have it.
        self._uncounted: list[Column] = []
        self._counts, self._most = np.zeros(rows, np.int64), 0

    def refuse(self, rows: Rows, cause: object) -> None:
        self.faults |= dict.fromkeys(rows[self._is_sound[rows]].tolist(), str(cause))
        self._is_sound[rows] = False

    def add(self, containers: Column, depth: int, reserved: Reserved, prefix: str = "") -> None:
        """`depth` counts these containers and those around them."""
        if self.faults:
            containers = containers.where(self._is_sound[containers.rows])
        if depth > self._limits.nesting:
            return self.suspects.update(containers.rows.tolist())
        for column in self.apart(containers):
            self.is_too_sparse |= dict in column.kinds and are_mostly_gaps(
                len(column.keys), len(column.rows), column.sizes().sum()
            )
            if self.is_too_sparse:
                break
            if self.refuses_outright(column, reserved, prefix):
                continue
            for key, child in column.children():
                self.add_field(prefix + key, child, depth, reserved)
                if self.is_too_sparse or self.has_ended(column):
                    break
        return None

    def add_field(self, name: str, column: Column, depth: int, reserved: Reserved) -> None:
        if name == self.skipped != "":
            return None
        if (is_reserved := reserved.get(name, False)) is True or not self._fields.selects_under(name):
            return self.pass_over(column, depth)
        if (is_kept := self._fields.keeps(name, self._has) & (is_reserved ^ True)) is not True:
            self.pass_over(column, depth)
            column = column.where(np.broadcast_to(is_kept, self._rows)[column.rows] & column.is_present())
        plain, nested = column.divide()
        if plain.values and self._fields.selects(name):
            self._add_leaf(name, plain)
        for containers in nested:
            try:  # The name is checked before each of a great many values is given a copy of it.
                self._limits.check_name("a field name", name)
            except Refusal as refusal:
                self.refuse(containers.rows[containers.sizes() > 0], refusal)
            if list in containers.kinds and not self._fields.names_position_in(name):
                containers = self._add_summaries(name, containers, depth, reserved)
            self.add(containers, depth + 1, reserved, name + ".")
        return None

    def _add_summaries(self, name: str, lists: Column, depth: int, reserved: Reserved) -> Column:
        """Adds the lists of texts or of objects, and returns the others, which go by position."""
        is_vector = bool_array(len(one) > 0 and type(one[0]) in _VECTOR_ITEMS for one in lists.values)
        self.pass_over(lists.where(~is_vector), depth)
        by_name: dict[str, dict[int, Value]] = defaultdict(dict)
        for at in np.flatnonzero(~is_vector & self._is_sound[lists.rows]).tolist():
            summary = summary_of(name, lists.values[at], self._fields, self._limits)
            is_vector[at] = summary is None
            if (
                len(own := [one for one in summary or () if self._fields.selects(one)])
                > self._limits.features
            ):
                self._refuse_as_wide(lists.rows[at : at + 1])
            elif summary:
                for one in own:
                    by_name[one][lists.rows[at]] = summary[one]
        for one, values in sorted(by_name.items()):
            self.add_field(one, Column(np.array([*values]), [*values.values()]), depth, reserved)
        return lists.where(is_vector)

    def pass_over(self, column: Column, depth: int) -> None:
        if any(is_deeper(one.values, self._limits.nesting - depth) for one in column.divide()[1]):
            self.suspects.update(column.rows.tolist())

    def pass_over_fields(self, documents: Column) -> None:
        for key, child in documents.children():
            if not key == self.skipped != "":
                self.pass_over(child, 1)

    def has_ended(self, column: Column) -> bool:
        return not (self._is_sound[column.rows[0]] or self._is_sound[column.rows].any())

    def has_many_gaps(self) -> bool:
        cells = len(self.leaves) * self._rows
        return cells > _FEW_CELLS and are_mostly_gaps(len(self.leaves), self._rows, self.counts().sum())

    def counts(self) -> NDArray[np.int64]:
        """Returns how many features each row has, nulls included."""
        for leaf in self._uncounted:
            self._counts[leaf.places(self._rows)] += leaf.is_present()
        self._uncounted, self._most = [], int(self._counts.max(initial=0))
        return self._counts

    def columns(self) -> tuple[tuple[str, ...], NDArray[np.float64], dict[str, Sequence[Value]]]:
        """Returns the features as a batch takes them."""
        numbers: dict[str, NDArray[np.float64]] = {}
        others: dict[str, Sequence[Value]] = {}
        for name, leaves in self.leaves.items():
            if (column := self._as_numbers(leaves)) is not None:
                numbers[name] = column
            elif len(leaves) == 1 and len(leaves[0].rows) == self._rows:
                others[name] = leaves[0].values
            else:
                dense = np.full(self._rows, None)
                for leaf in leaves:
                    leaf.fill(dense)
                others[name] = dense.tolist()
        return tuple(numbers), np.array([*numbers.values()]).reshape(len(numbers), self._rows).T, others

    def apart(self, containers: Column) -> list[Column]:
        """Groups containers past the limit by their keys, so that the work on them can stop early."""
        most = self._limits.features
        if containers.kinds.isdisjoint((dict, list)) or max(map(len, containers.values)) <= most:
            return [containers] if containers.values else []
        is_wide = containers.sizes() > most
        wide = containers.where(is_wide)
        alike: dict[object, list[int]] = defaultdict(list)
        for at, one in enumerate(wide.values):
            alike[tuple(one) if type(one) is dict else len(one)].append(at)
        groups = [
            Column(wide.rows[some], [wide.values[at] for at in some], wide.kinds) for some in alike.values()
        ]
        return groups + self.apart(containers.where(~is_wide))

    def refuses_outright(self, alike: Column, reserved: Reserved, prefix: str = "") -> bool:
        """Refuses containers that are each past the limit, since a column for each value costs far more."""
        most = self._limits.features
        if alike.kinds.isdisjoint((dict, list)) or len(alike.values[0]) <= most:
            return False
        for container in alike.values:
            names = (f"{prefix}{key}" for key, one in items_of(container) if not is_container(type(one)))
            selected = (name for name in names if name not in reserved and self._fields.selects(name))
            selected = (name for name in selected if self._fields.keeps(name, self._has) is True)
            if next(islice(selected, most, None), None) is None:
                return False
        self._refuse_as_wide(alike.rows)
        return True

    def _refuse_as_wide(self, rows: Rows) -> None:
        self.refuse(rows, self._limits.refusal("the record has too many features", "features"))

    def _add_leaf(self, name: str, leaf: Column) -> None:
        if others := self.leaves[name]:
            leaf = leaf.where(leaf.is_present())
            if len(others) == 1:
                others[0] = others[0].where(others[0].is_present())
                self._filled[name] = set(others[0].rows.tolist())
            if twice := self._filled[name].intersection(rows := leaf.rows.tolist()):
                self.refuse(np.array([*twice]), f"two fields are both named {quoted(name)}")
            self._filled[name].update(rows)
        others.append(leaf)
        self.leaf_count += 1
        self._uncounted.append(leaf)
        if self._most + len(self._uncounted) > self._limits.features:
            too_many = np.flatnonzero(self.counts() > self._limits.features)
            self._refuse_as_wide(too_many)
            self._counts[too_many] = 0
            self._most = int(self._counts.max())

    def _as_numbers(self, leaves: list[Column]) -> NDArray[np.float64] | None:
        column = filled(self._rows, np.nan, np.float64)
        for leaf in leaves:
            if not leaf.kinds <= _NUMBERS:
                return None
            try:
                values = (
                    [np.nan if one is None else one for one in leaf.values]
                    if NoneType in leaf.kinds
                    else leaf.values
                )
                numbers = packed(values, len(values), "d")
            except struct.error:  # A whole number is too large for a float.
                return None
            if int in leaf.kinds and (np.abs(numbers) >= EXACT_INTEGERS).any():
                return None
            column[leaf.places(self._rows)] = numbers
        return column
