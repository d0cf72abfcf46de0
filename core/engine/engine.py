"""One learner with its detector and scores, over numbered columns and classes. It knows no names.

The caller adds each feature or category just before the row that introduces it, and each class just after
that row's prediction. Results then never depend on how the rows are divided into runs.
"""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import address_of, is_cached, specialise
from awoe.core.compiled.state import State
from awoe.core.config.settings import LEARNERS, Settings
from awoe.core.engine.explainer import Explainer, explain
from awoe.core.engine.inspection import Member, describe_members, moved_columns
from awoe.core.engine.prequential import Judge, step
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.slate import ALARM, NEEDS_ROOM, Slate
from awoe.core.engine.storage import Storage
from awoe.core.errors import UserError
from awoe.core.learners.base import Learner
from awoe.core.learners.row import Row
from awoe.core.learners.translation import Translation
from awoe.core.learners.workspace import Workspace, Workspaces
from awoe.core.scores.scoreboard import Scoreboard, Scores

_STEPS: dict[type[Learner], Callable[..., int]] = {}  # as Python calls them


class Alarm(NamedTuple):
    labels_seen: int  # with the one that raised it
    error_before: float
    error_after: float
    window_before: int
    window_after: int
    moved: list[tuple[int, float]]  # columns and how far their distribution moved, the furthest first


