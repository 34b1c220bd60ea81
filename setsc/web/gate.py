"""What every request passes: its host or key, its size, the load, and the metrics."""

import asyncio
import json
import secrets
import time
from functools import partial
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from setsc.data.predictions import Predictions
from setsc.web.listening import is_from_this_machine
from setsc.web.schemas import MOST_BYTES
from setsc.workflows.serve import Service

_PATHS = ("/", "/classify", "/v1/systemone", "/health", "/metrics", "/openapi.json")
MOST_IN_HAND = 256  # requests
_SECONDS_TO_ARRIVE = 30


class Refuse(Exception):
    def __init__(self, status: int, why: str) -> None:
        self.status = status
        self.why = why

    def reply(self) -> Response:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
        content = {"detail": self.why, "error": self.why}
        return json_reply(content, self.status, headers.get(self.status))


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, since a request may hold half a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(content), status, headers, "application/json")


class Metrics:
    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, registry=registry)
        self._requests = counter("setsc_requests", "Requests answered", ["path", "status"])
        histogram = partial(Histogram, registry=registry)
        self._seconds = histogram("setsc_request_seconds", "Time to answer", ["path"])
        self._documents = counter("setsc_documents", "Documents decided with the served labels")
        self._given = counter("setsc_labels_given", "Those of them that got each label", ["label"])
        for name in service.own.recipe.output_names if service.own else ():
            self._given.labels(name)
        waiting = Gauge("setsc_waiting_texts", "Texts in the queue", registry=registry)
        waiting.set_function(lambda: service.waiting)

    def answered(self, path: str, status: int, seconds: float) -> None:
        path = path if path in _PATHS else "other"
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def decided(self, predictions: Predictions) -> None:
        self._documents.inc(len(predictions.chosen))
        for name, count in zip(predictions.names, predictions.chosen.sum(axis=0), strict=True):
            self._given.labels(name).inc(count)
        if predictions.otherwise:
            self._given.labels(predictions.otherwise).inc(predictions.gets_no_label.sum())


class Gate:
    def __init__(self, app: ASGIApp, key: str | None, metrics: Metrics) -> None:
        self.app = app
        self.key = key
        self.metrics = metrics
        self.in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                seconds = time.perf_counter() - started
                self.metrics.answered(scope["path"], message["status"], seconds)
            await send(message)

        self.in_hand += 1
        try:
            self._check(scope)
            body = await _body(Request(scope, receive))
            await self.app(scope, _replaying(body, receive), counting)
        except Refuse as refusal:
            await refusal.reply()(scope, receive, counting)
        except ClientDisconnect:
            pass
        finally:
            self.in_hand -= 1

    def _check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.key and scope["path"] != "/health":
            is_right = secrets.compare_digest(given.strip().encode("latin-1"), self.key.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise Refuse(401, "Give the server's key as a bearer token.")
        if not self.key and not is_from_this_machine(headers):
            raise Refuse(403, "Use the address that was printed. Another needs SETSC_SERVER_KEY.")
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            raise _too_large()
        if self.in_hand > MOST_IN_HAND and scope["method"] == "POST":
            raise Refuse(503, "The server has too many requests in hand. Try again shortly.")


async def _body(request: Request) -> bytes:
    """Counted as it arrives, since a chunked one states no length."""
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_TO_ARRIVE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MOST_BYTES:
                    raise _too_large()
    except TimeoutError:
        raise Refuse(408, f"The body took over {_SECONDS_TO_ARRIVE} seconds to arrive.") from None
    return _unpacked(bytes(body), request.headers.get("content-encoding", "identity"))


def _unpacked(body: bytes, encoding: str) -> bytes:
    """typesafe-sdk compresses a larger request wherever zstd is installed."""
    if encoding == "identity":
        return body
    if encoding != "zstd":
        raise Refuse(415, "Content-Encoding: send the body as zstd, or without compression.")
    import pyarrow

    try:
        plain = pyarrow.input_stream(pyarrow.py_buffer(body), "zstd").read(MOST_BYTES + 1)
    except OSError:
        raise Refuse(400, "The body is not valid zstd.") from None
    if len(plain) > MOST_BYTES:
        raise _too_large()
    return plain


def _too_large() -> Refuse:
    return Refuse(413, f"The body is over {MOST_BYTES:,} bytes. Split the request.")


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
