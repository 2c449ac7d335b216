"""Where the table is on a sheet: its header, and the titles and notes around it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from toolkit.tables.limits import UnreadableError
from toolkit.tables.values import plain_value

_SAMPLE_ROWS = 100
_MAX_NOTE_ROWS = 12
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|(общий )?итого?:?|всего:?")
_NOTE = re.compile(
    r"(?i)(sources?|notes?|total[\w ]*|источник|примечани[ея]|итого|всего) ?:|©"
    r"|(report )?(exported|generated|printed|downloaded)( (on|at|by|from)\b|:| \d)"
)


class Row(NamedTuple):
    number: int
    cells: list[Any]


class Merge(NamedTuple):
    """A merged area: row numbers from 1, column positions from 0, ends included."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Grid:
    """A sheet's rows that are not blank, all of one length, with None in empty cells."""

    rows: list[Row]
    is_text: Callable[[Any], bool] = lambda cell: isinstance(cell, str)
    merges: list[Merge] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def all_text(self, row: Row) -> bool:
        return all(map(self.is_text, filled(row).values()))


class Layout(NamedTuple):
    above: list[Row]
    header: list[Row]
    body: list[Row]
    below: list[Row]


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def filled(row: Row) -> dict[int, Any]:
    return {place: cell for place, cell in enumerate(row.cells) if is_filled(cell)}


def filled_rows(numbered: Iterable[tuple[int, list[Any]]]) -> list[Row]:
    return [Row(number, cells) for number, cells in numbered if any(map(is_filled, cells))]


def find_layout(grid: Grid, header_row: int | None) -> Layout:
    """Split a grid into its parts. A given `header_row` turns all guessing off."""
    rows = grid.rows
    if header_row is not None or not rows:
        return given_layout(rows, header_row or 0)
    start, end = _header_span(grid, _header_position(grid))
    stop = end + _body_length(grid, rows[end:])
    return Layout(rows[:start], rows[start:end], rows[end:stop], rows[stop:])


def given_layout(rows: list[Row], header_row: int) -> Layout:
    if header_row == 0 or not rows:
        return Layout([], [], rows, [])
    for position, row in enumerate(rows):
        if row.number == header_row:
            return Layout(rows[:position], [row], rows[position + 1 :], [])
    raise UnreadableError(
        f"header_row is {header_row}, but that row is empty. Rows count from 1, as in Excel; "
        f"the filled ones run from {rows[0].number} to {rows[-1].number}."
    )


def header_texts(grid: Grid, header: list[Row]) -> list[str]:
    """Each column's heading; those of a two-row header are joined, as in "Balance Opening"."""
    levels = [list(row.cells) for row in header]
    if len(header) == 2:
        for merge in _merges_from(grid, header[0]):
            for place in filled(header[1]):
                if merge.left < place <= merge.right:
                    levels[0][place] = levels[0][merge.left]
        for merge in _merges_from(grid, header[0]):
            if merge.left < merge.right and merge.bottom == merge.top:
                _drop_bare_band(levels, merge)
    return [
        " ".join(str(plain_value(cell)).strip() for cell in cells if is_filled(cell))
        for cells in zip(*levels, strict=True)
    ]


def _drop_bare_band(levels: list[list[Any]], merge: Merge) -> None:
    top, bottom = levels
    if not is_filled(bottom[merge.left]) and any(bottom[merge.left : merge.right + 1]):
        top[merge.left] = None


def _header_position(grid: Grid) -> int:
    """The first row that spans half the table, unless a neighbour has the better claim."""
    rows = grid.rows[:_SAMPLE_ROWS]
    sizes = [len(filled(row)) for row in rows]
    width = max(sizes)
    first = next(at for at, size in enumerate(sizes) if size >= max(width / 2, min(width, 2)))
    if first and not grid.all_text(rows[first]) and _has_unnamed_columns(grid, first - 1):
        return first - 1
    for at in range(first + 1, len(rows)):
        if not grid.all_text(rows[at]) and sizes[at] > max(width / 2, 2):
            break
        if sizes[at] > max(sizes[first:at]) and grid.all_text(rows[at]):
            ragged = min(sizes[first:at]) <= width / 2
            apart = sizes[first] == 2 and rows[at].number > rows[at - 1].number + 1
            if apart or (ragged and _heads_values(grid, at)):
                return at
    return first


def _has_unnamed_columns(grid: Grid, position: int) -> bool:
    """Whether a sparse row is a header with gaps, and no title."""
    row, below = grid.rows[position : position + 2]
    beside_corner = max(filled(row)) > min(filled(below))
    return beside_corner and grid.all_text(row) and below.number == row.number + 1


