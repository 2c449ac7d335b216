"""The databases, behind what they have in common: transactions that can change tables too."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

import duckdb
import pandas as pd
import sqlalchemy

from toolkit.config import expand_env, scrub
from toolkit.errors import ToolkitError, warn
from toolkit.indicators.sql import Table, literal, quoted

QUIET_WAIT = 10
LONGEST_WAIT = 600
Texts = list[list[str | None]]
# Calls of one process take turns at a DuckDB file, as those of different processes must.
_turns: dict[Path, threading.Lock] = {}


class Column(NamedTuple):
    type: str
    has_default: bool


class Transaction(ABC):
    dialect: ClassVar[str]
    # What a table must declare to have `rowid`, the order in which its rows were added.
    rowid: ClassVar[str] = ""
    catalog: str | None = None

    @abstractmethod
    def run(self, sql: str) -> list[Any]:
        """Run one statement, and return its rows."""

    @abstractmethod
    def frame(self, sql: str) -> pd.DataFrame: ...

    @abstractmethod
    def columns(self, table: Table | str) -> dict[str, Column]:
        """Those of a table, if it exists. A bare name is that of a temporary table."""

    @abstractmethod
    def stage(self, select: str, texts: Texts) -> None:
        """Run `select`, reading `texts` as the columns c0, c1... of the table `texts`."""

    @abstractmethod
    def lock(self, table: Table, *, shared: bool = False) -> None:
        """Wait for other Rowsight calls to be done with a table, which need not exist yet."""

    def name(self, table: Table) -> str:
        return quoted(table.catalog or self.catalog, table.schema, table.name)

    def has(self, table: Table) -> bool:
        return bool(self.columns(table))

    def ensure_schema(self, table: Table) -> None:
        # Asked first: even with IF NOT EXISTS, making one takes a right that few users have.
        self.lock(table._replace(name=""))
        catalog = literal(table.catalog) if table.catalog else "current_database()"
        if not self.run(
            "SELECT 1 FROM information_schema.schemata "
            f"WHERE catalog_name = {catalog} AND schema_name = {literal(table.schema)}"
        ):
            self.run(f"CREATE SCHEMA IF NOT EXISTS {self.schema_name(table)}")

    def schema_name(self, table: Table) -> str:
        return quoted(table.catalog or self.catalog, table.schema)


Begin = Callable[[], AbstractContextManager[Transaction]]


class _DuckDb(Transaction):
    dialect = "duckdb"

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor
        # Without it, names are ambiguous in a file that is called like one of its schemas.
        [(self.catalog,)] = self.run("SELECT current_database()")

    def run(self, sql: str) -> list[Any]:
        with _answering():
            return self._cursor.execute(sql).fetchall()

    def frame(self, sql: str) -> pd.DataFrame:
        with _answering():
            return self._cursor.execute(sql).df()

    def columns(self, table: Table | str) -> dict[str, Column]:
        catalog, schema, name = ("temp", "main", table) if isinstance(table, str) else table
        place = ", ".join(f"lower({literal(x)})" for x in (catalog or self.catalog, schema, name))
        described = self.run(
            "SELECT column_name, data_type, column_default IS NOT NULL FROM duckdb_columns() "
            f"WHERE (lower(database_name), lower(schema_name), lower(table_name)) = ({place}) "
            "ORDER BY column_index"
        )
        return {name: Column(kind, has_default) for name, kind, has_default in described}

    def stage(self, select: str, texts: Texts) -> None:
        frame = pd.DataFrame({f"c{at}": cells for at, cells in enumerate(texts)}, dtype="str")
        self._cursor.register("texts", frame)
        self.run(select)

    def lock(self, table: Table, *, shared: bool = False) -> None:
        """The call has the whole file to itself."""


class _Postgres(Transaction):
    dialect = "postgres"
    rowid = ", rowid BIGINT GENERATED ALWAYS AS IDENTITY"

    def __init__(self, connection: sqlalchemy.Connection) -> None:
        self._connection = connection

    def run(self, sql: str) -> list[Any]:
        result = self._execute(sql)
        return list(result) if result.returns_rows else []

    def frame(self, sql: str) -> pd.DataFrame:
        result = self._execute(sql)
        rows = list(map(tuple, result))
        frame = pd.DataFrame.from_records(rows, columns=list(result.keys()), coerce_float=True)
        for name, cells in zip(frame.columns, zip(*rows, strict=True), strict=False):
            # With one cell missing, pandas rounds long ids to floats.
            if set(map(type, cells)) in ({int, type(None)}, {bool, type(None)}):
                frame[name] = pd.array(cells)
        return frame

    def columns(self, table: Table | str) -> dict[str, Column]:
        relation = table if isinstance(table, str) else self.name(table)
        described = self.run(
            "SELECT attname, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '' "
            f"FROM pg_attribute WHERE attrelid = to_regclass({literal(relation)}) "
            "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        return {name: Column(kind, has_default) for name, kind, has_default in described}

    def stage(self, select: str, texts: Texts) -> None:
        arrays = {f"c{at}": cells for at, cells in enumerate(texts)}
        lists = ", ".join(f"unnest(CAST(:{name} AS text[])) AS {name}" for name in arrays)
        with _answering():
            self._connection.execute(
                sqlalchemy.text(f"CREATE TEMP TABLE texts AS SELECT {lists}"), arrays
            )
        self.run(select)
        self.run("DROP TABLE pg_temp.texts")

    def lock(self, table: Table, *, shared: bool = False) -> None:
        key = f"hashtextextended({literal(f'rowsight {table.key}')}, 0)"
        self.run(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({key})")

    def schema_name(self, table: Table) -> str:
        return quoted(table.schema)

    def _execute(self, sql: str) -> sqlalchemy.CursorResult[Any]:
        with _answering():
            # Straight to the driver, so that nothing takes a % or a colon for a parameter.
            return self._connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


def connect(warehouse: str, folder: Path, *, create: bool) -> AbstractContextManager[Begin]:
    """Open the warehouse for one call. Each thread of the call begins its own transactions."""
    address = expand_env(warehouse, partial(quote, safe=":/") if "://" in warehouse else str)
    if "://" not in address:
        return _open_duckdb(folder / Path(address).expanduser(), create)
    try:
        url = sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ToolkitError(
            "The warehouse is not a SQLAlchemy URL, such as postgresql://user@host/database."
        ) from None
    if url.get_backend_name() == "duckdb" and url.database:
        return _open_duckdb(folder / url.database, create)
    if url.get_backend_name() == "postgresql":
        return _open_postgres(url)
    raise ToolkitError(
        f"The warehouse cannot be {url.get_backend_name()}: running exactly once takes schemas, "
        "locks and table changes that roll back. Use a DuckDB file or a postgresql:// URL."
    )


@contextmanager
def _open_duckdb(file: Path, create: bool) -> Iterator[Begin]:
    @contextmanager
    def begin() -> Iterator[Transaction]:
        with _answering(), closing(database.cursor()) as cursor:
            cursor.begin()
            yield _DuckDb(cursor)
            cursor.commit()

    with _turns.setdefault(file.resolve(), threading.Lock()):
        if create:
            _make_folder(file.parent)
        with _answering():
            database = _wait_for(file) if create or file.exists() else duckdb.connect()
        with closing(database):
            yield begin


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolkitError(
            f"Cannot make the warehouse's folder {folder}: {error.strerror}."
        ) from None


def _wait_for(file: Path) -> duckdb.DuckDBPyConnection:
    start, warned = time.monotonic(), False
    while True:
        try:
            return duckdb.connect(file)
        except duckdb.IOException as error:
            if not any(sign in str(error) for sign in ("Could not set lock", "already open in")):
                raise
        busy = f"Another program has {file} open, and DuckDB admits one at a time."
        if time.monotonic() - start > LONGEST_WAIT:
            raise ToolkitError(f"{busy} Close it there, and try again.")
        if time.monotonic() - start > QUIET_WAIT and not warned:
            warn(f"{busy} Waiting for up to {LONGEST_WAIT} s.")
            warned = True
        time.sleep(0.05)


@contextmanager
def _open_postgres(url: sqlalchemy.URL) -> Iterator[Begin]:
    @contextmanager
    def begin() -> Iterator[Transaction]:
        with _answering(), engine.begin() as connection:
            yield _Postgres(connection)

    try:
        # At this level, whoever has waited for a lock sees what its holder wrote.
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="READ COMMITTED"
        )
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise ToolkitError(
            f'PostgreSQL needs a driver ({error}). Install it with: pip install "psycopg[binary]"'
        ) from None
    yield begin


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, sqlalchemy.exc.DBAPIError) as error:
        # Without its cause, whose text may hold a secret.
        answer = scrub(getattr(error, "orig", error)).strip()
        raise ToolkitError(f"The warehouse answered: {answer}") from None
