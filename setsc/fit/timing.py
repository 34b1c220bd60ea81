"""Time: what a job would take, and what `--within` has time for."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from statistics import fmean

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.sampling import USUAL_LESSONS, CorpusSample
from setsc.fit.observing import as_read, phrases_of_tone
from setsc.fit.training import Trainer
from setsc.heads.evidence import Evidence
from setsc.heads.texts import TextModel, count_grams
from setsc.messages import counted, duration, log
from setsc.profile import Profile, Recipe, Route
from setsc.scoring.cache import ScoreCache
from setsc.scoring.matrix import Workload
from setsc.scoring.runner import Runner
from setsc.scoring.spec import Backend, EmbedderSpec, ScorerSpec
from setsc.settings import Settings

_SAMPLE_SECONDS = 2.0
_LABELS_TIMED = 8
_SAMPLE = 256
SECONDS_A_FIT = 15.0
_LEAST_BUDGET = 120.0
_WORTH_A_SHORTCUT = 1.15  # One that is not this much faster is no route of its own.
_LARGER_IS_AT_LEAST = 4  # times as slow. It has eight times the arithmetic for each token.
_FEWEST_LESSONS = 200
_FEWEST_ROWS = 200
_MOST_ROWS = 5000  # The time of a fit grows with their cube.
_SECONDS_FOR_DEV = 1800.0
_SECONDS_FOR_TABLES = 60.0  # to train one for each fold, and one for all of dev
_SECONDS_FOR_STATIC_LESSONS = 180.0
_MARGIN = 1.1  # for the error of an estimated time
# Rough costs that no sample shows: starting Python, loading weights, and reading and writing rows.
START_SECONDS = 6.0
_BYTES_A_SECOND = 5e8
_SECONDS_A_ROW = 1e-5
_SECONDS_A_CELL = 1e-7
_SECONDS_TO_CACHE = 2e-4  # a document's scores
_STATIC_START_SECONDS = 1.0
_STATIC_CHARACTERS_A_SECOND = 1e7
_WITH_ANCHORS = 1.1  # of an embedder's time


def workload(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> Workload:
    texts = [text for text in texts if text.strip()]
    passages = [passage for each in runner.passages(spec, texts) for passage in each]
    work = runner.backend(spec).workload(passages, labels)
    return replace(work, pairs=len(texts) * len(labels))


def tokens_a_second(
    runner: Runner, spec: ScorerSpec, texts: Sequence[str], labels: Sequence[str]
) -> float:
    """Timed once a run, on a few of the texts, with an empty cache and the model already warm."""
    if spec.key in runner.rates:
        return runner.rates[spec.key]
    texts = _typical_first(texts, spec)
    if not spec.shares_document:  # Only there does the number of labels change a token's cost.
        labels = labels[:_LABELS_TIMED]
    warming_labels = labels[:1]
    step = 2 * runner.host.workers
    if isinstance(spec, EmbedderSpec):  # It reads the labels once a job, and a text costs little.
        warming_labels = labels
        step *= 8
    if spec.is_lookup:  # In a real job, it has met most words before.
        warming_texts = texts
        warming_labels = labels
        step = len(texts)
    else:  # A GPU checks its kernels again on a longer text, which must not count as scoring.
        warming_texts = [f"{texts[0][:100] if runner.host.hardware.is_cpu else texts[0]} ."]
    done = 0
    seconds = 0.0
    with closing(ScoreCache(None)) as cache:
        fresh = Runner(cache, runner.host)
        fresh.scores(spec, warming_texts, warming_labels)
        while done < len(texts) and seconds < _SAMPLE_SECONDS:
            started = time.perf_counter()
            fresh.scores(spec, texts[done : done + step], labels)
            seconds += time.perf_counter() - started
            done += step
            step *= 2
    runner.rates[spec.key] = workload(runner, spec, texts[:done], labels).tokens / seconds
    return runner.rates[spec.key]


def _typical_first(texts: Sequence[str], spec: ScorerSpec) -> list[str]:
    """A token costs more in a long text, so start at the length where half the work is done."""
    distinct = {text for text in texts if text.strip()} or {"text"}
    by_length = sorted(distinct, key=lambda text: (len(text), text))
    work = np.cumsum([min(len(text), 4 * spec.max_tokens) for text in by_length])
    return [by_length[index] for index in np.argsort(np.abs(work - work[-1] / 2))]


@dataclass(frozen=True)
class ModelForecast:
    spec: ScorerSpec
    backend: Backend
    prompt: str
    work: Workload
    is_for_tone: bool = False


@dataclass(frozen=True)
class Forecast:
    documents: int
    models: list[ModelForecast]
    seconds: float | None  # None without the weights
    sample: list[str]


def seconds_a_document(runner: Runner, profile: Profile, texts: Sequence[str]) -> float:
    """Tokens are counted over the texts, and each model's rate is timed on a few of them."""
    recipe = profile.recipe
    texts = texts[:_SAMPLE] or ["text"]
    started = time.perf_counter()
    texts = as_read(recipe, texts)
    models = [model for model in profile.head.learned if isinstance(model, TextModel)]
    if models:
        vectors = np.tile(models[0].centre, (len(texts), 1))
        evidence = Evidence({}, vectors=vectors, grams=count_grams(texts))
        for model in models:
            model.features(evidence)
    seconds = time.perf_counter() - started
    for spec in recipe.specs:
        rate = tokens_a_second(runner, spec, texts, recipe.phrases[: recipe.shortlist])
        if recipe.features.anchors and spec == recipe.embedder:
            rate /= _WITH_ANCHORS
        seconds += _work(runner, recipe, spec, texts).tokens / rate
    caching = 0 if recipe.is_lookup else _SECONDS_TO_CACHE
    return seconds / len(texts) + caching + _SECONDS_A_ROW + _SECONDS_A_CELL * len(profile.labels)


