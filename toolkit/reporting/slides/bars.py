"""Bar charts on slides."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import partial
from typing import Any, Literal, NamedTuple

from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LABEL_POSITION,
)
from pptx.oxml.ns import qn

from toolkit.reporting.brief import (
    Bar,
    BarChart,
    Interval,
    OpposedBar,
    OpposedBars,
    Tone,
)
from toolkit.reporting.slides.canvas import Canvas, Drawing, Figure, even_parts
from toolkit.reporting.slides.design import Box, paint
from toolkit.reporting.slides.plots import (
    FORMATS,
    HEADING,
    SERIES_NAMES,
    add_label,
    category_chart,
    part_of,
    set_plot_area,
    set_range,
    show_every,
)
from toolkit.reporting.slides.tables import Cell, add_table
from toolkit.reporting.slides.text import LINE_HEIGHT, Text, shortened, two_lines, width_of

_THINNEST_BAR, _THICKEST_BAR = 14, 62  # points for each bar, with its gap
_LABELS_SHARE = 0.48  # the most of a chart's width that its labels may take
_ALMOST_ZERO = -1e-9  # the label of a bar of exactly 0 would stand to the right, over the praise
_PLAIN = Text("")

_Label = tuple[str, str]
"""A name, which may be shortened, and an ending such as its base, which is not."""


class _Layout(NamedTuple):
    """The dimensions of a bar chart, in points.

    A chart that is split over several slides uses the same dimensions on each.
    """

    bar_height: float
    font_size: float
    labels_width: float
    width: float

    @classmethod
    def of(cls, labels: Sequence[_Label], most_bars: int, box: Box) -> "_Layout":
        """Choose the sizes for a chart of up to `most_bars` bars with these labels.

        The font size follows the height of a bar, and is reduced if labels would not fit.
        """
        height = min(box.height / most_bars, _THICKEST_BAR)
        widest, room = max(width_of("".join(x)) for x in labels), _LABELS_SHARE * box.width
        for size in range(min(max(round(0.6 * height), 10), 14), 9, -1):
            if widest * size <= room * (1.7 if height >= 2 * size * LINE_HEIGHT else 1):
                break
        return cls(height, size, min(widest * size + 4, room), box.width)

    def fitted(self, label: _Label) -> str:
        (name, ending), size = label, self.font_size
        if self.bar_height < 2 * size * LINE_HEIGHT:
            return shortened(name, self.labels_width - width_of(ending) * size, size) + ending
        name = shortened(name, self.labels_width - width_of(ending) * size / 2, size, lines=2)
        return two_lines(name + ending, self.labels_width / size)


def bar_chart(chart: BarChart) -> Figure:
    """Make a horizontal bar chart for a slide, with any remarks in a table to its right."""
    first = [chart.overall] if chart.overall else []
    widest_remark = max(width_of(_remark(bar)) for bar in chart.bars)

    def pages(box: Box) -> list[Drawing]:
        parts = even_parts(len(chart.bars), int(box.height / _THINNEST_BAR) - len(first))
        slides = [[*first, *chart.bars[part]] for part in parts]
        remarks = min(12 * widest_remark + 12, 0.4 * box.width) if widest_remark else 0
        labels = [*map(_label_of, (*first, *chart.bars))]
        layout = _Layout.of(labels, len(slides[0]), box.columns(box.width - remarks)[0])
        return [partial(_draw_bars, chart, bars, layout) for bars in slides]

    details = [
        f"{bar.label}: {bar.text}"
        + f" ({bar.interval_text})" * bool(bar.interval_text)
        + f". {bar.remark}" * bool(bar.remark)
        for bar in (*first, *chart.bars)
    ]
    return Figure(pages, 760 if widest_remark else 420, details=details)


def _label_of(bar: Bar) -> _Label:
    return bar.label, f" (n={bar.base})" * bool(bar.base)


def _remark(bar: Bar) -> str:
    """Return the text to show beside a bar, which is normally its remark.

    A bar with neither a remark nor a value shows its `text` there instead.
    """
    return bar.remark or (bar.text if math.isnan(bar.value) else "")


def _draw_bars(
    chart: BarChart, bars: Sequence[Bar], layout: _Layout, canvas: Canvas, box: Box
) -> None:
    box, side = box.rows(layout.bar_height * len(bars))[0].columns(layout.width)
    values = {SERIES_NAMES[chart.unit]: [bar.value for bar in bars]}
    labels = [*map(_label_of, bars)]
    drawn, _ = _bars(canvas, box, layout, labels, values, chart.axis, FORMATS[chart.unit])
    series, tones = drawn.series[0], [bar.tone for bar in bars]
    usual = max(tones, key=tones.count)
    paint(series.format.fill, canvas.design.colour_of(usual))
    for at, bar in enumerate(bars):
        if bar is chart.overall:
            _paint_bar(series, at, canvas.design.faded(canvas.design.ink, 0.5))
        elif bar.tone != usual:
            _paint_bar(series, at, canvas.design.colour_of(bar.tone))
    _label_bars(canvas, series, [(bar.value, bar.text) for bar in bars], layout.font_size)
    if any(map(_remark, bars)):
        _add_remarks(canvas, side, bars)


def _add_remarks(canvas: Canvas, box: Box, bars: Sequence[Bar]) -> None:
    """Add a table to the right of a bar chart, with each bar's remark level with the bar."""
    height = box.height / len(bars)
    size = 12 if height > 30 else 11 if box.width > 300 else 10
    lines = max(int(height / (size * LINE_HEIGHT)), 1)
    texts = (Text(shortened(_remark(bar), box.width - 8, size, lines)) for bar in bars)
    pairs = zip(texts, bars, strict=True)
    # A tint shows which bar a remark belongs to, if not every bar has one.
    depth = 0 if all(bar.remark for bar in bars) else 0.25
    rows = [[Cell([text], bar.tone, depth * bool(bar.remark))] for text, bar in pairs]
    add_table(canvas, box, rows, [box.width], [height] * len(rows), size, ruled=False)


