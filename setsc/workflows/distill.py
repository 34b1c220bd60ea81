"""A student's profile, and how it compares with its teacher."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from setsc.calibration.evidence import FOLDS
from setsc.calibration.few_shot.texts import check_example_count
from setsc.calibration.thresholds import Decisions
from setsc.engine.cost import speed_up
from setsc.engine.dev_sets import CorpusSample, Dev, dev_of
from setsc.engine.fitting import audited
from setsc.engine.observing import as_read
from setsc.engine.predicting import decisions_of
from setsc.engine.readings import Readings
from setsc.engine.specs import embedder_named
from setsc.engine.student import Schooling
from setsc.errors import SetscError
from setsc.evaluation.comparison import ShortcutCost, f1_change
from setsc.files.gold.labelled import Labelled
from setsc.jobs.digests import text_digest
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.wording import counted

log = logging.getLogger(__name__)

_FEWEST_LESSONS = 10


@dataclass(frozen=True)
class Distilled:
    profile: Profile
    cost: ShortcutCost


def distill(
    runtime: Runtime, teacher: Profile, model: str, texts: Sequence[str], labelled: Labelled | None
) -> Distilled:
    """`model` names the student's embedder."""
    embedder = embedder_named(model, runtime.settings, runtime.hardware)
    log.info("Student: %s", embedder.model)
    lessons = _lessons(teacher, texts, labelled)
    schooling = Schooling(runtime.settings, teacher, embedder, Readings(runtime.runner, lessons))
    student = schooling.student
    cost = ShortcutCost(
        speed_up(runtime.runner, teacher, student, lessons),
        schooling.agreement(),
        lessons=len(lessons),
        held_out=schooling.lessons_held_out,
    )
    if labelled:
        dev = dev_of(runtime.runner, teacher.recipe, labelled, keeps_states=False)
        dev, ours, theirs = _on_dev(runtime, schooling, dev)
        cost = replace(cost, f1=f1_change(dev.gold, ours, theirs))
        student = audited(student, ours, dev)
    return Distilled(student.with_record(shortcuts={"distillation": cost.record()}), cost)


def _lessons(teacher: Profile, texts: Sequence[str], labelled: Labelled | None) -> list[str]:
    """The different texts, as the models read them, without those in dev unless all are."""
    texts = CorpusSample(list(texts), 0).besides(labelled.texts if labelled else ()) or texts
    lessons = list(dict.fromkeys(text for text in as_read(teacher.recipe, texts) if text.strip()))
    check_example_count(len(lessons))
    if len(lessons) < _FEWEST_LESSONS:
        raise SetscError(
            f"A student learns from at least {_FEWEST_LESSONS} different texts that are not in "
            f"dev, and there are {len(lessons)}. Give it about 1,000."
        )
    return lessons


def _on_dev(runtime: Runtime, schooling: Schooling, dev: Dev) -> tuple[Dev, Decisions, Decisions]:
    """The student's and the teacher's decisions, on rows that neither has learned."""
    learned = set(schooling.teacher.record.dev_digests)
    fresh = [row for row, text in enumerate(dev.labelled.texts) if text_digest(text) not in learned]
    if len(fresh) < max(FOLDS, len(dev.texts) / 2):
        log.info("The teacher was fitted on these dev rows, so the two are compared out of fold.")
        return dev, *schooling.out_of_fold(dev)
    if seen := len(dev.texts) - len(fresh):
        log.info("Left out %s that the teacher was fitted on.", counted(seen, "dev row"))
    dev = dev.take(fresh)
    ours = runtime.predict(schooling.student, dev.labelled.texts, "Scoring dev")
    theirs = runtime.predict(schooling.teacher, dev.labelled.texts, "Scoring dev")
    return dev, decisions_of(ours), decisions_of(theirs)
