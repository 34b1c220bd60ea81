"""What one cell of gold says, however a person, a library or a labelling tool wrote it."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from setsc.data.cells import as_text, is_empty
from setsc.data.labels import NO_LABEL, Label, LabelNames, name_key, tidy
from setsc.data.read.documents import Corpus
from setsc.data.table import Document
from setsc.messages import Faults, UsageError, log

FLAGS: dict[str, bool | None] = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("checked", "selected", "✓", "✔"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", ""), False),
    **dict.fromkeys(("unchecked", "not selected"), False),
    **dict.fromkeys(("?", "na")),
}
_LONGEST_LIST = 300  # characters, of a cell that is tried for names
_SEPARATORS = "[;|\n,#]"
# Python's, NumPy's, R's and Postgres's ways of printing a collection.
_PRINTED = re.compile(
    r"(?:array|frozenset|set|list|c|tensor)?(?:\(\[|\(\{|[\[({])(.*?)"
    r"(?:[\]}](?:, *dtype=.*)?\)|[\])}])",
    re.S,
)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# The keys under which labelling tools nest their answers.
_NESTS = ("choices", "taxonomy", "labels", "label", "value", "result")
_NOT_LABELS = ("textarea", "rating", "number", "datetime", "relation")  # Label Studio's questions
_FROM_ONE = (
    "If the numbers count from 1, or are codes, make --labels a table with the columns code and "
    "name."
)


def parsed(value: Any) -> Any:
    """A printed collection as a list or dict. Anything else stays as it is."""
    if isinstance(value, list) and value and all(map(_is_scored_label, value)):
        return {each["label"]: each["value"] for each in value}
    if not isinstance(value, str):
        return value
    if (text := value.strip()) == "character(0)":
        return []
    if not (inside := _PRINTED.fullmatch(text)) or text.lower() in NO_LABEL:
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, RecursionError, TypeError, MemoryError):
        if isinstance(found := ast.literal_eval(text), dict) or "{" in inside[1]:
            return found
    body = re.sub(r"np\.\w+\((.*?)\)", r"\1", inside[1])
    if not _QUOTED.sub("", body).strip(", \n"):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in _QUOTED.findall(body)]
    words = body.replace(",", " ").split()
    if all(re.fullmatch(r"\d+\.?0*|True|False", word) for word in words):
        return [word == "True" if word.isalpha() else int(float(word)) for word in words]
    return body  # Bare names, which are split as typed ones are.


def _is_scored_label(item: Any) -> bool:
    """spaCy's other form, in which a label is listed even where its value is 0."""
    is_pair = isinstance(item, dict) and item.keys() == {"label", "value"}
    return is_pair and isinstance(item["label"], str) and item["value"] in (0, 1)


def numbers(value: Any) -> list[int] | None:
    """The whole numbers that a cell holds, if it holds nothing else."""
    items = value if isinstance(value, list) else [] if is_empty(value) else [value]
    if isinstance(value, str):
        items = [item for item in re.split(r"[;|,\s]+", value) if item]
    texts = [as_text(int(item) if isinstance(item, bool) else item) for item in items]
    whole = all(re.fullmatch(r"\d{1,9}(\.0*)?", text) for text in texts)
    return [int(float(text)) for text in texts] if whole else None


def is_score_table(value: Any) -> bool:
    """spaCy's form: a number for each label."""
    kinds = int | float | Decimal
    return isinstance(value, dict) and all(isinstance(each, kinds) for each in value.values())


def answers(value: Any) -> list[list[str]]:
    """For each person who answered, the names that they chose."""
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) not in _NESTS:
        return answers(next(iter(value.values())))  # Under the question's name.
    people = value if isinstance(value, list) else [value]
    if people and all(isinstance(p, dict) and p.keys() & {"result", "user_id"} for p in people):
        kept = (p for p in people if not p.get("was_cancelled") and p.get("status") != "discarded")
        return list(map(_names_within, kept))
    return [_names_within(value)]


def _names_within(value: Any) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in _names_within(item)]
    if isinstance(value, dict):
        nested = next((value[key] for key in _NESTS if key in value), None)
        if value.get("type") in _NOT_LABELS:
            return []
        # Anything else is shown as it stands, in the error about unknown labels.
        return [as_text(value)] if nested is None else _names_within(nested)
    return [] if is_empty(value) else [tidy(as_text(value))]


