"""`awoe-plus` on tables of mixed fields, with labels as late as they really come."""

import numpy as np
import pytest

from awoe.core.config.settings import Settings
from awoe.core.features.row import PEEK, PREDICT
from awoe.core.learners.plus import registry
from awoe.core.stream import stored_waiting
from tests.core import tables
from tests.core.coded import MAX_BYTES, mixed, numeric
from tests.core.tables import CARD_ENTITIES, Table, chances, plus_stream, roc_auc

slow = pytest.mark.slow


def uncapped_bytes(stream):
    """The refit's window and the pairs' table are left out, since each grows to a cap of its own."""
    arrays = stream.model.engine.export()
    capped = (
        one for name, one in arrays.items() if name.startswith(("experts.refit.window", "experts.pairs"))
    )
    return stream.model.size - sum(one.nbytes for one in capped)


def shopping(count, seed=0):
    """The table, and each record's true chance. Of 500 shops each has its own risk; labels overtake."""
    rng = np.random.default_rng(seed)
    shop, x, y = rng.integers(500, size=count), *rng.normal(size=(2, count))
    chance = 1 / (1 + np.exp(1.5 - rng.normal(size=500)[shop] - 2 * (x * y > 0.3)))
    texts = {
        "shop": [f"s{each}" for each in shop],
        "card": [f"c{each}" for each in rng.integers(300, size=count)],
    }
    times = 60_000 * np.arange(count)
    delays = 60_000 * rng.integers(200, size=count)
    return Table({"x": x, "y": y}, texts, rng.random(count) < chance, times, times + delays), chance


def predicted(table, size=10_000, **options):
    return chances(plus_stream(**options), table.batches(size))


def last_80(table, scores):
    start = len(scores) // 5
    return table.labels[start:], scores[start:]


def test_it_learns_many_categories_and_a_product_and_is_calibrated():
    table, truth = shopping(30_000)
    labels, scores = last_80(table, predicted(table))
    assert roc_auc(labels, scores) > roc_auc(*last_80(table, truth)) - 0.05
    assert tables.calibration_error(labels, scores) < 0.03


def test_later_labels_change_no_earlier_prediction():
    table, _ = shopping(4_000)
    changed = table._replace(labels=table.labels ^ (table.label_times >= table.times[3_000]))
    one, other = (predicted(each, entity_field=["card"]) for each in (table, changed))
    assert (one[:3_001] == other[:3_001]).all() and (one[3_010:] != other[3_010:]).all()


def test_shuffled_labels_are_not_predicted():
    table, _ = shopping(20_000)
    table = table._replace(labels=np.random.default_rng(1).permutation(table.labels))
    assert roc_auc(table.labels, predicted(table, entity_field=["card"])) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("limits", [{"entities": 100}, pytest.param({"model_bytes": 300_000}, marks=slow)])
def test_batches_and_restoring_change_nothing(limits):
    table, options = shopping(3_000)[0], {"entity_field": ["card"], **limits}
    whole, pieces, found = plus_stream(**options), plus_stream(**options), []
    expected = chances(whole, table.batches())
    for batch in table.batches(701):
        waiting = stored_waiting.export_all(pieces.waiting, {pieces.model.codebook.address: pieces.model})
        pieces = plus_stream(pieces.saved(), **options)
        stored_waiting.restore(pieces.waiting, waiting, (), pieces.models, keeps_time=True)
        found.append(chances(pieces, [batch]))
    np.testing.assert_array_equal(np.concatenate(found), expected)
    np.testing.assert_equal(pieces.model.export(), whole.model.export())
    assert whole.model.size <= whole.options.limits.model_bytes


