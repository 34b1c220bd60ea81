"""The routes that this machine and these models offer."""

import logging
from dataclasses import replace

from setsc.engine import cost, specs
from setsc.engine.fitting import in_windows
from setsc.engine.route import Cascaded, Direct, OnePass, Route, Student, Task
from setsc.engine.specs import embedder_for, in_eight_bits, read_once
from setsc.errors import SetscError
from setsc.profile import Profile
from setsc.scoring.spec import EmbedderSpec
from setsc.wording import size_text

log = logging.getLogger(__name__)

USUAL_CASCADE = 0.2
_WORTH_A_SHORTCUT = 1.15  # One that is not this much faster is no route of its own.
_LARGER_IS_AT_LEAST = 4  # times as slow. It has eight times the arithmetic for each token.
_FEWEST_LESSONS = 200
_MOST_LESSONS = 1000


def candidate_routes(task: Task, plain: Profile, share: float, budget: float) -> list[Route]:
    """The embedding route comes first. `budget` is the seconds that all fits may take together."""
    embedder = embedder_for(plain.scorers, task.settings, task.runner.host.hardware)
    embedding = _one_pass("embedding", plain, embedder)
    routes: list[Route] = [embedding]
    if whole := in_windows(task.runner, task.settings, embedding.plain, task.dev.texts):
        routes.append(OnePass("embedding in windows", whole))
    if not plain.pair_scorers:
        return routes

    is_users_choice = embedder in plain.scorers or not specs.is_default_embedder(embedder)
    larger = None if is_users_choice else _larger_embedder(task, embedding)
    plain = replace(plain, embedder=embedder)
    direct = _direct_routes(task, plain)
    large: list[Route] = [*direct]
    cascade = Cascaded("cascade", plain, share)
    if not plain.shortlist and _is_faster(task, cascade, direct[0]):
        large.append(cascade)
    routes += large
    if larger:
        name = specs.LARGER_EMBEDDER
        routes.append(_one_pass(name, plain, larger))
        # With another shortlist, the large model would have to score dev again.
        for route in () if plain.shortlist else large:
            partnered = replace(route.plain, embedder=larger)
            routes.append(replace(route, name=f"{route.name} with {name}", plain=partnered))
    teacher = min(direct, key=lambda route: route.seconds_to_fit(task))
    student = _student(task, teacher.plain, budget - embedding.seconds_to_fit(task))
    if student.lessons <= len(task.unlabelled):
        routes.append(student)
    return routes


def _one_pass(name: str, plain: Profile, embedder: EmbedderSpec) -> OnePass:
    return OnePass(name, replace(plain, scorers=(embedder,), embedder=embedder, shortlist=None))


def _larger_embedder(task: Task, smaller: OnePass) -> EmbedderSpec | None:
    """It is downloaded only if it may be fast enough, and left out if it cannot be had."""
    each = task.seconds_a_document(smaller.plain)
    seconds = task.corpus.documents * each * _LARGER_IS_AT_LEAST + cost.START_SECONDS
    if seconds > (task.settings.seconds_allowed or 0):
        return None
    name = specs.LARGER_EMBEDDER
    try:
        spec = specs.embedder_named(name, task.settings, task.runner.host.hardware)
        backend = task.runner.backend(spec)
        if not backend.is_ready:
            size = size_text(backend.download_size())
            log.info("There is time for %s, so it is downloaded (%s) to compare.", name, size)
            backend.download()
    except SetscError as error:
        log.info("%s is left out of the comparison. %s", name, error)
        return None
    return spec


def _direct_routes(task: Task, plain: Profile) -> list[Direct]:
    """The large model as it was given, then with each shortcut that is faster here."""
    large = plain.pair_scorers
    hardware = task.runner.host.hardware
    given = Direct("read-once" if large[0].read_once else "exact", plain)
    routes = [given]
    if all(spec.can_read_once() and not spec.joint for spec in large):
        once = Direct("read-once", plain.with_specs(read_once))
        if _is_faster(task, once, given):
            routes.append(once)
    if hardware.is_cpu and all(spec.bears_int8_arithmetic and not spec.int8 for spec in large):
        for base in list(routes):
            name = "int8" if base.name == "exact" else f"{base.name} int8"
            small = base.plain.with_specs(
                lambda spec: spec if spec == plain.embedder else in_eight_bits(spec, hardware)
            )
            if _is_faster(task, Direct(name, small), base):
                routes.append(Direct(name, small))
    return routes


def _is_faster(task: Task, shortcut: Route, base: Route) -> bool:
    seconds = task.seconds_a_document(shortcut.labeller())
    return seconds * _WORTH_A_SHORTCUT < task.seconds_a_document(base.labeller())


def _student(task: Task, teacher: Profile, seconds: float) -> Student:
    """With as many lessons as can be had in this time."""
    untaught = Student("student", teacher, lessons=0)
    spare = seconds - untaught.seconds_to_fit(task)
    affordable = int(spare / task.seconds_a_document(teacher)) - 1
    return replace(untaught, lessons=min(max(affordable, _FEWEST_LESSONS), _MOST_LESSONS))
