"""Whether explanations find a planted rule, and what they cost."""

import time
from dataclasses import replace

import msgspec
import numpy as np

from awoe.core.config.options import Options
from awoe.core.records.batch import QUESTION, Batch
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.stream import Stream
from awoe.pipeline.partition.partition import Inputs, Partition
from benchmarks.report import percent, rows_of_rounds, table

LEARNERS = ("awoe", "awoe-plus")
NAMES = tuple(f"x{at}" for at in range(20))
RULE = {"x3": (0.785, 1.0), "x11": (0.0, 0.215), "x17": (0.785, 1.0)}  # 1% of the records meet all three
RARE, BATCH, ROUNDS = "fraud", 2_000, 5


def planted(records: int, seed: int) -> Batch:
    numbers = np.random.default_rng(seed).random((records, len(NAMES))).round(4)
    columns = dict(zip(NAMES, numbers.T, strict=True))
    is_rare = np.all(
        [(low <= columns[name]) & (columns[name] <= high) for name, (low, high) in RULE.items()], 0
    )
    return Batch(NAMES, numbers, np.where(is_rare, RARE, "ok").tolist())


def faithfulness(learner: str, records: int) -> list[str]:
    stream, rng = Stream(Options.of({"learner": learner})), np.random.default_rng(3)
    stream.process(planted(records, 1))
    questions = replace(planted(records, 2), kinds=np.full(records, QUESTION, np.uint8))
    (made,) = stream.process(questions, 1, RARE).predictions
    flagged, code = questions.take(np.array([*made.explanations])), stream.model.classes.texts.index(RARE)
    tops = [reasons[0]["feature"] if reasons else NAMES[0] for reasons in made.explanations.values()]

    def moved(columns: list[int]) -> str:
        numbers = flagged.numbers.copy()
        numbers[np.arange(len(flagged)), columns] = np.nan
        own, without = (
            stream.process(one).predictions[0] for one in (flagged, replace(flagged, numbers=numbers))
        )
        return f"{np.abs(own.outputs - without.outputs)[:, code].mean():.3f}"

    removed = (list(map(NAMES.index, tops)), rng.integers(len(NAMES), size=len(tops)).tolist())
    return [
        f"`{learner}`",
        f"{len(tops):,}",
        percent(sum(map(RULE.__contains__, tops)) / len(tops), 1),
        *map(moved, removed),
    ]


def rates(learner: str, whole: Batch, messages: list[bytes] | None) -> dict[str, float]:
    """Of a partition, or without messages of its stream alone. The cases take turns at each batch."""
    cases = {"None": Explaining(), "The 1% class": Explaining(3, RARE), "All": Explaining(3)}
    partitions, seconds = (
        {name: Partition("t", 0, {"learner": learner, "model_per": "partition"}) for name in cases},
        dict.fromkeys(cases, 0.0),
    )
    for start in range(0, len(whole), BATCH):
        batch = whole.take(slice(start, start + BATCH))
        places = list(range(start, start + len(batch)))
        for name, partition in partitions.items():
            partition.explaining, began = cases[name], time.process_time()
            if messages:
                partition.process(
                    Inputs(messages[start : start + BATCH], [None] * len(batch), places, places)
                )
            else:
                partition.stream.process(batch, cases[name].count, cases[name].label)
            seconds[name] += (time.process_time() - began) * (start >= len(whole) // 2)
    return {name: len(whole) / 2 / spent for name, spent in seconds.items()}


def planted_rule(scale: float) -> None:
    whole = planted(records := int(100_000 * scale), 1)
    header = ["", "Flagged", "Top feature is the rule's", "Removing it moves P by", "A random one"]
    table("A planted rule of 3 features among 20", header, (faithfulness(one, records) for one in LEARNERS))
    pairs = zip(whole.features(), whole.labels, strict=True)
    messages = [msgspec.json.encode({"features": features, "label": label}) for features, label in pairs]
    for learner in LEARNERS:
        for place, given in (("a stream", None), ("a partition", messages)):
            rounds = [rates(learner, whole, given) for _ in range(ROUNDS)]
            rows = rows_of_rounds(rounds, lambda one, name: one[name] / one["None"], decimals=2)
            header = ["Explained", "Records/s", "Share of none", "Over the rounds"]
            table(f"`--explain 3` for `{learner}` in {place}", header, rows)
