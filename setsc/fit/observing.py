"""From texts to evidence, which is all that a recipe's models say of them, and on to label sets."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from setsc.data.digests import digest
from setsc.data.labels import Label, opposites
from setsc.data.predictions import Predictions
from setsc.data.read.cleaning import cleaned, readable
from setsc.fit.specs import Helpers
from setsc.heads.decisions import Decision
from setsc.heads.evidence import AnchorPool, Evidence, Words, scorer_name
from setsc.heads.head import Head
from setsc.heads.texts import count_grams
from setsc.heads.words import Anchors, draw_pool
from setsc.messages import UsageError, log, some
from setsc.models.checkpoint import is_reranker
from setsc.profile import Profile, Recipe
from setsc.scoring.cached import Parsed
from setsc.scoring.features import WordRequest
from setsc.scoring.matrix import ScoreMatrix
from setsc.scoring.runner import Runner
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

# Texts supply anchors up to this length in all. It is enough for every common word piece, and
# bounds the token states that have to be held.
_SUPPLYING_CHARACTERS = 200_000

_Model = tuple[str, str]  # a spec's key, and how it reads a long text
_NO_ANCHORS = WordRequest()
_TOO_CLOSE = 1.0  # between the two scores


@dataclass(frozen=True)
class _AskedPairs:
    asked: np.ndarray
    found: ScoreMatrix
    has_states: bool


@dataclass(frozen=True)
class _Pass:
    spec: EmbedderSpec
    phrases: Sequence[str]
    request: WordRequest | None
    found: ScoreMatrix

    def answers(self, request: WordRequest | None) -> bool:
        if not request or not self.request:
            return not request
        return not request.anchors.size or request.digest == self.request.digest


@dataclass
class Observer:
    runner: Runner
    texts: Sequence[str]  # as the models read them
    first_suppliers: Sequence[str] = ()  # of anchors
    keeps_states: bool = False  # It asks for them with every score, so no later fit scores again.

    def __post_init__(self) -> None:
        self._pairs: dict[tuple[ScorerSpec, tuple[str, ...]], _AskedPairs] = {}
        self._passes: dict[_Model, list[_Pass]] = {}
        self._parsed: dict[_Model, dict[bytes, Parsed]] = {}
        self._pools: dict[_Model, AnchorPool] = {}

    @cached_property
    def grams(self) -> Any:
        return count_grams(self.texts)

    @cached_property
    def keys(self) -> np.ndarray:
        """By which a fit knows the texts that supplied an anchor."""
        return _keys(self.texts)

    def pairs(
        self,
        spec: ScorerSpec,
        phrases: Sequence[str],
        wanted: np.ndarray | None,
        states: bool = False,
        counted: bool = True,
    ) -> ScoreMatrix:
        """A pair scorer reads only the documents of which it has not been asked all this."""
        shape = (len(self.texts), len(phrases))
        wanted = np.ones(shape, bool) if wanted is None else wanted
        states = states or self.keeps_states
        known = self._pairs.get((spec, tuple(phrases)))
        if not known or (states and not known.has_states):
            known = _AskedPairs(np.zeros(shape, bool), ScoreMatrix.unscored(*shape), states)
            self._pairs[spec, tuple(phrases)] = known
        # In a joint prompt, a score depends on which other labels are listed.
        asked = wanted if spec.joint else wanted | known.asked
        rows = np.flatnonzero(wanted.any(axis=1) & (asked != known.asked).any(axis=1)).tolist()
        if rows or not wanted.any():
            self.runner.progress.advance((len(self.texts) - len(rows)) * counted, 0)
        if rows:
            texts = [self.texts[row] for row in rows]
            found = self.runner.scores(spec, texts, phrases, asked[rows], counted, known.has_states)
            known.asked[rows] = asked[rows]
            known.found.put(rows, found)
        return known.found.only(wanted)

    def forget(self, spec: ScorerSpec, phrases: Sequence[str]) -> None:
        self._pairs.pop((spec, tuple(phrases)), None)

    def embedded(
        self,
        spec: EmbedderSpec,
        phrases: Sequence[str],
        request: WordRequest | None = None,
        counted: bool = True,
    ) -> ScoreMatrix:
        """One pass of an embedder serves every prompt, and every request that asks no more."""
        passes = self._passes.setdefault(_model(spec), [])
        for earlier in passes:
            if earlier.phrases == phrases and earlier.answers(request):
                if earlier.spec.wording == spec.wording:
                    return earlier.found
                return self.runner.reworded(spec, earlier.found, phrases)
        in_hand = self._parsed.get(_model(spec))
        scores = partial(self.runner.scores, spec, self.texts, phrases)
        found = scores(counted=counted, words=request, in_hand=in_hand)
        passes.append(_Pass(spec, phrases, request, found))
        return found

    def vectors(self, spec: EmbedderSpec, counted: bool = False) -> np.ndarray:
        """Of each text's start, however the spec reads a long one."""
        for earlier in self._passes.get((spec.key, "cut"), ()):
            assert earlier.found.vectors is not None
            return earlier.found.vectors
        return self.runner.vectors(spec, self.texts, counted)

    def pool(self, spec: EmbedderSpec) -> AnchorPool:
        """Tokens of these texts, from which each fit on them takes its anchors."""
        if (model := _model(spec)) not in self._pools:
            suppliers = list(dict.fromkeys([*self.first_suppliers, *self.texts]))
            lengths = np.cumsum([min(len(text), 4 * spec.max_tokens) for text in suppliers])
            texts = suppliers[: 1 + np.searchsorted(lengths, _SUPPLYING_CHARACTERS)]
            # Windows would move the cut by a few tokens, and so redraw every anchor.
            self._parsed[model] = parsed = self.runner.embeddings(spec).parsed(texts)
            tokens = [parsed[digest(text)].tokens for text in texts]
            ids = [each.ids for each in tokens]
            self._pools[model] = draw_pool(ids, [each.middle for each in tokens], _keys(texts))
        return self._pools[model]


