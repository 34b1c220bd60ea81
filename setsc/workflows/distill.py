"""A fast student that learns a slow teacher's probabilities from unlabelled text."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.calibration.evidence import FOLDS, Gold, scorer_name
from setsc.calibration.few_shot.teaching import Lessons, fit_from_texts
from setsc.calibration.few_shot.texts import check_example_count
from setsc.calibration.selection import Fit, Fitter, Rated
from setsc.calibration.thresholds import decide
from setsc.errors import SetscError, UsageError
from setsc.evaluation.metrics import agreement, f1_change
from setsc.files.gold.labelled import Labelled
from setsc.jobs.runner import Runner
from setsc.pipeline.corrections import text_digest
from setsc.pipeline.dev_sets import CorpusSample, Dev, dev_of
from setsc.pipeline.fitting import fitted, with_embedder
from setsc.pipeline.predicting import as_read, gather, predict, scoring_task
from setsc.profile import Profile
from setsc.routes.cost import speed_up
from setsc.scoring.spec import ScorerSpec
from setsc.settings import Settings
from setsc.wording import counted

log = logging.getLogger(__name__)

_HELD_OUT = 0.2
_FEWEST = 10


def distill(
    runner: Runner,
    settings: Settings,
    teacher: Profile,
    student: ScorerSpec,
    texts: Sequence[str],
    labelled: Labelled | None,
) -> Profile:
    """Agreement comes from a fit that holds a fifth out; the profile then learns from all."""
    if not student.kind.embeds:
        raise UsageError(f"--student must be an embedding model, and {student.model} is not.")
    texts = CorpusSample(list(texts), 0).besides(labelled.texts if labelled else ()) or texts
    texts = list(dict.fromkeys(filter(str.strip, as_read(teacher, texts))))
    check_example_count(len(texts))
    if len(texts) < _FEWEST:
        raise SetscError(
            f"A student learns from at least {_FEWEST} different texts that are not in dev, and "
            f"there are {len(texts)}. Give it about 1,000."
        )
    with scoring_task(runner, teacher, "The teacher is labelling", len(texts)):
        taught = predict(runner, replace(teacher, clean=False), texts)
    seen = with_embedder(runner, student, teacher.phrases, texts).cheap(scorer_name(0))
    targets = Gold.of(taught.probabilities)

    order = np.random.default_rng(settings.seed).permutation(len(texts))
    held_out, rest = np.split(order, [round(len(texts) * _HELD_OUT)])
    trial = fit_from_texts(seen.take(rest), targets.take(rest), teacher.phrases)
    guessed = teacher.constraints.probabilities(trial.probabilities(seen.take(held_out)))
    # The student speaks the teacher's probabilities, so the teacher's thresholds, and the goals
    # behind them, carry over.
    given = decide(guessed, teacher.thresholds, None, teacher.constraints)
    report = {"documents": float(len(texts)), "held_out": float(len(held_out))}
    report |= agreement(guessed, given, targets.targets[held_out], taught.chosen[held_out])
    profile = replace(
        as_student(teacher, student), calibrator=fit_from_texts(seen, targets, teacher.phrases)
    )
    report["speed_up"] = speed_up(runner, teacher, profile, texts)
    if labelled:
        dev, ours, theirs = _on_dev(
            runner, settings, teacher, profile, texts, dev_of(teacher, labelled)
        )
        rows = dev.gold.typical
        report |= f1_change(dev.gold.take(rows), ours.predicted[rows], theirs[rows])
        audited = fitted(profile, profile.method, ours, dev, settings)
        profile = replace(profile, trust=audited.trust, residuals=audited.residuals)
    return replace(profile, shortcuts={"distillation": report})


def as_student(teacher: Profile, student: ScorerSpec) -> Profile:
    """Without the teacher's record on dev, which says nothing of the student."""
    reading = replace(teacher, scorers=(student,), embedder=student, shortlist=None)
    return replace(
        reading, method="distilled", fingerprints={}, trust={}, residuals={}, shortcuts={}
    )


def _on_dev(
    runner: Runner,
    settings: Settings,
    teacher: Profile,
    student: Profile,
    texts: Sequence[str],
    dev: Dev,
) -> tuple[Dev, Rated, np.ndarray]:
    """The student's and the teacher's decisions, on rows that neither has learned."""
    learned = set(teacher.dev_digests)
    fresh = [r for r, text in enumerate(dev.labelled.texts) if text_digest(text) not in learned]
    if len(fresh) < max(FOLDS, len(dev.texts) / 2):
        log.info("The teacher was fitted on these dev rows, so the two are compared out of fold.")
        return dev, *cross_fitted(runner, settings, teacher, student.scorers[0], texts, dev)
    if len(fresh) < len(dev.texts):
        log.info(
            "Left out %s that the teacher was fitted on.",
            counted(len(dev.texts) - len(fresh), "dev row"),
        )
    dev = dev.take(fresh)
    with scoring_task(runner, teacher, "Scoring dev", len(fresh)):
        exact = predict(runner, teacher, dev.labelled.texts).chosen
    ours = predict(runner, student, dev.labelled.texts)
    return (
        dev,
        Rated(Fit(student.calibrator, student.thresholds), ours.probabilities, ours.chosen),
        exact,
    )


def cross_fitted(
    runner: Runner,
    settings: Settings,
    teacher: Profile,
    student: ScorerSpec,
    texts: Sequence[str],
    dev: Dev,
) -> tuple[Rated, np.ndarray]:
    """For each fold, the teacher is fitted without it, and teaches a student."""
    method = "few-shot" if teacher.reads_texts else "pooled" if teacher.stages else "temperature"
    goal = teacher.goal or settings.goal
    phrases = teacher.phrases
    fitter = Fitter(phrases, goal, settings.seed, teacher.constraints, teacher.cascade_share)
    with scoring_task(runner, teacher, "Scoring dev", len(dev.texts)):
        evidence = gather(runner, teacher.uncalibrated(), dev.texts, teacher.reads_states)[0]
    if teacher.embedder:
        evidence = with_embedder(runner, teacher.embedder, phrases, dev.texts, evidence)
    with scoring_task(runner, teacher, "The teacher is labelling", len(texts)):
        taught = gather(runner, teacher, texts, teacher.reads_states)[0]
    lessons = Lessons(taught, with_embedder(runner, student, phrases, texts))
    shown = with_embedder(runner, student, phrases, dev.texts).cheap(scorer_name(0))
    ours = fitter.rate(method, evidence, dev.gold, (lessons, shown))
    return ours, fitter.rate(method, evidence, dev.gold).predicted
