"""The flags of `classify` that ask for figures about the whole corpus, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from setsc.cli import options, reports
from setsc.cli.options import OUTPUT
from setsc.errors import UsageError
from setsc.files import ours
from setsc.files.read.documents import Corpus, Survey, Watcher
from setsc.files.write.atomic import write_text
from setsc.files.write.writers import to_json
from setsc.reports.block import Breakdown
from setsc.reports.copies import RepeatTrial
from setsc.reports.groups import trial_of
from setsc.reports.numbers import NumberColumn, NumberTrial
from setsc.reports.results import Classified
from setsc.reports.summary_file import write_summary

REPORT_FILES = {
    reports.PAGE: ours.PAGE,
    "findings.json": ours.FINDINGS,
    "figures.csv": ours.FIGURES,
}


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
        from setsc.reports.corpus import CorpusReport
        from setsc.reports.figures import findings_json, write_figures

        page, findings, figures = (self.report / name for name in REPORT_FILES)
        report = CorpusReport(title, result)
        reports.write_page(page, report.page())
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
