"""Field options in every command: their letter case, their warnings, and the names in a model file."""

import json
import random
import re

import pandas as pd
import pytest

from awoe import AWOE
from awoe.core.config.options import Options
from awoe.core.formats.documents import read_labels, read_records
from awoe.core.formats.envelopes import Unwrapper
from awoe.core.formats.json import JsonDecoder
from awoe.core.model.saved import starting_options
from awoe.core.records.batch import LABEL, RECORD
from awoe.core.records.values import is_missing
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.model_file import read_model_file
from tests.pipeline.evaluate.test_backtest import START, iso, write
from tests.pipeline.partition.test_shapes import change, wrapped
from tests.pipeline.samples import json_lines
from tests.pipeline.worker.rig import START_MS, Sent
from tests.support.records import Driver

TIMED = {"time_field": "at", "label_time_field": "known"}


def read(documents, **given):
    """Returns each document's features, label and id, which are the same alone, in a batch and as structs."""

    def rows(some):
        return [
            ({name: one for name, one in (features or {}).items() if not is_missing(one)}, label, id_)
            for batch in read_records(some, Options.of(given))
            for features, label, id_ in zip(batch.features(), batch.labels, batch.ids, strict=True)
        ]

    values = [json.dumps(one).encode() for one in documents * 2]
    structs = JsonDecoder().decode(values, lambda row: json.loads(values[row]))[len(documents) :]
    assert rows(documents) == rows(structs) == [row for one in documents for row in rows([one])]
    return rows(documents)


def flights(count):
    rng, rows = random.Random(1), []
    for n in range(count):
        wind = round(rng.random(), 3)
        times = {"Time": iso(START + 60 * n), "Known": iso(START + 60 * n + 90)}
        rows.append({"ID": f"f{n}", **times, "wind": wind, "late": "yes" if wind > 0.5 else "no"})
    return rows


def send(rig, documents, topic=None):
    rig.send([Sent(0, b"k", json.dumps(one).encode(), START_MS) for one in documents], topic)


def stored(rig):
    state = rig.stored()
    return Partition.restore(rig.topic, 0, state.parts(state.manifest()), {})


def test_each_record_decides_whether_another_letter_case_counts():
    records = [
        {"Email": "a", "email": "b", "x": 1},
        {"email": "b", "x": 2},
        {"features": {"EMAIL": "c", "x": 3}},
    ]
    assert [row[0] for row in read(records, ignore_field=["Email"])] == [
        {"email": "b", "x": 1},
        {"x": 2},
        {"x": 3},
    ]
    records = [{"x": 1, "X": 2, "y": 3}, {"X": 2, "y": 3}]
    assert [row[0] for row in read(records, feature_field=["x"])] == [{"x": 1}, {"X": 2}]
    records = [{"ID": 1, "y": "a", "Y": 0.5}, {"id": 2, "Y": "b", "x": 1}, {"y": None, "Y": 0.5}]
    assert read(records, label_field="y") == [
        ({"Y": 0.5}, "a", 1),
        ({"x": 1}, "b", 2),
        ({"Y": 0.5}, None, None),
    ]


def test_nested_names_match_in_any_letter_case():
    record = {"data": {"user": {"email": "a", "age": 3}, "at": 5}, "outcome": {"class": "ok"}}
    given = {"features_field": "Data", "label_field": "Outcome.Class", "time_field": "AT"}
    assert read([record], ignore_field=["User.Email"], **given) == [({"user.age": 3}, "ok", None)]


def test_a_field_that_an_option_spells_exactly_is_no_other_options():
    assert read([{"Y": 0.5}], label_field="y", numeric_field=["Y"]) == [({"Y": 0.5}, None, None)]


def test_types_and_entities_match_in_any_letter_case():
    given = {"category_field": ["Shop"], "numeric_field": ["Price"], "entity_field": ["Card"]}
    records = [{"shop": n % 3, "price": f"{n}", "card": n % 7, "label": n % 2} for n in range(200)]
    exact = Driver(**{option: [name.lower()] for option, (name,) in given.items()}).send(records)
    assert Driver(**given).send(records).verdicts == exact.verdicts != Driver().send(records).verdicts


def test_a_label_has_its_own_time_and_else_that_of_time_field():
    options = Options.of(TIMED)
    labels = [{"id": 1, "label": "a", "at": 1, "Known": 9}, {"id": 2, "label": "a", "at": 2}]
    others = [{"id": 3, "label": "a", "x": 1, "at": 3, "known": 8}, change("u", after=labels[0] | {"x": 1})]
    Unwrapper(options).unwrap(others, {})
    (batch,) = read_records(labels + others, options)
    assert (batch.times.tolist(), batch.kinds.tolist()) == (
        [9000, 2000, 3000, 9000],
        [LABEL, LABEL, RECORD, LABEL],
    )
    assert (batch.numeric_names, read_labels(labels, options).times.tolist()) == (("x",), [9000, 2000])


