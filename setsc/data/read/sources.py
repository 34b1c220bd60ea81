"""From the names on a command line to tables: the extension decides the reader."""

import re
import shlex
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from setsc.data.read import mail
from setsc.data.read.decoding import extension, open_bytes
from setsc.data.read.delimited import read_delimited
from setsc.data.read.json_files import read_json
from setsc.data.read.lines import read_standard_input, read_text
from setsc.data.table import ReadOptions, Row, Table
from setsc.messages import SetscError, UsageError, suggestion

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (*_DELIMITERS, *_JSON, ".xlsx", ".xlsm", ".parquet")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_QUERY = '"SELECT id, text FROM tickets"'


def is_plain_folder(path: Path) -> bool:
    """Not one that `datasets` saved."""
    marks = (("dataset_dict.json",), ("state.json", "dataset_info.json"))
    return path.is_dir() and not any(all((path / n).is_file() for n in mark) for mark in marks)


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
        from setsc.data.read.arrow import dataset_table, load_split

        return dataset_table(name, load_split(name, split))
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
        from setsc.data.read.spreadsheet import read_workbook

        return read_workbook(path, options)
    if kind == ".parquet":
        from setsc.data.read.arrow import read_parquet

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


def refuse_database_file(path: Path) -> None:
    with open_bytes(path) as stream:
        start = stream.read(16)
    name = shlex.quote(str(path))
    if start == b"SQLite format 3\0":
        raise _refusal(f"{path} is an SQLite database", f"sqlite3 -csv -header {name} {_QUERY}")
    if start[8:12] == b"DUCK" and b"\0" in start:
        raise _refusal(f"{path} is a DuckDB database", f"duckdb -readonly -csv {name} {_QUERY}")


def refuse_database_address(name: str) -> None:
    if name.startswith(("postgres://", "postgresql://")):  # It may hold a password.
        raise _refusal("That is a database's address", f"psql ADDRESS --csv -c {_QUERY}")


def _refusal(cause: str, export: str) -> UsageError:
    return UsageError(
        f"{cause}. Pipe its rows in, as in: {export} | setsc classify - --input-format csv "
        "--output-format csv --profile profile.json"
    )
