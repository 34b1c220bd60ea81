"""`setsc label`"""

import secrets
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs
from setsc.cli.command import Invocation
from setsc.cli.inputs import Labelling, Reading, say_next
from setsc.cli.sample import draw_next
from setsc.cli.terminal import out, say, show
from setsc.data.digests import row_keys
from setsc.data.gold.finding import GoldOptions
from setsc.data.gold.reading import load_dataset
from setsc.data.labels import Label, LabelNames, make_labels
from setsc.data.read.documents import Corpus
from setsc.data.read.label_files import listed_in
from setsc.data.sheets.labelling import Quiz, Session, keep_new_labels
from setsc.data.sheets.settling import Settling, overlap
from setsc.data.sheets.store import EDITABLE, SheetStore, layout_to_edit, sole_labeller
from setsc.data.write.guard import check_writable, current_guard
from setsc.data.write.outputs import check_spelling
from setsc.messages import SetscError, UsageError, counted
from setsc.project import Project
from setsc.report.sections import overlap_section
from setsc.settings import Settings


def label(
    *,
    call: Invocation,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SHEETS",
            help="A sheet from `setsc sample`, or two people's.",
            show_default=False,
        ),
    ] = None,
    reading: Reading,
    labelling: Labelling,
    output: Path | None = None,
    port: int = 0,
    no_browser: bool = False,
    settings: Annotated[Settings, ("endpoint", "device", "dtype", "no_cache", "seed")],
) -> None:
    """Label a sheet in your browser, or settle the rows on which two people differ."""
    given = inputs.labels(labelling, reading, Settings())
    if project := call.project:
        if not project.unfinished:
            draw_next(project, settings)
            project = Project(project.path, reading)
        files = [project.unfinished[0].file]
        given = given or project.labels
    elif sources:
        files = inputs.dev_files(list(dict.fromkeys(sources)), reading)
    else:
        raise UsageError("Name a sheet, or start a project with: setsc init FILE")

    has_questions = any(file.has_questions for file in files)
    if has_questions and (len(files) > 1 or output):
        raise UsageError("A sheet of questions is answered alone, and saved in place.")
    if len(files) > 1:
        output = output or Path("settled.xlsx")
        read = inputs.files_read(labelling, Settings(), *files)
        check_writable(output, read)
        current_guard().inputs.update(filter(None, read))
    elif output:
        raise UsageError("-o is for settling two people's sheets. One sheet is saved in place.")

    session: Session | Quiz
    with sole_labeller(output or Path(files[0].name)):
        if has_questions:
            session = Quiz(SheetStore(files[0]), given or ())
        else:
            labels = _labels([] if labelling.labels or project else files, given)
            if output:
                session = _settling(files, labels, output, reading)
            else:
                session = _labelling(files[0], labels)
        if session.walk:
            _serve(session, port, not no_browser)

    path = session.store.path
    done = len(session.walk) - len(session.open_places)
    asked = counted(len(session.walk), "question" if has_questions else "row")
    if session.walk:
        say(f"{path} has answers for {done} of {asked}.")
    else:
        say(f"There is nothing to settle. {path} has every labelled row.")
    if project:
        say_next(project)
    else:
        say(f"Next: give {path} to `setsc calibrate`, with the labels and any earlier sheets.")


def _labels(files: Sequence[Corpus], given: Sequence[Label] | None) -> Sequence[Label]:
    """The workbooks' own lists, and then those that are given."""
    found: list[Label] = []
    for more in [*map(listed_in, files), given]:
        known = LabelNames(found)
        found += [each for each in more or () if not found or not known.knows(each.name)]
    if not found:
        raise UsageError("Give the labels with -l or with --labels FILE.")
    return make_labels((files[0].name if files else "-l", vars(each)) for each in found)


def _labelling(sheet: Corpus, labels: Sequence[Label]) -> Session:
    sheet.announce()
    check_spelling(layout_to_edit(sheet), [each.name for each in labels])
    session = Session(SheetStore(sheet), labels)  # A sheet that is refused must stay as it is.
    session.renew_open_rows()
    sheet = session.store.sheet
    if keep_new_labels(sheet, labels):
        return Session(SheetStore(Corpus([sheet.name], sheet.options)), labels)
    return session


def _settling(
    files: Sequence[Corpus], labels: Sequence[Label], output: Path, reading: Reading
) -> Session:
    """Show the agreement, and bring the settled sheet up to date."""
    if output.suffix.lower() not in EDITABLE:
        raise UsageError(f"{output} must end in .xlsx, .csv or .tsv.")
    answered, _ = load_dataset(files, labels, GoldOptions())
    keys = row_keys(files)
    shared = overlap(answered, keys)
    if not shared:
        raise SetscError("No row is labelled in two of these sheets. Label them one at a time.")

    def settled() -> Corpus:
        return inputs.beside(str(output), reading, files[0])

    settling = Settling(files, answered, keys)
    settling.write(output, settled() if output.exists() else None)
    session = Session(SheetStore(settled()), labels, settling.disputes(settled(), shared))
    show(overlap_section(shared, len(session.open_places)))
    return session


def _serve(session: Session | Quiz, port: int, opens_browser: bool) -> None:
    from setsc.web import listening
    from setsc.web.label_page import page_app

    listener = listening.bound(listening.LOOPBACK, port)
    secret = secrets.token_urlsafe(16)
    address = f"{listening.address_of(listener)}/{secret}/"

    def announce() -> None:
        say(address, console=out)
        say(f"Each answer is saved to {session.store.path} at once. Press Ctrl-C here to stop.")
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    listening.run(page_app(session, secret), listener, announce)
