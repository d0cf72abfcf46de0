"""Now and then a model mends types that its values contradict, and retires names that have gone unseen."""

from typing import NamedTuple

from awoe.core.config.limits import quoted
from awoe.core.model.admission import AdmissionFilter
from awoe.core.model.column_stats import MOST_MISFITS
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
    if (store := model.engine.learner.entity_store) and store.forgotten_entities:
        news.append(News(FORGOTTEN_ENTITIES))
    codebook.field_admission.thin()
    codebook.class_admission.thin()
    for column in (codebook.column_stats.columns["misfits"] == MOST_MISFITS).nonzero()[0].tolist():
        if model.add_other_type(feature := model.features[column], make_room):
            name = quoted(feature.name)
            told = (
                f"the numeric field {name} has come to hold text, which is learnt as categories from now on"
            )
            news.append(News(f"{told}: --numeric-field prevents that", "healed_fields"))
    for feature in model.features:
        news += model.judge_text(feature)  # One that takes no more categories is judged nowhere else.
        if feature.may_hold_codes:
            matter = do_sizes_matter(model.engine, model.fields[feature.name][-1].column)
            if matter is not None:
                feature.may_hold_codes, feature.counts_numbers = False, not matter
                model.note_field(feature.name)
    return news


def stale(model: Model, lacks: str = "") -> Stale:
    """Returns the names to retire now. `lacks` is the limit that the model has met, if any."""
    codebook, inputs, known = model.codebook, model.engine.learner.inputs, len(model.classes.texts)
    fields, classes = model.retirable_fields(), model.retirable_classes()
    columns = _due(codebook.field_admission, fields, len(model.fields), lacks, "features")
    codes = _due(codebook.class_admission, classes, known, lacks, "classes")
    if inputs and not lacks:
        # Even one stale name retires if it holds inputs, or keeps the experts for two classes switched off.
        columns = columns or list(
            filter(inputs.is_proven, codebook.field_admission.stale(list(fields), False))
        )
        proven = [
            code for code in codebook.class_admission.stale(list(classes), False) if code < inputs.classes
        ]
        codes = codes or (proven if inputs.classes - len(proven) == 2 else [])
    return Stale([fields[at] for at in columns], [classes[at] for at in codes if len(codes) < known])


def _due(admission: AdmissionFilter, names: dict[int, str], known: int, lacks: str, limit: str) -> list[int]:
    due = admission.stale(list(names), is_full=lacks == limit)
    return due if lacks == limit or (not lacks and admission.is_worth_retiring(len(due), known)) else []
