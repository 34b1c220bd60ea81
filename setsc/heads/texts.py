"""Features learned from texts: kernel ridge on their embeddings, and on their 4-grams.

4-grams bear typos, inflection and scripts without spaces better than words do. Hashing them keeps
readable text out of the profile.
"""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import scipy

from setsc.data.dataset import Dataset
from setsc.heads.evidence import Evidence, Features
from setsc.heads.ridge import TEXT_PENALTY, ridge, three_forms, unit
from setsc.messages import SetscError

_MOST_CHARACTERS = 20_000
_HASHES = 1 << 22
_LONG_WORD = 30  # characters
_ALIKE = 0.75  # the cosine from which two texts are near duplicates
_MOST_COMPARED = 10_000
_MOST_SHARING = 100
MAX_EXAMPLES = 10_000  # The kernels are square, and inverted.


def count_grams(texts: Sequence[str]) -> Any:
    """A sparse matrix, equal to that of scikit-learn's HashingVectorizer with `char_wb`.

    Stored profiles hold its hashes. Here they are remembered for each word, which is faster.
    """
    rows = []
    for text in texts:
        words = text[:_MOST_CHARACTERS].encode(errors="replace").decode().lower().split()
        rows.append(b"".join([(_remembered if len(w) < _LONG_WORD else _hashes)(w) for w in words]))
    grams = np.frombuffer(bytearray().join(rows), np.int32)
    starts = np.cumsum([0, *map(len, rows)]) // grams.itemsize
    counts = scipy.sparse.csr_matrix((np.ones(len(grams)), grams, starts), (len(texts), _HASHES))
    counts.sum_duplicates()
    return counts


def _hashes(word: str) -> bytes:
    from sklearn.utils import murmurhash3_32

    padded = f" {word} "
    grams = (padded[start : start + 4] for start in range(max(len(padded) - 3, 1)))
    return array("i", [abs(murmurhash3_32(gram)) % _HASHES for gram in grams]).tobytes()


_remembered = lru_cache(maxsize=1 << 16)(_hashes)


