"""A profile's stored figures against those on freshly labelled rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from setsc.calibration.audit import Trust
from setsc.calibration.difference import LEVEL

_Z = 1.96  # of the stored intervals


@dataclass(frozen=True)
class Drift:
    stored: Trust
    now: Trust
    fell: list[str]  # precision, recall, both or neither


def drift_of(stored: Mapping[str, Trust], now: Mapping[str, Trust]) -> dict[str, Drift]:
    """Where nothing has changed, at most 5% of checks find any fall (Bonferroni)."""
    chances = {
        (name, figure): _chance_of_fall(stored[name], now[name], figure)
        for name in stored
        for figure in ("precision", "recall")
    }
    tested = {test: chance for test, chance in chances.items() if chance is not None}
    fallen = [test for test, chance in tested.items() if chance < LEVEL / len(tested)]
    return {
        name: Drift(stored[name], now[name], [figure for label, figure in fallen if label == name])
        for name in stored
    }


def _chance_of_fall(before: Trust, after: Trust, figure: str) -> float | None:
    """Fisher's test, by mid-p. None where either side has no such figure."""
    from scipy.stats import hypergeom

    old, new = _counts(before, figure), _counts(after, figure)
    if not old or not new:
        return None
    hits, size = new
    every = hypergeom(size + old[1], hits + old[0], size)
    return float(every.cdf(hits) - every.pmf(hits) / 2)


def _counts(trust: Trust, figure: str) -> tuple[int, int] | None:
    """The hits and the number of plain rows that would give its Wilson interval."""
    rate = getattr(trust, figure)
    low, high = getattr(trust, f"{figure}_interval")
    if rate is None or (low, high) == (0, 1):
        return None
    ends = (end for end in (low, high) if not math.isclose(end, rate, abs_tol=1e-6))
    size = round(min((_Z**2 * end * (1 - end) / (end - rate) ** 2 for end in ends), default=0))
    return (round(rate * size), size) if size else None
