"""`setsc classify`, and what it prints: predictions, counts, or the forecast of a dry run."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from setsc.cli import inputs, reports
from setsc.cli.command import SOME_ROWS_UNREADABLE, Invocation, silence_output
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, ReadingExports, say_next, started
from setsc.cli.reports import REPORT_FILES, Summarising
from setsc.cli.terminal import FASTER_ROUTES, LONG_RUN_SECONDS, err, out, say, table
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_corrections
from setsc.data.predictions import Predictions
from setsc.data.read.documents import Corpus, Survey
from setsc.data.table import Document, Piped
from setsc.data.write import guard, outputs
from setsc.data.write.guard import claim
from setsc.data.write.outputs import Extras, Write
from setsc.data.write.writers import JsonWriter, format_of
from setsc.fit.hints import advise
from setsc.fit.observing import judge_of_tone
from setsc.fit.timing import Forecast, forecast
from setsc.messages import SetscError, UsageError, counted, duration, log, size_text, visible
from setsc.models.devices import Hardware
from setsc.profile import Profile, Recipe
from setsc.report.findings import NEVER_CHECKED, Classified
from setsc.report.shares import Shares
from setsc.report.summary import BLANK, Summary
from setsc.scoring.matrix import Progress
from setsc.settings import Settings
from setsc.workflows import classify as workflow

_LABELS_SHOWN = 60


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
            fault = "--output-format is for standard output."
            raise UsageError(f"{fault} With -o, the extension decides.")

    def extras(self, recipe: Recipe, has_corrections: bool) -> Extras:
        has_passages = recipe.scorers[0].long == "max"
        one_hot = recipe.output_names if self.one_hot else ()
        return Extras(self.scores, has_passages, self.risk, has_corrections, self.tone, one_hot)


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
    for path, kind in ((writing.output, guard.PREDICTIONS), (summarising.summary, guard.SUMMARY)):
        if path:
            format_of(path)
            claim(path, kind, taken)
    reports.prepare(None if dry_run else summarising.report, REPORT_FILES, taken)

    kept = outputs.kept_format(corpus, writing.output, writing.keep_format)
    survey, breakdown = summarising.surveyed(corpus, kept, limit)

    with started(settings, labels, saved, corpus, is_dry=dry_run, texts=survey.sample) as run:
        runtime, profile = run
        judge = judge_of_tone(profile.recipe, runtime.helpers) if writing.tone else None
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
        if kept:
            outputs.check_spelling(kept.layout, profile.recipe.output_names)
        columns = survey, profile.names, writing.extras(profile.recipe, bool(sheets))
        if writing.output:
            opened = outputs.prediction_file(writing.output, *columns, kept)
        else:
            must_finish = summarising.has_files
            opened = printed(writing.output_format, *columns, runtime.progress, must_finish)
        with opened as write:
            result = workflow.classify(runtime, profile, job, write)
        written = summarising.write(corpus.name, result)

    show_counts(result, runtime.progress, estimating=summarising.has_files)
    for path in filter(None, [writing.output, *written]):
        say(f"Wrote {path}")
    if project:
        say_next(project)
    if result.summary.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


@contextmanager
def printed(
    kind: str | None,
    survey: Survey,
    names: Sequence[str],
    extras: Extras,
    progress: Progress,
    must_finish: bool,
) -> Iterator[Write]:
    """A job that `must_finish`, for its summary's sake, outlasts a reader such as `head`."""
    if kind and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # CSV brings its own line endings.
    stream = _Visible() if sys.stdout.isatty() else sys.stdout
    plainly = nullcontext(_Printer(extras, progress))
    with (
        outputs.prediction_stream(stream, kind, survey, names, extras) if kind else plainly as write
    ):

        def at_once(documents: Sequence[Document], predictions: Predictions) -> None:
            try:
                write(documents, predictions)
                sys.stdout.flush()
            except BrokenPipeError:
                if not must_finish:
                    raise
                silence_output()

        yield at_once


class _Visible(io.StringIO):
    """A terminal would obey the control characters in a text."""

    def write(self, text: str) -> int:
        lines = ("\t".join(map(visible, line.split("\t"))) for line in re.split("\r?\n", text))
        return sys.stdout.write("\n".join(lines))


class _Printer:
    def __init__(self, extras: Extras, progress: Progress) -> None:
        self.extras = extras
        self.progress = progress
        self.id_width = 0

    def __call__(self, documents: Sequence[Document], predictions: Predictions) -> None:
        records = outputs.as_objects(documents, predictions, self.extras)
        if not sys.stdout.isatty():
            return JsonWriter(sys.stdout).write_objects(records)
        for document, record in zip(documents, records, strict=True):
            self._show(document, record)

    def _show(self, document: Document, fields: dict[str, Any]) -> None:
        """Fixed widths, so that rows can be printed as they arrive."""
        self.progress.hide()
        if not self.id_width:
            self.id_width = min(max(len(document.id) + 2, 4), 20)
            out.print()
            self._row(Text("Id", "bold"), Text("Text", "bold"), Text("Labels", "bold"))
        p = fields["probabilities"]
        likeliest = sorted(p, key=lambda name: -p[name])
        tones = {name: f" ({tone})" for name, tone in fields.get("tones", {}).items()}
        said = (f"{n} {p[n]:.2f}{tones.get(n, '')}" if n in p else n for n in fields["labels"])
        given = ", ".join(said)
        labels = Text(visible(given), "green")
        if document.error:
            labels = Text(visible(document.error), "red")
        elif not given:
            nearest = "".join(f" ({n} {p[n]:.2f})" for n in likeliest[:1])
            labels = Text(visible(f"none{nearest}"), "dim")
        if fields.get("corrected"):
            labels.append(" (corrected)", "dim")
        if self.extras.risk and not document.error:
            labels.append(f" (risk {fields['risk']:.2f})", "dim")
        if self.extras.scores:
            raw = ((n, fields["scores"][n]) for n in likeliest)
            scores = ", ".join(f"{name} {score:+.2f}" for name, score in raw if score is not None)
            labels.append(f"\n{visible(scores)}", "dim")
        self._row(Text(visible(document.id)), Text(visible(document.text[:400])), labels)

    def _row(self, name: Text, text: Text, labels: Text) -> None:
        row = Table.grid(padding=(0, 2), expand=True)
        row.add_column(width=self.id_width, overflow="fold")
        row.add_column(ratio=3, no_wrap=True, overflow="ellipsis")
        row.add_column(ratio=2, overflow="fold")
        row.add_row(name, text, labels)
        out.print(row)


