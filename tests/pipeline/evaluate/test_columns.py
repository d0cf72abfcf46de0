import random

import pytest

from awoe.core.config.fields import Fields
from awoe.pipeline.evaluate.columns import class_warnings, column_warnings
from tests.support.records import batch_of

ID, TEXT = "looks like an id", "numbers as text"
COLUMNS = {
    "row": (lambda row: float(row), ID),
    "gappy": (lambda row: random.Random(row).random() if row else "N/A", None),
    "time": (lambda row: 1.7e9 + 60 * row, ID),
    "customerId": (lambda row: float(random.randrange(10**9)), ID),
    "token": (lambda row: f"t{row}", ID),
    "price": (lambda row: f"{random.random():.2f}", TEXT),
    "money": (lambda row: f"${9_000 * random.random():,.2f}", None),
    "area": (lambda row: f"{137 * random.randrange(100):05}", None),
    "cents": (lambda row: str(random.randrange(10 ** random.randrange(3, 7))), None),
    "stamp": (lambda row: f"2024-01-31T{row // 60:02}:{row % 60:02}", "--time-field"),
    "booked": (lambda row: f"2024-01-{1 + row // 20:02}", "--time-field"),
    "born": (lambda row: f"1990-01-{random.randrange(1, 29):02}", None),
    "day": (lambda row: float(random.randrange(30_000, 46_000)), "numbers for dates"),
    "opened": (lambda row: float(45_300 + random.randrange(30)), "numbers for dates"),
    "salary": (lambda row: float(random.randrange(30_000, 46_000, 100)), None),
    "remark": (lambda row: "checked" if row == 3 else None, "in only one"),
    "shop": (lambda row: "Jo's" if row else "Jo\u2019s", "may be meant as one"),
    "paid": (lambda row: float(random.randrange(10**9)), None),
    "noise": (lambda row: random.random(), None),
    "suit": (lambda row: random.choice("1234"), None),
    "constant": (lambda row: 1.0, None),
}


def records(name):
    random.seed(1)
    return batch_of([{name: COLUMNS[name][0](row)} for row in range(500)], [0] * 500)


@pytest.mark.parametrize("name", COLUMNS)
def test_only_suspect_columns_are_warned_of(name):
    warnings = list(column_warnings(records(name), Fields()))
    expected = COLUMNS[name][1]
    assert [expected in warning and repr(name) in warning for warning in warnings] == [True] * bool(expected)


def test_a_column_that_the_options_have_dealt_with_is_not():
    assert not list(column_warnings(records("token"), Fields(ignore_field=("token",))))
    assert not list(column_warnings(records("price"), Fields(numeric_field=("price",))))
    assert not list(column_warnings(records("money"), Fields(numeric_field=("money",))))
    assert not list(column_warnings(records("token"), Fields(entity_field=("token",))))


def test_classes_that_differ_only_in_spelling():
    (warning,) = class_warnings(["ok", "fraud", "OK."])
    assert "'ok' and 'OK.'" in warning


def test_a_class_that_may_mean_no_label():
    (warning,) = class_warnings(["ok", "NA"])
    assert "'NA' is a class" in warning


def test_only_the_first_records_of_a_long_batch_are_checked(monkeypatch):
    monkeypatch.setattr("awoe.pipeline.evaluate.columns.CHECKED_RECORDS", 50)
    assert "one of the first 50 records" in next(column_warnings(records("remark"), Fields()))
