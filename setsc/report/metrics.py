"""The paper's metrics with their intervals, and two fits set against each other."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import product
from typing import Literal

import numpy as np
import scipy

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.heads.decisions import Goal
from setsc.heads.trust import Trust, Z, micro_macro, resampled_f1, trust_in_labels
from setsc.report.difference import LEVEL

BINS = 15

Interval = tuple[float, float]
Change = Literal["better", "worse", "unclear"]
_SWAPS = 10_000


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


def commonest(rates: np.ndarray) -> np.ndarray:
    """The labels that give the best micro-F1 at these rates, if every document gets them."""
    order = np.argsort(-rates, kind="stable")
    f1 = rates[order].cumsum() / (np.arange(1, len(rates) + 1) + rates.sum())
    return np.isin(np.arange(len(rates)), order[: f1.argmax() + 1])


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


def confusions(gold: Dataset, chosen: np.ndarray, most: int = 10) -> Iterator[tuple[int, ...]]:
    """A true label, one wrongly given beside it, how often, and how often the true was missed."""
    missed = gold.truth & ~chosen
    wrong = chosen & (gold.targets == 0)
    counts, instead = (each.T @ wrong.astype(np.float32) for each in (gold.truth, missed))
    commonest = np.argsort(-counts, axis=None)[:most]
    for pair in zip(*np.unravel_index(commonest, counts.shape), strict=True):
        if counts[pair]:
            yield tuple(map(int, (*pair, counts[pair], instead[pair])))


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


@dataclass(frozen=True)
class F1Change:
    """One fit's F1 minus another's."""

    micro_f1: float
    macro_f1: float
    micro_draws: np.ndarray  # the same, in each bootstrap sample of the documents
    macro_draws: np.ndarray

    @property
    def micro_f1_interval(self) -> Interval:
        return interval_of(self.micro_draws)

    @property
    def macro_f1_interval(self) -> Interval:
        return interval_of(self.macro_draws)

    def is_clear_gain(self, goal: Goal) -> bool:
        """Whether the first fit is the better in 95% of the samples."""
        return bool(np.quantile(goal.merit(self.micro_draws, self.macro_draws), 0.05) > 0)


def f1_change(gold: Dataset, ours: Decisions, theirs: Decisions, seed: int = 0) -> F1Change:
    """On the rows that are like the corpus."""
    rows = gold.typical
    gold = gold.take(rows)
    our_labels = ours.chosen[rows]
    their_labels = theirs.chosen[rows]
    micro, macro = np.subtract(micro_macro(gold, our_labels), micro_macro(gold, their_labels))
    draws = [resampled_f1(gold, labels, seed) for labels in (our_labels, their_labels)]
    micro_draws, macro_draws = np.subtract(draws[0], draws[1])
    return F1Change(float(micro), float(macro), micro_draws, macro_draws)


def predicts_better(gold: Dataset, ours: Decisions, theirs: Decisions) -> bool:
    """Whether the squared error is lower by over its standard error. F1 is too noisy to tell."""
    gains = squared_error_gains(gold, ours, theirs)
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def squared_error_gains(gold: Dataset, ours: Decisions, theirs: Decisions) -> np.ndarray:
    """For each typical row, by how much our probabilities are nearer to its gold."""
    ours_error, their_error = ((each.probabilities - gold.targets) ** 2 for each in (ours, theirs))
    return np.nansum(their_error - ours_error, axis=1)[gold.typical]


@dataclass(frozen=True)
class LabelChange:
    before: Trust
    after: Trust
    change: Change  # in F1, by more than chance


def label_changes(
    gold: Dataset, before: np.ndarray, after: np.ndarray, seed: int
) -> list[LabelChange]:
    """Of two equally good fits, 5% of comparisons find any label changed (Holm's correction)."""
    differing = np.flatnonzero(((before != after) & gold.known).any(axis=0)).tolist()
    p_values = {n: _swap_test(gold, n, before[:, n], after[:, n], seed) for n in differing}
    clear = set()
    for rank, label in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[label] > LEVEL / (len(p_values) - rank):
            break
        clear.add(label)
    changes = []
    both = zip(trust_in_labels(gold, before), trust_in_labels(gold, after), strict=True)
    for label, (old, new) in enumerate(both):
        direction: Change = "better" if (new.f1 or 0) > (old.f1 or 0) else "worse"
        changes.append(LabelChange(old, new, direction if label in clear else "unclear"))
    return changes


def _swap_test(
    gold: Dataset, label: int, before: np.ndarray, after: np.ndarray, seed: int
) -> float:
    """How often F1 differs as much when the two fits swap answers on a random half of the rows."""
    known = gold.known[:, label]
    truth = gold.truth[known, label]
    before = before[known]
    after = after[known]
    rows = np.flatnonzero(before != after)
    _, groups = np.unique(gold.groups[known][rows], return_inverse=True)
    swaps = np.random.default_rng(seed).random((_SWAPS, groups.max() + 1)) < 0.5
    swaps[0] = False  # What was observed.
    gained = after[rows].astype(float) - before[rows]
    moved_hits = swaps @ np.bincount(groups, gained * truth[rows])
    moved_given = swaps @ np.bincount(groups, gained)

    def f1(chosen: np.ndarray, sign: int) -> np.ndarray:
        hits = (chosen & truth).sum() + sign * moved_hits
        return 2 * hits / np.maximum(truth.sum() + chosen.sum() + sign * moved_given, 1)

    gaps = np.abs(f1(after, -1) - f1(before, +1))
    return float((gaps >= gaps[0] - 1e-12).mean())


@dataclass(frozen=True)
class Agreement:
    """How far a shortcut's answers are from the exact ones. It needs no gold."""

    decisions_changed: float
    same_label_set: float
    micro_f1_against_exact: float
    mean_distance: float  # |p - p'|, which is the total-variation distance
    largest_distance: float


def agreement(ours: Decisions, exact: Decisions) -> Agreement:
    same = ours.chosen == exact.chosen
    distance = np.abs(ours.probabilities - exact.probabilities)
    return Agreement(
        decisions_changed=float((~same).mean()),
        same_label_set=float(same.all(axis=1).mean()),
        micro_f1_against_exact=micro_macro(Dataset.of(exact.chosen), ours.chosen)[0],
        mean_distance=float(distance.mean()),
        largest_distance=float(distance.max()),
    )


@dataclass(frozen=True)
class ShortcutCost:
    speed_up: float
    agreement: Agreement
    f1: F1Change | None = None
    sampled: int | None = None  # the dev documents compared, where that was not all of them
    lessons: int | None = None  # the texts that a student learned from
    held_out: int | None = None  # those of them on which its agreement was measured

    @classmethod
    def of(cls, speed_up: float, dev: Dataset, fast: Decisions, exact: Decisions) -> "ShortcutCost":
        return cls(speed_up, agreement(fast, exact), f1_change(dev, fast, exact))

    def record(self) -> dict[str, float]:
        """As a profile and `--json` give it."""
        figures = {
            "sampled": self.sampled,
            "documents": self.lessons and float(self.lessons),
            "held_out": self.held_out and float(self.held_out),
            "speed_up": self.speed_up,
            **asdict(self.agreement),
        }
        if self.f1:
            figures |= {"micro_f1_change": self.f1.micro_f1, "macro_f1_change": self.f1.macro_f1}
        return {key: figure for key, figure in figures.items() if figure is not None}


@dataclass(frozen=True)
class Drift:
    stored: Trust
    now: Trust
    fell: list[str]  # precision, recall, both or neither


def drift_of(stored: Mapping[str, Trust], now: Mapping[str, Trust]) -> dict[str, Drift]:
    """Where nothing has changed, at most 5% of checks find any fall (Bonferroni)."""
    tests = product(stored, ("precision", "recall"))
    chances = {(n, figure): _chance_of_fall(stored[n], now[n], figure) for n, figure in tests}
    tested = {test: chance for test, chance in chances.items() if chance is not None}
    fallen = [test for test, chance in tested.items() if chance < LEVEL / len(tested)]
    fell = {name: [figure for label, figure in fallen if label == name] for name in stored}
    return {name: Drift(stored[name], now[name], fell[name]) for name in stored}


def _chance_of_fall(before: Trust, after: Trust, figure: str) -> float | None:
    """Fisher's test, by mid-p. None where either side has no such figure."""
    old, new = _counts(before, figure), _counts(after, figure)
    if not old or not new:
        return None
    hits, size = new
    every = scipy.stats.hypergeom(size + old[1], hits + old[0], size)
    return float(every.cdf(hits) - every.pmf(hits) / 2)


def _counts(trust: Trust, figure: str) -> tuple[int, int] | None:
    """The hits and the number of plain rows that would give its Wilson interval."""
    rate = getattr(trust, figure)
    low, high = getattr(trust, f"{figure}_interval")
    if rate is None or (low, high) == (0, 1):
        return None
    ends = (end for end in (low, high) if not math.isclose(end, rate, abs_tol=1e-6))
    size = round(min((Z**2 * end * (1 - end) / (end - rate) ** 2 for end in ends), default=0))
    return (round(rate * size), size) if size else None
