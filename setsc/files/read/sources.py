"""From the names on a command line to tables: the extension decides the reader."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from setsc.errors import SetscError, UsageError, suggestion
from setsc.files.read import mail
from setsc.files.read.databases import refuse_database_address, refuse_database_file
from setsc.files.read.decoding import extension
from setsc.files.read.delimited import read_delimited
from setsc.files.read.json_files import read_json
from setsc.files.read.lines import read_text
from setsc.files.read.standard_input import read_standard_input
from setsc.files.table import ReadOptions, Row, Table

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (*_DELIMITERS, *_JSON, ".xlsx", ".xlsm", ".parquet")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def is_plain_folder(path: Path) -> bool:
    if not path.is_dir():
        return False
    if not any((path / name).exists() for name in ("state.json", "dataset_dict.json")):
        return True
    from setsc.files.read.arrow import is_saved_dataset

    return not is_saved_dataset(path)


def files_in(folder: Path) -> list[Path]:
    """Every file below the folder that is not hidden, in name order."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(f for f in files if not any(p[0] == "." for p in f.relative_to(folder).parts))


def given_texts(texts: Sequence[str]) -> Table:
    rows = [Row(n, {"text": text}) for n, text in enumerate(texts, 1)]
    return Table("--text", lambda: iter(rows), ["text"], unit="text")


def open_source(name: str, options: ReadOptions) -> Table:
    split = options.split
    if name == "-":
        return read_standard_input(options)
    refuse_database_address(name)
    path = Path(name)
    try:
        exists = path.exists()
    except (OSError, ValueError):  # Too long for a file name: surely a sentence.
        exists = False
    if exists and path.is_file():
        return open_file(path, path.name, options)
    is_hub_id = re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name) and split
    if (exists and path.is_dir()) or (is_hub_id and not exists and extension(path) not in _TABLES):
        from setsc.files.read.arrow import dataset_table, load_dataset

        return dataset_table(name, load_dataset(name, split))
    if exists:
        raise UsageError(f"{name} is not a regular file. Save it first, or pipe lines into `-`.")
    if " " in name.strip() and not re.search(r"\.\w{2,7}$", name):
        raise SetscError(f"No such file: {name[:60]!r}. To classify this sentence, use --text.")
    neighbours = [p.name for p in islice(path.parent.glob("*"), 1000)] if len(name) < 255 else []
    hub = " For a data set on the hub, add --split." if "/" in name and not path.suffix else ""
    hint = suggestion(path.name, neighbours, 0.75) or hub or " Check the path."
    raise SetscError(f"No such file or folder: {name}.{hint}")


def open_file(path: Path, shown: str, options: ReadOptions) -> Table:
    """`shown` is the id that a plain text file's document gets."""
    kind = extension(path)
    if kind in _DELIMITERS:
        return read_delimited(path, options, _DELIMITERS[kind], str(path))
    if kind in _JSON:
        return read_json(path, options, str(path))
    if kind in (".xlsx", ".xlsm"):
        from setsc.files.read.spreadsheet import read_workbook

        return read_workbook(path, options)
    if kind == ".parquet":
        from setsc.files.read.arrow import read_parquet

        return read_parquet(path)
    if kind in _OTHER_WORKBOOKS:  # Many an .xls is really a web page, or text with tabs.
        raise SetscError(
            f"{path} is not read as it is. Open it in a spreadsheet, and save it as xlsx."
        )
    if mail.is_mbox(path):
        return mail.read_mbox(path)
    if mail.is_message(path):
        return mail.read_message(path, shown)
    refuse_database_file(path)
    return read_text(path, shown, options)
