"""A corpus's themes: the directions in which its embeddings and its wording vary together.

They are regularised canonical correlations, and need no labels. What only one of the two views
shows is mostly noise, so a ridge on the themes learns from fewer examples than one on either view.
"""

from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.calibration.few_shot.ridge import ridge, unit

_MOST_THEMES = 128
_PENALTY = 2.0


@dataclass(frozen=True)
class Themes:
    by_embedding: np.ndarray  # [dimensions, themes]
    by_likeness: np.ndarray  # [corpus texts, themes]: of a text's TF-IDF cosine with each
    weights: np.ndarray  # [themes, labels]

    def place(self, embedded: np.ndarray, likeness: np.ndarray) -> np.ndarray:
        return unit(embedded @ self.by_embedding + likeness @ self.by_likeness)

    def fitted(self, places: np.ndarray, gold: Gold) -> tuple["Themes", np.ndarray]:
        """With weights for the labels, and each example's prediction without its group."""
        duals, held_out = ridge(places @ places.T, gold.targets - gold.rates, gold.groups, _PENALTY)
        return replace(self, weights=(places.T @ duals).astype(np.float32)), held_out

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        count = len(self.weights)
        return {
            "by_embedding": (len(self.by_embedding), count),
            "by_likeness": (len(self.by_likeness), count),
            "weights": (count, labels),
        }


def find_themes(embedded: np.ndarray, inverse: np.ndarray, penalty: float) -> Themes:
    """`inverse` is that of the texts' TF-IDF kernel, with the penalty on its diagonal."""
    variances, axes = np.linalg.eigh(embedded.T @ embedded)
    whitening = axes / np.sqrt(variances + penalty)
    white = embedded @ whitening
    duals = inverse @ white  # of a ridge from the wording to the whitened embeddings
    squares, turns = np.linalg.eigh(white.T @ (white - penalty * duals))
    squares = squares[-_MOST_THEMES:].clip(0)
    turns = turns[:, -_MOST_THEMES:]
    # Each theme counts by its squared correlation. The wording's side has one factor of it already.
    sides = whitening @ turns * squares, duals @ turns * np.sqrt(squares)
    by_embedding, by_likeness = (side.astype(np.float32) for side in sides)
    return Themes(by_embedding, by_likeness, np.zeros((len(squares), 0)))
