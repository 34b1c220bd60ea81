"""An embedder's results for one block: from the cache where they are, and else from a host."""

from collections.abc import Sequence
from dataclasses import dataclass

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
class Embeddings:
    cache: ScoreCache
    host: Host
    progress: Progress
    spec: EmbedderSpec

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
        vectors = self.cache.read_vectors(self.spec.key, keys)
        words = StoredWords(self.cache, self.spec)
        answered = words.recall(query, list(vectors)) if query else vectors.keys()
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

    def tokens(self, texts: Sequence[str]) -> list[Tokens]:
        """They are large, so only the labels' and those that supply anchors are asked for."""
        keys = [digest(text) for text in texts]
        words = StoredWords(self.cache, self.spec)
        known = words.read_tokens(keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        if missing:
            missing_keys = list(missing)
            embedder = self.host.embedder(self.spec)
            for batch in embedder.embed(list(missing.values()), keep_tokens=True):
                done = [missing_keys[row] for row in batch.documents]
                fresh = dict(zip(done, batch.tokens or (), strict=True))
                self.cache.write_vectors(self.spec.key, _vectors_of(done, batch))
                words.write_tokens(fresh)
                known |= fresh
        return [known[key] for key in keys]

    def _with_tokens(self, texts: Sequence[str]) -> tuple[np.ndarray, list[Tokens]]:
        tokens = self.tokens(texts)
        return self.read(texts).vectors, tokens


def _vectors_of(keys: Sequence[bytes], batch: Embedded) -> dict[bytes, tuple[np.ndarray, bool]]:
    return dict(zip(keys, zip(batch.vectors, batch.cut.tolist(), strict=True), strict=True))
