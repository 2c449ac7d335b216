"""Access to the warehouse, a DuckDB or PostgreSQL database.

This covers transactions, replacing a table's rows, the log of writes to input tables, and the log
of computed indicators.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import duckdb
import pandas as pd
import sqlalchemy

from toolkit.config import blamed_on
from toolkit.errors import ToolkitError, check_format, warn, within
from toolkit.indicators.settings import TableName
from toolkit.sql import (
    database_errors,
    database_url,
    engine_for,
    expand_address,
    literal,
    quoted,
    send,
)
from toolkit.tables import column_of

FORMAT_VERSION = 1
INCOMING = "rowsight_incoming"
QUIET_WAIT = 10
LONGEST_WAIT = 600
Texts = list[list[str | None]]
# Each column's name, its type, and whether it has a default.
Columns = list[tuple[str, str, bool]]
# DuckDB lets one process open a file at a time. These locks make threads wait in the same way.
_file_locks: dict[Path, threading.Lock] = {}


class Transaction(ABC):
    dialect: ClassVar[str]
    # The SQL that gives a table a `rowid` column, which numbers rows in the order they were added.
    rowid: ClassVar[str] = ""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        # Table names need the catalog, since a DuckDB file may have the same name as a schema.
        [(self.catalog,)] = self.run("SELECT current_database()")

    def run(self, sql: str) -> list[Any]:
        return send(self._connection, sql)[1]

    @abstractmethod
    def frame(self, sql: str) -> pd.DataFrame: ...

    @abstractmethod
    def columns(self, table: TableName | str) -> Columns:
        """List a table's columns, if it exists. A plain string names a temporary table."""

    @abstractmethod
    def stage(self, select: str, texts: Texts) -> None:
        """Run `select` on a temporary table named `texts`, whose columns are c0, c1 and so on."""

    def lock(self, table: TableName, *, shared: bool = False) -> None:  # noqa: B027
        """Wait until no other transaction uses the table, then lock it. It need not exist yet."""

    def name(self, table: TableName) -> str:
        return quoted(table.catalog or self.catalog, table.schema, table.name)

    def column_names(self, table: TableName | str) -> set[str]:
        """Return a table's column names in lower case, or none if the table does not exist."""
        return {name.casefold() for name, _, _ in self.columns(table)}

    def ensure_schema(self, table: TableName) -> None:
        # Check first, since even CREATE SCHEMA IF NOT EXISTS needs a privilege that few users have.
        self.lock(table._replace(name=""))
        place = f"({literal(table.catalog or self.catalog, table.schema)})"
        if not self.count("information_schema.schemata", f"(catalog_name, schema_name) = {place}"):
            catalog = (table.catalog or self.catalog) if self.dialect == "duckdb" else None
            self.run(f"CREATE SCHEMA IF NOT EXISTS {quoted(catalog, table.schema)}")

    def count(self, relation: str, condition: str = "true") -> int:
        return int(self.run(f"SELECT count(*) FROM {relation} WHERE {condition}")[0][0])

    def rows_held(self, table: TableName, period: str | None) -> int | None:
        return self.count(self.name(table), in_periods([period])) if self.columns(table) else None


Begin = Callable[[], AbstractContextManager[Transaction]]


class _DuckDb(Transaction):
    """A DuckDB transaction. It locks no tables, since one operation at a time opens the file."""

    dialect = "duckdb"

    def frame(self, sql: str) -> pd.DataFrame:
        return pd.DataFrame(self._connection.execute(sql).df())

    def columns(self, table: TableName | str) -> Columns:
        catalog, schema, name = ("temp", "main", table) if isinstance(table, str) else table
        place = ", ".join(f"lower({literal(x)})" for x in (catalog or self.catalog, schema, name))
        return self.run(
            "SELECT column_name, data_type, column_default IS NOT NULL FROM duckdb_columns() "
            f"WHERE (lower(database_name), lower(schema_name), lower(table_name)) = ({place}) "
            "ORDER BY column_index"
        )

    def stage(self, select: str, texts: Texts) -> None:
        frame = pd.DataFrame({f"c{at}": cells for at, cells in enumerate(texts)}, dtype="str")
        self._connection.register("texts", frame)
        self.run(select)


