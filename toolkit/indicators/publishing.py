"""Write rows to an input table of the warehouse, and log that write in the same transaction."""

import hashlib
import json
from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd

from toolkit.errors import ToolkitError, within
from toolkit.indicators.settings import MONTH, Period, ProjectFile, as_period
from toolkit.indicators.warehouse import INCOMING, QualityLog, Replacement, Transaction
from toolkit.sql import quoted, without_broken_characters
from toolkit.tables import as_text, cells_of, find_column, plain_value, plain_values, to_dates

_TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "floating": "DOUBLE PRECISION",
    "mixed-integer-float": "DOUBLE PRECISION",
    "date": "DATE",
}
_MOST_DIGITS = 38
_RESULT_COLUMNS = {"status", "warnings", "error"}


class StagedColumn(NamedTuple):
    """A column that is ready to load: its SQL type, and its values as text."""

    type: str
    texts: list[str | None]


def final_rows(rows: Any) -> tuple[pd.DataFrame, str]:
    """Return the DataFrame to publish from `rows`, which is a DataFrame or an analysis's result.

    Also return a phrase that says why it is incomplete, such as that some rows failed. The phrase
    is "" if it is complete.
    """
    frame = rows if isinstance(rows, pd.DataFrame) else getattr(rows, "final", None)
    if not isinstance(frame, pd.DataFrame):
        raise ToolkitError(f"Publish a DataFrame or a result, not a {type(rows).__name__}.")
    # A `status` column alone does not make a result: help desk tickets can be `pending` too.
    is_result = "status" in frame and (frame is not rows or set(frame.columns) >= _RESULT_COLUMNS)
    if is_result and (count := frame["status"].isin(["error", "pending"]).sum()):
        return frame, f"{count:,} of the {len(frame):,} rows have the status error or pending"
    is_trial = frame is not rows and rows.partial
    return frame, "The result covers only a limit or a sample of the rows" if is_trial else ""


class Publication:
    """Rows that have been prepared for writing to an input table of the warehouse.

    They replace the month `period`, or each month that occurs in the date column `period_from`. If
    both are None, they replace the whole table.
    """

    def __init__(self, frame: pd.DataFrame, period: Period | None, period_from: str | None) -> None:
        if period is not None and period_from is not None:
            raise ToolkitError("Give period or period_from, not both.")
        only = None if period is None else as_period(period)
        self._is_whole = only is None and period_from is None
        # A named index, such as the keys of a groupby, is data and becomes columns.
        levels = [name for name in frame.index.names if name not in (None, "row_number", *frame)]
        frame = frame.reset_index(levels) if levels else frame
        self._fields = staged_columns(frame)
        self._counts: dict[str | None, int] = {only: len(frame)}
        periods: list[str | None] = [only] * len(frame)
        if period_from is not None:
            periods = [*periods_of(frame, period_from)] if len(frame) else []
            self._counts = dict(sorted(Counter(periods).items()))
        if not self._is_whole:
            self._add_period(periods)
        elif not self._fields:
            raise ToolkitError("The frame has no columns, so it cannot replace a table.")
        self._digests = fingerprints(self._fields, periods)

    def losses(self, db: Transaction, settings: ProjectFile, origin: str) -> list[str]:
        """Describe each month of the table `origin` that publishing would shrink by more than half.

        This also locks the table. It raises an error if the table is split by month and the new
        rows are not, or the other way round.
        """
        table, quality = settings.origin_table(origin), QualityLog(db, settings.quality_table)
        db.lock(table)
        if not (columns := db.column_names(table)):
            # The table was dropped, so its entries in the log are out of date.
            quality.forget(origin)
        logged = (load.period for load in quality.loads(origin))
        has_periods = settings.origins[origin].periods_required or any(logged)
        if self._is_whole and (has_periods or "period" in columns - self._fields.keys()):
            raise ToolkitError(
                f"The origin {origin} has periods, and this would replace them all. "
                "To replace only some months of this input table, say which. "
                "Pass period= or period_from=."
            )
        if not self._is_whole and columns and "period" not in columns:
            raise ToolkitError(
                f"The origin {origin} has no periods: this input table is not split by month. "
                f"Publish it whole, without period= or period_from=, or first drop {table}."
            )
        return [
            f"{period or 'the table'} would go from {held:,} rows to {rows:,}"
            for period, rows in self._counts.items()
            if 2 * rows < (held := db.rows_held(table, period) or 0)
        ]

    def write(
        self, db: Transaction, settings: ProjectFile, origin: str, at: datetime
    ) -> pd.DataFrame:
        table, quality = settings.origin_table(origin), QualityLog(db, settings.quality_table)
        held = {load.period: load for load in quality.loads(origin)}
        if self._counts:
            self._stage(db)
            Replacement(db, table, self._counts).apply(allow_gaps=False)
        report = []
        for period, rows in self._counts.items():
            digest = self._digests.get(period, "empty")
            last = held.get(period)
            if last and last.fingerprint == digest:
                quality.renew(last, at)
            else:
                quality.add(origin, period, at, rows, digest)
            report.append((origin, period, rows, not last or last.fingerprint != digest))
        return pd.DataFrame(report, columns=["origin", "period", "rows", "changed"])

    def _add_period(self, periods: list[str | None]) -> None:
        own = self._fields.get("period", StagedColumn("TEXT", periods)).texts
        for found, period in set(zip(own, periods, strict=True)):
            if found and found.strip().replace("-", "") != period:
                raise ToolkitError(
                    f"The rows have their own column 'period', which holds {found!r} in a row "
                    f"published for {period}. Rename it, or pass period_from='period'."
                )
        self._fields["period"] = StagedColumn("TEXT", periods)

    def _stage(self, db: Transaction) -> None:
        casts = ", ".join(
            f"CAST(c{at} AS {field.type}) AS {quoted(name)}"
            for at, (name, field) in enumerate(self._fields.items())
        )
        texts = [field.texts for field in self._fields.values()]
        db.stage(f"CREATE TEMP TABLE {INCOMING} AS SELECT {casts} FROM texts", texts)


