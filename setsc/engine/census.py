"""A corpus's different texts: how many documents have each, and a random order for some."""

import heapq
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from setsc.files.read.documents import Document
from setsc.files.sheet_records import short_digest
from setsc.jobs.cache import digest
from setsc.jobs.digests import COMPARED_CHARACTERS, sheet_key

MOST_CANDIDATES = 50_000


@dataclass(frozen=True)
class Census:
    keys: np.ndarray  # as numbers, in order
    counts: np.ndarray
    candidates: list[Document]  # Any start of this list is a random sample of the different texts.

    @classmethod
    def of(cls, documents: Iterable[Document], salt: str) -> "Census":
        """Each `salt` gives an order of its own."""
        keys = array("q")
        kept: dict[str, Document] = {}
        last_first: list[tuple[int, str]] = []
        for document in documents:
            if not document.text.strip():
                continue
            key = sheet_key(document)
            keys.append(int(key, 16))
            if key not in kept:
                kept[key] = replace(document, text=document.text[:COMPARED_CHARACTERS], cells={})
                heapq.heappush(last_first, (-int.from_bytes(digest(salt + key)), key))
            if len(kept) > MOST_CANDIDATES:
                del kept[heapq.heappop(last_first)[1]]
        in_order = [kept[key] for _, key in sorted(last_first, reverse=True)]
        return cls(*np.unique(keys, return_counts=True), in_order)

    @property
    def documents(self) -> int:
        return int(self.counts.sum())

    @property
    def digest(self) -> str:
        return short_digest(self.keys.astype("<i8").tobytes().hex())

    def copies(self, keys: Iterable[str]) -> np.ndarray:
        wanted = np.array([int(key, 16) for key in keys], np.int64)
        places = np.searchsorted(self.keys, wanted) % len(self.keys)
        return self.counts[places] * (self.keys[places] == wanted)
