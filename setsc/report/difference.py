"""Whether sets of documents differ in a label, and the search for where they do.

Each search holds the chance of any false find under its `level`, by Bonferroni's rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import scipy

LEVEL = 0.05
POWERS = 4  # from the zeroth to the third

# Some documents' values, such as their probabilities, in constant memory. At [j, k] stands the
# sum of weight^j × value^k, and further axes are for labels. If every weight is 1, one j is kept.
Sums = np.ndarray
Kind = Literal["rise", "fall", "spike", "dip", "higher", "lower"]

_WIDEST_BLIP = 92  # periods, or fewer among very many
_MOST_STRETCHES = 120_000
_MONTH = 31  # days
_NEIGHBOURS = 3  # on each side of one, at the least
_LEVEL_FOR_EACH_SIDE = 0.01
_PART_ON_EACH_SIDE = 0.5  # of its height, or any noise after a step would make that a spike


def powers_of(weights: np.ndarray | None, documents: int) -> np.ndarray:
    """A row for each power, so that its product with a matrix of values gives their sums."""
    return np.ones((1, documents)) if weights is None else weights ** np.arange(POWERS)[:, None]


def weighted(sums: np.ndarray) -> np.ndarray:
    """The part in which each document counts by its weight."""
    return sums[min(1, len(sums) - 1)]


def sums_of(
    values: np.ndarray, weights: np.ndarray | None = None, among: np.ndarray | bool = True
) -> Sums:
    """Of the pairs that `among` marks."""
    by_weight = powers_of(weights, len(values))
    terms = [np.ones(values.shape) * among]
    for _ in range(POWERS - 1):
        terms.append(terms[-1] * values)
    return np.stack([by_weight @ term for term in terms], axis=1)


def sums_of_yeses(yeses: np.ndarray, everyone: np.ndarray) -> Sums:
    """For values that are 1 or 0, from the sums of the weights' powers."""
    return np.stack([np.broadcast_to(everyone, yeses.shape), yeses, yeses, yeses], axis=1)


def shifted(sums: Sums, by: np.ndarray) -> Sums:
    """As if this much had been added to every value."""
    count, first, second, third = sums.swapaxes(0, 1)
    moved = [
        count,
        first + by * count,
        second + 2 * by * first + by**2 * count,
        third + 3 * by * second + 3 * by**2 * first + by**3 * count,
    ]
    return np.stack(moved, axis=1)


def mean_of(sums: Sums) -> np.ndarray:
    weight, total = weighted(sums)[:2]
    return total / np.where(weight > 0, weight, 1)


@dataclass(frozen=True)
class Difference:
    gap: np.ndarray  # for each label, the first mean minus the second
    z: np.ndarray  # its size in standard errors
    p_value: np.ndarray  # two-sided

    def direction(self, label: int, level: float = LEVEL) -> str:
        if self.p_value[label] >= level:
            return "unclear"
        return "higher" if self.gap[label] > 0 else "lower"


