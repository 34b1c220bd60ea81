"""What a run starts from: its settings, hardware, cache and runner, and its profile.

A command holds a runtime for one run, a `Classifier` for its life, and a server for weeks.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from setsc.data.labels import Label, catch_all, is_otherwise, places_of, tidy, without_otherwise
from setsc.data.predictions import Predictions
from setsc.data.write.guard import write_file
from setsc.fit import observing, specs
from setsc.fit.hints import spread_sample
from setsc.fit.observing import scoring_task
from setsc.messages import UsageError, explained, log
from setsc.models import hub
from setsc.models.devices import Dtype, Hardware, plain_cpu
from setsc.models.hub import fingerprint
from setsc.profile import Profile, Recipe
from setsc.profile.format import profile_json
from setsc.scoring.cache import ScoreCache, default_path
from setsc.scoring.endpoint import Endpoint, identified
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Progress
from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.runner import Runner
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings


class Runtime:
    def __init__(
        self, settings: Settings, progress: Progress | None = None, cache: ScoreCache | None = None
    ) -> None:
        self.settings = settings
        cache = cache or ScoreCache(None if settings.no_cache else default_path())
        host = Host(settings.device, settings.batch_tokens)
        if settings.workers or settings.scheduler:
            remedy = 'In the setsc checkout, run: pip install ".[cluster]"'
            with explained("--workers and --scheduler need Dask", remedy, ImportError):
                from setsc.scoring.cluster import ClusterHost
            host = ClusterHost(settings.workers, settings.scheduler, host.device, host.batch_tokens)
        self.runner = Runner(cache, host, progress)
        self.progress = self.runner.progress
        self._sample: Sequence[str] = ()
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()

    @property
    def hardware(self) -> Hardware:
        return self.runner.host.hardware

    def hardware_for(self, profile: Profile | None) -> Hardware:
        """Finding a GPU imports torch, and a static student has no use for either."""
        return plain_cpu() if profile and profile.recipe.is_lookup else self.hardware

    @contextmanager
    def job(self) -> Iterator[Self]:
        """One piece of work for a runtime that outlives it. Threads take turns.

        Between jobs no database is open, so the process may fork, and a temporary cache is gone.
        """
        with self._turn:
            try:
                yield self
            finally:
                self.runner.cache.close()

    def check(self, saved: Profile | None) -> None:
        """Find the mistakes that need not wait for torch to start, and a missing GPU."""
        if not saved and not self.settings.endpoint:
            for name in self.settings.model:
                if name != "auto":
                    hub.find(name)
        if self.settings.device not in ("auto", "cpu"):
            self.hardware_for(saved)

    def start(
        self,
        labels: Sequence[Label] | None,
        saved: Profile | None = None,
        is_dry: bool = False,
        texts: Sequence[str] = (),
    ) -> Profile:
        """The saved profile, set to this machine, or else an uncalibrated one.

        A server is asked which model it has, unless the run `is_dry`. The first `texts` that
        are given choose the default model's languages for the runtime's life.
        """
        hardware = self.hardware_for(saved)
        if fault := hardware.gpu_fault:
            log.warning(f"The GPU is not used. {fault}")
        if saved:
            profile = for_this_run(saved, labels, self.settings, hardware)
        elif labels:
            self._sample = self._sample or spread_sample(texts)
            profile = Profile.of(plain_recipe(labels, self.settings, hardware, self._sample))
        else:
            raise UsageError("Give the Classifier its labels, or call fit first.")
        profile.recipe.constraints.check(self.settings.decision)
        return profile if is_dry else profile.with_specs(identified)

    @property
    def helpers(self) -> specs.Helpers:
        return specs.Helpers(self.settings, self.hardware)

    def predict(
        self, profile: Profile, texts: Sequence[str], title: str = "Labelling"
    ) -> Predictions:
        profile.recipe.constraints.check(self.settings.decision)
        with scoring_task(self.runner, profile.recipe, title, len(texts)):
            return observing.predict(self.runner, profile, texts, self.settings.decision)


def plain_recipe(
    labels: Sequence[Label], settings: Settings, hardware: Hardware, texts: Sequence[str] = ()
) -> Recipe:
    """The `texts` and the labels show which languages the default model needs."""
    scorers = specs.make_specs(settings, hardware, texts, [label.description for label in labels])
    otherwise = _otherwise(settings)
    if not otherwise and (otherwise := catch_all(labels)):
        log.info(f"{otherwise!r} goes to the documents that get no other label.")
    labels = without_otherwise(labels, otherwise)
    new = tuple(labels[place].name for place in places_of(labels, settings.new_label))
    clean = settings.clean is not False
    recipe = Recipe(labels, scorers, clean=clean, otherwise=otherwise, new_labels=new)
    if size := _shortlist(settings, labels):
        embedder = specs.Helpers(settings, hardware).embedder_for(recipe, texts)
        return replace(recipe, embedder=embedder, shortlist=size)
    return recipe


def _otherwise(settings: Settings) -> str | None:
    return settings.otherwise and tidy(settings.otherwise)


def _shortlist(settings: Settings, labels: Sequence[Label]) -> int | None:
    """One that has room for every label is no shortlist."""
    leaves_some_out = settings.shortlist and settings.shortlist < len(labels)
    return settings.shortlist if leaves_some_out else None


def save_profile(profile: Profile, path: Path) -> None:
    known = dict(profile.record.fingerprints)
    for spec in profile.recipe.specs:
        if spec.revision not in known and (found := spec.backend().fingerprint()):
            known[spec.revision] = found
    write_file(path, profile_json(profile.with_record(fingerprints=known)))


def for_this_run(
    profile: Profile, labels: Sequence[Label] | None, settings: Settings, hardware: Hardware
) -> Profile:
    """Refuse options that would void the calibration, and follow those that move the weights."""
    recipe = profile.recipe
    otherwise = _otherwise(settings) or recipe.otherwise
    is_new = otherwise != recipe.otherwise
    if is_new and any(is_otherwise(name, otherwise) for name in recipe.names):
        fault = f"The profile scores {otherwise!r} as a label."
        raise UsageError(f"{fault} Calibrate with --otherwise.")
    if labels and _are_other_labels(labels, recipe.labels, otherwise):
        raise _conflict(["other labels"])
    _refuse_conflicts(recipe, settings)
    specs.check_precision(settings, hardware)
    specs.refuse_idle_float8(recipe.scorers, settings)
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


def on_this_machine(profile: Profile, runtime: Runtime) -> Profile:
    """For a profile other than the one that the settings describe."""
    settings = runtime.settings
    endpoint = settings.endpoint if profile.recipe.is_remote else None
    revisions = {spec.revision for spec in profile.recipe.specs}
    moved = [n for n in settings.model if Path(n).is_dir() and hub.find(n).revision in revisions]
    here = Settings(model=moved, dtype=settings.dtype, endpoint=endpoint)
    return for_this_run(profile, None, here, runtime.hardware).with_specs(identified)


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
    chat = spec.prompt.chat if prompt.chat is None else prompt.chat
    other = spec.asked_with(replace(prompt, chat=chat))
    return other.key == spec.key and other.wording == spec.wording


def _same_weights(profile: Profile, name: str) -> dict[ScorerSpec, ScorerSpec]:
    recipe = profile.recipe
    known = profile.record.fingerprints
    if named := [spec for spec in recipe.specs if spec.model in (name, hub.full_name(name))]:
        return {spec: spec for spec in named}  # At the profile's revision, not the latest.
    if (recipe.is_remote or recipe.is_lookup) and not Path(name).is_dir():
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
        changed = specs.in_eight_bits(changed, hardware)
    if changed != spec:
        differ = "will differ" if "float8" in (spec.dtype, changed.dtype) else "may differ slightly"
        notice = f"The profile was calibrated in {spec.precision} and this run uses"
        log.warning(f"{notice} {changed.precision}, so probabilities {differ}.")
    return changed


def _dtype_here(spec: ScorerSpec, settings: Settings, hardware: Hardware) -> Dtype:
    if settings.dtype != "auto" and (settings.dtype != "float8" or spec.bears_float8):
        return settings.dtype
    if hardware.is_cpu and spec.dtype in ("float16", "bfloat16"):
        return hardware.dtype  # Half precision that a CPU has to emulate is ten times slower.
    if spec.dtype == "bfloat16" and not hardware.native_bfloat16:
        return hardware.dtype
    return spec.dtype
