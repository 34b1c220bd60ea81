"""F1 from counts. Fitting calls it thousands of times, too often for scikit-learn's checks."""

import numpy as np

from setsc.calibration.evidence import Gold


def f1_of(hits: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 from, for each label, true positives and predicted plus true counts."""
    micro = 2 * hits.sum(-1) / np.maximum(total.sum(-1), 1)
    return micro, (2 * hits / np.maximum(total, 1)).mean(-1)


def _counts(gold: Gold, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unknown pairs count for nothing, and a label with no others is left out of the mean."""
    known = gold.known
    seen = known.any(axis=0) | ~known.any()
    truth = gold.truth[:, seen]
    given = (predicted & known)[:, seen]
    return (truth & given).astype(np.float32), truth + given.astype(np.float32)


def micro_macro(gold: Gold, predicted: np.ndarray) -> tuple[float, float]:
    micro, macro = f1_of(*(each.sum(0, dtype=float) for each in _counts(gold, predicted)))
    return float(micro), float(macro)


def resampled_f1(
    gold: Gold, predicted: np.ndarray, seed: int, draws: int = 1000
) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 of bootstrap samples of groups. The same seed draws the same ones."""
    numbers, groups = np.unique(gold.groups, return_inverse=True)
    random = np.random.default_rng(seed)
    size = len(numbers)
    hits, total = _counts(gold, predicted)
    weights = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(draws))
    sums = [(w @ hits, w @ total) for w in (each[groups].astype(np.float32) for each in weights)]
    return f1_of(np.array([s[0] for s in sums], float), np.array([s[1] for s in sums], float))