@np.errstate(divide="ignore", invalid="ignore")
def difference(first: Sums, second: Sums, more_variance: np.ndarray | float = 0.0) -> Difference:
    """A z-test of the two means, against a random split of the same documents.

    A rare label's values are skewed, and one document with it would make a small group look
    higher. So the p-value is the larger of the normal one and that of a gamma distribution with
    the same skew. `more_variance` is any other uncertainty in the gap.
    """
    is_rare = mean_of(first + second) < 0.5
    ours, theirs = (_on_one_scale(side, is_rare) for side in (first, second))
    mean = mean_of(ours + theirs)
    # From here on, a document's value is its weight times its distance from that mean.
    ours, theirs = (shifted(side, -mean) for side in (ours, theirs))
    both = ours + theirs
    total = both[0, 0]
    spread = np.maximum(both[2, 2] / total, 1e-12)
    lean = both[3, 3] / total
    lead = ours[1, 1] / ours[0, 0] - theirs[1, 1] / theirs[0, 0]

    # The moments of that lead over all the ways to split them, drawing without replacement.
    sides = ours, theirs
    noises = [np.fmax(_unevenness(side) / _unevenness(both), 1) / side[0, 0] for side in sides]
    variance = spread * (noises[0] + noises[1]) * total / (total - 1) + more_variance
    third = lean * (ours[0, 0] ** -2 - theirs[0, 0] ** -2) * total**2 / ((total - 1) * (total - 2))

    can_differ = np.isfinite(third)  # Both sides have weight, and there are three documents in all.
    gap = np.where(can_differ, mean_of(first) - mean_of(second), 0)
    z = np.where(can_differ, np.abs(lead) / np.sqrt(variance), 0)
    skew = np.fmax(np.sign(gap) * third / variance**1.5, 1e-3)
    shape = 4 / skew**2
    skewed = scipy.special.gammaincc(shape, shape + z * np.sqrt(shape))
    tail = np.maximum(scipy.special.ndtr(-z), skewed)
    return Difference(gap, z, np.minimum(2 * tail, 1))


def _on_one_scale(sums: Sums, is_rare: np.ndarray) -> Sums:
    """With a mean weight of 1 for the commoner answer.

    A whole group may be heavier than another. The mean of all its weights would not tell how much,
    since they may go with the label.
    """
    every = np.broadcast_to(sums, (POWERS, *sums.shape[1:]))
    documents, weight = np.where(is_rare, every[:2, 0] - every[:2, 1], every[:2, 1])
    scale = np.where((documents >= 1) & (weight > 0), weight / documents, every[1, 0] / every[0, 0])
    return np.stack([each / scale**power for power, each in enumerate(every)])


def _unevenness(sums: Sums) -> np.ndarray:
    """Kish's design effect."""
    return sums[0, 0] * sums[2, 0] / sums[1, 0] ** 2


class Totals:
    """A dataclass of arrays that can be added up."""

    def map(self, change: Callable[..., np.ndarray], *others: Self) -> Self:
        return type(self)(*map(change, *(vars(each).values() for each in (self, *others))))

    def __add__(self, other: Self) -> Self:
        return self.map(np.add, other)

    def __sub__(self, other: Self) -> Self:
        return self.map(np.subtract, other)


@dataclass(frozen=True)
class Side(Totals):
    """What that test needs of one set. The last axis is for labels, or for one label's groups."""

    values: Sums  # each pair's chance of being true
    given: Sums
    bias_error: np.ndarray  # the weight of the open pairs, times the standard error of their bias

    @classmethod
    def of_label(cls, groups: Sequence["Side"], label: int) -> "Side":
        def stacked(*arrays: np.ndarray) -> np.ndarray:
            return np.stack([array[..., label] for array in arrays], axis=-1)

        return groups[0].map(stacked, *groups[1:])

    def __getitem__(self, places: np.ndarray) -> "Side":
        return self.map(lambda array: array[..., places])

    def of(self, places: np.ndarray) -> "Side":
        """These groups, taken together."""
        return self.map(lambda array: array[..., places].sum(axis=-1, keepdims=True))

    def between(self, starts: np.ndarray, stops: np.ndarray) -> "Side":
        """Each stretch of the groups, taken together."""

        def added_up(array: np.ndarray) -> np.ndarray:
            so_far = np.insert(array.cumsum(axis=-1), 0, 0, axis=-1)
            return so_far[..., stops] - so_far[..., starts]

        return self.map(added_up)

    @property
    def sizes(self) -> np.ndarray:
        return self.values[0, 0]

    @property
    def means(self) -> np.ndarray:
        return mean_of(self.values)

    def against(self, other: "Side", level_for_counts: float = 1) -> Difference:
        """Probabilities also move a little with other labels, so the counts must bear them out."""
        # The model's bias cancels, unless the user decided more pairs on one side.
        imbalance = self._bias_error_each - other._bias_error_each
        found = difference(self.values, other.values, imbalance**2)
        counts = difference(self.given, other.given)
        is_borne_out = counts.gap * np.sign(found.gap) > 1e-12
        is_borne_out &= counts.p_value <= level_for_counts
        return replace(found, p_value=np.where(is_borne_out, found.p_value, 1))

    @property
    def _bias_error_each(self) -> np.ndarray:
        return self.bias_error / np.maximum(weighted(self.values)[0], 1e-300)


