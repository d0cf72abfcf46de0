"""Keeping a worker at work while a test does something to it."""

from collections import Counter
from contextlib import contextmanager
from threading import Event, Thread


@contextmanager
def flowing(rig, messages, per_second=400):
    """Sends a trickle while the block runs, and the rest after it."""
    done = Event()

    def feed():
        start = 0
        while not done.wait(0.05) and start < len(messages):
            rig.send(messages[start : (start := start + per_second // 20)])
        rig.send(messages[start:])

    feeder = Thread(target=feed)
    feeder.start()
    try:
        yield
    finally:
        done.set()
        feeder.join()


def wait_for_work(worker, partitions):
    """Until the worker holds so many partitions, and has since committed records."""
    worker.wait_for(lambda: len(worker.partitions()) == partitions, f"{partitions} partitions")
    before = worker.total("awoe_records_total")
    worker.wait_for(lambda: worker.total("awoe_records_total") > before, "records")


def finish(rig, worker):
    """Live input from several partitions has a known order only with `rig.use(model_per="partition")`."""
    ends = Counter(sent.partition for sent in rig.sent)
    worker.wait_for(lambda: all(rig.stored(n).progress().offset == end for n, end in ends.items()), "the end")
    worker.stop()
    rig.assert_unbroken()
