"""Pieces of HTML. Every argument is text, and is escaped here, unless it is named `html`."""

from collections.abc import Iterable, Sequence
from html import escape

import pandas as pd

from toolkit import charts


def text(value: object, style: str = "", *, longest: int | None = None) -> str:
    words = str(value).encode("utf-8", "replace").decode()
    if longest and len(words) > longest:
        words = f"{words[: longest - 1]}…"
    return box(style, escape(words))


def box(style: str, *html: str) -> str:
    """Finished HTML in a block, with one class of style.css for each word of `style`."""
    classes = " ".join(f"rs-{name}" for name in style.split())
    return f'<div class="{classes}">{"".join(html)}</div>'


def notice(words: str, kind: str = "info") -> str:
    role = "alert" if kind == "error" else "status"
    return f'<div role="{role}">{text(words, f"notice {kind}")}</div>' if words else ""


def tiles(facts: Iterable[tuple[str, object, str]]) -> str:
    """Headline figures, each given as (label, figure, remark)."""
    cards = (
        box("tile", text(label, "muted"), text(figure, "figure"), text(remark, "muted"))
        for label, figure, remark in facts
    )
    return box("tiles", *cards)


def meter(*parts: tuple[float, str]) -> str:
    """A bar filled by these parts, each given as (length from 0 to 1, style)."""
    fills = (
        f'<div class="rs-{style}" style="width:{length:.2%}"></div>' for length, style in parts
    )
    return box("meter", *fills)


def table(frame: pd.DataFrame, *, longest: int = 200, failed: Sequence[bool] = ()) -> str:
    return box("table", charts.table(frame, longest=longest, failed=failed))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def names(labels: Sequence[object], most: int = 6) -> str:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(str, labels[:most])) + rest
