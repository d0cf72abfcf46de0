"""`awoe serve` on loopback: its rate beside the same server with a constant answer, and how far it lags.

`python -m benchmarks.serving PORT` is that server.
"""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any
from urllib.request import urlopen

import numpy as np
from msgspec.json import decode

from awoe.pipeline.http.server import listen, serve_until_signalled
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.kafka import PAPER, PATIENCE_SECONDS, command_of, own_cluster, running, scrape
from benchmarks.report import count, percent, table
from tests.support.processes import AWOE, free_port, unique_name, wait_until

RECORD = b'{"id": "a1", "features": {"x1": 4.25, "x2": 3.5, "x3": 1.75}}'
REQUEST = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(RECORD), RECORD)
ROUNDS = 5


async def constant(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(RECORD))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": RECORD})


def ask(port: int) -> Any:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/predict", RECORD) as response:
        return decode(response.read())


@contextmanager
def server(*command: str) -> Iterator[int]:
    with running([*command, str(port := free_port())]):
        wait_until(lambda: ask(port), "the server", PATIENCE_SECONDS)
        yield port


async def load(port: int, connections: int, requests: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile of their milliseconds."""
    waits = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for _ in range(requests // connections):
            began = time.perf_counter()
            writer.write(REQUEST)
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            waits.append(time.perf_counter() - began)
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(connections)))
    return len(waits) / (time.perf_counter() - began), 1_000 * float(np.percentile(waits, 99))


def _rates(ours: int, theirs: int, requests: int) -> Iterator[list[str]]:
    for connections in (1, 8, 32):
        rounds = [
            [asyncio.run(load(port, connections, requests)) for port in (ours, theirs)] for _ in range(ROUNDS)
        ]
        rate, slowest = np.median([own for own, _ in rounds], axis=0)
        share = median(own[0] / other[0] for own, other in rounds)
        yield [str(connections), count(rate), percent(share), f"{slowest:.1f}"]


def requests(scale: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = str(Path(folder, "sea.awoe"))
        subprocess.run(
            [*AWOE, "evaluate", "sea", PAPER, "--records=100000", "--save", model],
            check=True,
            capture_output=True,
        )
        with (
            server(*AWOE, "serve", model, "--port") as ours,
            server(sys.executable, "-m", __name__) as theirs,
        ):
            header = ["Connections", "Requests/s", "Share of a constant's", "99th percentile, ms"]
            table("`awoe serve`, one SEA record a request", header, _rates(ours, theirs, int(3_000 * scale)))


def lag(scale: float) -> None:
    """How long after the worker has counted a commit's labels the server has learnt them too."""
    records, lags = int(300_000 * scale), []
    with own_cluster() as cluster:
        topic, group, port, broker = unique_name("sea"), unique_name("bench"), free_port(), cluster.servers
        ensure_topics(cluster, [Topic(topic, 1)])
        produce = [*AWOE, "produce", "sea", f"--topic={topic}", f"--records={records}", "--rate=10000"]
        with (
            running(command_of("worker", cluster, topic, group, port)),
            server(*AWOE, "serve", f"--group={group}", f"--bootstrap-servers={broker}", "--port") as served,
            running([*produce, f"--bootstrap-servers={broker}"]),
        ):
            committed = 0.0
            while committed < records:
                committed, began = scrape(port).get("awoe_records_total", 0), time.monotonic()
                while ask(served)["labels_seen"] < committed:
                    time.sleep(0.02)
                lags += [time.monotonic() - began] * bool(committed)
                time.sleep(0.1)
    row = ["10,000", f"{median(lags):.2f}", f"{max(lags):.2f}"]
    table("`awoe serve` behind a group", ["Records/s", "Median lag, s", "Greatest, s"], [row])


if __name__ == "__main__":
    serve_until_signalled(constant, listen("127.0.0.1", int(sys.argv[1]), False, "a constant", "port"))
