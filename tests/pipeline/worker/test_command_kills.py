"""Under SIGKILL, each command takes effect once, at the offset that its receipt names."""

import json
import signal
from collections import Counter, defaultdict
from itertools import groupby

import msgspec
import pytest

from awoe.core.stream.forgetting import forget_ignored
from awoe.core.stream.held_labels import settle
from awoe.pipeline.partition.partition import Inputs, Partition, only_models
from awoe.pipeline.recovery.models import read_partition
from awoe.pipeline.state.control import Checkpoint, Command, ControlState
from awoe.pipeline.state.records import unseal
from tests.pipeline.worker.scenarios import Scenario
from tests.support.processes import free_port

pytestmark = pytest.mark.kills

PAUSE, RESUME, RESTORE = ["pause"], ["resume"], ["restore", "--to", "earliest", "--yes"]
PROMOTE = ["restore", "--yes", "--from-group"]
DECIDE = ["set", "--threshold", "high=0.7", "--explain", 1, "--label-timeout", 300]
NARROW = ["set", "--ignore-field", "y", "--limit", "waiting_records=120", "--explain", 0]
# Each life has the commands that are given before it, and the moment at which it ends.
LIVES = [
    ([], "mid-checkpoint:2"),
    ([], None),
    ([PAUSE], "mid-command:1"),
    ([DECIDE], "mid-command:4"),
    ([RESTORE], "mid-transaction:7"),
    ([RESUME, PROMOTE], "mid-command:3"),
    ([NARROW], "mid-commit:6"),
    ([], None),
]
MORE_LIVES = [
    ([RESTORE], "mid-snapshot:3"),
    ([], "mid-checkpoint:5"),
    ([PAUSE], "mid-batch:7"),
    ([], "mid-recovery:1"),
    ([RESUME], "mid-manifest:3"),
    ([RESTORE], "mid-commit:5"),
    ([], None),
]
KEYED = {"learner": "awoe", "model_per": "key", "label_timeout": "400", "default_label": "low"}


def every_version(rig, kind, record, name=""):
    """Returns all that was written under the entries that begin so, in order, by input partition."""
    state, found = rig.state(), defaultdict(list)
    for message in rig.read(kind):
        if (key := state.parse_key(message))[1].startswith(name) and (data := message.value()):
            found[key[0][1]].append(unseal(data, record, name) if record else data)
    return found


def inputs_among(sent, start, stop):
    keys, values, timestamps = ([one[at] for one in sent[start:stop]] for at in (1, 2, 3))
    return Inputs(values, keys, range(start, stop), timestamps)


