"""`--within`: the most accurate way to label a corpus in the time allowed."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.counts import micro_macro
from setsc.engine.candidates import USUAL_CASCADE, candidate_routes
from setsc.engine.fitting import Fits
from setsc.engine.prompt_search import with_best_prompts
from setsc.engine.route import SECONDS_A_FIT, OnePass, Route, Student, Task
from setsc.evaluation.comparison import f1_change
from setsc.evaluation.results import RouteRating, Trial
from setsc.profile import Profile
from setsc.scoring.prompts import Prompt
from setsc.wording import counted, duration

log = logging.getLogger(__name__)

_MARGIN = 1.1  # for the estimate's error
_LEAST_BUDGET = 120.0


@dataclass(frozen=True)
class Entrant:
    """A route that has been fitted."""

    route: Route
    fits: Fits
    seconds: float  # to label the corpus

    @property
    def f1(self) -> tuple[float, float]:
        gold = self.fits.dev.gold
        rows = gold.typical
        return micro_macro(gold.take(rows), self.fits.chosen.held_out.chosen[rows])


def best_route(task: Task, plain: Profile) -> tuple[Fits, list[RouteRating]]:
    """The chosen route's fits, and every route that was rated or is too slow, fastest first."""
    limit = task.settings.seconds_allowed or 0.0
    budget = max(limit, _LEAST_BUDGET)
    share = task.settings.cascade or USUAL_CASCADE
    task = replace(task, settings=replace(task.settings, few_shot=True, cascade=None))
    log.debug("Timing each route on this machine.")
    routes = candidate_routes(task, plain, share, budget)
    _fastest, *others = routes
    too_slow = [route for route in others if route.seconds_to_label(task) * _MARGIN > limit]
    in_time = [route for route in routes if all(route is not slow for slow in too_slow)]

    prompts = _Prompts(task)
    entrants = [_entrant(task, route, prompts) for route in _affordable(task, in_time, budget)]
    winner = _winner(task, entrants, limit)
    ratings = [
        RouteRating(each.route.name, round(each.seconds, 1), *each.f1, chosen=each is winner)
        for each in entrants
    ]
    for route in too_slow:
        seconds = round(route.seconds_to_label(task), 1)
        ratings.append(RouteRating(route.name, seconds, None, None, chosen=False))
    fits = replace(winner.fits, unlike_corpus=entrants[0].fits.unlike_corpus)
    return fits, sorted(ratings, key=lambda rating: rating.seconds)


def _affordable(task: Task, routes: list[Route], budget: float) -> list[Route]:
    """The first route, and then the others for as long as the budget lasts, cheapest first."""
    first, *others = routes
    taken = [first]
    spent = first.seconds_to_fit(task)
    has_prompt = len(task.settings.prompt) == 1
    # A student is no more accurate than its teacher, so it is of use only where that is left out.
    others.sort(key=lambda route: (isinstance(route, Student), route.seconds_to_fit(task)))
    for route in others:
        is_student = isinstance(route, Student)
        if is_student and any(route.plain is other.plain for other in taken):
            continue
        seconds = route.seconds_to_fit(task)
        is_large = not isinstance(route, OnePass)
        if (
            is_large
            and not is_student
            and any(route.plain.scorers == o.plain.scorers for o in taken)
        ):
            seconds = SECONDS_A_FIT  # Its scores of dev are in the cache by then.
        elif is_large and not is_student and not has_prompt:
            seconds *= 2  # The search for the prompt is a second pass over dev.
        if spent + seconds > budget:
            log.debug("Leaving out %s, which would take %s to rate.", route.name, duration(seconds))
            continue
        taken.append(route)
        spent += seconds
        has_prompt = has_prompt or is_large
    log.debug("Routes: %s.", ", ".join(route.name for route in taken))
    log.info("Rating %s will take about %s.", counted(len(taken), "route"), duration(spent))
    return taken


class _Prompts:
    """Searches once for all of the large model's routes."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.best: dict[str, Prompt] = {}  # by the model's revision
        self.trials: list[Trial] = []

    def settled(self, route: Route) -> tuple[Profile, list[Trial]]:
        task = self.task
        if isinstance(route, OnePass):
            return with_best_prompts(task.runner, task.settings, route.plain, task.dev)
        if not self.best:
            found, self.trials = with_best_prompts(
                task.runner, task.settings, route.plain, task.dev
            )
            self.best = {spec.revision: spec.prompt for spec in found.scorers}
        plain = route.plain.with_specs(
            lambda spec: replace(spec, prompt=self.best.get(spec.revision, spec.prompt))
        )
        return plain, self.trials


def _entrant(task: Task, route: Route, prompts: _Prompts) -> Entrant:
    plain, trials = prompts.settled(route)
    fits = replace(route, plain=plain).fit(task)
    seconds = task.seconds_for_corpus(fits.chosen.profile)
    return Entrant(route, replace(fits, trials=trials), seconds)


def _winner(task: Task, entrants: list[Entrant], limit: float) -> Entrant:
    """The fastest that is not clearly less accurate than the best."""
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
    goal = task.settings.goal
    best = max(in_time, key=lambda entrant: float(goal.merit(*np.array(entrant.f1))))

    def is_clearly_behind(entrant: Entrant) -> bool:
        theirs = entrant.fits.chosen.held_out
        lead = f1_change(task.dev.gold, best.fits.chosen.held_out, theirs, task.settings.seed)
        return lead.is_clear_gain(goal)

    return next(entrant for entrant in in_time if not is_clearly_behind(entrant))
