"""`setsc classify`"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from setsc.cli import options, setup
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.dry_run import show_forecast
from setsc.cli.options import OUTPUT, Deciding, Labelling, Modelling, Reading
from setsc.cli.terminal import counted, err, out, say, table
from setsc.errors import UsageError
from setsc.files.atomic import check_output
from setsc.files.documents import Document, Survey
from setsc.files.predictions import Prediction, Write, as_object, prediction_file
from setsc.files.summary import Summary, grouping
from setsc.files.writers import JsonWriter, format_of
from setsc.jobs.runner import Runner
from setsc.visible import visible

if TYPE_CHECKING:
    from setsc.calibration.profile import Profile

log = logging.getLogger(__name__)

_COMPLAINTS_SHOWN, _LABELS_SHOWN = 5, 60


def classify(
    *,
    sources: options.Sources = None,
    texts: options.Texts = None,
    reading: Reading,
    limit: Annotated[int | None, options.limit_option("Label only the first N documents.")] = None,
    labelling: Labelling,
    profile_file: options.ProfileFile = None,
    output: Annotated[
        Path | None, options.output_option("A .csv, .tsv, .xlsx, .parquet, .jsonl or .json file.")
    ] = None,
    scores: Annotated[bool, OUTPUT("--scores", help="Add the raw scores.")] = False,
    summary_file: Annotated[
        Path | None, OUTPUT("--summary", metavar="FILE", help="Save each label's count and share.")
    ] = None,
    by: Annotated[
        str | None,
        OUTPUT(
            "--by", metavar="COLUMN", help="Split the summary by a column. For dates: COLUMN:month."
        ),
    ] = None,
    dry_run: Annotated[
        bool, OUTPUT("--dry-run", help="Show what the job would take, and stop.")
    ] = False,
    deciding: Deciding,
    modelling: Modelling,
    cascade: Annotated[float | None, typer.Option("--cascade", hidden=True)] = None,
) -> None:
    """Label documents."""
    from setsc.workflows.predicting import predict_stream, scoring_task

    if by and not summary_file:
        raise UsageError("--by splits a summary. Add --summary FILE.")
    if cascade is not None:
        raise UsageError(
            "A cascade is fixed at calibration. Run `setsc calibrate --cascade F`, then classify "
            "with just its --profile."
        )
    decision, labels = setup.decision(deciding), setup.labels(labelling)
    corpus = setup.corpus(sources, reading, texts)
    taken = setup.files_read(labelling, modelling, profile_file, *corpus.files)
    for path in filter(None, (output, summary_file)):
        format_of(path)
        check_output(path, taken)
        taken.append(path)
    survey = corpus.survey(limit)
    groups = grouping(corpus.name, list(survey.types), by) if by else None
    if groups and groups.period:
        for document in islice(corpus, limit):  # A bad date should fail now, not hours in.
            groups.of(document)

    with setup.runner(modelling) as runner:
        profile = setup.profile(runner, profile_file, labels, modelling)
        documents = islice(corpus, limit)
        if dry_run:
            show_forecast(runner, profile, documents)
            return
        summary = Summary(profile.names, groups)
        with (
            _destination(output, survey, profile, scores) as write,
            scoring_task(runner, profile, "Labelling", survey.documents),
        ):
            for block in predict_stream(runner, profile, documents, decision):
                if not output and out.is_terminal:
                    runner.progress.hide()
                for document, prediction in block:
                    write(document, prediction)
                    summary.add(document, prediction)
                    if document.error and summary.unreadable <= _COMPLAINTS_SHOWN:
                        log.warning("%s", document.complaint)
                sys.stdout.flush()
        if summary_file:
            summary.write(summary_file, profile.calibrated)
        _conclude(summary, profile, runner, [output, summary_file])
    if summary.unreadable:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


@contextmanager
def _destination(
    output: Path | None, survey: Survey, profile: "Profile", scores: bool
) -> Iterator[Write]:
    if output:
        passages = profile.scorers[0].long == "max"
        with prediction_file(output, survey, profile.names, scores, passages) as write:
            yield write
    elif sys.stdout.isatty():
        yield _TerminalTable(scores).write
    else:
        lines = JsonWriter(sys.stdout)
        yield lambda document, prediction: lines.write(as_object(document, prediction, scores))


class _TerminalTable:
    """Fixed widths, so that rows can be printed as they arrive."""

    def __init__(self, scores: bool) -> None:
        self.scores, self.id_width = scores, 0

    def write(self, document: Document, prediction: Prediction) -> None:
        if not self.id_width:
            self.id_width = min(max(len(document.id) + 2, 4), 20)
            out.print()
            self._row(Text("Id", "bold"), Text("Text", "bold"), Text("Labels", "bold"))
        likeliest = sorted(prediction.probabilities, key=lambda n: -prediction.probabilities[n])
        given = ", ".join(f"{n} {prediction.probabilities[n]:.2f}" for n in prediction.labels)
        labels = Text(visible(given), "green")
        if document.error:
            labels = Text(visible(document.error), "red")
        elif not given:
            nearest = "".join(f" ({n} {prediction.probabilities[n]:.2f})" for n in likeliest[:1])
            labels = Text(visible(f"none{nearest}"), "dim")
        if self.scores:
            raw = ((n, prediction.scores[n]) for n in likeliest)
            labels.append(
                "\n" + visible(", ".join(f"{n} {s:+.2f}" for n, s in raw if s is not None)), "dim"
            )
        self._row(Text(visible(document.id)), Text(visible(document.text[:400])), labels)

    def _row(self, name: Text, text: Text, labels: Text) -> None:
        row = Table.grid(padding=(0, 2), expand=True)
        row.add_column(width=self.id_width, overflow="fold")
        row.add_column(ratio=3, no_wrap=True, overflow="ellipsis")
        row.add_column(ratio=2, overflow="fold")
        row.add_row(name, text, labels)
        out.print(row)


def _conclude(
    summary: Summary, profile: "Profile", runner: Runner, written: list[Path | None]
) -> None:
    total = summary.total
    ranked = sorted(profile.names, key=lambda name: -total.counts[name])
    counts = [(name, total.counts[name]) for name in ranked[:_LABELS_SHOWN]]
    counts.append(("(no label)", summary.unlabelled))
    err.print()
    rows = [
        [name, f"{count:,}", f"{count / max(total.documents, 1):.1%}"] for name, count in counts
    ]
    table(["Label", "Count", "Share"], rows, console=err)
    if len(ranked) > _LABELS_SHOWN:
        say(f"… and {len(ranked) - _LABELS_SHOWN:,} more labels; --summary FILE saves them all.")
    err.print()
    cut = f"{summary.cut:,} cut" + " (--long max reads them whole)" * bool(summary.cut)
    work = f"{counted(runner.scored, 'pair')} scored, {runner.reused:,} from the cache"
    say(f"{counted(total.documents, 'document')}, {cut}; {work}.")
    if summary.unreadable:
        log.warning(
            "%s could not be read; see `error` in the output.", counted(summary.unreadable, "row")
        )
    if not profile.calibrated:
        say("The probabilities are uncalibrated. `setsc calibrate` fits them to your examples.")
    for path in filter(None, written):
        say(f"Wrote {path}")
