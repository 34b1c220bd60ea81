"""Scores, hidden states and embeddings in SQLite, so that nothing is computed twice.

It holds no text. A document has one row for each scorer, with its scores packed in a blob: nine
bytes a pair, and one lookup a document however many labels there are.
"""

import errno
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

from setsc.data.digests import digest
from setsc.messages import SetscError, first_line, log
from setsc.storage import cache_folder, close_to_others, create_private

Result = TypeVar("Result")

FORMAT_VERSION = 2
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS names (id INTEGER PRIMARY KEY, digest BLOB UNIQUE NOT NULL)",
    """CREATE TABLE IF NOT EXISTS scores (
        scorer INTEGER, document BLOB, pairs BLOB NOT NULL, UNIQUE (scorer, document))""",
    """CREATE TABLE IF NOT EXISTS vectors (
        scorer INTEGER, document BLOB, cut INTEGER, vector BLOB NOT NULL,
        UNIQUE (scorer, document))""",
    """CREATE TABLE IF NOT EXISTS states (
        scorer INTEGER, document BLOB, label INTEGER, state BLOB NOT NULL,
        UNIQUE (scorer, document, label))""",
)
# Digests fall anywhere in an index, so its pages are held longer and copied back less often.
_TUNING = (
    "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 8000"
)
_WIPE_FREE_SPACE = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
PAIR = np.dtype([("label", "<u4"), ("score", "<f4"), ("cut", "?")])
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_READ_ONLY = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")
_NETWORKED = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "fuse.", "9p")
_PATIENCE_SECONDS = 120
_DOCUMENTS_A_QUERY = 900  # An older SQLite takes 999 values at most.


class _BadBlob(sqlite3.DatabaseError):
    sqlite_errorname = "SQLITE_CORRUPT"


