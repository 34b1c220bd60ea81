"""Texts to unit vectors with a sentence-embedding model. similarity.py turns them into scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from setsc.models.packing import Embeds
from setsc.scoring import matching
from setsc.scoring.batching import Batcher
from setsc.scoring.frames import Framer
from setsc.scoring.per_label import Pair
from setsc.scoring.scorer import Embedded
from setsc.scoring.words import Tokens, WordQuery

_LARGEST = 60_000  # near the most that float16 holds


@dataclass
class SentenceEmbedder:
    model: Embeds
    framer: Framer
    batcher: Batcher

    def embed(
        self, texts: Sequence[str], query: WordQuery | None = None, keep_tokens: bool = False
    ) -> Iterator[Embedded]:
        frame = self.framer.for_label("")
        items = [Pair(row, 0, ids, frame) for row, ids in enumerate(self.framer.documents(texts))]
        # The batcher may compute an item again, if it overflows. The last result counts.
        latest: dict[int, tuple[Embedded, int]] = {}

        def compute(batch: list[Pair]) -> np.ndarray:
            found = self._embedded(batch, query, keep_tokens)
            latest.update({item.row: (found, place) for place, item in enumerate(batch)})
            return found.vectors

        for batch, _ in self.batcher.run(items, Pair.length, compute):
            yield Embedded.gathered([latest.pop(item.row) for item in batch])

    def piece_vectors(self) -> np.ndarray:
        """Of each piece of the vocabulary, read as a text of its own."""
        frame = self.framer.for_label("")
        items = [Pair(piece, 0, [piece], frame) for piece in range(self.framer.tokenizer.size)]

        def compute(batch: list[Pair]) -> np.ndarray:
            return self.model.embed([item.request() for item in batch]).vectors.cpu().numpy()

        return np.vstack(
            [np.stack(found) for _, found in self.batcher.run(items, Pair.length, compute)]
        )

    def _embedded(self, batch: list[Pair], query: WordQuery | None, keep_tokens: bool) -> Embedded:
        requests = [item.request() for item in batch]
        reading = self.model.embed(requests)
        rows = np.array([item.row for item in batch])
        cut = np.array([item.is_cut for item in batch])
        found = Embedded(rows, reading.vectors.cpu().numpy(), cut)
        if not query and not keep_tokens:
            return found
        middle = _halved(reading.middle)
        last = _halved(reading.last)
        own = [self._own_tokens(item) for item in batch]
        spans = [
            slice(start + part.start, start + part.stop)
            for start, part in zip(reading.starts, own, strict=True)
        ]
        if query:
            words = matching.answers(query, middle, last, spans, self.framer.spec.precision)
            found = replace(found, words=words)
        if keep_tokens:
            tokens = [
                Tokens(
                    np.array(request.ids[part]),
                    middle[span].cpu().numpy(),
                    last[span].cpu().numpy(),
                )
                for request, part, span in zip(requests, own, spans, strict=True)
            ]
            found = replace(found, tokens=tokens)
        return found

    def _own_tokens(self, item: Pair) -> slice:
        """Without the markers and the prefix, unless there is nothing else."""
        start = len(item.frame.before) + self._prefix_tokens
        stop = item.length() - len(item.frame.after)
        return slice(start, stop) if start < stop else slice(0, item.length())

    @cached_property
    def _prefix_tokens(self) -> int:
        return len(self.framer.tokenizer.encode(self.framer.spec.prefix.rstrip()))


def _halved(states: Tensor) -> Tensor:
    """As the cache holds them, so that an answer is the same whether or not it came from there."""
    return states.clamp(-_LARGEST, _LARGEST).half()
