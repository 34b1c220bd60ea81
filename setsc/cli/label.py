"""`setsc label`"""

import secrets
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from setsc.cli import inputs, next_steps, options
from setsc.cli.options import OUTPUT, Labelling, Reading
from setsc.cli.terminal import out, say, show
from setsc.errors import SetscError, UsageError
from setsc.evaluation.labellers import overlap
from setsc.files.gold.finding import GoldOptions
from setsc.files.read.documents import Corpus
from setsc.files.read.label_files import has_guide
from setsc.files.write.atomic import check_output
from setsc.files.write.in_place import EDITABLE
from setsc.files.write.same_format import check_spelling
from setsc.files.write.sheet_store import SheetStore, sole_labeller
from setsc.labels import Label
from setsc.reports.sections import overlap_section
from setsc.settings import Settings
from setsc.wording import counted
from setsc.workflows.label import Session, opinions_of, write_merged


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
    if labelling == Labelling() and has_guide(files[0].parts[0].table):
        labelling = replace(labelling, labels=Path(sheets[0]))
    labels = inputs.labels(labelling, reading, Settings())
    if not labels:
        raise UsageError("Give the labels with -l or with --labels FILE.")
    sheet = files[0]
    opinions = None
    if len(files) > 1:
        output = output or Path("settled.xlsx")
        check_output(output, inputs.files_read(labelling, Settings(), *files))
        opinions = _compared(files, labels, output)
        (sheet,) = inputs.dev_files([str(output)], reading)
    elif output:
        raise UsageError("-o is for settling two people's sheets. One sheet is saved in place.")

    sheet.announce()
    with sole_labeller(sheet.files[0]):
        session = Session(SheetStore(sheet), labels, opinions)
        assert sheet.layout
        check_spelling(sheet.layout, [each.name for each in labels])
        if session.walk:
            _serve(session, port, not no_browser)
    done = len(session.walk) - len(session.empty_places)
    say(f"{done} of {counted(len(session.walk), 'row')} are answered in {sheet.name}.")
    say(f"Next: {next_steps.after_label(session.store.path, reading, labelling)}")


def _compared(
    files: Sequence[Corpus], labels: Sequence[Label], output: Path
) -> dict[str, dict[str, list[str]]]:
    """Show the agreement, and begin the settled sheet unless an earlier run has."""
    if output.suffix.lower() not in EDITABLE:
        raise UsageError(f"{output} must end in .xlsx, .csv or .tsv.")
    answered = inputs.labelled(files, labels, GoldOptions())
    shared = overlap(answered)
    if not shared:
        raise SetscError("No row is labelled in two of these sheets. Label them one at a time.")
    show(overlap_section(shared))
    if not output.exists():
        write_merged(output, files, answered, shared)
    return opinions_of(answered, shared)


def _serve(session: Session, port: int, opens_browser: bool) -> None:
    from setsc.web import listening
    from setsc.web.labelling import labelling_app

    listener = listening.bound(listening.LOOPBACK, port)
    secret = secrets.token_urlsafe(16)
    address = f"{listening.address_of(listener)}/{secret}/"

    def announce() -> None:
        say(address, console=out)
        say(f"Each answer is saved to {session.store.path} at once. Press Ctrl-C here to stop.")
        if opens_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    listening.run(labelling_app(session, secret, listener.getsockname()[1]), listener, announce)
