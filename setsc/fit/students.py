"""A fast student that learns a slow teacher's probabilities from unlabelled texts."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from setsc.data.dataset import Dataset
from setsc.data.predictions import Decisions
from setsc.data.sampling import USUAL_LESSONS
from setsc.data.table import MAX_ROW_CHARACTERS
from setsc.fit.observing import Observer, as_read, embedded, observe, scoring_task
from setsc.fit.training import Fitted, Trainer, besides
from setsc.heads.evidence import Evidence
from setsc.heads.head import Fold, Head, cross_validate, out_of_fold
from setsc.heads.temperature import uncalibrated
from setsc.profile import Profile, Recipe, Route, Student, narrowed
from setsc.report.metrics import Agreement, agreement
from setsc.scoring.kinds import Embedding, Static
from setsc.scoring.runner import Runner
from setsc.settings import Settings

_HELD_OUT = 0.2
_MOST_HELD_OUT = 2000
_WINDOWS = 8  # A static student reads this much further if its teacher reads in windows.


def taught(trainer: Trainer, route: Route) -> Fitted:
    """The route's student, of a teacher that is first fitted on dev."""
    assert route.student and trainer.corpus
    teacher = trainer.fit(route.recipe).profile
    texts = trainer.others.texts
    if route.is_static:
        read = as_read(route.recipe, besides(trainer.corpus.lessons, trainer.dev.texts))
        texts = list(filter(str.strip, read))
    texts = texts[: route.student.texts]
    made = Distillation(trainer.runner, trainer.settings, teacher, route.student, texts, trainer)
    fitted = trainer.recorded(made.profile.recipe, made.profile.head, made.on_dev())
    return replace(fitted, profile=fitted.profile.with_record(is_student=True))


class Distillation:
    def __init__(
        self,
        runner: Runner,
        settings: Settings,
        teacher: Profile,
        student: Student,
        texts: Sequence[str],
        trainer: Trainer | None = None,
        seconds: float = math.inf,
    ) -> None:
        """The `trainer` has what the teacher was fitted on. `seconds` is its time for the texts."""
        self.runner = runner
        self.seed = settings.seed
        self.teacher = teacher
        self.student = student
        self.trainer = trainer
        self.folds: list[Fold] = []  # the teacher as it would have been without some rows of dev
        if trainer:
            head = teacher.recipe.head(teacher.record.goal or settings.goal)
            evidence = trainer.evidence(teacher.recipe)
            self.folds = cross_validate(head, evidence, trainer.dev, self.seed)
        self.answers, *self._by_fold = self._labelled(texts, time.monotonic() + seconds)
        self.rows = np.arange(len(self.answers.chosen))
        self.observer = Observer(runner, texts[: len(self.rows)])
        self.held_out = min(round(len(self.rows) * _HELD_OUT), _MOST_HELD_OUT)

    def _labelled(self, texts: Sequence[str], deadline: float) -> list[Decisions]:
        """By the teacher, and then by each fold's. Past the usual number, time may stop it."""
        recipe = self.teacher.recipe
        by_block = []
        done = 0
        with scoring_task(self.runner, recipe, "The teacher is labelling", len(texts)):
            for block in self.runner.blocks(((text, text) for text in texts), len(recipe.labels)):
                observer = Observer(self.runner, block)
                seen = observe(observer, recipe, self.teacher.head).evidence
                found = [self.teacher.head.predict(seen)]
                if self.trainer:  # Each fold's teacher has its own anchors, from dev's pool.
                    own = embedded(observer, recipe, None, self.trainer.observer, counted=False)
                    own = replace(own, scores=seen.scores, states=seen.states)
                    found += [fold.head.predict(own) for fold in self.folds]
                by_block.append([(each.probabilities, each.chosen) for each in found])
                done += len(block)
                if done >= USUAL_LESSONS and time.monotonic() > deadline:
                    break
        by_head = zip(*by_block, strict=True)
        return [Decisions(*map(np.vstack, zip(*blocks, strict=True))) for blocks in by_head]

    @cached_property
    def profile(self) -> Profile:
        """It has none of the teacher's record on dev, which says nothing of the student."""
        student = self._learned(self.teacher.head, self.answers, self.rows)
        return replace(student, record=self.teacher.record).with_record(
            is_student=True, shortcuts={}, fingerprints={}, trust={}, residuals={}, held_out={}
        )

    def agreement(self) -> Agreement:
        """On a fifth of the texts, of a student that learned from the rest."""
        order = np.random.default_rng(self.seed).permutation(len(self.rows))
        held_out, rest = np.split(order, [self.held_out])
        student = self._learned(self.teacher.head, self.answers, rest)
        ours = student.head.predict(self._evidence(student.recipe, self.observer).take(held_out))
        return agreement(ours, self.answers.take(held_out))

    def on_dev(self) -> Decisions:
        """Out of fold: the teacher that was fitted without a fold teaches a student for it."""
        assert self.trainer
        folds = []
        for fold, answers in zip(self.folds, self._by_fold, strict=True):
            student = self._learned(fold.head, answers, self.rows, fold.rows)
            evidence = self._evidence(student.recipe, self.trainer.observer).take(fold.rows)
            folds.append(Fold(fold.rows, student.head, student.head.predict(evidence)))
        return out_of_fold(folds)

    def _evidence(self, recipe: Recipe, observer: Observer) -> Evidence:
        with scoring_task(self.runner, recipe, "Embedding", len(observer.texts)):
            return observe(observer, recipe, None, self.observer).evidence

    def _learned(
        self, teacher: Head, answers: Decisions, rows: np.ndarray, unseen: np.ndarray | bool = False
    ) -> Profile:
        """From these `rows` of the texts. A table also learns dev, but for its `unseen` rows."""
        targets = answers.probabilities[rows]
        if not self.student.is_static:
            recipe = self.teacher.recipe.in_one_pass(self.student.embedder)
            evidence = self._evidence(recipe, self.observer).take(rows)
            learned = recipe.head().fit(evidence, Dataset.of(targets))
            head = replace(teacher, calibrator=learned.calibrator)
            return Profile(narrowed(recipe, head), head)
        from setsc.models.static_training import trained

        texts = [self.observer.texts[row] for row in rows.tolist()]
        if self.trainer:
            known = np.flatnonzero(~(self.trainer.dev.repeated | unseen))
            texts += [self.trainer.observer.texts[row] for row in known.tolist()]
            targets = np.vstack([targets, self.trainer.dev.targets[known]])
        source = self.student.embedder
        table = trained(self._vocabulary, texts, targets, self.seed)
        spec = Static(
            source.model, source.revision, "float32", source.prompt, self._most_pieces, table=table
        )
        recipe = replace(self.teacher.recipe, shortlist=None).uncalibrated([spec])
        return Profile(
            replace(recipe, method="few-shot"), replace(teacher, calibrator=uncalibrated(1))
        )

    @cached_property
    def _vocabulary(self) -> Any:
        from setsc.models.static_training import Vocabulary

        assert isinstance(self.student.embedder, Embedding)
        backend = self.student.embedder.backend()
        vectors = backend.embedder(self.runner.host.hardware).piece_vectors()
        return Vocabulary.of(backend.framer.tokenizer.standing_alone(self._most_pieces), vectors)

    @property
    def _most_pieces(self) -> int:
        specs = self.teacher.recipe.specs
        if any(spec.long == "whole" for spec in specs):
            return MAX_ROW_CHARACTERS
        return max(spec.max_tokens * (_WINDOWS if spec.long == "max" else 1) for spec in specs)