def show_counts(result: Classified, progress: Progress, estimating: bool) -> None:
    summary = result.summary
    shares = result.shares
    if summary.total.documents > 1:
        _show_table(summary, shares, result.profile.never_checked)
    cut = f"{summary.cut:,} cut"
    if summary.cut and result.profile.is_fitted:
        cut += " (as the profile was made to)"
    work = f"{counted(progress.scored, 'pair')} scored, {progress.reused:,} from the cache"
    say(f"{counted(summary.total.documents, 'document')}, {cut}; {work}.")
    for sentence, _ in result.answers:
        say(str(sentence))
    _qualify(result, estimating)


def _show_table(summary: Summary, shares: Shares, never_checked: list[str]) -> None:
    total = summary.total
    ranked = sorted(range(len(summary.names)), key=lambda label: -total.count(label))
    header = ["Label", "Count", "Weighted share" if summary.asked.weight else "Share"]
    header += ["Positive", "Negative"] if summary.has_tones else []
    header += ["True share, estimated"] if shares.are_estimated else []

    def row(label: int) -> list[str]:
        name = summary.columns[label]
        cells = [f"{name} ({NEVER_CHECKED})" if name in never_checked else name]
        cells += [f"{total.count(label):,}", f"{total.counted_share(label):.1%}"]
        if summary.has_tones and label < shares.scored:
            cells += [f"{count:,}" for count in total.tones(label)]
        if (share := shares.of(label)).estimate:
            cells.append(share.figure)
        return cells

    rows = list(map(row, dict.fromkeys([*ranked[:_LABELS_SHOWN], summary.no_label])))
    if total.blank:
        rows.append([BLANK, f"{total.blank:,}", f"{total.blank_share:.1%}"])
    err.print()
    table(header, rows, console=err)
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()


def _qualify(result: Classified, estimating: bool) -> None:
    """What the reader of the figures has to know."""
    summary = result.summary
    if summary.total.blank:
        log.info(summary.about_blanks)
    if summary.unreadable:
        rows = counted(summary.unreadable, "row")
        log.warning(f"{rows} could not be read or scored; see `error` in the output.")
    if not result.profile.record.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    elif estimating and not result.shares.are_estimated:
        say(
            "This profile has no record of random dev rows, so the estimated shares are left "
            "empty. Calibrate on a sheet from `setsc sample`, or with --random if your rows are "
            "a random sample."
        )
    if estimating and result.shares.about_unseen:
        log.warning(result.shares.about_unseen)
    if result.outcome and result.outcome.left_out:
        rows = counted(result.outcome.left_out, "row")
        say(f"The effects on {result.outcome.column} leave out {rows} with no number or no text.")
    for warning in result.warnings:
        log.warning(warning)
    if summary.corrected:
        say(f"{counted(summary.corrected, 'document')} got your own labels.")


def show_forecast(forecast: Forecast, profile: Profile, hardware: Hardware) -> None:
    time = "unknown until the weights are here and fit"
    if profile.recipe.is_remote:
        time = "unknown, since a dry run sends nothing"
    seconds = forecast.seconds or 0
    if seconds:
        time = f"about {duration(seconds)} in all with nothing cached, from a short timed sample"
    for each in forecast.models:
        memory, missing = each.backend.memory, each.backend.download_size()
        too_big = " (it does not fit)" if memory > hardware.memory else ""
        download = size_text(missing) if missing else "nothing, but the folder lacks its weights"
        facts = {
            "Model": f"{each.spec.model} ({each.spec.precision})",
            "Download": "nothing; the weights are here" if each.backend.is_ready else download,
            "Memory": f"{size_text(memory)} of weights, on a {hardware.device} device with "
            f"{size_text(hardware.memory)}{too_big}",
            "Documents": f"{forecast.documents:,}, of which {each.work.cut:,} will be cut",
            "Pairs": f"{each.work.pairs:,}",
            "Tokens": f"{each.work.tokens:,}",
            "Time": time,
            "Prompt": "",
        }
        if each.spec.is_remote:
            del facts["Download"], facts["Memory"], facts["Prompt"]
            facts["Model"] = f"{each.spec.model}, on the server"
            facts["Tokens"] = f"about {each.work.tokens:,}, at four characters each"
            facts |= {"Requests": f"{each.work.requests:,}", "Prompt": ""}
        if each.is_for_tone:
            facts["Model"] += ", for tone"
            facts["Pairs"] = f"about {facts['Pairs']}: two for each label likely to be given"
            del facts["Documents"], facts["Time"]
        out.print()
        for name, fact in facts.items():
            say(f"{name + ':':<11}{fact}".rstrip(), console=out)
        for line in each.prompt.split("\n"):
            say(f"  | {line}", "cyan", out)
    advise(profile.recipe, forecast.sample)
    if seconds > LONG_RUN_SECONDS:
        say(f"That is over an hour. {FASTER_ROUTES}", "yellow")
