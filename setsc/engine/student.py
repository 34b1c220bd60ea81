"""A fast student that learns a slow teacher's probabilities from unlabelled texts.

It speaks its teacher's probabilities, so the teacher's thresholds, and their goal, carry over.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.few_shot.teaching import fit_from_texts
from setsc.calibration.pooled import Pooled
from setsc.calibration.selection import Fit, Rated
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.dev_sets import Dev
from setsc.engine.fitting import Fitted, Study, fitter_of
from setsc.engine.observing import embedded, observe, scoring_task
from setsc.engine.readings import Readings
from setsc.evaluation.comparison import Agreement, agreement
from setsc.profile import Profile, narrowed
from setsc.profile.recipe import Recipe
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

_HELD_OUT = 0.2


def taught_in(study: Study, teacher: Recipe, lessons: int) -> Fitted:
    """A student of this recipe, which is first fitted on dev. Its embedder is the student's."""
    assert teacher.embedder
    profile = study.fitted(teacher, with_corpus=False).profile
    texts = Readings(study.runner, study.others.texts[:lessons])
    schooling = Schooling(study.settings, profile, teacher.embedder, texts)
    held_out, _ = schooling.out_of_fold(study.dev)
    found = study.recorded(schooling.recipe, Rated(schooling.student.rule, held_out))
    return replace(found, profile=found.profile.with_record(is_student=True))


class Schooling:
    def __init__(
        self, settings: Settings, teacher: Profile, embedder: EmbedderSpec, lessons: Readings
    ) -> None:
        self.teacher = teacher
        self.recipe = teacher.recipe.in_one_pass(embedder)
        self.lessons = lessons
        self.fitter = fitter_of(teacher.recipe, teacher.record.goal or settings.goal, settings.seed)
        with scoring_task(
            lessons.runner, teacher.recipe, "The teacher is labelling", len(lessons.texts)
        ):
            self.teachers_view = observe(lessons, teacher.recipe, teacher.rule).evidence
        self.students_view = self._as_student_sees(lessons)
        self.taught = self._answers(teacher.rule, self.teachers_view)

    @cached_property
    def student(self) -> Profile:
        """It has none of the teacher's record on dev, which says nothing of the student."""
        learned = self._learn(self.students_view, self.taught.probabilities)
        fit = replace(self.teacher.rule, calibrator=learned)
        return Profile(narrowed(self.recipe, fit), fit, self.teacher.record).with_record(
            is_student=True, shortcuts={}, fingerprints={}, trust={}, residuals={}, held_out={}
        )

    @property
    def lessons_held_out(self) -> int:
        return round(len(self.taught.chosen) * _HELD_OUT)

    def agreement(self) -> Agreement:
        """On a fifth of the lessons, of a student that learned from the rest."""
        order = np.random.default_rng(self.fitter.seed).permutation(len(self.taught.chosen))
        held_out, rest = np.split(order, [self.lessons_held_out])
        learned = self._learn(self.students_view.take(rest), self.taught.probabilities[rest])
        ours = self._answers(
            Fit(learned, self.teacher.rule.thresholds), self.students_view.take(held_out)
        )
        return agreement(ours, self.taught.take(held_out))

    def out_of_fold(self, dev: Dev) -> tuple[Decisions, Decisions]:
        """The student's and the teacher's decisions, where the teacher was fitted on dev.

        For each fold, the teacher is fitted again without it, and teaches a student.
        """
        recipe = self.teacher.recipe
        with scoring_task(self.lessons.runner, recipe, "Scoring dev", len(dev.texts)):
            on_dev = observe(dev.readings, recipe).evidence
        # Each of these teachers has its own anchors, from dev's pool.
        seen = self.teachers_view
        lessons = embedded(self.lessons, recipe, None, dev.readings)
        lessons = replace(lessons, scores=seen.scores, states=seen.states)
        teachers: dict[bytes, Fit] = {}

        def student_on(rows: np.ndarray) -> Fit:
            teacher = self.fitter.fit(recipe.method, on_dev.take(rows), dev.gold.take(rows))
            teachers[rows.tobytes()] = teacher
            taught = self._answers(teacher, lessons).probabilities
            return Fit(self._learn(self.students_view, taught), teacher.thresholds)

        ours = self.fitter.out_of_fold(student_on, self._as_student_sees(dev.readings), dev.gold)
        return ours, self.fitter.out_of_fold(
            lambda rows: teachers[rows.tobytes()], on_dev, dev.gold
        )

    def _learn(self, lessons: Evidence, probabilities: np.ndarray) -> Pooled:
        return fit_from_texts(
            lessons, Gold.of(probabilities), self.recipe.phrases, may_drop_words=True
        )

    def _answers(self, fit: Fit, evidence: Evidence) -> Decisions:
        probabilities = self.fitter.probabilities(fit, evidence)
        chosen = decide(probabilities, fit.thresholds, None, self.recipe.constraints)
        return Decisions(np.nan_to_num(probabilities), chosen)

    def _as_student_sees(self, readings: Readings) -> Evidence:
        with scoring_task(readings.runner, self.recipe, "Embedding", len(readings.texts)):
            return observe(readings, self.recipe, None, self.lessons).evidence
