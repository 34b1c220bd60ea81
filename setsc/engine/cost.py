"""What a job would take, without running it. `--dry-run` and `--within` share this estimate."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.few_shot.texts import TextModel
from setsc.engine.dev_sets import CorpusSample
from setsc.engine.observing import as_read
from setsc.engine.tone import labels_a_document, phrases_of_tone
from setsc.jobs.planning import tokens_a_second, workload
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.profile.recipe import Recipe
from setsc.scoring.scorer import Workload
from setsc.scoring.spec import ScorerSpec

_SAMPLE = 256
# Rough costs that no sample shows: starting Python, loading weights, and reading and writing rows.
START_SECONDS = 6.0
_BYTES_A_SECOND = 5e8
_SECONDS_A_ROW = 1e-5
_SECONDS_A_CELL = 1e-7
_SECONDS_TO_CACHE = 2e-4  # a document's scores
_STATIC_START_SECONDS = 1.0
_STATIC_CHARACTERS_A_SECOND = 1e7
_WITH_ANCHORS = 1.1  # of an embedder's time


@dataclass(frozen=True)
class ModelForecast:
    spec: ScorerSpec
    download: int
    has_weights: bool
    memory: int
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
    learned = [
        model for stage in profile.rule.calibrator.stages for model in stage.learned.values()
    ]
    models = [model for model in learned if isinstance(model, TextModel)]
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
    caching = 0 if recipe.static else _SECONDS_TO_CACHE
    return seconds / len(texts) + caching + _SECONDS_A_ROW + _SECONDS_A_CELL * len(profile.labels)


def seconds_for(runner: Runner, profile: Profile, corpus: CorpusSample) -> float:
    """The whole of `classify`, with nothing cached."""
    weights = sum(runner.backend(spec).memory for spec in profile.recipe.specs)
    each = seconds_a_document(runner, profile, corpus.texts)
    start = _STATIC_START_SECONDS if profile.recipe.static else START_SECONDS
    return start + weights / _BYTES_A_SECOND + corpus.documents * each


def seconds_for_a_table(corpus: CorpusSample, labels: int) -> float:
    """The same for a static student that has not been taught yet, and so cannot be timed."""
    looking_up = np.mean(list(map(len, corpus.texts))) / _STATIC_CHARACTERS_A_SECOND
    each = float(looking_up) + _SECONDS_A_ROW + _SECONDS_A_CELL * labels
    return _STATIC_START_SECONDS + corpus.documents * each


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
        prompt = backend.rendered(read[0], phrases)
        download = backend.download_size()
        return ModelForecast(spec, download, backend.is_ready, backend.memory, prompt, work)

    models = [of_model(spec, recipe.phrases[: recipe.shortlist], totals[spec]) for spec in totals]
    tones = phrases_of_tone(recipe)[:: len(recipe.labels)]
    if judge_of_tone:
        given = sample.documents * labels_a_document(profile)
        sampled = astuple(workload(runner, judge_of_tone, read, tones))
        work = Workload(*(round(each * given / len(read)) for each in sampled))
        models.append(replace(of_model(judge_of_tone, tones, work), is_for_tone=True))
    can_run = all(model.has_weights and model.memory <= room for model in models)
    if recipe.is_remote or not can_run:  # A dry run sends nothing.
        return Forecast(documents, models, None, sample.texts)
    seconds = seconds_for(runner, profile, sample)
    if judge_of_tone:
        seconds += models[-1].work.tokens / tokens_a_second(runner, judge_of_tone, read, tones)
    return Forecast(documents, models, seconds, sample.texts)
