"""What late labels, missing labels and useless fields cost on a whole SEA stream."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from random import Random

import numpy as np
import pytest

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.stream.stream import Stream
from awoe.producers.feed import Feed
from awoe.producers.late_labels import Labelling
from awoe.producers.sources import open_source
from tests.support.records import batch_of

RECORDS = 1_000_000


def run(change, labelling=Labelling(), **options):  # noqa: B008
    """The share of all records that were predicted rightly, where alarms fired, and the warnings."""
    stream, predicted, drifts, warnings = Stream(Options.of(options)), [], [], []
    batches = list(open_source("sea", RECORDS).batches)
    for batch in labelling.apply(
        Feed("test", map(change, batches, range(0, RECORDS, len(batches[0])))), seed=1
    ):
        outcome = stream.process(batch)
        predicted += [label for made in outcome.predictions for label in made.labels()]
        drifts += [drift.labels_seen for drift in outcome.drifts]
        warnings += outcome.warnings
    labels = [label for batch in batches for label in batch.labels]
    return sum(one == label for one, label in zip(predicted, labels, strict=True)) / RECORDS, drifts, warnings


@pytest.fixture(scope="module")
def plain_accuracy():
    return run(lambda batch, _: batch)[0]


def test_labels_a_thousand_records_late_cost_under_half_a_point(plain_accuracy):
    accuracy, drifts, _ = run(lambda batch, _: batch, Labelling(delay=1_000))
    assert accuracy > plain_accuracy - 0.005
    for change in open_source("sea", RECORDS).drifts:
        assert sum(change < alarm < change + 5_000 for alarm in drifts) == 1


def test_a_tenth_of_the_labels_costs_under_two_points(plain_accuracy):
    rng = Random(1)

    def thin(batch, _):
        return replace(batch, labels=[label if rng.random() < 0.1 else None for label in batch.labels])

    assert run(thin)[0] > plain_accuracy - 0.02


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "named"), [("awoe", ["'at'", "'ref'"]), ("awoe-plus", [])])
def test_an_id_and_a_timestamp_cost_under_half_a_point_and_are_named_if_they_fill_categories(learner, named):
    def add_fields(batch, start):
        rows = range(start, start + len(batch))
        times = [datetime.fromtimestamp(1.79e9 + i, UTC).isoformat() for i in rows]
        return replace(batch, categories={"ref": [str(uuid.UUID(int=i * 7919)) for i in rows], "at": times})

    accuracy, _, warnings = run(add_fields, learner=learner)
    assert accuracy > run(lambda batch, _: batch, learner=learner)[0] - 0.005
    assert sorted(warning.split()[2] for warning in warnings) == named


def test_each_scored_record_comes_with_the_probability_that_was_published():
    batch = next(iter(open_source("sea", 500).batches))
    stream = Stream(Options.of({"label_timeout": "100", "default_label": "0"}))
    outcomes = [
        stream.process(batch.take(slice(200))),
        stream.process(batch.take(slice(200, None))),
        stream.finish(),
    ]
    published = [row[1:].sum() for one in outcomes for made in one.predictions for row in made.probabilities]
    scored = [np.concatenate(part) for part in zip(*(s for one in outcomes for s in one.scored), strict=True)]
    assert scored[0].tolist() == batch.labels
    assert np.isnan(scored[2][:102]).all() and scored[2][102:, 1].tolist() == published[102:]


def test_a_duration_needs_timestamps():
    with pytest.raises(UserError, match="count of records"):
        Stream(Options.of({"label_timeout": "1h"})).process(batch_of([{"a": 1}], [1]))
