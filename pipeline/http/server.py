"""Listens on a port, and runs an application on uvicorn."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from operator import itemgetter
from threading import Thread
from typing import Any

import uvicorn
from prometheus_client import CollectorRegistry
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from awoe.core.errors import UserError
from awoe.pipeline.http.app import build_app
from awoe.pipeline.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

REQUEST_SECONDS = 5  # A request's head may take this long to arrive, and its body as long again.
# A proxy must be the one to close an idle connection, or it may send a request into a closed one and
# answer 502. The usual ones wait for one to ten minutes.
_IDLE_SECONDS = 620
_MOST_CONNECTIONS = 900  # A process may usually open 1,024 files.


class _BoundedProtocol(H11Protocol):
    """uvicorn would wait for ever for the rest of a request's head, and keep any number of connections."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_head()
        if len(self.connections) > _MOST_CONNECTIONS:
            self._close_longest_idle()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._await_head()

    def _close_longest_idle(self) -> None:
        idle = (
            (one.timeout_keep_alive_task.when(), one.transport)
            for one in self.connections
            if isinstance(one, H11Protocol) and one.timeout_keep_alive_task and not one.transport.is_closing()
        )
        if longest := min(idle, key=itemgetter(0), default=None):
            longest[1].close()

    def _await_head(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self._deadline = self._deadline or self.loop.call_later(REQUEST_SECONDS, self.transport.close)
        elif self._deadline:
            self._deadline.cancel()
            self._deadline = None


def listen(host: str, port: int, may_be_public: bool, what: str, options: str) -> socket.socket:
    """A name that has addresses of both kinds gets its IPv4 one. An error names `what` and `options`."""
    try:
        found = socket.getaddrinfo(host or None, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found)
        if not (may_be_public or ip_address(address[0]).is_loopback):
            raise UserError(f"whoever reaches {host} could use the models: give --token-file, or --no-token")
        listener = socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"cannot serve {what} on {host}:{port} ({cause}): choose another {options}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # The connections inherit it.
    return listener


def serve_until_signalled(app: ASGIApp, listener: socket.socket) -> None:
    log.info("listening on %s, port %d", *listener.getsockname()[:2])
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has shut down.
        _server_of(app).run([listener])
    log.info("stopped")


@contextmanager
def serving_metrics(metrics: Metrics, host: str, port: int) -> Iterator[None]:
    """Serves a worker's routes from another thread."""
    (registry := CollectorRegistry()).register(metrics)
    app = build_app(
        registry, lambda: {"healthy": metrics.is_healthy()}, lambda: {"ready": metrics.is_ready()}
    )
    server, options = _server_of(app), "--metrics-port or --metrics-host, or --metrics-port 0 for none"
    with listen(host, port, True, "metrics", options) as listener:
        (thread := Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield
        finally:
            server.should_exit = server.force_exit = True
            thread.join(REQUEST_SECONDS)


def _server_of(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_BoundedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # A query holds users' keys.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=REQUEST_SECONDS,
    )
    return uvicorn.Server(config)
