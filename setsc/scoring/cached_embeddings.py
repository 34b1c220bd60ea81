"""An embedder's results for one block: from the cache where they are, and else from a host."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from setsc.data.digests import digest
from setsc.scoring.cache import ScoreCache
from setsc.scoring.features import (
    NEUTRAL,
    UNRELATED,
    WORDS_FORM,
    Tokens,
    WordAnswers,
    WordQuery,
    WordRequest,
    similarity_scores,
)
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Progress, ScoreMatrix
from setsc.scoring.spec import Embedded, EmbedderSpec

_TEXTS_AT_ONCE = 16


@dataclass(frozen=True)
class LazyQuery:
    """Making the query needs the model, so that waits for a text whose answer is not stored."""

    key: tuple[str, ...]
    make: Callable[[], WordQuery]


@dataclass(frozen=True)
class LabelSide:
    """What texts are compared with. It is the same for every block of a job."""

    vectors: np.ndarray
    unrelated: np.ndarray
    query: LazyQuery | None


@dataclass(frozen=True)
class Read:
    vectors: np.ndarray
    cut: np.ndarray
    words: WordAnswers | None


@dataclass(frozen=True)
class Parsed:
    """All that a pass gives of one text, from which any query can be answered."""

    vector: np.ndarray
    is_cut: bool
    tokens: Tokens


class StoredWords:
    """Gathers the answers to one query, by the texts' digests. No tokens are stored."""

    def __init__(self, cache: ScoreCache, spec: EmbedderSpec, query_key: tuple[str, ...]) -> None:
        self.cache = cache
        self.scorer = f"{spec.key} {WORDS_FORM}"
        _, labels, anchors = query_key
        self._names = [f"labels {labels}", f"anchors {anchors}"]
        self._found: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def answered(self) -> Set[bytes]:
        return self._found.keys()

    def recall(self, keys: Sequence[bytes]) -> None:
        stored = self.cache.read_states(self.scorer, keys, self._names)
        for row, key in enumerate(keys):
            if (row, 0) in stored and (row, 1) in stored:
                scores = stored[row, 0].view("<f4").reshape(2, -1)
                self._found[key] = (scores, stored[row, 1].view(np.uint8))

    def add(self, keys: Sequence[bytes], answers: WordAnswers) -> None:
        of_labels, of_anchors = self._names
        entries = {}
        for key, scores, matches in zip(keys, answers.scores, answers.matches, strict=True):
            self._found[key] = (scores, matches)
            entries[key, of_labels] = scores.astype("<f4")
            entries[key, of_anchors] = matches
        self.cache.write_states(self.scorer, entries)

    def answers(self, keys: Sequence[bytes]) -> WordAnswers:
        scores, matches = zip(*(self._found[key] for key in keys), strict=True)
        return WordAnswers(np.stack(scores), np.stack(matches))


@dataclass(frozen=True)
class CachedEmbedder:
    cache: ScoreCache
    host: Host
    progress: Progress
    spec: EmbedderSpec
    in_hand: Mapping[bytes, Parsed] = field(default_factory=dict)  # by the text's digest

    def label_side(self, labels: Sequence[str], request: WordRequest | None) -> LabelSide:
        query = None
        if request:
            key = (self.spec.key, digest(*labels).hex(), request.digest)

            def make() -> WordQuery:
                sides = self._with_tokens(labels), self._with_tokens(NEUTRAL)
                return WordQuery.of(key, request, *sides)

            query = LazyQuery(key, cache(make))
        sentences = [self.spec.sentence(label) for label in labels]
        return LabelSide(self.read(sentences).vectors, self.read(UNRELATED).vectors, query)

    def similarities(
        self, texts: Sequence[str], labels: LabelSide, wanted: np.ndarray, share: float
    ) -> ScoreMatrix:
        """Each text counts as this `share` of a document's progress."""
        found = self.read(texts, labels.query, share, len(labels.vectors) if share else 0)
        scores = similarity_scores(found.vectors, labels.vectors, labels.unrelated)
        scores = np.where(wanted, scores, np.nan)
        return ScoreMatrix(scores, found.cut, vectors=found.vectors, words=found.words)

    def read(
        self,
        texts: Sequence[str],
        query: LazyQuery | None = None,
        share: float = 0,
        pairs_each: int = 0,
    ) -> Read:
        """One pass gives a text's vector and its answer to the query."""
        keys = [digest(text) for text in texts]
        held = {key: self.in_hand[key] for key in keys if key in self.in_hand}
        vectors = {key: (each.vector, each.is_cut) for key, each in held.items()}
        vectors |= self.cache.read_vectors(self.spec.key, keys)
        words = self._known_words(query, list(vectors)) if query else None
        answered = words.answered if words else vectors.keys()
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in answered}
        reused = len(texts) - len(missing)
        self.progress.reused += reused * pairs_each
        self.progress.advance(reused * share, 0)
        if missing:
            batches = self.host.embed(
                self.spec, list(missing.values()), query.make() if query else None
            )
            missing_keys = list(missing)
            if share:
                self.progress.working()
            for batch in batches:
                done = [missing_keys[row] for row in batch.documents]
                fresh = _vectors_of(done, batch)
                self.cache.write_vectors(self.spec.key, fresh)
                vectors = fresh | vectors  # A stored vector is never replaced.
                if words and batch.words:
                    words.add(done, batch.words)
                self.progress.advance(len(done) * share, len(done) * pairs_each)
        return Read(
            vectors=np.stack([vectors[key][0] for key in keys]),
            cut=np.array([vectors[key][1] for key in keys]),
            words=words.answers(keys) if words else None,
        )

    def _known_words(self, query: LazyQuery, keys: Sequence[bytes]) -> StoredWords:
        """The answers that are stored, or that follow from the tokens in hand."""
        words = StoredWords(self.cache, self.spec, query.key)
        words.recall(keys)
        rest = [key for key in keys if key in self.in_hand and key not in words.answered]
        for start in range(0, len(rest), _TEXTS_AT_ONCE):
            from setsc.scoring.embedder import answers_from

            some = rest[start : start + _TEXTS_AT_ONCE]
            tokens = [self.in_hand[key].tokens for key in some]
            words.add(some, answers_from(query.make(), tokens, self.spec.precision))
        return words

    def parsed(self, texts: Sequence[str]) -> dict[bytes, Parsed]:
        """Tokens are large, so only the labels' and those that supply anchors are asked for."""
        by_key = {digest(text): text for text in texts}
        keys = list(by_key)
        vectors = self.cache.read_vectors(self.spec.key, keys)
        tokens: dict[bytes, Tokens] = {}
        for batch in self.host.embed(self.spec, list(by_key.values()), keep_tokens=True):
            done = [keys[row] for row in batch.documents]
            self.cache.write_vectors(self.spec.key, _vectors_of(done, batch))
            tokens |= zip(done, batch.tokens or (), strict=True)
            vectors = _vectors_of(done, batch) | vectors
        return {key: Parsed(*vectors[key], tokens[key]) for key in keys}

    def _with_tokens(self, texts: Sequence[str]) -> tuple[np.ndarray, list[Tokens]]:
        parsed = self.parsed(texts)
        in_order = [parsed[digest(text)] for text in texts]
        return np.stack([each.vector for each in in_order]), [each.tokens for each in in_order]


def _vectors_of(keys: Sequence[bytes], batch: Embedded) -> dict[bytes, tuple[np.ndarray, bool]]:
    return dict(zip(keys, zip(batch.vectors, batch.cut.tolist(), strict=True), strict=True))
