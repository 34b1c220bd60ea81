"""All that calibration may know about a set of documents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Evidence:
    scores: tuple[np.ndarray, ...]  # [documents, labels] for each scorer; NaN where not scored
    texts: Sequence[str] = ()  # read only by few-shot calibration, like the vectors
    vectors: np.ndarray | None = None

    @property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.scores[0])

    def take(self, rows: np.ndarray) -> "Evidence":
        return Evidence(
            tuple(scores[rows] for scores in self.scores),
            [self.texts[row] for row in rows] if self.texts else (),
            None if self.vectors is None else self.vectors[rows],
        )
