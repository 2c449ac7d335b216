"""The `date` transformer."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Annotated, Any

from toolkit.transforms.layouts import RFC_3339, Layout, Moment, in_zone
from toolkit.transforms.records import Field, Record, show
from toolkit.transforms.registry import Key, Step, transformer

DETECTED = (
    "2006-01-02T15:04:05Z07:00",
    "02/Jan/2006:15:04:05 -0700",
    "20060102T150405-07",
    *(
        day + rest
        for day in ("2006-01-02", "2006/01/02")
        for rest in ("", " 15:04:05", " 15:04:05 -0700", " 15:04:05 -0700 MST")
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
    """Write a date, given as text, as Unix time or as a date cell, in another layout."""
    before = [Layout(time_layout_before.replace(",", "."))] if time_layout_before else _DETECTED
    after = Layout(time_layout_after) if time_layout_after else RFC_3339
    source, zone = Field(key), UTC if offset else None

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        second, nanos = read_moment(holder[name], zone, before)
        holder[name] = after.format(Moment(second + timedelta(hours=offset), nanos))

    return step


def read_moment(value: Any, zone: tzinfo | None, layouts: Sequence[Layout] = _DETECTED) -> Moment:
    """The moment that `value` stands for. `zone` (None is local) serves if it has none."""
    try:
        if isinstance(value, str):
            return _from_text(value.strip().replace(",", "."), zone, layouts)
        if isinstance(value, date):
            return _from_date(value, zone)
        if type(value) is int and abs(value) < 10**19:
            return _from_unix(value)
        raise ValueError("it is not text, Unix time or a date cell")
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(f"cannot read {show(value)} as a date: {error}") from error


def _from_text(text: str, zone: tzinfo | None, layouts: Sequence[Layout]) -> Moment:
    for layout in layouts:
        if moment := layout.parse(text, zone):
            return moment
    raise ValueError("no layout fits; `date` takes one as time_layout_before")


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
