"""The generated input of the fixtures."""

import json
import random
from collections import Counter
from typing import NamedTuple

START_MS = 1_700_000_000_000
CARDS = 60


class Sent(NamedTuple):
    record: int  # This many records came before it.
    value: object
    key: bytes | None
    partition: int
    is_of_label_topic: bool = False


def payments(count, without_amount_from=None, mended_at=None):
    """A third of the cards are bad, which a blank model needs hundreds of labels to find out."""
    rng = random.Random(1)
    for n in range(count):
        card, amount, shop = rng.randrange(CARDS), rng.randrange(100), rng.choice(["web", "till", "café"])
        is_fraud = (card % 3 == 0 and amount > 15) or (shop == "web" and amount > 85)
        features = {"card": f"c{card}", "amount": amount, "shop": shop, "is_new": rng.random() < 0.3}
        if without_amount_from is not None and without_amount_from <= n < (mended_at or count):
            features["amount"] = None
        label = "fraud" if is_fraud != (rng.random() < 0.02) else "ok"
        yield {"id": f"r{n}", "at": START_MS + 1_000 * n, "features": features, "label": label}


def stream(documents, late_every=3, partitions=1, key_of=lambda n: None, has_label_topic=False):
    """Late labels come from 1 to 150 records after their own."""
    rng, due = random.Random(2), {}
    for n, document in enumerate(documents):
        key, partition = key_of(n), n % partitions
        if n % late_every == 0:
            label = {"id": document["id"], "label": document.pop("label")}
            place = (n % 2, True) if has_label_topic else (partition, False)
            due.setdefault(n + rng.randint(1, 150), []).append((label, key, *place))
        yield Sent(n, document, key, partition)
        yield from (Sent(n, *one) for one in due.pop(n, ()))


def placed(messages):
    """Yields each record's number with [value, key, offset, timestamp, label partition, input partition]."""
    offsets, within = Counter(), Counter()
    for one in messages:
        place = one.is_of_label_topic, one.partition
        value = one.value if isinstance(one.value, bytes) else json.dumps(one.value).encode()
        partitions = (one.partition, None) if one.is_of_label_topic else (None, one.partition)
        timestamp = START_MS + 1_000 * one.record + within[one.record]
        yield one.record, [value, one.key, offsets[place], timestamp, *partitions]
        offsets[place] += 1
        within[one.record] += 1
