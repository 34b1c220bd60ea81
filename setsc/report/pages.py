"""The report as Markdown, and as one HTML page that needs no other file."""

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from setsc.messages import INTERVAL, Sentence, visible
from setsc.report.ratings import Evaluated, Rating
from setsc.report.sections import Section, alerts, lead

_TEMPLATES = Path(__file__).with_name("templates")


def markdown_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> str:
    rule = ["---" if index < text_columns else "---:" for index in range(len(header))]
    lines = [[_plain(cell) for cell in header], rule, *([_plain(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(title: str, result: Rating, sections: Sequence[Section]) -> str:
    parts = [f"# {_plain(title)}"]
    for spec in result.profile.recipe.scorers:
        parts.append(_plain(f"Model: {spec.model}. Prompt: {spec.wording}"))
    parts += [lead(result.measures), *map(_plain, alerts(result))]
    for section in sections:
        table = markdown_table(section.header, section.rows, section.text_columns)
        parts.append(f"## {_plain(section.title)}")
        parts += [table if section.rows else "None.", _plain(section.note)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _plain(text: str) -> str:
    """Text that Markdown will show as it is."""
    escaped = re.sub(r"([\\`*_\[\]|~])", r"\\\1", visible(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def rating_page(title: str, result: Rating, sections: Sequence[Section]) -> str:
    return render(
        "rating.html",
        title=title,
        result=result,
        lead=lead(result.measures),
        verdicts=[(name, label.verdict) for name, label in result.trust.items()],
        fell=" ".join(alerts(result)),
        seen_in_dev=result.seen_in_dev if isinstance(result, Evaluated) else 0,
        sections=sections,
        anchors={each.label: f"label-{n}" for n, each in enumerate(sections) if each.label},
    )


def is_rating_page(page: str) -> bool:
    return "<h2>Reliability</h2>" in page


def render(template: str, **values: Any) -> str:
    import jinja2
    from markupsafe import Markup

    def isolated(text: str) -> Markup:
        """A user's text, which keeps its own direction and cannot change that of the line."""
        return Markup("<bdi>{}</bdi>").format(visible(text))

    def said(sentence: Sentence) -> Markup:
        unbroken = INTERVAL.sub(r'<span class="number">\g<0></span>', sentence.wording)
        return Markup(unbroken).format(*map(isolated, sentence.names))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["visible"] = visible
    environment.filters["isolated"] = isolated
    environment.filters["said"] = said
    environment.globals["script"] = script = (_TEMPLATES / "documents.js").read_text("utf-8")
    # The page may run that one script, whatever a user's text holds.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals["script_source"] = f"sha256-{digest}"
    return environment.get_template(template).render(**values)