class Engine:
    def __init__(self, settings: Settings, max_bytes: int, experts: Sequence[str] = ()) -> None:
        """`experts` take the place of the learner's usual ones."""
        self.settings = settings
        self.learner: Learner = pkgutil.resolve_name(LEARNERS[settings.learner])(settings, *experts)
        self._judge = Judge(settings)
        self.slate = Slate()
        self.slate.learner_address, self.slate.judge_address = self.learner.address, self._judge.address
        self._row: Row = self.learner.row
        self.roots: tuple[State, ...] = (self.learner, self._judge, self.slate)
        self._storage = Storage(self.learner, self._judge, self.slate)
        self._calls = [part for _, part in self.learner.walk() if isinstance(part, Calls)]
        self._max_bytes = max_bytes
        self._step: Callable[[], int] | None = None  # None until prepared
        self._workspaces = Workspaces()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (self.settings, self.max_bytes, self.export())

    @property
    def feature_count(self) -> int:
        return self._row.columns

    @property
    def class_count(self) -> int:
        return self._row.classes

    @property
    def labels_seen(self) -> int:
        return self._judge.labels_seen

    @property
    def scoreboard(self) -> Scoreboard:
        return self._judge.scoreboard

    @property
    def reads_tokens(self) -> bool:
        """Whether it knows categories and timestamps by their text, so that no number of them is too many."""
        return "ledger" in self.learner.lineup

    @property
    def model_bytes(self) -> int:
        """Counted from contents, not capacity, so that a restored model decides as the original does."""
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
        """All that it is made of."""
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
        if self.slate.explain_address:
            self._explainer.tokens = self._explainer.tokens[:0]

    def succeed(self, translation: Translation) -> None:
        """Takes what does not depend on labels from the learner that this one replaces."""
        if type(translation.old) is type(self.learner):
            self._price()
            self.learner.take_over(translation, self._max_bytes - self.model_bytes)
            self._storage.recount()
            self.slate.changes += 1
            self._step = None

    def fits(
        self, numeric: int = 0, categorical: int = 0, categories: int = 0, classes: int = 0, entities: int = 0
    ) -> bool:
        """Whether it stays within `max_bytes` with so many more of each. An entity is a categorical too."""
        added = {"numerics": numeric, "categoricals": categorical, "slots": categories, "entities": entities}
        contents = self._storage.contents(columns=numeric + categorical, classes=classes, **added)
        return self._storage.bytes_of(contents) <= self.max_bytes

    def reserve_like(self, other: "Engine") -> None:
        self._storage.reserve(other._storage.capacities())
        self._step = None

    def _extend(self, **added: int) -> None:
        self._storage.reserve(self._storage.lengths(**added))
        self._step = None

    def add_feature(self, categorical: bool, is_entity: bool = False, name_token: int = 0) -> int:
        """Only a categorical can be an entity. Models that share a name's token can share its entities."""
        if categorical:
            self._extend(columns=1, categoricals=1, entities=is_entity)
            self._row.add_categorical(is_entity)
        else:
            self._extend(columns=1, numerics=1)
            self._row.add_numeric()
        self._row.salts[self._row.columns - 1] = name_token or self._row.columns - 1
        self.slate.columns = self._row.columns
        return self._row.columns - 1

    def add_category(self, column: int) -> int:
        row = self._row
        categorical = row.column_of_categorical[: row.categoricals].tolist().index(column)
        code = int(row.category_counts[categorical])
        self._extend(slots=1)
        row.add_category(categorical)
        return code

    def add_class(self) -> int:
        self._extend(classes=1)
        self._row.classes += 1
        self.slate.classes = self._row.classes
        return self._row.classes - 1

    def prepare(self, shared: Workspaces | None = None) -> None:
        """Make the slate runnable: at first, and after a feature, a category or a class was added."""
        if self._step is None:
            self._workspaces = shared or self._workspaces
            self._step = self._bind()

    def prepare_explainer(self, token_of: Callable[[int, int], int]) -> None:
        """Again after a category was added. `token_of` takes a column and a category's code."""
        if not self.slate.explain_address:
            self._explainer = Explainer(self.learner, self.slate)
            self._outer_explainer: State = self._explainer
            function: Callable[..., int] = explain
            if "logistic" in self.learner.lineup:
                from awoe.core.engine.derived_explainer import DerivedExplainer, explain_derived

                self._outer_explainer, function = (
                    DerivedExplainer(self.learner, self._explainer),
                    explain_derived,
                )
            self.slate.explainer_address = self._outer_explainer.address
            self.slate.explain_address = address_of(function, self._outer_explainer, Reasons())
        if self.reads_tokens:
            self._explainer.note_tokens(token_of)

    def is_compiled(self) -> bool:
        """Whether `prepare` would find all its code on disk."""
        is_step_compiled = is_cached(step, self.learner, self._judge, self.slate)
        return is_step_compiled and all(calls.is_compiled() for calls in self._calls)

    def _bind(self) -> Callable[[], int]:
        states, kind = (self.learner, self._judge, self.slate), type(self.learner)
        if not self.slate.step_address:
            for calls in self._calls:
                calls.load()
            self.slate.step_address = address_of(step, *states)
        if kind not in _STEPS:
            _STEPS[kind] = specialise(step, *states)
        self._row.tokens, self._row.notes = self.slate.tokens, self.slate.notes
        self.learner.equip(self._workspaces)
        self._price()
        return functools.partial(_STEPS[kind], *states)

    def _price(self) -> None:
        self._storage.price()
        self.learner.allow(self._max_bytes)

    def step(self) -> Alarm | None:
        """Run the slate from Python, making room as needed."""
        if self._step is None:
            self._step = self._bind()
        while (ending := self._step()) == NEEDS_ROOM:
            self.make_room()
        return self.alarm() if ending == ALARM else None

    def make_room(self) -> None:
        self._storage.make_room(self._max_bytes)
        self._price()

    def scores(self, recent: bool) -> Scores:
        scoreboard = self._judge.scoreboard
        return scoreboard.recent(self.class_count) if recent else scoreboard.total(self.class_count)

    def members(self) -> list[Member]:
        return describe_members(self.learner)

    def experts(self) -> dict[str, float]:
        return self.learner.experts()

    def export(self) -> dict[str, NDArray[Any]]:
        experts = np.frombuffer(" ".join(self.learner.lineup).encode(), np.uint8)
        return self._storage.export() | ({"experts": experts} if len(experts) else {})

    @classmethod
    def restore(
        cls, settings: Settings, max_bytes: int, arrays: Mapping[str, NDArray[Any]], has_spare: bool = False
    ) -> "Engine":
        """With `has_spare`, the arrays may be longer than their contents."""
        try:
            experts = arrays["experts"].tobytes().decode().split() if "experts" in arrays else ()
            engine = cls(settings, max_bytes, experts)
            engine._storage.restore(arrays, has_spare)
        except KeyError as error:
            raise UserError(f"the saved model is incomplete: it lacks {error.args[0]}") from None
        engine.slate.columns, engine.slate.classes = engine.feature_count, engine.class_count
        return engine

    def alarm(self) -> Alarm:
        """Exactly once after each step that ended in ALARM."""
        detector = self._judge.detector
        before, after = detector.records_before, detector.records_after
        error_before, error_after = (
            detector.errors_before / max(before, 1),
            detector.errors_after / max(after, 1),
        )
        moved = moved_columns(self.learner)
        self.learner.summaries.restart_reference()
        return Alarm(self.labels_seen, error_before, error_after, before, after, moved)
