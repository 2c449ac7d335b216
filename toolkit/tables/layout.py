"""Finding the table in a sheet: its header, and the titles, notes and totals around it.

`RULES`, at the end, lists the rules in the order that they apply. Dropping a real row is the worst
mistake, so each rule needs evidence, and leaves a note on what it did.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
from babel.numbers import is_currency
from numpy.typing import NDArray
from openpyxl.utils import get_column_letter

from toolkit.messages import Message, Option, bare
from toolkit.tables.columns import listed
from toolkit.tables.inference import amount, is_text
from toolkit.tables.limits import UnreadableError
from toolkit.tables.values import plain_value

_SAMPLE, _MOST_NOTES = 100, 12
_SMALL_SUM = 10  # ratings can add up to a sum this small by chance
_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
_QUALTRICS = re.compile(r"Q\d[\w.#]*|ResponseId|RecordedDate|IPAddress|UserLanguage")
_QUALTRICS_OWN = re.compile(r"(Start|End|Recorded)Date|ResponseId|Progress|Duration .*|V\d+")
_NO_ANSWER = re.compile(r"(?i)n/?a|none|null|unknown|tb[acd]|\W+")
_RESPONSE_WORD = re.compile(
    r"(?i)^(open-ended |offene |open |открытый )?(response|réponse|respuesta|resposta|risposta"
    r"|antwoord|antwort|ответ|svar)( ouverte| abierta| aberta| aperta)?$"
)
_UNIT = re.compile(
    r"(?i)[(\[].{1,15}[)\]]|[%$€£¥₽]|°[cf]|[kmcµ]?[gmls][²³23]?(/\w+)?|[km]?wh?|t|h|min|hours|days"
    r"|years|pcs|units?|lbs?|oz|ft|mph|кг|шт\.?|руб\.?|[ymd]{2,4}([-./][ymd]{2,4}){2}"
)
_UNIT_LABEL = re.compile(r"(?i)units?:?$|-$")
_NOTE = re.compile(
    r"(?i)(sources?|notes?|total[\w ]*|источник|примечани[ея]|итого|всего) ?:|.*©|copyright\b"
    r"|confidential\b|(report )?(exported|generated|printed|downloaded)( \w+)?(:| \d| by | from )"
    r"|(report|export|table|data) (made|created|prepared|produced|compiled) (by|with|using|on)\b"
)
_TOTAL = re.compile(
    r"(sub|sous|grand|eind)?tota(ls?|le|al|ux)|(gesamt|zwischen|teil|total)?(summ?[ea]?|ergebnis)"
    r"|gesamt|итого?|всего|razem|celkem|toplam|[合小总総集總][計计]"
)
_FILLERS = {"grand", "sub", "sous", "for", "général", "general", "общий", "по", "records", "rows"}
_FILLERS |= {"geral", "complessivo", "genel", "końcowa"}  # of Excel's "Grand Total"


Words = tuple[str, ...]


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
    """A sheet's non-empty rows. The rules remove rows from it until only the data is left.

    Attributes:
        rows: The rows, all of the same length, with None in empty cells.
        is_text: Tells text from numbers and dates. A CSV needs its own, as all cells are strings.
        merges: The ranges of merged cells.
        hidden: The numbers of the hidden rows.
        notes: Sentences for the user on what was left out or inferred.
        header: The rows that make up the header.
        header_row: The number of the header's main row, or 0 if there is none.
        name_rows: The numbers of the rows in which an added column would get its name.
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
        """Move the first `count` rows into the header. `role` tells the user what they are."""
        self.header += self.rows[:count]
        self.leave_out(self.rows[:count], f"Read as {role}, and not as data")

    def leave_out(self, rows: list[Row], why: str) -> None:
        """Remove these rows from the data, and note why."""
        if numbers := {row.number for row in rows}:
            self.rows = [row for row in self.rows if row.number not in numbers]
            advice = Message("Use ", Option("all_rows", True), " to keep every row.")
            self.notes.append(Message(f"{why}: {_described(rows)}. ", advice))


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def filled(row: Row) -> dict[int, Any]:
    """A row's non-empty cells, by their position."""
    return {place: cell for place, cell in enumerate(row.cells) if is_filled(cell)}


