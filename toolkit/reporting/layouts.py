"""A brief laid out as HTML, as text for a terminal, and as the sheets of a workbook."""

from base64 import b64encode
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, pairwise

import pandas as pd

from toolkit.charts import render
from toolkit.reporting.earlier_brief import Brief, LineChart, Name, Overview
from toolkit.tables import Block, BlockSheet, Sheet

# The margins of a line chart's plot, and the heights of its top and its baseline, in pixels.
_LEFT, _RIGHT, _TOP, _BASELINE = 40, 44, 8, 76
_ROWS_IN_A_CELL = 10


def as_html(brief: Brief, *, whole_page: bool) -> str:
    """One page with no script, or the same without its head, to show inside a notebook."""
    helpers = {"kind_of": _kind_of, "is_name": _is_name, "line_image": line_image, "tint": _tint}
    return str(render("brief.html", brief=brief, whole_page=whole_page, **helpers))


def as_text(overview: Overview) -> str:
    """The first screen, with a line for each sentence."""
    headlines = (each.sentence for each in chain.from_iterable(overview.headlines.values()))
    return "\n".join(map(str, [*overview.caveats, *headlines, *overview.remarks]))


def as_sheets(
    overview: Overview,
    findings: pd.DataFrame,
    shares: Sequence[Block],
    crosstabs: Mapping[Hashable, Sequence[Block]],
    facts: Sequence[tuple[str, str]],
) -> Iterator[Sheet | BlockSheet]:
    """The findings, the shares, a sheet of crosstabs for each column, and the method."""
    table = findings[[*dict.fromkeys(["kind", "sentence", *findings])]]
    table = table.round(dict.fromkeys(["figure", "low", "high", "against"], 4) | {"base": 1})
    table["q"] = [float(f"{q:.2g}") for q in table["q"]]
    table["rows"] = [_first_rows(rows) for rows in table["rows"]]
    yield Sheet("findings", table)
    yield BlockSheet("shares", shares)
    for column, blocks in crosstabs.items():
        yield BlockSheet(f"by {column}", blocks)
    notes = [("Note", str(note)) for note in [*overview.caveats, *overview.remarks]]
    method = Block("How it was made", pd.DataFrame([*notes, *facts]), header=False)
    yield BlockSheet("method", [method])


def line_image(chart: LineChart, width: int) -> str:
    """A line chart as the `src` of an image. Notebooks strip SVG that stands in the page itself."""

    def place(position: float, share: float) -> str:
        return f"{_LEFT + (width - _LEFT - _RIGHT) * position:.1f},{height(share):.1f}"

    def height(share: float) -> float:
        return _BASELINE - (_BASELINE - _TOP) * min(share / chart.axis_end, 1)

    points = chart.points
    ends = [(point.position, point.interval) for point in points if point.interval]
    band = [place(x, low) for x, (low, _) in ends] + [place(x, high) for x, (_, high) in ends[::-1]]
    firm = [
        f"M{place(one.position, one.share)}L{place(other.position, other.share)}"
        for one, other in pairwise(points)
        if not (one.is_small or other.is_small)
    ]
    line = [place(point.position, point.share) for point in points]
    shapes = {"line": line, "band": band, "firm": firm, "last_height": height(points[-1].share)}
    image = render("trend.svg", chart=chart, width=width, **shapes)
    return "data:image/svg+xml;base64," + b64encode(image.encode("utf-8")).decode()


def _kind_of(block: object) -> str:
    return type(block).__name__


def _is_name(part: str) -> bool:
    return isinstance(part, Name)


def _tint(colour: str, gap: float) -> str:
    """A colour mixed with white, deeper for a wider gap. Mail programs have no transparency."""
    depth = min(2 * abs(gap), 0.55)
    channels = (int(colour[at : at + 2], 16) for at in (1, 3, 5))
    return "#" + "".join(f"{int(255 - (255 - channel) * depth):02x}" for channel in channels)


def _first_rows(rows: Sequence[int]) -> str:
    return ", ".join(map(str, rows[:_ROWS_IN_A_CELL])) + ", …" * (len(rows) > _ROWS_IN_A_CELL)
