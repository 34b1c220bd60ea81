"""The one path from documents to label sets: scores, then probabilities, then thresholds."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence, scorer_name
from setsc.calibration.goal import Decision
from setsc.calibration.thresholds import Decisions, decide
from setsc.engine.embedding import for_prediction
from setsc.files.read.cleaning import cleaned
from setsc.files.write.predictions import Prediction
from setsc.jobs.matrix import Failure, ScoreMatrix
from setsc.jobs.runner import Runner
from setsc.profile import Profile
from setsc.scoring.spec import ScorerSpec
from setsc.wording import some

_DECIMALS = 6


@dataclass(frozen=True)
class Outcome:
    """An ensemble's raw scores and passages are its first model's."""

    scores: np.ndarray  # NaN where a pair was not scored
    cut: np.ndarray
    passages: dict[int, list[str]]
    masked: np.ndarray  # the probabilities, NaN where a pair has none
    chosen: np.ndarray
    errors: dict[int, str]  # by row, the labels that a server gave no score, and why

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
            if is_empty and row not in self.errors:
                yield Prediction([], {}, {}, risk=0.0)
                continue
            given = sorted(np.flatnonzero(self.chosen[row]).tolist(), key=lambda i: -p[row, i])
            yield Prediction(
                labels=[names[i] for i in given] or ([] if row in self.errors else nothing),
                probabilities=dict(zip(names, rounded[row], strict=True)),
                scores=dict(zip(names, scores[row], strict=True)),
                truncated=bool(self.cut[row]),
                passages={names[i]: self.passages[row][i] for i in given if row in self.passages},
                risk=risks[row],
                known=frozenset(names[i] for i in np.flatnonzero(settled[row]).tolist()),
                error=self.errors.get(row),
            )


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
) -> Outcome:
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
    return Outcome(scores, cut, passages, masked, chosen, errors)
