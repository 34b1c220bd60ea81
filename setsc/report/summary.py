"""What a run labelled, as totals overall and for each group, in memory that does not grow."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product
from typing import TypeVar

import numpy as np
import scipy

from setsc.data.predictions import Predictions
from setsc.data.table import Document
from setsc.heads.residuals import Probabilities
from setsc.messages import counted, excerpt
from setsc.profile import Recipe
from setsc.report.difference import Sums, Totals, powers_of, shifted, sums_of, weighted
from setsc.report.groups import Grouping
from setsc.report.numbers import NumberColumn
from setsc.storage import Spool

_MANY = 5
_TEXTS_FOLLOWED = 200
_TIMES_THE_USUAL = 20
_CHANCE = 1e-4
_PART_OF_ALL_BURSTS = 0.25  # Many different texts that come at once are a true change.
Cell = tuple[str, ...]  # one group of each split
Memberships = tuple[tuple[str, ...], ...]  # a document's groups in each split
NO_LABEL = "(no label)"
BLANK = "(blank)"

Key = TypeVar("Key")


class RepeatTrial:
    """It keeps eight bytes of each text."""

    def __init__(self) -> None:
        self._hashes = array("q")

    def add(self, document: Document) -> None:
        if document.text:
            self._hashes.append(_hash(document))

    def verdict(self) -> dict[int, int]:
        """By its hash, a place for each text that is repeated often."""
        hashes, firsts, counts = np.unique(self._hashes, return_index=True, return_counts=True)
        commonest = np.lexsort((firsts, -counts))[:_TEXTS_FOLLOWED]
        followed = hashes[commonest[counts[commonest] >= _MANY]].tolist()
        return {key: place for place, key in enumerate(followed)}


def bursts(copies: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each group and text, whether the group has far more copies than groups usually do."""
    sizes = np.maximum(sizes, 1)[:, None]
    usual = np.quantile(copies / sizes, 0.5, axis=0, method="lower")
    found = (copies >= _MANY) & (copies > _TIMES_THE_USUAL * usual * sizes)
    groups, texts = np.nonzero(found)
    in_all = copies.sum(axis=0).astype(int)[texts]
    chances = scipy.special.bdtrc(copies[found] - 1, in_all, sizes[groups, 0] / sizes.sum())
    found[found] = chances < _CHANCE
    return found & (copies >= _PART_OF_ALL_BURSTS * (copies * found).sum(axis=1, keepdims=True))


def _hash(document: Document) -> int:
    return hash(document.text.strip().casefold())


