"""A saved model is a set of named arrays, with the options that it was trained under."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
import numpy as np
from numpy.typing import NDArray

from awoe.core.config.limits import quoted
from awoe.core.config.options import SETTING_NAMES, Given, Options
from awoe.core.errors import UserError

Arrays = dict[str, NDArray[Any]]
EVERY_MODEL = ""  # This is the name of a model that seeds each new one.
T = TypeVar("T")


@dataclass(frozen=True)
class SavedModels:
    """A model file holds one model under `EVERY_MODEL`, or a group's models under their names."""

    options: Options
    models: Mapping[str, Arrays]
    python: Arrays = field(default_factory=dict)  # `AWOE` keeps its waiting records and column names here.

    def named(self, wanted: str) -> list[str]:
        """Returns the names of the models that have this name or message key."""
        if names := [name for name in sorted(self.models) if wanted in (name, key_of(name))]:
            return names
        raise UserError(f"no model has the name or key {quoted(wanted)}: leave out --model to see them")

    def single(self) -> "SavedModels":
        """Returns its one model as a seed, for a stream with no name of its own, such as a file."""
        if len(self.models) != 1:
            raise UserError(f"the model file holds {len(self.models):,} models of a group, and one is needed")
        options = self.options
        if options.model_per == "key" or EVERY_MODEL not in self.models:
            options = replace(options, model_per="topic", key_timeout=None)
        return SavedModels(options, dict.fromkeys([EVERY_MODEL], *self.models.values()), self.python)

    def for_topic(self, topic: str, options: Options) -> "SavedModels":
        """Makes the file's one model of the topic a seed, if either side has --model-per topic."""
        own = [name for name in self.models if name.partition("/")[0] == topic]
        if "topic" not in (options.model_per, self.options.model_per) or not own:
            return self
        if len(own) > 1:
            raise UserError(
                f"the model file holds {len(own):,} models of {topic}, and --model-per topic needs one: "
                "give --model-per partition to keep them all, "
                f"or choose one in Python, with `AWOE.load(FILE, model={own[0]!r}).save(OTHER)`"
            )
        return SavedModels(self.options, {EVERY_MODEL: self.models[own[0]]})


def key_of(name: str) -> str | None:
    parts = name.split("/")
    return unquote(parts[2], errors="surrogateescape") if len(parts) == 3 else None


def starting_options(given: Given, initial: SavedModels | None) -> Options:
    """Takes each option as given, else as saved, else its default. A model's settings cannot change."""
    if not initial:
        return Options.of(given)
    given = with_fallbacks(given, initial.options.fields.fallback_field)
    return initial.options.updated(given, fixed=SETTING_NAMES)


def with_fallbacks(given: Given, saved: Iterable[str]) -> Given:
    """A name that is given describes the messages themselves, so nothing stands in for it any more."""
    return {"fallback_field": [usual for usual in saved if f"{usual}_field" not in given], **given}


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): one for name, one in arrays.items() if name.startswith(prefix)}


def require_plain(arrays: Arrays, file_bytes: int) -> None:
    """Refuses all but numbers. An empty array could also claim any length, for which others would be made."""
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or max(array.shape, default=0) > file_bytes:
            raise UserError(f"{quoted(name)} has a wrong type or shape")


def to_array(value: object) -> NDArray[np.uint8]:
    """Names and other small things travel among the arrays as JSON."""
    return np.frombuffer(msgspec.json.encode(value), np.uint8)


def from_array(array: NDArray[np.uint8], kind: type[T]) -> T:
    return msgspec.json.decode(array.data, type=kind)
