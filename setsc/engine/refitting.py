"""A saved profile's recipe, fitted again, so that it can be rated on rows that it once learned."""

import numpy as np

from setsc.calibration.selection import Fit, Fitter
from setsc.calibration.thresholds import Decisions
from setsc.engine.dev_sets import Dev, evidence_of_dev
from setsc.engine.embedding import FittingView
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.settings import Settings


def fitter_of(profile: Profile, settings: Settings) -> Fitter:
    goal = profile.goal or settings.goal
    return Fitter(profile.phrases, goal, settings.seed, profile.constraints, profile.cascade_share)


class Refit:
    def __init__(self, runner: Runner, settings: Settings, profile: Profile, dev: Dev) -> None:
        self.profile = profile
        self.dev = dev
        self.fitter = fitter_of(profile, settings)
        self.view = None
        if profile.embedder:
            suppliers = dev.suppliers if profile.word_model else ()
            has_words = bool(profile.word_request)
            self.view = FittingView(runner, profile.embedder, profile.phrases, suppliers, has_words)
        self.evidence = evidence_of_dev(runner, profile, self.view, dev, profile.reads_states)
        self._fits: dict[bytes, Fit] = {}

    def on(self, rows: np.ndarray) -> Fit:
        """The fit on these rows of dev."""
        if (key := rows.tobytes()) not in self._fits:
            gold = self.dev.gold.take(rows)
            self._fits[key] = self.fitter.fit(self._method, self.evidence.take(rows), gold)
        return self._fits[key]

    def out_of_fold(self) -> Decisions:
        return self.fitter.out_of_fold(self.on, self.evidence, self.dev.gold)

    @property
    def _method(self) -> str:
        if self.profile.reads_texts:
            return "few-shot"
        return "pooled" if self.profile.stages else "temperature"
