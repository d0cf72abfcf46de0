"""MOA, through its command line."""

import csv
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.maven import maven_jars

TREE = "(trees.HoeffdingTree -g 100 -t 0.05 -c 0.01)"
# Each of our learners beside the MOA learner that it is measured against.
PEERS = {
    "awoe": f"meta.OnlineAccuracyUpdatedEnsemble -n 10 -l {TREE}",
    "awoe-plus": "meta.AdaptiveRandomForest -s 10",
    "hoeffding-tree": TREE.strip("()"),
    "awe": f"meta.AccuracyWeightedEnsemble -n 10 -l {TREE}",
    "aue2": f"meta.AccuracyUpdatedEnsemble -n 10 -l {TREE}",
    "dwm": f"meta.DynamicWeightedMajority -e 10 -l {TREE}",
    "lev": f"meta.LeveragingBag -s 10 -l {TREE}",
    "oaue": f"meta.OnlineAccuracyUpdatedEnsemble -n 10 -l {TREE}",
}
NO_LEARNING = "functions.NoChange"
SAMPLE_ROWS = 2_000


class Sample(NamedTuple):
    seconds: float  # CPU time of MOA's main thread, which leaves out its garbage collector and compiler
    accuracy: float


class Run(NamedTuple):
    """Accuracy is over the rows up to `stop`, and the rate over those from `start` to `stop`."""

    start: int
    stop: int
    accuracy: float
    records_per_second: float


class Moa:
    """Runs learners over one file, each in a new JVM, for `seconds` of CPU time or else to the end."""

    def __init__(self, arff: Path, seconds: int | None) -> None:
        self._arff, self._seconds = arff, seconds
        self._reading = self._curve(NO_LEARNING, None)
        self._runs: dict[str, Run] = {}

    def run(self, learner: str) -> Run:
        if learner not in self._runs:
            self._runs[learner] = warm_half(self._curve(learner, self._seconds), self._reading)
        return self._runs[learner]

    def _curve(self, learner: str, seconds: int | None) -> dict[int, Sample]:
        task = (
            f"EvaluatePrequential -l ({learner}) -s (ArffFileStream -f {self._arff.name}) "
            f"-e BasicClassificationPerformanceEvaluator -f {SAMPLE_ROWS} -t {seconds or -1}"
        )
        jars = maven_jars(Path(__file__).with_name("pom.xml"))
        command = ["java", "-cp", f"{jars}/*", "moa.DoTask", task]
        moa = subprocess.run(command, cwd=self._arff.parent, capture_output=True, text=True)
        lines = [line for line in moa.stdout.splitlines() if line.count(",") > 3]
        if len(lines) < 3:
            raise RuntimeError(f"MOA gave too few results for {task}:\n{moa.stderr[-2000:]}")
        return {
            int(float(row["learning evaluation instances"])): Sample(
                float(row["evaluation time (cpu seconds)"]),
                float(row["classifications correct (percent)"]) / 100,
            )
            for row in csv.DictReader(lines)
        }


def warm_half(curve: dict[int, Sample], reading: dict[int, Sample]) -> Run:
    """The first half of the time warms the JVM up. From the rest goes what reading those rows takes."""
    *earlier, stop = curve
    start = next((rows for rows in earlier if curve[rows].seconds >= curve[stop].seconds / 2), earlier[-1])
    # The rate of reading is taken where it is warm too: a slow learner stops before that.
    *_, end = reading
    middle = list(reading)[len(reading) // 2 - 1]
    seconds_per_row = (curve[stop].seconds - curve[start].seconds) / (stop - start)
    seconds_per_row -= (reading[end].seconds - reading[middle].seconds) / (end - middle)
    return Run(start, stop, curve[stop].accuracy, 1 / seconds_per_row)
