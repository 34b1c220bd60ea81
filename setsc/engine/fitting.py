"""From a recipe and labelled documents to a profile, with the record of how it did out of fold."""

import logging
import time
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.few_shot.teaching import Unlabelled
from setsc.calibration.few_shot.texts import check_example_count
from setsc.calibration.goal import Goal
from setsc.calibration.residuals import residuals_of
from setsc.calibration.selection import Fitter, Rated
from setsc.calibration.thresholds import Decisions
from setsc.engine.dev_sets import CorpusSample, Dev, besides, dev_of
from setsc.engine.observing import as_read, embedded, observe, scoring_task
from setsc.engine.readings import Readings
from setsc.evaluation.advice import advised
from setsc.files.gold.labelled import Labelled
from setsc.jobs.digests import sheet_key, text_digest
from setsc.jobs.runner import Runner
from setsc.profile import Profile, Record, narrowed
from setsc.profile.recipe import Recipe
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

log = logging.getLogger(__name__)

_FEWEST_UNLABELLED = 20


@dataclass(frozen=True)
class Fitted:
    profile: Profile
    held_out: Decisions  # of each dev row, by a fit without it


def fitter_of(recipe: Recipe, goal: Goal, seed: int, corpus: Unlabelled | None = None) -> Fitter:
    return Fitter(recipe.phrases, goal, seed, recipe.constraints, recipe.cascade, corpus)


def fit(
    recipe: Recipe,
    evidence: Evidence,
    gold: Gold,
    goal: Goal,
    seed: int,
    corpus: Unlabelled | None = None,
) -> Rated:
    return fitter_of(recipe, goal, seed, corpus).rate(recipe.method, evidence, gold)


class Study:
    """Dev, and any sample of the corpus, on which each recipe is observed and fitted once."""

    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        plain: Recipe,
        labelled: Labelled,
        corpus: CorpusSample | None = None,
    ) -> None:
        """`plain` says what the labels are, and how texts are cleaned."""
        if settings.learns_from_texts:
            check_example_count(len(labelled.documents))
        self.runner = runner
        self.settings = settings
        self.dev = dev_of(runner, plain, labelled)
        self.started = time.monotonic()
        self.corpus = corpus
        others = as_read(plain, besides(corpus.texts, self.dev.whole_texts) if corpus else [])
        self.others = Readings(runner, [text for text in others if text.strip()])  # not in dev
        self._fitted: dict[tuple[Recipe, bool], Fitted] = {}
        self._unlabelled: dict[EmbedderSpec, Unlabelled | None] = {}

    def evidence(self, recipe: Recipe) -> Evidence:
        with scoring_task(self.runner, recipe, "Scoring dev", len(self.dev.texts)):
            observed = observe(self.dev.readings, recipe)
        for row, error in observed.errors.items():
            log.warning("%s: %s.", self.dev.labelled.documents[row].place, error)
        return observed.evidence

    def fitted(self, recipe: Recipe, with_corpus: bool = True) -> Fitted:
        if recipe.cascade:  # The embedder is its first stage, and so no scorer besides.
            large = tuple(spec for spec in recipe.scorers if spec != recipe.embedder)
            recipe = replace(recipe, scorers=large)
        corpus = self._corpus_for(recipe) if with_corpus else None
        if (key := (recipe, bool(corpus))) not in self._fitted:
            goal, seed = self.settings.goal, self.settings.seed
            rated = fit(recipe, self.evidence(recipe), self.dev.gold, goal, seed, corpus)
            self._fitted[key] = self.recorded(recipe, rated)
        return self._fitted[key]

    def recorded(self, recipe: Recipe, rated: Rated) -> Fitted:
        rows = self.dev.labelled
        record = Record(
            calibrated=recipe.method != "uncalibrated",
            goal=self.settings.goal,
            dev_digests=tuple(
                sorted({*map(text_digest, rows.texts), *map(sheet_key, rows.documents)})
            ),
        )
        profile = Profile(narrowed(recipe, rated.fit), rated.fit, record)
        return Fitted(audited(profile, rated.held_out, self.dev), rated.held_out)

    def unlike_corpus(self, recipe: Recipe) -> list[int]:
        """The labels that show dev not to be a random sample of it."""
        corpus = self._corpus_for(recipe)
        if not corpus:
            return []
        rows = ~self.dev.gold.asked
        evidence = embedded(self.dev.readings, recipe)
        return corpus.unlike(evidence.take(rows), self.dev.gold.take(rows))

    def _corpus_for(self, recipe: Recipe) -> Unlabelled | None:
        embedder = recipe.embedder
        if not embedder or recipe.method != "few-shot":
            return None
        if embedder not in self._unlabelled:
            self._unlabelled[embedder] = self._embedded_corpus(recipe.in_one_pass(embedder))
        return self._unlabelled[embedder]

    def _embedded_corpus(self, recipe: Recipe) -> Unlabelled | None:
        readings = self.others
        if len(readings.texts) < _FEWEST_UNLABELLED:
            return None
        log.debug("Learning from %s texts of the corpus too.", f"{len(readings.texts):,}")
        with scoring_task(self.runner, recipe, "Embedding", len(readings.texts)):
            return Unlabelled(embedded(readings, recipe, None, self.dev.readings), recipe.phrases)


def audited(profile: Profile, held_out: Decisions, dev: Dev) -> Profile:
    """With the record of how it did on rows that it had not seen."""
    rows = np.flatnonzero(dev.gold.rated)
    rated = dev.labelled.take(rows)
    trust = advised(rated, dev.gold.take(rows), held_out.take(rows))
    residuals = zip(profile.names, residuals_of(dev.gold, held_out.probabilities), strict=True)
    is_sample = dev.labelled.is_random_sample
    given = (tuple(np.flatnonzero(chosen).tolist()) for chosen in held_out.chosen[rows])
    return profile.with_record(
        trust=dict(zip(profile.names, trust, strict=True)),
        residuals={name: found for name, found in residuals if found and is_sample},
        held_out=dict(sorted(zip(map(text_digest, rated.texts), given, strict=True))),
    )
