"""The `date` transformer and its layouts.

A layout is written as in the Go language: it shows how Mon Jan 2 15:04:05 MST 2006 would look.
"""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Annotated, Any, NamedTuple

from toolkit.transforms.records import Field, Record, show
from toolkit.transforms.registry import Key, Step, transformer


class Moment(NamedTuple):
    """A point in time. The nanoseconds are kept separately, since a datetime cannot hold them."""

    second: datetime
    nanos: int = 0


class _Token(NamedTuple):
    part: str
    pattern: str
    write: Callable[[datetime], str]


# The calendar module's names change with the locale, so these are written out.
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(_MONTHS.split(), 1)}
_ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2},
    **{"EEST": 3, "MSK": 3, "JST": 9, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7},
    **{"MDT": -6, "PST": -8, "PDT": -7},
}


def _named(part: str, names: str, length: int | None, index: Callable[[datetime], int]) -> _Token:
    words = [name[:length] for name in names.split()]
    return _Token(part, f"(?i:{'|'.join(words)})", lambda at: words[index(at)])


def _write_offset(token: str, at: datetime) -> str:
    offset = f"{at:%z}"[:5]
    if token[0] == "Z" and offset == "+0000":
        return "Z"
    return f"{offset[:3]}:{offset[3:]}" if ":" in token else offset[: len(token)]


def _write_zone(at: datetime) -> str:
    name = at.tzname() or ""
    return name if name.isalpha() else _write_offset("-0700", at)


