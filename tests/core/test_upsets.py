"""Stray names, retirements and restores cost `awoe-plus` nothing else that it has learnt or derived."""

from dataclasses import replace

import numpy as np
import pytest

from awoe.core.features.row import LATE, PEEK
from awoe.core.records.batch import LABEL, QUESTION
from awoe.core.stream import hot_swap
from awoe.core.stream.forgetting import forget
from tests.core import tables, upsets
from tests.core.tables import chances, plus_stream
from tests.core.test_tables import shopping

CARD = {"entity_field": ["card"]}
TABLE = shopping(12_000)[0]
TABLE = TABLE._replace(label_times=TABLE.times + 60_000 * 1_000)
BATCHES = list(TABLE.batches(1_000))
WEEK_MS = 7 * 86_400_000


def inputs_of(model):
    """Returns, by name, the inputs of the record that the model took last."""
    inputs, features = model.engine.learner.inputs, [one.name for one in model.features]
    names = [recipe.name(features, list(model.classes.texts)) for recipe in inputs.described()]
    return dict(zip(names, inputs.values.tolist(), strict=False))


def question(stream, batch):
    record = batch.take(np.flatnonzero(batch.all_kinds() != LABEL)[:1])
    stream.process(replace(record, kinds=np.array([QUESTION], np.uint8)))
    assert stream.model.engine.row.mode == PEEK
    return inputs_of(stream.model)


def late_inputs(stream, batch):
    stream.process(batch.take(np.flatnonzero(batch.all_kinds() == LABEL)[:1]))
    assert stream.model.engine.row.mode == LATE
    return inputs_of(stream.model)


def trained(batches, **options):
    chances(stream := plus_stream(**CARD, **options), batches)
    return stream


def relabelled(batches, at, *labels):
    """The first labels of this batch are replaced."""
    batch = batches[at]
    changed = list(batch.labels)
    for row, label in zip(np.flatnonzero(batch.all_kinds() == LABEL), labels, strict=False):
        changed[row] = label
    return [*batches[:at], replace(batch, labels=changed), *batches[at + 1 :]]


def assert_includes(found, wanted):
    assert len(wanted) > 15
    np.testing.assert_allclose([found[name] for name in wanted], list(wanted.values()), atol=1e-6)


@pytest.fixture(scope="module")
def clean():
    return upsets.run(TABLE, "clean", **CARD)[1]


@pytest.mark.parametrize("upset", upsets.UPSETS)
def test_an_upset_does_not_show_in_the_later_scores(clean, upset):
    found = upsets.run(TABLE, upset, **CARD)[1]
    for rows in (slice(4_000, 8_000), slice(8_000, None)):
        ours, wanted = (tables.roc_auc(TABLE.labels[rows], one[rows]) for one in (found, clean))
        assert ours > wanted - 0.005
    if upset in ("restore", "stray record"):  # The others change the trees' random draws.
        assert np.abs(found - clean).mean() <= (0 if upset == "restore" else 0.001)


def test_names_on_trial_get_inputs_once_they_have_recurred():
    def names(rows, typos):
        batches = relabelled(list(upsets.with_fields(TABLE, rows).batches(1_000)), 3, *typos)
        return set(inputs_of(trained(batches[:5]).model))

    usual = set(inputs_of(trained(BATCHES[:5]).model))
    assert names(range(500, 519), ["odd"] * 4) == usual
    added = {"extra.0 vs card's usual", "extra.2's number of labels", "card's last label is odd"}
    assert names(range(500, 520), ["odd"] * 5) - usual >= added


def test_a_typo_that_recurs_in_an_older_model_is_no_third_class_until_it_is_common():
    stream = trained(relabelled(BATCHES, 20, *["ture"] * 6)[:21])
    inputs = stream.model.engine.learner.inputs
    assert inputs.class_sightings[2] == 6 and inputs.classes == 2
    chances(stream, relabelled(BATCHES, 21, *["ture"] * 50)[21:22])
    assert stream.model.engine.learner.inputs.classes == 3


def test_a_restore_keeps_the_inputs_of_records_that_came_before_the_first_label():
    running, twin = trained(BATCHES[:2]), trained(BATCHES[:2])
    assert hot_swap.hand_over(running, plus_stream(twin.saved(), **CARD).pool) == 0
    np.testing.assert_array_equal(chances(running, BATCHES[2:6]), chances(twin, BATCHES[2:6]))


def test_fields_that_have_stopped_have_no_inputs_and_displace_none_of_the_windows_rows():
    batches = list(upsets.with_fields(TABLE, range(11_000, 11_030)).batches(1_000))
    plain, upset = (trained(each, model_bytes=4 << 20).model for each in (BATCHES, batches))
    extras = [value for name, value in inputs_of(upset).items() if "extra" in name]
    assert len(extras) > 10 and np.isnan(extras).all()
    one, other = (model.engine.learner.by_name["refit"].booster.window for model in (plain, upset))
    assert one.held == one.size == other.size and one.width < other.width


def test_a_mistyped_label_leaves_a_given_score_in_charge():
    table, truth = shopping(6_000)
    batches = list(table._replace(numbers={"score": truth}).batches(1_000))
    found = chances(plus_stream(), relabelled(batches, 3, "ture"))
    assert np.abs(found - truth)[3_000:].mean() < 0.02


def test_a_lone_stray_name_from_the_start_retires():
    table = TABLE._replace(numbers={"stray": np.append(1, np.full(11_999, np.nan)), **TABLE.numbers})
    model = trained(relabelled(list(table.batches(1_000)), 1, "ture")).model
    assert (model.feature_names, sorted(model.classes.texts)) == (
        ["card", "shop", "x", "y"],
        ["false", "true"],
    )


