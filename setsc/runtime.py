"""The one place where settings, hardware, cache and runner are put together.

A command or a `Classifier` method parses its input, calls this, and presents the result.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, Self

from setsc.errors import UsageError
from setsc.files.gold.labelled import Labelled
from setsc.files.read.documents import SURVEY_SAMPLE, Document, Survey
from setsc.files.write.predictions import Prediction
from setsc.jobs.cache import ScoreCache, default_path
from setsc.jobs.hosts import Host, LocalHost
from setsc.jobs.progress import Progress
from setsc.jobs.runner import Runner
from setsc.labels import Label
from setsc.models import hub
from setsc.models.devices import Hardware
from setsc.pipeline import adopting as starting
from setsc.pipeline import fitting as calibrating
from setsc.pipeline import hints, predicting
from setsc.pipeline.corrections import Corrections
from setsc.pipeline.dev_sets import CorpusSample, dev_of
from setsc.pipeline.fitting import Calibration
from setsc.pipeline.specs import embedder_for
from setsc.profile import Profile
from setsc.routes import cost as forecasting
from setsc.routes import shortcuts
from setsc.routes import within as routing
from setsc.settings import Settings
from setsc.workflows import diagnose as diagnosing
from setsc.workflows import distill as distilling
from setsc.workflows import explain as explaining
from setsc.workflows import sample as picking
from setsc.workflows.eval import Evaluation, Evaluator

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        host: Host = LocalHost(settings.device, settings.batch_tokens)
        if settings.workers or settings.scheduler:
            from setsc.jobs.cluster import ClusterHost

            host = ClusterHost(
                settings.workers, settings.scheduler, settings.device, settings.batch_tokens
            )
        cache = ScoreCache(None if settings.no_cache else default_path())
        self.settings = settings
        self.runner = Runner(cache, host, progress or Progress())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.close()

    @property
    def hardware(self) -> Hardware:
        return self.runner.host.hardware

    def check(self, saved: Profile | None) -> None:
        """Find the mistakes that need not wait for torch to start, and a missing GPU."""
        for name in self.settings.model if not saved else ():
            if name != "auto":
                hub.find(name)
        if self.settings.device not in ("auto", "cpu"):
            _ = self.hardware

    def start(self, labels: Sequence[Label] | None, saved: Profile | None = None) -> Profile:
        """The saved profile, set to this machine, or else an uncalibrated one."""
        if fault := self.hardware.gpu_fault:
            log.warning("The GPU is not used. %s", fault)
        if saved:
            profile = starting.adopt(saved, labels, self.settings, self.hardware)
        elif labels:
            profile = starting.plain_profile(labels, self.settings, self.hardware)
        else:
            raise UsageError("Give the Classifier its labels, or call fit first.")
        profile.constraints.check(self.settings.decision)
        return profile

    def predict(self, profile: Profile, texts: Sequence[str]) -> predicting.Outcome:
        profile.constraints.check(self.settings.decision)
        with predicting.scoring_task(self.runner, profile, "Labelling", len(texts)):
            return predicting.predict(self.runner, profile, texts, self.settings.decision)

    def stream(
        self,
        profile: Profile,
        documents: Iterable[Document | None],
        survey: Survey,
        corrections: Labelled | None = None,
    ) -> Iterator[list[tuple[Document, Prediction]]]:
        """A block of results at a time. None among the documents is a pause in their arrival."""
        waiting = iter(documents)
        texts = survey.sample
        if survey.documents is None:  # Of standard input, only what has arrived can be looked at.
            arrived = list(takewhile(bool, islice(waiting, SURVEY_SAMPLE)))
            texts = [document.text for document in arrived if document]
            pause = [None] if len(arrived) < SURVEY_SAMPLE else []
            waiting = chain(arrived, pause, waiting)
        hints.advise(profile, texts)
        self.runner.progress.hint = hints.read_once_hint(profile, texts)
        own = Corrections(corrections) if corrections else None
        with predicting.scoring_task(self.runner, profile, "Labelling", survey.documents):
            yield from predicting.predict_stream(
                self.runner, profile, waiting, self.settings.decision, own
            )
        if own:
            own.warn_of_unmatched()

    def calibrate(
        self, plain: Profile, labelled: Labelled, corpus: CorpusSample | None = None
    ) -> Calibration:
        """With a report on each shortcut, or under `within`, on each route."""
        if not self.settings.within:
            found = self._calibrate(plain, labelled, corpus, None)
            return shortcuts.with_shortcut_reports(self.runner, self.settings, found)
        if not corpus:
            raise UsageError("--within needs the documents that are to be labelled. Add --corpus.")
        calibrating.check_plan(self.settings, plain, len(labelled.documents))
        hints.advise(plain, corpus.texts)
        return routing.best_route(
            self.runner, self.settings, plain, dev_of(plain, labelled), corpus
        )

    def _calibrate(
        self,
        plain: Profile,
        labelled: Labelled,
        corpus: CorpusSample | None,
        usual_prompt: str | None,
    ) -> Calibration:
        runner = self.runner
        settings = self.settings
        calibrating.check_plan(settings, plain, len(labelled.documents))
        hints.advise(plain, labelled.texts)
        if corpus and not settings.few_shot:
            log.warning("The corpus teaches nothing without --few-shot or --within.")
        runner.progress.hint = hints.read_once_hint(plain, labelled.texts)
        dev = dev_of(plain, labelled)
        plain, trials = calibrating.with_best_prompts(runner, settings, plain, dev, usual_prompt)
        return replace(calibrating.calibrate(runner, settings, plain, dev, corpus), trials=trials)

    def evaluate(
        self,
        start: Profile,
        test: Labelled,
        dev: Labelled | None = None,
        corpus: CorpusSample | None = None,
        usual_prompt: str | None = None,
    ) -> Evaluation:
        calibration = self._calibrate(start, dev, corpus, usual_prompt) if dev else None
        if calibration:
            calibrating.warn_of_thin_evidence(calibration)
        else:
            hints.advise(start, test.texts)
        test = test.relabelled(start.labels)
        return Evaluator(self.runner, self.settings, test, start, calibration, corpus).run()

    def distill(
        self, teacher: Profile, student: str, texts: Sequence[str], dev: Labelled | None
    ) -> Profile:
        spec = embedder_for((), self.settings, self.hardware, student)
        log.info("Student: %s", spec.model)
        return distilling.distill(self.runner, self.settings, teacher, spec, texts, dev)

    def pick(
        self, profile: Profile, pool: Sequence[str], done: Sequence[str], count: int
    ) -> list[int]:
        return picking.pick(self.runner, self.settings, profile, pool, done, count)

    def explain(
        self, profile: Profile, text: str, unit: explaining.Unit
    ) -> list[explaining.Explanation]:
        return explaining.explain(self.runner, profile, text, unit, self.settings.decision)

    def diagnose(self, profile: Profile, texts: Sequence[str]) -> dict[str, Any]:
        return diagnosing.diagnose(self.runner, profile, texts, self.settings.seed)

    def forecast(self, profile: Profile, texts: Iterable[str]) -> forecasting.Forecast:
        return forecasting.forecast(self.runner, profile, texts)

    def save(self, profile: Profile, path: Path) -> None:
        starting.save_profile(profile, path)
