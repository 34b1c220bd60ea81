"""What every scorer is: documents and labels in, raw scores out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Scored:
    """The pairs of one batch. The arrays have an entry for each."""

    documents: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    cut: np.ndarray  # the model read only the start of the document
    states: np.ndarray | None = None  # in the compact form of states.py


@dataclass(frozen=True)
class Embedded:
    """The texts of one batch."""

    documents: np.ndarray
    vectors: np.ndarray
    cut: np.ndarray


class Scorer(Protocol):
    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        """Score the pairs marked in `wanted`, yielding each batch as soon as it is done."""


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> Iterator[Embedded]: ...


class Redacted(str):
    """A document in which a mask-slot model sees masks in place of one span of characters."""

    span: tuple[int, int]


def redact(text: str, span: tuple[int, int]) -> Redacted:
    redacted = Redacted(text)
    redacted.span = span
    return redacted
