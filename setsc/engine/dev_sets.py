"""Labelled and unlabelled documents, made ready for a fit."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from setsc.calibration.evidence import FOLDS, Gold
from setsc.calibration.few_shot.grams import alike, first_places
from setsc.engine.observing import as_read
from setsc.engine.readings import Readings
from setsc.errors import SetscError
from setsc.files.gold.labelled import Labelled
from setsc.jobs.digests import text_digest
from setsc.jobs.runner import Runner
from setsc.profile.recipe import Recipe
from setsc.sampling import Reservoir, shuffled
from setsc.wording import counted, some

log = logging.getLogger(__name__)

CORPUS_SAMPLE = 2000
LESSON_CHARACTERS = 10_000
_KEPT_CHARACTERS = 50_000
_LESSONS = 20_000


@dataclass(frozen=True)
class CorpusSample:
    texts: list[str]  # in random order, so that any start of it is a sample too
    documents: int  # with text, in the whole corpus
    lessons: Sequence[str] = ()  # a larger sample of shorter texts, for a static student

    @classmethod
    def of(cls, texts: Iterable[str], seed: int, size: int = CORPUS_SAMPLE) -> "CorpusSample":
        sample = Reservoir[str](size, seed)
        lessons = Reservoir[str](_LESSONS, seed)
        for text in filter(str.strip, texts):
            sample.add(text[:_KEPT_CHARACTERS])
            lessons.add(text[:LESSON_CHARACTERS])
        return cls(shuffled(sample.items, seed), sample.seen, shuffled(lessons.items, seed))


def besides(texts: Sequence[str], dev: Sequence[str]) -> list[str]:
    """The different texts, without those that are in dev."""
    taken = set(map(text_digest, dev))
    return [text for text in dict.fromkeys(texts) if text_digest(text) not in taken]


@dataclass(frozen=True)
class Dev:
    labelled: Labelled
    gold: Gold
    readings: Readings

    @property
    def texts(self) -> Sequence[str]:
        """As the models read them."""
        return self.readings.texts

    @property
    def whole_texts(self) -> list[str]:
        """Without those of questions: the corpus would lose its likeliest documents with them."""
        return self.labelled.take(np.flatnonzero(~self.gold.asked)).texts

    def take(self, rows: Sequence[int]) -> "Dev":
        readings = Readings(self.readings.runner, [self.texts[row] for row in rows])
        return Dev(self.labelled.take(rows), self.gold.take(np.array(rows)), readings)


def gold_of(labelled: Labelled, texts: Sequence[str]) -> Gold:
    exact = first_places(list(map(text_digest, texts)))
    groups = alike(texts)
    if groups.max() + 1 < FOLDS:  # Texts from a few templates still have to be told apart.
        groups = exact
    rows = first_places(
        [(text, row.tobytes()) for text, row in zip(exact, labelled.targets, strict=True)]
    )
    repeated = np.ones(len(rows), bool)
    repeated[np.unique(rows, return_index=True)[1]] = False
    kinds = labelled.random, repeated & ~labelled.asked, labelled.sought, labelled.asked
    return Gold(labelled.targets, groups, *kinds, labelled.weights)


def dev_of(runner: Runner, recipe: Recipe, labelled: Labelled, keeps_states: bool = True) -> Dev:
    labelled = labelled.relabelled(recipe.labels)
    texts = as_read(recipe, labelled.texts)
    rows = [row for row, text in enumerate(texts) if text.strip()]
    if len(rows) < len(texts):
        log.info("Left out %s with no text.", counted(len(texts) - len(rows), "dev row"))
    labelled = labelled.take(rows)
    texts = [texts[row] for row in rows]
    rated = [texts[row] for row in np.flatnonzero(~labelled.sought & ~labelled.asked)]
    if len(rated) < FOLDS or len(set(map(text_digest, rated))) < 2:
        raise SetscError(
            f"Calibration needs at least {FOLDS} different labelled documents and has "
            f"{len(set(rated))}. Label more: 200 work well."
        )
    if not labelled.gold.any():
        raise SetscError("No dev document has a label. Fill in the gold labels, or add rows.")
    # A label that is only ever yes or unknown would be learned as always true.
    one_sided = np.isnan(labelled.targets).any(axis=0) & ~(labelled.targets == 0).any(axis=0)
    one_sided &= labelled.gold.any(axis=0) & ~labelled.gold[labelled.asked].any(axis=0)
    if one_sided.any():
        if not (labelled.targets == 0).any():
            raise SetscError("Dev has no pair that is known to be a no. Add rejected labels too.")
        names = some([recipe.names[column] for column in np.flatnonzero(one_sided)])
        log.warning("Dev has no known no for %s, so its yeses are not used either.", names)
        labelled.targets[:, one_sided] = np.nan
    gold = gold_of(labelled, texts)
    whole = np.flatnonzero(~gold.asked)
    _report_duplicates(labelled.take(whole), gold.take(whole))
    sought = [texts[row] for row in np.flatnonzero(gold.sought)]
    return Dev(labelled, gold, Readings(runner, texts, sought, keeps_states))


def _report_duplicates(labelled: Labelled, gold: Gold) -> None:
    sizes = np.bincount(gold.groups)
    conflicts = []
    for group in np.flatnonzero(sizes > 1):
        first, *others = np.flatnonzero(gold.groups == group).tolist()
        differing = (
            row for row in others if (abs(gold.targets[row] - gold.targets[first]) > 0).any()
        )
        if (other := next(differing, None)) is not None:
            a = labelled.documents[first]
            b = labelled.documents[other]
            conflicts.append(f"{a.place} and {b.where if a.source == b.source else b.place}")
    if extra := len(gold.groups) - len(set(gold.groups)):
        log.info(
            "Dev has %s, exact or near. Duplicates are held out together.",
            counted(extra, "duplicate"),
        )
    if conflicts:
        log.warning("Duplicate texts have conflicting labels. Check %s.", some(conflicts, 10))
