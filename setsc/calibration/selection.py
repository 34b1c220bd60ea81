"""Fitting each method on dev, rating it out of fold, and choosing one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from setsc.calibration.cascade import Cascade, fit_cascade
from setsc.calibration.constraints import Constraints
from setsc.calibration.counts import resampled_f1
from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.few_shot.probe import fit_probe
from setsc.calibration.few_shot.teaching import Lessons, Unlabelled
from setsc.calibration.few_shot.texts import fit_texts
from setsc.calibration.goal import Goal
from setsc.calibration.pooled import DevProbabilities, Learned, Pooled, fit_pooled
from setsc.calibration.temperature import Temperature, fit_temperature, uncalibrated
from setsc.calibration.thresholds import decide, expected_f1_thresholds, meet_targets

Calibrator = Temperature | Pooled | Cascade


@dataclass(frozen=True)
class Fit:
    calibrator: Calibrator
    thresholds: np.ndarray
    unsupported: dict[int, str] = field(default_factory=dict)  # labels whose target dev cannot meet


@dataclass(frozen=True)
class Rated:
    """A method fitted on all of dev, and what it said of each document when that was held out."""

    fit: Fit
    probabilities: np.ndarray
    predicted: np.ndarray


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
            return Fit(uncalibrated(len(evidence.scores)), np.full(len(self.phrases), 0.5))
        evidence = evidence.take(~gold.repeated)
        gold = gold.take(~gold.repeated)
        calibrator: Calibrator
        # Thresholds are for the corpus, and only random rows are like it.
        rows = gold.typical
        if method == "temperature":
            calibrator, thresholds = fit_temperature(evidence.take(rows), gold.take(rows))
            held_out = calibrator.probabilities(evidence)
        else:
            calibrator, dev = self._regression(method == "few-shot", evidence, gold)
            fitted = self.constraints.probabilities(dev.fitted)[rows]
            held_out = dev.held_out
            missed = (gold.truth[rows] & np.isnan(fitted)).sum(axis=0)
            thresholds = expected_f1_thresholds(np.nan_to_num(fitted), missed, self.goal)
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
        fit = self.corpus.fit if self.corpus else partial(fit_texts, phrases=self.phrases)
        from_texts: Learned = {"texts": fit(evidence, gold)} if few_shot else {}

        def stage(its: Evidence) -> tuple[Pooled, DevProbabilities]:
            probed = its.states if few_shot else ()
            probes = {f"{name}_probe": fit_probe(name, its, gold) for name in probed}
            return fit_pooled(
                its, gold, {**from_texts, **probes}, few_shot or self.goal.has_targets
            )

        return fit_cascade(evidence, self.cascade, stage) if self.cascade else stage(evidence)

    def _probabilities(self, fit: Fit, evidence: Evidence) -> np.ndarray:
        return self.constraints.probabilities(fit.calibrator.probabilities(evidence))

    def rate(
        self,
        method: str,
        evidence: Evidence,
        gold: Gold,
        student: tuple[Lessons, Evidence] | None = None,
    ) -> Rated:
        """Each fold's calibrator and thresholds, targets included, come from the other folds.

        Given a student's lessons and its view of dev, each fit teaches one, and that is rated.
        """

        def fitted(rows: np.ndarray) -> Fit:
            fit = self.fit(method, evidence.take(rows), gold.take(rows))
            if not student:
                return fit
            # The student speaks its teacher's probabilities, so the thresholds carry over.
            taught = self._probabilities(fit, student[0].teacher)
            return replace(fit, calibrator=student[0].teach(taught, self.phrases))

        probabilities = np.zeros(gold.targets.shape)
        predicted = np.zeros(gold.targets.shape, bool)
        for fold in gold.folds(self.seed):
            fit = fitted(~fold)
            shown = student[1] if student else evidence
            probabilities[fold] = self._probabilities(fit, shown.take(fold))
            predicted[fold] = decide(probabilities[fold], fit.thresholds, None, self.constraints)
        return Rated(fitted(np.arange(len(predicted))), np.nan_to_num(probabilities), predicted)

    def choose(self, rated: dict[str, Rated], gold: Gold) -> str:
        """Pooled, unless temperature is ahead by more than chance would make it.

        Its probabilities are far less reliable, so a tie is not enough. Costs and targets, which
        rest on the probabilities, rule it out, and so does a label that it has no gold for.
        """
        needs_pooled = self.goal.has_targets or self.goal.cost_threshold is not None
        if needs_pooled or not gold.known.any(axis=0).all():
            return "pooled"
        ahead = clearly_ahead(rated["temperature"], rated["pooled"], gold, self.goal, self.seed)
        return "temperature" if ahead else "pooled"


def clearly_ahead(first: Rated, second: Rated, gold: Gold, goal: Goal, seed: int) -> bool:
    """Whether the first is the better in 95% of bootstrap samples of the random rows."""
    rows = gold.typical
    ours, theirs = (
        goal.merit(*resampled_f1(gold.take(rows), each.predicted[rows], seed))
        for each in (first, second)
    )
    return bool(np.quantile(ours - theirs, 0.05) > 0)
