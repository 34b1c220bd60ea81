"""Fitting each method on dev, rating it out of fold, and choosing one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.cascade import Cascade, fit_cascade
from setsc.calibration.counts import resampled_f1
from setsc.calibration.evidence import Evidence
from setsc.calibration.goal import Goal
from setsc.calibration.pooled import Pooled, fit_pooled
from setsc.calibration.temperature import Temperature, fit_temperature, uncalibrated
from setsc.calibration.thresholds import decide, expected_f1_thresholds, meet_targets

Calibrator = Temperature | Pooled | Cascade
FOLDS = 5


@dataclass(frozen=True)
class Fit:
    calibrator: Calibrator
    thresholds: np.ndarray


@dataclass(frozen=True)
class Rated:
    """A method fitted on all of dev, and what it said of each document when that was held out."""

    fit: Fit
    probabilities: np.ndarray
    predicted: np.ndarray
    unsupported: dict[int, str]  # labels for which dev cannot support the goal's targets


@dataclass(frozen=True)
class Fitter:
    phrases: Sequence[str]
    goal: Goal
    seed: int = 0
    cascade: float | None = None

    def fit(self, method: str, evidence: Evidence, gold: np.ndarray) -> Fit:
        if method == "uncalibrated":
            return Fit(uncalibrated(len(evidence.scores)), np.full(gold.shape[1], 0.5))
        calibrator: Calibrator
        if method == "temperature":
            calibrator, thresholds = fit_temperature(evidence, gold)
        else:
            phrases = self.phrases if method == "few-shot" else None
            if self.cascade:
                calibrator, fitted = fit_cascade(evidence, gold, self.cascade, phrases)
            else:
                calibrator, fitted = fit_pooled(evidence, gold, phrases)
            missed = (gold & ~evidence.scored).sum(axis=0)
            thresholds = expected_f1_thresholds(fitted, missed, self.goal)
        if (by_cost := self.goal.cost_threshold) is not None:
            thresholds = np.full(gold.shape[1], by_cost)
        return Fit(calibrator, thresholds)

    def rate(self, method: str, evidence: Evidence, gold: np.ndarray) -> Rated:
        probabilities, predicted = np.zeros(gold.shape), np.zeros(gold.shape, bool)
        order = np.random.default_rng(self.seed).permutation(len(gold))
        for held_out in np.array_split(order, FOLDS):
            rest = np.setdiff1d(order, held_out)
            fold = self.fit(method, evidence.take(rest), gold[rest])
            probabilities[held_out] = fold.calibrator.probabilities(evidence.take(held_out))
            predicted[held_out] = decide(probabilities[held_out], fold.thresholds)
        fit = self.fit(method, evidence, gold)
        if method == "uncalibrated" or not self.goal.has_targets:
            return Rated(fit, probabilities, predicted, {})
        # Each fold may pick another temperature, and so another scale than the final fit's.
        basis = fit.calibrator.probabilities(evidence) if method == "temperature" else probabilities
        thresholds, unsupported = meet_targets(fit.thresholds, basis, gold, self.goal)
        targeted = replace(fit, thresholds=thresholds)
        return Rated(targeted, probabilities, decide(basis, thresholds), unsupported)

    def choose(self, rated: dict[str, Rated], gold: np.ndarray) -> str:
        """Pooled, unless temperature is ahead by more than chance would make it.

        Its probabilities are far less reliable, so a tie is not enough, and costs and targets,
        which rest on the probabilities, rule it out.
        """
        if self.goal.has_targets or self.goal.cost_threshold is not None:
            return "pooled"
        temperature, pooled = (
            self.goal.merit(*resampled_f1(gold, rated[method].predicted, self.seed))
            for method in ("temperature", "pooled")
        )
        lead = temperature - pooled
        return "temperature" if np.quantile(lead, 0.05) > 0 else "pooled"
