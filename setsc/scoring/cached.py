"""One block's scores or embeddings: from the cache where they are, and else from a host."""

import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from setsc.data.digests import digest, first_of_each
from setsc.messages import log
from setsc.scoring import features
from setsc.scoring.cache import ScoreCache
from setsc.scoring.connection import ServerError
from setsc.scoring.features import Tokens, WordAnswers, WordQuery, WordRequest
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Embedded, Failure, Progress, Scored, ScoreMatrix
from setsc.scoring.spec import EmbedderSpec, PairSpec, Redacted

_SAVE_EVERY_SECONDS = 0.2
_NEARLY_ALL = 0.9  # of a run's pairs
_FEWEST_TO_GIVE_UP = 3  # documents
_TEXTS_AT_ONCE = 16


@dataclass
class PairBlock:
    cache: ScoreCache
    spec: PairSpec
    texts: Sequence[str]
    labels: Sequence[str]
    wanted: np.ndarray
    with_states: bool

    def __post_init__(self) -> None:
        cache, spec, labels = self.cache, self.spec, self.labels
        self.with_states &= spec.has_states and not spec.joint
        self.keys = list(map(self._key, self.texts, self.wanted))
        # In a joint prompt a label's place matters, so equal texts are not one label there.
        self.names = _numbered(labels) if spec.joint else list(map(spec.label_key, labels))
        # Copies of a document or a label are scored once, in the place of the first.
        self.first_rows = first_of_each(self.keys)
        self.first_columns = first_of_each(self.names)

        self.scores, self.cut = cache.read_scores(spec.key, self.keys, self.names)
        self.states_key = f"{spec.key} {features.STATES_FORM}"
        self.states: dict[tuple[int, int], np.ndarray] = {}
        if self.with_states:
            self.states = cache.read_states(self.states_key, self.keys, self.names)
        self._why_unscored: dict[int, str] = {}  # by row
        self._unsaved_rows: set[int] = set()
        self._unsaved_states: dict[tuple[bytes, str], np.ndarray] = {}

    def complete(self, host: Host, progress: Progress, share: float) -> ScoreMatrix:
        """Score what the cache lacks. Each text counts as this `share` of a document's progress."""
        lacking = self._lacking()
        missing = np.zeros_like(self.wanted)
        np.logical_or.at(missing, np.ix_(self.first_rows, self.first_columns), lacking)
        unfinished = int(missing.any(axis=1).sum())
        progress.reused += int(self.wanted.sum() - lacking.sum())
        progress.advance((len(self.texts) - unfinished) * share, 0)
        if unfinished:
            self._score(missing, host, progress, unfinished * share)
        matrix = self._matrix()
        if self.spec.is_remote:
            progress.left_to_a_server += int(self.wanted.sum())
        if self._why_unscored:
            self._count_failures(missing, progress)
        return matrix

    def _count_failures(self, missing: np.ndarray, progress: Progress) -> None:
        """Cached scores count as answers, or a second run would stop at the refusals alone."""
        unscored = int((missing & np.isnan(self.scores)).sum())
        progress.scored -= unscored
        progress.unscored += unscored
        progress.failed_documents += len(self._why_unscored)
        share = progress.unscored / progress.left_to_a_server
        if share >= _NEARLY_ALL and progress.failed_documents >= _FEWEST_TO_GIVE_UP:
            raise ServerError(
                f"{self.spec.model!r} gave no score for {share:.0%} of the pairs. For one of them, "
                f"{next(iter(self._why_unscored.values()))}. Check --model and --prompt and, if "
                "the documents are too long for it, lower --max-tokens."
            )
        notice = f"{self.spec.model!r} gave no score for some pairs."
        log.warning(f"{notice} They get no label, and the next run asks again.")

    def _lacking(self) -> np.ndarray:
        known = ~np.isnan(self.scores)
        if self.with_states:
            has_state = np.zeros_like(known)
            for pair in self.states:
                has_state[pair] = True
            known &= has_state
        return self.wanted & ~known

    def _score(self, missing: np.ndarray, host: Host, progress: Progress, documents: float) -> None:
        # Long documents go first and take longest, so progress is weighed by length.
        lengths = np.array([min(len(text), 4 * self.spec.max_tokens) + 50 for text in self.texts])
        worth = lengths * documents / (lengths @ missing.sum(axis=1))
        batches = host.score(self.spec, self.texts, self.labels, missing, self.with_states)
        progress.working()
        saved_at = time.monotonic()
        try:
            for batch in batches:
                self._add(batch)
                if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
                progress.advance(worth[batch.documents].sum(), len(batch.scores))
        finally:
            self._save()

    def _add(self, batch: Scored) -> None:
        pairs = (batch.documents, batch.labels)
        # A pair that is read again for its state keeps the score that it had.
        former = self.scores[pairs]
        self.scores[pairs] = np.where(np.isnan(former), batch.scores, former)
        self.cut[pairs] = batch.cut
        self._unsaved_rows.update(batch.documents.tolist())
        if batch.why_unscored:
            self._why_unscored |= dict.fromkeys(batch.documents.tolist(), batch.why_unscored)
        if batch.states is not None:
            for row, column, state in zip(*pairs, batch.states, strict=True):
                self.states[row, column] = state
                self._unsaved_states[self.keys[row], self.names[column]] = state

    def _save(self) -> None:
        if self._unsaved_states:
            self.cache.write_states(self.states_key, self._unsaved_states)
            self._unsaved_states.clear()
        if rows := sorted(self._unsaved_rows):
            self._unsaved_rows.clear()
            keys = [self.keys[row] for row in rows]
            found = self.scores[rows], self.cut[rows]
            self.cache.write_scores(self.spec.key, keys, self.names, *found)

    def _matrix(self) -> ScoreMatrix:
        firsts = np.ix_(self.first_rows, self.first_columns)
        scores = np.where(self.wanted, self.scores[firsts], np.nan)
        cut = (self.cut[firsts] & self.wanted).any(axis=1)
        if not self.states:
            return ScoreMatrix(scores, cut, failures=self._failures(scores))
        size = len(next(iter(self.states.values())))
        stored = np.zeros((*self.wanted.shape, size), np.int8)
        for row, column in np.argwhere(self.wanted).tolist():
            stored[row, column] = self.states[self.first_rows[row], self.first_columns[column]]
        return ScoreMatrix(scores, cut, states=features.expand(stored))

    def _failures(self, scores: np.ndarray) -> dict[int, Failure]:
        unscored = self.wanted & np.isnan(scores)
        failures = {}
        for row in np.flatnonzero(unscored.any(axis=1)).tolist():
            if why := self._why_unscored.get(self.first_rows[row]):
                failures[row] = Failure(np.flatnonzero(unscored[row]).tolist(), why)
        return failures

    def _key(self, text: str, wanted: np.ndarray) -> bytes:
        span = str(text.span) if isinstance(text, Redacted) else ""
        if not self.spec.joint:
            return digest(text, span)
        numbered = _numbered(self.labels)
        return digest(text, span, *(numbered[column] for column in np.flatnonzero(wanted)))


