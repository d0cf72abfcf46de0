import numpy as np
import pytest

from awoe.producers.generators import clicks
from awoe.producers.sources import open_source


@pytest.mark.parametrize("rate", [0.002, 0.05])
def test_installs_have_their_rate_and_come_a_day_before_the_rest(rate):
    made = clicks.Day(*map(np.concatenate, zip(*clicks.days(np.random.default_rng(1), 3, rate), strict=True)))
    delays = made.label_time - made.time
    assert made.label.mean() == pytest.approx(rate, rel=0.2) and (np.diff(made.time) >= 0).all()
    assert set(delays[~made.label]) == {clicks.DAY_MS} and np.median(delays[made.label]) < 15 * 60_000


def test_clicks_are_a_source_with_label_times():
    (batch,) = open_source("clicks", 1_000).batches
    assert set(batch.categories) == set(clicks.FIELDS) and (batch.label_times > batch.times).all()
