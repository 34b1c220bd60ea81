"""Texts to unit vectors with a sentence-embedding model, and their tokens' best matches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from setsc.models.devices import Precision
from setsc.models.linear import Int8Arithmetic, linear_of
from setsc.models.packing import Embeds, send
from setsc.scoring.batching import Batcher
from setsc.scoring.features import Tokens, WordAnswers, WordQuery
from setsc.scoring.frames import Framer
from setsc.scoring.matrix import Embedded, in_order
from setsc.scoring.pairs import Pairs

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
        return in_order(self._embed(pieces, None, False))

    def _embed(
        self, documents: Sequence[list[int]], query: WordQuery | None, keep_tokens: bool
    ) -> Iterator[Embedded]:
        rows = np.arange(len(documents))
        texts = Pairs(documents, [self.framer.for_label("")], rows, np.zeros_like(rows))
        starts, sizes = self._own_tokens(texts)

        def compute(batch: np.ndarray) -> list[np.ndarray | Tensor]:
            sequences = texts.whole(batch)
            found = self.model.embed(sequences)
            columns: list[np.ndarray | Tensor] = [batch, found.vectors]
            if not query and not keep_tokens:
                return columns
            places = token_table(sequences.bounds[:-1] + starts[batch], sizes[batch])
            (table,) = send(found.last.device, places)
            if query:
                states = (_halved(found.middle), _halved(found.last))
                columns += _matcher(query, table.device, self.framer.spec.precision)(*states, table)
            if keep_tokens:
                columns.append(sequences.ids[places])
                columns += [_halved(found.middle[table]), _halved(found.last[table])]
            return columns

        for rows, vectors, *more in self.batcher.run(texts.lengths, compute):
            words = as_answers(query, *more[:3]) if query else None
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


class _Matcher:
    """Each text's best cosine with each label's token and vector and, in 8 bits, each anchor."""

    def __init__(self, query: WordQuery, device: torch.device, precision: Precision) -> None:
        def send(array: np.ndarray) -> Tensor:
            return torch.tensor(array, device=device).float()

        self.dtype = torch.bfloat16 if precision.dtype == "bfloat16" else torch.float32
        self.middle_centre = send(query.middle_centre)
        self.last_centre = send(query.last_centre)
        sought = send(np.vstack([query.label_tokens, query.anchors]))
        product = Int8Arithmetic if precision.int8_throughout else linear_of
        self.cosines = product(self._directions(sought, self.middle_centre))
        self.labels = F.normalize(send(query.label_vectors)).to(self.dtype)
        self.label_tokens = len(query.label_tokens)

    def _directions(self, states: Tensor, centre: Tensor) -> Tensor:
        return F.normalize(states - centre).to(self.dtype)

    def __call__(self, middle: Tensor, last: Tensor, table: Tensor) -> list[Tensor]:
        by_middle = _best(self.cosines(self._directions(middle, self.middle_centre)), table)
        by_last = _best(F.linear(self._directions(last, self.last_centre), self.labels), table)
        matches = (255 * by_middle[:, self.label_tokens :].clamp(0, 1)).round().byte()
        return [by_middle[:, : self.label_tokens], by_last, matches]


_matcher = lru_cache(maxsize=4)(_Matcher)


def _best(cosines: Tensor, table: Tensor) -> Tensor:
    return F.embedding(table, cosines).amax(1).float()


def token_table(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[texts, tokens]: the places of each text's tokens. A shorter text repeats its last."""
    return starts[:, None] + np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)


def as_answers(query: WordQuery, *best: np.ndarray) -> WordAnswers:
    of_tokens, of_vectors, matches = best
    sizes = query.label_sizes
    means = np.add.reduceat(of_tokens, sizes.cumsum() - sizes, axis=1) / sizes
    return WordAnswers(np.stack([means, of_vectors], axis=1).astype(np.float32), matches)


@torch.inference_mode()
def answers_from(query: WordQuery, texts: Sequence[Tokens], precision: Precision) -> WordAnswers:
    """From tokens that were kept."""
    sizes = np.array([len(tokens.ids) for tokens in texts])
    table = torch.from_numpy(token_table(sizes.cumsum() - sizes, sizes))
    middle = torch.from_numpy(np.vstack([tokens.middle for tokens in texts]))
    last = torch.from_numpy(np.vstack([tokens.last for tokens in texts]))
    best = _matcher(query, table.device, precision)(middle, last, table)
    return as_answers(query, *map(np.asarray, best))
