"""Labelling a corpus of any size, a block at a time."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby

from threadpoolctl import threadpool_limits

from setsc.engine import hints
from setsc.engine.corrections import Corrections
from setsc.engine.predicting import predict
from setsc.engine.tone import with_tones
from setsc.files.gold.labelled import Labelled
from setsc.files.read.documents import Corpus, Document, Survey
from setsc.files.write.outputs import Write
from setsc.files.write.predictions import Predictions
from setsc.profile import Profile
from setsc.reports.block import Breakdown
from setsc.reports.outcome import RatedRows
from setsc.reports.results import Classified
from setsc.reports.shares import Shares
from setsc.reports.shelf import Shelf
from setsc.reports.summary import Summary
from setsc.runtime import Runtime
from setsc.scoring.spec import ScorerSpec

log = logging.getLogger(__name__)

_COMPLAINTS_SHOWN = 5


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    survey: Survey
    breakdown: Breakdown
    limit: int | None = None
    corrections: Labelled | None = None
    judge_of_tone: ScorerSpec | None = None
    shelf: Shelf | None = None  # to be filled, for a report


@contextmanager
def empty_shelf(breakdown: Breakdown, seed: int) -> Iterator[Shelf]:
    dates = next((split.column for split in breakdown.splits if split.period), None)
    with tempfile.TemporaryFile() as spool:
        yield Shelf(spool, len(breakdown.splits), dates, seed)


def classify(runtime: Runtime, profile: Profile, job: Job, write: Write) -> Classified:
    """`write` gets each block's results, in input order."""
    summary = Summary(profile.recipe, job.breakdown, has_tones=bool(job.judge_of_tone))
    column = job.breakdown.outcome
    # A static student's products are so small that further threads would only spin.
    threads = threadpool_limits(1, "blas") if profile.recipe.static else nullcontext()
    with threads, tempfile.TemporaryFile() as spool:
        rated = RatedRows(column.name, len(profile.labels), spool) if column else None
        for documents, predictions in _results(runtime, profile, job):
            write(documents, predictions)
            complaints = [document.complaint for document in documents if document.problem]
            for complaint in complaints[: max(_COMPLAINTS_SHOWN - summary.unreadable, 0)]:
                log.warning("%s", complaint)
            block = summary.add(documents, predictions)
            for keeper in (rated, job.shelf):
                if keeper is not None:
                    keeper.add(block)
        job.corpus.check_unchanged()
        shares = Shares(profile, summary.total)
        outcome = rated.outcome(shares, profile.recipe.constraints) if rated else None
    return Classified(
        profile,
        summary,
        shares,
        outcome,
        job.shelf,
        outdated=profile.outdated_verdicts(runtime.settings.decision),
        limit=job.limit,
        pairs_scored=runtime.runner.progress.scored,
        pairs_reused=runtime.runner.progress.reused,
    )


def _results(
    runtime: Runtime, profile: Profile, job: Job
) -> Iterator[tuple[list[Document], Predictions]]:
    runner = runtime.runner
    documents = job.corpus.with_pauses(job.limit)
    sample = job.survey.sample
    hints.advise(profile.recipe, sample)
    runner.progress.hint = hints.read_once_hint(profile.recipe, sample)
    corrections = Corrections(job.corrections) if job.corrections else None
    passes = len(profile.recipe.slowest) + bool(job.judge_of_tone)
    with runner.progress.task("Labelling", job.survey.documents, passes):
        for stretch in _between_pauses(documents):
            with_texts = ((document, document.text) for document in stretch)
            for block in runner.blocks(with_texts, len(profile.labels), profile.recipe.block_scale):
                texts = [document.text for document in block]
                found = predict(runner, profile, texts, runtime.settings.decision)
                if corrections:
                    found = found.with_corrections(corrections.of(block))
                if job.judge_of_tone:
                    found = with_tones(runner, job.judge_of_tone, profile.recipe, texts, found)
                for row, error in found.errors.items():
                    block[row] = block[row].with_problem(error)
                yield block, found
    if corrections:
        corrections.warn_of_unmatched()


def _between_pauses(documents: Iterable[Document | None]) -> Iterator[Iterator[Document]]:
    for is_pause, stretch in groupby(documents, key=lambda document: document is None):
        if not is_pause:
            yield filter(None, stretch)
