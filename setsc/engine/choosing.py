"""The choice among candidate recipes, and among the methods that the winner can be fitted by."""

import logging
import operator
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from setsc.calibration.counts import micro_macro
from setsc.calibration.evidence import Gold
from setsc.calibration.goal import Goal
from setsc.calibration.thresholds import Decisions
from setsc.engine import cost, hints
from setsc.engine.candidates import (
    SECONDS_A_FIT,
    Candidate,
    budget_of,
    candidates,
    rungs_of,
)
from setsc.engine.cautions import warn_of_thin_evidence
from setsc.engine.extending import Earlier
from setsc.engine.fitting import Fitted, Study, audited
from setsc.engine.observing import as_read
from setsc.engine.prompt_search import PromptSearch
from setsc.engine.student import taught_in
from setsc.evaluation.comparison import f1_change, predicts_better, squared_error_gains
from setsc.evaluation.results import RouteRating, Trial
from setsc.profile.recipe import Recipe
from setsc.wording import counted, duration

log = logging.getLogger(__name__)

_MARGIN = 1.1  # for the error of an estimated time
_OFTEN_LONG = 0.2
_FEWEST_CLEANED = 5


@dataclass(frozen=True)
class Choice:
    recipe: Recipe  # as it was before the fit narrowed it
    chosen: Fitted
    by_method: dict[str, Fitted]  # in the order in which to show them
    trials: list[Trial] = field(default_factory=list)
    routes: list[RouteRating] = field(default_factory=list)  # fastest first
    unlike_corpus: list[int] = field(default_factory=list)  # the labels that show dev to be so


def choose(study: Study, plain: Recipe, usual_prompt: str | None = None) -> tuple[Study, Choice]:
    """`plain` has the labels and the models. `usual_prompt` is a benchmark's own.

    The study that comes back has the texts as the chosen recipe reads them.
    """
    _advise(study, plain)
    choice = _chosen(study, plain, usual_prompt)
    if uncleaned := _uncleaned_if_better(study, choice):
        log.info("HTML and quoted replies are kept, which is better on dev. --clean removes them.")
        study = uncleaned
        choice = _chosen(study, replace(plain, clean=False), usual_prompt)
    warn_of_thin_evidence(choice.chosen.profile, study.dev, choice.unlike_corpus)
    return study, choice


def _chosen(study: Study, plain: Recipe, usual_prompt: str | None) -> Choice:
    earlier = Earlier.of(study, plain)
    choice = earlier and _with_new_labels(study, plain, earlier, usual_prompt)
    return choice or _searched(study, plain, usual_prompt)


def _uncleaned_if_better(study: Study, choice: Choice) -> Study | None:
    """Only the texts that cleaning changes are scored again."""
    raw = replace(choice.recipe, clean=False)
    rows = study.dev.labelled
    changed = sum(map(operator.ne, as_read(raw, rows.texts), study.dev.texts))
    if study.settings.clean or changed < _FEWEST_CLEANED:
        return None
    other = Study(study.runner, study.settings, raw, rows, study.corpus)
    theirs = study.fitted(choice.recipe, with_corpus=False).held_out
    ours = other.fitted(raw, with_corpus=False).held_out
    return other if predicts_better(study.dev.gold, ours, theirs) else None


def _with_new_labels(
    study: Study, plain: Recipe, earlier: Earlier, usual_prompt: str | None
) -> Choice | None:
    """The earlier labels choose the recipe. None for a student, which learns all labels at once."""
    before = _searched(earlier.study, earlier.plain, usual_prompt)
    if before.chosen.profile.record.is_student:
        return None
    recipe = replace(before.recipe, labels=plain.labels, new_labels=plain.new_labels)
    whole = best_method(study, recipe)
    both = earlier.extended(before.chosen, whole.chosen)
    chosen = Fitted(audited(both.profile, both.held_out, study.dev), both.held_out)
    return replace(
        before,
        recipe=recipe,
        chosen=chosen,
        by_method=whole.by_method | {chosen.profile.method: chosen},
        unlike_corpus=earlier.places[before.unlike_corpus].tolist(),
    )


