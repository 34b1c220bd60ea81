"""`setsc classify`"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE, Invocation
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, ReadingExports, say_next, started
from setsc.cli.printing import printed, show_counts, show_forecast
from setsc.cli.reports import REPORT_FILES, Summarising
from setsc.cli.terminal import say
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_corrections
from setsc.data.read.documents import Corpus
from setsc.data.table import Piped
from setsc.data.write import guard
from setsc.data.write.guard import claim
from setsc.data.write.outputs import Extras, Write, prediction_file
from setsc.data.write.same_format import KeptFormat, check_spelling, kept_format
from setsc.data.write.writers import format_of
from setsc.fit.observing import judge_of_tone
from setsc.fit.runtime import Runtime
from setsc.fit.timing import forecast
from setsc.messages import SetscError, UsageError
from setsc.profile import Profile
from setsc.settings import Settings
from setsc.workflows import classify as workflow


@dataclass(frozen=True)
class Writing:
    """Where each document's result goes, and what it holds."""

    output: Path | None = None
    output_format: Piped = None
    keep_format: bool = False
    risk: bool = False
    scores: bool = False
    one_hot: bool = False
    tone: bool = False

    def __post_init__(self) -> None:
        if self.output and self.output_format:
            raise UsageError(
                "--output-format is for standard output. With -o, the extension decides."
            )

    def opened(
        self,
        runtime: Runtime,
        profile: Profile,
        job: workflow.Job,
        kept: KeptFormat | None,
        must_finish: bool,
    ) -> AbstractContextManager[Write]:
        recipe = profile.recipe
        extras = Extras(
            scores=self.scores,
            passages=recipe.scorers[0].long == "max",
            risk=self.risk,
            corrected=bool(job.corrections),
            tones=self.tone,
            one_hot=recipe.output_names if self.one_hot else (),
        )
        if kept:
            check_spelling(kept.layout, recipe.output_names)
        if self.output:
            return prediction_file(self.output, job.survey, recipe.names, extras, kept)
        progress = runtime.progress
        return printed(self.output_format, job.survey, recipe.names, extras, progress, must_finish)


def classify(
    *,
    call: Invocation,
    sources: inputs.Sources = None,
    texts: list[str] | None = None,
    reading: ReadingExports,
    limit: int | None = None,
    corrections: list[str] | None = None,
    labelling: Labelling,
    profile_file: Path | None = None,
    writing: Writing,
    summarising: Summarising,
    dry_run: bool = False,
    settings: Annotated[Settings, (*DECIDING, *SCORING, "otherwise")],
) -> None:
    """Label documents, and report how common each label is."""
    sheets: list[Corpus] = []
    if project := call.project:
        sources, reading, sheets = project.exports, project.reading, project.answered
        if not profile_file and (why := project.why_unusable):
            raise SetscError(f"{why} Run `setsc calibrate` first.")
        profile_file = profile_file or project.profile_file
        if not (limit or writing.output_format):  # A trial must not replace the project's results.
            writing = replace(writing, output=writing.output or project.output)
            summary = summarising.summary or project.path.with_name("summary.csv")
            report = summarising.report or project.path.with_name("report")
            summarising = replace(summarising, summary=summary, report=report)
    if summarising.by and not summarising.has_files and not project:
        raise UsageError("--by splits a summary or a report. Add --summary FILE or --report DIR.")
    labels, saved = inputs.labels_or_profile(labelling, profile_file, reading, settings)
    named = [labelling.labels, profile_file, *map(Path, corrections or ())]
    names = inputs.exports_among(sources, *named)
    if len(names) > 1 and writing.keep_format and "keep-format" in call.from_file:
        say("There are several files, so the output is one plain table, despite keep-format.")
        writing = replace(writing, keep_format=False)
    corpus = Corpus(names, replace(reading, other_columns=summarising.columns), texts)
    sheets += [inputs.beside(name, reading, corpus) for name in corrections or ()]
    taken = inputs.files_read(labelling, settings, profile_file, corpus, *sheets)
    _claim_outputs(
        writing.output, summarising.summary, None if dry_run else summarising.report, taken
    )

    kept = kept_format(corpus, writing.output, writing.keep_format)
    survey, breakdown = summarising.surveyed(corpus, kept, limit)

    with started(settings, labels, saved, corpus, is_dry=dry_run, texts=survey.sample) as run:
        runtime, profile = run
        judge = judge_of_tone(runtime.runner, profile.recipe, settings) if writing.tone else None
        if dry_run:
            hardware = runtime.hardware if judge else runtime.hardware_for(profile)
            read = (each.text for each in corpus.first(limit))
            found = forecast(runtime.runner, profile, read, hardware.memory, judge)
            show_forecast(found, profile, hardware)
            return
        gold = GoldOptions((), profile.recipe.new_labels, profile.recipe.otherwise)
        gold = replace(gold, dropped=project.dropped if project else ())
        job = workflow.Job(
            corpus=kept.corpus if kept else corpus,
            survey=survey,
            breakdown=breakdown,
            limit=limit,
            corrections=load_corrections(sheets, profile.labels, gold) if sheets else None,
            judge_of_tone=judge,
            is_for_report=bool(summarising.report),
        )
        with writing.opened(runtime, profile, job, kept, summarising.has_files) as write:
            result = workflow.classify(runtime, profile, job, write)
        written = summarising.write(corpus.name, result)

    show_counts(result, runtime.progress, estimating=summarising.has_files)
    for path in filter(None, [writing.output, *written]):
        say(f"Wrote {path}")
    if project:
        say_next(project)
    if result.summary.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _claim_outputs(
    output: Path | None, summary: Path | None, report: Path | None, taken: list[Path | None]
) -> None:
    for path, kind in ((output, guard.PREDICTIONS), (summary, guard.SUMMARY)):
        if path:
            format_of(path)
            claim(path, kind, taken)
    reports.prepare(report, REPORT_FILES, taken)
