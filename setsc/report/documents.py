"""Every labelled document, kept until the findings show which a report needs."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from setsc.messages import encodable
from setsc.report.groups import Grouping
from setsc.report.summary import Block
from setsc.storage import Spool

Groups = tuple[str, ...]  # those of one document in one split


@dataclass(frozen=True)
class StoredDocument:
    id: str
    text: str
    date: str  # as the file has it
    rating: str


class DocumentStore:
    """Their texts wait in a file, and memory holds only a few numbers for each.

    Once all are in, documents go by their places in one random order. So the first few of any
    selection are a fair sample of it.
    """

    def __init__(self, splits: Sequence[Grouping], seed: int) -> None:
        self._spool = Spool()
        self._date_column = next((split.column for split in splits if split.period), None)
        self._seed = seed
        self._given: list[Any] = []
        self._numbers: list[dict[Groups, int]] = [{} for _ in splits]
        self._groups = [array("i") for _ in splits]

    def add(self, block: Block) -> None:
        column = self._date_column
        for row, document in enumerate(block.documents):
            date = document.typed(column)[:40] if column else ""
            rating = np.nan if block.outcomes is None else block.outcomes[row]
            shown = "" if math.isnan(rating) else f"{rating:g}"
            self._spool.append((document.id, document.text, date, shown))
        # 2 for a label that was given, less or more for its tone.
        marks = np.column_stack([block.given, ~block.has_text]).astype(np.int8) * 2
        if block.tones is not None:
            marks[:, :-1] += block.tones
        self._given.append(scipy.sparse.csr_array(marks))
        for split, (numbers, groups) in enumerate(zip(self._numbers, self._groups, strict=True)):
            groups.extend(numbers.setdefault(own[split], len(numbers)) for own in block.memberships)

    def __len__(self) -> int:
        return len(self._spool)

    def __getitem__(self, place: int) -> StoredDocument:
        return StoredDocument(*map(encodable, self._spool[self._rows[place]]))

    def having(self, label: int | None, tone: int | None = None) -> np.ndarray:
        if label is None or not len(self):
            return np.arange(len(self))
        start, stop = self._by_label.indptr[label : label + 2]
        places = self._by_label.indices[start:stop]
        return places if tone is None else places[self._by_label.data[start:stop] == 2 + tone]

    def are_in(self, places: np.ndarray, split: int, groups: Sequence[str]) -> np.ndarray:
        wanted = set(groups)
        numbers = [n for own, n in self._numbers[split].items() if not wanted.isdisjoint(own)]
        return np.isin(self._groups_by_place[split][places], numbers)

    def groups_of(self, place: int) -> list[Groups]:
        both = zip(self._names, self._groups_by_place, strict=True)
        return [names[groups[place]] for names, groups in both]

    def labels_of(self, place: int) -> dict[int, int]:
        """Each with its tone."""
        own = slice(*self._by_place.indptr[place : place + 2])
        labels, marks = self._by_place.indices[own], self._by_place.data[own]
        return dict(zip(labels.tolist(), (marks - 2).tolist(), strict=True))

    def together(self) -> np.ndarray:
        """For each two labels, the number of documents that got both."""
        given = (self._by_label > 0).astype(np.int32)
        return (given.T @ given).toarray()

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.random.default_rng(self._seed).permutation(len(self))

    @cached_property
    def _by_place(self) -> Any:
        return scipy.sparse.vstack(self._given, "csr")[self._rows]

    @cached_property
    def _by_label(self) -> Any:
        return self._by_place.tocsc()

    @cached_property
    def _groups_by_place(self) -> list[np.ndarray]:
        return [np.asarray(groups)[self._rows] for groups in self._groups]

    @cached_property
    def _names(self) -> list[list[Groups]]:
        return list(map(list, self._numbers))
