"""A user's program: it loads pickles of a fixture without importing awoe, and prints their answers."""

import json
import lzma
import pickle
import sys
from pathlib import Path

import msgspec


def answers_of(case):
    model = pickle.loads(pickle.dumps(pickle.loads(case["pickle"])))  # What was opened can be saved again.
    return [getattr(model, method)(*arguments) for method, arguments in case["calls"]]


if __name__ == "__main__":
    cases = msgspec.msgpack.decode(lzma.decompress(Path(sys.argv[1]).read_bytes()))
    print(json.dumps({name: answers_of(cases[name]) for name in sys.argv[2:]}, default=list))
