"""A random sample of a stream of any length."""

import random
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


class Reservoir(Generic[Item]):
    """A uniform sample of what is added, holding no more than `size` items at a time."""

    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.seen = 0
        self._draw = random.Random(seed).random
        self._kept: list[tuple[int, Item]] = []

    def add(self, item: Item) -> None:
        self.seen += 1
        if self.seen <= self.size:
            self._kept.append((self.seen, item))
        elif (place := int(self._draw() * self.seen)) < self.size:
            self._kept[place] = (self.seen, item)

    @property
    def items(self) -> list[Item]:
        """In their original order."""
        return [item for _, item in sorted(self._kept, key=lambda entry: entry[0])]


def seeded_sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    reservoir = Reservoir[Item](size, seed)
    for item in items:
        reservoir.add(item)
    return reservoir.items


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """In random order, so that any start of a sample is a sample too."""
    return [items[place] for place in np.random.default_rng(seed).permutation(len(items))]
