"""From word pieces to log-odds, by looking them up."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from setsc.models.static.pieces import Pieces, Splitter

NOTHING_TO_READ = -20.0  # the log-odds of a text with no known pieces
_MOST_BYTES = 100_000_000  # of the tokenizer


@dataclass(frozen=True, eq=False)
class Table:
    """A text is the weighted mean and the maximum of its pieces' features.

    The maximum is what keeps a single telling word.
    """

    tokenizer: np.ndarray  # the bytes of a tokenizer.json, compressed
    features: np.ndarray  # [pieces, size], from 0 to 255
    weights: np.ndarray  # [pieces], for the mean
    of_mean: np.ndarray  # [size, labels]
    of_maximum: np.ndarray
    biases: np.ndarray

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        size = self.features.shape[-1]
        return {
            "features": (self.splitter.size, size),
            "weights": (self.splitter.size,),
            "of_mean": (size, labels),
            "of_maximum": (size, labels),
            "biases": (labels,),
        }

    @cached_property
    def definition(self) -> str:
        return zlib.decompressobj().decompress(self.tokenizer.tobytes(), _MOST_BYTES).decode()

    @cached_property
    def splitter(self) -> Splitter:
        try:
            return Splitter(self.definition)
        except Exception:  # The tokenizers library raises the base class.
            raise ValueError("its tokenizer is damaged") from None

    def log_odds(self, pieces: Pieces) -> np.ndarray:
        """It goes through all the texts side by side, one position at a time."""
        longest_first = np.argsort(-pieces.lengths, kind="stable")
        starts = pieces.starts[longest_first]
        reaching = len(starts) - np.bincount(pieces.lengths).cumsum()[:-1]
        terms = self._terms(pieces.ids)
        maxima = np.zeros((len(starts), self.features.shape[1]), np.uint8)
        sums = np.zeros((len(starts), terms.shape[1]))
        for position, texts in enumerate(reaching.tolist()):
            ids = pieces.ids[starts[:texts] + position]
            np.maximum(maxima[:texts], self.features.take(ids, axis=0), out=maxima[:texts])
            sums[:texts] += terms.take(ids, axis=0)
        found = np.empty((len(starts), len(self.biases)), np.float32)
        means = sums[:, 1:] / np.maximum(sums[:, :1], 1e-30)
        found[longest_first] = means + maxima.astype(float) @ self.of_maximum + self.biases
        found[longest_first[sums[:, 0] == 0]] = NOTHING_TO_READ
        return found

    def _terms(self, ids: np.ndarray) -> np.ndarray:
        """For each piece, its weight and then what it adds to each label's weighted sum.

        They are worked out when a piece is first met, so that one sentence costs little.
        """
        terms, is_known = self._terms_so_far
        new = np.unique(ids[~is_known[ids]])
        weights = self.weights[new, None]
        terms[new] = np.hstack(
            [weights, weights * (self.features[new].astype(float) @ self.of_mean)]
        )
        is_known[new] = True
        return terms

    @cached_property
    def _terms_so_far(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((len(self.weights), 1 + len(self.biases))), np.zeros(
            len(self.weights), bool
        )
