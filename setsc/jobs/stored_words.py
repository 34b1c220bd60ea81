"""Word answers and token states in the cache. They lie in its table of states."""

from collections.abc import Mapping, Sequence, Set

import numpy as np

from setsc.jobs.cache import ScoreCache
from setsc.scoring.spec import EmbedderSpec
from setsc.scoring.words import FORM, Tokens, WordAnswers, WordQuery

_TOKENS = "tokens"
_TEXTS_AT_ONCE = 16


class StoredWords:
    """Gathers the answers to one query, by the texts' digests."""

    def __init__(self, cache: ScoreCache, spec: EmbedderSpec) -> None:
        self.cache = cache
        self.precision = spec.precision
        self.scorer = f"{spec.key} {FORM}"
        self._found: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def recall(
        self, query: WordQuery, keys: Sequence[bytes], in_hand: Mapping[bytes, Tokens]
    ) -> Set[bytes]:
        """Find the answers that are stored, or that follow from known tokens. Gives their keys."""
        stored = self.cache.read_states(self.scorer, keys, _names(query))
        for row, key in enumerate(keys):
            if (row, 0) in stored and (row, 1) in stored:
                scores = stored[row, 0].view("<f4").reshape(2, -1)
                self._found[key] = (scores, stored[row, 1].view(np.uint8))
        rest = [key for key in keys if key not in self._found]
        for start in range(0, len(rest), _TEXTS_AT_ONCE):
            some = rest[start : start + _TEXTS_AT_ONCE]
            tokens = {key: in_hand[key] for key in some if key in in_hand}
            tokens |= self.read_tokens([key for key in some if key not in in_hand])
            if tokens:
                from setsc.scoring.matching import answers_from

                answers = answers_from(query, list(tokens.values()), self.precision)
                self.add(query, list(tokens), answers)
        return set(self._found)

    def add(self, query: WordQuery, keys: Sequence[bytes], answers: WordAnswers) -> None:
        of_labels, of_anchors = _names(query)
        entries = {}
        for key, scores, matches in zip(keys, answers.scores, answers.matches, strict=True):
            self._found[key] = (scores, matches)
            entries[key, of_labels] = scores.astype("<f4")
            entries[key, of_anchors] = matches
        self.cache.write_states(self.scorer, entries)

    def answers(self, keys: Sequence[bytes]) -> WordAnswers:
        scores, matches = zip(*(self._found[key] for key in keys), strict=True)
        return WordAnswers(np.stack(scores), np.stack(matches))

    def read_tokens(self, keys: Sequence[bytes]) -> dict[bytes, Tokens]:
        stored = self.cache.read_states(self.scorer, keys, [_TOKENS])
        return {keys[row]: Tokens.unpacked(blob) for (row, _), blob in stored.items()}

    def write_tokens(self, tokens: Mapping[bytes, Tokens]) -> None:
        entries = {(key, _TOKENS): each.packed() for key, each in tokens.items()}
        self.cache.write_states(self.scorer, entries)


def _names(query: WordQuery) -> list[str]:
    _, labels, anchors = query.key
    return [f"labels {labels}", f"anchors {anchors}"]
