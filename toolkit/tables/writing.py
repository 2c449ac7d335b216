"""Writing DataFrames to formatted workbooks and CSV files, without changing any value."""

import csv
import io
import math
import re
import shutil
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count, zip_longest
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from openpyxl import Workbook
from openpyxl.chart import BarChart, Reference
from openpyxl.chart.label import DataLabelList
from openpyxl.utils import get_column_letter, quote_sheetname
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.datavalidation import DataValidation

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath, check_not_input
from toolkit.tables.cells import (
    HEADER,
    MAX_COLUMNS,
    CellStyle,
    CellWriter,
    excel_value,
    excel_values,
    fit_text,
    lines_of,
    row_xml,
    shown_width,
)
from toolkit.tables.columns import column_position, find_column
from toolkit.tables.replacing import Coverage, replacing
from toolkit.tables.source import table_source

MAX_ROWS = 1_048_575
_WIDEST, _MOST_LINES = 60, 10
_NO_ROWS = re.compile(rb"<sheetData ?/>|<sheetData></sheetData>")
_FAILED_FILL = "FCE4E4"
_NOT_IN_NAMES = re.compile(r"[][:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
TITLE = CellStyle(bold=True, size=13, colour="305496", wrap=False)
NOTE = CellStyle(italic=True, colour="595959", wrap=False)
_NOT_IN_LABELS = ("showSerName", "showCatName", "showLegendKey", "showPercent")
_MOST_BARS = 30
_ROW_CM = 0.5
_PRINTED_WIDTH = 220  # the most characters that can be read across a page


@dataclass(frozen=True)
class Sheet:
    """A sheet that holds one table.

    Args:
        name: The sheet's name. Characters that Excel does not allow are replaced.
        frame: The table. Its index is not written.
        failed: For each row, whether it failed. Failed rows get a red background.
        percent: The columns that hold shares, to show as percentages.
        warnings_column: The column in which to note that a row's text was too long and was cut.
        choices: The values to offer in a drop-down list, by column.

    Example:
        from toolkit.tables import Sheet

        Sheet("reviews", table, choices={"rating": [1, 2, 3, 4, 5]})
    """

    name: str
    frame: pd.DataFrame
    failed: Sequence[bool] | None = None
    percent: Sequence[str] = ()
    warnings_column: str | None = None
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    """A small table with a title. `chart` names a column to draw as bars beside it."""

    title: str
    frame: pd.DataFrame
    percent: Sequence[str] = ()
    chart: str | None = None
    header: bool = True
    note: str = ""


@dataclass(frozen=True)
class BlockSheet:
    """A sheet that holds several small tables with titles, one under another.

    Args:
        name: The sheet's name.
        blocks: The tables, each a `Block`.

    Example:
        from toolkit.tables import Block, BlockSheet

        counts = table["store"].value_counts().reset_index()
        BlockSheet("counts", [Block("By store", counts, chart="count")])
    """

    name: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class StyledSheet:
    """A sheet in which every cell has a style of its own.

    Attributes:
        rows: Each cell's value and style.
        widths: The width of each column, in characters.
        merged: The ranges of cells to merge, each within one row. A range is the row's index, the
            index of its first column, and its number of columns.
        frozen: How many rows and columns stay in view, and are repeated on each printed page.
    """

    name: str
    rows: Sequence[Sequence[tuple[Any, CellStyle]]]
    widths: Sequence[int]
    merged: Sequence[tuple[int, int, int]] = ()
    frozen: tuple[int, int] = (1, 1)


AnySheet = Sheet | BlockSheet | StyledSheet


def write_workbook(
    path: StrPath, sheets: Sequence[AnySheet], *, coverage: Coverage | None = None
) -> Path:
    """Write an .xlsx file, and return its path.

    Args:
        path: Where to write. An existing file is renamed and kept, with a warning, unless Rowsight
            wrote it and nobody has edited it.
        sheets: The sheets, in order.
        coverage: When a result is exported, how many of its rows have answers. If an earlier export
            at `path` has more, it is renamed and kept.

    Example:
        from toolkit.tables import Sheet, write_workbook

        write_workbook("output/reviews.xlsx", [Sheet("reviews", table)])
    """
    target = Path(path).expanduser()
    if target.suffix.lower() != ".xlsx":
        raise ToolkitError(f"Cannot write a workbook to {target}: end the name with .xlsx.")
    tables = [sheet for sheet in sheets if isinstance(sheet, Sheet)]
    for table in tables:
        check_not_input(target, table_source(table.frame).get("path"))
    with replacing(target, coverage) as draft:
        book = Workbook(write_only=True)
        book.properties.creator = "Rowsight"
        contents: list[Iterable[str]] = []
        lists_wanted = []
        for sheet in sheets:
            if isinstance(sheet, BlockSheet):
                contents.append(_block_sheet_rows(_new_sheet(book, sheet.name), sheet))
            elif isinstance(sheet, StyledSheet):
                contents.append(_styled_rows(_new_sheet(book, sheet.name), sheet))
            else:
                for rows in _table_parts(book, sheet):
                    contents.append(rows)
                    lists_wanted += [(book.worksheets[-1], sheet, name) for name in sheet.choices]
        _save(
            book, [*contents, _drop_downs(book, lists_wanted)] if lists_wanted else contents, draft
        )
    return target


def write_csv(path: StrPath, frame: pd.DataFrame, *, coverage: Coverage | None = None) -> Path:
    """Write a CSV file that Excel opens correctly in any language, and return its path.

    Args:
        path: Where to write. An existing file is treated as in `write_workbook`.
        frame: The table. Its index is not written. No cell is written as a formula.
        coverage: When a result is exported, how many of its rows have answers. If an earlier export
            at `path` has more, it is renamed and kept.

    Example:
        from toolkit.tables import write_csv

        write_csv("output/reviews.csv", table)
    """
    target = Path(path).expanduser()
    check_not_input(target, table_source(frame).get("path"))
    with replacing(target, coverage) as draft:
        columns = [map(csv_value, [label, *excel_values(cells)]) for label, cells in frame.items()]
        with draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns, strict=True))
    return target


