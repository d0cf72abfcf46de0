"""MOA, through its command line, with the JVM's default compilers.

Its ensembles have ten members. Its trees have awoe's settings, except the forest's, which keep their own.
"""

import csv
import os
import subprocess
from bisect import bisect_left
from itertools import accumulate
from pathlib import Path
from statistics import mean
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
    "aue1": f"meta.AccuracyUpdatedEnsemble1 -n 10 -r 10 -l {TREE}",
    "oza-bagging": f"meta.OzaBag -s 10 -l {TREE}",
    "oza-boosting": f"meta.OzaBoost -s 10 -l {TREE}",
}
# Today's MOA no longer has AUE1, and the release of 2013 refuses a Java later than 8.
IN_OLD_MOA = {PEERS["aue1"]}
JAVA_8 = os.environ.get("AWOE_JAVA_8", "")
CHUNK_ROWS = 100
SAMPLE_ROWS = 1_000


class Timing(NamedTuple):
    start: int
    stop: int
    records_per_second: float  # over the rows from `start` to `stop`


def can_run(learner: str) -> bool:
    return bool(JAVA_8) or learner not in IN_OLD_MOA


def run_task(task: str, learner: str, arff: Path) -> list[dict[str, str]]:
    """In a new JVM, with its default compilers. Returns the task's samples."""
    task += f" -l (moa.classifiers.{learner}) -s (ArffFileStream -f {arff.name})"
    task += " -e BasicClassificationPerformanceEvaluator"
    java, pom = (JAVA_8, "moa-2013.xml") if learner in IN_OLD_MOA else ("java", "pom.xml")
    command = [java, "-cp", f"{maven_jars(Path(__file__).with_name(pom))}/*", "moa.DoTask", task]
    moa = subprocess.run(command, cwd=arff.parent, capture_output=True, text=True)
    if not (samples := list(csv.DictReader(line for line in moa.stdout.splitlines() if "," in line))):
        raise RuntimeError(f"MOA gave no results for {task}:\n{moa.stderr[-2000:]}")
    return samples


def accuracy(learner: str, arff: Path) -> float:
    *_, last = run_task("EvaluatePrequential", learner, arff)
    return float(last["classifications correct (percent)"]) / 100


def timing(learner: str, arff: Path, seconds: int) -> Timing:
    """Runs for `seconds` or to the end of the file; the first half of that time only warms the JVM up.

    Of MOA's tasks, this one keeps the CPU time of testing and training apart from that of parsing. It tests
    a chunk's rows and then trains on them, which is the same work as taking turns.
    """
    task = f"EvaluateInterleavedChunks -c {CHUNK_ROWS} -f {SAMPLE_ROWS} -t {seconds}"
    chunk_seconds = [
        float(sample["average chunk test time"]) + float(sample["average chunk train time"])
        for sample in run_task(task, learner, arff)
    ]
    return warm_half(chunk_seconds)


def warm_half(chunk_seconds: list[float]) -> Timing:
    elapsed = list(accumulate(chunk_seconds))
    cold = min(bisect_left(elapsed, elapsed[-1] / 2) + 1, len(elapsed) - 1)
    return Timing(cold * SAMPLE_ROWS, len(elapsed) * SAMPLE_ROWS, CHUNK_ROWS / mean(chunk_seconds[cold:]))
