"""Types that heal, and labels as users spell them."""

import random

import pytest

from tests.support.harms import payments, scores
from tests.support.records import Driver, label_for, unlabelled

CLEAN = list(payments(3_000))


def accuracy(documents, **given):
    return scores(Driver(**given).send(documents).values, documents)[0]


def changed(name, change):
    return [one | {name: change(n, one[name])} for n, one in enumerate(CLEAN)]


MISLEADING = {
    "a mark first": changed("amount", lambda n, amount: amount if n else "N/A"),
    "empty text first": changed("amount", lambda n, amount: amount if n > 9 else ""),
    "a word first": changed("amount", lambda n, amount: amount if n else "pending"),
    "in quotes": changed("amount", lambda _, amount: str(amount)),
    "whole, in quotes": changed("amount", lambda _, amount: str(round(amount))),
    "a number first": changed("channel", lambda n, channel: channel if n else 0),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_type_heals_alike_through_restarts_and_in_any_batches(name):
    documents, broken = MISLEADING[name], Driver()
    driver = Driver().send(documents)
    assert scores(driver.values, CLEAN)[0] > accuracy(CLEAN) - 0.015
    assert (driver.counts["healed_fields"], driver.letters) == (1, [])
    for start, end in [(0, 1), (1, 6), (6, 15), (15, 500), (500, 3_000)]:
        broken.send(documents[start:end], 7).restart()
    assert broken.values == driver.values


def with_codes(codes):
    rng = random.Random(1)
    labels = {code: rng.choice(["ok", "fraud"]) for code in codes}
    drawn = rng.choices(codes, k=10_000)
    return [{"id": n, "area": code, "x": rng.random(), "label": labels[code]} for n, code in enumerate(drawn)]


@pytest.mark.parametrize("spelling", ["{:05}", "1{:04}", "A{}"])
def test_postcodes_stay_categories(spelling):
    documents = with_codes([spelling.format(37 * n) for n in range(200)])
    assert Driver().send(documents).values == Driver(category_field=["area"]).send(documents).values


def test_codes_that_look_like_amounts_become_categories_again():
    documents = with_codes([str(n) for n in range(1, 300)])
    guessed, told = (Driver(**given).send(documents) for given in ({}, {"category_field": ["area"]}))
    assert guessed.counts["healed_fields"] == 1
    assert scores(guessed.values[-5_000:], documents)[0] >= scores(told.values[-5_000:], documents)[0] - 0.01


def test_a_type_that_an_option_gave_never_heals():
    assert not Driver(category_field=["amount"]).send(MISLEADING["in quotes"]).counts["healed_fields"]
    assert not Driver(numeric_field=["channel"]).send(MISLEADING["a number first"]).counts["healed_fields"]


def test_a_mark_in_a_numeric_feature_is_null():
    marked, null = (
        Driver().send(changed("age", lambda n, age, gap=gap: age if n % 9 < 2 else gap))
        for gap in ("N/A", None)
    )
    assert (marked.values, marked.warnings) == (null.values, [])


def test_an_empty_label_is_none_however_it_comes():
    first = CLEAN[0]
    empty = [first | {"label": ""}, {"id": 0, "label": ""}, CLEAN[1] | {"label": "", "learn_only": True}]
    driver = Driver().send([*empty, label_for(first)])
    assert (driver.labels, driver.model.classes.texts) == ({"unknown": 1, "matched": 1}, (first["label"],))
    assert driver.causes == ["a `learn_only` record needs a label"]


def test_the_default_label_is_one_class_with_its_other_spellings():
    documents = [
        unlabelled(CLEAN[0]),
        CLEAN[1] | {"label": False},
        *(one | {"label": 1} for one in CLEAN[2:9]),
    ]
    driver = Driver(default_label="0", label_timeout="2").send(documents).restart()
    assert driver.model.classes.texts == ("0", "1")


@pytest.mark.parametrize("spell", [round, str])
def test_labels_that_are_quantities_get_a_warning(spell):
    driver = Driver().send([one | {"label": spell(one["amount"])} for one in CLEAN[:100]])
    assert ["--task regress" in warning for warning in driver.warnings] == [True]
