"""Fuzzes the reader of times: `python -m tests.support.odd_times SECONDS SEED`.

A whole spelling must give its moment. A changed one must be a fault or a time, and never raise. Where
dateutil reads it too, they must agree.
"""

import itertools
import math
import random
import re
import sys
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from awoe.core.config.fields import Fields
from awoe.core.errors import UserError
from awoe.core.records.times import NO_TIME, YEAR_10000, read_times, settled

ZONED = (
    *("%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S.%f %z", "%a, %d %b %Y %H:%M:%S %z", "%d/%b/%Y:%H:%M:%S %z"),
    *("%a %b %d %Y %H:%M:%S GMT%z (Some Time)", "%Y-%m-%d %H:%M:%S %z XYZ m=+0.1", "%Y%m%dT%H%M%S%z"),
    *("%Y-%m-%dT%H:%M:%S%z[Asia/Tokyo]", "%a %b %d %H:%M:%S %z %Y"),
)
IN_UTC = (
    *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S UTC", "%m/%d/%Y %I:%M:%S %p"),
    *("%B %d, %Y at %I:%M:%S%p", "%Y%m%d%H%M%S", "%G-W%V-%uT%H:%M:%S", "%d-%b-%Y %H.%M.%S"),
)
PIECES = (
    *"0123456789" * 3,
    *"-+:/., TZWe[]()_\0\t\ud800²٣İ",
    "",
    "",
    "pm",
    "am",
    "UTC",
    "CET",
    "24",
    "60",
    "9" * 20,
)
NUMBERS = (0, -1, 10**400, 2**63, 1e308, math.inf, -math.inf, math.nan, 5e-324, True, [], {}, [2**70, 1, 1])
FORMATS = (None, None, None, "s", "ms", "d", "excel", "date", "%y%m%d%H", "%Y%j")
_PLAIN = re.compile(r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| ?[-+]\d\d(:?\d\d)?)?)?", re.ASCII)


def check(seed):
    rng = random.Random(seed)
    seconds, pattern = rng.randrange(86_400, 4 * 10**9), rng.choice(ZONED + IN_UTC)
    zone = timezone(timedelta(minutes=15 * rng.randrange(-48, 57))) if pattern in ZONED else UTC
    text = datetime.fromtimestamp(seconds, zone).strftime(pattern)
    assert read_times([text], "mdy")[0].tolist() == [1_000 * seconds], text
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 1, 1, 4]) :]
    number = rng.choice([*NUMBERS, *[int(10 ** rng.uniform(0, 21)), 10 ** rng.uniform(-2, 21)] * 9])
    values = [
        text,
        number,
        str(number),
        [rng.randrange(-1, 2_100), *rng.choices(range(-1, 33), k=rng.randrange(8))],
    ]
    times, faults = read_times(values, rng.choice([None, "dmy"]), rng.choice(FORMATS), rng.random() < 0.3)
    for row, read in enumerate(times.tolist()):
        assert read == NO_TIME if row in faults or values[row] == "" else 0 <= read < YEAR_10000, values[row]
    for value in values:
        with suppress(UserError):
            settled(Fields(), {"time": [value]})
    if _PLAIN.fullmatch(text) and (read := read_times([text])[0][0]) != NO_TIME:
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            theirs = parser.parse(text)
            assert abs(read - 1_000 * theirs.replace(tzinfo=theirs.tzinfo or UTC).timestamp()) < 1.1, text


def main(seconds, first):
    end, failures = time.monotonic() + int(seconds), 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(int(first))):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(seed, ascii(error)[:200], flush=True)
    print(f"{failures:,} of {seed + 1 - int(first):,} seeds failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
