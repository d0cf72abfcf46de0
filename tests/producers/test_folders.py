import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.open import open_feed
from tests.producers.files.reading import read


def test_files_without_records_are_skipped_with_a_warning(tmp_path, caplog):
    (tmp_path / "1.csv").write_text("x,label\n")
    (tmp_path / "3.jsonl").write_text("")
    parquet.write_table(pa.table({"x": [1], "label": ["a"]})[:0], tmp_path / "4.parquet")
    with pytest.raises(UserError, match=r"no file of .* holds a record"):
        open_feed(str(tmp_path), Reading())
    for name in ("2.csv", "5.csv"):
        (tmp_path / name).write_text("x,label\n1,a\n")
    caplog.clear()
    feed = open_feed(str(tmp_path), Reading())
    places = [feed.place(offset) for batch in feed.batches for offset in batch.offsets]
    assert places == [f"{tmp_path / name}: line 2" for name in ("2.csv", "5.csv")]
    empty = ("1.csv", "3.jsonl", "4.parquet")
    assert caplog.messages == [f"skipped {tmp_path / name}: it holds no records" for name in empty]


def write(path, **row):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist([row]), path)
    else:
        table = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n"
        path.write_text(table if path.suffix == ".csv" else json.dumps(row))


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_the_folders_names_are_columns(tmp_path, suffix):
    folders = ["_n=2/zip=00716/shop=a%2Fb%20c", "_n=10/zip=10001/shop=__HIVE_DEFAULT_PARTITION__"]
    for folder in (*folders, "_temporary/0"):
        write(tmp_path / "day=1" / folder / f"part-0.{suffix}", x=1, label="ok")
        (tmp_path / "day=1" / folder / "_SUCCESS").touch()
    found = [{"x": 1, "_n": 2, "zip": "00716", "shop": "a/b c"}, {"x": 1, "_n": 10, "zip": "10001"}]
    for source in ("day=1", "day=1/**/*", "day=1/_n=*"):
        assert read(tmp_path / source) == [(features, "ok", None) for features in found]


def test_the_label_and_the_time_may_be_in_the_folders_names(tmp_path, caplog):
    write(tmp_path / "label=0/dt=2024-02-01/a.parquet", x=1, channel="web")
    write(tmp_path / "label=1/dt=2024-01-31/a.parquet", x=2, channel="app")
    found = [({"x": 2, "channel": "app"}, 1, None), ({"x": 1, "channel": "web"}, 0, None)]
    assert read(tmp_path, time_field="dt") == found and "easy" not in caplog.text
    read(tmp_path)
    assert "sort the records by their label" in caplog.text


def add(path, written=1, **more):
    return {"add": {"path": path, "partitionValues": {"shop": "a b"}, "modificationTime": written} | more}


def commit(table, version, *actions):
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture
def delta(tmp_path):
    for x, name in enumerate(["old", "z first", "a later", "uncommitted"]):
        write(tmp_path / f"{name}.parquet", x=x, label="ok")
    commit(tmp_path, 0, {"protocol": {"minReaderVersion": 1}}, add("old.parquet"))
    commit(tmp_path, 1, add("z%20first.parquet", 2), {"remove": {"path": "old.parquet"}})
    commit(tmp_path, 2, add("a%20later.parquet", 3))
    return tmp_path


def test_a_delta_table_is_its_current_files_in_the_order_of_writing(delta):
    current = [({"x": x, "shop": "a b"}, "ok", None) for x in (1, 2)]
    assert read(delta) == read(delta / "*.parquet") == current
    for version in (0, 1):
        (delta / f"_delta_log/{version:020}.json").unlink()
    with pytest.raises(UserError, match=r"Delta table .* version 0"):
        read(delta)
    fields = {"path": pa.string(), "partitionValues": pa.map_(pa.string(), pa.string())}
    schema = pa.schema({"add": pa.struct(fields | {"modificationTime": pa.int64()})})
    checkpoint = pa.Table.from_pylist([add("z%20first.parquet", 2), {}], schema)
    parquet.write_table(checkpoint, delta / f"_delta_log/{1:020}.checkpoint.parquet")
    assert read(delta) == current


def test_a_folder_of_one_file_has_the_folders_name(tmp_path):
    (tmp_path / "sales").mkdir()
    write(tmp_path / "sales/part-0.parquet", x=1, label="ok")
    assert open_feed(str(tmp_path / "sales"), Reading()).name == "sales"


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (add("a%20later.parquet", deletionVector={"cardinality": 1}), "deletion vectors"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "column mapping"),
        ({"protocol": {"readerFeatures": ["timestampNtz", "catalogManaged"]}}, "'catalogManaged'"),
        (add("s3://bucket/part.parquet"), "outside its folder"),
        (add("gone.parquet"), "is missing"),
        ({"add": 3}, "damaged"),
    ],
)
def test_a_delta_table_that_cannot_be_read_rightly_is_refused(delta, action, cause):
    commit(delta, 3, action)
    with pytest.raises(UserError, match=f"Delta table .*{cause}"):
        read(delta)


@pytest.mark.parametrize(
    ("name", "sign"),
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a"), ("Paimon", "snapshot/snapshot-1")],
)
def test_other_tables_with_a_log_are_refused_by_name(tmp_path, name, sign):
    write(tmp_path / "table/data/part.parquet", x=1, label="ok")
    write(tmp_path / "table" / sign)
    for source in ("", "table", "table/data/*.parquet"):
        with pytest.raises(UserError, match=name):
            read(tmp_path / source)
