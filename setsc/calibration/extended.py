"""A fit to which labels were added, and which leaves the earlier labels as they were."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence
from setsc.calibration.few_shot.words import WordModel
from setsc.calibration.pooled import Pooled
from setsc.calibration.temperature import Temperature

Plain = Temperature | Pooled | Cascade

_BEYOND_ANY_POOL = 100_000


@dataclass(frozen=True)
class Extended:
    """One regression serves all labels, so a single fit would move each of them a little."""

    kind: ClassVar[str] = "extended"

    earlier: Plain  # fitted without the new labels
    places: np.ndarray  # of its labels, among all
    whole: Plain  # fitted on all labels, of which it decides the new ones

    @classmethod
    def of(cls, earlier: Plain, places: np.ndarray, whole: Plain) -> "Extended":
        """The two drew their anchors from different pools, and one pass has to serve both."""
        return cls(earlier, places, _renumbered(whole))

    @property
    def stages(self) -> tuple[Pooled, ...]:
        return *self.earlier.stages, *self.whole.stages

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        found = self.whole.probabilities(evidence)
        found[:, self.places] = self.earlier.probabilities(evidence.of_labels(self.places))
        return found

    def unsure(self, evidence: Evidence) -> np.ndarray | None:
        if not (isinstance(self.whole, Cascade) and isinstance(self.earlier, Cascade)):
            return None
        found = self.whole.unsure(evidence)
        found[:, self.places] |= self.earlier.unsure(evidence.of_labels(self.places))
        return found


def _renumbered(calibrator: Plain) -> Plain:
    def moved(stage: Pooled) -> Pooled:
        words = {
            name: replace(model, numbers=model.numbers.astype(np.int64) + _BEYOND_ANY_POOL)
            for name, model in stage.learned.items()
            if isinstance(model, WordModel)
        }
        return replace(stage, learned=stage.learned | words)

    if isinstance(calibrator, Cascade):
        return Cascade(moved(calibrator.cheap), calibrator.least_doubt, moved(calibrator.combined))
    return moved(calibrator) if isinstance(calibrator, Pooled) else calibrator
