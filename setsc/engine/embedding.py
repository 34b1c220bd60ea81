"""What an embedder contributes to the evidence, for a prediction and for a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from setsc.calibration.evidence import AnchorPool, Evidence, Words
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.few_shot.words import draw_pool
from setsc.jobs.cache import digest
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.spec import EmbedderSpec
from setsc.scoring.words import WordRequest

# Texts supply anchors up to this length in all. It is enough for every common word piece, and
# bounds the token states that the cache has to hold.
_SUPPLYING_CHARACTERS = 200_000


def for_prediction(
    runner: Runner, profile: Profile, texts: Sequence[str], counted: bool
) -> tuple[Evidence, ScoreMatrix | None]:
    """From one pass of the profile's embedder."""
    spec = profile.embedder
    assert spec
    is_whole = spec.long == "max" and profile.reads_whole
    meets_labels = spec in profile.scorers or profile.shortlist or profile.is_cascade
    if not (meets_labels or profile.word_request or is_whole):
        return Evidence({}, vectors=runner.vectors(spec, texts), grams=count_grams(texts)), None
    found = runner.scores(spec, texts, profile.phrases, None, counted, words=profile.word_request)
    evidence = Evidence({}, similar=found.scores)
    if found.words:
        numbers = profile.word_model.numbers if profile.word_model else np.zeros(0, int)
        evidence = replace(evidence, words=Words(found.words.scores, found.words.matches, numbers))
    if profile.reads_texts:
        is_cut_apart = spec.long == "max" and not is_whole
        vectors = runner.vectors(spec, texts) if is_cut_apart else found.vectors
        evidence = replace(evidence, vectors=vectors, grams=count_grams(texts))
    return evidence, found


@dataclass(frozen=True)
class FittingView:
    """How one fit sees its texts: its examples, a corpus, and any that it is tried on."""

    runner: Runner
    embedder: EmbedderSpec
    phrases: Sequence[str]
    suppliers: Sequence[str] = ()  # of anchors, in order of preference
    has_words: bool = True

    @cached_property
    def pool(self) -> AnchorPool | None:
        if not self.suppliers or not self.has_words:
            return None
        texts = list(dict.fromkeys(self.suppliers))
        lengths = np.cumsum([min(len(text), 4 * self.embedder.max_tokens) for text in texts])
        texts = texts[: 1 + np.searchsorted(lengths, _SUPPLYING_CHARACTERS)]
        starts = [passages[0] for passages in self.runner.passages(self.embedder, texts)]
        tokens = self.runner.tokens(self.embedder, starts)
        return draw_pool([t.ids for t in tokens], [t.middle for t in tokens], _keys(texts))

    @cached_property
    def _request(self) -> WordRequest | None:
        if self.pool:
            return WordRequest(self.pool.states)
        return WordRequest() if self.has_words else None

    def of(self, texts: Sequence[str], evidence: Evidence | None = None) -> Evidence:
        """The evidence, with all that the embedder adds to it."""
        with self.runner.progress.task("Embedding", len(texts)):
            found = self.runner.scores(self.embedder, texts, self.phrases, words=self._request)
        words = None
        if found.words:
            numbers = np.arange(found.words.matches.shape[1])
            words = Words(found.words.scores, found.words.matches, numbers, self.pool, _keys(texts))
        return replace(
            evidence or Evidence({}),
            similar=found.scores,
            vectors=found.vectors,
            grams=count_grams(texts),
            words=words,
        )


def _keys(texts: Sequence[str]) -> np.ndarray:
    return np.array([int.from_bytes(digest(text)[:7]) for text in texts])
