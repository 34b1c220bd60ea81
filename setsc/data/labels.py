"""A label, the one rule for matching its name, and the rules that every label list obeys."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from numbers import Integral

from setsc.messages import SetscError, UsageError, encodable, suggestion

MAX_LABELS = 10_000
NO_LABEL = ("none", "(none)", "-")  # what a sheet may say where no label applies
CATCH_ALL = re.compile(r"others?|none( of the above)?|misc(ellaneous)?\.?|n/a|no label", re.I)
_NEGATION = re.compile(r"\b(do(es)?|did) ?(not|n['’]t)\b|n['’]t\b|\b(not?|non|never|without)\b")


@dataclass(frozen=True)
class Label:
    name: str  # what outputs show
    description: str  # what the model reads
    parent: str | None = None  # a label that applies whenever this one does
    one_of: str | None = None  # a group, of which each document gets exactly one
    at_most_one_of: str | None = None
    was: tuple[str, ...] = ()  # former names and codes, which gold may use

    @property
    def group(self) -> str | None:
        return self.one_of or self.at_most_one_of


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed, trimmed, and valid Unicode."""
    return unicodedata.normalize("NFC", encodable(text)).replace("\xa0", " ").strip()


def fold(name: str) -> str:
    """A name without its case, spacing and invisible characters."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", " ", tidy(name)).strip().casefold()


def name_key(name: str) -> str:
    """Equal for the spellings of one label's name, such as `Not sure.` and `not_sure`."""
    return fold(unicodedata.normalize("NFKC", name)).removesuffix(".") or name


class LabelNames:
    """Finds a label's place in its list. An exact name wins over one with the same key."""

    def __init__(self, labels: Sequence[Label]) -> None:
        spellings = enumerate((label.name, *label.was) for label in labels)
        self.exact = {name: place for place, names in spellings for name in names}
        places_by_key = defaultdict(set)
        for name, place in self.exact.items():
            places_by_key[name_key(name)].add(place)
        self._by_key = {key: min(both) for key, both in places_by_key.items() if len(both) == 1}

    def find(self, name: str) -> int | None:
        return self.exact.get(tidy(name), self._by_key.get(name_key(name)))

    def knows(self, name: str) -> bool:
        return self.find(name) is not None

    @property
    def no_label(self) -> str:
        """The word for it in a sheet, which must not be a label's name."""
        for word in NO_LABEL:
            if not self.knows(word):
                return word
        raise UsageError("The labels leave no word for a row with no label. Rename 'none'.")


def is_otherwise(name: str, otherwise: str | None) -> bool:
    """Whether this is the name for a document that gets no label."""
    return otherwise is not None and name_key(name) == name_key(otherwise)


def catch_all(labels: Sequence[Label]) -> str | None:
    """A name such as "other", which no model can score, and so stands for `--otherwise`."""
    parents = {label.parent for label in labels}
    free = (each.name for each in labels if not (each.group or each.parent or each.name in parents))
    return next(filter(CATCH_ALL.fullmatch, free), None) if len(labels) > 1 else None


def opposites(labels: Sequence[Label]) -> tuple[str, str] | None:
    """Two labels that differ only by a negation."""
    by_rest: dict[str, tuple[bool, str]] = {}
    for label in labels:
        rest, negations = _NEGATION.subn("", fold(label.description))
        first = by_rest.setdefault(" ".join(rest.split()), (bool(negations), label.name))
        if first[0] != bool(negations):
            return first[1], label.name
    return None


def without_otherwise(labels: Sequence[Label], otherwise: str | None) -> tuple[Label, ...]:
    """A list may include the name for no label, which is never scored."""
    named = [label for label in labels if is_otherwise(label.name, otherwise)]
    if len(named) == len(labels):
        raise UsageError("Give a label besides the one for --otherwise.")
    parents = {label.parent for label in labels}
    if any(label.one_of or label.name in parents for label in named):
        raise UsageError(
            f"--otherwise {otherwise!r} is never scored, so it can be no parent or member of a "
            "one_of group. Take it out, and make the group at_most_one_of."
        )
    return tuple(label for label in labels if label not in named)


def places_of(
    labels: Sequence[Label], given: Sequence[str], flag: str = "--new-label"
) -> list[int]:
    """Where the labels that a flag names stand in the list."""
    names = LabelNames(labels)
    for name in filterfalse(names.knows, given):
        near = suggestion(name, names.exact)
        fault = f"{flag} {name!r} is not one of the labels.{near}"
        raise UsageError(f"{fault} To add a label, put it in the list, and run `setsc calibrate`.")
    return [place for place in map(names.find, given) if place is not None]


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


