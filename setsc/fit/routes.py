"""The recipe that was asked for and, given a time, the other routes to an answer."""

from collections.abc import Callable
from dataclasses import replace

from setsc.fit import specs
from setsc.fit.timing import Budget
from setsc.fit.training import Trainer
from setsc.messages import SetscError, log, size_text
from setsc.profile import FEW_SHOT, Recipe, Route, Student
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

_USUAL_CASCADE = 0.2


def as_asked(trainer: Trainer, plain: Recipe) -> Recipe:
    """With the method and the embedder that the settings call for."""
    if not trainer.settings.learns_from_texts:
        return plain.pooled()
    embedder = trainer.runtime.helpers.embedder_for(plain, trainer.observer.texts)
    return replace(plain, embedder=embedder, method="few-shot", features=FEW_SHOT)


def cascaded(trainer: Trainer, recipe: Recipe) -> Recipe:
    share = trainer.settings.cascade or _USUAL_CASCADE
    features = replace(recipe.features, words=True, whole=True)
    embedder = trainer.runtime.helpers.embedder_for(recipe, trainer.observer.texts)
    return replace(recipe, embedder=embedder, features=features, cascade=share)


def routes_for(budget: Budget, recipe: Recipe) -> list[Route]:
    """The embedding route comes first."""
    log.debug("Timing each route on this machine.")
    trainer = budget.trainer
    embedder = recipe.embedder
    assert embedder
    embedding = Route("embedding", recipe.in_one_pass(embedder))
    routes = [embedding]
    if trainer.others.texts:
        texts = min(budget.texts_for_table(embedding.recipe), len(set(budget.corpus.lessons)))
        routes.append(Route("static student", embedding.recipe, Student(embedder, True, texts)))
    if not recipe.pair_scorers:
        return routes

    is_ours = embedder not in recipe.scorers and specs.is_default_embedder(embedder)
    direct = _direct_routes(budget, recipe)
    large = list(direct)
    cascade = cascaded(trainer, recipe)
    if not recipe.shortlist and budget.is_faster(cascade, recipe):
        large.append(Route("cascade", cascade))
    routes += large
    if is_ours and budget.has_room_for_larger(embedding.recipe) and (larger := _larger(trainer)):
        name = specs.LARGER_EMBEDDER
        routes.append(Route(name, recipe.in_one_pass(larger)))
        # With another shortlist, the large model would have to score dev again.
        for route in () if recipe.shortlist else large:
            with_larger = replace(route.recipe, embedder=larger)
            routes.append(Route(f"{route.name} with {name}", with_larger))
    teacher = min(direct, key=budget.to_fit).recipe
    texts = budget.texts_for_student(Route("", teacher, Student(embedder, False, 0)), embedding)
    if texts <= len(trainer.others.texts):
        routes.append(Route("student", teacher, Student(embedder, False, texts)))
    return routes


def _larger(trainer: Trainer) -> EmbedderSpec | None:
    """None if it cannot be had."""
    name = specs.LARGER_EMBEDDER
    try:
        spec = trainer.runtime.helpers.embedder_named(name)
        backend = trainer.runner.backend(spec)
        if not backend.is_ready:
            size = size_text(backend.download_size())
            log.info(f"There is time for {name}, so it is downloaded ({size}) to compare.")
            backend.download()
    except SetscError as error:
        log.info(f"{name} is left out of the comparison. {error}")
        return None
    return spec


def _direct_routes(budget: Budget, recipe: Recipe) -> list[Route]:
    """The large model as it was given, then with each shortcut that is faster here."""
    large = recipe.pair_scorers
    hardware = budget.trainer.runtime.hardware
    routes = [Route("read-once" if large[0].read_once else "exact", recipe)]

    def add(name: str, change: Callable[[ScorerSpec], ScorerSpec]) -> None:
        for base in list(routes):
            if budget.is_faster(shortcut := base.recipe.with_specs(change), base.recipe):
                routes.append(Route(f"{base.name} {name}".removeprefix("exact "), shortcut))

    if all(spec.can_read_once() and not spec.joint for spec in large):
        add("read-once", specs.read_once)
    if any(spec.precision.has_eight_bits for spec in large):
        return routes
    if hardware.is_cpu and all(spec.bears_int8_arithmetic for spec in large):
        add("int8", lambda s: s if s == recipe.embedder else specs.in_eight_bits(s, hardware))
    elif hardware.native_float8 and any(spec.bears_float8 for spec in large):
        add("float8", specs.in_float8)
    return routes
