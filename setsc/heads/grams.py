"""Texts as hashed character 4-grams, and which texts are alike.

4-grams bear typos, inflection and scripts without spaces better than words do. Hashing them keeps
readable text out of the profile.
"""

import re
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

_MOST_CHARACTERS = 20_000
_HASHES = 1 << 22
_LONG_WORD = 30  # characters
_ALIKE = 0.75  # the cosine from which two texts are near duplicates
_MOST_COMPARED = 10_000
_MOST_SHARING = 100


def count_grams(texts: Sequence[str]) -> Any:
    """A sparse matrix, equal to that of scikit-learn's HashingVectorizer with `char_wb`.

    Stored profiles hold its hashes. Here they are remembered for each word, which is faster.
    """
    from scipy import sparse

    rows = []
    for text in texts:
        words = text[:_MOST_CHARACTERS].encode(errors="replace").decode().lower().split()
        rows.append(b"".join([(_remembered if len(w) < _LONG_WORD else _hashes)(w) for w in words]))
    grams = np.frombuffer(bytearray().join(rows), np.int32)
    starts = np.cumsum([0, *map(len, rows)]) // grams.itemsize
    counts = sparse.csr_matrix((np.ones(len(grams)), grams, starts), (len(texts), _HASHES))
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
    from scipy import sparse
    from sklearn.preprocessing import normalize

    places = np.searchsorted(grams, counts.indices) % len(grams)
    values = (1 + np.log(counts.data)) * idf[places] * (grams[places] == counts.indices)
    rows = sparse.csr_matrix((values, places, counts.indptr.copy()), (counts.shape[0], len(grams)))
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
    from scipy import sparse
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
    rows = sparse.diags((rare_share > 0.5).astype(float)) @ rows
    columns = rows.T.tocsr()
    links = sparse.vstack(
        [rows[at : at + 500] @ columns >= _ALIKE for at in range(0, len(distinct), 500)]
    )
    return first_places(connected_components(links, directed=False)[1][exact].tolist())
