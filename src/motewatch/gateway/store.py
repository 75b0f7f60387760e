"""The SQLite file that holds everything a gateway knows, and who may write to it."""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from motewatch.core.errors import InputError, MotewatchError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE_NAME = "motewatch.sqlite"
_PROBE_BYTES = 4 << 20
_APPLICATION_ID = int.from_bytes(b"mote")

# Every time is in microseconds since 1970, UTC. Blobs are laid out as `records` says.
_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE counters (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE series (id INTEGER PRIMARY KEY, sensor TEXT NOT NULL, variable TEXT NOT NULL);
CREATE TABLE readings (
    time INTEGER, series INTEGER, value REAL, PRIMARY KEY (time, series, value)
) WITHOUT ROWID;
CREATE TABLE places (sensor TEXT PRIMARY KEY, lat REAL, lon REAL) WITHOUT ROWID;
CREATE TABLE units (variable TEXT PRIMARY KEY, unit TEXT) WITHOUT ROWID;
CREATE TABLE rejected (
    id INTEGER PRIMARY KEY, stored INTEGER, source TEXT, reason TEXT, payload BLOB
);

-- The last saved model, and what has happened to it since.
CREATE TABLE checkpoint (part INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER, records BLOB);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY, through INTEGER, tick INTEGER, site TEXT, failed INTEGER
);

CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, stored INTEGER, earliest INTEGER, latest INTEGER, records BLOB
);
CREATE TABLE incidents (id INTEGER PRIMARY KEY, stored INTEGER, open INTEGER, json TEXT);
CREATE INDEX incidents_by_age ON incidents (open, stored);
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, stored INTEGER, json TEXT);
CREATE TABLE sinks (name TEXT PRIMARY KEY, delivered INTEGER NOT NULL) WITHOUT ROWID;

PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class StoreError(MotewatchError):
    """The store cannot take a write at present. The same write may succeed later."""


def now_micros() -> int:
    """The wall clock, in the store's unit."""
    return time.time_ns() // 1000


class Store:
    """A store opened for writing. One process holds it at a time; its threads take turns.

    ``trouble`` says why writes are failing, and is None while they succeed.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: a store is a folder, but this is a file")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.trouble: str | None = None
        self._turn = threading.Lock()
        self._claim = _claim(self.folder)
        try:
            self._db = _open_for_writing(self.folder / FILE_NAME)
        except BaseException:
            self._claim.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Write all or nothing. Once the block ends, the write survives a power cut."""
        with self._turn:
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    yield self._db
            except sqlite3.DatabaseError as error:
                full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
                cause = "the disk is full" if full else f"{error} (a full or failing disk?)"
                trouble = f"cannot write to the store: {cause}"
                if self.trouble is None:
                    log.error("%s; nothing is acknowledged until that is mended", trouble)
                self.trouble = trouble
                raise StoreError(trouble) from error

    def probe(self) -> None:
        """Clear ``trouble`` if there is room again, and raise `StoreError` if there is not."""
        with self._turn, suppress(sqlite3.DatabaseError):
            self._db.execute("PRAGMA wal_checkpoint")  # The log can then be written over.
        with self.transaction() as db:
            db.execute("REPLACE INTO settings VALUES ('probe', zeroblob(?))", (_PROBE_BYTES,))
        with self.transaction() as db:
            db.execute("DELETE FROM settings WHERE name = 'probe'")
        self.trouble = None
        log.info("the store can be written again")

    def close(self) -> None:
        """Let another process have the store."""
        with self._turn:
            self._db.close()
            self._claim.close()


def _claim(folder: Path) -> sqlite3.Connection:
    # SQLite's file lock is portable, and the system drops it however the process ends.
    try:
        claim = sqlite3.connect(folder / "lock", timeout=0, check_same_thread=False)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{folder}: cannot write to this folder: {error}") from error
    try:
        claim.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:
        claim.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"{folder}: this store is in use by another process") from error
        raise InputError(f"{folder}: cannot lock the store: {error}") from error
    return claim


def _open_for_writing(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        is_new = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0
        if not is_new:
            _check_format(db, path)
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32768;"
            "PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864;"
            "PRAGMA secure_delete = FAST"
        )
        if is_new:
            db.executescript(_SCHEMA)
    except sqlite3.DatabaseError as error:
        db.close()
        raise InputError(f"{path}: cannot open the store: {error}") from error
    except InputError:
        db.close()
        raise
    return db


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: not a motewatch store")
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: written in format {version} by a newer motewatch; upgrade")


@contextmanager
def snapshot(folder: str | os.PathLike[str]) -> Iterator[sqlite3.Connection]:
    """Read a store as it is at one moment, without holding up a gateway that is using it."""
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder}: no store here; give the folder that `watch --store` used")
    try:
        address = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, timeout=30, uri=True, isolation_level=None)) as db:
            db.execute("BEGIN")
            _check_format(db, path)
            yield db
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: cannot read the store: {error}") from error


def get_setting(db: sqlite3.Connection, name: str) -> Any:
    """The value that `put_setting` stored, or None."""
    row = db.execute("SELECT json FROM settings WHERE name = ?", (name,)).fetchone()
    return row and json.loads(row[0])


def put_setting(db: sqlite3.Connection, name: str, value: Any) -> None:
    """Keep a JSON value under a name."""
    db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


def count(db: sqlite3.Connection, **amounts: int) -> None:
    """Add to the store's lifetime totals."""
    db.executemany(
        "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET total = total + ?2",
        [item for item in amounts.items() if item[1]],
    )
