"""The routes of `awoe serve`."""

import asyncio
from functools import partial
from http import HTTPStatus
from itertools import islice
from math import nan
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from awoe.core.config.limits import Refusal
from awoe.pipeline.http.app import build_app
from awoe.pipeline.http.requests import LIST_BYTES, parse_query, read_body, require_token, split_list
from awoe.pipeline.serve.models import Models, Query

Answers = list[bytes | Refusal]
_MOST_REQUESTS = 800  # This leaves connections for the probes, which are always answered.
_QUICK_BYTES = 64 << 10  # Less is answered sooner than a thread would be worth.


def serve_app(models: Models, token: bytes | None) -> ASGIApp:
    registry = CollectorRegistry()
    requests = Counter("awoe_serve_requests", "Requests for predictions.", ["status"], registry=registry)
    lag = Gauge("awoe_serve_lag_seconds", "Time since the models were the group's latest.", registry=registry)
    lag.set_function(lambda: nan if models.lag_seconds is None else models.lag_seconds)
    app = build_app(
        registry,
        lambda: {"healthy": True},
        lambda: {"ready": models.is_ready, "lag_seconds": models.lag_seconds},
        Route("/predict", _Predictor(models, token).respond, methods=["POST"]),
        Route("/openapi.json", lambda _: FileResponse(Path(__file__).with_name("openapi.json"))),
    )

    async def with_lag_and_count(scope: Scope, receive: Receive, send: Send) -> None:
        async def on_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                if scope["path"] == "/predict":
                    requests.labels(int(message["status"])).inc()
                if (seconds := models.lag_seconds) is not None:
                    message["headers"].append((b"awoe-lag-seconds", b"%.3f" % seconds))
            await send(message)

        await app(scope, receive, on_send)

    return with_lag_and_count


class _Predictor:
    """Requests that arrive together share a batch, which costs little more than one of them would."""

    def __init__(self, models: Models, token: bytes | None) -> None:
        self._models, self._token = models, token
        self._pending: dict[Query, list[tuple[list[bytes], asyncio.Future[Answers]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # The loop itself does not keep them alive.
        self._turn = asyncio.Lock()
        self._room = asyncio.Semaphore(_MOST_REQUESTS)

    async def respond(self, request: Request) -> Response:
        if self._token:
            require_token(request, self._token)
        if self._room.locked():
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{_MOST_REQUESTS} requests are under way")
        async with self._room:
            return await self._predict(request)

    async def _predict(self, request: Request) -> Response:
        query = parse_query(request.scope["query_string"])
        body = await read_body(request, max(LIST_BYTES, self._models.record_bytes))
        listed, predictions = split_list(body), []
        for number, answer in enumerate([] if listed == [] else await self._ask(query, listed or [body])):
            if isinstance(answer, Refusal):
                cause = f"record {number}: {answer}" if listed else str(answer)
                raise HTTPException(HTTPStatus.BAD_REQUEST, cause)
            predictions.append(answer)
        joined = b",".join(predictions)
        return Response(joined if listed is None else b"[%s]" % joined, media_type="application/json")

    def _ask(self, query: Query, values: list[bytes]) -> "asyncio.Future[Answers]":
        loop = asyncio.get_running_loop()
        if query not in self._pending:
            self._tasks.add(task := loop.create_task(self._answer(query)))
            task.add_done_callback(self._tasks.remove)
        self._pending.setdefault(query, []).append((values, future := loop.create_future()))
        return future

    async def _answer(self, query: Query) -> None:
        """Long work goes to a thread, so that the probes are answered meanwhile."""
        async with self._turn:
            asked = self._pending.pop(query)
            work = partial(self._models.answer, query, every := [one for own, _ in asked for one in own])
            is_long = query.explain or sum(map(len, every)) > _QUICK_BYTES
            try:
                answers = iter(await asyncio.to_thread(work) if is_long else work())
                for values, future in asked:
                    own = list(islice(answers, len(values)))
                    if not future.cancelled():
                        future.set_result(own)
            except Exception as error:  # Each request reports it.
                for _, future in asked:
                    if not future.done():
                        future.set_exception(error)
