"""A grid's table as a DataFrame, with a note of all that was left out or renamed."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from types import NoneType
from typing import Any

import pandas as pd
from openpyxl.utils import get_column_letter
from python_calamine import CellError

from toolkit.tables.columns import unique_names
from toolkit.tables.layout import Grid, Layout, Row, filled, header_texts, is_filled
from toolkit.tables.values import column_of, plain_value, whole

Convert = Callable[[Sequence[Any]], Sequence[Any]]


def build_frame(grid: Grid, layout: Layout, convert: Convert = list) -> pd.DataFrame:
    """The table in `layout`. What a user should know about it is added to `grid.notes`."""
    grid.notes += _layout_notes(layout)
    _fill_merged(grid, layout.body)
    columns = list(zip(*(row.cells for row in layout.body), strict=True))
    headings = header_texts(grid, layout.header) or [""] * len(columns)
    columns = columns or [()] * len(headings)
    places = [at for at, text in enumerate(headings) if text or any(map(is_filled, columns[at]))]
    names = _names({at: headings[at] for at in places}, grid.notes if layout.header else [])
    return frame_of(
        {name: convert(columns[at]) for name, at in zip(names, places, strict=True)},
        [row.number for row in layout.body],
    )


def _fill_merged(grid: Grid, body: list[Row]) -> None:
    """Give a cell that is merged down over several rows to each of them, as a reader sees it."""
    tall = [merge for merge in grid.merges if merge.bottom > merge.top]
    numbers = [row.number for row in body] if tall else []
    changed = []
    for merge in tall:
        rows = body[bisect_left(numbers, merge.top) : bisect_right(numbers, merge.bottom)]
        if rows[1:] and rows[0].number == merge.top and merge.left in filled(rows[0]):
            changed.append(f"{get_column_letter(merge.left + 1)}{merge.top}")
            for row in rows[1:]:
                if not is_filled(row.cells[merge.left]):
                    row.cells[merge.left] = rows[0].cells[merge.left]
    if changed:
        grid.notes.append(f"Merged cells were repeated in each of their rows: {listed(changed)}.")


def frame_of(columns: Mapping[str, Sequence[Any]], row_numbers: Sequence[int]) -> pd.DataFrame:
    frame = pd.DataFrame({name: _series(cells) for name, cells in columns.items()})
    return frame.set_axis(pd.Index(list(row_numbers), dtype="int64", name="row_number"))


def _series(cells: Sequence[Any]) -> pd.Series:
    """A column in the narrowest dtype that changes none of its values."""
    kinds = set(map(type, cells))
    if kinds & {float, CellError}:
        cells = [
            whole(cell) if type(cell) is float else cell.value if type(cell) is CellError else cell
            for cell in cells
        ]
    elif kinds <= {date, datetime, NoneType}:
        return pd.Series(cells, dtype="str" if kinds <= {NoneType} else "datetime64[us]")
    return column_of(cells)


def _names(headings: dict[int, str], notes: list[str]) -> list[str]:
    named = {at: text for at, text in headings.items() if text}
    wanted = named | {at: f"column_{at + 1}" for at in headings if at not in named}
    names = dict(zip(wanted, unique_names(list(wanted.values())), strict=True))
    if changed := [names[at] for at, text in headings.items() if names[at] != text]:
        notes.append(f"Blank or repeated headers were named {listed(changed)}.")
    return [names[at] for at in headings]


def _layout_notes(layout: Layout) -> list[str]:
    above, header, body, below = layout
    notes = []
    if above:
        notes.append(f"Left out above the header: {_quoted(above)}. Pass header_row= to change it.")
    if len(header) == 2:
        notes.append(f"Rows {header[0].number} and {header[1].number} were joined as the header.")
    if body and not header:
        notes.append(
            f"Row {body[0].number} is read as data, and the columns are named by position. "
            f"If it is the header, pass header_row={body[0].number}."
        )
    if below:
        notes.append(
            f"Left out below the table, as notes or totals: {_quoted(below)}. "
            f"Pass header_row={header[-1].number if header else 0} to keep every row."
        )
    return notes


def _quoted(rows: list[Row]) -> str:
    first, last = rows[0].number, rows[-1].number
    text = " ".join(str(plain_value(cell)) for cell in filled(rows[0]).values())
    return f"{f'row {first}' if first == last else f'rows {first}-{last}'} ({text[:60]!r})"


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
