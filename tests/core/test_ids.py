import os
import subprocess
import sys

from hypothesis import example, given
from hypothesis import strategies as st

from awoe.core.records.values import plain_text
from awoe.core.stream.ids import id_hashes, measure_ids, salted

IDS = st.none() | st.integers() | st.integers(-3, 3).map(str) | st.integers(-3, 3) | st.text(st.characters())
IDS |= st.text("01.+-eE \t\n", max_size=5)


@given(st.lists(IDS))
@example(
    [None, "null", "", '""', 12, "12", "012", 2**80, str(2**80), "\\u0001", "\1", "\\", "\n", "é😀\ud800"]
)
def test_ids_are_alike_when_their_texts_are_in_any_company(column):
    hashes, lengths = measure_ids(column)
    texts = [None if one is None else str(one) for one in column]
    assert lengths.tolist() == [len(text or "") for text in texts]
    assert [one == 0 for one in hashes] == [text is None for text in texts]
    assert hashes.tolist() == [id_hashes([text])[0] for text in texts]
    assert len(set(hashes)) == len({text and plain_text(text) for text in texts})


def test_the_hash_is_pythons_siphash_under_a_salt():
    texts = ["abcdefghijklmnopq"[:length] for length in range(1, 18)]
    program = f"print([hash(text) | 1 for text in {texts}])"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "0"}
    )
    assert str(id_hashes(texts).tolist()) != printed.decode().strip()
    assert str(salted(id_hashes(texts)).tolist()) == printed.decode().strip()


def test_a_whole_number_is_one_id_however_it_is_spelt():
    same = [100, "100", "100.0", "+100", " 100", "100 ", "100\r", "1e+02", "1.0E2", "100.000"]
    assert len({id_hashes([one])[0] for one in same}) == 1
    others = [100, "0100", "1e2", "100.1", "100.10", "1 00", "-100", 0, "0e0"]
    assert len(set(id_hashes(others))) == len(others)
    assert id_hashes(["0E-10"]) == id_hashes([0])
