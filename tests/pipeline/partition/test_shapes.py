"""Messages in the shapes that users' programs give them."""

import json
import random
from contextlib import closing
from math import inf, nan

import pytest

from awoe.core.config.options import Options
from awoe.core.formats.json import JsonDecoder
from awoe.core.formats.schemas import Schemas
from awoe.core.records.batch import RECORD
from awoe.pipeline.partition.inputs import Decoder, Inputs
from tests.pipeline.worker.rig import START_MS, Rig, Sent
from tests.support.records import Driver, Message, simple_records


def test_nan_and_infinity_are_null_but_not_inside_text():
    def documents(*gaps):
        for n, document in enumerate(simple_records(300)):
            document["features"] |= {"c": gaps[n % 3] if n % 7 else 1.5, 'NaN"\\': "-Infinity"}
            yield document | ({} if n % 10 else {"label": gaps[0]})

    driver = Driver().send(documents(nan, inf, -inf), 50)
    assert (driver.values, driver.letters) == (Driver().send(documents(None, None, None)).values, [])
    assert 'NaN"\\' in driver.model.feature_names


def rows(count):
    rng = random.Random(1)
    amounts = [round(rng.uniform(-5, 500), 2) for _ in range(count)]
    return [
        {"id": n, "amount": one, "label": "fraud" if one > 250 else "ok"} for n, one in enumerate(amounts)
    ]


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "pay"}, "op": op, "ts_ms": START_MS}


def wrapped(payload):
    return {
        "schema": {"type": "struct", "fields": [{"type": "double", "field": "amount"}]},
        "payload": payload,
    }


def changes(rows):
    """Each row is made, labelled, changed without a new label, and deleted. Half have no `before`."""
    for row in rows:
        new, has_before = row | {"label": None}, row["id"] % 2
        yield change("rc"[has_before], after=new)
        yield change("u", new if has_before else None, new | {"amount": 0})
        yield change("u", new if has_before else None, row)
        yield change("u", row if has_before else None, row | {"amount": 1})
        yield from (change("d", row), None, {"op": "t", "source": {}})


def late(rows):
    return [one for row in rows for one in (row | {"label": None}, {"id": row["id"], "label": row["label"]})]


def with_features(rows):
    return [row | {"features": ["contactless"]} for row in rows]


SHAPES = {  # messages, their options, and the plain messages that mean the same
    "nan": ([*rows(30), {"amount": nan}], {}, [*rows(30), {"amount": None}]),
    "own features": (
        with_features(rows(30)),
        {"features_field": ""},
        [row | {"features": {"features": ["contactless"]}} for row in rows(30)],
    ),
    "nested elsewhere": (
        [{"id": row["id"], "a": {"b": {"amount": row["amount"]}}, "label": row["label"]} for row in rows(30)],
        {"features_field": "a.b"},
        rows(30),
    ),
    "connect": ([*map(wrapped, rows(30)), wrapped(None)], {}, rows(30)),
    "debezium": (list(changes(rows(30))), {}, late(rows(30))),
    "both by sight": (list(map(wrapped, changes(rows(30)))), {}, late(rows(30))),
    "beside features": (with_features(rows(30)), {}, [row | {"0": "contactless"} for row in rows(30)]),
    "only features": (
        [row | {"features": {"amount": row["amount"]}, "amount": 0, "sent": 1} for row in rows(30)],
        {"features_field": "features"},
        rows(30),
    ),
    "a text called features": (
        [row | {"features": "pool"} for row in rows(30)],
        {},
        [
            {
                "id": row["id"],
                "label": row["label"],
                "features": {"amount": row["amount"], "features": "pool"},
            }
            for row in rows(30)
        ],
    ),
    "both": (list(map(wrapped, changes(rows(30)))), {"envelope": "debezium"}, late(rows(30))),
}


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]


def verdicts(predictions):
    return [[one[name] for name in ("id", "probabilities", "labels_seen")] for one in predictions]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_predicts_as_plain_messages_do_and_its_option_is_saved(shape):
    messages, options, plain = SHAPES[shape]
    driver = Driver(**options).send(messages[:10], 3).restart().send(messages[10:])
    assert (driver.verdicts, driver.causes, driver.warnings) == (Driver().send(plain).verdicts, [], [])
    assert driver.counts["scored"] == 30


@pytest.mark.parametrize("shape", SHAPES)
def test_a_file_of_that_shape_scores_as_a_plain_one(awoe, tmp_path, shape):
    def scores(messages, *options):
        (path := tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, messages)))
        result = json.loads(awoe("evaluate", path, "--json", *options).out)
        return [result[name] for name in ("records", "scored", "accuracy", "kappa")]

    messages, options, plain = SHAPES[shape]
    assert scores(messages, *flags(options)) == scores(plain)


