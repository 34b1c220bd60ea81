"""A logistic regression over pairs: shared slopes, and a shrunken bias for each label."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from setsc.calibration.evidence import sigmoid

_SLOPE_PENALTY = 3.0
_BIAS_PENALTY = 1.0
_INTERCEPT_PENALTY = 0.001
# Learned features are nearly alike, and a loose fit would read meaning into their differences.
# The limit keeps the penalty from outweighing a small dev set.
_MORE_FOR_EACH_LEARNED = 2.0
_MOST_FOR_EACH_PAIR = 0.1


@dataclass(frozen=True)
class Regression:
    slopes: dict[str, float]  # by feature
    biases: np.ndarray

    def logits(self, features: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.biases + sum(features[name] * slope for name, slope in self.slopes.items())

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        return {"biases": (labels,)}


def regress(
    features: Mapping[str, np.ndarray], targets: np.ndarray, learned: int = 0
) -> Regression:
    """Pairs whose target is NaN take no part. A label with no others gets the mean bias.

    `learned` counts the features that come from examples and not from scores.
    scikit-learn's regression takes neither soft targets nor a penalty for each weight.
    """
    from scipy.optimize import minimize

    used = ~np.isnan(targets)
    count = len(features)
    labels = targets.shape[1]
    if not used.any():
        return Regression(dict.fromkeys(features, 0.0), np.zeros(labels))
    design = np.stack([feature[used] for feature in features.values()], axis=1)
    columns = np.nonzero(used)[1]
    targets = targets[used]
    centre = design.mean(axis=0)
    scale = design.std(axis=0)
    scale[scale < 1e-9] = np.inf  # A constant feature says nothing.
    standard = (design - centre) / scale
    more = min(_MORE_FOR_EACH_LEARNED * learned, _MOST_FOR_EACH_PAIR * len(targets))
    penalties = [_INTERCEPT_PENALTY, _SLOPE_PENALTY + more, _BIAS_PENALTY]
    penalty = np.repeat(penalties, [1, count, labels])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = weights[0] + standard @ weights[1 : 1 + count] + weights[1 + count :][columns]
        errors = sigmoid(logits) - targets
        gradient = np.r_[errors.sum(), errors @ standard, np.bincount(columns, errors, labels)]
        fit = np.logaddexp(0, logits).sum() - targets @ logits
        return fit + penalty @ weights**2 / 2, gradient + penalty * weights

    start = np.zeros(len(penalty))
    start[0] = np.log((targets.sum() + 1) / ((1 - targets).sum() + 1))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-9}).x
    intercept, slopes, biases = np.split(best, [1, 1 + count])
    slopes = slopes / scale
    named = dict(zip(features, slopes.tolist(), strict=True))
    return Regression(named, biases + intercept - centre @ slopes)
