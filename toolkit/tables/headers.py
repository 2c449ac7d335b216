"""Finding a table's header, and the rows of questions, choices or units that belong to it."""

import re
from bisect import bisect_left
from itertools import pairwise

from babel.numbers import is_currency

from toolkit.messages import Message, Option, bare
from toolkit.tables.grid import (
    SAMPLE,
    Grid,
    Merge,
    Row,
    cell_texts,
    described,
    filled,
    holds_values,
    top_of_column,
)
from toolkit.tables.inference import is_text
from toolkit.tables.limits import UnreadableError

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


def take_header(grid: Grid, header_row: int | None) -> None:
    """Move the header row from `grid.rows` to `grid.header`, and drop any title rows above it.

    `header_row` is the header's row number, counted from 1. If it is None, the header is detected.
    """
    rows = grid.rows
    if header_row is None:
        at = _header_position(grid)
        tops = (rows[up : up + SAMPLE] for up in range(at))  # questions may leave many blanks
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
                Message(f"Left out above the header: {described(rows[:at])}. ", advice)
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
        grid.header, grid.headings = [grid.rows.pop(0)], cell_texts(rows[at])
        grid.header_row, grid.name_rows = rows[at].number, [rows[at].number]


def _header_position(grid: Grid) -> int:
    """Guess which row is the header, and return its position in `grid.rows`.

    The first guess is the first row that fills half of the table's width. If that row already holds
    numbers or dates, a row of text directly above it may be chosen instead. If it looks like a
    title, a fuller row of text further down is chosen.
    """
    rows = grid.rows[:SAMPLE]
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
            heads_values = any(holds_values(rows[at + 1 : at + 2], p) for p in filled(rows[at]))
            if apart or (ragged and heads_values):
                return at
    return first


def _is_data(grid: Grid, rows: list[Row]) -> bool:
    """Whether the first of two rows is data, which would mean that the table has no header.

    It is data if it has numbers or dates, and its cells are of the same kinds as those of the
    second row. Years, and runs such as 1, 2, 3, are taken for headings.
    """
    top, under = filled(rows[0]), filled(rows[-1])
    values = [text for at, text in cell_texts(rows[0]).items() if not grid.is_text(top[at])]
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


def take_question_rows(grid: Grid) -> None:
    """Move a Qualtrics export's rows of question texts and import ids into the header."""
    ids = [
        at
        for at, row in enumerate(grid.rows[:2])
        if any(map(_IMPORT_ID.match, cell_texts(row).values()))
    ]
    if ids or _is_question_row(grid):
        grid.questions = {} if ids == [0] else cell_texts(grid.rows[0])
        grid.name_rows += [grid.rows[0].number] if grid.questions else []
        grid.extend_header(max(ids, default=0) + 1, "a survey's questions")


def _is_question_row(grid: Grid) -> bool:
    """Whether the row under the header holds the questions of a Qualtrics export.

    In any language, that row has words in Qualtrics' own columns of dates, numbers and ids.
    """
    names, texts, below = grid.headings, cell_texts(grid.rows[0]), grid.rows[1:SAMPLE]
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
        and (not below or holds_values(below, at) or str(below[0].cells[at]).startswith("R_"))
    ]
    asks = sum(text.endswith(("?", "？", "؟")) for text in texts.values()) > len(names) / 2
    return any(asks or _QUALTRICS_OWN.fullmatch(name) for name in over_values)


def take_second_row(grid: Grid) -> None:
    """Join a header of two rows, in which one heading spans several headings below it.

    The upper heading is either a merged cell, or followed by blanks as SurveyMonkey writes it.
    """
    rows, upper = [*grid.header, *grid.rows[:SAMPLE]], grid.headings
    lower = {at: _RESPONSE_WORD.sub("", text) for at, text in cell_texts(rows[1]).items()}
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
    """Whether the first two rows are a SurveyMonkey header.

    Its first row has the survey questions, and its second their answer options or "Response".
    """
    if not rows[1:] or rows[1].number != rows[0].number + 1:
        return False
    asked, under, below = cell_texts(rows[0]), cell_texts(rows[1]), rows[2:]
    more = under.keys() - asked.keys()  # the second and later choices of a question
    both = [place for place in under if place in asked]
    generic = [
        p
        for p in both
        if _RESPONSE_WORD.fullmatch(under[p]) and under[p] not in top_of_column(below, p)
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
    ticked = [p for p in under if set(map(str, top_of_column(below, p))) == {under[p]}]
    rated = all(is_text(text) and holds_values(below, place) for place, text in under.items())
    return bool(has_id or (len(ticked) > 1 and min(ticked) in both) or (lacks_id and rated))


def _spanning_headings(grid: Grid, rows: list[Row]) -> list[Merge]:
    """Return the merged cells in the first of `rows` that each span several headings below.

    An example is "Sales" merged above "Q1" and "Q2". Such cells show that the header has two rows.
    """
    if not rows[2:] or rows[1].number != rows[0].number + 1 or not grid.all_text(rows[1]):
        return []
    top, bottom = filled(rows[0]), filled(rows[1])
    is_title = len(top) == 1 or top.keys() <= bottom.keys()
    merges = (m for m in grid.merges if m.top == rows[0].number and m.left in top and not is_title)
    return [m for m in merges if sum(m.left <= at <= m.right for at in bottom) > 1]


def take_units(grid: Grid) -> None:
    """Move a row of units, such as "kg" above a column of numbers, into the header."""
    texts = {
        at: text for at, text in cell_texts(grid.rows[0]).items() if not _UNIT_LABEL.match(text)
    }
    known = sum(bool(_UNIT.fullmatch(text)) or is_currency(text) for text in texts.values())
    heads = (is_text(text) and holds_values(grid.rows[1:SAMPLE], at) for at, text in texts.items())
    if known and known * 2 >= len(texts) and all(heads):
        grid.questions = {at: f"{grid.headings.get(at, '')}, {text}" for at, text in texts.items()}
        grid.extend_header(1, "units")


def drop_repeated_headers(grid: Grid) -> None:
    """Remove repeats of the header row, which paged reports and pasted-together files have."""
    header = [row.cells for row in grid.header] if len(grid.headings) > 1 else [[]]
    starts = (at for at, row in enumerate(grid.rows) if row.cells == header[0])
    again = [row for at in starts for row in grid.rows[at : at + len(header)]]
    named = [row.cells for row in grid.header if row.number in grid.name_rows]
    grid.name_rows += [row.number for row in again if row.cells in named]
    grid.leave_out([row for row in again if row.cells in header], "Left out as the header again")
