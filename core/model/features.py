"""A feature is what a model knows of one field.

A field's first value decides its type. If later values contradict that, the field *heals*: it gets a second
feature, of the other type.
"""

from msgspec import Struct

from awoe.core.config.limits import Limits, is_longer
from awoe.core.features.row import FieldKind

NO_BUCKET = -1


class Feature(Struct, array_like=True):
    name: str
    column: int
    categories: dict[str, int] | None  # A numeric feature has None.
    kind: FieldKind
    is_full: bool = False  # It takes no more categories.
    bucket: int | None = None  # Categories past the limits share this code, or NO_BUCKET if none fitted.
    is_fixed: bool = False  # Its source declares it a code, so it neither changes its type nor retires.
    counts_numbers: bool = True  # It takes numbers as categories.
    may_hold_codes: bool = False  # It has given its whole numbers to a numeric feature, on trial.
    takes_flags: bool = False  # It is a text, and more of its tags may become features.
    flag_of: str | None = None  # It is 1 where this field has some tag, and 0 in every other record.

    @property
    def is_text(self) -> bool:
        return self.kind in (FieldKind.TEXT, FieldKind.TAGS)

    def has_code_for(self, text: str, limits: Limits) -> bool:
        if self.categories is None or text in self.categories:
            return True
        return self.bucket is not None and (self.is_full or is_longer(text, limits.category_bytes))
