"""What a shortcut gains in speed and costs in accuracy, measured on the user's own documents."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.calibration.counts import micro_macro
from setsc.calibration.profile import Profile
from setsc.calibration.selection import Rated
from setsc.errors import SetscError
from setsc.evaluation.metrics import agreement
from setsc.jobs.planning import tokens_a_second, workload
from setsc.jobs.runner import Runner
from setsc.scoring.spec import ScorerSpec
from setsc.workflows.calibrating import Calibration, Recipe, calibrate
from setsc.workflows.predicting import first_look, predict

log = logging.getLogger(__name__)


def speed_up(runner: Runner, exact: Profile, shortcut: Profile, texts: Sequence[str]) -> float:
    """Tokens are counted over all the texts; each model's rate is timed on a few of them."""
    rates: dict[ScorerSpec, float] = {}

    def seconds(profile: Profile) -> float:
        wanted = first_look(runner, profile, texts)[1]
        evidence = predict(runner, profile, texts).evidence
        started = time.perf_counter()
        profile.calibrator.probabilities(evidence)
        total = time.perf_counter() - started
        for spec in profile.specs:
            if spec not in rates:
                rates[spec] = tokens_a_second(runner, spec, texts, profile.phrases)
            pairs = None if spec == profile.embedder else wanted
            total += (
                workload(runner.framer(spec), texts, profile.phrases, pairs).tokens / rates[spec]
            )
        return total

    return seconds(exact) / seconds(shortcut)


def f1_change(gold: np.ndarray, predicted: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    micro, macro = np.subtract(micro_macro(gold, predicted), micro_macro(gold, exact))
    return {"micro_f1_change": float(micro), "macro_f1_change": float(macro)}


def with_shortcut_reports(runner: Runner, calibration: Calibration, recipe: Recipe) -> Profile:
    """The chosen profile, with a report on each shortcut that it takes. F1 is out of fold."""
    texts, gold, reports = calibration.texts, calibration.gold, {}

    def report(ours: Profile, fast: Rated, exact: Profile, slow: Rated) -> dict[str, float]:
        return (
            {"speed_up": speed_up(runner, exact, ours, texts)}
            | agreement(fast.probabilities, fast.predicted, slow.probabilities, slow.predicted)
            | f1_change(gold, fast.predicted, slow.predicted)
        )

    method = calibration.exact
    whole = calibration.profiles[method], calibration.rated[method]
    if recipe.cascade:
        staged = calibration.profile, calibration.rated["cascade"]
        reports["cascade"] = {"share": recipe.cascade} | report(*staged, *whole)
    if any(spec.int8 for spec in calibration.profile.scorers):
        plain = calibration.profiles["uncalibrated"]
        full = replace(plain, scorers=tuple(replace(spec, int8=False) for spec in plain.scorers))
        try:
            other = calibrate(
                runner, full, texts, gold, replace(recipe, cascade=None, keep_prompts=True)
            )
            reports["int8"] = report(*whole, other.profiles[method], other.rated[method])
        except SetscError as error:
            log.warning("8-bit weights could not be compared with the full ones: %s", error)
    return replace(calibration.profile, shortcuts=reports)
