"""Features learned from single words, through each document's best match with some anchors.

An anchor is the state of one token in one labelled text. It matches its own text perfectly, so a
row that is held out never supplies one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from setsc.calibration.evidence import AnchorPool, Evidence, Gold, Words
from setsc.calibration.few_shot.key_words import KeyWords, fit_key_words
from setsc.calibration.few_shot.ridge import ridge, three_forms, unit
from setsc.calibration.few_shot.texts import PENALTY
from setsc.calibration.pooled import WORDS, Features, Learned

ANCHORS = 2048
_PIECES = 2300  # A few more, since a fold has to do without some.
_CANDIDATES = 2  # for each piece, so that one can stand in when the other's text is held out


@dataclass(frozen=True, eq=False)
class WordModel:
    kind: ClassVar[str] = "words"

    rates: np.ndarray
    numbers: np.ndarray  # the anchors' places in their pool
    anchors: np.ndarray  # [anchors, size]
    centre: np.ndarray  # the examples' mean feature for each anchor
    weights: np.ndarray  # the ridge's, as [anchors, labels]
    key_words: KeyWords

    def features(self, evidence: Evidence) -> Features:
        assert evidence.words
        cosines = _cosines(evidence.words, self.numbers)
        by_ridge = unit(np.square(cosines) - self.centre) @ self.weights
        return _features(by_ridge, self.key_words.lift(cosines), self.rates)

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        count = len(self.anchors)
        each = {"numbers": (count,), "centre": (count,), "weights": (count, labels)}
        return {"rates": (labels,), **each}


@dataclass(frozen=True, eq=False)
class Anchors:
    """Those that some models need, each once."""

    numbers: np.ndarray
    states: np.ndarray

    @classmethod
    def of(cls, models: Sequence[WordModel]) -> "Anchors":
        every = np.concatenate([model.numbers for model in models])
        numbers, firsts = np.unique(every, return_index=True)
        return cls(numbers, np.vstack([model.anchors for model in models])[firsts])


def draw_pool(
    ids: Sequence[np.ndarray], states: Sequence[np.ndarray], keys: np.ndarray
) -> AnchorPool:
    """From some texts' word pieces, their states, and the texts' keys."""
    every_id = np.concatenate(ids)
    owners = np.repeat(keys, [len(each) for each in ids])
    tokens_by_piece: dict[int, dict[int, int]] = {}  # one for each text that has it
    for token in np.random.default_rng(0).permutation(len(every_id)).tolist():
        tokens_by_piece.setdefault(every_id[token], {}).setdefault(owners[token], token)
    commonest = sorted(tokens_by_piece.values(), key=len, reverse=True)[:_PIECES]
    drawn = [token for tokens in commonest for token in list(tokens.values())[:_CANDIDATES]]
    return AnchorPool(np.vstack(states)[drawn], every_id[drawn], owners[drawn])


def anchors_from(pool: AnchorPool, keys: np.ndarray) -> np.ndarray:
    """The places of the anchors that these texts supply, one for each word piece."""
    supplied = np.flatnonzero(np.isin(pool.suppliers, keys))
    firsts = np.unique(pool.pieces[supplied], return_index=True)[1]
    return supplied[np.sort(firsts)][:ANCHORS]


def fit_words(words: Words, gold: Gold) -> tuple[WordModel, Features]:
    """The model, and each row's features from a fit in which its fold supplied no anchor."""
    pool = words.pool
    keys = words.keys
    assert pool and keys is not None
    rates = gold.rates

    residuals = gold.targets - rates

    def fit(left_out: np.ndarray) -> tuple[WordModel, np.ndarray, np.ndarray]:
        """With what the ridge and the key words say of the rows that are left out."""
        numbers = anchors_from(pool, np.setdiff1d(keys, keys[left_out]))
        cosines = _cosines(words, numbers)
        squares = np.square(cosines)
        centre = squares.mean(axis=0)
        points = unit(squares - centre)
        duals, held_out = ridge(points @ points.T, residuals, gold.groups, PENALTY)
        weights = points.T @ duals.astype(np.float32)
        key_words = fit_key_words(cosines[~left_out], residuals[~left_out])
        model = WordModel(rates, numbers, pool.states[numbers], centre, weights, key_words)
        return model, held_out[left_out], key_words.lift(cosines[left_out])

    by_ridge = np.zeros(residuals.shape)
    by_key_words = np.zeros(residuals.shape)
    for fold in gold.folds():
        _, by_ridge[fold], by_key_words[fold] = fit(fold)
    return fit(np.zeros(len(keys), bool))[0], _features(by_ridge, by_key_words, rates)


def from_words(evidence: Evidence, gold: Gold) -> Learned:
    """Nothing, if the evidence has no anchors."""
    if evidence.words and evidence.words.pool:
        return {WORDS: fit_words(evidence.words, gold)}
    return {}


def _features(by_ridge: np.ndarray, by_key_words: np.ndarray, rates: np.ndarray) -> Features:
    return three_forms("anchors", by_ridge, rates) | three_forms("key_words", by_key_words, rates)


def _cosines(words: Words, numbers: np.ndarray) -> np.ndarray:
    matches = words.matches
    if len(numbers) < len(words.numbers):
        matches = matches.take(np.searchsorted(words.numbers, numbers), axis=1)
    return matches * np.float32(1 / 255)
