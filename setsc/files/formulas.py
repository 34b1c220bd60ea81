"""The apostrophe that stops a spreadsheet from running a CSV cell as a formula."""

import logging
import re
from collections.abc import Sequence
from types import NoneType
from typing import Any

from setsc.files.table import SHEET_ANSWER, SHEET_GOLD, as_text
from setsc.labels import fold
from setsc.wording import counted

log = logging.getLogger(__name__)

# A cell that already has such an apostrophe gets another, so that reading back takes off only ours.
_FORMULA = re.compile(r"'*([\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?\s*|[+-]")


def guarded(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class FormulaGuard:
    """Guards the cells of one file, and says at the end how many it changed."""

    def __init__(self) -> None:
        self.changed = 0

    def __call__(self, value: Any) -> str:
        text = guarded(value)
        if text.startswith("'") and text != value:
            self.changed += 1
        return text

    def column(self, values: Sequence[Any]) -> Sequence[str]:
        """The same for many cells, and quicker for the commonest kinds of column."""
        kinds = set(map(type, values))
        if kinds == {str}:
            return [self(text) if _FORMULA.match(text) else text for text in values]
        if kinds == {int}:
            return list(map(str, values))
        if kinds <= {bool, NoneType}:
            return list(map({True: "true", False: "false", None: ""}.__getitem__, values))
        return list(map(self, values))

    def report(self) -> None:
        if self.changed:
            log.warning(
                "Put a ' before %s, since a spreadsheet runs one that starts with =, +, - or @ as "
                "a formula. setsc reads them back without it, and xlsx output needs none.",
                counted(self.changed, "cell"),
            )


def unguarded(text: str) -> str:
    return text[1:] if text[:1] == "'" and guarded(text[1:]) == text else text


def is_predictions_column(column: str) -> bool:
    return re.fullmatch("(setsc )*predicted labels", fold(column)) is not None


def is_our_output(columns: Sequence[str]) -> bool:
    """In another program's file, an apostrophe is part of the text."""
    of_sheets = fold(SHEET_GOLD), fold(SHEET_ANSWER)
    return any(is_predictions_column(column) or fold(column) in of_sheets for column in columns)
