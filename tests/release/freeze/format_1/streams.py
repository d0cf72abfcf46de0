"""The generated input of the fixtures."""

import json
import random
from typing import NamedTuple

START_MS = 1_700_000_000_000
YEAR_MS = 365 * 86_400_000
SNAPSHOT_AT, COMMIT_AT = 2_500, 4_000  # in records: those in between are still to replay
DRIFTS = (1_200, 2_900, 3_300, 5_200)


class Sent(NamedTuple):
    record: int  # how many records came before it
    value: object  # bytes and None go as they are, and anything else as JSON
    key: bytes | None
    ahead_ms: int = 0
    label_partition: int | None = None  # for a message of the label topic


def documents(count, classes=("low", "mid", "high"), seed=1):
    """Numbers, categories, booleans, gaps and nesting. The classes rotate at each of DRIFTS."""
    rng = random.Random(seed)
    for n in range(count):
        x, y, shop = round(rng.random(), 2), round(rng.gauss(50, 10), 1), rng.choice("abc")
        user = {"age": rng.randrange(18, 80), "tier": rng.choice(["free", "paid", "très payé"])}
        features = {"x": x, "y": y, "shop": shop, "is_new": rng.random() < 0.3, "user": user}
        features["at"] = [rng.randrange(10), rng.randrange(10)]
        if n % 11 == 10:
            features["y"] = None
        if n % 17 == 16:
            del features["shop"]
        level = int(min(0.99, 0.85 * x + 0.15 * (shop == "a")) * len(classes))
        level += sum(n >= drift for drift in DRIFTS) + (rng.random() < 0.03)
        yield {"id": f"r{n}", "features": features, "label": classes[level % len(classes)]}


def odd_values(n):
    """Input that is not clean, each kind several times."""
    features = {"x": 0.4, "y": 48.5, "shop": "b"}
    changes = [
        {"features": features | {"x": float("nan")}},
        {"features": features | {"y": float("inf")}},
        {"features": features | {"temp": "N/A", "note": ""}},
        {"features": features | {"temp": 20 + n % 3, "note": 1.5}},
        {"features": features | {"count": str(n % 4), "y": "51.5"}},
        {"features": features | {"y": 1e100, "shop": "N/A"}},
        {"features": features | {"y": "N/A", "shop": ""}},
        {"features": "a flat record's field", "x": 0.4},
        {"learn_only": True},
        *({"label": label} for label in ("", True, 1, "1.0", False, 0)),
    ]
    odd = [{"id": f"o{n}-{i}", "features": features, "label": "low"} | one for i, one in enumerate(changes)]
    return [*odd, b"{oops", b"[1, 2]", None, {"id": "nobody", "label": "low"}]


def stream(count, classes=("low", "mid", "high"), key_of=lambda n: b"k", late_every=5, has_label_topic=False):
    """Some labels come from 1 to 300 records late, and a tenth of those never."""
    rng, due = random.Random(2), {}
    for n, document in enumerate(documents(count, classes)):
        if n % late_every == 0:
            label = {"id": document["id"], "label": document.pop("label")}
            if rng.random() < 0.9:
                due.setdefault(n + rng.randint(1, 300), []).append((label, key_of(n)))
        yield Sent(n, document, key_of(n))
        for label, key in due.pop(n, ()):
            yield Sent(n, label, key, 0, rng.randrange(2) if has_label_topic else None)


def with_oddities(messages, at=range(SNAPSHOT_AT + 50, SNAPSHOT_AT + 350, 100), future_records=2):
    """At each record of `at` come the odd values, and some messages that are stamped a year ahead."""
    left = list(at)
    for one in messages:
        if left and one.record == left[0]:
            yield from (Sent(one.record, value, one.key) for value in odd_values(left.pop(0)))
        is_ahead = any(0 <= one.record - start < future_records for start in at)
        is_first_label = one.label_partition is not None and one.record - at[0] in range(10, 14)
        yield one._replace(ahead_ms=YEAR_MS) if is_ahead or is_first_label else one


def encoded(value):
    return value if isinstance(value, bytes | None) else json.dumps(value).encode()
