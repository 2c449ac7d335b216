"""Reading dates as people type them. The order of day and month is never guessed."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
from babel.dates import get_month_names

from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option
from toolkit.tables.values import cells_of, distinct_values, plain_values

_LANGUAGES = (
    "en ar bg ca cs da de el es et fi fr he hr hu id it lt lv nb nl pl pt ro ru sk sv tr uk"
)
_TIME_OF_DAY = r"(\d\.?)(?:[Tt]|,? | at )[0-9]{1,2}:[0-9]{2}.*"
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>[0-9]{1,4}|[^\W\d]{3,12})(?:st|nd|rd|th)?(?P<mark>[-./\ 年])\ ?
    (?P<b>[0-9]{1,2}|[^\W\d]{3,12})(?:st|nd|rd|th)?[-./,\ 月]{1,3}
    (?P<c>[0-9]{1,4})(?:\ ?[г日])?\.?
    (?:(?:t|,?\ |\ at\ )
        (?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:\.[0-9]+)?))?
        \ ?(?:(?P<half>[ap])\.?\ ?m\b\.?)?
    )?
    (?P<zone>(?(hour)\ ?[a-z]{0,5}|\ (?:utc|gmt)?)(?:[-+][0-9]{1,2}(?::?[0-9]{2})?)?)??""",
    re.VERBOSE,
)
_MONTH_ALONE = re.compile(r"([0-9]{4})[-/]([0-9]{2})|([^\W\d]{3,12}|[0-9]{2})[-./ ]+([0-9]{4})")
_SERIAL = re.compile(r"[2-7][0-9]{4}(\.[0-9]+)?")  # Excel's count of days, from 1954 to 2119
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)(?:/(\d\d?)/\d\d|[-.](\d\d?)[-.]\d{4})")
_UNIX_SECONDS = (6e8, 4.2e9)  # from 1989 to 2103
_UNITS_A_SECOND = (1, 1e3, 1e6, 1e9)
_UNIX_TIME = re.compile(r"[0-9]{9,19}(\.[0-9]+)?")
_DATE_AND_HOUR = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d")  # such as 2026091408
_TIME_NAME = re.compile(r"(?i:time|date|epoch|created|updated|submitted|_at$|^ts$)|[a-z]At$")
_SAY_THE_ORDER = Message("Use ", Option("day_first", True), " or ", Option("day_first", False), ".")

Matches = dict[str, re.Match[str]]
Readings = dict[bool | None, datetime]
"""A text's date if the day is first (True), if the month is (False), or in any case (None)."""


class DateError(ToolkitError):
    """Some cells of a column cannot be read as dates.

    Attributes:
        column: The column's name.
        cells: The text of each cell that cannot be read, by its row.
        rows: The row numbers of the cells that cannot be read.
        in_doubt: Whether the cells are dates, but ambiguous ones such as 01/02/2026.
        conflict: Set if the column has both day-first and month-first dates. It is a phrase for the
            error message that names rows of each kind.
    """

    column: Hashable
    cells: dict[Hashable, str]
    rows: list[Hashable]
    in_doubt: bool
    conflict: str | None


def to_dates(series: pd.Series, *, bad_as_blank: bool = False, days: bool = False) -> pd.Series:
    """Convert a column to datetimes. Blanks become NaT, and a time zone is dropped, not converted.

    Args:
        series: Dates as text, datetimes, Excel's serial numbers or Unix times.
        bad_as_blank: Give NaT for a cell that is not a date, instead of raising `DateError`.
        days: Drop the time of day.
    """
    if series.dtype.kind == "M" and not isinstance(series.dtype, pd.ArrowDtype):
        naive: pd.Series = series.dt.tz_localize(None)
        return naive.dt.normalize() if days else naive
    if series.dtype.kind in "iuf" and (times := _unix_times(series)) is not None:
        return to_dates(times, days=days)
    is_text = isinstance(series.dtype, pd.StringDtype)
    codes, values = distinct_values(  # without the times, there are far fewer texts to parse
        series.str.replace(_TIME_OF_DAY, r"\1", regex=True) if days and is_text else series
    )
    texts = [None if value is None else str(value) for value in values]
    readings = _any_readings(text for text in texts if text)
    known = _resolved(readings)
    moments = pd.array([known.get(text or "") for text in texts], dtype="datetime64[us]")
    dates = pd.Series(moments.take(codes), index=series.index, name=series.name)
    bad = [code for code, text in enumerate(texts) if text and text not in known]
    in_doubt = [code for code in bad if readings[str(texts[code])]]
    if in_doubt or (bad and not bad_as_blank):
        cells = series[pd.Index(codes).isin(in_doubt or bad)].astype(object)
        conflict = mixed_orders(cells_of(series), list(series.index)) if in_doubt else None
        raise _error(cells, bool(in_doubt), conflict)
    return to_dates(dates, days=days)