def _heads_values(grid: Grid, position: int) -> bool:
    """Whether a row has text on top of a column of numbers or dates."""
    below = grid.rows[position + 1 : position + _SAMPLE_ROWS]
    return bool(below) and any(
        is_filled(below[0].cells[place]) and not grid.is_text(below[0].cells[place])
        for place in filled(grid.rows[position])
    )


def _header_span(grid: Grid, position: int) -> tuple[int, int]:
    for start in (position - 1, position):
        if 0 <= start < len(grid.rows) - 2 and _is_two_row_header(grid, start):
            return start, start + 2
    return position, position + (not _is_record(grid, position))


def _merges_from(grid: Grid, row: Row) -> list[Merge]:
    places = filled(row)
    return [merge for merge in grid.merges if merge.top == row.number and merge.left in places]


def _is_two_row_header(grid: Grid, position: int) -> bool:
    top, bottom = grid.rows[position : position + 2]
    under = filled(bottom)
    splits_band = any(
        sum(merge.left <= place <= merge.right for place in under) > 1
        for merge in _merges_from(grid, top)
    )
    needs_top = len(filled(top)) > 1 and bool(filled(top).keys() - under.keys())
    return splits_band and needs_top and grid.all_text(bottom) and bottom.number == top.number + 1


def _is_record(grid: Grid, position: int) -> bool:
    """Whether the top row is data like the next. Years and 1, 2, 3 can be headings."""
    row, *below = grid.rows[position : position + 2]
    values = {at: cell for at, cell in filled(row).items() if not grid.is_text(cell)}
    if not values or not below:
        return False
    texts = [str(plain_value(cell)).strip() for cell in values.values()]
    if all(map(str.isdecimal, texts)):
        numbers = list(map(int, texts))
        counting = len(numbers) > 2 and all(b == a + 1 for a, b in pairwise(numbers))
        if counting or all(1900 <= number <= 2100 for number in numbers):
            return False
    under = filled(below[0])
    return all(
        _kind(grid, cell) == _kind(grid, under[at])
        for at, cell in filled(row).items()
        if at in under
    )


def _kind(grid: Grid, cell: object) -> str:
    if grid.is_text(cell):
        return "text"
    return "date" if re.search(r"\w[-./ ]\w+[-./, ]+\d", str(cell)) else "number"


def _body_length(grid: Grid, rows: list[Row]) -> int:
    """How many rows are data. One is left out only on evidence that it is a note or a total."""
    width = max((len(filled(row)) for row in rows[:_SAMPLE_ROWS]), default=0)
    if width < 2:
        return len(rows)
    end = len(rows)
    while end > max(1, len(rows) - _MAX_NOTE_ROWS) and _is_remark(grid, rows[end - 1], width):
        end -= 1
    stop = end + _notes_start(grid, rows[max(0, end - _SAMPLE_ROWS) : end], rows[end:], width)
    return stop - (stop > 2 and _is_total(grid, rows[stop - 1], rows[stop - 2]))


def _is_remark(grid: Grid, row: Row, width: int) -> bool:
    return len(filled(row)) <= max(1, min(2, width // 3)) and grid.all_text(row)


def _notes_start(grid: Grid, body: list[Row], remarks: list[Row], width: int) -> int:
    """Where, among the sparse rows of text that end a sheet, the notes begin."""
    used = {at for row in body for at in filled(row)}
    worded = {at for row in body for at, cell in filled(row).items() if grid.is_text(cell)}
    is_note = [
        filled(row).keys() <= used - worded or bool(_NOTE.match(_first(row).strip()))
        for row in remarks
    ]
    if not any(is_note):
        return len(remarks)
    start = len(remarks)
    while start and is_note[start - 1]:
        start -= 1
    if width < 3 or any(_is_remark(grid, row, width) for row in body):
        return start
    # Under a well-filled table, the notes run from the first remark at the left edge.
    edge = next(at for at, row in enumerate(remarks) if is_note[at] or min(used) in filled(row))
    gaps = [at for at in range(1, is_note.index(True) + 1) if _apart(remarks[at - 1], remarks[at])]
    return max([edge, *gaps])


def _apart(upper: Row, lower: Row) -> bool:
    return lower.number > upper.number + 1


def _first(row: Row) -> Any:
    return next(filter(is_filled, row.cells))


def _is_total(grid: Grid, row: Row, previous: Row) -> bool:
    label, *rest = filled(row).values()
    wordless = not any(grid.is_text(cell) and re.search(r"[^\W\d]", cell) for cell in rest)
    labelled = _TOTAL.fullmatch(str(label).strip()) and label != _first(previous)
    return bool(labelled and rest and wordless)
