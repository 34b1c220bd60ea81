"""One sequence for each document and label: the paper's method, and NLI models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from setsc.models.loading import Reader
from setsc.models.packing import Request
from setsc.scoring.batching import Batcher, one_ahead
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.scorer import Scored

_PAIRS_SORTED_TOGETHER = 2048


@dataclass(frozen=True)
class Pair:
    row: int
    column: int
    document: list[int]
    frame: Frame

    def length(self) -> int:
        return self.frame.length(self.document)

    def request(self) -> Request:
        return Request(*self.frame.fill(self.document))


@dataclass
class PerLabelScorer:
    reader: Reader
    framer: Framer
    batcher: Batcher

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray
    ) -> Iterator[Scored]:
        for pairs in self.pairs(documents, labels, wanted):
            for batch, scores in self.batcher.run(pairs, Pair.length, self._log_odds):
                yield scored(batch, np.concatenate(scores))

    def pairs(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray
    ) -> Iterator[list[Pair]]:
        """The wanted pairs in groups, each tokenised while the one before is being scored."""
        frames = [self.framer.for_label(label) for label in labels]
        step = max(1, _PAIRS_SORTED_TOGETHER // len(labels))

        def prepare(start: int) -> list[Pair]:
            rows = (start + np.flatnonzero(wanted[start : start + step].any(axis=1))).tolist()
            tokens = self.framer.documents([documents[row] for row in rows])
            return [
                Pair(row, column, document, frames[column])
                for row, document in zip(rows, tokens, strict=True)
                for column in np.flatnonzero(wanted[row]).tolist()
            ]

        return one_ahead(prepare, range(0, len(documents), step))

    def _log_odds(self, batch: list[Pair]) -> np.ndarray:
        return self.log_odds([pair.request() for pair in batch])

    def log_odds(self, requests: list[Request]) -> np.ndarray:
        """[sequences, slots]. The softmax's normaliser cancels, so two logits are enough."""
        logits = self.reader.logits(requests, self.framer.answers)
        return (logits[..., 0] - logits[..., 1]).cpu().numpy()

    def log_probabilities(self, requests: list[Request]) -> np.ndarray:
        """[sequences, slots, vocabulary]."""
        return self.reader.logits(requests, None).log_softmax(-1).cpu().numpy()


def scored(pairs: Sequence[Pair], scores: np.ndarray) -> Scored:
    return Scored(
        np.array([pair.row for pair in pairs]),
        np.array([pair.column for pair in pairs]),
        scores,
        np.array([len(pair.document) > pair.frame.room for pair in pairs]),
    )
