"""The recipes worth fitting: the one asked for and, given a time, the other routes to an answer."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from setsc.engine import cost, specs
from setsc.engine.fitting import Study
from setsc.engine.lessons import USUAL_LESSONS
from setsc.engine.specs import embedder_for, in_eight_bits, in_float8, read_once
from setsc.errors import SetscError, UsageError
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.profile.recipe import FEW_SHOT, WORD_SCORES, Cascade, Recipe
from setsc.scoring.spec import EmbedderSpec, ScorerSpec, Spec
from setsc.settings import Settings
from setsc.wording import size_text

log = logging.getLogger(__name__)

SECONDS_A_FIT = 15.0
_LEAST_BUDGET = 120.0
_USUAL_CASCADE = 0.2
_WORTH_A_SHORTCUT = 1.15  # One that is not this much faster is no route of its own.
_LARGER_IS_AT_LEAST = 4  # times as slow. It has eight times the arithmetic for each token.
_FEWEST_LESSONS = 200
_FEWEST_ROWS = 200
_MOST_ROWS = 5000  # The time of a fit grows with their cube.
_SECONDS_FOR_DEV = 1800.0
_SECONDS_FOR_TABLES = 60.0  # to train one for each fold, and one for all of dev
_SECONDS_FOR_STATIC_LESSONS = 180.0


@dataclass(frozen=True)
class Candidate:
    name: str
    recipe: Recipe
    lessons: int | None = None  # The recipe then labels this many texts, to teach its embedder.
    is_static: bool = False  # The lessons teach a static student, whose time includes that.

    def seconds_to_label(self, study: Study) -> float:
        recipe = self.recipe
        assert study.corpus
        if self.is_static:
            labelling = cost.seconds_for_a_table(study.corpus, len(recipe.labels))
            return self.seconds_to_fit(study) + labelling
        if self.lessons is not None and recipe.embedder:
            recipe = recipe.in_one_pass(recipe.embedder)
        return cost.seconds_for(study.runner, Profile(recipe), study.corpus)

    def seconds_to_fit(self, study: Study) -> float:
        each = _seconds_a_document(study, _without_cascade(self.recipe))
        on_dev = len(study.dev.texts) * each + SECONDS_A_FIT
        if self.is_static:  # The teachers of the folds read the lessons again.
            return 2 * (self.lessons or 0) * each + _SECONDS_FOR_TABLES
        if self.lessons is not None:  # The search for the teacher's prompt is a second pass.
            return 2 * on_dev + self.lessons * each + 2 * SECONDS_A_FIT
        # An embedder's fit reads the sample of the corpus, which later routes reuse.
        return on_dev if self.recipe.pair_scorers else on_dev + len(study.others.texts) * each


def budget_of(study: Study) -> float:
    """The seconds that all fits may take together."""
    return max(study.settings.seconds_allowed or 0, _LEAST_BUDGET)


def affordable_rows(
    runner: Runner, settings: Settings, plain: Profile, texts: Sequence[str]
) -> int:
    """How many rows of dev there is time to learn from.

    Where that is not all, it is one of a few sizes, so that a second run draws the same rows.
    """
    rows = min(len(texts), _MOST_ROWS)
    if rows <= _FEWEST_ROWS:
        return rows
    if settings.within:  # Each route is fitted on them, and only the embedder's is sure to run.
        return min(
            rows, _FEWEST_ROWS * int(max(settings.seconds_allowed or 0, _LEAST_BUDGET) // 60)
        )
    # The search for the prompt is a second pass.
    each = 2 * cost.seconds_a_document(runner, plain, texts)
    if rows * each <= _SECONDS_FOR_DEV:
        return rows
    return _FEWEST_ROWS << max(int(math.log2(_SECONDS_FOR_DEV / each / _FEWEST_ROWS)), 0)


def candidates(study: Study, plain: Recipe) -> list[Candidate]:
    settings = study.settings
    if settings.cascade and (plain.shortlist or not plain.pair_scorers):
        raise UsageError(
            "--cascade saves a large model's work, so it needs one as --model, and no --shortlist."
        )
    recipe = as_asked(study, plain)
    if settings.within:
        return _routes(study, recipe)
    return [Candidate("as asked", _cascaded(study, recipe) if settings.cascade else recipe)]


def as_asked(study: Study, plain: Recipe) -> Recipe:
    """With the method and the embedder that the settings call for."""
    settings = study.settings
    if not settings.learns_from_texts:
        return pooled(plain)
    return replace(plain, embedder=_partner(study, plain), method="few-shot", features=FEW_SHOT)


def _partner(study: Study, recipe: Recipe) -> EmbedderSpec:
    hardware = study.runner.host.hardware
    return recipe.embedder or embedder_for(
        recipe.scorers, study.settings, hardware, study.dev.texts
    )


def _cascaded(study: Study, recipe: Recipe) -> Recipe:
    gate = Cascade(study.settings.cascade or _USUAL_CASCADE)
    features = replace(recipe.features, words=True, whole=True)
    return replace(recipe, embedder=_partner(study, recipe), features=features, gate=gate)


def pooled(plain: Recipe) -> Recipe:
    """Zero-shot, only an embedder that is itself a scorer adds its word scores."""
    if own := plain.scoring_embedder:
        return replace(plain, embedder=own, method="pooled", features=WORD_SCORES)
    return replace(plain, method="pooled")


def rungs_of(recipe: Recipe) -> dict[str, Recipe]:
    """By name, each simpler method that needs no other scores, and last the recipe itself."""
    plain = recipe.uncalibrated()
    rungs = [plain, replace(plain, method="temperature"), pooled(plain)]
    if recipe.method == "few-shot":
        rungs.append(_without_cascade(recipe))
    return {rung.name: rung for rung in (*rungs, recipe)}


def _without_cascade(recipe: Recipe) -> Recipe:
    return replace(recipe, gate=None) if recipe.cascade else recipe


def _routes(study: Study, recipe: Recipe) -> list[Candidate]:
    """The embedding route comes first."""
    log.debug("Timing each route on this machine.")
    embedder = recipe.embedder
    assert embedder
    embedding = Candidate("embedding", recipe.in_one_pass(embedder))
    routes = [embedding, *_static(study, embedding.recipe)]
    if not recipe.pair_scorers:
        return routes

    is_users_choice = embedder in recipe.scorers or not specs.is_default_embedder(embedder)
    larger = None if is_users_choice else _larger_embedder(study, embedding)
    direct = _direct_routes(study, recipe)
    large = list(direct)
    cascade = _cascaded(study, recipe)
    if not recipe.shortlist and _is_faster(study, cascade, recipe):
        large.append(Candidate("cascade", cascade))
    routes += large
    if larger:
        name = specs.LARGER_EMBEDDER
        routes.append(Candidate(name, recipe.in_one_pass(larger)))
        # With another shortlist, the large model would have to score dev again.
        for route in () if recipe.shortlist else large:
            partnered = replace(route.recipe, embedder=larger)
            routes.append(Candidate(f"{route.name} with {name}", partnered))
    teacher = min(direct, key=lambda route: route.seconds_to_fit(study)).recipe
    lessons = _affordable_lessons(
        study, teacher, budget_of(study) - embedding.seconds_to_fit(study)
    )
    if lessons <= len(study.others.texts):
        routes.append(Candidate("student", teacher, lessons))
    return routes


def _static(study: Study, teacher: Recipe) -> list[Candidate]:
    """Its lessons take a third of the time at most."""
    assert study.corpus
    seconds = min(_SECONDS_FOR_STATIC_LESSONS, budget_of(study) / 3)
    affordable = int(seconds / (2 * _seconds_a_document(study, teacher)))
    lessons = min(max(affordable, USUAL_LESSONS), len(set(study.corpus.lessons)))
    if not study.others.texts:
        return []
    return [Candidate("static student", teacher, lessons, is_static=True)]


def _larger_embedder(study: Study, smaller: Candidate) -> EmbedderSpec | None:
    """It is downloaded only if it may be fast enough, and left out if it cannot be had."""
    assert study.corpus
    each = _seconds_a_document(study, smaller.recipe)
    seconds = study.corpus.documents * each * _LARGER_IS_AT_LEAST + cost.START_SECONDS
    if seconds > (study.settings.seconds_allowed or 0):
        return None
    name = specs.LARGER_EMBEDDER
    try:
        spec = specs.embedder_named(name, study.settings, study.runner.host.hardware)
        backend = study.runner.backend(spec)
        if not backend.is_ready:
            size = size_text(backend.download_size())
            log.info("There is time for %s, so it is downloaded (%s) to compare.", name, size)
            backend.download()
    except SetscError as error:
        log.info("%s is left out of the comparison. %s", name, error)
        return None
    return spec


def _direct_routes(study: Study, recipe: Recipe) -> list[Candidate]:
    """The large model as it was given, then with each shortcut that is faster here."""
    large = recipe.pair_scorers
    hardware = study.runner.host.hardware
    routes = [Candidate("read-once" if large[0].read_once else "exact", recipe)]
    if all(spec.can_read_once() and not spec.joint for spec in large):
        once = recipe.with_specs(read_once)
        if _is_faster(study, once, recipe):
            routes.append(Candidate("read-once", once))
    if any(spec.precision.has_eight_bits for spec in large):
        return routes

    def in_int8(spec: Spec) -> Spec:
        return spec if spec == recipe.embedder else in_eight_bits(spec, hardware)

    if hardware.is_cpu and all(spec.bears_int8_arithmetic for spec in large):
        return routes + _in_eight_bits(study, routes, "int8", in_int8)
    if hardware.native_float8 and any(spec.bears_float8 for spec in large):
        return routes + _in_eight_bits(study, routes, "float8", in_float8)
    return routes


def _in_eight_bits(
    study: Study, routes: list[Candidate], name: str, narrowed: Callable[[ScorerSpec], ScorerSpec]
) -> list[Candidate]:
    return [
        Candidate(f"{base.name} {name}".removeprefix("exact "), small)
        for base in routes
        if _is_faster(study, small := base.recipe.with_specs(narrowed), base.recipe)
    ]


def _affordable_lessons(study: Study, teacher: Recipe, seconds: float) -> int:
    spare = seconds - Candidate("student", teacher, lessons=0).seconds_to_fit(study)
    affordable = int(spare / _seconds_a_document(study, teacher)) - 1
    return min(max(affordable, _FEWEST_LESSONS), USUAL_LESSONS)


def _is_faster(study: Study, shortcut: Recipe, base: Recipe) -> bool:
    seconds = _seconds_a_document(study, shortcut)
    return seconds * _WORTH_A_SHORTCUT < _seconds_a_document(study, base)


def _seconds_a_document(study: Study, recipe: Recipe) -> float:
    assert study.corpus
    return cost.seconds_a_document(study.runner, Profile(recipe), study.corpus.texts)
