"""Kernel ridge regression, whose held-out predictions are the few-shot features."""

from dataclasses import dataclass

import numpy as np

TEXT_PENALTY = 0.5


def ridge(
    kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dual weights, and each row's prediction by a fit without its group. NaN takes no part."""
    known = ~np.isnan(targets)
    patterns: dict[bytes, list[int]] = {}
    for column, rows in enumerate(known.T):
        patterns.setdefault(rows.tobytes(), []).append(column)
    # With questions, each label has a few rows of its own beside those that most labels know.
    common = _Inverse.of(kernel, np.flatnonzero(known.mean(axis=1) > 0.5), penalty)
    nothing = _Inverse.of(kernel, np.zeros(0, int), penalty)

    duals = np.zeros(targets.shape)
    errors = np.zeros(targets.shape)
    for columns in patterns.values():
        is_known = known[:, columns[0]]
        start = common if is_known[common.rows].all() else nothing
        inverse = start.extended(kernel, is_known, penalty)
        pairs = np.ix_(inverse.rows, np.array(columns))
        duals[pairs] = weights = inverse.times(targets[pairs])
        errors[pairs] = _left_out(inverse, weights, groups[inverse.rows])
    held_out = targets - errors
    partial = ~known.all(axis=1)
    held_out[~known] = (kernel[partial] @ duals.astype(kernel.dtype))[~known[partial]]
    return duals, held_out


@dataclass(frozen=True)
class _Inverse:
    """That of the penalised kernel of some rows: `first` for the first of them, plus a product.

    So a label's few rows of its own cost little beside the inverse that all labels share.
    """

    rows: np.ndarray
    first: np.ndarray
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray, rows: np.ndarray, penalty: float) -> "_Inverse":
        system = kernel[np.ix_(rows, rows)] + penalty * np.eye(len(rows))
        return cls(rows, np.linalg.inv(system), *np.zeros((2, len(rows), 0)))

    def extended(self, kernel: np.ndarray, wanted: np.ndarray, penalty: float) -> "_Inverse":
        """To all the rows that are `wanted`, by the Schur complement."""
        others = wanted.copy()
        others[self.rows] = False
        added = np.flatnonzero(others)
        cross = kernel[added][:, self.rows].T
        carried = self.first @ cross
        identity = np.eye(len(added))
        complement = kernel[added][:, added] + penalty * identity - cross.T @ carried
        right = np.vstack([-carried, identity])
        left = right @ np.linalg.inv(complement)
        return _Inverse(np.concatenate([self.rows, added]), self.first, left, right)

    def times(self, matrix: np.ndarray) -> np.ndarray:
        product = self.left @ (self.right.T @ matrix)
        product[: len(self.first)] += self.first @ matrix[: len(self.first)]
        return product

    def diagonal(self) -> np.ndarray:
        found = (self.left * self.right).sum(axis=1)
        found[: len(self.first)] += np.diag(self.first)
        return found

    def block(self, places: np.ndarray) -> np.ndarray:
        """For places in rising order."""
        found = self.left[places] @ self.right[places].T
        early = places[places < len(self.first)]
        found[: len(early), : len(early)] += self.first[early][:, early]
        return found


def _left_out(inverse: _Inverse, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's error without its group, in closed form (Rasmussen and Williams 2006, 5.4.2)."""
    errors = weights / inverse.diagonal()[:, None]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        places = np.flatnonzero(groups == group)
        errors[places] = np.linalg.solve(inverse.block(places), weights[places])
    return errors


def three_forms(name: str, lift: np.ndarray, rates: np.ndarray) -> dict[str, np.ndarray]:
    """A prediction above the label's rate: as it is, against the document's best, and rescaled."""
    level = lift + rates
    spread = np.sqrt(rates * (1 - rates) + 0.01)  # Ridge shrinks a rare label's predictions most.
    below_best = level - level.max(axis=1, keepdims=True)
    return {name: lift, f"{name}_below_best": below_best, f"{name}_rescaled": lift / spread}


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
