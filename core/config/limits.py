"""Limits say how much a record, a model and a partition may hold. docs/limits.md explains each."""

from dataclasses import dataclass, fields

from awoe.core.errors import UserError

MIB = 1 << 20
LARGEST_LABEL = 1e30  # The regressor's trees keep labels as float32.
# Reading a record recurses once per level, and a prediction must fit a message with its id and label.
_GREATEST = {"nesting": 100, "name_bytes": 4096}


class Refusal(UserError):
    """A record cannot be taken. Whoever raises this has changed nothing."""


@dataclass(frozen=True)
class Limits:
    """These are the names that `--limit` takes."""

    record_bytes: int = MIB
    nesting: int = 16
    name_bytes: int = 256  # This bounds an id, a label, a field name and a model key.
    features: int = 2_000
    classes: int = 256
    categories: int = 1_000
    category_bytes: int = 256
    model_bytes: int = 64 * MIB
    partition_bytes: int = 1_536 * MIB  # Half a million records of ten fields and forty classes fit.
    models: int = 1_000
    waiting_records: int = 1 << 40  # So `partition_bytes` is the limit that counts.
    entities: int = 10_000_000  # So `model_bytes` is the limit that counts.

    def __post_init__(self) -> None:
        for name in LIMIT_NAMES:
            value, greatest = getattr(self, name), _GREATEST.get(name, 1 << 50)
            if type(value) is not int or not 1 <= value <= greatest:
                raise UserError(f"limit {name} must be a whole number from 1 to {greatest:,}, not {value!r}")

    def refusal(self, cause: str, name: str) -> Refusal:
        return Refusal(f"{cause} (--limit {name}={getattr(self, name)})")

    def too_long(self, what: str, text: str) -> Refusal:
        """Causes are logged, so this one holds none of the text."""
        return self.refusal(f"{what} is too long: it has {size_of(text):,} bytes", "name_bytes")

    def check_name(self, what: str, text: str) -> None:
        if is_longer(text, self.name_bytes):
            raise self.too_long(what, text)


LIMIT_NAMES = tuple(field.name for field in fields(Limits))


def size_of(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def is_longer(text: str, most_bytes: int) -> bool:
    return 4 * len(text) > most_bytes and size_of(text) > most_bytes


def quoted(text: str) -> str:
    """Returns a user's text, short and with no control characters, for a one-line message."""
    return repr(text[:60]) + "..." * (len(text) > 60)
