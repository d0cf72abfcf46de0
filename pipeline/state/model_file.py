"""Reads and writes the files of `--save`, `--initial-model` and `--from`."""

import os
from pathlib import Path

import numpy as np

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.migrations import migrate_file, migrate_model, migrate_options, migrate_pickle
from awoe.core.model.saved import SavedModels, from_array, to_array, under
from awoe.pipeline.state.arrays import pack, unpack, version_of

_MODELS, _PYTHON = "models/", "python/"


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
    return (takes_pickle and migrate_pickle(data, what)) or unpack_models(data, what)


def unpack_models(data: bytes, what: str) -> SavedModels:
    arrays = unpack(data, what)
    if "options" not in arrays:
        raise UserError(f"{what} holds no models")
    options = Options.of(migrate_options(from_array(arrays["options"], dict)))
    packed = under(_MODELS, arrays).items()
    models = {name: migrate_model(unpack(one.tobytes(), what), options.settings) for name, one in packed}
    return migrate_file(SavedModels(options, models, under(_PYTHON, arrays)), version_of(data))
