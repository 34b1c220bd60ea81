"""What is taken from a model besides log-odds: cosines, word matches and hidden states.

Stored profiles and caches depend on all that is here, so a change needs another form's name.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

# Texts with nothing in common. Their cosine is about 0.05 under MiniLM but 0.75 under e5, so it
# is measured for each model and taken as zero.
UNRELATED = (
    "The kettle needs descaling before the guests arrive.",
    "Our striker was offside in the second half.",
    "Granite forms when magma cools slowly underground.",
    "She tuned the violin and began the slow movement.",
    "tulips",
    "railway timetables",
    "long division",
    "medieval armour",
)
SLOPE = 10.0
OFFSET = -2.5
WORDS_FORM = "words 1"
# All states share a large common part, which is measured on these texts and taken away. Taking it
# from dev would be no more accurate, and would make a cached answer depend on the fit.
NEUTRAL = (
    *UNRELATED[:4],
    "The ferry leaves the harbour twice a day in summer.",
    "Boil the potatoes, then add a little salt.",
    "Light snow is expected in the hills tomorrow.",
    "The museum bought three paintings last year.",
)
# Cached states and stored probes depend on the projection, so another one needs another name.
DIMENSIONS = 256
STATES_FORM = f"fourier-{DIMENSIONS}"


def similarity_scores(texts: np.ndarray, labels: np.ndarray, unrelated: np.ndarray) -> np.ndarray:
    # In float64, so that the way texts are grouped cannot show in the rounded result.
    texts, labels, unrelated = (v.astype(np.float64) for v in (texts, labels, unrelated))
    sentences, phrases = np.split(unrelated, 2)
    floor = min(float((sentences @ phrases.T).mean()), 0.999)
    return (SLOPE * (texts @ labels.T - floor) / (1 - floor) + OFFSET).astype(np.float32)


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


def compact(states: np.ndarray) -> np.ndarray:
    """[pairs, bytes]: a float32 scale, then the values.

    Fixed random signs and a Fourier transform turn the space so that every direction holds an
    equal share. Dropping some then keeps angles, and no outlier uses up the 8 bits.
    """
    width = states.shape[1]
    signs = np.frombuffer(hashlib.shake_128(b"setsc").digest(width), np.uint8) % 2 * 2.0 - 1
    turned = np.fft.rfft(states * signs, norm="ortho").view(float)[:, :DIMENSIONS]
    scale = (np.abs(turned).max(axis=1, keepdims=True) / 127 + 1e-30).astype("<f4")
    return np.hstack([scale.view(np.int8), np.rint(turned / scale).astype(np.int8)])


def expand(stored: np.ndarray) -> np.ndarray:
    return stored[..., 4:] * np.ascontiguousarray(stored[..., :4]).view("<f4")
