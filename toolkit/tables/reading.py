"""Reading a user's file, whatever its format, into a DataFrame."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from types import NoneType
from typing import Any

import pandas as pd
from python_calamine import CellError

from toolkit.errors import ToolkitError, check_number, warn
from toolkit.files import StrPath
from toolkit.messages import Message, Option, bare
from toolkit.tables import delimited, formats, inference, limits
from toolkit.tables.columns import find_column, listed, unique_names
from toolkit.tables.dates import mixed_orders, ordered_dates
from toolkit.tables.grid import Grid, is_filled
from toolkit.tables.layout import find_table
from toolkit.tables.limits import UnreadableError
from toolkit.tables.scales import points_from, simplified
from toolkit.tables.source import Source
from toolkit.tables.spss import read_spss
from toolkit.tables.values import cells_of, column_of, distinct_values, scalar, whole
from toolkit.tables.workbooks import open_workbook


def read_table(
    path: StrPath,
    sheet: str | int | None = None,
    header_row: int | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    hidden_rows: bool = False,
    day_first: bool | None = None,
    all_rows: bool = False,
    order: Mapping[str, Sequence[str] | Mapping[str, float]] | None = None,
) -> pd.DataFrame:
    """Read the table in a file, without its titles, notes and totals.

    The index holds each row's number in the file. A warning names whatever was left out or
    inferred, and `table.attrs["source"]["notes"]` keeps those warnings.

    Args:
        path: A workbook, or a CSV, JSON, HTML, Parquet or SPSS file.
        sheet: A name, or a position from 0. By default, the first visible sheet with a table.
        header_row: The header's row number, from 1, or 0 for none. By default it is detected.
        encoding: The encoding of a text or SPSS file, such as "cp1251". By default it is detected.
        separator: A CSV file's separator: one character, or "tab". By default it is detected.
        hidden_rows: Also read the rows that are hidden or filtered out.
        day_first: Whether 01/02/2026 is 1 February. It is used where a column's dates do not tell.
        all_rows: Take every row under the header as data, even if it looks like a note or total.
        order: For each named column, its answers from low to high, or a mapping from each answer
            to its number. Segments are shown in this order, and the column can be a score.

    Example:
        table = toolkit.read_table("data/reviews.xlsx", day_first=True)
    """
    check_number("header_row", header_row, least=0, whole=True)
    if day_first not in (None, True, False):
        raise ToolkitError(bare("day_first"), f" must be True, False or None, not {day_first!r}.")
    find = partial(find_table, header_row=header_row, all_rows=all_rows)
    with _reading(path, encoding=encoding, separator=separator) as (file, source):
        if source["format"] in ("json", "parquet", "spss"):
            frame = _records(file, source)
        else:
            grid = _grid(file, source, sheet, find)
            if not hidden_rows:
                _leave_out_hidden(grid, source)
            frame = _table(grid, source, is_text=source["format"] != "workbook")
        source["digest"] = limits.digest(file)
        if frame.empty:
            raise UnreadableError(Message.joined(" ", ["it has no data rows.", *source["notes"]]))
    if day_first is not None:
        _order_dates(frame, day_first)
    if order is not None:
        _set_order(frame, order, source)
    for note in source["notes"]:
        warn(file.name, ": ", note)
    source["notes"] = list(map(str, source["notes"]))
    given: dict[str, Any] = {"header_row": header_row, "encoding": encoding, "separator": separator}
    given |= {"day_first": day_first, "all_rows": all_rows or None, "order": order}
    source["read_with"] = {name: value for name, value in given.items() if value is not None}
    frame.attrs["source"] = source
    return frame


def list_sheets(path: StrPath) -> list[str]:
    """The names of a workbook's sheets, the visible ones first. Empty for other formats."""
    with _reading(path) as (file, source):
        if source["format"] != "workbook":
            return []
        with open_workbook(file) as book:
            return book.visible + [name for name in book.names if name not in book.visible]


