"""Writing names and values into SQL, and talking to a database. It needs the extra `pipelines`."""

from collections.abc import Iterator
from contextlib import contextmanager
from sqlite3 import Error as SqliteError
from typing import Any

import duckdb
import sqlalchemy

from toolkit.config import scrub
from toolkit.errors import ToolkitError


def quoted(*names: str | None) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name)


def literal(value: object) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def database_url(address: str, what: str) -> sqlalchemy.URL:
    try:
        return sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ToolkitError(
            f"{what} is not a SQLAlchemy URL, such as postgresql://user@host/database."
        ) from None


def send(connection: sqlalchemy.Connection, sql: str) -> sqlalchemy.CursorResult[Any]:
    """Straight to the driver, so that nothing takes a % or a colon for a parameter."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


@contextmanager
def answering(who: str) -> Iterator[None]:
    """A database's refusal as our error, without its cause, whose text may hold a secret."""
    try:
        yield
    except (duckdb.Error, SqliteError, sqlalchemy.exc.DBAPIError) as error:
        answer = scrub(getattr(error, "orig", error)).strip()
        raise ToolkitError(f"{who} answered: {answer}") from None
