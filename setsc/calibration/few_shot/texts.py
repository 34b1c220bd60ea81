"""Features learned from texts: kernel ridge on their embeddings, and on their TF-IDF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.few_shot.grams import count_grams, tfidf, vocabulary
from setsc.calibration.few_shot.ridge import ridge, three_forms, unit
from setsc.calibration.few_shot.themes import Themes
from setsc.calibration.pooled import Features
from setsc.errors import SetscError

MAX_EXAMPLES = 10_000  # The kernels are square, and inverted.
PENALTY = 0.5


def check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise SetscError(f"Learning from texts takes {MAX_EXAMPLES:,} at most. Lower --limit.")


@dataclass(frozen=True)
class TextModel:
    kind: ClassVar[str] = "texts"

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
    corpus: "TextModel | None" = None  # one that also learned from unlabelled texts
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
        own = text_features(lifts, to_labels, self.rates)
        if self.themes:
            to_corpus = to_examples[:, -len(self.themes.by_likeness) :]
            places = self.themes.place(embedded, to_corpus)
            own |= three_forms("themes", places @ self.themes.weights, self.rates)
        return averaged(own, self.corpus.features(evidence)) if self.corpus else own

    def shapes(self, labels: int) -> dict[str, tuple[int, ...]]:
        examples = len(self.starts) - 1 - labels
        return {
            "rates": (labels,),
            "embedding_weights": (self.centre.size, labels),
            "idf": (self.grams.size,),
            "values": (self.indices.size,),
            "dual_weights": (examples, labels),
        }


@dataclass(frozen=True)
class Points:
    """Texts in the two forms that the kernels compare."""

    embedded: np.ndarray
    rows: Any

    def kernels(self, other: "Points") -> list[np.ndarray]:
        return [self.embedded @ other.embedded.T, (self.rows @ other.rows.T).toarray()]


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

    def place(self, evidence: Evidence) -> Points:
        assert evidence.vectors is not None
        rows = tfidf(evidence.grams, self.grams, self.idf)
        return Points(unit(evidence.vectors - self.centre), rows)

    def match(self, points: Points) -> np.ndarray:
        return (points.rows @ self.labels.T).toarray()

    def model(
        self, examples: Sequence[Points], duals: Sequence[np.ndarray], rates: np.ndarray
    ) -> TextModel:
        from scipy import sparse

        embedded = np.vstack([points.embedded for points in examples])
        rows = sparse.vstack([*(points.rows for points in examples), self.labels], "csr")
        return TextModel(
            rates=rates,
            centre=self.centre,
            embedding_weights=(embedded.T @ duals[0]).astype(np.float32),
            grams=self.grams,
            idf=self.idf,
            values=rows.data.astype(np.float32),
            indices=rows.indices,
            starts=rows.indptr,
            dual_weights=duals[1].astype(np.float32),
        )


def fit_texts(evidence: Evidence, gold: Gold, phrases: Sequence[str]) -> tuple[TextModel, Features]:
    """The model, and the examples' own features, each computed as if its group were unseen."""
    space = TextSpace(evidence, phrases)
    rates = gold.rates
    points = space.place(evidence)
    fits = [ridge(k, gold.targets - rates, gold.groups, PENALTY) for k in points.kernels(points)]
    duals, held_out = zip(*fits, strict=True)
    return space.model([points], duals, rates), text_features(held_out, space.match(points), rates)


def text_features(lifts: Sequence[np.ndarray], match: np.ndarray, rates: np.ndarray) -> Features:
    by_embedding, by_grams = lifts
    return (
        {"label_match": match}
        | three_forms("embedding", by_embedding, rates)
        | three_forms("grams", by_grams, rates)
    )


def averaged(first: Features, second: Features) -> Features:
    """A feature that only the second has stays as it is."""
    return second | {name: (first[name] + second[name]) / 2 for name in first}
