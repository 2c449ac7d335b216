"""Workbooks that hold exactly what the frames do, ready to hand over."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.utils import get_column_letter

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, atomic_write
from toolkit.tables.cells import HEADER, Look, Pen, excel_values, fit_text, shown_width
from toolkit.tables.columns import find_column
from toolkit.tables.reports import Report, write_report

MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384
_FAILED_FILL = "FCE4E4"
_NOT_IN_NAMES = re.compile(r"[][:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Sheet:
    """One table, without its index. `failed` rows are tinted; `percent` columns hold shares.

    When a text has to be cut, its row says so in `warnings_column`.
    """

    name: str
    frame: pd.DataFrame
    failed: Sequence[bool] | None = None
    percent: Sequence[str] = ()
    warnings_column: str | None = None


def write_workbook(path: StrPath, sheets: Sequence[Sheet | Report]) -> Path:
    """Write an .xlsx file. What was at `path` is replaced only once the new file is whole."""
    target = Path(path).expanduser()
    if target.suffix.lower() != ".xlsx":
        raise ToolkitError(f"Cannot write a workbook to {target}: end the name with .xlsx.")
    with atomic_write(target) as draft, draft.open("wb") as file:
        book = Workbook(write_only=True)
        book.properties.creator = "Rowsight"
        for sheet in sheets:
            if isinstance(sheet, Report):
                write_report(_new_sheet(book, sheet.name), sheet)
            else:
                _write_table(book, sheet)
        book.save(file)
    return target


def _new_sheet(book: Workbook, wanted: str) -> Any:
    """Add a sheet, under the nearest name that Excel allows."""
    units = _NOT_IN_NAMES.sub("_", wanted).encode("utf-16-le")
    taken = {name.casefold() for name in book.sheetnames} | {"history"}  # which Excel reserves
    for number in count(1):
        suffix = f" ({number})" if number > 1 else ""
        stem = units[: 2 * (31 - len(suffix))].decode("utf-16-le", "ignore").strip("'")
        name = (stem or "sheet") + suffix
        if name.casefold() not in taken:
            break
    sheet = book.create_sheet(name)
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    return sheet


def _write_table(book: Workbook, table: Sheet) -> None:
    frame = table.frame
    if frame.shape[1] > MAX_COLUMNS:
        raise ToolkitError(
            f"Sheet {table.name!r} has {frame.shape[1]:,} columns, and Excel allows "
            f"{MAX_COLUMNS:,}. Leave some out."
        )
    columns = [excel_values(column) for _, column in frame.items()]
    _fit_texts(table, columns)
    failed = [False] * len(frame) if table.failed is None else list(table.failed)
    for start in range(0, max(len(frame), 1), MAX_ROWS):
        part = slice(start, start + MAX_ROWS)
        sheet = _new_sheet(book, table.name)
        _write_rows(sheet, table, [column[part] for column in columns], failed[part])
        if start:
            warn(f"Sheet {table.name!r} is full; its rows go on in sheet {sheet.title!r}.")


def _fit_texts(table: Sheet, columns: list[list[Any]]) -> None:
    """Fit each text to a cell, in place, and say on its row what was changed."""
    labels = list(table.frame.columns)
    changes = []
    for label, column in zip(labels, columns, strict=True):
        for row, value in enumerate(column):
            if type(value) is str:
                column[row], change = fit_text(value)
                if change:
                    changes.append((row, f"The text in {label!r} {change}"))
    if not changes:
        return
    if table.warnings_column is not None:
        remarks = columns[labels.index(find_column(table.frame, table.warnings_column))]
        for row, change in changes:
            remarks[row] = fit_text(f"{change}. {remarks[row] or ''}".strip())[0]
    row, change = changes[0]
    others = f", like {len(changes) - 1:,} more" if changes[1:] else ""
    warn(f"{change} (sheet {table.name!r}, row {row + 2}){others}.")


def _write_rows(sheet: Any, table: Sheet, columns: list[list[Any]], failed: list[bool]) -> None:
    headers = [fit_text(str(label))[0] for label in table.frame.columns]
    _lay_out(sheet, headers, columns, len(failed))
    heading = Pen(sheet, HEADER)
    sheet.append(heading(header) for header in headers)
    shares = {find_column(table.frame, name) for name in table.percent}
    pens = [
        [Pen(sheet, Look(percent=label in shares, fill=fill)) for label in table.frame.columns]
        for fill in (None, _FAILED_FILL)
    ]
    for has_failed, *values in zip(failed, *columns, strict=True):
        sheet.append(pen(value) for pen, value in zip(pens[bool(has_failed)], values, strict=True))


def _lay_out(sheet: Any, headers: list[str], columns: list[list[Any]], length: int) -> None:
    for number, (header, column) in enumerate(zip(headers, columns, strict=True), 1):
        # Texts wrap, so a sample will do; a number or date that does not fit shows as ####.
        sample = column[:: length // 2000 + 1] + column[-1:]
        widest = max(map(shown_width, sample), default=0)
        width = max(min(shown_width(header), 30) + 5, min(widest + 3, 60))
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    if headers:
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(headers))}{length + 1}"
