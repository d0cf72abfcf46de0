import msgspec
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from awoe.pipeline.partition.splice import Splicer

VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ROWS = st.tuples(
    VALUES, st.integers(-(2**63), 2**63 - 1), st.dictionaries(st.text(), st.floats(), max_size=4)
)


@given(st.lists(ROWS, max_size=5))
@example([("a\n" * 40_000, -(2**63), {'"\n': 5e-324}), (2**70, 2**63 - 1, {}), (None, 10**18, {"": 1e16})])
def test_the_bytes_are_those_of_encoding_each_message(rows):
    splicer, counts = Splicer(), np.array([len(pairs) for *_, pairs in rows], np.int64)
    splicer.put_values(b'{"value":', [value for value, *_ in rows])
    splicer.put_numbers(b',"number":', np.array([number for _, number, _ in rows], np.int64))
    keys = splicer.spell([key for *_, pairs in rows for key in pairs])
    values = splicer.spell([value for *_, pairs in rows for value in pairs.values()])
    firsts = np.cumsum(counts) - counts
    splicer.put_pairs(b',"pairs":{', keys + firsts, values + firsts, counts)
    splicer.put_values(b"}", [msgspec.Raw(b"}")] * len(rows))
    names = ("value", "number", "pairs")
    assert splicer.finish() == [msgspec.json.encode(dict(zip(names, row, strict=True))) for row in rows]