_TOKENS = {
    "2006": _Token("year", r"\d{4}", lambda at: f"{at.year:04}"),
    "06": _Token("short_year", r"\d\d", lambda at: f"{at.year % 100:02}"),
    "01": _Token("month", r"\d\d", lambda at: f"{at.month:02}"),
    "1": _Token("month", r"\d\d?+", lambda at: str(at.month)),
    "Jan": _named("month_name", _MONTHS, 3, lambda at: at.month - 1),
    "January": _named("month_name", _MONTHS, None, lambda at: at.month - 1),
    "02": _Token("day", r"\d\d", lambda at: f"{at.day:02}"),
    "2": _Token("day", r"\d\d?+", lambda at: str(at.day)),
    "_2": _Token("day", r" ?\d\d?+", lambda at: f"{at.day:2}"),
    "Mon": _named("weekday", _DAYS, 3, datetime.weekday),
    "Monday": _named("weekday", _DAYS, None, datetime.weekday),
    "15": _Token("hour", r"\d\d?+", lambda at: f"{at.hour:02}"),
    "03": _Token("hour", r"0\d|1[0-2]", lambda at: f"{at.hour % 12 or 12:02}"),
    "3": _Token("hour", r"1[0-2]|0?\d", lambda at: str(at.hour % 12 or 12)),
    "PM": _named("half", "AM PM", None, lambda at: at.hour // 12),
    "pm": _named("half", "am pm", None, lambda at: at.hour // 12),
    "04": _Token("minute", r"\d\d", lambda at: f"{at.minute:02}"),
    "4": _Token("minute", r"\d\d?+", lambda at: str(at.minute)),
    "05": _Token("second", r"\d\d", lambda at: f"{at.second:02}"),
    "5": _Token("second", r"\d\d?+", lambda at: str(at.second)),
    "MST": _Token("zone", r"[A-Z]{3,5}|[-+]\d\d(?:[0-5]\d)?", _write_zone),
    **{
        token: _Token("offset", pattern, partial(_write_offset, token))
        for token, pattern in {
            "-0700": r"[-+]\d\d[0-5]\d",
            "-07:00": r"[-+]\d\d:[0-5]\d",
            "-07": r"[-+]\d\d",
            "Z0700": r"Z|[-+]\d\d[0-5]\d",
            "Z07:00": r"Z|[-+]\d\d:[0-5]\d",
        }.items()
    },
}
# In "_2006" the underscore is plain text, not the start of "_2".
_ANY_TOKEN = re.compile(
    rf"(\.(?:0+|9+)(?!\d)|(?!_2006)(?:{'|'.join(sorted(_TOKENS, key=len, reverse=True))}))"
)


class Layout:
    """Parses and formats dates in one layout."""

    def __init__(self, layout: str) -> None:
        self._start, *rest = _ANY_TOKEN.split(layout)
        self._tokens = list(zip(rest[::2], rest[1::2], strict=True))
        self._parts: list[str] = []
        pattern = _literal(self._start)
        for token, text in self._tokens:
            pattern += self._capture(token) + _literal(text)
        self._pattern = re.compile(pattern, re.ASCII)
        if not self._tokens or "%Y" in layout:
            raise ValueError(
                f"{layout!r} is not a layout. Write out 2 January 2006, 15:04:05 as your dates "
                "are spelled, such as '02.01.2006 15:04'."
            )

    def _capture(self, token: str) -> str:
        if token[0] == ".":
            self._parts.append("fraction")
            return rf"\.(\d{{{len(token) - 1}}})" if "0" in token else r"(?:\.(\d+))?"
        part, pattern, _ = _TOKENS[token]
        self._parts += [part, "fraction"] if part == "second" else [part]
        return rf"({pattern})(?:\.(\d+))??" if part == "second" else f"({pattern})"

    def parse(self, text: str, zone: tzinfo | None) -> Moment | None:
        """Parse `text`, or return None if it does not match the layout.

        `zone` is used if the text names no time zone. None means the local zone.
        """
        if not (match := self._pattern.fullmatch(text)):
            return None
        pairs = zip(self._parts, match.groups(), strict=True)
        parts = {part: found for part, found in pairs if found}
        nanos = int(parts.get("fraction", "").ljust(9, "0")[:9])
        return Moment(_dated(parts, _zone(parts) or zone), nanos)

    def format(self, moment: Moment) -> str:
        return self._start + "".join(_write(token, moment) + text for token, text in self._tokens)


def in_zone(naive: datetime, zone: tzinfo | None) -> datetime:
    return naive.replace(tzinfo=zone) if zone else naive.astimezone()


def _literal(text: str) -> str:
    return " +".join(map(re.escape, re.split(" +", text)))


def _write(token: str, moment: Moment) -> str:
    if token[0] != ".":
        return _TOKENS[token].write(moment.second)
    fraction = f".{moment.nanos:09}".ljust(len(token), "0")[: len(token)]
    return fraction if "0" in token else fraction.rstrip("0").rstrip(".")


def _dated(parts: dict[str, str], zone: tzinfo | None) -> datetime:
    month = _MONTH_NUMBERS.get(parts.get("month_name", "")[:3].lower(), int(parts.get("month", 1)))
    hour, minute, second = (int(parts.get(part, 0)) for part in ("hour", "minute", "second"))
    if "half" in parts and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")

    def in_year(year: int) -> datetime:
        return in_zone(datetime(year, month, int(parts.get("day", 1)), hour, minute, second), zone)

    if "year" in parts:
        return in_year(int(parts["year"]))
    if "short_year" in parts:
        return in_year(1969 + (int(parts["short_year"]) - 69) % 100)
    now = datetime.now().astimezone(zone)
    with suppress(ValueError):  # 29 February may exist last year only.
        if (this_year := in_year(now.year)) <= now:
            return this_year
    return in_year(now.year - 1)


def _zone(parts: dict[str, str]) -> timezone | None:
    name = parts.get("zone", "")
    if offset := parts.get("offset", "" if name.isalpha() else name):
        digits = offset.lstrip("Z+-").replace(":", "").ljust(4, "0")
        delta = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
        delta = -delta if offset[0] == "-" else delta
        return timezone(delta, name) if name else timezone(delta)
    if not name:
        return None
    if name in time.tzname:
        local = time.timezone if name == time.tzname[0] else time.altzone
        return timezone(timedelta(seconds=-local), name)
    if name not in _ZONE_HOURS:
        raise ValueError(f"the offset of the zone {name} is not known")
    return timezone(timedelta(hours=_ZONE_HOURS[name]), name)


RFC_3339 = Layout("2006-01-02T15:04:05.999999999Z07:00")


DETECTED = (
    "2006-01-02T15:04:05Z07:00",
    "02/Jan/2006:15:04:05 -0700",
    "20060102T150405-07",
    *(
        day + clock + zone
        for zone in ("", " -0700", " -0700 MST", " -07:00", "Z07:00", "-0700")
        for day in ("2006-01-02", "2006/01/02")
        for clock in ("", " 15:04:05", " 15:04", "T15:04:05")
    ),
    "02/01/2006--15:04:05",
    "02 Jan 06 15:04",
    "02 Jan 06 15:04 MST",
    "02 Jan 06 15:04 -0700",
    "Mon Jan _2 15:04:05 2006",
    "Mon Jan _2 15:04:05 MST 2006",
    "Mon Jan 02 15:04:05 -0700 2006",
    "Monday, 02-Jan-06 15:04:05 MST",
    "Mon, 02 Jan 2006 15:04:05 MST",
    "Mon, 02 Jan 2006 15:04:05 -0700",
    "3:04PM",
    "Jan _2 15:04:05",
)
_DETECTED = tuple(Layout(layout.replace(",", ".")) for layout in DETECTED)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@transformer(
    "date",
    sample={"key": "day", "time_layout_before": "02.01.2006", "time_layout_after": "2006-01-02"},
)
def reformat_date(
    key: Key,
    offset: Annotated[int, "Hours to add. Unless it is 0, a value with no zone is UTC."] = 0,
    time_layout_before: Annotated[str, "The layout of the text; detected if empty."] = "",
    time_layout_after: Annotated[str, "The layout to write; RFC 3339 if empty."] = "",
) -> Step:
    """Write a date, given as text, as Unix time or as a date cell, in another layout. With a
    layout of digits alone, such as `20060102`, a whole number is read by that layout.
    """
    before = [Layout(time_layout_before.replace(",", "."))] if time_layout_before else _DETECTED
    after = Layout(time_layout_after) if time_layout_after else RFC_3339
    source, zone = Field(key), UTC if offset else None

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        if type(value := holder[name]) is int and time_layout_before.isdecimal():
            # With such a layout, 20261130 is a date and not Unix time.
            value = str(value).zfill(len(time_layout_before))
        second, nanos = read_moment(value, zone, before)
        holder[name] = after.format(Moment(second + timedelta(hours=offset), nanos))

    return step


def read_moment(value: Any, zone: tzinfo | None, layouts: Sequence[Layout] = _DETECTED) -> Moment:
    """Read text, Unix time or a date cell as a point in time.

    `zone` is used if the value names no time zone. None means the local zone.
    """
    try:
        if isinstance(value, str):
            for layout in layouts:
                if moment := layout.parse(value.strip().replace(",", "."), zone):
                    return moment
            raise ValueError("no layout fits; give the `date` transformer a time_layout_before")
        if isinstance(value, date):
            return _from_date(value, zone)
        if type(value) is int and abs(value) < 10**19:
            return _from_unix(value)
        raise ValueError("it is not text, Unix time or a date cell")
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(f"cannot read {show(value)} as a date: {error}") from error


def _from_date(value: date, zone: tzinfo | None) -> Moment:
    nanos = getattr(value, "microsecond", 0) * 1000 + getattr(value, "nanosecond", 0)
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        zone = timezone(offset, value.tzname() or "")
    return Moment(in_zone(datetime(*value.timetuple()[:6]), zone), nanos)


def _from_unix(number: int) -> Moment:
    # Ten digits are seconds; any more are their fraction.
    digits = max(len(str(abs(number))), 10)
    seconds, nanos = divmod(number * 10 ** (19 - digits), 10**9)
    return Moment((_EPOCH + timedelta(seconds=seconds)).astimezone(), nanos)
