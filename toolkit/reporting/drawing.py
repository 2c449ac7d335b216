"""The geometry of a brief's charts in HTML: where bars, lines, dots and their labels go.

Line and scatter charts are embedded as images, because notebooks remove inline SVG elements.
"""

import math
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from toolkit.charts import render, round_ticks
from toolkit.reporting.brief import BarChart, Interval, LineChart, Scatter, Tone

# They differ in lightness as well as in hue, and are clear on both white and near-black.
COLOURS: dict[Tone, str] = {"negative": "#d9534a", "positive": "#2a9d8f", "neutral": "#5b84b8"}
SIDES = ("right", "left", "above", "below")
_CORNERS = ("above right", "below right", "above left", "below left")
_LETTER_WIDTH, _LINE_HEIGHT = 6.9, 15  # pixels


class _Plot(NamedTuple):
    """Converts data values to pixel positions within a chart's plot area.

    It holds the area's four edges in pixels, and the range of values on each axis.
    """

    left: float
    right: float
    top: float
    bottom: float
    x_axis: Interval
    y_axis: Interval

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self.x_axis, (self.left, self.right))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self.y_axis, (self.bottom, self.top))), 1)

    def at(self, x: float, y: float) -> str:
        return f"{self.x(x)},{self.y(y)}"


class _Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float = _LINE_HEIGHT

    def overlap(self, other: "_Box") -> float:
        wide = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        high = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        return max(wide, 0) * max(high, 0)


def bar_span(chart: BarChart, value: float) -> tuple[float, float]:
    """Where a bar starts and how long it is, as percentages of the axis."""
    start, end = np.interp([0, 0 if math.isnan(value) else value], chart.axis, (0, 100))
    return round(min(start, end), 1), round(abs(end - start), 1)


def tint(tone: Tone, depth: float) -> str:
    """Return the CSS colour for a tone, such as red for "negative", at a strength of `depth`.

    `depth` is from 0 to 1. The colour is translucent, so it suits both light and dark pages.
    """
    red, green, blue = bytes.fromhex(COLOURS[tone][1:])
    return f"rgba({red},{green},{blue},{0.6 * depth:.2f})"


def line_image(chart: LineChart, width: int, height: int = 120) -> str:
    """Draw a line chart as SVG, and return it as a data URI for an HTML `img` tag."""
    plot, points = _Plot(38, width - 44, 8, height - 22, (0, 1), chart.axis), chart.points
    ends = [(point.position, point.interval) for point in points if point.interval]
    band = [plot.at(x, low) for x, (low, _) in ends]
    band += [plot.at(x, high) for x, (_, high) in reversed(ends)]
    firm = [
        f"M{plot.at(one.position, one.value)}L{plot.at(other.position, other.value)}"
        for one, other in pairwise(points)
        if not (one.is_small or other.is_small)
    ]
    shapes = {"band": band, "firm": firm, "labels": list(_period_labels(chart, plot))}
    colour = COLOURS[chart.tone]
    return _image("trend.svg", width, height, chart=chart, plot=plot, colour=colour, **shapes)


def scatter_image(chart: Scatter, width: int, height: int = 340) -> str:
    """Draw a scatter chart as SVG, and return it as a data URI for an HTML `img` tag."""
    plot = _Plot(34, width - 18, 30, height - 44, chart.x_axis, chart.y_axis)
    ticks = [
        [tick for tick in round_ticks(low, high) if low - 1e-9 <= tick <= high + 1e-9]
        for low, high in (chart.x_axis, chart.y_axis)
    ]
    labels = _dot_labels(chart, plot, _Box(plot.left, plot.top - 8, width - plot.left, height - 66))
    shapes = {"x_ticks": ticks[0], "y_ticks": ticks[1], "labels": labels, "colours": COLOURS}
    return _image("scatter.svg", width, height, chart=chart, plot=plot, **shapes)


def _period_labels(chart: LineChart, plot: _Plot) -> Iterator[tuple[str, float, str]]:
    """Yield (text, x position, text anchor) for each label on a line chart's time axis.

    The first and last periods are always labelled, and those between only where there is room.
    """
    first, *others = [(point.label, plot.x(point.position)) for point in chart.points]
    most = int((plot.right - plot.left + 60) / 2 / 6)

    def fitted(label: str) -> str:
        return label if len(label) <= most else f"{label[: most - 1]}…"

    yield fitted(first[0]), first[1] - 10, "start"
    if not others:
        return
    *between, last = others
    taken, end = first[1] + 6 * len(first[0]), last[1] - 6 * len(last[0])
    for label, x in between:
        if taken + 24 < x - 3 * len(label) and x + 3 * len(label) < end - 12:
            taken = x + 3 * len(label)
            yield label, x, "middle"
    yield fitted(last[0]), last[1] + 16, "end"


def label_sides(
    centres: Sequence[tuple[float, float]], widths: Sequence[float], size: tuple[float, float]
) -> list[str]:
    """Choose on which side of each dot in a scatter chart to put its label.

    Returns "right", "left", "above" or "below" for each dot: the side where the label overlaps
    other dots and labels least. `widths` are the labels' widths, and `size` is the plot's.
    """
    return [side for side, _ in _placed(centres, widths, _Box(0, 0, *size), SIDES)]


def _dot_labels(chart: Scatter, plot: _Plot, room: _Box) -> list[_Box]:
    centres = [(plot.x(dot.x), plot.y(dot.y)) for dot in chart.dots]
    widths = [_LETTER_WIDTH * len(dot.label) for dot in chart.dots]
    return [box for _, box in _placed(centres, widths, room, (*SIDES, *_CORNERS))]


def _placed(
    centres: Sequence[tuple[float, float]],
    widths: Sequence[float],
    room: _Box,
    sides: Sequence[str],
) -> Iterator[tuple[str, _Box]]:
    """Yield the side and the rectangle for each dot's label in a scatter chart.

    Labels are placed one at a time. Each takes whichever of `sides` overlaps the dots and earlier
    labels least, with a penalty for reaching outside `room`.
    """
    taken = [_Box(x - 6, y - 6, 12, 12) for x, y in centres]
    for (x, y), width in zip(centres, widths, strict=True):
        places = _places_around(x, y, width)
        clutter = [_clutter(places[side], taken, room) for side in sides]
        side = sides[clutter.index(min(clutter))]
        taken.append(places[side])
        yield side, places[side]


def _places_around(x: float, y: float, width: float) -> dict[str, _Box]:
    right, left, middle = x + 9, x - 9 - width, x - width / 2
    level, above, below = y - _LINE_HEIGHT / 2, y - 7 - _LINE_HEIGHT, y + 7
    spots = [(right, level), (left, level), (middle, above), (middle, below)]
    spots += [(side, rise) for side in (x, x - width) for rise in (above, below)]
    return {name: _Box(*at, width) for name, at in zip((*SIDES, *_CORNERS), spots, strict=True)}


def _clutter(box: _Box, taken: Sequence[_Box], room: _Box) -> float:
    outside = box.width * box.height - box.overlap(room)
    return round(sum(map(box.overlap, taken)) + 3 * outside, 1)


def _image(template: str, width: int, height: int, **values: Any) -> str:
    image = render(template, width=width, height=height, **values)
    return "data:image/svg+xml;base64," + b64encode(image.encode("utf-8")).decode()
