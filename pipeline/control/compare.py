"""Groups are compared on the records that all of them have scored, by what each published at the time."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats
from awoe.core.errors import UserError
from awoe.core.scores.numbers import NumberSums
from awoe.pipeline.evaluate.measures import ACCURACY, MAE, ROC_AUC, Measure
from awoe.pipeline.evaluate.ranking import Ranking
from awoe.pipeline.evaluate.verdict import Verdict, judge
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.outputs import OFFSET_BITS
from awoe.pipeline.partition.score_log import NUMBER_ROW, class_token
from awoe.pipeline.recovery.models import read_partition
from awoe.pipeline.state.topic import StateTopic


class GroupScores(NamedTuple):
    group: str
    learner: str
    scores: dict[str, float]
    verdict: Verdict | None  # It is against the first group.


class Comparison(NamedTuple):
    topic: str
    labels: int
    disputed: int  # So many more records are left out, since the groups gave them different labels.
    rare_class: str | None  # Of two classes, precision and recall are this one's.
    measure: Measure
    groups: list[GroupScores]


class _Log(NamedTuple):
    """Holds a group's score logs of one topic, the oldest labels first. Offsets hold their partitions."""

    learner: str
    rows: NDArray[Any]
    classes: dict[int, str]  # It has the text of each token.


def compare(states: Sequence[StateTopic], topics: Sequence[str], last: int | None) -> Iterator[Comparison]:
    served = [list(state.served()) for state in states]
    shared = set.intersection(*({topic for topic, _ in places} for places in served))
    if not shared or set(topics) - shared:
        raise UserError("those groups do not all read the same topic: check --group and --topic")
    for topic in topics or sorted(shared):
        own = ([place for place in places if place[0] == topic] for places in served)
        yield _compared(topic, [state.group for state in states], list(map(_log_of, states, own)), last)


def _log_of(state: StateTopic, places: list[Place]) -> _Log:
    pieces, classes, learners = [], dict[int, str](), dict[str, None]()
    for partition in filter(None, (read_partition(state, place) for place in places)):
        rows, pool = partition.score_log.rows(), partition.stream.pool
        rows["offset"] |= partition.place[1] << OFFSET_BITS
        pieces.append(rows[np.isfinite(rows["estimate" if rows.dtype == NUMBER_ROW else "loss"])])
        classes |= {class_token(text): text for model in pool.cache.loaded() for text in model.classes.texts}
        learners[partition.options.settings.learner] = None
    if not (pieces := [rows for rows in pieces if len(rows)]):
        raise UserError(f"group {state.group} has scored no prediction yet: see `awoe status`")
    if len({rows.dtype for rows in pieces}) > 1:
        raise UserError(f"some of group {state.group}'s partitions predict classes, and others numbers")
    # Partitions get their labels side by side, so their logs are merged by how far along each row is.
    order = np.argsort(np.concatenate([np.linspace(0, 1, len(rows)) for rows in pieces]), kind="stable")
    return _Log(", ".join(learners), np.concatenate(pieces)[order], classes)


def _compared(topic: str, groups: list[str], logs: list[_Log], last: int | None) -> Comparison:
    if len({log.rows.dtype for log in logs}) > 1:
        raise UserError("one of the groups predicts classes, and another numbers")
    tables, disputed = _same_records([log.rows for log in logs])
    tables = [rows[-(last or len(rows)) :] for rows in tables]
    if not len(labels := tables[0]["label"]):
        advice = "check their label options" if disputed else "let them all catch up, as `awoe status` shows"
        raise UserError(f"the groups' latest labels of {topic} have none in common: {advice}")
    rare_class, texts = None, {token: text for log in logs for token, text in log.classes.items()}
    if tables[0].dtype == NUMBER_ROW:
        measure, truths, outputs = MAE, labels, [rows["estimate"] for rows in tables]
        scores = list(map(_number_scores, tables))
    elif len(texts) == len(tokens := np.unique(labels)) == 2:
        rare = min(tokens.tolist(), key=lambda token: np.count_nonzero(labels == token))
        measure, truths, rare_class = ROC_AUC, 1.0 * (labels == rare), texts.get(rare)
        outputs = [_probabilities(rows, rare) for rows in tables]
        scores = [_ranking_scores(rows, rare) | _class_scores(rows) for rows in tables]
    else:
        measure, truths = ACCURACY, 1.0 * np.unique(labels, return_inverse=True)[1]
        outputs = [np.where(rows["published"] == labels, truths, -1.0) for rows in tables]
        scores = list(map(_class_scores, tables))
    verdicts = [None, *(judge(measure, truths, own, outputs[0], None) for own in outputs[1:])]
    defined = ({name: float(one) for name, one in each.items() if not isnan(one)} for each in scores)
    results = list(map(GroupScores, groups, (log.learner for log in logs), defined, verdicts))
    return Comparison(topic, len(labels), disputed, rare_class, measure, results)


def _same_records(tables: list[NDArray[Any]]) -> tuple[list[NDArray[Any]], int]:
    """Returns the rows that all have with one label, in the first's order, and how many differ in it."""
    shared = reduce(np.intersect1d, (rows["offset"] for rows in tables))
    places = [np.intersect1d(shared, rows["offset"], return_indices=True)[2] for rows in tables]
    aligned = [rows[own[np.argsort(places[0])]] for rows, own in zip(tables, places, strict=True)]
    agrees = np.all([rows["label"] == aligned[0]["label"] for rows in aligned], axis=0)
    return [rows[agrees] for rows in aligned], int(np.count_nonzero(~agrees))


def _probabilities(rows: NDArray[Any], token: int) -> Floats:
    """Among two classes, the loss tells the probability of both."""
    losses = rows["loss"].astype(np.float64)
    return np.where(rows["label"] == token, np.exp(-losses), -np.expm1(-losses))


def _ranking_scores(rows: NDArray[Any], rare: int) -> dict[str, float]:
    is_rare, is_flagged, ranking = rows["label"] == rare, rows["published"] == rare, Ranking()
    ranking.add(is_rare.astype(np.int32), _probabilities(rows, rare))
    found, hits = ranking.scores(), np.count_nonzero(is_rare & is_flagged)
    assert found
    return {
        "roc_auc": found.roc_auc,
        "average_precision": found.average_precision,
        "precision": hits / (np.count_nonzero(is_flagged) or np.nan),
        "recall": hits / np.count_nonzero(is_rare),
    }


def _class_scores(rows: NDArray[Any]) -> dict[str, float]:
    return {
        "accuracy": np.mean(rows["published"] == rows["label"]),
        "log_loss": rows["loss"].mean(dtype=float),
    }


def _number_scores(rows: NDArray[Any]) -> dict[str, float]:
    scores = NumberSums.of(rows["label"], rows["estimate"], rows["low"], rows["high"]).scores()
    return {name: score for name, score in scores._asdict().items() if name != "scored"}
