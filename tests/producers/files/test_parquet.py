from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.files import open_file
from tests.producers.files.reading import read


def test_types_nesting_and_nulls(tmp_path):
    columns = {
        "id": [2**60 + 1, 2],
        "amount": [0.1 + 0.2, None],
        "price": [Decimal("1.250"), Decimal("2.000")],
        "zip": pa.array(["01234", None]).dictionary_encode(),
        "day": [date(2024, 1, 2), None],
        "card": [{"is_new": True}, None],
        "vector": [[1, 2], [3]],
        "class": [1.0, None],
        "__index_level_0__": [5, 6],
    }
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    first = {"amount": 0.1 + 0.2, "price": 1.25, "zip": "01234", "day": "2024-01-02", "card.is_new": True}
    assert read(tmp_path / "data.parquet") == [
        (first | {"vector.0": 1, "vector.1": 2}, 1, str(2**60 + 1)),
        ({"price": 2, "vector.0": 3}, None, 2),
    ]


def test_a_named_pandas_index_is_not_the_label(tmp_path):
    metadata = {"pandas": '{"index_columns": ["id", {"kind": "range"}]}'}
    parquet.write_table(pa.table({"x": [1], "y": ["a"], "id": [7]}, metadata=metadata), tmp_path / "data.pq")
    assert read(tmp_path / "data.pq") == [({"x": 1}, "a", 7)]


@pytest.mark.parametrize(
    "column", [pa.array([b"\xff"]).view(pa.string()), pa.array([1], pa.timestamp("ms", "Mars/Base"))]
)
def test_a_column_that_has_no_text_is_named(tmp_path, column):
    path = tmp_path / "data.parquet"
    parquet.write_table(pa.table({"c": column, "x": [1], "label": ["a"]}), path)
    for options in ({}, {"time_field": "c"}):
        with pytest.raises(UserError, match=r"column 'c' has type .* cannot be read"):
            read(path, **options)
    assert read(path, ignore_field=["c"]) == [({"x": 1}, "a", None)]


def test_narrow_decimals_may_be_codes_ids_and_labels(tmp_path):
    path, column = tmp_path / "data.parquet", pa.array([Decimal(3)], pa.decimal32(5, 0))
    parquet.write_table(pa.table({"id": column, "shop": column, "label": column}), path)
    assert read(path, category_field=["shop"]) == [({"shop": "3"}, 3, 3)]


def test_a_column_that_cannot_be_a_feature_is_named_and_can_be_ignored(tmp_path):
    path = tmp_path / "data.parquet"
    parquet.write_table(pa.table({"photo": [b"\xff"], "x": [1], "label": ["a"]}), path)
    with pytest.raises(UserError, match=r"column 'photo' has type binary.*--ignore-field"):
        read(path)
    assert read(path, ignore_field=["photo"]) == [({"x": 1}, "a", None)]


def test_a_file_that_is_not_parquet(tmp_path):
    with pytest.raises(UserError, match=r"data.parquet: cannot read it as Parquet"):
        read(tmp_path / "data.parquet", "x,label\n1,a\n")


def test_narrow_floats_and_decimals_are_the_numbers_of_their_csv_export(tmp_path):
    random = np.random.default_rng(0)
    numbers = np.append(random.lognormal(0, 5, 500), [*random.uniform(-9, 9, 500).round(2), 0])
    prices = pa.array([Decimal(f"{number:.4f}") for number in numbers], pa.decimal128(38, 18))
    table = pa.table({"narrow": numbers.astype(np.float32), "price": prices, "label": numbers > 1})
    parquet.write_table(table, tmp_path / "data.parquet")
    csv.write_csv(table, tmp_path / "data.csv")
    assert read(tmp_path / "data.parquet") == read(tmp_path / "data.csv")


@pytest.mark.parametrize("kind", [pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo"), pa.int64()])
def test_times_of_any_type(tmp_path, kind):
    times = pa.array([1_600_000_000_000, 1_600_000_000_001], pa.timestamp("ms")).cast(kind)
    parquet.write_table(pa.table({"at": times, "x": [1, 2], "label": ["a", "b"]}), tmp_path / "data.parquet")
    (batch,) = open_file(tmp_path / "data.parquet", Reading(Options.of({"time_field": "at"}))).batches
    assert batch.times.tolist() == [1_600_000_000_000, 1_600_000_000_001]


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal128(38, 0)])
def test_whole_numbers_too_long_for_a_float_are_codes(tmp_path, kind):
    table = pa.table(
        {"account": pa.array([2**60 + 1]).cast(kind), "n": pa.array([7]).cast(kind), "label": ["a"]}
    )
    parquet.write_table(table, tmp_path / "data.parquet")
    assert read(tmp_path / "data.parquet")[0][0] == {"account": str(2**60 + 1), "n": 7}


@pytest.mark.parametrize(
    "labels", [pa.array([0, 1, None], pa.decimal128(38, 10)), pa.array(["0 ", "+1", "N/A"])]
)
def test_labels_of_any_type_are_those_of_the_csv_export(tmp_path, labels):
    parquet.write_table(pa.table({"x": [1, 2, 3], "label": labels}), tmp_path / "data.parquet")
    assert [label for _, label, _ in read(tmp_path / "data.parquet")] == [0, 1, None]


def test_uuids_are_their_usual_text(tmp_path):
    ids = pa.array([UUID(int=2**127 + 5).bytes, None], pa.uuid())
    parquet.write_table(pa.table({"id": ids, "card": ids, "label": ["a", "b"]}), tmp_path / "data.parquet")
    text = "80000000-0000-0000-0000-000000000005"
    assert read(tmp_path / "data.parquet") == [({"card": text}, "a", text), ({}, "b", None)]


def test_a_map_is_a_column_for_each_key_whichever_a_file_has(tmp_path):
    for number, maps in enumerate([[None], [{"net": 1.5, "fee": 2}, {}], [{"tax": 3}]]):
        columns = {"amount": pa.array(maps, pa.map_(pa.string(), pa.float64())), "x": [1] * len(maps)}
        parquet.write_table(pa.table(columns | {"y": ["a"] * len(maps)}), tmp_path / f"{number}.parquet")
    found = [{}, {"amount.net": 1.5, "amount.fee": 2}, {}, {"amount.tax": 3}]
    assert read(tmp_path) == [({"x": 1} | one, "a", None) for one in found]
    assert read(tmp_path, ignore_field=["amount"]) == [({"x": 1}, "a", None)] * 4
    with pytest.raises(UserError, match=r"'amount' has too many keys.*--limit features=1"):
        read(tmp_path / "1.parquet", features=1)
