"""Users' models hold these names. Add lines to `stored_names.txt`, and never change one that is released."""

from pathlib import Path

from awoe.core.config.settings import LEARNERS, Settings
from awoe.core.engine.engine import Engine


def stored_names():
    engines = [Engine(Settings(learner), 0) for learner in LEARNERS]
    users = {}
    for engine in engines:
        for name, values in engine.export().items():
            users.setdefault(f"{name} {values.dtype} {values.ndim}", set()).add(engine.settings.learner)
    return sorted(
        f"{array} {'all' if len(learners) == len(LEARNERS) else ','.join(sorted(learners))}"
        for array, learners in users.items()
    )


def test_the_stored_names_types_and_ranks_stay():
    assert stored_names() == Path(__file__).with_name("stored_names.txt").read_text().splitlines()
