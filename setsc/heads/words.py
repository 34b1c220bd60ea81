"""Features learned from single words, through each document's best match with some anchors.

A ridge spreads its weight over all anchors, so it is slow to learn that "thanks" alone means
gratitude. Here nearly all of a label's weight goes to the anchors that agree with it most.

An anchor is the state of one token in one labelled text. It matches its own text perfectly, so a
row that is held out never supplies one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.heads.evidence import AnchorPool, Evidence, Features, Words
from setsc.heads.ridge import TEXT_PENALTY, ridge, three_forms, unit

# An anchor's weight is its agreement with the label, as a share of the best anchor's, to this
# power.
_SHARPNESS = 8
# Of the mean spread. It keeps an anchor that hardly varies from looking decisive by chance.
_ADDED_SPREAD = 0.5
_TINY = 1e-9
ANCHORS = 2048
_PIECES = 2300  # A few more, since a fold has to do without some.
_CANDIDATES = 2  # for each piece, so that one can stand in when the other's text is held out


@dataclass(frozen=True)
class KeyWords:
    weights: np.ndarray  # [anchors, labels]
    offsets: np.ndarray

    def lift(self, cosines: np.ndarray) -> np.ndarray:
        """How far above its rate each label is predicted, from [texts, anchors]."""
        return _levelled(cosines) @ self.weights - self.offsets


def fit_key_words(cosines: np.ndarray, residuals: np.ndarray) -> KeyWords:
    """`residuals` are the targets less each label's rate. NaN takes no part."""
    known = ~np.isnan(residuals)
    residuals = np.nan_to_num(residuals).astype(np.float32)
    levelled = _levelled(cosines)
    centre = levelled.mean(axis=0)
    points = levelled - centre
    spreads = points.std(axis=0)
    spreads += _ADDED_SPREAD * spreads.sum() / max(len(spreads), 1) + _TINY
    agreement = np.maximum(points.T @ residuals / spreads[:, None], 0)
    weights = (agreement / agreement.max(axis=0, initial=_TINY)) ** _SHARPNESS
    # Least squares gives each label's weights their scale.
    sums = points @ weights * known
    weights *= (sums * residuals).sum(axis=0) / (np.square(sums).sum(axis=0) + _TINY)
    return KeyWords(weights, centre @ weights)


def _levelled(cosines: np.ndarray) -> np.ndarray:
    """A long text matches every anchor better, which says nothing of its words."""
    return cosines - cosines.sum(axis=1, keepdims=True) / max(cosines.shape[1], 1)


@dataclass(frozen=True, eq=False)
class WordModel:
    kind: Literal["words"] = field(default="words", kw_only=True)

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


def fit_words(words: Words, gold: Dataset) -> tuple[WordModel, Features]:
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
        duals, held_out = ridge(points @ points.T, residuals, gold.groups, TEXT_PENALTY)
        weights = points.T @ duals.astype(np.float32)
        key_words = fit_key_words(cosines[~left_out], residuals[~left_out])
        model = WordModel(rates, numbers, pool.states[numbers], centre, weights, key_words)
        return model, held_out[left_out], key_words.lift(cosines[left_out])

    by_ridge = np.zeros(residuals.shape)
    by_key_words = np.zeros(residuals.shape)
    for fold in gold.folds():
        _, by_ridge[fold], by_key_words[fold] = fit(fold)
    return fit(np.zeros(len(keys), bool))[0], _features(by_ridge, by_key_words, rates)


def _features(by_ridge: np.ndarray, by_key_words: np.ndarray, rates: np.ndarray) -> Features:
    return three_forms("anchors", by_ridge, rates) | three_forms("key_words", by_key_words, rates)


def _cosines(words: Words, numbers: np.ndarray) -> np.ndarray:
    matches = words.matches
    if len(numbers) < len(words.numbers):
        matches = matches.take(np.searchsorted(words.numbers, numbers), axis=1)
    return matches * np.float32(1 / 255)
