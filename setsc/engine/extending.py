"""Adding labels to a fit. The earlier ones are fitted as if there were no others."""

from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.extended import Extended
from setsc.calibration.selection import Fit
from setsc.calibration.thresholds import Decisions
from setsc.engine.fitting import Fitted, Study
from setsc.profile import narrowed
from setsc.profile.recipe import Recipe


@dataclass(frozen=True)
class Earlier:
    """A study without the new labels, and without the questions on them."""

    study: Study
    plain: Recipe
    places: np.ndarray  # of its labels, among all
    rows: np.ndarray  # of its dev, in the whole one

    @classmethod
    def of(cls, study: Study, plain: Recipe) -> "Earlier | None":
        """None if no label is new, or if a new one is the parent or rival of an earlier one."""
        if not plain.new_labels:
            return None
        labels = tuple(label for label in plain.labels if label.name not in plain.new_labels)
        new_groups = {label.group for label in plain.labels if label not in labels} - {None}
        is_tied = any(
            each.group in new_groups or each.parent in plain.new_labels for each in labels
        )
        places = np.flatnonzero([label in labels for label in plain.labels])
        dev = study.dev.labelled
        if is_tied or not dev.gold[:, places].any():
            return None
        rows = np.flatnonzero(~dev.asked | ~np.isnan(dev.targets[:, places]).all(axis=1))
        kept = dev.take(rows).relabelled(labels)
        if dev.weights is not None and kept.asked.any():
            kept = replace(kept, weights=dev.weights[np.ix_(rows, places)])
        plain = replace(plain, labels=labels, new_labels=())
        return cls(
            Study(study.runner, study.settings, plain, kept, study.corpus), plain, places, rows
        )

    def extended(self, before: Fitted, whole: Fitted) -> Fitted:
        """The `whole` fit, with all that it says of the earlier labels taken from `before`."""
        old, new = before.profile, whole.profile
        first, second = old.rule.calibrator, new.rule.calibrator
        assert not isinstance(first, Extended) and not isinstance(second, Extended)
        thresholds = new.rule.thresholds.copy()
        thresholds[self.places] = old.rule.thresholds
        unsupported = {n: why for n, why in new.rule.unsupported.items() if n not in self.places}
        unsupported |= {int(self.places[n]): why for n, why in old.rule.unsupported.items()}
        fit = Fit(Extended.of(first, self.places, second), thresholds, unsupported)

        held_out = Decisions(whole.held_out.probabilities.copy(), whole.held_out.chosen.copy())
        pairs = np.ix_(self.rows, self.places)
        held_out.probabilities[pairs] = before.held_out.probabilities
        held_out.chosen[pairs] = before.held_out.chosen

        recipe = replace(new.recipe, embedder=new.recipe.embedder or old.recipe.embedder)
        return Fitted(replace(new, recipe=narrowed(recipe, fit), fit=fit), held_out)
