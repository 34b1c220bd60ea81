"""One sequence for each document and label: the paper's method, and NLI models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from setsc.models.packing import Reader, Sequences
from setsc.scoring.batching import Batcher
from setsc.scoring.frames import Framer
from setsc.scoring.pairs import Pairs
from setsc.scoring.scorer import Scored
from setsc.scoring.states import compact


@dataclass
class PerLabelScorer:
    reader: Reader
    framer: Framer
    batcher: Batcher

    def score(
        self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray, states: bool
    ) -> Iterator[Scored]:
        pairs = self.pairs(documents, labels, wanted)
        for done, answers in self.batches(pairs, np.arange(len(pairs.rows)), states):
            yield Scored(
                pairs.rows[done],
                pairs.columns[done],
                answers[:, 0],
                pairs.cut[done],
                compact(answers[:, 1:]) if answers.shape[1] > 1 else None,
            )

    def pairs(self, documents: Sequence[str], labels: Sequence[str], wanted: np.ndarray) -> Pairs:
        asked = zip(documents, np.any(wanted, axis=1).tolist(), strict=True)
        tokens = self.framer.documents([text if is_asked else "" for text, is_asked in asked])
        return Pairs(tokens, list(map(self.framer.for_label, labels)), *np.nonzero(wanted))

    def batches(
        self, pairs: Pairs, chosen: np.ndarray, states: bool
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of the chosen pairs at a time, with their answers."""

        def compute(batch: np.ndarray) -> tuple[np.ndarray, Tensor]:
            return batch, self.answers(pairs.whole(chosen[batch], states))

        for batch, answers in self.batcher.run(pairs.lengths[chosen], compute):
            yield chosen[batch], answers

    def answers(self, sequences: Sequences) -> Tensor:
        """For each sequence, the log-odds at its slots, followed by any hidden state."""
        reading = self.reader.read(sequences, self.framer.answers)
        # The softmax's normaliser cancels, so two logits are enough.
        log_odds = reading.logits[..., 0] - reading.logits[..., 1]
        return log_odds if reading.states is None else torch.cat([log_odds, reading.states], dim=1)

    def log_probabilities(self, sequences: Sequences) -> Tensor:
        """[sequences, slots, vocabulary]."""
        return self.reader.read(sequences, None).logits.log_softmax(-1)
