"""Answering a word query, on the device that holds the token states."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from setsc.models.devices import Precision
from setsc.models.eight_bits import Int8Arithmetic
from setsc.models.packed_weights import linear_of
from setsc.scoring.words import Tokens, WordAnswers, WordQuery


class _Matcher:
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


def best_cosines(
    query: WordQuery, middle: Tensor, last: Tensor, table: Tensor, precision: Precision
) -> list[Tensor]:
    """Each text's best with each label's token, each label's vector and, in 8 bits, each anchor.

    The precision is the model's.
    """
    return _matcher(query, middle.device, precision)(middle, last, table)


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
    return as_answers(query, *map(np.asarray, best_cosines(query, middle, last, table, precision)))
