"""Small charts and tables as HTML that suits any notebook theme. Text in them stays text."""

import math
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import cycle, groupby

import numpy as np
import pandas as pd

from toolkit.tables import as_text, plain_values

MUTED = "color:var(--jp-ui-font-color2,#666)"
_LINE = "1px solid var(--jp-border-color2,#ddd)"
_CELL = f"padding:4px 10px;text-align:left;vertical-align:top;border-bottom:{_LINE}"
_COLOURS = {"positive": "#3f9d6b", "neutral": "#8b96a3", "negative": "#d4574e"}
_ACCENT = "#4a7fc1"
_SERIES = (_ACCENT, "#e09a2d", "#3f9d6b", "#d4574e", "#9168b8", "#8b96a3", "#35aab8", "#9c6b4a")
_SVG = "data:image/svg+xml;base64,"


def panel(*parts: str) -> str:
    """Wrap finished HTML, so that no `$` in it is taken for the start of a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def heading(text: str) -> str:
    return f'<div style="font-weight:600;font-size:1.1em">{escape(text)}</div>'


def remark(text: str) -> str:
    return f'<div style="{MUTED};margin-top:4px">{escape(text)}</div>' if text else ""


def bar_chart(title: str, bars: Iterable[tuple[object, float, str]]) -> str:
    """Horizontal bars, each given as (label, length from 0 to 1, caption)."""
    rows = "".join(_bar(str(label), length, caption) for label, length, caption in bars)
    grid = "display:grid;grid-template-columns:fit-content(45%) 1fr auto;gap:4px 10px"
    return _figure(title, f'<div style="{grid};align-items:center;line-height:1.4">{rows}</div>')


def line_chart(title: str, frame: pd.DataFrame, layout: str = "{:g}") -> str:
    """A line for each column, along the index. `layout` writes the numbers on the scale."""
    key = " ".join(
        f'<span style="white-space:nowrap;margin-right:10px"><span style="color:{colour}">●</span> '
        f"{_shown(str(name), 60)}</span>"
        for name, colour in zip(frame.columns, cycle(_SERIES))
    )
    # As an image, since JupyterLab strips inline SVG from a notebook that it did not run itself.
    image = b64encode(_plot(frame, layout).encode("utf-8", "replace")).decode("ascii")
    return _figure(title, f'<img alt="{escape(title)}" src="{_SVG}{image}"><div>{key}</div>')


def table(frame: pd.DataFrame, *, longest: int = 160, failed: Sequence[bool] = ()) -> str:
    """A frame's cells without its index, long ones shortened and `failed` rows tinted."""
    head = "".join(_heading(str(name)) for name in frame.columns)
    columns = [plain_values(column) for _, column in frame.items()]
    rows = []
    for position, values in enumerate(zip(*columns, strict=True)):
        tint = "rgba(212,87,78,.14)" if position < len(failed) and failed[position] else "none"
        cells = "".join(_cell(_shown(value, longest)) for value in values)
        rows.append(f'<tr style="background:{tint}">{cells}</tr>')
    return (
        '<div style="overflow-x:auto"><table style="border-collapse:collapse;table-layout:auto;'
        f'margin:8px 0;line-height:1.4"><tr style="background:none">{head}</tr>{"".join(rows)}'
        "</table></div>"
    )


def _heading(name: str) -> str:
    return f'<th style="{_CELL}">{re.sub("(?<=[_.])", "<wbr>", escape(name))}</th>'


def _cell(html: str) -> str:
    """A date or a name stays on its line, and a sentence is not squeezed into a ribbon."""
    fit = "white-space:nowrap" if len(html) <= 20 else f"min-width:{min(len(html) // 2, 20)}ch"
    return f'<td style="{_CELL};{fit}">{html}</td>'


def _figure(title: str, body: str) -> str:
    return (
        '<div style="display:inline-block;vertical-align:top;width:380px;max-width:100%;'
        f'margin:8px 32px 8px 0"><div style="font-weight:600;margin-bottom:6px">{escape(title)}'
        f"</div>{body}</div>"
    )


def _plot(frame: pd.DataFrame, layout: str) -> str:
    values = frame.to_numpy(dtype=float, na_value=np.nan)
    ticks = _ticks(values[np.isfinite(values)])
    xs = 44 + 330 * (np.arange(len(frame)) + 0.5) / max(len(frame), 1)

    def height(numbers: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(numbers, ticks[[0, -1]], [174, 10]))

    parts = [
        f'<path d="M44 {y:.1f}H374" stroke="#888" opacity=".3"/>'
        f'<text x="38" y="{y + 4:.1f}" text-anchor="end">{escape(layout.format(tick))}</text>'
        for tick, y in zip(ticks, height(ticks), strict=True)
    ]
    for x, label in list(zip(xs, frame.index, strict=True))[:: -math.ceil(len(frame) / 6) or 1]:
        parts.append(f'<text x="{x:.1f}" y="194" text-anchor="middle">{_shown(label, 12)}</text>')
    for column, colour in zip(values.T, cycle(_SERIES)):
        parts += _line(zip(xs, height(column), strict=True), colour)
    style = 'width="380" height="200" font-family="sans-serif" font-size="12" fill="#808080"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {style}>{"".join(parts)}</svg>'


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers that span the values and zero."""
    low, high = values.min(initial=0), values.max(initial=0)
    least = (high - low or 1) / 5
    step = next(s for n in (1, 2, 5, 10) if (s := n * 10 ** math.floor(math.log10(least))) >= least)
    return np.arange(math.floor(low / step), math.ceil((low + 5 * least) / step) + 1) * float(step)


def _line(points: Iterable[tuple[float, float]], colour: str) -> Iterator[str]:
    """A missing value leaves a gap."""
    for known, stretch in groupby(points, key=lambda point: math.isfinite(point[1])):
        if known:
            spots = [(f"{x:.1f}", f"{y:.1f}") for x, y in stretch]
            path = " ".join(map(",".join, spots))
            yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
            yield from (f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in spots)


def _bar(label: str, length: float, caption: str) -> str:
    width = 100 * min(length, 1) if length > 0 else 0
    fill = f"height:14px;width:{width:.1f}%;background:{_COLOURS.get(label, _ACCENT)}"
    return (
        f'<span style="overflow-wrap:anywhere">{_shown(label, 60)}</span>'
        f'<div style="background:rgba(128,128,128,.14)"><div style="{fill}"></div></div>'
        f'<span style="text-align:right;{MUTED}">{escape(caption)}</span>'
    )


def _shown(value: object, longest: int) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    text = "" if value is None else as_text(value).encode("utf-8", "replace").decode()
    return escape(text if len(text) <= longest else f"{text[: longest - 1]}…")