@slow
def test_an_id_and_a_timestamp_cost_little_memory_and_no_accuracy():
    table, _ = shopping(20_000)
    stamps = np.datetime_as_string((table.times // 1000).astype("datetime64[s]")).tolist()
    noisy = table._replace(texts=table.texts | {"order": [f"o{at}" for at in range(20_000)], "at": stamps})
    streams = plus_stream(), plus_stream()
    plain, with_ids = (
        roc_auc(*last_80(table, chances(stream, each.batches())))
        for stream, each in zip(streams, (table, noisy), strict=True)
    )
    assert with_ids > plain - 0.005
    assert uncapped_bytes(streams[1]) < uncapped_bytes(streams[0]) + (4 << 20) and not streams[1].warned


@pytest.mark.parametrize("is_flipped", [False, True])
def test_a_strong_score_is_not_spoilt(is_flipped):
    table, truth = shopping(15_000)
    table = table._replace(numbers=table.numbers | {"score": 1 - truth if is_flipped else truth})
    assert roc_auc(*last_80(table, predicted(table))) > roc_auc(*last_80(table, truth)) - 0.002


def test_no_probability_is_0_or_1():
    values = np.random.default_rng(0).normal(size=(20_000, 1))
    stream = numeric(values + 50 * np.sign(values), (values[:, 0] > 0) * 1)
    probabilities = stream.engine(Settings("awoe-plus")).run(stream.rows()).probabilities[1:]
    assert 9e-7 < probabilities.min() < 1e-3


def test_a_category_decides_among_many_classes():
    rng = np.random.default_rng(0)
    codes = rng.integers(200, size=12_000)
    stream = numeric(codes[:, None], codes % 40)._replace(categories=[200])
    predictions = stream.engine(Settings("awoe-plus")).run(stream.late_rows(50)).predictions
    assert (predictions[predictions >= 0][-2_000:] == stream.labels[-2_000:]).mean() > 0.95


@pytest.mark.parametrize(("features", "classes"), [(2_000, 2), (10, 256)])
def test_wide_models_stay_within_their_memory_and_note_little(features, classes):
    rng = np.random.default_rng(0)
    stream = numeric(rng.normal(size=(600, features)), np.arange(600) % classes)
    engine = stream.engine(Settings("awoe-plus"))
    engine.run(stream.late_rows(10))
    before = engine.export()
    engine.run(stream.rows(0, 10, PEEK))
    np.testing.assert_equal(engine.export(), before)
    # The stack's outputs wait with only a sample of the records, which the next test bounds.
    sampled = engine.learner.by_name["stack.awaited"].lengths(engine.row.schema())["cached_features"]
    assert engine.model_bytes <= MAX_BYTES and engine._storage.lengths()["cached_features"] - sampled < 128


def test_the_stacks_outputs_wait_with_a_small_share_of_a_long_backlog():
    stream = mixed(30)
    engine, counts = stream.engine(Settings("awoe-plus")), []
    engine.run(stream.rows())
    engine.row.mode = PREDICT
    for _ in range(10_000):
        engine.step()
        counts.append(engine.row.cached_count)
    assert min(counts[:500]) == max(counts) and 1 < np.mean(counts[5_000:]) - min(counts) < 4


def test_a_new_model_starts_small(monkeypatch):
    stream = mixed(30)
    new = stream.engine(Settings("awoe-plus"))
    monkeypatch.setattr(registry, "FEATURES", {})
    monkeypatch.setattr(registry, "EXPERTS", dict(list(registry.EXPERTS.items())[:8]))
    stack_alone = stream.engine(Settings("awoe-plus"))
    for engine in (new, stack_alone):
        engine.run(stream.rows())
    assert new.model_bytes < stack_alone.model_bytes + 32_000


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    ("name", "least_auc", "most_loss"),
    [
        ("commits", 0.815, 0.353),
        ("bank", 0.768, 0.323),
        pytest.param("hotels", 0.79, 0.510, marks=slow),
        pytest.param("flights", 0.775, 0.488, marks=slow),
    ],
)
def test_the_floors_on_real_tables(name, least_auc, most_loss):
    table = tables.read(name)
    labels, scores = last_80(table, predicted(table))
    assert roc_auc(labels, scores) >= least_auc and tables.log_loss(labels, scores) <= most_loss


@slow
def test_card_fraud_is_found_from_histories():
    table, stream = tables.card_payments(), plus_stream(entity_field=CARD_ENTITIES)
    assert tables.average_precision(*last_80(table, chances(stream, table.batches()))) >= 0.62
    assert uncapped_bytes(stream) < 32 << 20
