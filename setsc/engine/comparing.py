"""An earlier profile against a new one, on the rows by which the new one was rated."""

import logging
from dataclasses import replace

import numpy as np

from setsc.calibration.goal import Decision
from setsc.engine.adopting import adopt
from setsc.engine.endpoints import identified
from setsc.engine.fitting import fit
from setsc.engine.observing import as_read, observe, scoring_task
from setsc.engine.predicting import predict
from setsc.engine.readings import Readings
from setsc.errors import UsageError
from setsc.evaluation.comparison import LabelChange, label_changes
from setsc.evaluation.results import Rating
from setsc.jobs.digests import text_digest
from setsc.jobs.runner import Runner
from setsc.labels import LabelNames
from setsc.profile import Profile
from setsc.settings import Settings
from setsc.wording import some

log = logging.getLogger(__name__)


def shared_labels(old: Profile, new: Profile) -> dict[int, int]:
    """For each new label that the old profile has, under any of its names, its place there."""
    names = LabelNames(new.labels)
    places = {names.find(name): place for place, name in enumerate(old.names)}
    shared = {now: then for now, then in places.items() if now is not None}
    if not shared:
        raise UsageError("The profile for --compare has none of these labels. Give it another.")
    return dict(sorted(shared.items()))


def changes_since(
    runner: Runner, settings: Settings, old: Profile, new: Rating
) -> dict[str, LabelChange]:
    shared = shared_labels(old, new.profile)
    now = list(shared)
    if edited := old.outdated_verdicts(Decision()):
        log.warning(
            "The earlier profile is compared at the thresholds of its fit for: %s.", some(edited)
        )
    before = _unseen_decisions(runner, settings, old, new, shared)[:, list(shared.values())]
    gold = replace(new.gold, targets=new.gold.targets[:, now])
    changes = label_changes(gold, before, new.decisions.chosen[:, now], settings.seed)
    return {new.profile.names[label]: change for label, change in zip(now, changes, strict=True)}


def _unseen_decisions(
    runner: Runner, settings: Settings, old: Profile, new: Rating, shared: dict[int, int]
) -> np.ndarray:
    """What the old profile says of each row, by a fit that had not learned that row."""
    texts = new.rows.texts
    learned = set(old.record.dev_digests)
    chosen = np.zeros((len(texts), len(old.labels)), bool)
    fresh = []
    has_unrecorded = False
    for row, digest in enumerate(map(text_digest, texts)):
        if digest in old.record.held_out:
            chosen[row, list(old.record.held_out[digest])] = True
        elif digest in learned:
            has_unrecorded = True
        else:
            fresh.append(row)
    if not fresh and not has_unrecorded:
        return chosen
    endpoint = settings.endpoint if old.recipe.is_remote else None
    old = identified(
        adopt(old, None, Settings(dtype=settings.dtype, endpoint=endpoint), runner.host.hardware)
    )
    if has_unrecorded:
        return _refitted(runner, settings, old, new, shared)
    old = replace(old, fit=replace(old.rule, thresholds=old.rated_thresholds))
    with scoring_task(runner, old.recipe, "Scoring dev as before", len(fresh)):
        chosen[fresh] = predict(runner, old, [texts[row] for row in fresh]).chosen
    return chosen


def _refitted(
    runner: Runner, settings: Settings, old: Profile, new: Rating, shared: dict[int, int]
) -> np.ndarray:
    log.warning(
        "The earlier profile learned these rows and kept no record of holding them out. So its "
        "model, prompt and method are fitted again on them, out of fold, to stand in for it."
    )
    targets = np.full((len(new.rows.documents), len(old.labels)), np.nan)
    targets[:, list(shared.values())] = new.rows.targets[:, list(shared)]
    recipe = old.recipe
    readings = Readings(runner, as_read(recipe, new.rows.texts))
    with scoring_task(runner, recipe, "Scoring dev as before", len(targets)):
        evidence = observe(readings, recipe).evidence
    gold = replace(new.gold, targets=targets)
    return fit(
        recipe, evidence, gold, old.record.goal or settings.goal, settings.seed
    ).held_out.chosen
