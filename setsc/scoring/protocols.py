"""The two ways to put a yes/no question to a server: chat completions, and System One."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from setsc.scoring.connection import Connection, Refused
from setsc.scoring.prompts import Prompt, load_prompt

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


@dataclass(frozen=True)
class Reply:
    scores: list[float]  # NaN where there is none
    model: str | None = None  # as the server names it, unless it refused
    why_unscored: str = "the model answered neither yes nor no"


class Dialect(Protocol):
    questions_a_request: int
    characters_a_token: int  # for cutting a document, since the server's tokenizer is not here

    def ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply: ...

    def rendered(self, text: str, question: str) -> str: ...


def is_system_one(url: str) -> bool:
    return url.rstrip("/").endswith("/systemone")


def dialect_of(url: str, model: str, prompt: Prompt, is_patient: bool) -> Dialect:
    url = url.rstrip("/")
    if is_system_one(url):
        return SystemOne(Connection(url, is_patient), model)
    url = url.removesuffix("/chat/completions") + "/chat/completions"
    return Chat(Connection(url, is_patient), model, prompt)


class Chat:
    questions_a_request = 1
    characters_a_token = 4

    def __init__(self, connection: Connection, model: str, prompt: Prompt) -> None:
        self.connection = connection
        self.model = model
        self.words = [word.strip().casefold() for word in prompt.answers]
        # The plain layout leaves a chat model free to answer in a sentence.
        is_plain = prompt.layout == load_prompt().layout
        self.layout = load_prompt("chat").layout if is_plain else prompt.layout
        self._refused: set[str] = set()
        self._has_worked = False  # After that, a refusal is of a document and not of an option.

    def rendered(self, text: str, question: str) -> str:
        before, after = (
            part.replace("{question}", question) for part in self.layout.split("{document}")
        )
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
            body = {
                "model": self.model,
                "messages": [{"role": "user", "content": message}],
                "logprobs": True,
            }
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


class SystemOne:
    questions_a_request = 16
    characters_a_token = 8  # Generous, so that it is the server that cuts a text.

    def __init__(self, connection: Connection, model: str) -> None:
        self.connection = connection
        self.model = model

    def rendered(self, text: str, question: str) -> str:
        return f"State: {text}\nQuestion: {question}"

    def ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply:
        asked = {
            f"q{n}": {"type": "noul", "instructions": each} for n, each in enumerate(questions)
        }
        reply = self.connection.post(
            {"model": self.model, "state": text, "questions": asked}, given_up
        )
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
