"""The cache of answers: JSON text in diskcache, never pickled and never evicted unasked."""

import json
import sqlite3
from contextlib import AbstractContextManager, closing
from typing import Any

import diskcache
from diskcache.core import DBNAME, MODE_RAW

from toolkit.errors import check_format
from toolkit.files import home
from toolkit.store.faults import DISK_ERRORS, reporting

FORMAT = 1


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """Unpickling would let whoever can write to the folder run code in the reader."""

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: Any, value: Any, read: bool) -> Any:
        return value if mode == MODE_RAW else None

    def remove(self, file_path: str) -> None:
        """We write no side files, so none that an entry names is ours to delete."""


class Answers:
    """Entries by key. Several processes may use it at once; a damaged entry is a miss."""

    def __init__(self) -> None:
        self.folder = home() / "answers"
        with self._reporting("open"):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._cache = diskcache.Cache(
                self.folder, disk=_TextOnly, eviction_policy="none", cull_limit=0
            )
            if self.get("format") is None:
                self.put("format", {"format": FORMAT})
        check_format(f"The cache in {self.folder}", (self.get("format") or {})["format"], FORMAT)

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            text = self._cache.get(key)
            entry = json.loads(text) if text else None
        except (*DISK_ERRORS, ValueError, TypeError, RecursionError):
            return None
        return entry if isinstance(entry, dict) else None

    def put(self, key: str, entry: dict[str, Any]) -> None:
        with self._reporting("write to"):
            self._cache.set(key, json.dumps(entry))

    def drop(self, key: str) -> None:
        with self._reporting("write to"):
            self._cache.delete(key)

    def __len__(self) -> int:
        return len(self._cache) - 1

    def size_in_bytes(self) -> int:
        return int(self._cache.volume())

    def drop_oldest(self, *, count: int = -1, before: float = float("inf")) -> None:
        """Delete up to `count` entries (all, by default) of those stored before a Unix time."""
        with self._reporting("prune"), closing(sqlite3.connect(self.folder / DBNAME, 60)) as db:
            with db:
                db.execute(
                    "DELETE FROM Cache WHERE rowid IN (SELECT rowid FROM Cache"
                    " WHERE key != 'format' AND store_time < ? ORDER BY store_time LIMIT ?)",
                    (before, count),
                )
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._cache.close()

    def _reporting(self, action: str) -> AbstractContextManager[None]:
        return reporting(f"{action} the answer cache", self.folder)
