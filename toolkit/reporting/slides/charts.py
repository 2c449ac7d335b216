"""Scatter charts and line charts on slides."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from pptx.chart.data import XyChartData
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LABEL_POSITION,
    XL_MARKER_STYLE,
)
from pptx.enum.dml import MSO_LINE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn

from toolkit.charts import round_ticks
from toolkit.reporting.brief import (
    Interval,
    LineChart,
    LineCharts,
    Scatter,
    Tone,
)
from toolkit.reporting.drawing import label_sides
from toolkit.reporting.slides.canvas import Canvas, Drawing, Figure, even_parts
from toolkit.reporting.slides.design import Box, paint
from toolkit.reporting.slides.plots import (
    FORMATS,
    HEADING,
    SERIES_NAMES,
    add_chart,
    add_label,
    category_chart,
    part_of,
    set_plot_area,
    set_range,
    show_every,
)
from toolkit.reporting.slides.text import Text, printable, shortened, width_of

_MUTED = Text("", colour="muted")
_SIDES = {
    "right": XL_LABEL_POSITION.RIGHT,
    "left": XL_LABEL_POSITION.LEFT,
    "above": XL_LABEL_POSITION.ABOVE,
    "below": XL_LABEL_POSITION.BELOW,
}


def scatter(chart: Scatter) -> Figure:
    """Make a scatter chart for a slide, with a dot for each theme."""
    return Figure(lambda box: [partial(_draw_scatter, chart)], 360)


def _draw_scatter(chart: Scatter, canvas: Canvas, box: Box) -> None:
    data: Any = XyChartData()  # type: ignore[no-untyped-call]
    size = 12
    dots = data.add_series(printable(chart.y_title))
    for dot in chart.dots:
        dots.add_data_point(dot.x, dot.y)
    titles = printable(chart.x_title), printable(chart.y_title), "Theme"
    rows = [titles, *((dot.x, dot.y, printable(dot.label)) for dot in chart.dots)]
    drawn = add_chart(canvas, box, XL_CHART_TYPE.XY_SCATTER, data, rows)
    canvas.style(drawn.font, size, _MUTED)
    _scale(canvas, drawn.category_axis, chart.x_axis, "0%", chart.x_title)
    _scale(canvas, drawn.value_axis, chart.y_axis, "General", chart.y_title)
    plot = set_plot_area(drawn, box, left=58, top=14, right=20, bottom=48)
    centres = [
        (plot.width * part_of(chart.x_axis, d.x), plot.height * (1 - part_of(chart.y_axis, d.y)))
        for d in chart.dots
    ]
    widths = [width_of(dot.label) * size for dot in chart.dots]
    sides = label_sides(centres, widths, (plot.width + 20, plot.height))
    series = drawn.series[0]
    for point, dot, side in zip(series.points, chart.dots, sides, strict=True):
        tone: Tone = "negative" if dot.y > 0 else "positive"
        _mark(canvas, point.marker, tone, 11, is_filled=dot.is_finding)
        text = Text(dot.label, colour=None if dot.is_finding else "muted")
        add_label(canvas, point, text, size, _SIDES[side])
    series._element.dLbls.showVal.val = False


def line_charts(block: LineCharts) -> Figure:
    """Lay out a block's line charts, with up to six on each slide."""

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
    heading, box = box.rows(HEADING - 4)
    canvas.add_text(
        heading, [Text(shortened(chart.title, box.width, size + 3), bold=True)], size + 2
    )
    series = {SERIES_NAMES[chart.unit]: [point.value for point in points]}
    if any(point.interval for point in points):
        ends = [point.interval or (point.value, point.value) for point in points]
        series["95% interval: lower end"] = [low for low, _ in ends]
        series["95% interval: width"] = [high - low for low, high in ends]
    labels, number_format = [printable(point.label) for point in points], FORMATS[chart.unit]
    left, right = 3.6 * size, 4.2 * size
    fitting = int((box.width - left - right) / size / (max(map(width_of, labels)) + 1.5))
    step = math.ceil(len(labels) / max(fitting, 1))
    if step > 1:  # LibreOffice skips labels only if they overlap, and lets them touch
        labels = [f"\u00a0{label}\u00a0" for label in labels]
    drawn = category_chart(canvas, box, XL_CHART_TYPE.LINE, labels, series, number_format)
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
    add_label(canvas, line.points[len(points) - 1], last, size + 1, XL_LABEL_POSITION.RIGHT)
    line._element.dLbls.showVal.val = False
    _as_band(drawn, band, colour)
    set_plot_area(drawn, box, left, top=size, right=right, bottom=2.4 * size)
    show_every(drawn.category_axis, step)


def _as_band(chart: Any, series: Sequence[Any], colour: Any) -> None:
    """Redraw two lines as a shaded band between them.

    The band is the upper of two stacked areas, and the lower one is invisible.
    """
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


def _mark(canvas: Canvas, marker: Any, tone: Tone, size: int, *, is_filled: bool) -> None:
    colour = canvas.design.colour_of(tone)
    marker.style, marker.size = XL_MARKER_STYLE.CIRCLE, size
    paint(marker.format.line.fill, colour)
    paint(marker.format.fill, colour if is_filled else canvas.design.faded(colour, 0.25))


def _scale(canvas: Canvas, axis: Any, ends: Interval, number_format: str, title: str = "") -> None:
    """Set a numeric axis's range, number format and title, with gridlines at round numbers."""
    ticks = round_ticks(*ends)
    set_range(axis, (ticks[0], ticks[-1]))
    axis.major_unit = float(round(ticks[1] - ticks[0], 9))
    axis.tick_labels.number_format, axis.has_major_gridlines = number_format, True
    paint(axis.major_gridlines.format.line.fill, canvas.design.ink, 0.1)
    if title:
        canvas.write(axis.axis_title.text_frame, [Text(title, colour="muted", align="center")], 12)
