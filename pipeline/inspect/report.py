"""Shows models as text. No table has more than `most` rows, and users' text goes through `printable`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.box import SIMPLE_HEAD
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from awoe.core.engine.inspection import Member
from awoe.core.model.model import Model
from awoe.core.model.saved import SavedModels, key_of
from awoe.pipeline.inspect.importance import shares_of
from awoe.pipeline.inspect.rules import Rule, rules_of
from awoe.pipeline.terminal import printable

MOST_IN_FULL = 6  # More models than this get a line each.
MOST_RANKED = 24  # The features of this many models are ranked together.
CLASSES_PER_RULE = 3
Page = Iterator[RenderableType]


class _Line(NamedTuple):
    """The overview keeps only this of a model, so that one model at a time is in memory."""

    name: str
    labels: int
    rank: float  # The worst model has the lowest.
    scores: list[str]


def report(saved: SavedModels, wanted: Sequence[str], most: int) -> Page:
    """`wanted` are names or keys of models; none stands for all."""
    names = list(dict.fromkeys(name for one in wanted for name in saved.named(one))) or sorted(saved.models)
    settings = saved.options.settings
    yield f"{_count(len(saved.models), 'model')}; learner {settings.learner}, detector {settings.detector}"
    if not wanted and len(names) > MOST_IN_FULL:
        lines = [_line(_opened(saved, name)) for name in names]
        yield from _overview(saved, lines, most)
        names = [max(lines, key=lambda line: line.labels).name]
        yield "\nThe model with the most labels follows. Choose another with --model."
    for name in names:
        yield from _in_full(saved, _opened(saved, name), most)


def _opened(saved: SavedModels, name: str) -> Model:
    return Model(name, saved.options, saved.models[name])


def _line(model: Model) -> _Line:
    engine = model.engine
    if engine.settings.regresses:
        numbers = engine.number_sums().scores()
        rank, shown = numbers.r2, [f"{numbers.r2:.3f}", f"{numbers.mae:.4g}", _share(numbers.coverage)]
    else:
        scores = engine.scores(recent=True)
        rank, shown = scores.accuracy, [_share(scores.accuracy), _share(scores.no_change_accuracy)]
    return _Line(model.name, engine.labels_seen, math.inf if math.isnan(rank) else rank, shown)


def _overview(saved: SavedModels, models: Sequence[_Line], most: int) -> Page:
    ranked = sorted(models, key=lambda line: line.rank)
    rows = [[name, f"{labels:,}", *scores] for name, labels, _, scores in ranked]
    regresses = saved.options.settings.regresses
    header = ["model", "labels", *(("R²", "MAE", "coverage") if regresses else ("accuracy", "no change"))]
    yield from _section("Models, the least accurate on its recent labels first", header, rows, most)
    some = sorted(models, key=lambda model: -model.labels)[:MOST_RANKED]
    shares = (share for model in some for share in shares_of(saved, model.name, len(some)).items())
    whose = "all models" if len(some) == len(models) else f"the {len(some)} models with most labels"
    yield from _features(f"Features that matter, over {whose}", shares, most)


def _in_full(saved: SavedModels, model: Model, most: int) -> Page:
    engine, key = model.engine, key_of(model.name)
    title = f"Model {model.name}".strip() + (f" (key {key!r})" if key and "%" in model.name else "")
    facts = f"{_count(engine.labels_seen, 'label')} learnt, {_count(len(model.fields), 'feature')}"
    yield Text.assemble((f"\n{printable(title)}", "bold reverse"), f": {facts}, {model.size / 1e6:,.2f} MB")
    yield from _number_scores(model) if engine.settings.regresses else _scores(model, most)
    if not engine.labels_seen:
        return
    experts = sorted(engine.experts().items(), key=lambda pair: -pair[1])
    if rows := [[name, f"{weight:.3f}"] for name, weight in experts]:
        yield from _section("Experts", ["expert", "weight"], rows, most)
    members = engine.members()
    if rows := [_member_row(model, number, member) for number, member in enumerate(members, 1)]:
        yield from _section("Members", ["member", "weight", "leaves", "first split"], rows, most)
    yield from _features("Features that matter", shares_of(saved, model.name).items(), most)
    grown = [(number, member) for number, member in enumerate(members, 1) if len(member.nodes) > 1]
    if grown:
        yield from _rules(model, *grown[0], most)
    elif members:
        yield "\nNo tree has split yet, so there are no rules."


def _number_scores(model: Model) -> Page:
    if (scores := model.engine.number_sums().scores()).scored:
        yield (
            f"\nLast {_count(scores.scored, 'label')}: MAE {scores.mae:.4g}, RMSE {scores.rmse:.4g},"
            f" R² {scores.r2:.3f}; {_share(scores.coverage)} in intervals {scores.interval_width:.4g} wide"
        )


def _scores(model: Model, most: int) -> Page:
    if not (scores := model.engine.scores(recent=True)).scored:
        return
    by_class = sorted(zip(model.classes.texts, scores.precision, scores.recall, strict=True))
    title = (
        f"Last {_count(scores.scored, 'label')}: accuracy {_share(scores.accuracy)},"
        f" balanced {_share(scores.balanced_accuracy)}, no change {_share(scores.no_change_accuracy)}"
    )
    rows = [[printable(text), _share(precision), _share(recall)] for text, precision, recall in by_class]
    yield from _section(title, ["class", "precision", "recall"], rows, most)


def _member_row(model: Model, number: int, member: Member) -> list[str]:
    column = member.nodes[0].column
    split = "" if column is None else printable(model.features[column].name)
    return [str(number), _share(member.weight), f"{len(member.nodes) // 2 + 1:,}", split]


def _features(title: str, shares: Iterable[tuple[str, float]], most: int) -> Page:
    sums = defaultdict[str, float](float)
    for name, share in shares:
        sums[name] += share
    if whole := sum(sums.values()):
        ranked = sorted(sums.items(), key=lambda pair: -pair[1])
        rows = [[printable(name), _share(share / whole)] for name, share in ranked]
        yield from _section(title, ["feature", "share"], rows, most)


def _rules(model: Model, number: int, member: Member, most: int) -> Page:
    rules = rules_of(member.nodes, model.features, most)
    whole, leaves = sum(sum(rule.counts) for rule in rules), sum(rule.leaves for rule in rules)
    rows = [
        ["\nand ".join(rule.conditions) or "always", _verdict(model, rule), _share(sum(rule.counts) / whole)]
        for rule in rules
    ]
    title = f"Rules of member {number}, the heaviest that has split"
    yield from _section(title, ["if", "then", "of labels"], rows, most, is_spaced=True)
    if leaves > len(rules):
        yield f"{leaves:,} leaves are merged into {_count(len(rules), 'rule')}: raise --most for more."
    yield "A missing value passes only `>` and `is not`."


def _verdict(model: Model, rule: Rule) -> str:
    ranked = sorted(zip(rule.counts, model.classes.texts, strict=True), key=lambda pair: -pair[0])
    shown = [(count / sum(rule.counts), text) for count, text in ranked[:CLASSES_PER_RULE] if count > 0]
    return "\n".join(f"{_share(share):>6} {printable(text)}" for share, text in shown) or "no labels"


def _section(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], most: int, is_spaced: bool = False
) -> Page:
    table = Table(box=SIMPLE_HEAD, show_edge=False, leading=is_spaced)
    for name in header:
        is_text = name in ("model", "class", "expert", "first split", "feature", "if", "then")
        table.add_column(name, justify="left" if is_text else "right", overflow="fold")
    for row in rows[:most]:
        table.add_row(*map(Text, row))
    yield Text(f"\n{title}", "bold")
    yield table
    if len(rows) > most:
        yield f" and {len(rows) - most:,} more (--most {len(rows)} shows all)"


def _share(fraction: float) -> str:
    return f"{fraction:.1%}" if math.isfinite(fraction) else "-"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
