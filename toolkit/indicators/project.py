"""A loaded `indicators.yaml`: publish its origins, run its indicators, read them back."""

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
from toolkit.indicators.running import Computation, Standing
from toolkit.indicators.settings import Moment, Period, as_moment, as_period, read_settings, window
from toolkit.indicators.warehouse import Begin, Quality, RunLedger, connect, in_periods

PARALLEL_INDICATORS = 8


def load(path: StrPath) -> "Project":
    """Check a project's config; the warehouse is not opened yet.

    Args:
        path: The project's `indicators.yaml`.

    Example:
        project = toolkit.indicators.load("data/monthly/indicators.yaml")
    """
    return Project(Path(path).expanduser().absolute())


class Project:
    """Origins and the indicators that are computed from them, opened by `load`."""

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
        """Replace months of an origin, or all of it, and report on each month.

        Args:
            rows: A DataFrame, or an analysis's result, which brings a person's corrections.
            origin: Its name in the config.
            period: The month that the rows replace, such as "202611".
            period_from: A column of dates; each month in it is replaced. With neither, all is.
            loaded_at: When the rows were exported; by default, now.
            allow_partial: Take a result that is limited, sampled or has rows with no answer.
            replace: Go ahead even where that removes over half of a month's or table's rows.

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
                Quality(db, settings.quality_table).create()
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
        """The report of `run`, with `pending` for what it would compute. It writes nothing.

        Args:
            period: The month, such as "202611"; by default the last full one.
            today: The day by which an origin's freshness is judged.
            force: Also count those that are already done as pending.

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
            today: The day by which an origin's freshness is judged.
            force: Also compute those that are already done.

        Example:
            project.run("202611")
        """
        month, day = _when(period, today)
        with self._connect(create=True) as begin:
            with begin() as db:
                Quality(db, self._settings.quality_table).create()
            with begin() as db:
                RunLedger(db, self._settings.ledger_table).create()
            report = self._report(begin, month, lambda task: task.run(day, force))
        for row in report[report["status"].isin(["blocked", "failed"])].itertuples():
            warn(f"The indicator {row.indicator} for {month}, {row.status}: {row.reason}")
        return report

    def read(self, name: str, period: Period | None = None) -> pd.DataFrame:
        """The rows of an indicator or an origin.

        Args:
            name: Its name in the config.
            period: One month; by default all of them, oldest first.

        Example:
            project.read("complaint_rate", "202611")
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
        """The logged loads of this project's origins: `origin`, `period`, `loaded_at`, `rows`.

        Example:
            project.quality().query("origin == 'reviews'")
        """
        with self._connect(create=False) as begin, begin() as db:
            log, origins = Quality(db, self._settings.quality_table), self._settings.origins
            loads = [(name, *load[:3]) for name in origins for load in log.loads(name)]
        return pd.DataFrame(loads, columns=["origin", "period", "loaded_at", "rows"])

    def _report(
        self, begin: Begin, period: str, act: Callable[[Computation], Standing]
    ) -> pd.DataFrame:
        def row(name: str) -> tuple[object, ...]:
            try:
                with begin() as db:
                    outcome = act(Computation(db, self._settings, name, period))
            except ToolkitError as error:
                outcome = Standing("failed", None, str(error))
            return name, period, *outcome

        with begin() as db:  # These faults are the call's, not each indicator's.
            Quality(db, self._settings.quality_table).exists()
            RunLedger(db, self._settings.ledger_table).exists()
        active = [name for name, indicator in self._settings.indicators.items() if indicator.active]
        with ThreadPoolExecutor(PARALLEL_INDICATORS) as pool:
            rows = list(pool.map(row, active))
        report = pd.DataFrame(rows, columns=["indicator", "period", *Standing._fields])
        return report.astype({"rows": "Int64"})

    def __repr__(self) -> str:
        origins, indicators = list(self._settings.origins), list(self._settings.indicators)
        return f"<Project at {self._folder}: {origins=}, {indicators=}>"


def _when(period: Period | None, today: Moment | None) -> tuple[str, date]:
    day = as_moment("today", today).date()
    return window(as_period(day), 2)[0] if period is None else as_period(period), day
