"""Damages model files, redoes their checksums, and uses those that are not refused.

`python -m tests.support.damage FOLDER sweep` changes each stored array in turn, and `fuzz SECONDS SEED`
changes several things at random. Both cap their memory, and die of a file that hangs them.
"""

import faulthandler
import functools
import itertools
import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from awoe import AWOE
from awoe.core.config.settings import LEARNERS
from awoe.core.errors import UserError
from awoe.core.formats.documents import read_records
from awoe.core.model.saved import to_array
from awoe.core.stream.summary import summarise
from awoe.pipeline.state.arrays import _HEADER, checksum_of, pack, unpack, version_of
from tests.release import frozen

MODEL = "models/"
SMALL_TREES = {"members": 3, "buffer_size": 60, "grace_period": 20, "tie_threshold": 0.5}
TIMED = {"entity_field": ["card"], "text_field": ["note"], "time_field": "time", "label_timeout": "1d"}
# Each has its options and its number of classes.
KINDS = {
    "awoe-plus": (SMALL_TREES | TIMED, 3),
    "two classes": (SMALL_TREES | TIMED, 2),
    "numbers": (TIMED | {"task": "regress"}, 0),
    **{name: (SMALL_TREES | {"learner": name}, 3) for name in LEARNERS if name != "awoe-plus"},
}
INTEGERS = (-(2**40), -2, -1, 0, 1, 2, 7, 255, 2**15, 10**6, 2**31 - 1, 2**40, 2**62, 2**63 - 1)
FLOATS = (np.nan, np.inf, -np.inf, -1.0, 0.0, 0.5, 40.0, 1e9, 1e300, -1e300, -(2.0**52) - 1e6)
TRAINED, DELAY, FOLLOWING = 1_040, 25, 270
REPEATED = ("planted", "candidate", "online", "weights", "values")  # Each learner reads these in its own way.
MOST_BYTES, MOST_SECONDS = 4 << 30, 10


def example(number, classes):
    rng = random.Random(number)
    x, shop = rng.random(), rng.randrange(6)
    record = {"time": 1_790_000_000_000 + 600_000 * number, "x": x, "n": rng.randrange(4), "shop": f"s{shop}"}
    record |= {"card": f"c{rng.randrange(30)}", "note": f"a word {rng.choice('abc')} and {shop}"}
    size = x + shop / 6 + rng.gauss(0, 0.1)
    return record, f"k{min(max(int(size * classes / 2), 0), classes - 1)}" if classes else size


@functools.cache
def whole_file(kind):
    """The model is in the middle of a fit, and has waiting records and an early label."""
    (options, classes), folder = KINDS[kind], tempfile.TemporaryDirectory()
    model = AWOE(**options, **{} if "time_field" in options else {"ignore_field": ["time", "note"]})
    for number in itertools.count():
        model.observe_one(example(number, classes)[0], number)
        if number >= DELAY:
            model.label_one(number - DELAY, example(number - DELAY, classes)[1])
        if number >= TRAINED and _is_fitting(model):
            break
    model.label_one("early", example(0, classes)[1])
    with folder:
        model.save(path := Path(folder.name, "model"))
        return path.read_bytes()


def _is_fitting(model):
    states = [one for one in model._stream.model.engine.states if hasattr(one, "all_trees")]
    return all(one.all_trees[one.slots[-1]].count < one.all_trees[one.slots[-1]].planned for one in states)


def arrays_in(data):
    """Returns a file's arrays, with those of its one model among them."""
    arrays = unpack(data, "")
    return arrays | {MODEL + name: one for name, one in unpack(arrays.pop(MODEL).tobytes(), "").items()}


def file_of(arrays, version=None):
    model = pack({name.removeprefix(MODEL): one for name, one in arrays.items() if name.startswith(MODEL)})
    others = {name: one for name, one in arrays.items() if not name.startswith(MODEL)}
    return sealed(pack(others | {MODEL: np.frombuffer(model, np.uint8)}), version)


def sealed(data, version=None):
    version, body = version or version_of(data), data[_HEADER.size :]
    return _HEADER.pack(data[:4], version, checksum_of(body, version)) + body


def damaged(array, rng):
    if array.dtype == np.uint8 and array.tobytes()[:2] in (b'{"', b'["'):
        return to_array(_damaged_json(json.loads(array.tobytes()), rng))
    if not array.size or rng.random() < 0.08:
        return rng.choice([array[1:], array[None], np.resize(array, len(array) + 1), array.astype("c8")])
    flat = array.flatten()
    used = np.flatnonzero(flat)
    at = rng.choice([slice(None), 0, rng.randrange(len(flat)), rng.choice(used) if len(used) else -1])
    near = [flat[at] + 1, flat[at] - 1.0, flat[at] * 2, rng.choice(flat)] * 2
    flat[at] = np.array(rng.choice([*(FLOATS if flat.dtype.kind == "f" else INTEGERS), *near])).astype(
        flat.dtype
    )
    return flat.reshape(array.shape)


