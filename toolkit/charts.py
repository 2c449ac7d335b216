"""Draws small charts and tables as HTML that suits any notebook theme. All text is escaped."""

import math
from base64 import b64encode
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from toolkit.tables import as_text, plain_values


def render(template: str, **values: Any) -> Markup:
    """A file of `toolkit/templates`, filled in. Every value is escaped, unless it is Markup."""
    page = environment("toolkit").get_template(template).render(values)
    return Markup(page.encode("utf-8", "replace").decode())  # half a character cannot be shown


def panel(*parts: str) -> Markup:
    """Join pieces of ready-made HTML into one block for display in a notebook.

    The block is marked so that Jupyter does not take a `$` in it for the start of a formula.
    """
    return render("panel.html", parts=map(Markup, parts))


def bar_chart(title: str, bars: Iterable[tuple[object, float, str]]) -> Markup:
    """Horizontal bars, each given as (label, length from 0 to 1, caption)."""
    return render("bars.html", title=title, bars=bars)


def line_chart(title: str, frame: pd.DataFrame, layout: str = "{:g}") -> Markup:
    """Draw a chart with one line for each column, and the frame's index on the x-axis.

    `layout` is the format string for the numbers on the y-axis.
    """
    values = frame.to_numpy(dtype=float, na_value=np.nan)
    known = values[np.isfinite(values)]
    ticks = round_ticks(known.min(initial=0), known.max(initial=0))
    xs = (44 + 330 * (np.arange(len(frame)) + 0.5) / max(len(frame), 1)).round(1)
    levels, ys = (np.interp(each, ticks[[0, -1]], [174, 10]).round(1) for each in (ticks, values))
    plot = render(
        "lines.svg",
        scale=zip(map(layout.format, ticks), levels, strict=True),
        labels=list(zip(frame.index, xs, strict=True))[:: -math.ceil(len(frame) / 6) or 1],
        lines=[_stretches(zip(xs, column, strict=True)) for column in ys.T],
    )
    # As an image, since JupyterLab strips inline SVG from a notebook that it did not run itself.
    image = b64encode(plot.encode("utf-8")).decode("ascii")
    return render("lines.html", title=title, image=image, names=frame.columns)


def table(frame: pd.DataFrame, *, longest: int = 160, failed: Sequence[bool] = ()) -> Markup:
    """Render a frame as an HTML table, without its index.

    Cells are shortened to `longest` characters. `failed` has a flag for each row, and flagged rows
    are highlighted.
    """
    rows = zip(*(plain_values(column) for _, column in frame.items()), strict=True)
    return render("table.html", names=frame.columns, rows=rows, longest=longest, failed=failed)


@cache
def environment(package: str) -> jinja2.Environment:
    """Return the Jinja environment for a package's `templates` folder, with our filters."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"short": short, "percent": "{:.0%}".format, "number": "{:,}".format}
    templates.globals["table"] = table
    return templates


def short(value: object, longest: int = 60) -> str:
    """Convert a value to text, and shorten it with an ellipsis to `longest` characters."""
    if isinstance(value, list) and all(isinstance(item, str | None) for item in value):
        value = "; ".join(filter(None, value))
    text = "" if value is None else as_text(value)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def round_ticks(low: float, high: float) -> np.ndarray:
    """About five evenly spaced round numbers that span a range."""
    least = (high - low or 1) / 5
    step = next(s for n in (1, 2, 5, 10) if (s := n * 10 ** math.floor(math.log10(least))) >= least)
    return np.arange(math.floor(low / step), math.ceil((low + 5 * least) / step) + 1) * float(step)


def _stretches(points: Iterable[tuple[float, float]]) -> list[list[tuple[float, float]]]:
    """Split a line's points into unbroken runs, so that a missing value leaves a gap."""
    parts = groupby(points, key=lambda point: math.isfinite(point[1]))
    return [list(stretch) for known, stretch in parts if known]
