"""Workbooks that hold exactly what the frames do, ready to hand over."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from openpyxl import Workbook
from openpyxl.utils import get_column_letter

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, atomic_write, check_not_input, check_writable
from toolkit.tables.cells import (
    HEADER,
    MAX_COLUMNS,
    Look,
    Pen,
    excel_values,
    fit_text,
    lines_of,
    row_xml,
    shown_width,
)
from toolkit.tables.columns import column_position, find_column
from toolkit.tables.reports import BlockSheet, report_rows

MAX_ROWS = 1_048_575
_WIDEST, _MOST_LINES = 60, 10
_NO_ROWS = re.compile(rb"<sheetData ?/>|<sheetData></sheetData>")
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


def write_workbook(path: StrPath, sheets: Sequence[Sheet | BlockSheet]) -> Path:
    """Write an .xlsx file. What was at `path` is replaced only once the new file is whole."""
    target = Path(path).expanduser()
    if target.suffix.lower() != ".xlsx":
        raise ToolkitError(f"Cannot write a workbook to {target}: end the name with .xlsx.")
    _check_target(target, sheets)
    book = Workbook(write_only=True)
    book.properties.creator = "Rowsight"
    contents: list[Iterable[str]] = []
    for sheet in sheets:
        if isinstance(sheet, BlockSheet):
            contents.append(report_rows(_new_sheet(book, sheet.name), sheet))
        else:
            contents += _table_parts(book, sheet)
    with atomic_write(target) as draft:
        _save(book, contents, draft)
    return target


def _check_target(target: Path, sheets: Sequence[Sheet | BlockSheet]) -> None:
    for sheet in sheets:
        if isinstance(sheet, Sheet) and isinstance(source := sheet.frame.attrs.get("source"), dict):
            check_not_input(target, source.get("path"))
    check_writable(target)


def _save(book: Workbook, contents: list[Iterable[str]], path: Path) -> None:
    """openpyxl makes all but the rows: its cells cost far more, and change some values."""
    with ExitStack() as stack:
        spools = [stack.enter_context(TemporaryFile(dir=path.parent)) for _ in contents]
        for spool, rows in zip(spools, contents, strict=True):  # first, as rows add styles
            spool.writelines(row.encode() for row in rows)
        book.save(shell := io.BytesIO())
        by_part = {s.path[1:]: spool for s, spool in zip(book.worksheets, spools, strict=False)}
        with ZipFile(shell) as source, ZipFile(path, "w", ZIP_DEFLATED) as archive:
            for part in source.namelist():
                if part in by_part:
                    _splice(archive, part, source.read(part), by_part[part])
                else:
                    archive.writestr(part, source.read(part))


def _splice(archive: ZipFile, part: str, empty_sheet: bytes, rows: IO[bytes]) -> None:
    head, tail = _NO_ROWS.split(empty_sheet)
    with archive.open(part, "w", force_zip64=rows.tell() > 2_000_000_000) as file:
        rows.seek(0)
        file.write(head + b"<sheetData>")
        shutil.copyfileobj(rows, file)
        file.write(b"</sheetData>" + tail)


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


def _table_parts(book: Workbook, table: Sheet) -> Iterator[Iterator[str]]:
    """Add as many sheets as the table needs, and give the rows of each."""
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
        yield _rows(sheet, table, [column[part] for column in columns], failed[part])
        if start:
            warn(f"Sheet {table.name!r} is full; its rows go on in sheet {sheet.title!r}.")


def _fit_texts(table: Sheet, columns: list[list[Any]]) -> None:
    """Fit each text to a cell, in place, and say on its row what was changed."""
    changes = []
    for label, column in zip(table.frame.columns, columns, strict=True):
        for row, value in enumerate(column):
            if type(value) is str:
                column[row], change = fit_text(value)
                if change:
                    changes.append((row, f"The text in {label!r} {change}"))
    if not changes:
        return
    if table.warnings_column is not None:
        remarks = columns[column_position(table.frame, table.warnings_column)]
        for row, change in changes:
            remarks[row] = fit_text(f"{change}. {remarks[row] or ''}".strip())[0]
    row, change = changes[0]
    others = f", like {len(changes) - 1:,} more" if changes[1:] else ""
    warn(f"{change} (sheet {table.name!r}, row {row + 2}){others}.")


def _rows(sheet: Any, table: Sheet, columns: list[list[Any]], failed: list[bool]) -> Iterator[str]:
    headers = [fit_text(str(label))[0] for label in table.frame.columns]
    widths = list(map(_width, headers, columns))
    _lay_out(sheet, widths, len(failed))
    sides = list(map(_side, columns))
    yield row_xml(
        1,
        [Pen(sheet, HEADER._replace(**side)) for side in sides],
        headers,
        lines_of(headers, widths),
    )
    shares = {find_column(table.frame, name) for name in table.percent}
    looks = [
        Look(percent=label in shares, **side)
        for label, side in zip(table.frame.columns, sides, strict=True)
    ]
    pens = [
        [Pen(sheet, look._replace(fill=fill)) for look in looks] for fill in (None, _FAILED_FILL)
    ]
    for number, (has_failed, *values) in enumerate(zip(failed, *columns, strict=True), 2):
        lines = min(lines_of(values, widths), _MOST_LINES)
        yield row_xml(number, pens[bool(has_failed)], values, lines)


def _side(column: list[Any]) -> dict[str, Any]:
    """Numbers stand to the right under their heading, clear of its filter button."""
    numbers = set(map(type, column)) - {type(None)} in ({int}, {float}, {int, float})
    return {"align": "right", "indent": 2} if numbers else {"align": "left"}


def _width(header: str, column: list[Any]) -> int:
    # Texts wrap, so a sample will do; a number or date that does not fit shows as ####.
    sample = column[:: len(column) // 2000 + 1] + column[-1:]
    widest = max(map(shown_width, sample), default=0)
    return max(min(shown_width(header), 30) + 5, min(widest + 5, _WIDEST))


def _lay_out(sheet: Any, widths: list[int], length: int) -> None:
    for number, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    if widths:
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(widths))}{length + 1}"
