"""The blocks of a brief that become PowerPoint tables."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from pptx.dml.fill import FillFormat
from pptx.enum.text import MSO_ANCHOR
from pptx.oxml.ns import qn

from toolkit.reporting.brief import Facts, Headlines, HeatCell, HeatMap, Table, Tone
from toolkit.reporting.slides.canvas import Canvas, Drawing, Figure, even_parts
from toolkit.reporting.slides.design import Box, paint
from toolkit.reporting.slides.text import Text, height_of, shortened, width_of

_NO_STYLE = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"  # PowerPoint's "No Style, No Grid"
_SIDE_MARGIN, _TOP_MARGIN = 4, 2
_SIZES = (15, 14, 13, 12, 11, 10)
_WIDEST_LABEL, _WIDEST_HEADING = 20, 7  # times the font size


class Cell(NamedTuple):
    """One cell of a slide table.

    `texts` are its paragraphs. Its background has the colour for `tone`, such as red for
    "negative", at a strength of `depth`, from 0 (none) to 1.
    """

    texts: Sequence[Text]
    tone: Tone = "neutral"
    depth: float = 0


Row = Sequence[Cell]


class Grid(NamedTuple):
    """The rows and column widths of a slide table, which may continue over several slides.

    Attributes:
        head: The header rows, which are repeated on every slide.
        shares: The relative width of each column.
        sizes: The font sizes to try. If the table does not fit at the last size, its rows
            continue on further slides.
        padding: The most extra height, in points, that is added to each row to fill spare space.
    """

    head: Sequence[Row]
    body: Sequence[Row]
    shares: Sequence[float]
    sizes: Sequence[float] = _SIZES
    padding: float = 24

    def widths(self, width: float) -> list[float]:
        return [width * share / sum(self.shares) for share in self.shares]

    def heights(self, rows: Sequence[Row], width: float, size: float) -> list[float]:
        rooms = [each - 2 * _SIDE_MARGIN for each in self.widths(width)]
        return [
            max(height_of(cell.texts, room, size) for cell, room in zip(row, rooms, strict=True))
            + 2 * _TOP_MARGIN
            for row in rows
        ]

    def pages(self, box: Box) -> list[Drawing]:
        for size in self.sizes:
            room = box.height - sum(self.heights(self.head, box.width, size))
            heights = self.heights(self.body, box.width, size)
            if sum(heights) <= room:
                break
        most = next(n for n in range(len(heights), 0, -1) if n == 1 or _fit(heights, n, room))
        parts = even_parts(len(heights), most)
        return [partial(self._replace(body=self.body[part]).draw, size=size) for part in parts]

    def draw(self, canvas: Canvas, box: Box, size: float) -> None:
        rows = [*self.head, *self.body]
        heights = self.heights(rows, box.width, size)
        spare = min(max(box.height - sum(heights), 0) / len(rows), self.padding)
        heights = [height + spare for height in heights]
        add_table(canvas, box, rows, self.widths(box.width), heights, size, ruled=True)


def _fit(heights: Sequence[float], most: int, room: float) -> bool:
    return all(sum(heights[part]) <= room for part in even_parts(len(heights), most))


def add_table(
    canvas: Canvas,
    box: Box,
    rows: Sequence[Row],
    widths: Sequence[float],
    heights: Sequence[float],
    size: float,
    *,
    ruled: bool,
) -> None:
    """Add a table at the top left of the box. If it is `ruled`, thin lines separate its rows."""
    emu = canvas.design.emu
    table = canvas.shapes.add_table(len(rows), len(widths), *canvas.place(box)).table
    table.horz_banding = False
    table._tbl.tblPr.find(qn("a:tableStyleId")).text = _NO_STYLE
    for column, width in zip(table.columns, widths, strict=True):
        column.width = emu(width)
    for row, cells, height in zip(table.rows, rows, heights, strict=True):
        row.height = emu(height)
        for cell, content in zip(row.cells, cells, strict=True):
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
            cell.margin_left = cell.margin_right = emu(_SIDE_MARGIN)
            cell.margin_top = cell.margin_bottom = emu(_TOP_MARGIN * ruled)
            canvas.write(cell.text_frame, content.texts, size)
            cell.fill.background()
            if content.depth:
                paint(cell.fill, canvas.design.colour_of(content.tone), 0.6 * content.depth)
            if ruled:
                _underline(canvas, cell)


def _underline(canvas: Canvas, cell: Any) -> None:
    """Draw a border under a table cell.

    python-pptx has no API for borders, so this inserts the XML, which must come before the cell's
    fill.
    """
    properties = cell._tc.get_or_add_tcPr()
    line = properties.makeelement(qn("a:ln"), w="6350")
    paint(FillFormat.from_fill_parent(line), canvas.design.faded(canvas.design.ink, 0.2))
    line.tag = qn("a:lnB")
    properties.insert(0, line)


def heat_map(chart: HeatMap, width: float) -> Figure:
    """Make a shaded table with a row for each segment and a column for each theme.

    Themes that do not fit continue on another slide.
    """
    smallest = _SIZES[-1]
    label = min(max(width_of(row.label) for row in chart.rows) * 1.06 + 1, _WIDEST_LABEL)
    label = min(label, 0.3 * width / smallest)
    longest_words = [max(map(width_of, name.split()), default=0) for name in chart.columns]
    columns = [min(max(1.06 * word, 3.4), _WIDEST_HEADING) + 1 for word in longest_words]
    fixed = [label, max(width_of(row.base) for row in chart.rows) + 1.6]
    most = len(columns)
    if sum(fixed + columns) * smallest > width:
        most = int((width / smallest - sum(fixed)) / max(columns))
    grids = [
        _heat_grid(chart, part, fixed + columns[part]) for part in even_parts(len(columns), most)
    ]
    return _figure(grids)


def _heat_grid(chart: HeatMap, part: slice, shares: list[float]) -> Grid:
    names = zip(chart.columns[part], shares[2:], strict=True)
    titles = ["", "Based on", *(shortened(name, room - 1, 1.05, lines=4) for name, room in names)]
    header = [Cell([Text(title, bold=True, align="center")]) for title in titles]
    rows = []
    for row in chart.rows:
        style = Text(
            "", bold=row.style == "total", colour="muted" if row.style == "small" else None
        )
        label = style._replace(content=shortened(row.label, shares[0] - 1, 1, lines=2))
        base = Text(row.base, colour="muted", align="center")
        rows.append([Cell([label]), Cell([base]), *(_heat_cell(x, style) for x in row.cells[part])])
    return Grid([header, rows[0]], rows[1:], shares)


def _heat_cell(cell: HeatCell, style: Text) -> Cell:
    content, is_bold = f"{cell.text} {cell.mark}".strip(), style.bold or bool(cell.mark)
    return Cell(
        [style._replace(content=content, bold=is_bold, align="center")], cell.tone, cell.depth
    )


def table(block: Table) -> Figure:
    """Make a slide table from a table block, whose rows each hold a label and some numbers."""

    def cells(row: Sequence[str], is_bold: bool = False) -> Row:
        figures = (Text(text, bold=is_bold, align="right") for text in row[1:])
        return [Cell([text]) for text in (Text(row[0], bold=is_bold), *figures)]

    columns = zip(block.columns, *block.rows, strict=True)
    shares = [min(max(map(width_of, column)), _WIDEST_LABEL) + 1.5 for column in columns]
    return _figure([Grid([cells(block.columns, True)], [*map(cells, block.rows)], shares)])


def _figure(grids: Sequence[Grid]) -> Figure:
    """Wrap tables in one `Figure` that draws them on consecutive slides.

    The font size is limited so that, where possible, no word has to be broken across lines.
    """
    widest = max(sum(grid.shares) for grid in grids)

    def pages(box: Box) -> list[Drawing]:
        sizes = [size for size in _SIZES if size * widest <= box.width] or _SIZES[-1:]
        return [page for grid in grids for page in grid._replace(sizes=sizes).pages(box)]

    def height(width: float) -> float:
        rows = [*grids[0].head, *grids[0].body]
        return sum(grids[0].heights(rows, width, 12)) + 4 * len(rows)

    return Figure(pages, widest * _SIZES[-1], height)


def headlines(block: Headlines) -> Figure:
    """Make the summary table, with each of the brief's questions beside its headline answer."""
    rows = []
    for each in block.items:
        answer = [Text(each.lead, 1.15, bold=True), Text(str(each.detail), gap=0.15)]
        answer = answer if each.detail else answer[:1]
        rows.append([Cell([Text(each.question, bold=True, colour="neutral")]), Cell(answer)])
    return Figure(Grid([], rows, (1, 3.4), range(17, 11, -1), padding=44).pages, float("inf"))


def facts(block: Facts) -> Figure:
    rows = [[Cell([Text(label, bold=True)]), Cell([Text(text)])] for label, text in block.items]
    return Figure(Grid([], rows, (1, 5), (14, 13, 12, 11), padding=14).pages, float("inf"))
