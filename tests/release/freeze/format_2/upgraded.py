"""Wrote fixtures/format-2/upgraded.msgpack.xz, with the code of commit 1df8da6, as main.py did the others.

It holds the parts of a snapshot whose keys began from an awoe-plus model of format 1, and are now images.
"""

import lzma
import sys
from pathlib import Path

import msgspec
from models import abridged

from awoe.core.model import dormitory
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.state.model_file import unpack_models

if __name__ == "__main__":
    fixtures, dormitory.MOST_AWAKE = Path(sys.argv[1]), 1
    old = msgspec.msgpack.decode(lzma.decompress((fixtures / "format-1/model-files.msgpack.xz").read_bytes()))
    partition = Partition("t", 0, {"model_per": "key"}, unpack_models(old["awoe-plus"]["file"], "it"))
    records = [one for one in old["awoe-plus"]["following"] if b"features" in one[0]][:120]
    messages = [
        [value, b"%d" % (n % 2), n, timestamp, None, 0]
        for n, (value, _, _, timestamp, _) in enumerate(records)
    ]
    partition.process(Inputs(*list(zip(*messages[:20], strict=True))[:4]))
    parts = partition.export(everything=True).changed
    made = partition.process(Inputs(*list(zip(*messages[20:], strict=True))[:4])).prediction_values
    case = {"parts": parts, "following": messages[20:], "predictions": list(map(abridged, made))}
    (fixtures / "format-2/upgraded.msgpack.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(case)))
