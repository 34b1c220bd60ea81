"""The choice among routes, prompts and ways of reading, and among the methods of the winner."""

import math
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.fit.hints import advise
from setsc.fit.observing import as_read, embedded, let_through
from setsc.fit.routes import as_asked, cascaded, routes_for
from setsc.fit.students import taught
from setsc.fit.timing import Budget, seconds_for
from setsc.fit.training import Fitted, Trainer, warn_of_thin_evidence
from setsc.heads.decisions import Goal
from setsc.heads.evidence import Evidence
from setsc.heads.pooled import fit_pooled
from setsc.heads.texts import check_example_count
from setsc.heads.trust import micro_macro
from setsc.messages import UsageError, duration, log
from setsc.profile import Recipe, Route
from setsc.report.metrics import f1_change, predicts_better, squared_error_gains
from setsc.report.ratings import RouteRating, Trial
from setsc.scoring.matrix import Progress
from setsc.scoring.prompts import Prompt, load_prompt
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

_OFTEN_LONG = 0.2
_FEWEST_CLEANED = 5


@dataclass(frozen=True)
class Selection:
    trainer: Trainer  # with the texts as the chosen recipe reads them
    recipe: Recipe  # as it was before the fit narrowed it
    chosen: Fitted
    by_method: dict[str, Fitted]  # in the order in which to show them
    trials: list[Trial] = field(default_factory=list)
    routes: list[RouteRating] = field(default_factory=list)  # fastest first


def choose(trainer: Trainer, plain: Recipe, usual_prompt: str | None = None) -> Selection:
    """`plain` has the labels and the models. `usual_prompt` is a benchmark's own."""
    search = partial(_searched, usual_prompt=usual_prompt)
    settings = trainer.settings
    if settings.cascade and (plain.shortlist or not plain.pair_scorers):
        raise UsageError(
            "--cascade saves a large model's work, so it needs one as --model, and no --shortlist."
        )
    if settings.learns_from_texts:
        check_example_count(len(trainer.dev.targets))
    advise(plain, trainer.corpus.texts if trainer.corpus else trainer.dev.texts)
    found = _chosen(trainer, plain, search)
    if uncleaned := _uncleaned_if_better(found):
        log.info("HTML and quoted replies are kept, which is better on dev. --clean removes them.")
        found = _chosen(uncleaned, replace(plain, clean=False), search)
    warn_of_thin_evidence(found.chosen.profile, found.trainer.dev)
    if found.recipe.embedder and found.recipe.method == "few-shot":
        found.trainer.check_against_corpus(found.recipe.embedder, found.recipe)
    return found


def refit(trainer: Trainer, plain: Recipe, route: Recipe) -> Selection:
    """The models, prompt and way of reading of an earlier choice, for these labels."""

    def same_route(trainer: Trainer, plain: Recipe) -> Selection:
        kept = replace(route, labels=plain.labels, new_labels=plain.new_labels)
        kept = replace(kept, otherwise=plain.otherwise)
        return best_method(trainer, as_asked(trainer, kept))

    found = _chosen(trainer, plain, same_route)
    warn_of_thin_evidence(found.chosen.profile, trainer.dev)
    return found


def _uncleaned_if_better(found: Selection) -> Trainer | None:
    """Only the texts that cleaning changes are scored again."""
    trainer = found.trainer
    raw = replace(found.recipe, clean=False)
    changed = sum(map(operator.ne, as_read(raw, trainer.dev.texts), trainer.observer.texts))
    if trainer.settings.clean or changed < _FEWEST_CLEANED:
        return None
    other = Trainer(trainer.runtime, raw, trainer.dev, trainer.corpus)
    ours, theirs = other.fit(raw).held_out, trainer.fit(found.recipe).held_out
    return other if predicts_better(trainer.dev, ours, theirs) else None


