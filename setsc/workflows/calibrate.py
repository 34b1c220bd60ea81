"""From labelled documents to a profile, and how far to trust it."""

import math
from dataclasses import replace

from setsc.data.dataset import Dataset
from setsc.data.digests import short_digest
from setsc.data.sampling import CorpusSample
from setsc.fit.choosing import choose, refit
from setsc.fit.comparing import changes_since, shared_labels, shortcut_costs
from setsc.fit.start import on_this_machine
from setsc.fit.training import Trainer
from setsc.messages import UsageError
from setsc.profile import Profile
from setsc.report.metrics import measure
from setsc.report.ratings import Calibrated
from setsc.runtime import Runtime


def calibrate(
    runtime: Runtime,
    plain: Profile,
    labelled: Dataset,
    corpus: CorpusSample | None = None,
    earlier: Profile | None = None,
    keeps_route: bool = False,
) -> Calibrated:
    """Given an `earlier` profile, the result also says how each label has changed."""
    settings = runtime.settings
    if settings.within and not corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus.")
    if earlier:
        shared_labels(earlier, plain)  # Refuse before anything is scored.
    route = earlier and keeps_route and on_this_machine(earlier, settings, runtime.hardware).recipe
    trainer = Trainer(
        runtime.runner,
        settings,
        replace(plain.recipe, clean=(route or plain.recipe).clean),
        labelled,
        corpus,
    )
    found = refit(trainer, plain.recipe, route) if route else choose(trainer, plain.recipe)
    shortcuts = {} if settings.within else shortcut_costs(found)
    profile = found.chosen.profile
    costs = {name: cost.record() for name, cost in shortcuts.items()}
    dev = found.trainer.dev
    rows = dev.typical
    gold = replace(dev.take(rows), weights=None)
    result = Calibrated(
        profile=profile.with_record(shortcuts=costs),
        rows=gold,
        decisions=found.chosen.held_out.take(rows),
        methods={
            name: measure(gold, fit.held_out.take(rows)) for name, fit in found.by_method.items()
        },
        fitted_on=len(dev.targets),
        unsupported={profile.names[label]: why for label, why in profile.head.unsupported.items()},
        trials=found.trials,
        routes=found.routes,
        shortcuts=shortcuts,
    )
    if earlier:
        return replace(result, changes=changes_since(runtime.runner, settings, earlier, result))
    return result


def search_digest(runtime: Runtime, dev: Dataset, corpus: CorpusSample | None) -> str:
    """It changes with a flag, or as a size doubles. Only then may another search of routes pay."""
    sizes = dev.random.sum(), len(dev.labels), corpus.documents if corpus else 0
    steps = [round(math.log2(1 + size)) for size in sizes]
    asked = replace(runtime.settings, new_label=(), device=runtime.hardware.device, no_cache=False)
    return short_digest(repr([asked, steps]))
