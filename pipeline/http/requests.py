"""Checks a request's token, and reads the request within its limits."""

import asyncio
import hmac
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from awoe.core.config.limits import quoted
from awoe.core.formats.json import without_nan
from awoe.core.stream.explanations import MOST_REASONS
from awoe.pipeline.http.server import REQUEST_SECONDS
from awoe.pipeline.serve.models import Query

MOST_RECORDS = 1_000
LIST_BYTES = 4 << 20
_MOST = {"explain": MOST_REASONS, "partition": 2**31}


def require_token(request: Request, token: bytes) -> None:
    scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if not (scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)):
        cause = "send the token as `Authorization: Bearer TOKEN`"
        raise HTTPException(HTTPStatus.UNAUTHORIZED, cause, {"WWW-Authenticate": "Bearer"})


def parse_query(text: bytes) -> Query:
    """Starlette would decode the values as UTF-8, and a key may be any bytes."""
    given: dict[str, Any] = {}
    pairs = parse_qsl(text.decode("latin-1"), keep_blank_values=True, encoding="latin-1") if text else []
    for name, value in pairs:
        if name not in Query._fields or name in given:
            cause = f"{quoted(name)} is repeated, or is none of {', '.join(Query._fields)}"
            raise HTTPException(HTTPStatus.BAD_REQUEST, cause)
        if name in _MOST and not (value.isdecimal() and len(value) < 11 and int(value) <= _MOST[name]):
            raise HTTPException(
                HTTPStatus.BAD_REQUEST, f"?{name}= takes a whole number up to {_MOST[name]:,}"
            )
        given[name] = int(value) if name in _MOST else value.encode("latin-1") if name == "key" else value
    return Query(**given)


async def read_body(request: Request, most: int) -> bytes:
    """Starlette's own limit is fixed at the start, and this one depends on the models that come later."""
    body, declared, parts = bytearray(), int(request.headers.get("content-length", 0)), request.stream()
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            while max(declared, len(body)) <= most:
                if (part := await anext(parts, None)) is None:
                    return bytes(body)
                body += part
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {REQUEST_SECONDS} s") from None
    raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body has more than {most:,} bytes")


def split_list(body: bytes) -> list[bytes] | None:
    """Returns the messages of a JSON array, or None for any other body, which is one message."""
    if not body.lstrip().startswith(b"["):
        return None
    try:
        items = msgspec.json.decode(without_nan(body), type=list[msgspec.Raw])
    except (ValueError, RecursionError) as error:
        cause = "is nested too deeply" if isinstance(error, RecursionError) else f"is not JSON: {error}"
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the list {cause}") from None
    if len(items) > MOST_RECORDS:
        cause = f"the list has more than {MOST_RECORDS:,} records"
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
    return list(map(bytes, items))
