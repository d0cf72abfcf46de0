"""What it means that stored data opens whole, and goes on as it would have."""

import json
import re
from collections import Counter

import numpy as np

from tests.release import doors
from tests.release.frozen import decoded

# Migrations rewrite these arrays, so only the predictions can show that they came through.
REWRITTEN = re.compile(
    "|".join(
        [
            "names",
            "engine/experts",  # Every model now has all the experts, so none lists them.
            r"engine/learner\.forest\.summaries\.(mean|scale|offset|count|squares|low|high)",
            # This sample of outputs is dropped. Its records still teach every expert.
            r"engine/(experts\.stack|learner)\.awaited\.(patience|opinions|entries\.\w+)",
            # The refit takes the place of the ring of trees.
            r"engine/experts\.(boosted_trees\.\w+|blend\.leads)",
            # The weights now hold the scale.
            r"engine/experts\.blend\.(weights|scale|squares|scale_squares)",
            # No rule counts errors now, and `assert_models` reads the rules.
            r"monitors/(rules|block\.errors)",
        ]
    )
)
RAN_WITH = {"envelope": "none", "features_field": "features"}  # Format 1 did not store these.
CLOSE = 0.03  # Probabilities may differ by this much on average.
# The other groups of format 1 replay junk values and labels, which today's rules read differently.
_WITHOUT_JUNK = ("1-defaults", *(f"1-detector-{name}" for name in ("entropy-paper", "adwin", "ddm", "eddm")))


def assert_options(partition, stored):
    assert doors.options_of(partition).items() >= (RAN_WITH | stored).items()


def assert_models(partition, stored):
    """Every stored array must be found again, under any name: trees, entities, monitors and scores."""
    assert doors.models_of(partition) == {name: _described(arrays) for name, arrays in stored.items()}
    for name, arrays in doors.arrays_of(partition).items():
        found, lost = Counter(one.tobytes() for one in arrays.values()), []
        for key, array in stored[name].items():
            if array.any() and not REWRITTEN.fullmatch(key):
                found[array.tobytes()] -= 1
                lost += [key] * (found[array.tobytes()] < 0)
        assert not lost, f"{name} has lost or changed {lost}"
        if "monitors/rules" in stored[name]:
            assert (
                decoded(arrays["monitors/rules"]).items() >= decoded(stored[name]["monitors/rules"]).items()
            )


def _described(arrays):
    names = decoded(arrays["names"])
    return {
        "labels_seen": arrays.get("engine/labels_seen", arrays.get("engine/judge.labels_seen")).item(),
        "features": [[name, categories] for name, _, categories, *_ in names["features"]],
        "classes": names["labels"],
    }


def distance(found, released):
    """Returns the mean share of probability that lies with other classes. No prediction counts as 1."""
    overlaps = [
        sum(min(chance, ours.get(label, 0)) for label, chance in theirs.items()) if theirs else not ours
        for ours, theirs in zip(found, released, strict=True)
    ]
    return 1 - np.mean(overlaps)


def paired(found, released):
    """Returns our prediction of each record for which the release's was kept."""
    by_place = {(one["source"]["partition"], one["source"]["offset"]): one for one in found}
    assert len(by_place) == len(found)
    return [by_place[one["source"]["partition"], one["source"]["offset"]] for one in released]


def chances(predictions):
    return [one["probabilities"] for one in predictions]


def assert_predictions(found, released, names=("id", "model", "timestamp", "source"), most=CLOSE):
    """The messages keep their fields, and the probabilities are close to the release's."""
    found = paired(found, released)
    for ours, theirs in zip(found, released, strict=True):
        assert ours.keys() >= theirs.keys()
        assert [ours[name] for name in names] == [theirs[name] for name in names]
    assert distance(chances(found), chances(released)) < most


def assert_goes_on(name, found, released):
    """A group of format 2 must also have learnt just as many labels at each record."""
    names = ("id", "model", "timestamp", "source", *["labels_seen"] * name.startswith("2"))
    assert_predictions(
        found, released, names, CLOSE if name.startswith("2") or name in _WITHOUT_JUNK else 0.15
    )


def assert_better(found, blank, messages):
    """Compares the probability that each gave to wrong classes, on the first records with known labels."""
    documents = [json.loads(value) for value, *_ in messages if value and value.startswith(b'{"id"')]
    late = {one["id"]: one.get("label") for one in documents}
    labels = [late.get(one["id"]) if one["label"] is None else one["label"] for one in found]
    labelled = [(one, {str(y): 1}) for one, y in zip(found, labels, strict=True) if y is not None][:50]
    assert len(labelled) >= 20
    ours, truth = zip(*labelled, strict=True)
    assert distance(chances(ours), truth) < 0.8 * distance(chances(paired(blank, ours)), truth)
