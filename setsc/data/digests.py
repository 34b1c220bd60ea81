"""Short hashes by which a text is known again, in another file or in a profile."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence, Set

import numpy as np

from setsc.data.read.documents import Corpus
from setsc.data.table import Document

COMPARED_CHARACTERS = 30_000  # A sheet's cell holds little more.


def text_digest(text: str) -> str:
    return digest(" ".join(text.split())).hex()[:12]


def sheet_key(document: Document) -> str:
    """Equal for a document in the corpus and its row in a sheet, whose ids may be row numbers."""
    return text_digest(document.text[:COMPARED_CHARACTERS])


def is_among(document: Document, digests: Set[str]) -> bool:
    """Whether it is among those texts, whole or as far as a sheet holds it."""
    is_long = len(document.text) > COMPARED_CHARACTERS
    return sheet_key(document) in digests or (is_long and text_digest(document.text) in digests)


def row_keys(sheets: Sequence[Corpus]) -> dict[str, str]:
    """By a row's place, a key that is equal for its copies in the other sheets.

    Rows with one text are told apart by their ids or, where a sheet has none, by their order.
    """
    have_ids = all(sheet.id_columns for sheet in sheets)
    keys = {}
    for sheet in sheets:
        seen: Counter[str] = Counter()
        for document in sheet:
            own_id = document.id.lstrip("0") if have_ids else ""  # A spreadsheet makes 7 of 007.
            alike = f"{sheet_key(document)} {own_id}"
            seen[alike] += 1
            keys[document.place] = text_digest(f"{alike} {seen[alike]}")
    return keys


def digest(*parts: str) -> bytes:
    state = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = part.encode(errors="replace")
        state.update(len(data).to_bytes(8, "little") + data)
    return state.digest()


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def first_of_each(items: Iterable[object]) -> np.ndarray:
    """For each item, the place where it first occurs."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(item, place) for place, item in enumerate(items)], int)
