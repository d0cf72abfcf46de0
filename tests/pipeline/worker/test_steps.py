"""What goes into each transaction, without a broker."""

import json
from collections import deque
from unittest.mock import Mock

import pytest

from awoe.core.formats.schemas import RegistryUnavailable
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.recovery.recovery import Recovered
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.snapshot import TRANSACTION_BYTES, SnapshotWriter
from awoe.pipeline.state.topic import Write
from awoe.pipeline.worker import task
from awoe.pipeline.worker.publisher import _next_transaction
from awoe.pipeline.worker.step import Step
from tests.pipeline.worker.scenarios import SCHEMA, SCHEMA_ID

AT = Progress("id", 1, 0)


def test_the_checkpoints_of_many_partitions_do_not_share_one_transaction():
    piece = Write(None, 0, [("0/0", bytes(TRANSACTION_BYTES // 4))])
    tasks = {Mock(steps=deque([Step(AT, writes=[piece])])): 1 for _ in range(48)}
    assert len(_next_transaction(tasks)) == 4


@pytest.mark.parametrize(
    ("size", "offset", "begun", "joined"),
    [(9, 0, 3, 2), (9, 0, 1, 1), (9, 1, 3, 1), (TRANSACTION_BYTES, 0, 3, 1)],
    ids=["small", "made since the commit began", "of later records", "large"],
)
def test_a_small_piece_of_a_snapshot_shares_the_transaction_of_its_batch(size, offset, begun, joined):
    piece = Step(AT.at([offset]), [("part/0", bytes(size))])
    one = Mock(steps=deque([Step(AT, outputs=Mock()), piece, piece]))
    assert _next_transaction({one: begun}) == {one: list(one.steps)[:joined]}


def test_a_snapshot_that_holds_a_new_schema_is_not_written_between_batches(monkeypatch):
    """As a checkpoint's, while the registry has answered for one schema of a batch and not for the next."""

    def lookup(schema_id):
        if schema_id != SCHEMA_ID:
            raise RegistryUnavailable("it is away")
        return [json.dumps(SCHEMA)]

    monkeypatch.setattr(task, "SMALL_SNAPSHOT_BYTES", 0)
    partition = Partition("t", 0, {}, lookup=lookup)
    working = task.Task(Recovered(("t", 0), partition, AT, SnapshotWriter(), 0), None, None, True)
    working.snapshot(is_forced=True, can_wait=True)
    assert working.is_saving
    values = [b"\0" + number.to_bytes(4) for number in (SCHEMA_ID, SCHEMA_ID + 1)]
    with pytest.raises(RegistryUnavailable):
        partition.process(Inputs(values, [None] * 2, [0, 1], [0, 0]))
    working.snapshot(is_forced=True, can_wait=True)
    assert not working.is_saving
