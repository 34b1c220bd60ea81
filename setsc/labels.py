"""A label, and the rules that every label list obeys."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from setsc.errors import SetscError, suggestion

MAX_LABELS = 10_000


@dataclass(frozen=True)
class Label:
    name: str  # what outputs show
    description: str  # what the model reads
    parent: str | None = None  # a label that applies whenever this one does
    one_of: str | None = None  # a group, of which each document gets exactly one
    at_most_one_of: str | None = None
    was: tuple[str, ...] = ()  # former names, which gold may still use

    @property
    def group(self) -> str | None:
        return self.one_of or self.at_most_one_of


def make_labels(entries: Iterable[tuple[str, object]]) -> tuple[Label, ...]:
    """Check (place, entry) pairs. An entry is a name, or a mapping with a label's fields."""
    labels: dict[str, Label] = {}
    places: dict[str, str] = {}
    for place, entry in entries:
        label = _label(place, entry if isinstance(entry, Mapping) else {"name": entry})
        if label.name in labels:
            raise SetscError(f"{place}: the label {label.name!r} is repeated. Keep one of the two.")
        if len(labels) == MAX_LABELS:
            raise SetscError(f"{place}: more than {MAX_LABELS:,} labels. Split the list.")
        labels[label.name], places[label.name] = label, place
    # A parent or group typed a little differently is still the same one.
    names = {_roughly(name): name for name in labels}
    groups: dict[str, Label] = {}
    meanings = {name: name for name in labels}
    for name, label in labels.items():
        if label.parent and label.parent not in labels:
            if _roughly(label.parent) not in names:
                raise SetscError(
                    f"{places[name]}: the parent {label.parent!r} is not one of the labels."
                    f"{suggestion(label.parent, labels)} Add it, or correct it."
                )
            label = replace(label, parent=names[_roughly(label.parent)])
        first = groups.setdefault(_roughly(label.group or ""), label)
        if bool(first.one_of) != bool(label.one_of) or (label.one_of and label.at_most_one_of):
            raise SetscError(
                f"{places[name]}: {name!r} or its group is under both one_of and at_most_one_of. "
                "Keep one of the two."
            )
        labels[name] = replace(label, one_of=first.one_of, at_most_one_of=first.at_most_one_of)
        for former in label.was:
            if meanings.setdefault(former, name) != name:
                raise SetscError(
                    f"{places[name]}: the former name {former!r} already stands for "
                    f"{meanings[former]!r}. Remove it from `was`."
                )
    for name in labels:
        _check_lineage(name, labels, places[name])
    found = tuple(labels.values())
    for group, (column, *others) in groups_of(found).items():
        if not others and found[column].one_of:
            raise SetscError(
                f"{places[found[column].name]}: the group {group!r} has only this label, which "
                "every document would get. Check its spelling, or add the others."
            )
    return found


def _roughly(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".") or name


def _label(place: str, given: Mapping[object, object]) -> Label:
    fields = {str(key).strip().lower(): value for key, value in given.items()}
    if isinstance(name := fields.get("name"), bool) or not isinstance(name, str | Integral):
        raise SetscError(f'{place}: write a label as text, or as {{"name", "description"}}.')
    if not (name := tidy(str(name))):
        raise SetscError(f"{place}: the label has no name. Name it or remove it.")

    def text(key: str) -> str:
        value = fields.get(key) or ""
        if key == "was" and isinstance(value, list | tuple):
            value = ";".join(map(str, value))
        if not isinstance(value, str) and (key == "description" or type(value) is not int):
            raise SetscError(f"{place}: the {key} must be text.")
        return tidy(str(value))

    links = (text(key) or None for key in ("parent", "one_of", "at_most_one_of"))
    was = tuple(filter(None, map(tidy, text("was").split(";"))))
    return replace(Label(name, text("description") or name, *links), was=was)  # type: ignore[arg-type]


def _check_lineage(name: str, labels: Mapping[str, Label], place: str) -> None:
    seen, groups = dict[str, None](), dict[str, str]()
    step: str | None = name
    while step:
        if step in seen:
            raise SetscError(
                f"{place}: the parents go round in a cycle ({' → '.join([*seen, step])}). "
                "Remove one of them."
            )
        if (group := labels[step].group) and groups.setdefault(group, step) != step:
            raise SetscError(
                f"{place}: {groups[group]!r} implies {step!r}, but the group {group!r} allows only "
                "one of them. Take one out of the group."
            )
        seen[step], step = None, labels[step].parent


def lineages(labels: Sequence[Label]) -> list[list[int]]:
    """For each label, its own column and then those of the labels that it implies."""
    columns = {label.name: column for column, label in enumerate(labels)}
    found = [[column] for column in range(len(labels))]
    for line in found:
        while parent := labels[line[-1]].parent:
            line.append(columns[parent])
    return found


def groups_of(labels: Sequence[Label]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for column, label in enumerate(labels):
        if label.group:
            groups.setdefault(label.group, []).append(column)
    return groups


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed, trimmed, and valid Unicode."""
    valid = text.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", valid).replace("\xa0", " ").strip()