def _model(spec: EmbedderSpec) -> _Model:
    return spec.key, spec.long


def _keys(texts: Sequence[str]) -> np.ndarray:
    return np.array([int.from_bytes(digest(text)[:7]) for text in texts])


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
    observer: Observer, recipe: Recipe, head: Head | None = None, suppliers: Observer | None = None
) -> Observed:
    """For a prediction by this `head`, or else for a fit whose anchors come from the `suppliers`.

    Those are the texts themselves unless others are given.
    """
    evidence = embedded(observer, recipe, head, suppliers)
    wanted = let_through(recipe, evidence, head)

    def scores_of(spec: ScorerSpec) -> ScoreMatrix:
        counted = spec in recipe.slowest
        if spec.is_lookup:  # That is quicker than remembering it.
            return observer.runner.scores(spec, observer.texts, recipe.phrases)
        if not isinstance(spec, EmbedderSpec):
            return observer.pairs(spec, recipe.phrases, wanted, recipe.features.states, counted)
        found = observer.embedded(spec, recipe.phrases, None, counted)
        return found if wanted is None else found.only(wanted)

    matrices = {scorer_name(index): scores_of(spec) for index, spec in enumerate(recipe.scorers)}
    states = {name: found.states for name, found in matrices.items() if found.states is not None}
    scores = {name: found.scores for name, found in matrices.items()}
    evidence = replace(evidence, scores=scores, states=states if recipe.features.states else {})
    first = matrices[scorer_name(0)]  # A server is always the first scorer.
    errors = {
        row: f"no score for {some([recipe.names[n] for n in failure.labels], 5)}: {failure.reason}"
        for row, failure in first.failures.items()
    }
    cut = np.any([found.cut for found in matrices.values()], axis=0)
    return Observed(evidence, first, cut & (not recipe.embeds_in_windows), errors)


def embedded(
    observer: Observer,
    recipe: Recipe,
    head: Head | None = None,
    suppliers: Observer | None = None,
    counted: bool = True,
) -> Evidence:
    """The embedder's part of the evidence, from one pass."""
    spec = recipe.embedder
    features = recipe.features
    if not spec:
        return Evidence({})
    evidence = Evidence({}, grams=observer.grams if features.texts else None)
    in_windows = spec.long != "cut" and features.whole
    meets_labels = features.words or recipe.is_gated or spec in recipe.scorers
    if head and not meets_labels and not in_windows:  # A stored cache may hold nothing more.
        return replace(evidence, vectors=observer.vectors(spec))

    request = _NO_ANCHORS if features.words else None
    pool = None
    numbers = np.zeros(0, int)
    if head and head.anchors:
        request = _request_for(head.anchors)
        numbers = head.anchors.numbers
    elif features.anchors:
        pool = (suppliers or observer).pool(spec)
        request = _request_for(pool)
        numbers = np.arange(len(pool.states))
    found = observer.embedded(spec, recipe.phrases, request, counted and spec in recipe.slowest)
    evidence = replace(evidence, similar=found.scores)
    if features.texts:
        vectors = found.vectors if in_windows else observer.vectors(spec)
        evidence = replace(evidence, vectors=vectors)
    if request and found.word_scores is not None and found.matches is not None:
        matches = found.matches[:, : len(numbers)]
        keys = observer.keys if pool else None
        evidence = replace(evidence, words=Words(found.word_scores, matches, numbers, pool, keys))
    return evidence


@lru_cache(maxsize=4)
def _request_for(source: Anchors | AnchorPool) -> WordRequest:
    """The same object for every block, so that the labels' side is worked out once."""
    return WordRequest(source.states)


