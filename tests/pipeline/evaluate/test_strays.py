"""A few odd labels take no scores away, and are named."""

import json

import pytest

from tests.support.records import Driver, label_for, simple_records, unlabelled

RECORDS = simple_records(600)


@pytest.fixture
def evaluate(awoe, tmp_path):
    def run(documents, *options):
        (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, documents)))
        output = awoe("evaluate", tmp_path / "data.jsonl", "--json", *options)
        return json.loads(output.out.splitlines()[0]), output.err

    return run


def with_stray(documents, place):
    return [one | {"label": "."} if at == place else one for at, one in enumerate(documents)]


@pytest.mark.parametrize("place", [0, 1, 400])
def test_one_stray_label_leaves_two_classes_their_scores(evaluate, place):
    (clean, _), (result, warnings) = evaluate(RECORDS), evaluate(with_stray(RECORDS, place))
    assert result["roc_auc"] == pytest.approx(clean["roc_auc"], abs=0.02)
    assert result["positive_class"] == clean["positive_class"] and result["thresholds"]
    assert "the class '.' has only 1 of 600 labels" in warnings


def test_the_scores_outlast_the_retirement_of_a_stray_that_came_first(evaluate):
    result, warnings = evaluate(with_stray(simple_records(12_000), 0))
    assert "are retired" in warnings and result["roc_auc"] > 0.99


def test_a_third_class_that_recurs_is_no_stray(evaluate):
    result, _ = evaluate([one | {"label": "."} if at % 20 == 0 else one for at, one in enumerate(RECORDS)])
    assert result["roc_auc"] is None


def test_a_workers_gauges_keep_their_scores_too():
    assert Driver().send(with_stray(RECORDS, 400)).partition.stream.health().roc_auc > 0.95


def test_labels_that_find_no_record_are_warned_of_with_an_id(evaluate):
    labels = [label_for(one) | ({"id": f"0{at}"} if at % 3 else {}) for at, one in enumerate(RECORDS)]
    _, warnings = evaluate([*map(unlabelled, RECORDS), *labels])
    assert "400 labels found no record with their id: one such label has the id '0599'" in warnings
    assert f"and a waiting record has '{RECORDS[1]['id']}'" in warnings
