"""From texts to evidence: all that a recipe's models say of them, for a fit or a prediction."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from setsc.calibration.evidence import AnchorPool, Evidence, Words, scorer_name
from setsc.calibration.few_shot.words import Anchors
from setsc.calibration.selection import Fit
from setsc.engine.readings import Readings
from setsc.files.read.cleaning import cleaned, readable
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.profile.recipe import Recipe
from setsc.scoring.spec import EmbedderSpec, ScorerSpec
from setsc.scoring.words import WordRequest
from setsc.wording import some

_NO_ANCHORS = WordRequest()


@dataclass(frozen=True)
class Observed:
    evidence: Evidence
    first: ScoreMatrix  # the first scorer's, whose raw scores and passages the outputs give
    cut: np.ndarray  # the documents of which only the start was read
    errors: dict[int, str]  # by row, the labels that a server gave no score, and why


def as_read(recipe: Recipe, texts: Sequence[str]) -> list[str]:
    if recipe.text_rules == 1:
        return list(map(cleaned, texts)) if recipe.clean else list(texts)
    return [readable(text, recipe.clean) for text in texts]


def scoring_task(
    runner: Runner, recipe: Recipe, title: str, documents: int | None
) -> AbstractContextManager[None]:
    return runner.progress.task(title, documents, len(recipe.slowest))


def observe(
    readings: Readings, recipe: Recipe, fit: Fit | None = None, suppliers: Readings | None = None
) -> Observed:
    """For a prediction by this `fit`, or else for a fit whose anchors come from the `suppliers`.

    Those are the texts themselves unless others are given.
    """
    evidence = embedded(readings, recipe, fit, suppliers)
    wanted = let_through(recipe, evidence, fit)

    def scores_of(spec: ScorerSpec) -> ScoreMatrix:
        counted = spec in recipe.slowest
        if spec is recipe.static:
            return readings.runner.scores(spec, readings.texts, recipe.phrases)
        if not isinstance(spec, EmbedderSpec):
            return readings.pairs(spec, recipe.phrases, wanted, recipe.features.states, counted)
        found = readings.embedded(spec, recipe.phrases, None, counted)
        return found if wanted is None else found.only(wanted)

    matrices = {scorer_name(index): scores_of(spec) for index, spec in enumerate(recipe.scorers)}
    states = {name: found.states for name, found in matrices.items() if found.states is not None}
    evidence = replace(
        evidence,
        scores={name: found.scores for name, found in matrices.items()},
        states=states if recipe.features.states else {},
    )
    first = matrices[scorer_name(0)]  # A server is always the first scorer.
    errors = {
        row: f"no score for {some([recipe.names[n] for n in failure.labels], 5)}: {failure.reason}"
        for row, failure in first.failures.items()
    }
    cut = np.any([found.cut for found in matrices.values()], axis=0)
    return Observed(evidence, first, cut & (not recipe.embeds_in_windows), errors)


def embedded(
    readings: Readings,
    recipe: Recipe,
    fit: Fit | None = None,
    suppliers: Readings | None = None,
    counted: bool = True,
) -> Evidence:
    """The embedder's part of the evidence, from one pass."""
    spec = recipe.embedder
    features = recipe.features
    if not spec:
        return Evidence({})
    evidence = Evidence({}, grams=readings.grams if features.texts else None)
    in_windows = spec.long != "cut" and features.whole
    meets_labels = features.words or recipe.gate or spec in recipe.scorers
    if fit and not meets_labels and not in_windows:  # A stored cache may hold nothing more.
        return replace(evidence, vectors=readings.vectors(spec))

    request = _NO_ANCHORS if features.words else None
    pool = None
    numbers = np.zeros(0, int)
    if fit and fit.anchors:
        request = _request_for(fit.anchors)
        numbers = fit.anchors.numbers
    elif features.anchors:
        pool = (suppliers or readings).pool(spec)
        request = _request_for(pool)
        numbers = np.arange(len(pool.states))
    found = readings.embedded(spec, recipe.phrases, request, counted and spec in recipe.slowest)
    evidence = replace(evidence, similar=found.scores)
    if features.texts:
        evidence = replace(
            evidence, vectors=found.vectors if in_windows else readings.vectors(spec)
        )
    if request and found.words:
        matches = found.words.matches[:, : len(numbers)]
        keys = readings.keys if pool else None
        evidence = replace(evidence, words=Words(found.words.scores, matches, numbers, pool, keys))
    return evidence


@lru_cache(maxsize=4)
def _request_for(source: Anchors | AnchorPool) -> WordRequest:
    """The same object for every block, so that the labels' side is worked out once."""
    return WordRequest(source.states)


def let_through(recipe: Recipe, embedded: Evidence, fit: Fit | None = None) -> np.ndarray | None:
    """The pairs that the recipe's gate leaves for the scorers. None means all."""
    similar = embedded.similar
    if not recipe.shortlist or similar is None:
        return fit.unsure(embedded) if fit else None
    # Ties go by the label's text, so that the order of the list cannot decide them.
    by_text = np.broadcast_to(np.argsort(np.argsort(recipe.phrases)), similar.shape)
    ranks = np.lexsort((by_text, -similar), axis=1).argsort(axis=1)
    wanted = ranks < recipe.shortlist
    rules = recipe.constraints
    for members in (np.array(rules.groups[name]) for name in rules.required):
        wanted[np.arange(len(similar)), members[ranks[:, members].argmin(axis=1)]] = True
    return wanted
