"""Under `--task auto` a stream starts as a classifier, and a label with a fraction may make it regress.

The regressors take over the fields, the waiting records and the entities' histories. So if the first label
has a fraction, they predict just what `--task regress` would have.
"""

from dataclasses import replace

from awoe.core.config.options import Options
from awoe.core.config.settings import REGRESSOR, TREE_PARAMETERS, Settings
from awoe.core.records.values import MISSING_MARKS, UNPARSED, Label, number_of
from awoe.core.stream.pool import ModelPool
from awoe.core.stream.stream_state import StreamState
from awoe.core.tasks.regression import REGRESSION
from awoe.core.tasks.task import UNFIT

# A fraction is a stray after so many whole labels of two classes, or of more.
DECIDED_FOR_TWO, DECIDED_FOR_MORE = 20, 1_000
DECIDED_FOR_WORDS = 2  # One label that is no number may be a spreadsheet's error, and a mark is no word.
SWITCHED = (
    "a label has a fraction, so the model now predicts numbers, and starts anew: --task spares the guess"
)


def calls_for_regression(stream: StreamState, label: Label | None) -> bool:
    options, pool = stream.options, stream.pool
    if type(label) is not float or label.is_integer() or REGRESSION.encode(label)[0] == UNFIT:
        return False
    if (options.settings.task, options.settings.learner) != ("auto", REGRESSOR):
        return False
    if options.why_only_classes() or pool.seed:
        return False
    labels, classes, words = 0, set[str](), 0
    for cached in (one for one in pool.by_key.values() if one.labels_seen or one.pending):
        model = cached.load()
        uses = zip(model.classes.texts, model.codebook.class_admission.uses["seen"].tolist(), strict=False)
        counts = {text: max(seen, 1) for text, seen in uses if text not in MISSING_MARKS}
        labels, classes = labels + cached.labels_seen, classes.union(counts)
        words += sum(count for text, count in counts.items() if number_of(text) == UNPARSED)
        if words >= DECIDED_FOR_WORDS or (labels >= DECIDED_FOR_MORE and len(classes) > 1):
            return False
    return labels < DECIDED_FOR_TWO or len(classes) != 2


def regressors_for(stream: StreamState) -> tuple[Options, ModelPool]:
    unused = {name: getattr(Settings, name) for name in TREE_PARAMETERS}
    options = replace(stream.options, settings=replace(stream.options.settings, task="regress", **unused))
    pool = ModelPool(stream.name, options, None)
    pool.populate(
        {one.name: one.load().export_fields(options.settings) for one in stream.pool.by_key.values()}
    )
    return options, pool
