"""A label, and the rules that every label list obeys."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from setsc.errors import SetscError

MAX_LABELS = 10_000


@dataclass(frozen=True)
class Label:
    name: str  # what outputs show
    description: str  # what the model reads


def make_labels(entries: Iterable[tuple[str, object]]) -> tuple[Label, ...]:
    """Check (place, entry) pairs. An entry is a name, or a mapping with name and description."""
    labels: dict[str, Label] = {}
    for place, entry in entries:
        fields = entry if isinstance(entry, Mapping) else {"name": entry}
        fields = {str(key).strip().lower(): value for key, value in fields.items()}
        name, description = fields.get("name"), fields.get("description") or ""
        if type(name) not in (str, int) and not isinstance(name, str):
            raise SetscError(f'{place}: write a label as text, or as {{"name", "description"}}.')
        if not isinstance(description, str):
            raise SetscError(f"{place}: the description must be text.")
        name, description = tidy(str(name)), tidy(description)
        if not name:
            raise SetscError(f"{place}: the label has no name. Name it or remove it.")
        if name in labels:
            raise SetscError(f"{place}: the label {name!r} is repeated. Keep one of the two.")
        if len(labels) == MAX_LABELS:
            raise SetscError(f"{place}: more than {MAX_LABELS:,} labels. Split the list.")
        labels[name] = Label(name, description or name)
    return tuple(labels.values())


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed, trimmed, and valid Unicode."""
    valid = text.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", valid).replace("\xa0", " ").strip()
