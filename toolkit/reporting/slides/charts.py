"""The blocks of a brief that become PowerPoint charts. Each has its data in a sheet of its own."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from typing import Any, Literal

from openpyxl import Workbook
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LABEL_POSITION,
    XL_MARKER_STYLE,
    XL_TICK_LABEL_POSITION,
    XL_TICK_MARK,
)
from pptx.enum.dml import MSO_LINE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn

from toolkit.charts import round_ticks
from toolkit.reporting.brief import (
    Bar,
    BarChart,
    Interval,
    LineChart,
    LineCharts,
    OpposedBar,
    OpposedBars,
    Scatter,
    Tone,
    Unit,
)
from toolkit.reporting.drawing import label_sides
from toolkit.reporting.slides.canvas import Canvas, Drawing, Figure, even_parts
from toolkit.reporting.slides.design import Box, paint
from toolkit.reporting.slides.tables import Cell, add_table
from toolkit.reporting.slides.text import LINE_HEIGHT, Text, printable, shortened, width_of

_FORMATS: dict[Unit, str] = {"share": "0%", "mean": "0.0", "nps": "+0;-0;0"}
_SERIES_NAMES: dict[Unit, str] = {"share": "Share", "mean": "Average", "nps": "NPS"}
_THINNEST_BAR, _THICKEST_BAR = 14, 62  # points for each bar, with its gap
_LABELS_SHARE = 0.48  # the most of a chart's width that its labels may take
_HEADING = 22  # points
_PLAIN, _MUTED = Text(""), Text("", colour="muted")
_SIDES = {
    "right": XL_LABEL_POSITION.RIGHT,
    "left": XL_LABEL_POSITION.LEFT,
    "above": XL_LABEL_POSITION.ABOVE,
    "below": XL_LABEL_POSITION.BELOW,
}


def bar_chart(chart: BarChart) -> Figure:
    """Horizontal bars. Remarks stand in a table to their right."""
    first = [chart.overall] if chart.overall else []
    has_remarks = any(map(_remark, chart.bars))

    def pages(box: Box) -> list[Drawing]:
        most = int(box.height / _THINNEST_BAR) - len(first)
        parts = [chart.bars[part] for part in even_parts(len(chart.bars), most)]
        return [partial(_draw_bars, chart, [*first, *bars]) for bars in parts]

    details = [
        f"{bar.label}: {bar.text}" + f" ({bar.interval_text})" * bool(bar.interval_text)
        for bar in (*first, *chart.bars)
    ]
    return Figure(pages, 760 if has_remarks else 420, details=details)


def _remark(bar: Bar) -> str:
    """A bar with no value has no label, so its text is shown as a remark."""
    return bar.remark or (bar.text if math.isnan(bar.value) else "")


def _draw_bars(chart: BarChart, bars: Sequence[Bar], canvas: Canvas, box: Box) -> None:
    box = box._replace(height=min(box.height, _THICKEST_BAR * len(bars)))
    if any(map(_remark, bars)):
        box = _add_remarks(canvas, box, bars)
    labels = [(bar.label, f" (n={bar.base})" * bool(bar.base)) for bar in bars]
    values = {_SERIES_NAMES[chart.unit]: [bar.value for bar in bars]}
    drawn, _ = _bars(canvas, box, labels, values, chart.axis, _FORMATS[chart.unit])
    size = _bar_font_size(box, labels)
    series, tones = drawn.series[0], [bar.tone for bar in bars]
    usual = max(tones, key=tones.count)
    paint(series.format.fill, canvas.design.colour_of(usual))
    for at, bar in enumerate(bars):
        if bar is chart.overall:
            _paint_bar(series, at, canvas.design.faded(canvas.design.ink, 0.5))
        elif bar.tone != usual:
            _paint_bar(series, at, canvas.design.colour_of(bar.tone))
    _label_bars(canvas, series, [(bar.value, bar.text) for bar in bars], size)


def _add_remarks(canvas: Canvas, box: Box, bars: Sequence[Bar]) -> Box:
    """Add a table with a row for each bar, at the right of the box. Return the rest of the box."""
    height = box.height / len(bars)
    size = 13 if height > 32 else 11 if box.width > 750 else 10
    lines = max(int(height / (size * LINE_HEIGHT)), 1)
    width = min(max(width_of(_remark(bar)) for bar in bars) * size + 12, 0.4 * box.width)
    texts = (Text(shortened(_remark(bar), width - 8, size, lines)) for bar in bars)
    pairs = zip(texts, bars, strict=True)
    rows = [[Cell([text], bar.tone, 0.25 * bool(bar.remark))] for text, bar in pairs]
    rest, side = box.columns(box.width - width)
    add_table(canvas, side, rows, [width], [height] * len(rows), size, ruled=False)
    return rest


def opposed_bars(chart: OpposedBars) -> Figure:
    """Complaints to the left and praise to the right, on one scale."""
    least = 0.3 * chart.axis_end  # leaves room for the side's heading
    left = max(least, *(bar.complaints for bar in chart.bars))
    right = max(least, *(bar.praise for bar in chart.bars))

    def pages(box: Box) -> list[Drawing]:
        parts = even_parts(len(chart.bars), int((box.height - _HEADING) / _THINNEST_BAR))
        return [partial(_draw_opposed, chart.bars[part], (-left, right)) for part in parts]

    return Figure(pages, 480)


def _draw_opposed(bars: Sequence[OpposedBar], axis: Interval, canvas: Canvas, box: Box) -> None:
    key, box = box.rows(_HEADING)
    box = box._replace(height=min(box.height, _THICKEST_BAR * len(bars)))
    sides: dict[str, tuple[Tone, list[tuple[float, str]]]] = {
        "Complaints": ("negative", [(-bar.complaints, bar.complaints_text) for bar in bars]),
        "Praise": ("positive", [(bar.praise, bar.praise_text) for bar in bars]),
    }
    values = {name: [value for value, _ in figures] for name, (_, figures) in sides.items()}
    labels = [(bar.label, "") for bar in bars]
    drawn, plot = _bars(canvas, box, labels, values, axis, "0%;0%")
    drawn.plots[0].overlap, size = 100, _bar_font_size(box, labels)
    alignments: tuple[Literal["left", "right"], ...] = ("right", "left")
    zero = _part_of((drawn.value_axis.minimum_scale, drawn.value_axis.maximum_scale), 0)
    halves = key.columns(plot.left + zero * plot.width - 8, 16)
    for series, half, align in zip(drawn.series, halves, alignments, strict=True):
        tone, figures = sides[series.name]
        paint(series.format.fill, canvas.design.colour_of(tone))
        _label_bars(canvas, series, [(abs(x), text) for x, text in figures], size)
        canvas.add_text(half, [Text(series.name, bold=True, colour=tone, align=align)], 14)


def _bar_font_size(box: Box, labels: Sequence[tuple[str, str]]) -> float:
    """The size that suits the bars' height, or less if names would then have to be shortened."""
    height, widest = box.height / len(labels), max(width_of("".join(each)) for each in labels)
    for size in range(min(round(0.6 * height), 14), 10, -1):
        lines = 1 if height < 2 * size * LINE_HEIGHT else 1.7
        if widest * size <= _LABELS_SHARE * box.width * lines:
            return size
    return 10


