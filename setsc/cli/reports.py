"""The flags that ask for a summary or a report, and the files that they write."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from setsc.cli import options
from setsc.cli.options import OUTPUT
from setsc.cli.terminal import say
from setsc.data.read.documents import Corpus, Survey, Watcher
from setsc.data.write import ours
from setsc.data.write.guard import claim, unused, write_text
from setsc.data.write.outputs import Extras, prediction_file
from setsc.data.write.writers import to_json
from setsc.errors import SetscError, UsageError, first_line
from setsc.report import pages
from setsc.report.as_json import Json
from setsc.report.figures import write_summary
from setsc.report.groups import trial_of
from setsc.report.numbers import NumberColumn, NumberTrial
from setsc.report.ratings import Evaluated, Rating
from setsc.report.results import Classified
from setsc.report.sections import Section, mistake_sections
from setsc.report.tally import Breakdown, RepeatTrial

log = logging.getLogger(__name__)

PAGE = "report.html"
PREDICTIONS = "predictions.jsonl"
MEASURED = {"report.json": ours.METRICS, "report.md": ours.MARKDOWN, PAGE: ours.PAGE}
EVALUATED = {PREDICTIONS: ours.PREDICTIONS} | MEASURED
REPORT_FILES = {
    PAGE: ours.PAGE,
    "findings.json": ours.FINDINGS,
    "figures.csv": ours.FIGURES,
}


def prepare(
    folder: Path | None, files: Mapping[str, ours.Output], inputs: Sequence[Path | None]
) -> None:
    if not folder:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetscError(
            f"Cannot make the folder {folder} ({first_line(error)}). Choose another."
        ) from None
    for name, kind in files.items():
        claim(folder / name, kind, inputs)


def write_predictions(folder: Path, result: Evaluated) -> None:
    with prediction_file(folder / PREDICTIONS, Survey(), result.profile.names, Extras()) as write:
        write(result.rows.documents, result.predictions)


def write_measured(
    folder: Path, title: str, result: Rating, record: Json, sections: Sequence[Section]
) -> None:
    as_json, markdown, html = (folder / name for name in MEASURED)
    sections = [*sections, *mistake_sections(result)]
    record = record | {"reliability": list(map(asdict, result.reliability))}
    write_text(as_json, to_json(record, indent=1) + "\n")
    write_text(markdown, pages.markdown(title, result, sections))
    write_page(html, pages.rating_page(title, result, sections))
    say(f"Wrote {html}, with JSON and Markdown beside it.")


def write_page(path: Path, page: str) -> None:
    """A corpus's page and a rating's have one name, so one of the other kind is moved aside."""
    is_ours = path.exists() and ours.PAGE.looks_like(path)
    former = path.read_text("utf-8", "replace") if is_ours else page
    if pages.is_rating_page(former) != pages.is_rating_page(page):
        kind = "accuracy" if pages.is_rating_page(former) else "corpus"
        kept = unused(path.with_stem(f"report-{kind}"))
        path.rename(kept)
        log.warning("%s was another command's report, which is now %s.", path, kept)
    write_text(path, page)


@dataclass(frozen=True)
class Summarising:
    summary: Annotated[
        Path | None, OUTPUT("--summary", metavar="FILE", help="Save each label's count and share.")
    ] = None
    report: options.Report = None
    by: Annotated[
        list[str] | None,
        OUTPUT(
            "--by",
            metavar="COLUMN",
            help="Split the summary by a column, or by two. For dates: COLUMN:month, or :day, "
            ":week, :quarter or :year.",
        ),
    ] = None
    outcome: Annotated[
        str | None,
        OUTPUT(
            "--outcome",
            metavar="COLUMN",
            help="Show how each label goes with this number. COLUMN:1..5 gives its scale.",
        ),
    ] = None
    weight: Annotated[
        str | None, OUTPUT("--weight", metavar="COLUMN", help="Weight the rows by this column.")
    ] = None

    def __post_init__(self) -> None:
        if self.by and not self.has_files:
            raise UsageError(
                "--by splits a summary or a report. Add --summary FILE or --report DIR."
            )
        if len(set(self.by or ())) > 2:
            raise UsageError("--by can be given twice at most. Run again for a third column.")

    @property
    def has_files(self) -> bool:
        return bool(self.summary or self.report)

    @property
    def columns(self) -> list[str]:
        """Those that it names, as a column's own name or before a period or a scale."""
        given = filter(None, [*(self.by or ()), self.outcome, self.weight])
        return [name for each in given for name in (each, each.partition(":")[0])]

    def write(self, title: str, result: Classified) -> Sequence[Path]:
        """Returns those that are worth naming."""
        if self.summary:
            write_summary(self.summary, result)
        if not self.report:
            return [self.summary] if self.summary else []
        from setsc.report.corpus import CorpusReport
        from setsc.report.figures import findings_json, write_figures

        page, findings, figures = (self.report / name for name in REPORT_FILES)
        report = CorpusReport(title, result)
        write_page(page, report.page())
        write_text(findings, to_json(findings_json(report), indent=1) + "\n")
        write_figures(figures, report)
        return [self.summary, page] if self.summary else [page]


class Trials:
    """They see every row in the survey, so that a bad one does not fail a job hours in."""

    def __init__(self, asked: Summarising, corpus: Corpus) -> None:
        self._source = corpus.name
        self._splits = [trial_of(by, corpus.columns) for by in dict.fromkeys(asked.by or ())]
        self._weight: NumberTrial | None = None
        self._outcome: NumberTrial | None = None
        if asked.weight:
            self._weight = NumberTrial(NumberColumn(asked.weight), "--weight")
        if asked.outcome:
            outcome = NumberColumn.asked_for(asked.outcome, corpus.columns)
            self._outcome = NumberTrial(outcome, "--outcome")
        self._repeats = RepeatTrial()

    @property
    def watchers(self) -> list[Watcher]:
        others = [self._weight, self._outcome, self._repeats if self._splits else None]
        return [*self._splits, *(each for each in others if each)]

    def verdict(self, survey: Survey) -> Breakdown:
        seen = self._source, list(survey.types)
        return Breakdown(
            [trial.verdict(*seen) for trial in self._splits],
            self._weight.as_weight(*seen) if self._weight else None,
            self._outcome.as_outcome(*seen) if self._outcome else None,
            self._repeats.verdict(),
        )
