"""`python -m tests.pipeline.worker.launcher SIGNAL:MOMENT:N worker ...` is `awoe`, but sends itself
the signal on reaching the moment for the Nth time.

For a kill, batches, chunks and transactions are made small, so that a short stream has many of each.
Snapshots are then written between batches, and keyed models sleep.
"""

import itertools
import os
import signal
import sys
import threading

from awoe.core.learners.plus.refit.booster import NEVER
from awoe.core.model import cache
from awoe.pipeline.cli.main import main
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.recovery import Recovery
from awoe.pipeline.state import snapshot
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import unseal
from awoe.pipeline.worker import labels, lookahead, loop, merge, task
from awoe.pipeline.worker.publisher import Publisher
from awoe.pipeline.worker.task import Task

BATCH = 200
SNAPSHOT_EVERY = 4 * BATCH


def after(owner, name, action):
    original = getattr(owner, name)

    def wrapper(*arguments):
        result = original(*arguments)
        action(*arguments)
        return result

    setattr(owner, name, wrapper)


def is_half_fitted(partition):
    boosters = (
        one.load().engine.learner.by_name["refit"].booster for one in partition.stream.models.values()
    )
    return any(booster._growing and booster.review_at == NEVER for booster in boosters)


def install(signal_name, wanted, count):
    visits = itertools.count(1)

    histories = {}  # each task's commands, as they were last sent
    holds_outputs = threading.Event()  # the open transaction does

    def strike():
        os.kill(os.getpid(), signal.Signals[signal_name])

    def reach(moment, before=lambda: None):
        if moment == wanted and next(visits) == count:
            before()
            strike()

    def processed(partition, *_):
        is_live = threading.current_thread() is threading.main_thread()
        reach("mid-batch" if is_live else "mid-recovery")
        if wanted == "mid-refit" and is_live and is_half_fitted(partition):
            reach("mid-refit")

    def recovered(recovery):
        has_model = not (recovery._spans_topic and recovery._place[1])
        if wanted == "mid-recovery" and has_model:  # the replay was too short to reach it
            strike()

    def sent(publisher, task, step):
        def flush():  # so that the log really holds messages of the open transaction
            publisher.transactions._producer.flush(10)

        if step.outputs:
            holds_outputs.set()
        if step.writes:
            reach("mid-checkpoint", flush)
        if control_state := dict(step.entries).get("steering"):
            history = unseal(control_state, ControlState, "it").history
            if histories.setdefault(task, history) != history:
                histories[task] = history
                reach("mid-command", flush)
        if step.snapshot_seconds is not None:
            reach("mid-manifest", flush)
        elif any(name.startswith("part/") for name, _ in step.entries):
            reach("mid-snapshot", flush)
        elif step.outputs:
            reach("mid-transaction", flush)

    def persist(transactions, call):
        def commit():  # on odd visits the kill races the request; on even ones, Kafka has committed
            transactions._producer.flush(10)
            request = threading.Thread(target=call, args=(10,))
            request.start()
            request.join(0.0003 * count if count % 2 else None)

        # Most transactions hold only chunks of a snapshot, and a kill in their commit would prove little.
        if call == transactions._producer.commit_transaction and holds_outputs.is_set():
            holds_outputs.clear()
            reach("mid-commit", commit)
        persist_plainly(transactions, call)

    persist_plainly, Transactions._persist = Transactions._persist, persist
    after(Partition, "take", processed)
    after(Recovery, "run", recovered)
    after(Publisher, "_send", sent)


def shrink():
    loop.FIRST_BATCH = loop.LARGEST_BATCH = labels.LABELS_AT_ONCE = merge.LABELS_AT_ONCE = BATCH
    loop.LEAST_BATCH = BATCH
    labels.LOOKAHEAD = lookahead.LOOKAHEAD = BATCH // 10  # a merge must be able to see that far
    snapshot.CHUNK_BYTES, snapshot.TRANSACTION_BYTES = 2_000, 8_000
    task.SMALL_SNAPSHOT_BYTES, loop.SNAPSHOT_BYTES_PER_TURN = 10_000, 100_000
    cache.MOST_LOADED = 2
    Task._is_snapshot_due = lambda one: (
        one.progress.messages - one._snapshot_progress.messages >= SNAPSHOT_EVERY
    )


if __name__ == "__main__":
    signal_name, moment, count = sys.argv.pop(1).split(":")
    if signal_name == "SIGKILL":
        shrink()
    install(signal_name, moment, int(count))
    main()
