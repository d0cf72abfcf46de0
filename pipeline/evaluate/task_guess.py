"""Under `--task auto`, a backtest looks at the labels before the learners do."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.quantities import are_quantities
from awoe.core.records.batch import Batch
from awoe.core.records.values import UNPARSED, Label, number_of
from awoe.producers.feed import Feed


def with_labels_checked(feed: Feed, options: Options) -> tuple[Feed, bool]:
    """Returns the feed to go on with, and says whether its first labels have fractions."""
    fields, batches = options.fields, feed.batches
    if not (fields.is_categorical(fields.label_field, 0.0) or options.why_only_classes()):
        batches = _refusing_ambiguous_numbers(batches)
    first = next(batches)
    return replace(feed, batches=chain([first], batches)), float in map(type, first.labels)


def _refusing_ambiguous_numbers(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Stops at many whole or quoted numbers, which may be amounts or codes, unless others tell which."""
    seen, is_open = set[Label | None](), True
    for batch in batches:
        if is_open:
            seen.update(batch.labels)
            is_open = all(map(_is_ambiguous, seen))
        if is_open and are_quantities(list(map(str, seen))):
            raise UserError(
                f"the labels are {len(seen - {None}):,} or more different whole or quoted numbers:"
                " give --task regress if they are quantities, or --task classify if they are classes"
            )
        yield batch


def _is_ambiguous(label: Label | None) -> bool:
    return label is None or type(label) is int or (isinstance(label, str) and number_of(label) != UNPARSED)
