"""The one path from documents to label sets: scores, then probabilities, then thresholds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence, scorer_name
from setsc.calibration.goal import Decision
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.embedding import for_prediction
from setsc.files.read.cleaning import cleaned
from setsc.files.write.predictions import Predictions
from setsc.jobs.matrix import Failure, ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.spec import ScorerSpec
from setsc.wording import some


def decisions_of(predictions: Predictions) -> Decisions:
    return Decisions(predictions.probabilities, predictions.chosen)


def about_failure(failure: Failure, names: Sequence[str]) -> str:
    return f"no score for {some([names[label] for label in failure.labels], 5)}: {failure.reason}"


def slowest(profile: Profile) -> Sequence[ScorerSpec]:
    """The scorers whose work is worth showing as progress."""
    return profile.pair_scorers or profile.scorers


def scoring_task(
    runner: Runner, profile: Profile, title: str, documents: int | None
) -> AbstractContextManager[None]:
    return runner.progress.task(title, documents, len(slowest(profile)))


def as_read(profile: Profile, texts: Sequence[str]) -> list[str]:
    return list(map(cleaned, texts)) if profile.clean else list(texts)


def shortlisted(runner: Runner, profile: Profile, texts: Sequence[str]) -> np.ndarray | None:
    """The pairs that the profile's shortlist keeps, if it has one."""
    if not profile.shortlist:
        return None
    return _wanted(profile, for_prediction(runner, profile, texts, counted=False)[0])


def _wanted(profile: Profile, embedded: Evidence) -> np.ndarray | None:
    """Which pairs the embedder's evidence leaves for the scorers. None means all."""
    if isinstance(profile.calibrator, Cascade):
        return profile.calibrator.unsure(embedded)
    similar = embedded.similar
    if not profile.shortlist or similar is None:
        return None
    # Ties go by the label's text, so that the order of the list cannot decide them.
    by_text = np.broadcast_to(np.argsort(np.argsort(profile.phrases)), similar.shape)
    ranks = np.lexsort((by_text, -similar), axis=1).argsort(axis=1)
    wanted = ranks < profile.shortlist
    rules = profile.constraints
    for members in (np.array(rules.groups[name]) for name in rules.required):
        wanted[np.arange(len(similar)), members[ranks[:, members].argmin(axis=1)]] = True
    return wanted


def gather(
    runner: Runner, profile: Profile, texts: Sequence[str], states: bool
) -> tuple[Evidence, list[ScoreMatrix]]:
    """All that the profile's calibrator needs, for texts that are as the models read them."""
    evidence = Evidence({})
    embedded = None
    if profile.embedder:
        counted = profile.embedder in slowest(profile)
        evidence, embedded = for_prediction(runner, profile, texts, counted)
    wanted = _wanted(profile, evidence)

    def scores_of(spec: ScorerSpec) -> ScoreMatrix:
        if not embedded or spec != profile.embedder:
            counted = spec in slowest(profile)
            return runner.scores(spec, texts, profile.phrases, wanted, counted, states)
        if wanted is None:
            return embedded
        return replace(embedded, scores=np.where(wanted, embedded.scores, np.nan))

    matrices = [scores_of(spec) for spec in profile.scorers]
    named = {scorer_name(index): matrix for index, matrix in enumerate(matrices)}
    evidence = replace(
        evidence,
        scores={name: found.scores for name, found in named.items()},
        states={name: found.states for name, found in named.items() if found.states is not None},
    )
    return evidence, matrices


def predict(
    runner: Runner, profile: Profile, texts: Sequence[str], decision: Decision | None = None
) -> Predictions:
    """In blocks, since hidden states and text features are far larger than the results."""
    shape = (len(texts), len(profile.labels))
    texts = as_read(profile, texts)
    scores = np.full(shape, np.nan, np.float32)
    masked = np.full(shape, np.nan)
    cut = np.zeros(len(texts), bool)
    passages = dict[int, list[str]]()
    errors = {}
    with_text = ((row, text) for row, text in enumerate(texts) if text.strip())
    runner.progress.advance(sum(not text.strip() for text in texts) * len(slowest(profile)), 0)
    for rows in runner.blocks(with_text, len(profile.labels)):
        evidence, matrices = gather(runner, profile, [texts[r] for r in rows], profile.reads_states)
        masked[rows] = profile.constraints.probabilities(profile.calibrator.probabilities(evidence))
        scores[rows] = matrices[0].scores
        if not profile.embeds_in_windows:
            cut[rows] = np.any([matrix.cut for matrix in matrices], axis=0)
        passages |= {rows[row]: best for row, best in matrices[0].passages.items()}
        for row, failure in matrices[0].failures.items():  # A server is always the first scorer.
            masked[rows[row], failure.labels] = np.nan
            errors[rows[row]] = about_failure(failure, profile.names)
    chosen = decide(masked, profile.thresholds, decision, profile.constraints)
    return Predictions(
        profile.names,
        profile.otherwise,
        scores,
        masked,
        chosen,
        np.zeros(shape, bool),
        cut,
        passages,
        errors,
    )
