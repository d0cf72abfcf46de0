"""This module shuffles the rows of one time, because their order in a file can hint at their labels.

A row's place is drawn from the seed and its id, so a file with ids gives one order however it is sorted.
Features and labels have no part in the draw, so ignoring a column or changing a label moves no row.
"""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from awoe.core.formats.columns import is_given
from awoe.core.records.batch import LABEL, Batch, Rows

ROW = np.dtype([("id", np.uint64), ("is_label", np.bool_), ("waits", np.bool_)])


def tie_keys(batch: Batch, seed: int) -> NDArray[np.void]:
    """Returns what `shuffled_order` needs of each row. Rows without an id share one hash."""
    keys, ids = np.empty(len(batch), ROW), batch.ids or [None] * len(batch)
    hashes = {one: blake2b(f"{seed} {one}".encode(), digest_size=8).digest() for one in set(ids)}
    keys["id"] = np.frombuffer(b"".join(map(hashes.__getitem__, ids)), "<u8")
    keys["is_label"] = batch.all_kinds() == LABEL
    keys["waits"] = is_given(ids) & ~is_given(batch.labels)
    return keys


def shuffled_order(times: Rows, keys: NDArray[np.void]) -> Rows:
    """Returns the rows in order of time. Of one time, the records come first, and then the late labels."""
    rows = np.lexsort((keys["id"], times))
    times, keys = times[rows], keys[rows]
    is_repeat = np.append(False, (times[1:] == times[:-1]) & (keys["id"][1:] == keys["id"][:-1]))
    is_label = keys["is_label"] | (is_repeat & np.roll(keys["waits"], 1))
    # Records that share an id get a draw each. Labels do not, so a correction stays behind what it corrects.
    places = np.arange(len(rows))
    repeats = np.where(is_label, 0, places - np.maximum.accumulate(np.where(is_repeat, 0, places)))
    draws = _mixed(_mixed(keys["id"] + times.astype(np.uint64)) + repeats.astype(np.uint64))
    return rows[np.lexsort((draws, is_label, times))]


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """This is the last step of SplitMix64 (Steele, Lea and Flood 2014)."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))
