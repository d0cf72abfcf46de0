"""What makes the comparisons fair: the same rows on both sides, and only the warm ones timed."""

import numpy as np
import pytest

from awoe.core.config.options import Options
from awoe.core.records.batch import LABEL, Batch, joined
from awoe.producers.feed import Reading
from awoe.producers.generators.cards import DAY_MS
from awoe.producers.late_labels import Labelling
from awoe.producers.open import open_feed
from benchmarks import moa
from benchmarks.streams import arff_file, between, rows_of
from benchmarks.tables.flights import write_flights
from benchmarks.tables.peers import windows
from benchmarks.tables.rows import of_cards, of_clicks, of_file
from benchmarks.tables.tuned import history
from tests.support.maven import has_java_and_maven
from tests.support.needs import lacking


def test_only_what_follows_the_first_half_of_moas_time_counts():
    chunk_seconds = [0.5, 0.1, 0.1, 0.1, 0.1, 0.1]
    assert moa.warm_half(chunk_seconds) == pytest.approx((1_000, 6_000, 1_000))


def test_rows_are_cut_across_batches():
    batches = [Batch(("x",), np.zeros((4, 1)), range(start, start + 4)) for start in (0, 4, 8)]
    assert [list(batch.labels) for batch in between(batches, 3, 9)] == [[3], [4, 5, 6, 7], [8]]


def test_categories_and_binary_columns_are_nominal_for_moa():
    batch = Batch(("size", "flag"), np.array([[2.5, 1], [1, 0]]), ["up", "down"], {"day": ["7", "1"]})
    with arff_file([batch]) as arff:
        header, rows = arff.read_text().split("@data\n")
    assert [line.split()[-1] for line in header.splitlines()[1:]] == ["numeric", *["{v0,v1}"] * 3]
    assert rows == "2.5,v1,v1,v1\n1,v0,v0,v0\n"


@pytest.mark.slow
def test_moa_reads_the_rows_in_their_order(data_dir):
    if not has_java_and_maven():
        lacking("MOA needs Java 17 and Maven")
    with arff_file(rows_of("electricity", 45_312)) as arff:
        assert moa.accuracy("functions.NoChange", arff) == pytest.approx(0.8533, abs=0.0001)


def test_the_peers_get_each_label_when_our_learners_do(tmp_path):
    with (path := tmp_path / "flights.csv").open("w", newline="") as file:
        write_flights(file, 3_000)
    reading = Reading(
        Options.of({"time_field": "time", "label_time_field": "label_time"}),
        label_time_field="label_time",
        keeps_order=True,
    )
    kinds = joined(list(Labelling().apply(open_feed(str(path), reading), seed=1))).all_kinds()
    assert of_file(path, "late").arrivals()[1].tolist() == np.cumsum(kinds == LABEL)[kinds != LABEL].tolist()


def test_hand_made_windows_see_no_later_payment_and_no_label_that_has_not_come():
    payments = of_cards(10)
    made, (customer, terminal, amount) = windows(payments), payments.features.to_numpy().T
    for row in range(len(payments) - 20, len(payments)):
        age, is_past = payments.times[row] - payments.times, np.arange(len(payments)) <= row
        own = is_past & (customer == customer[row]) & (age < 7 * DAY_MS)
        known = (terminal == terminal[row]) & (payments.label_times < payments.times[row])
        assert made["customer_mean_7"][row] == pytest.approx(amount[own].mean())
        assert made["terminal_count_30"][row] == known.sum()


def test_the_tuned_peers_history_has_only_the_labels_that_have_come():
    clicks = of_clicks(2, 0.05)
    made, apps = history(clicks), clicks.features["app"].to_numpy()
    for row in range(len(clicks) - 20, len(clicks)):
        known = np.flatnonzero(clicks.label_times < clicks.times[row])
        known = known[np.argsort(clicks.label_times[known], kind="stable")]
        share, own = (
            clicks.labels[known[-4_096:]].mean(),
            clicks.labels[known[apps[known] == apps[row]][-16:]],
        )
        assert made["share_4096"][row] == pytest.approx(share)
        assert made["app_16"][row] == pytest.approx((own.sum() + 5 * share) / (len(own) + 5))
