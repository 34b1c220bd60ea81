"""Whether two sets of documents differ in a label by more than chance."""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.05


@dataclass(frozen=True)
class Sums:
    """Some documents' values for each label, such as their probabilities, in constant memory."""

    documents: int
    powers: np.ndarray  # [3, labels]: the sums of the values, their squares and their cubes

    @classmethod
    def of(cls, values: np.ndarray) -> "Sums":
        squares = values * values
        powers = values, squares, squares * values
        return cls(len(values), np.array([each.sum(axis=0) for each in powers]))

    @property
    def mean(self) -> np.ndarray:
        return self.powers[0] / self.documents


@dataclass(frozen=True)
class Difference:
    gap: np.ndarray  # for each label, the first mean minus the second
    p_value: np.ndarray  # two-sided

    def direction(self, label: int, level: float = LEVEL) -> str:
        if self.p_value[label] >= level:
            return "unclear"
        return "higher" if self.gap[label] > 0 else "lower"


def difference(first: Sums, second: Sums, more_variance: np.ndarray | float = 0.0) -> Difference:
    """A z-test of the two means, against a random split of the same documents.

    A rare label's values are skewed, and one document with it would make a small group look
    higher. So the p-value is the larger of the normal one and that of a gamma distribution with
    the same skew. `more_variance` is any other uncertainty in the gap.
    """
    from scipy.special import gammaincc, ndtr

    ours = first.documents
    theirs = second.documents
    total = ours + theirs
    if not ours or not theirs or total < 3:
        labels = first.powers.shape[1]
        return Difference(np.zeros(labels), np.ones(labels))
    mean, square, cube = (first.powers + second.powers) / total
    spread = np.maximum(square - mean**2, 1e-12)
    lean = cube - 3 * mean * square + 2 * mean**3
    # The moments of the gap over all the ways to split them, drawing without replacement.
    scale = total / (ours * theirs)
    variance = spread * scale * total / (total - 1) + more_variance
    third = lean * scale**2 * total * (theirs - ours) / ((total - 1) * (total - 2))

    gap = first.mean - second.mean
    z = np.abs(gap) / np.sqrt(variance)
    skew = np.maximum(np.sign(gap) * third / variance**1.5, 1e-3)
    shape = 4 / skew**2
    tail = np.maximum(ndtr(-z), gammaincc(shape, shape + z * np.sqrt(shape)))
    return Difference(gap, np.minimum(2 * tail, 1))
