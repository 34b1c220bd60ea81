"""Learning from unlabelled texts, for which a teacher's probabilities stand in as gold.

A student learns from them alone, to replace its teacher. With `--corpus`, the teacher is the
few-shot fit itself, and they join the dev rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from setsc.calibration.difference import difference, sums_of
from setsc.calibration.evidence import Evidence, Gold, scorer_name
from setsc.calibration.few_shot.ridge import ridge, three_forms
from setsc.calibration.few_shot.texts import (
    PENALTY,
    TextModel,
    TextSpace,
    averaged,
    fit_texts,
    text_features,
)
from setsc.calibration.few_shot.themes import Themes, find_themes
from setsc.calibration.few_shot.words import from_words
from setsc.calibration.pooled import Features, Pooled, fit_best, fit_pooled

_CORPUS_PENALTY = 4.0  # A guessed label counts for less than a given one.
_UNLIKE_LEVEL = 0.01


def fit_from_texts(
    evidence: Evidence, gold: Gold, phrases: Sequence[str], may_drop_words: bool = False
) -> Pooled:
    """A calibrator that needs only the embedder, as its one scorer."""
    alone = evidence.cheap(scorer_name(0))
    learned = {"texts": fit_texts(alone, gold, phrases), **from_words(alone, gold)}
    fit = fit_best if may_drop_words else fit_pooled
    return fit(alone, gold, learned, False)[0]


class Unlabelled:
    """A sample of the corpus. What no fit changes is computed once."""

    def __init__(self, evidence: Evidence, phrases: Sequence[str]) -> None:
        self.evidence = evidence
        self.phrases = phrases
        self.space = TextSpace(evidence, phrases)
        self.points = self.space.place(evidence)

    @cached_property
    def _inverses(self) -> list[np.ndarray]:
        kernels = self.points.kernels(self.points)
        return [np.linalg.inv(k + _CORPUS_PENALTY * np.eye(len(k))) for k in kernels]

    @cached_property
    def _themes(self) -> Themes:
        return find_themes(self.points.embedded, self._inverses[1], _CORPUS_PENALTY)

    def unlike(self, dev: Evidence, gold: Gold) -> list[int]:
        """The labels in which dev's random rows and the corpus are too far apart for chance."""
        folds = gold.folds()
        on_dev = np.zeros(gold.targets.shape)
        on_corpus = []
        corpus = self.evidence.cheap(scorer_name(0))
        for fold in folds:
            teacher = fit_from_texts(dev.take(~fold), gold.take(~fold), self.phrases)
            on_dev[fold] = teacher.probabilities(dev.take(fold).cheap(scorer_name(0)))
            on_corpus.append(sums_of(teacher.probabilities(corpus)))
        # Both sides are then seen by the same mixture of teachers, none of which learned them.
        mixture = np.mean(on_corpus, axis=0)
        found = difference(sums_of(on_dev[gold.random]), mixture)
        return np.flatnonzero(found.p_value < _UNLIKE_LEVEL / len(self.phrases)).tolist()

    def fit(self, dev: Evidence, gold: Gold) -> tuple[TextModel, Features]:
        """The mean of two models, of dev alone and with the corpus, and the dev rows' features.

        A row's features come from a student without it, whose teacher never saw its fold.
        Otherwise its gold would reach them by way of the corpus's labels.
        """
        points = self.space.place(dev)
        rates = gold.rates
        # Ridge on both sets equals ridge on the corpus, then on what that leaves unexplained in
        # dev. So the large inverse serves every fit.
        crosses = points.kernels(self.points)
        carried = [cross @ inverse for cross, inverse in zip(crosses, self._inverses, strict=True)]
        kernels = [
            own - carry @ cross.T
            for own, carry, cross in zip(points.kernels(points), carried, crosses, strict=True)
        ]

        def student(rows: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
            """Dual weights and held-out predictions, after a teacher that learned these rows."""
            teacher = fit_from_texts(dev.take(rows), gold.take(rows), self.phrases)
            guessed = teacher.probabilities(self.evidence.cheap(scorer_name(0)))
            guessed -= guessed.mean(axis=0)
            duals = []
            lifts = []
            for kernel, carry, inverse in zip(kernels, carried, self._inverses, strict=True):
                expected = carry @ guessed
                own, rest = ridge(kernel, gold.targets - rates - expected, gold.groups, PENALTY)
                duals.append(np.vstack([own, inverse @ guessed - carry.T @ own]))
                lifts.append(expected + rest)
            return duals, lifts

        held_out = np.zeros((2, *gold.targets.shape))
        for fold in gold.folds():
            held_out[:, fold] = np.array(student(~fold)[1])[:, fold]
        duals = student(np.ones(len(gold.targets), bool))[0]
        alone, features = fit_texts(dev, gold, self.phrases)
        themes, by_themes = self._themes.fitted(
            self._themes.place(points.embedded, crosses[1]), gold
        )
        both = replace(self.space.model([points, self.points], duals, rates), themes=themes)
        taught = text_features(list(held_out), self.space.match(points), rates)
        taught |= three_forms("themes", by_themes, rates)
        return replace(alone, corpus=both), averaged(features, taught)
