"""A sheet as rows of cells, from which the rules in `layout.py` remove all that is not data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolkit.messages import Message, Option
from toolkit.tables.columns import listed
from toolkit.tables.inference import is_text
from toolkit.tables.values import plain_value

SAMPLE = 100  # how many rows from the top a rule looks at


class Row(NamedTuple):
    """A row's number in the sheet, counted from 1, and its cells."""

    number: int
    cells: list[Any]


class Merge(NamedTuple):
    """A range of merged cells, ends included. Rows count from 1, and columns from 0."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Grid:
    """A sheet's non-empty rows, from which titles, headers, totals and notes are then removed.

    Attributes:
        rows: The rows, all of the same length, with None in empty cells.
        is_text: A function that says whether a cell holds words, and not a number or date. CSV
            files need a special one, since all their cells are strings.
        merges: The ranges of merged cells.
        hidden: The numbers of the hidden rows.
        notes: Sentences for the user on what was left out or inferred.
        header: The rows that make up the header.
        header_row: The number of the header's main row, or 0 if there is none.
        name_rows: The numbers of the header rows in which to write the name of a new column, if
            columns are later added to a copy of the file.
        headings: Each column's heading, by its position.
        questions: Each column's full survey question, by its position.
    """

    rows: list[Row]
    is_text: Callable[[Any], bool] = lambda cell: isinstance(cell, str)
    merges: list[Merge] = field(default_factory=list)
    hidden: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    header: list[Row] = field(default_factory=list)
    header_row: int = 0
    name_rows: list[int] = field(default_factory=list)
    headings: dict[int, str] = field(default_factory=dict)
    questions: dict[int, str] = field(default_factory=dict)

    def all_text(self, row: Row) -> bool:
        return all(map(self.is_text, filled(row).values()))

    def extend_header(self, count: int, role: str) -> None:
        """Move the first `count` data rows into the header, and add a note for the user.

        The note reads "Read as <role>, and not as data".
        """
        self.header += self.rows[:count]
        self.leave_out(self.rows[:count], f"Read as {role}, and not as data")

    def leave_out(self, rows: list[Row], why: str) -> None:
        """Remove these rows from the data, and note why."""
        if numbers := {row.number for row in rows}:
            self.rows = [row for row in self.rows if row.number not in numbers]
            advice = Message("Use ", Option("all_rows", True), " to keep every row.")
            self.notes.append(Message(f"{why}: {described(rows)}. ", advice))


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def filled(row: Row) -> dict[int, Any]:
    """A row's non-empty cells, by their position."""
    return {place: cell for place, cell in enumerate(row.cells) if is_filled(cell)}


def filled_rows(numbered: Iterable[tuple[int, list[Any]]]) -> list[Row]:
    return [Row(number, cells) for number, cells in numbered if any(map(is_filled, cells))]


def cell_texts(row: Row) -> dict[int, str]:
    """A row's non-empty cells as text, by their position."""
    return {place: str(plain_value(cell)).strip() for place, cell in filled(row).items()}


def described(rows: list[Row]) -> str:
    """Describe rows for a message to the user, as in "row 12 ('Source: survey')".

    It lists the rows' numbers, and quotes the start of the first row's text.
    """
    numbers = listed([row.number for row in rows])
    return f"row{'s' * (len(rows) > 1)} {numbers} ({' '.join(cell_texts(rows[0]).values())[:60]!r})"


def top_of_column(rows: list[Row], place: int) -> list[Any]:
    """Return the non-empty cells of the column at position `place`, from the first rows only."""
    return [row.cells[place] for row in rows[:SAMPLE] if is_filled(row.cells[place])]


def holds_values(rows: list[Row], place: int) -> bool:
    """Whether the column at position `place` holds nearly nothing but numbers or dates."""
    cells = top_of_column(rows, place)
    return sum(isinstance(cell, str) and is_text(cell) for cell in cells) < len(cells) / 5
