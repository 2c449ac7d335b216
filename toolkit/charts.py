"""Small charts and tables as HTML that suits any notebook theme. Text in them stays text."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from toolkit.tables import as_text, plain_values


def render(template: str, **values: Any) -> Markup:
    """A file of `toolkit/templates`, filled in. Every value is escaped, unless it is Markup."""
    page = _templates().get_template(template).render(values)
    return Markup(page.encode("utf-8", "replace").decode())  # half a character cannot be shown


def panel(*parts: str) -> Markup:
    """Wrap finished HTML, so that no `$` in it is taken for the start of a formula."""
    return render("panel.html", parts=map(Markup, parts))


def bar_chart(title: str, bars: Iterable[tuple[object, float, str]]) -> Markup:
    """Horizontal bars, each given as (label, length from 0 to 1, caption)."""
    return render("bars.html", title=title, bars=bars)


def table(frame: pd.DataFrame, *, longest: int = 160, failed: Sequence[bool] = ()) -> Markup:
    """A frame's cells without its index, long ones shortened and `failed` rows tinted."""
    rows = zip(*(plain_values(column) for _, column in frame.items()), strict=True)
    return render("table.html", names=frame.columns, rows=rows, longest=longest, failed=failed)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("toolkit"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"short": _short, "percent": "{:.0%}".format, "number": "{:,}".format}
    templates.globals["table"] = table
    return templates


def _short(value: object, longest: int = 60) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    text = "" if value is None else as_text(value)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
