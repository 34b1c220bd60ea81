"""The one place where settings, hardware, cache and runner are put together.

A command holds a runtime for one run, a `Classifier` for its life, and a server for weeks.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from setsc.data.labels import Label
from setsc.data.predictions import Predictions
from setsc.fit import predicting, start
from setsc.fit.observing import scoring_task
from setsc.fit.specs import spread_sample
from setsc.messages import UsageError, log
from setsc.models import hub
from setsc.models.devices import Hardware, plain_cpu
from setsc.profile import Profile
from setsc.scoring.cache import ScoreCache, default_path
from setsc.scoring.endpoint import identified
from setsc.scoring.hosts import Host
from setsc.scoring.matrix import Progress
from setsc.scoring.runner import Runner
from setsc.settings import Settings


class Runtime:
    def __init__(
        self, settings: Settings, progress: Progress | None = None, cache: ScoreCache | None = None
    ) -> None:
        self.settings = settings
        cache = cache or ScoreCache(None if settings.no_cache else default_path())
        self.runner = Runner(cache, _host(settings), progress or Progress())
        self._sample: Sequence[str] = ()
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()

    @property
    def hardware(self) -> Hardware:
        return self.runner.host.hardware

    def hardware_for(self, profile: Profile | None) -> Hardware:
        """Finding a GPU imports torch, and a static student has no use for either."""
        return plain_cpu() if profile and profile.recipe.is_lookup else self.hardware

    @contextmanager
    def job(self) -> Iterator[Self]:
        """One piece of work for a runtime that outlives it. Threads take turns.

        Between jobs no database is open, so the process may fork, and a temporary cache is gone.
        """
        with self._turn:
            try:
                yield self
            finally:
                self.runner.cache.close()

    def check(self, saved: Profile | None) -> None:
        """Find the mistakes that need not wait for torch to start, and a missing GPU."""
        if not saved and not self.settings.endpoint:
            for name in self.settings.model:
                if name != "auto":
                    hub.find(name)
        if self.settings.device not in ("auto", "cpu"):
            self.hardware_for(saved)

    def start(
        self,
        labels: Sequence[Label] | None,
        saved: Profile | None = None,
        is_dry: bool = False,
        texts: Sequence[str] = (),
    ) -> Profile:
        """The saved profile, set to this machine, or else an uncalibrated one.

        A server is asked which model it has, unless the run `is_dry`. The first `texts` that
        are given choose the default model's languages for the runtime's life.
        """
        hardware = self.hardware_for(saved)
        if fault := hardware.gpu_fault:
            log.warning("The GPU is not used. %s", fault)
        if saved:
            profile = start.for_this_run(saved, labels, self.settings, hardware)
        elif labels:
            self._sample = self._sample or spread_sample(texts)
            profile = Profile.of(start.plain_recipe(labels, self.settings, hardware, self._sample))
        else:
            raise UsageError("Give the Classifier its labels, or call fit first.")
        profile.recipe.constraints.check(self.settings.decision)
        return (
            profile.with_specs(identified) if profile.recipe.is_remote and not is_dry else profile
        )

    def predict(
        self, profile: Profile, texts: Sequence[str], title: str = "Labelling"
    ) -> Predictions:
        profile.recipe.constraints.check(self.settings.decision)
        with scoring_task(self.runner, profile.recipe, title, len(texts)):
            return predicting.predict(self.runner, profile, texts, self.settings.decision)


def _host(settings: Settings) -> Host:
    if not (settings.workers or settings.scheduler):
        return Host(settings.device, settings.batch_tokens)
    from setsc.scoring.cluster import ClusterHost

    return ClusterHost(settings.workers, settings.scheduler, settings.device, settings.batch_tokens)
