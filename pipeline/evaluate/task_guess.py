"""Under `--task auto`, a backtest looks at the labels before the learners do."""

from collections.abc import Iterable, Iterator

from awoe.core.errors import UserError
from awoe.core.model.quantities import are_quantities
from awoe.core.records.batch import Batch


def has_fractions(batch: Batch) -> bool:
    return float in map(type, batch.labels)


def refusing_whole_quantities(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Stops at many distinct whole numbers, which may be counts or codes, unless other labels tell which."""
    seen, is_open = set[object](), True
    for batch in batches:
        if is_open:
            seen.update(batch.labels)
            is_open = all(type(one) is int or one is None for one in seen)
        if is_open and are_quantities(list(map(str, seen))):
            raise UserError(
                f"the labels are {len(seen - {None}):,} or more different whole numbers:"
                " give --task regress if they are quantities, or --task classify if they are classes"
            )
        yield batch