def test_a_worker_takes_every_shape(bootstrap_servers, tmp_path):
    plain = with_features(rows(90))
    messages = [*changes(plain[:30]), *map(wrapped, changes(plain[30:60])), *map(wrapped, plain[60:])]
    values = [one and json.dumps(one).encode() for one in [*messages, {"amount": nan}]]
    expected = Driver(features_field="").send([*late(plain[:60]), *plain[60:], {"amount": None}])
    with closing(Rig(bootstrap_servers, tmp_path)) as rig:
        rig.send([Sent(0, b"k", value, START_MS) for value in values])
        assert rig.work("--features-field", "") == 0
        assert (verdicts(rig.predictions()), rig.read("dead-letters")) == (verdicts(expected.predictions), [])


@pytest.mark.parametrize(
    ("messages", "options", "warning"),
    [
        ([change("c", after={"a": "Gpk="})] * 9, {"envelope": "debezium"}, "decimal.handling.mode=double"),
        ([{"a": "AQ=="}] * 9, {}, "decimal.format=NUMERIC"),
        ([{"a": "shop", "op": "sale", "after": 1, "schema": 2, "payload": {}}], {}, None),
        ([{"features": [1], "sent": 5}], {"ignore_field": ["sent"]}, None),
    ],
)
def test_a_shape_without_its_option_gets_one_warning(messages, options, warning):
    warnings = Driver(**options).send(messages, 7).warnings
    assert [str(warning) in one for one in warnings] == [True] * bool(warning), warnings


@pytest.mark.parametrize(
    "record",
    [
        {"op": "c", "source": "web", "after": {"x": 1}},
        {"op": "d", "source": {"app": "web"}, "after": None},
        {"op": "u", "before": 3, "after": 4},
        {"op": "u", "before": {"x": 1}, "after": {"x": 2}, "user": "a"},
        {"op": "c", "source": {"connector": "usb"}, "volts": 5},
        {"op": "refund", "source": {"shop": 1}, "before": {"x": 1}, "after": {"x": 2}},
        {"op": ["c"], "source": {"shop": 1}},
        {"schema": "v2", "payload": {"x": 1}},
        {"schema": {"type": "order"}, "payload": {"x": 1}},
        {"schema": None, "payload": 512},
        wrapped({"x": 1}) | {"size": 3},
    ],
    ids=json.dumps,
)
def test_a_record_that_only_has_an_envelopes_names_is_a_record(record):
    inputs = Inputs([json.dumps(record).encode()] * 3, [None] * 3, range(3), range(3))
    by_sight, plain = (
        [
            (one.kinds.tolist(), repr(list(one.features())))
            for one in Decoder(options, Schemas(None)).records(inputs)
        ]
        for options in (Options(), Options.of({"envelope": "none"}))
    )
    assert by_sight == plain and by_sight[0][0] == [RECORD] * 3


def test_none_turns_the_unwrapping_off():
    driver = Driver(envelope="none").send([wrapped({"amount": 1})])
    assert "payload.amount" in driver.model.feature_names


def test_plain_documents_become_structs_and_envelopes_among_them_do_not():
    values = [json.dumps(one).encode() for one in [*rows(5), change("c", after={"a": 1}), wrapped({"a": 1})]]
    documents = JsonDecoder().decode(values, lambda row: json.loads(values[row]))
    assert [type(one) is dict for one in documents[1:]] == [False] * 4 + [True] * 2


def test_a_label_topic_may_hold_changes():
    driver = Driver(envelope="debezium", label_id_field="payment", label_value="fraud")
    reports = [change("d", {"payment": 0}), change("c", after={"payment": 1})]
    reports += [change("u", None, {"payment": 2}), change("u", None, {"payment": 3, "label": "ok"})]
    driver.send([row | {"label": None} for row in rows(4)])
    driver.send([Message(one, is_from_label_topic=True) for one in reports])
    assert (+driver.labels, driver.model.classes.texts) == ({"matched": 2}, ("fraud", "ok"))


def decimal(value, **schema):
    field = {"field": "a", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    return {"schema": {"fields": [field | schema]}, "payload": {"a": value}}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (change("c", after="{}"), "`after` is not an object"),
        (change(["c"], after={}), "none of Debezium's"),
        (change("u", after={"a": 1, "label": "x"}), "has no 'id': give --id-field"),
        (decimal("not base64"), "the decimal 'a'"),
        (decimal("AQ==", parameters=None), "the decimal 'a' has no scale"),
        (decimal("AQAB" * 9_000), "the decimal 'a'"),
        (wrapped(3), "not an object"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_a_broken_envelope_is_a_dead_letter(message, cause):
    assert [cause in one for one in Driver(envelope="debezium").send([message]).causes] == [True]
