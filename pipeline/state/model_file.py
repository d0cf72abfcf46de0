"""Reads and writes the files of `--save`, `--initial-model` and `--from`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.migrations import migrate_file, migrate_model, migrate_options, migrate_pickle
from awoe.core.model.saved import Arrays, SavedModels, from_array, require_plain, to_array, under
from awoe.pipeline.state.arrays import UnreadableState, pack, unpack, version_of

_MODELS, _PYTHON = "models/", "python/"
_CAUSE_LETTERS = 200


def pack_models(saved: SavedModels) -> bytes:
    arrays = {_MODELS + name: np.frombuffer(pack(model), np.uint8) for name, model in saved.models.items()}
    arrays |= {_PYTHON + name: array for name, array in saved.python.items()}
    return pack({"options": to_array(saved.options.flat()), **arrays})


def write_model_file(path: Path, saved: SavedModels) -> None:
    """Replaces `path` in one step, so that a failure leaves an earlier file whole."""
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        with draft.open("wb") as file:
            try:
                file.write(pack_models(saved))
                file.flush()
                os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write the model file {path}: {error.strerror}") from error


def read_model_file(path: Path, takes_pickle: bool = False) -> SavedModels:
    what = f"the model file {path}"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {what}: {error.strerror}") from error
    if takes_pickle and (saved := migrate_pickle(data, what)):
        with refusing_damage(what):
            return _checked(saved)
    return unpack_models(data, what)


def unpack_models(data: bytes, what: str) -> SavedModels:
    """Whatever the data holds, this returns models that are safe to run, or raises UserError."""
    with refusing_damage(what):
        arrays = unpack_plain(data, what)
        if "options" not in arrays:
            raise UnreadableState(f"{what} holds no models")
        options = Options.of(migrate_options(from_array(arrays["options"], dict)))
        models = {
            name: migrate_model(unpack_plain(packed.tobytes(), what), options.settings)
            for name, packed in under(_MODELS, arrays).items()
        }
        return _checked(migrate_file(SavedModels(options, models, under(_PYTHON, arrays)), version_of(data)))


def unpack_plain(data: bytes, what: str) -> Arrays:
    require_plain(arrays := unpack(data, what), len(data))
    return arrays


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Anyone may have written a file, so whatever goes wrong while it is read is the file's fault."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnreadableState:
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        raise UnreadableState(f"{what} is damaged: {' '.join(cause[:_CAUSE_LETTERS].split())}") from error


def _checked(saved: SavedModels) -> SavedModels:
    from awoe.core.model.model import Model  # It loads Numba, which `--help` does not need.

    options = asdict(saved.options)
    del options["fields"]["date_order"]  # Python takes any text for it.
    msgspec.convert(options, Options)  # This checks the type of each.
    for name, arrays in saved.models.items():
        Model(name, saved.options, arrays, is_trusted=False)
    return saved
