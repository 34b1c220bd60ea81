"""What a request must pass before it is parsed: its host or key, its size, and the load."""

import asyncio
import secrets
import time

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from setsc.web.listening import is_from_this_machine
from setsc.web.metrics import Metrics
from setsc.web.replies import Refuse
from setsc.web.schemas import MOST_BYTES

MOST_IN_HAND = 256  # requests
_SECONDS_TO_ARRIVE = 30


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
                self.metrics.answered(
                    scope["path"], message["status"], time.perf_counter() - started
                )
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
