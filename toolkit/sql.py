"""Writing names and values into SQL, and talking to a database. It needs the extra `pipelines`."""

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


def mended(text: str) -> str:
    """No database takes half a character, which is what cutting a text at an emoji leaves."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def expand_address(written: str) -> str:
    """Read each `${NAME}`. Within a URL, a password's own @ or % must not count as syntax."""
    return expand_env(written, partial(quote, safe=":/") if "://" in written else str)


def database_url(address: str, what: str) -> sqlalchemy.URL:
    try:
        return sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ToolkitError(
            f"{what} is not a SQLAlchemy URL, such as postgresql://user@host/database."
        ) from None


def engine_for(url: sqlalchemy.URL, **options: Any) -> sqlalchemy.Engine:
    """It keeps no connection open between transactions."""
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, **options)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise ToolkitError(
            f"{url.drivername}:// needs a driver ({error}). Install it with pip; for PostgreSQL: "
            'pip install "psycopg[binary]"'
        ) from None


def send(database: Any, sql: str) -> tuple[list[str], list[Any]]:
    """Run one statement on a connection of SQLAlchemy or a driver; return its header and rows."""
    if isinstance(database, sqlalchemy.Connection):
        # Straight to the driver, so that nothing takes a % or a colon for a parameter.
        result = database.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return (list(result.keys()), list(result)) if result.returns_rows else ([], [])
    cursor = database.execute(sql)
    return [column[0] for column in cursor.description or []], cursor.fetchall()


@contextmanager
def answering(who: str) -> Iterator[None]:
    """A database's refusal as our error, without its cause, whose text may hold a secret."""
    try:
        yield
    except (duckdb.Error, SqliteError, sqlalchemy.exc.DBAPIError) as error:
        answer = scrub(getattr(error, "orig", error)).strip()
        raise ToolkitError(f"{who} answered: {answer}") from None
