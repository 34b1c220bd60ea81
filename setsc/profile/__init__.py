"""The profile: a recipe, its fit, and the record of how well that did. format.py has its file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from setsc.data.labels import Label
from setsc.heads.constraints import Decision
from setsc.heads.evidence import WORD_SCORES
from setsc.heads.head import Head
from setsc.heads.probe import Probe
from setsc.heads.residuals import Residuals
from setsc.heads.thresholds import Goal
from setsc.heads.trust import Trust
from setsc.profile.recipe import Observables, Recipe
from setsc.scoring.spec import ScorerSpec


@dataclass(frozen=True)
class DevSource:
    """How dev was read, so that a later round of questions starts from the same rows."""

    sheets: tuple[str, ...] = ()
    gold_columns: tuple[str, ...] = ()
    limit: int | None = None
    seed: int = 0
    is_random: bool = False


@dataclass(frozen=True)
class Record:
    """How a fit came about, and how it did. No probability depends on it."""

    calibrated: bool = False  # whether gold labels stand behind the probabilities
    is_student: bool = False
    goal: Goal | None = None
    # By label name, from held-out dev rows. Residuals need random ones.
    trust: dict[str, Trust] = field(default_factory=dict)
    residuals: dict[str, Residuals] = field(default_factory=dict)
    # The thresholds at which `trust` was measured, where the user may since have edited them.
    rated_thresholds: np.ndarray | None = None
    # For each hub revision, a hash of its files, by which a copy in a folder is recognised.
    fingerprints: dict[str, str] = field(default_factory=dict)
    dev_digests: tuple[str, ...] = ()  # to notice test documents that were fitted on
    # By a dev text's digest, the places of the labels that it got when it was held out.
    held_out: dict[str, tuple[int, ...]] = field(default_factory=dict)
    example_files: tuple[str, ...] = ()
    dev: DevSource = field(default_factory=DevSource)
    # What each shortcut was found to cost.
    shortcuts: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    recipe: Recipe
    head: Head
    record: Record = field(default_factory=Record)

    @classmethod
    def of(cls, recipe: Recipe) -> "Profile":
        """With no fit."""
        return cls(recipe, recipe.head())

    @property
    def labels(self) -> tuple[Label, ...]:
        return self.recipe.labels

    @property
    def names(self) -> list[str]:
        return self.recipe.names

    @property
    def method(self) -> str:
        return "distilled" if self.record.is_student else self.recipe.name

    @property
    def is_fitted(self) -> bool:
        """A student of an uncalibrated teacher is fitted, though not on gold."""
        return self.recipe.method != "uncalibrated"

    @property
    def rated_thresholds(self) -> np.ndarray:
        rated = self.record.rated_thresholds
        return self.head.thresholds if rated is None else rated

    @property
    def shortcuts(self) -> dict[str, dict[str, float]]:
        """Their costs as the file and `--json` give them, with a cascade's share among its own."""
        costs = self.record.shortcuts
        if not self.recipe.cascade:
            return costs
        return costs | {"cascade": {"share": self.recipe.cascade} | costs.get("cascade", {})}

    @property
    def never_checked(self) -> list[str]:
        """The new labels of which no row or question has said yes or no."""
        record = self.record
        checked = {name for name, label in record.trust.items() if label.answers or label.support}
        return [
            name for name in self.recipe.new_labels if name not in (*checked, *record.residuals)
        ]

    def with_record(self, **changes: object) -> "Profile":
        return replace(self, record=replace(self.record, **changes))  # type: ignore[arg-type]

    def with_specs(self, change: Callable[[ScorerSpec], ScorerSpec]) -> "Profile":
        return replace(self, recipe=self.recipe.with_specs(change))

    def outdated_verdicts(self, decision: Decision) -> list[str]:
        """The labels that are no longer decided as they were when their verdict was measured."""
        in_use = self.head.thresholds if decision.threshold is None else decision.threshold
        changed = np.flatnonzero(np.abs(self.rated_thresholds - in_use) > 1e-9).tolist()
        columns = self.recipe.constraints.tied_to(changed)
        most = len(self.labels) if decision.max_labels is None else decision.max_labels
        if decision.min_labels or most < len(self.labels):
            columns = set(range(len(self.labels)))
        names = self.names
        return [names[column] for column in sorted(columns) if names[column] in self.record.trust]


def narrowed(recipe: Recipe, head: Head) -> Recipe:
    """With just the features that the fit kept, so that nothing else is observed."""
    features = Observables(
        words=any(WORD_SCORES[0] in stage.moments for stage in head.calibrator.stages),
        texts=bool(head.learned),
        anchors=head.anchors is not None,
        states=any(isinstance(model, Probe) for model in head.learned),
        whole=recipe.features.whole,
    )
    recipe = replace(recipe, features=features)
    return recipe if recipe.needs_embedder else replace(recipe, embedder=None)
