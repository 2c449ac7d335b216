"""All the code that understands what earlier releases stored.

| What | Written by | Handled by |
|---|---|---|
| Checks, format 1 | 0.1.0 | `check_upgrades`; `unassigned_checks` for those that fit no one run |
| Checks, format 3 | 0.2.0 | `check_upgrades` |
| Runs without notes, or with unmasked kept columns | 0.1.0 | `upgrade_run` |
| Run ids without microseconds | 0.1.0, 0.2.0 | `time_in` |
| Answers without a record of their spelling | 0.1.0 | `spellings_in_runs` |
| Vectors stored under an encoder's nickname | 0.1.0, 0.2.0 | `vectors_of_0_2_0` |
| Runs without a list of what they used | 0.1.0, 0.2.0 | `UnlistedRun` |
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.digests import Keys, key_of, random_order, row_ids
from toolkit.errors import ToolkitError
from toolkit.presets import Schema
from toolkit.question import Question
from toolkit.redact import redact_value
from toolkit.store.caches import VectorCache
from toolkit.store.databases import Upgrade
from toolkit.store.records import CheckStore, Description, Draw, Entry, RunStore, Tables
from toolkit.store.saved import questions_of, schema_of, strings_in
from toolkit.tables import matching, plain_values

UNASSIGNED = "0.1.0"  # stands for the run of checks that name no question
_LENGTH_OF_OLD_IDS = len("20260101-120000-a1b2c3")
_LOCAL_ENCODERS = ("auto", "minilm", "multilingual", "ngrams")


# Runs


def time_in(run_id: str) -> str:
    """Return the part of a run's id by which runs can be sorted by their start time.

    Ids from older releases end in random characters after the seconds, and those are cut off.
    """
    return run_id.rpartition("-")[0] if len(run_id) == _LENGTH_OF_OLD_IDS else run_id


def upgrade_description(description: Description) -> Description:
    """Add `partial` to a run saved by 0.1.0: whether a limit left out some of the table."""
    source = description["about"]["source"]
    if _is_from_0_1_0(description):
        source.setdefault("partial", source.get("limit") == sum(description["counts"].values()))
    return description


def upgrade_run(description: Description, tables: Tables) -> tuple[Description, Tables]:
    """A loaded run as today's release would have saved it."""
    if _is_from_0_1_0(description):
        for name in tables.keys() & {"frame", "members"}:
            _mask_kept_copies(tables[name], description)
    return upgrade_description(description), tables


def _is_from_0_1_0(description: Description) -> bool:
    return "notes" not in description["about"]


def _mask_kept_copies(table: pd.DataFrame, description: Description) -> None:
    """Mask contact details, in place, in the passthrough columns of a run saved by 0.1.0.

    That release masked the `redact` columns when it sent them, but saved them unmasked.
    """
    answers = schema_of(description).columns
    kept = [label for label in table if label not in answers]
    for name in description["analysis"].get("redact") or ():
        for label in matching(f"source.{name}", kept) or matching(name, kept):
            cells = plain_values(table[label])
            masked = pd.Series([redact_value(cell) for cell in cells], table.index, object)
            changed = masked.to_numpy() != pd.Series(cells, dtype=object).to_numpy()
            if changed.any():
                table[label] = table[label].astype(object).mask(changed, masked).infer_objects()


def spellings_in_runs(
    runs: RunStore, address: str, model: str, schema: Schema
) -> Iterator[tuple[int | None, dict[str, Any]]]:
    """The `max_tokens` and `expected_json` of past runs with this model and an equal schema.

    The cache keys of 0.1.0 contain both as they were written, and only its runs record them.
    """
    for run in runs.describe():
        settings, fields = run["analysis"]["model"], run["analysis"]["preset"]["expected_json"]
        same_model = (run["about"]["address"], settings["name"]) == (address, model)
        if same_model and list(fields) == list(schema.canonical):
            with suppress(ToolkitError):
                if Schema(fields).canonical == schema.canonical:
                    yield settings["max_tokens"], fields


