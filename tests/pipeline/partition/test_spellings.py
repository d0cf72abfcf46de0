"""Values, labels and ids give the clean stream's predictions, however they are spelt."""

import pytest

from awoe import AWOE
from awoe.pipeline.state.model_file import read_model_file
from tests.support.harms import payments
from tests.support.records import Driver, label_for, unlabelled

CLEAN = [one | {"amount": round(30 * one["amount"], 2)} for one in payments(200)]


def changed(name, spell):
    return [one | {name: spell(one[name])} for one in CLEAN]


@pytest.mark.parametrize(
    ("spelling", "given"), [("${:,.2f}", {}), ("{:.2f} EUR", {}), ("{:,.2f}", {"numeric_field": ["amount"]})]
)
def test_money_is_a_number_from_its_first_value(spelling, given):
    driver = Driver(**given).send(changed("amount", spelling.format))
    assert (driver.values, driver.warnings) == (Driver().send(CLEAN).values, [])


def test_a_comma_that_may_be_a_decimal_mark_is_warned_of():
    (warning,) = Driver(numeric_field=["x"]).send([{"x": "1,234"}] * 2, 1).warnings
    assert "read as thousands" in warning


def test_numbers_too_long_for_a_float_are_codes_unless_they_are_strays():
    documents = [one | {"account": 10 ** (17 + n % 2) + n % 40} for n, one in enumerate(CLEAN)]
    assert Driver().send(documents).values == Driver(category_field=["account"]).send(documents).values
    assert Driver().send([CLEAN[0] | {"amount": 2**63 - 1}, *CLEAN]).counts["healed_fields"] == 1


def test_spaces_around_a_label_change_nothing():
    padded = [one | {"label": one["label"] + " " * (n % 3 == 0)} for n, one in enumerate(CLEAN)]
    assert Driver().send(padded).values == Driver().send(CLEAN).values


def test_a_mark_is_no_label_unless_it_is_declared():
    messages = [CLEAN[0] | {"label": "N/A"}, label_for(CLEAN[0])]
    driver = Driver().send(messages)
    assert (driver.labels, driver.model.classes.texts) == ({"matched": 1}, (CLEAN[0]["label"],))
    assert Driver(declared_classes=["N/A"]).send(messages).labels["inline"] == 1


def test_messages_go_on_matching_the_classes_that_python_was_given(tmp_path):
    model = AWOE()
    for label in (" ok", "ok", "N/A"):
        model.learn_one({"x": 1}, label)
    model.save(tmp_path / "model")
    driver = Driver(read_model_file(tmp_path / "model")).send([{"x": 1, "label": "N/A"}])
    assert (driver.model.classes.texts, driver.labels) == ((" ok", "N/A"), {"inline": 1})


@pytest.mark.parametrize(("waiting", "late"), [("{}", "{}.0"), ("{}.0", "{}"), ("{} ", "+{}")])
def test_a_label_finds_its_stored_record_under_another_spelling(waiting, late):
    driver = Driver().send(map(unlabelled, changed("id", waiting.format))).restart()
    assert driver.send(map(label_for, changed("id", late.format))).labels == {"matched": len(CLEAN)}
