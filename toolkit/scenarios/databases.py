"""SQL steps: find the tables that a query reads, escape its values, and run it."""

import logging
import math
import re
import secrets
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import date, time
from functools import lru_cache, partial
from itertools import product
from typing import Any, ClassVar

import duckdb
import pandas as pd
import sqlalchemy
import sqlglot
from pydantic import Field, InstanceOf
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as Kind

from toolkit.errors import ToolkitError
from toolkit.scenarios.call import Connector, Function, Rows, StepCall, listed
from toolkit.scenarios.injection import PLACEHOLDER, Value, fill, parts_of
from toolkit.scenarios.parameters import as_query_text
from toolkit.sql import (
    database_errors,
    database_url,
    engine_for,
    quoted,
    send,
    without_broken_characters,
)

_SQLGLOT_NAMES = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
# Turn off DuckDB's file access, or a parameter in read_csv() could name any file or address.
_NO_FILES: dict[str, Any] = {"enable_external_access": False}
_MARK = f"value_{secrets.token_hex(8)}_"
_MARKER = re.compile(rf"{_MARK}(\d+)_")
_STRINGS = {Kind.STRING, Kind.BYTE_STRING, Kind.HEREDOC_STRING, Kind.NATIONAL_STRING}
_JOINERS = {Kind.DPIPE, Kind.PLUS, Kind.DCOLON, Kind.DOT, Kind.COLLATE}
# A string that follows one of these words is run as SQL or used as a name.
_BEFORE_CODE = {"AS", "DO", "EXEC", "EXECUTE", "IMMEDIATE", "PLPGSQL", "QUERY", "SP_EXECUTESQL"}
_BACKSLASH_IN_LIKE = {"postgres", "mysql", "redshift", "bigquery", "clickhouse"}
# Hide sqlglot's warning about SQL that it cannot fully parse. The database will judge it.
logging.getLogger("sqlglot").addFilter(lambda record: "Falling back" not in record.getMessage())