def unbroken(rig, number, given, states, commands, uploaded):
    """Yields what a partition that never died would publish, with the commands at their recorded offsets."""
    events = {}  # Each is recorded again and again.
    for one in states:
        events |= {kept.location.sha256: kept for kept in one.checkpoints}
        events |= {receipt.id: receipt for receipt in one.history}
    own, partition = [one for one in rig.sent if one.partition == number], Partition(rig.topic, number, given)
    parts, start, explain = {}, 0, 0
    for name, event in [*sorted(events.items(), key=lambda item: item[1].progress.offset), (None, None)]:
        stop = event.progress.offset if event else len(own)
        if stop > start:
            yield partition.process(inputs_among(own, start, stop))
        start, command = stop, commands.get((name, number)) or commands.get((name, 0))
        if not event or isinstance(event, Checkpoint):
            parts[name] = only_models(partition.export(everything=True).changed)
            continue
        if event.command == "set":
            options = command.options | ({"ignore_field": command.ignored} if command.ignored else {})
            explain = options.pop("explain")
            partition.change_options(options)
        elif event.command == "restore":
            models = parts.get(command.location.sha256) or msgspec.msgpack.decode(b"".join(uploaded))
            options = partition.options.flat() | command.options
            new = Partition.restore(*partition.place, models, options, override=True)
            forget_ignored(new.stream)
            for _, _, reached in command.offsets:
                assert reached <= stop
                new.stream.is_paused = False
                new.process(inputs_among(own, reached, stop))
                settle(partition.stream, new.stream)
            assert partition.take_models(new) == 0
        else:
            partition.stream.is_paused = command.is_paused
        partition.follow(ControlState(version=event.version, explain=explain))
    yield partition


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "rival", "lives"),
    [
        (KEYED, KEYED | {"learner": "hoeffding-tree"}, LIVES),
        (
            {"learner": "awoe", "model_per": "partition", "threshold": "high=0.3"},
            {"entity_field": ["shop"]},
            LIVES + MORE_LIVES,
        ),
    ],
)
def test_kills_during_commands_and_checkpoints_lose_and_repeat_nothing(make_rig, given, rival, lives):
    rig, scenario = make_rig(2), Scenario(given, labels="late")
    challenger, (records, _) = rig.challenger().use(**rival), scenario.messages(1_000 * len(lives), 2)
    options = [*scenario.arguments(), "--checkpoint-every", 1_000, "--checkpoints", 2, "--exit-when-idle", 0]
    options, port = [*options, "-X", "group.instance.id=only"], free_port()
    for number, (given_now, fault) in enumerate(lives):
        for command in given_now:  # A dead worker still counts as a member, and does not answer.
            assert command is not PROMOTE or challenger.work() == 0
            rig.steer(*command, *[challenger.group] * (command is PROMOTE), "--timeout", 0)
        rig.send(records[number * len(records) // len(lives) : (number + 1) * len(records) // len(lives)])
        worker = rig.start(*options, fault=fault and f"SIGKILL:{fault}", port=port)
        assert worker.process.wait(180) == (-signal.SIGKILL if fault else 0), fault
        if not number:  # The checks read every version, and compaction would begin after ten minutes.
            for kind in ("state", "control", "checkpoints"):
                rig.configure(f"{rig.group}.{kind}", "segment.ms", "86400000")

    states, expected = every_version(rig, "state", ControlState, "steering"), defaultdict(list)
    sent = every_version(rig, "control", Command)
    commands = {(one.id, number): one for number, some in sent.items() for one in some}
    uploads = every_version(rig, "checkpoints", None, "file/")
    for number in range(2):
        last = states[number][-1]
        assert [one.command for one in last.history].count("set") == 2
        assert [one.changes["learner"][0] for one in last.history if challenger.group in one.source] == [
            "awoe"
        ]
        assert not any(one.refusal or one.lost_records or not one.progress.offset for one in last.history)
        assert not last.is_paused and any(one.is_paused for one in states[number])
        befores = Counter(one.before for one in last.checkpoints)
        assert befores[""] == 2 and 2 <= befores["restore"] + befores["set"] <= 4
        *outputs, partition = unbroken(rig, number, given, states[number], commands, uploads[number])
        for made in outputs:
            for key, value in zip(made.prediction_keys, made.prediction_values, strict=True):
                expected["predictions", key].append((value, None))
            for key, value in made.alarms:
                expected["drift", key].append((value, None))
            for key, value, headers in made.dead_letters:
                expected["dead-letters", key].append((value, headers))
        stored = read_partition(rig.state(), partition.place)
        assert stored.score_log.rows().tobytes() == partition.score_log.rows().tobytes() != b""
        labels = sum((made.outcome.labels for made in outputs), Counter())
        assert labels.items() <= rig.stored(number).progress().counts.items() and labels["matched"]
    published = rig.published()
    assert published == expected
    for (kind, _), messages in published.items():
        if kind == "predictions":
            runs = [one for one, _ in groupby(json.loads(value)["model_version"] for value, _ in messages)]
            assert 3 <= len(runs) == len(set(runs))
    live = {message.key(): message.value() for message in rig.read("checkpoints")}
    slots = Counter(
        tuple(key.split(b"/")[2:4]) for key, value in live.items() if value and b"/file/" not in key
    )
    listed = sum(len(some[-1].checkpoints) for some in states.values())
    assert listed <= len(slots) <= listed + 2  # A kill may leave one more for each partition.
