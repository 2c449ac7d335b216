"""Replacing some of a table's rows. The table follows their columns, and no value is changed."""

from collections.abc import Collection

from toolkit.errors import ToolkitError
from toolkit.indicators.sql import Table, literal, quoted
from toolkit.indicators.warehouse import Column, Transaction

INCOMING = "rowsight_incoming"


def in_periods(periods: Collection[str]) -> str:
    return f"period IN ({', '.join(map(literal, periods))})"


def count(db: Transaction, relation: str, condition: str = "true") -> int:
    return int(db.run(f"SELECT count(*) FROM {relation} WHERE {condition}")[0][0])


class Replacement:
    """Puts the temporary table INCOMING in the place of the rows that meet `replaced`."""

    def __init__(self, db: Transaction, table: Table, replaced: str) -> None:
        self._db, self._table, self._target = db, table, db.name(table)
        self._replaced, self._kept = replaced, f"({replaced}) IS NOT TRUE"

    def apply(self, *, allow_gaps: bool) -> None:
        """With `allow_gaps`, the new rows may lack a column that the kept ones fill."""
        db = self._db
        if not db.has(self._table):
            db.run(f"CREATE TABLE {self._target} AS SELECT * FROM {INCOMING} WHERE false")
        values = self._fit(allow_gaps) if count(db, INCOMING) else {}
        db.run(f"DELETE FROM {self._target} WHERE {self._replaced}")
        if values:
            columns, select = ", ".join(values), ", ".join(values.values())
            db.run(f"INSERT INTO {self._target} ({columns}) SELECT {select} FROM {INCOMING}")
        db.run(f"DROP TABLE {INCOMING}")

    def _fit(self, allow_gaps: bool) -> dict[str, str]:
        """Alter the table as needed, and give the value for each column to be filled."""
        existing = self._db.columns(self._table)
        spelling = {name.casefold(): name for name in existing}
        values = {}
        for name, new in self._db.columns(INCOMING).items():
            column = spelling.get(name.casefold(), name)
            if old := existing.pop(column, None):
                values[quoted(column)] = self._convert(name, new.type, column, old.type)
            else:
                self._alter(f"ADD COLUMN {quoted(name)} {new.type}")
                values[quoted(name)] = quoted(name)
        for name, old in existing.items():
            self._miss(name, old, allow_gaps)
        return values

    def _convert(self, name: str, new: str, column: str, old: str) -> str:
        value, held = quoted(name), quoted(column)
        if new == old:
            return value
        if not self._any(INCOMING, f"{value} IS NOT NULL"):
            return f"CAST(NULL AS {old})"
        if name != "period" and not self._stays_filled(column):
            self._alter(f"ALTER COLUMN {held} TYPE {new} USING CAST(NULL AS {new})")
            return value
        clash = (
            f"The column {column!r} is {old} in {self._table} and {new} in the new rows. "
            "Give it one type, or another name."
        )
        try:
            if not self._any(INCOMING, _changes(value, new, old)):
                return f"CAST({value} AS {old})"
            # As text, the numbers and dates of every period would sort and compare wrongly.
            if new.upper() in ("TEXT", "VARCHAR") or self._any(
                self._target, _changes(held, old, new)
            ):
                raise ToolkitError("Some values would change.")
            self._alter(f"ALTER COLUMN {held} TYPE {new} USING CAST({held} AS {new})")
        except ToolkitError as error:
            raise ToolkitError(f"{clash} {str(error).splitlines()[0]}") from None
        return value

    def _miss(self, name: str, column: Column, allow_gaps: bool) -> None:
        # Left empty, it would make a query that reads it give nulls, not an error.
        if column.has_default:
            return
        if not self._stays_filled(name):
            if self._any(self._target, f"{quoted(name)} IS NOT NULL"):
                self._alter(f"DROP COLUMN {quoted(name)}")
        elif not allow_gaps:
            raise ToolkitError(
                f"The rows lack the column {name!r}, which other periods of {self._table} have. "
                f"If it is meant to be blank, add it: frame[{name!r}] = None."
            )

    def _stays_filled(self, column: str) -> bool:
        return self._any(self._target, f"{self._kept} AND {quoted(column)} IS NOT NULL")

    def _any(self, relation: str, condition: str) -> bool:
        return bool(self._db.run(f"SELECT 1 FROM {relation} WHERE {condition} LIMIT 1"))

    def _alter(self, change: str) -> None:
        self._db.run(f"ALTER TABLE {self._target} {change}")


def _changes(column: str, own: str, other: str) -> str:
    """The condition that a value does not survive being held as the other type."""
    return f"CAST(CAST({column} AS {other}) AS {own}) <> {column}"
