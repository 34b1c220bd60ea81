"""What a shortcut gains in speed and costs in accuracy, measured on the user's own documents."""

import logging
from dataclasses import replace

from setsc.engine.cost import speed_up
from setsc.engine.dev_sets import Dev
from setsc.engine.fitting import Fits, Fitted, fit_methods
from setsc.engine.specs import without_eight_bits
from setsc.errors import SetscError
from setsc.evaluation.comparison import ShortcutCost, agreement, f1_change
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.sampling import seeded_sample
from setsc.settings import Settings

log = logging.getLogger(__name__)

_READ_BOTH_WAYS = 50  # Exact scores of all of dev would take what --read-once is meant to save.


def shortcut_costs(runner: Runner, settings: Settings, fits: Fits) -> dict[str, ShortcutCost]:
    """For each shortcut that the chosen profile takes. F1 is out of fold."""
    plain = fits.by_method["uncalibrated"].profile
    uncascaded = replace(settings, cascade=None)
    costs = {}
    if settings.cascade:
        costs["cascade"] = _cost(runner, fits.chosen, fits.exact, fits.dev)
    if any(spec.read_once for spec in plain.scorers):
        costs["read_once"] = _of_reading_once(runner, uncascaded, plain, fits.dev)
    if any(spec.int8 for spec in plain.scorers):
        try:
            costs["int8"] = _of_eight_bits(runner, uncascaded, plain, fits)
        except SetscError as error:
            log.warning("8 bits could not be compared with full precision: %s", error)
    return costs


def _cost(runner: Runner, fast: Fitted, exact: Fitted, dev: Dev) -> ShortcutCost:
    return ShortcutCost(
        speed_up(runner, exact.profile, fast.profile, dev.texts),
        agreement(fast.held_out, exact.held_out),
        f1_change(dev.gold, fast.held_out, exact.held_out),
    )


def _of_reading_once(runner: Runner, settings: Settings, plain: Profile, dev: Dev) -> ShortcutCost:
    groups = seeded_sample(sorted(set(dev.gold.groups)), _READ_BOTH_WAYS, settings.seed)
    sample = dev.take([row for row, group in enumerate(dev.gold.groups) if group in groups])
    log.debug("Scoring %d dev documents exactly too, to compare.", len(sample.texts))
    zero_shot = replace(settings, few_shot=False)
    exactly = plain.with_specs(lambda spec: replace(spec, read_once=False))
    once = fit_methods(runner, zero_shot, plain, sample).by_method["pooled"]
    exact = fit_methods(runner, zero_shot, exactly, sample).by_method["pooled"]
    return replace(_cost(runner, once, exact, sample), sampled=len(sample.texts))


def _of_eight_bits(runner: Runner, settings: Settings, plain: Profile, fits: Fits) -> ShortcutCost:
    """The corpus is left out of both sides, so that 8 bits are the only difference."""
    method = fits.exact.profile.method
    in_full = plain.with_specs(without_eight_bits)
    full = fit_methods(runner, settings, in_full, fits.dev).by_method[method]
    small = fit_methods(runner, settings, plain, fits.dev).by_method[method]
    return _cost(runner, small, full, fits.dev)
