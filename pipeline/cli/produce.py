"""`awoe produce` sends a source's records to a topic."""

import logging
import signal
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.pipeline.cli.kafka_options import KafkaOptions
from awoe.pipeline.cli.learning_options import FieldOptions
from awoe.pipeline.cli.source_options import SourceOptions, default_topic
from awoe.producers.feed import Reading
from awoe.producers.files import is_json_lines
from awoe.producers.label_column import label_guess
from awoe.producers.late_labels import Labelling
from awoe.producers.listing import files_of, name_of
from awoe.producers.messages import Message, encoded_messages, verbatim_messages
from awoe.producers.open import is_named, open_feed
from awoe.producers.sources import check_amounts

if TYPE_CHECKING:
    from awoe.producers.emit import Emitter

LEAST_RATE = 1e-6

log = logging.getLogger(__name__)


def produce(
    source: str,
    *,
    topic: str | None = None,
    label_topic: str | None = None,
    rate: float | None = None,
    forever: bool = False,
    key: str | None = None,
    key_field: str | None = None,
    stream: SourceOptions = SourceOptions(),
    fields: FieldOptions = FieldOptions(),
    kafka: KafkaOptions = KafkaOptions(),
) -> None:
    """Send a generator's, a data set's or a file's records to a topic.

    Parameters
    ----------
    source
        sea, led, hyperplane, waveform, friedman, cards, clicks, covertype, electricity, poker, or a file,
        folder or glob.
    topic
        Created if it is missing. Default: `records.sea` and so on, or the file's name without its extension.
    label_topic
        Send the labels to this topic, for a worker's --label-topic. It is created if it is missing.
    rate
        Records per second. Default: as fast as the broker takes them.
    forever
        Repeat until stopped. A generator repeats its drifts with fresh records.
    key
        The key of every message. Default: the source's name, so that one partition gets them all.
    key_field
        Take each message's key from this field.
    """
    from awoe.pipeline.kafka.topics import Topic, ensure_topics
    from awoe.producers.emit import Emitter

    if key is not None and key_field is not None:
        raise UserError("give --key or --key-field, not both")
    if rate is not None and not rate >= LEAST_RATE:
        raise UserError(f"--rate must be above 0 records per second, not {rate:g}; leave it out for no limit")
    name = source.lower() if is_named(source) else name_of(source)
    topic = topic or default_topic(source)
    if label_topic == topic:
        raise UserError(f"--label-topic must differ from the records' topic, {topic}")
    names = [topic, label_topic] if label_topic else [topic]
    topics = [Topic(one) for one in names]
    reading = stream.reading(
        source, Options.of(stream.implied(source) | fields.given()), fields.given(), key_field
    )
    labelling = replace(stream.labelling(reading.options), is_apart=bool(label_topic))
    messages = _messages(source, name if key is None else key, reading, labelling, stream, forever)
    first = list(islice(messages, 1))  # A mistake in the source then shows before the topic is created.
    cluster = kafka.connect()
    ensure_topics(cluster, topics)
    emitter = Emitter(cluster.producer, topic, label_topic)
    target = " and ".join(f"topic {one}" for one in names)
    log.info("sending to %s", target)
    _send(emitter, chain(first, messages), rate)
    if emitter.first_failure:
        lost = f"{emitter.undelivered:,} of {emitter.messages:,} messages"
        raise cluster.explain(emitter.first_failure, f"deliver {lost} to {target}")


def _messages(
    source: str, key: str, reading: Reading, labelling: Labelling, stream: SourceOptions, forever: bool
) -> Iterator[Message]:
    is_one_file = files_of(source) == [Path(source)]
    if is_one_file and is_json_lines(Path(source)) and not reading.given and labelling == Labelling():
        check_amounts(stream.records, stream.seed)
        passes = count() if forever else range(1)
        copies = (verbatim_messages(Path(source), key, reading) for _ in passes)
        return chain.from_iterable(islice(copy, stream.records) for copy in copies)
    feed = open_feed(source, reading, stream.records, stream.seed, forever)
    if feed.label_field:
        log.info("%s", label_guess(feed, reading) or f"the label is {feed.label_field!r}")
    return encoded_messages(labelling.apply(feed, stream.seed), key, feed.fields or reading.options.fields)


def _send(emitter: "Emitter", messages: Iterator[Message], rate: float | None) -> None:
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(number, lambda *_: emitter.stop()) for number in stops]
    start = time.monotonic()
    try:
        emitter.send(messages, rate)
    finally:  # After a broken line too, the user must know how much of the file is in the topic.
        for number, handler in zip(stops, earlier, strict=True):
            signal.signal(number, handler)
        seconds = time.monotonic() - start
        delivered = emitter.messages - emitter.undelivered
        log.info(f"delivered {delivered:,} messages for {emitter.records:,} records in {seconds:.1f} s")
