"""`setsc explain`"""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.padding import Padding
from rich.text import Text

from setsc.cli import inputs
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, Reading, started
from setsc.cli.terminal import out, say
from setsc.data.read.documents import Corpus
from setsc.data.write.writers import to_json
from setsc.fit.observing import as_read
from setsc.messages import excerpt, log, visible
from setsc.settings import Settings
from setsc.workflows import explain as workflow
from setsc.workflows.explain import Explanation

_USUAL_LIMIT = 10
_PARTS_LISTED = 3


def explain(
    *,
    sources: inputs.Sources = None,
    texts: list[str] | None = None,
    reading: Reading,
    limit: int | None = None,
    labelling: Labelling,
    profile_file: Path | None = None,
    unit: Literal["auto", "sentence", "word"] = "auto",
    as_json: bool = False,
    settings: Annotated[Settings, (*DECIDING, *SCORING)],
) -> None:
    """Show which sentences or words carry each label of a document."""
    corpus = Corpus(sources, reading, texts)
    documents = iter(corpus)
    shown = list(islice(documents, limit or _USUAL_LIMIT))
    unreadable = False
    labels, saved = inputs.labels_or_profile(labelling, profile_file, reading, settings)
    sample = [document.text for document in shown]
    with started(settings, labels, saved, corpus, texts=sample) as (runtime, profile):
        for document in shown:
            if document.error:
                log.warning(document.complaint)
                unreadable = True
            found = workflow.explain(runtime, profile, document.text, unit)
            if as_json:
                given = [each.label for each in found if each.predicted]
                explanations = list(map(asdict, found))
                print(to_json({"id": document.id, "labels": given, "explanations": explanations}))
                continue
            out.print()
            aside = "" if document.text.strip() else " has no text."
            say(f"Document {document.id}{aside}", "bold", out)
            for explanation in found:
                _show(as_read(profile.recipe, [document.text])[0], explanation)
    if not limit and next(documents, None):
        say(f"Explained the first {_USUAL_LIMIT} documents; --limit N explains more.")
    if unreadable or runtime.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _show(text: str, explanation: Explanation) -> None:
    aside = "" if explanation.predicted else " (not given, but the most probable)"
    out.print()
    say(f"{explanation.label} {explanation.probability:.2f}{aside}", "bold green", out)
    strongest = max(explanation.parts[0].drop, 1e-9) if explanation.parts else 1.0
    marked = Text()
    at = 0
    for part in sorted(explanation.parts, key=lambda part: part.start):
        weight = part.drop / strongest
        style = "black on yellow" if weight >= 0.6 else "yellow" if weight >= 0.2 else ""
        marked.append(visible(text[at : part.start])).append(visible(part.text), style)
        at = part.end
    out.print(Padding(marked.append(" …" if text[at:].strip() else ""), (0, 0, 0, 2), expand=False))
    for part in explanation.parts[:_PARTS_LISTED]:
        if part.drop > 0:
            say(f"  {-part.drop:+6.2f} without: {excerpt(part.text, 60)}", "dim", out)
