"""The files that `--report` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from setsc.calibration.evidence import Gold
from setsc.cli.terminal import say
from setsc.errors import SetscError, first_line
from setsc.evaluation.metrics import reliability
from setsc.files.gold.labelled import Labelled
from setsc.files.write.atomic import check_output, write_text
from setsc.files.write.writers import to_json
from setsc.reports import pages as report
from setsc.reports.sections import Section, error_sections

PAGE = "report.html"
MEASURED = ("report.json", "report.md", PAGE)


def prepare(folder: Path | None, names: Sequence[str], inputs: Sequence[Path | None]) -> None:
    if not folder:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetscError(
            f"Cannot make the folder {folder} ({first_line(error)}). Choose another."
        ) from None
    for name in names:
        check_output(folder / name, inputs)


def write_measured(
    folder: Path,
    title: str,
    summary: dict[str, Any],
    sections: Sequence[Section],
    rows: Labelled,
    probabilities: np.ndarray,
    chosen: np.ndarray,
) -> None:
    as_json, markdown, html = (folder / name for name in MEASURED)
    bins = reliability(Gold.of(rows.targets), probabilities)
    sections = [*sections, *error_sections(rows, probabilities, chosen)]
    write_text(as_json, to_json(summary | {"reliability": bins}, indent=1) + "\n")
    write_text(markdown, report.markdown(title, summary, sections))
    write_text(html, report.evaluation_page(title, summary, sections, bins))
    say(f"Wrote {html}, with JSON and Markdown beside it.")
