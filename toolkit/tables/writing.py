"""Workbooks and CSV files that hold exactly what the frames do, ready to hand over."""

import csv
import hashlib
import io
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import count, zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from openpyxl import Workbook
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.datavalidation import DataValidation

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, atomic_write, check_not_input, check_writable, home
from toolkit.tables.cells import (
    HEADER,
    MAX_COLUMNS,
    Look,
    Pen,
    excel_value,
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
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_PROPERTIES, _UNSEALED = "docProps/core.xml", "unsealed"


@dataclass(frozen=True)
class Sheet:
    """One table of a workbook.

    Args:
        name: The sheet's name; what Excel forbids in it is replaced.
        frame: The table. Its index is not written.
        failed: One flag a row; flagged rows are tinted.
        percent: The columns that hold shares, to show as percentages.
        warnings_column: Where a row says that one of its texts had to be cut.
        choices: For a column, the values that its drop-down offers.

    Example:
        >>> Sheet("answers", frame, choices={"tone": ["positive", "negative"]})
    """

    name: str
    frame: pd.DataFrame
    failed: Sequence[bool] | None = None
    percent: Sequence[str] = ()
    warnings_column: str | None = None
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def write_workbook(
    path: StrPath, sheets: Sequence[Sheet | BlockSheet], *, keep_old: bool = False
) -> Path:
    """Write an .xlsx file, and return its path.

    Args:
        path: Where to write. A file that is there is kept beside the new one, with a warning,
            unless it is an unchanged export of Rowsight's.
        sheets: The sheets, in order.
        keep_old: Keep the file that is there in any case.

    Example:
        >>> write_workbook("output/reviews.xlsx", [Sheet("reviews", table)])
    """
    target = Path(path).expanduser()
    if target.suffix.lower() != ".xlsx":
        raise ToolkitError(f"Cannot write a workbook to {target}: end the name with .xlsx.")
    tables = [sheet for sheet in sheets if isinstance(sheet, Sheet)]
    with _replacing(target, [table.frame for table in tables], keep_old, _is_sealed) as draft:
        book = Workbook(write_only=True)
        book.properties.creator, book.properties.identifier = "Rowsight", _UNSEALED
        contents: list[Iterable[str]] = []
        offers = []
        for sheet in sheets:
            if isinstance(sheet, BlockSheet):
                contents.append(report_rows(_new_sheet(book, sheet.name), sheet))
                continue
            for rows in _table_parts(book, sheet):
                contents.append(rows)
                offers += [(book.worksheets[-1], sheet, name) for name in sheet.choices]
        _save(book, [*contents, _drop_downs(book, offers)] if offers else contents, draft)
    return target


def write_csv(path: StrPath, frame: pd.DataFrame, *, keep_old: bool = False) -> Path:
    """Write a CSV that Excel opens in any script, with no formula in it, and return its path.

    Args:
        path: Where to write. A file that is there is kept as `write_workbook` keeps it.
        frame: The table. Its index is not written.
        keep_old: Keep the file that is there in any case.

    Example:
        >>> write_csv("output/reviews.csv", table)
    """
    target = Path(path).expanduser()
    with _replacing(target, [frame], keep_old, lambda old: _receipt(old).exists()) as draft:
        columns = [map(csv_value, [label, *excel_values(cells)]) for label, cells in frame.items()]
        with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns, strict=True))
        (receipt := _receipt(draft)).parent.mkdir(exist_ok=True)
        receipt.touch()
    return target


def csv_value(cell: object) -> object:
    """A cell for `csv.writer`. Text that a spreadsheet would run gets an apostrophe in front."""
    value = excel_value(cell)
    if isinstance(value, bool):
        return str(value).upper()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


@contextmanager
def _replacing(
    target: Path, frames: list[pd.DataFrame], keep_old: bool, is_ours: Callable[[Path], bool]
) -> Iterator[Path]:
    """Yield a draft, which takes the target's place once it is whole."""
    for frame in frames:
        if isinstance(source := frame.attrs.get("source"), dict):
            check_not_input(target, source.get("path"))
    check_writable(target)
    kept = None
    with atomic_write(target) as draft:
        yield draft
        if target.exists() and target.stat().st_size and (keep_old or not is_ours(target)):
            names = (target.with_stem(f"{target.stem}.old-{number}") for number in count(1))
            kept = target.replace(next(name for name in names if not name.exists()))
    if kept:
        warn(f"The file that was at {target} is kept beside it, as {kept.name}.")


def _receipt(path: Path) -> Path:
    """A CSV has no room for a seal, so the store remembers the digests of those we wrote."""
    with path.open("rb") as file:
        return home() / "exports" / hashlib.file_digest(file, "sha256").hexdigest()


def _seal(archive: ZipFile) -> bytes:
    """A digest of a workbook's parts, to keep in its properties. Any edit breaks it."""
    parts = [(p.filename, p.CRC) for p in archive.infolist() if p.filename != _PROPERTIES]
    return hashlib.sha256(repr(parts).encode()).hexdigest().encode()


def _is_sealed(path: Path) -> bool:
    try:
        with ZipFile(path) as archive, archive.open(_PROPERTIES) as properties:
            return _seal(archive) in properties.read(10_000)
    except Exception:  # broken bytes raise errors of any kind
        return False


def _drop_downs(book: Workbook, offers: list[tuple[Any, Sheet, str]]) -> Iterator[str]:
    """The rows of a hidden sheet of lists: a list inside a rule takes 255 letters and no comma."""
    lists = _new_sheet(book, "choices")
    lists.sheet_state = "hidden"
    columns = []
    for number, (sheet, table, name) in enumerate(offers, 1):
        values = map(excel_value, table.choices[name])
        columns.append([fit_text(v)[0] if isinstance(v, str) else v for v in values] or [None])
        source = get_column_letter(number)
        letter = get_column_letter(column_position(table.frame, name) + 1)
        rule = DataValidation(
            "list",
            f"{quote_sheetname(lists.title)}!${source}$1:${source}${len(columns[-1])}",
            allow_blank=True,
            showErrorMessage=True,
            errorStyle="warning",  # a cell may hold several of the values
            sqref=f"{letter}2:{letter}{min(max(len(table.frame), 1), MAX_ROWS) + 1}",
        )
        sheet.data_validations.append(rule)
    pens = [Pen(lists, Look())] * len(columns)
    return (row_xml(number, pens, row) for number, row in enumerate(zip_longest(*columns), 1))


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
                elif part != _PROPERTIES:
                    archive.writestr(part, source.read(part))
            sealed = source.read(_PROPERTIES).replace(_UNSEALED.encode(), _seal(archive))
            archive.writestr(_PROPERTIES, sealed)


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
