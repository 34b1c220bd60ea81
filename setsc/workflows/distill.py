"""A student's profile, and how it compares with its teacher."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from setsc.data.dataset import FOLDS, Dataset, Origin
from setsc.data.digests import text_digest
from setsc.data.sampling import LESSON_CHARACTERS, USUAL_LESSONS, seeded_sample, shuffled
from setsc.fit.observing import as_read
from setsc.fit.students import Distillation
from setsc.fit.timing import speed_up
from setsc.fit.training import Trainer, audited, besides
from setsc.heads.head import out_of_fold
from setsc.heads.texts import MAX_EXAMPLES, check_example_count
from setsc.messages import SetscError, UsageError, counted, log
from setsc.profile import Profile, Student
from setsc.report.metrics import ShortcutCost, f1_change
from setsc.runtime import Runtime

_FEWEST_LESSONS = 10
_FEW_FOR_A_TABLE = 1500
_MOST_FOR_A_TABLE = 50_000  # unless --limit asks for more
_SECONDS = 180


def distill(
    runtime: Runtime,
    teacher: Profile,
    student: Student,
    texts: Sequence[str],
    dev: Dataset | None,
    is_limited: bool,
) -> tuple[Profile, ShortcutCost]:
    """Unless the user has limited the texts, a static student gets those that there is time for."""
    runner, settings = runtime.runner, runtime.settings
    log.info("Student: %s%s", "a table from " * student.is_static, student.embedder.model)
    lessons = _lessons(teacher, texts, dev)
    trainer = fresh = None
    if dev:  # Rows from which the teacher estimates shares are known to be random.
        is_its_dev = set(map(text_digest, dev.texts)) <= set(teacher.record.dev_digests)
        if is_its_dev and teacher.record.residuals:
            dev = replace(dev, origins=np.where(dev.random, Origin.RANDOM, dev.origins))
        trainer = Trainer(runner, settings, teacher.recipe, dev)
        fresh = _new_to(teacher, trainer.dev)
    seconds = _SECONDS if student.is_static and not is_limited else math.inf
    made = Distillation(
        runner, settings, teacher, student, lessons, None if fresh else trainer, seconds
    )
    taught = len(made.rows)
    log.debug("The student is learning from %s.", counted(taught, "text"))
    if student.is_static and taught < _FEW_FOR_A_TABLE:
        log.warning(
            "A static student of only %s may fall several points short of its teacher. Give it "
            "more documents, or a higher --limit.",
            counted(taught, "text"),
        )
    profile = made.profile
    faster = speed_up(runner, teacher, profile, lessons)
    cost = ShortcutCost(faster, made.agreement(), lessons=taught, held_out=made.held_out)
    if trainer:
        ours, theirs = (
            [runtime.predict(each, fresh.texts, "Scoring dev") for each in (profile, teacher)]
            if fresh
            else (made.on_dev(), out_of_fold(made.folds))
        )
        cost = replace(cost, f1=f1_change(fresh or trainer.dev, ours, theirs))
        profile = audited(profile, ours, fresh or trainer.dev)
    return profile.with_record(shortcuts={"distillation": cost.record()}), cost


def lessons_from(texts: Iterable[str], is_static: bool, limit: int | None, seed: int) -> list[str]:
    if is_static:  # Time may run out, so any start of them must be a sample too.
        starts = (text[:LESSON_CHARACTERS] for text in texts if text.strip())
        return shuffled(seeded_sample(starts, limit or _MOST_FOR_A_TABLE, seed), seed)
    found = seeded_sample(
        filter(str.strip, texts), min(limit or USUAL_LESSONS, MAX_EXAMPLES + 1), seed
    )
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
            log.info("Left out %s that the teacher was fitted on.", counted(seen, "dev row"))
        return dev.take(fresh)
    if teacher.recipe.is_lookup:
        raise UsageError(
            "This teacher is a static student that has learned the --dev rows. Give other rows, "
            "or teach from its own teacher."
        )
    log.info("The teacher was fitted on these dev rows, so the two are compared out of fold.")
    return None
