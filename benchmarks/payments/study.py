"""The table that `make bench` prints."""

from collections.abc import Iterator

from benchmarks.kafka import own_cluster
from benchmarks.payments.generator import payments
from benchmarks.payments.peer import through_river
from benchmarks.payments.trial import OVERFLOW, RECORDS, Quality, quality, send, through_worker
from benchmarks.report import percent, table


def _row(name: str, found: Quality) -> list[str]:
    shares = percent(found.mean_probability, 2), percent(found.fraud_rate, 2)
    return [name, f"{found.roc_auc:.3f}", f"{found.average_precision:.3f}", *shares]


def beside_river(scale: float) -> None:
    stream = list(payments(int(RECORDS * scale)))

    def rows() -> Iterator[list[str]]:
        yield _row("River's adaptive random forest", quality(stream, through_river(stream)))
        with own_cluster() as cluster:
            send(cluster, stream, "payments")
            for limit in ([], [OVERFLOW]):
                for learner in ("awoe", "awoe-plus"):
                    published = through_worker(cluster, stream, "payments", f"--learner={learner}", *limit)
                    yield _row(f"`{' '.join([learner, *limit])}`", quality(stream, published))

    header = ["", "ROC AUC", "Average precision", "Mean probability of fraud", "Fraud rate"]
    table(f"{len(stream):,} payments, of which only the frauds are reported", header, rows())
