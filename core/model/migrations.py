"""Brings what an older release stored to today's form, once, as it is loaded. No other code knows old forms.

Each step knows its old form by the contents, since a release may have copied older arrays under its own
number. A step spells out the names and values of its time, so that later changes to the code leave it alone.
"""

import io
import math
import pickle
import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pickletools import genops
from typing import Any

import msgspec
import numpy as np

from awoe.core.config.limits import quoted
from awoe.core.config.options import Options
from awoe.core.config.settings import Settings
from awoe.core.errors import UserError
from awoe.core.model.evicted import DamagedModel, EvictedModel, Layout, compress
from awoe.core.model.saved import EVERY_MODEL, Arrays, SavedModels, from_array, require_plain, to_array, under

# An option that is missing from stored ones gets the value that they ran with, which may not be the default.
_RAN_WITH = {"envelope": "none", "features_field": "features", "task": "classify", "cleans_labels": False}
_OLD_LIMITS = {"waiting_records": 100_000, "partition_bytes": 512 << 20, "entities": 100_000}

_FIRST_PREFIXES = {
    r"learner\.awaited\.": "experts.stack.awaited.",
    r"learner\.((slow|fast|awoe)_vote|(slow|fast)_linear|neighbours|sequence|stack)\.": r"experts.\1.",
    r"(learner\.forest|learner|judge)\.": "",
}
_TREE_COUNTS = "count", "planned", "most_leaves", "outputs", "columns", "most_bins"
_PICKLED_NAMES = {
    *("core.classifier.AWOE", "core.saved.SavedModels", "core.options.Options"),
    *("core.settings.Settings", "core.limits.Limits", "core.fields.Fields"),
    # Pickle builds arrays, bytes and plain objects with these.
    *("numpy.dtype", "numpy.ndarray"),
    *("numpy._core.multiarray._reconstruct", "numpy._core.numeric._frombuffer"),
    *("_codecs.encode", "__builtin__.bytes", "__builtin__.object", "copy_reg._reconstructor"),
}


def migrate_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Takes and returns the flat names of `Options.flat`."""
    return {**_RAN_WITH, **stored}


def migrate_file(saved: SavedModels, version: int) -> SavedModels:
    """Gives an old file or pickle today's defaults in place of old ones on which no model depends.

    These limits have only been raised, and only a group's models are named after partitions.
    """
    if version >= 3:
        return saved
    flat = {name: one for name, one in saved.options.flat().items() if (name, one) not in _OLD_LIMITS.items()}
    if EVERY_MODEL in saved.models and flat["model_per"] == "partition":
        del flat["model_per"]
    return replace(saved, options=Options.of(flat))


def migrate_journal(body: bytes) -> bytes:
    """Takes and returns a journal's JSON. Format 1 listed each message's position and source."""
    if not body.startswith(b"["):
        return body
    rows = np.array(msgspec.json.decode(body), np.int64)
    first = int(rows[0, 0])
    rows[:, 0] = np.diff(rows[:, 0], prepend=first)
    return msgspec.json.encode({"first": first, "steps": zlib.compress(rows.astype("<i4").tobytes())})


def migrate_waiting(arrays: Arrays) -> Arrays:
    """Adds the columns that the waiting records lacked. Their count and clock stood among their names."""
    if "head" in arrays:
        return arrays
    count = len(arrays["timestamp"])
    added = {"notes": 0, "happened": arrays["timestamp"], "overruled": -1, "is_paused": 0, "is_presumed": 0}
    added |= {"is_open": True, "share": 1.0, "rank": np.random.default_rng(0).random(count)}
    old = {name: np.full(count, value) for name, value in added.items()} | arrays
    return _with_outputs(old) | {"head": arrays["names"]}


def _with_outputs(old: Arrays) -> Arrays:
    """A record waited with its second class's probability alone, which tells all only among two classes."""
    second, is_binary = old["probability"], np.maximum(old["published"], old["overruled"]).max(initial=0) < 2
    is_known = ~np.isnan(second) & is_binary
    ends = np.cumsum(old["width"].astype(np.int64) + old["notes"])[is_known]
    outputs = np.column_stack([1 - second, second])[is_known]
    return old | {
        "target": np.where(old["label"] < 0, np.nan, old["label"]),
        "cached": old["notes"],
        "outputs": 2 * is_known,
        "values": np.insert(old["values"], ends.repeat(2), outputs.ravel()),
    }


