import numpy as np
import pytest

from awoe.pipeline.state.arrays import UnreadableState, pack, unpack

ARRAYS = {
    "strided": np.arange(12.0).reshape(3, 4)[:, ::2],
    "empty": np.empty((0, 3), np.int32),
    "scalar": np.array(True),
    "nodes": np.ones(2, np.dtype([("feature", "u1"), ("weights", "<f4", (2,))])),
}


def test_arrays_come_back_equal_and_writable():
    restored = unpack(pack(ARRAYS), "it")
    assert list(restored) == list(ARRAYS)
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(restored[name], array, strict=True)
        assert restored[name].flags.writeable


def test_every_cut_and_every_changed_byte_is_noticed():
    data = pack(ARRAYS)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(UnreadableState):
                unpack(damaged, "it")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(UnreadableState, match="newer version"):
        unpack(b"AWOE\4\0" + pack(ARRAYS)[6:], "it")


def test_python_objects_are_never_read():
    with pytest.raises(UnreadableState):
        unpack(pack({"objects": np.array([print], dtype=object)}), "it")
