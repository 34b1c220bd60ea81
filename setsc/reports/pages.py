"""The report as Markdown, and as one HTML page that needs no other file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from setsc.evaluation.results import Evaluated, Rating
from setsc.reports.sections import Section, lead, points
from setsc.visible import visible


def markdown_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    lines = [[_plain(cell) for cell in header], rule, *([_plain(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(title: str, result: Rating, sections: Sequence[Section]) -> str:
    parts = [f"# {_plain(title)}"]
    for spec in result.profile.scorers:
        parts.append(_plain(f"Model: {spec.model}. Prompt: {spec.wording}"))
    parts.append(lead(result.measures))
    for section in sections:
        table = markdown_table(section.header, section.rows, section.text_columns)
        parts += [f"## {section.title}", table if section.rows else "None.", _plain(section.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _plain(text: str) -> str:
    """Text that Markdown will show as it is."""
    escaped = re.sub(r"([\\`*_\[\]|~])", r"\\\1", visible(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def evaluation_page(title: str, result: Rating, sections: Sequence[Section]) -> str:
    measures = result.measures
    figures = {
        "of the labels given were right": f"{measures.precision:.0%}",
        "of the true labels were found": f"{measures.recall:.0%}",
        "micro-F1": points(measures.micro_f1),
        "macro-F1": points(measures.macro_f1),
    }
    seen = result.seen_in_dev if isinstance(result, Evaluated) else 0
    flattered = f"{seen} of these documents were also in the dev set, which flatters the figures."
    notes = [f"{spec.model}, with the prompt “{spec.wording}”" for spec in result.profile.scorers]
    warnings = [flattered] if seen else []
    return page(title, notes, warnings, figures, sections, bins=result.reliability)


def page(
    title: str,
    notes: Sequence[str],
    warnings: Sequence[str],
    figures: dict[str, str],
    sections: Sequence[Section],
    **charts: Any,
) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["visible"] = visible
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    parts = dict.fromkeys(("bins", "shares", "trends", "examples")) | charts
    return template.render(
        title=title, notes=notes, warnings=warnings, figures=figures, sections=sections, **parts
    )
