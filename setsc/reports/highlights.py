"""Labels that occur together, and typical documents of each, in bounded memory."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

from setsc.files.read.documents import Document
from setsc.wording import excerpt

_EXAMPLES = 3
_EXCERPT = 300
_LABELS_PAIRED = 20


@dataclass(frozen=True)
class Example:
    id: str
    text: str


class Highlights:
    def __init__(self) -> None:
        self.pairs: Counter[tuple[str, str]] = Counter()
        # A random sample of the documents that got each label. The surest would flatter it.
        self.examples: defaultdict[str, list[Example]] = defaultdict(list)
        self._seen: Counter[str] = Counter()
        self._random = random.Random(0)

    def add(self, document: Document, labels: list[str]) -> None:
        self.pairs.update(combinations(sorted(labels[:_LABELS_PAIRED]), 2))
        example = Example(document.id[:80], excerpt(document.text, _EXCERPT))
        for name in labels:
            kept = self.examples[name]
            self._seen[name] += 1
            if any(other.text == example.text for other in kept):
                continue
            if len(kept) < _EXAMPLES:
                kept.append(example)
            elif (place := self._random.randrange(self._seen[name])) < _EXAMPLES:
                kept[place] = example