def seconds_for(runner: Runner, profile: Profile, corpus: CorpusSample) -> float:
    """The whole of `classify`, with nothing cached."""
    weights = sum(runner.backend(spec).memory for spec in profile.recipe.specs)
    each = seconds_a_document(runner, profile, corpus.texts)
    start = _STATIC_START_SECONDS if profile.recipe.is_lookup else START_SECONDS
    return start + weights / _BYTES_A_SECOND + corpus.documents * each


def speed_up(runner: Runner, exact: Profile, shortcut: Profile, texts: Sequence[str]) -> float:
    return seconds_a_document(runner, exact, texts) / seconds_a_document(runner, shortcut, texts)


def _work(runner: Runner, recipe: Recipe, spec: ScorerSpec, texts: Sequence[str]) -> Workload:
    """Which pairs a shortcut keeps is not known without running it; how many is."""
    if spec == recipe.embedder:
        return workload(runner, spec, texts, recipe.phrases)
    labels = recipe.phrases[: recipe.shortlist]
    share = recipe.cascade or 1.0
    work = workload(runner, spec, texts, labels)
    # A document that is read once costs most of its tokens however few labels are asked.
    tokens = work.tokens if spec.shares_document else round(work.tokens * share)
    requests = min(work.requests, round(work.pairs * share))
    return Workload(round(work.pairs * share), tokens, work.cut, requests)


def forecast(
    runner: Runner,
    profile: Profile,
    texts: Iterable[str],
    room: int,
    judge_of_tone: ScorerSpec | None = None,
) -> Forecast:
    """`room` is the device's memory."""
    recipe = profile.recipe
    documents = 0
    totals = dict.fromkeys(recipe.specs, Workload())

    def counting() -> Iterator[str]:
        nonlocal documents
        for block in runner.blocks(((text, text) for text in texts), 1):
            documents += len(block)
            read = as_read(recipe, block)
            for spec in totals:
                totals[spec] += _work(runner, recipe, spec, read)
            yield from block

    sample = CorpusSample.of(counting(), 0, _SAMPLE)
    read = as_read(recipe, sample.texts or [""])

    def of_model(spec: ScorerSpec, phrases: Sequence[str], work: Workload) -> ModelForecast:
        backend = runner.backend(spec)
        return ModelForecast(spec, backend, backend.rendered(read[0], phrases), work)

    models = [of_model(spec, recipe.phrases[: recipe.shortlist], totals[spec]) for spec in totals]
    tones = phrases_of_tone(recipe)[:: len(recipe.labels)]
    if judge_of_tone:
        labels_each = sum(each.rate for each in profile.record.residuals.values()) or 1.0
        given = sample.documents * labels_each
        sampled = astuple(workload(runner, judge_of_tone, read, tones))
        work = Workload(*(round(each * given / len(read)) for each in sampled))
        models.append(replace(of_model(judge_of_tone, tones, work), is_for_tone=True))
    can_run = all(model.backend.is_ready and model.backend.memory <= room for model in models)
    if recipe.is_remote or not can_run:  # A dry run sends nothing.
        return Forecast(documents, models, None, sample.texts)
    seconds = seconds_for(runner, profile, sample)
    if judge_of_tone:
        seconds += models[-1].work.tokens / tokens_a_second(runner, judge_of_tone, read, tones)
    return Forecast(documents, models, seconds, sample.texts)


