"""Labelling a corpus of any size, a block at a time."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import groupby

from threadpoolctl import threadpool_limits

from setsc.data.gold.reading import Corrections
from setsc.data.predictions import Predictions
from setsc.data.read.documents import Corpus, Survey
from setsc.data.table import Document
from setsc.data.write.outputs import Write
from setsc.fit.hints import advise
from setsc.fit.observing import predict, with_tones
from setsc.fit.runtime import Runtime
from setsc.messages import log
from setsc.profile import Profile
from setsc.report.documents import DocumentStore
from setsc.report.findings import Classified
from setsc.report.outcome import outcome_of
from setsc.report.shares import Shares
from setsc.report.summary import Breakdown, Summary
from setsc.scoring.spec import ScorerSpec

_COMPLAINTS_SHOWN = 5


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    survey: Survey
    breakdown: Breakdown
    limit: int | None = None
    corrections: Corrections | None = None
    judge_of_tone: ScorerSpec | None = None
    is_for_report: bool = False


def classify(runtime: Runtime, profile: Profile, job: Job, write: Write) -> Classified:
    """`write` gets each block's results, in input order."""
    summary = Summary(profile.recipe, job.breakdown, has_tones=bool(job.judge_of_tone))
    # A static student's products are so small that further threads would only spin.
    threads = threadpool_limits(1, "blas") if profile.recipe.is_lookup else nullcontext()
    store = DocumentStore(summary.splits, runtime.settings.seed) if job.is_for_report else None
    with threads:
        for documents, predictions in _results(runtime, profile, job):
            write(documents, predictions)
            complaints = [document.complaint for document in documents if document.problem]
            for complaint in complaints[: max(_COMPLAINTS_SHOWN - summary.unreadable, 0)]:
                log.warning(complaint)
            block = summary.add(documents, predictions)
            if store is not None:
                store.add(block)
        job.corpus.check_unchanged()
        shares = Shares(profile, summary.total)
        constraints = profile.recipe.constraints
        outcome = outcome_of(summary, shares, constraints) if job.breakdown.outcome else None
    return Classified(
        profile,
        summary,
        shares,
        outcome,
        store,
        outdated=profile.outdated_verdicts(runtime.settings.decision),
        limit=job.limit,
    )


def _results(
    runtime: Runtime, profile: Profile, job: Job
) -> Iterator[tuple[list[Document], Predictions]]:
    runner = runtime.runner
    documents = job.corpus.with_pauses(job.limit)
    advise(profile.recipe, job.survey.sample)
    passes = len(profile.recipe.slowest) + bool(job.judge_of_tone)
    with runner.progress.task("Labelling", job.survey.documents, passes):
        for _, stretch in groupby(documents, key=bool):  # A pause ends a block.
            with_texts = ((document, document.text) for document in stretch if document)
            for block in runner.blocks(with_texts, len(profile.labels), profile.recipe.is_lookup):
                texts = [document.text for document in block]
                found = predict(runner, profile, texts, runtime.settings.decision)
                if job.corrections:
                    found = found.with_corrections(job.corrections.of(block))
                if job.judge_of_tone:
                    found = with_tones(runner, job.judge_of_tone, profile.recipe, texts, found)
                for row, error in found.errors.items():
                    block[row] = block[row].with_problem(error)
                yield block, found
    if job.corrections:
        job.corrections.warn_of_unmatched()
