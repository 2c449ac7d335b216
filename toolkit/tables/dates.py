"""Dates as people type them. The order of day and month is never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables.values import plain_values

_MONTH_NAMES = (
    "january february march april may june july august september october november december",
    "январь февраль март апрель май июнь июль август сентябрь октябрь ноябрь декабрь",
    "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
)
_MONTHS = {
    name[:length]: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>[0-9]{1,4}|[^\W\d]{3,9})(?:st|nd|rd|th)?(?P<mark>[-./\ ])\ ?
    (?P<b>[0-9]{1,2}|[^\W\d]{3,9})(?:st|nd|rd|th)?[-./,\ ]{1,3}
    (?P<c>[0-9]{1,4})(?:\ ?г)?\.?
    (?:(?:t|,?\ |\ at\ )
        (?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?
        \ ?(?P<half>[ap]m)?\ ?(?P<zone>z|utc|gmt|[-+][0-9]{2}:?(?:[0-9]{2})?)?
    )?""",
    re.VERBOSE,
)
_MONTH_ALONE = re.compile(r"([0-9]{4})[-/]([0-9]{2})|([^\W\d]{3,9}|[0-9]{2})[-./ ]([0-9]{4})")

Readings = dict[str, datetime]
"""What a text can mean, by the order that it takes: "day" first, "month" first, or "any"."""


def to_dates(series: pd.Series) -> pd.Series:
    """The column as datetimes, NaT where blank. A zoned time keeps its own clock time."""
    if series.dtype.kind == "M" and not isinstance(series.dtype, pd.ArrowDtype):
        naive: pd.Series = series.dt.tz_localize(None)
        return naive
    texts = [None if value is None else str(value) for value in plain_values(series)]
    readings = {text: _readings(text) for text in dict.fromkeys(texts) if text is not None}
    dates = _settled(readings)
    for row, text in zip(series.index, texts, strict=True):
        if text is not None and text not in dates:
            raise _not_a_date(series.name, row, text, readings[text])
    cells = [None if text is None else dates[text] for text in texts]
    return pd.Series(cells, index=series.index, name=series.name, dtype="datetime64[us]")


def certain_dates(texts: Iterable[str]) -> dict[str, datetime]:
    """Those of a column's texts that are whole dates beyond doubt, with no zone to lose."""
    readings = {
        text: _spelled(match)
        for text in texts
        if (match := _DATE.fullmatch(_tidy(text)))
        and not match["zone"]
        and (len(match["a"]) == 4 or len(match["c"]) == 4 or match["b"] in _MONTHS)
    }
    dates = _settled(readings)
    in_doubt = any(found and text not in dates for text, found in readings.items())
    return {} if in_doubt else dates


def looks_like_date(text: str) -> bool:
    match = _DATE.fullmatch(_tidy(text))
    return bool(match and _spelled(match))


def _settled(readings: dict[str, Readings]) -> dict[str, datetime]:
    """One date a text, where it has but one meaning or the others show the column's order."""
    orders = {order for found in readings.values() if len(found) == 1 for order in found} - {"any"}
    order = orders.pop() if len(orders) == 1 else None
    return {
        text: moment
        for text, found in readings.items()
        for key, moment in found.items()
        if key == order or len(set(found.values())) == 1
    }


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _readings(text: str) -> Readings:
    with suppress(ValueError):
        return {"any": datetime.fromisoformat(text).replace(tzinfo=None)}
    text = _tidy(text)
    if month := _MONTH_ALONE.fullmatch(text):
        text = f"{month[1] or month[4]}-{month[2] or month[3]}-01"
    match = _DATE.fullmatch(text)
    return _spelled(match) if match else {}


def _spelled(match: re.Match[str]) -> Readings:
    a, b, c = match.group("a", "b", "c")
    if a in _MONTHS:
        orders = {"any": (c, a, b)}
    elif len(a) == 4:
        orders = {"any": (a, b, c)}
    elif b in _MONTHS:
        orders = {"any": (c, b, a)}
    else:
        orders = {"day": (c, b, a), "month": (c, a, b)}
    found = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            number = _MONTHS.get(month) or int(month)
            found[order] = datetime(_year(year), number, int(day), *_clock(match))
    return found


def _year(digits: str) -> int:
    if len(digits) == 2:  # Excel's rule
        return int(digits) + (2000 if int(digits) < 30 else 1900)
    if len(digits) != 4 or digits < "1":
        raise ValueError(digits)
    return int(digits)


def _clock(match: re.Match[str]) -> tuple[int, int, int, int]:
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    second, _, fraction = (match["second"] or "0").partition(".")
    return hour, int(match["minute"] or 0), int(second), int(fraction.ljust(6, "0")[:6])


def _not_a_date(column: object, row: object, text: str, readings: Readings) -> ToolkitError:
    where = f"Column {column!r}, row {row}: {text[:80]!r}"
    if not readings:
        return ToolkitError(
            f"{where} is not a date. Write it as YYYY-MM-DD, format the cell as a date, "
            "or leave it blank."
        )
    return ToolkitError(
        f"{where} could be {readings['day']:%Y-%m-%d} or {readings['month']:%Y-%m-%d}, and the "
        "other dates do not settle the order. Write them as YYYY-MM-DD, or convert the column "
        "with pandas.to_datetime(column, dayfirst=True or False)."
    )
