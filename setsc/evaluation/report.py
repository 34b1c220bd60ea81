"""The report as Markdown, and as one HTML page that needs no other file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from setsc.evaluation.sections import Section
from setsc.visible import visible


def markdown_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    lines = [[_plain(cell) for cell in header], rule, *([_plain(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(title: str, summary: dict[str, Any], sections: Sequence[Section]) -> str:
    parts = [f"# {_plain(title)}"]
    parts += [_plain(f"Model: {m['model']}. Prompt: {m['prompt']}") for m in summary["models"]]
    for section in sections:
        table = markdown_table(section.header, section.rows, section.text_columns)
        parts += [f"## {section.title}", table if section.rows else "None.", _plain(section.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _plain(text: str) -> str:
    """Text that Markdown will show as it is."""
    escaped = re.sub(r"([\\`*_\[\]|~])", r"\\\1", visible(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def html(
    title: str, summary: dict[str, Any], sections: Sequence[Section], bins: list[dict[str, float]]
) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["visible"] = visible
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return page.render(title=title, summary=summary, sections=sections, bins=bins)