def test_the_cause_of_a_dead_letter_has_no_value_since_it_is_logged():
    (cause,) = Driver(time_field="at").send([{"at": "ann@example.com", "x": 1}]).causes
    assert "'at' is not a time" in cause and "ann@" not in cause


def test_evaluates_warnings_quote_no_cell(awoe, tmp_path):
    rows = [f"{n},{'Ann' if n % 2 else 'ann'},{n} kg,{n % 2}" for n in range(30)]
    (path := tmp_path / "in.csv").write_text(
        "\n".join(["Ann's file", "x,who,mass,label", *rows, "ann,ann,1 kg,1"])
    )
    warnings = awoe("evaluate", path, "--json").err.replace(str(path), "")
    assert all(part in warnings for part in ("above the table", "holds numbers", "units", "almost alike"))
    assert "ann" not in warnings.lower() and "kg" not in warnings


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_evaluate_takes_options_in_any_letter_case(awoe, tmp_path, suffix):
    path = write(tmp_path / f"in.{suffix}", [row | {"email": row["late"]} for row in flights(200)])
    exact = "--label-field late --time-field Time --label-time-field Known --id-field ID --ignore-field email"
    swapped = [one if one.startswith("--") else one.swapcase() for one in exact.split()]
    outputs = [awoe("evaluate", path, "--json", *options) for options in (exact.split(), swapped)]
    first, second = (json_lines(one)[0] | {"records_per_second": 0} for one in outputs)
    assert first == second and re.findall("features: (.*)", outputs[1].err) == ["wind"]
    assert "labels: 200 matched" in outputs[1].err


def test_python_takes_options_in_any_letter_case_and_warns_of_one_that_matches_nothing():
    records = [{"x": n, "email": f"{n}@example.com", "user": {"phone": "555"}, "at": n} for n in range(30)]
    given = {"ignore_field": ["Email", "User.Phone", "mail"], "time_field": "At"}
    one, many = AWOE(**given), AWOE(**given)
    with pytest.warns(UserWarning, match="matches no field") as caught:
        many.learn_many(pd.DataFrame(records), [1] * 30)
        for record in records:
            one.learn_one(record, 1)
    assert [str(warning.message).partition(" matches")[0] for warning in caught] == [
        "ignore_field 'mail'"
    ] * 2
    assert list(one._model.feature_names) == list(many._model.feature_names) == ["x"]


@pytest.mark.parametrize("given", [{}, {"time_field": "at"}])
def test_python_knows_envelopes_by_sight(given):
    plain, enveloped = AWOE(**given), AWOE(**given)
    for n in range(40):
        features = {"x": n % 2, "at": n}
        row = features | {"id": n, "label": n % 2}
        message = [wrapped(row), change("c", after=row), wrapped(change("u", after=row))][n % 3]
        assert enveloped.predict_proba_one(message) == plain.predict_proba_one(features)
        enveloped.learn_one(message, n % 2)
        plain.learn_one(features, n % 2)
    with pytest.raises(ValueError, match="holds no record"):
        enveloped.predict_one(change("d", row))


def test_a_worker_keeps_an_ignored_field_out_and_warns_of_a_name_that_matches_nothing(rig, awoe):
    records = [{"email": f"{n % 2}@example.com", "x": n % 7, "label": n % 2} for n in range(300)]
    send(
        rig,
        [*records[:100], *map(wrapped, records[100:200]), *(change("c", after=one) for one in records[200:])],
    )
    options = ("--ignore-field", "Email", "--ignore-field", "phone", "--explain", 3)
    log = awoe(*rig.arguments("--metrics-port", 0, "--exit-when-idle", 0, *options)).err
    assert "--ignore-field 'phone' matches no field" in log and "'Email'" not in log
    assert len(rig.predictions()) == 300 and "example.com" not in json.dumps(rig.predictions()) + log
    assert list(stored(rig).stream.model.feature_names) == ["x"]


@pytest.mark.parametrize("has_label_topic", [False, True])
def test_a_worker_times_labels_by_their_own_field(rig, has_label_topic):
    """Record n comes in second 10 n, and its label 25 seconds later."""
    records = [{"id": n, "at": START + 10 * n, "x": n % 2} for n in range(30)]
    labels = [{"id": n, "label": n % 2, "known": START + 10 * n + 25} for n in range(30)]
    if has_label_topic:
        rig.create(rig.label_topic)
        send(rig, records)
        send(rig, labels, rig.label_topic)
    else:
        send(rig, sorted(records + labels, key=lambda one: one.get("at") or one["known"]))
    assert rig.use(**TIMED).work(*("--label-topic", rig.label_topic) * has_label_topic) == 0
    assert [one["labels_seen"] for one in rig.predictions()] == [max(0, n - 2) for n in range(30)]
    assert list(stored(rig).stream.model.feature_names) == ["x"]


