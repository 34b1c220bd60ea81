"""Features learned from the dev texts: kernel ridge on embeddings and on TF-IDF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from setsc.calibration.arrays import Array
from setsc.calibration.evidence import Evidence
from setsc.errors import SetscError

MAX_EXAMPLES = 10_000  # The kernels are square, and inverted.
_PENALTY = 0.5
_MOST_CHARACTERS = 20_000
# Character 4-grams bear typos, inflection and scripts without spaces better than words do.
# Hashing them keeps readable text out of the profile.
_GRAMS = HashingVectorizer(
    analyzer="char_wb", ngram_range=(4, 4), n_features=1 << 22, alternate_sign=False, norm=None
)


@dataclass(frozen=True)
class FewShot:
    rates: Array  # of each label in dev
    centre: Array  # the mean dev embedding
    embedding_weights: Array  # [dimensions, labels]
    grams: Array  # the hashed 4-grams of the dev and label texts, in order
    idf: Array
    # The TF-IDF rows of the dev texts, then of the label texts, as a compressed sparse matrix.
    values: Array
    indices: Array
    starts: Array
    dual_weights: Array  # [dev texts, labels]

    @cached_property
    def _rows(self) -> sparse.csr_matrix:
        shape = (len(self.starts) - 1, len(self.grams))
        rows = sparse.csr_matrix((self.values, self.indices, self.starts), shape, dtype=float)
        rows.check_format()
        return rows

    def features(self, evidence: Evidence) -> list[np.ndarray]:
        assert evidence.vectors is not None
        similar = (_tfidf(_counts(evidence.texts), self.grams, self.idf) @ self._rows.T).toarray()
        to_dev, to_labels = np.split(similar, [len(self.dual_weights)], axis=1)
        by_embedding = normalize(evidence.vectors - self.centre) @ self.embedding_weights
        return _features(by_embedding, to_dev @ self.dual_weights, to_labels, self.rates)


def fit_few_shot(
    evidence: Evidence, targets: np.ndarray, phrases: Sequence[str]
) -> tuple[FewShot, list[np.ndarray]]:
    """The model, and the dev texts' own features, each computed as if that text were unseen."""
    assert evidence.vectors is not None
    size, rates = len(targets), targets.mean(axis=0)
    if size > MAX_EXAMPLES:
        raise SetscError(f"Learning from texts takes {MAX_EXAMPLES:,} at most. Lower --limit.")
    counts = _counts([*evidence.texts, *phrases])
    grams, frequency = np.unique(counts.indices, return_counts=True)
    idf = (np.log((1 + counts.shape[0]) / (1 + frequency)) + 1).astype(np.float32)
    rows = _tfidf(counts, grams, idf)
    to_dev, to_labels = np.split((rows[:size] @ rows.T).toarray(), [size], axis=1)
    centre = evidence.vectors.astype(float).mean(axis=0)
    embedded = normalize(evidence.vectors - centre)
    embedding_duals, by_embedding = _ridge(embedded @ embedded.T, targets - rates)
    duals, by_grams = _ridge(to_dev, targets - rates)
    model = FewShot(
        rates=rates,
        centre=centre,
        embedding_weights=(embedded.T @ embedding_duals).astype(np.float32),
        grams=grams,
        idf=idf,
        values=rows.data.astype(np.float32),
        indices=rows.indices,
        starts=rows.indptr,
        dual_weights=duals.astype(np.float32),
    )
    return model, _features(by_embedding, by_grams, to_labels, rates)


def _ridge(kernel: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dual weights, and leave-one-out predictions by their closed form."""
    inverse = np.linalg.inv(kernel + _PENALTY * np.eye(len(kernel)))
    duals = inverse @ targets
    return duals, targets - duals / np.diag(inverse)[:, None]


def _features(
    by_embedding: np.ndarray, by_grams: np.ndarray, match: np.ndarray, rates: np.ndarray
) -> list[np.ndarray]:
    features = [match]
    spread = np.sqrt(rates * (1 - rates) + 0.01)  # Ridge shrinks a rare label's predictions most.
    for lift in (by_embedding, by_grams):
        level = lift + rates
        features += [lift, level - level.max(axis=1, keepdims=True), lift / spread]
    return features


def _counts(texts: Sequence[str]) -> sparse.csr_matrix:
    cut = (text[:_MOST_CHARACTERS].encode(errors="replace").decode() for text in texts)
    return _GRAMS.transform(cut)


def _tfidf(counts: sparse.csr_matrix, grams: np.ndarray, idf: np.ndarray) -> sparse.csr_matrix:
    places = np.searchsorted(grams, counts.indices) % len(grams)
    values = (1 + np.log(counts.data)) * idf[places] * (grams[places] == counts.indices)
    rows = sparse.csr_matrix((values, places, counts.indptr.copy()), (counts.shape[0], len(grams)))
    rows.eliminate_zeros()
    return normalize(rows)
