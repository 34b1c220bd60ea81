"""The profile that a run starts from: an uncalibrated one, or a saved one set to this machine."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from setsc.data.labels import Label, catch_all, is_otherwise, places_of_new, tidy, without_otherwise
from setsc.data.write.guard import write_text
from setsc.fit.specs import (
    check_precision,
    embedder_for,
    in_eight_bits,
    make_specs,
    refuse_idle_float8,
)
from setsc.messages import UsageError, log
from setsc.models import hub
from setsc.models.checkpoint import fingerprint
from setsc.models.devices import Dtype, Hardware
from setsc.profile import Profile, Recipe
from setsc.scoring.endpoint import Endpoint, identified
from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings


def plain_recipe(
    labels: Sequence[Label], settings: Settings, hardware: Hardware, texts: Sequence[str] = ()
) -> Recipe:
    """The `texts` and the labels show which languages the default model needs."""
    scorers = make_specs(settings, hardware, texts, [label.description for label in labels])
    otherwise = _otherwise(settings)
    if not otherwise and (otherwise := catch_all(labels)):
        log.info("%r goes to the documents that get no other label.", otherwise)
    labels = without_otherwise(labels, otherwise)
    new = tuple(labels[place].name for place in places_of_new(labels, settings.new_label))
    recipe = Recipe(
        labels, scorers, clean=settings.clean is not False, otherwise=otherwise, new_labels=new
    )
    if size := _shortlist(settings, labels):
        embedder = embedder_for(scorers, settings, hardware, texts)
        return replace(recipe, embedder=embedder, shortlist=size)
    return recipe


def _otherwise(settings: Settings) -> str | None:
    return settings.otherwise and tidy(settings.otherwise)


def _shortlist(settings: Settings, labels: Sequence[Label]) -> int | None:
    """One that has room for every label is no shortlist."""
    leaves_some_out = settings.shortlist and settings.shortlist < len(labels)
    return settings.shortlist if leaves_some_out else None


def save_profile(profile: Profile, path: Path) -> None:
    from setsc.profile.format import profile_json

    known = dict(profile.record.fingerprints)
    for spec in profile.recipe.specs:
        if spec.revision not in known and (found := spec.backend().fingerprint()):
            known[spec.revision] = found
    write_text(path, profile_json(profile.with_record(fingerprints=known)))


def for_this_run(
    profile: Profile, labels: Sequence[Label] | None, settings: Settings, hardware: Hardware
) -> Profile:
    """Refuse options that would void the calibration, and follow those that move the weights."""
    recipe = profile.recipe
    otherwise = _otherwise(settings) or recipe.otherwise
    is_new = otherwise != recipe.otherwise
    if is_new and any(is_otherwise(name, otherwise) for name in recipe.names):
        raise UsageError(
            f"The profile scores {otherwise!r} as a label. Calibrate with --otherwise."
        )
    if labels and _are_other_labels(labels, recipe.labels, otherwise):
        raise _conflict(["other labels"])
    _refuse_conflicts(recipe, settings)
    check_precision(settings, hardware)
    refuse_idle_float8(recipe.scorers, settings)
    moved: dict[ScorerSpec, ScorerSpec] = {}
    for name in settings.model:
        if name != "auto":
            moved |= _same_weights(profile, name)

    def placed(spec: ScorerSpec) -> ScorerSpec:
        if isinstance(spec, Endpoint):
            return replace(spec, url=settings.endpoint)
        if spec.is_lookup:
            return spec
        return _in_precision(moved.get(spec, spec), settings, hardware)

    return replace(profile, recipe=replace(recipe.with_specs(placed), otherwise=otherwise))


def on_this_machine(profile: Profile, settings: Settings, hardware: Hardware) -> Profile:
    """For a profile other than the one that the settings describe."""
    endpoint = settings.endpoint if profile.recipe.is_remote else None
    folders = [hub.find(name) for name in settings.model if Path(name).is_dir()]
    moved = {each.revision: each.name for each in folders}
    profile = profile.with_specs(lambda s: replace(s, model=moved.get(s.revision, s.model)))
    here = Settings(dtype=settings.dtype, endpoint=endpoint)
    return for_this_run(profile, None, here, hardware).with_specs(identified)


def _are_other_labels(given: Sequence[Label], ours: Sequence[Label], otherwise: str | None) -> bool:
    """A bare name stands for the profile's label, whatever the profile says of it."""
    given = without_otherwise(given, otherwise)
    by_name = {label.name: label for label in without_otherwise(ours, otherwise)}
    if {label.name for label in given} != by_name.keys():
        return True
    for label in given:
        bare = Label(label.name, label.name)
        if replace(label, was=()) not in (bare, replace(by_name[label.name], was=())):
            return True
    return False


