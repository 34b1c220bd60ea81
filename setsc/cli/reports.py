"""The flags that ask for a summary or a report, and the files that they write."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from setsc.cli.terminal import say
from setsc.data.read.documents import Corpus, Survey
from setsc.data.write import guard
from setsc.data.write.guard import claim, unused, write_file
from setsc.data.write.outputs import KeptFormat
from setsc.data.write.writers import to_json
from setsc.messages import UsageError, explained, log
from setsc.report import pages
from setsc.report.corpus import CorpusReport
from setsc.report.figures import findings_json, write_figures, write_summary
from setsc.report.findings import Classified
from setsc.report.groups import trial_of
from setsc.report.numbers import NumberColumn, NumberTrial
from setsc.report.ratings import Json, Rating
from setsc.report.sections import Section, mistake_sections
from setsc.report.summary import Breakdown, RepeatTrial

PAGE = "report.html"
PREDICTIONS = "predictions.jsonl"
MEASURED = {"report.json": guard.METRICS, "report.md": guard.MARKDOWN, PAGE: guard.PAGE}
EVALUATED = {PREDICTIONS: guard.PREDICTIONS} | MEASURED
REPORT_FILES = {PAGE: guard.PAGE, "findings.json": guard.FINDINGS, "figures.csv": guard.FIGURES}


def prepare(
    folder: Path | None, files: Mapping[str, guard.Output], inputs: Sequence[Path | None]
) -> None:
    if not folder:
        return
    with explained(f"Cannot make the folder {folder}", "Choose another.", OSError):
        folder.mkdir(parents=True, exist_ok=True)
    for name, kind in files.items():
        claim(folder / name, kind, inputs)


def write_measured(
    folder: Path, title: str, result: Rating, record: Json, sections: Sequence[Section]
) -> None:
    as_json, markdown, html = (folder / name for name in MEASURED)
    sections = [*sections, *mistake_sections(result)]
    record = record | {"reliability": list(map(asdict, result.reliability))}
    write_file(as_json, to_json(record, indent=1) + "\n")
    write_file(markdown, pages.markdown(title, result, sections))
    write_page(html, pages.rating_page(title, result, sections))
    say(f"Wrote {html}, with JSON and Markdown beside it.")


def write_page(path: Path, page: str) -> None:
    """A corpus's page and a rating's have one name, so one of the other kind is moved aside."""
    is_ours = path.exists() and guard.PAGE.looks_like(path)
    former = path.read_text("utf-8", "replace") if is_ours else page
    if pages.is_rating_page(former) != pages.is_rating_page(page):
        kind = "accuracy" if pages.is_rating_page(former) else "corpus"
        kept = unused(path.with_stem(f"report-{kind}"))
        path.rename(kept)
        log.warning(f"{path} was another command's report, which is now {kept}.")
    write_file(path, page)


@dataclass(frozen=True)
class Summarising:
    summary: Path | None = None
    report: Path | None = None
    by: list[str] | None = None
    outcome: str | None = None
    weight: str | None = None

    def __post_init__(self) -> None:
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

    def surveyed(
        self, corpus: Corpus, kept: KeptFormat | None, limit: int | None
    ) -> tuple[Survey, Breakdown]:
        """Every row is tried first, so that a bad one does not fail a job hours in."""
        splits = [trial_of(by, corpus.columns) for by in dict.fromkeys(self.by or ())]
        weight = outcome = None
        if self.weight:
            weight = NumberTrial(NumberColumn(self.weight), "--weight")
        if self.outcome:
            outcome = NumberTrial(NumberColumn.asked_for(self.outcome, corpus.columns), "--outcome")
        repeats = RepeatTrial()
        trials = *splits, weight, outcome, repeats if splits else None
        survey = (kept or corpus).survey(limit, [trial.add for trial in trials if trial])
        seen = corpus.name, list(survey.types)
        return survey, Breakdown(
            [trial.verdict(*seen) for trial in splits],
            weight.as_weight(*seen) if weight else None,
            outcome.as_outcome(*seen) if outcome else None,
            repeats.verdict(),
        )

    def write(self, title: str, result: Classified) -> Sequence[Path]:
        """Returns those that are worth naming."""
        if self.summary:
            write_summary(self.summary, result)
        written = [self.summary] if self.summary else []
        if not self.report:
            return written
        page, findings, figures = (self.report / name for name in REPORT_FILES)
        report = CorpusReport(title, result)
        write_page(page, report.page())
        write_file(findings, to_json(findings_json(report), indent=1) + "\n")
        write_figures(figures, report)
        return [*written, page]
