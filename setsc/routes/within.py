"""`--within`: the most accurate way to label a corpus in the time allowed."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.counts import micro_macro
from setsc.calibration.selection import Rated, clearly_ahead
from setsc.jobs.runner import Runner
from setsc.pipeline.dev_sets import CorpusSample, Dev
from setsc.pipeline.fitting import Calibration, calibrate, fitted, with_best_prompts
from setsc.pipeline.predicting import as_read
from setsc.pipeline.prompt_search import Trial
from setsc.pipeline.specs import embedder_for, in_eight_bits, read_once
from setsc.profile import Profile
from setsc.routes.cost import seconds_a_document, seconds_for
from setsc.settings import Settings
from setsc.wording import duration
from setsc.workflows.distill import as_student, cross_fitted

log = logging.getLogger(__name__)

_CASCADE = 0.2
_WORTH_A_SHORTCUT = 1.15  # One that is not this much faster is no route of its own.
_MARGIN = 1.1  # for the estimate's error
_LEAST_BUDGET = 120.0
_SECONDS_A_FIT = 15.0
_FEWEST_LESSONS = 200
_MOST_LESSONS = 1000


@dataclass
class Route:
    name: str
    plain: Profile
    seconds: float  # to label the corpus
    cost: float  # to rate it on dev
    lessons: int = 0  # for a student, whose teacher `plain` then is
    calibration: Calibration | None = None

    @property
    def rated(self) -> Rated:
        assert self.calibration
        return self.calibration.rated[self.calibration.chosen]


def best_route(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, corpus: CorpusSample
) -> Calibration:
    limit = settings.seconds_allowed or 0.0
    share = settings.cascade or _CASCADE
    settings = replace(settings, few_shot=True, cascade=None)
    budget = max(limit, _LEAST_BUDGET)
    log.info("Timing each route on this machine.")
    routes = _routes(runner, settings, plain, dev, corpus, share, budget)
    compared = _worth_comparing(routes, limit, budget, searching=len(settings.prompt) != 1)
    prompted: tuple[Profile, list[Trial]] | None = None
    for route in compared:
        start = route.plain
        trials = prompted[1] if prompted else []
        if prompted:
            pairs = zip(start.scorers, prompted[0].scorers, strict=True)
            start = replace(start, scorers=tuple(replace(a, prompt=b.prompt) for a, b in pairs))
        else:
            start, trials = with_best_prompts(runner, settings, start, dev)
            prompted = None if route is routes[0] else (start, trials)
        if route.lessons:
            found = _student(runner, settings, start, dev, corpus, route.lessons)
        else:
            its = replace(settings, cascade=share if route.name == "cascade" else None)
            found = calibrate(runner, its, start, dev, corpus)
        route.calibration = replace(found, trials=trials)
        route.seconds = seconds_for(runner, found.profile, corpus)

    chosen = _chosen(compared, settings, dev, limit)
    assert chosen.calibration
    rows = []
    shown = (route for route in routes if route.calibration or route.seconds * _MARGIN > limit)
    for route in sorted(shown, key=lambda route: route.seconds):
        micro, macro = _f1(route, dev) if route.calibration else (None, None)
        row = {"name": route.name, "seconds": round(route.seconds, 1), "micro_f1": micro}
        rows.append(row | {"macro_f1": macro, "chosen": route is chosen})
    return replace(chosen.calibration, routes=rows)


def _routes(
    runner: Runner,
    settings: Settings,
    plain: Profile,
    dev: Dev,
    corpus: CorpusSample,
    share: float,
    budget: float,
) -> list[Route]:
    """The embedding route, then the large model's, from the exact one to its shortcuts."""
    hardware = runner.host.hardware
    embedder = embedder_for(plain.scorers, settings, hardware)

    def route(name: str, its: Profile) -> Route:
        timed = replace(its, embedder=embedder)
        whole = replace(timed, shortcuts={})  # A cascade is fitted on exact scores.
        cost = len(dev.texts) * seconds_a_document(runner, whole, corpus.texts) + _SECONDS_A_FIT
        return Route(name, its, seconds_for(runner, timed, corpus), cost)

    embedding = route("embedding", replace(plain, shortlist=None).uncalibrated([embedder]))
    embedding.cost += len(corpus.texts) * seconds_a_document(runner, embedding.plain, corpus.texts)
    if not (large := [spec for spec in plain.scorers if not spec.kind.embeds]):
        return [embedding]
    found = [route("read-once" if large[0].read_once else "exact", plain)]

    def add(name: str, base: Route, its: Profile) -> None:
        slow, fast = (seconds_a_document(runner, p, corpus.texts) for p in (base.plain, its))
        if fast * _WORTH_A_SHORTCUT < slow:
            found.append(route(name, its))

    if all(not s.joint and s.kind.can_read_once(runner.framer(s).checkpoint) for s in large):
        scorers = tuple(read_once(spec, runner.framer(spec).checkpoint) for spec in plain.scorers)
        add("read-once", found[0], replace(plain, scorers=scorers))
    if hardware.is_cpu and all(spec.kind.is_encoder and not spec.int8 for spec in large):
        for base in list(found):
            scorers = tuple(
                in_eight_bits(s, hardware) if s != embedder else s for s in base.plain.scorers
            )
            add(
                "int8" if base.name == "exact" else f"{base.name} int8",
                base,
                replace(base.plain, scorers=scorers),
            )
    teacher = min(found, key=lambda its: its.cost)
    if not plain.shortlist:
        add("cascade", found[0], replace(plain, shortcuts={"cascade": {"share": share}}))

    each = seconds_a_document(runner, teacher.plain, corpus.texts)
    before = 2 * teacher.cost + 2 * _SECONDS_A_FIT
    lessons = int(
        np.clip((budget - embedding.cost - before) / each - 1, _FEWEST_LESSONS, _MOST_LESSONS)
    )
    if lessons <= len(corpus.besides(dev.labelled.texts)):
        found.append(
            Route("student", teacher.plain, embedding.seconds, before + lessons * each, lessons)
        )
    return [embedding, *found]


