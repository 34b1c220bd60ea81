"""Where scorers run. This process is one host; cluster.py has the other."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

from setsc.models.devices import Hardware, detect
from setsc.scoring.scorer import Embedder, Scorer
from setsc.scoring.spec import ScorerSpec


class Host(Protocol):
    @property
    def hardware(self) -> Hardware: ...

    @property
    def workers(self) -> int: ...

    def scorer(self, spec: ScorerSpec) -> Scorer: ...

    def embedder(self, spec: ScorerSpec) -> Embedder: ...

    def close(self) -> None: ...


class LocalHost:
    workers = 1

    def __init__(self, device: str = "auto", batch_tokens: int | None = None) -> None:
        self.device, self.batch_tokens = device, batch_tokens
        self._built: dict[ScorerSpec, Any] = {}

    @cached_property
    def hardware(self) -> Hardware:
        return detect(self.device)

    def scorer(self, spec: ScorerSpec) -> Scorer:
        from setsc.scoring.build import build_scorer

        return self._once(spec, build_scorer)

    def embedder(self, spec: ScorerSpec) -> Embedder:
        from setsc.scoring.build import build_embedder

        return self._once(spec, build_embedder)

    def _once(self, spec: ScorerSpec, build: Callable[..., Any]) -> Any:
        if spec not in self._built:
            self._built[spec] = build(spec, self.hardware, self.batch_tokens)
        return self._built[spec]

    def close(self) -> None:
        self._built.clear()
