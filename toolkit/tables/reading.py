"""Reading a user's file, whatever its format, into a DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from toolkit.errors import ToolkitError, warn
from toolkit.files import StrPath
from toolkit.tables import delimited, inference, limits
from toolkit.tables.columns import find_name
from toolkit.tables.frames import Convert, build_frame, listed
from toolkit.tables.layout import Grid, Layout, find_layout, given_layout
from toolkit.tables.limits import UnreadableError
from toolkit.tables.workbooks import Workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


class _Table(NamedTuple):
    frame: pd.DataFrame
    notes: list[str]
    header_row: int | None = None
    sheet: str | None = None


def read_table(
    path: StrPath,
    sheet: str | int | None = None,
    header_row: int | None = None,
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The table in a workbook, CSV, JSON Lines or Parquet file, indexed by its own row numbers.

    By default it is the first visible sheet's table, without titles and notes around it.
    `header_row` counts from 1 (0: there is no header) and keeps every row under it.
    What was left out or inferred is warned of, and kept in `frame.attrs["source"]["notes"]`.
    """
    with _reading(path) as file:
        if file.suffix in _WORKBOOKS:
            table = _read_workbook(Workbook(file), sheet, header_row)
        else:
            table = _read_csv(file, header_row, encoding)
    for note in table.notes:
        warn(f"{file.name}: {note}")
    return _with_source(file, table)


def list_sheets(path: StrPath) -> list[str]:
    """A workbook's sheets, the visible ones first. Other formats have none."""
    with _reading(path) as file:
        if file.suffix not in _WORKBOOKS:
            return []
        book = Workbook(file)
        return book.visible + book.hidden


def read_delimited(
    path: StrPath,
    *,
    separator: str | None = None,
    header_row: int | None = None,
    skip_footer: int = 0,
    encoding: str | None = None,
) -> pd.DataFrame:
    """A program's CSV, taken literally: every cell is text, and an empty one is null.

    The header is the first filled row, or `header_row` (from 1). `skip_footer` filled rows
    are dropped from the end.
    """
    with _reading(path) as file:
        notes: list[str] = []
        rows, _ = delimited.split_rows(delimited.read_text(file, encoding, notes), separator)
        grid = Grid(rows[: max(0, len(rows) - skip_footer)], notes=notes)
        if header_row is None:
            header_row = rows[0].number if rows else 0
        return _with_source(file, _table(grid, given_layout(grid.rows, header_row)))


@contextmanager
def _reading(path: StrPath) -> Iterator[Path]:
    file = Path(path).expanduser().resolve()
    try:
        limits.check_file_size(file.stat().st_size)
        yield file
    except UnreadableError as error:
        raise ToolkitError(f"Cannot read {file}: {error}") from error
    except OSError as error:
        raise ToolkitError(
            f"Cannot read {file}: {error.strerror or error}. Check the path."
        ) from error


def _with_source(file: Path, table: _Table) -> pd.DataFrame:
    table.frame.attrs["source"] = {
        "path": str(file),
        "sheet": table.sheet,
        "header_row": table.header_row,
        "notes": table.notes,
    }
    return table.frame


def _table(grid: Grid, layout: Layout, convert: Convert = list) -> _Table:
    frame = build_frame(grid, layout, convert)
    return _Table(frame, grid.notes, layout.header[-1].number if layout.header else 0)


def _read_csv(file: Path, header_row: int | None, encoding: str | None) -> _Table:
    notes: list[str] = []
    rows, separator = delimited.split_rows(delimited.read_text(file, encoding, notes), None)
    grid = Grid(rows, inference.is_text, notes=notes)
    return _table(
        grid, find_layout(grid, header_row), partial(inference.typed, separator=separator)
    )


def _read_workbook(book: Workbook, sheet: str | int | None, header_row: int | None) -> _Table:
    names = (
        book.visible if sheet is None else [find_name("sheet", sheet, book.visible + book.hidden)]
    )
    for name in names:
        grid = book.grid(name)
        layout = find_layout(grid, header_row)
        if layout.body:
            return _table(grid, layout)._replace(sheet=name)
    raise UnreadableError(f"no data rows in {listed(names)}.")