def filled_rows(numbered: Iterable[tuple[int, list[Any]]]) -> list[Row]:
    return [Row(number, cells) for number, cells in numbered if any(map(is_filled, cells))]


def find_table(grid: Grid, header_row: int | None, all_rows: bool) -> None:
    """Take the header out of the grid, apply the rules, and fill in merged cells."""
    if grid.rows and header_row != 0:
        _take_header(grid, header_row)
    for rule in () if all_rows else RULES:
        if grid.rows and (len(grid.header) == 1 or rule not in _HEADER_RULES):
            rule(grid)
    _fill_merged(grid)


def _texts(row: Row) -> dict[int, str]:
    """A row's non-empty cells as text, by their position."""
    return {place: str(plain_value(cell)).strip() for place, cell in filled(row).items()}


def _described(rows: list[Row]) -> str:
    """These rows' numbers and the start of the first one's text, for a note."""
    numbers = listed([row.number for row in rows])
    return f"row{'s' * (len(rows) > 1)} {numbers} ({' '.join(_texts(rows[0]).values())[:60]!r})"


def _column(rows: list[Row], place: int) -> list[Any]:
    """The non-empty cells at the top of a column."""
    return [row.cells[place] for row in rows[:_SAMPLE] if is_filled(row.cells[place])]


def _holds_values(rows: list[Row], place: int) -> bool:
    """Whether nearly all of a column is numbers or dates."""
    cells = _column(rows, place)
    return sum(isinstance(cell, str) and is_text(cell) for cell in cells) < len(cells) / 5


def _take_header(grid: Grid, header_row: int | None) -> None:
    """Move the header out of the rows, and drop the titles above it."""
    rows = grid.rows
    if header_row is None:
        at = _header_position(grid)
        tops = (rows[up : up + _SAMPLE] for up in range(at))  # questions may leave many blanks
        at = next(
            (
                up
                for up, top in enumerate(tops)
                if _has_choices(top) or _spanning_headings(grid, top)
            ),
            at,
        )
        if at:
            advice = Message("Use ", Option("header_row"), " to change it.")
            grid.notes.append(
                Message(f"Left out above the header: {_described(rows[:at])}. ", advice)
            )
    else:
        at = bisect_left(rows, header_row, key=lambda row: row.number)
        if at == len(rows) or rows[at].number != header_row:
            raise UnreadableError(
                bare("header_row"),
                f" is {header_row}, but that row is empty. Rows count from 1, as in "
                f"Excel; the filled ones run from {rows[0].number} to {rows[-1].number}.",
            )
    grid.rows = rows[at:]
    if header_row is None and _is_data(grid, grid.rows[:2]):
        grid.notes.append(
            Message(
                f"Row {rows[at].number} is read as data, and the columns are named by position. "
                "If it is the header, use ",
                Option("header_row", rows[at].number),
                ".",
            )
        )
    else:
        grid.header, grid.headings = [grid.rows.pop(0)], _texts(rows[at])
        grid.header_row, grid.name_rows = rows[at].number, [rows[at].number]


