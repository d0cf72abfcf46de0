import json
import random

import pytest

from awoe.core.config.limits import Limits
from awoe.pipeline.kafka.offsets import offset_range
from awoe.pipeline.kafka.reading import read_range
from awoe.pipeline.state.topic import CONFIG
from tests.pipeline.worker.rig import START_MS, Sent
from tests.support.processes import wait_until

ROUNDS = 7


@pytest.mark.slow
def test_a_model_at_its_memory_limit_round_trips_and_the_state_topic_stays_bounded(rig):
    rng = random.Random(1)
    rig.use(learner="awoe")

    def send(count):
        rows = (
            {"features": [rng.random() for _ in range(900)], "label": rng.randrange(256)}
            for _ in range(count)
        )
        rig.send([Sent(0, b"k", json.dumps(row).encode(), START_MS) for row in rows])

    def bytes_kept():
        place = (f"{rig.group}.state", stored.state_partition)
        batches = read_range(rig.cluster, "reader", place, *offset_range(rig.cluster, *place))
        return sum(map(len, (message for batch in batches for message in batch)))

    for count in [500, *[5] * (ROUNDS - 1)]:  # each worker loads the whole model, and writes it again
        send(count)
        assert rig.work("--set", "buffer_size=20", "-X", "compression.type=none") == 0
    stored = rig.stored()
    size = sum(map(len, stored.entries.values()))
    assert size > 0.95 * Limits().model_bytes
    rig.assert_unbroken({"buffer_size": 20})

    # Kafka keeps up to both slots, lets as much again pile up, and never cleans the newest segment.
    bound = 4 * size + int(CONFIG["segment.bytes"])
    assert bound < ROUNDS * size
    wait_until(lambda: bytes_kept() < bound, "compaction", timeout=120, interval=3)
    assert rig.stored().entries == stored.entries
