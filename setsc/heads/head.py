"""The head: from evidence to probabilities and label sets, and its cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.heads.decisions import (
    Constraints,
    Decision,
    Goal,
    decide,
    expected_f1_thresholds,
    meet_targets,
)
from setsc.heads.evidence import Evidence, sigmoid
from setsc.heads.pooled import DevProbabilities, Learner, Pooled, fit_best, learn_from_texts
from setsc.heads.probe import fit_probe
from setsc.heads.trust import micro_macro
from setsc.heads.words import Anchors, WordModel

TEMPERATURES = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
THRESHOLDS = np.arange(1, 10) / 10
_FEWEST_POSITIVES = 3


@dataclass(frozen=True)
class Temperature:
    """The paper's calibration: a convex mix of σ(score / T) over the scorers, from fixed grids."""

    kind: Literal["temperature"] = field(default="temperature", kw_only=True)
    stages: ClassVar[tuple[()]] = ()  # It has no regression.

    temperatures: np.ndarray
    weights: np.ndarray

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        members = zip(evidence.scores.values(), self.temperatures, self.weights, strict=True)
        return np.sum([weight * sigmoid(s.astype(float) / t) for s, t, weight in members], axis=0)


def uncalibrated(scorers: int) -> Temperature:
    return Temperature(np.ones(scorers), np.full(scorers, 1 / scorers))


def fit_temperature(evidence: Evidence, gold: Dataset) -> tuple[Temperature, np.ndarray]:
    """Each scorer's temperature first, then the mix. Both maximise micro-F1."""

    def best(candidates: list[Temperature], on: Evidence) -> tuple[Temperature, np.ndarray]:
        fits = [(c, *best_rule(c.probabilities(on), gold)) for c in candidates]
        return max(fits, key=lambda fit: fit[2])[:2]

    alone = [Temperature(np.array([t]), np.ones(1)) for t in TEMPERATURES]
    members = [best(alone, Evidence({name: scores})) for name, scores in evidence.scores.items()]
    temperatures = np.concatenate([member.temperatures for member, _ in members])
    count = len(members)
    steps = 10 if count <= 3 else 4
    shares = combinations_with_replacement(range(count), steps)
    mixes = [Temperature(temperatures, np.bincount(s, minlength=count) / steps) for s in shares]
    return best(mixes, evidence)


def best_rule(probabilities: np.ndarray, gold: Dataset) -> tuple[np.ndarray, float]:
    """The thresholds and micro-F1 of the best of: global, per label, expected cardinality."""
    predicted = (probabilities >= THRESHOLDS[:, None, None]) & gold.known
    hits = (predicted & gold.truth).sum(1)
    counts = predicted.sum(1)
    support = gold.truth.sum(0)
    total = counts + support
    overall = THRESHOLDS[np.argmax(hits.sum(1) / np.maximum(total.sum(1), 1))]
    own = THRESHOLDS[np.argmax(hits / np.maximum(total, 1), axis=0)]
    matching = THRESHOLDS[np.argmin(np.abs(counts.sum(1) - support.sum()))]
    by_label = np.where(support >= _FEWEST_POSITIVES, own, overall)
    rules = np.full(len(support), overall), by_label, np.full(len(support), matching)
    rated = [(rule, micro_macro(gold, probabilities >= rule)[0]) for rule in rules]
    return max(rated, key=lambda entry: entry[1])


@dataclass(frozen=True)
class Cascade:
    kind: Literal["cascade"] = field(default="cascade", kw_only=True)

    cheap: Pooled
    least_doubt: float  # a pair goes to the large model from this p(1 - p) up
    combined: Pooled

    @property
    def stages(self) -> tuple[Pooled, Pooled]:
        return self.cheap, self.combined

    def unsure(self, evidence: Evidence) -> np.ndarray:
        return _doubt(self.cheap.probabilities(evidence.cheap())) >= self.least_doubt

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        cheap = self.cheap.probabilities(evidence.cheap())
        unsure = (_doubt(cheap) >= self.least_doubt) & evidence.scored
        return np.where(unsure, self.combined.probabilities(_only(evidence, unsure)), cheap)


def fit_cascade(
    evidence: Evidence,
    gold: Dataset,
    share: float,
    fit: Callable[[Evidence], tuple[Pooled, DevProbabilities]],
) -> tuple[Cascade, DevProbabilities]:
    cheap, first = fit(evidence.cheap())
    doubts = _doubt(first.fitted[gold.whole])
    least_doubt = float(np.quantile(doubts, 1 - share)) if share < 1 else 0.0
    unsure = _doubt(first.fitted) >= least_doubt
    combined, second = fit(_only(evidence, unsure))
    fitted = np.where(unsure, second.fitted, first.fitted)
    held_out = np.where(unsure, second.held_out, first.held_out)
    return Cascade(cheap, least_doubt, combined), DevProbabilities(fitted, held_out)


def _doubt(probabilities: np.ndarray) -> np.ndarray:
    return probabilities * (1 - probabilities)


def _only(evidence: Evidence, unsure: np.ndarray) -> Evidence:
    """Hide the large model's other scores, so that having them or not changes nothing."""
    large = {name: np.where(unsure, scores, np.nan) for name, scores in evidence.scores.items()}
    return replace(evidence, scores=large | dict(evidence.cheap().scores))


Plain = Temperature | Pooled | Cascade

_BEYOND_ANY_POOL = 100_000


@dataclass(frozen=True)
class Extended:
    """One regression serves all labels, so a single fit would move each of them a little."""

    kind: Literal["extended"] = field(default="extended", kw_only=True)

    earlier: Plain  # fitted without the new labels
    places: np.ndarray  # of its labels, among all
    whole: Plain  # fitted on all labels, of which it decides the new ones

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


