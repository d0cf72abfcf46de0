"""The refit's trees match naive code, and its fits are spread out, saved, and kept within memory."""

import copy
from itertools import combinations, pairwise
from threading import current_thread

import numpy as np
import pytest

from awoe.core.config.settings import Settings
from awoe.core.engine.pruning import pruned
from awoe.core.features.row import BOTH, PEEK
from awoe.core.learners.plus.refit.binning import choose_bins
from awoe.core.learners.plus.refit.booster import DRAFT, MOST_CAPACITY, OWN_FIELDS
from awoe.core.learners.plus.refit.grower import CATEGORY_PENALTY, LEAST_EVIDENCE, Grower
from awoe.core.learners.plus.refit.growing import Growing, grow_trees
from awoe.core.learners.plus.refit.schedule import LONG_FITS, due, spread
from awoe.core.learners.plus.refit.trees import CHILDREN, COLUMN, LEAF, SET
from tests.core.coded import Coded, numeric
from tests.core.rows import Engine
from tests.support.processes import wait_until

PLUS = Settings("awoe-plus")


def planted(count, classes=2, seed=0):
    """A set of shops and two numbers together decide. One number is often missing, and one is large."""
    rng = np.random.default_rng(seed)
    x, y, shop = rng.normal(size=count), rng.normal(size=count), rng.integers(6, size=count)
    labels = (((x > -0.5) & (y > -0.5)) + np.isin(shop, (1, 2, 4))) % classes
    labels = np.where(rng.random(count) < 0.1, rng.integers(classes, size=count), labels)
    gappy = np.where(rng.random(count) < 0.2 + 0.3 * (labels == 0), np.nan, rng.integers(5, size=count))
    return Coded(np.c_[x, y / 100 + 1_000, shop, gappy], labels, [0, 0, 6, 0], classes)


def booster_of(engine):
    return engine.learner.by_name["refit"].booster


def trained(stream, stop=None, **arguments):
    """Every view gets the full effort, whatever it earns."""
    engine = stream.engine(PLUS, **arguments)
    booster_of(engine)._efforts = lambda: [1, 1]
    engine.run(stream.rows(0, stop))
    return engine


def in_a_fit(stream, start):
    """Returns an engine that is early in a fit on the fields, and its number of records."""
    engine = trained(stream, start)
    booster = booster_of(engine)
    while not (
        booster.fit.rows and booster.view == OWN_FIELDS and booster.labels - booster.fitted_at[0] == 5
    ):
        engine.run(stream.rows(start, start := start + 1))
    return engine, start


def binned(values, edges, is_category):
    found = 1 + np.searchsorted(edges[2:], values, "right")
    return np.where(values == (edges[found] if is_category else values), found, 0)


def draft_of(booster):
    return booster.all_trees[booster.slots[DRAFT]]


def goes_second(node, bins):
    return np.unpackbits(node[SET:].view(np.uint8), bitorder="little")[bins[node[COLUMN]]] == 1


def leaves_of(nodes, bins):
    reached = np.zeros(bins.shape[1], int)
    for at, node in enumerate(nodes):  # A child comes after its parent.
        reached = np.where(reached == at, node[CHILDREN + goes_second(node, bins)], reached)
    return reached - LEAF


def grown(booster, count):
    """Returns a copy of the fit in progress with its first trees."""
    growing = Growing(booster.fit, draft_of(booster), booster._loss)
    growing.trees.planned = count
    growing.finish(Grower())
    return growing


def fit_of(fit):
    bins = fit.bins[: fit.columns * fit.rows].reshape(-1, fit.rows)
    return bins, fit.targets[: fit.rows], fit.weights[: fit.rows]


def naive_scores(trees, bins, count):
    scores = np.tile(trees.baseline[: trees.outputs], (bins.shape[1], 1))
    for nodes, values in zip(trees.nodes[:count], trees.values, strict=False):
        scores += values[leaves_of(nodes, bins), : trees.outputs]
    return scores


