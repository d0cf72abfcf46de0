import pytest

from awoe.core.errors import UserError
from tests.producers.files.reading import read

HEADER = """% a comment
@RELATION 'made up'
@attribute 'net weight' REAL % in grams
@attribute size {1, 2, 'very, big'}
@Attribute note string
@attribute class{yes,no}
@DATA
"""


def test_declared_types_quotes_comments_and_sparse_rows(tmp_path):
    rows = """1.234, 2, it's, yes % it's so
?,'very, big','100% \\'so\\'',"no"

{0 7, 2 'a b'}
"""
    assert read(tmp_path / "data.arff", HEADER + rows) == [
        ({"net weight": 1.234, "size": "2", "note": "it's"}, "yes", None),
        ({"size": "very, big", "note": "100% 'so'"}, "no", None),
        ({"net weight": 7, "size": "1", "note": "a b"}, "yes", None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1,2,x\n", "line 8 has 3 values, for 4 attributes"),
        (HEADER + "1,2,x,yes\n1,3,x,yes\n", "line 9: '3' is not among the values declared for 'size'"),
        (HEADER + "{4 1}\n", "line 8: '4 1' is not an attribute's number"),
        (HEADER.replace("string", "relational"), "line 5: attribute 'note' has type 'relational'"),
        (HEADER.replace("note", "size"), "line 5: attribute 'size' is declared twice"),
        ("x,label\n1,a\n", "line 1: expected @relation"),
        ("", "no @data line"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_file_gets_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "data.arff", content)


@pytest.mark.parametrize(
    ("name", "rows", "features", "missing"),
    [("credit.g", 1000, 20, 0), ("labor", 57, 16, 326), ("vote", 435, 16, 392)],
)
def test_wekas_files_read_whole(data_dir, name, rows, features, missing):
    records = read(data_dir / "arff" / f"{name}.arff")
    assert len(records) == rows and len({label for _, label, _ in records}) == 2
    assert sum(len(values) for values, _, _ in records) == rows * features - missing
