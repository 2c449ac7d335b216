"""Finding the rows of a table that are totals or subtotals of other rows."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolkit.tables.grid import (
    SAMPLE,
    Grid,
    Row,
    filled,
)
from toolkit.tables.inference import amount

_SMALL_SUM = 10  # ratings can add up to a sum this small by chance
_TOTAL = re.compile(
    r"(sub|sous|grand|eind)?tota(ls?|le|al|ux)|(gesamt|zwischen|teil|total)?(summ?[ea]?|ergebnis)"
    r"|gesamt|итого?|всего|razem|celkem|toplam|[合小总総集總][計计]"
)
_FILLERS = {"grand", "sub", "sous", "for", "général", "general", "общий", "по", "records", "rows"}
_FILLERS |= {"geral", "complessivo", "genel", "końcowa"}  # of Excel's "Grand Total"


Words = tuple[str, ...]


def drop_totals(grid: Grid) -> None:
    """Remove total and subtotal rows from the grid, and the heading rows of the groups they sum.

    A row counts as a total only if its number equals the sum of rows above it. The word "Total" in
    a cell is not enough, because that is also the name of a brand.
    """
    rows, labels = grid.rows, _labels(grid.rows)
    amounts = cache(lambda place: np.array([amount(row.cells[place]) for row in rows]))
    is_shown = np.array([row.number not in grid.hidden for row in rows])
    is_data, starts, headings = np.ones(len(rows), dtype=bool), [0], list[int]()
    worded = {at for words in labels if any(map(_TOTAL.fullmatch, words)) for at in labels[words]}
    is_sure = False
    for at in sorted({*worded, len(rows) - 1} - {0}):
        same_name, fewest, floor = _evidence_needed(rows, at, labels, after_total=len(starts) > 1)
        runs = (
            (amounts(place)[start:at][is_data[start:at] & counted], value)
            for place, value in enumerate(map(amount, rows[at].cells))
            if fewest and abs(value) > floor
            for start in [*starts[:-20:-1], *same_name[:1], 0]
            for counted in (True, is_shown[start:at])  # under a filter, Excel sums what is shown
        )
        is_count = (
            at in worded and _group_name(rows[at]) == (str(at),) and len(filled(rows[at])) == 1
        )
        sums = [abs(value) for run, value in runs if _adds_up(run[~np.isnan(run)], value, fewest)]
        if is_count or sums:
            is_data[at], is_sure = False, is_sure or is_count or max(sums) > _SMALL_SUM
            starts.append(at + 1)
            headings += same_name[-1:]
    if not is_sure and (is_data[-1] or 2 * len(starts[1:]) <= len(worded)):
        return  # small sums need a total in the last row, and most rows labelled so to add up
    opening = [at for at in starts[:-1] if len(filled(rows[at])) == 1]
    for at in headings + (opening if opening[1:] else []):
        is_data[at] &= len(filled(rows[at])) > 1
    grid.leave_out([rows[at] for at in np.flatnonzero(~is_data)], "Left out as totals or headings")


def _adds_up(run: NDArray[np.float64], value: float, fewest: int) -> bool:
    """Whether the array `run` has at least `fewest` numbers and sums to `value`, within a cent."""
    return len(run) >= fewest and bool(abs(run.sum() - value) < 0.015)  # a cent lost in rounding


def _words(text: str) -> Words:
    """The words of a label, without those that only accompany "total", such as "grand"."""
    return tuple(word for word in re.findall(r"\w+", text.casefold()) if word not in _FILLERS)


def _row_words(row: Row) -> Words:
    """The words in all of a row's text cells."""
    return _words(" ".join(c for c in row.cells if type(c) is str and re.search(r"[^\W\d]", c)))


def _group_name(row: Row) -> Words:
    """The group that a total row names, such as "east" for "East Total"."""
    return tuple(word for word in _row_words(row) if not _TOTAL.fullmatch(word))


def _labels(rows: list[Row]) -> dict[Words, list[int]]:
    """Index the rows by their labels, to help match a subtotal such as "East Total" to its group.

    A label is a short text in one of the first three columns. The result maps each label's words to
    the positions of the rows that have it. It is empty if no label has a word for "total".
    """
    left = min(min(filled(row)) for row in rows[:SAMPLE])
    cells = {cell for row in rows for cell in row.cells[left : left + 3] if type(cell) is str}
    texts = [text for text in cells if len(text) <= 60 and not text.isdigit()]
    if not any(map(_TOTAL.fullmatch, {*_words(" ".join(texts)), *_row_words(rows[-1])})):
        return {}
    words = {text: _words(text) for text in texts}
    labels: dict[Words, list[int]] = {}
    for at, row in enumerate(rows):
        for cell in row.cells[left : left + 3]:
            if type(cell) is str and words.get(cell):
                labels.setdefault(words[cell], []).append(at)
    return labels


class _Evidence(NamedTuple):
    """The conditions that a row must meet to be taken for a total and dropped.

    Attributes:
        same_name: The positions of the earlier rows that belong to the group that this row names.
            For "East Total", they are the rows labelled "East".
        fewest_rows: The row's number must be the sum of at least this many rows. 0 means that the
            row is never taken for a total.
        above: That sum must be larger than this number, since small numbers add up by chance.
    """

    same_name: list[int]
    fewest_rows: int
    above: int


def _evidence_needed(
    rows: list[Row], at: int, labels: dict[Words, list[int]], after_total: bool
) -> _Evidence:
    """Return the conditions that the row at position `at` must meet to be dropped as a total.

    Numbers can add up by chance. So the less clearly a row is labelled as a total, the more rows it
    must sum, and the larger the sum must be. `labels` gives the positions of the rows with each
    label, and `after_total` says whether the row follows another total.
    """
    name, is_last = _group_name(rows[at]), at == len(rows) - 1
    is_sparse = any(len(filled(rows[at])) < len(filled(row)) for row in rows[max(0, at - 3) : at])
    if name == _row_words(rows[at]):
        return _Evidence([], 3 if is_last and is_sparse and not name else 0, _SMALL_SUM)
    same_name = [other for other in labels.get(name, []) if other < at]
    has_heading = any(len(filled(rows[other])) == 1 for other in same_name[-1:])
    if not name or has_heading or (same_name and is_sparse) or at - 1 in same_name:
        return _Evidence(same_name, 1 if is_sparse or after_total or has_heading else 2, 0)
    return _Evidence([], 2 if is_sparse or is_last else 0, _SMALL_SUM)
