"""Protobuf and JSON Schema: against Apicurio, and a fake for GUIDs and invalid schemas."""

import base64
import json
import random
import uuid
from contextlib import closing

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

from awoe.core.formats.roles import Roles
from awoe.core.formats.schemas import Schemas, guid_in
from awoe.pipeline.kafka.descriptors import compile_descriptors
from awoe.pipeline.kafka.registry import registry_lookup
from tests.pipeline.partition.test_avro import record_of
from tests.pipeline.worker.rig import START_MS, Rig, Sent
from tests.support.processes import unique_name
from tests.support.records import Driver, Message
from tests.support.registry import Registry

PROTO3 = 'syntax = "proto3";\n'
SALE = """package shop;
message Other { string x = 1; }
message Sale {
  message Features { double amount = 1; int64 items = 2; bool member = 3; Channel channel = 4; }
  enum Channel { WEB = 0; APP = 1; }
  string id = 1; Features features = 2; optional string label = 3;
}"""
AVRO_FEATURES = record_of("Features", amount="double", items="long", member="boolean", channel="string")
AVRO_SALE = record_of("Sale", id="string", features=["null", AVRO_FEATURES], label=["null", "string"])
JSON_SALE = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Sale", "type": "object"}


def classes_of(*files):
    """By full name, from pairs of a file's name and text."""
    return GetMessages(FileDescriptorSet.FromString(base64.b64decode(compile_descriptors(files))).file)


def register(apicurio, text, subject=None):
    """Returns the prefix of its values."""
    schema = Schema(text, "PROTOBUF")
    return b"\0" + apicurio.client.register_schema(subject or unique_name(), schema).to_bytes(4)


def sales(count):
    """Many of the values are Protobuf's defaults, and every fifth label comes late."""
    rng = random.Random(1)
    for n in range(count):
        features = {"amount": rng.choice([0.0, rng.random()]), "items": rng.randrange(3)}
        features |= {"member": rng.random() < 0.5, "channel": rng.choice(["WEB", "APP"])}
        label = "high" if features["amount"] > 0.3 or features["channel"] == "APP" else "low"
        yield {"id": str(n), "features": features, "label": label if n % 5 else None}
        yield from [] if n % 5 else [{"id": str(n), "features": None, "label": label}]


@pytest.fixture(scope="module")
def sale():
    return classes_of(("sale.proto", PROTO3 + SALE))["shop.Sale"]


@pytest.fixture(scope="module")
def encoders(apicurio, sale):
    def by(serializer):
        context = SerializationContext(unique_name(), MessageField.VALUE)
        return lambda document: serializer(document, context)

    protobuf, prefix = by(ProtobufSerializer(sale, apicurio.client)), register(apicurio, PROTO3 + SALE)
    return {
        "json": lambda document: json.dumps(document).encode(),
        "avro": by(AvroSerializer(apicurio.client, json.dumps(AVRO_SALE))),
        "json schema": by(JSONSerializer(json.dumps(JSON_SALE), apicurio.client)),
        "protobuf": lambda document: protobuf(sale(**document)),
        "protobuf as text": lambda document: prefix + b"\2\2" + sale(**document).SerializeToString(),
    }


@pytest.fixture
def driver(apicurio):
    return Driver(lookup=registry_lookup(apicurio.url))


@pytest.mark.parametrize("form", ["avro", "json schema", "protobuf", "protobuf as text"])
def test_every_format_predicts_as_json_does_also_after_a_restart_without_the_registry(driver, encoders, form):
    values = list(map(encoders[form], sales(500)))
    assert driver.send(values[:300], 100).partition.needs_snapshot
    driver._lookup = None
    driver.restart().send(values[300:])
    assert (driver.values, driver.labels["matched"]) == (Driver().send(sales(500)).values, 100)


def test_a_worker_takes_them_all_on_one_topic(apicurio, encoders, bootstrap_servers, tmp_path):
    pairs = zip([*encoders.values()] * 120, sales(500), strict=True)
    with closing(Rig(bootstrap_servers, tmp_path)) as rig:
        rig.send([Sent(0, b"k", encode(document), START_MS) for encode, document in pairs])
        assert rig.work("--schema-registry-url", apicurio.url) == 0
        rig.sent = [Sent(0, b"k", encoders["json"](document), START_MS) for document in sales(500)]
        assert len(rig.assert_unbroken()["predictions", b"k"]) == 500


