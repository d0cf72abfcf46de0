"""What warehouses and connectors write gets its plain form's predictions, in `evaluate` and in a worker."""

import csv
import itertools
import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.pipeline.worker.rig import START_MS, Sent

COUNT, START, BERLIN = 150, datetime(2024, 3, 1, 6, tzinfo=UTC), ZoneInfo("Europe/Berlin")
TIMED = ["--time-field=time"]


def plain_rows():
    rng = random.Random(1)
    for number in range(COUNT):
        amount, shop = rng.randrange(1, 8_000) / 4, rng.randrange(1, 9)
        label = int(amount + 150 * shop + rng.gauss(0, 200) > 1_700)
        time = START + timedelta(hours=8 * number)  # The clocks change on the way.
        yield {"id": number, "time": time, "amount": amount, "shop": f"s{shop}", "label": label}


def iso(time):
    return time.isoformat()


def day(time):
    return time.date().isoformat()


def in_berlin(pattern):
    return lambda time: time.astimezone(BERLIN).strftime(pattern)


def at_times(spelling):
    """Every other value is spelt so."""
    turns = itertools.cycle([str, spelling])
    return lambda value: next(turns)(value)


# Each has a field, its spelling, and the plain spelling.
SPELLINGS = {
    "date as an integer": ("time", lambda time: int(f"{time:%Y%m%d}"), day),
    "date as a float": ("time", lambda time: float(f"{time:%Y%m%d}"), day),
    "minutes as an integer": ("time", lambda time: int(f"{time:%Y%m%d%H%M}"), iso),
    "Java's zone": ("time", lambda time: f"{iso(time.astimezone(BERLIN))}[Europe/Berlin]", iso),
    "Go's zone": ("time", in_berlin("%Y-%m-%d %H:%M:%S %z %Z"), iso),
    "CET and CEST": ("time", in_berlin("%Y-%m-%d %H:%M:%S %Z"), iso),
    "month first": ("time", lambda time: f"{time:%m/%d/%Y %H:%M}", iso),
    "leading zeros": ("shop", lambda shop: f"00{shop[1]}16", lambda shop: f"00{shop[1]}16"),
    "19 digits": (
        "shop",
        lambda shop: 4 * 10**18 + int(shop[1]),
        lambda shop: f"{4 * 10**18 + int(shop[1])}",
    ),
    "dollars": ("amount", "${:,.2f}".format, float),
    "percents": ("amount", lambda amount: f"{amount * 100:.0f}%", float),
    "thousands": ("amount", "{:,.2f}".format, float),
    "padded labels": ("label", at_times("{} ".format), str),
    "signed labels": ("label", at_times("{:+}".format), str),
}
OPTIONS = {"thousands": ["--numeric-field=amount"]}  # Without it, the first few amounts are categories.


def rows_with(field="time", spelling=iso):
    return [row | {"time": iso(row["time"])} | {field: spelling(row[field])} for row in plain_rows()]


def with_late_labels(rows, spell_id=int):
    for row, earlier in zip(rows, [None] * 5 + rows, strict=False):
        yield {name: value for name, value in row.items() if name != "label"}
        if earlier:
            yield {"id": spell_id(earlier["id"]), "label": earlier["label"]}


def from_connect(row):
    time = {"field": "time", "type": "int32", "name": "io.debezium.time.Date"}
    days = (datetime.fromisoformat(row["time"]) - datetime(1970, 1, 1)).days
    return {"schema": {"type": "struct", "fields": [time]}, "payload": row | {"time": days}}


def flattened(rows):
    for row in rows:
        yield row | {"label": None, "__op": "c", "__deleted": "false"}
        yield from [row | {"__op": "u", "__deleted": "false"}] * 2
        yield row | {"__op": "d", "__deleted": "true"}


def tagged(order):
    return [row | {"shop": [row["shop"], "new"][::order]} for row in rows_with()]


