"""What a run labelled, counted overall and for each group."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from setsc.data.predictions import Predictions
from setsc.data.read.documents import Document
from setsc.profile.recipe import Recipe
from setsc.report.tally import Block, Breakdown, Cell, Memberships, Tally, bursts
from setsc.wording import counted, excerpt

NO_LABEL = "(no label)"
BLANK = "(blank)"

Key = TypeVar("Key")


@dataclass(frozen=True)
class Burst:
    group: str
    text: str
    copies: int


class Summary:
    def __init__(self, recipe: Recipe, asked: Breakdown, has_tones: bool = False) -> None:
        self.names = recipe.output_names
        # After the labels come the documents that got none, and then those that have no text.
        self.columns = [*recipe.names, recipe.otherwise or NO_LABEL, BLANK]
        self.no_label = len(recipe.names)
        self.blank = self.no_label + 1
        self.asked = asked
        self.splits = asked.splits
        self.has_tones = has_tones
        nothing = Predictions.blank(recipe.names, recipe.otherwise, 0)
        nothing = replace(nothing, tones=nothing.chosen if has_tones else None)
        self.total = self._tally(Block.of([], nothing, asked))
        self._tallies: dict[Memberships, Tally] = {}
        self.cut = 0
        self.unreadable = 0
        self.corrected = 0
        self._one_copy: dict[int, tuple[str, Tally]] = {}  # of each repeated text

    def add(self, documents: Sequence[Document], predictions: Predictions) -> Block:
        """Rows with an error are counted, and take no other part."""
        block = Block.of(documents, predictions, self.asked)
        is_read = np.array([not document.problem for document in documents], bool)
        self.unreadable += len(documents) - len(block.documents)
        self.cut += int(predictions.cut[is_read].sum())
        self.corrected += int(predictions.corrected[is_read].any(axis=1).sum())
        self.total += self._tally(block)
        by_cell = defaultdict(list)
        for row, cell in enumerate(block.memberships):
            by_cell[cell].append(row)
        for cell, rows in by_cell.items():
            _add(self._tallies, cell, self._tally(block, np.array(rows)))
        for text, row in zip(*np.unique(block.texts, return_index=True), strict=True):
            if text >= 0 and text not in self._one_copy:
                alone = self._tally(replace(block, weights=None), np.array([row]))
                self._one_copy[text] = excerpt(block.documents[row].text, 60), alone
        return block

    @cached_property
    def cells(self) -> dict[Cell, Tally]:
        """Once all documents are in. One with several values counts for each."""
        found: dict[Cell, Tally] = {}
        for memberships, tally in self._tallies.items():
            for cell in product(*memberships):
                _add(found, cell, tally)
        return found

    def groups(self, split: int) -> dict[str, Tally]:
        """Those of one split, whatever the other, in order."""
        found: dict[str, Tally] = {}
        for memberships, tally in self._tallies.items():
            for group in memberships[split]:
                _add(found, group, tally)
        return dict(sorted(found.items()))

    def without_bursts(self, groups: Mapping[str, Tally]) -> tuple[dict[str, Tally], list[Burst]]:
        """With each burst of copies of one text counted once."""
        judged = dict(groups)
        if not self._one_copy or len(groups) < 2:
            return judged, []
        names = list(groups)
        copies = np.array([tally.copies[0] for tally in groups.values()])
        sizes = np.array([tally.with_text for tally in groups.values()])
        found = []
        for group, text in np.argwhere(bursts(copies, sizes)).tolist():
            name = names[group]
            wording, one = self._one_copy[text]
            count = round(copies[group, text])
            judged[name] -= _many(one, groups[name].copies[:, text] * (count - 1) / count)
            found.append(Burst(name, wording, count))
        return judged, found

    @property
    def about_blanks(self) -> str | None:
        total = self.total
        if not total.blank:
            return None
        return (
            f"{total.blank:,} of the {counted(total.documents, 'document')} had no text, and got "
            f"no label. Shares are of all {total.documents:,}, the blank ones included."
        )

    def _tally(self, block: Block, rows: np.ndarray | None = None) -> Tally:
        return Tally.of(block, slice(None) if rows is None else rows, len(self.asked.repeated))


def _add(tallies: dict[Key, Tally], key: Key, tally: Tally) -> None:
    tallies[key] = tallies[key] + tally if key in tallies else tally


def _many(one: Tally, weights: np.ndarray) -> Tally:
    """Copies of one document, from the sums of their weights' powers."""
    return one.map(lambda array: np.multiply.outer(weights, array[0]))
