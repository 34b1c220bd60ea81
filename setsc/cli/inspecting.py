"""`setsc discover`, `explain` and `diagnose`, which look into a corpus or a model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.padding import Padding
from rich.text import Text

from setsc.cli import inputs
from setsc.cli.command import SOME_ROWS_UNREADABLE
from setsc.cli.flags import DECIDING, SCORING
from setsc.cli.inputs import Labelling, Reading, started
from setsc.cli.terminal import TerminalProgress, next_step, out, say, show
from setsc.data.read.documents import Corpus
from setsc.data.sampling import seeded_sample
from setsc.data.write import guard
from setsc.data.write.guard import claim
from setsc.data.write.writers import to_json, write_table
from setsc.fit.observing import as_read
from setsc.fit.runtime import Runtime, for_this_run
from setsc.messages import SetscError, UsageError, excerpt, log, visible
from setsc.models import hub
from setsc.profile.format import load_profile
from setsc.report.sections import Section
from setsc.scoring.hosts import OBVIOUS
from setsc.settings import Settings
from setsc.workflows import diagnose as diagnosing
from setsc.workflows import discover as discovering
from setsc.workflows import explain as explaining
from setsc.workflows.diagnose import Diagnosis
from setsc.workflows.discover import Theme
from setsc.workflows.explain import Explanation

_SHOWN_WHEN_RANKED = 10
_TABLES = (".csv", ".tsv", ".xlsx", ".json")
_USUAL_LIMIT = 10
_PARTS_LISTED = 3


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
    documents = discovering.sample_of(corpus, settings.seed)
    earlier = discovering.sample_of(old, settings.seed) if old else []
    with Runtime(settings, TerminalProgress()) as runtime:
        precision = Settings(dtype=settings.dtype)
        profile = saved and for_this_run(saved, None, precision, runtime.hardware)
        themes, size = discovering.discover(runtime, documents, profile, earlier)

    if as_json:
        print(to_json({"documents": size, "themes": list(map(_record, themes))}))
    else:
        for theme in themes[: _SHOWN_WHEN_RANKED if saved or old else None]:
            _show_theme(theme)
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
        themes, _ = discovering.discover(runtime, discovering.sample_of(corpus, settings.seed))
    _write_draft(path, themes)


def _record(theme: Theme) -> dict[str, object]:
    record = asdict(theme)
    del record["members"]
    return {key: value for key, value in record.items() if value is not None}


def _show_theme(theme: Theme) -> None:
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
            found = explaining.explain(runtime, profile, document.text, unit)
            if as_json:
                given = [each.label for each in found if each.predicted]
                explanations = list(map(asdict, found))
                print(to_json({"id": document.id, "labels": given, "explanations": explanations}))
                continue
            out.print()
            aside = "" if document.text.strip() else " has no text."
            say(f"Document {document.id}{aside}", "bold", out)
            for explanation in found:
                _show_explanation(as_read(profile.recipe, [document.text])[0], explanation)
    if not limit and next(documents, None):
        say(f"Explained the first {_USUAL_LIMIT} documents; --limit N explains more.")
    if unreadable or runtime.progress.unscored:
        raise typer.Exit(SOME_ROWS_UNREADABLE)


def _show_explanation(text: str, explanation: Explanation) -> None:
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


def diagnose(
    *,
    sources: inputs.Sources = None,
    texts: list[str] | None = None,
    reading: Reading,
    limit: int = 50,
    labelling: Labelling,
    profile_file: Path | None = None,
    as_json: bool = False,
    settings: Annotated[Settings, SCORING],
) -> None:
    """Check a model, prompt and label list on a sample, before a long run."""
    corpus = Corpus(sources, reading, texts)
    drawn = seeded_sample((d.text for d in corpus if d.text.strip()), limit, settings.seed)
    if not drawn:
        raise SetscError(f"{corpus.name} has no documents with text. Check --text-column.")
    labels, saved = inputs.labels_or_profile(labelling, profile_file, reading, settings)
    with started(settings, labels, saved, corpus, texts=drawn) as (runtime, profile):
        diagnosis = diagnosing.diagnose(runtime, profile, drawn)
    if as_json:
        print(to_json(_as_json(diagnosis)))
    else:
        _show_diagnosis(diagnosis)


def _as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    record = {key: value for key, value in asdict(diagnosis).items() if value is not None}
    if (matched := record.pop("obvious_texts_matched", None)) is not None:
        record["self_check"] = {"right": matched, "texts": len(OBVIOUS)}
    record["findings"] = [{"found": found, "try": advice} for found, advice in diagnosis.findings]
    return record


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    out.print()
    for section in _sections(diagnosis):
        show(section)
    if (matched := diagnosis.obvious_texts_matched) is not None:
        right = f"{matched} of {len(OBVIOUS)}"
        say(f"Self-check: the model matches {right} obvious texts.", console=out)
    say("Findings" if diagnosis.findings else "No problems found.", "bold", out)
    for found, advice in diagnosis.findings:
        say(f"- {found}", "yellow", out)
        say(f"  {advice}", console=out)


def _sections(diagnosis: Diagnosis) -> Iterator[Section]:
    rows = [[name, _plotted(rate)] for name, rate in diagnosis.label_rates.items()]
    title = f"How often each label is given, in {diagnosis.documents} documents"
    yield Section(title, ["Label", "Share"], rows)
    if answers := diagnosis.answers:
        rows = [[repr(each.token), f"{each.probability:.1%}"] for each in answers.top]
        note = f"{' and '.join(map(repr, answers.words))} together get {answers.mass:.1%}."
        yield Section("What the model would say", ["Token", "Probability"], rows, note)
    if slots := diagnosis.slots:
        rows = [[str(s.slot), _plotted(s.all_masked), _plotted(s.per_label)] for s in slots]
        header = ["Slot", "All-masked", "The same labels, per-label"]
        yield Section("Yes rate of each slot, over shuffled label orders", header, rows)
    if likelihood := diagnosis.pseudo_likelihood:
        rows = [["per-label", f"{likelihood.per_label:.2f}"], ["jsr", f"{likelihood.jsr:.2f}"]]
        yield Section("Mean pseudo-likelihood of the label sets", ["From", "Log-probability"], rows)


def _plotted(share: float) -> str:
    return f"{'█' * round(share * 20):·<20} {share:4.0%}"
