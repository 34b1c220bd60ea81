"""One sequence for each document and label: the paper's method, and NLI models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from setsc.models.packing import Reader, Request
from setsc.scoring.batching import Batcher, one_ahead
from setsc.scoring.frames import Frame, Framer
from setsc.scoring.scorer import Scored
from setsc.scoring.states import compact

_PAIRS_SORTED_TOGETHER = 2048


@dataclass(frozen=True)
class Pair:
    row: int
    column: int
    document: list[int]
    frame: Frame

    @property
    def is_cut(self) -> bool:
        return self.frame.cuts(self.document)

    def length(self) -> int:
        return self.frame.length(self.document)

    def request(self, states: bool = False) -> Request:
        ids, slots = self.frame.fill(self.document)
        start = len(ids) - len(self.frame.after)
        asked = self.frame.question if states else range(0)
        return Request(ids, slots, question=range(start + asked.start, start + asked.stop))


@dataclass
class PerLabelScorer:
    reader: Reader
    framer: Framer
    batcher: Batcher

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        for pairs in self.pairs(documents, labels, wanted):
            yield from self.score_pairs(pairs, states)

    def score_pairs(self, pairs: list[Pair], states: bool) -> Iterator[Scored]:
        def compute(batch: list[Pair]) -> np.ndarray:
            return self.answers([pair.request(states) for pair in batch])

        for batch, rows in self.batcher.run(pairs, Pair.length, compute):
            yield scored(batch, np.stack(rows))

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

    def answers(self, requests: list[Request]) -> np.ndarray:
        """For each sequence, the log-odds at its slots, followed by any hidden state."""
        reading = self.reader.read(requests, self.framer.answers)
        # The softmax's normaliser cancels, so two logits are enough.
        parts = [reading.logits[..., 0] - reading.logits[..., 1]]
        if reading.states is not None:
            parts.append(reading.states[: len(requests)])
        return torch.cat(parts, dim=1).cpu().numpy()

    def log_probabilities(self, requests: list[Request]) -> np.ndarray:
        """[sequences, slots, vocabulary]."""
        return self.reader.read(requests, None).logits.log_softmax(-1).cpu().numpy()


def scored(pairs: Sequence[Pair], answers: np.ndarray) -> Scored:
    return Scored(
        np.array([pair.row for pair in pairs]),
        np.array([pair.column for pair in pairs]),
        answers[:, 0],
        np.array([pair.is_cut for pair in pairs]),
        compact(answers[:, 1:]) if answers.shape[1] > 1 else None,
    )
