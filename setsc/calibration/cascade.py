"""A cheap scorer on every pair, and the large model only where the cheap one is unsure."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.pooled import DevProbabilities, Pooled


@dataclass(frozen=True)
class Cascade:
    kind: ClassVar[str] = "cascade"

    cheap: Pooled
    least_doubt: float  # a pair goes to the large model from this p(1 - p) up
    combined: Pooled

    @property
    def stages(self) -> tuple[Pooled, Pooled]:
        return self.cheap, self.combined

    def unsure(self, evidence: Evidence) -> np.ndarray:
        return _doubt(self.cheap.probabilities(evidence.cheap())) >= self.least_doubt

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        cheap = self.cheap.probabilities(evidence.cheap())
        unsure = (_doubt(cheap) >= self.least_doubt) & evidence.scored
        return np.where(unsure, self.combined.probabilities(_only(evidence, unsure)), cheap)


def fit_cascade(
    evidence: Evidence,
    gold: Gold,
    share: float,
    fit: Callable[[Evidence], tuple[Pooled, DevProbabilities]],
) -> tuple[Cascade, DevProbabilities]:
    cheap, first = fit(evidence.cheap())
    doubts = _doubt(first.fitted[gold.whole])
    least_doubt = float(np.quantile(doubts, 1 - share)) if share < 1 else 0.0
    unsure = _doubt(first.fitted) >= least_doubt
    combined, second = fit(_only(evidence, unsure))
    fitted = np.where(unsure, second.fitted, first.fitted)
    held_out = np.where(unsure, second.held_out, first.held_out)
    return Cascade(cheap, least_doubt, combined), DevProbabilities(fitted, held_out)


def _doubt(probabilities: np.ndarray) -> np.ndarray:
    return probabilities * (1 - probabilities)


def _only(evidence: Evidence, unsure: np.ndarray) -> Evidence:
    """Hide the large model's other scores, so that having them or not changes nothing."""
    large = {name: np.where(unsure, scores, np.nan) for name, scores in evidence.scores.items()}
    return replace(evidence, scores=large | dict(evidence.cheap().scores))
