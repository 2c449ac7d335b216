"""Small charts and tables as HTML that suits any notebook theme. Text in them stays text."""

from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

from toolkit.tables import plain_values
from toolkit.tables.values import as_text

MUTED = "color:var(--jp-ui-font-color2,#666)"
_LINE = "1px solid var(--jp-border-color2,#ddd)"
_COLOURS = {"positive": "#3f9d6b", "neutral": "#8b96a3", "negative": "#d4574e"}
_ACCENT = "#4a7fc1"


def panel(*parts: str) -> str:
    """Wrap finished HTML, so that no `$` in it is taken for the start of a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def bar_chart(title: str, bars: Iterable[tuple[object, float, str]]) -> str:
    """Horizontal bars, each given as (label, length from 0 to 1, caption)."""
    rows = "".join(_bar(str(label), length, caption) for label, length, caption in bars)
    grid = "display:grid;grid-template-columns:fit-content(45%) 1fr auto;gap:4px 10px"
    return (
        '<div style="display:inline-block;vertical-align:top;width:380px;max-width:100%;'
        f'margin:8px 32px 8px 0"><div style="font-weight:600;margin-bottom:6px">{escape(title)}'
        f'</div><div style="{grid};align-items:center;line-height:1.4">{rows}</div></div>'
    )


def table(frame: pd.DataFrame, *, longest: int = 160, failed: Sequence[bool] = ()) -> str:
    """A frame's cells without its index, long ones shortened and `failed` rows tinted."""
    cell = f"padding:4px 10px;text-align:left;vertical-align:top;border-bottom:{_LINE}"
    head = "".join(f'<th style="{cell}">{escape(str(name))}</th>' for name in frame.columns)
    columns = [plain_values(column) for _, column in frame.items()]
    rows = []
    for position, values in enumerate(zip(*columns, strict=True)):
        tint = "rgba(212,87,78,.14)" if position < len(failed) and failed[position] else "none"
        cells = "".join(f'<td style="{cell}">{_shown(value, longest)}</td>' for value in values)
        rows.append(f'<tr style="background:{tint}">{cells}</tr>')
    return (
        '<div style="overflow-x:auto"><table style="border-collapse:collapse;table-layout:auto;'
        f'margin:8px 0;line-height:1.4"><tr style="background:none">{head}</tr>{"".join(rows)}'
        "</table></div>"
    )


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
