"""What a teacher says of unlabelled texts, for a student to learn."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.calibration.selection import Fit
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.dev_sets import Dev
from setsc.engine.fitting import fitter_of
from setsc.engine.observing import embedded, observe, scoring_task
from setsc.engine.readings import Readings
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.profile.recipe import Recipe
from setsc.settings import Settings

USUAL_LESSONS = 1000


@dataclass(frozen=True)
class Fold:
    """The teacher as it would have been without some rows of dev."""

    rows: np.ndarray  # a mask of those
    teacher: Fit
    on_rows: Decisions


@dataclass(frozen=True)
class Lessons:
    readings: Readings
    taught: Decisions
    by_fold: list[np.ndarray]  # the probabilities of each fold's teacher


def answers(recipe: Recipe, fit: Fit, evidence: Evidence) -> Decisions:
    probabilities = recipe.constraints.probabilities(fit.calibrator.probabilities(evidence))
    chosen = decide(probabilities, fit.thresholds, None, recipe.constraints)
    return Decisions(np.nan_to_num(probabilities), chosen)


def folds_of(teacher: Profile, dev: Dev, settings: Settings) -> list[Fold]:
    recipe = teacher.recipe
    fitter = fitter_of(recipe, teacher.record.goal or settings.goal, settings.seed)
    with scoring_task(dev.readings.runner, recipe, "Scoring dev", len(dev.texts)):
        evidence = observe(dev.readings, recipe).evidence
    folds = []
    for rows in dev.gold.folds(settings.seed):
        fit = fitter.fit(recipe.method, evidence.take(~rows), dev.gold.take(~rows))
        folds.append(Fold(rows, fit, answers(recipe, fit, evidence.take(rows))))
    return folds


def lessons_of(
    runner: Runner,
    teacher: Profile,
    texts: Sequence[str],
    dev: Dev | None,
    folds: Sequence[Fold],
    seconds: float = math.inf,
) -> Lessons:
    """Once it has the usual number, it stops when the `seconds` are over."""
    recipe = teacher.recipe
    by_block = []
    done = 0
    deadline = time.monotonic() + seconds
    with scoring_task(runner, recipe, "The teacher is labelling", len(texts)):
        for block in runner.blocks(((text, text) for text in texts), len(recipe.labels)):
            readings = Readings(runner, block)
            seen = observe(readings, recipe, teacher.rule).evidence
            found = [answers(recipe, teacher.rule, seen)]
            if dev:  # Each fold's teacher has its own anchors, from dev's pool.
                own = embedded(readings, recipe, None, dev.readings, counted=False)
                own = replace(own, scores=seen.scores, states=seen.states)
                found += [answers(recipe, fold.teacher, own) for fold in folds]
            by_block.append(found)
            done += len(block)
            if done >= USUAL_LESSONS and time.monotonic() > deadline:
                break
    taught, *by_fold = map(Decisions.joined, zip(*by_block, strict=True))
    return Lessons(Readings(runner, texts[:done]), taught, [each.probabilities for each in by_fold])
