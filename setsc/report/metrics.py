"""The paper's metrics, with bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.heads.trust import Trust, micro_macro, resampled_f1, trust_in_labels

BINS = 15

Interval = tuple[float, float]


@dataclass(frozen=True)
class Measures:
    documents: int
    micro_f1: float
    macro_f1: float
    precision: float
    recall: float
    samples_f1: float
    jaccard: float
    exact_match: float
    hamming_loss: float
    ece: float
    brier: float
    micro_f1_interval: Interval
    macro_f1_interval: Interval


def measure(gold: Dataset, decisions: Decisions, seed: int = 0) -> Measures:
    """Unknown pairs take no part. An undefined F1 or Jaccard index counts as 0, as in the paper."""
    truth = gold.truth
    known = gold.known
    given = decisions.chosen & known
    hits = (truth & given).sum(axis=1)
    either = (truth | given).sum(axis=1)
    micro, macro = micro_macro(gold, decisions.chosen)
    micro_draws, macro_draws = resampled_f1(gold, decisions.chosen, seed)
    return Measures(
        documents=len(truth),
        micro_f1=micro,
        macro_f1=macro,
        precision=float(hits.sum() / max(given.sum(), 1)),
        recall=float(hits.sum() / max(truth.sum(), 1)),
        samples_f1=float((2 * hits / np.maximum(hits + either, 1)).mean()),
        jaccard=float((hits / np.maximum(either, 1)).mean()),
        exact_match=float((hits == either).mean()),
        hamming_loss=float((truth != given)[known].mean()),
        ece=calibration_error(gold, decisions.probabilities),
        brier=float(((gold.targets - decisions.probabilities)[known] ** 2).mean()),
        micro_f1_interval=interval_of(micro_draws),
        macro_f1_interval=interval_of(macro_draws),
    )


def interval_of(draws: np.ndarray) -> Interval:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return low, high


@dataclass(frozen=True)
class Bin:
    """The pairs whose probabilities lie in one stretch."""

    pairs: int
    probability: float  # their mean
    observed: float  # the share of them that is true


def reliability(gold: Dataset, probabilities: np.ndarray) -> list[Bin]:
    """Empty bins are left out."""
    truth = gold.truth[gold.known]
    probabilities = probabilities[gold.known]
    numbers = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    bins = []
    for number in np.unique(numbers):
        inside = numbers == number
        mean = float(probabilities[inside].mean())
        bins.append(Bin(int(inside.sum()), mean, float(truth[inside].mean())))
    return bins


def calibration_error(gold: Dataset, probabilities: np.ndarray) -> float:
    bins = reliability(gold, probabilities)
    gaps = sum(each.pairs * abs(each.probability - each.observed) for each in bins)
    return gaps / int(gold.known.sum())


@dataclass(frozen=True)
class Confusion:
    """One label was missed, and another wrongly given to the same document."""

    missed: int
    given: int
    documents: int


def confusions(gold: Dataset, chosen: np.ndarray, most: int = 10) -> list[Confusion]:
    """The commonest first."""
    missed = gold.truth & ~chosen
    wrong = chosen & (gold.targets == 0)
    counts = missed.T.astype(np.float32) @ wrong.astype(np.float32)
    commonest = np.argsort(-counts, axis=None)[:most]
    pairs = zip(*np.unravel_index(commonest, counts.shape), strict=True)
    found = [Confusion(int(first), int(other), int(counts[first, other])) for first, other in pairs]
    return [confusion for confusion in found if confusion.documents]


@dataclass(frozen=True)
class Ceilings:
    """The figures of a perfect model that may only choose from a shortlist."""

    recall: float
    micro_f1: float
    macro_f1: float
    labels: list[Trust]


def shortlist_ceilings(gold: Dataset, kept: np.ndarray) -> Ceilings:
    """Keeping a share ρ of the true pairs caps recall at ρ, and F1 at 2ρ / (1 + ρ)."""
    reachable = gold.truth & kept
    recall = float(reachable.sum() / max(gold.truth.sum(), 1))
    return Ceilings(recall, *micro_macro(gold, reachable), trust_in_labels(gold, reachable))
