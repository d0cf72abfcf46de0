"""An engine is one learner with its detector and scores, over numbered columns and classes.

The caller adds each feature or category just before the row that introduces it, and each class just after
that row's prediction. Results then never depend on how the rows are divided into runs.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from numpy.typing import NDArray

from awoe.core.checks import Damaged
from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import address_of, is_cached, specialise
from awoe.core.compiled.state import State
from awoe.core.config.settings import Settings
from awoe.core.engine.explainer import Explainer, explain
from awoe.core.engine.inspection import Member, describe_members
from awoe.core.engine.prequential import step
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.shifts import moved_columns
from awoe.core.engine.storage import Storage
from awoe.core.features.row import ALARM, NEEDS_ROOM, FieldKind, Row
from awoe.core.features.translation import Translation
from awoe.core.learners.base import Learner
from awoe.core.learners.workspace import Workspace, Workspaces
from awoe.core.scores.numbers import NumberSums
from awoe.core.scores.scoreboard import Scores
from awoe.core.tasks.choice import task_of
from awoe.core.tasks.class_evaluator import ClassEvaluator
from awoe.core.tasks.number_evaluator import NumberEvaluator

_STEPS: dict[type[Learner], Callable[..., int]] = {}  # Python calls a step through these.


class DetectorAlarm(NamedTuple):
    labels_seen: int  # The label that raised the alarm counts too.
    error_before: float
    error_after: float
    window_before: int
    window_after: int
    moved: list[tuple[int, float]]  # These columns' distributions moved so far, the furthest first.


class Engine:
    def __init__(self, settings: Settings, max_bytes: int) -> None:
        self.settings, task = settings, task_of(settings)
        self.learner = task.learner(settings)
        self.row: Row = self.learner.row
        self.evaluator = task.evaluator(settings)
        self.row.learner_address, self.row.evaluator_address = self.learner.address, self.evaluator.address
        self.roots = (self.learner, self.evaluator)
        self._storage = Storage(*self.roots)
        self._calls = [part for _, part in self.learner.walk() if isinstance(part, Calls)]
        self._max_bytes = max_bytes
        self._step: Callable[[], int] | None = None  # It is None until the engine is prepared.
        self._workspaces = Workspaces()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.settings, self.max_bytes, self.export())

    @property
    def feature_count(self) -> int:
        return self.row.columns

    @property
    def class_count(self) -> int:
        return self.row.classes

    @property
    def labels_seen(self) -> int:
        return self.evaluator.labels_seen

    @property
    def reads_tokens(self) -> bool:
        """Says whether it knows categories and timestamps by their text, so that it takes any number."""
        return self.learner.entity_store is not None

    @property
    def model_bytes(self) -> int:
        """Counts contents and not capacity, so that a restored model decides as the original does."""
        return self._storage.bytes_of(self._storage.contents())

    @property
    def max_bytes(self) -> int:
        return self._max_bytes

    @max_bytes.setter
    def max_bytes(self, max_bytes: int) -> None:
        self.learner.allow(max_bytes)
        self._max_bytes = max_bytes

    @functools.cached_property
    def states(self) -> list[State]:
        """Lists all the states that it is made of."""
        states = dict.fromkeys(part for root in self.roots for _, part in root.walk())
        for state in (found := list(states)):
            linked = [one for one in vars(state).values() if isinstance(one, State) and one not in states]
            linked = [one for one in linked if not isinstance(one, Workspace)]
            states.update(dict.fromkeys(linked))
            found += linked
        return list(states)

    def unbind(self) -> None:
        """Forgets what it worked out from its arrays, after they were overwritten from outside."""
        self._step = None
        self._storage.recount()
        if self.row.explain_address:
            self._explainer.tokens = self._explainer.tokens[:0]

    def take_over(self, translation: Translation) -> None:
        """Takes what does not depend on labels from the learner that this one replaces."""
        if translation.shares_features:
            self._price()
            self.learner.take_over(translation, self._max_bytes - self.model_bytes)
            self.row.changes += 1
            self.unbind()

    def fits(
        self, most: int, numeric: int = 0, categorical: int = 0, categories: int = 0, classes: int = 0
    ) -> bool:
        """Says whether it would fit in `most` bytes with so many more of each."""
        is_bounded = self._step is not None and categories <= 1 and not (numeric or categorical or classes)
        if is_bounded and self._storage.most_bytes <= most:  # Counting the bytes is slow.
            return True
        added = {"numerics": numeric, "categoricals": categorical, "slots": categories}
        contents = self._storage.contents(columns=numeric + categorical, classes=classes, **added)
        return self._storage.bytes_of(contents) <= most

    def reserve_like(self, other: "Engine") -> None:
        self._storage.reserve(other._storage.capacities())
        self._step = None

    def _extend(self, **added: int) -> None:
        self._storage.reserve(self._storage.lengths(**added))
        self._step = None

    def add_feature(self, kind: FieldKind, name_token: int = 0) -> int:
        """Models that have the same token for a field's name can share its entities."""
        is_number, is_entity = kind is FieldKind.NUMBER, kind is FieldKind.ENTITY
        self._extend(columns=1, numerics=is_number, categoricals=not is_number, entities=is_entity)
        self.row.add_column(kind, name_token or self.row.columns)
        return self.row.columns - 1

    def read_words_of(self, column: int) -> None:
        """Makes a categorical a text too, if the learner can read one."""
        if terms := self.learner.text_terms:
            terms.add_field(column)
            self._extend()

    def add_category(self, column: int) -> int:
        row = self.row
        categorical = row.column_of_categorical[: row.categoricals].tolist().index(column)
        code = int(row.category_counts[categorical])
        if code < row.most_tallied:  # A later category gets no slot, so no array and no price changes.
            self._storage.reserve({"slots": row.slots + 1})  # No other axis depends on this one.
            self._step = None
        row.add_category(categorical)
        return code

    def add_class(self) -> int:
        self._extend(classes=1)
        self.row.classes += 1
        return self.row.classes - 1

    def prepare(self, shared: Workspaces | None = None) -> None:
        """Makes the row runnable. It is needed at first, and after a feature, category or class is added."""
        if self._step is None:
            self._workspaces = shared or self._workspaces
            self._step = self._bind()

    def prepare_explainer(self, token_of: Callable[[int, int], int]) -> None:
        """It must run again after a category is added. `token_of` takes a column and a category's code."""
        if not self.row.explain_address:
            self._explainer, function = self._new_explainer()
            self.row.explainer_address = self._explainer.address
            self.row.explain_address = address_of(function, self._explainer, Reasons())
        if self.reads_tokens:
            self._explainer.note_tokens(token_of)

    def _new_explainer(self) -> tuple[Explainer, Callable[..., int]]:
        if not self.learner.inputs:
            return Explainer(self.learner), explain
        from awoe.core.engine.staged_explainer import explain_stages

        if self.settings.regresses:
            from awoe.core.engine.number_explainer import NumberExplainer

            return NumberExplainer(self.learner), explain_stages
        from awoe.core.engine.derived_explainer import DerivedExplainer

        return DerivedExplainer(self.learner), explain_stages

    def is_compiled(self) -> bool:
        """Says whether `prepare` would find all its code on disk."""
        are_own_compiled = all(is_cached(*kernel) for kernel in self._own_kernels())
        return are_own_compiled and all(calls.is_compiled() for calls in self._calls)

    def _own_kernels(self) -> list[tuple[Any, ...]]:
        """Returns the step, and the kernels that any part says it calls from Python."""
        listed = (part.kernels() for _, part in self.learner.walk() if hasattr(part, "kernels"))
        return [(step, *self.roots), *chain.from_iterable(listed)]

    def compilers(self) -> Iterator[tuple[str, Callable[[], object]]]:
        """Yields the name of each kernel that is still not on disk, and a call that compiles it."""
        methods = [method for calls in self._calls for method in calls.methods]
        for compile_, kernels in ((specialise, self._own_kernels()), (address_of, methods)):
            for kernel in (one for one in kernels if not is_cached(*one)):
                yield f"{type(kernel[1]).__name__}.{kernel[0].__name__}", functools.partial(compile_, *kernel)

    def _bind(self) -> Callable[[], int]:
        states, kind = self.roots, type(self.learner)
        if not self.row.step_address:
            for calls in self._calls:
                calls.load()
            self.row.step_address = address_of(step, *states)
        if kind not in _STEPS:
            _STEPS[kind] = specialise(step, *states)
        self.learner.equip(self._workspaces)
        self._price()
        return functools.partial(_STEPS[kind], *states)

    def _price(self) -> None:
        self._storage.price()
        self.learner.allow(self._max_bytes)

    def step(self) -> DetectorAlarm | None:
        """Runs the row from Python, and makes room as needed."""
        if self._step is None:
            self._step = self._bind()
        while (ending := self._step()) == NEEDS_ROOM:
            self.make_room()
        return self.alarm() if ending == ALARM else None

    def make_room(self) -> None:
        self._storage.make_room(self._max_bytes)
        self._price()

    def scores(self, recent: bool) -> Scores:
        assert isinstance(self.evaluator, ClassEvaluator)
        scoreboard = self.evaluator.scoreboard
        return scoreboard.recent(self.class_count) if recent else scoreboard.total(self.class_count)

    def number_sums(self) -> NumberSums:
        """Returns a regressor's sums over its recent labels."""
        assert isinstance(self.evaluator, NumberEvaluator)
        return self.evaluator.recent()

    def members(self) -> list[Member]:
        return describe_members(self.learner)

    def experts(self) -> dict[str, float]:
        return self.learner.experts()

    def export(self) -> dict[str, NDArray[Any]]:
        return self._storage.export()

    @classmethod
    def restore(
        cls, settings: Settings, max_bytes: int, arrays: Mapping[str, NDArray[Any]], has_spare: bool = False
    ) -> "Engine":
        """With `has_spare`, the arrays may be longer than their contents."""
        engine = cls(settings, max_bytes)
        try:
            engine._storage.restore(arrays, has_spare)
        except KeyError as error:
            raise Damaged(f"the saved model lacks {error.args[0]}") from None
        return engine

    def check(self, start: str = "") -> None:
        """Refuses what could crash or hang a kernel. `start` goes before a stored name in the message."""
        self._storage.check(start)

    def alarm(self) -> DetectorAlarm:
        """It must be called exactly once after each step that ended in ALARM."""
        detector = self.evaluator.detector
        before, after = detector.records_before, detector.records_after
        error_before = detector.errors_before / max(before, 1)
        error_after = detector.errors_after / max(after, 1)
        moved = moved_columns(self.learner.summaries, self.row)
        self.learner.summaries.restart_reference()
        return DetectorAlarm(self.labels_seen, error_before, error_after, before, after, moved)
