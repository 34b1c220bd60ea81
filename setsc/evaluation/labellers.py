"""How far the people who labelled the same rows agree. No model can be shown to do better."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from setsc.files.gold.labelled import Labelled


@dataclass(frozen=True)
class Overlap:
    rows: int  # that are labelled in several sheets
    unsettled: list[str]  # the keys of those on which they differ
    kappas: dict[str, float | None]  # Cohen's, by label; None where all gave one answer throughout


def overlap(sheets: Sequence[Labelled], keys: Mapping[str, str]) -> Overlap | None:
    """`keys` tells each row by its place. Every two people's answers to one count as a pair."""
    labels = Labelled.joined(sheets).labels
    by_row: defaultdict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for person, sheet in enumerate(sheets):
        for document, targets in zip(
            sheet.documents, sheet.relabelled(labels).targets, strict=True
        ):
            if document.text.strip():
                by_row[keys[document.place]][person] = targets
    shared = {key: list(answers.values()) for key, answers in by_row.items() if len(answers) > 1}
    if not shared:
        return None
    pairs = np.array([pair for answers in shared.values() for pair in combinations(answers, 2)])
    unsettled = [key for key, answers in shared.items() if _differ(np.array(answers))]
    kappas = {label.name: _kappa(pairs[:, :, column]) for column, label in enumerate(labels)}
    return Overlap(len(shared), unsettled, kappas)


def _differ(answers: np.ndarray) -> bool:
    return bool(((answers == 1).any(axis=0) & (answers == 0).any(axis=0)).any())


def _kappa(pairs: np.ndarray) -> float | None:
    """Importing scikit-learn for this would double the wait for the labelling page."""
    first, second = pairs[~np.isnan(pairs).any(axis=1)].T
    if not first.size:
        return None
    by_chance = first.mean() * (1 - second.mean()) + second.mean() * (1 - first.mean())
    return float(1 - (first != second).mean() / by_chance) if by_chance else None
