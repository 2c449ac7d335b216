"""The SQL sources: a database at a URL, and fresh ones in memory."""

import sqlite3
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from datetime import date, time
from functools import partial
from typing import Any

import duckdb
import pandas as pd
import sqlalchemy

from toolkit.errors import ToolkitError
from toolkit.indicators.sql import quoted
from toolkit.scenarios.call import Call, Function, SourceType
from toolkit.scenarios.injection import PLACEHOLDER, fill_text
from toolkit.scenarios.parameters import as_text
from toolkit.scenarios.rows import Rows
from toolkit.scenarios.shapes import Shape, names
from toolkit.scenarios.sql_syntax import columns_read, tables_read
from toolkit.scenarios.sql_values import render

_QUERY = Shape({"final_query": str}, {"preparatory_queries": list})
_SQLGLOT_NAMES = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
# Otherwise a value in read_csv() could name any file or address.
_NO_FILES: dict[str, Any] = {"enable_external_access": False}


def _statements(query: Mapping[str, Any], dialect: str) -> list[str]:
    preparatory = names("A preparatory query", query.get("preparatory_queries", []))
    return [render(sql, dialect) for sql in [*preparatory, query["final_query"]]]


def _address(call: Call) -> tuple[sqlalchemy.URL, str]:
    try:
        url = sqlalchemy.make_url(call.settings["url"])
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise ToolkitError(
            "The source's url is not a SQLAlchemy URL, such as postgresql://user@host/database."
        ) from None
    backend = url.get_backend_name()
    if backend in ("sqlite", "duckdb") and url.database not in (None, "", ":memory:"):
        url = url.set(database=str(call.path(str(url.database))))
        # Either would make an empty database, and then miss its tables.
        if not call.path(str(url.database)).is_file():
            raise ToolkitError(f"There is no database at {url.database}. Check the source's url.")
    return url, _SQLGLOT_NAMES.get(backend, backend)


def _query_url(call: Call) -> Rows:
    url, dialect = _address(call)
    statements = _statements(call.filled, dialect)
    if dialect == "duckdb":
        with duckdb.connect(url.database or ":memory:", config=_NO_FILES) as database:
            rows = _last_result(database, ["BEGIN", *statements])
            database.commit()
            return rows
    try:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            for sql in statements:
                # Straight to the driver, so that nothing takes a % or a colon for a parameter.
                result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
            return Rows.from_records(list(result.keys()), result) if result.returns_rows else Rows()
    except sqlalchemy.exc.DBAPIError as error:
        raise ToolkitError(f"The database answered: {error.orig}") from None


def _query_duckdb(call: Call) -> Rows:
    statements = _statements(call.filled, "duckdb")
    with duckdb.connect(config=_NO_FILES) as database:
        for name, frame in _tables(call, statements, "duckdb").items():
            database.from_df(frame).create(quoted(name))
        return _last_result(database, statements)


def _query_sqlite(call: Call) -> Rows:
    statements = _statements(call.filled, "sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        for name, frame in _tables(call, statements, "sqlite").items():
            frame.to_sql(name, database, index=False)
        return _last_result(database, statements)


def _last_result(database: Any, statements: list[str]) -> Rows:
    try:
        for sql in statements:
            cursor = database.execute(sql)
        header = [column[0] for column in cursor.description or []]
        return Rows.from_records(header, cursor.fetchall())
    except (duckdb.Error, sqlite3.Error) as error:
        raise ToolkitError(f"The database answered: {error}") from None


def _tables(call: Call, statements: list[str], dialect: str) -> dict[str, pd.DataFrame]:
    tables = {name: _storable(rows) for name, rows in call.data.items()}
    taken = {column.casefold() for rows in call.data.values() for column in rows.columns}
    for name in (name for name, rows in call.data.items() if not rows.columns):
        # An API that returns nothing names no columns, so the table gets those asked of it.
        asked = {
            column.casefold(): column
            for table, column in columns_read(statements, dialect)
            if table == name.casefold() or not (table or column.casefold() in taken)
        }
        tables[name] = Rows(columns=asked.values() or ["_"]).frame()
        taken |= asked.keys()
    return tables


def _storable(rows: Rows) -> pd.DataFrame:
    """Nested values become JSON, and a column of mixed kinds becomes text."""
    frame = rows.frame()
    for name in frame.columns[frame.dtypes == "object"]:
        if set(map(type, frame[name].dropna())) not in (set(), {date}, {time}):
            frame[name] = frame[name].map(as_text, na_action="ignore").astype("str")
    return frame


def _needs(dialect: str, query: dict[str, Any], known: Collection[str]) -> list[str]:
    # The placeholders that have no value yet are still there.
    statements = (PLACEHOLDER.sub("0", sql) for sql in _statements(query, dialect))
    return tables_read(statements, dialect, known)


def _rehearse(call: Call) -> None:
    _statements(call.filled, _address(call)[1])


def _in_memory(run: Callable[[Call], Rows], dialect: str) -> SourceType:
    function = Function(run, _QUERY, partial(_needs, dialect), fill=fill_text)
    return SourceType(Shape(), {"query": function})


SQL = SourceType(
    Shape({"url": str}), {"query": Function(_query_url, _QUERY, rehearse=_rehearse, fill=fill_text)}
)
DUCKDB = _in_memory(_query_duckdb, "duckdb")
SQLITE = _in_memory(_query_sqlite, "sqlite")
