"""Yes/no questions to a server, by chat completions or System One, with patience if it is busy."""

import ipaddress
import math
import os
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import numpy as np

from setsc.messages import SetscError, UsageError, duration, excerpt, first_line, log
from setsc.scoring.prompts import Prompt, layout_in_a_chat

if TYPE_CHECKING:
    import httpx


KEY = "SETSC_API_KEY"
# The waits double from twice this, and outlast a limit for each minute, or a server's restart.
_BACKOFF = 0.25
_RETRIES = 12
_TRIES_IN_SILENCE = 3  # A caller that is not patient gets no more to connect.
_LONGEST_WAIT = 600.0
_TIMEOUT = 300.0  # A server may have to load its model first.
_RESUME = "Then run the same command again: what was scored is cached."
_TOP = 20
_NOT_COMPUTED = -1000  # OpenAI gives -9999 for a token that is too unlikely to rate.
_SURE = 1e-13  # A probability of 0 or 1 becomes a score of -30 or 30.
# Servers differ in how thinking is turned off, and some refuse a field that they do not know.
_OPTIONS: dict[str, Any] = {
    "max_tokens": 1,
    "temperature": 1,
    "top_logprobs": _TOP,
    "reasoning_effort": "none",
    "chat_template_kwargs": {"enable_thinking": False},
}
_INSTEAD: dict[str, dict[str, int]] = {
    "max_tokens": {"max_completion_tokens": 16},  # OpenAI's newer models refuse under 4.
    "top_logprobs": {"top_logprobs": 5},
}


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
                log.warning(f"{self.url} {trouble}, so the run waits and tries again.")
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


@dataclass(frozen=True)
class Reply:
    scores: list[float]  # NaN where there is none
    model: str | None = None  # as the server names it, unless it refused
    why_unscored: str = "the model answered neither yes nor no"


def is_system_one(url: str) -> bool:
    return url.rstrip("/").endswith("/systemone")


class Chat:
    questions_a_request = 1
    characters_a_token = 4  # for cutting a document, since the server's tokenizer is not here

    def __init__(self, connection: Connection, model: str, prompt: Prompt) -> None:
        self.connection = connection
        self.model = model
        self.words = [word.strip().casefold() for word in prompt.answers]
        self.layout = layout_in_a_chat(prompt)
        self.system = [{"role": "system", "content": prompt.system}] * bool(prompt.system)
        self._refused: set[str] = set()
        self._has_worked = False  # After that, a refusal is of a document and not of an option.

    def rendered(self, text: str, question: str) -> str:
        parts = self.layout.split("{document}")
        before, after = (part.replace("{question}", question) for part in parts)
        return before + text + after

    def ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply:
        (question,) = questions
        reply = self._completion(self.rendered(text, question), given_up)
        try:
            listed = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
            top = [(each["token"].strip().casefold(), float(each["logprob"])) for each in listed]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Refused(
                f"{self.connection.url} gives no log-probabilities for {self.model!r}, and setsc "
                "needs them. Upgrade the server, or use a model that answers without thinking "
                "first.",
                reason="the server gave no log-probabilities, as when a filter stops its answer",
            ) from None
        model = str(reply.get("model"))
        if any(math.isnan(logprob) or logprob == math.inf for _, logprob in top):
            return Reply([math.nan], model, "the server's log-probabilities are no numbers")
        top = [(token, logprob) for token, logprob in top if logprob > _NOT_COMPUTED]
        yes, no = ([logprob for token, logprob in top if token == word] for word in self.words)
        if not yes and not no:
            return Reply([math.nan], model)
        # A word that is not listed is no likelier than the last that is, or than all that is left.
        least = min(logprob for _, logprob in top)
        left = 1 - sum(math.exp(min(logprob, 0)) for _, logprob in top)
        absent = [min(least, math.log(max(left, 1e-7)))]
        score = np.logaddexp.reduce(yes or absent) - np.logaddexp.reduce(no or absent)
        return Reply([float(score)], model)

    def _completion(self, message: str, given_up: threading.Event) -> Any:
        while True:
            refused = set(self._refused)
            messages = [*self.system, {"role": "user", "content": message}]
            body = {"model": self.model, "messages": messages, "logprobs": True}
            for name, value in _OPTIONS.items():
                body |= _INSTEAD.get(name, {}) if name in refused else {name: value}
            try:
                reply = self.connection.post(body, given_up)
            except Refused as error:
                if not self._has_worked:
                    self._refused |= _options_named(error.said, set(_OPTIONS) - refused)
                if self._refused == refused:
                    raise
            else:
                self._has_worked = True
                return reply


def _options_named(complaint: str, sent: set[str]) -> set[str]:
    """vLLM names only `chat_template` when a Mistral tokenizer cannot take its kwargs."""
    named = {name for name in sent if name in complaint}
    return named or {name for name in sent if name.removesuffix("_kwargs") in complaint}


@dataclass(frozen=True)
class SystemOne:
    connection: Connection
    model: str
    questions_a_request = 16
    characters_a_token = 8  # Generous, so that it is the server that cuts a text.

    def rendered(self, text: str, question: str) -> str:
        return f"State: {text}\nQuestion: {question}"

    def ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply:
        asked = {f"q{n}": {"type": "noul", "instructions": q} for n, q in enumerate(questions)}
        body = {"model": self.model, "state": text, "questions": asked}
        reply = self.connection.post(body, given_up)
        try:
            answers = [float(reply["answers"][name]["noul"]) for name in asked]
        except (LookupError, TypeError, ValueError):
            raise Refused(
                f"{self.connection.url} does not give a probability for each question. Check that "
                "it is a System One server.",
                reason="the server did not answer each question",
            ) from None
        scores = [_log_odds(p) if 0 <= p <= 1 else math.nan for p in answers]
        return Reply(scores, str(reply.get("model")), "the server's answer is no probability")


def _log_odds(p: float) -> float:
    return math.log(max(p, _SURE) / max(1 - p, _SURE))
