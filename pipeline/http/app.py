"""The routes that every server has, and the form of its errors."""

from collections.abc import Callable, Mapping
from http import HTTPStatus

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

State = Callable[[], Mapping[str, object]]


def build_app(registry: CollectorRegistry, health: State, readiness: State, *others: Route) -> Starlette:
    """`health` returns a JSON object with the field `healthy`, and `readiness` one with `ready`."""
    ProcessCollector(registry=registry)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def refuse(_: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        headers, cause = dict(error.headers or {}), error.detail
        if "Allow" in headers:
            cause = f"this route takes {headers['Allow']}"
        elif cause == HTTPStatus.NOT_FOUND.phrase:
            cause = f"the routes are {', '.join(route.path for route in routes)}"
        # Closing the connection spares reading the rest of the request's body.
        return JSONResponse({"error": cause}, error.status_code, headers | {"Connection": "close"})

    probes = _probe("/healthz", "healthy", health), _probe("/readyz", "ready", readiness)
    routes = [*others, *probes, Route("/metrics", metrics)]
    app = Starlette(routes=routes, exception_handlers={HTTPException: refuse})
    app.router.redirect_slashes = False
    return app


def _probe(path: str, field: str, state: State) -> Route:
    async def respond(_: Request) -> Response:
        now = state()
        return JSONResponse(now, HTTPStatus.OK if now[field] else HTTPStatus.SERVICE_UNAVAILABLE)

    return Route(path, respond)