def _bars(
    canvas: Canvas,
    box: Box,
    labels: Sequence[tuple[str, str]],
    series: dict[str, list[float]],
    axis: Interval,
    number_format: str,
) -> tuple[Any, Box]:
    """A bar chart and its plot, which fills the box's height so that a table can line up with it.

    Each label is a name, which may be shortened, and an ending, which is not.
    """
    size = _bar_font_size(box, labels)
    lines = min(max(int(box.height / len(labels) / (size * LINE_HEIGHT)), 1), 2)
    room = min(
        max(width_of("".join(label)) for label in labels) * size + 4, _LABELS_SHARE * box.width
    )
    names = [
        shortened(name, room - width_of(end) * size, size, lines) + end for name, end in labels
    ]
    chart = _category_chart(canvas, box, XL_CHART_TYPE.BAR_CLUSTERED, names, series, number_format)
    canvas.style(chart.font, size, _PLAIN)
    chart.plots[0].gap_width, chart.plots[0].vary_by_categories = 45, False
    for each in chart.series:
        each.invert_if_negative = False
    chart.category_axis.reverse_order = True
    _show_every(chart.category_axis, 1)
    margin = (axis[1] - axis[0]) * 4 * size / (box.width - room)  # for the labels at the bars' ends
    _set_range(chart.value_axis, (axis[0] - margin * (axis[0] < 0), axis[1] + margin))
    chart.value_axis.visible = chart.value_axis.has_major_gridlines = False
    return chart, _set_plot_area(chart, box, left=room + 14, top=0)