# Each has the documents, and their plain form.
DOCUMENTS = {
    **{
        name: (rows_with(field, own), rows_with(field, plain))
        for name, (field, own, plain) in SPELLINGS.items()
    },
    "ids with a point": (
        list(with_late_labels(rows_with(), "{}.0".format)),
        list(with_late_labels(rows_with())),
    ),
    "Connect's days": (list(map(from_connect, rows_with("time", day))), rows_with("time", day)),
    "flattened changes": (list(flattened(rows_with())), rows_with()),
    "tags in another order": (tagged(-1), tagged(1)),
}


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".parquet":
        parquet.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


def chances(predictions):
    """A class keeps the spelling in which it was first seen."""
    return [one["probabilities"].get("1", one["probabilities"].get("+1")) for one in predictions]


@pytest.fixture
def evaluate(awoe, tmp_path):
    def run(source, *options):
        made = tmp_path / "predictions.jsonl"
        awoe("evaluate", source, "--json", "--keep-order", "--predictions", made, *TIMED, *options)
        found = chances(map(json.loads, made.read_text().splitlines()))
        assert len(found) == COUNT and len(set(found)) > COUNT / 2
        return found

    return run


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_file_gives_the_plain_files_predictions(evaluate, tmp_path, name):
    own, plain = DOCUMENTS[name]
    options = ["--label-delay=7d" if "time" in SPELLINGS.get(name, ()) or "days" in name else "--seed=1"]
    expected = evaluate(write(tmp_path / "plain.jsonl", plain), *options)
    assert evaluate(write(tmp_path / "own.jsonl", own), *options, *OPTIONS.get(name, ())) == expected
    if name in SPELLINGS:
        assert evaluate(write(tmp_path / "own.csv", own), *options) == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_worker_gives_the_plain_files_predictions(evaluate, rig, tmp_path, name):
    """Most records have no label, and get the default one after a week."""
    own, plain = DOCUMENTS[name]
    options = ["--label-timeout=7d", "--default-label=0"]
    if name in SPELLINGS:
        own, plain = (
            [row | {"label": None} if row["id"] % 3 else row for row in rows] for rows in (own, plain)
        )
    expected = evaluate(write(tmp_path / "plain.jsonl", plain), *options)
    options += ["--date-order=mdy"] if name == "month first" else OPTIONS.get(name, ())
    rig.send([Sent(0, None, json.dumps(one).encode(), START_MS + at) for at, one in enumerate(own)])
    assert rig.work(*TIMED, *options) == 0
    assert chances(rig.predictions()) == expected


@pytest.mark.parametrize("field", ["shop", "label", "time"])
def test_a_column_in_the_folders_names_gives_the_plain_files_predictions(evaluate, tmp_path, field):
    rows = rows_with("time", day) if field == "time" else rows_with()
    for value in {row[field] for row in rows}:
        own = [
            {name: one for name, one in row.items() if name != field} for row in rows if row[field] == value
        ]
        write(tmp_path / "table" / f"{field}={value}" / "part-0.parquet", own)
    assert evaluate(tmp_path / "table") == evaluate(write(tmp_path / "plain.csv", rows))


def test_parquets_own_types_give_the_plain_files_predictions(evaluate, tmp_path):
    plain = [row | {"amount": {"net": row["amount"]}} for row in rows_with()]
    columns = pa.Table.from_pylist(plain).to_pydict()
    columns["id"] = pa.array([UUID(int=2**127 + one).bytes for one in columns["id"]], pa.uuid())
    columns["amount"] = pa.array(columns["amount"], pa.map_(pa.string(), pa.float64()))
    columns["label"] = pa.array(map(Decimal, columns["label"]), pa.decimal128(38, 10))
    options = ("--default-label=0", "--label-timeout=20", "--label-fraction=0.8")
    expected = evaluate(write(tmp_path / "plain.jsonl", plain), *options)
    assert evaluate(write(tmp_path / "own.parquet", pa.table(columns)), *options) == expected
