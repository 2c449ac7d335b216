"""The store's three smaller caches.

They hold text embeddings, how many rows may be packed into one request, and the exact JSON text in
which model settings were first written.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from toolkit.digests import key_of
from toolkit.store.databases import Database

OnUse = Callable[[Iterable[int]], None]

EMBEDDINGS_TABLES = [
    "CREATE TABLE vectors (key INTEGER UNIQUE, vector BLOB, stored REAL)",
    "CREATE TABLE sources (scope INTEGER, key TEXT, vector BLOB, stored REAL, UNIQUE (scope, key))",
    "CREATE TABLE reuses (scope INTEGER, key TEXT, source TEXT, similarity REAL, stored REAL,"
    " UNIQUE (scope, key))",
]
PACKS_TABLES = ["CREATE TABLE cleared (key INTEGER PRIMARY KEY, size INTEGER, stored REAL)"]
SPELLINGS_TABLES = [
    "CREATE TABLE spellings (meaning INTEGER, spelling TEXT, UNIQUE (meaning, spelling))"
]


class VectorCache:
    """A cache of text embeddings, as bytes, keyed by a hash of the embedding model and text."""

    def __init__(self, database: Database, on_use: OnUse) -> None:
        self._database, self._on_use = database, on_use

    def get(self, keys: Iterable[int]) -> dict[int, bytes]:
        """The vectors that are stored under any of these keys."""
        keys = list(keys)
        self._on_use(keys)
        with self._database.read() as db:
            query = "SELECT key, vector FROM vectors WHERE key = ?"
            return dict(row for key in keys for row in db.execute(query, [key]))

    def of_texts(self, encoder: Sequence[str], texts: Iterable[str]) -> dict[str, bytes]:
        """Return the stored embedding of each of these texts that has one.

        `encoder` is the list of strings that identifies the embedding model in the cache keys.
        """
        by_key = {key_of(*encoder, text): text for text in texts}
        return {by_key[key]: vector for key, vector in self.get(by_key).items()}

    def put(self, vectors: Mapping[int, bytes]) -> None:
        self._on_use(vectors)
        rows = [(key, vector, time.time()) for key, vector in vectors.items()]
        with self._database.open() as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)


class PackSizes:
    """Remembers how many rows may be sent to the model together in one request (packing).

    A run finds that number by an audit, which compares packed answers with answers to single rows.
    The number is stored under a key for each row, and is negative while the audit is unfinished.
    """

    def __init__(self, database: Database, on_use: OnUse) -> None:
        self._database, self._on_use = database, on_use

    def get(self, keys: Sequence[int]) -> list[int]:
        """The size stored under each key, or 0 where there is none."""
        self._on_use(keys)
        with self._database.read() as db:
            found = (db.execute("SELECT size FROM cleared WHERE key = ?", [key]) for key in keys)
            return [next(rows, [0])[0] for rows in found]

    def put(self, keys: Sequence[int], size: int) -> None:
        """Store `size`, the number of rows to send in one request, under each of these keys.

        Only a negative size, which marks an unfinished test of packing, is ever overwritten.
        """
        self._on_use(keys)
        with self._database.open() as db:
            db.executemany(
                "INSERT INTO cleared VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE"
                " SET size = ?2, stored = ?3 WHERE size < 0",
                [(key, size, time.time()) for key in keys],
            )


class Spellings:
    """Remembers the exact JSON text in which a model's settings and a schema were first written.

    The keys of cached answers contain that text. When equivalent settings are later written
    differently, the first text is used for the keys, so the same answers are found. The text is
    looked up by `meaning`, a hash of the settings after they have been normalised.
    """

    def __init__(self, database: Database, on_use: OnUse) -> None:
        self.database, self._on_use = database, on_use

    def get(self, meaning: int) -> list[str]:
        query = "SELECT spelling FROM spellings WHERE meaning = ? ORDER BY rowid"
        with self.database.read() as db:
            spellings = [spelling for (spelling,) in db.execute(query, [meaning])]
        self._on_use(map(key_of, spellings))
        return spellings

    def add(self, meaning: int, spellings: Iterable[str]) -> None:
        rows = [(meaning, spelling) for spelling in spellings]
        with self.database.open() as db:
            db.executemany("INSERT OR IGNORE INTO spellings VALUES (?, ?)", rows)

    def delete(self, is_unwanted: Callable[[str], bool]) -> None:
        """Delete each stored settings text for which `is_unwanted` is true, leaving no trace."""
        if not self.database.path.exists():
            return
        with self.database.open() as db:
            stored = db.execute("SELECT spelling FROM spellings").fetchall()
            unwanted = [row for row in stored if is_unwanted(row[0])]
            db.executemany("DELETE FROM spellings WHERE spelling = ?", unwanted)
        self.database.compact()
