"""This module finds the record inside a message of Kafka Connect or Debezium.

Debezium sends a change as `op`, `before` and `after`. Its transform ExtractNewRecordState *flattens* that to
the row alone, beside which it may put metadata, under names that begin with two underscores.
"""

from collections.abc import Collection, Iterator, Sequence
from types import NoneType
from typing import Any

from awoe.core.config.limits import Refusal, quoted
from awoe.core.config.options import Options
from awoe.core.formats.columns import ABSENT
from awoe.core.formats.connect import Payloads, is_by_connect, is_wrapped, read_variable_decimal
from awoe.core.formats.documents import Documents
from awoe.core.formats.roles import Roles
from awoe.core.formats.warnings import Warnings

_NEW_ROW = ("c", "r")  # The row was created, or read by a snapshot.
_UPDATE = "u"
_NO_ROW = ("d", "t", "m")  # These are a deletion, a truncation and a message in the database's log.
_OPS = (*_NEW_ROW, _UPDATE, *_NO_ROW)
_KEYS_OF_A_CHANGE = frozenset({"op", "before", "after", "source", "transaction", "ts_ms", "ts_us", "ts_ns"})
MARKS_OF_A_CHANGE = ("op", "__op", "__deleted")
_NO_OP = (
    "Debezium's flattened rows have no `__op`, so each update of a row that has its label is predicted and"
    " learnt again: give ExtractNewRecordState add.fields=op"
)


def may_be_envelope(keys: Collection[str]) -> bool:
    return (
        _may_be_change(keys)
        or "__op" in keys
        or "__deleted" in keys
        or ("payload" in keys and "schema" in keys)
    )


def _may_be_change(keys: Collection[str]) -> bool:
    return "op" in keys and ("after" in keys or "source" in keys)


class Unwrapper:
    """A document that is not wrapped stays as it is, so that plain records and labels may come too."""

    def __init__(self, options: Options, warnings: Warnings | None = None) -> None:
        self._fields, self._warnings = options.fields, warnings or Warnings()
        self._payloads = Payloads(Roles.of(options), options.limits.nesting + 1)
        self._named = {name.casefold() for _, name in options.fields.named()}

    def unwrap(self, documents: list[Any], faults: dict[int, str], keeps_rows: bool = False) -> list[int]:
        """Changes the documents, and adds to `faults`. Returns the rows to pass over.

        An update that brings a label becomes an id with that label, or with `keeps_rows` its whole row.
        """
        if self._fields.envelope == "none" or {dict, NoneType}.isdisjoint(map(type, documents)):
            return []
        updates: dict[int, Any] = {}  # This holds each update's `before`.
        for row, document in enumerate(documents):
            if type(document) is not dict or not may_be_envelope(document):
                continue
            try:
                documents[row], change = self.opened(document)
                if change and change["op"] == _UPDATE:
                    updates[row] = change.get("before")
            except Refusal as refusal:
                documents[row], faults[row] = ABSENT, str(refusal)
            except RecursionError:
                documents[row], faults[row] = ABSENT, "the schema is nested too deeply"
        afters = [documents[row] for row in updates]
        for row, after, label in zip(updates, afters, self._labels([*updates.values()], afters), strict=True):
            documents[row] = after if label and keeps_rows else label
            if label and not keeps_rows and label[self._fields.id_field] is None:
                faults[row] = f"the updated row has no {quoted(self._fields.id_field)}: give --id-field"
        return [row for row, document in enumerate(documents) if document is None]

    def opened(self, document: Any) -> tuple[Any, dict[str, Any] | None]:
        """Returns what is inside the document's envelopes, and Debezium's change if that is one of them."""
        envelope, is_of_table = self._fields.envelope, False
        if is_wrapped(document) and (envelope != "auto" or is_by_connect(document)):
            document, is_of_table = self._payloads.of(document), _is_table_row(document["schema"])
        if type(document) is not dict or envelope == "connect":
            return document, None
        change = document if _is_change(document, envelope) else self._unflattened(document, is_of_table)
        return (_row_after(change), change) if change else (document, None)

    def _unflattened(self, row: dict[str, Any], is_of_table: bool) -> dict[str, Any] | None:
        """Returns the change that a flattened row stands for, or None if nothing marks it as one."""
        op, is_deleted = row.get("__op"), row.get("__deleted")
        if op not in _OPS:
            if not (is_of_table or is_deleted in ("true", "false")):
                return None
            op = "d" if is_deleted == "true" else "c"
            self._warnings.add(_NO_OP)
        return {"op": op, "after": {name: value for name, value in row.items() if self._keeps(str(name))}}

    def _keeps(self, name: str) -> bool:
        return not name.startswith("__") or name.casefold() in self._named

    def _labels(self, befores: Sequence[Any], afters: Sequence[Any]) -> Iterator[dict[str, Any] | None]:
        """Without its features, an update can be a waiting record's label and nothing else."""
        fields, rows = self._fields, Documents(afters, self._fields)
        columns = {name: rows.values(name) for name in (fields.id_field, fields.label_field)}
        if fields.label_time_field:  # Otherwise the row's only time is most likely that of its making.
            columns |= {name: rows.values(name, is_anywhere=True) for name in fields.time_fields}
        for at, old in enumerate(Documents(befores, fields).values(fields.label_field)):
            message = {name: values[at] for name, values in columns.items()}
            yield None if message[fields.label_field] in (None, "", old) else message


def features_inside(record: dict[Any, Any], options: Options) -> dict[Any, Any]:
    """Returns the row in an envelope, without its label and id. Any other record stays as it is."""
    if options.fields.envelope == "none" or (row := Unwrapper(options).opened(record)[0]) is record:
        return record
    if type(row) is not dict:
        raise Refusal("the envelope holds no record")
    fields = options.fields.spelt_as(list(map(str, row)))
    return {name: value for name, value in row.items() if name not in (fields.label_field, fields.id_field)}


def _is_table_row(schema: Any) -> bool:
    """Debezium names a row's schema `<prefix>.<database or schema>.<table>.Value`."""
    name = schema.get("name") if type(schema) is dict else None
    return type(name) is str and name.endswith(".Value") and name.count(".") >= 3


def _is_change(document: dict[str, Any], envelope: str) -> bool:
    """Under `auto`, a user's own record with some of the same keys must not pass for a change."""
    if envelope != "auto" or not _may_be_change(document):
        return envelope == "debezium" and _may_be_change(document)
    op, source = document["op"], document.get("source", {})
    if op not in _OPS or type(source) is not dict:
        return False
    if "connector" in source and "ts_ms" in source:
        return True
    if not _KEYS_OF_A_CHANGE.issuperset(document) or not ("before" in document or "source" in document):
        return False
    rows = {type(document.get("before")), type(document.get("after"))} - {NoneType}
    return rows == {dict} if rows else op == "t" or "connector" in source


def _row_after(change: dict[str, Any]) -> dict[str, Any] | None:
    if (op := change["op"]) in _NO_ROW:
        return None
    if op not in (*_NEW_ROW, _UPDATE):
        raise Refusal("the change's `op` is none of Debezium's c, r, u, d, t and m")
    if type(after := change.get("after")) is not dict:
        raise Refusal("the change's `after` is not an object")
    if dict in map(type, after.values()):
        return {name: read_variable_decimal(name, value) for name, value in after.items()}
    return after
