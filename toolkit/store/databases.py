"""The store's SQLite files: opening, upgrading, and rescuing what is readable in a damaged one."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import diskcache
from filelock import FileLock

from toolkit.errors import ToolkitError, check_format, warn
from toolkit.files import make_private_folder

Upgrade = Sequence[str] | Callable[[sqlite3.Connection], None]

DISK_ERRORS = (OSError, sqlite3.Error, diskcache.Timeout)
DAMAGED_FILES = "*-damaged-*"
_LONGEST_GAP = 100_000  # after this many unreadable rows in a row, a table is taken to have ended
_SECONDS_TO_WAIT = 60  # for another process that is writing


def is_damage(error: BaseException) -> bool:
    """Whether the error means a corrupt file. A full disk or a lock raises a subclass instead."""
    return type(error) is sqlite3.DatabaseError


@contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    """Turn a disk error in the block into a `ToolkitError` that says what to do."""
    try:
        yield
    except DISK_ERRORS as error:
        advice = "Move it away" if is_damage(error) else "Free some disk space"
        raise ToolkitError(
            f"Cannot {action} in {path}: {error}. {advice}, or set ROWSIGHT_HOME to another folder."
        ) from error


def repair_lock(folder: Path) -> FileLock:
    """The lock to hold while replacing a damaged file, since other processes may notice it too."""
    return FileLock(folder / "mending.lock", is_singleton=True)


def set_aside(path: Path) -> Path:
    """Rename a damaged file or folder, and return its new path."""
    stamp = f"{datetime.now():%Y%m%d}-{secrets.token_hex(2)}"
    return path.rename(path.with_stem(f"{path.stem}-damaged-{stamp}"))


def rewrite(path: Path) -> None:
    """Rebuild a SQLite file, so that no deleted data remains in its free pages or its log."""
    with reporting("remove deleted data", path), closing(_connect(path)) as db:
        db.execute("VACUUM")
        is_emptied = _empty_log(db)
    if not is_emptied:
        raise ToolkitError(
            f"Deleted data is still in {path}, because another program is reading that file. "
            "Close the program, and try again."
        )


def _empty_log(db: sqlite3.Connection) -> bool:
    """SQLite waits for readers by itself, but not for another process's checkpoint."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Database:
    """One SQLite file. Each of its `upgrades` leads from one format version to the next."""

    def __init__(self, path: Path, upgrades: Sequence[Upgrade]) -> None:
        self.path, self._upgrades = path, upgrades
        self._state_when_sound: object = ()
        self._copy: tuple[object, bytes] = ((), b"")

    @contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        """A transaction for writing. The file is first created, repaired or upgraded as needed."""
        make_private_folder(self.path.parent)
        with reporting(f"use the {self.path.stem}", self.path):
            if self._is_damaged():
                self._repair()
            with closing(_connect(self.path)) as db:
                self._upgrade(db, len(self._upgrades))
                with db:
                    yield db
            self._state_when_sound = self._state()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        """A connection for reading, which leaves the disk as it is.

        A file that is missing, damaged or in an older format is read from a copy in memory.
        """
        with reporting(f"read the {self.path.stem}", self.path):
            db = _connect(self.path) if self._is_up_to_date() else self._copy_in_memory()
            with closing(db):
                db.execute("PRAGMA query_only = ON")
                yield db

    def drop_before(self, moment: float) -> None:
        """Delete the rows that were `stored` before a Unix time."""
        if self.path.exists():
            with self.open() as db:
                for table in _tables(db):
                    db.execute(f"DELETE FROM {table} WHERE stored < ?", (moment,))
            self.compact()

    def compact(self) -> None:
        """Shrink the file, leaving no trace of deleted rows."""
        rewrite(self.path)

    def _state(self) -> tuple[int, int] | None:
        stat = self.path.stat() if self.path.exists() else None
        return (stat.st_mtime_ns, stat.st_size) if stat else None

    def _is_up_to_date(self) -> bool:
        if not self.path.exists() or self._is_damaged():
            return False
        with closing(_connect(self.path)) as db:
            return _version(db) == len(self._upgrades)

    def _is_damaged(self) -> bool:
        """Whether the file exists and fails SQLite's integrity check.

        The check reads the whole file, so it is repeated only if another process has changed the
        file.
        """
        state = self._state()
        if state in (None, self._state_when_sound):
            return False
        try:
            with closing(_connect(self.path)) as db:
                if db.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                    return True
        except sqlite3.Error as error:
            if is_damage(error):
                return True
            raise
        self._state_when_sound = state
        return False

    def _upgrade(self, db: sqlite3.Connection, version: int) -> None:
        if _version(db) == version:
            return
        with db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("BEGIN IMMEDIATE")
            found = _version(db)  # another process may have upgraded it while we waited
            check_format(f"The file {self.path}", max(found, version), version)
            for upgrade in self._upgrades[found:version]:
                if callable(upgrade):
                    upgrade(db)
                else:
                    for statement in upgrade:
                        db.execute(statement)
            db.execute(f"PRAGMA user_version = {version}")

    def _copy_in_memory(self) -> sqlite3.Connection:
        state = self._state()
        if self._copy[0] != state:
            self._copy = state, self._upgraded_content()
        db = sqlite3.connect(":memory:")
        db.deserialize(self._copy[1])
        return db

    def _upgraded_content(self) -> bytes:
        with closing(sqlite3.connect(":memory:")) as copy:
            if self._is_damaged():
                count = self._rescue(self.path, copy)
                warn(f"{self.path} was damaged. Its {count:,} readable entries are used.")
            elif self.path.exists():
                with closing(_connect(self.path)) as db:
                    db.backup(copy)
            self._upgrade(copy, len(self._upgrades))
            return copy.serialize()

    def _repair(self) -> None:
        with repair_lock(self.path.parent):
            if not self._is_damaged():
                return
            damaged = set_aside(self.path)
            with closing(_connect(self.path)) as db:
                count = self._rescue(damaged, db)
        warn(
            f"{self.path} was damaged, and is set aside as {damaged.name}. "
            f"The {count:,} entries that could be read are kept."
        )

    def _rescue(self, damaged: Path, new: sqlite3.Connection) -> int:
        """Copy the readable rows of a damaged file into an empty database, and count them."""
        with closing(_connect(damaged)) as old, suppress(sqlite3.DatabaseError):
            old.execute("PRAGMA writable_schema = ON")  # or a file cut short would not open
            self._upgrade(new, min(_version(old), len(self._upgrades)))
            with new:
                for table in _tables(new):
                    for row in _readable_rows(old, table):
                        places = ",".join("?" * len(row))
                        new.execute(f"INSERT OR IGNORE INTO {table} VALUES ({places})", row)
            return new.total_changes
        return 0


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_SECONDS_TO_WAIT)


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _tables(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """Yield the rows of a damaged table that can still be read.

    They are fetched one at a time, since a single query would stop at the first damaged page.
    """
    query = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
    after = gap = 0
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
