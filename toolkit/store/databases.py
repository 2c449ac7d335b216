"""Two small SQLite files: people's reviews, which stay, and embeddings, which may be pruned."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from toolkit.errors import check_format
from toolkit.files import home
from toolkit.store.faults import reporting

FORMAT = 1
_TABLES = {
    "reviews": [
        "checks (field TEXT, cells INTEGER, value TEXT, PRIMARY KEY (field, cells))",
        "draws (field TEXT, of_table INTEGER, seed TEXT, size INTEGER,"
        " PRIMARY KEY (field, of_table, seed, size))",
    ],
    "embeddings": [
        "vectors (key INTEGER UNIQUE, vector BLOB, stored REAL)",
        "sources (scope INTEGER, key TEXT, vector BLOB, stored REAL, UNIQUE (scope, key))",
        "reuses (scope INTEGER, key TEXT, source TEXT, similarity REAL, stored REAL,"
        " UNIQUE (scope, key))",
    ],
}


def path_of(name: str) -> Path:
    return home() / f"{name}.sqlite"


@contextmanager
def database(name: str) -> Iterator[sqlite3.Connection]:
    """One transaction."""
    path = path_of(name)
    with reporting(f"use the {name}", path), closing(sqlite3.connect(path, timeout=60)) as db, db:
        found = db.execute("PRAGMA user_version").fetchone()[0]
        if not found:
            for table in _TABLES[name]:
                db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            db.execute(f"PRAGMA user_version = {FORMAT}")
        check_format(f"The file {path}", found or FORMAT, FORMAT)
        yield db


def drop_embeddings(before: float = float("inf")) -> None:
    """Delete those stored before a Unix time."""
    if path_of("embeddings").exists():
        with database("embeddings") as db:
            for table in _TABLES["embeddings"]:
                db.execute(f"DELETE FROM {table.split()[0]} WHERE stored < ?", (before,))
            db.commit()
            db.execute("VACUUM")