def _searched(study: Study, plain: Recipe, usual_prompt: str | None) -> Choice:
    settings = study.settings
    offered = candidates(study, plain)
    too_slow = _too_slow(study, offered) if settings.within else []
    offered = [each for each in offered if each not in too_slow]
    if settings.within:
        offered = _affordable(study, offered)
    prompts = PromptSearch(study.dev, settings.prompt, usual_prompt, settings.seed)
    offered = [replace(each, recipe=prompts.settled(each.recipe)) for each in offered]
    offered = _with_cut_if_no_loss(study, offered)
    if settings.within:
        choice = _best_route(study, offered, too_slow)
    else:
        choice = best_method(study, offered[0].recipe)
    unlike = study.unlike_corpus(offered[0].recipe)
    return replace(choice, trials=prompts.trials(choice.recipe), unlike_corpus=unlike)


def best_method(study: Study, recipe: Recipe) -> Choice:
    """The simpler methods are fitted beside the recipe's own, from the same scores."""
    chosen = study.fitted(recipe)
    by_method = {name: study.fitted(rung) for name, rung in rungs_of(recipe).items()}
    if recipe.name == "pooled":
        settings = study.settings
        method: str = settings.method
        if method == "auto":
            method = zero_shot_method(
                by_method["temperature"].held_out,
                chosen.held_out,
                study.dev.gold,
                settings.goal,
                settings.seed,
            )
        chosen = by_method[method]
    return Choice(recipe, chosen, by_method)


