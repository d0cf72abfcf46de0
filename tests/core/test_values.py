import numpy as np
import pytest

from awoe.core.records.batch import distinct_of
from awoe.core.records.numerals import read_numeral
from awoe.core.records.values import UNPARSED, number_of, plain_class, text_of

SPELLINGS = {
    1234.5: [
        *("1,234.50", "1.234,50", "1234,5", "1'234.50", "1\N{NARROW NO-BREAK SPACE}234,50 €", "$1,234.50"),
        *(
            " $ 1,234.50 ",
            "£1234.5",
            "R$ 1.234,50",
            "USD 1,234.50",
            "1234.50 CHF",
            "1 234,50 zł",
            "+US$1234.5",
        ),
    ],
    -5.25: ["-$5.25", "$-5.25", "($5.25)", "$(5.25)", "(5.25)", "5.25-", "\N{MINUS SIGN}5,25 €", "(5,25 €)"],
    0.135: ["13.5%", "13,5 %", "$.135", "0,135"],
    123456: ["₹1,23,456", "123,456", "123.456 €", "¥123,456", "123456円"],
    0: ["$ -", "0%"],
}


@pytest.mark.parametrize("number", SPELLINGS)
def test_a_number_as_people_write_it(number):
    assert {text: number_of(text) for text in SPELLINGS[number]} == dict.fromkeys(SPELLINGS[number], number)


def test_what_only_looks_like_an_amount_is_none():
    texts = [
        "$",
        "-",
        "$5%",
        "$5€",
        "(5",
        "--5",
        "-(5)",
        "5-10",
        "$5-$10",
        "$5k",
        "5,- €",
        "5+",
        "CAD3",
        "ABC 5",
    ]
    texts += ["1,2,3", "192.168.100.200", "2024-01-31", "12:30", "$" + "9" * 400]
    assert [text for text in texts if number_of(text) != UNPARSED] == []


def test_a_columns_mark_decides_what_a_lone_value_leaves_open():
    assert [read_numeral("1,234 €", mark) for mark in ".,"] == [1234, 1.234]


def test_spellings_of_a_class():
    assert {plain_class(text) for text in ("1", " +1", "1.", "1.000000e+00", "TRUE", "true ")} == {"1"}
    assert {plain_class(text) for text in ("0", "-0.0", "0E-10", "False")} == {"0"}
    distinct = ["1", "01", "1e0", "-1", "1.1", "1.10", "ok", "OK"]
    assert list(map(plain_class, distinct)) == distinct


@pytest.mark.parametrize("repeats", [1, 200, 40_000])
@pytest.mark.parametrize(
    "values", [[3, None, -1, 0], [1, True, 0, False], [5, 300], [None, ""], [1, "a"], [1, 1.5], [0, 1 << 70]]
)
def test_a_columns_distinct_values_come_in_their_order_whatever_its_length(values, repeats):
    distinct, places = distinct_of(values * repeats)
    assert [one if one is None else text_of(one) for one in distinct] == [
        one if one is None else text_of(one) for one in values
    ]
    assert places.dtype == np.int64
    assert places.tolist() == list(range(len(values))) * repeats