def _error(cells: pd.Series, in_doubt: bool, conflict: str | None) -> DateError:
    more = f" (and {len(cells) - 1:,} more)" if len(cells) > 1 else ""
    where = f"Column {cells.name!r}, row {cells.index[0]}: {str(cells.iloc[0])[:80]!r}{more}"
    if conflict:
        advice = Message("Write them all one way, or settle the doubtful ones. ", _SAY_THE_ORDER)
        error = DateError(f"{where} could be either way round: the column {conflict} ", advice)
    elif in_doubt:
        error = DateError(f"{where} could be day first or month first. ", _SAY_THE_ORDER)
    else:
        error = DateError(f"{where} is not a date. Write it as YYYY-MM-DD.")
    error.column, error.cells = cells.name, {row: str(cell) for row, cell in cells.items()}
    error.rows, error.in_doubt = list(cells.index), in_doubt
    error.conflict = conflict
    return error


def mixed_orders(cells: Sequence[object], rows: Sequence[Hashable]) -> str | None:
    """Detect a column that mixes day-first and month-first dates, like 25/01/2026 and 01/25/2026.

    Returns a phrase for an error message, "has the day first in ..., but the month first in ...",
    or None if the column does not mix them. `rows` gives the row number of each cell.
    """
    top = islice((cell for cell in cells if cell is not None), 50)
    if not any(isinstance(cell, str) and _DAY_AND_MONTH.match(cell) for cell in top):
        return None
    proofs: dict[bool, list[tuple[Hashable, str]]] = {True: [], False: []}
    for row, cell in zip(rows, cells, strict=True):
        if isinstance(cell, str) and (found := _DAY_AND_MONTH.match(cell)):
            first, second = int(found[1]), int(found[2] or found[3])
            if min(first, second) <= 12 < max(first, second) <= 31:
                proofs[first > 12].append((row, cell))
    if not all(proofs.values()):
        return None
    day, month = (_named_rows(proofs[is_day_first]) for is_day_first in (True, False))
    return f"has the day first in {day}, but the month first in {month}."


def _named_rows(found: list[tuple[Hashable, str]]) -> str:
    rows = ", ".join(str(row) for row, _ in found[:3])
    more = f" and {len(found) - 3:,} more" if len(found) > 3 else ""
    return f"row{'s' * (len(found) > 1)} {rows}{more} ({found[0][1][:30]!r})"


def holds_dates(column: pd.Series) -> bool:
    """Whether a column seems to hold dates. Numbers count only under a name such as "created"."""
    top = column.head(50)
    if column.dtype.kind in "iuf":
        return bool(_TIME_NAME.search(str(column.name))) and _unix_times(top) is not None
    texts = (cell for cell in plain_values(top) if isinstance(cell, str))
    return column.dtype.kind == "M" or any(map(looks_like_date, texts))


def _unix_times(numbers: pd.Series) -> pd.Series | None:
    """A column of numbers as UTC times, if all are Unix times. Else None.

    They may count seconds, milliseconds, microseconds or nanoseconds: the ranges do not overlap.
    """
    counts = numbers.to_numpy(dtype=float, na_value=np.nan)
    seconds = np.full(len(counts), np.nan)
    for per_second in _UNITS_A_SECOND:
        fits = (counts >= _UNIX_SECONDS[0] * per_second) & (counts < _UNIX_SECONDS[1] * per_second)
        seconds[fits] = counts[fits] / per_second
    given = counts[~np.isnan(counts)]
    if np.isnan(seconds).sum() > len(counts) - len(given) or _are_dates_and_hours(given):
        return None
    times = pd.to_datetime(np.round(seconds * 1e3), unit="ms").as_unit("us")
    return pd.Series(times, numbers.index, name=numbers.name)


def _are_dates_and_hours(numbers: Iterable[float]) -> bool:
    return all(_DATE_AND_HOUR.fullmatch(f"{number:.0f}") for number in numbers)


def certain_dates(texts: Iterable[str]) -> dict[str, datetime]:
    """Map each text that is certainly a full date to its datetime.

    Texts with a time zone are left out, since the zone would be lost. If the order of day and month
    cannot be told for one of the dates, the result is empty.
    """
    readings = _readings(
        {
            text: match
            for text, match in _matches(texts).items()
            if not match["zone"]
            and (4 in (len(match["a"]), len(match["c"])) or match["b"].isalpha())
        }
    )
    dates = _resolved(readings)
    return {} if any(found and text not in dates for text, found in readings.items()) else dates


def ordered_dates(texts: set[str], day_first: bool) -> dict[str, datetime | str]:
    """Map a column's date texts to datetimes, using `day_first` for dates such as 01/02/2026.

    The result is empty if no date is ambiguous, or if fewer than half of the texts are dates. A
    time with a zone is mapped to text with the year first, so that the zone is not lost.
    """
    matches = _matches(text for text in texts if not re.fullmatch(r"\d\.\d+\.\d\d", text))
    readings = _readings(matches)
    if 2 not in map(len, readings.values()) or len(matches) * 2 < len(texts):
        return {}
    return {
        text: f"{moment}{zone.upper()}" if (zone := matches[text]["zone"]) else moment
        for text, moment in _resolved(readings, day_first).items()
    }


