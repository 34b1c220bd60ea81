"""What a shortcut gains in speed and costs in accuracy, measured on the user's own documents."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.engine.candidates import pooled, rungs_of
from setsc.engine.choosing import Choice
from setsc.engine.cost import speed_up
from setsc.engine.dev_sets import Dev
from setsc.engine.fitting import Fitted, Study, fit
from setsc.engine.observing import observe, scoring_task
from setsc.engine.specs import without_eight_bits
from setsc.errors import SetscError
from setsc.evaluation.comparison import ShortcutCost, agreement, f1_change
from setsc.profile import Profile
from setsc.profile.recipe import Recipe
from setsc.sampling import seeded_sample

log = logging.getLogger(__name__)

_READ_BOTH_WAYS = 50  # Exact scores of all of dev would take what --read-once is meant to save.


def shortcut_costs(study: Study, choice: Choice) -> dict[str, ShortcutCost]:
    """For each shortcut that the chosen profile takes. F1 is out of fold."""
    recipe = choice.recipe
    costs = {}
    if recipe.cascade:
        costs["cascade"] = _cost(choice.chosen, choice.by_method[recipe.method], study.dev)
    if any(spec.read_once for spec in recipe.scorers):
        costs["read_once"] = _of_reading_once(study, pooled(recipe.uncalibrated()))
    if any(spec.precision.has_eight_bits for spec in recipe.scorers):
        name = "int8" if any(spec.int8 for spec in recipe.scorers) else "float8"
        try:
            costs[name] = _of_eight_bits(
                study, rungs_of(recipe)[choice.chosen.profile.recipe.method]
            )
        except SetscError as error:
            log.warning("8 bits could not be compared with full precision: %s", error)
    return costs


def _cost(fast: Fitted, exact: Fitted, dev: Dev) -> ShortcutCost:
    return ShortcutCost(
        speed_up(dev.readings.runner, exact.profile, fast.profile, dev.texts),
        agreement(fast.held_out, exact.held_out),
        f1_change(dev.gold, fast.held_out, exact.held_out),
    )


def _of_reading_once(study: Study, once: Recipe) -> ShortcutCost:
    settings = study.settings
    groups = study.dev.gold.groups
    drawn = seeded_sample(sorted(set(groups)), _READ_BOTH_WAYS, settings.seed)
    rows = np.flatnonzero(np.isin(groups, drawn))
    sample = study.dev.take(rows.tolist())
    log.debug("Scoring %d dev documents exactly too, to compare.", len(rows))
    exact = once.with_specs(lambda spec: replace(spec, read_once=False))
    with scoring_task(study.runner, exact, "Scoring dev exactly", len(rows)):
        exactly = observe(sample.readings, exact).evidence

    def fitted(recipe: Recipe, evidence: Evidence) -> Fitted:
        rated = fit(recipe, evidence, sample.gold, settings.goal, settings.seed)
        return Fitted(Profile(recipe), rated.held_out)

    cost = _cost(fitted(once, study.evidence(once).take(rows)), fitted(exact, exactly), sample)
    return replace(cost, sampled=len(rows))


def _of_eight_bits(study: Study, recipe: Recipe) -> ShortcutCost:
    """The corpus is left out of both sides, so that 8 bits are the only difference."""
    small = study.fitted(recipe, with_corpus=False)
    widened = partial(without_eight_bits, hardware=study.runner.host.hardware)
    full = study.fitted(recipe.with_specs(widened), with_corpus=False)
    return _cost(small, full, study.dev)
