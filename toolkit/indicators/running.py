"""Compute one indicator for one period, after checking that its inputs are ready."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from toolkit.config import read_text
from toolkit.errors import ToolkitError, unknown
from toolkit.indicators.publishing import digest
from toolkit.indicators.settings import Origin, ProjectFile, TableName, window
from toolkit.indicators.warehouse import (
    INCOMING,
    Load,
    QualityLog,
    Replacement,
    RunLedger,
    Transaction,
)
from toolkit.sql import literal

LOGICAL_SCHEMA = "pre_stage"
_CONJUNCTIONS = exp.Where | exp.And | exp.Paren
Edit = tuple[int, int, str]
PeriodsRead = Literal["period", "past", "all"]


class Query:
    """An indicator's parsed SQL, with the period filled in."""

    def __init__(self, path: Path, period: str, dialect: str) -> None:
        self._period, self.text = period, read_text(path)
        try:
            self._bound = _bind(self.text, period, dialect)
            trees = sqlglot.parse(self._bound, dialect)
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
        """The tables that are named with a schema. This leaves out the names of WITH clauses."""
        return [table for table in self._tree.find_all(exp.Table) if table.db]

    def periods_read(self, table: exp.Table) -> PeriodsRead:
        """Tell which months the query reads from `table`, judging by its WHERE clause.

        Returns "period" if it reads only the month being computed, "past" if it reads that month
        and earlier ones, and "all" otherwise.
        """
        select = table.parent_select
        where = select.args.get("where") if select else None
        tests = where.walk(prune=lambda node: not isinstance(node, _CONJUNCTIONS)) if where else ()
        scopes = {self._periods_allowed_by(test, table) for test in tests}
        return "period" if "period" in scopes else "past" if "past" in scopes else "all"

    def with_names(self, real_name: Callable[[str], str]) -> str:
        """Return the SQL with each `pre_stage.NAME` replaced by `real_name(NAME)`.

        `pre_stage` is the placeholder schema under which an indicator's SQL refers to input tables.
        """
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

    def _periods_allowed_by(self, test: exp.Expr, table: exp.Table) -> PeriodsRead:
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
    """Replace each `:period` in `sql` with the period, and remove any closing semicolon."""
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


class IndicatorStatus(NamedTuple):
    status: str
    rows: int | None = None
    reason: str = ""