def looks_like_date(text: str) -> bool:
    """Whether a text is a date, in either order of day and month."""
    return any(_readings(_matches([text])).values())


def _resolved(readings: dict[str, Readings], day_first: bool | None = None) -> dict[str, datetime]:
    """Choose one date for each text, from the dates in `readings` that the text could mean.

    If the unambiguous texts all have the day first, or all the month first, that order is used for
    the rest. Otherwise `day_first` decides. A text that is still ambiguous is left out.
    """
    shown = {order for found in readings.values() if len(found) == 1 for order in found} - {None}
    order = shown.pop() if len(shown) == 1 else day_first
    return {
        text: moment
        for text, found in readings.items()
        for key, moment in found.items()
        if key == order or len(set(found.values())) == 1
    }


def _tidy(text: str) -> str:
    return " ".join(text.lower().split()).replace(" de ", " ")


def _matches(texts: Iterable[str]) -> Matches:
    return {text: match for text in texts if (match := _DATE.fullmatch(_tidy(text)))}


def _any_readings(texts: Iterable[str]) -> dict[str, Readings]:
    """Return the dates that each text could mean, in a column that is known to hold dates.

    This also accepts serial numbers, Unix times, and months without a day.
    """
    readings: dict[str, Readings] = {}
    matches, unix_times = {}, []
    for text in texts:
        tidy, readings[text] = _tidy(text), {}
        if month := _MONTH_ALONE.fullmatch(tidy):
            tidy = f"{month[1] or month[4]}-{month[2] or month[3]}-01"
        if match := _DATE.fullmatch(tidy):
            matches[text] = match
        elif _SERIAL.fullmatch(tidy):
            readings[text] = {None: datetime(1899, 12, 30) + timedelta(float(tidy))}
        elif _UNIX_TIME.fullmatch(tidy) and _is_unix_time(float(tidy)):
            unix_times.append(text)
        else:
            with suppress(ValueError):
                readings[text] = {None: datetime.fromisoformat(text).replace(tzinfo=None)}
    if (times := _unix_times(pd.Series([*map(float, unix_times)], dtype=float))) is not None:
        readings |= {text: {None: time} for text, time in zip(unix_times, times, strict=True)}
    return readings | _readings(matches)


def _is_unix_time(count: float) -> bool:
    return any(_UNIX_SECONDS[0] <= count / unit < _UNIX_SECONDS[1] for unit in _UNITS_A_SECOND)


def _readings(matches: Matches) -> dict[str, Readings]:
    words = {part for match in matches.values() for part in match.group("a", "b") if part.isalpha()}
    months = _month_numbers(words) if words else {}
    return {text: _possible_dates(match, months) for text, match in matches.items()}


def _month_numbers(words: set[str]) -> dict[str, int]:
    """Map month names in any supported language to their numbers, from 1 to 12.

    A word can mean different months: "lip" is July in Polish, and June in Croatian. So languages
    that contain all of `words` are preferred, and a word that stays ambiguous is left out.
    """
    if words <= _months("en").keys():
        return _months("en")
    every = list(map(_months, _LANGUAGES.split()))
    fitting = [months for months in every if words <= months.keys()] or every
    meanings = {word: {months[word] for months in fitting if word in months} for word in words}
    return {word: numbers.pop() for word, numbers in meanings.items() if len(numbers) == 1}


@cache
def _months(language: str) -> dict[str, int]:
    names = [
        (name.lower().rstrip(".").removeprefix("de "), number)
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
    ]
    short = {(name[:length], number) for name, number in names for length in (3, 4)}
    shared = {name for name, number in short if dict(short)[name] != number}
    return {name: number for name, number in short if name not in shared} | dict(names)


def _possible_dates(match: re.Match[str], months: dict[str, int]) -> Readings:
    """The valid dates that one matched text can mean, in each order of day and month."""
    a, b, c = match.group("a", "b", "c")
    orders: dict[bool | None, tuple[str, str, str]] = {True: (c, b, a), False: (c, a, b)}
    if a in months or b in months or len(a) == 4:
        orders = {None: (c, a, b) if a in months else (a, b, c) if len(a) == 4 else (c, b, a)}
    found = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError):
            number = months.get(month) or int(month)
            found[order] = datetime(_year(year), number, int(day), *_time_of_day(match))
    return found


def _year(digits: str) -> int:
    if len(digits) == 2:  # Excel's rule
        return int(digits) + (2000 if int(digits) < 30 else 1900)
    if len(digits) != 4 or digits < "1":
        raise ValueError(digits)
    return int(digits)


def _time_of_day(match: re.Match[str]) -> tuple[int, int, int, int]:
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    second, _, fraction = (match["second"] or "0").partition(".")
    return hour, int(match["minute"] or 0), int(second), int(fraction.ljust(6, "0")[:6])
