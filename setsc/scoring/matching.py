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
        self.label_sizes = query.label_sizes

    def _directions(self, states: Tensor, centre: Tensor) -> Tensor:
        return F.normalize(states - centre).to(self.dtype)

    def __call__(self, middle: Tensor, last: Tensor, spans: Sequence[slice]) -> WordAnswers:
        by_middle = self.cosines(self._directions(middle, self.middle_centre))
        by_last = F.linear(self._directions(last, self.last_centre), self.labels)
        sizes = self.label_sizes
        of_tokens, of_anchors = np.split(_best(by_middle, spans), [sizes.sum()], axis=1)
        means = np.add.reduceat(of_tokens, sizes.cumsum() - sizes, axis=1) / sizes
        scores = np.stack([means, _best(by_last, spans)], axis=1).astype(np.float32)
        return WordAnswers(scores, np.rint(255 * of_anchors.clip(0, 1)).astype(np.uint8))


_matcher = lru_cache(maxsize=4)(_Matcher)


def _best(cosines: Tensor, spans: Sequence[slice]) -> np.ndarray:
    return torch.stack([cosines[span].amax(0) for span in spans]).float().cpu().numpy()


def answers(
    query: WordQuery, middle: Tensor, last: Tensor, spans: Sequence[slice], precision: Precision
) -> WordAnswers:
    """Each span is one text's tokens among the states. The precision is the model's."""
    return _matcher(query, middle.device, precision)(middle, last, spans)


@torch.inference_mode()
def answers_from(query: WordQuery, texts: Sequence[Tokens], precision: Precision) -> WordAnswers:
    """The same, from tokens that were kept."""
    bounds = np.cumsum([0, *(len(tokens.ids) for tokens in texts)]).tolist()
    middle = torch.from_numpy(np.vstack([tokens.middle for tokens in texts]))
    last = torch.from_numpy(np.vstack([tokens.last for tokens in texts]))
    return answers(query, middle, last, list(map(slice, bounds, bounds[1:])), precision)
