"""Training the small layers that are then folded into a table."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from setsc.models.static import Splitter, StaticTable

_SIZE = 256
_LENGTH = 16
_TEXTS_AT_ONCE = 512
_TEXTS_A_STEP = 64
_PASSES = 10  # over the texts, within these numbers of steps
_FEWEST_STEPS = 1500
_MOST_STEPS = 5000
_WARMING_STEPS = 50
_MOST_PASSES = 200  # A handful of texts is learned by heart long before that.
_RATE = 3e-3
_DECAY = 0.3
_DROPPED = 0.25  # of each vector's numbers at each step, so that alike pieces learn together
_LEVELS = 255


@dataclass(frozen=True)
class Vocabulary:
    definition: str  # the text of its tokenizer.json
    splitter: Splitter
    vectors: np.ndarray  # [pieces, size]

    @classmethod
    def of(cls, definition: str, vectors: np.ndarray) -> "Vocabulary":
        """With the vectors centred, on their main axes, and all of one length."""
        centred = vectors - vectors.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_SIZE]
        reduced = centred @ axes
        lengths = np.maximum(np.linalg.norm(reduced, axis=1, keepdims=True), 1e-9)
        scaled = (_LENGTH * reduced / lengths).astype(np.float32)
        return cls(definition, Splitter(definition), scaled)


class _Layers(nn.Module):
    def __init__(self, size: int, rates: Tensor) -> None:
        super().__init__()
        self.features = nn.Linear(size, size)
        self.weight = nn.Linear(size, 1)
        self.head = nn.Linear(2 * size, len(rates))
        nn.init.zeros_(self.weight.weight)
        self.head.bias.data = rates.logit(1e-4)

    def of_pieces(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        weights = functional.softplus(self.weight(vectors))[:, 0] + 1e-4
        return functional.gelu(self.features(vectors)), weights

    def forward(self, vectors: Tensor, places: Tensor, counts: Tensor, lengths: Tensor) -> Tensor:
        """Each text has `lengths` different pieces, by their `places` among the vectors."""
        features, weights = self.of_pieces(vectors)
        starts = lengths.cumsum(0) - lengths
        weights = weights[places] * counts
        bag = functional.embedding_bag
        sums = bag(places, features, starts, mode="sum", per_sample_weights=weights)
        owners = torch.repeat_interleave(lengths)
        totals = torch.zeros(len(lengths)).index_add(0, owners, weights).clamp(min=1e-9)
        maxima = bag(places, features, starts, mode="max")
        return self.head(torch.cat([sums / totals[:, None], maxima], dim=1))


def trained(
    vocabulary: Vocabulary, texts: Sequence[str], targets: np.ndarray, seed: int
) -> StaticTable:
    """A target is a probability, or NaN where unknown."""
    random = np.random.default_rng(seed)
    splitter = vocabulary.splitter
    starts = range(0, len(texts), _TEXTS_AT_ONCE)
    blocks = (texts[start : start + _TEXTS_AT_ONCE] for start in starts)
    every = (ids for block in blocks for ids in splitter.split(block).by_text())
    bags = [np.array(np.unique(ids[ids != splitter.unknown], return_counts=True)) for ids in every]
    vectors = torch.from_numpy(vocabulary.vectors)
    wanted = torch.tensor(targets, dtype=torch.float32)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = _Layers(vectors.shape[1], wanted.nanmean(dim=0).nan_to_num())
    optimiser = torch.optim.AdamW(layers.parameters(), _RATE, weight_decay=_DECAY)
    steps = min(max(_PASSES * len(bags) // _TEXTS_A_STEP, _FEWEST_STEPS), _MOST_STEPS)
    steps = min(steps, _MOST_PASSES * len(bags) // _TEXTS_A_STEP + 1)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / _WARMING_STEPS, 1 - step / steps)
        rows = random.integers(len(bags), size=_TEXTS_A_STEP)
        ids, counts = np.hstack([bags[row] for row in rows])
        used, places = np.unique(ids, return_inverse=True)
        lengths = np.array([bags[row].shape[1] for row in rows])
        kept = random.random((len(used), vectors.shape[1]), np.float32) >= _DROPPED
        noisy = vectors[used] * torch.from_numpy(kept) / (1 - _DROPPED)
        logits = layers(noisy, *map(torch.from_numpy, (places, counts, lengths)))
        known = ~wanted[rows].isnan()
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(logits[known], wanted[rows][known]).backward()
        optimiser.step()
    return _folded(layers, vocabulary)


@torch.no_grad()
def _folded(layers: _Layers, vocabulary: Vocabulary) -> StaticTable:
    """Each feature becomes a byte, and the last layer takes over its scale and offset."""
    features, weights = layers.of_pieces(torch.from_numpy(vocabulary.vectors))
    lowest, highest = features.aminmax(dim=0)
    step = ((highest - lowest) / _LEVELS).clamp(min=1e-9)
    of_mean, of_maximum = layers.head.weight.T.chunk(2)
    levels = ((features - lowest) / step).round().to(torch.uint8)
    if (unknown := vocabulary.splitter.unknown) >= 0:  # It says nothing of a text.
        levels[unknown] = weights[unknown] = 0
    return StaticTable(
        tokenizer=np.frombuffer(zlib.compress(vocabulary.definition.encode()), np.uint8),
        features=levels.numpy(),
        weights=weights.numpy(),
        of_mean=(step[:, None] * of_mean).numpy(),
        of_maximum=(step[:, None] * of_maximum).numpy(),
        biases=(layers.head.bias + lowest @ (of_mean + of_maximum)).numpy(),
    )
