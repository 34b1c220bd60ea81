"""`setsc label`"""

import secrets
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, notes, options
from setsc.cli.flags import flags_of
from setsc.cli.options import OUTPUT, Labelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.errors import SetscError, UsageError
from setsc.evaluation.labellers import overlap
from setsc.files.edit.store import EDITABLE, SheetStore, layout_to_edit, sole_labeller
from setsc.files.gold.finding import GoldOptions
from setsc.files.read.documents import Corpus
from setsc.files.read.label_files import listed_in
from setsc.files.write.atomic import check_writable
from setsc.files.write.guard import current_guard
from setsc.files.write.same_format import check_spelling
from setsc.jobs.digests import row_keys
from setsc.labels import Label, LabelNames, make_labels
from setsc.reports.sections import overlap_section
from setsc.settings import Settings
from setsc.wording import counted
from setsc.workflows.answering import Quiz
from setsc.workflows.label import Session, keep_new_labels
from setsc.workflows.settling import Settling

_NO_NOTE = "run the `calibrate` command that was printed when the sheet was drawn, with {}."


def label(
    *,
    sheets: Annotated[
        list[str],
        typer.Argument(metavar="SHEETS", help="A sheet from `setsc sample`, or two people's."),
    ],
    reading: Reading,
    labelling: Labelling,
    output: Annotated[
        Path | None, options.output_option("For two sheets: the settled one (settled.xlsx).")
    ] = None,
    port: Annotated[int, options.port_option("Any that is free, by default.")] = 0,
    no_browser: Annotated[bool, OUTPUT("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Label a sheet in your browser, or settle the rows on which two people differ."""
    files = inputs.dev_files(list(dict.fromkeys(sheets)), reading)
    if any(file.has_questions for file in files):
        if len(files) > 1 or output:
            raise UsageError("A sheet of questions is answered alone, and saved in place.")
        _answer(files[0], inputs.labels(labelling, reading, Settings()), port, not no_browser)
        return
    labels = _labels(files, labelling, reading)
    if len(files) > 1:
        output = output or Path("settled.xlsx")
        read = inputs.files_read(labelling, Settings(), *files)
        check_writable(output, read)
        current_guard().inputs.update(filter(None, read))
    elif output:
        raise UsageError("-o is for settling two people's sheets. One sheet is saved in place.")

    with sole_labeller(output or Path(sheets[0])):
        if output:
            session = _settling(files, labels, output, reading)
        else:
            session = _labelling(files[0], labels)
        if session.walk:
            _serve(session, port, not no_browser)
    path = session.store.path
    done = len(session.walk) - len(session.open_places)
    if session.walk:
        say(f"{path} has answers for {done} of {counted(len(session.walk), 'row')}.")
    else:
        say(f"There is nothing to settle. {path} has every labelled row.")
    say(f"Next: {_next_step(files, path, labelling, labels)}")


def _answer(sheet: Corpus, labels: Sequence[Label] | None, port: int, opens_browser: bool) -> None:
    path = Path(sheet.name)
    with sole_labeller(path):
        quiz = Quiz(SheetStore(sheet), labels or ())
        _serve(quiz, port, opens_browser)
    done = len(quiz.walk) - len(quiz.open_places)
    say(f"{path} has answers for {done} of {counted(len(quiz.walk), 'question')}.")
    note = notes.find(quiz.store.documents)
    say(f"Next: {note.next_fit.line(path) if note else _NO_NOTE.format(path)}")


def _next_step(
    files: Sequence[Corpus], saved: Path, labelling: Labelling, labels: Sequence[Label]
) -> str:
    """Only `sample` knows the whole command, with its corpus, its model and the earlier sheets."""
    note = notes.find(Corpus([files[0].name], files[0].options))
    if not note:
        return _NO_NOTE.format(saved)
    later = note.next_fit
    if not labelling.labels and listed_in(files[0]):
        if set(note.label_names) != {each.name for each in labels}:
            workbook = saved if saved.suffix.lower() == ".xlsx" else files[0].name
            later = later.with_labels(flags_of(labels=workbook))
    else:
        later = later.with_labels(flags_of(labelling))
    return later.line(saved)


def _labels(files: Sequence[Corpus], labelling: Labelling, reading: Reading) -> Sequence[Label]:
    """`--labels` takes the place of the workbooks' own lists, and -l adds to them."""
    lists = [] if labelling.labels else list(map(listed_in, files))
    found: list[Label] = []
    for more in [*lists, inputs.labels(labelling, reading, Settings())]:
        known = LabelNames(found)
        found += [each for each in more or () if not found or not known.knows(each.name)]
    if not found:
        raise UsageError("Give the labels with -l or with --labels FILE.")
    return make_labels((files[0].name, vars(each)) for each in found)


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
    answered = inputs.labelled(files, labels, GoldOptions())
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
    from setsc.web.answering import answering_routes
    from setsc.web.labelling import labelling_routes
    from setsc.web.local_page import page_app

    listener = listening.bound(listening.LOOPBACK, port)
    secret = secrets.token_urlsafe(16)
    address = f"{listening.address_of(listener)}/{secret}/"

    def announce() -> None:
        say(address, console=out)
        say(f"Each answer is saved to {session.store.path} at once. Press Ctrl-C here to stop.")
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    if isinstance(session, Quiz):
        app = page_app("questions.html", answering_routes(session), secret)
    else:
        app = page_app("index.html", labelling_routes(session), secret)
    listening.run(app, listener, announce)
