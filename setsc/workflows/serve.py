"""One runtime that answers many callers. What arrives while the model works is the next batch."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from setsc.files.write.predictions import Prediction
from setsc.labels import Label
from setsc.profile import Profile, plain
from setsc.runtime import Runtime
from setsc.scoring.prompts import Prompt
from setsc.scoring.remote.connection import Refused, ServerError

MOST_WAITING = 2048  # texts
_PAIRS_A_BATCH = 2048
_LABEL_LISTS_KEPT = 64
_LINGER_SECONDS = 0.015  # since the last request arrived


class Busy(Exception):
    """The queue is full."""


@dataclass(frozen=True)
class Answered:
    predictions: list[Prediction]
    probabilities: np.ndarray  # [texts, labels], not rounded


@dataclass(frozen=True)
class _Request:
    profile: Profile
    texts: Sequence[str]
    answer: Future[Answered] = field(default_factory=Future)


class Service:
    def __init__(self, runtime: Runtime, profile: Profile, has_labels: bool) -> None:
        """Without `has_labels`, the profile only says how to score the labels of a request."""
        self.runtime = runtime
        self.own = profile if has_labels else None
        self.base = profile
        self.waiting = 0  # texts
        self.for_labels = lru_cache(_LABEL_LISTS_KEPT)(self._for_labels)
        self._queue: deque[_Request] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def warm(self) -> None:
        """Load every model. A cascade would call its large one only for some texts."""
        for profile in (self.base.uncalibrated(), self.base):
            self.submit(profile, ["This text only warms the model."]).result()

    def _for_labels(self, labels: tuple[Label, ...], wording: Prompt | None = None) -> Profile:
        """Uncalibrated. Equal labels get the same object, by which requests are batched."""
        base = self.base
        scorers = base.scorers
        if wording:
            words = {name: getattr(wording, name) for name in ("question", "hypothesis", "phrase")}
            scorers = tuple(replace(spec, prompt=replace(spec.prompt, **words)) for spec in scorers)
        return plain(labels, scorers, clean=base.clean, otherwise=base.otherwise)

    def submit(self, profile: Profile, texts: Sequence[str]) -> Future[Answered]:
        """A request that is cancelled before its turn costs nothing."""
        request = _Request(profile, texts)
        with self._changed:
            if self.waiting + len(texts) > MOST_WAITING:
                raise Busy
            self.waiting += len(texts)
            self._queue.append(request)
            self._changed.notify()
        return request.answer

    def _work(self) -> None:
        callers = 0
        while True:
            batch = self._next_batch(expected=callers)
            if wanted := [each for each in batch if each.answer.set_running_or_notify_cancel()]:
                self._answer(wanted)
            callers = len(batch) + len(self._queue) if len(batch) > 1 else 0

    def _next_batch(self, expected: int) -> list[_Request]:
        """The oldest request, and those for the same profile that fit beside it."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue)
            # Callers who were just answered are about to ask again. Without this pause they
            # would settle into two half batches. A lone caller never waits.
            while len(self._queue) < expected and self._changed.wait(_LINGER_SECONDS):
                pass
            batch = [self._queue.popleft()]
            profile = batch[0].profile
            texts = len(batch[0].texts)
            for _turn in range(len(self._queue)):
                request = self._queue.popleft()
                pairs = (texts + len(request.texts)) * len(profile.labels)
                if request.profile is profile and pairs <= _PAIRS_A_BATCH:
                    batch.append(request)
                    texts += len(request.texts)
                else:
                    self._queue.append(request)
            self.waiting -= texts
            return batch

    def _answer(self, batch: list[_Request]) -> None:
        profile = batch[0].profile
        texts = [text for request in batch for text in request.texts]
        try:
            with self.runtime.job() as runtime:
                outcome = runtime.predict(profile, texts)
            predictions = list(outcome.predictions(profile))
        except Exception as error:  # Whatever it is, the others must still get their answers.
            is_server_down = isinstance(error, ServerError) and not isinstance(error, Refused)
            for request in batch:
                if len(batch) == 1 or is_server_down:
                    request.answer.set_exception(error)
                else:
                    self._answer([request])
            return
        probabilities = outcome.probabilities
        start = 0
        for request in batch:
            rows = slice(start, start + len(request.texts))
            request.answer.set_result(Answered(predictions[rows], probabilities[rows]))
            start = rows.stop
