"""The one path from documents to label sets: scores, then probabilities, then thresholds."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence, scorer_name
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.goal import Decision
from setsc.calibration.thresholds import Decisions, decide
from setsc.files.read.cleaning import cleaned
from setsc.files.write.predictions import Prediction
from setsc.jobs.matrix import ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.spec import EmbedderSpec, ScorerSpec

_DECIMALS = 6


@dataclass(frozen=True)
class Outcome:
    """An ensemble's raw scores and passages are its first model's."""

    scores: np.ndarray  # NaN where a pair was not scored
    cut: np.ndarray
    passages: dict[int, list[str]]
    masked: np.ndarray  # the probabilities, NaN where a pair has none
    chosen: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        return np.nan_to_num(self.masked)

    @property
    def decisions(self) -> Decisions:
        return Decisions(self.probabilities, self.chosen)

    def predictions(
        self, profile: Profile, settled: np.ndarray | None = None
    ) -> Iterator[Prediction]:
        """`settled` marks the pairs that the user decided."""
        names = profile.names
        p = self.probabilities
        nothing = [profile.otherwise] if profile.otherwise else []
        settled = np.zeros(p.shape, bool) if settled is None else settled
        chance_of_error = np.where(self.chosen, 1 - p, p)
        risks = chance_of_error.sum(axis=1, where=~settled).round(_DECIMALS).tolist()
        rounded = p.round(_DECIMALS).tolist()
        raw = self.scores.astype(float).round(_DECIMALS).astype(object)
        raw[np.isnan(self.scores)] = None
        scores = raw.tolist()
        for row, is_empty in enumerate(np.isnan(self.masked).all(axis=1)):
            if is_empty:
                yield Prediction([], {}, {}, risk=0.0)
                continue
            given = sorted(np.flatnonzero(self.chosen[row]).tolist(), key=lambda i: -p[row, i])
            yield Prediction(
                labels=[names[i] for i in given] or nothing,
                probabilities=dict(zip(names, rounded[row], strict=True)),
                scores=dict(zip(names, scores[row], strict=True)),
                truncated=bool(self.cut[row]),
                passages={names[i]: self.passages[row][i] for i in given if row in self.passages},
                risk=risks[row],
                known=frozenset(names[i] for i in np.flatnonzero(settled[row]).tolist()),
            )


def slowest(profile: Profile) -> Sequence[ScorerSpec]:
    """The scorers whose work is worth showing as progress."""
    return profile.pair_scorers or profile.scorers


def scoring_task(
    runner: Runner, profile: Profile, title: str, documents: int | None
) -> AbstractContextManager[None]:
    return runner.progress.task(title, documents, len(slowest(profile)))


def as_read(profile: Profile, texts: Sequence[str]) -> list[str]:
    return list(map(cleaned, texts)) if profile.clean else list(texts)


def with_text_features(
    runner: Runner, embedder: EmbedderSpec, texts: Sequence[str], evidence: Evidence
) -> Evidence:
    if evidence.vectors is not None:
        return evidence
    return replace(evidence, vectors=runner.vectors(embedder, texts), grams=count_grams(texts))


def first_look(
    runner: Runner, profile: Profile, texts: Sequence[str]
) -> tuple[Evidence, np.ndarray | None]:
    """What the embedder contributes first, and which pairs that leaves for the scorers."""
    if not profile.embedder or not (profile.shortlist or profile.is_cascade):
        return Evidence({}), None
    similar = runner.scores(profile.embedder, texts, profile.phrases, counted=False).scores
    evidence = Evidence({}, similar=similar)
    if isinstance(profile.calibrator, Cascade):
        if profile.reads_texts:
            evidence = with_text_features(runner, profile.embedder, texts, evidence)
        return evidence, profile.calibrator.unsure(evidence)
    # Ties go by the label's text, so that the order of the list cannot decide them.
    by_text = np.broadcast_to(np.argsort(np.argsort(profile.phrases)), similar.shape)
    ranks = np.lexsort((by_text, -similar), axis=1).argsort(axis=1)
    wanted = ranks < (profile.shortlist or 0)
    rules = profile.constraints
    for members in (np.array(rules.groups[name]) for name in rules.required):
        wanted[np.arange(len(texts)), members[ranks[:, members].argmin(axis=1)]] = True
    return evidence, wanted


def gather(
    runner: Runner, profile: Profile, texts: Sequence[str], states: bool
) -> tuple[Evidence, list[ScoreMatrix]]:
    """All that the profile's calibrator needs, for texts that are as the models read them."""
    evidence, wanted = first_look(runner, profile, texts)
    matrices = [
        runner.scores(spec, texts, profile.phrases, wanted, spec in slowest(profile), states)
        for spec in profile.scorers
    ]
    named = {scorer_name(index): matrix for index, matrix in enumerate(matrices)}
    evidence = replace(
        evidence,
        scores={name: found.scores for name, found in named.items()},
        states={name: found.states for name, found in named.items() if found.states is not None},
    )
    if profile.embedder and profile.reads_texts:
        evidence = with_text_features(runner, profile.embedder, texts, evidence)
    return evidence, matrices


def predict(
    runner: Runner, profile: Profile, texts: Sequence[str], decision: Decision | None = None
) -> Outcome:
    """In blocks, since hidden states and text features are far larger than the results."""
    shape = (len(texts), len(profile.labels))
    texts = as_read(profile, texts)
    scores = np.zeros(shape, np.float32)
    masked = np.zeros(shape)
    cut = np.zeros(len(texts), bool)
    passages = dict[int, list[str]]()
    for rows in runner.blocks(enumerate(texts), len(profile.labels)):
        evidence, matrices = gather(runner, profile, [texts[r] for r in rows], profile.reads_states)
        masked[rows] = profile.constraints.probabilities(profile.calibrator.probabilities(evidence))
        scores[rows] = matrices[0].scores
        cut[rows] = np.any([m.cut for m in matrices], axis=0)
        passages |= {rows[row]: best for row, best in matrices[0].passages.items()}
    chosen = decide(masked, profile.thresholds, decision, profile.constraints)
    return Outcome(scores, cut, passages, masked, chosen)


def with_embedder(
    runner: Runner,
    embedder: EmbedderSpec,
    phrases: Sequence[str],
    texts: Sequence[str],
    evidence: Evidence | None = None,
) -> Evidence:
    """The evidence, with all that an embedder adds to it for a fit."""
    with runner.progress.task("Embedding", len(texts)):
        similar = runner.scores(embedder, texts, phrases).scores
    evidence = replace(evidence or Evidence({}), similar=similar)
    return with_text_features(runner, embedder, texts, evidence)
