"""What a model sees to now and then: types that its values belie, and names that have gone unseen."""

from typing import NamedTuple

from awoe.core.config.limits import quoted
from awoe.core.model.census import Census
from awoe.core.model.habits import MOST_MISFITS
from awoe.core.model.model import MakeRoom, Model, News
from awoe.core.model.quantities import do_sizes_matter

FORGOTTEN_ENTITIES = (
    "the model has no room for the history of every entity, so it forgets the idlest:"
    " raise --limit model_bytes or entities"
)


class Stale(NamedTuple):
    fields: list[str]
    classes: list[str]

    def news(self) -> list[News]:
        """A class is not named, since a junk label may hold anything."""
        example = f" such as {quoted(self.fields[0])}" if self.fields else ""
        return [
            News(
                f"{len(names):,} {kind}{example * (kind == 'fields')} have long been unseen, and are retired:"
                " new ones must now recur before they are learnt",
                f"retired_{kind}",
                len(names),
            )
            for kind, names in zip(self._fields, self, strict=True)
            if names
        ]


def review(model: Model, make_room: MakeRoom) -> list[News]:
    news, codebook = [], model.codebook
    if model.engine.learner.has_forgotten_entities():
        news.append(News(FORGOTTEN_ENTITIES))
    codebook.field_census.thin()
    codebook.class_census.thin()
    for column in (codebook.habits.columns["misfits"] == MOST_MISFITS).nonzero()[0].tolist():
        if model.add_other_type(feature := model.features[column], make_room):
            name = quoted(feature.name)
            told = (
                f"the numeric field {name} has come to hold text, which is learnt as categories from now on"
            )
            news.append(News(f"{told}: --numeric-field prevents that", "healed_fields"))
    for feature in model.features:
        if feature.may_hold_codes:
            matter = do_sizes_matter(model.engine, model.fields[feature.name][-1].column)
            if matter is not None:
                feature.may_hold_codes, feature.counts_numbers = False, not matter
                model.note_field(feature.name)
    return news


def stale(model: Model, lacks: str = "") -> Stale:
    """The names to retire now. `lacks` is the limit that the model has met, if any."""
    costly_columns, costly_classes = model.engine.learner.costly()
    fields = _due(model.codebook.field_census, model.mortal_fields(), len(model.fields), lacks, "features")
    if not lacks and not fields:
        fields = _costly(model.codebook.field_census, model.mortal_fields(), costly_columns)
    known = len(model.classes.texts)
    classes = _due(model.codebook.class_census, model.mortal_classes(), known, lacks, "classes")
    if not lacks and not classes:
        # An expert for two classes works again once the others are gone.
        costly = _costly(model.codebook.class_census, model.mortal_classes(), costly_classes)
        classes = costly if len(costly_classes) - len(costly) == 2 else []
    return Stale(fields, classes if len(classes) < known else [])


def _due(census: Census, names: dict[int, str], known: int, lacks: str, limit: str) -> list[str]:
    due = census.stale(list(names), is_full=lacks == limit)
    is_worth = lacks == limit or (not lacks and census.is_worth_retiring(len(due), known))
    return [names[at] for at in due] if is_worth else []


def _costly(census: Census, names: dict[int, str], costly: set[int]) -> list[str]:
    return [names[at] for at in census.stale(list(names), is_full=False) if at in costly]
