"""Scores, hidden states and embeddings in SQLite, so that nothing is computed twice.

It holds no text. A document has one row for each scorer, with its scores packed in a blob: nine
bytes a pair, and one lookup a document however many labels there are.
"""

import errno
import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from setsc.errors import SetscError, first_line
from setsc.storage import cache_folder

log = logging.getLogger(__name__)
Result = TypeVar("Result")

FORMAT_VERSION = 1
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS names (id INTEGER PRIMARY KEY, digest BLOB UNIQUE NOT NULL)",
    """CREATE TABLE IF NOT EXISTS scores (
        scorer INTEGER, document BLOB, pairs BLOB NOT NULL, UNIQUE (scorer, document))""",
    """CREATE TABLE IF NOT EXISTS vectors (
        scorer INTEGER, document BLOB, cut INTEGER, vector BLOB NOT NULL,
        UNIQUE (scorer, document))""",
    # A reader that knows nothing of this table loses nothing by it, so the version is the same.
    """CREATE TABLE IF NOT EXISTS states (
        scorer INTEGER, document BLOB, label INTEGER, state BLOB NOT NULL,
        UNIQUE (scorer, document, label))""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
PAIR = np.dtype([("label", "<u4"), ("score", "<f4"), ("cut", "?")])
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_READ_ONLY = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
_NETWORKED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "fuse.", "9p")
_PATIENCE_SECONDS = 120


class _BadBlob(sqlite3.DatabaseError):
    sqlite_errorname = "SQLITE_CORRUPT"


def digest(*parts: str) -> bytes:
    state = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = part.encode(errors="replace")
        state.update(len(data).to_bytes(8, "little") + data)
    return state.digest()


def default_path() -> Path:
    return cache_folder() / "scores.sqlite"


@dataclass(frozen=True)
class Contents:
    scorers: int
    pairs: int
    embeddings: int
    bytes: int


class ScoreCache:
    def __init__(self, path: Path | None) -> None:
        """Without a path, a private temporary database that lasts as long as this object."""
        self.path = path
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def read_scores(
        self, scorer: str, documents: Sequence[bytes], labels: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score matrix, NaN where nothing is stored, and which of its pairs were cut."""

        def read(db: sqlite3.Connection) -> tuple[np.ndarray, np.ndarray]:
            scores = np.full((len(documents), len(labels)), np.nan, np.float32)
            cut = np.zeros(scores.shape, bool)
            scorer_id, *label_ids = _ids(db, [scorer, *labels])
            wanted = np.array(label_ids)
            for row, document in enumerate(documents):
                if len(stored := _pairs(db, scorer_id, document)):
                    near = stored[np.searchsorted(stored["label"], wanted) % len(stored)]
                    hit = near["label"] == wanted
                    scores[row, hit] = near["score"][hit]
                    cut[row, hit] = near["cut"][hit]
            return scores, cut

        return self._transaction(read)

    def write_scores(
        self,
        scorer: str,
        documents: Sequence[bytes],
        labels: Sequence[str],
        scores: np.ndarray,
        cut: np.ndarray,
    ) -> None:
        """Add the entries that are not NaN. A stored score is never replaced."""

        def write(db: sqlite3.Connection) -> None:
            scorer_id, *label_ids = _ids(db, [scorer, *labels], create=True)
            table = np.empty(scores.shape, PAIR)
            table["label"] = label_ids
            table["score"] = scores
            table["cut"] = cut
            for document, row in zip(documents, table, strict=True):
                merged = np.concatenate(
                    [_pairs(db, scorer_id, document), row[~np.isnan(row["score"])]]
                )
                first = np.unique(merged["label"], return_index=True)[1]
                db.execute(
                    "INSERT INTO scores VALUES (?, ?, ?) "
                    "ON CONFLICT (scorer, document) DO UPDATE SET pairs = excluded.pairs",
                    (scorer_id, document, merged[first].tobytes()),
                )

        self._transaction(write, writing=True)

    def read_states(
        self, scorer: str, documents: Sequence[bytes], labels: Sequence[str]
    ) -> dict[tuple[int, int], np.ndarray]:
        """The states that are stored, by row and column."""

        def read(db: sqlite3.Connection) -> dict[tuple[int, int], np.ndarray]:
            scorer_id, *label_ids = _ids(db, [scorer, *labels])
            query = f"""SELECT label, state FROM states WHERE scorer = ? AND document = ?
                AND label IN ({", ".join(map(str, label_ids))})"""
            found = {}
            for row, document in enumerate(documents):
                stored = dict(db.execute(query, (scorer_id, document)))
                for column, label in enumerate(label_ids):
                    if label in stored:
                        found[row, column] = np.frombuffer(stored[label], np.int8)
            return found

        return self._transaction(read)

    def write_states(self, scorer: str, states: Mapping[tuple[bytes, str], np.ndarray]) -> None:
        def write(db: sqlite3.Connection) -> None:
            names = [scorer, *{label for _, label in states}]
            ids = dict(zip(names, _ids(db, names, create=True), strict=True))
            db.executemany(
                "INSERT OR IGNORE INTO states VALUES (?, ?, ?, ?)",
                [(ids[scorer], d, ids[label], s.tobytes()) for (d, label), s in states.items()],
            )

        self._transaction(write, writing=True)

    def read_vectors(
        self, scorer: str, documents: Sequence[bytes]
    ) -> dict[bytes, tuple[np.ndarray, bool]]:
        def read(db: sqlite3.Connection) -> dict[bytes, tuple[np.ndarray, bool]]:
            (scorer_id,) = _ids(db, [scorer])
            query = "SELECT vector, cut FROM vectors WHERE scorer = ? AND document = ?"
            return {
                document: (_unpacked(vector, np.dtype("<f4")), bool(cut))
                for document in documents
                for vector, cut in db.execute(query, (scorer_id, document))
            }

        return self._transaction(read)

    def write_vectors(self, scorer: str, vectors: Mapping[bytes, tuple[np.ndarray, bool]]) -> None:
        def write(db: sqlite3.Connection) -> None:
            (scorer_id,) = _ids(db, [scorer], create=True)
            db.executemany(
                "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)",
                [(scorer_id, d, cut, v.astype("<f4").tobytes()) for d, (v, cut) in vectors.items()],
            )

        self._transaction(write, writing=True)

    def contents(self) -> Contents:
        query = """SELECT
            (SELECT count(*) FROM (SELECT scorer FROM scores UNION SELECT scorer FROM vectors)),
            (SELECT total(length(pairs)) FROM scores), (SELECT count(*) FROM vectors)"""
        scorers, packed, vectors = self._transaction(lambda db: db.execute(query).fetchone())
        size = sum(file.stat().st_size for file in self._files() if file.exists())
        return Contents(scorers, int(packed) // PAIR.itemsize, vectors, size)

    def clear(self) -> None:
        """Empty it in place, which is safe while another process is using it."""
        for table in ("scores", "states", "vectors"):
            self._transaction(lambda db, t=table: db.execute(f"DELETE FROM {t}"), writing=True)  # type: ignore[misc]
        self._transaction(lambda db: db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))
        for damaged in self.path.parent.glob(f"{self.path.name}*.damaged") if self.path else ():
            damaged.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        return [Path(f"{self.path}{end}") for end in ("", "-wal", "-shm")] if self.path else []

    def _transaction(
        self, work: Callable[[sqlite3.Connection], Result], writing: bool = False
    ) -> Result:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        was_damaged = False
        while True:
            try:
                with (db := self._db or self._connect()):
                    db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                    return work(db)
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorname", "")
                if code.startswith("SQLITE_BUSY") and time.monotonic() < deadline:
                    time.sleep(0.05)  # SQLite does not itself wait while it switches journal mode.
                elif code.startswith(_DAMAGE) and self.path and not was_damaged:
                    self._set_aside(error)
                    was_damaged = True
                else:
                    denied = getattr(error, "errno", 0) in (errno.EACCES, errno.EPERM, errno.EROFS)
                    remedy = "Free some disk space and run the same command again"
                    if denied or code.startswith(_READ_ONLY):
                        remedy = "It may be read-only: make it writable, add --no-cache"
                    raise SetscError(
                        f"Could not use the score cache {self.path or '(temporary)'} "
                        f"({first_line(error)}). {remedy}, or set SETSC_CACHE_DIR to another "
                        "folder on a local disk."
                    ) from None

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self.path or "", 5, isolation_level=None, check_same_thread=False)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise SetscError(
                    f"The score cache {self.path} was written by a newer setsc. Upgrade, or set "
                    "SETSC_CACHE_DIR to another folder."
                )
            # A write-ahead log needs memory that all its users share, and so one host.
            journal = "DELETE" if self.path and _is_networked(self.path) else "WAL"
            db.executescript(f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = NORMAL")
            (tables,) = db.execute("SELECT total(type = 'table') FROM sqlite_master").fetchone()
            if tables < len(_SCHEMA) - 1:
                db.executescript(f"BEGIN IMMEDIATE; {'; '.join(_SCHEMA)}; COMMIT")
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _set_aside(self, error: Exception) -> None:
        self.close()
        for file in self._files():
            if file.exists():
                file.replace(f"{file}.damaged")
        log.warning(
            "The score cache was damaged (%s). It is set aside as %s.damaged, and a new one begun.",
            first_line(error),
            self.path,
        )


class NoCache(ScoreCache):
    """It keeps nothing, and opens no database."""

    def __init__(self) -> None:
        super().__init__(None)

    def read_scores(
        self, scorer: str, documents: Sequence[bytes], labels: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = (len(documents), len(labels))
        return np.full(shape, np.nan, np.float32), np.zeros(shape, bool)

    def _transaction(self, work: Callable[[sqlite3.Connection], Any], writing: bool = False) -> Any:
        return {}  # No state or vector is found.


def _is_networked(path: Path) -> bool:
    import psutil

    place = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if place.is_relative_to(m.mountpoint)]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and (nearest.fstype.startswith(_NETWORKED) or "remote" in nearest.opts))


def _unpacked(blob: object, kind: np.dtype) -> np.ndarray:
    if not isinstance(blob, bytes) or len(blob) % kind.itemsize:
        raise _BadBlob("a stored value has the wrong size")
    return np.frombuffer(blob, kind)


def _ids(db: sqlite3.Connection, names: Sequence[str], create: bool = False) -> list[int]:
    """The short numbers that stand for scorers and labels; 0 for one never stored."""
    digests = [(digest(name),) for name in names]
    if create:
        db.executemany("INSERT OR IGNORE INTO names (digest) VALUES (?)", digests)
    rows = (db.execute("SELECT id FROM names WHERE digest = ?", d).fetchone() for d in digests)
    return [row[0] if row else 0 for row in rows]


def _pairs(db: sqlite3.Connection, scorer: int, document: bytes) -> np.ndarray:
    query = "SELECT pairs FROM scores WHERE scorer = ? AND document = ?"
    row = db.execute(query, (scorer, document)).fetchone()
    return _unpacked(row[0] if row else b"", PAIR)
