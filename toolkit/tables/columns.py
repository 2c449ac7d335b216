"""Finding, naming and describing columns, and turning their values into segments."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.errors import ToolkitError, unknown
from toolkit.messages import Message
from toolkit.tables.dates import DateError, to_dates
from toolkit.tables.values import (
    EXCEL_DIGITS,
    LOOKALIKES,
    SURROGATE,
    as_text,
    distinct_values,
    plain_values,
    whole,
)

Label = TypeVar("Label", bound=Hashable)
Codes = NDArray[np.intp]

_PERIODS: dict[str, Callable[[date], str]] = {
    "day": lambda day: f"{day:%Y-%m-%d}",
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day:%Y-%m}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.0+|\.[0-9]*[1-9])?")
_MOST_UNBANDED = 12


def find_column(frame: pd.DataFrame, name: Hashable) -> Hashable:
    """The label of the one column called `name`, forgiving letter case and stray spaces."""
    label: Hashable = find_name("column", name, list(frame.columns))
    return label


def column_position(frame: pd.DataFrame, name: Hashable) -> int:
    labels: list[Hashable] = list(frame.columns)
    return labels.index(find_column(frame, name))


def find_name(kind: str, name: object, labels: Sequence[Label]) -> Label:
    """The one label that matches `name`. `kind`, such as "column", is used in the error."""
    found = matching_names(name, labels)
    if not found:
        raise unknown(kind, name, labels)
    if len(found) > 1:
        advice = "Give the exact name." if len(set(found)) > 1 else "Rename all but one."
        raise ToolkitError(
            f"{len(found)} {kind}s match {name!r}: {', '.join(map(repr, found))}. {advice}"
        )
    return found[0]


def matching_names(name: object, labels: Iterable[Label]) -> list[Label]:
    """The labels that equal `name` or, if none does, that differ only in case or spacing."""
    wanted = _folded(name)
    alike = [label for label in labels if _folded(label) == wanted]
    return [label for label in alike if repr(label) == repr(name)] or alike


def unique_names(headers: Sequence[str]) -> list[str]:
    """Number repeated names, as in `a`, `a_2`, skipping any name that is already in use."""
    taken, names = set(headers), dict[str, None]()
    numbers = {header: count(2) for header in headers}
    for header in headers:
        name = header
        while name in names or (name != header and name in taken):
            name = f"{header}_{next(numbers[header])}"
        names[name] = None
    return list(names)


def describe_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """For each column: a `sample` value, and the numbers of `blanks` and `distinct` values."""
    rows = []
    for _, column in frame.items():
        filled = [as_text(value) for value in plain_values(column) if value is not None]
        rows.append((filled[0] if filled else "", len(column) - len(filled), len(set(filled))))
    index = pd.Index(list(frame.columns), name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index=index, columns=["sample", "blanks", "distinct"])


def listed(names: Sequence[object], most: int = 8) -> str:
    """The first few names in quotes, for a message: "'a', 'b' and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _folded(name: object) -> str:
    text = str(name).removesuffix(" 00:00:00")  # a date as a heading
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def segment(frame: pd.DataFrame, spec: Hashable, *, bands: bool = False) -> pd.Series:
    """Return the segment (group) of each row, by the column that `spec` names. A blank gives None.

    Args:
        frame: The table.
        spec: A column's name. For dates, add `:day`, `:week`, `:month`, `:quarter` or `:year`, and
            then `?` to count cells that are not dates as blank. For numbers, add `:bands`.
        bands: Cut a column of over 12 different numbers into bands, even without `:bands`.

    Example:
        from toolkit.tables import segment

        segment(table, "date:month").value_counts()
    """
    label, cut = _parse(frame, spec)
    codes, keys = segment_codes(frame, spec, bands=bands)
    name = f"{label}:{cut}" if cut else label
    return pd.Series(np.array([*keys, None], dtype=object)[codes], frame.index, object, name)


def segment_codes(
    frame: pd.DataFrame, spec: Hashable, *, bands: bool = False
) -> tuple[Codes, list[Any]]:
    """Split the rows into segments (groups) by a column, as `segment` does, but as integer codes.

    Returns an array with a code for each row, and the list of segments that the codes index. A
    blank cell has the code -1. Date periods and numeric ranges are listed in rising order.
    """
    label, cut = _parse(frame, spec)
    column = frame.iloc[:, column_position(frame, label)]
    if cut in _PERIODS:
        codes, days = _days(column, spec).factorize(sort=True)
        return _coded(codes, [*map(_PERIODS[cut], days), None])
    codes, values = distinct_values(column)
    values = list(map(_key, values))
    if {bool, int} <= set(map(type, values)):  # Python would put True with 1
        values = [str(key).upper() if isinstance(key, bool) else key for key in values]
    return _banded(codes, values, always=bool(cut)) if cut or bands else _coded(codes, values)