def test_references_and_well_known_types(apicurio):
    card = PROTO3 + "package bank; message Card { bytes hash = 1; repeated sint32 recent = 2; }"
    text = (
        PROTO3
        + """import "bank/card.proto"; import "confluent/type/decimal.proto";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    import "google/protobuf/struct.proto"; import "google/type/date.proto";
    message Payment {
      map<int32, bank.Card> cards = 1; google.protobuf.Timestamp at = 2; confluent.type.Decimal price = 3;
      google.protobuf.DoubleValue tip = 4; google.protobuf.DoubleValue fee = 5; google.type.Date day = 6;
      oneof payer { string person = 7; uint64 firm = 8; } google.protobuf.Struct more = 9;
    }"""
    )
    payment = classes_of(("bank/card.proto", card), ("payment.proto", text))["Payment"](
        cards={7: {"hash": b"\xff\0", "recent": [0, -2]}},
        at={"seconds": 5, "nanos": 250_000_000},
        price={"value": b"\xfb\x1e", "scale": 2},
        tip={"value": 0},
        day={"year": 2024},
        firm=2**63,
    )
    payment.more.update({"note": ["x"]})
    register(apicurio, card, "card")
    references = [SchemaReference("bank/card.proto", "card", 1)]
    schema_id = apicurio.client.register_schema(unique_name(), Schema(text, "PROTOBUF", references))
    value = b"\0" + schema_id.to_bytes(4) + b"\0" + payment.SerializeToString()
    assert Schemas(registry_lookup(apicurio.url)).decode_prefixed(value, set(), Roles()) == {
        "cards": {"7": {"hash": "/wA=", "recent": [0, -2]}},
        "at": 5_250,
        "price": -12.5,
        "tip": 0,
        "fee": None,
        "day": {"year": 2024, "month": 0, "day": 0},
        "person": None,
        "firm": 2**63,
        "more": {"note": ["x"]},
    }


def test_no_mangled_message_stops_a_partition(driver, encoders):
    value, rng = encoders["protobuf"](list(sales(2))[-1]), random.Random(3)
    places = [rng.randrange(5, len(value)) for _ in range(3_000)]
    driver.send([value[:at] + rng.randbytes(rng.choice([0, 1, 1, 9])) + value[at + 1 :] for at in places])
    assert driver.values and any("does not match Protobuf schema" in cause for cause in driver.causes)


@pytest.fixture
def fake():
    with Registry() as fake:
        yield fake


def registered(fake, text):
    schema_id = fake.register({}, schemaType="PROTOBUF")
    fake.entries[-1]["schema"] = PROTO3 + text
    return schema_id


def test_the_indexes_may_follow_a_guid_in_a_header(fake, sale):
    header = b"\1" + uuid.UUID(int=registered(fake, SALE)).bytes
    messages = [
        Message(b"\n\1a", guid=guid_in(header + b"\0")),
        Message(sale.Features(items=2).SerializeToString(), guid=guid_in(header + b"\4\2\0")),
    ]
    driver = Driver(lookup=registry_lookup(fake.url)).send(messages * 20)
    expected = [{"x": "a"}, {"amount": 0, "items": 2, "member": False, "channel": "WEB"}]
    assert (driver.values, fake.requests) == (Driver().send(expected * 20).values, 1)
    assert set(driver.model.feature_names) == {*expected[0], *expected[1]}


@pytest.mark.parametrize(
    ("text", "datums", "cause"),
    [
        ("message A { nonsense a = 1; }", [b"\0"], 'is not valid: line 2: "nonsense" is not defined'),
        ('import "absent.proto"; message A {}', [b"\0"], "is not valid: line 2: Import"),
        ("message A { int32 a = 1; }", [b"", b"\2\2", b"\2\1", b"\1", b"\xfe" * 99], "does not match"),
        (
            f"message A {{ repeated A a = 1; {''.join(f'bool b{n} = {n};' for n in range(2, 102))} }}",
            [b"\0" + b"\n\0" * 11_000],
            "more than 1,048,576 fields",
        ),
    ],
    ids=["invalid", "lacking an import", "wrong indexes", "swelling"],
)
def test_what_cannot_be_read_is_a_dead_letter(fake, text, datums, cause):
    prefix = b"\0" + registered(fake, text).to_bytes(4)
    causes = Driver(lookup=registry_lookup(fake.url)).send([prefix + one for one in datums]).causes
    assert [cause in one for one in causes] == [True] * len(datums), causes
