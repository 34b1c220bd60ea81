"""A route is a way to label a corpus: how it scores, what it costs, and how it is fitted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

from setsc.calibration.selection import Fit, Rated
from setsc.engine import cost
from setsc.engine.dev_sets import CorpusSample, Dev
from setsc.engine.fitting import Fits, fit_methods, fitted
from setsc.engine.predicting import as_read
from setsc.engine.student import Schooling
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.settings import Settings

SECONDS_A_FIT = 15.0


@dataclass(frozen=True)
class Task:
    """What every route is timed and fitted on."""

    runner: Runner
    settings: Settings
    dev: Dev
    corpus: CorpusSample

    @cached_property
    def unlabelled(self) -> list[str]:
        return self.corpus.besides(self.dev.labelled.texts)

    def seconds_a_document(self, profile: Profile) -> float:
        return cost.seconds_a_document(self.runner, profile, self.corpus.texts)

    def seconds_for_corpus(self, profile: Profile) -> float:
        return cost.seconds_for(self.runner, profile, self.corpus)


@dataclass(frozen=True)
class Route(ABC):
    name: str
    plain: Profile  # the models that score dev, and how they read

    @abstractmethod
    def labeller(self) -> Profile:
        """A profile that scores a corpus as the fitted one will."""

    @abstractmethod
    def fit(self, task: Task) -> Fits: ...

    def seconds_to_label(self, task: Task) -> float:
        return task.seconds_for_corpus(self.labeller())

    def seconds_to_fit(self, task: Task) -> float:
        return len(task.dev.texts) * task.seconds_a_document(self.plain) + SECONDS_A_FIT


class Direct(Route):
    """Every model scores every pair."""

    def labeller(self) -> Profile:
        return self.plain

    def fit(self, task: Task) -> Fits:
        return fit_methods(task.runner, task.settings, self.plain, task.dev, task.corpus)


class OnePass(Direct):
    """An embedder alone. Its fit embeds the sample of the corpus, which later routes reuse."""

    def seconds_to_fit(self, task: Task) -> float:
        embedding = len(task.corpus.texts) * task.seconds_a_document(self.plain)
        return super().seconds_to_fit(task) + embedding


@dataclass(frozen=True)
class Cascaded(Route):
    """The large model sees only the pairs of which the embedder is unsure."""

    share: float

    def labeller(self) -> Profile:
        return replace(self.plain, cascade_share=self.share)

    def fit(self, task: Task) -> Fits:
        settings = replace(task.settings, cascade=self.share)
        return fit_methods(task.runner, settings, self.plain, task.dev, task.corpus)


@dataclass(frozen=True)
class Student(Route):
    """The large model labels a sample of the corpus, from which the embedder learns."""

    lessons: int

    def labeller(self) -> Profile:
        assert self.plain.embedder
        return replace(self.plain, scorers=(self.plain.embedder,), shortlist=None)

    def seconds_to_fit(self, task: Task) -> float:
        teacher = 2 * super().seconds_to_fit(task)  # The search for its prompt is a second pass.
        return teacher + self.lessons * task.seconds_a_document(self.plain) + 2 * SECONDS_A_FIT

    def fit(self, task: Task) -> Fits:
        teacher = fit_methods(task.runner, task.settings, self.plain, task.dev).chosen
        assert teacher.profile.embedder
        texts = as_read(self.plain, task.unlabelled[: self.lessons])
        lessons = [text for text in texts if text.strip()]
        schooling = Schooling(
            task.runner, task.settings, teacher.profile, teacher.profile.embedder, lessons
        )
        student = schooling.student
        held_out, _ = schooling.out_of_fold(task.dev)
        rated = Rated(Fit(student.calibrator, student.thresholds, teacher.unsupported), held_out)
        found = fitted(student, student.method, rated, task.dev, task.settings)
        return Fits({student.method: found}, found, found, task.dev)
