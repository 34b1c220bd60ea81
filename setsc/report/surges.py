"""One label's extra documents shrink every other label's share, although nothing happened to it.

So a finding must still hold once the extra documents of the larger ones are set aside.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from setsc.report.difference import Contrast, Side
from setsc.report.shares import Shares

_MOST_SURGES = 8  # for each split
_LEAST_EXTRA = 0.01  # of the documents
_MOST_EXTRA = 0.9
_LEAST_SLOPE = 0.3
_UNMEASURED_SLOPE = 0.5
_SURE_PART = 0.85  # of a slope. A few rows that are all right by luck show too small an error.
_STEADY_Z = 2.5
_LEAST_SPREAD = 0.02  # of the sizes of groups


@dataclass
class Candidate:
    label: int
    contrast: Contrast
    is_surge: bool = False
    explained: list[int] = field(default_factory=list)  # the labels that only it had moved

    @property
    def high_and_low(self) -> tuple[np.ndarray, np.ndarray]:
        both = self.contrast.inside, self.contrast.reference
        return both if self.contrast.is_up else (both[1], both[0])


def without_side_effects(
    candidates: Sequence[Candidate],
    groups: Sequence[Side],
    shares: Shares,
    having: Callable[[int], Sequence[Side]],
) -> list[Candidate]:
    """`having` gives each group's documents that got a label."""
    kept: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: -_size(each, groups, shares)):
        own = Side.of_label(groups, each.label)
        surges = [other for other in kept if other.is_surge and other.label != each.label]
        if surges and not each.contrast.holds_in(own):
            inside = set(each.contrast.inside)
            cause = max(surges, key=lambda surge: len(inside & set(surge.contrast.inside)))
            cause.explained.append(each.label)
            continue
        kept.append(each)
        if each.label > shares.scored or sum(other.is_surge for other in kept) == _MOST_SURGES:
            continue
        high, low = each.high_and_low
        usual, least = _slopes(shares, each.label)
        extra, surely = (_extra(own.of(high), own.of(low), slope).item() for slope in (usual, 1))
        fewest, most = _growth(own.sizes, high, low)
        took_their_place = fewest < 0 < most < surely
        if extra >= _LEAST_EXTRA and not took_their_place:
            each.is_surge = True
            parts = _extra(own, own.of(low), least)
            if len(high) == 1 and most > surely:  # Its size then tells more than the slope does.
                parts = parts.clip(max=most)
            parts[low if each.contrast.is_gradual else np.setdiff1d(range(len(parts)), high)] = 0
            groups = list(map(_less, groups, having(each.label), parts.tolist()))
    return kept


def _slopes(shares: Shares, label: int) -> tuple[float, float]:
    """The part of a true change that the model passes on, and the least that it may be."""
    residuals = shares.residuals[label] if label <= shares.scored else None
    if not (residuals and residuals.slope and residuals.slope.is_clear):
        return 1, _UNMEASURED_SLOPE
    slope = residuals.slope
    least = _SURE_PART * slope.value - 2 * slope.error
    return max(slope.value, _LEAST_SLOPE), max(least, _LEAST_SLOPE)


def _size(each: Candidate, groups: Sequence[Side], shares: Shares) -> float:
    """No share moves as far as that of the label that surges, and its side has more documents."""
    own = Side.of_label(groups, each.label)
    high, low = each.high_and_low
    gap = (own.of(high).means - own.of(low).means).item() / _slopes(shares, each.label)[0]
    is_likely = each.contrast.is_up + (own.sizes[high].mean() > own.sizes[low].mean())
    return gap * (1 + is_likely / 4)


def _extra(high: Side, low: Side, slope: float) -> np.ndarray:
    """The share of the documents that came on top, if they all have the label."""
    return ((high.means - low.means) / slope / np.maximum(1 - low.means, 0.01)).clip(0, _MOST_EXTRA)


def _growth(sizes: np.ndarray, high: np.ndarray, low: np.ndarray) -> tuple[float, float]:
    """The least and the most of the high groups that is extra, by the sizes of the others."""
    logs = np.log(sizes.clip(1))
    others = np.delete(logs, high)[np.delete(sizes, high) > 0]
    margin = _STEADY_Z * max(others.std(), sizes[low].mean() ** -0.5, _LEAST_SPREAD)
    grown = logs[high].mean() - logs[low].mean()
    return 1 - math.exp(margin - grown), 1 - math.exp(-margin - grown)


def _less(group: Side, having: Side, part: float) -> Side:
    """Without that part of its documents: first those that got the label, then those it missed."""
    extra = part * group.sizes[0]
    taken = min(extra / max(having.sizes[0], 1), 1)
    rest = group - having.map(lambda array: array * taken)
    left = (group.sizes[0] - extra) / max(rest.sizes[0], 1)
    for sums in (rest.values, rest.given):
        sums[:, 0] = np.maximum(sums[:, 0] * left, sums[:, 1])
    return rest
