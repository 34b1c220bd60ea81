"""`setsc discover`"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from setsc.cli import inputs
from setsc.cli.inputs import Reading
from setsc.cli.terminal import TerminalProgress, next_step, out, say
from setsc.data.read.documents import Corpus
from setsc.data.write import guard
from setsc.data.write.guard import claim
from setsc.data.write.writers import to_json, write_table
from setsc.fit.runtime import Runtime, for_this_run
from setsc.messages import UsageError, visible
from setsc.models import hub
from setsc.profile.format import load_profile
from setsc.settings import Settings
from setsc.workflows import discover as workflow
from setsc.workflows.discover import Theme

_SHOWN_WHEN_RANKED = 10
_TABLES = (".csv", ".tsv", ".xlsx", ".json")


def discover(
    *,
    source: Annotated[str, typer.Argument(metavar="FILE", help="The documents.")],
    reading: Reading,
    since: str | None = None,
    profile_file: Path | None = None,
    output: Path | None = None,
    as_json: bool = False,
    settings: Annotated[Settings, ("model", "clean", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Show a corpus's themes, to draft a label list or to see what is new."""
    corpus = Corpus([source], reading)
    old = inputs.beside(since, reading, corpus) if since else None
    saved = load_profile(profile_file) if profile_file else None
    if output:
        if output.suffix.lower() not in _TABLES:
            raise UsageError(f"{output}: a table of labels must end in {', '.join(_TABLES)}.")
        claim(output, guard.DRAFT, [*corpus.files, *(old.files if old else ()), profile_file])
    for file in filter(None, (corpus, old)):
        file.announce()
    documents = workflow.sample_of(corpus, settings.seed)
    earlier = workflow.sample_of(old, settings.seed) if old else []
    with Runtime(settings, TerminalProgress()) as runtime:
        precision = Settings(dtype=settings.dtype)
        profile = saved and for_this_run(saved, None, precision, runtime.hardware)
        themes, size = workflow.discover(runtime, documents, profile, earlier)

    if as_json:
        print(to_json({"documents": size, "themes": list(map(_record, themes))}))
    else:
        for theme in themes[: _SHOWN_WHEN_RANKED if saved or old else None]:
            _show(theme)
    say(f"Found {len(themes)} themes in a sample of {size:,} documents.")
    if old and not any(theme.grew for theme in themes):
        say("None has grown by more than chance.")
    if output:
        _write_draft(output, themes)
        next_step("init", source, "--labels", output)


def draft_labels(corpus: Corpus, settings: Settings, path: Path) -> None:
    """By the usual embedder, unless the model that is asked for is one."""
    named = (name for name in settings.model if name != "auto")
    embedders = [name for name in named if hub.find(name).kind == "embedding"]
    with Runtime(replace(settings, model=embedders[:1]), TerminalProgress()) as runtime:
        themes, _ = workflow.discover(runtime, workflow.sample_of(corpus, settings.seed))
    _write_draft(path, themes)


def _record(theme: Theme) -> dict[str, object]:
    record = asdict(theme)
    del record["members"]
    return {key: value for key, value in record.items() if value is not None}


def _show(theme: Theme) -> None:
    facts = [f"{theme.share:.1%}"]
    if theme.earlier_share is not None:
        facts.append(f"{'up from' if theme.grew else 'before:'} {theme.earlier_share:.1%}")
    if theme.missed is not None:
        facts.append(f"{theme.missed:.0%} missed by the labels")
    say(f"{', '.join(theme.keywords)} ({', '.join(facts)})", "bold", out)
    for example in theme.examples:
        line = Text(visible(f"  {example.id}: {example.text}"))
        out.print(line, no_wrap=True, overflow="ellipsis")


def _write_draft(path: Path, themes: Sequence[Theme]) -> None:
    descriptions: dict[str, str] = {}
    for number, theme in enumerate(themes, 1):
        name = " ".join(theme.keywords[:2])
        if name in descriptions or len(theme.keywords) < 2:
            name = f"{name} {number}"
        descriptions[name] = ", ".join(theme.keywords)
    records = ({"name": name, "description": text} for name, text in descriptions.items())
    write_table(path, {"name": {str}, "description": {str}}, records)
    say(f"Wrote {path}. Keep the themes that you want, and give each a name and a description.")