def segment_column(frame: pd.DataFrame, spec: Hashable) -> Hashable:
    """The label of the column that `spec` refers to, such as "date" for "date:month"."""
    return _parse(frame, spec)[0]


def segment_period(frame: pd.DataFrame, spec: Hashable) -> str | None:
    """The period that `spec` names, such as "month" for "date:month", or None."""
    return cut if (cut := _parse(frame, spec)[1]) in _PERIODS else None


def _parse(frame: pd.DataFrame, spec: Hashable) -> tuple[Hashable, str | None]:
    """Split a spec such as "date:month" into the column's label and the ending, if any."""
    name, colon, cut = str(spec).rpartition(":")
    if not colon or matching_names(spec, frame.columns):
        return find_column(frame, spec), None
    cut, cuts = cut.strip().lower().removesuffix("?"), [*_PERIODS, "bands"]
    if matching_names(f"{name}:{cut}", frame.columns):  # the keys of a grouped result
        return find_column(frame, f"{name}:{cut}"), None
    if cut not in cuts and matching_names(name, frame.columns):
        raise unknown("period", cut, cuts)
    return find_column(frame, name if cut in cuts else spec), cut


def _days(column: pd.Series, spec: Hashable) -> pd.Series:
    try:
        return to_dates(column, bad_as_blank=str(spec).rstrip().endswith("?"), days=True)
    except DateError as error:
        if not error.in_doubt:
            error.args = (Message(error, f" To count such rows as blank, ask for '{spec}?'."),)
        raise


def _key(value: object) -> object:
    """Normalise a cell, so that 7, 7.0 and " 7" fall in the same segment."""
    if (
        value is None
        or type(value) is float
        or (isinstance(value, int) and abs(value) < 10**EXCEL_DIGITS)
    ):
        return value
    text = as_text(value).strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", SURROGATE.sub("\ufffd", text)).translate(LOOKALIKES)
    if _NUMBER.fullmatch(text) and len(text.lstrip("-").replace(".", "")) <= EXCEL_DIGITS:
        return whole(float(text))
    return text


def _coded(codes: Codes, keys: list[Any]) -> tuple[Codes, list[Any]]:
    """Renumber `codes`, an array of positions in `keys`, so that equal keys share one position.

    A key of None gets the position -1. Returns the new array, and the list of distinct keys.
    """
    places = {None: -1}
    merged = [places.setdefault(key, len(places) - 1) for key in keys]
    return np.array(merged, dtype=np.intp)[codes], list(places)[1:]


def _banded(codes: Codes, keys: list[Any], always: bool) -> tuple[Codes, list[Any]]:
    """Group a column's numbers into about five ranges, each with a similar number of rows.

    `keys` lists the column's distinct values, and `codes` gives each row's position in it. Returns
    a new pair of the same kind, in which ranges such as "18 to 29" replace the numbers. Other
    values stay as they are. Unless `always` is set, a column with few different numbers is not
    grouped.
    """
    numbers = np.array([key if type(key) in (int, float) else np.nan for key in keys], dtype=float)
    is_number = ~np.isnan(numbers)
    different = np.unique(numbers[is_number])
    if len(different) <= (1 if always else _MOST_UNBANDED) or (
        len(different) * 2 < len(keys) and not always
    ):
        return _coded(codes, keys)
    is_whole = not (different % 1).any()
    edges = _edges(numbers[codes], is_whole)
    if len(edges) < 2:  # most rows hold one value
        edges = _edges(different, is_whole) or [whole(different[-1].item())]
    inner = (
        f"{low} to under {high}"
        if not is_whole
        else f"{low} to {high - 1}"
        if high - low > 1
        else str(low)
        for low, high in pairwise(edges)
    )
    names = [f"under {edges[0]}", *inner, f"{edges[-1]} and over"]
    places = np.where(
        is_number, np.searchsorted(edges, numbers, "right"), (~is_number).cumsum() + len(edges)
    )
    return _coded(places[codes], [*names, *(keys[at] for at in np.flatnonzero(~is_number))])


def _edges(numbers: NDArray[np.float64], is_whole: bool) -> list[float]:
    """Return the boundaries that split `numbers` into about five ranges of similar frequency.

    They are the quintiles, rounded to a precision at which they still differ from each other.
    """
    least, *cuts = np.nanquantile(numbers, [0, 0.2, 0.4, 0.6, 0.8]).tolist()
    gaps = [high - low for low, high in pairwise([least, *cuts]) if high > low]
    digits = -math.floor(math.log10(min(gaps, default=1)))
    edges = {whole(round(cut, min(digits, 0) if is_whole else digits)) for cut in cuts}
    return sorted(edge for edge in edges if edge > least)
