"""Features learned from a scorer's hidden states: one ridge for all labels, and one for each."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence, Features
from setsc.heads.ridge import ridge, three_forms, unit

_SHARED_PENALTY = 3.0
_OWN_PENALTY = 1.0
_MOST_LEFT_OUT_SINGLY = 500  # Leaving one out costs the cube of the rows, for each label.


@dataclass(frozen=True)
class Probe:
    kind: Literal["probe"] = field(default="probe", kw_only=True)

    scorer: str
    rates: np.ndarray
    centres: np.ndarray  # [labels, size]: each label's mean state on dev
    shared: np.ndarray  # [size]
    own: np.ndarray  # [labels, size]

    def features(self, evidence: Evidence) -> Features:
        scored = ~np.isnan(evidence.scores[self.scorer])
        # There are no states if none of these documents went to the scorer.
        states = evidence.states.get(self.scorer, self.centres[None])
        directions = unit(states - self.centres) * scored[..., None]
        own = np.einsum("dls,ls->dl", directions, self.own)
        return _features(directions @ self.shared, own, self.rates)


def fit_probe(scorer: str, evidence: Evidence, gold: Dataset) -> tuple[Probe, Features]:
    """The probe, and the dev pairs' own features, each from a fit without that document."""
    scored = ~np.isnan(evidence.scores[scorer])
    states = evidence.states[scorer] * scored[..., None]
    counts = np.maximum(scored.sum(axis=0), 1)
    centres = (states.sum(axis=0) / counts[:, None]).astype(np.float32)
    directions = unit(states - centres) * scored[..., None]
    targets = np.where(scored, gold.targets, np.nan)
    rates = replace(gold, targets=targets).rates
    targets = targets - rates

    folds = gold.folds()
    shared, by_shared = _in_folds(directions, targets, folds, _SHARED_PENALTY)
    own = np.zeros_like(centres)
    by_own = np.zeros(targets.shape)
    for label in range(len(rates)):
        pairs = directions[:, label]
        wanted = targets[:, [label]]
        rows = ~gold.asked | gold.known[:, label]
        if rows.sum() <= _MOST_LEFT_OUT_SINGLY:
            some = pairs[rows]
            duals, left_out = ridge(some @ some.T, wanted[rows], gold.groups[rows], _OWN_PENALTY)
            own[label] = duals[:, 0] @ some
            held_out = (pairs @ own[label])[:, None].astype(float)
            held_out[rows] = left_out
        else:
            own[label], held_out = _in_folds(pairs[:, None], wanted, folds, _OWN_PENALTY)
        by_own[:, [label]] = held_out
    return Probe(scorer, rates, centres, shared, own), _features(by_shared, by_own, rates)


def _in_folds(
    directions: np.ndarray, targets: np.ndarray, folds: list[np.ndarray], penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """One ridge over all the known pairs: its weights, and each fold's held-out predictions."""

    def moments(rows: np.ndarray) -> np.ndarray:
        """XᵀX beside Xᵀy."""
        pairs = rows[:, None] & ~np.isnan(targets)
        x = directions[pairs]
        return np.c_[x.T @ x, targets[pairs] @ x]

    def solved(sums: np.ndarray) -> np.ndarray:
        system = sums[:, :-1] + penalty * np.eye(len(sums))
        return np.linalg.solve(system, sums[:, -1]).astype(np.float32)

    whole = moments(np.ones(len(targets), bool))
    held_out = np.zeros(targets.shape)
    for fold in folds:
        held_out[fold] = directions[fold] @ solved(whole - moments(fold))
    return solved(whole), held_out


def _features(by_shared: np.ndarray, by_own: np.ndarray, rates: np.ndarray) -> Features:
    return three_forms("shared", by_shared, rates) | three_forms("own", by_own, rates)