def _paint_bar(series: Any, at: int, colour: Any) -> None:
    paint(series.points[at].format.fill, colour)
    # Without this, PowerPoint shows a bar below zero in white.
    (index,) = series._element.xpath(f"c:dPt/c:idx[@val='{at}']")
    index.addnext(index.makeelement(qn("c:invertIfNegative"), val="0"))


def _label_bars(
    canvas: Canvas, series: Any, figures: Iterable[tuple[float, str]], size: float
) -> None:
    """Label each bar with the brief's text, in a way that follows the data if that is edited."""
    labels, (usual,) = series.data_labels, series._element.xpath("c:val//c:formatCode/text()")
    labels.show_value, labels.position = True, XL_LABEL_POSITION.OUTSIDE_END
    labels.number_format = usual
    canvas.style(labels.font, size, _PLAIN)
    for point, (value, text) in zip(series.points, figures, strict=True):
        if math.isnan(value) or (own := _format_that_shows(text, value, usual)) == usual:
            continue
        if own is None:
            _label(canvas, point, Text(text), size, XL_LABEL_POSITION.OUTSIDE_END)
            continue
        canvas.style(point.data_label.font, size, _PLAIN)
        point.data_label.position = XL_LABEL_POSITION.OUTSIDE_END
        label = point.data_label._dLbl
        label.insert(1, label.makeelement(qn("c:numFmt"), formatCode=own, sourceLinked="0"))
        label.find(qn("c:showSerName")).set("val", "0")


def _format_that_shows(text: str, value: float, usual: str) -> str | None:
    """The usual number format, with any mark and decimals that the text has, as in "▲ 6.5%".

    It is None if the text is something else, such as a count or "under 1%".
    """
    found = re.fullmatch(r"([▲▼] )?[-−+]?(\d+(\.\d+)?)(%?)", text)
    if not found or bool(found[4]) != ("%" in usual):
        return None
    number, shown = abs(Decimal(repr(float(value)))) * (100 if found[4] else 1), Decimal(found[2])
    if number.quantize(shown, ROUND_HALF_UP) != shown:
        return None
    digits = "0" + re.sub(r"\d", "0", found[3] or "")
    mark = f'"{found[1]}"' if found[1] else ""
    return ";".join(mark + re.sub(r"0(\.0)?", digits, part) for part in usual.split(";"))


def _label(canvas: Canvas, point: Any, text: Text, size: float, position: Any) -> None:
    canvas.write(point.data_label.text_frame, [text], size)
    point.data_label.text_frame.word_wrap = False
    point.data_label.position = position


def scatter(chart: Scatter) -> Figure:
    """A dot for each theme."""
    return Figure(lambda box: [partial(_draw_scatter, chart)], 360)


