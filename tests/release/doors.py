"""All that these tests use of awoe's inner names. When code moves, only this file follows."""

import json
from collections import Counter

from awoe.core.config.options import Options
from awoe.pipeline.cli.main import app, run
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.state.model_file import read_model_file
from awoe.pipeline.state.snapshot import Stored
from tests.support.records import process


def exit_status(*arguments):
    return run(list(map(str, arguments)))


def parsed(*arguments):
    """Returns the values with which a command line would call its command."""
    return app.parse_args(list(arguments))[1].arguments


def started_from(model_file, topic="t", **given):
    return Partition(topic, 0, given, read_model_file(model_file))


def restored(topic, number, entries):
    stored = Stored(0, entries)
    return from_parts(stored.parts(stored.manifest()), topic, number)


def from_parts(parts, topic="t", number=0):
    return Partition.restore(topic, number, parts, {})


def blank_like(partition):
    """Returns a partition with the same options and schemas, which has learnt nothing."""
    schemas = partition.decoder.schemas.export()
    return Partition(*partition.place, partition.options.flat(), None, lambda id_: schemas.get(str(id_)))


def default_options():
    return Options().flat()


def options_of(partition):
    return json.loads(json.dumps(partition.options.flat()))


def models_of(partition):
    """Returns what is known of each model, by its name."""
    return {
        name: {
            "labels_seen": model.labels_seen,
            "features": [[one.name, one.categories] for one in model.load().features],
            "classes": list(model.load().classes.labels),
        }
        for name, model in partition.stream.models.items()
    }


def arrays_of(partition):
    return partition.stream.saved().models


def is_paused(partition):
    return partition.stream.is_paused


def firing_in(partition):
    return [(one.kind, one.subject, one.problem) for one in partition.health().firing]


def outputs_of(partition, messages, label_topic=None):
    """A message is its value, key, offset, timestamp, label topic's partition and input's partition."""
    *columns, label_partitions, partitions = map(list, zip(*messages, strict=True))
    labels = {at: (label_topic, n) for at, n in enumerate(label_partitions) if n is not None}
    partitions = partitions if partition.options.model_per == "topic" else ()
    outputs = process(partition, Inputs(*columns, partitions=partitions), labels)
    return {
        "predictions": list(map(json.loads, outputs.prediction_values)),
        "alarms": [json.loads(value) for _, value in outputs.alarms],
        "dead_letters": outputs.dead_letters,
        "labels": Counter(outputs.outcome.labels),
    }