@dataclass(frozen=True)
class Contrast:
    """Groups go by their places."""

    kind: Kind
    inside: np.ndarray
    reference: np.ndarray
    z: float
    level: float  # at which it was found
    is_gradual: bool = False

    @property
    def is_up(self) -> bool:
        return self.kind in ("rise", "spike", "higher")

    def holds_in(self, groups: Side) -> bool:
        test = groups.of(self.inside).against(groups.of(self.reference), LEVEL)
        return test.direction(0, self.level) == ("higher" if self.is_up else "lower")

    def among(self, places: np.ndarray) -> "Contrast":
        """For one that was found in only these of the groups."""
        return replace(self, inside=places[self.inside], reference=places[self.reference])


def among_groups(groups: Side, level: float) -> list[Contrast]:
    """Each outlier is then set aside, or it would make all other groups look the opposite."""
    left = np.flatnonzero(groups.sizes)
    level /= len(left) if len(left) > 2 else 1
    found = []
    while len(left) > 1:
        each = groups[left]
        rest = each.map(lambda array: array.sum(axis=-1, keepdims=True) - array)
        test = each.against(rest, LEVEL)
        usual = np.quantile(each.means, 0.5, method="lower")
        oddness = (each.means - usual) * np.sign(test.gap) * np.sqrt(each.sizes)
        place = _best(oddness, test.p_value < level)
        if place is None:
            break
        kind: Kind = "higher" if test.gap[place] > 0 else "lower"
        found.append(Contrast(kind, left[[place]], np.delete(left, place), test.z[place], level))
        left = np.delete(left, place)
    return found


def over_time(periods: Side, days: np.ndarray, level: float) -> list[Contrast]:
    """Spikes and dips are found first, and lasting changes among the periods that are left."""
    left = np.flatnonzero(periods.sizes)
    if len(left) > 2:
        level /= 2  # Half is for each kind.
    blips: list[Contrast] = []
    while True:
        blip = _blip(periods[left], level) if len(left) > 2 else None
        shifts = _shifts(periods, days, left, level)
        both = filter(None, [blip and blip.among(left), _at_an_end(shifts, days, left)])
        blip = max(both, key=lambda each: each.z, default=None)
        if not blip:
            return blips + shifts
        blips.append(blip)
        left = np.setdiff1d(left, blip.inside)


def _shifts(periods: Side, days: np.ndarray, left: np.ndarray, level: float) -> list[Contrast]:
    found = []
    stretches = [left]
    tests = len(left) if len(left) > 2 else 1
    while stretches:
        left = stretches.pop()
        if len(left) > 1 and (shift := _shift(periods[left], days[left], level / tests)):
            found.append(shift.among(left))
            stretches += [] if shift.is_gradual else [left[shift.reference], left[shift.inside]]
    return found


def _at_an_end(shifts: Sequence[Contrast], days: np.ndarray, left: np.ndarray) -> Contrast | None:
    """A first or last period, or month of days, that stands alone is the odd one, and no trend."""
    for shift in shifts:
        odd, usual = sorted([shift.inside, shift.reference], key=len)
        is_short = days[odd[-1]] - days[odd[0]] < (_MONTH if np.diff(days).min() < 28 else 1)
        is_an_end = odd[0] == left[0] or odd[-1] == left[-1]
        if is_short and is_an_end and len(usual) >= 2 * len(odd) and not shift.is_gradual:
            is_up = shift.is_up == (odd is shift.inside)
            return replace(shift, kind="spike" if is_up else "dip", inside=odd, reference=usual)
    return None


