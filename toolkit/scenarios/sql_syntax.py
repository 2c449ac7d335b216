"""Reading SQL: its tokens, and the tables that it needs."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from toolkit.errors import ToolkitError

# SQL that sqlglot only half knows is no fault here: the database has the last word.
logging.getLogger("sqlglot").addFilter(lambda record: "Falling back" not in record.getMessage())


@lru_cache(maxsize=64)
def tokenize(sql: str, dialect: str) -> list[Token]:
    if not (known := sqlglot.Dialect.get(dialect)):
        raise ToolkitError(f"Values cannot be escaped for {dialect!r}, so its SQL can take none.")
    # Left alone, the tokenizer takes all that follows EXPLAIN or CALL for one string.
    tokenizer = type("Tokenizer", (known.tokenizer_class,), {"COMMANDS": set()})
    try:
        return list(tokenizer(dialect).tokenize(sql))
    except SqlglotError:
        raise ToolkitError("The SQL has a quote or a comment that is never closed.") from None


def parse(sql: str, dialect: str) -> list[exp.Expr] | None:
    """The statements in `sql`; None if it is beyond the parser."""
    try:
        return [tree for tree in sqlglot.parse(sql, dialect) if tree]
    except (SqlglotError, RecursionError):
        return None


def tables_read(statements: Iterable[str], dialect: str, known: Iterable[str]) -> list[str]:
    """The tables that the statements read and do not make, spelt as in `known` where there."""
    spelling = {name.casefold(): name for name in known}
    read: dict[str, str] = {}
    made = set()
    for sql in statements:
        trees = parse(sql, dialect)
        if trees is None or any(isinstance(tree, exp.Command) for tree in trees):
            mentioned = (name.casefold() for name in _words(sql))
            read |= {name: name for name in mentioned if name in spelling and name not in made}
        for tree in trees or []:
            target = _made_by(tree)
            sources = (table.name for table in _tables(tree) if table is not target)
            read |= {name.casefold(): name for name in sources if name.casefold() not in made}
            if target:
                made.add(target.name.casefold())
    return [spelling.get(folded, name) for folded, name in read.items()]


def _words(sql: str) -> list[str]:
    """Everything in `sql` that could be a name."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^\W\d]\w*)', sql)]


def columns_read(statements: Iterable[str], dialect: str) -> Iterator[tuple[str, str]]:
    """Each column that the statements name, with its table where they say which, else ""."""
    for tree in (tree for sql in statements for tree in parse(sql, dialect) or []):
        tables = {t.alias_or_name.casefold(): t.name.casefold() for t in tree.find_all(exp.Table)}
        for column in tree.find_all(exp.Column):
            if not column.is_star:
                yield tables.get(column.table.casefold(), ""), column.name
        for join in tree.find_all(exp.Join):
            yield from (
                (t, key.name) for key in join.args.get("using") or [] for t in tables.values()
            )


def _made_by(tree: exp.Expr) -> exp.Table | None:
    if isinstance(tree, exp.Create) and tree.kind in ("TABLE", "VIEW"):
        return tree.this.find(exp.Table)  # type: ignore[no-any-return]
    rename = tree.find(exp.AlterRename)
    return rename.find(exp.Table) if rename else None


def _tables(tree: exp.Expr) -> Iterator[exp.Table]:
    if isinstance(tree, exp.Drop) or (isinstance(tree, exp.Create) and tree.kind == "MACRO"):
        return
    for table in tree.find_all(exp.Table):
        is_named = isinstance(table.this, exp.Identifier) and table.db.lower() in ("", "main")
        if is_named and not _is_with_name(table, tree):
            yield table


def _is_with_name(table: exp.Table, tree: exp.Expr) -> bool:
    """`WITH orders AS (SELECT * FROM orders)` does read a table, unless it recurses."""
    for cte in tree.find_all(exp.CTE):
        if cte.alias.casefold() == table.name.casefold():
            inside = any(node is table for node in cte.walk())
            return not inside or isinstance(cte.this, exp.Union)
    return False
