"""Keys for groups and breakdowns: a column's values, or its dates in buckets."""

import re
from collections.abc import Callable, Hashable
from datetime import date
from functools import cache
from typing import Any

import pandas as pd

from toolkit.errors import unknown
from toolkit.tables.columns import column_position, find_column, matching
from toolkit.tables.dates import to_dates
from toolkit.tables.values import EXCEL_DIGITS, as_text, plain_values, whole

_PERIODS: dict[str, Callable[[date], str]] = {
    "day": lambda day: f"{day:%Y-%m-%d}",
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day:%Y-%m}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.0+|\.[0-9]*[1-9])?")
_LONG = 10**EXCEL_DIGITS


def segment(frame: pd.DataFrame, spec: Hashable) -> pd.Series:
    """Each row's key under `spec`: a column, or `"date:month"` (day, week, quarter, year)."""
    label, period = _parse(frame, spec)
    column = frame.iloc[:, column_position(frame, label)]
    keys = _buckets(column, period) if period else _keys(column)
    name = f"{label}:{period}" if period else label
    return pd.Series(keys, index=frame.index, name=name, dtype=object)


def segment_column(frame: pd.DataFrame, spec: Hashable) -> Hashable:
    """The label of the column that `spec` reads."""
    return _parse(frame, spec)[0]


def _parse(frame: pd.DataFrame, spec: Hashable) -> tuple[Hashable, str | None]:
    name, colon, period = str(spec).rpartition(":")
    if colon and not matching(spec, frame.columns):
        period = period.strip().lower()
        if period in _PERIODS:
            return find_column(frame, name), period
        if matching(name, frame.columns):
            raise unknown("period", period, _PERIODS)
    return find_column(frame, spec), None


def _buckets(column: pd.Series, period: str) -> list[str | None]:
    codes, days = to_dates(column).dt.normalize().factorize()
    labels = [*map(_PERIODS[period], days), None]
    return [labels[code] for code in codes.tolist()]


def _keys(column: pd.Series) -> list[Any]:
    key_of_text = cache(_key)
    keys = [
        key_of_text(value) if type(value) is str else _key(value) for value in plain_values(column)
    ]
    kinds = set(map(type, keys))
    if bool in kinds and int in kinds:  # Python would put True with 1
        return [str(key).upper() if isinstance(key, bool) else key for key in keys]
    return keys


def _key(value: object) -> object:
    if value is None or type(value) is float or (isinstance(value, int) and abs(value) < _LONG):
        return value
    text = (value if type(value) is str else as_text(value)).strip()
    if _NUMBER.fullmatch(text) and len(text.lstrip("-").replace(".", "")) <= EXCEL_DIGITS:
        return whole(float(text))
    return text
