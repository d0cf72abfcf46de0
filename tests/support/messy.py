"""Seeded streams with every kind of message, good and bad, and the options that they are run under."""

from tests.support.records import START_MS, Message

ODD_VALUES = [None, "7", "n/a", True, 3, 1.0, 2**60, 10**400, -1e308, "x" * 300, [], [1], {}, {"k": 1}, "red"]
ODD_VALUES += [float("nan"), -float("inf"), 'NaN "Infinity\\']
BAD_MESSAGES = [None, b"", b"{oops", b"[1]", b"3", b"null", b"{}", b'{"a": "%s"}' % (b"x" * 3_000)]
OPTIONS = [
    {},
    {"categories": 3, "classes": 4, "features": 8, "category_field": ["n"], "numeric_field": ["s"]},
    {"learner": "awoe", "model_bytes": 70_000, "ignore_field": ["card"], "label_field": "y", "nesting": 4},
    {"label_field": "y.z", "id_field": "features.n", "record_bytes": 2_000, "category_bytes": 2},
    {"label_timeout": "30", "feature_field": ["a", "card.kind"], "declared_classes": ["1", "low"]},
    {"label_timeout": "70ms", "default_label": "low", "waiting_records": 40},
    {"label_timeout": "60ms", "waiting_records": 4, "label_value": "high", "name_bytes": 12},
    {"learner": "awoe", "model_per": "partition", "label_timeout": "25"},
    {"model_per": "key", "waiting_records": 10},
    {"learner": "awoe", "model_per": "key", "partition_bytes": 300_000, "label_timeout": "50"},
    {"model_per": "key", "key_timeout": "12", "models": 3, "label_timeout": "20", "default_label": "low"},
    {"model_per": "key", "key_timeout": "9ms", "models": 4},
    {"features_field": "", "label_timeout": "30"},
    {"features_field": "card", "envelope": "connect"},
    {"envelope": "debezium", "label_timeout": "40"},
    {"envelope": "auto", "label_timeout": "40"},
    {"features_field": "features"},
    {"label_field": "y", "id_field": "key", "fallback_field": ["label", "id"], "label_value": "low"},
]


def messy_messages(rng, count, mess, label_field="label"):
    """A share `mess` of them is odd in one way. The concept flips on the way, so that alarms fire."""
    is_flat, has_ids, labels = (
        rng.random() < 0.5,
        rng.random() < 0.7,
        rng.choice([("low", "high"), (1, True)]),
    )
    messages, waiting = [], [0]
    for i in range(count):
        a = rng.random()
        card = {"kind": rng.choice("uvw"), "v": [a, 1]}
        features = {"a": a, "n": rng.randrange(3), "s": str(a)[:3], "card": card}
        head = {"id": i if has_ids else None, "label": labels[(a > 0.5) != (i > count * 0.7)]}
        message, is_nested = Message(None, rng.choice([b"a", b"b", None]), START_MS + i), not is_flat
        match rng.randrange(19) if rng.random() < mess else None:
            case 0 | 1:
                features[rng.choice([*features, "late", "later", "card.kind"])] = rng.choice(ODD_VALUES)
            case 2:
                del features[rng.choice(list(features))]
            case 3:
                card[rng.choice(["kind", "v"])] = rng.choice([f"kind {rng.randrange(9)}", [[[[a]]]], [a] * 9])
            case 4:
                head[rng.choice(["label", "id", "learn_only", "features"])] = rng.choice(ODD_VALUES)
            case 5 | 6 | 7:
                head = {"id": rng.choice([i, i, str(i), waiting[-1]])}
                waiting.append(i)
            case 8:
                head["id"] = rng.choice(waiting[-2:])
            case 9 | 10 | 11:
                ids = rng.choice([waiting[-3:], waiting[-40:], range(i, i + 9)])
                head["id"], features = rng.choice(ids), rng.choice([None, None, None, {"by": "clerk"}])
                message = message._replace(is_from_label_topic=rng.random() < 0.5)
            case 12:
                message = message._replace(key=b"%d" % rng.randrange(4))
            case 13:
                message = message._replace(timestamp=rng.choice([-1, 0, 2 * START_MS, START_MS + i + 90]))
            case 14:
                value, is_label = rng.choice(BAD_MESSAGES), rng.random() < 0.3
                messages.append(message._replace(value=value, is_from_label_topic=is_label))
            case 15:
                is_nested = is_flat
            case 16:
                head["learn_only"] = True
            case 17:
                head["label"], features = (
                    rng.choice([None, "third", 4]),
                    rng.choice([features, {"a": None}, {}]),
                )
            case 18:
                head[rng.choice(["label", "id"])] = rng.choice(ODD_VALUES)
                message = message._replace(is_from_label_topic=True)
        if "label" in head and label_field != "label" and rng.random() < 0.8:
            head["y"] = {"z": head.pop("label")} if "." in label_field else head.pop("label")
        document = head | ({"features": features} if is_nested else features or {})
        messages.append(message._replace(value=document))
    return messages


def in_envelopes(rng, messages):
    """Most are wrapped, by Connect, by Debezium or by both."""
    for message in messages:
        if type(value := message.value) is dict and rng.random() < 0.9:
            before = rng.choice([None, value, {}, {"label": None}, {"label": "low"}])
            value = {"before": before, "after": value, "op": rng.choice("ccccccrruuudx")}
        if type(value) is dict and rng.random() < 0.5:
            value = {"schema": None, "payload": value if rng.random() < 0.98 else None}
        yield message._replace(value=value)


def in_payloads(messages):
    wrapped = ((one, {"schema": {}, "payload": one.value}) for one in messages)
    return [one._replace(value=value) if type(one.value) is dict else one for one, value in wrapped]
