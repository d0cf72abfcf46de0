"""The accuracy of `awoe-plus`: on whole streams, on each half of the tables, and with experts left out."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import mean
from typing import Any, cast
from unittest import mock

import numpy as np

from awoe.core.config.settings import Settings
from awoe.core.learners.plus import registry
from awoe.core.learners.plus.awoe_plus import AwoePlus
from awoe.core.learners.plus.blend import Blend
from awoe.core.learners.plus.stack import Stack
from awoe.producers.generators import DEFAULT_RECORDS, GENERATORS, led
from awoe.producers.sources import open_source
from benchmarks.learners import new_stream
from benchmarks.report import percent, table
from benchmarks.streams import STREAMS
from tests.core import tables
from tests.core.coded import Coded

LEARNERS = ("awoe", "awoe-plus")
SEEDS = (1, 2, 3)
DELAY = 100
SHORT_RECORDS = 200_000  # of a generator, in the ablation
ABLATIONS = {
    "Every expert": (),
    "No AWOE vote": ("awoe vote",),
    "No slow or fast vote": ("slow vote", "fast vote"),
    "No linear models": ("slow linear", "fast linear"),
    "No neighbours": ("neighbours",),
    "No label sequence": ("followers", "previous label"),
    "Only trees": ("slow linear", "fast linear", "neighbours", "followers", "previous label"),
}
BLENDS = {
    "Every expert": (),
    "No stack": ("stack",),
    "No logistic models": ("plain logistic", "rich logistic", "pairs"),
    "No pairs": ("pairs",),
    "No trees on the fields": ("trees on the fields",),
    "No trees on all inputs": ("trees on all inputs",),
}


def accuracy(source: str, learner: str, records: int, seed: int = 1, muted: Sequence[str] = ()) -> float:
    stream = new_stream(learner=learner)
    for expert in map(list(stream.model.engine.experts()).index, muted):
        stack = cast(Stack, cast(AwoePlus, stream.model.engine.learner).by_name["stack"])
        stack.weights[expert] = stack.rates[expert] = 0
    for batch in open_source(source, records, seed).batches:
        stream.process(batch)
    return stream.model.engine.scores(recent=False).accuracy


def late_accuracies(source: str, records: int) -> Iterator[float]:
    """Straight through the engine, which is five times as quick as keeping waiting records by id."""
    batches = list(open_source(source, records).batches)
    texts = [[text for batch in batches for text in batch.categories[name]] for name in batches[0].categories]
    columns = [*texts, [label for batch in batches for label in batch.labels]]
    *codes, labels = (np.unique(np.array(column), return_inverse=True)[1] for column in columns)
    values = np.column_stack([np.concatenate([batch.numbers for batch in batches]), *codes])
    categories = [0] * len(batches[0].numeric_names) + [column.max() + 1 for column in codes]
    stream: Any = Coded(values, labels, categories, labels.max() + 1)
    for learner in LEARNERS:
        engine = stream.engine(Settings(learner))
        engine.run(stream.late_rows(DELAY))
        yield engine.scores(recent=False).accuracy


def led_ceiling(records: int, seed: int) -> float:
    """The accuracy of Bayes's rule, when it is told every concept and the chance of each at every record."""
    lit = np.full((len(led.SWAPPED), 10, 14), 0.5)  # by concept, digit and bit: the chance of a 1
    for concept, swapped in enumerate(led.SWAPPED):
        bits = np.arange(7) + 7 * (np.arange(7) < swapped)
        lit[concept][:, bits] = np.where(led.SEGMENTS, 1 - led.NOISE, led.NOISE)
    correct = start = 0
    for batch in open_source("led", records, seed).batches:
        first, chance = led.blend(np.arange(start, start := start + len(batch)) / records)
        is_lit = batch.numbers[:, None, :14] == 1
        one, other = (np.where(is_lit, lit[at], 1 - lit[at]).prod(axis=2) for at in (first, first + 1))
        correct += int((((1 - chance) * one.T + chance * other.T).argmax(axis=0) == batch.labels).sum())
    return correct / records


def length(source: str, scale: float, generated: int = DEFAULT_RECORDS) -> int:
    return int(scale * (generated if source in GENERATORS else open_source(source).records or 0))


def accuracy_rows(scale: float) -> Iterator[list[str]]:
    for source in STREAMS:
        records, seeds = length(source, scale), SEEDS if source in GENERATORS else SEEDS[:1]
        prompt = [mean(accuracy(source, learner, records, seed) for seed in seeds) for learner in LEARNERS]
        late = late_accuracies(source, records)
        yield [source, *(percent(figure, 2) for figure in (*prompt, *late))]
    ceiling = mean(led_ceiling(length("led", scale), seed) for seed in SEEDS)
    yield ["led, by Bayes's rule", "", percent(ceiling, 2), "", ""]


def whole_streams(scale: float) -> None:
    header = [
        "",
        "`awoe`",
        "`awoe-plus`",
        f"`awoe`, labels {DELAY} late",
        f"`awoe-plus`, labels {DELAY} late",
    ]
    table("Prequential accuracy", header, accuracy_rows(scale))


def ablation(scale: float) -> None:
    lengths = {source: length(source, scale, SHORT_RECORDS) for source in STREAMS}
    rows = (
        [name, *(percent(accuracy(source, "awoe-plus", n, muted=muted), 2) for source, n in lengths.items())]
        for name, muted in ABLATIONS.items()
    )
    stacked = dict(takewhile(lambda expert: expert[0] != "logistic", registry.EXPERTS.items()))
    with mock.patch.dict(registry.EXPERTS, stacked, clear=True):
        table("The stack alone, with experts left out", ["", *STREAMS], rows)
    names = [*tables.TABLES, "cards"]
    rows = ([name, *(ranking(each, scale, muted) for each in names)] for name, muted in BLENDS.items())
    table("The blend with experts left out", ["", *names], rows)


def predicted(name: str, scale: float, muted: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """A table's labels, and the chances that were published."""
    whole = tables.read(name)
    part = whole.first(int(scale * len(whole.labels)))
    stream = tables.plus_stream(entity_field=tables.CARD_ENTITIES if name == "cards" else ())
    blend = cast(Blend, cast(AwoePlus, stream.model.engine.learner).by_name["blend"])
    for voice in map(blend.names.index, muted):
        blend.weights[voice], blend.cheap_weights[voice], blend.is_muted[voice] = 0, 0, True
    return part.labels, tables.chances(stream, part.batches())


def _scores(name: str, labels: np.ndarray, chances: np.ndarray) -> list[str]:
    rank = tables.average_precision if name == "cards" else tables.roc_auc
    return [f"{score(labels, chances):.3f}" for score in (rank, tables.log_loss, tables.calibration_error)]


def ranking(name: str, scale: float, muted: Sequence[str]) -> str:
    return _scores(name, *(each[len(each) // 5 :] for each in predicted(name, scale, muted)))[0]


def halves(scale: float) -> None:
    rows = []
    for name in (*tables.TABLES, "cards"):
        labels, chances = predicted(name, scale)
        start, middle = len(labels) // 5, len(labels) // 2
        spans = slice(start, middle), slice(middle, None), slice(start, None)
        rows.append([name, *(", ".join(_scores(name, labels[span], chances[span])) for span in spans)])
    table("`awoe-plus` on each half of a table", ["", "From 20% to 50%", "Second half", "Last 80%"], rows)
