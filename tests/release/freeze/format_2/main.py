"""Wrote fixtures/format-2, with the code of commit 1df8da6. It runs on no later code.

git worktree add RELEASE 1df8da6
PYTHONPATH=RELEASE python tests/release/freeze/format_2/main.py FOLDER HOST:PORT
"""

import json
import lzma
import sys
import tempfile
from pathlib import Path

import msgspec
from groups import groups
from interface import interface
from models import model_files, pickles

if __name__ == "__main__":
    target, servers = Path(sys.argv[1]), sys.argv[2]
    (target / "interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        frozen = {"model-files": model_files(Path(folder)), "pickles": pickles()}
        frozen["groups"] = dict(groups(servers, Path(folder)))
    for name, cases in frozen.items():
        (target / f"{name}.msgpack.xz").write_bytes(lzma.compress(msgspec.msgpack.encode(cases)))
