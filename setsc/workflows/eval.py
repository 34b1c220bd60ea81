"""Every method, prompt and ensemble member on the test documents, by the path `classify` takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.engine import hints
from setsc.engine.cautions import warn_of_thin_evidence
from setsc.engine.dev_sets import CorpusSample, gold_of
from setsc.engine.fitting import Fits, fit_from_scratch, fit_methods
from setsc.engine.predicting import as_read, decisions_of
from setsc.errors import UsageError
from setsc.evaluation.benchmarks import Benchmark
from setsc.evaluation.comparison import F1Change, f1_change
from setsc.evaluation.metrics import Measures, measure, shortlist_ceilings
from setsc.evaluation.results import Evaluated, Variant
from setsc.files.gold.labelled import Labelled
from setsc.files.write.predictions import Predictions
from setsc.jobs.digests import text_digest
from setsc.labels import Label
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import ScorerSpec

log = logging.getLogger(__name__)


def labels_in_play(
    given: Sequence[Label] | None, test: Labelled, dev: Labelled | None, benchmark: Benchmark | None
) -> Sequence[Label]:
    """Those given, or else those in the data. A benchmark's may be reworded or narrowed down."""
    if not benchmark:
        in_data = {*test.labels, *(dev.labels if dev else ())}
        return given or sorted(in_data, key=lambda label: label.name)
    if unknown := {label.name for label in given or ()} - {label.name for label in test.labels}:
        raise UsageError(
            f"{benchmark.name} has no label {min(unknown)!r}. Use the benchmark's own names."
        )
    return given or test.labels


def evaluate(
    runtime: Runtime,
    start: Profile,
    test: Labelled,
    dev: Labelled | None = None,
    corpus: CorpusSample | None = None,
    benchmark: Benchmark | None = None,
) -> Evaluated:
    """With `dev`, the profile is fitted first."""
    fits = None
    if dev:
        prompt = benchmark.prompt if benchmark else None
        fits = fit_from_scratch(runtime.runner, runtime.settings, start, dev, corpus, prompt)
        warn_of_thin_evidence(fits)
    else:
        hints.advise(start, test.texts)
    return _Evaluator(runtime, test.relabelled(start.labels), start, fits, corpus).run(benchmark)


@dataclass(frozen=True)
class _Evaluator:
    runtime: Runtime
    test: Labelled
    start: Profile
    fits: Fits | None
    corpus: CorpusSample | None

    @cached_property
    def gold(self) -> Gold:
        texts = as_read(self.start, self.test.texts)
        # Every test row counts, even one that a sheet marks as not random.
        return replace(gold_of(self.test, texts), random=np.ones(len(texts), bool))

    def run(self, benchmark: Benchmark | None) -> Evaluated:
        profile = self.fits.chosen.profile if self.fits else self.start
        profiles = self._profiles()
        seen_in_dev = self._seen_in_dev(profile)
        if blank := sum(not text.strip() for text in self.test.texts):
            log.warning("%d test documents have no text, and count as given no label.", blank)
        # A profile with a probe goes first, since its pass also gives the others their scores.
        in_turn = sorted(profiles, key=lambda method: not profiles[method].reads_states)
        outcomes = {method: self._predict(profiles[method]) for method in in_turn}
        outcome = outcomes[profile.method]
        for row, error in outcome.errors.items():
            log.warning("%s: %s.", self.test.documents[row].place, error)
        kept = ~np.isnan(outcome.masked)
        return Evaluated(
            profile=profile,
            rows=self.test,
            gold=self.gold,
            decisions=decisions_of(outcome),
            methods={method: self._measure(outcomes[method]) for method in profiles},
            taught=self.fits.dev.taught if self.fits else np.zeros(len(profile.labels)),
            predictions=outcome,
            profiles=profiles,
            against_temperature=self._against_temperature({m: outcomes[m] for m in profiles}),
            truncated=int(outcome.cut.sum()),
            seen_in_dev=seen_in_dev,
            shortlist=shortlist_ceilings(self.gold, kept) if profile.shortlist else None,
            prompts=self._each_prompt(),
            members=self._each_member(profile),
            benchmark=benchmark,
        )

    def _profiles(self) -> dict[str, Profile]:
        if self.fits:
            return {method: fit.profile for method, fit in self.fits.by_method.items()}
        given = {self.start.method: self.start}
        if self.start.is_cascade:  # It has not the scores for an uncalibrated row.
            return given
        return {"uncalibrated": self.start.uncalibrated()} | given

    def _against_temperature(self, outcomes: dict[str, Predictions]) -> dict[str, F1Change]:
        if "temperature" not in outcomes:
            return {}
        baseline = decisions_of(outcomes.pop("temperature"))
        return {
            method: f1_change(
                self.gold, decisions_of(outcome), baseline, self.runtime.settings.seed
            )
            for method, outcome in outcomes.items()
        }

    def _each_prompt(self) -> dict[str, Variant]:
        names = self.runtime.settings.prompt
        if len(names) < 2:
            return {}
        variants = {}
        for name in names:
            scorers = [replace(spec, prompt=load_prompt(name)) for spec in self.start.scorers]
            variants[name] = self._variant(self.start, scorers)
        return variants

    def _each_member(self, profile: Profile) -> dict[str, Variant]:
        if len(profile.scorers) < 2:
            return {}
        return {spec.model: self._variant(profile, [spec]) for spec in profile.scorers}

    def _variant(self, like: Profile, scorers: list[ScorerSpec]) -> Variant:
        profile = like.uncalibrated(scorers)
        if self.fits:
            settings = replace(self.runtime.settings, cascade=None)
            fits = fit_methods(self.runtime.runner, settings, profile, self.fits.dev, self.corpus)
            profile = fits.chosen.profile
        return Variant(profile, self._measure(self._predict(profile)))

    def _predict(self, profile: Profile) -> Predictions:
        return self.runtime.predict(profile, self.test.texts, "Scoring test")

    def _measure(self, outcome: Predictions) -> Measures:
        return measure(self.gold, decisions_of(outcome), self.runtime.settings.seed)

    def _seen_in_dev(self, profile: Profile) -> int:
        dev = set(profile.dev_digests)
        if seen := sum(text_digest(text) in dev for text in self.test.texts):
            log.warning(
                "%d of the %d test documents were also in the dev set, which flatters the "
                "figures. Evaluate on other documents.",
                seen,
                len(self.test.documents),
            )
        return seen