class _Postgres(Transaction):
    dialect = "postgres"
    rowid = ", rowid BIGINT GENERATED ALWAYS AS IDENTITY"

    def frame(self, sql: str) -> pd.DataFrame:
        header, rows = send(self._connection, sql)
        rows = [[float(c) if isinstance(c, Decimal) else c for c in row] for row in rows]
        return pd.DataFrame({n: column_of([r[at] for r in rows]) for at, n in enumerate(header)})

    def columns(self, table: TableName | str) -> Columns:
        relation = table if isinstance(table, str) else self.name(table)
        return self.run(
            "SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '' "
            f"FROM pg_attribute WHERE attrelid = to_regclass({literal(relation)}) "
            "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )

    def stage(self, select: str, texts: Texts) -> None:
        arrays = {f"c{at}": cells for at, cells in enumerate(texts)}
        lists = ", ".join(f"unnest(CAST(:{name} AS text[])) AS {name}" for name in arrays)
        create = sqlalchemy.text(f"CREATE TEMP TABLE texts AS SELECT {lists}")
        self._connection.execute(create, arrays)
        self.run(select)
        self.run("DROP TABLE pg_temp.texts")

    def lock(self, table: TableName, *, shared: bool = False) -> None:
        key = f"hashtextextended({literal(f'rowsight {table.key}')}, 0)"
        self.run(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({key})")


@contextmanager
def connect(warehouse: str, folder: Path, *, create: bool) -> Iterator[Begin]:
    """Open the warehouse database for the length of one operation, such as a publish or a run.

    Each thread that takes part in the operation begins its own transactions.
    """
    address = expand_address(warehouse)
    url = sqlalchemy.URL.create("duckdb", database=address)
    if "://" in address:
        url = database_url(address, "The warehouse")
    if url.get_backend_name() == "postgresql":
        # With READ COMMITTED, a transaction that waited for a lock sees what the last holder wrote.
        yield partial(_begin_postgres, engine_for(url, isolation_level="READ COMMITTED"))
        return
    if url.get_backend_name() != "duckdb" or not url.database:
        raise ToolkitError(
            f"The warehouse cannot be {url.get_backend_name()}. To compute each indicator exactly "
            "once, it must support schemas, locks and rolling back changes to tables. "
            "Use a DuckDB file or a postgresql:// URL."
        )
    file = folder / Path(url.database).expanduser()
    with _file_locks.setdefault(file.resolve(), threading.Lock()), database_errors("The warehouse"):
        if create:
            with blamed_on(f"Cannot make the warehouse's folder {file.parent}"):
                file.parent.mkdir(parents=True, exist_ok=True)
        with _wait_for(file) if create or file.exists() else duckdb.connect() as database:
            # By default, a query that needs an extension makes DuckDB download and run it.
            database.execute("SET autoinstall_known_extensions = false")
            yield partial(_begin_duckdb, database)


@contextmanager
def _begin_duckdb(database: duckdb.DuckDBPyConnection) -> Iterator[Transaction]:
    with database_errors("The warehouse"), database.cursor() as cursor:
        yield _DuckDb(cursor.begin())
        cursor.commit()


@contextmanager
def _begin_postgres(engine: sqlalchemy.Engine) -> Iterator[Transaction]:
    with database_errors("The warehouse"), engine.begin() as connection:
        yield _Postgres(connection)


def _wait_for(file: Path) -> duckdb.DuckDBPyConnection:
    start, warned = time.monotonic(), False
    while True:
        try:
            return duckdb.connect(file)
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("Could not set lock", "already open in")):
                raise
        busy = f"Another program has {file} open, and DuckDB allows only one at a time."
        if time.monotonic() - start > LONGEST_WAIT:
            raise ToolkitError(f"{busy} Close it there, and try again.")
        if time.monotonic() - start > QUIET_WAIT and not warned:
            warn(f"{busy} Waiting for up to {LONGEST_WAIT} s.")
            warned = True
        time.sleep(0.05)


class Load(NamedTuple):
    period: str | None
    loaded_at: datetime
    row_count: int
    fingerprint: str | None
    rowid: int


class _Log:
    _columns: str

    def __init__(self, transaction: Transaction, table: TableName) -> None:
        self._db, self._table, self._name = transaction, table, transaction.name(table)

    def create(self) -> None:
        self._db.ensure_schema(self._table)
        if not self.exists():
            version = f"format_version INTEGER NOT NULL DEFAULT {FORMAT_VERSION}"
            columns = self._columns.format(version=version, rowid=self._db.rowid)
            self._db.run(f"CREATE TABLE {self._name} ({columns})")

    def exists(self) -> bool:
        """Whether the log's table exists. Raises an error if it is in an unknown format."""
        if not self._db.columns(self._table):
            return False
        for (version,) in self._db.run(f"SELECT DISTINCT format_version FROM {self._name}"):
            check_format(f"The table {self._table}", version, FORMAT_VERSION)
        return True


class QualityLog(_Log):
    _columns = (
        "origin TEXT NOT NULL, period TEXT, loaded_at TIMESTAMP NOT NULL, "
        "row_count BIGINT NOT NULL, fingerprint TEXT, {version}{rowid}"
    )

    def loads(self, origin: str) -> list[Load]:
        """List the logged writes to the input table `origin`, oldest first.

        If a month was written several times, the table holds the rows of the last of those writes.
        """
        if not self.exists():
            return []
        rows = self._db.run(
            f"SELECT {', '.join(Load._fields)} FROM {self._name} "
            f"WHERE origin = {literal(origin)} ORDER BY rowid"
        )
        return [Load(*row) for row in rows]

    def add(self, origin: str, period: str | None, at: datetime, rows: int, digest: str) -> None:
        into = f"{self._name} (origin, period, loaded_at, row_count, fingerprint)"
        self._db.run(f"INSERT INTO {into} VALUES ({literal(origin, period, at, rows, digest)})")

    def renew(self, load: Load, at: datetime) -> None:
        newest = literal(max(at, load.loaded_at))
        self._db.run(f"UPDATE {self._name} SET loaded_at = {newest} WHERE rowid = {load.rowid}")

    def forget(self, origin: str) -> None:
        self._db.run(f"DELETE FROM {self._name} WHERE origin = {literal(origin)}")


class RunLedger(_Log):
    _columns = (
        "indicator TEXT, period TEXT, ran_at TIMESTAMP NOT NULL, row_count BIGINT, "
        "signature TEXT NOT NULL, {version}, PRIMARY KEY (indicator, period)"
    )

    def entry(self, indicator: str, period: str) -> tuple[str, int] | None:
        """Return the hash of the inputs and the row count of an indicator's last successful run.

        Returns None if it has never been computed for this period.
        """
        key = f"(indicator, period) = ({literal(indicator, period)})"
        select = f"SELECT signature, row_count FROM {self._name} WHERE {key}"
        return next(map(tuple, self._db.run(select)), None) if self.exists() else None

    def record(self, indicator: str, period: str, signature: str, rows: int) -> None:
        self._db.run(
            f"INSERT INTO {self._name} (indicator, period, ran_at, row_count, signature) "
            f"VALUES ({literal(indicator, period, datetime.now(), rows, signature)}) "
            "ON CONFLICT (indicator, period) DO UPDATE SET ran_at = excluded.ran_at, "
            "row_count = excluded.row_count, signature = excluded.signature"
        )


def in_periods(periods: Collection[str | None]) -> str:
    """Return a SQL condition that selects the rows of these months.

    If None is among them, the condition selects every row.
    """
    return "true" if None in periods else f"period IN ({literal(*periods)})"


class Replacement:
    """Replaces the rows of some periods of a table with those of the temporary table INCOMING."""

    def __init__(self, db: Transaction, table: TableName, periods: Collection[str | None]) -> None:
        self._db, self._table, self._target = db, table, db.name(table)
        self._replaced = in_periods(periods)
        self._kept = f"({self._replaced}) IS NOT TRUE"

    def apply(self, *, allow_gaps: bool) -> None:
        """Delete the old rows of the months being replaced, and insert the new rows.

        The table is created if it does not exist. With `allow_gaps`, the new rows may lack a column
        that has values in other months.
        """
        db = self._db
        if not db.columns(self._table):
            db.run(f"CREATE TABLE {self._target} AS SELECT * FROM {INCOMING} WHERE false")
        values = self._align_columns(allow_gaps) if db.count(INCOMING) else {}
        db.run(f"DELETE FROM {self._target} WHERE {self._replaced}")
        if values:
            columns, select = ", ".join(values), ", ".join(values.values())
            db.run(f"INSERT INTO {self._target} ({columns}) SELECT {select} FROM {INCOMING}")
        db.run(f"DROP TABLE {INCOMING}")

    def _align_columns(self, allow_gaps: bool) -> dict[str, str]:
        """Alter the table to fit the new rows, and return the SQL expression for each column."""
        existing = {column[0].casefold(): column for column in self._db.columns(self._table)}
        values = {}
        for name, new, _ in self._db.columns(INCOMING):
            if name.casefold() in existing:
                column, old, _ = existing.pop(name.casefold())
                values[quoted(column)] = self._convert(name, new, column, old)
            else:
                self._alter(f"ADD COLUMN {quoted(name)} {new}")
                values[quoted(name)] = quoted(name)
        for name, _, has_default in existing.values():
            if not has_default:
                self._handle_missing_column(name, allow_gaps)
        return values

    def _convert(self, name: str, new: str, column: str, old: str) -> str:
        value, held = quoted(name), quoted(column)
        if new == old:
            return value
        if not self._db.count(INCOMING, f"{value} IS NOT NULL"):
            return f"CAST(NULL AS {old})"
        if name != "period" and not self._stays_filled(column):
            self._alter(f"ALTER COLUMN {held} TYPE {new} USING CAST(NULL AS {new})")
            return value
        clash = (
            f"The column {column!r} is {old} in {self._table} and {new} in the new rows. "
            "Give it one type, or another name"
        )
        with within(clash), database_errors("The warehouse"):
            if not self._db.count(INCOMING, _changes(value, new, old)):
                return f"CAST({value} AS {old})"
            # Never turn a column into text: its numbers or dates would then sort wrongly.
            if new.upper() in ("TEXT", "VARCHAR") or self._db.count(
                self._target, _changes(held, old, new)
            ):
                raise ToolkitError(
                    "Converting either to the other's type would change some values."
                )
            self._alter(f"ALTER COLUMN {held} TYPE {new} USING CAST({held} AS {new})")
        return value

    def _handle_missing_column(self, name: str, allow_gaps: bool) -> None:
        # Drop a column that would be left empty, so that a query on it fails and does not return
        # nulls in silence.
        if not self._stays_filled(name):
            if self._db.count(self._target, f"{quoted(name)} IS NOT NULL"):
                self._alter(f"DROP COLUMN {quoted(name)}")
        elif not allow_gaps:
            raise ToolkitError(
                f"The rows lack the column {name!r}, which other periods of {self._table} have. "
                f"If it is meant to be blank, add it: frame[{name!r}] = None."
            )

    def _stays_filled(self, column: str) -> int:
        return self._db.count(self._target, f"{self._kept} AND {quoted(column)} IS NOT NULL")

    def _alter(self, change: str) -> None:
        self._db.run(f"ALTER TABLE {self._target} {change}")


def _changes(column: str, own: str, other: str) -> str:
    """Return a SQL condition that is true for the values of `column` that a cast would change.

    Each value is cast from its type `own` to the type `other` and back, and compared with itself.
    """
    return f"CAST(CAST({column} AS {other}) AS {own}) <> {column}"
