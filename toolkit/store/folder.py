"""The `Store` object, which is handed to all code that reads or writes stored data."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Self

import pandas as pd

from toolkit.files import StrPath, home
from toolkit.store import caches, migrations
from toolkit.store.answers import AnswerCache
from toolkit.store.batches import Batches
from toolkit.store.checks import CheckDatabase
from toolkit.store.claims import Claims
from toolkit.store.databases import Database
from toolkit.store.records import CheckStore, Description, RunStore
from toolkit.store.runs import RunFiles
from toolkit.store.uses import UsedKeys, UseFiles


class Store:
    """A folder that holds cached answers and vectors, past runs, and people's checks.

    Nothing is created on disk until something is saved.

    Args:
        folder: Where the files are. Use a local disk: SQLite is not safe on network shares.

    Example:
        store = toolkit.store.Store("client-store")
        result = analysis.run(table, store=store)
        toolkit.history(store=store)
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = folder = Path(folder).expanduser().absolute()
        self.run_files = RunFiles(folder / "runs")
        check_upgrades = migrations.check_upgrades(self.run_files)
        self.check_database = CheckDatabase(Database(folder / "reviews.sqlite", check_upgrades))
        self.embeddings = Database(folder / "embeddings.sqlite", [caches.EMBEDDINGS_TABLES])
        self.packs = Database(folder / "packs.sqlite", [caches.PACKS_TABLES])
        self._spellings = Database(folder / "spellings.sqlite", [caches.SPELLINGS_TABLES])
        self.uses = UseFiles(folder / "uses")
        self.other_uses = UseFiles(folder / "other-uses")
        self.receipts = folder / "exports"
        self.workbench = folder / "workbench"
        # Only pruning and erasing go behind these two, so other storage can take their place.
        self.runs: RunStore = self.run_files
        self.checks: CheckStore = self.check_database
        self._used: UsedKeys | None = None

    @property
    def vectors(self) -> caches.VectorCache:
        return caches.VectorCache(self.embeddings, self._note_use)

    @property
    def spellings(self) -> caches.Spellings:
        return caches.Spellings(self._spellings, self._note_use)

    @property
    def pack_sizes(self) -> caches.PackSizes:
        return caches.PackSizes(self.packs, self._note_use)

    def answers(self, *, read_only: bool = False) -> AnswerCache:
        """A new connection to the answer cache. Close it after use."""
        return AnswerCache(self.folder / "answers", self._note_use, read_only=read_only)

    def claims(self) -> Claims:
        """Return a new set of row locks for one run, so that runs do not pay for the same row."""
        return Claims(self.folder)

    def batches(self, owner: str) -> Batches:
        """Return the records of the jobs that were submitted to a provider's Batch API for `owner`.

        `owner` is a hash of the model, its settings and the answer schema.
        """
        return Batches(self.folder / "batches", owner)

    def for_one_run(self) -> Self:
        """Return a view of this store that records which cached answers and vectors are used.

        `save_run` saves that record, so that `erase` can later find the run's data.
        """
        store = copy.copy(self)
        store._used = UsedKeys()
        return store

    def save_run(
        self, run_id: str, description: Description, tables: Mapping[str, pd.DataFrame]
    ) -> None:
        """Save a run, with the list of what it has used since `for_one_run`."""
        if self._used is not None:
            self.uses.save(run_id, self._used.distinct())
        self.runs.save(run_id, description, tables)

    @contextmanager
    def for_other_work(self, subjects: set[int]) -> Iterator[Self]:
        """Yield a view of this store that records which cache entries a job outside any run uses.

        Finding themes is such a job. `subjects` identifies the data that the job concerns, as
        hashes of rows, of code definitions or of run ids, and the `with` block may add more. When a
        run that shares any of those hashes is erased, the recorded cache entries are erased too.
        """
        store = self.for_one_run()
        try:
            yield store
        finally:
            store._note_use(subjects)
            if store._used is not None:
                keys = store._used.distinct()
                self.other_uses.save(sha256(keys.tobytes()).hexdigest()[:20], keys)

    def __repr__(self) -> str:
        return f"Store({str(self.folder)!r})"

    def _note_use(self, keys: Iterable[int]) -> None:
        if self._used is not None:
            self._used.add(keys)


def user_store() -> Store:
    """Return the user's default store.

    Only public functions may use it as a default. Internal code must be passed a store.
    """
    return _store_in(home().absolute())


@lru_cache(8)
def _store_in(folder: Path) -> Store:
    """Return the `Store` for a folder, and the same object on every call.

    The object remembers which files it has checked for damage, which saves checking them again.
    """
    return Store(folder)
