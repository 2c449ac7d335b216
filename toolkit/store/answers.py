"""The cache of answers: JSON text in diskcache, never pickled and never evicted unasked."""

import json
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import diskcache
from diskcache.core import MODE_RAW

from toolkit.errors import ToolkitError, check_format, warn
from toolkit.files import home
from toolkit.store.databases import DISK_ERRORS, is_damage, mending, reporting, set_aside

FORMAT = 1
_Value = TypeVar("_Value")


class _TextOnly(diskcache.Disk):  # type: ignore[misc]
    """Unpickling would let whoever can write to the folder run code in the reader."""

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: Any, value: Any, read: bool) -> Any:
        return value if mode == MODE_RAW else None

    def remove(self, file_path: str) -> None:
        """We write no side files, so none that an entry names is ours to delete."""


class AnswerCache:
    """Entries by key. Several processes may use it at once; a damaged entry is a miss.

    An entry's tag is the time when it was stored. Those without one count as stored with the entry
    "format", which is the latest that they can be.
    """

    def __init__(self) -> None:
        self.folder = home() / "answers"
        self._cache: Any = None
        self._folder_id = 0
        about = self.get("format") or {"format": FORMAT}
        check_format(f"The cache in {self.folder}", about.get("format"), FORMAT)
        if self._use("open", lambda cache: _stored_at(cache, "format")) is None:
            self.put("format", about)

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            text = self._use("read", lambda cache: cache.get(key))
            entry = json.loads(text) if text else None
        except (ToolkitError, ValueError, TypeError, RecursionError):
            return None
        return entry if isinstance(entry, dict) else None

    def put(self, key: str, entry: dict[str, Any]) -> None:
        self._use("write to", lambda cache: cache.set(key, json.dumps(entry), tag=time.time()))

    def drop(self, key: str) -> None:
        self._use("write to", lambda cache: cache.delete(key))

    def __len__(self) -> int:
        return max(0, self._use("read", len) - 1)

    def size_in_bytes(self) -> int:
        return int(self._use("read", lambda cache: cache.volume()))

    def drop_oldest(self, count: int) -> None:
        self._prune(lambda cache: islice((key for key in cache if key != "format"), count))

    def drop_before(self, moment: float) -> None:
        """Delete the entries stored before a Unix time."""

        def older(cache: Any) -> Iterable[str]:
            undated = _stored_at(cache, "format") or moment
            return (key for key in cache if (_stored_at(cache, key) or undated) < moment)

        self._prune(older)

    def compact(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # it warns of each thing that it tidies
            self._use("prune", lambda cache: cache.check(fix=True))

    def close(self) -> None:
        """Close this thread's connection. Any later use opens another."""
        if self._cache is not None:
            self._cache.close()

    def _prune(self, choose: Callable[[Any], Iterable[str]]) -> None:
        def delete(cache: Any) -> None:
            keys = {*choose(cache)} - {"format"}
            with cache.transact():
                for key in keys:
                    cache.delete(key)

        self._use("prune", delete)
        self.compact()

    def _use(self, action: str, work: Callable[[Any], _Value]) -> _Value:
        try:
            return work(self._opened())
        except DISK_ERRORS as error:
            with reporting(f"{action} the answer cache", self.folder):
                if not is_damage(error):
                    raise
                self._mend()
                return work(self._opened())

    def _opened(self) -> Any:
        if self._cache is None:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._folder_id = self.folder.stat().st_ino
            self._cache = _cache_in(self.folder)
        return self._cache

    def _mend(self) -> None:
        self.close()
        self._cache = None
        with mending():
            if self.folder.stat().st_ino != self._folder_id:  # another run has mended it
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
    """A listing ends at a bad page, so the keys are listed from both ends, in both orders."""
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