def _numbered(labels: Sequence[str]) -> list[str]:
    return [f"{column}. {label}" for column, label in enumerate(labels)]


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
class Parsed:
    """All that a pass gives of one text, from which any query can be answered."""

    vector: np.ndarray
    is_cut: bool
    tokens: Tokens


class StoredWords:
    """Gathers the answers to one query, by the texts' digests. No tokens are stored."""

    def __init__(self, cache: ScoreCache, spec: EmbedderSpec, query_key: tuple[str, ...]) -> None:
        self.cache = cache
        self.scorer = f"{spec.key} {features.WORDS_FORM}"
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

    def answers(self, keys: Sequence[bytes]) -> dict[str, np.ndarray]:
        scores, matches = zip(*(self._found[key] for key in keys), strict=True)
        return {"word_scores": np.stack(scores), "matches": np.stack(matches)}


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
                sides = self._with_tokens(labels), self._with_tokens(features.NEUTRAL)
                return WordQuery.of(key, request, *sides)

            query = LazyQuery(key, cache(make))
        sentences = [self.spec.sentence(label) for label in labels]
        return LabelSide(self.read(sentences)[0], self.read(features.UNRELATED)[0], query)

    def similarities(
        self, texts: Sequence[str], labels: LabelSide, wanted: np.ndarray, share: float
    ) -> ScoreMatrix:
        """Each text counts as this `share` of a document's progress."""
        pairs_each = len(labels.vectors) * bool(share)
        vectors, cut, words = self.read(texts, labels.query, share, pairs_each)
        scores = features.similarity_scores(vectors, labels.vectors, labels.unrelated)
        scores = np.where(wanted, scores, np.nan)
        return ScoreMatrix(scores, cut, vectors=vectors, **words)

    def read(
        self,
        texts: Sequence[str],
        query: LazyQuery | None = None,
        share: float = 0,
        pairs_each: int = 0,
    ) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        """One pass gives each text's vector, whether it was cut, and its answer to the query."""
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
            made = query.make() if query else None
            batches = self.host.embed(self.spec, list(missing.values()), made)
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
        found, cut = zip(*(vectors[key] for key in keys), strict=True)
        return np.stack(found), np.array(cut), words.answers(keys) if words else {}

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