def zero_shot_method(
    temperature: Decisions, pooled: Decisions, gold: Gold, goal: Goal, seed: int = 0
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


def _advise(study: Study, plain: Recipe) -> None:
    settings = study.settings
    if settings.within and study.corpus:
        hints.advise(plain, study.corpus.texts)
        return
    hints.advise(plain, study.dev.labelled.texts)
    study.runner.progress.hint = hints.read_once_hint(plain, study.dev.labelled.texts)
    if study.corpus and not settings.learns_from_texts:
        log.warning("The corpus teaches nothing in a zero-shot fit.")


def _with_cut_if_no_loss(study: Study, offered: list[Candidate]) -> list[Candidate]:
    """Cutting is faster. The first candidate shows what it loses, if dev has many long texts."""
    whole = offered[0].recipe
    if study.settings.long or not _has_many_long_texts(study, whole):
        return offered
    log.debug("Many documents are long, so cutting them is tried too.")

    def cut(recipe: Recipe) -> Recipe:
        return recipe.with_specs(lambda spec: replace(spec, long="cut"))

    ours, theirs = (study.fitted(each, with_corpus=False).held_out for each in (cut(whole), whole))
    if squared_error_gains(study.dev.gold, ours, theirs).mean() < 0:
        return offered
    log.info("Long documents are cut, which loses nothing on dev. --long whole reads them whole.")
    return [replace(each, recipe=cut(each.recipe)) for each in offered]


def _has_many_long_texts(study: Study, recipe: Recipe) -> bool:
    texts = study.dev.texts
    by_spec = (study.runner.passages(spec, texts) for spec in recipe.specs)
    long = max(sum(len(windows) > 1 for windows in each) for each in by_spec)
    return long >= _OFTEN_LONG * len(texts)


def _too_slow(study: Study, offered: Sequence[Candidate]) -> list[Candidate]:
    """The first is kept in any case, and its static student wherever that is quicker."""
    first, *others = offered

    def is_too_slow(route: Candidate) -> bool:
        if route.is_static:
            return route.seconds_to_label(study) >= first.seconds_to_label(study)
        return route.seconds_to_label(study) * _MARGIN > (study.settings.seconds_allowed or 0)

    return list(filter(is_too_slow, others))


def _affordable(study: Study, offered: Sequence[Candidate]) -> list[Candidate]:
    """The first route, and then the others while the budget lasts: static, then cheapest first."""
    first, *others = offered
    taken = [first]
    spent = first.seconds_to_fit(study)
    has_prompt = len(study.settings.prompt) == 1
    others.sort(
        key=lambda each: (not each.is_static, bool(each.lessons), each.seconds_to_fit(study))
    )
    for route in others:
        # A student is no more accurate than its teacher, so it is of use only without that.
        has_teacher = any(route.recipe == other.recipe for other in taken)
        if route.lessons and has_teacher and not route.is_static:
            continue
        seconds = route.seconds_to_fit(study)
        is_large = bool(route.recipe.pair_scorers)
        if is_large and not route.lessons:
            if any(route.recipe.scorers == other.recipe.scorers for other in taken):
                seconds = SECONDS_A_FIT  # Dev is scored by then.
            elif not has_prompt:
                seconds *= 2  # The search for the prompt is a second pass over dev.
        if spent + seconds > budget_of(study):
            log.debug("Leaving out %s, which would take %s to rate.", route.name, duration(seconds))
            continue
        taken.append(route)
        spent += seconds
        has_prompt = has_prompt or is_large
    log.debug("Routes: %s.", ", ".join(route.name for route in taken))
    log.info("Rating %s will take about %s.", counted(len(taken), "route"), duration(spent))
    return taken


@dataclass(frozen=True)
class _Entrant:
    route: Candidate
    fitted: Fitted
    seconds: float  # to label the corpus
    f1: tuple[float, float]


def _best_route(study: Study, offered: list[Candidate], too_slow: list[Candidate]) -> Choice:
    entrants = [_entrant(study, offered[0])]
    for route in offered[1:]:  # An estimate may have been too low.
        if time.monotonic() - study.started + _least_seconds(study, route) <= budget_of(study):
            entrants.append(_entrant(study, route))
        else:
            log.info("There is no time left to rate %s.", route.name)
    winner = _winner(study, entrants)
    ratings = [
        RouteRating(each.route.name, round(each.seconds, 1), *each.f1, chosen=each is winner)
        for each in entrants
    ]
    for route in too_slow:
        seconds = round(route.seconds_to_label(study), 1)
        ratings.append(RouteRating(route.name, seconds, None, None, chosen=False))
    ratings.sort(key=lambda rating: rating.seconds)
    recipe = winner.route.recipe
    if winner.route.lessons:
        return Choice(recipe, winner.fitted, {"distilled": winner.fitted}, routes=ratings)
    return replace(best_method(study, recipe), routes=ratings)


def _least_seconds(study: Study, route: Candidate) -> float:
    return route.seconds_to_fit(study) if route.lessons else SECONDS_A_FIT


def _entrant(study: Study, route: Candidate) -> _Entrant:
    started = time.monotonic()
    if route.lessons:
        fitted = taught_in(study, route.recipe, route.lessons, route.is_static)
    else:
        fitted = study.fitted(route.recipe)
    teaching = time.monotonic() - started if route.is_static else 0
    assert study.corpus
    seconds = teaching + cost.seconds_for(study.runner, fitted.profile, study.corpus)
    rows = study.dev.gold.typical
    f1 = micro_macro(study.dev.gold.take(rows), fitted.held_out.chosen[rows])
    return _Entrant(route, fitted, seconds, f1)


def _winner(study: Study, entrants: list[_Entrant]) -> _Entrant:
    """The fastest that is not clearly less accurate than the best."""
    settings = study.settings
    limit = settings.seconds_allowed or 0
    fastest_first = sorted(entrants, key=lambda entrant: entrant.seconds)
    in_time = [entrant for entrant in fastest_first if entrant.seconds <= limit]
    if not in_time:
        fastest = fastest_first[0]
        log.warning(
            "No route fits %s. The fastest, %s, is saved: it takes about %s, or %s too long.",
            duration(limit),
            fastest.route.name,
            duration(fastest.seconds),
            duration(fastest.seconds - limit),
        )
        return fastest
    best = max(in_time, key=lambda entrant: float(settings.goal.merit(*np.array(entrant.f1))))

    def is_clearly_behind(entrant: _Entrant) -> bool:
        theirs = entrant.fitted.held_out
        lead = f1_change(study.dev.gold, best.fitted.held_out, theirs, settings.seed)
        return lead.is_clear_gain(settings.goal)

    return next(entrant for entrant in in_time if not is_clearly_behind(entrant))
