"""Waiting records keep their values, origins and early labels when they move between partitions."""

import json

import numpy as np

from awoe.core.stream.waiting import spans
from awoe.pipeline.partition.outputs import OFFSET_BITS
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.recovery.regrouping import merge_waiting, split_waiting


def send(partition, documents, numbers=(), times=None):
    offsets = range(len(documents))
    values = [json.dumps(one).encode() for one in documents]
    return partition.process(Inputs(values, [None] * len(values), offsets, times or offsets, (), numbers))


def stored(partition):
    return Partition.restore(*partition.place, partition.export(everything=True).changed, {})


def waiting(partition):
    """Returns each record's id, partition, offset and values by name."""
    records, names = partition.stream.waiting.packed(), partition.stream.model.feature_names
    floats = spans(records.columns)[0]
    rows = np.split(records.values, np.cumsum(floats)[:-1])
    return [
        (
            id_,
            *divmod(int(one["offset"]), 1 << OFFSET_BITS),
            {name: x for name, x in zip(names, row[: one["width"]], strict=False) if not np.isnan(x)},
        )
        for id_, one, row in zip(records.ids, records.columns, rows, strict=False)
    ]


def test_a_split_gives_each_partition_its_own_records():
    old = Partition("t", 0, {"label_timeout": "1h"})
    records = [{"id": f"r{n}", "x": n} for n in range(4)]
    send(old, [*records, {"id": "early", "label": "a"}], numbers=[0, 2, 2, 0, 0])
    new = {n: Partition("t", n, {"model_per": "partition", "label_timeout": "1h"}) for n in range(3)}
    assert split_waiting(old, new) == 0
    new = {n: stored(one) for n, one in new.items()}
    assert [waiting(one) for one in new.values()] == [
        [("r0", 0, 0, {"x": 0}), ("r3", 0, 3, {"x": 3})],
        [],
        [("r1", 0, 1, {"x": 1}), ("r2", 0, 2, {"x": 2})],
    ]
    send(new[2], [{"id": "r1", "label": "a"}, {"id": "r0", "label": "a"}, {"id": "early", "x": 1}])
    assert (new[2].labels_seen, new[2].pending_records) == (2, 1)


def test_a_merge_goes_by_time_and_drops_only_the_ids_that_two_partitions_have():
    given = {"label_timeout": "1h"}
    old = {n: Partition("t", n, given | {"model_per": "partition"}) for n in range(3)}
    labels = [{"id": "done", "label": "a"}, {"id": "early", "label": "b"}]
    send(old[0], [{"id": "a", "y": 1}, {"id": "twice", "y": 2}, {"id": "c", "y": 3}], times=[10, 20, 30])
    send(
        old[2], [{"id": "b", "x": 4, "y": 5}, {"id": "twice", "x": 6}, {"id": "done", "x": 7}], times=[15] * 3
    )
    for partition in old.values():
        send(partition, labels)
    new = Partition("t", 0, given)
    assert merge_waiting(old, new) == 2
    new = stored(new)
    assert waiting(new) == [("a", 0, 0, {"y": 1}), ("b", 2, 0, {"x": 4, "y": 5}), ("c", 0, 2, {"y": 3})]
    later = [{"id": id_, "x": 1} for id_ in ("early", "done", "new")] + [{"id": "b", "label": "a"}]
    send(new, later, numbers=[0] * 4, times=[10**9] * 4)
    assert (new.labels_seen, [one[0] for one in waiting(new)]) == (2, ["a", "c", "done", "new"])