@dataclass(frozen=True)
class Breakdown:
    """What the figures are to be split, weighted and set against."""

    splits: Sequence[Grouping] = ()
    weight: NumberColumn | None = None
    outcome: NumberColumn | None = None
    repeated: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """Rows with an error are left out. Each matrix has the labels, and then a column for none."""

    documents: Sequence[Document]
    memberships: list[Memberships]
    has_text: np.ndarray
    given: np.ndarray
    is_open: np.ndarray  # the pairs of which only the model has spoken
    probabilities: np.ndarray
    tones: np.ndarray | None  # 1, -1, or 0 for neither
    weights: np.ndarray | None
    outcomes: np.ndarray | None  # NaN where a row has no number
    texts: np.ndarray  # each one's place among the repeated texts, or -1

    @classmethod
    def of(
        cls, documents: Sequence[Document], predictions: Predictions, asked: Breakdown
    ) -> "Block":
        rows = np.flatnonzero([not document.problem for document in documents])
        if len(rows) < len(documents):
            documents = [documents[row] for row in rows.tolist()]

        texts = [asked.repeated.get(_hash(d), -1) if asked.repeated else -1 for d in documents]

        def widened(matrix: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
            last = np.zeros(len(matrix), matrix.dtype) if last is None else last
            return np.column_stack([matrix, last])[rows]

        return cls(
            documents,
            memberships=list(zip(*(map(s.of, documents) for s in asked.splits), strict=True)),
            has_text=predictions.has_text[rows],
            given=widened(predictions.chosen, predictions.gets_no_label),
            is_open=widened(predictions.has_text[:, None] & ~predictions.corrected),
            probabilities=widened(predictions.probabilities),
            tones=None if predictions.tones is None else widened(predictions.tones),
            weights=asked.weight.of(documents) if asked.weight else None,
            outcomes=asked.outcome.of(documents) if asked.outcome else None,
            texts=np.array(texts, int),
        )


@dataclass(frozen=True)
class Tally(Totals):
    """Each array has a row for each power of the weights, so that its first row is a plain count.

    A pair is open where only the model has spoken, and known if the user decided it.
    """

    everyone: np.ndarray
    texts: np.ndarray  # of the documents that have one
    given: np.ndarray  # from here on, with a column for each label
    known_yes: np.ndarray
    open: Sums
    positive: np.ndarray
    negative: np.ndarray
    rated: np.ndarray  # the documents that got the label, and have an outcome
    outcomes: np.ndarray  # the total of those
    copies: np.ndarray  # a column for each repeated text

    @classmethod
    def of(cls, block: Block, rows: np.ndarray | slice, repeated: int) -> "Tally":
        given = block.given[rows]
        is_open = block.is_open[rows]
        weights = None if block.weights is None else block.weights[rows]
        powers = powers_of(weights, len(given))
        positive = negative = rated = outcomes = powers[:, :0]
        if block.tones is not None:
            positive = powers @ (block.tones[rows] > 0)
            negative = powers @ (block.tones[rows] < 0)
        if block.outcomes is not None:
            rated = (powers * ~np.isnan(block.outcomes[rows])) @ given
            outcomes = (powers * np.nan_to_num(block.outcomes[rows])) @ given
        copies = [np.bincount(block.texts[rows] + 1, each, repeated + 1)[1:] for each in powers]
        return cls(
            everyone=powers.sum(axis=1),
            texts=powers @ block.has_text[rows],
            given=powers @ given,
            known_yes=powers @ (given & ~is_open),
            open=sums_of(block.probabilities[rows], weights, is_open),
            positive=positive,
            negative=negative,
            rated=rated,
            outcomes=outcomes,
            copies=np.array(copies),
        )

    @property
    def documents(self) -> int:
        return round(self.everyone[0])

    @property
    def with_text(self) -> int:
        return round(self.texts[0])

    @property
    def blank(self) -> int:
        return self.documents - self.with_text

    @property
    def weight(self) -> float:
        return float(weighted(self.everyone))

    @property
    def has_uneven_weights(self) -> bool:
        if len(self.everyone) == 1:
            return False
        return not np.isclose(self.everyone[0] * self.everyone[2], self.weight**2, atol=0)

    @property
    def unweighted(self) -> "Tally":
        return self.map(lambda array: array[:1])

    @property
    def blank_share(self) -> float:
        return 1 - float(weighted(self.texts)) / self.weight if self.weight and self.blank else 0

    @property
    def without_blanks(self) -> "Tally":
        return Tally(self.texts, *list(vars(self).values())[1:])

    def count(self, label: int) -> int:
        return round(self.given[0, label])

    def expected(self, label: int) -> float:
        return float(self.known_yes[0, label] + self.open[0, 1, label])

    def counted_share(self, label: int) -> float:
        return float(weighted(self.given)[label]) / (self.weight or 1)

    def tones(self, label: int) -> tuple[int, int]:
        return round(self.positive[0, label]), round(self.negative[0, label])

    def outcome_mean(self, label: int) -> float | None:
        weight = weighted(self.rated)[label]
        return float(weighted(self.outcomes)[label] / weight) if weight else None

    def open_weight(self, label: int) -> float:
        return float(weighted(self.open)[0, label])

    def probabilities(self, label: int) -> Probabilities:
        """Those of its open pairs. Weighted ones are worth fewer documents."""
        sums = self.open[..., label]
        weight, total, squares, _ = weighted(sums).tolist()
        if weight <= 0:
            return Probabilities(0, 0, 0)
        mean = total / weight
        documents = sums[0, 0]
        if len(sums) > 1:
            # Kish's size, or less where the heavy documents are those that vary.
            spread = shifted(sums, np.array(-mean))[:, 2].clip(1e-300)
            documents = min(weight**2 / sums[2, 0], weight * spread[1] / spread[2])
        return Probabilities(max(round(documents), 1), mean, mean - squares / weight)


def merged(tallies: Iterable[Tally]) -> Tally:
    return reduce(Tally.__add__, tallies)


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
        self.blocks = Spool()  # without their documents, for what takes a second pass

    def add(self, documents: Sequence[Document], predictions: Predictions) -> Block:
        """Rows with an error are counted, and take no other part."""
        block = Block.of(documents, predictions, self.asked)
        is_read = np.array([not document.problem for document in documents], bool)
        self.unreadable += len(documents) - len(block.documents)
        self.cut += int(predictions.cut[is_read].sum())
        self.corrected += int(predictions.corrected[is_read].any(axis=1).sum())
        self.total += self._tally(block)
        if self.splits or self.asked.outcome:
            self.blocks.append(replace(block, documents=()))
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

    def having(self, label: int, split: int) -> dict[str, Tally]:
        """Each group's documents that got the label."""
        found: dict[str, Tally] = defaultdict(lambda: self.total - self.total)
        for block in self.blocks:
            by_group = defaultdict(list)
            for row in np.flatnonzero(block.given[:, label]).tolist():
                for group in block.memberships[row][split]:
                    by_group[group].append(row)
            for group, rows in by_group.items():
                found[group] += self._tally(block, np.array(rows))
        return found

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
