"""Checks that the parts of a model from a file agree with each other, before any kernel runs on them."""

from collections.abc import Sequence

from awoe.core.checks import Range, check_state, require
from awoe.core.engine.engine import Engine
from awoe.core.features.row import FieldKind
from awoe.core.model.codebook import Codebook
from awoe.core.model.features import NO_BUCKET, Feature


def check_features(features: Sequence[Feature], engine: Engine) -> None:
    def columns_of(*kinds: FieldKind) -> list[int]:
        return [one.column for one in features if one.kind in kinds]

    row, terms = engine.row, engine.learner.text_terms
    categoricals = [one for one in features if one.kind is not FieldKind.NUMBER]
    require(
        [one.column for one in features] == list(range(row.columns))
        and all((one.categories is None) == (one.kind is FieldKind.NUMBER) for one in features)
        and columns_of(FieldKind.NUMBER) == row.column_of_numeric[: row.numerics].tolist()
        and [one.column for one in categoricals] == row.column_of_categorical[: row.categoricals].tolist()
        and columns_of(FieldKind.ENTITY) == row.column_of_entity[: row.entities].tolist()
        and (not terms or columns_of(FieldKind.TEXT, FieldKind.TAGS) == sorted(terms.columns[: terms.texts])),
        "its features do not match its columns",
    )
    for feature, count in zip(categoricals, row.category_counts.tolist(), strict=False):
        codes = [*(feature.categories or {}).values()]
        codes += [] if feature.bucket is None or feature.bucket == NO_BUCKET else [feature.bucket]
        require(
            count <= len(codes) + 1 and Range(0, count - 1).covers(codes),
            "its categories do not match their codes",
        )


def check_classes(count: int, engine: Engine) -> None:
    fits_task = not count if engine.settings.regresses else count or not engine.labels_seen
    require(count == engine.class_count and fits_task, "its classes do not match their codes")


def check_statistics(codebook: Codebook, engine: Engine) -> None:
    fields, classes, stats = codebook.field_admission, codebook.class_admission, codebook.column_stats
    require(
        len(fields.uses) == len(stats.columns) == engine.feature_count
        and len(classes.uses) == engine.class_count,
        "its statistics do not match its features and classes",
    )
    for state in (fields, classes, stats):
        check_state(state)
