"""Protobuf as Confluent's converter and registry write it. Neither is on Maven Central.

So the schemas are written by hand in their forms and served by the fake, and the messages are Protobuf's own.
"""

from base64 import b64decode, b64encode

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from awoe.core.formats.schemas import INVALID
from awoe.pipeline.kafka.descriptors import compile_descriptors
from awoe.pipeline.kafka.registry import registry_lookup
from tests.pipeline.partition.decoding import decoded
from tests.pipeline.partition.test_protobuf import PROTO3, classes_of
from tests.support.records import Driver, Message
from tests.support.registry import Registry

IMPORTS = "".join(
    f'import "google/type/{name}.proto";' for name in ("date", "datetime", "timeofday", "decimal")
)
FILE = f"""{PROTO3} {IMPORTS} import "google/protobuf/timestamp.proto";
message Row {{ int32 id = 1; double x = 2; bool label = 3; }}
message Envelope {{ Row before = 1; Row after = 2; string op = 3; }}
message Label {{ int32 id = 1; bool label = 2; }}
message Judged {{
  enum Verdict {{ VERDICT_UNSPECIFIED = 0; OK = 1; }}
  int32 id = 1; double x = 2; Verdict label = 3;
}}
message Times {{
  google.type.Date day = 1; google.type.DateTime offset = 2; google.type.DateTime zoned = 3;
  google.type.DateTime local = 4; google.protobuf.Timestamp stamp = 5; int64 unset = 6;
  google.type.TimeOfDay hour = 7; google.type.Date year = 8; google.type.DateTime astray = 9;
  google.type.Decimal id = 10; google.type.Decimal price = 11;
}}
message Mapped {{
  map<string, double> weights = 1;
  message First {{ int32 a = 1; }}
  message Second {{ int32 b = 1; }}
}}
message Spelt {{
  repeated .Spelt.WeightsEntry weights = 1;
  message WeightsEntry {{
    option map_entry = true;
    string key = 1; double value = 2;
  }}
  message First {{ int32 a = 1; }}
}}"""
NAMES = ["Row", "Envelope", "Label", "Judged", "Times", "Mapped", "Spelt"]
TEXT, DESCRIPTOR = b"\0\0\0\0\1", b"\0\0\0\0\2"


@pytest.fixture(scope="module")
def classes():
    return classes_of(("file.proto", FILE))


@pytest.fixture(scope="module")
def lookup():
    """The first schema is the file's text, and the second its descriptor."""
    file = FileDescriptorSet.FromString(b64decode(compile_descriptors([("file.proto", FILE)]))).file[-1]
    with Registry() as fake:
        for schema in (FILE, b64encode(file.SerializeToString()).decode()):
            fake.register({}, schemaType="PROTOBUF")
            fake.entries[-1]["schema"] = schema
        saved = {number: registry_lookup(fake.url)(number) for number in (1, 2)}
    return saved.get


@pytest.fixture(scope="module")
def write(classes):
    def value(name, **fields):
        return TEXT + bytes([2, 2 * NAMES.index(name)]) + classes[name](**fields).SerializeToString()

    return value


def changes(write):
    """Each row is made with a NULL label, and then labelled. Three in ten are true."""
    for n in range(1, 201):
        row = {"id": n, "x": n % 10}
        yield write("Envelope", op="c", after=row)
        yield write("Envelope", op="u", before=row, after=row | {"label": n % 10 < 3})


def test_a_label_that_cannot_be_null_is_not_learnt_on_a_guess(write, lookup):
    driver = Driver(lookup=lookup).send(changes(write))
    assert [one["label"] for one in driver.predictions] == [None] * 200
    assert (driver.partition.labels_seen, len(driver.causes)) == (0, 60)
    assert all(remedy in driver.causes[0] for remedy in ("optional.for.nullables", "--default-label false"))