def test_each_split_is_the_best_of_any_leaf():
    booster = grown(booster_of(in_a_fit(planted(6_000), 4_000)[0]), 6)
    trees, grower, (bins, targets, weights) = booster.trees, booster.fit.grower, fit_of(booster.fit)
    chances = 1 / (1 + np.exp(-naive_scores(trees, bins, trees.count - 1)[:, 0]))
    gradients, hessians = weights * (targets - chances), weights * chances * (1 - chances)

    def gain(rows, side, column):
        penalty = booster.fit.penalty + CATEGORY_PENALTY * trees.is_category[column]
        parts = ((rows & side, penalty), (rows & ~side, penalty), (rows, booster.fit.penalty))
        one, other, whole = (gradients[part].sum() ** 2 / (hessians[part].sum() + l2) for part, l2 in parts)
        return one + other - whole

    def sides(rows, column):
        own, count = bins[column], trees.bins[column]
        if trees.is_category[column]:
            parts = {at: rows & (own == at) for at in range(1, count)}
            known = [
                at
                for at, part in parts.items()
                if hessians[part].sum() + abs(gradients[part].sum()) >= LEAST_EVIDENCE
            ]
            return [np.isin(own, one) for size in range(1, count) for one in combinations(known, size)]
        return [side for at in range(1, count) for side in (own >= at, (own <= at) & (own > 0))]

    nodes, rows_of = trees.nodes[trees.count - 1], {0: np.ones(len(targets), bool)}
    columns, count = grower.candidates["column"][: grower.count], 1 + nodes[:, SET:].any(axis=1).sum()
    assert count >= 10 and trees.is_category[nodes[: count - 1, COLUMN]].any()
    for at, node in enumerate(nodes[: count - 1]):
        best = max(
            gain(rows, side, one) for rows in rows_of.values() for one in columns for side in sides(rows, one)
        )
        side = goes_second(node, bins)
        rows = rows_of.pop(at)
        assert gain(rows, side, node[COLUMN]) == pytest.approx(best, rel=1e-4)
        rows_of |= {node[CHILDREN]: rows & ~side, node[CHILDREN + 1]: rows & side}