def _worth_comparing(
    routes: list[Route], limit: float, budget: float, searching: bool
) -> list[Route]:
    """The embedding route, and those that fit the limit for as long as the budget lasts."""
    compared = routes[:1]
    spent = routes[0].cost
    for route in sorted(routes[1:], key=lambda route: (bool(route.lessons), route.cost)):
        # A student is no more accurate than its teacher, so it is of use only where that is slow.
        is_needless = route.lessons and any(its.plain is route.plain for its in compared)
        if is_needless or route.seconds * _MARGIN > limit:
            continue
        # Choosing the prompt, once for all of the large model's routes, costs a pass over dev.
        cost = route.cost * (2 if searching and not compared[1:] and not route.lessons else 1)
        if spent + cost <= budget:
            compared = [*compared, route]
            spent = spent + cost
        else:
            log.info("Leaving out %s, which would take %s to rate.", route.name, duration(cost))
    names = ", ".join(route.name for route in compared)
    log.info("Comparing %s will take about %s.", names, duration(spent))
    return compared


def _student(
    runner: Runner, settings: Settings, plain: Profile, dev: Dev, corpus: CorpusSample, lessons: int
) -> Calibration:
    teacher = calibrate(runner, settings, plain, dev).profile
    assert teacher.embedder
    texts = list(filter(str.strip, as_read(plain, corpus.besides(dev.labelled.texts)[:lessons])))
    rated, _ = cross_fitted(runner, settings, teacher, teacher.embedder, texts, dev)
    profile = fitted(as_student(teacher, teacher.embedder), "distilled", rated, dev, settings)
    return Calibration({"distilled": profile}, {"distilled": rated}, "distilled", "distilled", dev)


def _f1(route: Route, dev: Dev) -> tuple[float, float]:
    rows = dev.gold.typical
    return micro_macro(dev.gold.take(rows), route.rated.predicted[rows])


def _chosen(compared: list[Route], settings: Settings, dev: Dev, limit: float) -> Route:
    fastest_first = sorted(compared, key=lambda route: route.seconds)
    if not (fitting := [route for route in fastest_first if route.seconds <= limit]):
        route = fastest_first[0]
        log.warning(
            "No route fits %s. The fastest, %s, is saved: it takes about %s, or %s too long.",
            *(
                duration(limit),
                route.name,
                duration(route.seconds),
                duration(route.seconds - limit),
            ),
        )
        return route
    goal = settings.goal
    best = max(fitting, key=lambda route: float(goal.merit(*np.array(_f1(route, dev)))))
    return next(
        r for r in fitting if not clearly_ahead(best.rated, r.rated, dev.gold, goal, settings.seed)
    )
