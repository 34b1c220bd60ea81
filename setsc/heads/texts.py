"""Features learned from texts: kernel ridge on their embeddings, TF-IDF and themes.

A corpus's themes are the directions in which its embeddings and its wording vary together:
regularised canonical correlations, which need no labels. What only one of the two views shows is
mostly noise, so a ridge on the themes learns from fewer examples than one on either view.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from setsc.data.dataset import Dataset
from setsc.errors import SetscError
from setsc.heads.evidence import Evidence, Features
from setsc.heads.grams import count_grams, tfidf, vocabulary
from setsc.heads.ridge import TEXT_PENALTY, ridge, three_forms, unit

_MOST_THEMES = 128
_THEME_PENALTY = 2.0
_CORPUS_PENALTY = 4.0
MAX_EXAMPLES = 10_000  # The kernels are square, and inverted.


@dataclass(frozen=True)
class Themes:
    by_embedding: np.ndarray  # [dimensions, themes]
    by_likeness: np.ndarray  # [corpus texts, themes]: of a text's TF-IDF cosine with each
    weights: np.ndarray  # [themes, labels]

    def place(self, embedded: np.ndarray, likeness: np.ndarray) -> np.ndarray:
        return unit(embedded @ self.by_embedding + likeness @ self.by_likeness)

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        count = len(self.weights)
        return {
            "by_embedding": (len(self.by_embedding), count),
            "by_likeness": (len(self.by_likeness), count),
            "weights": (count, labels),
        }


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
    corpus: "TextModel | None" = None  # In a stored profile, a second model to average with.
    themes: Themes | None = None  # of the unlabelled texts, which are the last of the examples

    @cached_property
    def _columns(self) -> Any:
        from scipy import sparse

        shape = (len(self.starts) - 1, len(self.grams))
        rows = sparse.csr_matrix((self.values, self.indices, self.starts), shape, dtype=float)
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
            places = self.themes.place(embedded, to_corpus)
            own |= three_forms("themes", places @ self.themes.weights, self.rates)
        other = self.corpus.features(evidence) if self.corpus else own
        return other | {name: (own[name] + other[name]) / 2 for name in own}

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        examples = len(self.starts) - 1 - labels
        return {
            "rates": (labels,),
            "embedding_weights": (self.centre.size, labels),
            "idf": (self.grams.size,),
            "values": (self.indices.size,),
            "dual_weights": (examples, labels),
        }


class TextSpace:
    """The vocabulary and centre of some texts and their labels. It holds no gold."""

    def __init__(self, evidence: Evidence, phrases: Sequence[str]) -> None:
        from scipy import sparse

        assert evidence.vectors is not None
        check_example_count(len(evidence.vectors))
        named = count_grams(phrases)
        self.grams, self.idf = vocabulary(sparse.vstack([evidence.grams, named], "csr"))
        self.labels = tfidf(named, self.grams, self.idf)
        self.centre = evidence.vectors.astype(float).mean(axis=0)

    def place(self, evidence: Evidence) -> tuple[np.ndarray, Any]:
        """Each text's embedding, and its TF-IDF."""
        assert evidence.vectors is not None
        return unit(evidence.vectors - self.centre), tfidf(evidence.grams, self.grams, self.idf)


class UnlabelledTexts:
    """A sample of the corpus, and its themes, which no fit changes."""

    def __init__(self, evidence: Evidence, phrases: Sequence[str]) -> None:
        self.space = TextSpace(evidence, phrases)
        embedded, self.rows = self.space.place(evidence)
        wording = (self.rows @ self.rows.T).toarray()
        variances, axes = np.linalg.eigh(embedded.T @ embedded)
        whitening = axes / np.sqrt(variances + _CORPUS_PENALTY)
        white = embedded @ whitening
        # A ridge from the wording to the whitened embeddings.
        duals = np.linalg.solve(wording + _CORPUS_PENALTY * np.eye(len(white)), white)
        squares, turns = np.linalg.eigh(white.T @ (white - _CORPUS_PENALTY * duals))
        squares = squares[-_MOST_THEMES:].clip(0)
        turns = turns[:, -_MOST_THEMES:]
        # Each theme counts by its squared correlation. The wording's side has one factor already.
        by_embedding = (whitening @ turns * squares).astype(np.float32)
        by_likeness = (duals @ turns * np.sqrt(squares)).astype(np.float32)
        self.themes = Themes(by_embedding, by_likeness, np.zeros((len(squares), 0)))


def fit_texts(
    evidence: Evidence, gold: Dataset, phrases: Sequence[str], corpus: UnlabelledTexts | None = None
) -> tuple[TextModel, Features]:
    """The model, and the examples' own features, each computed as if its group were unseen."""
    from scipy import sparse

    space = corpus.space if corpus else TextSpace(evidence, phrases)
    rates = gold.rates
    residuals = gold.targets - rates
    embedded, rows = space.place(evidence)
    kernels = embedded @ embedded.T, (rows @ rows.T).toarray()
    duals, lifts = zip(
        *(ridge(k, residuals, gold.groups, TEXT_PENALTY) for k in kernels), strict=True
    )
    features = _features(lifts, (rows @ space.labels.T).toarray(), rates)
    themes = None
    if corpus:
        places = corpus.themes.place(embedded, (rows @ corpus.rows.T).toarray())
        by_theme, held_out = ridge(places @ places.T, residuals, gold.groups, _THEME_PENALTY)
        themes = replace(corpus.themes, weights=(places.T @ by_theme).astype(np.float32))
        features |= three_forms("themes", held_out, rates)
        rows = sparse.vstack([rows, corpus.rows])
    stored = sparse.vstack([rows, space.labels], "csr")
    model = TextModel(
        rates=rates,
        centre=space.centre,
        embedding_weights=(embedded.T @ duals[0]).astype(np.float32),
        grams=space.grams,
        idf=space.idf,
        values=stored.data.astype(np.float32),
        indices=stored.indices,
        starts=stored.indptr,
        dual_weights=np.pad(duals[1], [(0, rows.shape[0] - len(embedded)), (0, 0)]).astype(
            np.float32
        ),
        themes=themes,
    )
    return model, features


def _features(lifts: Sequence[np.ndarray], match: np.ndarray, rates: np.ndarray) -> Features:
    by_embedding, by_grams = lifts
    own = three_forms("embedding", by_embedding, rates) | three_forms("grams", by_grams, rates)
    return {"label_match": match} | own
