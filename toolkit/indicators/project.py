"""A loaded `indicators.yaml`: publish its origins, run its indicators, read them back."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.errors import ToolkitError, unknown, warn
from toolkit.files import StrPath
from toolkit.indicators.logs import Ledger, Quality
from toolkit.indicators.periods import Moment, Period, as_moment, as_period, earlier
from toolkit.indicators.publishing import Publication, finished_frame
from toolkit.indicators.replacing import in_periods
from toolkit.indicators.running import Outcome, Task
from toolkit.indicators.settings import Settings, read_settings
from toolkit.indicators.warehouse import Begin, connect

PARALLEL_INDICATORS = 8


def load(path: StrPath) -> "Project":
    """Check a project's config; the warehouse is not opened yet."""
    file = Path(path).expanduser().absolute()
    return Project(read_settings(file), file.parent)


class Project:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder

    def publish(
        self,
        rows: Any,
        origin: str,
        period: Period | None = None,
        *,
        period_from: str | None = None,
        loaded_at: Moment | None = None,
        allow_partial: bool = False,
    ) -> pd.DataFrame:
        """Replace periods of an origin, or all of it, with a frame or a result, and log the load.

        Returns one row a period: `origin`, `period`, `rows`, and whether they `changed`.
        """
        settings = self._settings
        if origin not in settings.origins:
            raise unknown("origin", origin, settings.origins)
        publication = Publication(finished_frame(rows, allow_partial), period, period_from)
        at = as_moment("loaded_at", loaded_at)
        with self._connect(create=True) as begin:
            with begin() as db:
                db.ensure_schema(settings.origin_table(origin))
            with begin() as db:
                Quality(db, settings.quality_table).create()
            with begin() as db:
                return publication.write(db, settings, origin, at)

    def plan(
        self, period: Period | None = None, today: Moment | None = None, *, force: bool = False
    ) -> pd.DataFrame:
        """The report that `run` would start from, with `pending` for what it would compute."""
        month, day = _when(period, today)
        with self._connect(create=False) as begin:
            return self._report(begin, month, lambda task: task.plan(day, force))

    def run(
        self, period: Period | None = None, today: Moment | None = None, force: bool = False
    ) -> pd.DataFrame:
        """Compute the pending indicators. `period` defaults to the last full month."""
        month, day = _when(period, today)
        with self._connect(create=True) as begin:
            with begin() as db:
                Quality(db, self._settings.quality_table).create()
            with begin() as db:
                Ledger(db, self._settings.ledger_table).create()
            report = self._report(begin, month, lambda task: task.run(day, force))
        for row in report[report["status"].isin(["blocked", "failed"])].itertuples():
            warn(f"The indicator {row.indicator} for {month}, {row.status}: {row.reason}")
        return report

    def read(self, name: str, period: Period | None = None) -> pd.DataFrame:
        """The rows of an indicator or an origin, for one period or, oldest first, for all."""
        settings = self._settings
        if name in settings.indicators:
            table, advice = settings.output_table(name), "Run it first; plan() says if it can."
        elif name in settings.origins:
            table, advice = settings.origin_table(name), "Publish it first."
        else:
            raise unknown("indicator or origin", name, [*settings.indicators, *settings.origins])
        wanted = "true" if period is None else in_periods([as_period(period)])
        with self._connect(create=False) as begin, begin() as db:
            if not db.has(table):
                raise ToolkitError(f"{name} has no table in the warehouse yet. {advice}")
            frame = db.frame(f"SELECT * FROM {db.name(table)} WHERE {wanted}")
        if "period" not in frame:
            return frame
        return frame.sort_values("period", kind="stable", ignore_index=True)

    def quality(self) -> pd.DataFrame:
        """The logged loads of this project's origins: `origin`, `period`, `loaded_at`, `rows`."""
        with self._connect(create=False) as begin, begin() as db:
            log = Quality(db, self._settings.quality_table)
            loads = [
                (name, *load[:3]) for name in self._settings.origins for load in log.loads(name)
            ]
        return pd.DataFrame(loads, columns=["origin", "period", "loaded_at", "rows"])

    def _connect(self, *, create: bool) -> AbstractContextManager[Begin]:
        return connect(self._settings.warehouse, self._folder, create=create)

    def _report(self, begin: Begin, period: str, act: Callable[[Task], Outcome]) -> pd.DataFrame:
        def row(name: str) -> tuple[object, ...]:
            try:
                with begin() as db:
                    outcome = act(Task(db, self._settings, name, period))
            except ToolkitError as error:
                outcome = Outcome("failed", None, str(error))
            return name, period, *outcome

        with begin() as db:  # These faults are the call's, not each indicator's.
            Quality(db, self._settings.quality_table).exists()
            Ledger(db, self._settings.ledger_table).exists()
        active = [name for name, indicator in self._settings.indicators.items() if indicator.active]
        with ThreadPoolExecutor(PARALLEL_INDICATORS) as pool:
            rows = list(pool.map(row, active))
        report = pd.DataFrame(rows, columns=["indicator", "period", *Outcome._fields])
        return report.astype({"rows": "Int64"})

    def __repr__(self) -> str:
        origins, indicators = list(self._settings.origins), list(self._settings.indicators)
        return f"<Project at {self._folder}: {origins=}, {indicators=}>"


def _when(period: Period | None, today: Moment | None) -> tuple[str, date]:
    day = as_moment("today", today).date()
    return earlier(as_period(day), 1) if period is None else as_period(period), day
