"""The paper's metrics, with bootstrap intervals, and what a report shows of each label."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from setsc.calibration.audit import trust_in_labels
from setsc.calibration.counts import micro_macro, resampled_f1
from setsc.calibration.evidence import Gold

BINS = 15


def measure(
    gold: Gold, predicted: np.ndarray, probabilities: np.ndarray, seed: int = 0
) -> dict[str, Any]:
    """Unknown pairs take no part. An undefined F1 or Jaccard index counts as 0, as in the paper."""
    truth = gold.truth
    given = predicted & gold.known
    known = gold.known
    hits = (truth & given).sum(axis=1)
    either = (truth | given).sum(axis=1)
    micro, macro = micro_macro(gold, predicted)
    rates = {
        "micro_f1": micro,
        "macro_f1": macro,
        "precision": hits.sum() / max(given.sum(), 1),
        "recall": hits.sum() / max(truth.sum(), 1),
        "samples_f1": (2 * hits / np.maximum(hits + either, 1)).mean(),
        "jaccard": (hits / np.maximum(either, 1)).mean(),
        "exact_match": (hits == either).mean(),
        "hamming_loss": (truth != given)[known].mean(),
        "ece": calibration_error(gold, probabilities),
        "brier": ((gold.targets - probabilities)[known] ** 2).mean(),
    }
    micros, macros = resampled_f1(gold, predicted, seed)
    intervals = {"micro_f1_interval": _interval(micros), "macro_f1_interval": _interval(macros)}
    return {"documents": len(truth)} | {key: float(rate) for key, rate in rates.items()} | intervals


def paired_difference(
    gold: Gold, predicted: np.ndarray, baseline: np.ndarray, seed: int = 0
) -> dict[str, Any]:
    """F1 minus the baseline's, with intervals from resampling the same documents for both."""
    gaps = np.subtract(micro_macro(gold, predicted), micro_macro(gold, baseline))
    draws = np.subtract(resampled_f1(gold, predicted, seed), resampled_f1(gold, baseline, seed))
    found: dict[str, Any] = {}
    for key, gap, drawn in zip(("micro_f1", "macro_f1"), gaps, draws, strict=True):
        found |= {key: float(gap), f"{key}_interval": _interval(drawn)}
    return found


def f1_change(gold: Gold, predicted: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    micro, macro = np.subtract(micro_macro(gold, predicted), micro_macro(gold, exact))
    return {"micro_f1_change": float(micro), "macro_f1_change": float(macro)}


def _interval(draws: np.ndarray) -> list[float]:
    return np.quantile(draws, [0.025, 0.975]).tolist()


def reliability(gold: Gold, probabilities: np.ndarray) -> list[dict[str, float]]:
    """For each bin of probability that has pairs: their count, mean probability and true share."""
    truth = gold.truth[gold.known]
    probabilities = probabilities[gold.known]
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return [
        {
            "pairs": int(inside.sum()),
            "probability": float(probabilities[inside].mean()),
            "observed": float(truth[inside].mean()),
        }
        for inside in (bins == index for index in np.unique(bins))
    ]


def calibration_error(gold: Gold, probabilities: np.ndarray) -> float:
    bins = reliability(gold, probabilities)
    return sum(b["pairs"] * abs(b["probability"] - b["observed"]) for b in bins) / int(
        gold.known.sum()
    )


def by_label(names: Sequence[str], gold: Gold, predicted: np.ndarray) -> list[dict[str, Any]]:
    rows = zip(names, trust_in_labels(gold, predicted), strict=True)
    return [{"label": name} | asdict(trust) for name, trust in rows]


def confusions(
    names: Sequence[str], gold: Gold, predicted: np.ndarray, most: int = 10
) -> list[dict[str, Any]]:
    """How often one label was missed while another was wrongly given to the same document."""
    missed_ones = gold.truth & ~predicted
    wrong_ones = predicted & (gold.targets == 0)
    counts = missed_ones.T.astype(np.float32) @ wrong_ones.astype(np.float32)
    worst = zip(*np.unravel_index(np.argsort(-counts, axis=None)[:most], counts.shape), strict=True)
    return [
        {"missed": names[missed], "given": names[given], "documents": int(counts[missed, given])}
        for missed, given in worst
        if counts[missed, given]
    ]


def shortlist_ceilings(names: Sequence[str], gold: Gold, kept: np.ndarray) -> dict[str, Any]:
    """Keeping a share ρ of the true pairs caps recall at ρ, and F1 at 2ρ / (1 + ρ)."""
    reachable = gold.truth & kept
    micro, macro = micro_macro(gold, reachable)
    rows = by_label(names, gold, reachable)
    return {
        "recall": float(reachable.sum() / max(gold.truth.sum(), 1)),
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
        "micro_f1_against_exact": micro_macro(Gold.of(exactly_predicted), predicted)[0],
        "mean_distance": float(distance.mean()),
        "largest_distance": float(distance.max()),
    }
