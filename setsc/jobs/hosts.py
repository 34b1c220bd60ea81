"""Where scorers run. This process is one host; cluster.py has the other."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np

from setsc.models.devices import Hardware, detect
from setsc.scoring.scorer import Embedder, PairScorer, Placement
from setsc.scoring.self_check import Score, check_once
from setsc.scoring.spec import EmbedderSpec, PairSpec, ScorerSpec, Spec

_BACKENDS_KEPT = 32


class Host(Protocol):
    @property
    def hardware(self) -> Hardware: ...

    @property
    def workers(self) -> int: ...

    def scorer(self, spec: PairSpec) -> PairScorer: ...

    def embedder(self, spec: EmbedderSpec) -> Embedder: ...

    def close(self) -> None: ...


def kept_backends() -> Callable[[ScorerSpec], Any]:
    """A function that gives each spec the same backend every time, for the specs used last."""
    return lru_cache(_BACKENDS_KEPT)(lambda spec: spec.backend())


class LocalHost:
    workers = 1

    def __init__(self, device: str = "auto", batch_tokens: int | None = None) -> None:
        self.device = device
        self.batch_tokens = batch_tokens
        self._backend = kept_backends()
        self._checked: set[str] = set()

    @cached_property
    def hardware(self) -> Hardware:
        return detect(self.device)

    def placement(self) -> Placement:
        return Placement(self.hardware, self.batch_tokens)

    def scorer(self, spec: PairSpec) -> PairScorer:
        scorer = self._backend(spec).scorer(self.placement())
        self._check(spec, self._all_pairs)
        return scorer

    def embedder(self, spec: EmbedderSpec) -> Embedder:
        embedder = self._backend(spec).embedder(self.placement())
        self._check(spec, self._all_cosines)
        return embedder

    def check(self, spec: ScorerSpec) -> None:
        """Load the model, which puts it through its self-check if it has had none."""
        if isinstance(spec, PairSpec):
            self.scorer(spec)
        elif isinstance(spec, EmbedderSpec):
            self.embedder(spec)

    def close(self) -> None:
        self._backend = kept_backends()

    def _check(self, spec: Spec, score: Score[Spec]) -> None:
        if spec.revision not in self._checked:
            self._checked.add(spec.revision)
            check_once(spec, score)

    def _all_pairs(self, spec: PairSpec, texts: list[str], labels: list[str]) -> np.ndarray:
        scorer = self._backend(spec).scorer(self.placement())
        scores = np.zeros((len(texts), len(labels)))
        for batch in scorer.score(texts, labels, np.ones(scores.shape, bool), False):
            scores[batch.documents, batch.labels] = batch.scores
        return scores

    def _all_cosines(self, spec: EmbedderSpec, texts: list[str], labels: list[str]) -> np.ndarray:
        batches = list(self._backend(spec).embedder(self.placement()).embed(texts + labels))
        order = np.concatenate([batch.documents for batch in batches]).argsort()
        vectors = np.concatenate([batch.vectors for batch in batches])[order]
        return vectors[: len(texts)] @ vectors[len(texts) :].T
