from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from awoe.core.model.migrations import migrate_options
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.recovery.saving import plan_snapshot
from awoe.pipeline.state import snapshot
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import Progress, seal
from awoe.pipeline.state.snapshot import PROGRESS, SnapshotWriter, Stored

AT = Progress("topic-id", partitions=1, offset=0, has_snapshot=True)
OPTIONS = migrate_options({})


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(snapshot, "CHUNK_BYTES", 40)
        patch.setattr(snapshot, "TRANSACTION_BYTES", 100)
        yield


def commit(stored, *transactions):
    for entries in transactions:
        stored.entries = {
            name: data for name, data in (stored.entries | dict(entries)).items() if data is not None
        }


def stored_with(parts):
    stored = Stored(0, {PROGRESS: seal(AT)})
    commit(stored, *SnapshotWriter().snapshot(parts, parts, AT, OPTIONS, 0))
    return stored


parts = st.dictionaries(
    st.sampled_from(["a", "a/0", "b"]), st.integers(0, 300).map(lambda n: bytes([n % 7]) * n)
)


@given(st.lists(st.tuples(parts, st.booleans()), max_size=8))
def test_every_transaction_leaves_a_whole_snapshot_and_the_last_leaves_nothing_else(attempts):
    stored = stored_with(saved := {"a": b"first"})
    writer = SnapshotWriter(stored.entries, stored.manifest().parts)
    for new, crashes in attempts:
        *earlier, last = writer.snapshot(new, new, AT, OPTIONS, 0)
        for entries in earlier:
            commit(stored, entries)
            assert stored.parts(stored.manifest()) == saved
        if crashes:
            writer = SnapshotWriter(stored.entries, stored.manifest().parts)
            continue
        commit(stored, last)
        assert stored.parts(stored.manifest()) == (saved := new)
        chunks = -(-len(seal(stored.manifest())) // 40) + sum(-(-len(data) // 40) for data in new.values())
        assert len(stored.entries) == 1 + chunks
        assert max(len(data) for name, data in stored.entries.items() if name != PROGRESS) <= 40


def test_any_changed_or_missing_entry_is_noticed():
    sound = stored_with({"a": bytes(range(100))}).entries
    for name, data in sound.items():
        changes = [data[:n] + bytes([data[n] ^ 2]) + data[n + 1 :] for n in range(len(data))]
        for change in [None, *changes]:
            commit(stored := Stored(0, sound), [(name, change)])
            with pytest.raises(UnreadableState):
                stored.progress()
                stored.parts(stored.manifest())


def test_the_journal_lasts_until_the_next_snapshot():
    stored, writer = Stored(0), SnapshotWriter()
    commit(stored, *([writer.journal(np.array([(n, 0)]))] for n in range(12)))
    assert stored.journal().tolist() == [[n, 0] for n in range(12)]
    commit(stored, *writer.snapshot({}, [], AT, OPTIONS, 0))
    commit(stored, [writer.journal(np.array([(2**40, 1), (2**40 + 7, 0)]))])
    assert stored.journal().tolist() == [[2**40, 1], [2**40 + 7, 0]]


def test_journals_that_come_while_a_snapshot_is_written_outlast_it():
    stored, numbers, new = stored_with({"a": b"old"}), count(), {"a": bytes(500)}

    def journal(writer):
        commit(stored, [writer.journal(np.array([(next(numbers), 0)]))])

    journal(SnapshotWriter(stored.entries))
    journal(writer := SnapshotWriter(stored.entries, stored.manifest().parts))  # after a recovery
    for entries in writer.snapshot(new, new, AT, OPTIONS, 0):
        commit(stored, entries)
        journal(writer)
        if writer.is_midway:
            assert stored.parts(stored.manifest()) == {"a": b"old"}
            assert stored.journal()[:2, 0].tolist() == [0, 1]
    assert stored.parts(stored.manifest()) == new
    assert stored.journal()[:, 0].tolist() == list(range(2, next(numbers))) and len(stored.journal()) > 3


def test_only_the_keyed_models_that_changed_are_written():
    def models_written(partition, writer, keys):
        count = len(keys)
        partition.process(Inputs([b'{"x": 1, "label": 1}'] * count, keys, range(count), [0] * count))
        commit(stored, *(transactions := list(plan_snapshot(partition, writer, AT))))
        names = [name for entries in transactions for name, data in entries if data]
        return {name.split("/")[4] for name in names if name.startswith("part/model/")}

    given = {"model_per": "key", "learner": "hoeffding-tree"}  # Its models fill few of these small chunks.
    stored, partition, writer = Stored(0), Partition("t", 0, given), SnapshotWriter()
    assert models_written(partition, writer, [b"a", b"b", b"c"]) == {"a", "b", "c"}
    assert models_written(partition, writer, [b"b"]) == {"b"}
    restored = Partition.restore("t", 0, stored.parts(manifest := stored.manifest()), {})
    assert models_written(restored, SnapshotWriter(stored.entries, manifest.parts), [b"c"]) == {"c"}
