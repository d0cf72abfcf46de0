"""`awoe compare` scores a group and its challengers on the same records."""

from collections.abc import Iterator
from math import isnan
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from cyclopts import Parameter, validators

from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.terminal import plain_table, printable

if TYPE_CHECKING:
    from awoe.pipeline.control.compare import Comparison, GroupScores

_FORMS = {"accuracy": ".1%", "precision": ".1%", "recall": ".1%", "coverage": ".1%"}
_FORMS |= dict.fromkeys(("mae", "rmse", "interval_width"), "amount")
_OUTCOMES = {"better": "is better than", "worse": "is worse than", "level": "cannot be told apart from"}


def compare(
    *,
    group: list[str],
    state_topic: list[str] | None = None,
    topic: list[str] | None = None,
    last: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    json: bool = False,
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Each group is scored by what it published, on the latest labels that all of them have had.

    Parameters
    ----------
    group
        Give it for the group in use, and then for each challenger.
    state_topic
        If their state topics are not GROUP.state, give it for each group, in the same order.
    topic
        Only this input topic. Repeatable.
    last
        Only so many of the latest labels, as when a challenger started untrained.
    json
        Print one JSON object for each topic.
    """
    from awoe.pipeline.control import compare as comparing
    from awoe.pipeline.state.topic import open_state

    if not len(group) == len(set(group)) >= 2:
        raise UserError("name two groups or more, each with --group")
    if state_topic and len(state_topic) != len(group):
        raise UserError("give --state-topic for each --group, or for none")
    cluster = kafka.connect()
    states = [
        open_state(cluster, name, state_topic[at] if state_topic else None) for at, name in enumerate(group)
    ]
    for one in comparing.compare(states, topic or (), last):
        print(msgspec.json.encode(_as_json(one)).decode() if json else "\n".join(_lines(one)))


def _as_json(comparison: "Comparison") -> dict[str, Any]:
    def described(one: "GroupScores") -> dict[str, Any]:
        fields = {"group": one.group, "learner": one.learner, **one.scores}
        if found := one.verdict:
            fields |= {"verdict": found.outcome, "lead": float(found.lead), "margin": float(found.margin)}
        return fields

    groups = list(map(described, comparison.groups))
    return comparison._asdict() | {"measure": comparison.measure.key, "groups": groups}


def _lines(comparison: "Comparison") -> Iterator[str]:
    from awoe.pipeline.evaluate.measures import shown

    first, *challengers = groups = comparison.groups
    yield f"{comparison.topic}: the latest {comparison.labels:,} labels that all the groups have scored"
    if comparison.disputed:
        yield f"{comparison.disputed:,} more are left out, since the groups gave them different labels."
    if comparison.rare_class is not None:
        yield printable(
            f"Precision and recall are of {comparison.rare_class}, at each group's own threshold."
        )
    names = dict.fromkeys(name for one in groups for name in one.scores)
    rows = [
        {"group": printable(one.group), "learner": one.learner}
        | {
            name.replace("_", " "): shown(one.scores.get(name, float("nan")), _FORMS.get(name, ".3f"))
            for name in names
        }
        for one in groups
    ]
    yield f"\n{plain_table(rows)}\n"
    for one in challengers:
        yield printable(_verdict_in_words(comparison, one, first.group))


def _verdict_in_words(comparison: "Comparison", challenger: "GroupScores", champion: str) -> str:
    verdict, measure = challenger.verdict, comparison.measure
    assert verdict
    if isnan(verdict.margin):
        return f"There are too few labels to tell {challenger.group} from {champion}."
    lead, low, high = (measure.shown(verdict.lead + side * verdict.margin) for side in (0, -1, 1))
    told = f"{challenger.group} {_OUTCOMES[verdict.outcome]} {champion}"
    return f"{told}: its lead in {measure.name} is {lead}, with a 95% interval from {low} to {high}."