def _header_position(grid: Grid) -> int:
    """Find the header: usually the first row that fills half of the table's width.

    The row above it wins if this one already holds data. A fuller row of text below wins if the
    rows before it look like titles.
    """
    rows = grid.rows[:_SAMPLE]
    sizes = [len(filled(row)) for row in rows]
    width = max(sizes)
    first = next(at for at, size in enumerate(sizes) if size >= max(width / 2, min(width, 2)))
    if first and not grid.all_text(rows[first]):
        above, row = rows[first - 1 : first + 1]
        has_gaps = max(filled(above)) > min(filled(row))  # a title would stand in the corner
        if has_gaps and grid.all_text(above) and row.number == above.number + 1:
            return first - 1
    for at in range(first + 1, len(rows)):
        if not grid.all_text(rows[at]) and sizes[at] > max(width / 2, 2):
            break
        if sizes[at] > max(sizes[first:at]) and grid.all_text(rows[at]):
            ragged = min(sizes[first:at]) <= width / 2
            apart = sizes[first] == 2 and rows[at].number > rows[at - 1].number + 1
            heads_values = any(_holds_values(rows[at + 1 : at + 2], p) for p in filled(rows[at]))
            if apart or (ragged and heads_values):
                return at
    return first


def _is_data(grid: Grid, rows: list[Row]) -> bool:
    """Whether the first row looks like data, as the second does. Years and 1, 2, 3 are headings."""
    top, under = filled(rows[0]), filled(rows[-1])
    values = [text for at, text in _texts(rows[0]).items() if not grid.is_text(top[at])]
    if not values or len(rows) < 2:
        return False
    if all(map(str.isdecimal, values)):
        numbers = list(map(int, values))
        counting = len(numbers) > 2 and all(b == a + 1 for a, b in pairwise(numbers))
        if counting or all(1900 <= number <= 2100 for number in numbers):
            return False
    return all(_kind(grid, top[at]) == _kind(grid, under[at]) for at in top.keys() & under)


def _kind(grid: Grid, cell: object) -> str:
    if grid.is_text(cell):
        return "text"
    return "date" if re.search(r"\w[-./ ]\w+[-./, ]+\d", str(cell)) else "number"


def _question_rows(grid: Grid) -> None:
    """Rule: take Qualtrics' rows of question texts and import ids into the header."""
    ids = [
        at
        for at, row in enumerate(grid.rows[:2])
        if any(map(_IMPORT_ID.match, _texts(row).values()))
    ]
    if ids or _is_question_row(grid):
        grid.questions = {} if ids == [0] else _texts(grid.rows[0])
        grid.name_rows += [grid.rows[0].number] if grid.questions else []
        grid.extend_header(max(ids, default=0) + 1, "a survey's questions")


def _is_question_row(grid: Grid) -> bool:
    """Whether the row under the header holds the questions of a Qualtrics export.

    In any language, that row has words in Qualtrics' own columns of dates, numbers and ids.
    """
    names, texts, below = grid.headings, _texts(grid.rows[0]), grid.rows[1:_SAMPLE]
    is_legacy = names.get(0) in ("V1", "ResponseID") and texts.get(0) == "ResponseID"
    is_current = (names.get(0), texts.get(0)) == ("StartDate", "Start Date")
    if is_legacy or is_current or not any(map(_QUALTRICS.fullmatch, names.values())):
        return is_legacy or is_current
    if len(texts) <= len(names) / 2 or not all(map(is_text, texts.values())):
        return False
    over_values = [
        names.get(at, "")
        for at, text in texts.items()
        if not (_NO_ANSWER.fullmatch(text) or text.startswith("R_"))
        and (not below or _holds_values(below, at) or str(below[0].cells[at]).startswith("R_"))
    ]
    asks = sum(text.endswith(("?", "？", "؟")) for text in texts.values()) > len(names) / 2
    return any(asks or _QUALTRICS_OWN.fullmatch(name) for name in over_values)


def _second_row(grid: Grid) -> None:
    """Rule: join a header of two rows, where one heading spans several below it.

    The upper heading is either a merged cell, or followed by blanks as SurveyMonkey writes it.
    """
    rows, upper = [*grid.header, *grid.rows[:_SAMPLE]], grid.headings
    lower = {at: _RESPONSE_WORD.sub("", text) for at, text in _texts(rows[1]).items()}
    if spanning := _spanning_headings(grid, rows):
        grid.header_row, grid.name_rows = rows[1].number, [rows[1].number]
        spans = [(merge.left, merge.right + 1) for merge in spanning]
    elif _has_choices(rows):
        spans = list(pairwise([*upper, len(rows[0].cells)]))
    else:
        return
    for left, right in spans:
        title = upper.pop(left)
        upper |= {
            at: title for at in range(left, right) if at in lower or (at == left and not spanning)
        }
    upper |= {at: f"{upper.get(at, '')} {text}".strip() for at, text in lower.items()}
    grid.extend_header(1, "the header's second row")


