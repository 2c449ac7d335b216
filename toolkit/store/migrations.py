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
    """Return a saved run's description, adding the key `partial` if Rowsight 0.1.0 saved it.

    `partial` says whether a row limit left out part of the input table.
    """
    source = description["about"]["source"]
    if _is_from_0_1_0(description):
        source.setdefault("partial", source.get("limit") == sum(description["counts"].values()))
    return description


def upgrade_run(description: Description, tables: Tables) -> tuple[Description, Tables]:
    """Convert a loaded run's description and tables from an older release to the current format."""
    if _is_from_0_1_0(description):
        for name in tables.keys() & {"frame", "members"}:
            _mask_kept_copies(tables[name], description)
    return upgrade_description(description), tables


def _is_from_0_1_0(description: Description) -> bool:
    return "notes" not in description["about"]


def _mask_kept_copies(table: pd.DataFrame, description: Description) -> None:
    """Hide contact details, in place, in a table of a run that Rowsight 0.1.0 saved.

    That release hid them in the `redact` columns before sending rows to a model. But where those
    columns were also copied into the result (`passthrough`), it saved the original text.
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
    """Yield `max_tokens` and `expected_json` of each past run with this model and an equal schema.

    Rowsight 0.1.0 built its cache keys from those two settings exactly as the user wrote them. Its
    saved runs are the only record of that wording, which is needed to find its cached answers.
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
        """Return the range of Unix times in which the embeddings that this run used were stored.

        The range normally starts when the run did. It starts at 0, to include all earlier
        embeddings, if the run used a paid embedding model or contains any of the row keys in
        `rows`. If the run used no embeddings, the range is the empty (0, -1).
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

    A cascade uses embeddings to choose which rows to send to the model. Repeating an old run with
    exactly these embeddings chooses the same rows, whose answers are already cached.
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
    """Find people's corrections from Rowsight 0.1.0 that can be applied to a run's answers.

    That release recorded only a column name with each one, and not the prompt. A correction applies
    if it is for one of these rows, and its value is valid for `question`. Returns them by row key,
    together with the random review samples that were taken from this table.

    Args:
        store: The store that holds people's confirmations and corrections.
        column: The name of the answer column.
        question: The prompt and answer field to which they will be attributed.
        keys: The hashes that identify the rows that have answers.
        table_keys: The hashes of all the table's rows. Their sum was 0.1.0's id for the table.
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
    """Upgrade the database of people's checks to format 4.

    Format 4 no longer stores a codebook's examples and definitions, or quotes from rows. It can
    also store a yes or no on whether a passage of text is about a code.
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
    """The corrections from Rowsight 0.1.0 that may belong to one run's answer column.

    That release did not record the run. These are attributed to `run_id` because their rows are in
    the random sample that a review of that run would have shown. `checks` maps row keys to values.
    """

    question: Question
    column: str
    run_id: str
    checks: dict[int, Any]
    draws: list[Draw]


def _move_checks_of_0_1_0(db: sqlite3.Connection, runs: RunStore) -> None:
    """Assign each correction saved by Rowsight 0.1.0 to the prompt and field that it was made for.

    That release did not record them, so they are taken from the run whose review sample contains
    the corrected row. If there are several candidates, or none, a placeholder is used.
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
