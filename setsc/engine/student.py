"""A fast student that learns a slow teacher's probabilities from unlabelled texts.

It speaks its teacher's probabilities, so the teacher's thresholds, and their goal, carry over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from setsc.calibration.selection import Rated
from setsc.calibration.thresholds import Decisions
from setsc.engine.dev_sets import Dev, besides
from setsc.engine.fitting import Fitted, Study
from setsc.engine.lessons import folds_of, lessons_of
from setsc.engine.observing import as_read
from setsc.engine.pupils import Known, OnEmbedder, OnTable, Pupil
from setsc.evaluation.comparison import Agreement, agreement
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.profile.recipe import Recipe
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

_HELD_OUT = 0.2
_MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Kind:
    embedder: EmbedderSpec  # the student's own, or the one that a static student's table is from
    is_static: bool = False


def taught_in(study: Study, teacher: Recipe, lessons: int, is_static: bool) -> Fitted:
    """A student of this recipe, which is first fitted on dev. Its embedder is the student's."""
    assert teacher.embedder and study.corpus
    profile = study.fitted(teacher, with_corpus=False).profile
    texts = study.others.texts
    if is_static:
        read = as_read(teacher, besides(study.corpus.lessons, study.dev.labelled.texts))
        texts = list(filter(str.strip, read))
    kind = Kind(teacher.embedder, is_static)
    schooling = Schooling(study.runner, study.settings, profile, kind, texts[:lessons], study.dev)
    student = schooling.student
    found = study.recorded(student.recipe, Rated(student.rule, schooling.out_of_fold()[0]))
    return replace(found, profile=found.profile.with_record(is_student=True))


class Schooling:
    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        teacher: Profile,
        kind: Kind,
        texts: Sequence[str],
        dev: Dev | None = None,
        seconds: float = math.inf,
    ) -> None:
        """`dev` is what the teacher was fitted on, and `seconds` its time for the texts."""
        self.teacher = teacher
        self.seed = settings.seed
        self.dev = dev
        self.folds = folds_of(teacher, dev, settings) if dev else []
        self.lessons = lessons_of(runner, teacher, texts, dev, self.folds, seconds)
        self.rows = np.arange(len(self.lessons.readings.texts))
        setting = teacher.recipe, kind.embedder, self.lessons.readings
        self.pupil: Pupil = OnTable(*setting, self.seed) if kind.is_static else OnEmbedder(*setting)

    @cached_property
    def student(self) -> Profile:
        """It has none of the teacher's record on dev, which says nothing of the student."""
        return replace(self._taught(self.rows), record=self.teacher.record).with_record(
            is_student=True, shortcuts={}, fingerprints={}, trust={}, residuals={}, held_out={}
        )

    @property
    def lessons_held_out(self) -> int:
        return min(round(len(self.rows) * _HELD_OUT), _MOST_HELD_OUT)

    def agreement(self) -> Agreement:
        """On a fifth of the lessons, of a student that learned from the rest."""
        order = np.random.default_rng(self.seed).permutation(len(self.rows))
        held_out, rest = np.split(order, [self.lessons_held_out])
        ours = self.pupil.answers(self._taught(rest), self.lessons.readings, held_out)
        return agreement(ours, self.lessons.taught.take(held_out))

    def out_of_fold(self) -> tuple[Decisions, Decisions]:
        """The student's and the teacher's decisions on dev.

        For each fold, the teacher that was fitted without it teaches a student.
        """
        assert self.dev
        ours = []
        for fold, taught in zip(self.folds, self.lessons.by_fold, strict=True):
            student = self.pupil.student(fold.teacher, self.rows, taught, self._known(fold.rows))
            ours.append(self.pupil.answers(student, self.dev.readings, fold.rows))
        return self._in_place(ours), self._in_place([fold.on_rows for fold in self.folds])

    def _taught(self, rows: np.ndarray) -> Profile:
        probabilities = self.lessons.taught.probabilities
        return self.pupil.student(self.teacher.rule, rows, probabilities, self._known())

    def _known(self, held_out: np.ndarray | bool = False) -> Known | None:
        if not self.dev:
            return None
        rows = np.flatnonzero(~(self.dev.gold.repeated | held_out))
        return [self.dev.texts[row] for row in rows.tolist()], self.dev.gold.targets[rows]

    def _in_place(self, by_fold: Sequence[Decisions]) -> Decisions:
        assert self.dev
        shape = self.dev.gold.targets.shape
        found = Decisions(np.zeros(shape), np.zeros(shape, bool))
        for fold, part in zip(self.folds, by_fold, strict=True):
            found.probabilities[fold.rows] = part.probabilities
            found.chosen[fold.rows] = part.chosen
        return found