def opposed_bars(chart: OpposedBars) -> Figure:
    """Make a bar chart with complaints to the left and praise to the right, on one scale."""
    least = 0.3 * chart.axis_end  # leaves room for the side's heading
    left = max(least, *(bar.complaints for bar in chart.bars))
    right = max(least, *(bar.praise for bar in chart.bars))

    def pages(box: Box) -> list[Drawing]:
        _, box = box.rows(HEADING)
        slides = [
            chart.bars[x] for x in even_parts(len(chart.bars), int(box.height / _THINNEST_BAR))
        ]
        layout = _Layout.of([(bar.label, "") for bar in chart.bars], len(slides[0]), box)
        return [partial(_draw_opposed, bars, (-left, right), layout) for bars in slides]

    return Figure(pages, 480)


def _draw_opposed(
    bars: Sequence[OpposedBar], axis: Interval, layout: _Layout, canvas: Canvas, box: Box
) -> None:
    key, box = box.rows(HEADING)
    box = box._replace(height=layout.bar_height * len(bars))
    sides: dict[str, tuple[Tone, list[tuple[float, str]]]] = {
        "Complaints": (
            "negative",
            [(-bar.complaints or _ALMOST_ZERO, bar.complaints_text) for bar in bars],
        ),
        "Praise": ("positive", [(bar.praise, bar.praise_text) for bar in bars]),
    }
    values = {name: [value for value, _ in figures] for name, (_, figures) in sides.items()}
    labels = [(bar.label, "") for bar in bars]
    drawn, plot = _bars(canvas, box, layout, labels, values, axis, "0%;0%")
    drawn.plots[0].overlap, size = 100, layout.font_size
    alignments: tuple[Literal["left", "right"], ...] = ("right", "left")
    zero = part_of((drawn.value_axis.minimum_scale, drawn.value_axis.maximum_scale), 0)
    halves = key.columns(plot.left + zero * plot.width - 8, 16)
    for series, half, align in zip(drawn.series, halves, alignments, strict=True):
        tone, figures = sides[series.name]
        paint(series.format.fill, canvas.design.colour_of(tone))
        _label_bars(canvas, series, [(abs(x), text) for x, text in figures], size)
        canvas.add_text(half, [Text(series.name, bold=True, colour=tone, align=align)], 14)


def _bars(
    canvas: Canvas,
    box: Box,
    layout: _Layout,
    labels: Sequence[_Label],
    series: dict[str, list[float]],
    axis: Interval,
    number_format: str,
) -> tuple[Any, Box]:
    """Add a bar chart to the slide, and return it with the rectangle of its plot area.

    The plot area fills the height of `box`, so that a table beside it lines up with the bars.
    """
    names, size, room = [*map(layout.fitted, labels)], layout.font_size, layout.labels_width
    chart = category_chart(canvas, box, XL_CHART_TYPE.BAR_CLUSTERED, names, series, number_format)
    canvas.style(chart.font, size, _PLAIN)
    chart.plots[0].gap_width, chart.plots[0].vary_by_categories = 45, False
    for each in chart.series:
        each.invert_if_negative = False
    chart.category_axis.reverse_order = True
    show_every(chart.category_axis, 1)
    margin = (axis[1] - axis[0]) * 4 * size / (box.width - room)  # for the labels at the bars' ends
    set_range(chart.value_axis, (axis[0] - margin * (axis[0] < 0), axis[1] + margin))
    chart.value_axis.visible = chart.value_axis.has_major_gridlines = False
    return chart, set_plot_area(chart, box, left=room + 14, top=0)


def _paint_bar(series: Any, at: int, colour: Any) -> None:
    paint(series.points[at].format.fill, colour)
    # Without this, PowerPoint shows a bar below zero in white.
    (index,) = series._element.xpath(f"c:dPt/c:idx[@val='{at}']")
    index.addnext(index.makeelement(qn("c:invertIfNegative"), val="0"))


def _label_bars(
    canvas: Canvas, series: Any, figures: Iterable[tuple[float, str]], size: float
) -> None:
    """Label each bar with its value, formatted as in the brief.

    The labels are linked to the chart's data, so they change if someone edits it.
    """
    labels, (usual,) = series.data_labels, series._element.xpath("c:val//c:formatCode/text()")
    labels.show_value, labels.position = True, XL_LABEL_POSITION.OUTSIDE_END
    labels.number_format = usual
    canvas.style(labels.font, size, _PLAIN)
    for point, (value, text) in zip(series.points, figures, strict=True):
        if math.isnan(value) or (own := _format_that_shows(text, value, usual)) == usual:
            continue
        if own is None:
            add_label(canvas, point, Text(text), size, XL_LABEL_POSITION.OUTSIDE_END)
            continue
        canvas.style(point.data_label.font, size, _PLAIN)
        point.data_label.position = XL_LABEL_POSITION.OUTSIDE_END
        label = point.data_label._dLbl
        label.insert(1, label.makeelement(qn("c:numFmt"), formatCode=own, sourceLinked="0"))
        label.find(qn("c:showSerName")).set("val", "0")


def _format_that_shows(text: str, value: float, usual: str) -> str | None:
    """Return an Excel number format that displays `value` as `text`, such as "▲ 6.5%".

    It is made by adding the text's arrow and number of decimals to the format `usual`. Returns None
    if the text does not show `value`, as when it is a count or "under 1%".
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