def _conflict(conflicts: Sequence[str]) -> UsageError:
    return UsageError(
        f"The profile was calibrated with {' and '.join(conflicts)}. Leave that out, since "
        "the profile supplies it, or run `setsc calibrate` again with it."
    )


def _refuse_conflicts(recipe: Recipe, settings: Settings) -> None:
    conflicts = []
    scorers = recipe.scorers
    for prompt in map(load_prompt, settings.prompt):
        if not any(_is_asked_with(spec, prompt) for spec in scorers):
            conflicts.append(f"another prompt than {prompt.name!r}")
    for option in ("max_tokens", "mode", "long"):
        if getattr(settings, option) not in (None, *(getattr(spec, option) for spec in scorers)):
            conflicts.append(f"another --{option.replace('_', '-')}")
    if _shortlist(settings, recipe.labels) not in (None, recipe.shortlist):
        conflicts.append("another --shortlist")
    if settings.read_once and not all(spec.shares_document for spec in scorers):
        conflicts.append("no --read-once")
    if settings.endpoint and not recipe.is_remote:
        conflicts.append("no --endpoint")
    if settings.clean not in (None, recipe.clean):
        conflicts.append("no --clean" if settings.clean else "no --no-clean")
    if conflicts:
        raise _conflict(conflicts)


def _is_asked_with(spec: ScorerSpec, prompt: Prompt) -> bool:
    other = spec.asked_with(
        replace(prompt, chat=spec.prompt.chat) if prompt.chat is None else prompt
    )
    return other.key == spec.key and other.wording == spec.wording


def _same_weights(profile: Profile, name: str) -> dict[ScorerSpec, ScorerSpec]:
    recipe = profile.recipe
    known = profile.record.fingerprints
    if named := [spec for spec in recipe.specs if spec.model in (name, hub.full_name(name))]:
        return {spec: spec for spec in named}  # At the profile's revision, not the latest.
    if recipe.is_remote or recipe.is_lookup:
        raise _conflict([f"--model {recipe.scorers[0].model}"])
    found = hub.find(name)
    hub.fetch_weights(found)
    content = found.revision if found.is_local else fingerprint(found.folder)
    same = [s for s in recipe.specs if known.get(s.revision, s.revision) == content]
    if not same:
        raise UsageError(
            f"{name} does not hold the weights that the profile was calibrated with "
            f"({recipe.scorers[0].model}). Leave out --model, or calibrate again with it."
        )
    return {spec: replace(spec, model=found.name, revision=found.revision) for spec in same}


def _in_precision(spec: ScorerSpec, settings: Settings, hardware: Hardware) -> ScorerSpec:
    changed = replace(spec, dtype=_dtype_here(spec, settings, hardware))
    if changed.dtype == "float8":
        changed = replace(changed, int8=False)
    elif settings.int8 and not spec.int8:
        changed = in_eight_bits(changed, hardware)
    if changed != spec:
        log.warning(
            "The profile was calibrated in %s and this run uses %s, so probabilities %s.",
            spec.precision,
            changed.precision,
            "will differ" if "float8" in (spec.dtype, changed.dtype) else "may differ slightly",
        )
    return changed


def _dtype_here(spec: ScorerSpec, settings: Settings, hardware: Hardware) -> Dtype:
    if settings.dtype != "auto" and (settings.dtype != "float8" or spec.bears_float8):
        return settings.dtype
    if hardware.is_cpu and spec.dtype in ("float16", "bfloat16"):
        return hardware.dtype  # Half precision that a CPU has to emulate is ten times slower.
    if spec.dtype == "bfloat16" and not hardware.native_bfloat16:
        return hardware.dtype
    return spec.dtype
