"""Reading a user's file, whatever its format, into a DataFrame."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from toolkit.errors import ToolkitError, check_number, warn
from toolkit.files import StrPath
from toolkit.tables import delimited, inference, limits, records
from toolkit.tables.archives import Extent
from toolkit.tables.formats import Format, format_of
from toolkit.tables.frames import Convert, build_frame, listed
from toolkit.tables.layout import Grid, Layout, filled, find_layout, given_layout
from toolkit.tables.limits import UnreadableError
from toolkit.tables.workbooks import Workbook, open_workbook

_COVER_ROWS = 10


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
    check_number("header_row", header_row, least=0, whole=True)
    with _reading(path) as (file, kind):
        if kind == "workbook":
            with open_workbook(file) as book:
                table = _read_workbook(book, sheet, header_row)
        elif kind == "delimited":
            table = _read_csv(file, header_row, encoding)
        elif kind == "jsonl":
            table = _read_json_lines(file, encoding)
        else:
            table = _Table(records.read_parquet(file), [])
        if table.frame.empty:
            raise UnreadableError(" ".join(["it has no data rows.", *table.notes]))
    for note in table.notes:
        warn(f"{file.name}: {note}")
    return _with_source(file, table)


def list_sheets(path: StrPath) -> list[str]:
    """A workbook's sheets, the visible ones first. Other formats have none."""
    with _reading(path) as (file, kind):
        if kind != "workbook":
            return []
        with open_workbook(file) as book:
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
    with _reading(path) as (file, _):
        split, notes = _split(file, separator, encoding)
        grid = Grid(split.rows[: max(0, len(split.rows) - skip_footer)], notes=notes)
        if header_row is None:
            header_row = split.rows[0].number if split.rows else 0
        layout = given_layout(grid.rows, header_row)
        delimited.check_widths(split, layout)
        return _with_source(file, _table(grid, layout))


@contextmanager
def _reading(path: StrPath) -> Iterator[tuple[Path, Format]]:
    file = Path(path).expanduser().resolve()
    try:
        limits.check_file_size(file.stat().st_size)
        yield file, format_of(file)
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


def _split(
    file: Path, separator: str | None, encoding: str | None
) -> tuple[delimited.Split, list[str]]:
    delimited.check_cell_count(file)
    notes: list[str] = []
    with delimited.open_text(file, encoding, notes) as text:
        return delimited.split_rows(text, separator), notes


def _read_csv(file: Path, header_row: int | None, encoding: str | None) -> _Table:
    split, notes = _split(file, None, encoding)
    grid = Grid(split.rows, inference.is_text, notes=notes)
    layout = find_layout(grid, header_row)
    delimited.check_widths(split, layout)
    return _table(grid, layout, partial(inference.typed, separator=split.separator))


def _read_json_lines(file: Path, encoding: str | None) -> _Table:
    limits.check_cell_count(sum(chunk.count(b'":') for chunk in limits.chunks(file)))
    notes: list[str] = []
    with delimited.open_text(file, encoding, notes) as text:
        return _Table(records.read_json_lines(text), notes)


def _read_workbook(book: Workbook, sheet: str | int | None, header_row: int | None) -> _Table:
    names = book.visible if sheet is None else [book.find(sheet)]
    sizes = {name: book.glance(name) for name in names} if len(names) > 1 else {}
    tried, notes, met_header = [], [], False
    for name in sorted(names, key=lambda name: _is_cover(name, sizes)):
        if met_header and _is_short_list(sizes[name]):
            continue  # an empty export is not made good by its "about" sheet
        grid = book.grid(name)
        layout = find_layout(grid, header_row)
        if layout.body:
            grid.notes += _other_sheets(name, sizes)
            return _table(grid, layout)._replace(sheet=name)
        tried.append(name)
        notes += grid.notes
        met_header |= any(len(filled(row)) > 1 for row in layout.header)
    if sheet is None and (others := [name for name in book.names if name not in tried]):
        notes.append(f"Hidden sheets and notes are read only with sheet=: {listed(others)}.")
    raise UnreadableError(" ".join([f"there are no data rows in {listed(tried)}.", *notes]))


def _is_short_list(size: Extent) -> bool:
    return size.columns <= 1 and size.rows <= _COVER_ROWS


def _is_cover(name: str, sizes: dict[str, Extent]) -> bool:
    """Whether a sheet is a few lines of text, in a workbook that also has a real table."""
    return any(
        _is_short_list(sizes[name]) and other.columns > 1 and other.rows >= sizes[name].rows
        for other in sizes.values()
    )


def _other_sheets(chosen: str, sizes: dict[str, Extent]) -> list[str]:
    """Name the sheets that were passed over, and later ones that hold more than a remark."""
    order = list(sizes)
    others = [
        name
        for name, (rows, columns) in sizes.items()
        if name != chosen and rows * columns > (0 if order.index(name) < order.index(chosen) else 3)
    ]
    if not others:
        return []
    return [f"Read sheet {chosen!r}, and not {listed(others)}. Pass sheet= to choose."]
