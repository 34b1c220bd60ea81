"""What is asked of an embedder's token states. A mean over them drowns the one word that counts.

Stored profiles and caches depend on all that is here, so a change needs another FORM.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from setsc.scoring.similarity import UNRELATED

FORM = "words 1"
# All states share a large common part, which is measured on these texts and taken away. Taking it
# from dev would be no more accurate, and would make a cached answer depend on the fit.
NEUTRAL = (
    *UNRELATED[:4],
    "The ferry leaves the harbour twice a day in summer.",
    "Boil the potatoes, then add a little salt.",
    "Light snow is expected in the hills tomorrow.",
    "The museum bought three paintings last year.",
)


@dataclass(frozen=True)
class Tokens:
    """One text's own tokens, without the model's markers. The states are in float16."""

    ids: np.ndarray
    middle: np.ndarray  # [tokens, size], two thirds of the way up
    last: np.ndarray


@dataclass(frozen=True, eq=False)
class WordRequest:
    """A wish for each label's two word scores, and for a match with each of these anchors."""

    anchors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.anchors.astype("<f2").tobytes()).hexdigest()


@dataclass(frozen=True)
class WordQuery:
    """All that a host needs to answer a request. Equal keys mean equal queries."""

    key: tuple[str, ...]
    middle_centre: np.ndarray = field(compare=False)
    last_centre: np.ndarray = field(compare=False)
    label_tokens: np.ndarray = field(compare=False)  # the labels' middle states, end to end
    label_sizes: np.ndarray = field(compare=False)
    label_vectors: np.ndarray = field(compare=False)  # centred
    anchors: np.ndarray = field(compare=False)

    @classmethod
    def of(
        cls,
        key: tuple[str, ...],
        request: WordRequest,
        labels: tuple[np.ndarray, Sequence[Tokens]],
        neutral: tuple[np.ndarray, Sequence[Tokens]],
    ) -> "WordQuery":
        """The labels and the neutral texts each come as their vectors and their tokens."""
        label_vectors, label_tokens = labels
        neutral_vectors, neutral_tokens = neutral
        size = neutral_tokens[0].last.shape[1]  # A vector may join several poolings.
        return cls(
            key=key,
            middle_centre=np.vstack([t.middle for t in neutral_tokens]).mean(0, np.float32),
            last_centre=np.vstack([t.last for t in neutral_tokens]).mean(0, np.float32),
            label_tokens=np.vstack([tokens.middle for tokens in label_tokens]),
            label_sizes=np.array([len(tokens.ids) for tokens in label_tokens]),
            label_vectors=(label_vectors - neutral_vectors.mean(axis=0))[:, :size],
            anchors=request.anchors.reshape(-1, size),
        )


@dataclass(frozen=True)
class WordAnswers:
    # [texts, 2, labels]: the mean of the best matches of the label's tokens, and the best match of
    # the label's vector.
    scores: np.ndarray
    matches: np.ndarray  # [texts, anchors]: the best token's cosine with each, from 0 to 255
