"""The store's SQLite files: their formats, their faults, and what is saved of a damaged one."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import diskcache
from filelock import FileLock

from toolkit.errors import ToolkitError, check_format, warn
from toolkit.files import home

DISK_ERRORS = (OSError, sqlite3.Error, diskcache.Timeout)
_LONGEST_GAP = 100_000  # unreadable rows in a row, after which a table is taken to have ended


def key_of(*texts: str) -> int:
    """A digest that is small enough to keep for every row."""
    digest = hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)


def is_damage(error: BaseException) -> bool:
    """SQLite's other faults, such as a full disk or a lock, are subclasses."""
    return type(error) is sqlite3.DatabaseError


@contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except DISK_ERRORS as error:
        advice = "Move it away" if is_damage(error) else "Free some disk space"
        raise ToolkitError(
            f"Cannot {action} in {path}: {error}. {advice}, or set ROWSIGHT_HOME to another folder."
        ) from error


def mending() -> FileLock:
    """Held while a damaged file is replaced, as other kernels may notice it too."""
    return FileLock(home() / "mending.lock", is_singleton=True)


def set_aside(path: Path) -> Path:
    stamp = f"{datetime.now():%Y%m%d}-{secrets.token_hex(2)}"
    return path.rename(path.with_stem(f"{path.stem}-damaged-{stamp}"))


class Database:
    """A file whose `formats` each list the statements that lead there from the one before."""

    def __init__(self, name: str, *formats: list[str]) -> None:
        self.name, self._formats = name, formats
        self._known_sound: object = None

    @property
    def path(self) -> Path:
        return home() / f"{self.name}.sqlite"

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on a file that is sound and in the latest format."""
        with reporting(f"use the {self.name}", self.path):
            if self._state() != self._known_sound and self._is_damaged():
                self._mend()
            self._known_sound = None
            with closing(self._connect(len(self._formats))) as db, db:
                yield db
            self._known_sound = self._state()

    def drop_before(self, moment: float) -> None:
        """Delete the rows that were `stored` before a Unix time."""
        if self.path.exists():
            with self.open() as db:
                for table in _tables(db):
                    db.execute(f"DELETE FROM {table} WHERE stored < ?", (moment,))
                db.commit()
                db.execute("VACUUM")

    def _state(self) -> tuple[Any, ...]:
        stat = self.path.stat() if self.path.exists() else None
        return self.path, stat and (stat.st_mtime_ns, stat.st_size)

    def _connect(self, version: int) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, timeout=60)
        try:
            if _version(db) != version:
                self._migrate(db, version)
        except BaseException:
            db.close()
            raise
        return db

    def _migrate(self, db: sqlite3.Connection, version: int) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            found = _version(db)
            check_format(f"The file {self.path}", max(found, version), version)
            for statements in self._formats[found:version]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {version}")

    def _is_damaged(self) -> bool:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db:
                return db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
        except sqlite3.Error as error:
            if is_damage(error):
                return True
            raise

    def _mend(self) -> None:
        with mending():
            if not self._is_damaged():
                return
            aside, kept = set_aside(self.path), 0
            with closing(sqlite3.connect(aside)) as old, suppress(sqlite3.DatabaseError):
                old.execute("PRAGMA writable_schema = ON")  # or a file cut short would not open
                with closing(self._connect(min(_version(old), len(self._formats)))) as new, new:
                    kept = _copy_readable(old, new)
        warn(
            f"{self.path} was damaged, and is set aside as {aside.name}. "
            f"The {kept:,} entries that could be read are kept."
        )


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _tables(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _copy_readable(old: sqlite3.Connection, new: sqlite3.Connection) -> int:
    for table in _tables(new):
        for row in _readable_rows(old, table):
            new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)
    return new.total_changes


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """One at a time, since a scan would end at the first bad page."""
    query, after, gap = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1", 0, 0
    while gap < _LONGEST_GAP:
        try:
            found = db.execute(query, [after]).fetchone()
        except sqlite3.DatabaseError:
            after, gap = after + 1, gap + 1
            continue
        if found is None:
            return
        after, gap = max(found[0], after + 1), 0
        yield list(found[1:])


EMBEDDINGS = Database(
    "embeddings",
    [
        "CREATE TABLE vectors (key INTEGER UNIQUE, vector BLOB, stored REAL)",
        "CREATE TABLE sources (scope INTEGER, key TEXT, vector BLOB, stored REAL,"
        " UNIQUE (scope, key))",
        "CREATE TABLE reuses (scope INTEGER, key TEXT, source TEXT, similarity REAL, stored REAL,"
        " UNIQUE (scope, key))",
    ],
)
SPELLINGS = Database(
    "spellings",
    ["CREATE TABLE spellings (meaning INTEGER, spelling TEXT, UNIQUE (meaning, spelling))"],
)
PACKS = Database(
    "packs", ["CREATE TABLE cleared (key INTEGER PRIMARY KEY, size INTEGER, stored REAL)"]
)