@dataclass(frozen=True, eq=False)
class UnlistedRun:
    """A run from an older release, which did not record which cache entries it used.

    To erase such a run, its entries are recognised by their content and the time they were stored.

    `started` and `saved` are Unix times. `saved` is too late if the store has been copied since.
    """

    run_id: str
    description: Description
    runs: RunStore
    started: float
    saved: float

    def may_have_used_answer(self, answer: dict[str, Any], stored: float | None) -> bool:
        if self._uses_matcher or answer.keys() != self._schema.expected_json.keys():
            return False
        if stored is not None and stored > max(self._ended, self.saved):
            return False
        # The answers for the parts of a large group were merged, and are not in the run's rows.
        if self._settings.get("group_by"):
            return True
        return _texts_in(answer) in self._answer_texts

    def period_of_vectors(self, rows: Keys) -> tuple[float, float]:
        """The first and last time at which a vector that this run used may have been stored.

        Vectors from before the run count if they were paid for, or if it has any of these `rows`.
        The period is empty if the run used no vectors.
        """
        shortcut = self._settings.get("cascade") or self._settings.get("semantic_cache")
        if not shortcut and not self._uses_matcher:
            return 0, -1
        were_paid_for = shortcut and shortcut["embeddings"] not in _LOCAL_ENCODERS
        has_those_rows = np.isin(self._tables["units"]["key"], rows[rows != 0]).any()
        return 0 if were_paid_for or has_those_rows else self.started, self._ended

    @property
    def used_packs(self) -> bool:
        return bool(self._settings.get("pack"))

    @property
    def _settings(self) -> dict[str, Any]:
        return dict(self.description["analysis"])

    @property
    def _uses_matcher(self) -> bool:
        return bool(self._settings["model"]["name"] == "local:match")

    @property
    def _ended(self) -> float:
        return float(self.started + self.description["usage"]["seconds"] + 2)  # ids round down

    @cached_property
    def _schema(self) -> Schema:
        return schema_of(self.description)

    @cached_property
    def _tables(self) -> Tables:
        return self.runs.load(self.run_id)[1]

    @cached_property
    def _answer_texts(self) -> set[tuple[str, ...]]:
        frame = self._tables["frame"]
        answers = frame.loc[frame["status"] == "done", _answer_columns(frame, self._schema.columns)]
        return {_texts_in(row) for row in answers.to_numpy().tolist()}


def _texts_in(values: object) -> tuple[str, ...]:
    return tuple(sorted(strings_in(values)))


def _answer_columns(frame: pd.DataFrame, fields: Iterable[str]) -> list[str]:
    return [f"answer.{field}" if f"answer.{field}" in frame else field for field in fields]


# Vectors


def vectors_of_0_2_0(
    cache: VectorCache, encoder: str, texts: Sequence[str]
) -> dict[str, bytes] | None:
    """Return the embeddings that Rowsight 0.2.0 cached for `texts`, or None if any is missing.

    A cascade chooses its rows by their vectors, so its rerun is free only with exactly these.
    """
    if not cache.of_texts([encoder], texts[:1]):
        return None
    vectors = cache.of_texts([encoder], texts)
    return vectors if len(vectors) == len(set(texts)) else None


# Checks

_CHECKS_FORMAT_1 = [
    "CREATE TABLE checks (field TEXT, cells INTEGER, value TEXT, PRIMARY KEY (field, cells))",
    "CREATE TABLE draws (field TEXT, of_table INTEGER, seed TEXT, size INTEGER,"
    " PRIMARY KEY (field, of_table, seed, size))",
]
_CHECKS_FORMAT_2 = [
    "ALTER TABLE checks RENAME TO old_checks",
    "ALTER TABLE draws RENAME TO old_draws",
    "ALTER TABLE old_draws ADD COLUMN migrated INTEGER DEFAULT 0",
    "CREATE TABLE wordings (id INTEGER UNIQUE, field INTEGER, wording TEXT, run TEXT)",
    "CREATE TABLE checks (wording INTEGER, cells INTEGER, value TEXT, made_for INTEGER, made REAL)",
    "CREATE INDEX checks_by_wording ON checks (wording, cells)",
    "CREATE TABLE pools (id INTEGER UNIQUE, population INTEGER, rows BLOB)",
    "CREATE TABLE draws (wording INTEGER, seed TEXT, pool INTEGER, reach INTEGER,"
    " UNIQUE (wording, seed, pool))",
]
_CHECKS_FORMAT_3 = ["ALTER TABLE checks ADD COLUMN export TEXT DEFAULT ''"]
_TABLES_OF_FORMAT_4 = [
    "ALTER TABLE draws RENAME TO draws_3",
    "CREATE TABLE questions (id INTEGER UNIQUE, question TEXT, run TEXT)",
    "CREATE TABLE entries (question INTEGER, row INTEGER, value TEXT, made_for INTEGER,"
    " export TEXT, passage TEXT, made REAL)",
    "CREATE INDEX entries_by_question ON entries (question, row)",
    "CREATE TABLE draws (question INTEGER, seed TEXT, pool INTEGER, reach INTEGER,"
    " UNIQUE (question, seed, pool))",
]


