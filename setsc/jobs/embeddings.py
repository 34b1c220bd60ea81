"""An embedder's results for one block: from the cache where they are, and else from a host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from setsc.jobs.cache import ScoreCache, digest
from setsc.jobs.hosts import Host
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.progress import Progress
from setsc.jobs.stored_words import StoredWords
from setsc.scoring.scorer import Embedded
from setsc.scoring.similarity import UNRELATED, similarity_scores
from setsc.scoring.spec import EmbedderSpec
from setsc.scoring.words import NEUTRAL, Tokens, WordAnswers, WordQuery, WordRequest


@dataclass(frozen=True)
class LabelSide:
    """What texts are compared with. It is the same for every block of a job."""

    vectors: np.ndarray
    unrelated: np.ndarray
    query: WordQuery | None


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


@dataclass(frozen=True)
class Embeddings:
    cache: ScoreCache
    host: Host
    progress: Progress
    spec: EmbedderSpec
    in_hand: Mapping[bytes, Parsed] = field(default_factory=dict)  # by the text's digest

    def label_side(self, labels: Sequence[str], request: WordRequest | None) -> LabelSide:
        query = None
        if request:
            key = (self.spec.key, digest(*labels).hex(), request.digest)
            query = WordQuery.of(
                key, request, self._with_tokens(labels), self._with_tokens(NEUTRAL)
            )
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
        query: WordQuery | None = None,
        share: float = 0,
        pairs_each: int = 0,
    ) -> Read:
        """One pass gives a text's vector and its answer to the query."""
        keys = [digest(text) for text in texts]
        held = {key: self.in_hand[key] for key in keys if key in self.in_hand}
        vectors = {key: (each.vector, each.is_cut) for key, each in held.items()}
        vectors |= self.cache.read_vectors(self.spec.key, keys)
        words = StoredWords(self.cache, self.spec)
        tokens = {key: each.tokens for key, each in held.items()}
        answered = words.recall(query, list(vectors), tokens) if query else vectors.keys()
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in answered}
        reused = len(texts) - len(missing)
        self.progress.reused += reused * pairs_each
        self.progress.advance(reused * share, 0)
        if missing:
            embedder = self.host.embedder(self.spec)
            missing_keys = list(missing)
            if share:
                self.progress.working()
            for batch in embedder.embed(list(missing.values()), query):
                done = [missing_keys[row] for row in batch.documents]
                fresh = _vectors_of(done, batch)
                self.cache.write_vectors(self.spec.key, fresh)
                vectors = fresh | vectors  # A stored vector is never replaced.
                if query and batch.words:
                    words.add(query, done, batch.words)
                self.progress.advance(len(done) * share, len(done) * pairs_each)
        return Read(
            vectors=np.stack([vectors[key][0] for key in keys]),
            cut=np.array([vectors[key][1] for key in keys]),
            words=words.answers(keys) if query else None,
        )

    def parsed(self, texts: Sequence[str]) -> dict[bytes, Parsed]:
        """Tokens are large, so only the labels' and those that supply anchors are asked for."""
        by_key = {digest(text): text for text in texts}
        words = StoredWords(self.cache, self.spec)
        tokens = words.read_tokens(list(by_key))
        vectors = self.cache.read_vectors(self.spec.key, list(by_key))
        if missing := [key for key in by_key if key not in tokens or key not in vectors]:
            embedder = self.host.embedder(self.spec)
            for batch in embedder.embed([by_key[key] for key in missing], keep_tokens=True):
                done = [missing[row] for row in batch.documents]
                fresh = dict(zip(done, batch.tokens or (), strict=True))
                self.cache.write_vectors(self.spec.key, _vectors_of(done, batch))
                words.write_tokens(fresh)
                tokens |= fresh
                vectors = _vectors_of(done, batch) | vectors
        return {key: Parsed(*vectors[key], tokens[key]) for key in by_key}

    def _with_tokens(self, texts: Sequence[str]) -> tuple[np.ndarray, list[Tokens]]:
        parsed = self.parsed(texts)
        in_order = [parsed[digest(text)] for text in texts]
        return np.stack([each.vector for each in in_order]), [each.tokens for each in in_order]


def _vectors_of(keys: Sequence[bytes], batch: Embedded) -> dict[bytes, tuple[np.ndarray, bool]]:
    return dict(zip(keys, zip(batch.vectors, batch.cut.tolist(), strict=True), strict=True))
