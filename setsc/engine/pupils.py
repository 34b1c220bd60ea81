"""The two kinds of student: one on an embedder, and a static one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from setsc.calibration.evidence import Evidence, Gold
from setsc.calibration.few_shot.teaching import fit_from_texts
from setsc.calibration.selection import Fit
from setsc.calibration.temperature import uncalibrated
from setsc.calibration.thresholds import Decisions
from setsc.engine.lessons import answers
from setsc.engine.observing import observe, scoring_task
from setsc.engine.readings import Readings
from setsc.files.table import MAX_ROW_CHARACTERS
from setsc.models.static.pieces import Splitter
from setsc.profile import Profile, narrowed
from setsc.profile.recipe import Recipe
from setsc.scoring.kinds.embedding import Embedding
from setsc.scoring.kinds.static import Static
from setsc.scoring.scorer import Placement
from setsc.scoring.spec import EmbedderSpec

_WINDOWS = 8  # A static student reads this much further if its teacher reads in windows.
_WHOLE = MAX_ROW_CHARACTERS  # pieces

Known = tuple[Sequence[str], np.ndarray]  # texts of dev, and their gold


class Pupil(Protocol):
    def student(
        self, teacher: Fit, rows: np.ndarray, probabilities: np.ndarray, known: Known | None
    ) -> Profile:
        """One that learned the teacher's `probabilities` for these `rows` of the lessons."""

    def answers(self, student: Profile, readings: Readings, rows: np.ndarray) -> Decisions: ...


class OnEmbedder:
    """It learns from the lessons alone."""

    def __init__(self, teacher: Recipe, embedder: EmbedderSpec, lessons: Readings) -> None:
        self.recipe = teacher.in_one_pass(embedder)
        self.lessons = lessons
        self._seen: dict[Readings, Evidence] = {}

    def student(
        self, teacher: Fit, rows: np.ndarray, probabilities: np.ndarray, known: Known | None
    ) -> Profile:
        evidence = self._evidence(self.lessons).take(rows)
        gold = Gold.of(probabilities[rows])
        learned = fit_from_texts(evidence, gold, self.recipe.phrases, may_drop_words=True)
        fit = replace(teacher, calibrator=learned)
        return Profile(narrowed(self.recipe, fit), fit)

    def answers(self, student: Profile, readings: Readings, rows: np.ndarray) -> Decisions:
        return answers(self.recipe, student.rule, self._evidence(readings).take(rows))

    def _evidence(self, readings: Readings) -> Evidence:
        if readings not in self._seen:
            with scoring_task(readings.runner, self.recipe, "Embedding", len(readings.texts)):
                self._seen[readings] = observe(readings, self.recipe, None, self.lessons).evidence
        return self._seen[readings]


class OnTable:
    def __init__(
        self, teacher: Recipe, embedder: EmbedderSpec, lessons: Readings, seed: int
    ) -> None:
        from setsc.models.static.training import Vocabulary

        assert isinstance(embedder, Embedding)
        self.teacher = teacher
        self.embedder = embedder
        self.lessons = lessons
        self.seed = seed
        hardware = lessons.runner.host.hardware
        backend = embedder.backend()
        tokenizer = backend.framer.tokenizer
        vectors = backend.embedder(Placement(hardware)).piece_vectors()
        self.vocabulary = Vocabulary.of(tokenizer.standing_alone(self.most_pieces), vectors)
        self.splitter = Splitter(self.vocabulary.definition)

    @property
    def most_pieces(self) -> int:
        specs = self.teacher.specs
        if any(spec.long == "whole" for spec in specs):
            return _WHOLE
        return max(spec.max_tokens * (_WINDOWS if spec.long == "max" else 1) for spec in specs)

    def student(
        self, teacher: Fit, rows: np.ndarray, probabilities: np.ndarray, known: Known | None
    ) -> Profile:
        from setsc.models.static.training import trained

        texts = [self._lessons[row] for row in rows.tolist()]
        targets = probabilities[rows]
        if known:
            texts += self._ids(known[0])
            targets = np.vstack([targets, known[1]])
        source = self.embedder
        table = trained(self.vocabulary, texts, targets, self.seed)
        spec = Static(
            source.model, source.revision, "float32", source.prompt, self.most_pieces, table=table
        )
        plain = replace(self.teacher, gate=None).uncalibrated([spec])
        return Profile(
            replace(plain, method="few-shot"), replace(teacher, calibrator=uncalibrated(1))
        )

    def answers(self, student: Profile, readings: Readings, rows: np.ndarray) -> Decisions:
        some = Readings(readings.runner, np.array(readings.texts, object)[rows].tolist())
        return answers(student.recipe, student.rule, observe(some, student.recipe).evidence)

    @cached_property
    def _lessons(self) -> list[np.ndarray]:
        return self._ids(self.lessons.texts)

    def _ids(self, texts: Sequence[str]) -> list[np.ndarray]:
        blocks = self.lessons.runner.blocks(((text, text) for text in texts), 1)
        every = (ids for block in blocks for ids in self.splitter.split(block).by_text())
        return [ids[ids != self.splitter.unknown] for ids in every]
