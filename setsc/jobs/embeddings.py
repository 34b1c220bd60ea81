"""An embedder's vectors for one block: from the cache where they are, and else from a host."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from setsc.jobs.cache import ScoreCache, digest
from setsc.jobs.hosts import Host
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.progress import Progress
from setsc.scoring.similarity import UNRELATED, similarity_scores
from setsc.scoring.spec import EmbedderSpec


@dataclass(frozen=True)
class Embeddings:
    cache: ScoreCache
    host: Host
    progress: Progress
    spec: EmbedderSpec

    def similarities(
        self, texts: Sequence[str], labels: Sequence[str], wanted: np.ndarray, share: float
    ) -> ScoreMatrix:
        """Each text counts as this `share` of a document's progress."""
        of_labels, _ = self.vectors([self.spec.sentence(label) for label in labels])
        unrelated, _ = self.vectors(UNRELATED)
        vectors, cut = self.vectors(texts, share, len(labels) if share else 0)
        scores = similarity_scores(vectors, of_labels, unrelated)
        return ScoreMatrix(np.where(wanted, scores, np.nan), cut)

    def vectors(
        self, texts: Sequence[str], share: float = 0, pairs_each: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The texts' vectors, and which of the texts were cut."""
        keys = [digest(text) for text in texts]
        known = self.cache.read_vectors(self.spec.key, keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        reused = len(texts) - len(missing)
        self.progress.reused += reused * pairs_each
        self.progress.advance(reused * share, 0)
        if missing:
            embedder = self.host.embedder(self.spec)
            missing_keys = list(missing)
            if share:
                self.progress.working()
            for batch in embedder.embed(list(missing.values())):
                found = zip(batch.documents, batch.vectors, batch.cut.tolist(), strict=True)
                fresh = {missing_keys[row]: (vector, cut) for row, vector, cut in found}
                self.cache.write_vectors(self.spec.key, fresh)
                known |= fresh
                self.progress.advance(len(fresh) * share, len(fresh) * pairs_each)
        return np.stack([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])
