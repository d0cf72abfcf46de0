"""The warm-up is the first records of a run, which are learnt and left out of the scores."""

import re
from dataclasses import dataclass

import numpy as np

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records.batch import LABEL, Batch
from awoe.core.records.times import read_times

_LEAST_SECONDS = 10**9  # A larger number is a time since 1970, and no count of records.


@dataclass(frozen=True)
class WarmUp:
    records: int = 0
    share: float = 0.0  # This holds until the records are counted.
    until: int = 0  # Records before this time are left out.

    @classmethod
    def parse(cls, text: str, fields: Fields) -> "WarmUp":
        if re.fullmatch(r"\d{1,2}(\.\d+)? ?%", text):
            return cls(share=float(text[:-1]) / 100)
        if re.fullmatch(r"\d[\d_]{0,14}", text) and (count := int(text.replace("_", ""))) < _LEAST_SECONDS:
            return cls(count)
        (time,), faults = read_times(
            ["?" if re.fullmatch(r"\d{0,8}\.\d*", text) else text], fields.date_order
        )
        if time < 0:
            cause = (
                f"{quoted(text)} {faults[0]}"
                if "--date-order" in faults.get(0, "")
                else f"not {quoted(text)}"
            )
            raise UserError(f"--score-from takes a count of records, a share such as 20% or a time; {cause}")
        if fields.time_field is None:
            raise UserError("a --score-from that is a time needs --time-field")
        return cls(until=int(time))

    def among(self, records: int) -> "WarmUp":
        return WarmUp(round(self.share * records))

    def early_records(self, batch: Batch) -> int:
        if not self.until or batch.times is None:
            return 0
        return int(np.count_nonzero((batch.all_kinds() != LABEL) & (batch.times < self.until)))


NO_WARM_UP = WarmUp()
