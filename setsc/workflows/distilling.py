"""A fast student that learns a slow teacher's probabilities from unlabelled text."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setsc.calibration.evidence import Evidence
from setsc.calibration.few_shot import MAX_EXAMPLES
from setsc.calibration.pooled import fit_pooled
from setsc.calibration.profile import Profile
from setsc.calibration.thresholds import decide
from setsc.errors import SetscError, UsageError
from setsc.evaluation.metrics import agreement
from setsc.files.gold import Labelled
from setsc.jobs.runner import Runner
from setsc.scoring.spec import ScorerSpec
from setsc.workflows.predicting import predict, scoring_task
from setsc.workflows.shortcuts import f1_change, speed_up

_HELD_OUT, _FEWEST = 0.2, 10


def distill(
    runner: Runner,
    teacher: Profile,
    student: ScorerSpec,
    texts: Sequence[str],
    dev: Labelled | None,
    seed: int,
) -> Profile:
    """Agreement comes from a fit that holds a fifth out; the profile then learns from all."""
    texts = list(dict.fromkeys(text for text in texts if text.strip()))
    if student.kind != "embedding":
        raise UsageError(f"--student must be an embedding model, and {student.model} is not.")
    if not _FEWEST <= len(texts) <= MAX_EXAMPLES:
        raise SetscError(
            f"A student learns from {_FEWEST} to {MAX_EXAMPLES:,} different texts, and there are "
            f"{len(texts):,}. Give it about 1,000."
        )
    with scoring_task(runner, teacher, "The teacher is labelling", len(texts)):
        taught = predict(runner, teacher, texts)
    with runner.progress.task("Embedding", len(texts)):
        scores = runner.scores(student, texts, teacher.phrases).scores
    evidence = Evidence((scores,), texts, runner.vectors(student, texts))

    order = np.random.default_rng(seed).permutation(len(texts))
    held_out, rest = np.split(order, [round(len(texts) * _HELD_OUT)])
    trial = fit_pooled(evidence.take(rest), taught.probabilities[rest], teacher.phrases)[0]
    guessed = trial.probabilities(evidence.take(held_out))
    # The student speaks the teacher's probabilities, so the teacher's thresholds, and the goals
    # behind them, carry over.
    report = {"documents": float(len(texts)), "held_out": float(len(held_out))} | agreement(
        guessed,
        decide(guessed, teacher.thresholds),
        taught.probabilities[held_out],
        taught.chosen[held_out],
    )
    profile = replace(
        teacher,
        scorers=(student,),
        embedder=student,
        shortlist=None,
        method="distilled",
        calibrator=fit_pooled(evidence, taught.probabilities, teacher.phrases)[0],
        fingerprints={},
    )
    report["speed_up"] = speed_up(runner, teacher, profile, texts)
    if dev:
        with scoring_task(runner, teacher, "Scoring dev", len(dev.documents)):
            exact = predict(runner, teacher, dev.texts).chosen
        report |= f1_change(dev.gold, predict(runner, profile, dev.texts).chosen, exact)
    return replace(profile, shortcuts={"distillation": report})
