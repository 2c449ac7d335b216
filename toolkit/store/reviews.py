"""A person's checks, which no pruning removes. They are a log: a row's last entry counts."""

import json
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.store.databases import Database, key_of

REVIEWS = Database(
    "reviews",
    [
        "CREATE TABLE checks (field TEXT, cells INTEGER, value TEXT, PRIMARY KEY (field, cells))",
        "CREATE TABLE draws (field TEXT, of_table INTEGER, seed TEXT, size INTEGER,"
        " PRIMARY KEY (field, of_table, seed, size))",
    ],
    [
        "ALTER TABLE checks RENAME TO old_checks",
        "ALTER TABLE draws RENAME TO old_draws",
        "ALTER TABLE old_draws ADD COLUMN migrated INTEGER DEFAULT 0",
        "CREATE TABLE wordings (id INTEGER UNIQUE, field INTEGER, wording TEXT, run TEXT)",
        "CREATE TABLE checks (wording INTEGER, cells INTEGER, value TEXT, made_for INTEGER,"
        " made REAL)",
        "CREATE INDEX checks_by_wording ON checks (wording, cells)",
        "CREATE TABLE pools (id INTEGER UNIQUE, population INTEGER, rows BLOB)",
        "CREATE TABLE draws (wording INTEGER, seed TEXT, pool INTEGER, reach INTEGER,"
        " UNIQUE (wording, seed, pool))",
    ],
    ["ALTER TABLE checks ADD COLUMN export TEXT DEFAULT ''"],
)


class Entry(NamedTuple):
    """A person's `value`, or None to withdraw one, and the wording that it was `made_for`.

    `export` names the file of ours that it was typed into, if any.
    """

    value: Any
    made_for: str
    export: str = ""


class Draw(NamedTuple):
    """A pool's `rows` in a random order, in which a review has come as far as `reach`.

    If the pool was itself a random sample of a table, `population` is that table's size.
    """

    seed: str
    pool: int
    rows: NDArray[np.int64]
    reach: int
    population: int | None

    @classmethod
    def of(cls, seed: str, rows: Any, reach: int = 0, population: int | None = None) -> "Draw":
        return cls(seed, key_of(rows.tobytes().hex(), str(population)), rows, reach, population)


def wordings(field: str) -> dict[str, str]:
    """Each wording under which a field of this name was checked, with its run; newest first."""
    query = "SELECT wording, run FROM wordings WHERE field = ? AND json_valid(wording)"
    return dict(_select(f"{query} ORDER BY rowid DESC", key_of(field)))


def entries(
    of: Iterable[str], until: float = np.inf, rows: Iterable[int] | None = None, export: str = ""
) -> dict[int, Entry]:
    """The last entry under these wordings for each row, or for these, as of a Unix time.

    With an `export`, the last that came from it.
    """
    some = "" if rows is None else f"AND cells {_among(rows)}"
    found = _select(
        "SELECT cells, value, w.wording FROM checks c JOIN wordings w ON id = made_for WHERE"
        f" c.wording {_among(map(key_of, of))} {some} AND made <= ? AND ? IN ('', export)"
        " AND json_valid(value) ORDER BY c.rowid",
        until,
        export,
    )
    return {cells: Entry(json.loads(value), made_for) for cells, value, made_for in found}


def draws(of: Iterable[str]) -> list[Draw]:
    """The draws made under these wordings, oldest first."""
    found = _select(
        "SELECT seed, pool, rows, MAX(reach), population FROM draws JOIN pools ON id = pool"
        f" WHERE wording {_among(map(key_of, of))} GROUP BY seed, pool ORDER BY MIN(draws.rowid)"
    )
    return [Draw(seed, pool, np.frombuffer(ids, "<i8"), *rest) for seed, pool, ids, *rest in found]


def add(
    field: str, wording: str, run: str, checks: Mapping[int, Entry], drawn: Iterable[Draw] = ()
) -> None:
    """Log checks and draws under a wording, all or none."""
    ids = {text: key_of(text) for text in {wording, *(e.made_for for e in checks.values())}}
    own, now = ids[wording], time.time()
    lines = [
        (own, key, json.dumps(value), ids[made_for], now, export)
        for key, (value, made_for, export) in checks.items()
    ]
    with REVIEWS.open() as db:
        named = [(number, key_of(field), text) for text, number in ids.items()]
        db.executemany("INSERT OR IGNORE INTO wordings VALUES (?, ?, ?, '')", named)
        db.execute("UPDATE wordings SET run = ? WHERE id = ?", (run, own))
        db.executemany("INSERT INTO checks VALUES (?, ?, ?, ?, ?, ?)", lines)
        for draw in drawn:
            db.execute(
                "INSERT INTO pools VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE"
                " SET rows = excluded.rows WHERE length(excluded.rows) > length(rows)",
                (draw.pool, draw.population, draw.rows.astype("<i8").tobytes()),
            )
            db.execute(
                "INSERT INTO draws VALUES (?, ?, ?, ?) ON CONFLICT (wording, seed, pool) DO UPDATE"
                " SET reach = MAX(reach, excluded.reach)",
                (own, draw.seed, draw.pool, draw.reach),
            )


def old_checks(field: str) -> dict[int, Any]:
    """The checks of format 1, which name no question, that no question has taken over."""
    query = "SELECT cells, value FROM old_checks WHERE field = ? AND json_valid(value)"
    found = _select(query, field.encode("utf-8", "replace").decode())
    return {cells: json.loads(value) for cells, value in found}


def old_draws(*, unmigrated: bool = False) -> list[tuple[str, int, str, int]]:
    """The draws of format 1: the field, the table's digest, the seed and the size."""
    query = "SELECT field, of_table, seed, MAX(size) FROM old_draws WHERE NOT (migrated AND ?)"
    return _select(f"{query} GROUP BY 1, 2, 3", unmigrated)


def end_migration(taken: Iterable[tuple[str, int]]) -> None:
    with REVIEWS.open() as db:
        db.executemany("DELETE FROM old_checks WHERE field = ? AND cells = ?", taken)
        db.execute("UPDATE old_draws SET migrated = 1")


def _select(query: str, *values: object) -> list[Any]:
    if not REVIEWS.path.exists():
        return []
    with REVIEWS.open() as db:
        return db.execute(query, values).fetchall()


def _among(keys: Iterable[int]) -> str:
    return f"IN ({', '.join(f'{key:d}' for key in keys)})"
