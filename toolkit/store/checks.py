"""A SQLite file of checks: people's confirmations and corrections of a model's answers.

Pruning the store never removes them.
"""

import json
import time
from collections.abc import Collection, Iterable

import numpy as np

from toolkit.digests import key_of
from toolkit.store.databases import Database
from toolkit.store.records import Draw, Entry, Passage


class CheckDatabase:
    """Stores people's confirmations and corrections of answers (checks) in SQLite.

    It implements `CheckStore`, which documents the methods.
    """

    def __init__(self, database: Database) -> None:
        self.database = database

    def questions(self) -> dict[str, str]:
        query = (
            "SELECT question, run FROM questions WHERE run != '' AND json_valid(question)"
            " ORDER BY rowid DESC"
        )
        with self.database.read() as db:
            return dict(db.execute(query))

    def entries(
        self, questions: Collection[str], rows: Collection[int] | None = None
    ) -> list[Entry]:
        of_rows = "" if rows is None else f"AND row {_among(rows)}"
        query = (
            "SELECT row, value, q.question, export, passage, made"
            " FROM entries e JOIN questions q ON q.id = made_for"
            f" WHERE e.question {_among(map(key_of, questions))} {of_rows}"
            " AND json_valid(value) AND json_valid(passage) ORDER BY e.rowid"
        )
        with self.database.read() as db:
            found = db.execute(query).fetchall()
        return [
            Entry(row, json.loads(value), made_for, export, _passage(passage), made)
            for row, value, made_for, export, passage, made in found
        ]

    def draws(self, questions: Collection[str]) -> list[Draw]:
        query = (
            "SELECT seed, pool, rows, MAX(reach), population FROM draws JOIN pools ON id = pool"
            f" WHERE question {_among(map(key_of, questions))}"
            " GROUP BY seed, pool ORDER BY MIN(draws.rowid)"
        )
        with self.database.read() as db:
            return [
                Draw(seed, pool, np.frombuffer(rows, "<i8"), reach, population)
                for seed, pool, rows, reach, population in db.execute(query)
            ]

    def add(
        self, question: str, run_id: str, entries: Iterable[Entry], draws: Iterable[Draw] = ()
    ) -> None:
        entries, now = list(entries), time.time()
        ids = {text: key_of(text) for text in {question, *(entry.made_for for entry in entries)}}
        lines = [
            (ids[question], row, json.dumps(value), ids[made_for], export, json.dumps(passage), now)
            for row, value, made_for, export, passage, _ in entries
        ]
        with self.database.open() as db:
            db.executemany("INSERT OR IGNORE INTO questions VALUES (?2, ?1, '')", ids.items())
            db.execute("UPDATE questions SET run = ? WHERE id = ?", (run_id, ids[question]))
            db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", lines)
            for draw in draws:
                db.execute(
                    "INSERT INTO pools VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE"
                    " SET rows = excluded.rows WHERE length(excluded.rows) > length(rows)",
                    (draw.pool, draw.population, draw.rows.astype("<i8").tobytes()),
                )
                db.execute(
                    "INSERT INTO draws VALUES (?, ?, ?, ?) ON CONFLICT (question, seed, pool)"
                    " DO UPDATE SET reach = MAX(reach, excluded.reach)",
                    (ids[question], draw.seed, draw.pool, draw.reach),
                )

    def delete(self, question: str, rows: Collection[int], pools: Collection[int]) -> None:
        """Delete some of the review data for one prompt and answer field (`question`).

        This deletes people's checks of the rows whose keys are in `rows`, and the random review
        samples whose ids are in `pools`.
        """
        own = [key_of(question)]
        with self.database.open() as db:
            db.execute(f"DELETE FROM entries WHERE question = ? AND row {_among(rows)}", own)
            db.execute(f"DELETE FROM draws WHERE question = ? AND pool {_among(pools)}", own)

    def upgrade(self) -> None:
        """Bring the file itself to the latest format. Reading only upgrades a copy in memory."""
        if self.database.path.exists():
            with self.database.open():
                pass

    def compact(self) -> None:
        """Delete unused records from the database of checks, and shrink its file.

        Those are stored prompts and fields, and lists of the rows that were sampled for review.
        """
        if not self.database.path.exists():
            return
        has_checks = "SELECT question FROM entries UNION SELECT question FROM draws"
        with self.database.open() as db:
            db.execute("DELETE FROM pools WHERE id NOT IN (SELECT pool FROM draws)")
            db.execute(f"UPDATE questions SET run = '' WHERE id NOT IN ({has_checks})")
            db.execute(
                "DELETE FROM questions WHERE run = '' AND id NOT IN (SELECT made_for FROM entries)"
            )
        self.database.compact()


def _passage(text: str) -> Passage | None:
    return None if text == "null" else Passage(*json.loads(text))


def _among(keys: Iterable[int]) -> str:
    """Write an SQL `IN (...)` clause with these numbers inline.

    There may be more of them than SQLite allows as parameters.
    """
    return f"IN ({', '.join(f'{key:d}' for key in keys)})"