def make_labels(entries: Iterable[tuple[str, object]]) -> tuple[Label, ...]:
    """Check (place, entry) pairs. An entry is a name, or a mapping with a label's fields."""
    by_name: dict[str, Label] = {}
    places: dict[str, str] = {}
    for place, entry in entries:
        label = _label(place, entry if isinstance(entry, Mapping) else {"name": entry})
        if first := by_name.get(label.name):
            fault = f"{place}: the label {label.name!r} is repeated"
            if label.parent in (None, first.parent):
                raise SetscError(f"{fault}. Keep one of the two.")
            remedy = f"Give the two different names, such as '{label.parent} {label.name}'."
            raise SetscError(f"{fault} under another parent. {remedy}")
        if len(by_name) == MAX_LABELS:
            raise SetscError(f"{place}: more than {MAX_LABELS:,} labels. Split the list.")
        by_name[label.name] = label
        places[label.name] = place
    labels = list(by_name.values())
    _check_former_names(labels, places)
    labels = _with_groups_matched(_with_parents_matched(labels, places), places)
    by_name = {label.name: label for label in labels}
    for name in by_name:
        _check_lineage(name, by_name, places[name])
    for group, (first_member, *others) in groups_of(labels).items():
        if labels[first_member].one_of and not others:
            raise SetscError(
                f"{places[labels[first_member].name]}: the group {group!r} has only this label, "
                "which every document would get. Check its spelling, or add the others."
            )
    return tuple(labels)


def _label(place: str, given: Mapping[object, object]) -> Label:
    fields = {str(key).strip().lower(): value for key, value in given.items()}
    typed_name = fields.get("name")
    if isinstance(typed_name, bool) or not isinstance(typed_name, str | Integral):
        raise SetscError(f'{place}: write a label as text, or as {{"name", "description"}}.')
    name = tidy(str(typed_name))
    if not name:
        raise SetscError(f"{place}: the label has no name. Name it or remove it.")

    def text(key: str) -> str:
        value = fields.get(key) or ""
        if key == "was" and isinstance(value, list | tuple):
            value = ";".join(map(str, value))
        may_be_a_number = key != "description" and type(value) is int
        if not isinstance(value, str) and not may_be_a_number:
            raise SetscError(f"{place}: the {key} must be text.")
        return tidy(str(value))

    other_names = text("was").split(";")
    if fields.get("code") is not None:
        other_names.append(str(fields["code"]))
    return Label(
        name=name,
        description=text("description") or name,
        parent=text("parent") or None,
        one_of=text("one_of") or None,
        at_most_one_of=text("at_most_one_of") or None,
        was=tuple(tidy(other) for other in other_names if tidy(other)),
    )


def _check_former_names(labels: Sequence[Label], places: Mapping[str, str]) -> None:
    meanings = {label.name: label.name for label in labels}
    for label in labels:
        for former in label.was:
            if meanings.setdefault(former, label.name) != label.name:
                raise SetscError(
                    f"{places[label.name]}: the former name or code {former!r} already stands for "
                    f"{meanings[former]!r}. Remove it from `was` or `code`."
                )


def _with_parents_matched(labels: Sequence[Label], places: Mapping[str, str]) -> list[Label]:
    """With each parent spelt as its own row spells it."""
    names = LabelNames(labels)
    matched = []
    for label in labels:
        if label.parent:
            parent = names.find(label.parent)
            if parent is None:
                raise SetscError(
                    f"{places[label.name]}: the parent {label.parent!r} is not one of the labels."
                    f"{suggestion(label.parent, places)} Add it, or correct it."
                )
            label = replace(label, parent=labels[parent].name)
        matched.append(label)
    return matched


def _with_groups_matched(labels: Sequence[Label], places: Mapping[str, str]) -> list[Label]:
    """With each group spelt as its first member spells it."""
    first_members: dict[str, Label] = {}
    matched = []
    for label in labels:
        first = first_members.setdefault(name_key(label.group or ""), label)
        if bool(first.one_of) != bool(label.one_of) or (label.one_of and label.at_most_one_of):
            raise SetscError(
                f"{places[label.name]}: {label.name!r} or its group is under both one_of and "
                "at_most_one_of. Keep one of the two."
            )
        matched.append(replace(label, one_of=first.one_of, at_most_one_of=first.at_most_one_of))
    return matched


def _check_lineage(name: str, labels: Mapping[str, Label], place: str) -> None:
    seen: dict[str, None] = {}
    member_of: dict[str, str] = {}
    step: str | None = name
    while step:
        if step in seen:
            fault = f"{place}: the parents go round in a cycle ({' → '.join([*seen, step])})."
            raise SetscError(f"{fault} Remove one of them.")
        group = labels[step].group
        if group and member_of.setdefault(group, step) != step:
            raise SetscError(
                f"{place}: {member_of[group]!r} implies {step!r}, but the group {group!r} allows "
                "only one of them. Take one out of the group."
            )
        seen[step] = None
        step = labels[step].parent
