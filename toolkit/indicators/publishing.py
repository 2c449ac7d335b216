"""Loading an origin: its rows and their entry in the quality log, together or not at all."""

from collections import Counter
from datetime import datetime
from typing import Any

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.indicators.batch import Field, fields_of, fingerprints
from toolkit.indicators.logs import Load, Quality
from toolkit.indicators.periods import Period, as_period, periods_of
from toolkit.indicators.replacing import INCOMING, Replacement, in_periods
from toolkit.indicators.settings import Settings
from toolkit.indicators.sql import quoted
from toolkit.indicators.warehouse import Transaction

_RESULT_COLUMNS = {"status", "warnings", "error"}


def finished_frame(rows: Any, allow_partial: bool) -> pd.DataFrame:
    """The frame of `rows`, which may be the result of an analysis."""
    frame = rows if isinstance(rows, pd.DataFrame) else getattr(rows, "frame", None)
    if not isinstance(frame, pd.DataFrame):
        raise ToolkitError(f"Publish a DataFrame or a result, not a {type(rows).__name__}.")
    # A help desk's tickets may be `pending` too.
    is_result = "status" in frame and (frame is not rows or set(frame.columns) >= _RESULT_COLUMNS)
    unfinished = frame["status"].isin(["error", "pending"]).sum() if is_result else 0
    if unfinished and not allow_partial:
        raise ToolkitError(
            f"{unfinished:,} of the {len(frame):,} rows have the status error or pending, and "
            "would skew the indicators. Run the analysis again, or pass allow_partial=True."
        )
    return frame


class Publication:
    """Rows that are ready for the warehouse. The period None stands for a whole table."""

    def __init__(self, frame: pd.DataFrame, period: Period | None, period_from: str | None) -> None:
        if period is not None and period_from is not None:
            raise ToolkitError("Give period or period_from, not both.")
        only = None if period is None else as_period(period)
        self._is_whole = only is None and period_from is None
        self._fields = fields_of(frame)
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

    def write(self, db: Transaction, settings: Settings, origin: str, at: datetime) -> pd.DataFrame:
        table, quality = settings.origin_table(origin), Quality(db, settings.quality_table)
        db.lock(table)
        if not (columns := {name.casefold() for name in db.columns(table)}):
            # The table was dropped, and what the log says of it is true no more.
            quality.forget(origin)
        held = {load.period: load for load in quality.loads(origin)}
        has_periods = settings.origins[origin].periods_required or any(held)
        if self._is_whole and (has_periods or "period" in columns - self._fields.keys()):
            raise ToolkitError(
                f"The origin {origin} has periods, and this would replace them all. "
                "Pass period= or period_from=."
            )
        if not self._is_whole and columns and "period" not in columns:
            raise ToolkitError(
                f"The origin {origin} has no periods. Publish it whole, or first drop {table}."
            )
        if self._counts:
            self._stage(db)
            replaced = "true" if self._is_whole else in_periods(list(map(str, self._counts)))
            Replacement(db, table, replaced).apply(allow_gaps=False)
        report = [
            (origin, period, rows, self._log(quality, origin, period, held.get(period), at))
            for period, rows in self._counts.items()
        ]
        return pd.DataFrame(report, columns=["origin", "period", "rows", "changed"])

    def _add_period(self, periods: list[str | None]) -> None:
        own = self._fields.get("period", Field("TEXT", periods)).texts
        for found, period in set(zip(own, periods, strict=True)):
            if found and found.strip().replace("-", "") != period:
                raise ToolkitError(
                    f"The rows have their own column 'period', which holds {found!r} in a row "
                    f"published for {period}. Rename it, or pass period_from='period'."
                )
        self._fields["period"] = Field("TEXT", periods)

    def _stage(self, db: Transaction) -> None:
        casts = ", ".join(
            f"CAST(c{at} AS {field.type}) AS {quoted(name)}"
            for at, (name, field) in enumerate(self._fields.items())
        )
        texts = [field.texts for field in self._fields.values()]
        db.stage(f"CREATE TEMP TABLE {INCOMING} AS SELECT {casts} FROM texts", texts)

    def _log(
        self, quality: Quality, origin: str, period: str | None, held: Load | None, at: datetime
    ) -> bool:
        """Record the load of one period, and tell whether its rows changed."""
        digest = self._digests.get(period, "empty")
        if held and held.fingerprint == digest:
            quality.renew(held, at)
            return False
        quality.add(origin, period, at, self._counts[period], digest)
        return True