@pytest.mark.parametrize("sender", ["the user", "produce"])
def test_a_worker_knows_the_names_of_the_file_that_its_model_was_trained_on(rig, awoe, tmp_path, sender):
    path, model, rows = write(tmp_path / "flights.csv", flights(100)), tmp_path / "model", flights(100)
    times = ("--time-field", "time", "--label-time-field", "known")
    awoe("evaluate", path, *times, "--save", model)
    fields = read_model_file(model).options.fields
    assert (fields.label_field, fields.id_field, *fields.time_fields) == ("late", "ID", "Time", "Known")
    if sender == "produce":
        awoe("produce", path, *times, "--topic", rig.topic, *rig.broker)
    else:
        send(rig, rows[:50] + [row | {"late": None, "Known": None} for row in rows[50:]])
        send(rig, [{name: row[name] for name in ("ID", "late", "Known")} for row in rows[50:]])
    assert rig.work("--initial-model", model, "--start-from", "earliest") == 0
    assert [one["id"] for one in rig.predictions()] == [row["ID"] for row in rows]
    partition = stored(rig)
    assert (partition.labels_seen, list(partition.stream.model.feature_names)) == (200, ["wind"])


def trained_on(awoe, tmp_path, **columns):
    rows = [{"flight": n, "wind": n / 7, **columns, "late": n % 2} for n in range(20)]
    names = ("--id-field", "flight", "--label-field", "late")
    awoe("evaluate", write(tmp_path / "in.csv", rows), *names, "--save", tmp_path / "model")
    return read_model_file(tmp_path / "model")


def test_label_and_id_stand_in_for_the_names_of_a_models_table(awoe, tmp_path):
    options = starting_options({"ignore_field": ["note"], "label_value": "0"}, trained_on(awoe, tmp_path))
    messages = [
        {"id": 1, "wind": 2, "label": 1},
        {"flight": 2, "wind": 2, "Label": 1},
        {"flight": 3, "id": 9, "late": None, "label": 1},
        {"id": 4, "label": 1, "by": "clerk"},
    ]
    assert read(messages, **options.flat()) == [
        ({"wind": 2}, 1, 1),
        ({"wind": 2}, 1, 2),
        ({"id": 9, "label": 1}, None, 3),
        ({"by": "clerk"}, 1, 4),
    ]
    labels = read_labels([{"id": 1, "label": 1}, *messages[1:], {"id": 5}], options)
    assert (labels.ids, labels.labels, labels.faults) == ([1, 2, 3, 4, 5], [1, 1, 0, 1, 0], {})
    updates = [change("u", after=messages[0])]
    Unwrapper(options).unwrap(updates, {})
    assert updates == [{"flight": 1, "late": 1}]


@pytest.mark.parametrize(
    ("columns", "given"),
    [({"label": "sale"}, {}), ({}, {"label_field": "late"}), ({}, {"category_field": ["label"]}), (None, {})],
    ids=["the table has it", "the worker is given the name", "an option names it", "no table"],
)
def test_an_unrelated_field_called_label_is_no_label(awoe, tmp_path, columns, given):
    named = Options.of({"label_field": "late", "id_field": "flight"})
    options = named if columns is None else starting_options(given, trained_on(awoe, tmp_path, **columns))
    record = {"flight": 1, "label": "sale"}
    assert read([record, record | {"late": 1}], **options.flat()) == [
        ({"label": "sale"}, None, 1),
        ({"label": "sale"}, 1, 1),
    ]
    labels = read_labels([record, {"id": 2, "label": 0}], options.updated({"label_value": "1"}, fixed=()))
    assert (labels.ids, labels.labels) == ([1, 2], [1, 0])


def test_a_workers_log_quotes_nothing_from_a_dead_letter(rig, awoe):
    send(rig, [{"to.ann@example": 1, "to": {"ann@example": 2}}])
    log = awoe(*rig.arguments("--metrics-port", 0, "--exit-when-idle", 0)).err
    assert "two fields are both named (hidden)" in log and "ann@" not in log
    assert b"ann@example" in dict(rig.read("dead-letters")[0].headers())["awoe.error"]


def test_a_feature_that_differs_from_a_files_label_only_in_letter_case_stays_a_feature(awoe, tmp_path):
    path = write(tmp_path / "in.csv", [{"X": n, "Y": n / 7, "y": n % 2} for n in range(20)])
    awoe("evaluate", path, "--save", tmp_path / "model")
    given = read_model_file(tmp_path / "model").options.flat()
    assert read([{"X": 1, "Y": 0.5}, {"features": {"Y": 0.5, "y": 1}}], **given) == [
        ({"X": 1, "Y": 0.5}, None, None),
        ({"Y": 0.5}, None, None),
    ]
