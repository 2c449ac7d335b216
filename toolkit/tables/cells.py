"""Values as Excel can hold them, and cells that hold them exactly."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import pandas as pd
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font, PatternFill

from toolkit.tables.values import EXCEL_DIGITS, as_text, cells_of, plain_value, scalar

MAX_TEXT = 32_767
_FIRST_DAY = date(1900, 3, 1)  # Excel has no dates before 1900, and miscounts its first 60 days
# Excel spells what XML cannot hold as _x000B_, so text that looks like that is escaped too.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_FORMATS: dict[type, str] = {
    int: "0",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class Look(NamedTuple):
    bold: bool = False
    italic: bool = False
    size: int = 11
    colour: str = "000000"
    fill: str | None = None
    wrap: bool = True
    align: str | None = None
    percent: bool = False


HEADER = Look(bold=True, colour="FFFFFF", fill="305496")


class _ExactCell(Cell):
    """Holds a value as given: openpyxl would make formulas of text and round to 16 digits."""

    def hold(self, value: Any) -> Cell:
        if type(value) is str:
            self._value, self.data_type = _TO_ESCAPE.sub(_escape, value), "s"
        elif type(value) is float:
            self._value, self.data_type = repr(value), "n"
        else:
            self.value = value
        return self


def _escape(match: re.Match[str]) -> str:
    return f"_x{ord(match[0]):04X}_"


@dataclass
class Pen:
    """Makes a sheet's cells in one look. A cell is reused, so each must be written at once."""

    sheet: Any
    look: Look

    def __post_init__(self) -> None:
        self._cells: dict[type, _ExactCell] = {}

    def __call__(self, value: object) -> Cell | None:
        if value is None and not self.look.fill:
            return None
        kind = type(value)
        if kind not in self._cells:
            self._cells[kind] = self._styled(kind)
        return self._cells[kind].hold(value)

    def _styled(self, kind: type) -> _ExactCell:
        look, cell = self.look, _ExactCell(self.sheet, row=1, column=1)
        cell.font = Font("Calibri", look.size, b=look.bold, i=look.italic, color=look.colour)
        cell.alignment = Alignment(look.align, "top", wrap_text=look.wrap)  # type: ignore[arg-type]
        if look.fill:
            cell.fill = PatternFill("solid", fgColor=look.fill)
        is_share = look.percent and kind in (int, float)
        cell.number_format = "0.0%" if is_share else _FORMATS.get(kind, "General")
        return cell


def excel_values(column: pd.Series) -> list[Any]:
    return [cell if type(cell) is str else excel_value(cell) for cell in cells_of(column)]


def excel_value(cell: object) -> Any:
    """A value that Excel keeps unchanged; what it cannot hold as such becomes text."""
    match value := scalar(cell):
        case None | bool():
            return value
        case int() if abs(value) < 10**EXCEL_DIGITS:
            return int(value)
        case float() if math.isfinite(value):
            return value
        case date() | time() | timedelta():
            return _moment(value)
        case list() | tuple() if all(_is_list_item(item) for item in value):
            return "; ".join(value)
        case _:
            return as_text(plain_value(value) or value)


def _is_list_item(item: object) -> bool:
    return isinstance(item, str) and bool(item.strip()) and ";" not in item


def _moment(value: date | time | timedelta) -> object:
    if isinstance(value, timedelta):
        span = timedelta(seconds=value.total_seconds())
        return span if span >= timedelta(0) else plain_value(value)
    day = value.date() if isinstance(value, datetime) else value
    if getattr(value, "tzinfo", None) or (isinstance(day, date) and day < _FIRST_DAY):
        return plain_value(value)
    if isinstance(value, datetime):
        return day if value.time() == time() else datetime.combine(value.date(), value.time())
    return value


def fit_text(text: str) -> tuple[str, str | None]:
    """The text as far as a cell can hold it and, if that changed it, what was done."""
    if len(text) > MAX_TEXT // 2:
        units = text.encode("utf-16-le", "surrogatepass")  # Excel counts an emoji as two
        if len(units) > 2 * MAX_TEXT:
            kept = units[: 2 * MAX_TEXT].decode("utf-16-le", "ignore")
            return kept, f"was cut to Excel's limit of {MAX_TEXT:,} characters"
    if not text.isascii() and _SURROGATE.search(text):
        return _SURROGATE.sub("\ufffd", text), "had broken characters replaced"
    return text, None


def shown_width(value: object) -> int:
    """About how many characters wide the longest line of a value is."""
    if isinstance(value, float):
        return min(len(str(value)), 12)
    return 0 if value is None else max(map(len, str(value).split("\n")))
