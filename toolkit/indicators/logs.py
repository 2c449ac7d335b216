"""The warehouse's records of itself: the loads of origins, and the ledger of runs."""

from datetime import datetime
from typing import NamedTuple

from toolkit.errors import check_format
from toolkit.indicators.sql import Table, literal
from toolkit.indicators.warehouse import Transaction

FORMAT_VERSION = 1


class Load(NamedTuple):
    period: str | None
    loaded_at: datetime
    row_count: int
    fingerprint: str | None
    rowid: int


class _Log:
    _columns: str

    def __init__(self, transaction: Transaction, table: Table) -> None:
        self._db, self._table, self._name = transaction, table, transaction.name(table)

    def create(self) -> None:
        self._db.ensure_schema(self._table)
        if not self.exists():
            version = f"format_version INTEGER NOT NULL DEFAULT {FORMAT_VERSION}"
            columns = self._columns.format(version=version, rowid=self._db.rowid)
            self._db.run(f"CREATE TABLE {self._name} ({columns})")

    def exists(self) -> bool:
        """Also refuses a table in a format that this version cannot read."""
        if not self._db.has(self._table):
            return False
        for (version,) in self._db.run(f"SELECT DISTINCT format_version FROM {self._name}"):
            check_format(f"The table {self._table}", version, FORMAT_VERSION)
        return True


class Quality(_Log):
    _columns = (
        "origin TEXT NOT NULL, period TEXT, loaded_at TIMESTAMP NOT NULL, "
        "row_count BIGINT NOT NULL, fingerprint TEXT, {version}{rowid}"
    )

    def loads(self, origin: str) -> list[Load]:
        """In the order in which they were logged, so the last of a period is what it holds."""
        if not self.exists():
            return []
        rows = self._db.run(
            f"SELECT {', '.join(Load._fields)} FROM {self._name} "
            f"WHERE origin = {literal(origin)} ORDER BY rowid"
        )
        return [Load(*row) for row in rows]

    def add(self, origin: str, period: str | None, at: datetime, rows: int, digest: str) -> None:
        values = ", ".join(map(literal, [origin, period, at, rows, digest]))
        columns = "origin, period, loaded_at, row_count, fingerprint"
        self._db.run(f"INSERT INTO {self._name} ({columns}) VALUES ({values})")

    def renew(self, load: Load, at: datetime) -> None:
        newest = literal(max(at, load.loaded_at))
        self._db.run(f"UPDATE {self._name} SET loaded_at = {newest} WHERE rowid = {load.rowid}")

    def forget(self, origin: str) -> None:
        self._db.run(f"DELETE FROM {self._name} WHERE origin = {literal(origin)}")


class Ledger(_Log):
    _columns = (
        "indicator TEXT, period TEXT, ran_at TIMESTAMP NOT NULL, row_count BIGINT, "
        "signature TEXT NOT NULL, {version}, PRIMARY KEY (indicator, period)"
    )

    def entry(self, indicator: str, period: str) -> tuple[str, int] | None:
        """The signature and the number of rows of the last run that went well."""
        select = f"SELECT signature, row_count FROM {self._name} {_key(indicator, period)}"
        return next(map(tuple, self._db.run(select)), None) if self.exists() else None

    def claim(self, indicator: str, period: str, signature: str) -> None:
        values = ", ".join(map(literal, [indicator, period, datetime.now(), signature]))
        self._db.run(
            f"INSERT INTO {self._name} (indicator, period, ran_at, signature) VALUES ({values}) "
            "ON CONFLICT (indicator, period) "
            "DO UPDATE SET ran_at = excluded.ran_at, signature = excluded.signature"
        )

    def settle(self, indicator: str, period: str, rows: int) -> None:
        self._db.run(f"UPDATE {self._name} SET row_count = {rows} {_key(indicator, period)}")


def _key(indicator: str, period: str) -> str:
    return f"WHERE indicator = {literal(indicator)} AND period = {literal(period)}"
