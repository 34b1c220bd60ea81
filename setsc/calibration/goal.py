"""What the user wants from the thresholds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from setsc.errors import UsageError

Objective = Literal["micro", "macro", "balanced"]
Method = Literal["auto", "temperature", "pooled"]


@dataclass(frozen=True)
class Goal:
    objective: Objective = "balanced"
    min_precision: float | None = None
    min_recall: float | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None

    def __post_init__(self) -> None:
        if self.objective not in ("micro", "macro", "balanced"):
            raise UsageError(f"Unknown objective {self.objective!r}. Use micro, macro or balanced.")
        if any(t is not None and not 0 < t <= 1 for t in (self.min_precision, self.min_recall)):
            raise UsageError("--min-precision and --min-recall must be above 0 and at most 1.")
        if any(c is not None and not 0 < c < float("inf") for c in (self.cost_fp, self.cost_fn)):
            raise UsageError("--cost-fp and --cost-fn must be numbers above 0.")

    @property
    def cost_threshold(self) -> float | None:
        """With true probabilities, this threshold minimises the weighted Hamming loss."""
        if self.cost_fp is None and self.cost_fn is None:
            return None
        false_positive = self.cost_fp or 1.0
        false_negative = self.cost_fn or 1.0
        return false_positive / (false_positive + false_negative)

    @property
    def has_targets(self) -> bool:
        return bool(self.min_precision or self.min_recall)

    def merit(self, micro: np.ndarray, macro: np.ndarray) -> np.ndarray:
        return {"micro": micro, "macro": macro}.get(self.objective, (micro + macro) / 2)


@dataclass(frozen=True)
class Decision:
    """Overrides of a profile's thresholds."""

    threshold: float | None = None
    min_labels: int = 0
    max_labels: int | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError("--threshold is a probability, from 0 to 1.")
        if self.max_labels is not None and self.max_labels < self.min_labels:
            raise UsageError("--min-labels is more than --max-labels. Lower it.")
