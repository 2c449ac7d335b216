"""Puts a table's rows into periods of time, so that changes between periods can be tested."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers
from toolkit.counting.fields import Coded
from toolkit.counting.statistics import Flags, Floats, ratio
from toolkit.errors import ToolkitError
from toolkit.tables import segment_period, to_dates

_DAYS_IN = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
# What programs write for a missing date: day zero of Unix, of Excel and of databases.
_PLACEHOLDERS = np.array(
    ["1970-01-01", "1969-12-31", "1899-12-30", "1899-12-31", "1900-01-01", "1904-01-01"], "M8[D]"
)
# Dates are stray only beyond a gap of this many days, and only while they are this few.
_LEAST_GAP, _MOST_STRAY_ROWS, _MOST_STRAY_SHARE = 90, 29, 0.1


class StrayDates(NamedTuple):
    """The row `numbers` and the `days` of dates that lie far from all the others."""

    numbers: list[int]
    days: list[date]


@dataclass(frozen=True, eq=False)
class Timeline:
    """The periods of time that a table's rows fall into, such as months, in order.

    Attributes:
        column: The column with its period, such as "date:month".
        unit: The period, such as "month". None if the column holds labels, such as waves.
        cut: Which period each row is in. The last label is for the rows that have no period.
        steps: The groups of periods that are compared, oldest first, each a list of positions in
            `cut.labels`. A period with too few rows to test is grouped with those before it.
        running_until: The last day that has rows, if the latest period is not over yet.
        too_new: The label of the latest period, if it was left out because it is not over yet and
            has too few rows.
    """

    column: Hashable
    unit: str | None
    cut: Coded
    steps: list[list[int]]
    running_until: date | None = None
    too_new: Any = None

    def labels(self, periods: Sequence[int]) -> list[Any]:
        return [self.cut.labels[period] for period in periods]

    def rows_in(self, periods: Sequence[int]) -> Flags:
        return np.isin(self.cut.codes, periods)

    def year_before(self, periods: Sequence[int]) -> list[int]:
        """Return the positions of the same weeks, months or quarters a year before `periods`.

        The list is empty unless the table has every one of them.
        """
        if self.unit not in ("week", "month", "quarter"):
            return []
        places = {label: at for at, label in enumerate(self.cut.labels)}
        wanted = [f"{int(label[:4]) - 1}{label[4:]}" for label in self.labels(periods)]
        found = [places[label] for label in wanted if label in places]
        return found if len(found) == len(periods) and found[-1] < periods[0] else []


def timeline_of(
    answers: Answers, rows: Flags, weights: Floats, over: Hashable, min_base: float
) -> Timeline:
    """Divide the rows in the mask `rows` into periods by the column `over`, such as "date:month".

    Periods with fewer than `min_base` effective rows, given the survey `weights`, are merged with
    earlier ones.
    """
    if (field := answers.as_field(over)) and field.several:
        raise ToolkitError(
            f"{over!r} is a list, so it cannot be used to compare over time. Choose a column "
            'with one period for each row, as in "date:month".'
        )
    spec, column = answers.kept(over)
    unit = segment_period(answers.frame, spec)
    cut = answers.cut(over if unit else f"{str(over).removesuffix(':each')}:each")
    if len(cut.rows) != len(rows):
        raise ToolkitError(
            f"{over!r} has several values in a row, but over needs one period a row."
        )
    dated = (cut.codes < len(cut.labels) - 1) & rows
    if not dated.any():
        raise ToolkitError(f"No answered row has a value for {over!r}, so there are no periods.")
    if not unit and not getattr(column.dtype, "ordered", False):
        _check_order(over, cut.labels[:-1])
    weights = weights * dated
    sums = np.array([np.bincount(cut.codes, each) for each in (weights, weights**2)])
    periods = np.unique(cut.codes[dated]).tolist()
    until, too_new = None, None
    if unit:
        has_date = cut.codes <= periods[-1]
        until = _last_day_if_running(to_dates(column[has_date], days=True), unit)
    if until and len(periods) > 2 and _base(sums, periods[-1:]) < min_base:
        until, too_new = None, cut.labels[periods.pop()]
    steps = _pooled(periods, sums, max(min_base, 1))
    return Timeline(answers.name_of(over), unit, cut, steps, until, too_new)


def without_stray_dates(answers: Answers, over: Hashable) -> tuple[Answers, StrayDates]:
    """Blank out dates that lie far from all the others. Return the new table, and those dates."""
    spec, column = answers.kept(over)
    unit = None if answers.as_field(over) else segment_period(answers.frame, spec)
    if not unit:
        return answers, StrayDates([], [])
    # A cell that is no date at all is refused, or taken as blank, when the column is cut.
    dates = to_dates(column, bad_as_blank=True, days=True)
    days = dates.to_numpy().astype("M8[D]")
    stray = np.isin(days, _stray_days(days[~np.isnat(days)], unit))
    if not stray.any():
        return answers, StrayDates([], [])
    frame = answers.frame.copy(deep=False)
    frame[column.name] = column.where(dates.isna(), dates.mask(stray).astype(object))
    named = stray & answers.done
    found = StrayDates(answers.numbers[named].tolist(), days[named].tolist())
    return replace(answers, frame=frame), found


def _stray_days(days: np.ndarray, unit: str) -> np.ndarray:
    """Return the dates among `days` that are probably mistakes, such as 1970-01-01.

    They are small clusters of dates that lie long before or long after all the others.
    """
    real = days[~np.isin(days, _PLACEHOLDERS)].astype(int)
    if not len(real):
        return days[:0]
    quartiles = np.percentile(real, [25, 75])
    long_gap = max(_LEAST_GAP, np.ptp(quartiles), 2 * _DAYS_IN[unit])
    distinct, counts = np.unique(days, return_counts=True)
    starts = np.flatnonzero(np.diff(distinct).astype(int) > long_gap) + 1
    groups = list(zip(np.split(distinct, starts), np.split(counts, starts), strict=True))
    stray = [days[:0]]
    for end in (0, -1):
        while len(groups) > 1 and _is_stray(*groups[end], len(days)):
            stray.append(groups.pop(end)[0])
    return np.concatenate(stray)


def _is_stray(days: np.ndarray, counts: np.ndarray, total: int) -> bool:
    """Whether a group of days, far from the rest, is a mistake and not a wave of its own."""
    rows = counts[~np.isin(days, _PLACEHOLDERS)].sum()
    is_future = days[0] > np.datetime64(date.today())
    return bool(rows <= _MOST_STRAY_SHARE * total and (rows <= _MOST_STRAY_ROWS or is_future))


def _pooled(periods: list[int], sums: np.ndarray, least: float) -> list[list[int]]:
    """Group consecutive periods so that each group has at least `least` effective rows.

    Groups are filled from the latest period backward, and early periods that do not fill one are
    left out. `sums` has each period's sum of weights, and its sum of squared weights.
    """
    steps: list[list[int]] = []
    step: list[int] = []
    for period in reversed(periods):
        step.insert(0, period)
        if _base(sums, step) >= least:
            steps.insert(0, step)
            step = []
    if len(steps) < 2:  # too few rows for any test, which is then said of the last period
        return [periods[:-1], periods[-1:]]
    return steps


def _base(sums: np.ndarray, periods: list[int]) -> float:
    size, squares = sums[:, periods].sum(axis=1)
    return round(float(ratio(size**2, squares)), 6)


def _check_order(over: Hashable, labels: list[Any]) -> None:
    """Raise an error if the labels of the periods in column `over` show no order in time.

    "Wave 1" and "Wave 2" are accepted. Month names are not, since sorting would put February before
    January.
    """
    texts = [label for label in labels if isinstance(label, str)]
    shapes = {re.sub(r"\d+", "0", re.sub(r"^\d{4}\b", "year", text)) for text in texts}
    if texts and not (len(shapes) == 1 and re.fullmatch(r"\D*0\D*|year.*", shapes.pop())):
        raise ToolkitError(
            f"The values of {over!r}, such as {texts[0]!r}, have no clear order in time. Use dates "
            f'with a period, as in "{over}:month", or numbers, or an ordered Categorical.'
        )


def _last_day_if_running(dates: "pd.Series[Any]", unit: str) -> date | None:
    """Return the latest of the `dates` if its period (a `unit`, such as a month) is incomplete.

    Return None if the data seems to reach the end of that period.
    """
    days = pd.DatetimeIndex(dates.dropna().unique()).sort_values()
    end = days[-1].to_period(unit[0].upper()).end_time.normalize()
    gaps = days[-60:].to_series().diff()
    usual_gap = gaps[gaps <= 7 * gaps.median()].max()  # a weekend is usual, and a closure is not
    is_running = end.date() >= date.today() or end - days[-1] >= usual_gap
    return days[-1].date() if is_running else None
