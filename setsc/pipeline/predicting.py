"""The one path from documents to label sets: scores, then probabilities, then thresholds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence, scorer_name
from setsc.calibration.few_shot.grams import count_grams
from setsc.calibration.goal import Decision
from setsc.calibration.thresholds import decide
from setsc.files.read.cleaning import cleaned
from setsc.files.read.documents import Document
from setsc.files.write.predictions import Prediction
from setsc.jobs.runner import Runner, ScoreMatrix
from setsc.pipeline.corrections import Corrections
from setsc.profile import Profile
from setsc.scoring.spec import ScorerSpec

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

    def predictions(
        self, profile: Profile, settled: np.ndarray | None = None
    ) -> Iterator[Prediction]:
        """`settled` marks the pairs that the user decided."""
        names = profile.names
        p = self.probabilities
        nothing = [profile.otherwise] if profile.otherwise else []
        settled = np.zeros(p.shape, bool) if settled is None else settled
        risks = (np.where(self.chosen, 1 - p, p) * ~settled).sum(axis=1).round(_DECIMALS).tolist()
        rounded = p.round(_DECIMALS).tolist()
        scores = self.scores.astype(float).round(_DECIMALS).tolist()
        for row, is_empty in enumerate(np.isnan(self.masked).all(axis=1)):
            if is_empty:
                yield Prediction([], {}, {}, risk=0.0)
                continue
            given = sorted(np.flatnonzero(self.chosen[row]).tolist(), key=lambda i: -p[row, i])
            yield Prediction(
                labels=[names[i] for i in given] or nothing,
                probabilities=dict(zip(names, rounded[row], strict=True)),
                scores={n: s if s == s else None for n, s in zip(names, scores[row], strict=True)},
                truncated=bool(self.cut[row]),
                passages={names[i]: self.passages[row][i] for i in given if row in self.passages},
                risk=risks[row],
                corrected=bool(settled[row].any()),
            )


def slowest(profile: Profile) -> list[ScorerSpec]:
    """The scorers whose work is worth showing as progress."""
    return [spec for spec in profile.scorers if not spec.kind.embeds] or list(profile.scorers)


def scoring_task(
    runner: Runner, profile: Profile, title: str, documents: int | None
) -> AbstractContextManager[None]:
    return runner.progress.task(title, documents, len(slowest(profile)))


def as_read(profile: Profile, texts: Sequence[str]) -> list[str]:
    return list(map(cleaned, texts)) if profile.clean else list(texts)


def with_text_features(
    runner: Runner, embedder: ScorerSpec, texts: Sequence[str], evidence: Evidence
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
        scores={name: its.scores for name, its in named.items()},
        states={name: its.states for name, its in named.items() if its.states is not None},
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
        passages |= {rows[row]: its for row, its in matrices[0].passages.items()}
    chosen = decide(masked, profile.thresholds, decision, profile.constraints)
    return Outcome(scores, cut, passages, masked, chosen)


def predict_stream(
    runner: Runner,
    profile: Profile,
    documents: Iterable[Document | None],
    decision: Decision,
    corrections: Corrections | None = None,
) -> Iterator[list[tuple[Document, Prediction]]]:
    """A block of results at a time, in input order. None ends a block at once."""
    for arriving, stretch in groupby(documents, key=bool):
        items = ((d, d.text) for d in stretch if d) if arriving else ()
        for block in runner.blocks(items, len(profile.labels)):
            outcome = predict(runner, profile, [d.text for d in block], decision)
            settled = None
            if corrections:
                chosen, settled = corrections.applied(block, outcome.chosen)
                outcome = replace(outcome, chosen=chosen)
            found = zip(block, outcome.predictions(profile, settled), strict=True)
            yield [(d, Prediction([], {}, {}) if d.error else its) for d, its in found]
