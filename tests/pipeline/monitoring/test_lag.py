"""A worker says when it cannot keep up."""

import time
from itertools import accumulate, islice

import pytest

from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.worker import gauges, lag, loop
from tests.pipeline.worker.rig import stream


def warnings_after(caplog, lags, busy_share=1.0):
    """The worker takes 1,000 messages a second."""
    watch = lag.LagWatch("t")
    for number, behind in enumerate(lags):
        seconds = number * lag.SAMPLE_SECONDS
        watch.add(lag.LagSample(seconds, behind, int(1_000 * seconds), busy_share * seconds), "Advice")
    return caplog.messages


def test_growing_lag_is_reported_and_then_only_every_ten_minutes(caplog):
    first, _ = warnings_after(caplog, range(0, 600_000, 10_000))
    assert "takes 1,000 messages a second, and its lag grew from 0 to 40,000 in 60 s. Advice" in first


@pytest.mark.parametrize(
    ("lags", "busy_share"),
    [
        pytest.param(range(900_000, 0, -15_000), 1.0, id="a backlog"),
        pytest.param(accumulate([0, 500_000, *[-15_000] * 3] * 9), 1.0, id="bursts"),
        pytest.param([10, 50, 200, 300, 900, 20], 1.0, id="chance"),
        pytest.param(range(0, 600_000, 10_000), 0.1, id="waiting for something else"),
    ],
)
def test_other_lag_is_not_reported(caplog, lags, busy_share):
    assert warnings_after(caplog, lags, busy_share) == []


def test_the_advice_fits_the_group():
    assert "more partitions, and change the group to --model-per partition" in lag.advice_for("topic", 1, 1)
    assert "more partitions" not in lag.advice_for("topic", 6, 1)
    assert "--model-per" not in lag.advice_for("partition", 1, 1)
    assert lag.advice_for("partition", 1, 3).startswith("Start more workers")


def test_a_default_worker_that_falls_behind_names_a_model_per_partition(make_rig, monkeypatch, capsys):
    """Each batch is slow, and each of the first brings three times as many new messages."""
    rig, process, messages = make_rig(), Partition.take, iter(stream(2_700))

    def slowly(*arguments):
        if more := list(islice(messages, 300)):
            rig.send(more)
            time.sleep(0.3)
        return process(*arguments)

    monkeypatch.setattr(Partition, "take", slowly)
    monkeypatch.setattr(lag, "SAMPLE_SECONDS", 0.1)
    monkeypatch.setattr(gauges, "_SHARE_OF_TIME", 1)
    for name in ("LEAST_BATCH", "FIRST_BATCH", "LARGEST_BATCH"):
        monkeypatch.setattr(loop, name, 100)
    rig.send(list(islice(messages, 300)))
    assert rig.work() == 0
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "cannot keep up" in line]
    assert f"warning: {rig.topic}: " in warning and "change the group to --model-per partition" in warning
