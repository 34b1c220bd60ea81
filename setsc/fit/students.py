"""A fast student that learns a slow teacher's probabilities from unlabelled texts."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from setsc.data.dataset import FOLDS, Dataset, Origin
from setsc.data.digests import text_digest
from setsc.data.predictions import Decisions
from setsc.data.sampling import LESSON_CHARACTERS, USUAL_LESSONS, seeded_sample, shuffled
from setsc.data.table import MAX_ROW_CHARACTERS
from setsc.fit.observing import Observer, as_read, embedded, observe, scoring_task
from setsc.fit.runtime import Runtime
from setsc.fit.timing import speed_up
from setsc.fit.training import Fitted, Trainer, audited, besides
from setsc.heads.evidence import Evidence
from setsc.heads.head import Fold, Head, cross_validate, out_of_fold, uncalibrated
from setsc.heads.texts import MAX_EXAMPLES, check_example_count
from setsc.messages import SetscError, UsageError, counted, log
from setsc.profile import Profile, Recipe, Route, Student, narrowed
from setsc.report.metrics import Agreement, ShortcutCost, agreement, f1_change
from setsc.scoring.kinds import Embedding, Static

_HELD_OUT = 0.2
_MOST_HELD_OUT = 2000
_WINDOWS = 8  # A static student reads this much further if its teacher reads in windows.
_FEWEST_LESSONS = 10
_FEW_FOR_A_TABLE = 1500
_MOST_FOR_A_TABLE = 50_000  # unless --limit asks for more
_SECONDS = 180


def taught(trainer: Trainer, route: Route) -> Fitted:
    """The route's student, of a teacher that is first fitted on dev."""
    assert route.student and trainer.corpus
    teacher = trainer.fit(route.recipe).profile
    texts = trainer.others.texts
    if route.is_static:
        read = as_read(route.recipe, besides(trainer.corpus.lessons, trainer.dev.texts))
        texts = list(filter(str.strip, read))
    texts = texts[: route.student.texts]
    made = Distillation(trainer.runtime, teacher, route.student, texts, trainer)
    fitted = trainer.recorded(made.profile.recipe, made.profile.head, made.on_dev())
    return replace(fitted, profile=fitted.profile.with_record(is_student=True))


@dataclass
class Distillation:
    runtime: Runtime
    teacher: Profile
    student: Student
    texts: Sequence[str]
    trainer: Trainer | None = None  # with what the teacher was fitted on
    seconds: float = math.inf  # for the teacher to label the texts

    def __post_init__(self) -> None:
        teacher, trainer, settings = self.teacher, self.trainer, self.runtime.settings
        self.runner = self.runtime.runner
        self.seed = settings.seed
        self.folds: list[Fold] = []  # the teacher as it would have been without some rows of dev
        if trainer:
            head = teacher.recipe.head(teacher.record.goal or settings.goal)
            evidence = trainer.evidence(teacher.recipe)
            self.folds = cross_validate(head, evidence, trainer.dev, self.seed)
        self.answers, *self._by_fold = self._labelled(self.texts, time.monotonic() + self.seconds)
        self.rows = np.arange(len(self.answers.chosen))
        self.observer = Observer(self.runner, self.texts[: len(self.rows)])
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
        record = replace(self.teacher.record, trust={}, residuals={}, held_out={}, shortcuts={})
        return replace(student, record=replace(record, is_student=True, fingerprints={}))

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
        most = self._most_pieces
        spec = Static(source.model, source.revision, "float32", source.prompt, most, table=table)
        recipe = replace(self.teacher.recipe, shortlist=None).uncalibrated([spec])
        head = replace(teacher, calibrator=uncalibrated(1))
        return Profile(replace(recipe, method="few-shot"), head)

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


