"""Labelled documents: gold labels as a list, a delimited cell, or one 0/1 column a label."""

import ast
import logging
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files.documents import Corpus, Document, cell, named_column, obvious_column
from setsc.files.table import GOLD_NAMES, SHEET_GOLD, as_text, fold, is_empty
from setsc.labels import Label, make_labels, tidy

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_SEPARATORS = (";", "|", "\n", ",")
_NO_LABEL = ("none", "(none)", "-")
_FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True) | dict.fromkeys(
    ("0", "0.0", "0,0", "false", "no", "n", ""), False
)


@dataclass(frozen=True)
class Labelled:
    documents: Sequence[Document]
    labels: tuple[Label, ...]
    gold: np.ndarray  # [documents, labels] of bool
    unreadable: int = 0

    @property
    def texts(self) -> list[str]:
        return [document.text for document in self.documents]

    def take(self, rows: Iterable[int]) -> "Labelled":
        rows = list(rows)
        return replace(self, documents=[self.documents[r] for r in rows], gold=self.gold[rows])

    def relabelled(self, labels: Sequence[Label]) -> "Labelled":
        """The same gold labels, by name, in the columns of another list."""
        columns = {label.name: self.gold[:, index] for index, label in enumerate(self.labels)}
        absent = np.zeros(len(self.documents), bool)
        gold = np.stack([columns.get(label.name, absent) for label in labels], axis=1)
        return replace(self, labels=tuple(labels), gold=gold)


def seeded_sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """A uniform sample in its original order, holding no more than `size` items at a time."""
    draw, kept = random.Random(seed), list[tuple[int, Item]]()
    for index, item in enumerate(items):
        if index < size:
            kept.append((index, item))
        elif (place := int(draw.random() * (index + 1))) < size:
            kept[place] = (index, item)
    return [item for _, item in sorted(kept, key=lambda entry: entry[0])]


def read_labelled(
    corpus: Corpus, labels: Sequence[Label] | None, gold_columns: Sequence[str] = ()
) -> Labelled:
    """Without `labels`, the label set is the one in the data."""
    documents, unreadable = [], 0
    for document in corpus:
        if document.error:
            log.warning("Left out an unreadable row: %s", document.complaint)
            unreadable += 1
        else:
            documents.append(document)
    if not documents:
        raise SetscError(f"{corpus.name} has no documents. Add rows with a text and its labels.")
    columns, are_flags = _gold_columns(corpus, documents, labels, gold_columns)
    if [fold(column) for column in columns] == [fold(SHEET_GOLD)]:
        documents = _labelled_so_far(corpus.name, documents, columns[0])
    if labels is None:
        names = columns if are_flags else _names_in(documents, columns)
        labels = make_labels((corpus.name, name) for name in names)
        if not labels:
            raise SetscError(f"{corpus.name}: no row has a label. Fill in {columns[0]!r}.")
    matcher = _Matcher(labels)
    gold = np.zeros((len(documents), len(labels)), bool)
    for row, document in enumerate(documents):
        for column in columns:
            value = cell(document.cells, column)
            if are_flags:
                gold[row, matcher.one(column, corpus.name)] = _flag(value, column, document.place)
            else:
                gold[row, matcher.all(value, document.place)] = True
    return Labelled(documents, tuple(labels), gold, unreadable)


def _gold_columns(
    corpus: Corpus, documents: list[Document], labels: Sequence[Label] | None, asked: Sequence[str]
) -> tuple[list[str], bool]:
    """The columns that hold the gold labels, and whether each is a 0/1 column for one label."""
    every = dict.fromkeys([*corpus.columns, *(name for d in documents for name in d.cells)])
    columns = [name for name in every if name not in corpus.text_columns + corpus.id_columns]

    def holds_flags(column: str) -> bool:
        seen = {as_text(cell(d.cells, column)).strip().lower() for d in documents}
        return seen <= _FLAGS.keys() and seen != {""}

    wanted = {fold(label.name): label.name for label in labels or ()}
    if asked:
        chosen = [named_column(corpus.name, list(every), name, "--gold-column") for name in asked]
        if labels:
            return chosen, all(fold(name) in wanted for name in chosen)
        return chosen, len(chosen) > 1 and all(map(holds_flags, chosen))
    flags = [c for c in columns if (fold(c) in wanted if labels else holds_flags(c))]
    rest = [column for column in columns if column not in flags or not labels]
    named = obvious_column(corpus.name, rest, GOLD_NAMES, "--gold-column")
    complete = bool(wanted) and len(flags) >= len(wanted)
    if named and not (complete and fold(named) not in GOLD_NAMES[0] + GOLD_NAMES[1]):
        return [named], False
    if not flags:
        raise UsageError(
            f"{corpus.name}: no column is clearly the gold labels. Name it with --gold-column. "
            f"The columns: {', '.join(map(repr, every))}."
        )
    if missing := wanted.keys() - set(map(fold, flags)):
        name = wanted[min(missing)]
        raise SetscError(
            f"{corpus.name} has a 0/1 column for some labels, but none for {name!r}."
            f"{suggestion(name, rest)} Add the column, or remove the label."
        )
    return flags, True


