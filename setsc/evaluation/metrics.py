"""The paper's metrics, with bootstrap intervals, and what a report shows of each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from setsc.calibration.counts import micro_macro, resampled_f1

BINS = 15


def measure(
    gold: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, seed: int = 0
) -> dict[str, Any]:
    """An undefined F1 or Jaccard index counts as 0, as in the paper."""
    truth, chosen, real = _two_dimensional(gold, predicted)
    rates = {
        f"{average}_f1": metrics.f1_score(truth, chosen, average=average, **real)
        for average in ("micro", "macro", "samples")
    }
    rates |= {
        "jaccard": metrics.jaccard_score(truth, chosen, average="samples", **real),
        "exact_match": metrics.accuracy_score(truth, chosen),
        "hamming_loss": metrics.hamming_loss(gold.ravel(), predicted.ravel()),
        "ece": calibration_error(gold, probabilities),
        "brier": metrics.mean_squared_error(gold.ravel().astype(float), probabilities.ravel()),
    }
    micro, macro = resampled_f1(gold, predicted, seed)
    intervals = {"micro_f1_interval": _interval(micro), "macro_f1_interval": _interval(macro)}
    return {"documents": len(gold)} | {key: float(rate) for key, rate in rates.items()} | intervals


def _two_dimensional(
    gold: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """scikit-learn takes one column for a binary problem, so add an empty one and leave it out."""
    truth, chosen = (np.pad(matrix, ((0, 0), (0, 1))).astype(int) for matrix in (gold, predicted))
    return truth, chosen, {"labels": list(range(gold.shape[1])), "zero_division": 0}


def paired_difference(
    gold: np.ndarray, predicted: np.ndarray, baseline: np.ndarray, seed: int = 0
) -> dict[str, Any]:
    """F1 minus the baseline's, with intervals from resampling the same documents for both."""
    gaps = np.subtract(micro_macro(gold, predicted), micro_macro(gold, baseline))
    draws = np.subtract(resampled_f1(gold, predicted, seed), resampled_f1(gold, baseline, seed))
    found: dict[str, Any] = {}
    for key, gap, drawn in zip(("micro_f1", "macro_f1"), gaps, draws, strict=True):
        found |= {key: float(gap), f"{key}_interval": _interval(drawn)}
    return found


def _interval(draws: np.ndarray) -> list[float]:
    return np.quantile(draws, [0.025, 0.975]).tolist()


def reliability(gold: np.ndarray, probabilities: np.ndarray) -> list[dict[str, float]]:
    """For each bin of probability that has pairs: their count, mean probability and true share."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return [
        {
            "pairs": int(inside.sum()),
            "probability": float(probabilities[inside].mean()),
            "observed": float(gold[inside].mean()),
        }
        for inside in (bins == index for index in np.unique(bins))
    ]


def calibration_error(gold: np.ndarray, probabilities: np.ndarray) -> float:
    bins = reliability(gold, probabilities)
    return sum(b["pairs"] * abs(b["probability"] - b["observed"]) for b in bins) / gold.size


def by_label(names: Sequence[str], gold: np.ndarray, predicted: np.ndarray) -> list[dict[str, Any]]:
    truth, chosen, real = _two_dimensional(gold, predicted)
    columns = metrics.precision_recall_fscore_support(truth, chosen, **real)
    return [
        {
            "label": name,
            "support": int(n),
            "precision": float(p),
            "recall": float(r),
            "f1": float(f),
        }
        for name, p, r, f, n in zip(names, *columns, strict=True)
    ]


def confusions(
    names: Sequence[str], gold: np.ndarray, predicted: np.ndarray, most: int = 10
) -> list[dict[str, Any]]:
    """How often one label was missed while another was wrongly given to the same document."""
    counts = (gold & ~predicted).T.astype(np.float32) @ (predicted & ~gold).astype(np.float32)
    worst = zip(*np.unravel_index(np.argsort(-counts, axis=None)[:most], counts.shape), strict=True)
    return [
        {"missed": names[missed], "given": names[given], "documents": int(counts[missed, given])}
        for missed, given in worst
        if counts[missed, given]
    ]


def shortlist_ceilings(names: Sequence[str], gold: np.ndarray, kept: np.ndarray) -> dict[str, Any]:
    """Keeping a share ρ of the true pairs caps recall at ρ, and F1 at 2ρ / (1 + ρ)."""
    reachable = gold & kept
    micro, macro = micro_macro(gold, reachable)
    rows = by_label(names, gold, reachable)
    return {
        "recall": float(reachable.sum() / max(gold.sum(), 1)),
        "micro_f1": micro,
        "macro_f1": macro,
        "labels": [{key: row[key] for key in ("label", "support", "recall", "f1")} for row in rows],
    }


def agreement(
    probabilities: np.ndarray,
    predicted: np.ndarray,
    exact: np.ndarray,
    exactly_predicted: np.ndarray,
) -> dict[str, float]:
    """How far a shortcut is from exact scoring. |p - p'| is the total-variation distance."""
    distance = np.abs(probabilities - exact)
    return {
        "decisions_changed": float((predicted != exactly_predicted).mean()),
        "same_label_set": float((predicted == exactly_predicted).all(axis=1).mean()),
        "micro_f1_against_exact": micro_macro(exactly_predicted, predicted)[0],
        "mean_distance": float(distance.mean()),
        "largest_distance": float(distance.max()),
    }
