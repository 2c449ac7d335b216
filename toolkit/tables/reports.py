"""Sheets of small titled tables, stacked, with charts beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd
from openpyxl.chart import BarChart, Reference
from openpyxl.chart.label import DataLabelList
from openpyxl.utils import get_column_letter

from toolkit.errors import warn
from toolkit.tables.cells import (
    HEADER,
    Look,
    Pen,
    excel_value,
    excel_values,
    fit_text,
    lines_of,
    row_xml,
    shown_width,
)
from toolkit.tables.columns import column_position, find_column

_TITLE = Look(bold=True, size=13, colour="305496", wrap=False)
_NOTE = Look(italic=True, colour="595959", wrap=False)
_NOT_IN_LABELS = ("showSerName", "showCatName", "showLegendKey", "showPercent")
_MOST_BARS = 30
_ROW_CM = 0.5


@dataclass(frozen=True)
class Block:
    """A small titled table. `chart` names a column to draw as bars, labelled by the first."""

    title: str
    frame: pd.DataFrame
    percent: Sequence[str] = ()
    chart: str | None = None
    header: bool = True
    note: str = ""


@dataclass(frozen=True)
class BlockSheet:
    """A sheet of blocks, one under another."""

    name: str
    blocks: Sequence[Block]


def report_rows(sheet: Any, report: BlockSheet) -> Iterator[str]:
    """Lay out the sheet, add its charts, and give its rows."""
    tables = [_cells(block) for block in report.blocks]
    sheet.sheet_view.showGridLines = False
    widths = _set_widths(sheet, tables)
    title, note = Pen(sheet, _TITLE), Pen(sheet, _NOTE)
    chart_column = get_column_letter(max((len(rows[0]) for rows in tables if rows), default=0) + 2)
    top = 1
    for block, rows in zip(report.blocks, tables, strict=True):
        yield row_xml(top, [title], [_fitted(block, block.title)])
        if block.note:
            top += 1
            yield row_xml(top, [note], [_fitted(block, block.note)])
        yield from _table_rows(sheet, block, rows, top + 1, widths)
        height = len(rows)
        if block.chart is not None and len(block.frame):
            height = max(height, _add_chart(sheet, block, top + 1, chart_column))
        top += height + 2


def _cells(block: Block) -> list[list[Any]]:
    columns = [excel_values(column) for _, column in block.frame.items()]
    header = [[str(label) for label in block.frame.columns]] if block.header else []
    return [
        [_fitted(block, cell) for cell in row] for row in (*header, *zip(*columns, strict=True))
    ]


def _fitted(block: Block, value: object) -> object:
    if not isinstance(value, str):
        return value
    text, change = fit_text(excel_value(value))
    if change:
        warn(f"A text under {block.title[:80]!r} {change}.")
    return text


def _set_widths(sheet: Any, tables: list[list[list[Any]]]) -> list[int]:
    rows, widths = [row for table in tables for row in table], []
    for number, column in enumerate(zip_longest(*rows), 1):
        widths.append(max(12, min(max(map(shown_width, column)) + 3, 45 if number == 1 else 100)))
        sheet.column_dimensions[get_column_letter(number)].width = widths[-1]
    return widths


def _table_rows(
    sheet: Any, block: Block, rows: list[list[Any]], top: int, widths: list[int]
) -> Iterator[str]:
    """Columns of numbers stand to the right, with their headings; all else to the left."""
    shares = {find_column(block.frame, name) for name in block.percent}
    heads, pens = [], []
    for place, label in enumerate(block.frame.columns):
        kinds = {type(row[place]) for row in rows[block.header :]} - {type(None)}
        align = "right" if place and kinds <= {int, float} else "left"
        heads.append(Pen(sheet, HEADER._replace(align=align)))
        is_name = place == 0 and not block.header
        pens.append(Pen(sheet, Look(bold=is_name, align=align, percent=label in shares)))
    for number, row in enumerate(rows, top):
        is_header = block.header and number == top
        yield row_xml(number, heads if is_header else pens, row, lines_of(row, widths))


def _add_chart(sheet: Any, block: Block, top: int, column: str) -> int:
    """Draw a block's first rows as bars. Returns how many rows of the sheet that takes."""
    bars = min(len(block.frame), _MOST_BARS)
    first, last = top + block.header, top + block.header + bars - 1
    place = column_position(block.frame, block.chart) + 1
    chart = BarChart(barDir="bar", gapWidth=50, varyColors=False)
    chart.add_data(Reference(sheet, place, first, place, last))
    chart.set_categories(Reference(sheet, 1, first, 1, last))
    chart.series[0].graphicalProperties.solidFill = HEADER.fill
    chart.dataLabels = DataLabelList(showVal=True, **dict.fromkeys(_NOT_IN_LABELS, False))
    chart.legend = chart.y_axis.majorGridlines = None
    chart.roundedCorners = False
    chart.x_axis.delete, chart.y_axis.delete = False, True
    chart.x_axis.scaling.orientation = "maxMin"
    if not (pd.to_numeric(block.frame.iloc[:, place - 1], errors="coerce") < 0).any():
        chart.y_axis.scaling.min = 0  # Excel would start near the shortest bar
    height = bars + 3
    chart.width, chart.height = 13, height * _ROW_CM
    sheet.add_chart(chart, f"{column}{top}")
    return height