def test_the_remedy_learns_both_classes_as_json_does(write, lookup):
    options = {"default_label": "false", "label_timeout": "5"}
    driver, plain = Driver(lookup=lookup, **options).send(changes(write)), Driver(**options)
    for n in range(1, 201):
        plain.send([{"id": n, "x": float(n % 10)}, *[{"id": n, "label": True}] * (n % 10 < 3)])
    assert (driver.verdicts, driver.causes, driver.labels["matched"]) == (plain.verdicts, [], 60)


def test_a_message_that_is_only_a_label_means_its_default(write, lookup):
    records = [write("Row", id=n, x=1) for n in (1, 2)]
    labels = [write("Label", id=1), Message(write("Row", id=2), is_from_label_topic=True)]
    driver = Driver(lookup=lookup).send(records + labels)
    assert (len(driver.values), driver.labels["matched"], driver.causes) == (2, 2, [])


def test_an_enums_unspecified_is_no_label(write, lookup):
    assert decoded([write("Judged", id=1), write("Judged", id=2, label="OK")], lookup).labels == [None, "OK"]


def test_googles_times_and_decimals(write, lookup):
    day = {"year": 2024, "month": 1, "day": 31}
    at = day | {"hours": 7, "minutes": 30, "seconds": 15, "nanos": 250_000_000}
    value = write(
        "Times",
        day=day,
        offset=at | {"utc_offset": {"seconds": 3_600}},
        zoned=at | {"time_zone": {"id": "Europe/Berlin"}},
        local=at | {"hours": 6},
        stamp={"seconds": 5},
        hour={"hours": 6},
        year={"year": 2024},
        astray=at | {"time_zone": {"id": "Nowhere/At all"}},
        id={"value": "9000000000000000001"},
        price={"value": "-12.50"},
    )
    times = dict.fromkeys(["offset", "zoned", "local"], 1_706_682_615_250)
    for name, time in (times | {"day": 1_706_659_200_000, "stamp": 5_000, "unset": -1}).items():
        batch = decoded([value], lookup, time_field=name)
        assert (batch.times.tolist(), batch.faults) == ([time], {}), name
    assert (batch.ids, batch.features_at(0)["price"]) == ([9_000_000_000_000_000_001], -12.5)
    for name in ("hour", "year", "astray"):
        assert repr(name) in decoded([value], lookup, time_field=name).faults[0]


def test_a_map_is_read_however_the_registry_spells_it(write, lookup):
    values = [write("Mapped", weights={"k": 0.5}), write("Spelt", weights=[{"key": "k", "value": 0.5}])]
    assert list(decoded(values, lookup).features()) == [{"weights.k": 0.5}] * 2


@pytest.mark.parametrize(
    ("prefix", "outer", "index", "field"),
    [
        (TEXT, "Mapped", 0, "a"),
        (TEXT, "Mapped", 1, "b"),
        (TEXT, "Mapped", 2, "b"),
        (TEXT, "Spelt", 1, "a"),
        (DESCRIPTOR, "Mapped", 0, "a"),
        (DESCRIPTOR, "Mapped", 1, "a"),
        (DESCRIPTOR, "Mapped", 2, "b"),
    ],
)
def test_an_index_counts_the_messages_that_its_writer_saw(lookup, prefix, outer, index, field):
    value = prefix + bytes([4, 2 * NAMES.index(outer), 2 * index]) + b"\x08\7"
    assert decoded([value], lookup).features_at(0) == {field: 7}


def test_a_schema_that_was_saved_as_invalid_is_asked_for_again_after_the_replay(write, lookup):
    value = write("Mapped", weights={"k": 0.5})
    driver = Driver(lookup=lambda _: [INVALID, "map_entry should not be set explicitly"]).send([value])
    driver._lookup = lookup
    driver.restart().send([value])
    assert (len(driver.causes), driver.values, driver.partition.needs_snapshot) == (2, [], False)
    driver.partition.prepare(has_other_topics=False, has_registry=True)
    driver.send([value])
    assert (len(driver.causes), len(driver.values), driver.partition.needs_snapshot) == (2, 1, True)
