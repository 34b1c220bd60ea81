"""A database is not read as it is. The error shows the pipe that reads it."""

import shlex
from pathlib import Path

from setsc.errors import UsageError
from setsc.files.read.decoding import open_bytes

_QUERY = '"SELECT id, text FROM tickets"'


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
