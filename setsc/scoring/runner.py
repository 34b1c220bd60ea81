"""The score matrix for a spec, made block by block so that memory stays bounded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

import numpy as np

from setsc.scoring.cache import ScoreCache
from setsc.scoring.cached import CachedEmbedder, LabelSide, PairBlock, Parsed
from setsc.scoring.features import WordRequest, similarity_scores
from setsc.scoring.hosts import Host
from setsc.scoring.kinds import Static
from setsc.scoring.matrix import Progress, ScoreMatrix
from setsc.scoring.spec import Backend, EmbedderSpec, PairSpec, ScorerSpec

Item = TypeVar("Item")

_BLOCK_PAIRS = 8192
_BLOCK_DOCUMENTS = 512
_BLOCK_CHARACTERS = 8_000_000
_LOOKUPS_AT_ONCE = 16  # times the usual documents
_LABEL_LISTS_KEPT = 4


class Runner:
    def __init__(self, cache: ScoreCache, host: Host, progress: Progress | None = None) -> None:
        self.cache = cache
        self.host = host
        self.progress = progress or Progress()
        self.rates: dict[str, float] = {}  # tokens a second by a spec's key, once timed
        self.backend: Callable[[ScorerSpec], Backend] = host.backend
        self._label_sides = lru_cache(_LABEL_LISTS_KEPT)(
            lambda spec, labels, words, _keys: self.embeddings(spec).label_side(labels, words)
        )

    def close(self) -> None:
        self.host.close()
        self.cache.close()

    def blocks(
        self, items: Iterable[tuple[Item, str]], labels: int, is_lookup: bool = False
    ) -> Iterator[list[Item]]:
        """Group (item, text) so that the memory a block needs is bounded."""
        scale = _LOOKUPS_AT_ONCE if is_lookup else 1
        most = min(_BLOCK_DOCUMENTS, max(1, _BLOCK_PAIRS // labels)) * self.host.workers * scale
        block: list[Item] = []
        characters = 0
        for item, text in items:
            block.append(item)
            characters += len(text)
            if len(block) == most or characters > _BLOCK_CHARACTERS:
                yield block
                block = []
                characters = 0
        if block:
            yield block

    def passages(self, spec: ScorerSpec, texts: Sequence[str]) -> list[list[str]]:
        """What the model is given of each text: all of it, unless the spec asks for windows."""
        if spec.long == "cut":
            return [[text] for text in texts]
        return [
            [text[start:end].strip() for start, end in spans] if len(spans) > 1 else [text]
            for text, spans in zip(texts, self.backend(spec).windows(texts), strict=True)
        ]

    def scores(
        self,
        spec: ScorerSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray | None = None,
        counted: bool = True,
        states: bool = False,
        words: WordRequest | None = None,
        in_hand: Mapping[bytes, Parsed] | None = None,
    ) -> ScoreMatrix:
        """Empty texts are never scored. Work that is not `counted` does not show as progress.

        A pair scorer can add `states`, and an embedder `words`. It need not read what is `in_hand`.
        """
        if wanted is None:
            wanted = np.ones((len(texts), len(labels)), bool)
        has_text = np.array([bool(text.strip()) for text in texts], bool)
        wanted = wanted & has_text[:, None]
        worth = 1.0 if counted else 0.0
        if isinstance(spec, Static):
            return self._looked_up(spec, texts, worth).only(wanted)
        whole = ScoreMatrix.unscored(len(texts), len(labels))
        for block in self.blocks(enumerate(texts), len(labels)):
            rows = np.compress(wanted[block].any(axis=1), block).tolist()
            self.progress.advance((len(block) - len(rows)) * worth, 0)
            if not rows:
                continue
            by_document = self.passages(spec, [texts[row] for row in rows])
            sizes = [len(passages) for passages in by_document]
            passages = [passage for each in by_document for passage in each]
            asked = wanted[np.repeat(rows, sizes)]
            share = worth * len(rows) / len(passages)
            if isinstance(spec, EmbedderSpec):
                side = self._label_side(spec, labels, words)
                found = self.embeddings(spec, in_hand).similarities(passages, side, asked, share)
            else:
                assert isinstance(spec, PairSpec)
                pairs = PairBlock(self.cache, spec, passages, labels, asked, states)
                found = pairs.complete(self.host, self.progress, share)
            if len(passages) > len(rows):
                handicaps = np.vstack(list(map(spec.handicaps, sizes)))
                found = replace(found, scores=found.scores - handicaps).best_of(sizes, passages)
            if found.vectors is not None:
                found.vectors /= np.linalg.norm(found.vectors, axis=1, keepdims=True)
            whole.put(rows, found)
        return whole

    def vectors(
        self, spec: EmbedderSpec, texts: Sequence[str], counted: bool = False
    ) -> np.ndarray:
        blocks = self.blocks(((text, text) for text in texts), 1)
        worth = int(counted)
        found = [self.embeddings(spec).read(block, None, worth, worth) for block in blocks]
        return np.concatenate([vectors for vectors, *_ in found])

    def reworded(
        self, spec: EmbedderSpec, found: ScoreMatrix, labels: Sequence[str]
    ) -> ScoreMatrix:
        """An embedder's scores under this spec's prompt, from the vectors found under another."""
        side = self._label_side(spec, labels, None)
        assert found.vectors is not None
        scores = similarity_scores(found.vectors, side.vectors, side.unrelated)
        for row, windows in found.windows.items():
            own = similarity_scores(windows, side.vectors, side.unrelated)
            scores[row] = (own - spec.handicaps(len(windows))).max(axis=0)
        return replace(found, scores=np.where(np.isnan(found.scores), np.nan, scores), passages={})

    def _looked_up(self, spec: Static, texts: Sequence[str], worth: float) -> ScoreMatrix:
        """Here and now, since the cache or a worker would only slow it down."""
        self.progress.working()
        pieces = spec.table.splitter.split(texts)
        found = ScoreMatrix(spec.table.log_odds(pieces), pieces.cut)
        self.progress.advance(len(texts) * worth, int(found.scores.size * worth))
        return found

    def embeddings(
        self, spec: EmbedderSpec, in_hand: Mapping[bytes, Parsed] | None = None
    ) -> CachedEmbedder:
        return CachedEmbedder(self.cache, self.host, self.progress, spec, in_hand or {})

    def _label_side(
        self, spec: EmbedderSpec, labels: Sequence[str], words: WordRequest | None
    ) -> LabelSide:
        """Equal descriptions may have other names, so the keys tell the kept ones apart."""
        return self._label_sides(spec, tuple(labels), words, tuple(map(spec.label_key, labels)))
