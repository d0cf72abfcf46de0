"""This module knows where the paper's three real data sets are found, and what their columns are."""

import gzip
import os
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch

BATCH_BYTES = 1 << 19


@dataclass(frozen=True)
class Dataset:
    file_name: str  # The download has this name.
    urls: tuple[str, ...]  # All give the same bytes, and are tried in turn.
    sha256: str
    records: int
    columns: tuple[str, ...]
    categories: tuple[str, ...] = ()

    def find(self) -> Path:
        """Returns the user's copy in AWOE_DATA_DIR, packed or not, or else a download."""
        unpacked = self.file_name.removesuffix(".gz")
        if folder := os.environ.get("AWOE_DATA_DIR"):
            for path in (Path(folder, unpacked), Path(folder, f"{unpacked}.gz")):
                if _is_file(path):
                    return path
        from awoe.producers.download import download

        failures = []
        for url in self.urls:
            try:
                return download(url, self.sha256, self.file_name)
            except (OSError, ValueError) as error:
                cause = type(error).__name__ if isinstance(error, OSError) else "its checksum is wrong"
                failures.append(f"{url} ({cause})")
        raise UserError(
            f"could not download {' or '.join(failures)}: "
            f"save it as {self.file_name} in a folder, and set AWOE_DATA_DIR to that folder"
        )

    def batches(self, path: Path) -> Iterator[Batch]:
        try:
            yield from self._read(path)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise UserError(f"cannot read {path} as {self.file_name}: {error}") from None

    def _read(self, path: Path) -> Iterator[Batch]:
        """The layout is known, so this can be several times as fast as reading a user's table."""
        from pyarrow import BufferReader, csv

        numeric = tuple(name for name in self.columns[:-1] if name not in self.categories)
        types = dict.fromkeys(numeric, "float64") | dict.fromkeys(self.categories, "string")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            if ".arff" in path.suffixes and not any(line.lower().startswith(b"@data") for line in file):
                raise ValueError("it has no @data line")
            if not file.peek(1):
                raise ValueError("it holds no records")
            layout = csv.ReadOptions(column_names=self.columns, use_threads=False)
            conversion = csv.ConvertOptions(column_types=types)
            # pyarrow's own streaming would read the file ahead on a thread, also after it is closed.
            while lines := file.read(BATCH_BYTES) + file.readline():
                table = csv.read_csv(BufferReader(lines), layout, convert_options=conversion)
                numbers = np.column_stack([table[name].to_numpy() for name in numeric])
                categories = {name: table[name].to_pylist() for name in self.categories}
                yield Batch(numeric, numbers, table[self.columns[-1]].to_pylist(), categories)


def _is_file(path: Path) -> bool:
    """From Python 3.14, `Path.is_file` is also False in a folder that cannot be read."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise UserError(f"cannot look in AWOE_DATA_DIR, {path.parent}: {error.strerror}") from None


COVERTYPE_COLUMNS = (
    *("elevation", "aspect", "slope", "distance_to_water", "height_above_water", "distance_to_road"),
    *("hillshade_9am", "hillshade_noon", "hillshade_3pm", "distance_to_fire"),
    *(f"wilderness_{area}" for area in range(1, 5)),
    *(f"soil_{kind:02}" for kind in range(1, 41)),
    "cover_type",
)

DATASETS = {
    "covertype": Dataset(
        "covtype.data.gz",
        (
            "https://ndownloader.figshare.com/files/5976039",
            "https://archive.ics.uci.edu/ml/machine-learning-databases/covtype/covtype.data.gz",
        ),
        "614360d0257557dd1792834a85a1cdebfadc3c4f30b011d56afee7ffb5b15771",
        581_012,
        COVERTYPE_COLUMNS,
    ),
    "electricity": Dataset(
        "electricity.arff",
        ("https://openml.org/data/v1/download/2419/electricity.arff",),
        "2d86fbc74c69a5c04bcde0119bce280dd6d8efa0115987edc75b77ccf024d7f2",
        45_312,
        ("date", "day", "period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer", "class"),
        ("day",),
    ),
    "poker": Dataset(
        "pokerhand.arff",
        ("https://openml.org/data/v1/download/2423/pokerhand.arff",),
        "7c395a6d5bdd45155e37cd857f8ae7f5a44175e41361be5dd2e9a7d9a3f66d77",
        829_201,
        (*(f"{kind}{card}" for card in range(1, 6) for kind in "sr"), "class"),
        ("s1", "s2", "s3", "s4", "s5"),
    ),
}