def _draw_scatter(chart: Scatter, canvas: Canvas, box: Box) -> None:
    data, size = XyChartData(), 12
    dots = data.add_series(printable(chart.y_title))
    for dot in chart.dots:
        dots.add_data_point(dot.x, dot.y)
    rows = [(chart.x_title, chart.y_title, "Theme"), *((d.x, d.y, d.label) for d in chart.dots)]
    drawn = _add_chart(canvas, box, XL_CHART_TYPE.XY_SCATTER, data, rows)
    canvas.style(drawn.font, size, _MUTED)
    _scale(canvas, drawn.category_axis, chart.x_axis, "0%", chart.x_title)
    _scale(canvas, drawn.value_axis, chart.y_axis, "General", chart.y_title)
    plot = _set_plot_area(drawn, box, left=58, top=14, right=20, bottom=48)
    centres = [
        (plot.width * _part_of(chart.x_axis, d.x), plot.height * (1 - _part_of(chart.y_axis, d.y)))
        for d in chart.dots
    ]
    widths = [width_of(dot.label) * size for dot in chart.dots]
    sides = label_sides(centres, widths, (plot.width + 20, plot.height))
    series = drawn.series[0]
    for point, dot, side in zip(series.points, chart.dots, sides, strict=True):
        tone: Tone = "negative" if dot.y > 0 else "positive"
        _mark(canvas, point.marker, tone, 11, is_filled=dot.is_finding)
        text = Text(dot.label, colour=None if dot.is_finding else "muted")
        _label(canvas, point, text, size, _SIDES[side])
    series._element.dLbls.showVal.val = False


def _part_of(axis: Interval, value: float) -> float:
    return (value - axis[0]) / ((axis[1] - axis[0]) or 1)


def line_charts(block: LineCharts) -> Figure:
    """Up to six small charts on a slide."""

    def pages(box: Box) -> list[Drawing]:
        return [partial(_draw_lines, block.charts[x]) for x in even_parts(len(block.charts), 6)]

    details = [f"{chart.title}: {chart.description}" for chart in block.charts]
    return Figure(pages, 420 if len(block.charts) < 5 else 560, details=details)


def _draw_lines(charts: Sequence[LineChart], canvas: Canvas, box: Box) -> None:
    across = 1 if len(charts) < 3 else 3 if len(charts) > 4 and box.width > 750 else 2
    down, gap = math.ceil(len(charts) / across), 10
    width, height = (box.width + gap) / across, (box.height + gap) / down
    for at, chart in enumerate(charts):
        left, top = box.left + at % across * width, box.top + at // across * height
        _draw_line(
            chart, canvas, Box(left, top, width - gap, height - gap), 10 if at or charts[1:] else 13
        )


def _draw_line(chart: LineChart, canvas: Canvas, box: Box, size: float) -> None:
    points, colour = chart.points, canvas.design.colour_of(chart.tone)
    heading, box = box.rows(_HEADING - 4)
    canvas.add_text(
        heading, [Text(shortened(chart.title, box.width, size + 3), bold=True)], size + 2
    )
    series = {_SERIES_NAMES[chart.unit]: [point.value for point in points]}
    if any(point.interval for point in points):
        ends = [point.interval or (point.value, point.value) for point in points]
        series["95% interval: lower end"] = [low for low, _ in ends]
        series["95% interval: width"] = [high - low for low, high in ends]
    labels, number_format = [point.label for point in points], _FORMATS[chart.unit]
    drawn = _category_chart(canvas, box, XL_CHART_TYPE.LINE, labels, series, number_format)
    canvas.style(drawn.font, size, _MUTED)
    _scale(
        canvas, drawn.value_axis, chart.axis, "General" if chart.unit == "mean" else number_format
    )
    line, *band = drawn.series
    line.smooth, line.format.line.width = False, canvas.design.emu(2.25)
    paint(line.format.line.fill, colour)
    for at, point in enumerate(points):
        if at and (point.is_small or points[at - 1].is_small):
            paint(line.points[at].format.line.fill, colour)
            line.points[at].format.line.dash_style = MSO_LINE.SQUARE_DOT
    last = Text(points[-1].text, bold=True)
    _label(canvas, line.points[len(points) - 1], last, size + 1, XL_LABEL_POSITION.RIGHT)
    line._element.dLbls.showVal.val = False
    _as_band(drawn, band, colour)
    plot = _set_plot_area(drawn, box, 3.6 * size, top=size, right=4.2 * size, bottom=2.4 * size)
    fitting = int(plot.width / size / (max(map(width_of, labels)) + 1.5))
    _show_every(drawn.category_axis, math.ceil(len(labels) / max(fitting, 1)))


