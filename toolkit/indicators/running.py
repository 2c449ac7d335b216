"""One indicator for one period: whether it may run, and running it."""

from collections import Counter
from datetime import date
from typing import NamedTuple

from sqlglot import exp

from toolkit.errors import ToolkitError, unknown
from toolkit.indicators.batch import digest
from toolkit.indicators.logs import Ledger, Load, Quality
from toolkit.indicators.periods import window
from toolkit.indicators.query import LOGICAL_SCHEMA, Query, Reach
from toolkit.indicators.replacing import INCOMING, Replacement, count, in_periods
from toolkit.indicators.settings import Origin, Settings
from toolkit.indicators.sql import Table, literal
from toolkit.indicators.warehouse import Transaction


class Outcome(NamedTuple):
    status: str
    rows: int | None = None
    reason: str = ""


class Task:
    def __init__(self, db: Transaction, settings: Settings, name: str, period: str) -> None:
        self._db, self._settings, self._name, self._period = db, settings, name, period
        self._table = settings.output_table(name)
        self._ledger = Ledger(db, settings.ledger_table)
        self._query = Query(settings.indicators[name].sql, period, db.dialect)
        self._spelling = {origin.casefold(): origin for origin in settings.origins}
        self._reaches: dict[str, set[Reach]] = {}
        self._strangers: list[str] = []
        for table in self._query.tables:
            self._note(table)

    def plan(self, today: date, force: bool) -> Outcome:
        return self._judge(self._loads(), today, force)

    def run(self, today: date, force: bool) -> Outcome:
        self._db.lock(self._table)
        for origin in sorted(self._reaches):
            self._db.lock(self._settings.origin_table(origin), shared=True)
        loads = self._loads()
        if (outcome := self._judge(loads, today, force)).status != "pending":
            return outcome
        self._ledger.claim(self._name, self._period, self._signature(loads))
        rows = self._compute()
        Replacement(self._db, self._table, in_periods([self._period])).apply(allow_gaps=True)
        self._ledger.settle(self._name, self._period, rows)
        return Outcome("done", rows, outcome.reason)

    def _note(self, table: exp.Table) -> None:
        settings, key = self._settings, Table(None, table.db, table.name).key
        if table.db.casefold() == LOGICAL_SCHEMA:
            origin = self._spelling.get(table.name.casefold())
            if not origin:
                self._strangers.append(str(unknown("origin", table.name, settings.origins)))
        else:
            origin = next(
                (o for o in settings.origins if settings.origin_table(o).key == key), None
            )
        if origin:
            self._reaches.setdefault(origin, set()).add(self._query.reach(table))
        elif key in (settings.output_table(name).key for name in settings.indicators):
            self._strangers.append(
                f"It reads the indicator {table.name}, and indicators run in no order. "
                "Repeat that query in a WITH clause."
            )

    def _loads(self) -> dict[str, list[Load]]:
        quality = Quality(self._db, self._settings.quality_table)
        return {origin: quality.loads(origin) for origin in sorted(self._reaches)}

    def _judge(self, loads: dict[str, list[Load]], today: date, force: bool) -> Outcome:
        reason = ""
        if entry := self._ledger.entry(self._name, self._period):
            signature, rows = entry
            if signature != self._signature(loads):
                reason = "Its SQL, or rows that it reads, changed since it ran."
            elif self._rows_held() != rows:
                reason = f"Its rows in {self._table} were changed since it ran."
            elif not force:
                return Outcome("already_done", rows)
        faults = list(dict.fromkeys(self._strangers))
        for name, history in loads.items():
            found = _faults(self._settings.origins[name], history, self._period, today)
            if not found and not self._db.has(table := self._settings.origin_table(name)):
                found = [f"has no table {table}; publish it"]
            faults += [f"The origin {name} {fault}." for fault in found]
        return (
            Outcome("blocked", None, " ".join(faults))
            if faults
            else Outcome("pending", None, reason)
        )

    def _signature(self, loads: dict[str, list[Load]]) -> str:
        """A digest of all that the rows follow from."""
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
        reaches = self._reaches[origin]
        if period is None or "all" in reaches:
            return True
        required = self._settings.origins[origin].periods_required or 1
        return (
            period <= self._period
            if "past" in reaches
            else period in window(self._period, required)
        )

    def _rows_held(self) -> int | None:
        if not self._db.has(self._table):
            return None
        return count(self._db, self._db.name(self._table), in_periods([self._period]))

    def _compute(self) -> int:
        db, period = self._db, literal(self._period)
        select = self._query.with_names(
            lambda name: db.name(self._settings.origin_table(self._spelling[name.casefold()]))
        )
        db.run(f"CREATE TEMP TABLE {INCOMING} AS {select}")
        if "period" in map(str.casefold, db.columns(INCOMING)):
            if count(db, INCOMING, f"CAST(period AS TEXT) IS DISTINCT FROM {period}"):
                raise ToolkitError(
                    f"The query's column 'period' holds other values than {self._period}. "
                    "Filter on :period, or give the column another name."
                )
        else:
            db.run(f"ALTER TABLE {INCOMING} ADD COLUMN period TEXT DEFAULT {period}")
        return count(db, INCOMING)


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
