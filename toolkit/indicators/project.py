"""An indicators project: publish its input tables, compute its indicators and read them back."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.config import choose
from toolkit.errors import ToolkitError, unknown, warn
from toolkit.files import StrPath
from toolkit.indicators.publishing import Publication, final_rows
from toolkit.indicators.running import Computation, IndicatorStatus
from toolkit.indicators.settings import Moment, Period, as_moment, as_period, read_settings, window
from toolkit.indicators.warehouse import Begin, QualityLog, RunLedger, connect, in_periods

PARALLEL_INDICATORS = 8


def load(path: StrPath) -> "Project":
    """Read and check a project's `indicators.yaml`. The warehouse is not opened yet.

    Args:
        path: The project's `indicators.yaml`.

    Example:
        project = toolkit.indicators.load("data/monthly/indicators.yaml")
    """
    return Project(Path(path).expanduser().absolute())


class Project:
    """A set of input tables (origins) and the SQL indicators computed from them.

    Open one with `toolkit.indicators.load`.
    """

    def __init__(self, file: Path) -> None:
        self._settings, self._folder = read_settings(file), file.parent
        self._connect = partial(connect, self._settings.warehouse, self._folder)

    def publish(
        self,
        rows: Any,
        origin: str,
        period: Period | None = None,
        *,
        period_from: str | None = None,
        loaded_at: Moment | None = None,
        allow_partial: bool = False,
        replace: bool = False,
    ) -> pd.DataFrame:
        """Write rows to an input table (an origin), replacing some months or the whole table.

        Returns a table with a line for each month written: its rows, and whether they changed.

        Args:
            rows: A DataFrame, or the result of an analysis. A result includes your corrections.
            origin: The name of the origin in `indicators.yaml`.
            period: The month that the rows replace, such as "202611".
            period_from: A column of dates. Every month that occurs in it is replaced. Without
                `period` or `period_from`, the whole table is replaced.
            loaded_at: When the rows were exported; by default, now.
            allow_partial: Accept a result that was limited or sampled, or has rows with no answer.
            replace: Publish even if that removes over half of the rows of a month or of the table.

        Example:
            project.publish(result, origin="reviews", period_from="date")
        """
        settings, at = self._settings, as_moment("loaded_at", loaded_at)
        choose("origin", origin, settings.origins)
        frame, gap = final_rows(rows)
        publication, refusals = Publication(frame, period, period_from), []
        with self._connect(create=True) as begin:
            with begin() as db:
                db.ensure_schema(settings.origin_table(origin))
            with begin() as db:
                QualityLog(db, settings.quality_table).create()
            with begin() as db:
                if (losses := publication.losses(db, settings, origin)) and not replace:
                    refusals.append(
                        f"In the origin {origin}, {'; '.join(losses)}. Check the rows and their "
                        "dates; if that is meant, pass replace=True."
                    )
                if gap and not allow_partial:
                    refusals.append(
                        f"{gap}, which would skew the indicators. "
                        "Run the analysis in full, or pass allow_partial=True."
                    )
                if refusals:
                    raise ToolkitError(" ".join(refusals))
                return publication.write(db, settings, origin, at)

    def plan(
        self, period: Period | None = None, today: Moment | None = None, *, force: bool = False
    ) -> pd.DataFrame:
        """Show what `run` would do, without writing anything.

        Indicators that `run` would compute have the status `pending`.

        Args:
            period: The month, such as "202611"; by default the last full one.
            today: The date to use as today when checking that the origins are recent enough.
            force: Also show indicators that are already done as pending.

        Example:
            project.plan("202611")
        """
        month, day = _when(period, today)
        with self._connect(create=False) as begin:
            return self._report(begin, month, lambda task: task.plan(day, force))

    def run(
        self, period: Period | None = None, today: Moment | None = None, force: bool = False
    ) -> pd.DataFrame:
        """Compute the pending indicators, and report each one's status.

        Args:
            period: The month, such as "202611"; by default the last full one.
            today: The date to use as today when checking that the origins are recent enough.
            force: Also compute indicators that are already done.

        Example:
            project.run("202611")
        """
        month, day = _when(period, today)
        with self._connect(create=True) as begin:
            with begin() as db:
                QualityLog(db, self._settings.quality_table).create()
            with begin() as db:
                RunLedger(db, self._settings.ledger_table).create()
            report = self._report(begin, month, lambda task: task.run(day, force))
        for row in report[report["status"].isin(["blocked", "failed"])].itertuples():
            warn(
                f"The indicator {row.indicator} has the status {row.status} for {month}: "
                f"{row.reason}"
            )
        return report

    def read(self, name: str, period: Period | None = None) -> pd.DataFrame:
        """Return the rows of an indicator or an origin.

        Args:
            name: The name of the indicator or origin in `indicators.yaml`.
            period: One month; by default all of them, oldest first.

        Example:
            project.publish(result, origin="reviews", period_from="date")
            project.read("reviews")
        """
        settings = self._settings
        if name in settings.indicators:
            table, advice = settings.output_table(name), "Run it first; plan() says if it can."
        elif name in settings.origins:
            table, advice = settings.origin_table(name), "Publish it first."
        else:
            raise unknown("indicator or origin", name, [*settings.indicators, *settings.origins])
        wanted = in_periods([None if period is None else as_period(period)])
        with self._connect(create=False) as begin, begin() as db:
            if not db.columns(table):
                raise ToolkitError(f"{name} has no table in the warehouse yet. {advice}")
            frame = db.frame(f"SELECT * FROM {db.name(table)} WHERE {wanted}")
        if "period" not in frame:
            return frame
        return frame.sort_values("period", kind="stable", ignore_index=True)

    def quality(self) -> pd.DataFrame:
        """Return a table with a row for every write to an input table (an origin).

        Its columns are `origin`, `period`, `loaded_at` and `rows`.

        Example:
            project.quality().query("origin == 'reviews'")
        """
        with self._connect(create=False) as begin, begin() as db:
            log, origins = QualityLog(db, self._settings.quality_table), self._settings.origins
            loads = [(name, *load[:3]) for name in origins for load in log.loads(name)]
        return pd.DataFrame(loads, columns=["origin", "period", "loaded_at", "rows"])

    def _report(
        self, begin: Begin, period: str, act: Callable[[Computation], IndicatorStatus]
    ) -> pd.DataFrame:
        def row(name: str) -> tuple[object, ...]:
            try:
                with begin() as db:
                    outcome = act(Computation(db, self._settings, name, period))
            except ToolkitError as error:
                outcome = IndicatorStatus("failed", None, str(error))
            return name, period, *outcome

        # Check the logs' format first, so that a wrong one fails the call and not each indicator.
        with begin() as db:
            QualityLog(db, self._settings.quality_table).exists()
            RunLedger(db, self._settings.ledger_table).exists()
        active = [name for name, indicator in self._settings.indicators.items() if indicator.active]
        with ThreadPoolExecutor(PARALLEL_INDICATORS) as pool:
            rows = list(pool.map(row, active))
        report = pd.DataFrame(rows, columns=["indicator", "period", *IndicatorStatus._fields])
        return report.astype({"rows": "Int64"})

    def __repr__(self) -> str:
        origins, indicators = list(self._settings.origins), list(self._settings.indicators)
        return f"<Project at {self._folder}: {origins=}, {indicators=}>"


def _when(period: Period | None, today: Moment | None) -> tuple[str, date]:
    day = as_moment("today", today).date()
    return window(as_period(day), 2)[0] if period is None else as_period(period), day
