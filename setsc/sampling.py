"""A random sample of a stream of any length."""

import random
from collections.abc import Iterable
from typing import TypeVar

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