Calibrator = Plain | Extended


FitMethod = Literal["uncalibrated", "temperature", "pooled", "few-shot"]


@dataclass(frozen=True)
class Head:
    """Until it is fitted, it gives a label when σ(score) ≥ 0.5."""

    calibrator: Calibrator
    thresholds: np.ndarray
    phrases: Sequence[str]
    method: FitMethod = "uncalibrated"
    goal: Goal = field(default_factory=Goal)
    constraints: Constraints = field(default_factory=Constraints)
    cascade: float | None = None
    unsupported: dict[int, str] = field(default_factory=dict)  # labels whose target dev cannot meet

    @classmethod
    def unfitted(cls, phrases: Sequence[str], scorers: int = 1, **options: Any) -> "Head":
        return cls(uncalibrated(scorers), np.full(len(phrases), 0.5), phrases, **options)

    def fit(self, evidence: Evidence, dev: Dataset) -> "Head":
        if self.method == "uncalibrated":
            return self
        evidence = evidence.take(~dev.repeated)
        dev = dev.take(~dev.repeated)
        calibrator: Calibrator
        # Thresholds are for the corpus, so they come from the rows that stand for it.
        rows = dev.rated
        if self.method == "temperature":
            typical = dev.typical
            calibrator, thresholds = fit_temperature(evidence.take(typical), dev.take(typical))
            held_out = calibrator.probabilities(evidence)
        else:
            calibrator, on_dev = self._regression(evidence, dev)
            fitted = self.constraints.probabilities(on_dev.fitted)[rows]
            held_out = on_dev.held_out
            thresholds = expected_f1_thresholds(fitted, dev.take(rows), self.goal)
        if (by_cost := self.goal.cost_threshold) is not None:
            thresholds = np.full(len(self.phrases), by_cost)
        unmet: dict[int, str] = {}
        if self.goal.has_targets:
            held_out = np.nan_to_num(self.constraints.probabilities(held_out))
            thresholds, unmet = meet_targets(thresholds, held_out[rows], dev.take(rows), self.goal)
        return replace(self, calibrator=calibrator, thresholds=thresholds, unsupported=unmet)

    def _regression(
        self, evidence: Evidence, dev: Dataset
    ) -> tuple[Pooled | Cascade, DevProbabilities]:
        is_few_shot = self.method == "few-shot"
        of_texts = learn_from_texts(evidence, dev, self.phrases) if is_few_shot else {}

        def stage(seen: Evidence) -> tuple[Pooled, DevProbabilities]:
            states = seen.states if is_few_shot else ()
            probes = {f"{name}_probe": fit_probe(name, seen, dev) for name in states}
            return fit_best(seen, dev, {**of_texts, **probes}, is_few_shot or self.goal.has_targets)

        return fit_cascade(evidence, dev, self.cascade, stage) if self.cascade else stage(evidence)

    def predict_proba(self, evidence: Evidence) -> np.ndarray:
        """NaN for a pair that was not scored."""
        return self.constraints.probabilities(self.calibrator.probabilities(evidence))

    def predict(
        self,
        evidence: Evidence,
        decision: Decision | None = None,
        failed: np.ndarray | bool = False,
    ) -> Decisions:
        """The pairs on which a server has `failed` get no probability, not even a cheap one."""
        probabilities = np.where(failed, np.nan, self.predict_proba(evidence))
        chosen = decide(probabilities, self.thresholds, decision, self.constraints)
        return Decisions(probabilities, chosen)

    def extending(self, earlier: "Head", places: np.ndarray) -> "Head":
        """This head of all labels, with those at `places` left to an `earlier` one."""
        first, second = earlier.calibrator, self.calibrator
        assert not isinstance(first, Extended) and not isinstance(second, Extended)
        thresholds = self.thresholds.copy()
        thresholds[places] = earlier.thresholds
        unmet = {label: why for label, why in self.unsupported.items() if label not in places}
        unmet |= {int(places[label]): why for label, why in earlier.unsupported.items()}
        # The two drew their anchors from different pools, and one pass has to serve both.
        both = Extended(first, places, _renumbered(second))
        return replace(self, calibrator=both, thresholds=thresholds, unsupported=unmet)

    @property
    def learned(self) -> list[Learner]:
        return [model for stage in self.calibrator.stages for model in stage.learned.values()]

    @cached_property
    def anchors(self) -> Anchors | None:
        models = [model for model in self.learned if isinstance(model, WordModel)]
        return Anchors.of(models) if models else None

    def unsure(self, embedded: Evidence) -> np.ndarray | None:
        """The pairs for which it wants the scorers, given the embedder's evidence. None is all."""
        calibrator = self.calibrator
        return calibrator.unsure(embedded) if isinstance(calibrator, Cascade | Extended) else None


@dataclass(frozen=True)
class Fold:
    rows: np.ndarray  # a mask of those that are held out
    head: Head  # fitted on the others, thresholds and all
    decisions: Decisions


def cross_validate(head: Head, evidence: Evidence, dev: Dataset, seed: int = 0) -> list[Fold]:
    folds = []
    for rows in dev.folds(seed):
        fitted = head.fit(evidence.take(~rows), dev.take(~rows))
        folds.append(Fold(rows, fitted, fitted.predict(evidence.take(rows))))
    return folds


def out_of_fold(folds: Sequence[Fold]) -> Decisions:
    """What was said of each row when it was held out."""
    shape = len(folds[0].rows), len(folds[0].head.thresholds)
    found = Decisions(np.zeros(shape), np.zeros(shape, bool))
    for fold in folds:
        found.masked[fold.rows] = fold.decisions.probabilities
        found.chosen[fold.rows] = fold.decisions.chosen
    return found
