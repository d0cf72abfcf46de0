"""Times and decimals that only their schemas explain. test_debezium.py has them from Debezium's own code."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from msgspec.json import encode

from awoe.pipeline.kafka.registry import registry_lookup
from tests.pipeline.partition.decoding import decoded
from tests.pipeline.partition.test_avro import record_of
from tests.support.records import Driver

DAY_MS = 19_753 * 86_400_000  # 2024-01-31
EARLY = datetime(1971, 1, 1, 0, 0, 0, 5_000, UTC)  # By their size, its milliseconds would be seconds.
EARLY_MS = 365 * 86_400_000 + 5


@pytest.fixture
def lookup(registry):
    return registry_lookup(registry.url)


@pytest.fixture
def serialize(registry):
    client, context = (
        SchemaRegistryClient({"url": registry.url}),
        SerializationContext("t", MessageField.VALUE),
    )
    return lambda schema, document: AvroSerializer(client, encode(schema).decode())(document, context)


@pytest.mark.parametrize(
    ("kind", "logical_type", "value", "time"),
    [
        ("int", "date", date(2024, 1, 31), DAY_MS),
        ("long", "timestamp-millis", EARLY, EARLY_MS),
        ("long", "timestamp-micros", EARLY, EARLY_MS),
        ("long", "timestamp-nanos", EARLY_MS * 10**6, EARLY_MS),
        ("long", "local-timestamp-millis", EARLY.replace(tzinfo=None), EARLY_MS),
        ("long", "local-timestamp-micros", EARLY.replace(tzinfo=None), EARLY_MS),
        ("long", "local-timestamp-nanos", EARLY_MS * 10**6, EARLY_MS),
    ],
)
def test_avros_time_is_read_in_its_unit(serialize, lookup, kind, logical_type, value, time):
    schema = record_of("R", x="int", at=["null", {"type": kind, "logicalType": logical_type}])
    values = [serialize(schema, {"x": 1, "at": one}) for one in (value, None)]
    assert decoded(values, lookup, time_field="AT").times.tolist() == [time, -1]


def test_only_the_named_time_changes_wherever_its_type_was_defined(registry, lookup):
    stop = {
        "type": "record",
        "name": "Stop",
        "fields": [{"name": "day", "type": "int", "logicalType": "date"}],
    }
    write = registry.encoder(record_of("Trip", features=record_of("F", start=stop, end="Stop")))
    value = write({"features": {"start": {"day": 7}, "end": {"day": 19_753}}})
    batch = decoded([value], lookup, time_field="end.day")
    assert (batch.times.tolist(), batch.features_at(0)) == ([DAY_MS], {"start.day": 7})


def wrapped(name, value):
    fields = [{"field": "x", "type": "int32"}, {"field": "at", "type": "int64", "name": name}]
    return {"schema": {"type": "struct", "fields": fields}, "payload": {"x": 1, "at": value}}


def test_connects_schema_says_what_a_time_counts():
    values = [
        wrapped("io.debezium.time.Date", 19_753),
        wrapped("org.apache.kafka.connect.data.Timestamp", EARLY_MS),
        wrapped("io.debezium.time.Date", "2024-01-31"),
        wrapped(["no name"], DAY_MS),
        wrapped("io.debezium.time.MicroTimestamp", 9_223_372_036_825_200_000),  # PostgreSQL's infinity
        wrapped("org.apache.kafka.connect.data.Time", 3_600_000),
    ]
    batch = decoded(values, time_field="at")
    assert batch.times[:4].tolist() == [DAY_MS, EARLY_MS, DAY_MS, DAY_MS]
    assert {row: "'at'" in cause for row, cause in batch.faults.items()} == {4: True, 5: True}


def test_a_json_schema_from_connect_says_so_too(registry, lookup):
    """The schema is written by hand, in the form of Confluent's JsonSchemaConverter."""
    price = {"type": "number", "title": "org.apache.kafka.connect.data.Decimal"}
    price |= {"connect.type": "bytes", "connect.parameters": {"scale": "2"}}
    day = {"oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.Date"}]}
    number = registry.register(
        {"type": "object", "properties": {"price": price, "day": day}}, schemaType="JSON"
    )
    batch = decoded(
        [b"\0" + number.to_bytes(4) + b'{"price": "+x4=", "day": 19753}'], lookup, time_field="day"
    )
    assert (batch.times.tolist(), batch.features_at(0)) == ([DAY_MS], {"price": -12.5})


@pytest.mark.parametrize(
    "kind",
    [
        {"type": "bytes", "precision": 19},
        {"type": "bytes", "precision": 38, "scale": 10},
        {"type": "fixed", "name": "Id", "size": 16, "precision": 38, "scale": 0},
    ],
)
def test_decimal_ids_keep_every_digit(serialize, lookup, kind):
    schema, ids = record_of("R", id=kind | {"logicalType": "decimal"}, x="int"), range(10**18, 10**18 + 5)
    driver = Driver(lookup=lookup).send([serialize(schema, {"id": Decimal(n), "x": 1}) for n in ids])
    driver.send([{"id": n, "label": n % 2} for n in ids])
    assert ([one["id"] for one in driver.predictions], driver.labels["matched"]) == ([*ids], 5)


def test_avros_big_decimal_has_its_scale_with_it(registry, lookup):
    write = registry.encoder(record_of("R", price={"type": "bytes", "logicalType": "big-decimal"}))
    assert decoded([write({"price": b"\4\xfb\x1e\4"})], lookup).features_at(0) == {"price": -12.5}
