"""A person who labels sheets, and pastes the commands that are printed."""

import re
import shlex

import openpyxl

NAMES = ["refund", "crash", "<b>thanks"]
TAGS = "refund", "crash", "thanks"


def truth(text):
    return [name for name, tag in zip(NAMES, TAGS, strict=True) if tag in text]


def fill(name):
    """A sheet of rows, or of questions."""
    book = openpyxl.load_workbook(name)
    header, *rows = book.active.rows
    for row in rows:
        true = truth(row[1].value)
        if header[3].value != "your_answer":
            row[2].value = "; ".join(true) or "none"
        elif not row[3].value:
            row[3].value = "yes" if row[2].value in true else "no"
    book.save(name)
    return {row[0].value for row in rows}


def suggested(result, command):
    return shlex.split(re.search(f"setsc ({command} .*)", result.stderr)[1])
