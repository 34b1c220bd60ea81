"""Kernel ridge regression, whose held-out predictions are the few-shot features."""

import numpy as np


def ridge(
    kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Dual weights, and each row's prediction by a fit without its group. NaN takes no part."""
    duals = np.zeros(targets.shape)
    held_out = np.zeros(targets.shape)
    patterns: dict[bytes, list[int]] = {}
    for column, known in enumerate(~np.isnan(targets.T)):
        patterns.setdefault(known.tobytes(), []).append(column)
    for pattern, labels in patterns.items():
        known = np.frombuffer(pattern, bool)
        columns = np.array(labels)
        system = kernel[np.ix_(known, known)].astype(float)
        system[np.diag_indices_from(system)] += penalty
        inverse = np.linalg.inv(system)
        given = targets[np.ix_(known, columns)]
        weights = inverse @ given
        # Leaving rows out has a closed form (Rasmussen and Williams 2006, section 5.4.2).
        errors = weights / np.diag(inverse)[:, None]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            if (rows := np.flatnonzero(groups[known] == group)).size > 1:
                errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])
        held_out[np.ix_(~known, columns)] = kernel[np.ix_(~known, known)] @ weights
        duals[np.ix_(known, columns)] = weights
        held_out[np.ix_(known, columns)] = given - errors
    return duals, held_out


def three_forms(name: str, lift: np.ndarray, rates: np.ndarray) -> dict[str, np.ndarray]:
    """A prediction above the label's rate: as it is, against the document's best, and rescaled."""
    level = lift + rates
    spread = np.sqrt(rates * (1 - rates) + 0.01)  # Ridge shrinks a rare label's predictions most.
    return {
        name: lift,
        f"{name}_below_best": level - level.max(axis=1, keepdims=True),
        f"{name}_rescaled": lift / spread,
    }


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
