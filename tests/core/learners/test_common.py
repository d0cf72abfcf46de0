"""What every learner must do. A new one is checked as soon as it is named in `LEARNERS`."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from awoe.core.config.settings import DETECTORS, LEARNERS, Settings
from awoe.core.features.row import LEARN, PEEK, FieldKind
from awoe.core.stream.stream import warm_up
from tests.core.coded import MAX_BYTES, Coded, mixed, numeric
from tests.core.rows import Engine, run_many

STREAM = mixed(3_000)
FEW = settings(max_examples=10, deadline=None)


@pytest.fixture(scope="module", params=LEARNERS)
def small(request):
    """Settings under which a short stream sees many splits and replacements."""
    warm_up(request.param)
    return Settings(request.param, members=4, buffer_size=100, grace_period=25, tie_threshold=0.2)


def assert_same_state(one, other):
    np.testing.assert_equal(one.export(), other.export())


def assert_are_probabilities(results):
    predicted = results.probabilities[results.predictions >= 0]
    assert len(predicted) and np.isfinite(predicted).all() and (predicted >= 0).all()
    np.testing.assert_allclose(predicted.sum(axis=1), 1)


def test_it_learns(small):
    results = STREAM.engine(small).run(STREAM.rows())
    assert (results.predictions == STREAM.labels)[1_000:1_500].mean() > 0.75
    assert results.predictions[0] == -1
    assert_are_probabilities(results)


def test_random_labels_are_not_predicted(small):
    rng = np.random.default_rng(0)
    stream = numeric(rng.random((20_000, 5)), rng.integers(2, size=20_000))
    assert (stream.engine(small).run(stream.rows()).predictions == stream.labels).mean() == pytest.approx(
        0.5, abs=0.015
    )


@FEW
@given(cuts=st.lists(st.integers(0, 3_000), max_size=6), detector=st.sampled_from(DETECTORS))
def test_batch_boundaries_and_snapshots_change_nothing(small, cuts, detector):
    small = Settings(**vars(small) | {"detector": detector})
    whole, engine = STREAM.engine(small), STREAM.engine(small)
    expected, probabilities, alarms = whole.run(STREAM.rows()), [], []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        engine = Engine.restore(small, MAX_BYTES, engine.export())
        results = engine.run(STREAM.rows(start, stop))
        probabilities.append(results.probabilities)
        alarms += [alarm._replace(row=alarm.row + start) for alarm in results.alarms]
    np.testing.assert_array_equal(np.concatenate(probabilities), expected.probabilities)
    assert alarms == expected.alarms
    assert_same_state(engine, whole)
    assert engine.model_bytes == whole.model_bytes


@FEW
@given(length=st.integers(1, 3_000))
def test_a_prediction_sees_neither_its_label_nor_a_later_record(small, length):
    labels = STREAM.labels[:length].copy()
    labels[-1] = (labels[-1] + 1) % 3
    prefix = STREAM._replace(values=STREAM.values[:length], labels=labels)
    np.testing.assert_array_equal(
        prefix.engine(small).run(prefix.rows()).probabilities,
        STREAM.engine(small).run(STREAM.rows()).probabilities[:length],
    )


@FEW
@given(
    values=arrays(float, (12, 3), elements=st.floats() | st.sampled_from([0, 1, 1e308, -1e308, 5e-324])),
    classes=st.integers(1, 3),
    seed=st.integers(0, 9),
)
def test_any_values_give_probabilities(small, values, classes, seed):
    rng = np.random.default_rng(seed)
    stream = Coded(values[rng.integers(12, size=600)], rng.integers(classes, size=600), [0, 0, 2], classes)
    assert_are_probabilities(stream.engine(small).run(stream.rows()))


@pytest.mark.parametrize("value", [0, 3.3, np.nan, np.inf, 1e300])
@pytest.mark.parametrize("width", [0, 3])
def test_features_that_say_nothing_leave_the_majority_class(small, value, width):
    labels = (np.random.default_rng(0).random(2_000) < 0.9) * 1
    stream = numeric(np.full((2_000, width), value), labels)
    results = stream.engine(small).run(stream.rows())
    assert_are_probabilities(results)
    assert (results.predictions[200:] == 1).mean() > 0.9


def test_a_single_class_is_certain(small):
    stream = STREAM._replace(labels=STREAM.labels * 0, classes=1)
    assert (stream.engine(small).run(stream.rows()).probabilities[1:] == 1).all()


def test_new_features_categories_and_classes_are_learnt(small):
    engine = STREAM.engine(small)
    engine.run(STREAM.rows(0, 300))
    for _ in range(6):
        engine.add_feature(FieldKind.NUMBER)
    column = engine.add_feature(FieldKind.CATEGORY)
    assert [engine.add_category(column) for _ in range(7)] == list(range(7))
    assert [engine.add_class() for _ in range(3)] == [3, 4, 5]
    rng = np.random.default_rng(0)
    new = np.c_[rng.normal(size=(3_000, 6)), rng.integers(7, size=3_000)]
    labels = np.where(new[:, 6] == 6, 5, 3 + (new[:, 5] > 0))
    restored, rows = copy.deepcopy(engine), Coded(np.c_[STREAM.values, new], labels, [], 6).rows()
    results = engine.run(rows)
    assert (results.predictions == labels)[-500:].mean() > 0.85
    np.testing.assert_array_equal(restored.run(rows).probabilities, results.probabilities)


def test_peeking_leaves_no_trace(small):
    plain, peeked = STREAM.engine(small), STREAM.engine(small)
    for start in range(0, 3_000, 300):
        peeked.run(STREAM.rows(0, 50, PEEK))
        for engine in (plain, peeked):
            engine.run(STREAM.rows(start, start + 300))
    assert_same_state(plain, peeked)


def test_late_labels_score_the_published_prediction(small):
    engine, rows = STREAM.engine(small), STREAM.late_rows(delay=40)
    published = engine.run(rows).predictions[rows.published == -1]
    assert engine.scores(recent=False).correct == (published == STREAM.labels).sum()
    assert (published[:41] == -1).all() and (published == STREAM.labels)[1_000:1_500].mean() > 0.75


def test_a_label_that_is_not_late_at_all_is_as_good_as_one_in_the_record(small):
    rows = STREAM.late_rows(delay=0)
    late = STREAM.engine(small).run(rows).probabilities[rows.published == -1]
    np.testing.assert_array_equal(late, STREAM.engine(small).run(STREAM.rows()).probabilities)


def test_learning_alone_is_not_scored(small):
    engine = STREAM.engine(small)
    assert (engine.run(STREAM.rows(0, 1_000, LEARN)).predictions == -1).all()
    assert (engine.labels_seen, engine.scores(recent=False).scored) == (1_000, 0)
    assert (
        engine.run(STREAM.rows(1_000, 1_200, PEEK)).predictions == STREAM.labels[1_000:1_200]
    ).mean() > 0.7


def test_models_in_one_run_do_not_mix(small):
    owners = np.random.default_rng(0).integers(3, size=3_000)
    together = run_many([STREAM.engine(small) for _ in range(3)], owners, STREAM.rows())
    for owner in range(3):
        own = STREAM._replace(values=STREAM.values[owners == owner], labels=STREAM.labels[owners == owner])
        alone = own.engine(small).run(own.rows())
        np.testing.assert_array_equal(together.probabilities[owners == owner], alone.probabilities)


@pytest.mark.parametrize("room", [0, 3_000, 30_000])
def test_trees_stop_at_the_memory_limit_and_learning_goes_on(small, room):
    limit = STREAM.engine(small).model_bytes + room
    engine = STREAM.engine(small, limit)
    for start in range(0, 3_000, 100):
        assert_are_probabilities(engine.run(STREAM.rows(start, start + 100)))
        assert engine.model_bytes <= limit
    assert engine.labels_seen == 3_000 and not engine.fits(engine.max_bytes, numeric=1_000)


def test_a_new_category_lengthens_only_the_slots(small):
    storage = STREAM.engine(small)._storage
    before = storage.lengths()
    assert storage.lengths(slots=1_000) == before | {"slots": before["slots"] + 1_000}
