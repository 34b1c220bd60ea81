"""The texts that a corpus holds many times, and bursts of them, which are no trend."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from setsc.files.read.documents import Document

_MANY = 5
_TEXTS_FOLLOWED = 200
_TIMES_THE_USUAL = 20
_CHANCE = 1e-4
_PART_OF_ALL_BURSTS = 0.25  # Many different texts that come at once are a true change.


@dataclass(frozen=True)
class Repeated:
    places: Mapping[int, int] = field(default_factory=dict)  # by a text's hash

    def __len__(self) -> int:
        return len(self.places)

    def places_of(self, documents: Sequence[Document]) -> np.ndarray:
        if not self.places:
            return np.full(len(documents), -1)
        return np.array([self.places.get(_hash(each), -1) for each in documents], int)


class RepeatTrial:
    """It keeps eight bytes of each text."""

    def __init__(self) -> None:
        self._hashes = array("q")

    def add(self, document: Document) -> None:
        if document.text:
            self._hashes.append(_hash(document))

    def verdict(self) -> Repeated:
        hashes, firsts, counts = np.unique(self._hashes, return_index=True, return_counts=True)
        commonest = np.lexsort((firsts, -counts))[:_TEXTS_FOLLOWED]
        followed = hashes[commonest[counts[commonest] >= _MANY]].tolist()
        return Repeated({key: place for place, key in enumerate(followed)})


def bursts(copies: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group and text, whether the group has far more copies than groups usually do."""
    from scipy.special import bdtrc

    sizes = np.maximum(sizes, 1)[:, None]
    usual = np.quantile(copies / sizes, 0.5, axis=0, method="lower")
    found = (copies >= _MANY) & (copies > _TIMES_THE_USUAL * usual * sizes)
    groups, texts = np.nonzero(found)
    in_all = copies.sum(axis=0).astype(int)[texts]
    found[found] = bdtrc(copies[found] - 1, in_all, sizes[groups, 0] / sizes.sum()) < _CHANCE
    return found & (copies >= _PART_OF_ALL_BURSTS * (copies * found).sum(axis=1, keepdims=True))


def _hash(document: Document) -> int:
    return hash(document.text.strip().casefold())
