"""The one data set: texts, a matrix with unknowns, each row's origin, and each pair's weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from setsc.data.labels import Label, groups_of, lineages, places_of
from setsc.data.sampling import seeded_sample
from setsc.data.table import Document
from setsc.messages import Faults

DEV_ROWS = 200  # that a person labels in an afternoon
FOLDS = 5


class Origin(IntEnum):
    RANDOM = 0  # by `setsc sample`, or by the user's word
    UNKNOWN = 1  # a row of the user's own file, which is rated but estimates no share
    CHOSEN = 2  # for what it teaches
    SOUGHT = 3  # by the user. It teaches the ridges, and nothing else.
    ASKED = 4  # in a yes/no question, and so known for a label or two


@dataclass(frozen=True)
class Dataset:
    """A head needs only its arrays, so there may be no documents or labels."""

    targets: np.ndarray  # [rows, labels]: 1, 0 or a probability; NaN where it is unknown
    origins: np.ndarray
    groups: np.ndarray  # equal for texts that are alike, and so are held out together
    repeated: np.ndarray  # the rows that repeat an earlier one, text and labels, and teach nothing
    documents: Sequence[Document] = ()
    labels: tuple[Label, ...] = ()
    # With questions, the share of the corpus that each pair stands for. Else rows count alike.
    weights: np.ndarray | None = None
    unreadable: int = 0
    is_sheet: bool = False  # `setsc sample` drew it, so it is not sampled again
    others: float = 0  # what it says of a label that it does not list: no, or NaN for unknown

    @classmethod
    def of(
        cls, targets: np.ndarray, documents: Sequence[Document] = (), labels: Sequence[Label] = ()
    ) -> "Dataset":
        """For rows that all differ."""
        rows = len(targets)
        per_row = np.full(rows, Origin.UNKNOWN), np.arange(rows), np.zeros(rows, bool)
        return cls(targets.astype(float), *per_row, documents, tuple(labels))

    @classmethod
    def joined(cls, parts: Sequence["Dataset"]) -> "Dataset":
        every = {label.name: label for part in parts for label in part.labels}
        same = all(part.labels == parts[0].labels for part in parts)
        labels = parts[0].labels if same else tuple(every[name] for name in sorted(every))
        targets = np.vstack([part.relabelled(labels).targets for part in parts])
        return replace(
            cls.of(targets, [document for part in parts for document in part.documents], labels),
            origins=np.concatenate([part.origins for part in parts]),
            unreadable=sum(part.unreadable for part in parts),
            is_sheet=all(part.is_sheet for part in parts),
            others=parts[0].others,
        )

    @property
    def texts(self) -> list[str]:
        return [document.text for document in self.documents]

    @property
    def truth(self) -> np.ndarray:
        return self.targets >= 0.5

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.targets)

    @property
    def labels_known(self) -> np.ndarray:
        """For each label, whether any row says yes or no to it."""
        return np.any(self.known, axis=0)

    @property
    def random(self) -> np.ndarray:
        """The rows that are not known to have been picked."""
        return self.origins <= Origin.UNKNOWN

    @property
    def whole(self) -> np.ndarray:
        """The rows that were drawn as documents, and not for the sake of one label."""
        return self.origins <= Origin.CHOSEN

    @property
    def sought(self) -> np.ndarray:
        return self.origins == Origin.SOUGHT

    @property
    def asked(self) -> np.ndarray:
        return self.origins == Origin.ASKED

    @property
    def typical(self) -> np.ndarray:
        """The random rows or, where there are too few to go by, all the whole ones."""
        return self.whole if self.random.sum() < FOLDS else self.random

    @property
    def rated(self) -> np.ndarray:
        """The rows that have a part in a label's figures and threshold."""
        return self.typical if self.weights is None else np.any(self.weights > 0, axis=1)

    @property
    def pair_weights(self) -> np.ndarray:
        return np.ones(self.targets.shape) if self.weights is None else self.weights

    @property
    def rates(self) -> np.ndarray:
        """Each label's yeses among its answers and dev's rows, on which the ridges centre."""
        rows = self.known[self.whole].sum(axis=0)
        rows = np.where(rows, rows, self.whole.sum()) + self.known[self.asked].sum(axis=0)
        return np.nansum(self.targets[~self.sought], axis=0) / np.maximum(rows, 1)

    def lacking(self, label: int) -> np.ndarray:
        """The random rows that do not know it."""
        return self.random & ~self.known[:, label]

    def could_have(self, label: int) -> np.ndarray:
        """The rows that are not known to lack its parent."""
        return ~np.any(self.targets[:, lineages(self.labels)[label][1:]] == 0, axis=1)

    @property
    def is_random_sample(self) -> bool:
        """Whether shares may be estimated from its `random` rows."""
        return Origin.UNKNOWN not in self.origins

    def take(self, rows: np.ndarray | Sequence[int] | slice) -> "Dataset":
        places = np.arange(len(self.targets))[rows]
        return replace(
            self,
            targets=self.targets[places],
            origins=self.origins[places],
            groups=self.groups[places],
            repeated=self.repeated[places],
            documents=self.documents and [self.documents[place] for place in places.tolist()],
            weights=None if self.weights is None else self.weights[places],
        )

    def sampled(self, limit: int | None, seed: int) -> "Dataset":
        """With a seeded sample of its whole rows."""
        drawn = seeded_sample(np.flatnonzero(self.whole), limit or len(self.targets), seed)
        return self.take(np.union1d(drawn, np.flatnonzero(~self.whole)).astype(int))

    def folds(self, seed: int = 0) -> list[np.ndarray]:
        """For each fold, a mask of the rows that it holds out. Groups stay whole.

        Sought rows are never rated, so they are held out only with a duplicate that is.
        """
        order = np.random.default_rng(seed).permutation(np.unique(self.groups[~self.sought]))
        parts = (part for part in np.array_split(order, FOLDS) if 0 < len(part) < len(order))
        return [np.isin(self.groups, part) for part in parts]

    def with_origin(self, origin: Origin) -> "Dataset":
        return replace(self, origins=np.full(len(self.targets), origin))

    def as_dev(self, is_random: bool = False, examples: Sequence["Dataset"] = ()) -> "Dataset":
        """Beside enough rows that were drawn at random, those of unknown origin only teach."""
        origins = self.origins.copy()
        if is_random or (origins == Origin.RANDOM).sum() >= FOLDS:
            origins[origins == Origin.UNKNOWN] = Origin.RANDOM if is_random else Origin.CHOSEN
        sought = (each.with_origin(Origin.SOUGHT) for each in examples)
        both = Dataset.joined([replace(self, origins=origins), *sought])
        return replace(both, is_sheet=self.is_sheet)

    def relabelled(self, labels: Sequence[Label]) -> "Dataset":
        """The same gold labels, by name, in the columns of another list."""
        if tuple(labels) == self.labels:
            return self
        places = {label.name: place for place, label in enumerate(self.labels)}
        columns = [places.get(label.name, -1) for label in labels]
        targets = np.c_[self.targets, np.full(len(self.targets), self.others)][:, columns]
        weights = None
        if self.weights is not None and self.asked.any():
            weights = np.c_[self.weights, self.typical / self.typical.sum()][:, columns]
        return replace(self, labels=tuple(labels), targets=targets, weights=weights)

    def settled(self, new_labels: Sequence[str] = (), may_break: bool = False) -> "Dataset":
        """With what the label list implies filled in.

        Gold that breaks a group is refused, unless it `may_break` one.
        """
        if not may_break and (faults := self.broken_groups(new_labels)):
            raise Faults(faults)
        targets = self._with_parents(new_labels)
        new = places_of(self.labels, new_labels)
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
        for column in places_of(self.labels, new_labels):
            targets[targets[:, column] == 0, column] = np.nan
        for child, *parents in lineages(self.labels):
            targets[np.ix_(targets[:, child] == 1, parents)] = 1
        return targets