def check_upgrades(runs: RunStore) -> list[Upgrade]:
    """List the steps that upgrade the database of checks, one for each format version."""
    return [_CHECKS_FORMAT_1, _CHECKS_FORMAT_2, _CHECKS_FORMAT_3, partial(_to_format_4, runs)]


def unassigned_question(field: str) -> Question:
    """Return a placeholder `Question` under which to keep checks from Rowsight 0.1.0.

    That release recorded only the name of the answer column, and not the prompt.
    """
    return Question("", field.encode("utf-8", "replace").decode(), {"type": UNASSIGNED})


def unassigned_checks(
    store: CheckStore, column: str, question: Question, keys: Keys, table_keys: Keys
) -> tuple[dict[int, Entry], list[Draw]]:
    """Find the checks from Rowsight 0.1.0 that fit these rows and this question.

    Returns them by row key, together with the random samples that they were part of.

    Args:
        store: Where the checks are.
        column: The name of the answer column.
        question: What they are taken to have been made for.
        keys: The keys of the answered rows.
        table_keys: The keys of all rows, by which 0.1.0 identified a table.
    """
    stand_in, ours = [unassigned_question(column).text], set(keys.tolist())
    entries = {
        entry.row: Entry(entry.row, entry.value, question.text)
        for entry in store.entries(stand_in)
        if entry.row in ours and entry.value in question.values
    }
    of_table = [draw for draw in store.draws(stand_in) if draw.pool == table_keys.sum()]
    return entries, [_draw_of_0_1_0(keys, draw.seed, draw.reach) for draw in of_table]


def _to_format_4(runs: RunStore, db: sqlite3.Connection) -> None:
    """Upgrade the database of checks to format 4.

    That format holds no examples, definitions or quotes, and adds yes-or-no answers about passages.
    """
    for statement in _TABLES_OF_FORMAT_4:
        db.execute(statement)
    _move_checks_of_0_1_0(db, runs)
    _move_checks_of_0_2_0(db)
    for table in ("old_checks", "old_draws", "wordings", "checks", "draws_3"):
        db.execute(f"DROP TABLE {table}")


def _move_checks_of_0_2_0(db: sqlite3.Connection) -> None:
    questions, ids = {}, {}
    query = "SELECT id, wording, run FROM wordings WHERE json_valid(wording) ORDER BY rowid"
    for old_id, wording, run_id in db.execute(query).fetchall():
        questions[old_id] = Question.from_schema(*json.loads(wording))
        ids[old_id] = _insert_question(db, questions[old_id], run_id)
    query = "SELECT * FROM checks WHERE json_valid(value) ORDER BY rowid"
    for wording, row, text, made_for, made, export in db.execute(query).fetchall():
        if wording in ids and made_for in ids:
            value = json.dumps(questions[made_for].without_quotes(json.loads(text)))
            db.execute(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, 'null', ?)",
                (ids[wording], row, value, ids[made_for], export, made),
            )
    for wording, *draw in db.execute("SELECT * FROM draws_3 ORDER BY rowid").fetchall():
        if wording in ids:
            _insert_reach(db, ids[wording], *draw)


class _Claim(NamedTuple):
    """The checks from 0.1.0 that may belong to one run, because its review sampled their rows."""

    question: Question
    column: str
    run_id: str
    checks: dict[int, Any]
    draws: list[Draw]


