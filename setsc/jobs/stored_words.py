"""Word answers in the cache, in its table of states. Tokens would give the text, so none are."""

from collections.abc import Sequence, Set

import numpy as np

from setsc.jobs.cache import ScoreCache
from setsc.scoring.spec import EmbedderSpec
from setsc.scoring.words import FORM, WordAnswers


class StoredWords:
    """Gathers the answers to one query, by the texts' digests."""

    def __init__(self, cache: ScoreCache, spec: EmbedderSpec, query_key: tuple[str, ...]) -> None:
        self.cache = cache
        self.scorer = f"{spec.key} {FORM}"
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