def staged_columns(frame: pd.DataFrame) -> dict[str, StagedColumn]:
    fields: dict[str, StagedColumn] = {}
    seen = set()
    for label, column in frame.items():
        if not (name := str(label).strip()) or name.casefold() in seen:
            raise ToolkitError(f"The column name {label!r} is blank or used twice. Rename it.")
        seen.add(name.casefold())
        fields["period" if name.casefold() == "period" else name] = _staged_column(column)
    return fields


def fingerprints(
    fields: dict[str, StagedColumn], periods: list[str | None]
) -> dict[str | None, str]:
    """Compute one hash for each month's rows, so that a change to that month can be detected.

    The order of the rows and of the columns does not affect the hash.
    """
    names = sorted(fields, key=str.casefold)
    rows = defaultdict(list)
    for period, *cells in zip(periods, *(fields[name].texts for name in names), strict=True):
        rows[period].append(json.dumps(cells))
    # The hash tells text from numbers, since "5" sorts differently, but not 5 from 5.0.
    header = [(n.casefold(), fields[n].type == "TEXT" and any(fields[n].texts)) for n in names]
    return {period: digest([header, sorted(lines)]) for period, lines in rows.items()}


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, default=str).encode()).hexdigest()


def _staged_column(column: "pd.Series[Any]") -> StagedColumn:
    blanks = column.isna()
    cells = [None if blank else cell for cell, blank in zip(cells_of(column), blanks, strict=True)]
    texts = [c if c is None or type(c) is str else as_text(plain_value(c)) for c in cells]
    kind = _type([cell for cell in cells if cell is not None])
    return StagedColumn(
        kind,
        [text and without_broken_characters(text) for text in texts] if kind == "TEXT" else texts,
    )


def _type(cells: list[Any]) -> str:
    kind = pd.api.types.infer_dtype(cells)
    if kind == "decimal" or (kind == "integer" and max(map(abs, cells)) >= 2**63):
        numbers = [Decimal(str(cell)) for cell in cells]
        if not all(map(Decimal.is_finite, numbers)):
            return _TYPES["floating"]
        scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
        fits = max(number.adjusted() for number in numbers) + scale < _MOST_DIGITS
        return f"DECIMAL({_MOST_DIGITS}, {scale})" if fits and scale <= _MOST_DIGITS else "TEXT"
    if kind in ("date", "datetime") and any(isinstance(cell, datetime) for cell in cells):
        return "TIMESTAMPTZ" if any(getattr(c, "tzinfo", None) for c in cells) else "TIMESTAMP"
    return _TYPES.get(kind, "TEXT")


def periods_of(frame: pd.DataFrame, name: str) -> list[str]:
    """Return each row's month, read from a column of dates or of months."""
    column = frame[find_column(frame, name)]
    values = plain_values(column)
    if blank := [row for row, value in zip(frame.index, values, strict=True) if value is None]:
        raise ToolkitError(
            f"Column {name!r} is blank in {len(blank):,} of the rows, first in row {blank[0]}, so "
            "they have no month. Fill them in or leave them out."
        )
    if all(MONTH.fullmatch(str(value).strip()) for value in values):
        return list(map(as_period, values))
    with within("period_from needs dates (read the file with read_table and its day_first option)"):
        return list(to_dates(column).dt.strftime("%Y%m"))
