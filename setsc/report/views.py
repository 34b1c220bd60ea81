"""The documents that a page holds: a fair sample behind each link, within a limit of bytes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from setsc.messages import visible
from setsc.report.findings import Classified
from setsc.report.keywords import whole_word

_MOST_DOCUMENTS = 8000
_BYTES_OF_A_TEXT = 450  # or more, where there is room
_MOST_BYTES_OF_A_TEXT = 4000
_AROUND_A_WORD = 120  # characters
_LONGEST_ID = 80
# How many documents each kind of view gets, for every one that a mark on a chart gets.
OF_A_FINDING = 10
OF_A_LABEL = 5


@dataclass(frozen=True)
class View:
    """The documents that have a label and lie in some groups. None stands for any."""

    label: int | None
    split: int | None = None
    groups: tuple[str, ...] = ()
    tone: int | None = None  # of the label
    word: str = ""


def start_of(text: str, size: int = _BYTES_OF_A_TEXT) -> str:
    start = text[:size].encode()[:size].decode(errors="ignore")
    return visible(start) + ("…" if start != text else "")


def around(text: str, word: str) -> str | None:
    if not (found := whole_word(word).search(text)):
        return None
    start, end = max(found.start() - _AROUND_A_WORD, 0), found.end() + _AROUND_A_WORD
    return "…" * bool(start) + visible(text[start:end]) + "…" * (end < len(text))


def as_script(value: Any) -> str:
    """JSON that cannot end the element in which it stands."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


class Views:
    def __init__(self, result: Classified) -> None:
        assert result.store is not None
        self._result = result
        self._store = result.store
        self._numbers: dict[View, int] = {}
        self._worth: dict[View, int] = {}
        self.number(View(None), OF_A_FINDING)

    def number(self, view: View, worth: int = 1) -> int:
        """By which the page's links name it."""
        self._worth[view] = max(self._worth.get(view, 0), worth)
        return self._numbers.setdefault(view, len(self._numbers))

    def data(self, room: int) -> str:
        """For the page's script. Each view's sample is its first documents in the store's order."""
        counts, firsts = zip(*map(self._members, self._numbers), strict=True)
        choices = self._choices()
        page: dict[str, Any] = {
            "labels": list(map(visible, self._result.summary.columns)),
            "outcome": visible(self._result.outcome.column) if self._result.outcome else "",
            "splits": [self._split(index, own) for index, own in enumerate(choices)],
            "views": [
                [view.label, view.split, self._choice(view, choices), view.tone, view.word, count]
                for view, count in zip(self._numbers, counts, strict=True)
            ],
        }
        room -= len(as_script(page).encode()) + 8 * len(counts)
        documents = self._chosen(firsts, choices, room)
        places = np.array(sorted(documents), int)
        for view, own in zip(page["views"], firsts, strict=True):
            missing = own[~np.isin(own, places)]
            # The sample is whole as far as the first of its documents that did not fit.
            end = missing[0] if len(missing) else own[-1] + 1 if len(own) < view[-1] else np.inf
            view.append(int(np.searchsorted(places, end)))
        return as_script(page | {"documents": [documents[place] for place in places.tolist()]})

    def _members(self, view: View) -> tuple[int, np.ndarray]:
        """How many, and the first of them."""
        places = self._store.having(view.label, view.tone)
        if view.split is not None:
            places = places[self._store.are_in(places, view.split, view.groups)]
        if view.word:
            texts = (self._store[place].text for place in places.tolist())
            places = places[[bool(whole_word(view.word).search(text)) for text in texts]]
        return len(places), places[: _MOST_DOCUMENTS // OF_A_FINDING * self._worth[view]].copy()

    def _chosen(
        self, firsts: Sequence[np.ndarray], choices: list[dict[tuple[str, ...], int]], room: int
    ) -> dict[int, list[Any]]:
        """The views take turns, for as long as there is room."""
        both = zip(firsts, self._worth.values(), strict=True)
        turns = [np.arange(len(own)) / worth for own, worth in both]
        in_turn = np.concatenate(firsts)[np.argsort(np.concatenate(turns), kind="stable")]
        words = defaultdict(list)
        for view, own in zip(self._numbers, firsts, strict=True):
            for place in own.tolist() if view.word else ():
                words[place].append(view.word)
        each = room / 2 / max(len(self._store), 1)
        size = int(np.clip(each, _BYTES_OF_A_TEXT, _MOST_BYTES_OF_A_TEXT))
        found: dict[int, list[Any]] = {}
        for place in map(int, in_turn):
            if place in found:
                continue
            record = self._record(place, choices, size, words[place])
            room -= len(as_script(record).encode()) + 1
            if room < 0 or len(found) == _MOST_DOCUMENTS:
                break
            found[place] = record
        return found

    def _record(
        self, place: int, choices: list[dict[tuple[str, ...], int]], size: int, words: Sequence[str]
    ) -> list[Any]:
        document = self._store[place]
        labels = self._store.labels_of(place)
        groups = zip(self._result.splits, choices, self._store.groups_of(place), strict=True)
        return [
            visible(document.id[:_LONGEST_ID]),
            start_of(document.text, size),
            {word: around(document.text, word) for word in words},
            visible(document.date),
            document.rating,
            # A group that no view names is spelled out.
            [
                [named.get((group,), visible(split.names[group])) for group in own]
                for split, named, own in groups
            ],
            list(labels),
            list(labels.values()) if self._result.summary.has_tones else [],
        ]

    def _choices(self) -> list[dict[tuple[str, ...], int]]:
        """For each split, the groups and stretches that the page can filter by, in order."""
        found = []
        for index in range(len(self._result.splits)):
            stretches = {view.groups for view in self._numbers if view.split == index}
            stretches |= {(group,) for groups in stretches for group in groups}
            in_order = sorted(stretches, key=lambda groups: (len(groups) > 1, groups))
            found.append({groups: number for number, groups in enumerate(in_order)})
        return found

    def _choice(self, view: View, choices: list[dict[tuple[str, ...], int]]) -> int | None:
        return None if view.split is None else choices[view.split][view.groups]

    def _split(self, index: int, choices: dict[tuple[str, ...], int]) -> dict[str, Any]:
        split = self._result.splits[index]
        listed = [
            [visible(split.named(groups)), _runs([choices[(group,)] for group in groups])]
            for groups in choices
        ]
        return {"column": visible(split.column), "choices": listed}


def _runs(numbers: list[int]) -> list[list[int]]:
    """The first and last of each run of consecutive ones."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [[int(run[0]), int(run[-1])] for run in runs]
