"""Requests to one server, with patience for a busy one and a clear error for the rest."""

import ipaddress
import logging
import os
import re
import socket
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from setsc.errors import SetscError, UsageError, first_line
from setsc.wording import duration, excerpt

if TYPE_CHECKING:
    import httpx

log = logging.getLogger(__name__)

KEY = "SETSC_API_KEY"
# The waits double from twice this, and outlast a limit for each minute, or a server's restart.
_BACKOFF = 0.25
_RETRIES = 11
_TRIES_IN_SILENCE = 3  # A caller that is not patient gets no more to connect.
_LONGEST_WAIT = 600.0
_TIMEOUT = 300.0  # A server may have to load its model first.
_RESUME = "Then run the same command again: what was scored is cached."


class ServerError(SetscError):
    """The model's server failed, or gave an answer that cannot be used."""


class Refused(ServerError):
    """The server found fault with one request, and may well answer others."""

    def __init__(self, message: str, reason: str, said: str = "") -> None:
        super().__init__(message)
        self.reason = reason  # in short, for the document's row
        self.said = said  # the reply as it came, which may hold the key


def check_url(url: str) -> None:
    """Its messages leave the address out, since a key may have been typed into it."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UsageError("--endpoint takes a server's base, such as http://localhost:8000/v1.")
    if "api-version" in parts.query:
        raise UsageError(
            "--endpoint takes no query. For Azure, give the address that ends in /openai/v1, "
            "which needs no api-version, and the deployment's name as --model."
        )
    if parts.username or parts.password or parts.query:
        raise UsageError(f"--endpoint takes no user name, password or query. Put a key in {KEY}.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_this_machine(host: str) -> bool:
    """Servers often print 0.0.0.0 as their address, and a request to that stays here."""
    host = host.removesuffix(".").removeprefix("::ffff:")
    is_named_so = host.endswith(".localhost") or host == socket.gethostname().lower()
    return is_named_so or host in ("0.0.0.0", "::") or is_loopback(host)


class Connection:
    def __init__(self, url: str, is_patient: bool) -> None:
        """A patient one waits for a server that is down to come back."""
        self.url = url
        self._is_patient = is_patient
        self._key = os.environ.get(KEY, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"{KEY} holds a character that no key has. Set it again.")

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        try:
            return httpx.Client(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=httpx.Timeout(_TIMEOUT, connect=10),
                # A proxy would take the texts off this machine.
                trust_env=not _is_this_machine(urlsplit(self.url).hostname or ""),
            )
        except (ValueError, httpx.InvalidURL):  # Its message would show the proxy's password.
            raise ServerError(
                "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. Give it as "
                "http://HOST:PORT or socks5://HOST:PORT, or unset it."
            ) from None

    def post(self, body: dict[str, Any], given_up: threading.Event) -> Any:
        """The reply's JSON. `given_up` cuts a wait short."""
        import httpx
        from httpx_retries import Retry

        deadline = time.monotonic() + _TIMEOUT
        retry = Retry(
            _RETRIES, backoff_factor=_BACKOFF, max_backoff_wait=120 * _BACKOFF, backoff_jitter=0.25
        )
        while not retry.is_exhausted():  # The library's own loop would sleep through a Ctrl-C.
            retry = retry.increment()
            wait = retry.backoff_strategy()
            try:
                reply = self._client.post(self.url, json=body)
            except httpx.HTTPError as error:
                trouble = f"cannot be reached ({self._hidden(first_line(error))})"
                if not self._is_patient and retry.attempts_made == _TRIES_IN_SILENCE:
                    break
                if isinstance(error, httpx.TimeoutException) and time.monotonic() > deadline:
                    trouble = f"has not answered for {duration(_TIMEOUT)}"
                    break
            else:
                trouble = "keeps breaking off its replies"
                if (status := _status_of(reply)) == 200:
                    with suppress(ValueError):
                        return reply.json()
                else:
                    trouble = f"keeps answering {status} ({self._complaint(reply)})"
                self._raise_if_lasting(reply, status, body["model"])
                with suppress(ValueError, KeyError):
                    wait = max(wait, retry.parse_retry_after(reply.headers["Retry-After"]))
            if wait > _LONGEST_WAIT:
                trouble = f"asks for a wait of {duration(wait)}"
                break
            if retry.attempts_made == _TRIES_IN_SILENCE:
                log.warning("%s %s, so the run waits and tries again.", self.url, trouble)
            if given_up.wait(wait):
                raise ServerError("The job has ended.")
        raise ServerError(f"{self.url} {trouble}. Check the server. {_RESUME}")

    def _raise_if_lasting(self, reply: "httpx.Response", status: int, model: str) -> None:
        is_cut_short = status == 200 and reply.text.lstrip()[:1] in ("", "{")
        if status != 200 and "insufficient_quota" in reply.text:  # OpenAI sends it as a 429.
            said = self._complaint(reply)
            raise ServerError(f"{self.url} answered {status} ({said}). Add credit. {_RESUME}")
        if is_cut_short or status in (408, 429) or status >= 500:
            return
        if status == 200:
            raise ServerError(f"{self.url} does not answer in JSON. Check --endpoint.")
        said = self._complaint(reply)
        key_advice = f"Check the key in {KEY}" if self._key else f"Put any key in {KEY}"
        if status in (401, 402, 407):
            raise ServerError(f"{self.url} answered {status} ({said}). {key_advice}.")
        if status == 404 or reply.is_redirect:
            raise ServerError(
                f"{self.url} does not know the model {model!r}, or that path ({said}). Check "
                "--model, and that --endpoint ends in /v1 or /v1/systemone."
            )
        advice = key_advice if status == 403 else "Check --model"
        raise Refused(
            f"{self.url} refused a request with {status} ({said}). {advice}.",
            reason=f"the server refused it with {status} ({said})",
            said=reply.text,
        )

    def _complaint(self, reply: "httpx.Response") -> str:
        return excerpt(" ".join(self._hidden(reply.text).split()), 300) or reply.reason_phrase

    def _hidden(self, text: str) -> str:
        """Without the key, however JSON, a URL or HTML would spell its signs."""
        if not self._key:
            return text
        return re.sub("".join(map(_spellings, self._key)), "[key]", text, flags=re.IGNORECASE)


def _status_of(reply: "httpx.Response") -> int:
    """OpenRouter sends an error inside a reply of 200, with its own status as the code."""
    if not reply.is_success:
        return reply.status_code
    with suppress(ValueError, AttributeError, LookupError, TypeError):
        content = reply.json()
        if error := content.get("error") or content["choices"][0].get("error"):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            return int(code) if re.fullmatch(r"[45]\d\d", code) else 400
    return 200


def _spellings(sign: str) -> str:
    code = ord(sign)
    return rf"(?:\\{{0,3}}{re.escape(sign)}|(?:\\{{1,3}}u00|%|&#x){code:x};?|&#{code};)"
