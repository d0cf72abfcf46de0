"""Reads the fixtures, with none of awoe's code. `freeze/` shows how they were made."""

import functools
import json
import lzma
from pathlib import Path

import msgspec
import numpy as np

FIXTURES = Path(__file__).with_name("fixtures")
INTERFACE = json.loads((FIXTURES / "format-2/interface.json").read_text())


@functools.cache
def cases(version, name):
    path = FIXTURES / f"format-{version}/{name}.msgpack.xz"
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))


def _of_both_formats(first, second):
    return {f"{n}-{name}": case for n, some in enumerate((first, second), 1) for name, case in some.items()}


def _with_partitions(messages):
    return [[*message, 0 if message[4] is None else None] for message in messages]


def _every_tenth(predictions):
    """Format 1's fixtures kept every tenth prediction."""
    return [json.loads(value) for _, value in predictions["every_tenth"]]


def _as_group(case):
    """Format 1's groups all crashed with input to replay, and had one partition."""
    topic, label_topic = case["topic"], case["label_topic"]
    entries = {f"{topic}/0/{name}": data for name, data in case["entries"]}
    return {
        "topic": topic,
        "label_topic": label_topic,
        "partitions": 1,
        "topic_ids": {topic: "TOPIC-ID"} | ({label_topic: "LABEL-TOPIC-ID"} if label_topic else {}),
        "clean": {"state": [(key, case["state_partition"], data) for key, data in entries.items() if data]},
        "crash": [],
        "to_replay": _with_partitions(case["to_replay"]),
        "following": _with_partitions(case["following"]),
        "predictions": _every_tenth(case["outputs"]["predictions"]),
        "alarms": [json.loads(value) for _, value in case["outputs"]["drift"]],
        "dead_letters": case["outputs"]["dead-letters"],
    }


GROUPS = _of_both_formats(
    {name: _as_group(one) for name, one in cases(1, "states").items()}, cases(2, "groups")
)
FILES = _of_both_formats(
    {
        name: case
        | {"following": _with_partitions(case["following"]), "predictions": _every_tenth(case["predictions"])}
        for name, case in (cases(1, "model-files") | cases(1, "categories")).items()
    },
    cases(2, "model-files"),
)


def entries_by_partition(case):
    """Returns the entries of the group's state topic by input partition and name."""
    found = {}
    for key, _, data in case["clean"]["state"]:
        _, number, name = key.split("/", 2)
        found.setdefault(int(number), {})[name] = data
    return found


def manifest_in(entries):
    return json.loads(entries["manifest/0"])["body"]


def parts_in(entries):
    return {
        name: b"".join(entries[f"part/{name}/{slot}/{n}"] for n in range(chunks))
        for name, (slot, chunks, _) in manifest_in(entries)["parts"].items()
    }


def arrays_in(packed):
    described = msgspec.msgpack.decode(packed[10:])
    return {
        name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in described.items()
    }


def decoded(array):
    return json.loads(array.tobytes())


def models_in(file):
    """Returns the arrays of each model of a model file."""
    packed = {name: one for name, one in arrays_in(file).items() if name != "options"}
    return {name.removeprefix("models/"): arrays_in(one.tobytes()) for name, one in packed.items()}
