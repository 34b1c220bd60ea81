"""A random sample of a stream of any length."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def seeded_sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """A uniform sample in its original order, holding no more than `size` items at a time."""
    draw = random.Random(seed)
    kept: list[tuple[int, Item]] = []
    for index, item in enumerate(items):
        if index < size:
            kept.append((index, item))
        elif (place := int(draw.random() * (index + 1))) < size:
            kept[place] = (index, item)
    return [item for _, item in sorted(kept, key=lambda entry: entry[0])]


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """In random order, so that any start of a sample is a sample too."""
    return [items[place] for place in np.random.default_rng(seed).permutation(len(items))]