def affordable_rows(runner: Runner, settings: Settings, plain: Profile, dev: Dataset) -> int | None:
    """How many rows there is time to learn from, unless that is all. A sheet is used whole.

    It is one of a few sizes, so that a second run draws the same rows.
    """
    texts = dev.take(dev.whole).texts
    rows = min(len(texts), _MOST_ROWS)
    if dev.is_sheet or rows <= _FEWEST_ROWS:
        return None
    if allowed := settings.seconds_allowed:  # Of the routes, only the embedder's is sure to run.
        rows = min(rows, _FEWEST_ROWS * int(max(allowed, _LEAST_BUDGET) // 60))
    # The search for the prompt is a second pass.
    elif (most := _SECONDS_FOR_DEV / 2 / seconds_a_document(runner, plain, texts)) < rows:
        rows = _FEWEST_ROWS << max(int(math.log2(most / _FEWEST_ROWS)), 0)
    if rows == len(texts):
        return None
    log.info(f"There is time for {rows:,} of the {len(texts):,} dev rows.")
    return rows


class Budget:
    """The time that `--within` allows for labelling the corpus, and as much for all the fits."""

    def __init__(self, trainer: Trainer) -> None:
        assert trainer.corpus
        self.trainer = trainer
        self.corpus = trainer.corpus
        self.allowed = trainer.settings.seconds_allowed or 0
        self.for_fits = max(self.allowed, _LEAST_BUDGET)
        self._started = time.monotonic()

    def _each(self, recipe: Recipe) -> float:
        return seconds_a_document(self.trainer.runner, Profile.of(recipe), self.corpus.texts)

    def to_label(self, route: Route) -> float:
        """A static student's time includes its teaching. Until then, it cannot be timed."""
        recipe = route.recipe
        if route.is_static:
            looking_up = fmean(map(len, self.corpus.texts)) / _STATIC_CHARACTERS_A_SECOND
            each = looking_up + _SECONDS_A_ROW + _SECONDS_A_CELL * len(recipe.labels)
            return self.to_fit(route) + _STATIC_START_SECONDS + self.corpus.documents * each
        if route.student:
            recipe = recipe.in_one_pass(route.student.embedder)
        return seconds_for(self.trainer.runner, Profile.of(recipe), self.corpus)

    def to_fit(self, route: Route) -> float:
        each = self._each(replace(route.recipe, cascade=None))
        on_dev = len(self.trainer.dev.targets) * each + SECONDS_A_FIT
        if route.student and route.is_static:  # The teachers of the folds read the texts again.
            return 2 * route.student.texts * each + _SECONDS_FOR_TABLES
        if route.student:  # The search for the teacher's prompt is a second pass.
            return 2 * on_dev + route.student.texts * each + 2 * SECONDS_A_FIT
        # The embedder reads the sample of the corpus too.
        return on_dev + len(self.trainer.others.texts) * each * (not route.recipe.pair_scorers)

    def is_faster(self, shortcut: Recipe, base: Recipe) -> bool:
        return self._each(shortcut) * _WORTH_A_SHORTCUT < self._each(base)

    def has_room_for_larger(self, smaller: Recipe) -> bool:
        seconds = self.corpus.documents * self._each(smaller) * _LARGER_IS_AT_LEAST
        return seconds + START_SECONDS <= self.allowed

    def texts_for_table(self, teacher: Recipe) -> int:
        """They take a third of the time at most."""
        seconds = min(_SECONDS_FOR_STATIC_LESSONS, self.for_fits / 3)
        return max(int(seconds / (2 * self._each(teacher))), USUAL_LESSONS)

    def texts_for_student(self, untaught: Route, first: Route) -> int:
        spare = self.for_fits - self.to_fit(first) - self.to_fit(untaught)
        affordable = int(spare / self._each(untaught.recipe)) - 1
        return min(max(affordable, _FEWEST_LESSONS), USUAL_LESSONS)

    def too_slow(self, offered: Sequence[Route]) -> list[Route]:
        """The first is kept in any case, and its static student wherever that is quicker."""
        first, *others = offered

        def is_too_slow(route: Route) -> bool:
            if route.is_static:
                return self.to_label(route) >= self.to_label(first)
            return self.to_label(route) * _MARGIN > self.allowed

        return list(filter(is_too_slow, others))

    def affordable(self, offered: Sequence[Route]) -> list[Route]:
        """The first route, and then others while the time lasts: static, then cheapest first."""
        first, *others = offered
        taken = [first]
        spent = self.to_fit(first)
        has_prompt = len(self.trainer.settings.prompt) == 1
        others.sort(key=lambda each: (not each.is_static, bool(each.student), self.to_fit(each)))
        for route in others:
            # A student is no more accurate than its teacher, so it is of use only without that.
            has_teacher = any(route.recipe == other.recipe for other in taken)
            if route.student and has_teacher and not route.is_static:
                continue
            seconds = self.to_fit(route)
            is_large = bool(route.recipe.pair_scorers)
            if is_large and not route.student:
                if any(route.recipe.scorers == other.recipe.scorers for other in taken):
                    seconds = SECONDS_A_FIT  # Dev is scored by then.
                elif not has_prompt:
                    seconds *= 2  # The search for the prompt is a second pass over dev.
            if spent + seconds > self.for_fits:
                log.debug(
                    f"Leaving out {route.name}, which would take {duration(seconds)} to rate."
                )
                continue
            taken.append(route)
            spent += seconds
            has_prompt = has_prompt or is_large
        log.debug(f"Routes: {', '.join(route.name for route in taken)}.")
        log.info(f"Rating {counted(len(taken), 'route')} will take about {duration(spent)}.")
        return taken

    def has_time_left(self, route: Route) -> bool:
        """An estimate may have been too low."""
        least = self.to_fit(route) if route.student else SECONDS_A_FIT
        return time.monotonic() - self._started + least <= self.for_fits