def _chosen(
    trainer: Trainer, plain: Recipe, search: Callable[[Trainer, Recipe], Selection]
) -> Selection:
    """The earlier labels choose the recipe, and are fitted as if there were no new ones.

    That cannot be where a new label is the parent or rival of an earlier one, or for a student.
    """
    dev = trainer.dev
    labels = tuple(label for label in plain.labels if label.name not in plain.new_labels)
    new_groups = {label.group for label in plain.labels if label not in labels} - {None}
    is_tied = any(each.group in new_groups or each.parent in plain.new_labels for each in labels)
    places = np.flatnonzero([label in labels for label in plain.labels])
    if not plain.new_labels or is_tied or not dev.truth[:, places].any():
        return search(trainer, plain)

    rows = np.flatnonzero(~dev.asked | dev.known[:, places].any(axis=1))
    kept = dev.take(rows).relabelled(labels)
    earlier = replace(plain, labels=labels, new_labels=())
    without_new = Trainer(trainer.runtime, earlier, kept, trainer.corpus)
    before = search(without_new, earlier)
    if before.chosen.profile.record.is_student:
        return search(trainer, plain)
    recipe = replace(before.recipe, labels=plain.labels, new_labels=plain.new_labels)
    whole = best_method(trainer, recipe)
    old, new = before.chosen, whole.chosen
    held_out = new.held_out.take(np.arange(len(dev.targets)))
    held_out.masked[np.ix_(rows, places)] = old.held_out.masked
    held_out.chosen[np.ix_(rows, places)] = old.held_out.chosen
    head = new.profile.head.extending(old.profile.head, places)
    embedder = new.profile.recipe.embedder or old.profile.recipe.embedder
    chosen = trainer.recorded(replace(new.profile.recipe, embedder=embedder), head, held_out)
    by_method = whole.by_method | {chosen.profile.method: chosen}
    return Selection(trainer, recipe, chosen, by_method, before.trials, before.routes)


def _searched(trainer: Trainer, plain: Recipe, usual_prompt: str | None) -> Selection:
    settings = trainer.settings
    recipe = as_asked(trainer, plain)
    prompts = PromptSearch(trainer, usual_prompt)

    def settled(routes: Sequence[Route]) -> list[Route]:
        worded = [replace(route, recipe=prompts.settled(route.recipe)) for route in routes]
        return _with_cut_if_no_loss(trainer, worded)

    if settings.within:
        budget = Budget(trainer)
        offered = routes_for(budget, recipe)
        too_slow = budget.too_slow(offered)
        offered = budget.affordable([route for route in offered if route not in too_slow])
        found = _best_route(budget, settled(offered), too_slow)
    else:
        (route,) = settled([Route("", cascaded(trainer, recipe) if settings.cascade else recipe)])
        found = best_method(trainer, route.recipe)
    return replace(found, trials=prompts.trials(found.recipe))


def best_method(trainer: Trainer, recipe: Recipe) -> Selection:
    """The simpler methods are fitted beside the recipe's own, from the same scores."""
    settings = trainer.settings
    chosen = trainer.fit(recipe)
    by_method = {name: trainer.fit(each) for name, each in recipe.simpler_methods().items()}
    if recipe.name == "pooled":
        method: str = settings.method
        if method == "auto":
            both = by_method["temperature"].held_out, chosen.held_out
            method = zero_shot_method(*both, trainer.dev, settings.goal, settings.seed)
        chosen = by_method[method]
    return Selection(trainer, recipe, chosen, by_method)


def zero_shot_method(
    temperature: Decisions, pooled: Decisions, gold: Dataset, goal: Goal, seed: int = 0
) -> str:
    """Pooled, unless temperature is ahead by more than chance would make it.

    Its probabilities are far less reliable, so a tie is not enough. Costs and targets, which rest
    on the probabilities, rule it out, and so does a label that it has no gold for.
    """
    rests_on_probabilities = goal.has_targets or goal.cost_threshold is not None
    if rests_on_probabilities or not gold.take(gold.whole).labels_known.all():
        return "pooled"
    is_ahead = f1_change(gold, temperature, pooled, seed).is_clear_gain(goal)
    return "temperature" if is_ahead else "pooled"


def _with_cut_if_no_loss(trainer: Trainer, offered: list[Route]) -> list[Route]:
    """Cutting is faster. The first route shows what it loses, if dev has many long texts."""
    whole = offered[0].recipe
    texts = trainer.observer.texts
    by_spec = (trainer.runner.passages(spec, texts) for spec in whole.specs)
    long = max(sum(len(windows) > 1 for windows in each) for each in by_spec)
    if trainer.settings.long or long < _OFTEN_LONG * len(texts):
        return offered
    log.debug("Many documents are long, so cutting them is tried too.")

    def cut(recipe: Recipe) -> Recipe:
        return recipe.with_specs(lambda spec: replace(spec, long="cut"))

    ours, theirs = (trainer.fit(each).held_out for each in (cut(whole), whole))
    if squared_error_gains(trainer.dev, ours, theirs).mean() < 0:
        return offered
    log.info("Long documents are cut, which loses nothing on dev. --long whole reads them whole.")
    return [replace(each, recipe=cut(each.recipe)) for each in offered]


