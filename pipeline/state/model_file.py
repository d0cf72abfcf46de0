"""The files of `--save`, `--initial-model` and `reset --from`.

A file is one set of packed arrays: `options`, and `models/<name>` with each model's own packed arrays.
`AWOE.save` adds `python/<name>`, which only `AWOE.load` reads.
"""

import os
from pathlib import Path

import numpy as np

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.migrations import migrate_file, migrate_model, migrate_options
from awoe.core.model.saved import SavedModels, from_array, to_array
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


def read_model_file(path: Path) -> SavedModels:
    what = f"the model file {path}"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {what}: {error.strerror}") from error
    return migrate_file(unpack_models(data, what), version_of(data))


def unpack_models(data: bytes, what: str) -> SavedModels:
    arrays = unpack(data, what)
    if "options" not in arrays:
        raise UserError(f"{what} holds no models")
    options = Options.of(migrate_options(from_array(arrays.pop("options"), dict)))
    models = {
        name.removeprefix(_MODELS): migrate_model(unpack(data.tobytes(), what), options.settings)
        for name, data in arrays.items()
        if name.startswith(_MODELS)
    }
    python = {name.removeprefix(_PYTHON): one for name, one in arrays.items() if name.startswith(_PYTHON)}
    return SavedModels(options, models, python)
