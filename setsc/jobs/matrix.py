"""A scorer's results for some documents and labels."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class ScoreMatrix:
    scores: np.ndarray  # [documents, labels], NaN where a pair was not scored
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # of split documents, by label
    states: np.ndarray | None = None  # [documents, labels, dimensions], 0 where not scored
