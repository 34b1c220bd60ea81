"""The test of whether two sets of documents differ in a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.difference import Difference, Sums, difference, mean_of, weighted
from setsc.reports.tally import Totals


@dataclass(frozen=True)
class Side(Totals):
    """What that test needs of one set. The last axis is for labels, or for one label's groups."""

    values: Sums  # each pair's chance of being true
    given: Sums
    bias_error: np.ndarray  # the weight of the open pairs, times the standard error of their bias

    @classmethod
    def of_label(cls, groups: Sequence["Side"], label: int) -> "Side":
        def stacked(*arrays: np.ndarray) -> np.ndarray:
            return np.stack([array[..., label] for array in arrays], axis=-1)

        return groups[0].map(stacked, *groups[1:])

    def __getitem__(self, places: np.ndarray) -> "Side":
        return self.map(lambda array: array[..., places])

    def between(self, starts: np.ndarray, stops: np.ndarray) -> "Side":
        """Each stretch of the groups, taken together."""

        def added_up(array: np.ndarray) -> np.ndarray:
            so_far = np.insert(array.cumsum(axis=-1), 0, 0, axis=-1)
            return so_far[..., stops] - so_far[..., starts]

        return self.map(added_up)

    @property
    def sizes(self) -> np.ndarray:
        return self.values[0, 0]

    @property
    def means(self) -> np.ndarray:
        return mean_of(self.values)

    def against(self, other: "Side", level_for_counts: float = 1) -> Difference:
        """Probabilities also move a little with other labels, so the counts must bear them out."""
        # The model's bias cancels, unless the user decided more pairs on one side.
        imbalance = self._bias_error_each - other._bias_error_each
        found = difference(self.values, other.values, imbalance**2)
        counts = difference(self.given, other.given)
        is_borne_out = (counts.gap * np.sign(found.gap) > 1e-12) & (
            counts.p_value <= level_for_counts
        )
        return replace(found, p_value=np.where(is_borne_out, found.p_value, 1))

    @property
    def _bias_error_each(self) -> np.ndarray:
        return self.bias_error / np.maximum(weighted(self.values)[0], 1e-300)
