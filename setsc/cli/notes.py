"""What `sample` leaves in the cache's folder, so that `label` can print the same next command.

A note is found by the working folder and the sheet's texts, so a copy of the sheet finds it too.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from setsc.cli.next_steps import NextFit
from setsc.files.read.documents import Document
from setsc.jobs.digests import sheet_key, text_digest
from setsc.storage import recall, remember


@dataclass(frozen=True)
class Note:
    next_fit: NextFit
    label_names: Sequence[str]
    version: int = 1


def leave(note: Note, rows: Iterable[Document]) -> None:
    remember(_name(rows), TypeAdapter(Note).dump_json(note).decode())


def find(rows: Iterable[Document]) -> Note | None:
    with suppress(ValueError):
        return TypeAdapter(Note).validate_json(recall(_name(rows)))
    return None


def _name(rows: Iterable[Document]) -> str:
    key = text_digest(json.dumps([str(Path.cwd()), sorted(set(map(sheet_key, rows)))]))
    return f"next/{key}.json"