def _has_choices(rows: list[Row]) -> bool:
    """Whether the first two rows are SurveyMonkey's: questions, and their choices or "Response"."""
    if not rows[1:] or rows[1].number != rows[0].number + 1:
        return False
    asked, under, below = _texts(rows[0]), _texts(rows[1]), rows[2:]
    more = under.keys() - asked.keys()  # the second and later choices of a question
    both = [place for place in under if place in asked]
    generic = [
        p for p in both if _RESPONSE_WORD.fullmatch(under[p]) and under[p] not in _column(below, p)
    ]
    unexplained = [place for place in both if place not in generic and place + 1 not in more]
    lacks_id = min(asked) < min(under) and len(asked) > 1
    has_id = lacks_id and re.fullmatch(r"(?i)respondent.?id", asked[min(asked)])
    if generic and all(is_text(under[place]) for place in unexplained):
        is_open = any(under[place].lower() == "open-ended response" for place in generic)
        is_sure = (
            len(asked) > 1 and (generic[1:] or more or lacks_id) and len(generic) > len(unexplained)
        )
        return bool(is_open or has_id or is_sure)
    if not more or min(more) < min(asked) or (unexplained and not has_id):
        return False
    ticked = [p for p in under if set(map(str, _column(below, p))) == {under[p]}]
    rated = all(is_text(text) and _holds_values(below, place) for place, text in under.items())
    return bool(has_id or (len(ticked) > 1 and min(ticked) in both) or (lacks_id and rated))


def _spanning_headings(grid: Grid, rows: list[Row]) -> list[Merge]:
    """The first row's merged cells that span several headings in the second row."""
    if not rows[2:] or rows[1].number != rows[0].number + 1 or not grid.all_text(rows[1]):
        return []
    top, bottom = filled(rows[0]), filled(rows[1])
    is_title = len(top) == 1 or top.keys() <= bottom.keys()
    merges = (m for m in grid.merges if m.top == rows[0].number and m.left in top and not is_title)
    return [m for m in merges if sum(m.left <= at <= m.right for at in bottom) > 1]


def _units(grid: Grid) -> None:
    """Rule: take a row of units, such as "kg" above a column of numbers, into the header."""
    texts = {at: text for at, text in _texts(grid.rows[0]).items() if not _UNIT_LABEL.match(text)}
    known = sum(bool(_UNIT.fullmatch(text)) or is_currency(text) for text in texts.values())
    heads = (
        is_text(text) and _holds_values(grid.rows[1:_SAMPLE], at) for at, text in texts.items()
    )
    if known and known * 2 >= len(texts) and all(heads):
        grid.questions = {at: f"{grid.headings.get(at, '')}, {text}" for at, text in texts.items()}
        grid.extend_header(1, "units")


def _repeated_headers(grid: Grid) -> None:
    """Rule: drop copies of the header, which paged reports and pasted-together files have."""
    header = [row.cells for row in grid.header] if len(grid.headings) > 1 else [[]]
    starts = (at for at, row in enumerate(grid.rows) if row.cells == header[0])
    again = [row for at in starts for row in grid.rows[at : at + len(header)]]
    named = [row.cells for row in grid.header if row.number in grid.name_rows]
    grid.name_rows += [row.number for row in again if row.cells in named]
    grid.leave_out([row for row in again if row.cells in header], "Left out as the header again")


