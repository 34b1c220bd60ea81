"""The one path from documents to label sets: scores, then probabilities, then thresholds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from setsc.calibration.cascade import Cascade
from setsc.calibration.evidence import Evidence
from setsc.calibration.goal import Decision
from setsc.calibration.profile import Profile
from setsc.calibration.thresholds import decide
from setsc.files.documents import Document
from setsc.files.predictions import Prediction
from setsc.jobs.runner import Runner, ScoreMatrix
from setsc.scoring.spec import ScorerSpec

_DECIMALS = 6


@dataclass(frozen=True)
class Outcome:
    evidence: Evidence
    matrices: list[ScoreMatrix]
    probabilities: np.ndarray
    chosen: np.ndarray

    def predictions(self, names: Sequence[str]) -> Iterator[Prediction]:
        """An ensemble's raw scores and passages are its first model's."""
        first = self.matrices[0]
        cut = np.any([matrix.cut for matrix in self.matrices], axis=0).tolist()
        rounded = self.probabilities.round(_DECIMALS).tolist()
        scores = first.scores.astype(float).round(_DECIMALS).tolist()
        for row, text in enumerate(self.evidence.texts):
            if not text.strip():
                yield Prediction([], {}, {})
                continue
            given = sorted(
                np.flatnonzero(self.chosen[row]).tolist(), key=lambda i: -self.probabilities[row, i]
            )
            yield Prediction(
                labels=[names[i] for i in given],
                probabilities=dict(zip(names, rounded[row], strict=True)),
                scores={n: s if s == s else None for n, s in zip(names, scores[row], strict=True)},
                truncated=cut[row],
                passages={names[i]: first.passages[row][i] for i in given if row in first.passages},
            )


def slowest(profile: Profile) -> list[ScorerSpec]:
    """The scorers whose work is worth showing as progress."""
    return [s for s in profile.scorers if s.kind != "embedding"] or list(profile.scorers)


def scoring_task(
    runner: Runner, profile: Profile, title: str, documents: int | None
) -> AbstractContextManager[None]:
    return runner.progress.task(title, documents, len(slowest(profile)))


def first_look(
    runner: Runner, profile: Profile, texts: Sequence[str]
) -> tuple[Evidence, np.ndarray | None]:
    """What the embedder contributes, and which pairs that leaves for the scorers."""
    embedder, cheap = profile.embedder, Evidence((), texts)
    if embedder is None:
        return cheap, None
    if profile.shortlist or profile.is_cascade:
        similar = runner.scores(embedder, texts, profile.phrases, counted=False).scores
    if profile.reads_texts and embedder not in profile.scorers:
        cheap = replace(cheap, vectors=runner.vectors(embedder, texts))
    if isinstance(profile.calibrator, Cascade):
        cheap = replace(cheap, scores=(similar,))
        return cheap, profile.calibrator.unsure(cheap)
    if profile.shortlist:
        # Ties go by the label's text, so that the order of the list cannot decide them.
        by_text = np.broadcast_to(np.argsort(np.argsort(profile.phrases)), similar.shape)
        return cheap, np.lexsort((by_text, -similar), axis=1).argsort(axis=1) < profile.shortlist
    return cheap, None


def predict(
    runner: Runner, profile: Profile, texts: Sequence[str], decision: Decision | None = None
) -> Outcome:
    if not texts:
        nothing = np.zeros((0, len(profile.labels)))
        matrix = ScoreMatrix(nothing, np.zeros(0, bool))
        return Outcome(Evidence((nothing,)), [matrix], nothing, nothing > 0)
    evidence, wanted = first_look(runner, profile, texts)
    matrices = [
        runner.scores(spec, texts, profile.phrases, wanted, counted=spec in slowest(profile))
        for spec in profile.scorers
    ]
    evidence = replace(evidence, scores=(*(m.scores for m in matrices), *evidence.scores))
    if profile.embedder and profile.reads_texts and evidence.vectors is None:
        evidence = replace(evidence, vectors=runner.vectors(profile.embedder, texts))
    probabilities = profile.calibrator.probabilities(evidence)
    return Outcome(
        evidence, matrices, probabilities, decide(probabilities, profile.thresholds, decision)
    )


def predict_stream(
    runner: Runner, profile: Profile, documents: Iterable[Document], decision: Decision
) -> Iterator[list[tuple[Document, Prediction]]]:
    """A block of results at a time, in input order."""
    for block in runner.blocks(((d, d.text) for d in documents), len(profile.labels)):
        outcome = predict(runner, profile, [document.text for document in block], decision)
        yield list(zip(block, outcome.predictions(profile.names), strict=True))