def distill(
    runtime: Runtime,
    teacher: Profile,
    student: Student,
    texts: Sequence[str],
    dev: Dataset | None,
    is_limited: bool,
) -> tuple[Profile, ShortcutCost]:
    """Unless the user has limited the texts, a static student gets those that there is time for."""
    log.info(f"Student: {'a table from ' * student.is_static}{student.embedder.model}")
    lessons = _lessons(teacher, texts, dev)
    trainer = fresh = None
    if dev:  # Rows from which the teacher estimates shares are known to be random.
        is_its_dev = set(map(text_digest, dev.texts)) <= set(teacher.record.dev_digests)
        if is_its_dev and teacher.record.residuals:
            dev = replace(dev, origins=np.where(dev.random, Origin.RANDOM, dev.origins))
        trainer = Trainer(runtime, teacher.recipe, dev)
        fresh = _new_to(teacher, trainer.dev)
    seconds = _SECONDS if student.is_static and not is_limited else math.inf
    made = Distillation(runtime, teacher, student, lessons, None if fresh else trainer, seconds)
    taught = len(made.rows)
    log.debug(f"The student is learning from {counted(taught, 'text')}.")
    if student.is_static and taught < _FEW_FOR_A_TABLE:
        log.warning(
            f"A static student of only {counted(taught, 'text')} may fall several points short of "
            "its teacher. Give it more documents, or a higher --limit."
        )
    profile = made.profile
    faster = speed_up(runtime.runner, teacher, profile, lessons)
    cost = ShortcutCost(faster, made.agreement(), lessons=taught, held_out=made.held_out)
    if trainer:
        if fresh:
            ours: Decisions = runtime.predict(profile, fresh.texts, "Scoring dev")
            theirs: Decisions = runtime.predict(teacher, fresh.texts, "Scoring dev")
        else:
            ours, theirs = made.on_dev(), out_of_fold(made.folds)
        cost = replace(cost, f1=f1_change(fresh or trainer.dev, ours, theirs))
        profile = audited(profile, ours, fresh or trainer.dev)
    return profile.with_record(shortcuts={"distillation": cost.record()}), cost


def lessons_from(texts: Iterable[str], is_static: bool, limit: int | None, seed: int) -> list[str]:
    if is_static:  # Time may run out, so any start of them must be a sample too.
        starts = (text[:LESSON_CHARACTERS] for text in texts if text.strip())
        return shuffled(seeded_sample(starts, limit or _MOST_FOR_A_TABLE, seed), seed)
    most = min(limit or USUAL_LESSONS, MAX_EXAMPLES + 1)
    found = seeded_sample(filter(str.strip, texts), most, seed)
    check_example_count(len(found))
    return found


def _lessons(teacher: Profile, texts: Sequence[str], labelled: Dataset | None) -> list[str]:
    """The different texts, as the models read them, without those in dev unless all are."""
    texts = besides(texts, labelled.texts if labelled else ()) or texts
    lessons = list(dict.fromkeys(text for text in as_read(teacher.recipe, texts) if text.strip()))
    if len(lessons) < _FEWEST_LESSONS:
        raise SetscError(
            f"A student learns from at least {_FEWEST_LESSONS} different texts that are not in "
            f"dev, and there are {len(lessons)}. Give it about 1,000."
        )
    return lessons


def _new_to(teacher: Profile, dev: Dataset) -> Dataset | None:
    """The rows that the teacher has not learned, if those are most of them."""
    learned = set(teacher.record.dev_digests)
    fresh = [row for row, text in enumerate(dev.texts) if text_digest(text) not in learned]
    if len(fresh) >= max(FOLDS, len(dev.texts) / 2):
        if seen := len(dev.texts) - len(fresh):
            log.info(f"Left out {counted(seen, 'dev row')} that the teacher was fitted on.")
        return dev.take(fresh)
    if teacher.recipe.is_lookup:
        fault = "This teacher is a static student that has learned the --dev rows."
        raise UsageError(f"{fault} Give other rows, or teach from its own teacher.")
    log.info("The teacher was fitted on these dev rows, so the two are compared out of fold.")
    return None
