"""Changes in Debezium's own types, through ExtractNewRecordState, JsonConverter and Apicurio's AvroData."""

import json
import subprocess
from base64 import b64decode
from collections import defaultdict
from datetime import datetime

import pytest

from awoe.pipeline.kafka.registry import registry_lookup
from tests.pipeline.partition.decoding import decoded
from tests.support.broker import QUICK_JVM, VERSION
from tests.support.maven import maven_jars
from tests.support.needs import need_java
from tests.support.processes import ROOT
from tests.support.records import Driver
from tests.support.registry import Registry

pytestmark = pytest.mark.slow

FIRST_ID = 9_000_000_000_000_000_001
TIMES = {
    **dict.fromkeys(["date", "iso_date", "connect_date"], "2024-01-31T00:00Z"),
    **dict.fromkeys(["millis", "micros", "nanos", "zoned", "iso", "connect"], "2024-01-31T06:30:15.250Z"),
    "year": "2024-01-01T00:00Z",
}


@pytest.fixture(scope="module")
def registry():
    with Registry() as fake:
        yield fake


@pytest.fixture(scope="module")
def changes(registry):
    """The values, by transform and converter."""
    need_java("Debezium")
    jars = maven_jars(ROOT / "tests/support/debezium.xml", f"-Dkafka.version={VERSION}")
    command = ["java", *QUICK_JVM, "-cp", f"{jars}/*", ROOT / "tests/support/Changes.java"]
    values, prefixes = defaultdict(list), {"": b""}
    for line in subprocess.check_output(command, text=True).splitlines():
        transform, converter, schema, value = line.split("\t")
        if schema not in prefixes:
            prefixes[schema] = b"\0" + registry.register(json.loads(schema)).to_bytes(4)
        values[transform, converter].append(prefixes[schema] + b64decode(value) or None)
    return values


@pytest.mark.parametrize("converter", ["json", "bare json", "avro"])
@pytest.mark.parametrize("transform", ["none", "op", "all"])
def test_a_row_is_predicted_once_and_learnt_once(changes, registry, transform, converter):
    driver = Driver(lookup=registry_lookup(registry.url)).send(changes[transform, converter])
    assert [one["id"] for one in driver.predictions] == [FIRST_ID + n for n in range(20)]
    assert (driver.labels["matched"], driver.partition.labels_seen, driver.causes) == (20, 20, [])
    assert set(driver.model.feature_names) == {"amount", "time_of_day", *TIMES}
    assert not any("__op" in warning for warning in driver.warnings)


@pytest.mark.parametrize(("transform", "converter"), [("default", "json"), ("deleted", "bare json")])
def test_rows_without_their_op_get_a_warning_and_no_deleted_one_is_a_record(changes, transform, converter):
    driver = Driver().send(changes[transform, converter])
    assert (len(driver.values), driver.labels["matched"], driver.counts["tombstones"]) == (40, 20, 20)
    assert sum("add.fields=op" in warning for warning in driver.warnings) == 1


@pytest.mark.parametrize("converter", ["json", "avro"])
@pytest.mark.parametrize("transform", ["none", "default", "all"])
def test_every_type_of_time_and_decimal_is_read(changes, registry, transform, converter):
    first, lookup = changes[transform, converter][:1], registry_lookup(registry.url)
    for name, text in TIMES.items():
        batch = decoded(first, lookup, time_field=name)
        assert batch.times.tolist() == [datetime.fromisoformat(text).timestamp() * 1_000], name
        assert (batch.ids, batch.features_at(0)["amount"]) == ([FIRST_ID], 10.25)
    assert "'time_of_day'" in decoded(first, lookup, time_field="time_of_day").faults[0]


def test_the_time_of_a_change_may_date_its_row(changes):
    batch = decoded(changes["all", "bare json"][:1], time_field="__source_ts_ms")
    assert batch.times.tolist() == [1_706_682_615_250]
