"""A fast student that learns a slow teacher's probabilities from unlabelled texts.

It speaks its teacher's probabilities, so the teacher's thresholds, and their goal, carry over.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from setsc.calibration.evidence import Evidence, Gold, scorer_name
from setsc.calibration.few_shot.teaching import fit_from_texts
from setsc.calibration.pooled import Pooled
from setsc.calibration.selection import Fit
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.dev_sets import Dev
from setsc.engine.embedding import FittingView
from setsc.engine.predicting import gather, scoring_task
from setsc.engine.refitting import Refit, fitter_of
from setsc.evaluation.comparison import Agreement, agreement
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.spec import EmbedderSpec
from setsc.settings import Settings

_HELD_OUT = 0.2


class Schooling:
    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        teacher: Profile,
        embedder: EmbedderSpec,
        lessons: Sequence[str],
    ) -> None:
        """The `lessons` are texts, as the models read them."""
        self.runner = runner
        self.teacher = teacher
        self.embedder = embedder
        self.settings = settings
        self.fitter = fitter_of(teacher, settings)
        with scoring_task(runner, teacher, "The teacher is labelling", len(lessons)):
            self.teachers_view = gather(runner, teacher, lessons, teacher.reads_states)[0]
        self.lessons = lessons
        self.view = FittingView(runner, embedder, teacher.phrases, suppliers=lessons)
        self.students_view = self._as_student_sees(lessons)
        self.taught = self._answers(Fit(teacher.calibrator, teacher.thresholds), self.teachers_view)

    @cached_property
    def student(self) -> Profile:
        """It has none of the teacher's record on dev, which says nothing of the student."""
        return replace(
            self.teacher,
            scorers=(self.embedder,),
            embedder=self.embedder,
            reads_whole=True,
            method="distilled",
            calibrator=self._learn(self.students_view, self.taught.probabilities),
            shortlist=None,
            cascade_share=None,
            shortcut_costs={},
            fingerprints={},
            trust={},
            residuals={},
            held_out={},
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
            Fit(learned, self.teacher.thresholds), self.students_view.take(held_out)
        )
        return agreement(ours, self.taught.take(held_out))

    def out_of_fold(self, dev: Dev) -> tuple[Decisions, Decisions]:
        """The student's and the teacher's decisions, where the teacher was fitted on dev.

        For each fold, the teacher is fitted again without it, and teaches a student.
        """
        refit = Refit(self.runner, self.settings, self.teacher, dev)
        # Each of these teachers has its own anchors, from the same pool.
        lessons = (
            refit.view.of(self.lessons, self.teachers_view) if refit.view else self.teachers_view
        )

        def student_on(rows: np.ndarray) -> Fit:
            teacher = refit.on(rows)
            taught = self._answers(teacher, lessons).probabilities
            return Fit(self._learn(self.students_view, taught), teacher.thresholds)

        ours = self.fitter.out_of_fold(student_on, self._as_student_sees(dev.texts), dev.gold)
        return ours, refit.out_of_fold()

    def _learn(self, lessons: Evidence, probabilities: np.ndarray) -> Pooled:
        return fit_from_texts(
            lessons, Gold.of(probabilities), self.teacher.phrases, may_drop_words=True
        )

    def _answers(self, fit: Fit, evidence: Evidence) -> Decisions:
        probabilities = self.fitter.probabilities(fit, evidence)
        chosen = decide(probabilities, fit.thresholds, None, self.teacher.constraints)
        return Decisions(np.nan_to_num(probabilities), chosen)

    def _as_student_sees(self, texts: Sequence[str]) -> Evidence:
        return self.view.of(texts).cheap(scorer_name(0))
