"""From labelled documents to a profile, set against an earlier one and against exact scoring."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.digests import short_digest, text_digest
from setsc.data.labels import LabelNames
from setsc.data.sampling import CorpusSample, seeded_sample
from setsc.fit.choosing import Selection, choose, refit
from setsc.fit.observing import Observer, observe, scoring_task
from setsc.fit.runtime import Runtime, on_this_machine
from setsc.fit.specs import without_eight_bits
from setsc.fit.timing import speed_up
from setsc.fit.training import Trainer
from setsc.heads.decisions import Decision
from setsc.heads.head import cross_validate, out_of_fold
from setsc.messages import SetscError, UsageError, log, some
from setsc.profile import Profile, Recipe
from setsc.report.metrics import LabelChange, ShortcutCost, label_changes, measure
from setsc.report.ratings import Calibrated, Rating

_READ_BOTH_WAYS = 50  # Exact scores of all of dev would take what --read-once is meant to save.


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
    route = earlier and keeps_route and on_this_machine(earlier, runtime).recipe
    reading = replace(plain.recipe, clean=(route or plain.recipe).clean)
    trainer = Trainer(runtime, reading, labelled, corpus)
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
        return replace(result, changes=changes_since(runtime, earlier, result))
    return result


def search_digest(runtime: Runtime, dev: Dataset, corpus: CorpusSample | None) -> str:
    """It changes with a flag, or as a size doubles. Only then may another search of routes pay."""
    sizes = dev.random.sum(), len(dev.labels), corpus.documents if corpus else 0
    steps = [round(math.log2(1 + size)) for size in sizes]
    asked = replace(runtime.settings, new_label=(), device=runtime.hardware.device, no_cache=False)
    return short_digest(repr([asked, steps]))


def shared_labels(old: Profile, new: Profile) -> dict[int, int]:
    """For each new label that the old profile has, under any of its names, its place there."""
    names = LabelNames(new.labels)
    places = {names.find(name): place for place, name in enumerate(old.names)}
    shared = {now: then for now, then in places.items() if now is not None}
    if not shared:
        raise UsageError("The profile for --compare has none of these labels. Give it another.")
    return dict(sorted(shared.items()))


def changes_since(runtime: Runtime, old: Profile, new: Rating) -> dict[str, LabelChange]:
    shared = shared_labels(old, new.profile)
    now = list(shared)
    if edited := old.outdated_verdicts(Decision()):
        log.warning(
            f"The earlier profile is compared at the thresholds of its fit for: {some(edited)}."
        )
    rows, before = _unseen_decisions(runtime, old, new.rows.texts)
    if not rows.any():
        raise UsageError(
            "The profile for --compare learned these rows, and kept no record of holding them out. "
            "Leave out --compare, or give both profiles other rows with `setsc eval`."
        )
    gold = replace(new.rows, targets=new.rows.targets[:, now]).take(rows)
    both = before[rows][:, list(shared.values())], new.decisions.chosen[rows][:, now]
    changes = label_changes(gold, *both, runtime.settings.seed)
    return {new.profile.names[label]: change for label, change in zip(now, changes, strict=True)}


def _unseen_decisions(
    runtime: Runtime, old: Profile, texts: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of which the old profile can speak by a fit that had not learned them, and what."""
    digests = list(map(text_digest, texts))
    chosen = np.zeros((len(texts), len(old.labels)), bool)
    for row, own in enumerate(digests):
        chosen[row, list(old.record.held_out.get(own, ()))] = True
    is_fresh = ~np.isin(digests, old.record.dev_digests)
    if is_fresh.any():
        old = on_this_machine(old, runtime)
        old = replace(old, head=replace(old.head, thresholds=old.rated_thresholds))
        fresh = list(compress(texts, is_fresh))
        chosen[is_fresh] = runtime.predict(old, fresh, "Scoring dev as before").chosen
    return is_fresh | np.isin(digests, list(old.record.held_out)), chosen


def shortcut_costs(found: Selection) -> dict[str, ShortcutCost]:
    """For each shortcut that the chosen profile takes. F1 is out of fold."""
    trainer = found.trainer
    recipe = found.recipe
    costs = {}
    if recipe.cascade:
        costs["cascade"] = _cost(trainer, recipe, replace(recipe, cascade=None))
    if any(spec.read_once for spec in recipe.scorers):
        costs["read_once"] = _of_reading_once(trainer, recipe.pooled())
    if any(spec.precision.has_eight_bits for spec in recipe.scorers):
        name = "int8" if any(spec.int8 for spec in recipe.scorers) else "float8"
        small = recipe.simpler_methods()[found.chosen.profile.recipe.method]
        widened = partial(without_eight_bits, hardware=trainer.runtime.hardware)
        try:
            costs[name] = _cost(trainer, small, small.with_specs(widened))
        except SetscError as error:
            log.warning(f"8 bits could not be compared with full precision: {error}")
    return costs


def _cost(trainer: Trainer, shortcut: Recipe, exact: Recipe) -> ShortcutCost:
    fast, slow = trainer.fit(shortcut), trainer.fit(exact)
    faster = speed_up(trainer.runner, slow.profile, fast.profile, trainer.observer.texts)
    return ShortcutCost.of(faster, trainer.dev, fast.held_out, slow.held_out)


def _of_reading_once(trainer: Trainer, once: Recipe) -> ShortcutCost:
    settings = trainer.settings
    groups = trainer.dev.groups
    rows = np.isin(groups, seeded_sample(sorted(set(groups)), _READ_BOTH_WAYS, settings.seed))
    sample = trainer.dev.take(rows)
    texts = list(compress(trainer.observer.texts, rows))
    log.debug(f"Scoring {len(texts)} dev documents exactly too, to compare.")
    exact = once.with_specs(lambda spec: replace(spec, read_once=False))
    with scoring_task(trainer.runner, exact, "Scoring dev exactly", len(texts)):
        exactly = observe(Observer(trainer.runner, texts), exact).evidence
    fast, slow = (
        out_of_fold(cross_validate(once.head(settings.goal), evidence, sample, settings.seed))
        for evidence in (trainer.evidence(once).take(rows), exactly)
    )
    faster = speed_up(trainer.runner, Profile.of(exact), Profile.of(once), texts)
    return replace(ShortcutCost.of(faster, sample, fast, slow), sampled=len(texts))
