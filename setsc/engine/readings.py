"""What the models have said of one set of texts. Every step that needs it shares this object."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from setsc.calibration.evidence import AnchorPool
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.few_shot.words import draw_pool
from setsc.jobs.cache import digest
from setsc.jobs.embeddings import Parsed
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.scoring.spec import EmbedderSpec, ScorerSpec
from setsc.scoring.words import WordRequest

# Texts supply anchors up to this length in all. It is enough for every common word piece, and
# bounds the token states that have to be held.
_SUPPLYING_CHARACTERS = 200_000

_Model = tuple[str, str]  # a spec's key, and how it reads a long text


@dataclass(frozen=True)
class _Pairs:
    asked: np.ndarray
    found: ScoreMatrix
    has_states: bool


@dataclass(frozen=True)
class _Pass:
    spec: EmbedderSpec
    phrases: Sequence[str]
    request: WordRequest | None
    found: ScoreMatrix

    def answers(self, request: WordRequest | None) -> bool:
        if not request or not self.request:
            return not request
        return not request.anchors.size or request.digest == self.request.digest


class Readings:
    def __init__(
        self,
        runner: Runner,
        texts: Sequence[str],
        first_suppliers: Sequence[str] = (),
        keeps_states: bool = False,
    ) -> None:
        """The texts are as the models read them. Anchors come from `first_suppliers` first.

        One that `keeps_states` asks for them with every score, so that no later fit scores again.
        """
        self.runner = runner
        self.texts = texts
        self._first_suppliers = first_suppliers
        self._keeps_states = keeps_states
        self._pairs: dict[tuple[ScorerSpec, tuple[str, ...]], _Pairs] = {}
        self._passes: dict[_Model, list[_Pass]] = {}
        self._parsed: dict[_Model, dict[bytes, Parsed]] = {}
        self._pools: dict[_Model, AnchorPool] = {}

    @cached_property
    def grams(self) -> Any:
        return count_grams(self.texts)

    @cached_property
    def keys(self) -> np.ndarray:
        """By which a fit knows the texts that supplied an anchor."""
        return _keys(self.texts)

    def pairs(
        self,
        spec: ScorerSpec,
        phrases: Sequence[str],
        wanted: np.ndarray | None,
        states: bool = False,
        counted: bool = True,
    ) -> ScoreMatrix:
        """A pair scorer reads only the documents of which it has not been asked all this."""
        shape = (len(self.texts), len(phrases))
        wanted = np.ones(shape, bool) if wanted is None else wanted
        states = states or self._keeps_states
        known = self._pairs.get((spec, tuple(phrases)))
        if not known or (states and not known.has_states):
            nothing = ScoreMatrix(np.full(shape, np.nan, np.float32), np.zeros(shape[0], bool))
            known = _Pairs(np.zeros(shape, bool), nothing, states)
        # In a joint prompt, a score depends on which other labels are listed.
        asked = wanted if spec.joint else wanted | known.asked
        rows = np.flatnonzero(wanted.any(axis=1) & (asked != known.asked).any(axis=1)).tolist()
        if rows or not wanted.any():
            self.runner.progress.advance((len(self.texts) - len(rows)) * counted, 0)
        if rows:
            texts = [self.texts[row] for row in rows]
            found = self.runner.scores(spec, texts, phrases, asked[rows], counted, known.has_states)
            known.asked[rows] = asked[rows]
            known = replace(known, found=known.found.with_rows(rows, found))
            self._pairs[spec, tuple(phrases)] = known
        return known.found.only(wanted)

    def forget(self, spec: ScorerSpec, phrases: Sequence[str]) -> None:
        self._pairs.pop((spec, tuple(phrases)), None)

    def embedded(
        self,
        spec: EmbedderSpec,
        phrases: Sequence[str],
        request: WordRequest | None = None,
        counted: bool = True,
    ) -> ScoreMatrix:
        """One pass of an embedder serves every prompt, and every request that asks no more."""
        passes = self._passes.setdefault(_model(spec), [])
        for earlier in passes:
            if earlier.phrases == phrases and earlier.answers(request):
                if earlier.spec.wording == spec.wording:
                    return earlier.found
                return self.runner.reworded(spec, earlier.found, phrases)
        in_hand = self._parsed.get(_model(spec))
        found = self.runner.scores(
            spec, self.texts, phrases, None, counted, False, request, in_hand
        )
        passes.append(_Pass(spec, phrases, request, found))
        return found

    def vectors(self, spec: EmbedderSpec, counted: bool = False) -> np.ndarray:
        """Of each text's start, however the spec reads a long one."""
        for earlier in self._passes.get((spec.key, "cut"), ()):
            assert earlier.found.vectors is not None
            return earlier.found.vectors
        return self.runner.vectors(spec, self.texts, counted)

    def pool(self, spec: EmbedderSpec) -> AnchorPool:
        """Tokens of these texts, from which each fit on them takes its anchors."""
        if (model := _model(spec)) not in self._pools:
            suppliers = list(dict.fromkeys([*self._first_suppliers, *self.texts]))
            lengths = np.cumsum([min(len(text), 4 * spec.max_tokens) for text in suppliers])
            texts = suppliers[: 1 + np.searchsorted(lengths, _SUPPLYING_CHARACTERS)]
            starts = [passages[0] for passages in self.runner.passages(spec, texts)]
            self._parsed[model] = parsed = self.runner.parsed(spec, starts)
            tokens = [parsed[digest(start)].tokens for start in starts]
            ids = [each.ids for each in tokens]
            self._pools[model] = draw_pool(ids, [each.middle for each in tokens], _keys(texts))
        return self._pools[model]


def _model(spec: EmbedderSpec) -> _Model:
    return spec.key, spec.long


def _keys(texts: Sequence[str]) -> np.ndarray:
    return np.array([int.from_bytes(digest(text)[:7]) for text in texts])