def migrate_part(data: bytes, layouts: Mapping[str, Layout]) -> bytes:
    """Turns an image, as format 2 called an evicted model, into today's form. It leaves other parts."""
    if not data.startswith(b"AWOI"):
        return data
    layout_id, size, _, labels, firing, names, rules, classes, _, encoded = msgspec.msgpack.decode(data[4:])
    layout, runs = layouts[layout_id], io.BytesIO(encoded)
    pieces = [_decode_runs(runs, 8 * layout.words)]
    lengths = iter(np.frombuffer(pieces[0], np.int64)[len(layout.scalars) :].tolist())
    for array in layout.arrays:
        pieces.append(_decode_runs(runs, array.item_bytes * math.prod(islice(lengths, array.axes))))
    memory = b"".join(pieces)
    header = layout_id, size, labels, firing, names, rules, classes
    return EvictedModel(*header, len(memory), compress(memory)).to_bytes()


def _decode_runs(runs: io.BytesIO, size: int) -> bytes:
    """Format 2 wrote each run of equal 8-byte words as a tag, the word, and perhaps a length.

    The tag's low four bits are 0 to 8 for that many low bytes of the word, or 9 for its top two. The high
    four are the length less one, or 15 if the length follows in four bytes. Leftover bytes come last.
    """
    pieces, words = [], size // 8
    while words:
        if not (tag := runs.read(1)):
            raise DamagedModel
        more, form = divmod(tag[0], 16)
        word = runs.read(2).rjust(8, b"\0") if form == 9 else runs.read(form).ljust(8, b"\0")
        length = more + 1 if more < 15 else int.from_bytes(runs.read(4), "little")
        if length > words:
            raise DamagedModel
        pieces.append(word * length)
        words -= length
    return b"".join(pieces) + runs.read(size % 8)


def migrate_model(arrays: Arrays, settings: Settings) -> Arrays:
    """Returns today's arrays of one model, which was built from `settings`."""
    if "engine/judge.labels_seen" in arrays:
        arrays = _from_format_1(arrays)
    arrays = _with_class_counts(_with_kinds(_with_ordinary_names(_with_trials(arrays))))
    if "engine/experts.boosted_trees.rows" in arrays:
        arrays = _with_room_for_numbers(_with_refit(arrays, settings))
    has_eight = "engine/experts.stack.weights" in arrays and "engine/experts.blend.weights" not in arrays
    return _with_text(_with_all_experts(arrays, settings) if has_eight else arrays)


def migrate_pickle(data: bytes, what: str) -> SavedModels | None:
    """Returns the model of a pickle of format 1, whose modules no longer exist, or None for other data."""
    if b"core.classifier" not in data[:64]:
        return None
    try:
        # The unpickler would allocate a table as long as the greatest number that it is asked to remember.
        if any(code.name.endswith("PUT") and int(at or 0) > len(data) for code, at, _ in genops(data)):
            raise pickle.UnpicklingError("it numbers more objects than it has")
        saved = _Unpickler(io.BytesIO(data)).load().state.state
        flat = dict(saved["options"].state)
        for group in ("settings", "limits", "fields"):
            flat |= flat.pop(group).state
        options, ((name, pickled),) = Options.of(migrate_options(flat)), saved["models"].items()
        arrays = {key: one.as_array() for key, one in pickled.items()}
        require_plain(arrays, len(data))
        models = {name: migrate_model(arrays, options.settings)}
    except Exception as error:  # A damaged pickle can raise anything.
        cause = " ".join(str(error).split())
        raise UserError(f"{what} cannot be read as the pickle of one model: {cause}") from error
    return migrate_file(SavedModels(options, models), 1)


