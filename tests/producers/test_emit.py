import socket
import threading

import pytest
from confluent_kafka import KafkaError, Producer

from awoe.pipeline.kafka.embedded import embedded_broker
from awoe.producers.emit import Emitter

MESSAGES = [("key", b"%d" % number, True) for number in range(500)]


def emitter_to(address, settings):
    ours = {"bootstrap.servers": address, "log_level": 0}
    return Emitter(lambda defaults, fixed: Producer(defaults | ours | settings | fixed), "topic")


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_a_full_queue_is_waited_out():
    with embedded_broker() as address:
        emitter = emitter_to(address, {"queue.buffering.max.messages": 50})
        emitter.send(MESSAGES)
    assert (emitter.records, emitter.undelivered) == (500, 0)


def test_a_broker_that_is_gone_ends_the_sending_and_every_message_is_counted(closed_port):
    emitter = emitter_to(closed_port, {"message.timeout.ms": 100, "queue.buffering.max.messages": 50})
    emitter.send(MESSAGES)
    failure = emitter.first_failure.code()
    assert (emitter.messages, emitter.undelivered, failure) == (50, 50, KafkaError._MSG_TIMED_OUT)


def test_a_stop_does_not_wait_for_a_broker_that_is_gone(closed_port, monkeypatch):
    monkeypatch.setattr("awoe.producers.emit.PARTING_SECONDS", 0.1)
    emitter = emitter_to(closed_port, {})
    threading.Timer(0.3, emitter.stop).start()
    emitter.send(MESSAGES)
    assert emitter.undelivered == emitter.messages > 0
    assert emitter.first_failure.code() == KafkaError._PURGE_QUEUE


def test_a_message_that_is_too_large_is_not_skipped():
    with embedded_broker() as address:
        emitter = emitter_to(address, {})
        emitter.send([MESSAGES[0], ("key", b"x" * 2_000_000, True), *MESSAGES])
    assert (emitter.messages, emitter.undelivered) == (2, 1)
