"""From labelled documents to a profile, and how far to trust it."""

from dataclasses import replace

import numpy as np

from setsc.engine.choosing import choose
from setsc.engine.comparing import changes_since, shared_labels
from setsc.engine.dev_sets import CorpusSample
from setsc.engine.fitting import Study
from setsc.engine.shortcuts import shortcut_costs
from setsc.errors import UsageError
from setsc.evaluation.metrics import measure
from setsc.evaluation.results import Calibrated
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
    settings = runtime.settings
    if settings.within and not corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus.")
    if earlier:
        shared_labels(earlier, plain)  # Refuse before anything is scored.
    study = Study(runtime.runner, settings, plain.recipe, labelled, corpus)
    study, choice = choose(study, plain.recipe)
    shortcuts = {} if settings.within else shortcut_costs(study, choice)
    profile = choice.chosen.profile
    costs = {name: cost.record() for name, cost in shortcuts.items()}
    dev = study.dev
    rows = np.flatnonzero(dev.gold.typical)
    gold = dev.gold.take(rows).unweighted()
    result = Calibrated(
        profile=profile.with_record(shortcuts=costs),
        rows=dev.labelled.take(rows),
        gold=gold,
        decisions=choice.chosen.held_out.take(rows),
        methods={
            name: measure(gold, fit.held_out.take(rows)) for name, fit in choice.by_method.items()
        },
        fitted_on=len(dev.texts),
        unsupported={profile.names[label]: why for label, why in profile.rule.unsupported.items()},
        trials=choice.trials,
        routes=choice.routes,
        shortcuts=shortcuts,
    )
    if earlier:
        return replace(result, changes=changes_since(runtime.runner, settings, earlier, result))
    return result
