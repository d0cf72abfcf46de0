"""The releases' state topics, without a broker."""

import gzip
import json
from base64 import b64decode

import msgspec
import pytest

from tests.release import doors, frozen, promises
from tests.release.frozen import FIXTURES, GROUPS

UNLABELLED = -1


def partitions_of(case):
    """Yields each partition as it is restored, with its entries."""
    for number, entries in frozen.entries_by_partition(case).items():
        yield doors.restored(case["topic"], number, entries), entries


def own(messages, case, partition):
    is_alone = len(frozen.entries_by_partition(case)) == 1
    return [message for message in messages if is_alone or message[5] == partition.place[1]]


@pytest.mark.parametrize("name", GROUPS)
def test_a_snapshot_opens_with_its_options_and_models(name):
    case = GROUPS[name]
    for partition, entries in partitions_of(case):
        promises.assert_options(partition, frozen.manifest_in(entries)["options"])
        models = {key[6:]: data for key, data in frozen.parts_in(entries).items() if key.startswith("model/")}
        models.pop("", None)  # This is the seed of new keys.
        if "file" in case:  # These models are images, which the release also wrote out as arrays.
            assert all(data.startswith(b"AWOI") for data in models.values())
            promises.assert_models(partition, frozen.models_in(case["file"]))
        else:
            promises.assert_models(partition, {key: frozen.arrays_in(data) for key, data in models.items()})
        assert doors.is_paused(partition) == (name == "2-paused")


@pytest.mark.parametrize("name", [name for name in GROUPS if name != "1-own-fields"])
def test_every_waiting_record_takes_its_late_label(name):
    case = GROUPS[name]
    for partition, entries in partitions_of(case):
        waiting = frozen.arrays_in(frozen.parts_in(entries)["waiting"])
        assert partition.pending_records == frozen.manifest_in(entries)["waiting_records"]
        names, now = frozen.decoded(waiting["names"]), int(waiting["timestamp"].max())
        label = "fraud" if name.startswith("2") else "high"
        place = (0, None) if case["label_topic"] else (None, partition.place[1])
        labels = [
            (
                json.dumps(
                    {"id": id_, "payment": {"id": id_}}
                    if name == "1-label-value"
                    else {"id": id_, "label": label}
                ).encode(),
                key and b64decode(key),
                0,
                now,
                *place,
            )
            for id_, key, code in zip(names["ids"], names["message_keys"], waiting["label"], strict=True)
            if code == UNLABELLED
        ]
        assert (
            doors.outputs_of(partition, labels, case["label_topic"])["labels"]["matched"] == len(labels) > 0
        )


# The first has no input after its replay, and the second needs a worker to carry out its restore.
@pytest.mark.parametrize("name", [name for name in GROUPS if name not in ("1-stopped-clock", "2-checkpoint")])
def test_a_snapshot_predicts_as_it_would_have_and_beats_a_blank_model(name):
    case, found, blank = GROUPS[name], [], []
    messages = case["to_replay"] + case["following"]
    for partition, _ in partitions_of(case):
        for made, one in ((found, partition), (blank, doors.blank_like(partition))):
            made += doors.outputs_of(one, own(messages, case, one), case["label_topic"])["predictions"]
    promises.assert_goes_on(name, found, case["predictions"])
    # In turn, these have not recovered from a drift, have only junk labels to score, and lack their field.
    if name not in ("1-hoeffding-tree", "1-label-value", "2-alarm"):
        promises.assert_better(found, blank, messages)


def test_the_waiting_records_keep_what_the_learner_derived_for_them():
    """Without it, their labels would teach the linear model and the boosted trees nothing."""
    case = GROUPS["2-default-label"]
    ((partition, entries),) = partitions_of(case)
    stored = frozen.arrays_in(frozen.parts_in(entries)["waiting"])
    assert stored["notes"].min() > 0
    kept = frozen.arrays_in(partition.export().changed["waiting/0"])
    assert set(kept["values"].astype(str)) >= set(stored["values"].astype(str))


def test_models_that_came_through_both_formats_go_on_and_are_stored_again():
    case = frozen.cases(2, "upgraded")
    assert case["parts"]["model/t/0/0"].startswith(b"AWOI")
    partition = doors.from_parts(case["parts"])
    found = doors.outputs_of(partition, case["following"][:50])["predictions"]
    partition = doors.from_parts(partition.export(everything=True).changed)
    found += doors.outputs_of(partition, case["following"][50:])["predictions"]
    promises.assert_goes_on("2-upgraded", found, case["predictions"])


def test_a_firing_alarm_goes_on_and_resolves():
    case = GROUPS["2-alarm"]
    ((partition, _),) = partitions_of(case)
    assert doors.firing_in(partition) == [("input", "amount", "missing")]
    alarms = doors.outputs_of(partition, case["to_replay"] + case["following"])["alarms"]
    (found,), (released,) = [one for one in alarms if one["kind"] == "input"], case["alarms"]
    assert found.keys() >= released.keys()
    assert all(found[name] == released[name] for name in ("model", "state", "problem", "source"))


def test_a_new_key_starts_from_the_stored_seed():
    ((partition, _),) = partitions_of(GROUPS["2-keys"])
    value, _, *rest = next(one for one in GROUPS["2-keys"]["to_replay"] if b"features" in one[0])
    (prediction,) = doors.outputs_of(partition, [(value, b"new", *rest)])["predictions"]
    assert (prediction["model"], prediction["labels_seen"]) == ("format-2.keys/0/new", 1_500)


class Small(msgspec.Struct):
    """A snapshot of format 1 after 160 records, of which every tenth waits for its label."""

    entries: dict[str, bytes]
    next_prediction: dict


SMALL = msgspec.json.decode(
    gzip.decompress((FIXTURES / "format-1/small-snapshots.json.gz").read_bytes()), type=dict[str, Small]
)


@pytest.mark.parametrize("name", SMALL)
def test_a_young_model_predicts_and_takes_a_late_label(name):
    record = b'{"id": 160, "features": {"x": 0.2, "shop": "b"}}'
    values = [record, b'{"id": 10, "label": "high"}', record]
    messages = [(value, b"k", offset, 1_790_000_000_000, None, 0) for offset, value in enumerate(values)]
    first, second = doors.outputs_of(doors.restored("t", 0, SMALL[name].entries), messages)["predictions"]
    promises.assert_predictions(
        [first], [SMALL[name].next_prediction], ("model", "prediction", "labels_seen")
    )
    assert second["labels_seen"] == first["labels_seen"] + 1
