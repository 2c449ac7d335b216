"""Months, written YYYYMM, and the dates that they follow from."""

import re
from datetime import date, datetime

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables import find_column, plain_values, to_dates

Period = str | int | date | pd.Period
Moment = str | date

_MONTH = re.compile(r"([12][0-9]{3})[-/]?(0[1-9]|1[0-2])")


def as_period(value: Period) -> str:
    text = value.strftime("%Y%m") if isinstance(value, date) else str(value).strip()
    if not (month := _MONTH.fullmatch(text)):
        raise ToolkitError(f"The period {value!r} is not a month. Write it as YYYYMM, like 202611.")
    return month[1] + month[2]


def as_moment(name: str, value: Moment | None) -> datetime:
    """The local time that `value` names; by default, now."""
    try:
        moment = datetime.now() if value is None else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ToolkitError(f"{name} must be a date, like 2026-12-01, not {value!r}.") from None
    return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment


def earlier(period: str, months: int) -> str:
    year, month = divmod(int(period[:4]) * 12 + int(period[4:]) - 1 - months, 12)
    return f"{year:04}{month + 1:02}"


def window(period: str, months: int) -> list[str]:
    """That many months, ending at `period`."""
    return [earlier(period, back) for back in reversed(range(months))]


def periods_of(frame: pd.DataFrame, name: str) -> list[str]:
    """Each row's month, from a column of dates or of periods."""
    column = frame[find_column(frame, name)]
    values = plain_values(column)
    if blank := [row for row, value in zip(frame.index, values, strict=True) if value is None]:
        raise ToolkitError(
            f"Column {name!r} is blank in {len(blank):,} of the rows, first in row {blank[0]}, so "
            "they have no month. Fill them in or leave them out."
        )
    if all(_MONTH.fullmatch(str(value).strip()) for value in values):
        return list(map(as_period, values))
    return list(to_dates(column).dt.strftime("%Y%m"))
