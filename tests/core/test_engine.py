import math
import pickle

import numpy as np
import pytest
from river import metrics

from awoe.core.config.settings import Settings
from awoe.core.errors import UserError
from awoe.core.features.row import BOTH, LATE, LEARN, PEEK
from tests.core.coded import MAX_BYTES, Coded, mixed, numeric
from tests.core.rows import Engine, Rows

STREAM = mixed(3_000)


def gains(table):
    """Of each column but the last, which is the label, as the tree's search for a split finds them."""
    table = np.array(table)
    found = []
    for categories in (0, 2):  # as binaries, and as categories
        stream = Coded(table[:, :-1] * 1.0, table[:, -1], [categories] * (table.shape[1] - 1), 2)
        engine = stream.engine(Settings("hoeffding-tree", grace_period=len(table)))
        engine.run(stream.rows())
        found.append(engine.learner.forest.search.gains[: engine.feature_count].tolist())
    assert found[0] == pytest.approx(found[1], abs=1e-9)
    return found[0]


def test_the_worked_example_of_insurance():
    # Race, income, child and the label.
    table = [[0, 1, 0, 1], [1, 1, 1, 1], *[[1, 0, 1, 1]] * 2, *[[0, 0, 0, 0]] * 3, [1, 0, 0, 0]]
    assert gains(table) == pytest.approx([0.1887, 0.3113, 0.5488], abs=5e-5)
    assert gains([row for row in table if not row[2]]) == pytest.approx([0.0729, 0.7219, 0], abs=5e-5)


def test_the_worked_examples_of_three_splits_and_three_columns():
    balls = [*[[0, 0, 0, 0]] * 2, [0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 1, 1], [1, 1, 1, 1]]
    assert gains(balls) == pytest.approx([0.46, 0.32, 0.92], abs=5e-3)
    assert gains([[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 1]]) == pytest.approx(
        [0.311, 1, 0], abs=5e-4
    )


@pytest.mark.parametrize("recent", [False, True])
def test_scores_agree_with_river(recent):
    engine = STREAM.engine()
    predictions = engine.run(STREAM.rows()).predictions
    start = 2_000 if recent else 0
    accuracy, kappa, matrix = metrics.Accuracy(), metrics.CohenKappa(), metrics.ConfusionMatrix()
    for label, prediction in zip(STREAM.labels[start:].tolist(), predictions[start:].tolist(), strict=True):
        for metric in (accuracy, kappa, matrix):
            metric.update(label, prediction)
    no_change = np.r_[False, np.diff(STREAM.labels) == 0][start:].mean()
    recall = [matrix[label][label] / matrix.sum_row[label] for label in range(3)]
    scores = engine.scores(recent)
    assert scores[:7] == pytest.approx(
        (
            3_000 - start,
            matrix.total_true_positives,
            accuracy.get(),
            kappa.get(),
            (accuracy.get() - no_change) / (1 - no_change),
            no_change,
            np.mean(recall),
        )
    )
    assert scores.recall == pytest.approx(recall)
    assert scores.precision == pytest.approx(
        [matrix[label][label] / matrix.sum_col[label] for label in range(3)]
    )


def test_scores_of_nothing_are_undefined():
    assert math.isnan(STREAM.engine().scores(recent=True).accuracy)


def test_one_row_at_a_time_is_the_same():
    whole, engine = STREAM.engine(), STREAM.engine()
    expected = whole.run(STREAM.rows())
    row = engine.row
    for at, (values, label) in enumerate(zip(STREAM.values, STREAM.labels.tolist(), strict=True)):
        row.values[: len(values)], row.target = values, label
        for row.mode in (PEEK, BOTH):
            engine.step()
            assert row.prediction == expected.predictions[at]
            assert not at or row.outputs[: row.classes].tolist() == expected.probabilities[at].tolist()
    assert expected.alarms
    np.testing.assert_equal(engine.export(), whole.export())


def test_a_pickled_engine_owns_its_arrays():
    engine = STREAM.engine()
    engine.run(STREAM.rows(0, 1_000))
    copied = pickle.loads(pickle.dumps(engine))
    expected = engine.run(STREAM.rows(1_000))
    np.testing.assert_array_equal(copied.run(STREAM.rows(1_000)).probabilities, expected.probabilities)


