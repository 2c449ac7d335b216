"""The answer cache: JSON text in diskcache. Nothing is pickled, and nothing expires by itself."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import diskcache
from diskcache.core import MODE_RAW

from toolkit.digests import key_of
from toolkit.errors import ToolkitError, check_format, warn
from toolkit.files import make_private_folder
from toolkit.store.caches import OnUse
from toolkit.store.databases import (
    DISK_ERRORS,
    is_damage,
    repair_lock,
    reporting,
    rewrite,
    set_aside,
)

FORMAT = 1
_Value = TypeVar("_Value")


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """A diskcache serializer that stores only plain text, and never pickles.

    With pickles, anyone who can write to the cache's folder could run code in this process.
    """

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: Any, value: Any, read: bool) -> Any:
        return value if mode == MODE_RAW else None

    def remove(self, file_path: str) -> None:
        """Do nothing, where diskcache would delete the separate file that holds an entry's value.

        This cache never writes such files, so any path that an entry names is not ours to delete.
        """


class _Reader:
    """A read-only stand-in for `diskcache.Cache`, which writes to its file when it is opened."""

    def __init__(self, path: Path) -> None:
        # On closing, a read-only connection leaves its own log file behind, and a writable one
        # merges the log that a killed process left.
        mode = "ro" if path.with_name(f"{path.name}-wal").exists() else "rw"
        self._db = sqlite3.connect(f"{path.as_uri()}?mode={mode}", timeout=60, uri=True)

    def get(self, key: str) -> Any:
        query = "SELECT value FROM Cache WHERE key = ? AND raw = 1 AND mode = ?"
        return next(self._db.execute(query, (key, MODE_RAW)), [None])[0]

    def __len__(self) -> int:
        return int(self._db.execute("SELECT COUNT(*) FROM Cache").fetchone()[0])

    def volume(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0])

    def close(self) -> None:
        self._db.close()


class AnswerCache:
    """A disk cache of the model's answers. Several processes may use it at once.

    A damaged entry is treated as missing. `on_use` is called with a hash of each key that is looked
    up or written.

    Each entry's diskcache tag holds the time when it was stored. Older entries have no tag. They
    are dated by the special entry "format", which was written after all of them.
    """

    def __init__(self, folder: Path, on_use: OnUse, *, read_only: bool = False) -> None:
        self.folder, self.read_only, self._on_use = folder, read_only, on_use
        self._file = folder / diskcache.core.DBNAME
        self._cache: Any = None
        self._folder_id = 0
        about = self.get("format") or {"format": FORMAT}
        check_format(f"The cache in {self.folder}", about.get("format"), FORMAT)
        if not read_only and self._use("open", lambda cache: _stored_at(cache, "format")) is None:
            self.put("format", about)

    def get(self, key: str) -> dict[str, Any] | None:
        self._on_use([key_of(key)])
        try:
            text = self._use("read", lambda cache: cache.get(key))
            entry = json.loads(text) if text else None
        except (ToolkitError, ValueError, TypeError, RecursionError):
            return None
        return entry if isinstance(entry, dict) else None

    def put(self, key: str, entry: dict[str, Any]) -> None:
        self._on_use([key_of(key)])
        self._use("write to", lambda cache: cache.set(key, json.dumps(entry), tag=time.time()))

    def drop(self, key: str) -> None:
        if not self.read_only:
            self._use("write to", lambda cache: cache.delete(key))

    def entries(self) -> Iterator[tuple[str, dict[str, Any], float | None]]:
        """Each key, its entry, and the Unix time when it was stored, if that is known."""
        listed = self._use("read", lambda cache: [(k, _stored_at(cache, k)) for k in cache]) or []
        return ((key, self.get(key) or {}, stored) for key, stored in listed if key != "format")

    def __len__(self) -> int:
        return max(0, (self._use("read", len) or 0) - 1)

    def size_in_bytes(self) -> int:
        return int(self._use("read", lambda cache: cache.volume()) or 0)

    def drop_all(self, keys: Iterable[str]) -> None:
        self._prune(lambda _: keys)

    def drop_oldest(self, count: int) -> None:
        self._prune(lambda cache: islice((key for key in cache if key != "format"), count))

    def drop_before(self, moment: float) -> None:
        """Delete the entries stored before a Unix time."""

        def older(cache: Any) -> Iterable[str]:
            undated = _stored_at(cache, "format") or moment
            return (key for key in cache if (_stored_at(cache, key) or undated) < moment)

        self._prune(older)

    def compact(self) -> None:
        """Shrink the file, leaving no trace of deleted entries."""
        self._use("prune", lambda cache: sum(1 for _ in cache))  # finds and repairs damage
        rewrite(self._file)

    def close(self) -> None:
        """Close this thread's connection. Any later use opens another."""
        if self._cache is not None:
            self._cache.close()
        if self.read_only:
            self._cache = None

    def _prune(self, choose: Callable[[Any], Iterable[str]]) -> None:
        def delete(cache: Any) -> None:
            keys = {*choose(cache)} - {"format"}
            with cache.transact():
                for key in keys:
                    cache.delete(key)

        self._use("prune", delete)
        self.compact()

    def _use(self, action: str, work: Callable[[Any], _Value]) -> _Value | None:
        if self.read_only:
            return self._read(work)
        try:
            return work(self._opened())
        except DISK_ERRORS as error:
            with reporting(f"{action} the answer cache", self.folder):
                if not is_damage(error):
                    raise
                self._repair()
                return work(self._opened())

    def _read(self, work: Callable[[Any], _Value]) -> _Value | None:
        """Call `work` with a read-only cache. Return None if the cache is missing or damaged."""
        if self._cache is None and not self._file.exists():
            return None
        with suppress(sqlite3.Error):
            if self._cache is None:
                self._cache = _Reader(self._file)
            return work(self._cache)
        return None

    def _opened(self) -> Any:
        if self._cache is None:
            make_private_folder(self.folder)
            self._folder_id = self.folder.stat().st_ino
            self._cache = _cache_in(self.folder)
        return self._cache

    def _repair(self) -> None:
        self.close()
        self._cache = None
        with repair_lock(self.folder.parent):
            if self.folder.stat().st_ino != self._folder_id:  # another run has repaired it
                return
            aside = set_aside(self.folder)
            with suppress(sqlite3.DatabaseError), closing(_cache_in(aside)) as old:
                _copy_readable(old, self._opened())
            self._opened().add("format", json.dumps({"format": FORMAT}), tag=time.time())
        warn(
            f"The answer cache was damaged, and is set aside as {aside}. The {len(self):,} answers "
            "that could be read are kept; any others will be asked again."
        )


def _cache_in(folder: Path) -> Any:
    return diskcache.Cache(folder, disk=_TextOnly, eviction_policy="none", cull_limit=0)


def _stored_at(cache: Any, key: str) -> float | None:
    tag = cache.get(key, tag=True)[1]
    return tag if isinstance(tag, float) else None


def _copy_readable(old: Any, new: Any) -> None:
    """Copy every entry that can still be read from a damaged cache into a new one.

    Listing the keys stops at a damaged page, so they are listed from both ends, in two orders.
    """
    keys: dict[str, None] = {}
    for listing in (iter, reversed, lambda c: c.iterkeys(), lambda c: c.iterkeys(reverse=True)):
        with suppress(sqlite3.DatabaseError):
            for key in listing(old):
                keys[key] = None
    with new.transact():
        for key in keys:
            with suppress(sqlite3.DatabaseError):
                text, stored = old.get(key, tag=True)
                if isinstance(text, str):
                    new.set(key, text, tag=stored)