def csv_value(cell: object) -> object:
    """Prepare a cell for `csv.writer`. Text that looks like a formula gets a leading apostrophe."""
    value = excel_value(cell)
    if isinstance(value, bool):
        return str(value).upper()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _drop_downs(book: Workbook, lists_wanted: list[tuple[Any, Sheet, str]]) -> Iterator[str]:
    """Add drop-down lists to a workbook's cells, and return the rows of a hidden sheet of options.

    The options are kept on a sheet because Excel limits those written directly in a validation rule
    to 255 characters, with no commas.
    """
    lists = _new_sheet(book, "choices")
    lists.sheet_state = "hidden"
    columns = []
    for number, (sheet, table, name) in enumerate(lists_wanted, 1):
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
    writers = [CellWriter(lists, CellStyle())] * len(columns)
    return (row_xml(number, writers, row) for number, row in enumerate(zip_longest(*columns), 1))


def _save(book: Workbook, contents: list[Iterable[str]], path: Path) -> None:
    """Save the workbook with openpyxl, and insert our own XML for the rows.

    openpyxl's own cells are much slower to write, and change some values.
    """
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
    """Write an empty sheet's XML to the archive, with `rows` inserted."""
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
    """Add a sheet for the table to the workbook, and yield an iterator over that sheet's XML rows.

    A table with more rows than Excel allows continues on further sheets, with one iterator each.
    """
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
    """Cut texts that are too long for a cell, in place, and note it on their rows."""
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
    alignments = list(map(_alignment, columns))
    yield row_xml(
        1,
        [CellWriter(sheet, HEADER._replace(**alignment)) for alignment in alignments],
        headers,
        lines_of(headers, widths),
    )
    shares = _percent_columns(table.frame, table.percent)
    styles = [
        CellStyle(percent=label in shares, **alignment)
        for label, alignment in zip(table.frame.columns, alignments, strict=True)
    ]
    writers = [
        [CellWriter(sheet, style._replace(fill=fill)) for style in styles]
        for fill in (None, _FAILED_FILL)
    ]
    for number, (has_failed, *values) in enumerate(zip(failed, *columns, strict=True), 2):
        lines = min(lines_of(values, widths), _MOST_LINES)
        yield row_xml(number, writers[bool(has_failed)], values, lines)


def _percent_columns(frame: pd.DataFrame, names: Sequence[str]) -> set[Hashable]:
    """Return the column labels in `frame` that `names` refer to, forgiving case and spacing.

    A name that matches exactly skips the slower search, since a crosstab may have thousands.
    """
    labels = set(frame.columns)
    return {name if name in labels else find_column(frame, name) for name in names}


def _alignment(column: list[Any]) -> dict[str, Any]:
    """A column's alignment. Numbers go to the right, indented to clear the filter button."""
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


def _styled_rows(sheet: Any, content: StyledSheet) -> Iterator[str]:
    """Lay out a sheet of styled cells, and yield its XML rows."""
    for number, width in enumerate(content.widths, 1):
        sheet.column_dimensions[get_column_letter(number)].width = width
    rows, columns = content.frozen
    sheet.freeze_panes = f"{get_column_letter(columns + 1)}{rows + 1}"
    sheet.print_title_rows, sheet.print_title_cols = f"1:{rows}", f"A:{get_column_letter(columns)}"
    sheet.page_setup.fitToWidth = math.ceil(sum(content.widths) / _PRINTED_WIDTH)
    sheet.sheet_view.showGridLines = False
    joined_widths = {}
    for row, first, size in content.merged:
        sheet.merged_cells.add(CellRange(None, first + 1, row + 1, first + size, row + 1))
        joined_widths[row, first] = sum(content.widths[first : first + size])
    writer_for = cache(partial(CellWriter, sheet))
    for row, cells in enumerate(content.rows):
        values = [fit_text(value)[0] if isinstance(value, str) else value for value, _ in cells]
        wrapped = [value if style.wrap else None for value, style in cells]
        widths = [joined_widths.get((row, at), width) for at, width in enumerate(content.widths)]
        writers = (writer_for(style) for _, style in cells)
        yield row_xml(row + 1, writers, values, lines_of(wrapped, widths))