@pytest.mark.parametrize("classes", [2, 3])
def test_leaves_take_newton_steps_and_the_scores_are_those_of_the_trees(classes):
    booster = grown(booster_of(in_a_fit(planted(4_000, classes), 2_000)[0]), 6)
    trees, (bins, targets, weights) = booster.trees, fit_of(booster.fit)
    scores = booster.fit.scores[: len(targets) * trees.outputs].reshape(len(targets), -1)
    np.testing.assert_allclose(scores, naive_scores(trees, bins, trees.count), atol=1e-5)
    odds = np.exp(naive_scores(trees, bins, trees.count - 1))
    chances = odds / (odds.sum(axis=1, keepdims=True) + (classes == 2))
    truth = np.eye(classes)[targets.astype(int), -trees.outputs :]
    leaves = leaves_of(trees.nodes[trees.count - 1], bins)
    for leaf in set(leaves):
        gradients, hessians = (
            weights[leaves == leaf] @ np.stack([truth - chances, chances * (1 - chances)])[:, leaves == leaf]
        )
        steps = booster.fit.rate * gradients / (hessians + 2 * booster.fit.penalty / classes)
        np.testing.assert_allclose(trees.values[trees.count - 1, leaf, : trees.outputs], steps, atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_record_is_scored_as_a_row_of_the_window_would_be(classes):
    stream = planted(3_050, classes)
    engine = trained(stream, 3_000)
    refit, booster = engine.learner.by_name["refit"], booster_of(engine)
    trees, window = booster.all_trees[booster.slots[OWN_FIELDS]], booster.window
    blend = engine.learner.by_name["blend"]
    blend.weights[blend.names.index("trees on the fields")] = 1  # So the view does not rest.
    for at in range(3_000, 3_050):
        engine.run(stream.rows(at, at + 1, PEEK))
        values = window.values[trees.sources[: trees.columns], None]
        bins = [
            binned(one, trees.edges[at, : trees.bins[at]], trees.is_category[at])
            for at, one in enumerate(values)
        ]
        scores = np.append([0] * (classes == 2), naive_scores(trees, np.array(bins), trees.count))
        said = refit.expert_outputs.output_values[:classes, refit.place + OWN_FIELDS]
        np.testing.assert_allclose(said, scores - np.log(np.exp(scores).sum()), atol=1e-5)


def test_a_fit_bins_the_latest_rows_of_a_window_that_has_come_round():
    stream = planted(12_000)
    engine = trained(stream, 8_000, max_bytes=1 << 20)
    booster = booster_of(engine)
    booster.start_over()
    engine.make_room()
    window, trees, (bins, *_) = booster.window, draft_of(booster), fit_of(booster.fit)
    values = window.read(window.latest(booster.fit.rows), trees.sources[: trees.columns])
    assert window.head < booster.fit.rows
    for at, column in enumerate(values):
        assert (bins[at] == binned(column, trees.edges[at, : trees.bins[at]], trees.is_category[at])).all()


def test_trees_grow_larger_on_clean_labels_and_smaller_on_noisy_ones():
    rng = np.random.default_rng(0)
    values = rng.random((5_000, 3))
    clean, noisy = (values * 3).astype(int).sum(axis=1) % 2, rng.random(5_000) < 0.3 + 0.3 * values[:, 0]
    large, small = (booster_of(trained(numeric(values, one * 1))).capacities[0] for one in (clean, noisy))
    assert large == MOST_CAPACITY and small < 0


def test_the_few_telling_columns_of_a_wide_table_are_found_wherever_they_stand():
    values = np.random.default_rng(0).normal(size=(2_500, 200))
    stream = numeric(values, ((values[:, 150] > -0.5) & (abs(values[:, 199]) > 0.4)) * 1)
    predictions = stream.engine(PLUS).run(stream.rows()).predictions
    assert (predictions == stream.labels)[-500:].mean() > 0.97


def test_rare_values_and_common_categories_get_bins_of_their_own():
    rng = np.random.default_rng(0)
    flag, category = (
        np.arange(5_000) % 1_000 == 0,
        np.append(rng.integers(9, size=4_000), 100 + np.arange(1_000)),
    )
    values = np.array([flag, np.full(5_000, np.nan), category], np.float32)
    edges, bins = choose_bins(values, np.array([False, False, True]), np.zeros(5_000, np.float32))
    assert bins.tolist() == [3, 1, 10]
    assert (binned(values[0], edges[0, :3], False) == 1 + flag).all()
    assert (binned(values[2], edges[2, :10], True) == np.where(category < 9, 1 + category, 0)).all()


def test_edges_rise_through_numbers_of_either_sign_that_differ_in_any_bits():
    near_one = 1 + np.array([0, 1, 0x7FFF, 0x8000, 0xFFFF, 0x10000]) * 2.0**-23
    numbers = np.sort([*near_one, *-near_one, 0, 1e30, -1e30]).astype(np.float32)
    values = np.random.default_rng(0).choice([*numbers, np.nan, -np.nan], (1, 10_000)).astype(np.float32)
    edges, _ = choose_bins(values, np.array([False]), np.zeros(10_000, np.float32))
    assert edges[0, 1:].tolist() == numbers.tolist()


@pytest.mark.parametrize("threshold", [0.05, 1.0, 6.0])
def test_a_rules_threshold_is_an_edge_and_the_ends_have_finer_bins(threshold):
    values = np.random.default_rng(0).exponential(size=(1, 10_000)).astype(np.float32)
    targets, values[0, :500] = (values[0] > threshold).astype(np.float32), np.nan
    edges, bins = choose_bins(values, np.array([False]), targets)
    assert values[values > threshold].min() in edges[0]
    rows = np.bincount(binned(values[0], edges[0, : bins[0]], False))
    assert rows[-3:].max() < np.median(rows) / 4


def test_a_late_fit_or_a_little_less_effort_shifts_no_later_fit():
    for view in (0, 1):
        turns = [due(view, 1_000, 1.0)]
        while turns[-1] < 1_000_000:
            turns.append(due(view, turns[-1], 1.0))
        assert all(0 < later - at <= min(at // 4, 65_536) for at, later in pairwise(turns))
        assert all(due(view, at + 20, 0.9) == later for at, later in pairwise(turns))
        assert all(due(view, at, 0.1) in turns[place + 2 :] for place, at in enumerate(turns[:15]))


def test_the_window_keeps_the_latest_fields_exactly_within_its_share_of_memory():
    stream = planted(12_000)
    engine = trained(stream, max_bytes=1 << 20)
    window = booster_of(engine).window
    assert engine.model_bytes <= 1 << 20 and 1_000 < window.held * (2 * window.width + 8) / 200 < 1_050
    x, y = window.read(window.latest(50), np.flatnonzero(np.isin(window.sources[: window.columns], (0, 1))))
    rows = [np.flatnonzero(stream.values[:, 0].astype(np.float32) == one).item() for one in x]
    assert rows == sorted(rows) and rows[0] > 11_900
    assert (y == stream.values[rows, 1].astype(np.float32)).all()
    assert (window.targets[window.latest(50)] == stream.labels[rows]).all()


def test_a_long_fit_has_most_of_the_labels_until_the_other_views_turn_and_never_delays_it():
    turns = [[due(view, LONG_FITS, 1.0)] for view in range(2)]
    for view, own in enumerate(turns):
        while own[-1] < 1_000_000:
            own.append(due(view, own[-1], 1.0))
    for start, turn in pairwise(sorted(turns[0] + turns[1])):
        assert 0.8 * (turn - start) < spread(start, rows=1 << 30) <= turn - start


def test_a_fit_is_spread_over_labels_and_goes_on_alike_after_a_restore():
    stream = planted(4_000)
    engine, start = in_a_fit(stream, 2_000)
    booster, restored = booster_of(engine), Engine.restore(PLUS, engine.max_bytes, engine.export())
    booster_of(restored)._efforts = booster._efforts
    predicting, labels = booster.slots[OWN_FIELDS], booster.spread
    for stop, is_done in ((start + labels // 2, False), (start + labels, True), (None, None)):
        found, wanted = (one.run(stream.rows(start, stop)).probabilities for one in (restored, engine))
        np.testing.assert_array_equal(found, wanted)
        np.testing.assert_equal(restored.export(), engine.export())
        assert is_done in (None, booster.slots[OWN_FIELDS] != predicting)
        start = stop


@pytest.mark.parametrize("thread", ["done", "never runs", "has another model's fit"])
def test_what_the_second_thread_has_done_shows_in_no_prediction_and_no_export(thread, monkeypatch):
    stream = planted(2_600)
    engine, start = in_a_fit(stream, 2_000)
    saved, own = engine.export(), booster_of(engine)._growing
    wait_until(lambda: own.trees.count == own.trees.planned, "the thread to grow the trees")
    np.testing.assert_equal(engine.export(), saved)
    if thread == "has another model's fit":  # The model cache reuses objects in this way.
        booster_of(engine)._growing = booster_of(in_a_fit(planted(2_600, seed=1), 2_000)[0])._growing
    elif thread == "never runs":
        monkeypatch.setattr(Growing, "start", lambda _: None)
        booster_of(engine)._growing = None
    found = engine.run(stream.rows(start)).probabilities
    monkeypatch.setattr("awoe.core.learners.plus.refit.booster.LEAST_THREAD_ROWS", np.inf)
    np.testing.assert_array_equal(found, trained(stream, start).run(stream.rows(start)).probabilities)


def test_a_fit_that_fails_on_the_second_thread_is_grown_again_and_the_thread_goes_on(monkeypatch):
    stream, threads = planted(4_000), []
    engine, start = in_a_fit(stream, 2_000)
    twin, own = copy.deepcopy(engine), booster_of(engine)._growing
    wait_until(lambda: own.trees.count == own.trees.planned, "the thread to grow the trees")

    def fail_once(fit, trees, loss):
        grow_trees(fit, trees, loss)
        threads.append(current_thread().name)
        if len(threads) == 1:
            trees.count //= 2
            raise MemoryError

    monkeypatch.setattr("awoe.core.learners.plus.refit.growing.grow_trees", fail_once)
    own.trees.count = 0
    own.start()
    wait_until(lambda: threads, "the thread to fail")
    np.testing.assert_array_equal(*(one.run(stream.rows(start)).probabilities for one in (engine, twin)))
    threads[1:], own.trees.count = [], 0
    own.start()
    wait_until(lambda: "refit" in threads[1:], "the thread to grow another fit")


def test_a_question_gets_the_answer_that_the_record_would():
    stream = planted(1_500)
    engine = trained(stream, 1_000)
    for at in range(1_000, 1_500):
        asked, told = (engine.run(stream.rows(at, at + 1, mode)).probabilities for mode in (PEEK, BOTH))
        np.testing.assert_array_equal(asked, told)


@pytest.mark.parametrize("dropped", [0, 2])
def test_the_trees_keep_what_they_know_of_the_classes_that_stay(dropped):
    stream = planted(4_000, 3)
    engine, start = in_a_fit(stream, 2_500)
    blend = engine.learner.by_name["blend"]
    blend.weights[blend.names.index("trees on the fields")] = 1  # So the view does not rest.
    smaller, odds = copy.deepcopy(pruned(engine, [], [dropped])[0]), []
    smaller.__class__ = Engine
    for each, (one, other) in ((engine, np.delete(range(3), dropped)), (smaller, (0, 1))):
        each.run(stream.rows(start, start + 1, PEEK))
        refit = each.learner.by_name["refit"]
        said = refit.expert_outputs.output_values[:, refit.place + OWN_FIELDS]
        odds.append(said[one] - said[other])
    assert odds[1] == pytest.approx(odds[0], abs=1e-5) and abs(odds[0]) > 0.01
    before, after = booster_of(engine).window, booster_of(smaller).window
    assert after.held == np.count_nonzero(before.targets[: before.held] != dropped)


def test_the_trees_earn_weight_and_effort_only_where_they_help():
    def earned(stream):
        engine = stream.engine(PLUS)
        engine.run(stream.late_rows(300))
        weight = sum(weight for name, weight in engine.experts().items() if name.startswith("trees"))
        return weight, max(booster_of(engine)._efforts())

    stream = planted(20_000)
    weight, effort = earned(stream)
    assert weight > 0.5 and effort == 1
    linear = stream.values[:, 0] + np.random.default_rng(1).logistic(size=20_000) > 0
    weight, effort = earned(stream._replace(labels=linear * 1))
    assert weight < 0.3 and effort < 0.3


def test_a_pair_of_categories_is_learnt_where_neither_says_anything_alone():
    rng = np.random.default_rng(0)
    origin, destination = rng.integers(60, size=(2, 8_000))
    labels, accuracies = rng.integers(2, size=(60, 60))[origin, destination], []
    stream = Coded(np.c_[origin, destination] * 1.0, labels, [60, 60], 2)
    for muted in ((), ("trees",), ("trees", "pairs")):  # The trees can learn pairs too.
        engine = stream.engine(PLUS)
        blend = engine.learner.by_name["blend"]
        blend.is_muted[:] = [name.startswith(muted) for name in blend.names]
        blend.weights[blend.is_muted > 0] = 0
        accuracies.append((engine.run(stream.rows()).predictions == labels)[-4_000:].mean())
    assert accuracies[0] > 0.85 and accuracies[1] > accuracies[2] + 0.1
