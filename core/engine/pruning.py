"""Makes an engine without some of its columns and classes. Each state frees its own."""

from collections.abc import Collection

import numpy as np

from awoe.core.compiled.kept import Kept
from awoe.core.engine.engine import Engine
from awoe.core.features.translation import Translation


def pruned(engine: Engine, columns: Collection[int], classes: Collection[int]) -> tuple[Engine, Translation]:
    """The given engine stays as it is, since its waiting records are still in its terms."""
    is_kept = ~np.isin(np.arange(engine.class_count), list(classes))
    kept = Kept(
        engine.evaluator.commonest_among(is_kept),
        columns=~np.isin(np.arange(engine.feature_count), list(columns)),
        classes=is_kept,
    )
    cut = _copy(engine)
    cut.learner.forget(kept)
    for _, part in cut.evaluator.walk():
        part.free(kept)
    smaller = _copy(cut)  # A copy has no spare capacity, and works out afresh whatever is not saved.
    smaller.learner.row.most_entities = engine.learner.row.most_entities
    return smaller, Translation(engine.learner, smaller.learner, kept.codes("columns"), kept.codes("classes"))


def _copy(engine: Engine) -> Engine:
    return Engine.restore(engine.settings, engine.max_bytes, engine.export())
