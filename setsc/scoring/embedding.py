"""Texts to unit vectors with a sentence-embedding model. similarity.py turns them into scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from setsc.models.encoder import Bert
from setsc.models.pretrained import EmbeddingModel
from setsc.scoring.batching import Batcher
from setsc.scoring.frames import Framer
from setsc.scoring.per_label import Pair
from setsc.scoring.scorer import Embedded


@dataclass
class SentenceEmbedder:
    model: Bert | EmbeddingModel
    framer: Framer
    batcher: Batcher

    def embed(self, texts: Sequence[str]) -> Iterator[Embedded]:
        frame = self.framer.for_label("")
        items = [Pair(row, 0, ids, frame) for row, ids in enumerate(self.framer.documents(texts))]
        for batch, vectors in self.batcher.run(items, Pair.length, self._vectors):
            rows = np.array([p.row for p in batch])
            cut = np.array([p.is_cut for p in batch])
            yield Embedded(rows, np.stack(vectors), cut)

    def _vectors(self, batch: list[Pair]) -> np.ndarray:
        return self.model.vectors([item.request() for item in batch]).cpu().numpy()
