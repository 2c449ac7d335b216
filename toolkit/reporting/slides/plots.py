"""Helpers for all PowerPoint charts: the embedded data sheet, the axes and the plot area."""

import io
import math
from collections.abc import Sequence
from typing import Any

from openpyxl import Workbook
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_TICK_LABEL_POSITION,
    XL_TICK_MARK,
)
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn

from toolkit.reporting.brief import (
    Interval,
    Unit,
)
from toolkit.reporting.slides.canvas import Canvas
from toolkit.reporting.slides.design import Box, paint
from toolkit.reporting.slides.text import Text

FORMATS: dict[Unit, str] = {"share": "0%", "mean": "0.0", "nps": "+0;-0;0"}
SERIES_NAMES: dict[Unit, str] = {"share": "Share", "mean": "Average", "nps": "NPS"}
HEADING = 22  # points


def category_chart(
    canvas: Canvas,
    box: Box,
    kind: XL_CHART_TYPE,
    labels: Sequence[str],
    series: dict[str, list[float]],
    number_format: str,
) -> Any:
    data: Any = CategoryChartData(number_format)  # type: ignore[no-untyped-call]
    data.categories = labels
    columns = [[None if math.isnan(x) else float(x) for x in each] for each in series.values()]
    for name, column in zip(series, columns, strict=True):
        data.add_series(name, column)
    rows = [(None, *series), *zip(labels, *columns, strict=True)]
    return add_chart(canvas, box, kind, data, rows, number_format)


def add_chart(
    canvas: Canvas,
    box: Box,
    kind: XL_CHART_TYPE,
    data: Any,
    rows: Sequence[Sequence[Any]],
    number_format: str = "General",
) -> Any:
    """Add a chart to the slide and return it. `rows` become its embedded Excel sheet."""
    shape = canvas.shapes.add_chart(kind, *canvas.place(box), data)
    chart = shape.chart
    chart.part.chart_workbook.update_from_xlsx_blob(_sheet_of(rows, number_format))
    chart.has_legend = chart.has_title = False
    for reference in chart._chartSpace.xpath(".//c:axId | .//c:crossAx"):
        reference.set("val", reference.get("val").lstrip("-"))  # the standard allows no sign
    for axis in (chart.category_axis, chart.value_axis):
        axis.major_tick_mark = XL_TICK_MARK.NONE
        axis.tick_label_position = XL_TICK_LABEL_POSITION.LOW
        paint(axis.format.line.fill, canvas.design.ink, 0.3)
    return chart


def _sheet_of(rows: Sequence[Sequence[Any]], number_format: str) -> bytes:
    """Return a chart's data as an .xlsx file in which all text is stored as text.

    python-pptx's own sheet would turn a name that starts with "=" into a formula.
    """
    book, file = Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.title = "Sheet1"
    for row in rows:
        sheet.append(list(row))
    for cell in (cell for row in sheet.iter_rows() for cell in row):
        if isinstance(cell.value, str):
            cell.data_type = "s"
        else:
            cell.number_format = number_format
    book.save(file)
    return file.getvalue()


def set_range(axis: Any, ends: Interval) -> None:
    low, high = map(float, ends)
    axis.minimum_scale, axis.maximum_scale = low, high if high > low else low + 1


def set_plot_area(
    chart: Any, box: Box, left: float, top: float, right: float = 0, bottom: float = 0
) -> Box:
    """Set the margins around a chart's plot area, and return that area's rectangle."""
    plot = Box(left, top, box.width - left - right, box.height - top - bottom)
    wholes = (box.width, box.height) * 2
    sides = "".join(
        f'<c:{name} val="{side / whole:.4f}"/>'
        for name, side, whole in zip("xywh", plot, wholes, strict=True)
    )
    layout = (
        f'<c:layout {nsdecls("c")}><c:manualLayout><c:layoutTarget val="inner"/>'
        f'<c:xMode val="edge"/><c:yMode val="edge"/>{sides}</c:manualLayout></c:layout>'
    )
    area = chart._chartSpace.plotArea
    area[:] = [parse_xml(layout), *(each for each in area if each.tag != qn("c:layout"))]
    return plot


def show_every(axis: Any, step: int) -> None:
    """Make a chart axis show every `step`-th label.

    Otherwise PowerPoint would decide for itself which labels to skip or rotate.
    """
    (offset,) = axis._element.xpath("c:lblOffset")
    offset.addnext(offset.makeelement(qn("c:tickLblSkip"), val=str(step)))
    # LibreOffice ignores the step, but skips labels itself if they are turned by the least amount.
    turn = {"rot": "0" if step == 1 else "1", "vert": "horz"}
    axis._element.get_or_add_txPr().find(qn("a:bodyPr")).attrib.update(turn)


def add_label(canvas: Canvas, point: Any, text: Text, size: float, position: Any) -> None:
    canvas.write(point.data_label.text_frame, [text], size)
    point.data_label.text_frame.word_wrap = False
    point.data_label.position = position


def part_of(axis: Interval, value: float) -> float:
    return (value - axis[0]) / ((axis[1] - axis[0]) or 1)
