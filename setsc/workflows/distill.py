"""A student's profile, and how it compares with its teacher."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from setsc.calibration.evidence import FOLDS
from setsc.calibration.few_shot.texts import MAX_EXAMPLES, check_example_count
from setsc.calibration.thresholds import Decisions
from setsc.engine.cost import speed_up
from setsc.engine.dev_sets import LESSON_CHARACTERS, Dev, besides, dev_of
from setsc.engine.fitting import audited
from setsc.engine.lessons import USUAL_LESSONS
from setsc.engine.observing import as_read
from setsc.engine.predicting import decisions_of
from setsc.engine.specs import embedder_for_table, embedder_named
from setsc.engine.student import Kind, Schooling
from setsc.errors import SetscError, UsageError
from setsc.evaluation.comparison import ShortcutCost, f1_change
from setsc.files.gold.labelled import Labelled
from setsc.jobs.digests import text_digest
from setsc.profile import Profile
from setsc.runtime import Runtime
from setsc.sampling import seeded_sample, shuffled
from setsc.wording import counted

log = logging.getLogger(__name__)

_FEWEST_LESSONS = 10
_FEW_FOR_A_TABLE = 1500
_MOST_FOR_A_TABLE = 50_000  # unless --limit asks for more
_SECONDS = 180


@dataclass(frozen=True)
class Distilled:
    profile: Profile
    cost: ShortcutCost


@dataclass(frozen=True)
class Wish:
    student: str  # an embedder's name, `static` or `static:NAME`
    limit: int | None = None

    @property
    def is_static(self) -> bool:
        return self.student.partition(":")[0] == "static"

    @property
    def texts(self) -> int:
        """How many to draw."""
        if self.is_static:
            return self.limit or _MOST_FOR_A_TABLE
        return min(self.limit or USUAL_LESSONS, MAX_EXAMPLES + 1)

    @property
    def seconds(self) -> float:
        return _SECONDS if self.is_static and not self.limit else math.inf

    def drawn(self, texts: Iterable[str], seed: int) -> list[str]:
        if self.is_static:  # Time may run out, so any start of them must be a sample too.
            starts = (text[:LESSON_CHARACTERS] for text in texts if text.strip())
            return shuffled(seeded_sample(starts, self.texts, seed), seed)
        found = seeded_sample(filter(str.strip, texts), self.texts, seed)
        check_example_count(len(found))
        return found


def distill(
    runtime: Runtime, teacher: Profile, wish: Wish, texts: Sequence[str], labelled: Labelled | None
) -> Distilled:
    runner = runtime.runner
    kind = _kind(runtime, teacher, wish)
    log.info("Student: %s%s", "a table from " if kind.is_static else "", kind.embedder.model)
    if labelled:  # Rows from which the teacher estimates shares are known to be random.
        is_its_dev = set(map(text_digest, labelled.texts)) <= set(teacher.record.dev_digests)
        if is_its_dev and teacher.record.residuals:
            labelled = replace(labelled, drawn=labelled.drawn | labelled.random)
    lessons = _lessons(teacher, texts, labelled)
    dev = dev_of(runner, teacher.recipe, labelled, keeps_states=False) if labelled else None
    fresh = _new_to(teacher, dev) if dev else None
    fitted_on = None if fresh else dev
    schooling = Schooling(runner, runtime.settings, teacher, kind, lessons, fitted_on, wish.seconds)
    taught = len(schooling.rows)
    log.debug("The student is learning from %s.", counted(taught, "text"))
    if kind.is_static and taught < _FEW_FOR_A_TABLE:
        log.warning(
            "A static student of only %s may fall several points short of its teacher. Give it "
            "more documents, or a higher --limit.",
            counted(taught, "text"),
        )
    student = schooling.student
    cost = ShortcutCost(
        speed_up(runner, teacher, student, lessons),
        schooling.agreement(),
        lessons=taught,
        held_out=schooling.lessons_held_out,
    )
    if rated := fresh or dev:
        ours, theirs = _on_fresh(runtime, schooling, fresh) if fresh else schooling.out_of_fold()
        cost = replace(cost, f1=f1_change(rated.gold, ours, theirs))
        student = audited(student, ours, rated)
    return Distilled(student.with_record(shortcuts={"distillation": cost.record()}), cost)


def _kind(runtime: Runtime, teacher: Profile, wish: Wish) -> Kind:
    settings = runtime.settings
    if name := wish.student.partition(":")[2] if wish.is_static else wish.student:
        return Kind(embedder_named(name, settings, runtime.hardware), wish.is_static)
    return Kind(embedder_for_table(teacher.recipe.specs, settings, runtime.hardware), True)


def _lessons(teacher: Profile, texts: Sequence[str], labelled: Labelled | None) -> list[str]:
    """The different texts, as the models read them, without those in dev unless all are."""
    texts = besides(texts, labelled.texts if labelled else ()) or texts
    lessons = list(dict.fromkeys(text for text in as_read(teacher.recipe, texts) if text.strip()))
    if len(lessons) < _FEWEST_LESSONS:
        raise SetscError(
            f"A student learns from at least {_FEWEST_LESSONS} different texts that are not in "
            f"dev, and there are {len(lessons)}. Give it about 1,000."
        )
    return lessons


def _new_to(teacher: Profile, dev: Dev) -> Dev | None:
    """The rows that the teacher has not learned, if those are most of them."""
    learned = set(teacher.record.dev_digests)
    fresh = [row for row, text in enumerate(dev.labelled.texts) if text_digest(text) not in learned]
    if len(fresh) >= max(FOLDS, len(dev.texts) / 2):
        if seen := len(dev.texts) - len(fresh):
            log.info("Left out %s that the teacher was fitted on.", counted(seen, "dev row"))
        return dev.take(fresh)
    if teacher.recipe.static:
        raise UsageError(
            "This teacher is a static student that has learned the --dev rows. Give other rows, "
            "or teach from its own teacher."
        )
    log.info("The teacher was fitted on these dev rows, so the two are compared out of fold.")
    return None


def _on_fresh(runtime: Runtime, schooling: Schooling, dev: Dev) -> tuple[Decisions, Decisions]:
    ours = runtime.predict(schooling.student, dev.labelled.texts, "Scoring dev")
    theirs = runtime.predict(schooling.teacher, dev.labelled.texts, "Scoring dev")
    return decisions_of(ours), decisions_of(theirs)