class SqlQuery(Function):
    """A query on the database at the source's `url`."""

    # InstanceOf keeps the strings unchanged, so each still knows which of its parts are values.
    final_query: InstanceOf[str]
    preparatory_queries: list[InstanceOf[str]] = Field(default=[])

    @classmethod
    def fill(cls, query: dict[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
        return dict(fill(query, parameters, typed=False))

    def statements(self, dialect: str) -> list[str]:
        written = [*listed(self.preparatory_queries), self.final_query]
        return [_Statement(sql, dialect).write() for sql in written]

    def prepare(self, call: StepCall) -> object:
        return self.statements(_address(call)[1])

    @database_errors("The database")
    def run(self, call: StepCall) -> Rows:
        url, dialect = _address(call)
        statements = self.statements(dialect)
        if dialect == "duckdb":
            with duckdb.connect(url.database or ":memory:", config=_NO_FILES) as database:
                rows = _last_result(database, ["BEGIN", *statements])
                database.commit()
                return rows
        with engine_for(url).begin() as connection:
            return _last_result(connection, statements)


class DuckDbQuery(SqlQuery):
    """A query on a new in-memory database, where each data set that it reads is a table."""

    dialect: ClassVar[str] = "duckdb"

    def needs(self, known: Collection[str]) -> list[str]:
        # Placeholders with no value yet are replaced by 0, so that the SQL can be parsed.
        statements = (PLACEHOLDER.sub("0", sql) for sql in self.statements(self.dialect))
        return _tables_read(statements, self.dialect, known)

    def prepare(self, call: StepCall) -> None:
        """Do nothing: this query's SQL was already checked when `needs` was called."""

    @database_errors("The database")
    def run(self, call: StepCall) -> Rows:
        statements = self.statements(self.dialect)
        is_duckdb = self.dialect == "duckdb"
        connect: Any = partial(duckdb.connect, config=_NO_FILES) if is_duckdb else sqlite3.connect
        with closing(connect(":memory:")) as database:
            for name, frame in _frames(call, statements, self.dialect).items():
                if is_duckdb:
                    database.from_df(frame).create(quoted(name))
                else:
                    frame.to_sql(name, database, index=False)
            return _last_result(database, statements)


class SqliteQuery(DuckDbQuery):
    dialect = "sqlite"


class SqlSource(Connector):
    url: str


def _address(call: StepCall) -> tuple[sqlalchemy.URL, str]:
    url = database_url(call.source.url, "The source's url")
    backend = url.get_backend_name()
    if backend in ("sqlite", "duckdb") and url.database not in (None, "", ":memory:"):
        url = url.set(database=str(call.path(str(url.database))))
        # SQLite and DuckDB would create an empty database, and then report missing tables.
        if not call.path(str(url.database)).is_file():
            raise ToolkitError(f"There is no database at {url.database}. Check the source's url.")
    return url, _SQLGLOT_NAMES.get(backend, backend)


def _last_result(database: Any, statements: list[str]) -> Rows:
    for sql in statements:
        header, records = send(database, sql)
    return Rows.from_records(header, records)


def _frames(call: StepCall, statements: list[str], dialect: str) -> dict[str, pd.DataFrame]:
    tables = {name: rows.frame() for name, rows in call.data.items()}
    for frame in tables.values():
        for label, cells in frame.items():
            frame[label] = _storable(cells, dialect)
    taken = {column.casefold() for rows in call.data.values() for column in rows.columns}
    for name in (name for name, rows in call.data.items() if not rows.columns):
        # An empty API response has no columns, so give the table the ones that the query uses.
        asked = {
            column.casefold(): column
            for table, column in _columns_read(statements, dialect)
            if table == name.casefold() or not (table or column.casefold() in taken)
        }
        tables[name] = Rows(columns=asked.values() or ["_"]).frame()
        taken |= asked.keys()
    return tables


def _storable(column: "pd.Series[Any]", dialect: str) -> Any:
    """Prepare a column for the database: nested values become JSON, and mixed types become text."""
    match column.dtype.kind:
        case "m" if dialect == "sqlite":
            return column.dt.total_seconds()
        # SQLite compares times as text, and '2026-11-30 00:00:00' comes after '2026-11-30'.
        case "M" if dialect == "sqlite" and column.equals(column.dt.normalize()):
            return column.dt.date
        case "O" if isinstance(column.dtype, pd.StringDtype) and (
            column.dtype.storage == "pyarrow"
            or without_broken_characters(text := column.str.cat()) == text
        ):
            return column
        case "O" if set(map(type, column.dropna())) not in (set(), {date}, {time}):
            return column.map(
                lambda cell: without_broken_characters(as_query_text(cell)), na_action="ignore"
            ).astype("str")
    return column


@lru_cache(maxsize=64)
def _tokenize(sql: str, dialect: str) -> list[Token]:
    if not (known := sqlglot.Dialect.get(dialect)):
        raise ToolkitError(
            f"Rowsight cannot safely put values into the SQL of {dialect!r}. Write this query "
            "without parameters."
        )
    # By default the tokenizer reads everything after EXPLAIN or CALL as one string.
    tokenizer = type("Tokenizer", (known.tokenizer_class,), {"COMMANDS": set()})
    try:
        return list(tokenizer(dialect).tokenize(sql))
    except SqlglotError:
        raise ToolkitError("The SQL has a quote or a comment that is never closed.") from None


def _parse(sql: str, dialect: str) -> list[exp.Expr] | None:
    """Parse the statements in `sql`. Returns None if sqlglot cannot parse them."""
    try:
        return [tree for tree in sqlglot.parse(sql, dialect) if tree]
    except (SqlglotError, RecursionError):
        return None


def _tables_read(statements: Iterable[str], dialect: str, known: Iterable[str]) -> list[str]:
    """List the tables that the statements read but do not create.

    A name that is in `known` is returned with the letter case that it has there.
    """
    spelling = {name.casefold(): name for name in known}
    read: dict[str, str] = {}
    made = set()
    for sql in statements:
        trees = _parse(sql, dialect)
        if trees is None or any(isinstance(tree, exp.Command) for tree in trees):
            words = re.findall(r'"([^"]+)"|([^\W\d]\w*)', sql)
            mentioned = ((in_quotes or bare).casefold() for in_quotes, bare in words)
            read |= {name: name for name in mentioned if name in spelling and name not in made}
        for tree in trees or []:
            target = _made_by(tree)
            sources = (table.name for table in _tables(tree, dialect) if table is not target)
            read |= {name.casefold(): name for name in sources if name.casefold() not in made}
            if target:
                made.add(target.name.casefold())
    return [spelling.get(folded, name) for folded, name in read.items()]


def _columns_read(statements: Iterable[str], dialect: str) -> Iterator[tuple[str, str]]:
    """Yield the table and name of each column in the statements. An unknown table is ""."""
    for tree in (tree for sql in statements for tree in _parse(sql, dialect) or []):
        tables = {t.alias_or_name.casefold(): t.name.casefold() for t in tree.find_all(exp.Table)}
        for column in tree.find_all(exp.Column):
            if not column.is_star:
                yield tables.get(column.table.casefold(), ""), column.name
        for join in tree.find_all(exp.Join):
            yield from product(tables.values(), (key.name for key in join.args.get("using") or []))


def _made_by(tree: exp.Expr) -> exp.Table | None:
    if isinstance(tree, exp.Create) and tree.kind in ("TABLE", "VIEW"):
        return tree.this.find(exp.Table)  # type: ignore[no-any-return]
    rename = tree.find(exp.AlterRename)
    return rename.find(exp.Table) if rename else None


def _tables(tree: exp.Expr, dialect: str) -> Iterator[exp.Table]:
    if isinstance(tree, exp.Drop) or (isinstance(tree, exp.Create) and tree.kind == "MACRO"):
        return
    for table in tree.find_all(exp.Table):
        is_named = isinstance(table.this, exp.Identifier) and table.db.lower() in ("", "main")
        if is_named and not _is_with_name(table, tree, dialect):
            yield table


def _is_with_name(table: exp.Table, tree: exp.Expr, dialect: str) -> bool:
    """Whether `table` refers to a WITH clause and not to a real table.

    In `WITH orders AS (SELECT * FROM orders)`, the inner `orders` is a real table, unless the
    clause is recursive.
    """
    for cte in tree.find_all(exp.CTE):
        if cte.alias.casefold() == table.name.casefold():
            inside = any(node is table for node in cte.walk())
            # SQLite needs no RECURSIVE.
            may_recurse = dialect == "sqlite" or (cte.parent and cte.parent.args.get("recursive"))
            return not inside or bool(may_recurse and isinstance(cte.this, exp.Union))
    return False


class _Statement:
    """A SQL statement whose parameter values are each escaped to suit their position.

    Each value is first replaced by a marker. The dialect's tokenizer then shows which token each
    marker is in, and those tokens are rewritten with the escaped value. Values are escaped and not
    bound, because no driver can bind inside `INTERVAL '3 days'`, `DATE '...'` or `CREATE VIEW`.
    """

    def __init__(self, sql: str, dialect: str) -> None:
        parts = list(enumerate(parts_of(sql)))
        self.dialect = dialect
        self.values = {str(at): part for at, part in parts if isinstance(part, Value)}
        self.marked = "".join(p if isinstance(p, str) else f"{_MARK}{at}_" for at, p in parts)
        self.tokens = _tokenize(self.marked, dialect) if self.values else []
        self.written = [self.marked[token.start : token.end + 1] for token in self.tokens]

    def write(self) -> str:
        for index, token in enumerate(self.tokens):
            if _MARKER.search(self.written[index]):
                self.written[index] = self._token(index)
            elif token.token_type in (Kind.LIKE, Kind.ILIKE):
                self._like(index + 1)
        # Remove comments, since an apostrophe in one makes DuckDB change the spaces in later
        # strings.
        sql, position = "", 0
        for token, written in zip(self.tokens, self.written, strict=True):
            gap = self.marked[position : token.start]
            sql += ("\n" if "\n" in gap else " " if gap else "") + written
            position = token.end + 1
        return sql if self.values else self.marked

    def _token(self, index: int) -> str:
        token = self.tokens[index]
        values = [self.values[number] for number in _MARKER.findall(token.text)]
        if token.token_type == Kind.IDENTIFIER:
            return exp.to_identifier(self._text(token.text), quoted=True).sql(self.dialect)
        are_digits = all(type(one.value) is int and one.value >= 0 for one in values)
        if are_digits and token.token_type not in _STRINGS:
            return self._text(self.written[index])
        alone = _MARKER.fullmatch(token.text) is not None
        if self._is_name_or_code(index) or not (alone or token.token_type in _STRINGS):
            raise ToolkitError(
                f"The parameter {values[0].name!r} stands where SQL needs a name or code, not a "
                "value. For a name, put the placeholder in double quotes; for SQL that you trust, "
                "use the type x."
            )
        if token.token_type == Kind.VAR:
            return self._bare(index, values[0])
        return "NULL" if alone and values[0].value is None else self._quoted(index, str)

    def _is_name_or_code(self, index: int) -> bool:
        token = self.tokens[index]
        before = [word.upper() for word in self.written[:index] if word != "("][-1:]
        # A literal that directly follows a word would take it as a prefix, as in E'...'.
        neighbour = self.marked[token.start - 1 : token.start]
        return (
            not _BEFORE_CODE.isdisjoint(before)
            or token.token_type not in {*_STRINGS, Kind.VAR}
            or (token.token_type == Kind.VAR and (neighbour.isalnum() or neighbour in list("&'")))
            or token.text in _names(self.marked, self.dialect)
        )

    def _text(self, marked: str, escape: Callable[[str], str] = str) -> str:
        text = _MARKER.sub(lambda match: escape(self.values[match[1]].in_text()), marked)
        return _without_nul(text)

    def _quoted(self, index: int, escape: Callable[[str], str], text: str | None = None) -> str:
        token = self.tokens[index]
        literal = self._literal(self._text(text or token.text, escape))
        national = token.token_type == Kind.NATIONAL_STRING and literal.startswith("'")
        return f"N{literal}" if national else literal

    def _bare(self, index: int, value: Value) -> str:
        if isinstance(value.value, float) and math.isfinite(value.value):
            return _number(value.text)
        if not isinstance(value.value, list):
            return self._literal(value.value)
        items = ", ".join(map(self._literal, value.value))
        around = [self._kind(index + offset) for offset in (-2, -1, 1)]
        if around == [Kind.IN, Kind.L_PAREN, Kind.R_PAREN]:
            self.written[index - 1] = self.written[index + 1] = ""
            return " " + self._in_list(index - 2, items)
        if around[1] == Kind.IN:
            return self._in_list(index - 1, items)
        return f"[{items}]" if self.dialect == "duckdb" else self._literal(value.text)

    def _in_list(self, keyword: int, items: str) -> str:
        """Write the list after IN. An empty list becomes a test that matches no row.

        SQL does not allow `IN ()`, and `IN (NULL)` alone gives NULL, which NOT does not reverse.
        """
        negated = self._kind(keyword - 1) == Kind.NOT
        return f"({items})" if items else f"(NULL) IS {'NOT FALSE' if negated else 'TRUE'}"

    def _literal(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return exp.convert(value).sql(self.dialect)
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return _number(str(value))
        text = _without_nul(as_query_text(value))
        if self.dialect == "postgres" and "\\" in text:
            # This form means the same whatever the server's standard_conforming_strings.
            return " E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        return exp.Literal.string(text).sql(self.dialect)

    def _like(self, start: int) -> None:
        """Make % and _ in parameter values match literally in the LIKE pattern at `start`.

        In `LIKE '%<value>%'`, the value "50%" is then searched for as it is written. If the SQL
        around the value has no wildcard, the value is taken to be the whole pattern, and is left
        alone.
        """
        end = self._end_of_operand(start)
        pieces = [
            index
            for index in range(start, end + 1)
            if self._kind(index) in _STRINGS or _MARKER.fullmatch(self.tokens[index].text)
        ]
        pattern = "".join(self.tokens[index].text for index in pieces)
        given = "".join(self.values[number].text for number in _MARKER.findall(pattern))
        declared = self._kind(end + 1) == Kind.ESCAPE and self._kind(end + 2) in _STRINGS
        sign = self.tokens[end + 2].text if declared else "\\"
        special = re.compile(f"[%_{re.escape(sign)}]")
        if not (re.search("[%_]", _MARKER.sub("", pattern)) and special.search(given)):
            return
        must_declare = not declared and self.dialect not in _BACKSLASH_IN_LIKE
        for index in pieces:
            text = self.tokens[index].text
            self.written[index] = self._quoted(
                index,
                lambda value: special.sub(lambda match: sign + match[0], value),
                text.replace(sign, sign * 2) if must_declare else text,
            )
        if must_declare:
            self.written[end] += f" ESCAPE {self._literal(sign)} "

    def _end_of_operand(self, start: int) -> int:
        depth = 0
        for index in range(start, len(self.tokens)):
            kind, following = self._kind(index), self._kind(index + 1)
            depth += (kind == Kind.L_PAREN) - (kind == Kind.R_PAREN)
            if depth <= 0 and kind not in _JOINERS and following not in {*_JOINERS, Kind.L_PAREN}:
                return index
        return len(self.tokens) - 1

    def _kind(self, index: int) -> Kind | None:
        return self.tokens[index].token_type if 0 <= index < len(self.tokens) else None


@lru_cache(maxsize=64)
def _names(marked: str, dialect: str) -> set[str]:
    """Return the words that the SQL uses as table names, or as ORDER BY or GROUP BY keys.

    `marked` is the SQL with a marker in place of each parameter value. A value in one of these
    places must not be written as a string literal: as a table it would read a file, and as a sort
    key it would sort nothing.
    """
    return {
        node.name
        for tree in _parse(marked, dialect) or []
        for node in tree.find_all(exp.Table, exp.Column, exp.Literal)
        if isinstance(node, exp.Table) or isinstance(node.parent, exp.Ordered | exp.Group)
    }


def _number(text: str) -> str:
    """Put a negative number in brackets, since two minus signs in a row would start a comment."""
    return f"({text})" if text.startswith("-") else text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ToolkitError("A value holds the character NUL, which SQL cannot carry. Remove it.")
    return text
