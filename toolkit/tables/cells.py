"""Converting values to those that Excel can store, and writing them as the XML of cells."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import pandas as pd
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel

from toolkit.tables.values import EXCEL_DIGITS, SURROGATE, as_text, cells_of, plain_value, scalar

MAX_TEXT = 32_767
MAX_COLUMNS = 16_384
_TALLEST = 409  # points
_LETTERS = [get_column_letter(number + 1) for number in range(MAX_COLUMNS)]
_FIRST_DAY = date(1900, 3, 1)  # Excel has no dates before 1900, and miscounts its first 60 days
# Excel spells what XML cannot hold as _x000B_, so text that styles like that is escaped too.
_TO_ESCAPE = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_FORMATS: dict[type, str] = {
    int: "0",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class CellStyle(NamedTuple):
    """A cell's font, fill, alignment and number format."""

    bold: bool = False
    italic: bool = False
    size: int = 11
    colour: str = "000000"
    fill: str | None = None
    wrap: bool = True
    align: str | None = None
    indent: int = 0
    percent: bool = False
    number_format: str | None = None


HEADER = CellStyle(bold=True, colour="FFFFFF", fill="305496")


class CellWriter:
    """Writes values as the XML of cells in one style, which it registers with the workbook."""

    def __init__(self, sheet: Any, style: CellStyle) -> None:
        self._sheet, self._style = sheet, style
        self._ids_by_type: dict[type, int] = {}

    def __call__(self, address: str, value: Any) -> str:
        if value is None and not self._style.fill:
            return ""
        kind = type(value)
        style_id = self._ids_by_type.get(kind) or self._add_style(kind)
        return cell_xml(f'r="{address}" s="{style_id}"', value)

    def _add_style(self, kind: type) -> int:
        style, cell = self._style, Cell(self._sheet, row=1, column=1)
        cell.font = Font("Calibri", style.size, b=style.bold, i=style.italic, color=style.colour)
        cell.alignment = Alignment(
            style.align, "top", wrap_text=style.wrap and kind is str, indent=style.indent
        )
        if style.fill:
            cell.fill = PatternFill("solid", fgColor=style.fill)
        is_share = style.percent and kind in (int, float)
        cell.number_format = "0.0%" if is_share else _FORMATS.get(kind, "General")
        cell.number_format = style.number_format or cell.number_format
        self._ids_by_type[kind] = cell.style_id
        return cell.style_id


def cell_xml(attributes: str, value: Any) -> str:
    """The XML of one cell. A string is always stored as text, never as a formula."""
    kind = type(value)
    if kind is str:
        text = _TO_ESCAPE.sub(_escape, value)
        return f'<c {attributes} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    if kind is bool:
        return f'<c {attributes} t="b"><v>{value:d}</v></c>'
    if value is None:
        return f"<c {attributes}/>"
    number = value if kind in (int, float) else to_excel(value)  # type: ignore[no-untyped-call]
    return f"<c {attributes}><v>{number!r}</v></c>"


def _escape(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_"


def row_xml(
    number: int, writers: Iterable[CellWriter], values: Sequence[Any], lines: int = 1
) -> str:
    """The XML of one row. Its height is set, because LibreOffice does not fit it to the text."""
    cells = [
        writer(f"{letter}{number}", value)
        for letter, writer, value in zip(_LETTERS, writers, values, strict=False)
    ]
    height = f' ht="{min(15 * lines, _TALLEST)}"' if lines > 1 else ""
    return f'<row r="{number}"{height}>{"".join(cells)}</row>'


def lines_of(values: Iterable[Any], widths: Iterable[int]) -> int:
    """Estimate how many lines a row takes once its texts are wrapped."""
    heights = (
        sum(len(line) // max(width - 4, 2) + 1 for line in value.split("\n"))
        for value, width in zip(values, widths, strict=False)
        if type(value) is str and (len(value) > width - 3 or "\n" in value)
    )
    return max(heights, default=1)


def excel_values(column: pd.Series) -> list[Any]:
    return [(cell or None) if type(cell) is str else excel_value(cell) for cell in cells_of(column)]


def excel_value(cell: object) -> Any:
    """Convert a cell to a value that Excel stores exactly. If there is none, it becomes text."""
    match value := scalar(cell):
        case None | bool():
            return value
        case int() if abs(value) < 10**EXCEL_DIGITS:
            return int(value)
        case float() if math.isfinite(value):
            return value
        case date() | time() | timedelta():
            return _moment(value)
        case str():
            return str.__str__(value)
    plain = plain_value(value)
    if isinstance(plain, list) and all(map(_is_list_item, plain)):
        return "; ".join(plain) or None
    return as_text(plain)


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
    """Make a text fit in a cell. Also return a phrase that says what was changed, or None."""
    if len(text) > MAX_TEXT // 2:
        units = text.encode("utf-16-le", "surrogatepass")  # Excel counts an emoji as two
        if len(units) > 2 * MAX_TEXT:
            kept = units[: 2 * MAX_TEXT].decode("utf-16-le", "ignore")
            return kept, f"was cut to Excel's limit of {MAX_TEXT:,} characters"
    if not text.isascii() and SURROGATE.search(text):
        return SURROGATE.sub("\ufffd", text), "had broken characters replaced"
    return text, None


def shown_width(value: object) -> int:
    """Estimate the width of a value's longest line, in characters."""
    if isinstance(value, float):
        return min(len(str(value)), 12)
    return 0 if value is None else max(map(len, str(value).split("\n")))
