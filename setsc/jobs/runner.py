"""The score matrix for a spec: from the cache where it can be, from a host where it must."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from setsc.jobs.cache import ScoreCache, digest
from setsc.jobs.hosts import Host
from setsc.jobs.progress import Progress
from setsc.scoring.frames import Framer
from setsc.scoring.scorer import Redacted
from setsc.scoring.similarity import UNRELATED, similarity_scores
from setsc.scoring.spec import ScorerSpec
from setsc.scoring.states import FORM, expand
from setsc.scoring.windows import passages

Item = TypeVar("Item")

_BLOCK_PAIRS = 8192
_BLOCK_DOCUMENTS = 512
_BLOCK_CHARACTERS = 8_000_000
_SAVE_EVERY_SECONDS = 0.2


@dataclass(frozen=True)
class ScoreMatrix:
    scores: np.ndarray  # [documents, labels], NaN where a pair was not scored
    cut: np.ndarray  # [documents]
    passages: dict[int, list[str]] = field(default_factory=dict)  # of split documents, by label
    states: np.ndarray | None = None  # [documents, labels, dimensions], 0 where not scored


@dataclass
class Runner:
    cache: ScoreCache
    host: Host
    progress: Progress = field(default_factory=Progress)
    scored: int = 0  # pairs that a model worked on
    reused: int = 0
    rates: dict[str, float] = field(default_factory=dict)  # tokens a second, once timed
    _framers: dict[ScorerSpec, Framer] = field(default_factory=dict)

    def close(self) -> None:
        self.host.close()
        self.cache.close()

    def framer(self, spec: ScorerSpec) -> Framer:
        if spec not in self._framers:
            self._framers[spec] = Framer(spec, spec.checkpoint())
        return self._framers[spec]

    def blocks(self, items: Iterable[tuple[Item, str]], labels: int) -> Iterator[list[Item]]:
        """Group (item, text) so that the memory a block needs is bounded."""
        most = min(_BLOCK_DOCUMENTS, max(1, _BLOCK_PAIRS // labels)) * self.host.workers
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

    def scores(
        self,
        spec: ScorerSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray | None = None,
        counted: bool = True,
        states: bool = False,
    ) -> ScoreMatrix:
        """Empty texts are never scored. Work that is not `counted` does not show as progress."""
        shape = (len(texts), len(labels))
        filled = np.array([bool(text.strip()) for text in texts], bool)
        wanted = (np.ones(shape, bool) if wanted is None else wanted) & filled[:, None]
        result = ScoreMatrix(np.full(shape, np.nan, np.float32), np.zeros(len(texts), bool))
        states = states and spec.has_states
        for block in self.blocks(enumerate(texts), len(labels)):
            rows = [row for row in block if wanted[row].any()]
            self.progress.advance((len(block) - len(rows)) * counted, 0)
            if not rows:
                continue
            parts = [[texts[row]] for row in rows]
            if spec.long == "max":
                parts = passages(self.framer(spec), [texts[row] for row in rows])
            flat = [text for part in parts for text in part]
            sizes = [len(p) for p in parts]
            asked = wanted[np.repeat(rows, sizes)]
            share = counted * len(rows) / len(flat)
            if spec.kind.embeds:
                found = self._similarities(spec, flat, labels, asked, share)
            else:
                found = self._pair_scores(spec, flat, labels, asked, share, states)
            starts = np.cumsum([0, *sizes[:-1]])
            result.scores[rows] = np.maximum.reduceat(found.scores, starts)
            result.cut[rows] = np.logical_or.reduceat(found.cut, starts)
            best = np.repeat(starts[:, None], len(labels), axis=1)
            for index in np.flatnonzero(np.array(sizes) > 1).tolist():
                best[index] += found.scores[starts[index] :][: sizes[index]].argmax(axis=0)
                result.passages[rows[index]] = [flat[window] for window in best[index]]
            if found.states is not None:
                if (kept := result.states) is None:
                    kept = np.zeros((*shape, found.states.shape[2]), np.float32)
                    result = replace(result, states=kept)
                kept[rows] = found.states[best, np.arange(len(labels))]
        return result

    def _pair_scores(
        self,
        spec: ScorerSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray,
        share: float,
        with_states: bool,
    ) -> ScoreMatrix:
        keys = [_key(spec, text, labels, row) for text, row in zip(texts, wanted, strict=True)]
        # In a joint prompt a label's place matters, so equal texts are not one label there.
        names = [f"{i}. {label}" if spec.joint else label for i, label in enumerate(labels)]
        rows = _first_of_each(keys)
        columns = _first_of_each(names)
        scores, cut = self.cache.read_scores(spec.key, keys, names)
        lacking = np.isnan(scores)
        states_key = f"{spec.key} {FORM}"
        states = self.cache.read_states(states_key, keys, names) if with_states else {}
        if with_states:
            lacking |= [[(r, c) not in states for c in range(len(names))] for r in range(len(keys))]
        missing = np.zeros_like(wanted)
        np.logical_or.at(missing, np.ix_(rows, columns), wanted & lacking)
        self.reused += int((wanted & ~lacking).sum())
        needy = int(missing.any(axis=1).sum())
        self.progress.advance((len(texts) - needy) * share, 0)
        if needy:
            # Long documents go first and take longest, so progress is weighed by length.
            effort = np.array([min(len(text), 4 * spec.max_tokens) + 50.0 for text in texts])
            effort *= needy * share / (effort * missing.sum(axis=1)).sum()
            scorer = self.host.scorer(spec, self.progress.seconds_left)
            self.progress.working()
            unsaved: set[int] = set()
            unsaved_states: dict[tuple[bytes, str], np.ndarray] = {}

            def save() -> None:
                if unsaved_states:
                    self.cache.write_states(states_key, unsaved_states)
                    unsaved_states.clear()
                if some := sorted(unsaved):
                    unsaved.clear()
                    its_keys = [keys[row] for row in some]
                    self.cache.write_scores(spec.key, its_keys, names, scores[some], cut[some])

            saved_at = time.monotonic()
            try:
                for batch in scorer.score(texts, labels, missing, with_states):
                    at = batch.documents, batch.labels
                    # A pair that is read again for its state keeps the score that it had.
                    scores[at] = np.where(np.isnan(scores[at]), batch.scores, scores[at])
                    cut[at] = batch.cut
                    if batch.states is not None:
                        for row, column, state in zip(*at, batch.states, strict=True):
                            states[row, column] = unsaved_states[keys[row], names[column]] = state
                    unsaved.update(batch.documents.tolist())
                    if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                        save()
                        saved_at = time.monotonic()
                    self.scored += len(batch.scores)
                    self.progress.advance(effort[batch.documents].sum(), len(batch.scores))
            finally:
                save()
        scores = scores[np.ix_(rows, columns)]
        cut = cut[np.ix_(rows, columns)]
        found = ScoreMatrix(np.where(wanted, scores, np.nan), (cut & wanted).any(axis=1))
        if not states:
            return found
        stored = np.zeros((*wanted.shape, len(next(iter(states.values())))), np.int8)
        for row, column in np.argwhere(wanted).tolist():
            stored[row, column] = states[rows[row], columns[column]]
        return replace(found, states=expand(stored))

    def _similarities(
        self,
        spec: ScorerSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray,
        share: float,
    ) -> ScoreMatrix:
        phrases = [spec.wording.replace("{label}", label) for label in labels]
        label_vectors = self.vectors(spec, phrases)
        unrelated = self.vectors(spec, UNRELATED)
        vectors, cut = self._embedded(spec, texts, share, len(labels) if share else 0)
        scores = similarity_scores(vectors, label_vectors, unrelated)
        return ScoreMatrix(np.where(wanted, scores, np.nan), cut)

    def vectors(self, spec: ScorerSpec, texts: Sequence[str]) -> np.ndarray:
        blocks = self.blocks(((text, text) for text in texts), 1)
        return np.concatenate([self._embedded(spec, block, 0, 0)[0] for block in blocks])

    def _embedded(
        self, spec: ScorerSpec, texts: Sequence[str], share: float, pairs_each: int
    ) -> tuple[np.ndarray, np.ndarray]:
        keys = [digest(text) for text in texts]
        known = self.cache.read_vectors(spec.key, keys)
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        self.reused += (len(texts) - len(missing)) * pairs_each
        self.progress.advance((len(texts) - len(missing)) * share, 0)
        if missing:
            embedder = self.host.embedder(spec)
            order = list(missing)
            if share:
                self.progress.working()
            for batch in embedder.embed(list(missing.values())):
                found = zip(batch.documents, batch.vectors, batch.cut.tolist(), strict=True)
                fresh = {order[row]: (vector, cut) for row, vector, cut in found}
                self.cache.write_vectors(spec.key, fresh)
                known |= fresh
                self.scored += len(fresh) * pairs_each
                self.progress.advance(len(fresh) * share, len(fresh) * pairs_each)
        return np.stack([known[key][0] for key in keys]), np.array([known[key][1] for key in keys])


def _key(spec: ScorerSpec, text: str, labels: Sequence[str], wanted: np.ndarray) -> bytes:
    span = str(text.span) if isinstance(text, Redacted) else ""
    asked = [f"{i}. {labels[i]}" for i in np.flatnonzero(wanted).tolist()] if spec.joint else []
    return digest(text, span, *asked)


def _first_of_each(items: Sequence[object]) -> list[int]:
    """For each item, the place where it first occurs."""
    first: dict[object, int] = {}
    return [first.setdefault(item, index) for index, item in enumerate(items)]
