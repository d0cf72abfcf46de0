"""Decimals as Kafka Connect's own JsonConverter writes them."""

import json
import subprocess

import pytest

from awoe.core.config.options import Options
from awoe.core.formats.schemas import Schemas
from awoe.pipeline.partition.inputs import Decoder, Inputs
from tests.support.broker import QUICK_JVM, VERSION
from tests.support.maven import maven_jars
from tests.support.needs import need_java
from tests.support.processes import ROOT

DECIMALS = ["68.05", "-12.50", "0.00", "1.27", "1.28", "-1.28", "-1.29", "327.68", "0.000000001", "1.2E+5"]
DECIMALS += ["42", "-1", "9007199254740993", "12345678901234567890123456789.123456789"]


@pytest.fixture(scope="module")
def converted():
    need_java("Connect's JsonConverter")
    jars = maven_jars(ROOT / "tests/support/connect.xml", f"-Dkafka.version={VERSION}")
    command = ["java", *QUICK_JVM, "-cp", f"{jars}/*", ROOT / "tests/support/Convert.java", *DECIMALS]
    lines, count = subprocess.run(command, capture_output=True, check=True).stdout.splitlines(), len(DECIMALS)
    return {"base64": lines[:count], "numeric": lines[count:-count], "no schema": lines[-count:]}


def decoded(values, envelope):
    decoder, places = Decoder(Options.of({"envelope": envelope}), Schemas(None)), range(len(values))
    (batch,) = decoder.records(Inputs(values, [None] * len(values), places, places))
    return list(batch.features()), decoder.warnings.take()


@pytest.mark.parametrize("setting", ["base64", "numeric"])
@pytest.mark.parametrize(("envelope", "prefix"), [("auto", ""), ("debezium", ""), ("connect", "after.")])
def test_a_decimal_is_the_number_that_json_would_give(converted, setting, envelope, prefix):
    records, _ = decoded(converted[setting], envelope)
    for name in ("amount", "variable", "list.0", "map.k", "pairs.0.1"):
        assert [record[prefix + name] for record in records] == list(map(json.loads, DECIMALS))


def test_without_its_schema_a_decimal_gets_a_warning_unless_it_has_its_scale_with_it(converted):
    records, warnings = decoded(converted["no schema"], "debezium")
    assert [record["variable"] for record in records] == list(map(json.loads, DECIMALS))
    assert any("'amount'" in one and "decimal.format=NUMERIC" in one for one in warnings)
    assert decoded(converted["base64"], "debezium")[1] == []