def _blip(periods: Side, level: float) -> Contrast | None:
    """A stretch that lies above, or below, both what comes before it and what comes after."""
    count = len(periods.sizes)
    widest = max(min(_WIDEST_BLIP, _MOST_STRETCHES // count, count), 1)
    widths, starts = np.mgrid[1 : widest + 1, 1:count].reshape(2, -1)
    has_an_after = starts + widths < count
    widths = widths[has_an_after]
    starts = starts[has_an_after]
    stops = starts + widths
    reach = np.maximum(widths, _NEIGHBOURS)
    firsts = np.maximum(starts - reach, 0)
    ends = np.minimum(stops + reach, count)

    inside = periods.between(starts, stops)
    before = periods.between(firsts, starts)
    after = periods.between(stops, ends)
    test = inside.against(before + after, LEVEL)
    levels = level / widths / (1 / widths).sum()  # Wide stretches overlap more, and share a part.
    is_found = test.p_value < levels
    # Between a high first or last period and the rest, it is not the rest that is odd.
    is_framed = np.minimum(starts, count - stops) >= np.minimum(widths, 2)
    is_found &= (test.gap > 0) | is_framed | (starts > widths)
    for side, edge in ((before, starts - 1), (after, stops)) if is_found.any() else ():
        own = inside.against(side)
        step = inside.means - periods.means[edge]
        is_found &= step * test.gap > _PART_ON_EACH_SIDE * test.gap**2
        is_found &= own.p_value < _LEVEL_FOR_EACH_SIDE
        is_found &= own.gap * test.gap > _PART_ON_EACH_SIDE * test.gap**2
    if (n := _best(test.z, is_found)) is None:
        return None
    around = np.r_[firsts[n] : starts[n], stops[n] : ends[n]]
    kind: Kind = "spike" if test.gap[n] > 0 else "dip"
    return Contrast(kind, np.arange(starts[n], stops[n]), around, test.z[n], levels[n])


def _shift(periods: Side, days: np.ndarray, level: float) -> Contrast | None:
    """All from some period on against all before it, or the last third against the first."""
    count = len(days)
    third = max(count // 3, 1)
    stops = np.r_[1:count, third]
    starts = np.r_[1:count, count - third]
    early = periods.between(np.zeros_like(stops), stops)
    late = periods.between(starts, np.full_like(starts, count))
    test = late.against(early, LEVEL)
    is_found = test.p_value < level
    if (n := _best(test.z, is_found)) is None:
        return None
    is_gradual = count > 2 and _on_a_line(periods, days) > _in_a_step(early, late, test)[:-1].max()
    if is_gradual:  # Its ends show it best, or else its halves.
        n = next((end for end in (count - 1, count // 2 - 1) if is_found[end]), n)
    kind: Kind = "rise" if test.gap[n] > 0 else "fall"
    later, earlier = np.arange(starts[n], count), np.arange(stops[n])
    return Contrast(kind, later, earlier, test.z[n], level, is_gradual)


def _on_a_line(periods: Side, days: np.ndarray) -> float:
    """The sum of squares that a straight line explains."""
    time = days - np.average(days, weights=periods.sizes)
    return float((periods.sizes @ (time * periods.means)) ** 2 / (periods.sizes @ time**2))


def _in_a_step(early: Side, late: Side, test: Difference) -> np.ndarray:
    """The same for each step."""
    return test.gap**2 * early.sizes * late.sizes / (early.sizes + late.sizes)


def _best(merits: np.ndarray, is_allowed: np.ndarray) -> int | None:
    return int(np.where(is_allowed, merits, -np.inf).argmax()) if is_allowed.any() else None