def _footer(grid: Grid) -> None:
    """Rule: drop the notes below the table.

    A note is a nearly empty row of text at the end. It must also follow a gap, or stand in a column
    of numbers or dates.
    """
    rows = grid.rows
    width = max(len(filled(row)) for row in [*grid.header, *rows[:_SAMPLE]])
    end = len(rows)
    while (
        width > 1
        and end > max(1, len(rows) - _MOST_NOTES)
        and _could_be_note(grid, rows[end - 1], width)
    ):
        end -= 1
    body, candidates = rows[max(0, end - _SAMPLE) : end], rows[end:]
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
    """The position in `candidates` where notes begin after a gap, or its length if none do."""
    usual = median_low([b.number - a.number for a, b in pairwise(body)] or [1])
    gaps = [b.number - a.number - usual for a, b in pairwise([body[-1], *candidates])]
    starts = [at for at, gap in enumerate(gaps) if gap > 0]
    for start, stop in pairwise([*starts, len(candidates)]):
        lines = [" ".join(_texts(row).values()) for row in candidates[start:stop]]
        is_far_block = is_dense and gaps[start] > 1 and candidates[start + 1 :]
        if (
            any(map(_NOTE.match, lines))
            or is_far_block
            or _is_out_of_place(candidates[start], body)
        ):
            return start
    return len(candidates)


def _is_out_of_place(row: Row, body: list[Row]) -> bool:
    """Whether a row is one sentence, under a first column of short names rather than comments."""
    (place, text), *other_cells = _texts(row).items()
    if other_cells or len(body) < 3 or any(min(filled(above)) != place for above in body):
        return False
    longest = [
        max((len(str(cell).split()) for cell in _column(body, at)), default=0)
        for at in range(len(row.cells))
    ]
    holds_names = longest[place] <= 3 and longest[place] < max(longest)
    return holds_names and len(text.split()) >= longest[place] + 3


def _notes_under_values(body: list[Row], candidates: list[Row], is_dense: bool) -> int:
    """The position in `candidates` where sentences begin in columns of numbers or dates."""
    stray = [all(_holds_values(body, place) for place in filled(row)) for row in candidates]
    start = len(candidates)
    while start and stray[start - 1]:
        start -= 1
    lines = [" ".join(_texts(row).values()) for row in candidates[start:]]
    if not any(line.split()[2:] or _NOTE.match(line) for line in lines):
        return len(candidates)  # "n/a" or "not sure" is an answer
    # Under a well-filled table, the lines directly above them in the first column are notes too.
    left = min(place for row in body for place in filled(row))
    joined = (
        at for at in range(start) if candidates[start].number - candidates[at].number == start - at
    )
    return next((at for at in joined if is_dense and left in filled(candidates[at])), start)


def _totals(grid: Grid) -> None:
    """Rule: drop totals and subtotals, and the headings of the groups that they sum up.

    A row counts as a total only if it equals the sum of rows above it. The word is not enough,
    because "Total" is also a brand.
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
    """Whether at least `fewest` numbers are given, and their sum is `value`."""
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
    """For each short text in the first three columns, the positions of the rows that have it.

    It is empty if no row has a word for "total".
    """
    left = min(min(filled(row)) for row in rows[:_SAMPLE])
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
    """What a row needs to count as a total.

    Attributes:
        same_name: The positions of the earlier rows that have the name in its label.
        fewest_rows: It must be the sum of at least this many rows. 0 means that it is no total.
        above: The sum must be larger than this.
    """

    same_name: list[int]
    fewest_rows: int
    above: int


def _evidence_needed(
    rows: list[Row], at: int, labels: dict[Words, list[int]], after_total: bool
) -> _Evidence:
    """Decide how much evidence it takes to accept row `at` as a total.

    Small numbers add up by chance, so a row with a weaker label needs more evidence.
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


_HEADER_RULES = (_question_rows, _second_row, _units)  # only the first that fits applies
RULES = (*_HEADER_RULES, _repeated_headers, _footer, _totals)
