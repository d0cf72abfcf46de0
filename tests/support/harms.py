"""Made-up payments, and the harms that a few bad ones could do to a model."""

import random

import msgspec

from tests.support.records import START_MS, Message

DAY_MS = 86_400_000
YEAR_MS = 365 * DAY_MS


def payments(count, seed=1):
    rng = random.Random(seed)
    for n in range(count):
        amount, channel = round(rng.lognormvariate(4.4, 0.9), 2), rng.choice(["shop", "app", "web"])
        is_fraud = (amount > (110 if channel == "web" else 190)) != (rng.random() < 0.03)
        features = {"amount": amount, "age": rng.randrange(1, 90), "channel": channel}
        yield {"id": n, **features, "label": "fraud" if is_fraud else "ok"}


def with_array(documents, at):
    documents[at] = documents[at] | {"junk": [n / 7 for n in range(1_997)]}


def with_junk_labels(documents, at):
    documents[at : at + 300] = [one | {"label": f"junk {one['id']}"} for one in documents[at : at + 300]]


def with_outlier(documents, at):
    documents[at] = documents[at] | {"amount": 1e100}


def reported(documents, ahead=(), delay=200):
    """A second apart, with only the frauds reported, and the records at `ahead` stamped a year ahead."""
    messages = []
    for n, document in enumerate(documents):
        record = {name: value for name, value in document.items() if name != "label"}
        messages.append(Message(record, None, START_MS + 1_000 * n + YEAR_MS * (n in ahead)))
        if n >= delay and documents[n - delay]["label"] == "fraud":
            messages.append(Message({"id": n - delay, "label": "fraud"}, None, START_MS + 1_000 * n + 1))
    return messages


def scores(values, documents):
    """Accuracy and the recall of fraud."""
    pairs = [(one["prediction"], documents[one["id"]]["label"]) for one in map(msgspec.json.decode, values)]
    frauds = [predicted == label for predicted, label in pairs if label == "fraud"]
    return sum(predicted == label for predicted, label in pairs) / len(pairs), sum(frauds) / len(frauds)
