"""The few anchors that best tell each label's texts from the rest.

A ridge spreads its weight over all anchors, so it is slow to learn that "thanks" alone means
gratitude. Here nearly all of a label's weight goes to the anchors that agree with it most.
"""

from dataclasses import dataclass

import numpy as np

# An anchor's weight is its agreement with the label, as a share of the best anchor's, to this
# power.
_SHARPNESS = 8
# Of the mean spread. It keeps an anchor that hardly varies from looking decisive by chance.
_ADDED_SPREAD = 0.5
_TINY = 1e-9


@dataclass(frozen=True)
class KeyWords:
    weights: np.ndarray  # [anchors, labels]
    offsets: np.ndarray

    def lift(self, cosines: np.ndarray) -> np.ndarray:
        """How far above its rate each label is predicted, from [texts, anchors]."""
        return _levelled(cosines) @ self.weights - self.offsets

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        return {"weights": (len(self.weights), labels), "offsets": (labels,)}


def fit_key_words(cosines: np.ndarray, residuals: np.ndarray) -> KeyWords:
    """`residuals` are the targets less each label's rate. NaN takes no part."""
    known = ~np.isnan(residuals)
    residuals = np.nan_to_num(residuals).astype(np.float32)
    levelled = _levelled(cosines)
    centre = levelled.mean(axis=0)
    points = levelled - centre
    spreads = points.std(axis=0)
    spreads += _ADDED_SPREAD * spreads.sum() / max(len(spreads), 1) + _TINY
    agreement = np.maximum(points.T @ residuals / spreads[:, None], 0)
    weights = (agreement / agreement.max(axis=0, initial=_TINY)) ** _SHARPNESS
    # Least squares gives each label's weights their scale.
    sums = points @ weights * known
    weights *= (sums * residuals).sum(axis=0) / (np.square(sums).sum(axis=0) + _TINY)
    return KeyWords(weights, centre @ weights)


def _levelled(cosines: np.ndarray) -> np.ndarray:
    """A long text matches every anchor better, which says nothing of its words."""
    return cosines - cosines.sum(axis=1, keepdims=True) / max(cosines.shape[1], 1)
