"""The profile that a run starts from: an uncalibrated one, or a saved one set to this machine."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from setsc.calibration.profile import Profile
from setsc.calibration.temperature import uncalibrated
from setsc.errors import UsageError
from setsc.files.atomic import write_text
from setsc.jobs.specs import ModelChoice, embedder_for, make_specs
from setsc.labels import Label
from setsc.models import hub
from setsc.models.devices import Hardware
from setsc.models.fingerprint import fingerprint
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import ScorerSpec

log = logging.getLogger(__name__)


def plain_profile(labels: Sequence[Label], choice: ModelChoice, hardware: Hardware) -> Profile:
    """No calibration: a label is given when σ(score) ≥ 0.5."""
    scorers = make_specs(choice, hardware)
    shortlist = choice.shortlist if (choice.shortlist or len(labels)) < len(labels) else None
    embedder = embedder_for(scorers, hardware) if shortlist else None
    return without_calibration(labels, scorers, embedder, shortlist)


def without_calibration(
    labels: Sequence[Label],
    scorers: Sequence[ScorerSpec],
    embedder: ScorerSpec | None = None,
    shortlist: int | None = None,
) -> Profile:
    return Profile(
        labels=tuple(labels),
        scorers=tuple(scorers),
        method="uncalibrated",
        thresholds=np.full(len(labels), 0.5),
        calibrator=uncalibrated(len(scorers)),
        embedder=embedder,
        shortlist=shortlist,
        calibrated=False,
    )


def save_profile(profile: Profile, path: Path) -> None:
    known = dict(profile.fingerprints)
    for spec in profile.specs:
        if (
            not spec.is_local
            and spec.revision not in known
            and (found := spec.checkpoint()).has_weights
        ):
            known[spec.revision] = fingerprint(found.folder)
    write_text(path, replace(profile, fingerprints=known).to_json())


def adopt(
    profile: Profile, labels: Sequence[Label] | None, choice: ModelChoice, hardware: Hardware
) -> Profile:
    """Refuse options that would void the calibration, and follow those that move the weights."""
    _refuse_conflicts(profile, labels, choice)
    moved = {spec: spec for spec in profile.specs}
    for name in (name for name in choice.models if name != "auto"):
        moved |= _same_weights(profile, name)
    moved = {old: _in_precision(new, choice, hardware) for old, new in moved.items()}
    return replace(
        profile,
        scorers=tuple(moved[spec] for spec in profile.scorers),
        embedder=profile.embedder and moved[profile.embedder],
    )


def _refuse_conflicts(
    profile: Profile, labels: Sequence[Label] | None, choice: ModelChoice
) -> None:
    conflicts = []
    if labels is not None:
        described = {label for label in labels if label.description != label.name}
        if {label.name for label in labels} != set(profile.names) or described - set(
            profile.labels
        ):
            conflicts.append("other labels")
    scorers = profile.scorers
    keys = {spec.key for spec in scorers}
    for prompt in map(load_prompt, choice.prompts):
        asked = [replace(spec, prompt=prompt) for spec in scorers]
        if not any(
            a.key in keys and a.wording == s.wording for a, s in zip(asked, scorers, strict=True)
        ):
            conflicts.append(f"another prompt than {prompt.name!r}")
    for option in ("max_tokens", "mode", "long"):
        if getattr(choice, option) not in (None, *(getattr(spec, option) for spec in scorers)):
            conflicts.append(f"another --{option.replace('_', '-')}")
    if (
        choice.shortlist
        and choice.shortlist < len(profile.labels)
        and choice.shortlist != profile.shortlist
    ):
        conflicts.append("another --shortlist")
    if conflicts:
        raise UsageError(
            f"The profile was calibrated with {' and '.join(conflicts)}. Leave that out, since "
            "the profile supplies it, or run `setsc calibrate` again with it."
        )


def _same_weights(profile: Profile, name: str) -> dict[ScorerSpec, ScorerSpec]:
    if named := [spec for spec in profile.specs if spec.model == hub.full_name(name)]:
        return {spec: spec for spec in named}  # At the profile's revision, not the latest.
    found = hub.find(name)
    hub.fetch_weights(found)
    content = found.revision if found.is_local else fingerprint(found.folder)
    same = [s for s in profile.specs if profile.fingerprints.get(s.revision, s.revision) == content]
    if not same:
        raise UsageError(
            f"{name} does not hold the weights that the profile was calibrated with "
            f"({profile.scorers[0].model}). Leave out --model, or calibrate again with it."
        )
    return {spec: replace(spec, model=found.name, revision=found.revision) for spec in same}


def _in_precision(spec: ScorerSpec, choice: ModelChoice, hardware: Hardware) -> ScorerSpec:
    dtype = spec.dtype if choice.dtype == "auto" else choice.dtype
    if choice.dtype == "auto" and hardware.is_cpu and dtype != "float32":
        dtype = hardware.dtype  # Half precision that a CPU has to emulate is ten times slower.
    changed = replace(spec, dtype=dtype, int8=spec.int8 or choice.int8)
    if changed != spec:
        log.warning(
            "The profile was calibrated in %s and this run uses %s, so probabilities may differ "
            "slightly.",
            spec.precision,
            changed.precision,
        )
    return changed
