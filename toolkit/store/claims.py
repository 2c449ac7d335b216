"""Locks that stop simultaneous runs from sending the same row, and a record of failed rows.

Both only save work. If their file cannot be used, runs go on without it.
"""

import secrets
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from toolkit.store.databases import is_damage, rewrite

LEASE = 5.0  # seconds after which a claim expires, unless its run renews it
_FAILURES_KEPT = 90 * 86_400
_SETUP = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS claims (key TEXT PRIMARY KEY, run TEXT, until REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS failures (key TEXT PRIMARY KEY, at REAL) WITHOUT ROWID;
"""


class Claims:
    """One run's short-lived locks on cache keys, so that two runs do not pay for one row.

    Use the object on one thread only. A lock (a claim) expires unless it is renewed with `keep`.
    """

    def __init__(self, folder: Path) -> None:
        # The format is in the name: nothing here is worth a migration.
        self._path, self._run = folder / "claims-1.sqlite", secrets.token_hex(8)
        self._db: sqlite3.Connection | None = None

    def take(self, keys: Sequence[str]) -> Collection[str]:
        """Lock these cache keys for this run. Return those that another run has locked already."""
        now, places = time.time(), ",".join("?" * len(keys))
        with suppress(sqlite3.Error), self._transaction() as db:
            db.executemany(
                "INSERT INTO claims VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE"
                " SET run = ?2, until = ?3 WHERE until NOT BETWEEN ?4 AND ?3 + 1",
                [(key, self._run, now + LEASE, now) for key in keys],
            )
            query = f"SELECT key FROM claims WHERE run != ? AND key IN ({places})"
            return {key for (key,) in db.execute(query, [self._run, *keys])}
        return ()

    def keep(self, keys: Collection[str]) -> None:
        """Renew this run's locks on these cache keys, and release all its other locks."""
        now = time.time()
        with suppress(sqlite3.Error), self._transaction() as db:
            db.execute("DELETE FROM claims WHERE run = ? OR until < ?", (self._run, now - 3600))
            rows = [(key, self._run, now + LEASE) for key in keys]
            db.executemany("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)", rows)

    def note_failure(self, key: str) -> None:
        with suppress(sqlite3.Error), self._transaction() as db:
            db.execute("INSERT OR REPLACE INTO failures VALUES (?, ?)", (key, time.time()))

    def failures(self) -> dict[str, float]:
        """Map each cache key whose request failed recently to the Unix time of that failure."""
        with suppress(sqlite3.Error), self._transaction() as db:
            db.execute("DELETE FROM failures WHERE at < ?", (time.time() - _FAILURES_KEPT,))
            return dict(db.execute("SELECT key, at FROM failures"))
        return {}

    def forget_failures(self, keys: Collection[str]) -> None:
        """Remove every trace of these keys from the file."""
        if self._path.exists():
            with suppress(sqlite3.Error), self._transaction() as db:
                db.executemany("DELETE FROM failures WHERE key = ?", [(key,) for key in keys])
            self.close()
        if self._path.exists():  # a damaged file has just been deleted
            rewrite(self._path)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._db is None:
                self._db = sqlite3.connect(self._path, timeout=LEASE, isolation_level="IMMEDIATE")
                self._db.executescript(_SETUP)
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            self.close()
            if is_damage(error):
                with suppress(OSError):
                    self._path.unlink()
            raise
