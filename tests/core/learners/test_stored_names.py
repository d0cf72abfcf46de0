"""Users' models hold these names. Add lines to `stored_names.txt`, and never change one that is released."""

from pathlib import Path

from awoe.core.config.settings import LEARNERS, Settings
from awoe.core.engine.engine import Engine


def shortened(models):
    return models - LEARNERS.keys() | {"all"} if models >= LEARNERS.keys() else models


def stored_names():
    models = {learner: Settings(learner) for learner in LEARNERS}
    models["regressor"] = Settings("awoe-plus", task="regress")
    users = {}
    for model, settings in models.items():
        for name, values in Engine(settings, 0).export().items():
            users.setdefault(f"{name} {values.dtype} {values.ndim}", set()).add(model)
    return sorted(f"{array} {','.join(sorted(shortened(learners)))}" for array, learners in users.items())


def test_the_stored_names_types_and_ranks_stay():
    assert stored_names() == Path(__file__).with_name("stored_names.txt").read_text().splitlines()
