"""Drops the fields and classes that a user names from all of a stream's models."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.model.model import Model
from awoe.core.model.saved import EVERY_MODEL
from awoe.core.stream.stream import Stream


@dataclass
class Forgotten:
    # These map each name that was given and found to those that it stood for.
    fields: dict[str, set[str]] = field(default_factory=dict)
    classes: dict[str, set[str]] = field(default_factory=dict)
    waiting_records: int = 0

    def __str__(self) -> str:
        fields, classes = (len(set[str]().union(*one.values())) for one in (self.fields, self.classes))
        return f"{fields:,} field(s), {classes:,} class(es) and {self.waiting_records:,} waiting record(s)"


def forget(stream: Stream, fields: Sequence[str], classes: Sequence[str]) -> Forgotten:
    """A field stands for all that is nested under it too."""
    forgotten, pool = Forgotten(), stream.pool
    if not (fields or classes):
        return forgotten
    for model in (cached.load() for cached in pool.by_key.values()):
        if any(names := _find(model, fields, classes, forgotten)):
            forgotten.waiting_records += stream.forget(model, *names)
    if pool.seed:
        seed = Model(EVERY_MODEL, stream.options, pool.seed)
        if any(names := _find(seed, fields, classes, forgotten)):
            seed.forget(*names)
            pool.seed = seed.export()
    return forgotten


def forget_ignored(stream: Stream) -> None:
    """Drops the fields of --ignore-field, which would otherwise count as missing, and raise an alarm."""
    if ignored := stream.options.fields.ignore_field:
        names = {name for model in stream.pool.by_key.values() for name in model.load().feature_names}
        variants = names.difference(Fields(ignore_field=ignored).features_among(names))
        forget(stream, [*ignored, *sorted(variants)], ())


def _find(
    model: Model, fields: Sequence[str], classes: Sequence[str], forgotten: Forgotten
) -> tuple[set[str], set[str]]:
    own_fields, own_classes = set[str](), set[str]()
    for given in fields:
        if found := {name for name in model.fields if name == given or name.startswith(given + ".")}:
            forgotten.fields.setdefault(given, set()).update(found)
            own_fields |= found
    for given in classes:
        if (code := model.code_of(given)) is not None:
            if code in model.declared_codes():
                raise UserError(f"the class {quoted(given)} is declared by --class or --default-label")
            forgotten.classes.setdefault(given, set()).add(model.classes.texts[code])
            own_classes.add(model.classes.texts[code])
    if own_classes and len(own_classes) == len(model.classes.texts):
        raise UserError(
            f"the model {quoted(model.name)} would have no class left: reset it without --keep-model"
        )
    return own_fields, own_classes
