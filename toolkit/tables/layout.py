"""Finding the table in a sheet: its header, and the titles, notes and totals around it.

`RULES` lists the clean-up functions in the order that they are applied. Dropping a real row is the
worst mistake, so each one removes a row only on clear signs, and leaves the user a note on what it
did.
"""

import re
from bisect import bisect_left, bisect_right

from openpyxl.utils import get_column_letter

from toolkit.tables import footers, headers, totals
from toolkit.tables.columns import listed
from toolkit.tables.grid import Grid, cell_texts, filled, is_filled

# Only the first of these that fits applies.
_HEADER_RULES = (headers.take_question_rows, headers.take_second_row, headers.take_units)
RULES = (*_HEADER_RULES, headers.drop_repeated_headers, footers.drop_footer, totals.drop_totals)


def find_table(grid: Grid, header_row: int | None, all_rows: bool) -> None:
    """Reduce a grid to its table: find the header, drop notes and totals, and fill merged cells."""
    if not all_rows:
        _drop_code_fence(grid)
    if grid.rows and header_row != 0:
        headers.take_header(grid, header_row)
    for rule in () if all_rows else RULES:
        if grid.rows and (len(grid.header) == 1 or rule not in _HEADER_RULES):
            rule(grid)
    _fill_merged(grid)


def _drop_code_fence(grid: Grid) -> None:
    """Remove the lines of backticks that surround a table which was copied from a chat."""
    ends = [grid.rows[0], grid.rows[-1]] if len(grid.rows) > 2 else []
    if all(re.fullmatch(r"```\w*", " ".join(cell_texts(row).values())) for row in ends):
        grid.leave_out(ends, "Left out as a code fence")


def _fill_merged(grid: Grid) -> None:
    """Copy the value of a cell that is merged over several rows into each of those rows."""
    tall = [merge for merge in grid.merges if merge.bottom > merge.top]
    numbers, changed = [row.number for row in grid.rows] if tall else [], []
    for merge in tall:
        rows = grid.rows[bisect_left(numbers, merge.top) : bisect_right(numbers, merge.bottom)]
        if rows[1:] and rows[0].number == merge.top and merge.left in filled(rows[0]):
            changed.append(f"{get_column_letter(merge.left + 1)}{merge.top}")
            for row in rows[1:]:
                if not is_filled(row.cells[merge.left]):
                    row.cells[merge.left] = rows[0].cells[merge.left]
    if changed:
        grid.notes.append(f"Merged cells were repeated in each of their rows: {listed(changed)}.")
