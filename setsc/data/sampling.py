"""Random samples of a stream of any length."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

CORPUS_SAMPLE = 2000
LESSON_CHARACTERS = 10_000
_KEPT_CHARACTERS = 50_000
_LESSONS = 20_000
USUAL_LESSONS = 1000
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


@dataclass(frozen=True)
class CorpusSample:
    texts: list[str]  # in random order, so that any start of it is a sample too
    documents: int  # with text, in the whole corpus
    lessons: Sequence[str] = ()  # a larger sample of shorter texts, for a static student

    @classmethod
    def of(cls, texts: Iterable[str], seed: int, size: int = CORPUS_SAMPLE) -> "CorpusSample":
        sample = Reservoir[str](size, seed)
        lessons = Reservoir[str](_LESSONS, seed)
        for text in filter(str.strip, texts):
            sample.add(text[:_KEPT_CHARACTERS])
            lessons.add(text[:LESSON_CHARACTERS])
        return cls(shuffled(sample.items, seed), sample.seen, shuffled(lessons.items, seed))
