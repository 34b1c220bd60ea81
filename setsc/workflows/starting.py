"""The profile that a run starts from: an uncalibrated one, or a saved one set to this machine."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from setsc.errors import UsageError
from setsc.files.atomic import write_text
from setsc.labels import Label, tidy
from setsc.models import hub
from setsc.models.devices import Hardware
from setsc.models.fingerprint import fingerprint
from setsc.profile import Profile, plain
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings
from setsc.workflows.choosing import embedder_for, in_eight_bits, make_specs

log = logging.getLogger(__name__)


def plain_profile(labels: Sequence[Label], settings: Settings, hardware: Hardware) -> Profile:
    scorers, otherwise = make_specs(settings, hardware), _otherwise(settings)
    labels = without_otherwise(labels, otherwise)
    shortlist = settings.shortlist if (settings.shortlist or len(labels)) < len(labels) else None
    embedder = embedder_for(scorers, settings, hardware) if shortlist else None
    return plain(labels, scorers, embedder, shortlist, settings.clean, otherwise)


def without_otherwise(labels: Sequence[Label], otherwise: str | None) -> tuple[Label, ...]:
    """A list may include the name for no label, which is never scored."""
    named = [label for label in labels if label.name.casefold() == tidy(otherwise or "").casefold()]
    if len(named) == len(labels):
        raise UsageError("Give a label besides the one for --otherwise.")
    if any(its.one_of or its.name in {label.parent for label in labels} for its in named):
        raise UsageError(
            f"--otherwise {otherwise!r} is never scored, so it can be no parent or member of a "
            "one_of group. Take it out, and make the group at_most_one_of."
        )
    return tuple(label for label in labels if label not in named)


def _otherwise(settings: Settings) -> str | None:
    return settings.otherwise and tidy(settings.otherwise)


def save_profile(profile: Profile, path: Path) -> None:
    from setsc.profile.format import to_json

    known = dict(profile.fingerprints)
    for spec in profile.specs:
        if (
            not spec.is_local
            and spec.revision not in known
            and (found := spec.checkpoint()).has_weights
        ):
            known[spec.revision] = fingerprint(found.folder)
    write_text(path, to_json(replace(profile, fingerprints=known)))


def adopt(
    profile: Profile, labels: Sequence[Label] | None, settings: Settings, hardware: Hardware
) -> Profile:
    """Refuse options that would void the calibration, and follow those that move the weights."""
    otherwise = _otherwise(settings) or profile.otherwise
    if without_otherwise(profile.labels, otherwise) != profile.labels:
        raise UsageError(
            f"The profile scores {otherwise!r} as a label. Calibrate with --otherwise."
        )
    _refuse_conflicts(profile, labels and without_otherwise(labels, otherwise), settings)
    moved = {spec: spec for spec in profile.specs}
    for name in (name for name in settings.model if name != "auto"):
        moved |= _same_weights(profile, name)
    moved = {old: _in_precision(new, settings, hardware) for old, new in moved.items()}
    return replace(
        profile,
        scorers=tuple(moved[spec] for spec in profile.scorers),
        embedder=profile.embedder and moved[profile.embedder],
        otherwise=otherwise,
    )


def _refuse_conflicts(profile: Profile, labels: Sequence[Label] | None, settings: Settings) -> None:
    conflicts = []
    if labels is not None:
        ours = {label.name: replace(label, was=()) for label in profile.labels}
        # A bare name stands for the profile's label, whatever that says of it.
        described = {replace(x, was=()) for x in labels} - {Label(x.name, x.name) for x in labels}
        if {label.name for label in labels} != ours.keys() or described - set(ours.values()):
            conflicts.append("other labels")
    scorers = profile.scorers
    keys = {spec.key for spec in scorers}
    for prompt in map(load_prompt, settings.prompt):
        asked = [replace(spec, prompt=prompt) for spec in scorers]
        if not any(
            a.key in keys and a.wording == s.wording for a, s in zip(asked, scorers, strict=True)
        ):
            conflicts.append(f"another prompt than {prompt.name!r}")
    for option in ("max_tokens", "mode", "long"):
        if getattr(settings, option) not in (None, *(getattr(spec, option) for spec in scorers)):
            conflicts.append(f"another --{option.replace('_', '-')}")
    if (
        settings.shortlist
        and settings.shortlist < len(profile.labels)
        and settings.shortlist != profile.shortlist
    ):
        conflicts.append("another --shortlist")
    if settings.read_once and not all(spec.shares_document for spec in scorers):
        conflicts.append("no --read-once")
    if settings.clean and not profile.clean:
        conflicts.append("no --clean")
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


def _in_precision(spec: ScorerSpec, settings: Settings, hardware: Hardware) -> ScorerSpec:
    dtype = spec.dtype if settings.dtype == "auto" else settings.dtype
    if settings.dtype == "auto" and hardware.is_cpu and dtype != "float32":
        dtype = hardware.dtype  # Half precision that a CPU has to emulate is ten times slower.
    elif settings.dtype == "auto" and dtype == "bfloat16" and not hardware.native_bfloat16:
        dtype = hardware.dtype
    changed = replace(spec, dtype=dtype)
    if settings.int8 and not spec.int8:
        changed = in_eight_bits(changed, hardware)
    if changed != spec:
        log.warning(
            "The profile was calibrated in %s and this run uses %s, so probabilities may differ "
            "slightly.",
            spec.precision,
            changed.precision,
        )
    return changed
