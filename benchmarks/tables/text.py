"""Tables with free text beside Vowpal Wabbit, what useless text costs, and how time grows with a text."""

import os
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from awoe.core.config.options import Options
from awoe.core.records.batch import Batch
from awoe.core.stream.stream import Stream
from benchmarks.report import table
from benchmarks.tables.rows import RARER_CLASSES, Rows, of_file
from benchmarks.tables.study import LEAST_PROBABILITY, TIMED, _report, backtest
from tests.support.texts import random_words

TEXT_FIELDS = {"patches": "subject", "tasks": "Summary"}
NOISY_TABLES = ("commits", "bank", "routing")


def free_text(scale: float) -> None:
    folder = Path(os.environ.get("AWOE_DATA_DIR", ""), "tables")
    if (folder / "patches.csv.gz").exists():
        real_texts(folder)
        table("Useless fields", ("Table", "Added", "ROC AUC or accuracy", "Log loss"), useless_fields(folder))
    else:
        print("\nThe tables with text are left out: AWOE_DATA_DIR has no tables/patches.csv.gz.")
    table("Longer texts", ("Words", "Microseconds a record"), lengths(round(2_000 * scale)))


def real_texts(folder: Path) -> None:
    for name, field in TEXT_FIELDS.items():
        rows = of_file(path := folder / f"{name}.csv.gz", None)
        rows = replace(rows, features=rows.features.astype({field: "string"}))
        _report(name, rows, {}, [str(path), *TIMED], None)


def useless_fields(folder: Path, names: tuple[str, ...] = NOISY_TABLES) -> Iterator[list[str]]:
    rng = random.Random(1)
    vocabulary = random_words(rng, 5_000)
    for name in names:
        rows = of_file(path := folder / f"{name}.csv.gz", positive := RARER_CLASSES.get(name))
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)
        fields = {
            "nothing": None,
            "ids": [f"x{rng.getrandbits(64):x}" for _ in cells.index],
            "8 random words": [" ".join(rng.choices(vocabulary, k=8)) for _ in cells.index],
        }
        for added, values in fields.items():
            with TemporaryDirectory() as scratch:
                (cells.assign(note=values) if values else cells).to_csv(
                    file := Path(scratch, "t.csv"), index=False
                )
                arguments = [str(file), *TIMED, "--label-field=label", "--learner=awoe-plus"]
                run, _ = backtest(arguments, positive or rows.classes)
            yield [name, added, *_scores(rows, run.probabilities)]


def _scores(rows: Rows, probabilities: NDArray[np.float64]) -> list[str]:
    start = round(len(rows) / 5)
    labels, chances = rows.labels[start:], np.nan_to_num(probabilities[start:])
    if rows.classes:
        score = np.mean(chances.argmax(axis=1) == labels)
    else:
        score, chances = roc_auc_score(labels, chances), np.column_stack([1 - chances, chances])
    loss = -np.log(chances[np.arange(len(labels)), labels].clip(LEAST_PROBABILITY)).mean()
    return [f"{score:.4f}", f"{loss:.4f}"]


def lengths(records: int) -> Iterator[list[str]]:
    rng = random.Random(1)
    vocabulary = random_words(rng, 20_000)
    for words in (10, 100, 1_000, 10_000):
        count = min(records, 1_000 * records // words)
        texts = [" ".join(rng.choices(vocabulary, k=words)) for _ in range(count)]
        batch = Batch((), np.empty((count, 0)), rng.choices("ab", k=count), {"text": texts})
        (stream := Stream(Options.of({"text_field": ["text"]}))).warm_up()
        stream.process(batch.take(slice(10)))
        began = time.process_time()
        stream.process(batch.take(slice(10, None)))
        yield [f"{words:,}", f"{1e6 * (time.process_time() - began) / (count - 10):,.0f}"]