def names_in(values: Iterable[Any]) -> list[str]:
    """The label set of a column, for when no list is given."""
    names = list[str]()
    texts = list[str]()
    for value in values:
        if is_score_table(value):
            names += map(tidy, value)
        elif isinstance(value, list | dict):
            names += [name for chosen in answers(value) for name in chosen]
        elif (text := as_text(value)).strip() not in ("NA", "?"):
            texts.append(text)
    signs = (";", r"\|", "\n", ",", r"(?<=\w)#(?=\w)")
    separator = next((s for s in signs if any(re.search(s, text) for text in texts)), ";")
    typed = (tidy(piece) for text in texts for piece in re.split(separator, text))
    names += [name for name in typed if name and name.lower() not in NO_LABEL]
    # Spellings that differ only in case or punctuation are one label, under the commonest.
    counts = Counter(names)
    rising = sorted(counts, key=lambda name: (counts[name], -len(name), name.isascii(), name))
    return sorted({name_key(name): name for name in rising}.values())


def split(text: str, names: LabelNames) -> list[str]:
    """The names in a typed cell. A name may hold a separator, so the longest known run wins."""
    if names.knows(text):
        return [text]
    if text.strip().lower() in NO_LABEL:
        return []
    pieces = re.split(f"({_SEPARATORS})", text)  # The separators stay, in every other place.
    found = []
    start = 0
    while start < len(pieces):
        furthest = min(len(pieces), start + _most_pieces(names))
        known = (n for n in range(furthest, start, -2) if names.knows("".join(pieces[start:n])))
        stop = next(known, start + 1)
        name = "".join(pieces[start:stop]).strip()
        if names.knows(name) or not all(map(names.knows, name.split())):
            found.append(name)
        else:
            found += name.split()
        start = stop + 1
    return found


@lru_cache(maxsize=4)
def _most_pieces(names: LabelNames) -> int:
    return max((len(re.split(f"({_SEPARATORS})", name)) for name in names.exact), default=1)


def holds_names(text: str, names: LabelNames) -> bool:
    """Whether a cell holds label names and nothing else."""
    if len(text) > _LONGEST_LIST:
        return False
    found = split(text, names)
    return bool(found) and all(map(names.knows, found))


def with_names(
    values: list[Any],
    column: str,
    corpus: Corpus,
    documents: Sequence[Document],
    labels: Sequence[Label] | None,
) -> list[Any]:
    """A column's values, with label names in place of its numbers if it holds nothing else."""
    rows = [row for row in map(numbers, values) if row is not None]
    seen = {number for row in rows for number in row}
    if len(rows) < len(values) or not seen:
        return values
    sizes = {len(row) for row in rows if row}
    is_multi_hot = seen <= {0, 1} and len(sizes) == 1 and min(sizes) > 1
    stored_names = corpus.tables[0].classes.get(column)
    codes = _codes(labels or ())

    if not stored_names and not is_multi_hot:
        could_be_places = 0 in seen - codes.keys() and max(seen) < len(labels or ())
        if codes and not could_be_places:
            return [[codes.get(number, str(number)) for number in row] for row in rows]
        has_lists = any(isinstance(value, list) for value in values)
        if not labels and max(seen) > 1 and not has_lists:
            return values  # The labels themselves are numbers.

    names = list(stored_names or [label.name for label in labels or ()])
    if not names:
        fault = f"{corpus.name}: {column!r} holds numbers, not label names."
        raise UsageError(f"{fault} Give the names, in the numbers' order, with --labels FILE.")
    if len(names) == 1 and seen <= {0, 1}:
        return [names if any(row) else [] for row in rows]
    if is_multi_hot and sizes == {len(names)}:
        log.info(f"{corpus.name}: {column!r} has a 0 or 1 for each label, in the list's order.")
        return [[name for name, on in zip(names, row, strict=False) if on] for row in rows]

    _check_places(rows, column, documents, len(names))
    if not stored_names and codes:
        raise UsageError(
            f"{corpus.name}: {column!r} holds a 0, which is none of the label list's codes. If it "
            "means no label, write none. If the numbers count from 0, make the codes do so too."
        )
    if not stored_names and 0 not in seen:
        raise UsageError(
            f"{corpus.name}: no row of {column!r} has a 0, so its numbers could count from 0 or "
            "from 1. Make --labels a table with the columns code and name."
        )
    log.info(f"{corpus.name}: {column!r} holds places in the label list, where 0 is {names[0]!r}.")
    return [[names[number] for number in row] for row in rows]


def _codes(labels: Sequence[Label]) -> dict[int, str]:
    """The label that each number stands for, by value, since a spreadsheet turns 01 into 1."""
    codes = {}
    for label in labels:
        for name in (*label.was, label.name):
            if name.isascii() and name.isdigit() and len(name) < 10:
                codes[int(name)] = label.name
    return codes


def _check_places(
    rows: Sequence[list[int]], column: str, documents: Sequence[Document], count: int
) -> None:
    faults = [
        f"{document.place}: {column!r} holds {row[:12]}, which is neither a 0 or 1 for "
        f"each of the {count} labels nor their places from 0 to {count - 1}. {_FROM_ONE}"
        for document, row in zip(documents, rows, strict=True)
        if row and (max(row) >= count or len(set(row)) < len(row))
    ]
    if faults:
        raise Faults(faults)
