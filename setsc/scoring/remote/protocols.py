"""The two ways to put a yes/no question to a server: chat completions, and System One."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.remote.connection import Connection, Refused, ServerError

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
    "max_tokens": {"max_completion_tokens": 1},
    "top_logprobs": {"top_logprobs": 5},
}


@dataclass(frozen=True)
class Reply:
    scores: list[float | None]  # None where the model would say neither yes nor no
    model: str  # as the server names it


class Dialect(Protocol):
    questions_a_request: int
    characters_a_token: int  # for cutting a document, since the server's tokenizer is not here

    def ask(self, text: str, questions: Sequence[str], given_up: threading.Event) -> Reply: ...

    def rendered(self, text: str, question: str) -> str: ...


def is_system_one(url: str) -> bool:
    return url.rstrip("/").endswith("/systemone")


def dialect_of(url: str, model: str, prompt: Prompt) -> Dialect:
    url = url.rstrip("/")
    if is_system_one(url):
        return SystemOne(Connection(url), model)
    return Chat(
        Connection(url.removesuffix("/chat/completions") + "/chat/completions"), model, prompt
    )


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
            top = [(token, logprob) for token, logprob in top if logprob > _NOT_COMPUTED]
            least = min(logprob for _, logprob in top)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise ServerError(
                f"{self.connection.url} gives no log-probabilities for {self.model!r}, and setsc "
                "needs them. Upgrade the server, or use a model that answers without thinking "
                "first."
            ) from None
        yes, no = ([logprob for token, logprob in top if token == word] for word in self.words)
        # A word that is not listed is no likelier than the last that is, or than all that is left.
        left = 1 - sum(math.exp(min(logprob, 0)) for _, logprob in top)
        absent = [min(least, math.log(max(left, 1e-7)))]
        score = np.logaddexp.reduce(yes or absent) - np.logaddexp.reduce(no or absent)
        return Reply([float(score) if yes or no else None], str(reply.get("model")))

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
                return self.connection.post(body, given_up)
            except Refused as error:
                named = {name for name in _OPTIONS if name in error.said} - refused
                if not named:
                    raise
                self._refused |= named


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
            is_whole = all(0 <= p <= 1 for p in answers)
        except (LookupError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise ServerError(
                f"{self.connection.url} does not give a probability for each question. Check that "
                "it is a System One server."
            )
        scores = [math.log(max(p, _SURE) / max(1 - p, _SURE)) for p in answers]
        return Reply(list(scores), str(reply.get("model")))
