"""What a shortcut gains in speed and costs in accuracy, measured on the user's own documents."""

import logging
from dataclasses import replace
from typing import Any

from setsc.errors import SetscError
from setsc.evaluation.metrics import agreement, f1_change
from setsc.jobs.runner import Runner
from setsc.pipeline.dev_sets import Dev
from setsc.pipeline.fitting import Calibration, calibrate
from setsc.routes.cost import speed_up
from setsc.sampling import seeded_sample
from setsc.settings import Settings

log = logging.getLogger(__name__)

_READ_BOTH_WAYS = 50  # Exact scores of all of dev would take what --read-once is meant to save.


def with_shortcut_reports(
    runner: Runner, settings: Settings, calibration: Calibration
) -> Calibration:
    """With a report on each shortcut that the chosen profile takes. F1 is out of fold."""
    dev = calibration.dev
    method = calibration.exact
    reports = dict(calibration.profile.shortcuts)
    plain = calibration.profiles["uncalibrated"]
    whole = replace(settings, cascade=None)

    def report(fast: Calibration, name: str, slow: Calibration, exact: str) -> dict[str, float]:
        ours = fast.rated[name]
        theirs = slow.rated[exact]
        rows = fast.dev.gold.typical
        return (
            {"speed_up": speed_up(runner, slow.profiles[exact], fast.profiles[name], dev.texts)}
            | agreement(ours.probabilities, ours.predicted, theirs.probabilities, theirs.predicted)
            | f1_change(fast.dev.gold.take(rows), ours.predicted[rows], theirs.predicted[rows])
        )

    def variant(its: Settings, rows: Dev, **changes: Any) -> Calibration:
        scorers = tuple(replace(spec, **changes) for spec in plain.scorers)
        return calibrate(runner, its, replace(plain, scorers=scorers), rows)

    if settings.cascade:
        reports["cascade"] = reports["cascade"] | report(
            calibration, "cascade", calibration, method
        )
    if any(spec.read_once for spec in plain.scorers):
        groups = seeded_sample(sorted(set(dev.gold.groups)), _READ_BOTH_WAYS, settings.seed)
        rows = [row for row, group in enumerate(dev.gold.groups) if group in groups]
        log.info("Scoring %d dev documents exactly too, to compare.", len(rows))
        zero_shot = replace(whole, few_shot=False)
        sample = dev.take(rows)
        once = variant(zero_shot, sample)
        exact = variant(zero_shot, sample, read_once=False)
        reports["read_once"] = {"sampled": len(rows)} | report(once, "pooled", exact, "pooled")
    if any(spec.int8 for spec in plain.scorers):
        try:
            full = variant(whole, dev, int8=False, int8_arithmetic=False)
            # The corpus is left out of both sides, so that 8 bits are the only difference.
            reports["int8"] = report(variant(whole, dev), method, full, method)
        except SetscError as error:
            log.warning("8 bits could not be compared with full precision: %s", error)
    return calibration.with_profile(shortcuts=reports)
