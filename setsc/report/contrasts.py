"""The search for what one label does: when it rises, falls, spikes or dips, and where it is odd.

Each search holds the chance of any false find under its `level`, by Bonferroni's rule.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from setsc.report.difference import LEVEL, Difference, Side

Kind = Literal["rise", "fall", "spike", "dip", "higher", "lower"]

_WIDEST_BLIP = 14  # periods
_NEIGHBOURS = 3  # on each side of one, at the least
_LEVEL_FOR_EACH_SIDE = 0.01
_PART_ON_EACH_SIDE = 0.5  # of its height, or any noise after a step would make that a spike


@dataclass(frozen=True)
class Contrast:
    """Groups go by their places."""

    kind: Kind
    inside: np.ndarray
    reference: np.ndarray
    z: float
    is_gradual: bool = False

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
        found.append(Contrast(kind, left[[place]], np.delete(left, place), test.z[place]))
        left = np.delete(left, place)
    return found


def over_time(periods: Side, days: np.ndarray, level: float) -> list[Contrast]:
    """Spikes and dips are found first, and lasting changes among the periods that are left."""
    left = np.flatnonzero(periods.sizes)
    if len(left) > 2:
        level /= 2  # Half is for each kind.
    found = []
    while len(left) > 2 and (blip := _blip(periods[left], level)):
        found.append(blip.among(left))
        left = np.delete(left, blip.inside)
    stretches = [left]
    tests = len(left) if len(left) > 2 else 1
    while stretches:
        left = stretches.pop()
        if len(left) > 1 and (shift := _shift(periods[left], days[left], level / tests)):
            found.append(shift.among(left))
            stretches += [] if shift.is_gradual else [left[shift.reference], left[shift.inside]]
    return found


def _blip(periods: Side, level: float) -> Contrast | None:
    """A stretch that lies above, or below, both what comes before it and what comes after."""
    count = len(periods.sizes)
    widths, starts = np.mgrid[1 : _WIDEST_BLIP + 1, 1:count].reshape(2, -1)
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
    is_found = test.p_value < level / len(starts)
    for side in (before, after) if is_found.any() else ():
        own = inside.against(side)
        is_found &= own.p_value < _LEVEL_FOR_EACH_SIDE
        is_found &= own.gap * test.gap > _PART_ON_EACH_SIDE * test.gap**2
    if (n := _best(test.z, is_found)) is None:
        return None
    around = np.r_[firsts[n] : starts[n], stops[n] : ends[n]]
    kind: Kind = "spike" if test.gap[n] > 0 else "dip"
    return Contrast(kind, np.arange(starts[n], stops[n]), around, test.z[n])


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
    return Contrast(kind, np.arange(starts[n], count), np.arange(stops[n]), test.z[n], is_gradual)


def _on_a_line(periods: Side, days: np.ndarray) -> float:
    """The sum of squares that a straight line explains."""
    time = days - np.average(days, weights=periods.sizes)
    return float((periods.sizes @ (time * periods.means)) ** 2 / (periods.sizes @ time**2))


def _in_a_step(early: Side, late: Side, test: Difference) -> np.ndarray:
    """The same for each step."""
    return test.gap**2 * early.sizes * late.sizes / (early.sizes + late.sizes)


def _best(merits: np.ndarray, is_allowed: np.ndarray) -> int | None:
    return int(np.where(is_allowed, merits, -np.inf).argmax()) if is_allowed.any() else None
