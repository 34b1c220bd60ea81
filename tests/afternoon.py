"""A person who labels sheets, and pastes the commands that are printed."""

import re
import shlex

import openpyxl

NAMES = ["refund", "crash", "<b>thanks"]
TAGS = "refund", "crash", "thanks"


def truth(text):
    return [name for name, tag in zip(NAMES, TAGS, strict=True) if tag in text]


def fill(name):
    book = openpyxl.load_workbook(name)
    for row in list(book.active.rows)[1:]:
        row[2].value = "; ".join(truth(row[1].value)) or "none"
    book.save(name)
    return {row[0].value for row in list(book.active.rows)[1:]}


def suggested(result, command):
    return shlex.split(re.search(f"setsc ({command} .*)", result.stderr)[1])
