"""All that these tests use of awoe's inner names. When code moves, only this file follows."""

from awoe.pipeline.cli.main import app, run
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.recovery.digest import counted
from awoe.pipeline.state.model_file import read_model_file
from awoe.pipeline.state.snapshot import Stored
from tests.support.records import process


def exit_status(*arguments):
    return run(list(map(str, arguments)))


def parsed(*arguments):
    """The values with which a command line would call its command."""
    return app.parse_args(list(arguments))[1].arguments


def started_from(model_file):
    return Partition("t", 0, {}, read_model_file(model_file))


def restored(topic, entries):
    stored = Stored(0, entries)
    return Partition.restore(topic, 0, stored.parts(stored.manifest()), {})


def recovered(topic, entries, to_replay, batch_size):
    """As a worker's recovery does it: the snapshot, and a replay that must arrive at the stored digests."""
    stored, partition = Stored(0, entries), restored(topic, entries)
    reached, end = stored.manifest().progress, stored.progress()
    for inputs, labels in _batches(to_replay, end.label_topic, batch_size):
        reached = counted(reached, len(inputs.values), process(partition, inputs, labels))
    assert (reached.messages, reached.digests) == (end.messages, end.digests)
    return partition


def outputs_of(partition, messages, label_topic=None, batch_size=1_000):
    made = {"predictions": [], "drift": [], "dead-letters": []}
    for batch in _batches(messages, label_topic, batch_size):
        outputs = process(partition, *batch)
        made["predictions"] += zip(outputs.prediction_keys, outputs.prediction_values, strict=True)
        made["drift"] += outputs.alarms
        made["dead-letters"] += outputs.dead_letters
    return made


def _batches(messages, label_topic, size):
    """A message is its value, key, offset and timestamp, and its partition if it is of the label topic."""
    for start in range(0, len(messages), size):
        *columns, sources = map(list, zip(*messages[start : start + size], strict=True))
        yield Inputs(*columns), {at: (label_topic, n) for at, n in enumerate(sources) if n is not None}