class Computation:
    """Plans or computes one SQL indicator for one month, inside the transaction `db`."""

    def __init__(self, db: Transaction, settings: ProjectFile, name: str, period: str) -> None:
        self._db, self._settings, self._name, self._period = db, settings, name, period
        self._table = settings.output_table(name)
        self._ledger = RunLedger(db, settings.ledger_table)
        self._query = Query(settings.indicators[name].sql, period, db.dialect)
        self._spelling = {origin.casefold(): origin for origin in settings.origins}
        self._periods_read: dict[str, set[PeriodsRead]] = {}
        self._table_faults: list[str] = []
        for table in self._query.tables:
            self._record_table(table)

    def plan(self, today: date, force: bool) -> IndicatorStatus:
        return self._status(self._loads(), today, force)

    def run(self, today: date, force: bool) -> IndicatorStatus:
        self._db.lock(self._table)
        for origin in sorted(self._periods_read):
            self._db.lock(self._settings.origin_table(origin), shared=True)
        loads = self._loads()
        if (outcome := self._status(loads, today, force)).status != "pending":
            return outcome
        rows = self._compute()
        Replacement(self._db, self._table, [self._period]).apply(allow_gaps=True)
        self._ledger.record(self._name, self._period, self._signature(loads), rows)
        return IndicatorStatus("done", rows, outcome.reason)

    def _record_table(self, table: exp.Table) -> None:
        settings = self._settings
        key = TableName(None, table.db, table.name).key
        if table.db.casefold() == LOGICAL_SCHEMA:
            origin = self._spelling.get(table.name.casefold())
            if not origin:
                self._table_faults.append(str(unknown("origin", table.name, settings.origins)))
        else:
            origin = {settings.origin_table(name).key: name for name in settings.origins}.get(key)
        if origin:
            self._periods_read.setdefault(origin, set()).add(self._query.periods_read(table))
        elif key in (settings.output_table(name).key for name in settings.indicators):
            self._table_faults.append(
                f"It reads the indicator {table.name}, but indicators run in no fixed order. "
                "Repeat that query in a WITH clause."
            )

    def _loads(self) -> dict[str, list[Load]]:
        quality = QualityLog(self._db, self._settings.quality_table)
        return {origin: quality.loads(origin) for origin in sorted(self._periods_read)}

    def _status(self, loads: dict[str, list[Load]], today: date, force: bool) -> IndicatorStatus:
        reason = ""
        if entry := self._ledger.entry(self._name, self._period):
            signature, rows = entry
            if signature != self._signature(loads):
                reason = "Its SQL, or rows that it reads, changed since it ran."
            elif self._db.rows_held(self._table, self._period) != rows:
                reason = f"Its rows in {self._table} were changed since it ran."
            elif not force:
                return IndicatorStatus("already_done", rows)
        faults = list(dict.fromkeys(self._table_faults))
        for name, history in loads.items():
            found = _faults(self._settings.origins[name], history, self._period, today)
            if not found and not self._db.columns(table := self._settings.origin_table(name)):
                found = [f"has no table {table}; publish it"]
            faults += [f"The origin {name} {fault}." for fault in found]
        return IndicatorStatus("blocked" if faults else "pending", None, " ".join(faults) or reason)

    def _signature(self, loads: dict[str, list[Load]]) -> str:
        """Hash the SQL and the versions of the data it reads, to detect a change to either."""
        inputs = []
        for origin, history in loads.items():
            held = {load.period or "": load for load in history if self._reads(origin, load.period)}
            logged = Counter(load.period or "" for load in history)
            # Other loaders give no fingerprint, so each of their loads counts as a change.
            versions = {
                key: load.fingerprint or [*load[1:3], logged[key]] for key, load in held.items()
            }
            inputs.append((self._settings.origin_table(origin), sorted(versions.items())))
        return digest([self._query.text, inputs])

    def _reads(self, origin: str, period: str | None) -> bool:
        scopes = self._periods_read[origin]
        if period is None or "all" in scopes:
            return True
        required = self._settings.origins[origin].periods_required or 1
        return (
            period <= self._period if "past" in scopes else period in window(self._period, required)
        )

    def _compute(self) -> int:
        db, period = self._db, literal(self._period)
        select = self._query.with_names(
            lambda name: db.name(self._settings.origin_table(self._spelling[name.casefold()]))
        )
        db.run(f"CREATE TEMP TABLE {INCOMING} AS {select}")
        if "period" in db.column_names(INCOMING):
            if db.count(INCOMING, f"CAST(period AS TEXT) IS DISTINCT FROM {period}"):
                raise ToolkitError(
                    f"The query's column 'period' holds other values than {self._period}. "
                    "Filter on :period, or give the column another name."
                )
        else:
            db.run(f"ALTER TABLE {INCOMING} ADD COLUMN period TEXT DEFAULT {period}")
        return db.count(INCOMING)


def _faults(origin: Origin, history: list[Load], period: str, today: date) -> list[str]:
    faults = []
    rows = {load.period: load.row_count for load in history}
    if missing := [p for p in window(period, origin.periods_required or 0) if not rows.get(p)]:
        faults.append(f"is incomplete: it has no rows for {', '.join(missing)}")
    if (allowed := origin.max_days_since_update) is not None:
        newest = max((load.loaded_at.date() for load in history), default=None)
        if newest is None:
            faults.append("was never loaded")
        elif (age := (today - newest).days) > allowed:
            faults.append(
                f"is stale: its newest load, of {newest}, is {age} days old, "
                f"and max_days_since_update is {allowed}"
            )
    return faults