def _best_route(budget: Budget, offered: list[Route], too_slow: list[Route]) -> Selection:
    trainer = budget.trainer
    rows = trainer.dev.typical
    fits: dict[Route, Fitted] = {}
    ratings = {each: RouteRating(each.name, round(budget.to_label(each), 1)) for each in too_slow}
    for route in offered:
        if fits and not budget.has_time_left(route):
            log.info(f"There is no time left to rate {route.name}.")
            continue
        started = time.monotonic()
        fitted = taught(trainer, route) if route.student else trainer.fit(route.recipe)
        fits[route] = fitted
        seconds = (time.monotonic() - started) * route.is_static
        seconds += seconds_for(trainer.runner, fitted.profile, budget.corpus)
        f1 = micro_macro(trainer.dev.take(rows), fitted.held_out.chosen[rows])
        ratings[route] = RouteRating(route.name, round(seconds, 1), *f1)
    winner = _winner(budget, fits, ratings)
    ratings[winner] = replace(ratings[winner], chosen=True)
    found = Selection(trainer, winner.recipe, fits[winner], {"distilled": fits[winner]})
    if not winner.student:
        found = best_method(trainer, winner.recipe)
    return replace(found, routes=sorted(ratings.values(), key=lambda rating: rating.seconds))


def _winner(budget: Budget, fits: dict[Route, Fitted], ratings: dict[Route, RouteRating]) -> Route:
    """The fastest that is not clearly less accurate than the best."""
    settings = budget.trainer.settings
    fastest_first = sorted(fits, key=lambda route: ratings[route].seconds)
    in_time = [route for route in fastest_first if ratings[route].seconds <= budget.allowed]
    if not in_time:
        fastest = ratings[fastest_first[0]]
        log.warning(
            f"No route fits {duration(budget.allowed)}. The fastest, {fastest.name}, is saved: it "
            f"takes about {duration(fastest.seconds)}, or "
            f"{duration(fastest.seconds - budget.allowed)} too long."
        )
        return fastest_first[0]

    def merit(route: Route) -> float:
        rating = ratings[route]
        return float(settings.goal.merit(*np.array([rating.micro_f1, rating.macro_f1])))

    best = fits[max(in_time, key=merit)].held_out
    leads = (f1_change(budget.trainer.dev, best, fits[r].held_out, settings.seed) for r in in_time)
    are_worse = (lead.is_clear_gain(settings.goal) for lead in leads)
    return next(route for route, is_worse in zip(in_time, are_worse, strict=True) if not is_worse)


class PromptSearch:
    """Each model's prompt is chosen once, by successive halving, whichever recipes it is in."""

    def __init__(self, trainer: Trainer, usual: str | None) -> None:
        """`usual` is a benchmark's own prompt."""
        self.trainer = trainer
        self.usual = usual
        self._best: dict[str, Prompt] = {}  # by the model's revision
        self._trials: dict[str, list[Trial]] = {}

    def settled(self, recipe: Recipe) -> Recipe:
        # An embedder that also makes the shortlist is settled first, since the others depend on it.
        for spec in sorted(recipe.scorers, key=lambda spec: spec != recipe.embedder):
            if spec.revision not in self._best:
                best, self._trials[spec.revision] = self._search(spec, self._with_best(recipe))
                self._best[spec.revision] = best.prompt
        return self._with_best(recipe)

    def trials(self, recipe: Recipe) -> list[Trial]:
        return [trial for spec in recipe.scorers for trial in self._trials[spec.revision]]

    def _with_best(self, recipe: Recipe) -> Recipe:
        """An embedder that is no scorer keeps its prompt."""
        best = {spec.revision: self._best.get(spec.revision) for spec in recipe.scorers}
        return recipe.with_specs(lambda s: replace(s, prompt=best.get(s.revision) or s.prompt))

    def _search(self, spec: ScorerSpec, recipe: Recipe) -> tuple[ScorerSpec, list[Trial]]:
        observer = self.trainer.observer
        settings = self.trainer.settings
        with observer.runner.progress.task("Embedding", len(observer.texts)):
            # The pass that the fit needs then serves this search too.
            wanted = let_through(recipe, embedded(observer, recipe))
        if wanted is None or spec == recipe.embedder:
            wanted = np.ones(self.trainer.dev.targets.shape, bool)

        def scores(candidate: ScorerSpec, rows: np.ndarray) -> np.ndarray:
            if isinstance(candidate, EmbedderSpec):
                return observer.embedded(candidate, recipe.phrases).only(wanted).scores[rows]
            pairs = wanted & np.isin(np.arange(len(wanted)), rows)[:, None]
            return observer.pairs(candidate, recipe.phrases, pairs).scores[rows]

        tried = candidates(spec, settings.prompt, self.usual)
        progress = observer.runner.progress
        best, trials = search(tried, scores, self.trainer.dev, settings.seed, progress)
        for loser in set(tried) - {best}:
            observer.forget(loser, recipe.phrases)
        return best, trials