@pytest.mark.parametrize(
    ("label", "mode", "published"), [(3, BOTH, -1), (-1, BOTH, -1), (0, LATE, 3), (0, LATE, -2)]
)
def test_a_code_that_does_not_exist_is_refused(label, mode, published):
    with pytest.raises(ValueError, match="does not exist"):
        STREAM.engine().run(Rows(STREAM.values[:1], [label], [mode], [published]))


def test_arrays_of_other_settings_or_with_gaps_are_refused():
    arrays = STREAM.engine().export()
    with pytest.raises(UserError, match="another shape"):
        Engine.restore(Settings("awoe", buffer_size=50), MAX_BYTES, arrays)
    del arrays["weights"]
    with pytest.raises(UserError, match="lacks weights"):
        Engine.restore(Settings("awoe"), MAX_BYTES, arrays)


def test_model_bytes_are_what_is_saved():
    engine = STREAM.engine()
    engine.run(STREAM.rows())
    assert engine.model_bytes == pytest.approx(
        sum(each.nbytes for each in engine.export().values()), rel=0.02
    )


@pytest.mark.parametrize("moved", [1, 3])
def test_an_alarm_names_the_column_that_moved(moved):
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(size=(6_000, 3)), rng.integers(4, size=6_000)]
    labels = (values[:, 0] > 0) ^ (rng.random(6_000) < np.where(np.arange(6_000) < 5_000, 0.05, 0.2))
    values[5_000:, moved] = values[5_000:, moved] + 2 if moved == 1 else 0
    stream = Coded(values, labels * 1, [0, 0, 0, 4], 2)
    alarm = next(alarm for alarm in stream.engine().run(stream.rows()).alarms if alarm.row > 5_000)
    assert [column for column, _ in alarm.moved] == [moved]


def test_members_show_the_rule_that_was_learnt():
    values = np.random.default_rng(0).random((3_000, 3))
    stream = numeric(values, (values[:, 1] > 0.45) * 1)
    engine = stream.engine()
    engine.run(stream.rows(0, 2_900))
    members = engine.members()
    root, left, right = members[0].nodes[:3]
    assert (root.column, root.is_category, root.left) == (1, False, 1) and root.cut == pytest.approx(
        0.45, abs=0.05
    )
    assert np.argmax(left.counts) == 0 and np.argmax(right.counts) == 1
    assert sum(member.weight for member in members) == pytest.approx(1)


def test_a_new_category_says_no_more_than_a_missing_one():
    engine = STREAM.engine()
    engine.run(STREAM.rows())
    new = engine.add_category(1)
    values = np.repeat(STREAM.values[:50], 2, axis=0)
    values[:, 1] = [new, np.nan] * 50
    found = engine.run(
        STREAM._replace(values=values, labels=STREAM.labels[:100]).rows(mode=PEEK)
    ).probabilities
    np.testing.assert_array_equal(found[::2], found[1::2])


def test_awoe_plus_weighs_its_experts_on_records_that_were_never_predicted():
    engine = STREAM.engine(Settings("awoe-plus"))
    engine.run(STREAM._replace(labels=STREAM.labels[:100]).late_rows(delay=5))
    before = engine.experts()
    engine.run(STREAM.rows(100, 200, LEARN))
    unmoved = {name for name, weight in engine.experts().items() if weight == before[name]}
    assert unmoved - {"pairs"} == {"best field", "given score"}  # which speak only of two classes
    blend = engine.learner.by_name["blend"]  # The pairs add nothing here, and are pulled against their floor.
    assert "pairs" not in unmoved or blend.pulls[blend.names.index("pairs")] < 0


def test_awoe_plus_trusts_the_previous_label_only_if_it_comes_in_time():
    rng = np.random.default_rng(0)
    stream = numeric(rng.random((20_000, 2)), np.repeat(rng.integers(2, size=2_000), 10))
    prompt, late = (stream.engine(Settings("awoe-plus")) for _ in range(2))
    prompt.run(stream.rows())
    probabilities = late.run(stream.late_rows(delay=100)).probabilities[-5_000:]
    assert prompt.scores(recent=False).accuracy > 0.93
    assert probabilities.max(axis=1)[probabilities.any(axis=1)].mean() < 0.6