class _Pickled:
    """Stands in for every class and function that a pickle names, so that nothing of it runs."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def as_array(self) -> Any:
        if self.state:
            _, shape, dtype, is_by_column, data = self.state
            order: Any = "F" if is_by_column else "C"
        else:
            data, dtype, shape, order = self.arguments
        if isinstance(data, _Pickled):  # The oldest protocols spell bytes as a text.
            data = data.arguments[0].encode("latin-1") if data.arguments else b""
        return np.frombuffer(data, dtype.state[1] + dtype.arguments[0]).reshape(shape, order=order)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _PICKLED_NAMES:
            raise pickle.UnpicklingError(f"it asks for {quoted(f'{module}.{name}')}")
        return _Pickled


def _from_format_1(old: Arrays) -> Arrays:
    """Format 1 named arrays by their attribute paths, and kept no statistics of its fields and classes."""
    new = old
    for prefix, replacement in _FIRST_PREFIXES.items():
        new = {re.sub(f"^engine/{prefix}", f"engine/{replacement}", name): one for name, one in new.items()}
    measures = ("mean", "scale", "offset", "count", "squares", "low", "high")
    *_, low, high = gaussians = [new.pop(f"engine/summaries.{name}") for name in measures]
    new["engine/summaries.gaussians"] = np.stack(gaussians, axis=1)
    new["engine/row.entities"] = np.zeros(1, np.int64)
    new["engine/row.column_of_entity"] = np.zeros(0, np.int32)

    names = from_array(new["names"], dict[str, Any])
    columns, is_settled = len(names["features"]), new["engine/labels_seen"].item() >= 100
    for admission, count in (("field_census", columns), ("class_census", len(names["labels"]))):
        new[f"{admission}/state"] = np.array([0, 0, is_settled, 0], np.int64)
        new[f"{admission}/candidates"] = np.zeros((0, 2), np.int64)
        new[f"{admission}/seen"] = np.full(count, 1_000_000)  # Each name counts as well proven.
        new[f"{admission}/last"] = np.zeros(count, np.int64)
    for name, dtype in {"largest": "f8", "sized": "i4", "wild": "i2", "misfits": "i2"}.items():
        new[f"habits/{name}"] = np.zeros(columns, dtype)
    new["habits/largest"][new["engine/row.column_of_numeric"]] = np.maximum(np.maximum(-low[0], high[0]), 0)
    return new | {"names": to_array(names | {"fixed": True})}


def _columns_and_classes(arrays: Arrays) -> tuple[int, int]:
    """The names are counted, since a stored count could ask for far more memory than the file has."""
    names = from_array(arrays["names"], dict[str, Any])
    return len(names["features"]), len(names["labels"])


def _with_trials(arrays: Arrays) -> Arrays:
    """Format 2 salted a category's key with its column's number, and put no column or class on trial."""
    if "engine/row.salts" in arrays:
        return arrays
    columns, classes = _columns_and_classes(arrays)
    experts = {name.removeprefix("engine/experts."): one for name, one in arrays.items()}
    most_tallied = np.array([32 if "ledger.used" in experts else 1 << 50])  # The learner's code implied it.
    arrays = arrays | {"engine/row.salts": np.arange(columns), "engine/row.most_tallied": most_tallied}
    if "ledger.used" not in experts:
        return arrays
    latest = experts["ledger.entries.seen_at"][[one for one in experts["ledger.newest"] if one >= 0]]
    added = {
        "inputs.records": experts["ledger.records"].copy(),
        "inputs.classes": np.array([classes]),
        "inputs.column_sightings": np.full(columns, 20),
        "inputs.class_sightings": np.full(classes, 100),
        "history.compared": np.pad(arrays["engine/row.column_of_numeric"], (0, 8))[:8],
        "ledger.entries.salt": np.full(len(experts["ledger.entries.key"]), -1),
        "ledger.forgotten_entities": np.zeros(1, np.int64),
        "ledger.clock": np.array([float(max([experts["ledger.records"].item(), *latest]))]),
    }
    return arrays | {f"engine/experts.{name}": one for name, one in added.items()}


def _with_all_experts(arrays: Arrays, settings: Settings) -> Arrays:
    """Format 1's awoe-plus ended at the stack. The later experts start blank, and must earn their weights."""
    from awoe.core.engine.engine import Engine  # Most commands never need Numba.
    from awoe.core.features.row import FieldKind

    blank, old = Engine(settings, 1 << 50), under("engine/", arrays)
    categoricals = old["row.column_of_categorical"][: old["row.categoricals"].item()]
    # The sizes of stored arrays, unlike stored counts, cannot ask for far more memory than the file has.
    for column in range(old["experts.neighbours.values"].size // 512):
        blank.add_feature(FieldKind("category" if column in categoricals else "number"))
    for _ in range(math.isqrt(old["experts.sequence.followers"].size)):
        blank.add_class()
    new = blank.export()
    new["experts.inputs.class_sightings"][:] = 100  # No class goes on trial.
    for name in ("experts.blend.weights", "experts.blend.cheap_weights"):
        new[name][:] = np.eye(len(new[name]))[0]
    return {f"engine/{name}": one for name, one in new.items()} | arrays


def _with_text(arrays: Arrays) -> Arrays:
    """Format 2's awoe-plus read no words."""
    if "engine/experts.stack.weights" not in arrays or "engine/experts.text.weight" in arrays:
        return arrays
    counts = ("size", "used", "outputs", "labels", "ask_at")
    entries = {"key": "i4", "field": "i4", "used_at": "i4", "squares": "f4"}
    added: Arrays = {
        "text_terms.texts": np.zeros(1, np.int64),
        "text_terms.columns": np.zeros(0, np.int32),
        "text.weight": np.zeros(1),
        "text.doubt": np.zeros(1),
        "text.curvature": np.zeros(3),
        "text.linear.weights": np.zeros((0, 0), np.float32),
        **{f"text.linear.{name}": np.zeros(1, np.int64) for name in counts},
        **{f"text.linear.entries.{name}": np.zeros(0, dtype) for name, dtype in entries.items()},
    }
    return arrays | {f"engine/experts.{name}": one for name, one in added.items()}


def _with_refit(arrays: Arrays, settings: Settings) -> Arrays:
    """Format 2 had a ring of oblivious trees. They predict until the first refit, and their rows seed it."""
    from awoe.core.engine.engine import Engine  # Most commands never need Numba.

    experts = under("engine/experts.", arrays)
    ring, count = (
        under("boosted_trees.", experts),
        len(experts["inputs.recipes"][: experts["inputs.count"].item()]),
    )
    new = under("experts.", Engine(settings, 1 << 50).export())
    new = {
        name: one for name, one in new.items() if name.startswith(("refit.", "pairs.", "blend."))
    } | experts
    new["pairs.offsets"] = np.zeros(_columns_and_classes(arrays)[1], np.int64)
    # The pairs and the trees on the fields come before the ring's place.
    weights, leads = (np.insert(experts[f"blend.{name}"][:6], 3, [0, 0]) for name in ("weights", "leads"))
    weights *= new.pop("blend.scale")
    del new["blend.squares"], new["blend.scale_squares"]
    cheap = np.where(np.arange(8) == 5, 0, weights)
    new |= {"blend.weights": weights, "blend.leads": leads, "blend.cheap_weights": cheap}

    size, is_field = ring["size"].item(), experts["inputs.recipes"][:count, 0] <= 2
    rows = ring["rows"][:size, :count]
    bits = np.where(rows < -1.5e38, np.float32(np.nan), rows).view(np.uint32)
    halves = np.hstack([bits >> 16, bits[:, is_field] & 0xFFFF]).astype(np.uint16)
    window = {name: ring[name] for name in ("size", "head", "held")}
    window |= {
        "columns": np.array([count]),
        "width": np.array(halves.shape[1:]),
        "needs_columns": np.array([1]),
    }
    window |= {"sources": np.arange(count), "is_field": is_field, "halves": halves.ravel()}
    window |= {"targets": ring["row_labels"][:size], "weights": ring["row_weights"][:size]}
    new |= {f"refit.window.{name}": one for name, one in window.items()} | {"refit.labels": ring["labels"]}
    if ring["planted"].item():
        trees = _leaf_wise(ring, count, experts["inputs.classes"].item())
        new |= {f"refit.trees_1.{name}": one for name, one in trees.items()}
        for name in [name for name in trees if name not in _TREE_COUNTS]:
            new |= {f"refit.trees_{other}.{name}": np.zeros_like(trees[name]) for other in (0, 2)}
    kept = {name: one for name, one in arrays.items() if not name.startswith("engine/experts.")}
    return kept | {f"engine/experts.{name}": one for name, one in new.items() if "boosted_trees" not in name}


def _with_room_for_numbers(arrays: Arrays) -> Arrays:
    """Format 2 gave inputs to 96 numbers, and not to 512."""
    if (added := min(arrays["engine/row.numerics"].item(), 512) - 96) <= 0:
        return arrays
    axes = {"inputs.recipes": 0, "logistic.bins": 0}
    for name in ("means", "variances", "counts", "rates", "weights", "squares", "binned_inputs"):
        axes[f"logistic.{name}"] = -1
    new = {"engine/experts.inputs.planned_for": np.array([-1])}
    for name, axis in axes.items():
        widths = [(0, 0)] * (old := arrays[f"engine/experts.{name}"]).ndim
        widths[axis] = 0, added
        new[f"engine/experts.{name}"] = np.pad(old, widths)
    return arrays | new


def _leaf_wise(ring: Arrays, inputs: int, classes: int) -> Arrays:
    """An oblivious tree had a test for each of five levels. The first gave a leaf's lowest bit."""
    count, lowest = ring["planted"].item(), np.float32(-2e38)  # A missing value was this low.
    columns, tests = ring["columns"][:count], ring["edges"][:count]
    edges, bins, first_bins = (
        np.zeros((inputs, 256), np.float32),
        np.zeros(inputs, np.int32),
        np.zeros_like(columns),
    )
    for column in range(inputs):
        own = np.unique(np.append(lowest, tests[(columns == column) & (tests < np.inf)]))
        own = own[:: -(-len(own) // 255)]
        edges[column, 1 : 1 + len(own)], bins[column] = np.nextafter(own, np.float32(np.inf)), 1 + len(own)
        first_bins[columns == column] = 1 + np.searchsorted(own, tests[columns == column])
    levels, children = np.repeat(np.arange(5), 1 << np.arange(5)), np.arange(1, 63).reshape(31, 2)
    sets = np.packbits(np.arange(256) >= first_bins[:, levels, None], axis=2, bitorder="little")
    nodes = np.zeros((count, 32, 19), np.uint16)
    nodes[:, :31, 0], nodes[:, :31, 3:] = columns[:, levels], np.ascontiguousarray(sets).view("<u2")
    nodes[:, :31, 1:3] = np.where(children < 31, children, children - 31 + (1 << 15))
    values = ring["outputs"][:count, [int(f"{leaf:05b}"[::-1], 2) for leaf in range(32)], :classes]
    baseline = ring["priors"][:classes]
    if classes == 2:
        values, baseline = values[..., 1:] - values[..., :1], baseline[1:] - baseline[:1]
    counts = zip(_TREE_COUNTS, (count, count, 32, len(baseline), inputs, 256), strict=True)
    return {name: np.array([one]) for name, one in counts} | {
        **{
            "sources": np.arange(inputs),
            "is_category": np.zeros(inputs, np.uint8),
            "bins": bins,
            "edges": edges,
        },
        **{"baseline": baseline, "nodes": nodes, "values": values},
    }


def _with_ordinary_names(arrays: Arrays) -> Arrays:
    """Format 2 marked the fields and classes from format 1, so that they never healed or retired."""
    names = from_array(arrays["names"], dict[str, Any])
    if not names.get("fixed"):
        return arrays
    features = [[*feature[:5], False, *feature[6:]] for feature in names["features"]]
    return arrays | {"names": to_array(names | {"features": features, "fixed": []})}


def _with_kinds(arrays: Arrays) -> Arrays:
    """Before format 3, only its categories told a feature's kind."""
    names = from_array(arrays["names"], dict[str, Any])
    if all(isinstance(feature[3], str) for feature in names["features"]):
        return arrays
    entities = arrays["engine/row.column_of_entity"][: arrays["engine/row.entities"].item()]
    for feature in names["features"]:
        kind = "number" if feature[2] is None else "entity" if feature[1] in entities else "category"
        feature.insert(3, kind)
    return arrays | {"names": to_array(names)}


def _with_class_counts(arrays: Arrays) -> Arrays:
    """Format 2 watched log loss only among two classes, and judged more by their error."""
    if "monitors/rules" not in arrays or "monitors/block.base_loss" in arrays:
        return arrays
    rules, ranks = from_array(arrays["monitors/rules"], dict[str, Any]), arrays["monitors/block.ranks"]
    new: Arrays = {"monitors/block.base_loss": np.zeros(1)}
    if len(rules["classes"]) > 2:
        new |= {
            name: np.zeros_like(one) for name, one in arrays.items() if name.startswith("monitors/block.")
        }
        rules |= {"faded_loss": 0.0, "quality": {"incidents": rules["quality"]["incidents"]}}
    else:
        faded = np.maximum(ranks.sum(axis=1) - arrays["monitors/block.by_class"][:2], 0)
        rules["faded_counts"] = faded[: len(rules["classes"])].tolist()
    return arrays | new | {"monitors/rules": to_array(rules)}
