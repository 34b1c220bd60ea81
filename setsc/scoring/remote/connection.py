"""Requests to one server, with patience for a busy one and a clear error for the rest."""

import ipaddress
import os
import random
import threading
import time
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from setsc.errors import SetscError, UsageError, first_line
from setsc.wording import duration, excerpt

if TYPE_CHECKING:
    import httpx

KEY = "SETSC_API_KEY"
_TRIES = 7
_TRIES_TO_CONNECT = 3
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 600.0
_TIMEOUT = 300.0  # A server may have to load its model first.
_RESUME = "Then run the same command again: what was scored is cached."


class ServerError(SetscError):
    """The model's server failed, or gave an answer that cannot be used."""


class Refused(ServerError):
    """The server found fault with the request."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said


def check_url(url: str) -> None:
    """Its messages leave the address out, since a key may have been typed into it."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError("--endpoint takes a server's base, such as http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise UsageError(f"--endpoint takes no user name, password or query. Put a key in {KEY}.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Connection:
    def __init__(self, url: str) -> None:
        self.url = url
        self._key = os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY} holds a character that no key has. Set it again.")
        self._quiet_until = 0.0  # When one request is told to wait, all do.

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        return httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(_TIMEOUT, connect=10),
            # A proxy would take the texts off this machine.
            trust_env=not is_loopback(urlsplit(self.url).hostname or ""),
        )

    def post(self, body: dict[str, Any], given_up: threading.Event) -> Any:
        """The reply's JSON. `given_up` cuts a wait short."""
        import httpx

        for attempt in range(1, _TRIES + 1):
            if given_up.wait(max(self._quiet_until - time.monotonic(), 0)):
                raise ServerError("The job has ended.")
            wait = _FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1)
            try:
                reply = self._client.post(self.url, json=body)
            except httpx.HTTPError as error:
                trouble = f"cannot be reached ({self._hidden(first_line(error))})"
                if attempt >= _TRIES_TO_CONNECT and isinstance(error, httpx.ConnectError):
                    break
            else:
                if reply.status_code not in (408, 429) and reply.status_code < 500:
                    return self._content(reply, body)
                trouble = f"keeps answering {reply.status_code} ({self._complaint(reply)})"
                wait = max(wait, _asked_wait(reply.headers.get("Retry-After", "")))
            if wait > _LONGEST_WAIT:
                trouble = f"asks for a wait of {duration(wait)}"
                break
            if attempt < _TRIES:
                self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        raise ServerError(f"{self.url} {trouble}. Check the server. {_RESUME}")

    def _content(self, reply: "httpx.Response", body: dict[str, Any]) -> Any:
        if reply.is_success:
            try:
                return reply.json()
            except ValueError:
                raise ServerError(
                    f"{self.url} does not answer in JSON. Check --endpoint."
                ) from None
        if reply.status_code in (401, 403):
            what = "does not accept the key in" if self._key else "wants a key. Put it in"
            raise ServerError(f"{self.url} {what} {KEY}.")
        said = self._complaint(reply)
        if reply.status_code == 404 or reply.is_redirect:
            raise ServerError(
                f"{self.url} does not know the model {body['model']!r}, or that path ({said}). "
                "Check --model, and that --endpoint ends in /v1 or /v1/systemone."
            )
        raise Refused(
            f"{self.url} refused a request ({said}). Check --model and, if a document is too long "
            "for it, lower --max-tokens.",
            said,
        )

    def _complaint(self, reply: "httpx.Response") -> str:
        return excerpt(" ".join(self._hidden(reply.text).split()), 300) or reply.reason_phrase

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _asked_wait(header: str) -> float:
    """Retry-After holds seconds, or a date."""
    try:
        return float(header)
    except ValueError:
        try:
            return parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return 0.0
