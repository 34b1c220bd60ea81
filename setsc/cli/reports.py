"""The files that `--report` writes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from setsc.cli.terminal import say
from setsc.errors import SetscError, first_line
from setsc.evaluation.results import Evaluated, Rating
from setsc.files import ours
from setsc.files.read.documents import Survey
from setsc.files.write.atomic import claim, write_text
from setsc.files.write.guard import unused
from setsc.files.write.outputs import Extras, prediction_file
from setsc.files.write.writers import to_json
from setsc.reports import pages
from setsc.reports.as_json import Json
from setsc.reports.mistakes import mistake_sections
from setsc.reports.sections import Section

log = logging.getLogger(__name__)

PAGE = "report.html"
PREDICTIONS = "predictions.jsonl"
MEASURED = {"report.json": ours.METRICS, "report.md": ours.MARKDOWN, PAGE: ours.PAGE}
EVALUATED = {PREDICTIONS: ours.PREDICTIONS} | MEASURED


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
