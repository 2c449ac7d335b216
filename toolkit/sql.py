"""Quote names and values for SQL, and run statements. This needs the extra `pipelines`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from sqlite3 import Error as SqliteError
from typing import Any
from urllib.parse import quote

import duckdb
import sqlalchemy

from toolkit.config import expand_env, scrub
from toolkit.errors import ToolkitError


def quoted(*names: str | None) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name)


def literal(*values: object) -> str:
    return ", ".join("NULL" if v is None else "'" + str(v).replace("'", "''") + "'" for v in values)


def without_broken_characters(text: str) -> str:
    """Replace any half of a surrogate pair, which databases refuse.

    Such a half is left behind when a program cuts a text in the middle of an emoji.
    """
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def expand_address(written: str) -> str:
    """Replace each `${NAME}` with its environment variable.

    Inside a URL the value is percent-encoded, since a password may contain @ or %.
    """
    return expand_env(written, partial(quote, safe=":/") if "://" in written else str)


def database_url(address: str, what: str) -> sqlalchemy.URL:
    try:
        return sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ToolkitError(
            f"{what} is not a SQLAlchemy URL, such as postgresql://user@host/database."
        ) from None


def engine_for(url: sqlalchemy.URL, **options: Any) -> sqlalchemy.Engine:
    """Make a SQLAlchemy engine that closes its connection after each transaction."""
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **options)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise ToolkitError(
            f"{url.drivername}:// needs a driver ({error}). Install it with pip; for PostgreSQL: "
            'pip install "psycopg[binary]"'
        ) from None


def send(database: Any, sql: str) -> tuple[list[str], list[Any]]:
    """Run one statement, and return its column names and rows.

    `database` is a SQLAlchemy connection, or a DuckDB or SQLite one.
    """
    if isinstance(database, sqlalchemy.Connection):
        # Pass the text straight to the driver, so that a % or a colon is not read as a parameter.
        result = database.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return (list(result.keys()), list(result)) if result.returns_rows else ([], [])
    cursor = database.execute(sql)
    return [column[0] for column in cursor.description or []], cursor.fetchall()


@contextmanager
def database_errors(who: str) -> Iterator[None]:
    """Turn a database error into a `ToolkitError`, with any secrets in its text hidden."""
    try:
        yield
    except (duckdb.Error, SqliteError, sqlalchemy.exc.DBAPIError) as error:
        answer = scrub(getattr(error, "orig", error)).strip()
        raise ToolkitError(f"{who} answered: {answer}") from None
