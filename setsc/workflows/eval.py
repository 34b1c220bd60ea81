"""Every method, prompt and ensemble member on the test documents, by the path `classify` takes."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.evaluation import metrics
from setsc.files.gold.labelled import Labelled
from setsc.jobs.runner import Runner
from setsc.pipeline.corrections import text_digest
from setsc.pipeline.dev_sets import CorpusSample, gold_of
from setsc.pipeline.fitting import Calibration, calibrate
from setsc.pipeline.predicting import Outcome, as_read, predict, scoring_task
from setsc.profile import Profile
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    profile: Profile
    outcome: Outcome


@dataclass(frozen=True)
class Evaluator:
    runner: Runner
    settings: Settings
    test: Labelled
    start: Profile  # the profile to evaluate, unless there is a calibration
    calibration: Calibration | None = None
    corpus: CorpusSample | None = None

    @cached_property
    def gold(self) -> Gold:
        return gold_of(self.test, as_read(self.start, self.test.texts))

    def run(self) -> Evaluation:
        start = self.start
        gold = self.gold
        if self.calibration:
            profiles = self.calibration.profiles
            chosen = self.calibration.chosen
        else:
            profiles = {start.method: start}
            chosen = start.method
            if not start.is_cascade:  # A cascade has not the scores for an uncalibrated row.
                profiles = {"uncalibrated": start.uncalibrated()} | profiles
        profile = profiles[chosen]
        seen = self._seen_in_dev(profile)
        if blank := sum(not text.strip() for text in self.test.texts):
            log.warning("%d test documents have no text, and count as given no label.", blank)
        # A profile with a probe goes first, since its pass also gives the others their scores.
        in_turn = sorted(profiles, key=lambda method: not profiles[method].reads_states)
        outcomes = {method: self._predict(profiles[method]) for method in in_turn}
        methods = {method: self._measure(its, outcomes[method]) for method, its in profiles.items()}
        for method in methods.keys() - {"temperature"} if "temperature" in methods else ():
            methods[method]["against_temperature"] = metrics.paired_difference(
                gold, outcomes[method].chosen, outcomes["temperature"].chosen, self.settings.seed
            )
        outcome = outcomes[chosen]
        summary = methods[chosen] | {
            "method": chosen,
            "models": [{"model": s.model, "prompt": s.wording} for s in profile.scorers],
            "methods": methods,
            "labels": metrics.by_label(profile.names, gold, outcome.chosen),
            "truncated": int(outcome.cut.sum()),
            "seen_in_dev": seen,
        }
        if profile.shortlist:
            kept = ~np.isnan(outcome.masked)
            summary["shortlist"] = metrics.shortlist_ceilings(profile.names, gold, kept)
        if len(self.settings.prompt) > 1:
            summary["prompts"] = {
                name: self._variant(
                    start, [replace(s, prompt=load_prompt(name)) for s in start.scorers]
                )
                for name in self.settings.prompt
            }
        if len(profile.scorers) > 1:
            summary["members"] = {s.model: self._variant(profile, [s]) for s in profile.scorers}
        return Evaluation(summary, profile, outcome)

    def _variant(self, like: Profile, scorers: list[ScorerSpec]) -> dict[str, Any]:
        """The same settings with other scorers."""
        profile = like.uncalibrated(scorers)
        settings = replace(self.settings, cascade=None)
        if self.calibration:
            profile = calibrate(
                self.runner, settings, profile, self.calibration.dev, self.corpus
            ).profile
        return self._measure(profile, self._predict(profile)) | {"method": profile.method}

    def _predict(self, profile: Profile) -> Outcome:
        texts = self.test.texts
        with scoring_task(self.runner, profile, "Scoring test", len(texts)):
            return predict(self.runner, profile, texts, self.settings.decision)

    def _measure(self, profile: Profile, outcome: Outcome) -> dict[str, Any]:
        found = metrics.measure(
            self.gold, outcome.chosen, outcome.probabilities, self.settings.seed
        )
        return found | {"few_shot": profile.reads_texts}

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
