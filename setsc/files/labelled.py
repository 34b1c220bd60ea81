"""Documents with their gold labels."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files.documents import Document
from setsc.labels import Label, groups_of, lineages, tidy

Item = TypeVar("Item")


@dataclass(frozen=True)
class Labelled:
    documents: Sequence[Document]
    labels: tuple[Label, ...]
    targets: np.ndarray  # [documents, labels]: 1, 0, or NaN where it is unknown
    random: np.ndarray  # the rows that `setsc sample` did not pick for what they teach
    unreadable: int = 0
    is_sheet: bool = False  # `setsc sample` drew it, so it is not sampled again

    @classmethod
    def of(
        cls, documents: Sequence[Document], labels: Sequence[Label], gold: np.ndarray
    ) -> "Labelled":
        return cls(documents, tuple(labels), gold.astype(float), np.ones(len(documents), bool))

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
            self, documents=documents, targets=self.targets[rows], random=self.random[rows]
        )

    def relabelled(self, labels: Sequence[Label]) -> "Labelled":
        """The same gold labels, by name, in the columns of another list."""
        columns = {label.name: self.targets[:, index] for index, label in enumerate(self.labels)}
        absent = np.zeros(len(self.documents))
        targets = np.stack([columns.get(label.name, absent) for label in labels], axis=1)
        return replace(self, labels=tuple(labels), targets=targets)

    def settled(self, new_labels: Sequence[str] = (), may_break: bool = False) -> "Labelled":
        """With what the label list implies filled in. Gold that breaks a group is refused, unless
        it `may_break` one."""
        targets, names = self.targets.copy(), [label.name for label in self.labels]
        for name in map(tidy, new_labels):
            if name not in names:
                raise UsageError(
                    f"--new-label {name!r} is not one of the labels.{suggestion(name, names)} "
                    "Add it to the list too."
                )
            targets[targets[:, names.index(name)] == 0, names.index(name)] = np.nan
        for child, *parents in lineages(self.labels):
            targets[np.ix_(targets[:, child] == 1, parents)] = 1
        has_text = np.array([bool(text.strip()) for text in self.texts], bool)
        for group, members in groups_of(self.labels).items():
            its, exactly = targets[:, members], bool(self.labels[members[0]].one_of)
            given = (its == 1).sum(axis=1)
            broken = (given > 1) | (exactly & has_text & (its == 0).all(axis=1))
            for row in np.flatnonzero(broken & (not may_break)):
                has = " and ".join(names[m] for m in members if targets[row, m] == 1) or "none"
                raise SetscError(
                    f"{self.documents[int(row)].place}: the group {group!r} takes "
                    f"{'exactly' if exactly else 'at most'} one of "
                    f"{', '.join(names[m] for m in members[:12])}, and this row has {has}. "
                    "Correct it."
                )
            if not any(names[member] in new_labels for member in members):
                targets[np.ix_(given == 1, members)] = its[given == 1] == 1
        return replace(self, targets=targets)


def seeded_sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """A uniform sample in its original order, holding no more than `size` items at a time."""
    draw, kept = random.Random(seed), list[tuple[int, Item]]()
    for index, item in enumerate(items):
        if index < size:
            kept.append((index, item))
        elif (place := int(draw.random() * (index + 1))) < size:
            kept[place] = (index, item)
    return [item for _, item in sorted(kept, key=lambda entry: entry[0])]
