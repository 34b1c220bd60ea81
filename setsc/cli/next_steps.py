"""The command to run next, with the flags that this run's files need."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from setsc.cli.options import Labelling, Reading, Unlabelled
from setsc.files.documents import Corpus


def after_sample(
    sources: Sequence[str], reading: Reading, labelling: Labelling, sheets: Sequence[str | Path]
) -> str:
    words = [*sheets, *(_labels(labelling) or ["--labels", "FILE"]), *_how_to_read(reading)]
    if len(sources) == 1 and sources[0] != "-":
        words += ["--corpus", sources[0], *_each("--corpus-split", [reading.split])]
        words += ["--within", "30m"]
    else:
        words.append("--few-shot")
    return _line("calibrate", *words, "-o", "profile.json")


def after_calibrate(
    dev: Sequence[Corpus],
    reading: Reading,
    labelling: Labelling,
    unlabelled: Unlabelled,
    profile: Path,
) -> tuple[str, str]:
    """The commands for a second round, and for labelling the corpus."""
    words = [unlabelled.corpus or "FILE", *_each("--sheet", [unlabelled.corpus_split])]
    words += _how_to_read(reading) if unlabelled.corpus else []
    if "--text-column" not in words and not dev[0].has_named_text:
        words += _each("--text-column", dev[0].text_columns)
    words += ["--profile", str(profile)]
    sheets = [each.name for each in dev if each.is_sheet]
    is_workbook = (unlabelled.corpus or "").lower().endswith(".xlsx")
    ending = ["-o", "labelled.xlsx", *(["--keep-format"] if is_workbook else [])]
    ending += ["--report", "report"]
    return (
        _line("sample", *words, *_labels(labelling), *_each("--skip", sheets), "-o", "more.xlsx"),
        _line("classify", *words, *_each("--corrections", sheets), *ending),
    )


def _labels(labelling: Labelling) -> list[str]:
    return _each("--labels", [labelling.labels]) + _each("-l", labelling.label or ())


def _how_to_read(reading: Reading) -> list[str]:
    words = _each("--text-column", reading.text_column or ()) + (
        ["--lines"] if reading.lines else []
    )
    return (
        words
        + _each("--id-column", [reading.id_column])
        + _each("--header-row", [reading.header_row])
        + _each("--encoding", [reading.encoding])
    )


def _each(flag: str, values: Iterable[object]) -> list[str]:
    return [word for value in values if value is not None for word in (flag, str(value))]


def _line(*words: object) -> str:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["setsc", *map(str, words)])
