"""Every method, prompt and ensemble member on the test documents, by the path `classify` takes."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setsc.calibration.goal import Decision
from setsc.calibration.profile import Profile
from setsc.evaluation import metrics
from setsc.files.gold import Labelled
from setsc.jobs.runner import Runner
from setsc.scoring.prompts import load_prompt
from setsc.scoring.spec import ScorerSpec
from setsc.workflows.calibrating import Recipe, calibrate, text_digest, warn_of_thin_evidence
from setsc.workflows.predicting import Outcome, predict, scoring_task
from setsc.workflows.profiles import without_calibration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    summary: dict[str, Any]
    profile: Profile
    outcome: Outcome


@dataclass(frozen=True)
class Evaluator:
    runner: Runner
    test: Labelled
    decision: Decision
    recipe: Recipe

    def run(self, start: Profile, dev: Labelled | None) -> Evaluation:
        """With `dev`, calibrate first; otherwise `start` is the profile to evaluate."""
        if dev:
            calibration = calibrate(self.runner, start, dev.texts, dev.gold, self.recipe)
            warn_of_thin_evidence(calibration)
            profiles, chosen = calibration.profiles, calibration.chosen
        else:
            profiles, chosen = {start.method: start}, start.method
            if not start.is_cascade:  # A cascade has not the scores for an uncalibrated row.
                profiles = {"uncalibrated": self._plain(start, start.scorers)} | profiles
        profile = profiles[chosen]
        seen = self._seen_in_dev(profile)
        outcomes = {method: self._predict(its) for method, its in profiles.items()}
        methods = {m: self._measure(profiles[m], outcome) for m, outcome in outcomes.items()}
        for method in methods.keys() - {"temperature"} if "temperature" in methods else ():
            methods[method]["against_temperature"] = metrics.paired_difference(
                self.test.gold,
                outcomes[method].chosen,
                outcomes["temperature"].chosen,
                self.recipe.seed,
            )
        outcome = outcomes[chosen]
        summary = methods[chosen] | {
            "method": chosen,
            "models": [{"model": s.model, "prompt": s.wording} for s in profile.scorers],
            "methods": methods,
            "labels": metrics.by_label(profile.names, self.test.gold, outcome.chosen),
            "truncated": int(np.any([matrix.cut for matrix in outcome.matrices], axis=0).sum()),
            "seen_in_dev": seen,
        }
        if profile.shortlist:
            kept = outcome.evidence.scored
            summary["shortlist"] = metrics.shortlist_ceilings(profile.names, self.test.gold, kept)
        if len(self.recipe.prompts) > 1:
            summary["prompts"] = {
                name: self._variant(
                    start, [replace(s, prompt=load_prompt(name)) for s in start.scorers], dev
                )
                for name in self.recipe.prompts
            }
        if len(profile.scorers) > 1:
            summary["members"] = {
                s.model: self._variant(profile, [s], dev) for s in profile.scorers
            }
        return Evaluation(summary, profile, outcome)

    def _variant(
        self, like: Profile, scorers: list[ScorerSpec], dev: Labelled | None
    ) -> dict[str, Any]:
        """The same recipe with other scorers."""
        profile = self._plain(like, tuple(scorers))
        if dev:
            recipe = replace(self.recipe, keep_prompts=True, cascade=None)
            profile = calibrate(self.runner, profile, dev.texts, dev.gold, recipe).profile
        return self._measure(profile, self._predict(profile)) | {"method": profile.method}

    def _plain(self, like: Profile, scorers: tuple[ScorerSpec, ...]) -> Profile:
        embedder = like.embedder if like.shortlist else None
        return without_calibration(like.labels, scorers, embedder, like.shortlist)

    def _predict(self, profile: Profile) -> Outcome:
        texts = self.test.texts
        with scoring_task(self.runner, profile, "Scoring test", len(texts)):
            return predict(self.runner, profile, texts, self.decision)

    def _measure(self, profile: Profile, outcome: Outcome) -> dict[str, Any]:
        found = metrics.measure(
            self.test.gold, outcome.chosen, outcome.probabilities, self.recipe.seed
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
