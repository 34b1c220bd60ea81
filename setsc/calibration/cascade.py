"""A cheap scorer on every pair, and the large model only where the cheap one is unsure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.calibration.pooled import Pooled, fit_pooled


@dataclass(frozen=True)
class Cascade:
    """The evidence's last matrix is the cheap scorer's."""

    cheap: Pooled
    least_doubt: float  # a pair goes to the large model from this p(1 - p) up
    combined: Pooled
    kind: Literal["cascade"] = "cascade"

    def unsure(self, evidence: Evidence) -> np.ndarray:
        return _doubt(self.cheap.probabilities(_cheap(evidence))) >= self.least_doubt

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        cheap = self.cheap.probabilities(_cheap(evidence))
        unsure = _doubt(cheap) >= self.least_doubt
        return np.where(unsure, self.combined.probabilities(_only(evidence, unsure)), cheap)


def fit_cascade(
    evidence: Evidence, gold: np.ndarray, share: float, phrases: Sequence[str] | None
) -> tuple[Cascade, np.ndarray]:
    cheap, first = fit_pooled(_cheap(evidence), gold, phrases)
    least_doubt = float(np.quantile(_doubt(first), 1 - share)) if share < 1 else 0.0
    unsure = _doubt(first) >= least_doubt
    combined, second = fit_pooled(_only(evidence, unsure), gold, phrases)
    return Cascade(cheap, least_doubt, combined), np.where(unsure, second, first)


def _doubt(probabilities: np.ndarray) -> np.ndarray:
    return probabilities * (1 - probabilities)


def _cheap(evidence: Evidence) -> Evidence:
    return replace(evidence, scores=evidence.scores[-1:])


def _only(evidence: Evidence, unsure: np.ndarray) -> Evidence:
    """Hide the large model's other scores, so that having them or not changes nothing."""
    *large, cheap = evidence.scores
    return replace(evidence, scores=(*(np.where(unsure, s, np.nan) for s in large), cheap))
