"""A model is built from its settings: its learner, its detector and their parameters."""

from dataclasses import dataclass
from numbers import Integral, Real

from awoe.core.errors import UserError

# Each name stands beside the class that implements it, which is imported only when it is used.
LEARNERS = {
    "awoe": "awoe.core.learners.awoe:Awoe",
    "awoe-plus": "awoe.core.learners.plus.awoe_plus:AwoePlus",
    "hoeffding-tree": "awoe.core.learners.hoeffding_tree:HoeffdingTree",
    "awe": "awoe.core.learners.awe:Awe",
    "aue2": "awoe.core.learners.aue2:Aue2",
    "dwm": "awoe.core.learners.dwm:Dwm",
    "lev": "awoe.core.learners.leveraging_bagging:LeveragingBagging",
    "oaue": "awoe.core.learners.oaue:Oaue",
    "sea-ensemble": "awoe.core.learners.sea_ensemble:SeaEnsemble",
    "aue1": "awoe.core.learners.aue1:Aue1",
    "oza-bagging": "awoe.core.learners.oza_bagging:OzaBagging",
    "oza-boosting": "awoe.core.learners.oza_boosting:OzaBoosting",
}
TASKS = ("auto", "classify", "regress")
REGRESSOR = "awoe-plus"
# Only the ensembles of Hoeffding trees have these parameters.
TREE_PARAMETERS = ("members", "buffer_size", "grace_period", "tie_threshold", "split_confidence")
DETECTORS = ("entropy", "entropy-paper", "adwin", "ddm", "eddm")

# `--set` takes these names, each with its type and its least and greatest value.
PARAMETERS: dict[str, tuple[type[int] | type[float], float, float]] = {
    "members": (int, 1, 1_000),
    "buffer_size": (int, 10, 1_000_000),
    "grace_period": (int, 1, 1_000_000_000),
    "tie_threshold": (float, 0, 1),
    "split_confidence": (float, 1e-100, 0.999),
    "drift_confidence": (float, 1e-50, 0.999),
    "recent_labels": (int, 1, 1_000_000),
}


@dataclass(frozen=True)
class Settings:
    """The parameters' defaults are the paper's (section 4.2), and `buffer_size` is OAUE's."""

    learner: str = "awoe-plus"
    detector: str = "entropy"
    members: int = 10  # This is the paper's k.
    buffer_size: int = 500  # This is the paper's d.
    grace_period: int = 100
    tie_threshold: float = 0.05
    split_confidence: float = 0.01
    drift_confidence: float = 0.002  # This is the detector's delta. A smaller one gives fewer alarms.
    recent_labels: int = 1_000  # The recent scores cover so many labels.
    task: str = "auto"

    @property
    def regresses(self) -> bool:
        return self.task == "regress"

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise UserError(f"unknown task {self.task!r}: choose from {', '.join(TASKS)}")
        if self.learner not in LEARNERS:
            raise UserError(f"unknown learner {self.learner!r}: choose from {', '.join(LEARNERS)}")
        if self.detector not in DETECTORS:
            raise UserError(f"unknown detector {self.detector!r}: choose from {', '.join(DETECTORS)}")
        for name, (kind, least, greatest) in PARAMETERS.items():
            value = getattr(self, name)
            is_of_kind = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
            if not (is_of_kind and least <= kind(value) <= greatest):
                what = "a whole number" if kind is int else "a number"
                raise UserError(f"{name} must be {what} from {least:,} to {greatest:,}, not {value!r}")
            object.__setattr__(self, name, kind(value))
            if self.regresses and name in TREE_PARAMETERS and value != getattr(Settings, name):
                raise UserError(f"{name} is for the trees that predict classes, and --task regress has none")
        if self.regresses and self.learner != REGRESSOR:
            raise UserError(
                f"{self.learner} predicts only classes: --task regress needs --learner {REGRESSOR}"
            )
