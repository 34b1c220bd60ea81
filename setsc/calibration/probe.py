"""Features learned from a scorer's hidden states: one ridge for all labels, and one for each."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.ridge import ridge, three_forms, unit
from setsc.calibration.texts import Features

_SHARED_PENALTY, _OWN_PENALTY = 3.0, 1.0


@dataclass(frozen=True)
class Probe:
    scorer: str
    rates: np.ndarray
    centres: np.ndarray  # [labels, size]: each label's mean state on dev
    shared: np.ndarray  # [size]
    own: np.ndarray  # [labels, size]
    kind: Literal["probe"] = "probe"

    def features(self, evidence: Evidence) -> Features:
        scored = ~np.isnan(evidence.scores[self.scorer])
        # There are no states if none of these documents went to the scorer.
        states = evidence.states.get(self.scorer, self.centres[None])
        directions = unit(states - self.centres) * scored[..., None]
        own = np.einsum("dls,ls->dl", directions, self.own)
        return _features(directions @ self.shared, own, self.rates)

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        each = (labels, self.shared.size)
        return {"rates": (labels,), "centres": each, "shared": each[1:], "own": each}


def fit_probe(scorer: str, evidence: Evidence, gold: Gold) -> tuple[Probe, Features]:
    """The probe, and the dev pairs' own features, each from a fit without that document."""
    scored = ~np.isnan(evidence.scores[scorer])
    states = evidence.states[scorer] * scored[..., None]
    centres = (states.sum(axis=0) / np.maximum(scored.sum(axis=0), 1)[:, None]).astype(np.float32)
    directions = unit(states - centres) * scored[..., None]
    targets = np.where(scored, gold.targets, np.nan)
    rates = Gold.of(targets).rates
    targets = targets - rates

    def moments(rows: np.ndarray) -> np.ndarray:
        """XᵀX beside Xᵀy, over the known pairs of these documents."""
        pairs = rows[:, None] & ~np.isnan(targets)
        x = directions[pairs]
        return np.c_[x.T @ x, targets[pairs] @ x]

    def solved(sums: np.ndarray) -> np.ndarray:
        return np.linalg.solve(sums[:, :-1] + _SHARED_PENALTY * np.eye(len(sums)), sums[:, -1])

    whole, by_shared = moments(np.ones(len(targets), bool)), np.zeros(targets.shape)
    for fold in gold.folds():
        by_shared[fold] = directions[fold] @ solved(whole - moments(fold)).astype(np.float32)
    own, by_own = np.zeros_like(centres), np.zeros(targets.shape)
    for label, its in enumerate(directions.transpose(1, 0, 2)):
        duals, by_own[:, [label]] = ridge(
            its @ its.T, targets[:, [label]], gold.groups, _OWN_PENALTY
        )
        own[label] = duals[:, 0] @ its
    probe = Probe(scorer, rates, centres, solved(whole).astype(np.float32), own)
    return probe, _features(by_shared, by_own, rates)


def _features(by_shared: np.ndarray, by_own: np.ndarray, rates: np.ndarray) -> Features:
    return three_forms("shared", by_shared, rates) | three_forms("own", by_own, rates)
