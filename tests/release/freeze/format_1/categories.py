"""Wrote fixtures/format-1/categories.msgpack.xz, with the code of commit 0f5e408, as main.py did the others.

Its awoe-plus model has a field of 60 categories, all of which its trees and linear models tally.
"""

import json
import lzma
import random
import sys
from pathlib import Path

import msgspec
from models import json_lines, printed
from states import SMALL, inputs_of

from pipeline.partition import Partition
from pipeline.state.model_file import read_model_file

if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), random.Random(1)
    shops = [rng.randrange(60) for _ in range(1_200)]
    records = [{"id": n, "features": {"shop": f"s{shop}"}, "label": shop % 2} for n, shop in enumerate(shops)]
    (source := folder / "first.jsonl").write_bytes(json_lines(records[:1_000]))
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    printed("evaluate", source, "--json", "--learner=awoe-plus", *settings, "--save", folder / "model")
    following = [[json.dumps(one).encode(), None, n, n, None] for n, one in enumerate(records[1_000:])]
    made = Partition("t", 0, {}, read_model_file(folder / "model")).process(inputs_of(following, None))
    case = {
        "file": (folder / "model").read_bytes(),
        "following": following,
        "predictions": {"every_tenth": [(None, value) for value in made.prediction_values[::10]]},
    }
    (folder / "categories.msgpack.xz").write_bytes(
        lzma.compress(msgspec.msgpack.encode({"categories": case}))
    )
