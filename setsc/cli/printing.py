"""Predictions on standard output: as asked, or else a table for a terminal and JSON Lines."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.table import Table
from rich.text import Text

from setsc.cli.command import silence_output
from setsc.cli.terminal import out
from setsc.files.read.documents import Document, Survey
from setsc.files.write.outputs import Extras, Write, as_objects, prediction_stream
from setsc.files.write.predictions import FIELDS, Predictions
from setsc.files.write.writers import JsonWriter
from setsc.jobs.progress import Progress
from setsc.visible import visible


@contextmanager
def printed(
    kind: str | None,
    survey: Survey,
    names: Sequence[str],
    extras: Extras,
    progress: Progress,
    must_finish: bool,
) -> Iterator[Write]:
    """A job that `must_finish`, for its summary's sake, outlasts a reader such as `head`."""
    if kind and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # CSV brings its own line endings.
    stream = _Visible() if sys.stdout.isatty() else sys.stdout
    with (
        prediction_stream(stream, kind, survey, names, extras)
        if kind
        else nullcontext(_Printer(extras, progress))
    ) as write:

        def at_once(documents: Sequence[Document], predictions: Predictions) -> None:
            try:
                write(documents, predictions)
                sys.stdout.flush()
            except BrokenPipeError:
                if not must_finish:
                    raise
                silence_output()

        yield at_once


class _Visible(io.StringIO):
    """A terminal would obey the control characters in a text."""

    def write(self, text: str) -> int:
        lines = ("\t".join(map(visible, line.split("\t"))) for line in re.split("\r?\n", text))
        return sys.stdout.write("\n".join(lines))


class _Printer:
    def __init__(self, extras: Extras, progress: Progress) -> None:
        self.extras = extras
        self.progress = progress
        self.id_width = 0

    def __call__(self, documents: Sequence[Document], predictions: Predictions) -> None:
        if sys.stdout.isatty():
            fields = {key: field(predictions) for key, field in FIELDS.items()}
            for row, document in enumerate(documents):
                self._show(document, {key: values[row] for key, values in fields.items()})
        else:
            JsonWriter(sys.stdout).write_objects(as_objects(documents, predictions, self.extras))

    def _show(self, document: Document, fields: dict[str, Any]) -> None:
        """Fixed widths, so that rows can be printed as they arrive."""
        self.progress.hide()
        if not self.id_width:
            self.id_width = min(max(len(document.id) + 2, 4), 20)
            out.print()
            self._row(Text("Id", "bold"), Text("Text", "bold"), Text("Labels", "bold"))
        p = fields["probabilities"]
        likeliest = sorted(p, key=lambda name: -p[name])
        tones = {name: f" ({tone})" for name, tone in fields["tones"].items()}
        given = ", ".join(
            f"{n} {p[n]:.2f}{tones.get(n, '')}" if n in p else n for n in fields["labels"]
        )
        labels = Text(visible(given), "green")
        if document.error:
            labels = Text(visible(document.error), "red")
        elif not given:
            nearest = "".join(f" ({n} {p[n]:.2f})" for n in likeliest[:1])
            labels = Text(visible(f"none{nearest}"), "dim")
        if fields["corrected"]:
            labels.append(" (corrected)", "dim")
        if self.extras.risk and not document.error:
            labels.append(f" (risk {fields['risk']:.2f})", "dim")
        if self.extras.scores:
            raw = ((n, fields["scores"][n]) for n in likeliest)
            labels.append(
                "\n" + visible(", ".join(f"{n} {s:+.2f}" for n, s in raw if s is not None)), "dim"
            )
        self._row(Text(visible(document.id)), Text(visible(document.text[:400])), labels)

    def _row(self, name: Text, text: Text, labels: Text) -> None:
        row = Table.grid(padding=(0, 2), expand=True)
        row.add_column(width=self.id_width, overflow="fold")
        row.add_column(ratio=3, no_wrap=True, overflow="ellipsis")
        row.add_column(ratio=2, overflow="fold")
        row.add_row(name, text, labels)
        out.print(row)