def _block_sheet_rows(sheet: Any, content: BlockSheet) -> Iterator[str]:
    """Lay out a sheet of blocks, add its charts, and yield its XML rows."""
    tables = [_cells(block) for block in content.blocks]
    sheet.sheet_view.showGridLines = False
    widths = _set_widths(sheet, tables)
    title, note = CellWriter(sheet, TITLE), CellWriter(sheet, NOTE)
    chart_column = get_column_letter(max((len(rows[0]) for rows in tables if rows), default=0) + 2)
    top = 1
    for block, rows in zip(content.blocks, tables, strict=True):
        yield row_xml(top, [title], [_fitted(block, block.title)])
        if block.note:
            top += 1
            yield row_xml(top, [note], [_fitted(block, block.note)])
        yield from _block_rows(sheet, block, rows, top + 1, widths)
        height = len(rows)
        if block.chart is not None and len(block.frame):
            height = max(height, _add_chart(sheet, block, top + 1, chart_column))
        top += height + 2


def _cells(block: Block) -> list[list[Any]]:
    columns = [excel_values(column) for _, column in block.frame.items()]
    header = [[str(label) for label in block.frame.columns]] if block.header else []
    return [
        [_fitted(block, cell) for cell in row] for row in (*header, *zip(*columns, strict=True))
    ]


def _fitted(block: Block, value: object) -> object:
    if not isinstance(value, str):
        return value
    text, change = fit_text(excel_value(value))
    if change:
        warn(f"A text under {block.title[:80]!r} {change}.")
    return text


def _set_widths(sheet: Any, tables: list[list[list[Any]]]) -> list[int]:
    rows, widths = [row for table in tables for row in table], []
    for number, column in enumerate(zip_longest(*rows), 1):
        widest = max(map(shown_width, column))
        widths.append(3 if widest == 1 else max(12, min(widest + 3, 45 if number == 1 else 100)))
        sheet.column_dimensions[get_column_letter(number)].width = widths[-1]
    return widths


def _block_rows(
    sheet: Any, block: Block, rows: list[list[Any]], top: int, widths: list[int]
) -> Iterator[str]:
    """Yield a block's XML rows. Columns of numbers are aligned right, and the others left."""
    shares = _percent_columns(block.frame, block.percent)
    heads, writers = [], []
    for place, label in enumerate(block.frame.columns):
        kinds = {type(row[place]) for row in rows[block.header :]} - {type(None)}
        align = "right" if place and kinds <= {int, float} else "left"
        heads.append(CellWriter(sheet, HEADER._replace(align=align)))
        is_name = place == 0 and not block.header
        writers.append(
            CellWriter(sheet, CellStyle(bold=is_name, align=align, percent=label in shares))
        )
    for number, row in enumerate(rows, top):
        is_header = block.header and number == top
        yield row_xml(number, heads if is_header else writers, row, lines_of(row, widths))


def _add_chart(sheet: Any, block: Block, top: int, column: str) -> int:
    """Draw a block's first rows as bars. Returns how many rows of the sheet that takes."""
    bars = min(len(block.frame), _MOST_BARS)
    first, last = top + block.header, top + block.header + bars - 1
    place = column_position(block.frame, block.chart) + 1
    chart = BarChart(barDir="bar", gapWidth=50, varyColors=False)
    chart.add_data(Reference(sheet, place, first, place, last))
    chart.set_categories(Reference(sheet, 1, first, 1, last))
    chart.series[0].graphicalProperties.solidFill = HEADER.fill
    chart.dataLabels = DataLabelList(showVal=True, **dict.fromkeys(_NOT_IN_LABELS, False))
    chart.legend = chart.y_axis.majorGridlines = None
    chart.roundedCorners = False
    chart.x_axis.delete, chart.y_axis.delete = False, True
    chart.x_axis.scaling.orientation = "maxMin"
    if not (pd.to_numeric(block.frame.iloc[:, place - 1], errors="coerce") < 0).any():
        chart.y_axis.scaling.min = 0  # Excel would start near the shortest bar
    height = bars + 3
    chart.width, chart.height = 13, height * _ROW_CM
    sheet.add_chart(chart, f"{column}{top}")
    return height