def _as_band(chart: Any, series: Sequence[Any], colour: Any) -> None:
    """Turn two lines into stacked areas, of which the lower is invisible."""
    if not series:
        return
    (lines,) = chart._chartSpace.xpath(".//c:lineChart")
    areas = parse_xml(f'<c:areaChart {nsdecls("c")}><c:grouping val="stacked"/></c:areaChart>')
    series[0].format.fill.background()
    paint(series[1].format.fill, colour, 0.18)
    for each in series:
        each.format.line.fill.background()
        for unwanted in each._element.xpath("c:marker | c:smooth"):
            each._element.remove(unwanted)
        areas.append(each._element)
    areas.extend(areas.makeelement(axis.tag, axis.attrib) for axis in lines.findall(qn("c:axId")))
    lines.addprevious(areas)


def _show_every(axis: Any, step: int) -> None:
    """Say which labels an axis shows. PowerPoint would skip or turn them as it saw fit."""
    (offset,) = axis._element.xpath("c:lblOffset")
    offset.addnext(offset.makeelement(qn("c:tickLblSkip"), val=str(step)))
    # LibreOffice ignores the step, but skips labels itself if they are turned by the least amount.
    turn = {"rot": "0" if step == 1 else "1", "vert": "horz"}
    axis._element.get_or_add_txPr().find(qn("a:bodyPr")).attrib.update(turn)


def _mark(canvas: Canvas, marker: Any, tone: Tone, size: int, *, is_filled: bool) -> None:
    colour = canvas.design.colour_of(tone)
    marker.style, marker.size = XL_MARKER_STYLE.CIRCLE, size
    paint(marker.format.line.fill, colour)
    paint(marker.format.fill, colour if is_filled else canvas.design.faded(colour, 0.25))


def _scale(canvas: Canvas, axis: Any, ends: Interval, number_format: str, title: str = "") -> None:
    """Style an axis of numbers, with faint gridlines at round ones."""
    _set_range(axis, ends)
    ticks = round_ticks(*ends)
    axis.major_unit = float(round(ticks[1] - ticks[0], 9))
    axis.tick_labels.number_format, axis.has_major_gridlines = number_format, True
    paint(axis.major_gridlines.format.line.fill, canvas.design.ink, 0.1)
    if title:
        canvas.write(axis.axis_title.text_frame, [Text(title, colour="muted", align="center")], 12)


def _set_range(axis: Any, ends: Interval) -> None:
    low, high = map(float, ends)
    axis.minimum_scale, axis.maximum_scale = low, high if high > low else low + 1


def _set_plot_area(
    chart: Any, box: Box, left: float, top: float, right: float = 0, bottom: float = 0
) -> Box:
    """Fix the plot's margins, which PowerPoint would otherwise choose. Return the plot."""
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


def _category_chart(
    canvas: Canvas,
    box: Box,
    kind: XL_CHART_TYPE,
    labels: Sequence[str],
    series: dict[str, list[float]],
    number_format: str,
) -> Any:
    data: Any = CategoryChartData(number_format)
    data.categories = labels = [printable(label) for label in labels]
    columns = [[None if math.isnan(x) else float(x) for x in each] for each in series.values()]
    for name, column in zip(series, columns, strict=True):
        data.add_series(name, column)
    rows = [(None, *series), *zip(labels, *columns, strict=True)]
    return _add_chart(canvas, box, kind, data, rows, number_format)


def _add_chart(
    canvas: Canvas,
    box: Box,
    kind: XL_CHART_TYPE,
    data: Any,
    rows: Sequence[Sequence[Any]],
    number_format: str = "General",
) -> Any:
    """Add a plain chart. `rows` are its data as the sheet behind it holds them."""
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
    """python-pptx's own sheet would make a formula of a name that starts with an equals sign."""
    book, file = Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.title = "Sheet1"
    for row in rows:
        sheet.append([printable(value) if isinstance(value, str) else value for value in row])
    for cell in (cell for row in sheet.iter_rows() for cell in row):
        if isinstance(cell.value, str):
            cell.data_type = "s"
        else:
            cell.number_format = number_format
    book.save(file)
    return file.getvalue()
