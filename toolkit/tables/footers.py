"""Finding the notes below a table, such as its source."""

import re
from itertools import pairwise
from statistics import median_low

from toolkit.tables.grid import (
    SAMPLE,
    Grid,
    Row,
    cell_texts,
    filled,
    holds_values,
    top_of_column,
)

_MOST_NOTES = 12
_NOTE = re.compile(
    r"(?i)(sources?|notes?|total[\w ]*|источник|примечани[ея]|итого|всего) ?:|.*©|copyright\b"
    r"|confidential\b|(report )?(exported|generated|printed|downloaded)( \w+)?(:| \d| by | from )"
    r"|(report|export|table|data) (made|created|prepared|produced|compiled) (by|with|using|on)\b"
)


def drop_footer(grid: Grid) -> None:
    """Remove footnotes, such as "Source: ...", from the end of the grid's rows.

    A row counts as a footnote if it is at the end and holds only a little text. It must also come
    after a blank row, or have its text in a column of numbers or dates.
    """
    rows = grid.rows
    width = max(len(filled(row)) for row in [*grid.header, *rows[:SAMPLE]])
    end = len(rows)
    while (
        width > 1
        and end > max(1, len(rows) - _MOST_NOTES)
        and _could_be_note(grid, rows[end - 1], width)
    ):
        end -= 1
    body, candidates = rows[max(0, end - SAMPLE) : end], rows[end:]
    is_dense = not any(_could_be_note(grid, row, width) for row in body)
    start = min(
        _notes_after_gap(body, candidates, is_dense),
        _notes_under_values(body, candidates, is_dense and width > 2),
    )
    grid.leave_out(candidates[start:], "Left out below the table, as notes")


def _could_be_note(grid: Grid, row: Row, width: int) -> bool:
    """Whether a row could be a note: a cell or two of text, or a "Label:" with its value."""
    first, *rest = filled(row).values()
    rest = [cell for cell in rest if not str(cell).startswith(" ")]  # a sentence, cut at a comma
    is_pair = len(rest) == 1 and str(first).endswith(":")
    return is_pair or (len(rest) < max(1, min(2, width // 3)) and grid.all_text(row))


def _notes_after_gap(body: list[Row], candidates: list[Row], is_dense: bool) -> int:
    """Find the first footnote among a table's last rows, judging by blank rows above it.

    `candidates` are the last rows, which might be notes, and `body` is the rows above them.
    `is_dense` says that no row of `body` is empty enough to be a note. Returns a position in
    `candidates`, or `len(candidates)` if no footnote is found.
    """
    usual = median_low([b.number - a.number for a, b in pairwise(body)] or [1])
    gaps = [b.number - a.number - usual for a, b in pairwise([body[-1], *candidates])]
    starts = [at for at, gap in enumerate(gaps) if gap > 0]
    for start, stop in pairwise([*starts, len(candidates)]):
        lines = [" ".join(cell_texts(row).values()) for row in candidates[start:stop]]
        is_far_block = is_dense and gaps[start] > 1 and candidates[start + 1 :]
        if (
            any(map(_NOTE.match, lines))
            or is_far_block
            or _is_out_of_place(candidates[start], body)
        ):
            return start
    return len(candidates)


def _is_out_of_place(row: Row, body: list[Row]) -> bool:
    """Whether `row` looks like a footnote to the table rows in `body`.

    It does if its only cell is a sentence, and stands in a first column that otherwise holds names
    of up to three words.
    """
    (place, text), *other_cells = cell_texts(row).items()
    if other_cells or len(body) < 3 or any(min(filled(above)) != place for above in body):
        return False
    longest = [
        max((len(str(cell).split()) for cell in top_of_column(body, at)), default=0)
        for at in range(len(row.cells))
    ]
    holds_names = longest[place] <= 3 and longest[place] < max(longest)
    return holds_names and len(text.split()) >= longest[place] + 3


def _notes_under_values(body: list[Row], candidates: list[Row], is_dense: bool) -> int:
    """Find the first footnote among a table's last rows, judging by text in numeric columns.

    A sentence under a column of numbers or dates is taken for a note. `candidates` are the last
    rows, which might be notes, and `body` is the rows above them. Returns a position in
    `candidates`, or `len(candidates)` if no footnote is found.
    """
    stray = [all(holds_values(body, place) for place in filled(row)) for row in candidates]
    start = len(candidates)
    while start and stray[start - 1]:
        start -= 1
    lines = [" ".join(cell_texts(row).values()) for row in candidates[start:]]
    if not any(line.split()[2:] or _NOTE.match(line) for line in lines):
        return len(candidates)  # "n/a" or "not sure" is an answer
    # Under a well-filled table, the lines directly above them in the first column are notes too.
    left = min(place for row in body for place in filled(row))
    joined = (
        at for at in range(start) if candidates[start].number - candidates[at].number == start - at
    )
    return next((at for at in joined if is_dense and left in filled(candidates[at])), start)
