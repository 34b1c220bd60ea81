"""A list of labels, from a text or JSON file."""

import json
import re
from pathlib import Path

from setsc.errors import SetscError
from setsc.files.decoding import file_encoding, flaw, open_text, read_whole
from setsc.files.sources import extension
from setsc.labels import Label, make_labels


def read_labels(path: Path) -> tuple[Label, ...]:
    if not path.is_file():
        raise SetscError(f"No such labels file: {path}. For labels given one by one, use -l.")
    with open_text(path, file_encoding(path)) as stream:
        text = read_whole(stream).lstrip("\ufeff")
    if problem := flaw(text):
        raise SetscError(f"{path}: {problem}.")
    entries: list[tuple[str, object]] = []
    if extension(path) == ".json" or re.match(r'\s*\[\s*["{]', text):
        entries = [(f"{path}, item {n}", item) for n, item in enumerate(_json_list(path, text), 1)]
    else:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                entries.append((f"{path}, line {number}", _entry(line)))
    if not entries:
        raise SetscError(f"{path} has no labels. Write one a line, as: name = description")
    return make_labels(entries)


def _json_list(path: Path, text: str) -> list[object]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise SetscError(
            f'{path}{where}: not valid JSON. Write a list: ["billing", "bug"]'
        ) from None
    if not isinstance(items, list):
        raise SetscError(f'{path} must hold a list of names, or of {{"name", "description"}}.')
    return items


def _entry(line: str) -> dict[str, str]:
    # A spaced sign comes first, and comparisons never count, so "size>=10" can be a name.
    sign = re.search(r"\s=\s", line) or re.search(r"(?<=[^<>!=])=(?!=)", line)
    if not sign:
        return {"name": line}
    return {"name": line[: sign.start()], "description": line[sign.end() :]}
