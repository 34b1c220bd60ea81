"""One logistic regression over all dev pairs: shared slopes, and a shrunken bias for each label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from setsc.calibration.arrays import Array
from setsc.calibration.evidence import Evidence
from setsc.calibration.few_shot import FewShot, fit_few_shot

_SLOPE_PENALTY, _BIAS_PENALTY, _INTERCEPT_PENALTY = 3.0, 1.0, 0.001
_LARGEST_Z = 8.0  # Far outside what dev showed, a square should not go on growing.
_LEAST_SUPPORT = 5  # Stored profiles' slopes depend on it, so it is part of their format.


@dataclass(frozen=True)
class Pooled:
    means: Array  # [scorers, labels] on dev
    spreads: Array
    support: Array  # each label's positives in dev
    slopes: Array
    biases: Array
    few_shot: FewShot | None = None
    kind: Literal["pooled"] = "pooled"

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        features = _score_features(evidence, self.means, self.spreads, self.support)
        features += self.few_shot.features(evidence) if self.few_shot else []
        logits = self.biases + sum(f * w for f, w in zip(features, self.slopes, strict=True))
        return np.where(evidence.scored, expit(logits), 0.0)


def fit_pooled(
    evidence: Evidence, targets: np.ndarray, phrases: Sequence[str] | None = None
) -> tuple[Pooled, np.ndarray]:
    """The model and its dev probabilities. Given the labels' `phrases`, it is few-shot.

    Targets may be probabilities. Pairs that were not scored take no part.
    """
    targets, scored = targets.astype(float), evidence.scored
    means, spreads = map(np.array, zip(*map(_moments, evidence.scores), strict=True))
    support = targets.sum(axis=0)
    features, few_shot = _score_features(evidence, means, spreads, support), None
    if phrases is not None:
        few_shot, from_texts = fit_few_shot(evidence, targets, phrases)
        features += from_texts
    design = np.stack([feature[scored] for feature in features], axis=1)
    columns = np.nonzero(scored)[1]
    slopes, biases = _regress(design, columns, targets[scored], targets.shape[1])
    probabilities = np.zeros(targets.shape)
    probabilities[scored] = expit(design @ slopes + biases[columns])
    return Pooled(means, spreads, support, slopes, biases, few_shot), probabilities


def _moments(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's mean and spread. One pair's worth of the overall figures steadies them."""
    known = scores[~np.isnan(scores)].astype(float)
    mean, variance = (known.mean(), known.var()) if known.size else (0.0, 1.0)
    count = (~np.isnan(scores)).sum(axis=0) + 1
    means = (np.nansum(scores, axis=0, dtype=float) + mean) / count
    return means, np.sqrt((np.nansum((scores - means) ** 2, axis=0) + variance) / count) + 1e-6


def _score_features(
    evidence: Evidence, means: np.ndarray, spreads: np.ndarray, support: np.ndarray
) -> list[np.ndarray]:
    features = []
    for matrix, mean, spread in zip(evidence.scores, means, spreads, strict=True):
        known = ~np.isnan(matrix)
        raw = np.where(known, matrix, 0).astype(float)
        z = np.clip((raw - mean) / spread, -_LARGEST_Z, _LARGEST_Z)
        ranked, ranked_z = np.where(known, raw, -1e4), np.where(known, z, -1e4)
        average = raw.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
        its = (
            raw,
            raw - ranked.max(axis=1, keepdims=True),
            raw - logsumexp(ranked, axis=1, keepdims=True),
            average,
            z,
            z - ranked_z.max(axis=1, keepdims=True),
            np.maximum(z, 0) ** 2,
            softmax(ranked_z, axis=1),
            # The same z means less for a common label than a rare one. Without the floor, the fit
            # would learn that a label with no positives in dev never applies.
            z * np.log(np.maximum(support, _LEAST_SUPPORT)),
        )
        features += [feature * known for feature in its]
    return features


def _regress(
    design: np.ndarray, columns: np.ndarray, targets: np.ndarray, labels: int
) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's regression takes neither soft targets nor a penalty for each weight."""
    count = design.shape[1]
    if not len(design):
        return np.zeros(count), np.zeros(labels)
    centre, scale = design.mean(axis=0), design.std(axis=0)
    scale[scale < 1e-9] = np.inf  # A constant feature says nothing.
    standard = (design - centre) / scale
    penalty = np.repeat([_INTERCEPT_PENALTY, _SLOPE_PENALTY, _BIAS_PENALTY], [1, count, labels])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        intercept, slopes, biases = np.split(weights, [1, 1 + count])
        logits = intercept + standard @ slopes + biases[columns]
        errors = expit(logits) - targets
        gradient = np.r_[errors.sum(), errors @ standard, np.bincount(columns, errors, labels)]
        fit = np.logaddexp(0, logits).sum() - targets @ logits
        return fit + penalty @ weights**2 / 2, gradient + penalty * weights

    start = np.zeros(len(penalty))
    start[0] = np.log((targets.sum() + 1) / ((1 - targets).sum() + 1))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-9}).x
    intercept, slopes, biases = np.split(best, [1, 1 + count])
    slopes = slopes / scale
    return slopes, biases + intercept - centre @ slopes