def candidates(spec: ScorerSpec, given: Sequence[str], usual: str | None) -> list[ScorerSpec]:
    """The user's prompts, else a benchmark's `usual` one, else the built-in list."""
    has_own_prompt = spec.prompt.name != "default"
    if has_own_prompt and not given:
        return [spec]
    distinct: dict[tuple[str, str], ScorerSpec] = {}
    for name in given or spec.prompts_to_try(usual):
        candidate = spec.asked_with(load_prompt(name))
        distinct.setdefault((candidate.key, candidate.wording), candidate)
    return list(distinct.values())


def schedule(prompts: int, documents: int) -> list[tuple[int, int]]:
    """For each round, how many documents it uses and how many prompts it keeps.

    The losers of every round share one pass over dev between them, and the winner needs another.
    """
    rounds = math.ceil(math.log2(prompts))
    left = prompts
    plan = []
    while left > 1:
        dropped = left // 2
        left -= dropped
        plan.append((max(1, documents // (rounds * dropped)), left))
    return plan


def search(
    specs: list[ScorerSpec],
    scores: Callable[[ScorerSpec, np.ndarray], np.ndarray],
    gold: Dataset,
    seed: int,
    progress: Progress,
) -> tuple[ScorerSpec, list[Trial]]:
    """`scores` gives a spec's for some rows. Sought rows and questions take no part."""
    counted = np.flatnonzero(gold.whole)
    order = counted[_labelled_early(gold.truth[counted], seed)]
    rounds = schedule(len(specs), len(order))
    if rounds and len({spec.key for spec in specs}) == 1:  # One pass over dev serves them all.
        rounds = [(len(order), 1)]
    sizes: dict[ScorerSpec, int] = {}
    losses: dict[ScorerSpec, float] = {}
    for size, kept in rounds:
        rows = order[:size]
        with progress.task(f"Trying {len(specs)} prompts", len(gold.targets), len(specs)):
            for spec in specs:
                sizes[spec] = size
                losses[spec] = _log_loss(scores(spec, rows), gold.take(rows))
        specs = sorted(specs, key=lambda spec: losses[spec])[:kept]
    best = specs[0]
    trials = [
        Trial(spec.model, spec.prompt.name, spec.wording, sizes[spec], loss, spec == best)
        for spec, loss in losses.items()
    ]
    return best, trials


def _log_loss(scores: np.ndarray, gold: Dataset) -> float:
    """After pooled calibration, so a prompt is not blamed for a bias that will be removed."""
    p = fit_pooled(Evidence({"model": scores}), gold)[1].fitted
    right = np.where(gold.truth, p, 1 - p)[gold.known & ~np.isnan(p)]
    return -float(np.log(np.maximum(right, 1e-300)).sum() / max(right.size, 1))


def _labelled_early(gold: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle in which at most every other document has no label, while those with one last."""
    order = np.random.default_rng(seed).permutation(len(gold))
    has_label = gold[order].any(axis=1)
    spacing = max(1.0, has_label.sum() / max(1, (~has_label).sum()))
    turn = np.where(has_label, has_label.cumsum(), (~has_label).cumsum() * spacing)
    return order[np.argsort(turn, kind="stable")]