def let_through(recipe: Recipe, embedded: Evidence, head: Head | None = None) -> np.ndarray | None:
    """The pairs that a shortlist or a cascade leaves for the scorers. None means all."""
    similar = embedded.similar
    if not recipe.shortlist or similar is None:
        return head.unsure(embedded) if head else None
    # Ties go by the label's text, so that the order of the list cannot decide them.
    by_text = np.broadcast_to(np.argsort(np.argsort(recipe.phrases)), similar.shape)
    ranks = np.lexsort((by_text, -similar), axis=1).argsort(axis=1)
    wanted = ranks < recipe.shortlist
    rules = recipe.constraints
    for members in (np.array(rules.groups[name]) for name in rules.required):
        wanted[np.arange(len(similar)), members[ranks[:, members].argmin(axis=1)]] = True
    return wanted


def predict(
    runner: Runner, profile: Profile, texts: Sequence[str], decision: Decision | None = None
) -> Predictions:
    if not profile.is_fitted and not profile.recipe.pair_scorers:
        _refuse_opposites(profile.labels)
    return predict_each(runner, [profile], texts, decision)[0]


def predict_each(
    runner: Runner,
    profiles: Sequence[Profile],
    texts: Sequence[str],
    decision: Decision | None = None,
) -> list[Predictions]:
    """For profiles with the same labels and cleaning, which share what their models have in common.

    It works in blocks, since hidden states and text features are far larger than the results.
    """
    recipe = profiles[0].recipe
    texts = as_read(recipe, texts)
    results = [Predictions.blank(p.names, p.recipe.otherwise, len(texts)) for p in profiles]
    # The one that observes most goes first, so that its pass serves the others.
    in_turn = sorted(zip(profiles, results, strict=True), key=lambda pair: _needs(pair[0]))
    with_text = [(row, text) for row, text in enumerate(texts) if text and not text.isspace()]
    runner.progress.advance((len(texts) - len(with_text)) * runner.progress.passes, 0)
    for rows in runner.blocks(with_text, len(recipe.labels), recipe.is_lookup):
        observer = Observer(runner, [texts[row] for row in rows])
        for profile, result in reversed(in_turn):
            _fill(result, rows, profile, observe(observer, profile.recipe, profile.head), decision)
    return results


@lru_cache(maxsize=4)
def _refuse_opposites(labels: tuple[Label, ...]) -> None:
    if both := opposites(labels):
        raise UsageError(
            f"An embedding model cannot tell {both[0]!r} from {both[1]!r} until it is calibrated, "
            "since it sees only what a text is about. Use --model deberta, or `setsc calibrate`."
        )


def _needs(profile: Profile) -> tuple[bool, int]:
    recipe = profile.recipe
    return recipe.features.states and not recipe.is_gated, sum(astuple(recipe.features))


def _fill(
    result: Predictions,
    rows: list[int],
    profile: Profile,
    observed: Observed,
    decision: Decision | None,
) -> None:
    failed = np.zeros(observed.first.scores.shape, bool)
    for row, failure in observed.first.failures.items():
        failed[row, failure.labels] = True
    decided = profile.head.predict(observed.evidence, decision, failed)
    places = np.array(rows)
    result.masked[places] = decided.masked
    result.chosen[places] = decided.chosen
    result.scores[places] = observed.first.scores
    result.cut[places] = observed.cut
    if profile.recipe.scorers[0].long == "max":
        result.passages.update({rows[row]: best for row, best in observed.first.passages.items()})
    result.errors.update({rows[row]: error for row, error in observed.errors.items()})


def judge_of_tone(recipe: Recipe, helpers: Helpers) -> ScorerSpec:
    """The profile's own large model. An embedder or a reranker sees only what a text is about."""
    able = [spec for spec in recipe.pair_scorers if not is_reranker(spec.model)]
    spec = able[0] if able else helpers.entailment_model_for(recipe.specs)
    if not able:
        log.warning(
            f"The profile's model cannot judge tone, so {spec.model} does. That takes two passes "
            "of it for each label given, and far longer than the labels. --dry-run estimates the "
            "time."
        )
    prompt = replace(spec.prompt, question="Is the writer {label}?")
    prompt = replace(prompt, hypothesis="The writer is {label}.")
    return replace(spec, prompt=prompt, mode="per-label", read_once=False)


def phrases_of_tone(recipe: Recipe) -> list[str]:
    tones = ("positive", "negative")
    return [f"{tone} about {phrase}" for tone in tones for phrase in recipe.phrases]


def with_tones(
    runner: Runner, judge: ScorerSpec, recipe: Recipe, texts: Sequence[str], found: Predictions
) -> Predictions:
    wanted = np.tile(found.chosen, 2)
    read = as_read(recipe, texts)
    answers = runner.scores(judge, read, phrases_of_tone(recipe), wanted)
    for failure in answers.failures.values():
        log.warning(f"Some tones are left unclear, since they got no score: {failure.reason}.")
    positive, negative = np.hsplit(answers.scores, 2)
    lead = np.nan_to_num(positive - negative)
    return replace(found, tones=(np.sign(lead) * (np.abs(lead) >= _TOO_CLOSE)).astype(np.int8))
