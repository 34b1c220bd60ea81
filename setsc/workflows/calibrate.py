"""From labelled documents to a profile, and how far to trust it."""

from dataclasses import replace

import numpy as np

from setsc.engine import hints
from setsc.engine.cautions import warn_of_thin_evidence
from setsc.engine.comparing import changes_since, shared_labels
from setsc.engine.dev_sets import CorpusSample, dev_of
from setsc.engine.fitting import Fits, check_plan, fit_from_scratch
from setsc.engine.route import Task
from setsc.engine.shortcuts import shortcut_costs
from setsc.engine.within import best_route
from setsc.errors import UsageError
from setsc.evaluation.comparison import ShortcutCost
from setsc.evaluation.metrics import measure
from setsc.evaluation.results import Calibrated, RouteRating
from setsc.files.gold.labelled import Labelled
from setsc.profile import Profile
from setsc.runtime import Runtime


def calibrate(
    runtime: Runtime,
    plain: Profile,
    labelled: Labelled,
    corpus: CorpusSample | None = None,
    earlier: Profile | None = None,
) -> Calibrated:
    """Given an `earlier` profile, the result also says how each label has changed."""
    if not earlier:
        return _calibrated(runtime, plain, labelled, corpus)
    shared_labels(earlier, plain)  # Refuse before anything is scored.
    result = _calibrated(runtime, plain, labelled, corpus)
    return replace(result, changes=changes_since(runtime.runner, runtime.settings, earlier, result))


def _calibrated(
    runtime: Runtime, plain: Profile, labelled: Labelled, corpus: CorpusSample | None
) -> Calibrated:
    runner = runtime.runner
    settings = runtime.settings
    if not settings.within:
        fits = fit_from_scratch(runner, settings, plain, labelled, corpus)
        return _result(fits, routes=[], shortcuts=shortcut_costs(runner, settings, fits))
    if not corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus.")
    check_plan(settings, plain, len(labelled.documents))
    hints.advise(plain, corpus.texts)
    fits, routes = best_route(Task(runner, settings, dev_of(plain, labelled), corpus), plain)
    return _result(fits, routes, shortcuts={})


def _result(
    fits: Fits, routes: list[RouteRating], shortcuts: dict[str, ShortcutCost]
) -> Calibrated:
    warn_of_thin_evidence(fits)
    chosen = fits.chosen
    rows = np.flatnonzero(fits.dev.gold.typical)
    gold = fits.dev.gold.take(rows)
    costs = {name: cost.record() for name, cost in shortcuts.items()}
    names = chosen.profile.names
    return Calibrated(
        profile=replace(chosen.profile, shortcut_costs=costs),
        rows=fits.dev.labelled.take(rows),
        gold=gold,
        decisions=chosen.held_out.take(rows),
        methods={
            method: measure(gold, fit.held_out.take(rows)) for method, fit in fits.by_method.items()
        },
        taught=fits.dev.taught,
        fitted_on=len(fits.dev.texts),
        unsupported={names[column]: why for column, why in chosen.unsupported.items()},
        trials=fits.trials,
        routes=routes,
        shortcuts=shortcuts,
    )
