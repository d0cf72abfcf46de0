"""Lists the runs of the study, and runs them on every core."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple, TypeVar

from awoe.core.config.options import Options
from awoe.core.config.settings import DETECTORS
from awoe.core.errors import UserError
from awoe.core.stream.stream import is_compiled, warm_up
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.progress import progress_bar
from awoe.pipeline.reproduce import paper, sweep
from awoe.pipeline.reproduce.detection import LEADS
from awoe.producers.feed import Reading
from awoe.producers.generators import DEFAULT_RECORDS, GENERATORS
from awoe.producers.open import open_feed
from awoe.producers.sources import open_source

SEEDS = (1, 2, 3)
OTHER_LEARNERS = ("awoe-plus", "hoeffding-tree")  # The paper's tables do not have these.
STEADY_SHARE = 0.05  # Simulated errors stay steady for this share of a generator's length.
MOST_PROCESSES = 8

log = logging.getLogger(__name__)
T = TypeVar("T")


class Run(NamedTuple):
    stream: str
    learner: str = "awoe"
    detector: str = "entropy"
    seed: int = SEEDS[0]


@dataclass(frozen=True)
class Study:
    records: int  # Each generator makes this many, and each data set gives at most this many.
    streams: list[str]
    learners: list[str]  # The paper's come first.
    results: dict[Run, Result]
    sweep: list[sweep.Point]

    @property
    def steady_records(self) -> int:
        return round(STEADY_SHARE * self.records)


def run_study(records: int | None) -> Study:
    streams = [stream for stream in paper.STREAMS if _is_available(stream)]
    learners = [*paper.LEARNERS, *OTHER_LEARNERS]
    study = Study(records or DEFAULT_RECORDS, streams, learners, {}, [])
    runs = _runs(streams, learners)
    if cold := [learner for learner in learners if not is_compiled(learner)]:
        log.info("compiling %s; this happens once", ", ".join(cold))
        _in_parallel("Compiling", [partial(warm_up, learner) for learner in cold])
    results = _in_parallel("Learning", [partial(_evaluate, run, study.records) for run in runs])
    study.results.update(zip(runs, results, strict=True))
    curves = product(sweep.CHANGES, sweep.DETECTORS)
    for points in _in_parallel(
        "Sweeping", [partial(sweep.sweep, *curve, study.steady_records) for curve in curves]
    ):
        study.sweep.extend(points)
    return study


def _runs(streams: Sequence[str], learners: Sequence[str]) -> list[Run]:
    """The short runs of `awoe` come last, so that no core is left waiting for a long one."""
    learning = [Run(stream, learner) for learner in learners for stream in streams]
    seeded = [Run(stream, seed=seed) for stream in streams if stream in GENERATORS for seed in SEEDS]
    detecting = [
        Run(stream, "awoe", detector, seed) for stream, detector, seed in product(LEADS, DETECTORS, SEEDS)
    ]
    return list(dict.fromkeys(learning + seeded + detecting))


def _is_available(stream: str) -> bool:
    try:
        open_source(stream)
    except UserError as error:
        log.warning("leaving out %s: %s", stream, error)
        return False
    return True


def _evaluate(run: Run, records: int) -> Result:
    evaluation = Evaluation(Options.of({"learner": run.learner, "detector": run.detector}))
    for batch in open_feed(run.stream, Reading(), records, run.seed).batches:
        evaluation.add(batch)
    return evaluation.finish()


def _in_parallel(doing: str, jobs: Sequence[Callable[[], T]]) -> list[T]:
    processes = min(os.cpu_count() or 1, MOST_PROCESSES, len(jobs))
    context = multiprocessing.get_context("spawn")
    # Ctrl-C is the parent's to handle.
    with ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        try:
            futures = [pool.submit(job) for job in jobs]
            pool.submit(int)  # The pool may not watch its newest process until something more is submitted.
            with progress_bar() as bar:
                for future in bar.track(as_completed(futures), len(jobs), description=doing):
                    future.result()
        except BaseException:
            for process in multiprocessing.active_children():  # The pool would wait for every job.
                process.kill()
            raise
    return [future.result() for future in futures]