def default_path() -> Path:
    return cache_folder() / "scores.sqlite"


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
            scorer_id, *label_ids = _ids(db, [scorer, *labels])
            stored = _stored_pairs(db, scorer_id, documents)
            blobs = [stored.get(document, b"") for document in documents]
            pairs = np.frombuffer(b"".join(blobs), PAIR)
            rows = np.arange(len(blobs)).repeat([len(blob) // PAIR.itemsize for blob in blobs])
            distinct, columns = np.unique(label_ids, return_inverse=True)
            asked = np.isin(pairs["label"], distinct)
            table = np.zeros((len(documents), len(distinct)), PAIR)
            table["score"] = np.nan
            table[rows[asked], distinct.searchsorted(pairs["label"][asked])] = pairs[asked]
            return table["score"].take(columns, axis=1), table["cut"].take(columns, axis=1)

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
            table = table[:, np.argsort(label_ids, kind="stable")]
            is_scored = ~np.isnan(table["score"])
            packed = table[is_scored].tobytes()
            bounds = pairwise([0, *(is_scored.sum(axis=1).cumsum() * PAIR.itemsize).tolist()])
            has_copies = len(set(label_ids)) < len(label_ids)
            stored = _stored_pairs(db, scorer_id, documents)
            for document, (start, stop) in zip(documents, bounds, strict=True):
                fresh = packed[start:stop]
                if document in stored or has_copies:
                    fresh = _first_of_each_label(stored.get(document, b"") + fresh)
                stored[document] = fresh
            db.executemany(
                "INSERT INTO scores VALUES (?, ?, ?) "
                "ON CONFLICT (scorer, document) DO UPDATE SET pairs = excluded.pairs",
                [(scorer_id, document, pairs) for document, pairs in stored.items()],
            )

        self._transaction(write, writing=True)

    def read_states(
        self, scorer: str, documents: Sequence[bytes], labels: Sequence[str]
    ) -> dict[tuple[int, int], np.ndarray]:
        """The states that are stored, by row and column."""

        def read(db: sqlite3.Connection) -> dict[tuple[int, int], np.ndarray]:
            scorer_id, *label_ids = _ids(db, [scorer, *labels])
            query = f"""SELECT document, label, state FROM states
                WHERE label IN ({", ".join(map(str, label_ids))}) AND"""
            stored: dict[bytes, dict[int, bytes]] = {}
            for document, label, state in _select(db, query, scorer_id, documents):
                stored.setdefault(document, {})[label] = state
            return {
                (row, column): np.frombuffer(states[label], np.int8)
                for row, document in enumerate(documents)
                if (states := stored.get(document))
                for column, label in enumerate(label_ids)
                if label in states
            }

        return self._transaction(read)

    def write_states(self, scorer: str, states: Mapping[tuple[bytes, str], np.ndarray]) -> None:
        def write(db: sqlite3.Connection) -> None:
            names = [scorer, *{label for _, label in states}]
            ids = dict(zip(names, _ids(db, names, create=True), strict=True))
            rows = [(ids[scorer], d, ids[label], s.tobytes()) for (d, label), s in states.items()]
            db.executemany("INSERT OR IGNORE INTO states VALUES (?, ?, ?, ?)", rows)

        self._transaction(write, writing=True)

    def read_vectors(
        self, scorer: str, documents: Sequence[bytes]
    ) -> dict[bytes, tuple[np.ndarray, bool]]:
        def read(db: sqlite3.Connection) -> dict[bytes, tuple[np.ndarray, bool]]:
            (scorer_id,) = _ids(db, [scorer])
            query = "SELECT document, vector, cut FROM vectors WHERE"
            rows = _select(db, query, scorer_id, documents)
            return {key: (np.frombuffer(_whole(v, 4), "<f4"), bool(cut)) for key, v, cut in rows}

        return self._transaction(read)

    def write_vectors(self, scorer: str, vectors: Mapping[bytes, tuple[np.ndarray, bool]]) -> None:
        def write(db: sqlite3.Connection) -> None:
            (scorer_id,) = _ids(db, [scorer], create=True)
            rows = [(scorer_id, d, c, v.astype("<f4").tobytes()) for d, (v, c) in vectors.items()]
            db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", rows)

        self._transaction(write, writing=True)

    def contents(self) -> tuple[int, int, int, int]:
        """Its scorers, pairs, embeddings and bytes."""
        query = """SELECT
            (SELECT count(*) FROM (SELECT scorer FROM scores UNION SELECT scorer FROM vectors)),
            (SELECT total(length(pairs)) FROM scores), (SELECT count(*) FROM vectors)"""
        scorers, packed, vectors = self._transaction(lambda db: db.execute(query).fetchone())
        size = sum(file.stat().st_size for file in self._files() if file.exists())
        return scorers, int(packed) // PAIR.itemsize, vectors, size

    def clear(self) -> None:
        """Empty it in place, which is safe while another process is using it."""
        for table in ("scores", "states", "vectors"):
            self._transaction(lambda db, t=table: db.execute(f"DELETE FROM {t}"), writing=True)  # type: ignore[misc]
        self._transaction(lambda db: db.executescript(_WIPE_FREE_SPACE))
        self._delete_damaged()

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
            create_private(self.path)
        db = sqlite3.connect(self.path or "", 5, isolation_level=None, check_same_thread=False)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                fault = f"The score cache {self.path} was written by a newer setsc."
                raise SetscError(f"{fault} Upgrade, or set SETSC_CACHE_DIR to another folder.")
            # A write-ahead log needs memory that all its users share, and so one host.
            journal = "DELETE" if self.path and _is_networked(self.path) else "WAL"
            db.executescript(f"PRAGMA journal_mode = {journal}; {_TUNING}")
            if version < FORMAT_VERSION:
                self._upgrade(db)
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _upgrade(self, db: sqlite3.Connection) -> None:
        """Format 1 was open to all, and held some texts' tokens in order. Its scores are kept."""
        if self.path:
            close_to_others()
        if db.execute("SELECT 1 FROM sqlite_master").fetchone():
            self._delete_damaged()
        db.executescript(f"BEGIN IMMEDIATE; {'; '.join(_SCHEMA)}; COMMIT")
        db.execute("DELETE FROM states WHERE label = ?", _ids(db, ["tokens"]))
        db.executescript(f"{_WIPE_FREE_SPACE}; PRAGMA user_version = {FORMAT_VERSION}")

    def _delete_damaged(self) -> None:
        for damaged in self.path.parent.glob(f"{self.path.name}*.damaged") if self.path else ():
            damaged.unlink(missing_ok=True)

    def _set_aside(self, error: Exception) -> None:
        self.close()
        for file in self._files():
            if file.exists():
                file.replace(f"{file}.damaged")
        notice = f"The score cache was damaged ({first_line(error)})."
        log.warning(f"{notice} It is set aside as {self.path}.damaged, and a new one begun.")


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
    place = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if place.is_relative_to(m.mountpoint)]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return bool(nearest and (nearest.fstype.startswith(_NETWORKED) or "remote" in nearest.opts))


def _whole(blob: object, item_size: int) -> bytes:
    if not isinstance(blob, bytes) or len(blob) % item_size:
        raise _BadBlob("a stored value has the wrong size")
    return blob


def _ids(db: sqlite3.Connection, names: Sequence[str], create: bool = False) -> list[int]:
    """The short numbers that stand for scorers and labels; 0 for one never stored."""
    digests = [(digest(name),) for name in names]
    if create:
        db.executemany("INSERT OR IGNORE INTO names (digest) VALUES (?)", digests)
    rows = (db.execute("SELECT id FROM names WHERE digest = ?", d).fetchone() for d in digests)
    return [row[0] if row else 0 for row in rows]


def _select(
    db: sqlite3.Connection, query: str, scorer: int, documents: Sequence[bytes]
) -> Iterator[Any]:
    """The rows of these documents. The query lacks only that last condition."""
    for start in range(0, len(documents), _DOCUMENTS_A_QUERY):
        some = documents[start : start + _DOCUMENTS_A_QUERY]
        marks = ", ".join("?" * len(some))
        yield from db.execute(f"{query} scorer = ? AND document IN ({marks})", (scorer, *some))


def _stored_pairs(
    db: sqlite3.Connection, scorer: int, documents: Sequence[bytes]
) -> dict[bytes, bytes]:
    rows = _select(db, "SELECT document, pairs FROM scores WHERE", scorer, documents)
    return {document: _whole(pairs, PAIR.itemsize) for document, pairs in rows}


def _first_of_each_label(packed: bytes) -> bytes:
    pairs = np.frombuffer(packed, PAIR)
    return pairs[np.unique(pairs["label"], return_index=True)[1]].tobytes()