def _labelled_so_far(source: str, documents: list[Document], column: str) -> list[Document]:
    done = [d for d in documents if as_text(cell(d.cells, column)).strip()]
    if not done:
        raise SetscError(
            f"{source}: no row is labelled yet. In {column!r}, type each row's labels with ; "
            "between them, or none."
        )
    if len(done) < len(documents):
        log.info(
            "%s: %d rows are not yet labelled, and left out.", source, len(documents) - len(done)
        )
    return done


def _flag(value: Any, column: str, place: str) -> bool:
    text = as_text(value).strip()
    if text.lower() not in _FLAGS:
        raise SetscError(f"{place}: the column {column!r} holds {text[:40]!r}. Write 0 or 1.")
    return _FLAGS[text.lower()]


def _as_list(value: Any) -> list[str] | None:
    """A list's items, also where a CSV export has left it as ["a", "b"] or ['a' 'b']."""
    if isinstance(value, str) and re.fullmatch(r"""\s*\[\s*(["'].*["']\s*)?\]\s*""", value, re.S):
        try:
            value = ast.literal_eval(re.sub(r"'\s+'", "', '", value.strip()))
        except (ValueError, SyntaxError, RecursionError):
            return None
    if isinstance(value, list):
        return [tidy(as_text(item)) for item in value if not is_empty(item)]
    return None


def _names_in(documents: list[Document], columns: list[str]) -> list[str]:
    values = [cell(document.cells, column) for document in documents for column in columns]
    lists = [_as_list(value) for value in values]
    texts = [as_text(value) for value, items in zip(values, lists, strict=True) if items is None]
    separator = next((s for s in _SEPARATORS if any(s in text for text in texts)), ";")
    typed = (tidy(piece) for text in texts for piece in text.split(separator))
    names = [name for items in lists for name in items or ()]
    names += [name for name in typed if name and name.lower() not in _NO_LABEL]
    # Spellings that differ only in case or punctuation are one label, under the commonest.
    counts = Counter(names)
    rising = sorted(counts, key=lambda name: (counts[name], -len(name), name.isascii(), name))
    return sorted({_loosely(name): name for name in rising}.values())


def _loosely(name: str) -> str:
    return fold(unicodedata.normalize("NFKC", name)).removesuffix(".") or name


class _Matcher:
    def __init__(self, labels: Sequence[Label]) -> None:
        self.exact = {label.name: index for index, label in enumerate(labels)}
        folded = [_loosely(label.name) for label in labels]
        counts = Counter(folded)
        self.folded = {name: index for index, name in enumerate(folded) if counts[name] == 1}
        self.most_pieces = 1 + max(len(re.findall("[;|\n,]", name)) for name in self.exact)

    def find(self, name: str) -> int | None:
        return self.exact.get(tidy(name), self.folded.get(_loosely(name)))

    def one(self, name: str, place: str) -> int:
        if (index := self.find(name)) is None:
            raise SetscError(
                f"{place}: {name.strip()[:80]!r} is not one of the labels."
                f"{suggestion(name.strip()[:80], self.exact, 0)} Correct it, or list it as one."
            )
        return index

    def all(self, value: Any, place: str) -> list[int]:
        text = as_text(value)
        if (whole := self.find(text)) is not None:
            return [whole]
        if (items := _as_list(value)) is not None:
            return [self.one(item, place) for item in items]
        if text.strip().lower() in _NO_LABEL:
            return []
        # A name may itself hold a separator, so the longest run of pieces that is a name wins.
        pieces, found = re.split("([;|\n,])", text), []
        while pieces:
            sizes = range(min(len(pieces), 2 * self.most_pieces - 1), 0, -2)
            size = next((n for n in sizes if self.find("".join(pieces[:n])) is not None), 1)
            if name := "".join(pieces[:size]).strip():
                spaced = self.find(name) is None and None not in map(self.find, name.split())
                found += [self.one(word, place) for word in (name.split() if spaced else [name])]
            pieces = pieces[size + 1 :]
        return found
