"""`awoe evaluate` on long files: the whole command's time beside that of its learning, and its memory."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from awoe.core.records.batch import Batch
from benchmarks.report import count, span, table
from benchmarks.streams import rows_of
from tests.support.processes import AWOE, awoe_environment

RECORDS = 1_000_000
FEW_RECORDS = 100  # the command's time on these is its start-up
ROUNDS = 3
# Three numbers; 54 of them; and an id, a time, two fields of thousands of categories and a number.
OPTIONS = {"sea": (), "covertype": (), "cards": ("--time-field", "time")}
WRITERS = {"csv": csv.write_csv, "parquet": parquet.write_table}


class Run(NamedTuple):
    seconds: float  # of processor time
    learning_seconds: float


def as_table(batch: Batch) -> Any:
    columns: dict[str, Any] = {}
    if batch.times is not None:
        columns["time"] = pa.array(batch.times // 1000, pa.timestamp("s"))
    columns |= dict(zip(batch.numeric_names, batch.numbers.T, strict=True))
    return pa.table(columns | batch.categories | {"label": batch.labels})


def whole_table(stream: str, records: int) -> Any:
    whole = pa.concat_tables(map(as_table, rows_of(stream, records)))
    return whole.add_column(0, "id", [np.arange(len(whole))]) if stream == "cards" else whole


def evaluate(path: Path, options: tuple[str, ...]) -> tuple[Run, float]:
    """With its peak of memory in MB."""
    command = [*AWOE, "evaluate", str(path), "--learner=awoe", "--json", *options]
    before, peak = os.times(), 0.0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, env=awoe_environment(), stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:  # the system's own count would include what this process held
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.05)
        output.seek(0)
        result = json.load(output)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Run(seconds, result["records"] / result["records_per_second"]), peak


def peak_megabytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def rows(records: int, folder: Path) -> Iterator[list[str]]:
    for stream, options in OPTIONS.items():
        whole = whole_table(stream, records)
        for suffix, write in WRITERS.items():
            few, quarter, full = (folder / f"{name}.{suffix}" for name in ("few", "quarter", "full"))
            for path, length in ((few, FEW_RECORDS), (quarter, records // 4), (full, records)):
                write(whole.slice(0, length), path)
            quarter_peak, rounds = evaluate(quarter, options)[1], []  # it compiles too
            for _ in range(ROUNDS):
                start_up, (run, peak) = evaluate(few, options)[0].seconds, evaluate(full, options)
                rounds.append(((run.seconds - start_up) / run.learning_seconds, start_up, *run))
            ratio, *seconds = sorted(rounds)[ROUNDS // 2]
            figures = [f"{ratio:.2f}", span([one[0] for one in rounds], 2), count(quarter_peak), count(peak)]
            yield [f"{stream}.{suffix}", *(f"{one:.1f}" for one in seconds), *figures]


def long_files(scale: float) -> None:
    records = int(RECORDS * scale)
    header = [
        "",
        "Start-up, s",
        "Whole, s",
        "Learning, s",
        "Past start-up, times learning",
        "Over the rounds",
    ]
    with tempfile.TemporaryDirectory() as folder:
        title = f"`awoe evaluate` on {records:,} rows"
        table(title, [*header, "MB at a quarter", "MB"], rows(records, Path(folder)))
