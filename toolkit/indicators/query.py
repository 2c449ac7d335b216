"""An indicator's SQL: what it reads, and its text with the period and real names filled in."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from toolkit.errors import ToolkitError
from toolkit.indicators.sql import literal

LOGICAL_SCHEMA = "pre_stage"
Edit = tuple[int, int, str]
Reach = Literal["period", "past", "all"]


class Query:
    def __init__(self, path: Path, period: str, dialect: str) -> None:
        self._period = period
        try:
            self.text = path.read_text(encoding="utf-8-sig")
            self._bound = _bind(self.text, period, dialect)
            trees = sqlglot.parse(self._bound, dialect)
        except OSError as error:
            raise ToolkitError(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ToolkitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except ParseError as error:
            fault = error.errors[0] if error.errors else {}
            line, word = fault.get("line", 1), fault.get("highlight", "")
            raise ToolkitError(f"{path}, line {line}: bad SQL near {word!r}.") from None
        except (SqlglotError, RecursionError):
            raise ToolkitError(f"{path}: bad SQL. Is a quote or comment left open?") from None
        tree = trees[0] if len(trees) == 1 else None
        if not isinstance(tree, exp.Query) or tree.find(exp.DML, exp.Into):
            raise ToolkitError(f"{path} must hold one SELECT and nothing else.")
        self._tree = tree

    @property
    def tables(self) -> list[exp.Table]:
        """Those named with a schema, which a CTE's name never is."""
        return [table for table in self._tree.find_all(exp.Table) if table.db]

    def reach(self, table: exp.Table) -> Reach:
        """The periods that this use of a table can see, as far as its WHERE clause proves."""
        select = table.parent_select
        where = select.args.get("where") if select else None
        reaches = {self._limit(test, table) for test in _conjuncts(where.this)} if where else set()
        return "period" if "period" in reaches else "past" if "past" in reaches else "all"

    def with_names(self, real_name: Callable[[str], str]) -> str:
        """The text as its author wrote it, but for the logical names."""
        edits = []
        for node in self._tree.find_all(exp.Table, exp.Column):
            assert isinstance(node, exp.Table | exp.Column)
            if node.db.casefold() != LOGICAL_SCHEMA:
                continue
            start = node.parts[0].meta["start"]
            name = node.args["this" if isinstance(node, exp.Table) else "table"].meta
            written = self._bound[name["start"] : name["end"] + 1]
            if isinstance(node, exp.Table):
                written = real_name(node.name) + ("" if node.alias else f" AS {written}")
            edits.append((start, name["end"] + 1, written))
        return _edited(self._bound, edits)

    def _limit(self, test: exp.Expr, table: exp.Table) -> Reach:
        column = test.this
        bound = test.args.get("high" if isinstance(test, exp.Between) else "expression")
        if (
            isinstance(test, exp.EQ | exp.LT | exp.LTE | exp.Between)
            and isinstance(column, exp.Column)
            and column.name.casefold() == "period"
            and column.table.casefold() in ("", table.alias_or_name.casefold())
            and bound == exp.Literal.string(self._period)
        ):
            return "period" if isinstance(test, exp.EQ) else "past"
        return "all"


def _bind(sql: str, period: str, dialect: str) -> str:
    """`sql` without its closing semicolon, and with the period for each `:period`."""
    tokens = sqlglot.tokenize(sql, dialect)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        sql = sql[: tokens.pop().start]
    edits = [
        (colon.start, word.end + 1, literal(period))
        for colon, word in pairwise(tokens)
        if colon.token_type == TokenType.COLON
        and sql[colon.start : word.end + 1].casefold() == ":period"
        # In {'a':period} and a[1:period] it is a column.
        and not re.match(r"[\w'\"]", sql[colon.start - 1])
    ]
    return _edited(sql, edits)


def _edited(text: str, edits: list[Edit]) -> str:
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        yield from _conjuncts(condition.this)
        yield from _conjuncts(condition.expression)
    else:
        yield condition