def read_delimited(
    path: StrPath,
    *,
    separator: str | None = None,
    header_row: int | None = None,
    skip_footer: int = 0,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV that a program wrote, inferring nothing: each cell is text, or null if empty.

    The header is the first non-empty row, or `header_row` (from 1). The last `skip_footer` non-
    empty rows are dropped.
    """

    def find(grid: Grid) -> None:
        grid.rows = grid.rows[: max(0, len(grid.rows) - skip_footer)]
        first = grid.rows[0].number if grid.rows else 0
        find_table(grid, first if header_row is None else header_row, all_rows=True)

    with _reading(path, encoding=encoding, separator=separator) as (file, source):
        frame = _table(delimited.read_grid(file, source, find), source, is_text=False)
    frame.attrs["source"] = source
    return frame


@contextmanager
def _reading(
    path: StrPath, encoding: str | None = None, separator: str | None = None
) -> Iterator[tuple[Path, Source]]:
    """Start reading a file: yield its full path, and a `Source` in which to record how it is read.

    An `UnreadableError` or `OSError` in the `with` block becomes a `ToolkitError` that names the
    file.
    """
    file = Path(path).expanduser().resolve()
    try:
        limits.check_file_size(file.stat().st_size)
        yield (
            file,
            Source(
                path=str(file),
                notes=[],
                hidden_rows=0,
                questions={},
                format=formats.format_of(file),
                sheet=None,
                header_row=None,
                encoding=encoding,
                separator=separator,
            ),
        )
    except UnreadableError as error:
        raise ToolkitError(f"Cannot read {file}: ", error) from error
    except OSError as error:
        reason = error.strerror or error
        raise ToolkitError(f"Cannot read {file}: {reason}. Check the path.") from error


def _grid(
    file: Path, source: Source, sheet: str | int | None, find: Callable[[Grid], None]
) -> Grid:
    if source["format"] == "delimited":
        return delimited.read_grid(file, source, find)
    if source["format"] == "workbook":
        with open_workbook(file) as book:
            source["sheet"], grid = book.table(sheet, find)
        return grid
    with delimited.open_text(file, source) as text:
        grid = formats.html_grid(text.read())
    find(grid)
    return grid


def _leave_out_hidden(grid: Grid, source: Source) -> None:
    shown = [row for row in grid.rows if row.number not in grid.hidden]
    source["hidden_rows"], grid.rows = len(grid.rows) - len(shown), shown
    if count := source["hidden_rows"]:
        advice = Message("Use ", Option("hidden_rows", True), " to read them.")
        grid.notes.append(Message(f"Hidden rows left out: {count:,}. ", advice))


def _table(grid: Grid, source: Source, is_text: bool) -> pd.DataFrame:
    """Build the DataFrame from a grid. With `is_text`, infer the types of its cells."""
    rows = [row.cells for row in grid.rows]
    columns = {at: [*map(itemgetter(at), rows)] for at in range(len(rows[0]) if rows else 0)}
    used = sorted({*grid.headings, *(at for at in columns if any(map(is_filled, columns[at])))})
    headings = {at: text for at, text in grid.headings.items() if text}
    wanted = headings | {at: f"column_{at + 1}" for at in used if at not in headings}
    names = dict(zip(wanted, unique_names(list(wanted.values())), strict=True))
    if grid.header and (changed := [names[at] for at in used if names[at] != headings.get(at)]):
        grid.notes.append(f"Blank or repeated headers were named {listed(changed)}.")
    source["notes"] += grid.notes
    source["questions"] = {names[at]: text for at, text in grid.questions.items() if at in names}
    source["header_row"], source["name_rows"] = grid.header_row, grid.name_rows
    source["last_column"] = max(used, default=0) + 1
    cells: dict[str, Sequence[Any]] = {names[at]: columns.get(at, ()) for at in used}
    numbers = [row.number for row in grid.rows]
    for name, column in cells.items():
        if conflict := mixed_orders(column, numbers):
            source["notes"].append(f"Column {name!r} {conflict} Check its dates.")
    if is_text:
        cells = {name: inference.typed(cells[name], name, source["separator"]) for name in cells}
    return _frame(cells, numbers)


def _records(file: Path, source: Source) -> pd.DataFrame:
    """Read a JSON, Parquet or SPSS file into a DataFrame whose rows are numbered from 1.

    These formats store their column names, so no header has to be detected.
    """
    if source["format"] == "parquet":
        frame = formats.read_parquet(file)
        return frame.set_axis(_row_numbers(range(1, len(frame) + 1)))
    if source["format"] == "spss":
        columns = read_spss(file, source)
        return _frame(columns, range(1, max(map(len, columns.values()), default=0) + 1))
    limits.check_cell_count(sum(chunk.count(b'":') for chunk in limits.chunks(file)))
    with delimited.open_text(file, source) as text:
        records = formats.json_records(text.read(), source)
    keys = dict.fromkeys(key for record in records.values() for key in record)
    limits.check_cells(len(records), len(keys))
    return _frame({key: [row.get(key) for row in records.values()] for key in keys}, records)


def _row_numbers(numbers: Iterable[int]) -> "pd.Index[int]":
    return pd.Index(list(numbers), dtype="int64", name="row_number")


def _frame(columns: Mapping[str, Sequence[Any]], numbers: Iterable[int]) -> pd.DataFrame:
    frame = pd.DataFrame({name: _series(cells) for name, cells in columns.items()})
    return frame.set_axis(_row_numbers(numbers)) if columns else frame


def _series(cells: Sequence[Any]) -> pd.Series:
    kinds = set(map(type, cells)) - {NoneType}
    if kinds <= {date, datetime}:
        return pd.Series(cells, dtype="datetime64[us]" if kinds else "str")
    if kinds == {float}:  # as a workbook gives all numbers
        numbers = pd.Series(cells, dtype="float64")
        given = numbers.dropna()
        is_whole = ((given % 1 == 0) & (given.abs() <= 2**53)).all()
        return numbers.astype("Int64" if numbers.hasnans else "int64") if is_whole else numbers
    if kinds & {float, CellError}:
        cells = [
            whole(cell) if type(cell) is float else cell.value if type(cell) is CellError else cell
            for cell in cells
        ]
    return column_of(cells)


def _order_dates(frame: pd.DataFrame, day_first: bool) -> None:
    """Convert ambiguous dates in place, so that later steps do not need `day_first` again."""
    for name, column in frame.items():
        cells = cells_of(column) if column.dtype.kind == "O" else []
        if dates := ordered_dates({cell for cell in cells if type(cell) is str}, day_first):
            cells = [dates.get(cell, cell) if type(cell) is str else scalar(cell) for cell in cells]
            frame[name] = _series(cells).set_axis(frame.index)


def _set_order(frame: pd.DataFrame, order: object, source: Source) -> None:
    """Record in `source` the low-to-high order that the user gave for some columns' values.

    If a column holds a value that its order does not mention, a note says so.
    """
    if not isinstance(order, Mapping):
        raise ToolkitError(bare("order"), ' must name its columns, as in {"size": ["S", "M"]}.')
    for name, given in order.items():
        label, points = find_column(frame, name), points_from(given, "order")
        source.setdefault("value_labels", {})[str(label)] = points
        known = {*map(simplified, points)}
        texts = (cell for cell in distinct_values(frame[label])[1] if isinstance(cell, str))
        if others := [text for text in dict.fromkeys(texts) if simplified(text) not in known]:
            source["notes"].append(
                Message(bare("order"), f" lacks these answers of {label!r}: {listed(others)}.")
            )
