"""Documents with their gold labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.errors import Faults
from setsc.files.read.documents import Document
from setsc.labels import Label, groups_of, lineages, places_of_new

_FEWEST_DRAWN = 5


@dataclass(frozen=True)
class Labelled:
    documents: Sequence[Document]
    labels: tuple[Label, ...]
    targets: np.ndarray  # [documents, labels]: 1, 0, or NaN where it is unknown
    random: np.ndarray  # the rows that are not known to have been picked, and so are rated
    sought: np.ndarray  # the rows that the user sought out, which only teach
    asked: np.ndarray  # the rows of yes/no questions
    drawn: np.ndarray  # the rows that `setsc sample` drew, or that the user calls random
    unreadable: int = 0
    is_sheet: bool = False  # `setsc sample` drew it, so it is not sampled again
    weights: np.ndarray | None = None  # with questions, the share of the corpus for each pair
    others: float = 0  # what it says of a label that it does not list: no, or NaN for unknown

    @classmethod
    def of(
        cls, documents: Sequence[Document], labels: Sequence[Label], gold: np.ndarray
    ) -> "Labelled":
        every = np.ones(len(documents), bool)
        return cls(documents, tuple(labels), gold.astype(float), every, ~every, ~every, ~every)

    @classmethod
    def joined(cls, parts: Sequence["Labelled"]) -> "Labelled":
        every = {label.name: label for part in parts for label in part.labels}
        same = all(part.labels == parts[0].labels for part in parts)
        labels = parts[0].labels if same else tuple(every[name] for name in sorted(every))
        return cls(
            [document for part in parts for document in part.documents],
            labels,
            np.vstack([part.relabelled(labels).targets for part in parts]),
            np.concatenate([part.random for part in parts]),
            np.concatenate([part.sought for part in parts]),
            np.concatenate([part.asked for part in parts]),
            np.concatenate([part.drawn for part in parts]),
            sum(part.unreadable for part in parts),
            all(part.is_sheet for part in parts),
        )

    @property
    def texts(self) -> list[str]:
        return [document.text for document in self.documents]

    @property
    def gold(self) -> np.ndarray:
        return self.targets == 1

    def take(self, rows: Iterable[int]) -> "Labelled":
        rows = list(rows)
        documents = [self.documents[row] for row in rows]
        return replace(
            self,
            documents=documents,
            targets=self.targets[rows],
            random=self.random[rows],
            sought=self.sought[rows],
            asked=self.asked[rows],
            drawn=self.drawn[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    @property
    def is_random_sample(self) -> bool:
        """Whether shares may be estimated from its `random` rows."""
        return bool(self.drawn[self.random].all())

    @property
    def unknown_labels(self) -> list[str]:
        """Those of which no row says yes or no."""
        is_unknown = np.isnan(self.targets).all(axis=0)
        return [self.labels[place].name for place in np.flatnonzero(is_unknown)]

    def as_dev(self, is_random: bool = False) -> "Labelled":
        """Beside enough rows that were drawn at random, those of unknown origin only teach."""
        drawn = self.drawn | is_random
        is_enough = (self.random & drawn).sum() >= _FEWEST_DRAWN
        return replace(self, drawn=drawn, random=self.random & drawn if is_enough else self.random)

    def with_examples(self, examples: "Labelled") -> "Labelled":
        """These rows, followed by some that the user sought out."""
        every = np.ones(len(examples.documents), bool)
        both = Labelled.joined([self, replace(examples, random=~every, sought=every)])
        return replace(both, is_sheet=self.is_sheet)

    def relabelled(self, labels: Sequence[Label]) -> "Labelled":
        """The same gold labels, by name, in the columns of another list."""
        if tuple(labels) == self.labels:
            return self
        columns = {label.name: self.targets[:, index] for index, label in enumerate(self.labels)}
        absent = np.full(len(self.documents), self.others)
        targets = np.stack([columns.get(label.name, absent) for label in labels], axis=1)
        return replace(self, labels=tuple(labels), targets=targets, weights=None)

    def settled(self, new_labels: Sequence[str] = (), may_break: bool = False) -> "Labelled":
        """With what the label list implies filled in.

        Gold that breaks a group is refused, unless it `may_break` one.
        """
        if not may_break and (faults := self.broken_groups(new_labels)):
            raise Faults(faults)
        targets = self._with_parents(new_labels)
        new = places_of_new(self.labels, new_labels)
        for members in groups_of(self.labels).values():
            if set(members).isdisjoint(new):  # A yes to one member is then a no to the others.
                block = np.ix_((targets[:, members] == 1).sum(axis=1) == 1, members)
                targets[block] = targets[block] == 1
        return replace(self, targets=targets)

    def broken_groups(self, new_labels: Sequence[str] = ()) -> list[str]:
        """A sentence for each row and group that do not agree."""
        every = self._with_parents(new_labels)
        has_text = np.array([bool(text.strip()) for text in self.texts], bool)
        faults = []
        for group, members in groups_of(self.labels).items():
            targets = every[:, members]
            names = np.array([self.labels[member].name for member in members])
            needs_one = bool(self.labels[members[0]].one_of)
            broken = (targets == 1).sum(axis=1) > 1
            if needs_one:
                broken |= has_text & (targets == 0).all(axis=1)
            faults += [
                f"{self.documents[row].place}: the group {group!r} takes "
                f"{'exactly' if needs_one else 'at most'} one of {', '.join(names[:12])}, and this "
                f"row has {' and '.join(names[targets[row] == 1]) or 'none'}. Correct it."
                for row in np.flatnonzero(broken).tolist()
            ]
        return faults

    def _with_parents(self, new_labels: Sequence[str]) -> np.ndarray:
        """The targets, with each child's parents, and with a new label's absence unknown."""
        targets = self.targets.copy()
        for column in places_of_new(self.labels, new_labels):
            targets[targets[:, column] == 0, column] = np.nan
        for child, *parents in lineages(self.labels):
            targets[np.ix_(targets[:, child] == 1, parents)] = 1
        return targets
