"""One runtime that answers many callers. What arrives while the model works is the next batch.

A batch is sized to take about half a second. A larger request goes in parts, and waits its turn
again after each, so that it holds up no other and can be cancelled.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from setsc.data.labels import Label
from setsc.data.predictions import Predictions
from setsc.fit.runtime import Runtime
from setsc.messages import SetscError
from setsc.profile import Profile, Recipe
from setsc.scoring.connection import ServerError
from setsc.scoring.endpoint import Endpoint
from setsc.scoring.prompts import Prompt
from setsc.scoring.spec import ScorerSpec

MOST_WAITING = 2048  # texts
_SECONDS_A_BATCH = 0.5
_FEWEST_PAIRS = 64
_MOST_PAIRS = 2048
_LABEL_LISTS_KEPT = 64
_LINGER_SECONDS = 0.015  # since the last request arrived


@dataclass
class _Request:
    profile: Profile
    texts: Sequence[str]
    answer: Future[Predictions] = field(default_factory=Future)
    taken: int = 0  # of its texts, into batches
    parts: list[Predictions] = field(default_factory=list)

    @property
    def left(self) -> int:
        return len(self.texts) - self.taken


_Batch = list[tuple[_Request, Sequence[str]]]


def _impatient(spec: ScorerSpec) -> ScorerSpec:
    """A caller would rather hear at once that the model's server is down."""
    return replace(spec, is_patient=False) if isinstance(spec, Endpoint) else spec


class Service:
    def __init__(self, runtime: Runtime, profile: Profile, has_labels: bool) -> None:
        """Without `has_labels`, the profile only says how to score the labels of a request."""
        self.runtime = runtime
        self.base = profile.with_specs(_impatient)
        self.own = self.base if has_labels else None
        self.waiting = 0  # texts
        self.for_labels = lru_cache(_LABEL_LISTS_KEPT)(self._for_labels)
        self._pairs_a_batch = _FEWEST_PAIRS
        self._queue: deque[_Request] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def warm(self) -> None:
        """Load every model. A gate might keep this text from the large one."""
        for profile in (Profile.of(self.base.recipe.uncalibrated()), self.base):
            self.submit(profile, ["This text only warms the model."]).result()

    def _for_labels(self, labels: tuple[Label, ...], wording: Prompt | None = None) -> Profile:
        """Uncalibrated. Equal labels get the same object, by which requests are batched."""
        base = self.base.recipe
        if base.is_lookup:
            raise SetscError("a static student knows only its own labels. Ask about those.")
        scorers = base.scorers
        if wording:
            words = {name: getattr(wording, name) for name in ("question", "hypothesis", "phrase")}
            scorers = tuple(replace(spec, prompt=replace(spec.prompt, **words)) for spec in scorers)
        plain = Recipe(labels, scorers, clean=base.clean, text_rules=base.text_rules)
        return Profile.of(replace(plain, otherwise=base.otherwise))

    def submit(self, profile: Profile, texts: Sequence[str]) -> Future[Predictions]:
        """A request that is cancelled gets no further turn."""
        request = _Request(profile, texts)
        with self._changed:
            if self.waiting + len(texts) > MOST_WAITING:
                raise queue.Full
            self.waiting += len(texts)
            self._queue.append(request)
            self._changed.notify()
        return request.answer

    def _work(self) -> None:
        callers = 0
        while True:
            batch = self._next_batch(expected=callers)
            if batch:
                self._answer(batch)
            with self._changed:
                callers = len(batch) + len(self._queue) if len(batch) > 1 else 0
                self._queue.extend(request for request, _ in batch if request.left)

    def _next_batch(self, expected: int) -> _Batch:
        """Texts of the oldest request, and of those for the same profile that fit beside them."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue)
            # Callers who were just answered are about to ask again. Without this pause they
            # would settle into two half batches. A lone caller never waits.
            while len(self._queue) < expected and self._changed.wait(_LINGER_SECONDS):
                pass
            profile = self._queue[0].profile
            room = max(self._pairs_a_batch // len(profile.labels), 1)
            batch: _Batch = []
            for _turn in range(len(self._queue)):
                request = self._queue.popleft()
                if request.answer.done():  # It was cancelled, or a part of it failed.
                    self.waiting -= request.left
                elif request.profile is profile and room:
                    texts = request.texts[request.taken :][:room]
                    batch.append((request, texts))
                    request.taken += len(texts)
                    self.waiting -= len(texts)
                    room -= len(texts)
                else:
                    self._queue.append(request)
            return batch

    def _answer(self, batch: _Batch) -> None:
        profile = batch[0][0].profile
        texts = [text for _, part in batch for text in part]
        started = time.perf_counter()
        try:
            predictions = self.runtime.predict(profile, texts)
        except Exception as error:  # Whatever it is, the others must still get their answers.
            for request, part in batch:
                if len(batch) > 1 and not isinstance(error, ServerError):
                    self._answer([(request, part)])
                elif request.answer.set_running_or_notify_cancel():
                    request.answer.set_exception(error)
            return
        rate = predictions.chosen.size / (time.perf_counter() - started)
        self._pairs_a_batch = int(np.clip(rate * _SECONDS_A_BATCH, _FEWEST_PAIRS, _MOST_PAIRS))
        start = 0
        for request, part in batch:
            request.parts.append(predictions.between(start, start + len(part)))
            start += len(part)
            if not request.left and request.answer.set_running_or_notify_cancel():
                request.answer.set_result(Predictions.joined(request.parts))