@pytest.mark.parametrize("junk", [[], ["junk"], [False, "junk"], [False, *"abcde"]], ids=str)
def test_forgetting_keeps_the_other_inputs_of_new_and_of_waiting_records(junk):
    """The fields that go stand before the others, and the classes before or between them."""
    table = upsets.with_fields(TABLE, range(300))
    numbers, texts = ({name.replace("extra", "a"): one for name, one in kind.items()} for kind in table[:2])
    batches = relabelled(list(table._replace(numbers=numbers, texts=texts).batches(1_000)), 1, *junk)
    kept, pruned = trained(batches[:6]), trained(batches[:6])
    forget(pruned, ["a"], [one for one in junk if one])
    assert pruned.model.size < kept.model.size
    for read in (question, late_inputs):
        wanted, found = read(kept, batches[6]), read(pruned, batches[6])
        assert not [name for name in found if "a." in name or "junk" in name]
        assert_includes(
            found, {name: wanted[name] for name in found if name in wanted and "score" not in name}
        )
    assert tables.roc_auc(TABLE.labels[3_500:], chances(pruned, batches[6:])) > 0.7


def test_forgetting_fields_that_have_stopped_leaves_the_predictions():
    batches = list(upsets.with_fields(TABLE, range(300)).batches(1_000))
    kept, pruned = trained(batches[:12]), trained(batches[:12])
    forget(pruned, ["extra"], [])
    assert np.abs(chances(pruned, batches[12:13]) - chances(kept, batches[12:13])).mean() < 0.01


def test_forgetting_a_class_renumbers_the_probabilities_that_wait():
    stream = trained(relabelled(BATCHES, 1, "junk", False, True)[:4], threshold="true=0.01")
    last = stream.waiting.pending.queue.places()[-1:]
    before = dict(zip(stream.model.classes.texts, stream.waiting.packed(last).values[-3:], strict=True))
    forget(stream, [], ["junk"])
    after = stream.waiting.packed(stream.waiting.pending.queue.places()[-1:])
    assert after.columns["outputs"].tolist() == [2]
    assert after.values[-2:].tolist() == [before[text] for text in stream.model.classes.texts]


def test_an_older_model_gets_the_histories_since_and_keeps_what_its_own_labels_taught():
    older, running, twin = trained(BATCHES[:4]), trained(BATCHES[:8]), trained(BATCHES[:8])
    assert hot_swap.hand_over(running, plus_stream(older.saved(), **CARD).pool) == 0
    found, now, then = (question(one, BATCHES[8]) for one in (running, twin, older))
    for name, value in found.items():
        is_history = "records in" in name or "usual" in name or "last record" in name
        if "score" not in name:
            assert value == pytest.approx((now if is_history else then)[name], rel=1e-5), name
    assert_includes(late_inputs(running, BATCHES[8]), late_inputs(twin, BATCHES[8]))


def test_waiting_records_go_by_name_to_a_model_with_other_columns_and_swapped_classes():
    table = TABLE._replace(
        numbers={"a": TABLE.numbers["x"], **TABLE.numbers}, texts={"b": TABLE.texts["shop"], **TABLE.texts}
    )
    other = trained(relabelled(list(table.batches(1_000)), 1, True, False)[:3])
    running, twin = (trained(relabelled(BATCHES, 1, False, True)[:8]) for _ in range(2))
    new = plus_stream(other.saved(), **CARD)
    assert hot_swap.take_waiting(new, running) == 0 and new.model.pending == len(twin.waiting)
    assert question(new, BATCHES[8])["card's records in the last day"] == pytest.approx(
        question(twin, BATCHES[8])["card's records in the last day"]
    )
    found, wanted = (late_inputs(one, BATCHES[8]) for one in (new, twin))
    for name, value in wanted.items():
        turned = -value if "vs all" in name or "score" in name else 1 - value
        assert found[name.replace("true", "false")] == pytest.approx(turned if "true" in name else value), (
            name
        )
    assert new.model.engine.learner.entity_store.found[new.model.fields["card"][0].column] >= 0


@pytest.mark.parametrize(("old", "new"), [("awoe", "awoe-plus"), ("awoe-plus", "awoe")])
def test_waiting_records_are_learnt_by_another_learner(old, new):
    running, new_model = trained(BATCHES[:8], learner=old), plus_stream(**CARD, learner=new)
    assert hot_swap.take_waiting(new_model, running) == 0
    chances(new_model, BATCHES[8:])
    assert new_model.model.engine.labels_seen == len(TABLE.labels) - running.model.engine.labels_seen


def test_a_model_that_must_forget_entities_says_so():
    assert not trained(BATCHES[:1]).warned
    assert "forgets the idlest" in " ".join(trained(BATCHES[:1], entities=100).warned)


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("name", ["cards", "hotels", "flights"])
def test_no_upset_shows_in_the_scores_on_real_tables(name):
    """Cards are scored by average precision in each week, and the others by AUC in each 10,000 records."""
    table, options, score, most = tables.read(name), {}, tables.roc_auc, 0.005
    periods = np.arange(len(table.labels)) // 10_000
    if name == "cards":
        periods, score, most = (table.times - table.times[0]) // WEEK_MS, tables.average_precision, 0.01
        options = {"entity_field": tables.CARD_ENTITIES}
    scores = {}
    for upset in ("clean", *upsets.UPSETS):
        found = upsets.run(table, upset, **options)[1]
        scores[upset] = np.array(
            [score(table.labels[periods == at], found[periods == at]) for at in set(periods)]
        )
    worst = {upset: round(float((scores["clean"] - scores[upset]).max()), 4) for upset in upsets.UPSETS}
    print(name, worst)
    assert max(worst.values()) <= most
