"""Where scorers run. This process is one host; cluster.py has the other."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from setsc.models.devices import Hardware, detect
from setsc.scoring.frames import Framer
from setsc.scoring.scorer import Embedder, Scorer
from setsc.scoring.self_check import check_once
from setsc.scoring.spec import ScorerSpec

if TYPE_CHECKING:
    from setsc.scoring.batching import Batcher


class Host(Protocol):
    @property
    def hardware(self) -> Hardware: ...

    @property
    def workers(self) -> int: ...

    def scorer(self, spec: ScorerSpec, seconds_left: float = 0) -> Scorer: ...

    def embedder(self, spec: ScorerSpec) -> Embedder: ...

    def close(self) -> None: ...


class LocalHost:
    """It holds on to no model, so that one can make way for another."""

    workers = 1

    def __init__(self, device: str = "auto", batch_tokens: int | None = None) -> None:
        self.device = device
        self.batch_tokens = batch_tokens
        self._parts: dict[ScorerSpec, tuple[Framer, Batcher]] = {}

    @cached_property
    def hardware(self) -> Hardware:
        return detect(self.device)

    def scorer(self, spec: ScorerSpec, seconds_left: float = 0) -> Any:
        is_new = spec not in self._parts
        built = self._build(spec, seconds_left)
        if is_new:
            check_once(spec, self._build)
        return built

    embedder = scorer

    def _build(self, spec: ScorerSpec, seconds_left: float = 0) -> Any:
        from setsc.scoring.batching import Batcher
        from setsc.scoring.build import build

        if spec not in self._parts:
            batcher = Batcher(self.batch_tokens or self.hardware.batch_tokens, spec.dtype)
            self._parts[spec] = Framer(spec, spec.checkpoint()), batcher
        framer, batcher = self._parts[spec]
        return build(framer, self.hardware, batcher, seconds_left)

    def close(self) -> None:
        self._parts.clear()
