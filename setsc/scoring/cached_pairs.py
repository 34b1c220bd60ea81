"""A pair scorer's scores for one block: from the cache where they are, and else from a host."""

import logging
import time
from collections.abc import Sequence

import numpy as np

from setsc.data.digests import digest
from setsc.scoring.cache import ScoreCache
from setsc.scoring.connection import ServerError
from setsc.scoring.features import STATES_FORM, expand
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Failure, Progress, ScoreMatrix
from setsc.scoring.spec import PairSpec, Redacted, Scored

log = logging.getLogger(__name__)

_SAVE_EVERY_SECONDS = 0.2
_NEARLY_ALL = 0.9  # of a run's pairs
_FEWEST_TO_GIVE_UP = 3  # documents


class PairBlock:
    def __init__(
        self,
        cache: ScoreCache,
        spec: PairSpec,
        texts: Sequence[str],
        labels: Sequence[str],
        wanted: np.ndarray,
        with_states: bool,
    ) -> None:
        self.cache = cache
        self.spec = spec
        self.texts = texts
        self.labels = labels
        self.wanted = wanted
        self.with_states = with_states and spec.has_states
        self.keys = [self._key(text, row) for text, row in zip(texts, wanted, strict=True)]
        # In a joint prompt a label's place matters, so equal texts are not one label there.
        self.names = _numbered(labels) if spec.joint else labels
        # Copies of a document or a label are scored once, in the place of the first.
        self.first_rows = _first_of_each(self.keys)
        self.first_columns = _first_of_each(self.names)

        self.scores, self.cut = cache.read_scores(spec.key, self.keys, self.names)
        self.states_key = f"{spec.key} {STATES_FORM}"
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
        log.warning(
            "%r gave no score for some pairs. They get no label, and the next run asks again.",
            self.spec.model,
        )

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
            self.cache.write_scores(
                self.spec.key, keys, self.names, self.scores[rows], self.cut[rows]
            )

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
        return ScoreMatrix(scores, cut, states=expand(stored))

    def _failures(self, scores: np.ndarray) -> dict[int, Failure]:
        unscored = self.wanted & np.isnan(scores)
        return {
            row: Failure(
                np.flatnonzero(unscored[row]).tolist(), self._why_unscored[self.first_rows[row]]
            )
            for row in np.flatnonzero(unscored.any(axis=1)).tolist()
            if self.first_rows[row] in self._why_unscored
        }

    def _key(self, text: str, wanted: np.ndarray) -> bytes:
        span = str(text.span) if isinstance(text, Redacted) else ""
        if not self.spec.joint:
            return digest(text, span)
        numbered = _numbered(self.labels)
        return digest(text, span, *(numbered[column] for column in np.flatnonzero(wanted)))


def _numbered(labels: Sequence[str]) -> list[str]:
    return [f"{column}. {label}" for column, label in enumerate(labels)]


def _first_of_each(items: Sequence[object]) -> list[int]:
    """For each item, the place where it first occurs."""
    first: dict[object, int] = {}
    return [first.setdefault(item, index) for index, item in enumerate(items)]
