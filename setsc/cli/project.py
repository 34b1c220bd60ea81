"""`setsc init`, `setsc add` and `setsc status`"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from setsc.cli import inputs
from setsc.cli.classify import Writing
from setsc.cli.command import Invocation
from setsc.cli.flags import FITTING, SCORING
from setsc.cli.inputs import Labelling, Reading, ReadingExports, say_next
from setsc.cli.inspecting import draft_labels
from setsc.cli.reports import Summarising
from setsc.cli.sample import draw_next
from setsc.cli.terminal import hide_notices, out, say, table
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import read_labels
from setsc.data.table import ReadOptions
from setsc.data.write import guard
from setsc.data.write.guard import claim, is_our_file
from setsc.data.write.writers import to_json, write_table
from setsc.messages import SetscError, UsageError, counted
from setsc.project import Project, editing
from setsc.report.groups import date_column
from setsc.settings import Settings

_USUAL_TIME = "30m"
_NOT_KEPT = ("labels", "label", "limit", "quiet", "config", "no-cache")
_KEPT_SETTINGS = [
    name
    for name in (*SCORING, *FITTING, "within", "otherwise")
    if name not in ("endpoint", "workers", "scheduler", "new_label")
]

Exports = Annotated[
    list[str],
    typer.Argument(metavar="FILES", help="The documents, newest last.", show_default=False),
]
Splitting = Annotated[Summarising, ("by", "outcome", "weight")]


def init(
    *,
    call: Invocation,
    exports: Exports,
    labelling: Labelling,
    reading: ReadingExports,
    limit: int | None = None,
    summarising: Splitting,
    writing: Annotated[Writing, ("keep_format", "risk", "one_hot", "tone")],
    settings: Annotated[Settings, _KEPT_SETTINGS],
) -> None:
    """Start a project in this folder, which then remembers your files and flags."""
    labels = inputs.labels(labelling, reading, settings)
    if labelling.label and labelling.labels:
        raise UsageError("A project has one list of labels. Put those of -l into the file.")
    corpus, paths = _surveyed(call, exports, labelling.labels, reading, summarising)
    kept: dict[str, Any] = {}
    if not call.project and not summarising.by and (column := date_column(corpus)):
        kept["by"] = [f"{column}:month"]
    if not settings.within and settings.learns_from_texts:
        kept["within"] = _USUAL_TIME
    if labelling.labels:
        kept["labels"] = _as_listed(labelling.labels, call.path)

    usual = call.project.labels_file if call.project else call.path.with_name("labels.csv")
    is_drafted = not labels and not usual.exists()
    if is_drafted:
        draft_labels(corpus, settings, usual)
    elif labelling.label and labels and not (usual.exists() and read_labels(usual) == labels):
        claim(usual, guard.DRAFT)
        write_table(usual, {"name": {str}}, ({"name": label.name} for label in labels))
    project = _remember(call, paths, kept, reading)
    if not is_drafted and not project.sheets:
        draw_next(project, settings, limit)
    say_next(project)


def add(
    *,
    call: Invocation,
    exports: Exports,
    reading: ReadingExports,
    summarising: Splitting,
) -> None:
    """Add newer exports to the project."""
    _, paths = _surveyed(call, exports, _project(call).labels_file, reading, summarising)
    say_next(_remember(call, paths, {}, reading))


def _project(call: Invocation) -> Project:
    if not call.project:
        raise UsageError("There is no project in this folder. Start one with: setsc init FILE")
    return call.project


def _surveyed(
    call: Invocation,
    exports: Sequence[str],
    labels_file: Path | None,
    reading: ReadOptions,
    summarising: Summarising,
) -> tuple[Corpus, list[Path]]:
    """All the exports, read as `classify` will read them, and then the new ones' paths."""
    paths = list(map(Path, inputs.exports_among(exports, labels_file)))
    for path in paths:
        if not path.exists() or (path.is_file() and is_our_file(path)):
            raise UsageError(f"{path} is missing, or is a file that setsc wrote. Name an export.")
    listed = call.project.table["documents"] if call.project else []
    names = [str(call.path.parent / name) for name in _with_exports(listed, paths, call.path)]
    corpus = Corpus(names, replace(reading, is_in_order=True, other_columns=summarising.columns))
    corpus.announce()
    survey, _ = summarising.surveyed(corpus, None, None)
    say(f"The project has {counted(survey.documents or 0, 'document')}.")
    return corpus, paths


def _with_exports(listed: Sequence[str], paths: Sequence[Path], file: Path) -> list[str]:
    """One that is listed keeps its place, and so does one that has moved."""
    names = [listed] if isinstance(listed, str) else list(listed)
    for path in paths:
        there = [file.parent / name for name in names]
        moved = [n for n, old in enumerate(there) if old.name == path.name and not old.exists()]
        if moved:
            names[moved[0]] = _as_listed(path, file)
        elif path.resolve() not in map(Path.resolve, there):
            names.append(_as_listed(path, file))
    return names


def _as_listed(path: Path, file: Path) -> str:
    """So that the folder can be moved, with what is in it or without the rest."""
    whole, folder = (Path(os.path.abspath(each)) for each in (path, file.parent))  # noqa: PTH100
    return (whole.relative_to(folder) if whole.is_relative_to(folder) else whole).as_posix()


def _remember(
    call: Invocation, paths: Sequence[Path], kept: dict[str, Any], reading: ReadOptions
) -> Project:
    typed = {key: value for key, value in call.typed.items() if key not in _NOT_KEPT}
    with editing(call.path) as table:
        names = _with_exports(table["documents"], paths, call.path)
        for key, value in ({"documents": names} | typed | kept).items():
            if table.get(key) != value:  # Setting it would drop any comments within it.
                table[key] = value
    say(f"Wrote {call.path}.")
    return Project(call.path, reading)


def status(*, call: Invocation, reading: Reading, as_json: bool = False) -> None:
    """Show the project's files and verdicts, what is out of date, and the next command."""
    project = _project(call)
    found: dict[str, Any] = {"exports": list(map(str, project.paths("documents")))}
    found |= {"sheets": [], "labels": [], "out_of_date": [], "advice": "", "next": "setsc status"}
    hide_notices()
    try:
        for sheet in project.sheets:
            sizes = {"rows": len(sheet.answers), "answered": sheet.answered}
            found["sheets"].append({"file": sheet.file.name} | sizes)
        profile = project.profile
        for label in project.labels_for(profile.recipe) if profile else project.labels:
            trust = project.trust.get(label.name)
            rated: dict[str, Any] = {"verdict": trust.verdict if trust else "unknown"}
            rated["support"] = trust.support if trust else 0
            found["labels"].append({"name": label.name} | rated)
        found["out_of_date"] = list(filter(None, [project.why_calibrate, project.why_classify]))
        found["advice"] = "" if project.why_calibrate else project.need.why
        found["next"] = " ".join(["setsc", *project.next_command])
    except SetscError as error:  # It is the one thing to mend, and the rest is still worth showing.
        found["out_of_date"] = [str(error)]
    if as_json:
        print(to_json(found))
        return
    say(f"Exports: {', '.join(found['exports'])}", console=out)
    for key in ("sheets", "labels"):
        if found[key]:
            out.print()
            rows = [list(map(str, row.values())) for row in found[key]]
            table([name.capitalize() for name in found[key][0]], rows)
    out.print()
    for line in filter(None, [*found["out_of_date"], found["advice"], f"Next: {found['next']}"]):
        say(line, console=out)