def vocabulary(counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """The grams that occur, in order, and the inverse document frequency of each."""
    grams, frequency = np.unique(counts.indices, return_counts=True)
    return grams, (np.log((1 + counts.shape[0]) / (1 + frequency)) + 1).astype(np.float32)


def tfidf(counts: Any, grams: np.ndarray, idf: np.ndarray) -> Any:
    from sklearn.preprocessing import normalize

    places = np.searchsorted(grams, counts.indices) % len(grams)
    values = (1 + np.log(counts.data)) * idf[places] * (grams[places] == counts.indices)
    shape = counts.shape[0], len(grams)
    rows = scipy.sparse.csr_matrix((values, places, counts.indptr.copy()), shape)
    rows.eliminate_zeros()
    return normalize(rows)


def first_places(items: Sequence[object]) -> np.ndarray:
    """For each item, the number of its value, in the order in which values first occur."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items], int)


def alike(texts: Sequence[str]) -> np.ndarray:
    """A number for each text, equal for exact and near duplicates.

    Case, punctuation and numbers make no difference, and nor does wording that many texts share.
    """
    from scipy.sparse.csgraph import connected_components

    plain = [" ".join(re.findall(r"[^\W\d]+", text.casefold())) or text or "." for text in texts]
    exact = first_places(plain)
    distinct = list(dict.fromkeys(plain))
    if not 1 < len(distinct) <= _MOST_COMPARED:
        return exact
    counts = count_grams([f"{text[:2000]} ." for text in distinct])
    grams, idf = vocabulary(counts)
    # Leaving out common grams also keeps the product below sparse.
    rare = np.unique(counts.indices, return_counts=True)[1] <= _MOST_SHARING
    rows = tfidf(counts, grams, idf * rare)
    # A text made only of common wording and one rare word is not thereby like another.
    rare_share = np.asarray(tfidf(counts, grams, idf).power(2) @ rare)
    rows = scipy.sparse.diags((rare_share > 0.5).astype(float)) @ rows
    columns = rows.T.tocsr()
    blocks = [rows[at : at + 500] @ columns >= _ALIKE for at in range(0, len(distinct), 500)]
    links = scipy.sparse.vstack(blocks)
    return first_places(connected_components(links, directed=False)[1][exact].tolist())


@dataclass(frozen=True)
class Themes:
    """The directions in which a corpus's embeddings and its wording vary together."""

    by_embedding: np.ndarray  # [dimensions, themes]
    by_likeness: np.ndarray  # [corpus texts, themes]: of a text's TF-IDF cosine with each
    weights: np.ndarray  # [themes, labels]


def check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise SetscError(f"Learning from texts takes {MAX_EXAMPLES:,} at most. Lower --limit.")


@dataclass(frozen=True)
class TextModel:
    kind: Literal["texts"] = field(default="texts", kw_only=True)

    rates: np.ndarray  # of each label among the examples
    centre: np.ndarray  # their mean embedding
    embedding_weights: np.ndarray  # [dimensions, labels]
    grams: np.ndarray  # the hashed 4-grams of the example and label texts, in order
    idf: np.ndarray
    # The TF-IDF rows of the examples, then of the label texts, as a compressed sparse matrix.
    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    dual_weights: np.ndarray  # [examples, labels]
    # No fit makes these two, which gained half a point. A stored profile may have them.
    corpus: "TextModel | None" = None  # one that also learned from unlabelled texts
    themes: Themes | None = None  # of those texts, which are the last of the examples

    @cached_property
    def _columns(self) -> Any:
        shape = (len(self.starts) - 1, len(self.grams))
        rows = scipy.sparse.csr_matrix((self.values, self.indices, self.starts), shape, dtype=float)
        rows.check_format()
        return rows.T.tocsr()

    def features(self, evidence: Evidence) -> Features:
        assert evidence.vectors is not None
        similar = (tfidf(evidence.grams, self.grams, self.idf) @ self._columns).toarray()
        to_examples, to_labels = np.split(similar, [len(self.dual_weights)], axis=1)
        embedded = unit(evidence.vectors - self.centre)
        lifts = [embedded @ self.embedding_weights, to_examples @ self.dual_weights]
        own = _features(lifts, to_labels, self.rates)
        if self.themes:
            to_corpus = to_examples[:, -len(self.themes.by_likeness) :]
            places = unit(embedded @ self.themes.by_embedding + to_corpus @ self.themes.by_likeness)
            own |= three_forms("themes", places @ self.themes.weights, self.rates)
        other = self.corpus.features(evidence) if self.corpus else own
        return other | {name: (own[name] + other[name]) / 2 for name in own}


def fit_texts(
    evidence: Evidence, gold: Dataset, phrases: Sequence[str]
) -> tuple[TextModel, Features]:
    """The model, and the examples' own features, each computed as if its group were unseen."""
    assert evidence.vectors is not None
    counts = scipy.sparse.vstack([evidence.grams, count_grams(phrases)], "csr")
    grams, idf = vocabulary(counts)
    both = tfidf(counts, grams, idf)
    rows, named = both[: -len(phrases)], both[-len(phrases) :]
    centre = evidence.vectors.astype(float).mean(axis=0)
    embedded = unit(evidence.vectors - centre)
    rates = gold.rates
    kernels = embedded @ embedded.T, (rows @ rows.T).toarray()
    fits = [ridge(kernel, gold.targets - rates, gold.groups, TEXT_PENALTY) for kernel in kernels]
    duals, lifts = zip(*fits, strict=True)
    model = TextModel(
        rates=rates,
        centre=centre,
        embedding_weights=(embedded.T @ duals[0]).astype(np.float32),
        grams=grams,
        idf=idf,
        values=both.data.astype(np.float32),
        indices=both.indices,
        starts=both.indptr,
        dual_weights=duals[1].astype(np.float32),
    )
    return model, _features(lifts, (rows @ named.T).toarray(), rates)


def _features(lifts: Sequence[np.ndarray], match: np.ndarray, rates: np.ndarray) -> Features:
    by_embedding, by_grams = lifts
    own = three_forms("embedding", by_embedding, rates) | three_forms("grams", by_grams, rates)
    return {"label_match": match} | own
