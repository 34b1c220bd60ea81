"""What the rest of setsc may ask of a scorer, whatever stands behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol

import numpy as np

from setsc.models.devices import Hardware
from setsc.scoring.words import Tokens, WordAnswers, WordQuery

Span = tuple[int, int]  # of characters

_OVERLAP = 0.25


def window_starts(length: int, size: int) -> list[int]:
    """The last window is moved back to full size: a short stub would lack context."""
    step = max(1, round(size * (1 - _OVERLAP)))
    last = max(length - size, 0)
    return [*range(0, last, step), last]


@dataclass(frozen=True)
class Scored:
    """The pairs of one batch. The arrays have an entry for each."""

    documents: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    cut: np.ndarray  # the model read only the start of the document
    states: np.ndarray | None = None  # in the compact form of states.py
    why_unscored: str | None = None  # where a server left some of the scores NaN


@dataclass(frozen=True)
class Embedded:
    """The texts of one batch."""

    documents: np.ndarray
    vectors: np.ndarray
    cut: np.ndarray
    words: WordAnswers | None = None
    tokens: list[Tokens] | None = None


class PairScorer(Protocol):
    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        """Score the pairs marked in `wanted`, yielding each batch as soon as it is done."""


class Embedder(Protocol):
    def embed(
        self, texts: Sequence[str], query: WordQuery | None = None, keep_tokens: bool = False
    ) -> Iterator[Embedded]:
        """Give each text a unit vector, yielding each batch as soon as it is done."""


@dataclass(frozen=True)
class Placement:
    """Where a model is to run."""

    hardware: Hardware
    batch_tokens: int | None = None  # by the model's size, unless given


@dataclass(frozen=True)
class Workload:
    pairs: int = 0
    tokens: int = 0  # that pass through the model
    cut: int = 0  # documents
    requests: int = 0  # to a server

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Backend(Protocol):
    """What stands behind a spec. These questions are answered without running the model."""

    @property
    def is_ready(self) -> bool:
        """Whether it can score without a download."""

    @property
    def memory(self) -> int:
        """About how many bytes it takes on this machine's device."""

    def download_size(self) -> int: ...

    def download(self) -> None: ...

    def fingerprint(self) -> str | None:
        """A hash by which a copy of the weights is known, where the revision is not one."""

    def windows(self, texts: Sequence[str]) -> list[list[Span]]:
        """Each text as overlapping passages, each of which the model can read whole."""

    def characters_read(self, text: str, labels: Sequence[str]) -> int:
        """How much of a text the model reads before it is cut."""

    def workload(self, texts: Sequence[str], labels: Sequence[str]) -> Workload: ...

    def rendered(self, text: str, labels: Sequence[str]) -> str:
        """What the model is given, for a person to read."""


class PairBackend(Backend, Protocol):
    def scorer(self, placement: Placement) -> PairScorer: ...


class EmbedderBackend(Backend, Protocol):
    def embedder(self, placement: Placement) -> Embedder: ...


class Redacted(str):
    """A document in which a mask-slot model sees masks in place of one span of characters."""

    span: Span


def redact(text: str, span: Span) -> Redacted:
    redacted = Redacted(text)
    redacted.span = span
    return redacted