def _move_checks_of_0_1_0(db: sqlite3.Connection, runs: RunStore) -> None:
    """File each check from 0.1.0 under the question of the run whose review sampled its row.

    A check that fits several questions, or none, is filed under a placeholder question.
    """
    query = "SELECT field, cells, value FROM old_checks WHERE json_valid(value)"
    checks = {(field, row): json.loads(value) for field, row, value in db.execute(query)}
    query = "SELECT field, of_table, seed, MAX(size) FROM old_draws GROUP BY 1, 2, 3"
    draws = db.execute(query).fetchall()
    # 0.2.0 did this on first use, and left only what it could not assign.
    is_due = db.execute("SELECT 1 FROM old_draws WHERE NOT migrated").fetchone()
    claims = list(_claims(runs, checks, draws)) if is_due else []
    claimed = {(c.question.text, c.column, row) for c in claims for row in c.checks}
    claimants = Counter((column, row) for _, column, row in claimed)
    for question, column, run_id, found, its_draws in claims:
        own = {row: value for row, value in found.items() if claimants[column, row] == 1}
        _insert(db, question, run_id, own, its_draws)
    left = {key: value for key, value in checks.items() if claimants[key] != 1}
    no_rows = np.array([], np.int64)
    for column in {column for column, _ in left}:
        own = {row: value for (field, row), value in left.items() if field == column}
        # 0.1.0 stored a digest of the table, and not its rows.
        drawn = [Draw(seed, t, no_rows, n, None) for field, t, seed, n in draws if field == column]
        _insert(db, unassigned_question(column), UNASSIGNED, own, drawn)


def _claims(
    runs: RunStore, checks: dict[tuple[str, int], Any], draws: list[Any]
) -> Iterator[_Claim]:
    met: list[Question] = []
    for description, tables in _runs_of_0_1_0(runs):
        frame, table_keys = tables["frame"], tables["units"]["key"].to_numpy()
        keys = table_keys[(frame["status"] == "done").to_numpy(dtype=bool)]
        for question in questions_of(description):
            (column,) = _answer_columns(frame, [question.field])
            its_draws = [
                _draw_of_0_1_0(keys, seed, size)
                for field, table, seed, size in draws
                if (field, table) == (column, table_keys.sum())
            ]
            reached = [row for draw in its_draws for row in draw.rows[: draw.reach].tolist()]
            rows = keys[row_ids(keys).isin(reached)].tolist()
            found = {row: checks[column, row] for row in rows if (column, row) in checks}
            if its_draws and all(value in question.values for value in found.values()):
                met.append(question)
                first = next(filter(question.accepts_checks_of, met))
                yield _Claim(first, column, description["about"]["run_id"], found, its_draws)


def _runs_of_0_1_0(runs: RunStore) -> Iterator[tuple[Description, Tables]]:
    for description in filter(_is_from_0_1_0, runs.describe()):
        with suppress(ToolkitError):
            yield runs.load(description["about"]["run_id"])


def _draw_of_0_1_0(keys: Keys, seed: str, size: int) -> Draw:
    return Draw.of(seed, row_ids(keys).to_numpy()[random_order(keys, seed)], size)


def _insert(
    db: sqlite3.Connection,
    question: Question,
    run_id: str,
    checks: dict[int, Any],
    draws: Iterable[Draw],
) -> None:
    own = _insert_question(db, question, run_id)
    lines = [(own, row, json.dumps(value), own) for row, value in checks.items()]
    db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, '', 'null', 0)", lines)
    for draw in draws:
        rows = draw.rows.astype("<i8").tobytes()
        db.execute("INSERT OR IGNORE INTO pools VALUES (?, NULL, ?)", (draw.pool, rows))
        _insert_reach(db, own, draw.seed, draw.pool, draw.reach)


def _insert_question(db: sqlite3.Connection, question: Question, run_id: str) -> int:
    db.execute(
        "INSERT INTO questions VALUES (?1, ?2, ?3)"
        " ON CONFLICT (id) DO UPDATE SET run = ?3 WHERE ?3 != ''",
        (key_of(question.text), question.text, run_id),
    )
    return key_of(question.text)


def _insert_reach(db: sqlite3.Connection, question: int, seed: str, pool: int, reach: int) -> None:
    db.execute(
        "INSERT INTO draws VALUES (?, ?, ?, ?) ON CONFLICT (question, seed, pool)"
        " DO UPDATE SET reach = MAX(reach, excluded.reach)",
        (question, seed, pool, reach),
    )
