"""From labelled documents to a profile, and how far to trust it."""

from dataclasses import replace

from setsc.data.dataset import Dataset
from setsc.data.sampling import CorpusSample
from setsc.errors import UsageError
from setsc.fit.choosing import choose
from setsc.fit.comparing import changes_since, shared_labels, shortcut_costs
from setsc.fit.training import Trainer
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
) -> Calibrated:
    """Given an `earlier` profile, the result also says how each label has changed."""
    settings = runtime.settings
    if settings.within and not corpus:
        raise UsageError("--within needs the documents that are to be labelled. Add --corpus.")
    if earlier:
        shared_labels(earlier, plain)  # Refuse before anything is scored.
    found = choose(Trainer(runtime.runner, settings, plain.recipe, labelled, corpus), plain.recipe)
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
