"""Wrote fixtures/format-1, with the code of commit 0f5e408. It runs on no later code.

git worktree add RELEASE 0f5e408 && PYTHONPATH=RELEASE python tests/release/freeze/format_1/main.py FOLDER
"""

import json
import lzma
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import msgspec
from models import model_files, pickles
from states import states

from pipeline.state.model_file import read_model_file


def abridged(predictions):
    """Probabilities do not compress. So a checksum stands for all, and every tenth shows what differs."""
    text = json.dumps([[key and key.hex(), json.loads(value)] for key, value in predictions])
    return {
        "count": len(predictions),
        "every_tenth": predictions[::10],
        "sha256": sha256(text.encode()).hexdigest(),
    }


def write(target, frozen):
    for holder in [*frozen["model-files"].values(), *(case["outputs"] for case in frozen["states"].values())]:
        holder["predictions"] = abridged(holder["predictions"])
    for name, cases in frozen.items():
        (target / f"{name}.msgpack.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(cases)))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        frozen = {"model-files": model_files(Path(folder)), "pickles": pickles()}
        frozen["states"] = states(seed_model=read_model_file(Path(folder, "awoe.model")))
    write(target, frozen)
