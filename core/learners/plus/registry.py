"""The features and experts of `awoe-plus` run in this order, and saved models hold these names."""

from collections.abc import Callable
from typing import Any

from awoe.core.features.class_shares import ClassShares
from awoe.core.features.clock import Clock
from awoe.core.features.history import History
from awoe.core.features.repeats import Repeats
from awoe.core.features.stage import Stage
from awoe.core.features.target_encoding import TargetEncoding
from awoe.core.learners.plus.best_field import BestField
from awoe.core.learners.plus.blend import Blend
from awoe.core.learners.plus.given_score import GivenScore
from awoe.core.learners.plus.linear import Linear
from awoe.core.learners.plus.logistic import Logistic
from awoe.core.learners.plus.neighbours import Neighbours
from awoe.core.learners.plus.pairs import Pairs
from awoe.core.learners.plus.pending_outputs import PendingOutputs
from awoe.core.learners.plus.refit.expert import Refit
from awoe.core.learners.plus.sequence import Sequence
from awoe.core.learners.plus.stack import Stack
from awoe.core.learners.plus.text import TextExpert
from awoe.core.learners.plus.vote import Vote

FEATURES: dict[str, Callable[[Any], Stage]] = {
    "inputs": lambda plus: plus.inputs,
    "clock": lambda plus: Clock(plus.inputs),
    "rates": lambda plus: ClassShares(plus.inputs),
    "repeats": lambda plus: Repeats(plus.inputs),
    "ledger": lambda plus: plus.entity_store,
    "lifts": lambda plus: TargetEncoding(plus.inputs, plus.entity_store),
    "history": lambda plus: History(plus.inputs, plus.entity_store),
}
EXPERTS: dict[str, Callable[[Any], Stage]] = {
    "slow_vote": lambda plus: Vote(plus, "slow vote", plus.weights),
    "fast_vote": lambda plus: Vote(plus, "fast vote", plus.fast_weights),
    "slow_linear": lambda plus: Linear(plus, "slow linear", rate=0.04, head_start=3),
    "fast_linear": lambda plus: Linear(plus, "fast linear", rate=3, head_start=0),
    "neighbours": Neighbours,
    "sequence": Sequence,
    "awoe_vote": lambda plus: Vote(plus, "awoe vote", plus.awoe_weights),
    "stack": Stack,
    "logistic": Logistic,
    "pairs": Pairs,
    "refit": Refit,
    "best_field": BestField,
    "given_score": GivenScore,
    "blend": Blend,
    "text_terms": lambda plus: plus.text_terms,
    "text": TextExpert,
    "stack.awaited": PendingOutputs,  # It must stay last.
}