def _damaged_json(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _damaged_json(value[key], rng)
        return value
    if isinstance(value, list) and value:
        return rng.choice([value[1:], value[::-1], value * 2])
    if isinstance(value, str):
        return rng.choice(["", "x", "text", "number", "entity", "category", "<text ffffffffffffffff>", 5])
    return rng.choice([*INTEGERS, 10**400, 1e308, -1e308, None, True, "x", []])


@functools.cache
def _following(options, classes):
    documents = [{"id": "early", **example(0, classes)[0]}]
    documents += [
        {"id": number, "label": example(number, classes)[1]} for number in range(TRAINED - DELAY, 1_500)
    ]
    for number in range(1_500, 1_500 + FOLLOWING):
        record, label = example(number, classes)
        documents += [{"id": number, **record, "new": number % 3}, {"id": number - 3, "label": label}]
    (batch,) = read_records(documents, options)
    return replace(batch, timestamps=np.full(len(batch), -1))


def use(path, classes):
    """Returns False if the file is refused. Otherwise its model predicts, learns, explains and forgets."""
    try:
        stream = AWOE.load(path)._stream
    except UserError as error:
        assert len(str(error).splitlines()) == 1
        return False
    batch = _following(stream.options, classes)
    with warnings.catch_warnings(action="ignore"):  # Senseless floats may overflow.
        stream.process(batch.take(slice(-4)))
        stream.process(batch.take(slice(-4, None)), explain=2)
        summarise(stream.pool.by_key.values()), stream.health(), stream.model.engine.members()
        stream.forget(stream.model, list(stream.model.fields)[:1], stream.model.classes.texts[2:3])
        stream.process(batch.take(slice(-40, None)))
    return True


def sweep(kinds, step=1):
    """Yields files with one array changed. After the first learner's, only arrays of new names are."""
    seen = set()
    for kind in kinds:
        arrays = arrays_in(whole_file(kind))
        names = [name for name in arrays if name not in seen or name.rpartition("/")[2] in REPEATED]
        seen.update(names)
        for name in names[::step]:
            for number in range(1 if arrays[name].dtype.kind == "f" else 3):
                with np.errstate(all="ignore"):
                    changed = damaged(arrays[name], random.Random(case := f"{kind}: {name} {number}"))
                yield case, file_of(arrays | {name: changed}), KINDS[kind][1]


def found_by_fuzzing():
    """Yields files of the kinds that once failed."""
    for kind in ("awoe-plus", "numbers"):
        arrays = arrays_in(whole_file(kind))
        for name in (name for name in arrays if name.endswith(".means")):  # An explanation's hour was a bin.
            for factor in (2, -9):
                changed = {name: factor * arrays[name]}
                yield f"{kind}: {name} times {factor}", file_of(arrays | changed), KINDS[kind][1]
    arrays = arrays_in(whole_file("awoe-plus"))
    for name in (f"{MODEL}monitors/block.by_class", f"{MODEL}monitors/predicted"):
        yield f"{name} is full", file_of(arrays | {name: np.full_like(arrays[name], 2**31 - 1)}), 3
    pickled = frozen.cases(1, "pickles")["awoe"]["pickle"]
    yield "a name with a line break", pickled.replace(b"members", b"memb\nrs"), 3


@functools.cache
def _originals():
    originals = {kind: (whole_file(kind), classes) for kind, (_, classes) in KINDS.items()}
    originals |= {name: (one["file"], 3) for name, one in frozen.FILES.items() if "plus" in name}
    return originals | {
        f"pickle {name}": (one["pickle"], 3) for name, one in frozen.cases(1, "pickles").items()
    }


def fuzzed(seed):
    rng, names = random.Random(seed), list(_originals())
    data, classes = _originals()[name := rng.choice(names + names[:3] * 10)]
    if name.startswith("pickle") or rng.random() < 0.15:
        data = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 8])):
            at = rng.randrange(_HEADER.size, len(data) if rng.random() < 0.5 else 2_000)
            data[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(1)
        return (
            f"{name}: seed {seed}",
            bytes(data) if name.startswith("pickle") else sealed(bytes(data)),
            classes,
        )
    arrays = arrays_in(data)
    keys = list(arrays)
    first = rng.choice(
        [at for at, key in enumerate(keys) if arrays[key].dtype.kind != "f" or rng.random() < 0.3]
    )
    changed = {keys[first], *rng.choices(keys[max(first - 6, 0) : first + 6], k=rng.choice([0, 0, 1, 3]))}
    with np.errstate(all="ignore"):
        arrays |= {key: damaged(arrays[key], rng) for key in sorted(changed)}
    return f"{name}: seed {seed} {sorted(changed)}", file_of(arrays, version_of(data)), classes


def try_all(cases, folder):
    """Counts the files that were refused, that ran and that failed. A failure's traceback is printed."""
    endings, path = Counter(), Path(folder, "damaged.model")
    for case, data, classes in cases:
        path.write_bytes(data)
        path.with_suffix(".txt").write_text(case)  # It names the last case after a crash.
        try:
            endings["ran" if use(path, classes) else "refused"] += 1
        except Exception:
            endings["failed"] += 1
            print(case, traceback.format_exc(limit=-3), sep="\n", flush=True)
    return endings


def _timed(cases):
    for case in cases:
        signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
        yield case
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def main(folder, command, *numbers):
    whole = try_all(((kind, whole_file(kind), classes) for kind, (_, classes) in KINDS.items()), folder)
    assert whole == {"ran": len(KINDS)}, whole  # This has also compiled the kernels.
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    faulthandler.register(signal.SIGVTALRM, chain=True)
    if command == "sweep":
        cases = itertools.chain(found_by_fuzzing(), sweep(KINDS))
    else:
        end, seeds = time.monotonic() + int(numbers[0]), itertools.count(int(numbers[1]))
        cases = map(fuzzed, itertools.takewhile(lambda _: time.monotonic() < end, seeds))
    print(dict(endings := try_all(_timed(cases), folder)))
    sys.exit(bool(endings["failed"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
