"""Fitting a method on dev, and finding what it says of rows that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from setsc.calibration.cascade import Cascade, fit_cascade
from setsc.calibration.constraints import Constraints
from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.extended import Extended, Plain
from setsc.calibration.few_shot.probe import fit_probe
from setsc.calibration.few_shot.teaching import Unlabelled
from setsc.calibration.few_shot.texts import fit_texts
from setsc.calibration.few_shot.words import Anchors, WordModel, from_words
from setsc.calibration.goal import Goal
from setsc.calibration.pooled import DevProbabilities, Learned, Pooled, fit_best
from setsc.calibration.temperature import fit_temperature, uncalibrated
from setsc.calibration.thresholds import Decisions, decide, expected_f1_thresholds, meet_targets

Calibrator = Plain | Extended


@dataclass(frozen=True)
class Fit:
    calibrator: Calibrator
    thresholds: np.ndarray
    unsupported: dict[int, str] = field(default_factory=dict)  # labels whose target dev cannot meet

    @classmethod
    def uncalibrated(cls, scorers: int, labels: int) -> "Fit":
        return cls(uncalibrated(scorers), np.full(labels, 0.5))

    @cached_property
    def anchors(self) -> Anchors | None:
        learned = (model for stage in self.calibrator.stages for model in stage.learned.values())
        models = [model for model in learned if isinstance(model, WordModel)]
        return Anchors.of(models) if models else None

    def unsure(self, embedded: Evidence) -> np.ndarray | None:
        """The pairs for which it wants the scorers, given the embedder's evidence. None is all."""
        calibrator = self.calibrator
        return calibrator.unsure(embedded) if isinstance(calibrator, Cascade | Extended) else None


@dataclass(frozen=True)
class Rated:
    """A method fitted on all of dev, and what it said of each document when that was held out."""

    fit: Fit
    held_out: Decisions


@dataclass(frozen=True)
class Fitter:
    phrases: Sequence[str]
    goal: Goal
    seed: int = 0
    constraints: Constraints = field(default_factory=Constraints)
    cascade: float | None = None
    corpus: Unlabelled | None = None  # for few-shot to learn from

    def fit(self, method: str, evidence: Evidence, gold: Gold) -> Fit:
        if method == "uncalibrated":
            return Fit.uncalibrated(len(evidence.scores), len(self.phrases))
        evidence = evidence.take(~gold.repeated)
        gold = gold.take(~gold.repeated)
        calibrator: Calibrator
        # Thresholds are for the corpus, so they come from the rows that stand for it.
        rows = gold.rated
        if method == "temperature":
            typical = gold.typical
            calibrator, thresholds = fit_temperature(evidence.take(typical), gold.take(typical))
            held_out = calibrator.probabilities(evidence)
        else:
            calibrator, dev = self._regression(method == "few-shot", evidence, gold)
            fitted = self.constraints.probabilities(dev.fitted)[rows]
            held_out = dev.held_out
            thresholds = expected_f1_thresholds(fitted, gold.take(rows), self.goal)
        if (by_cost := self.goal.cost_threshold) is not None:
            thresholds = np.full(len(self.phrases), by_cost)
        if not self.goal.has_targets:
            return Fit(calibrator, thresholds)
        held_out = np.nan_to_num(self.constraints.probabilities(held_out))
        return Fit(
            calibrator, *meet_targets(thresholds, held_out[rows], gold.take(rows), self.goal)
        )

    def _regression(
        self, few_shot: bool, evidence: Evidence, gold: Gold
    ) -> tuple[Pooled | Cascade, DevProbabilities]:
        from_texts = self._from_texts(evidence, gold) if few_shot else {}

        def stage(seen: Evidence) -> tuple[Pooled, DevProbabilities]:
            learned = dict(from_texts)
            if few_shot:
                learned |= {f"{name}_probe": fit_probe(name, seen, gold) for name in seen.states}
            return fit_best(seen, gold, learned, validate=few_shot or self.goal.has_targets)

        return fit_cascade(evidence, gold, self.cascade, stage) if self.cascade else stage(evidence)

    def _from_texts(self, evidence: Evidence, gold: Gold) -> Learned:
        if self.corpus:
            texts = self.corpus.fit(evidence, gold)
        else:
            texts = fit_texts(evidence, gold, self.phrases)
        return {"texts": texts, **from_words(evidence, gold)}

    def probabilities(self, fit: Fit, evidence: Evidence) -> np.ndarray:
        return self.constraints.probabilities(fit.calibrator.probabilities(evidence))

    def rate(self, method: str, evidence: Evidence, gold: Gold) -> Rated:
        def fit_on(rows: np.ndarray) -> Fit:
            return self.fit(method, evidence.take(rows), gold.take(rows))

        return Rated(self.fit(method, evidence, gold), self.out_of_fold(fit_on, evidence, gold))

    def out_of_fold(
        self, fit_on: Callable[[np.ndarray], Fit], evidence: Evidence, gold: Gold
    ) -> Decisions:
        """Each fold's calibrator and thresholds, targets included, come from the other folds."""
        probabilities = np.zeros(gold.targets.shape)
        chosen = np.zeros(gold.targets.shape, bool)
        for fold in gold.folds(self.seed):
            fit = fit_on(~fold)
            probabilities[fold] = self.probabilities(fit, evidence.take(fold))
            chosen[fold] = decide(probabilities[fold], fit.thresholds, None, self.constraints)
        return Decisions(np.nan_to_num(probabilities), chosen)
