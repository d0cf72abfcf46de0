"""Seeded records whose class is told by one word of a text, or by one tag."""

import random
from string import ascii_lowercase

CUES = {"billing": "refund", "access": "password", "shipping": "parcel"}


def random_words(rng, count, letters=ascii_lowercase, lengths=(3, 9)):
    return ["".join(rng.choices(letters, k=rng.randrange(*lengths))) for _ in range(count)]


def tickets(count, seed=1, cues=CUES, letters=ascii_lowercase, gap=" "):
    vocabulary = random_words(random.Random(0), 300, letters, (3, 9) if gap else (1, 4))
    rng, documents = random.Random(seed), []
    for at in range(count):
        label = rng.choice(list(cues))
        words = rng.sample([*rng.choices(vocabulary, k=6), cues[label]], 7)
        features = {"subject": gap.join(words), "size": rng.random(), "shop": rng.choice("abc")}
        documents.append({"id": f"t{seed}-{at}", "features": features, "label": label})
    return documents


def tagged(count, seed=1, junk=0):
    """Each record also has `junk` tags that never recur."""
    rng, documents = random.Random(seed), []
    for _ in range(count):
        tags = [f"t{at}" for at in rng.sample(range(12), 4)] + random_words(rng, junk, lengths=(9, 10))
        documents.append({"features": {"tags": tags}, "label": "fraud" if "t3" in tags else "ok"})
    return documents


def accuracy(driver, documents, last=200):
    pairs = zip(driver.predictions[-last:], documents[-last:], strict=True)
    return sum(made["prediction"] == one["label"] for made, one in pairs) / last
