"""F1 from counts. Fitting calls it thousands of times, too often for scikit-learn's checks."""

import numpy as np


def f1_of(hits: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 from, for each label, true positives and predicted plus true counts."""
    micro = 2 * hits.sum(-1) / np.maximum(total.sum(-1), 1)
    return micro, (2 * hits / np.maximum(total, 1)).mean(-1)


def micro_macro(gold: np.ndarray, predicted: np.ndarray) -> tuple[float, float]:
    micro, macro = f1_of((gold & predicted).sum(0), gold.sum(0) + predicted.sum(0))
    return float(micro), float(macro)


def resampled_f1(
    gold: np.ndarray, predicted: np.ndarray, seed: int, draws: int = 1000
) -> tuple[np.ndarray, np.ndarray]:
    """Micro and macro F1 of bootstrap samples. The same seed draws the same documents."""
    random, size = np.random.default_rng(seed), len(gold)
    hits, total = (gold & predicted).astype(np.float32), gold + predicted.astype(np.float32)
    weights = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(draws))
    sums = [(w @ hits, w @ total) for w in (weight.astype(np.float32) for weight in weights)]
    return f1_of(np.array([s[0] for s in sums], float), np.array([s[1] for s in sums], float))
