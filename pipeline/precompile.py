"""`python -m awoe.pipeline.precompile` fills the cache of compiled code, for an image or for the tests."""

import os
from concurrent.futures import ProcessPoolExecutor

from awoe.core.config.settings import LEARNERS, REGRESSOR, Settings
from awoe.core.stream.explanations import prepare_to_explain
from awoe.core.stream.stream import warm_up_all
from awoe.pipeline.partition.partition import Partition

_MOST_PROCESSES = 4  # Each takes several hundred megabytes.


def compile_for(learner: str, task: str = "auto") -> None:
    """Compiles all that a worker or a server runs. A model per key needs the most."""
    partition = Partition("topic", 0, {"learner": learner, "task": task, "model_per": "key"})
    partition.warm_up()
    prepare_to_explain(partition.stream.pool.some_model())


if __name__ == "__main__":
    slowest_first = sorted(LEARNERS, key=lambda learner: learner != Settings.learner)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, _MOST_PROCESSES)) as pool:
        regressor = pool.submit(compile_for, REGRESSOR, "regress")
        list(pool.map(compile_for, slowest_first))
        regressor.result()
    warm_up_all()
