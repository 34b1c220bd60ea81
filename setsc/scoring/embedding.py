"""Texts to unit vectors with a sentence-embedding model. similarity.py turns them into scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from setsc.models.packing import Embeds, send
from setsc.scoring import matching
from setsc.scoring.batching import Batcher
from setsc.scoring.frames import Framer
from setsc.scoring.pairs import Pairs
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
        return self._embed(self.framer.documents(texts), query, keep_tokens)

    def piece_vectors(self) -> np.ndarray:
        """Of each piece of the vocabulary, read as a text of its own."""
        pieces = [[piece] for piece in range(self.framer.tokenizer.size)]
        batches = list(self._embed(pieces, None, False))
        order = np.concatenate([batch.documents for batch in batches]).argsort()
        return np.vstack([batch.vectors for batch in batches])[order]

    def _embed(
        self, documents: Sequence[list[int]], query: WordQuery | None, keep_tokens: bool
    ) -> Iterator[Embedded]:
        texts = Pairs.in_one_frame(documents, self.framer.for_label(""))
        starts, sizes = self._own_tokens(texts)

        def compute(batch: np.ndarray) -> list[np.ndarray | Tensor]:
            sequences = texts.whole(batch)
            found = self.model.embed(sequences)
            columns: list[np.ndarray | Tensor] = [batch, found.vectors]
            if not query and not keep_tokens:
                return columns
            places = matching.token_table(sequences.bounds[:-1] + starts[batch], sizes[batch])
            (table,) = send(found.last.device, places)
            if query:
                states = (_halved(found.middle), _halved(found.last))
                columns += matching.best_cosines(query, *states, table, self.framer.spec.precision)
            if keep_tokens:
                columns.append(sequences.ids[places])
                columns += [_halved(found.middle[table]), _halved(found.last[table])]
            return columns

        for rows, vectors, *more in self.batcher.run(texts.lengths, compute):
            words = matching.as_answers(query, *more[:3]) if query else None
            tokens = None
            if keep_tokens:
                kept = zip(sizes[rows], *more[-3:], strict=True)
                tokens = [Tokens(*(part[:size] for part in parts)) for size, *parts in kept]
            yield Embedded(rows, vectors, texts.cut[rows], words, tokens)

    def _own_tokens(self, texts: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Their start and number, without the markers and the prefix unless there is no other."""
        sizes = texts.sizes[:, 1] - self._prefix_tokens
        starts = texts.sizes[:, 0] + self._prefix_tokens
        return np.where(sizes > 0, starts, 0), np.where(sizes > 0, sizes, texts.lengths)

    @cached_property
    def _prefix_tokens(self) -> int:
        return len(self.framer.tokenizer.encode(self.framer.spec.prefix.rstrip()))


def _halved(states: Tensor) -> Tensor:
    """As kept tokens are, so that an answer is the same whether or not it came from those."""
    return states.clamp(-_LARGEST, _LARGEST).half()
