"""A brief laid out as HTML, as text for a terminal, and as the sheets of a workbook."""

import textwrap
from collections.abc import Hashable, Iterator, Mapping, Sequence

import pandas as pd

from toolkit.charts import render
from toolkit.reporting import drawing
from toolkit.reporting.brief import Brief, Name, Overview
from toolkit.tables import AnySheet, Block, BlockSheet, Sheet, StyledSheet

_ROWS_IN_A_CELL = 10
_TEXT_WIDTH = 96


def as_html(brief: Brief, *, whole_page: bool) -> str:
    """Render a report as HTML that contains no script.

    If `whole_page` is true, it is a complete document. Otherwise it is a fragment for a notebook.
    """
    helpers = {
        "kind_of": lambda block: type(block).__name__,
        "is_name": lambda part: isinstance(part, Name),
        "colours": drawing.COLOURS,
        "tint": drawing.tint,
        "bar_span": drawing.bar_span,
        "line_image": drawing.line_image,
        "scatter_image": drawing.scatter_image,
    }
    return str(render("brief.html", brief=brief, whole_page=whole_page, **helpers))


def as_text(overview: Overview) -> str:
    """Format the brief's opening summary as plain text for a terminal."""

    def wrapped(text: str, indent: str = "") -> str:
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        lines = textwrap.wrap(printable, _TEXT_WIDTH - len(indent), break_on_hyphens=False)
        return "\n".join(indent + line for line in lines)

    top = "\n".join(
        map(wrapped, filter(None, [overview.title, overview.subtitle, overview.warning]))
    )
    answers = [
        f"{wrapped(each.question)}\n{wrapped(f'{each.lead} {each.detail}', '  ')}"
        for each in overview.headlines
    ]
    return "\n\n".join([top, *answers])


def as_sheets(
    overview: Overview,
    findings: pd.DataFrame,
    shares: Sequence[Block],
    banner: StyledSheet | None,
    crosstabs: Mapping[Hashable, Sequence[Block]],
    facts: Sequence[tuple[str, str]],
) -> Iterator[AnySheet]:
    """Yield the sheets of the findings workbook: findings, shares, banner, crosstabs and method."""
    table = findings[[*dict.fromkeys(["kind", "sentence", *findings])]]
    table = table.round(dict.fromkeys(["figure", "low", "high", "against"], 4) | {"base": 1})
    table["q"] = [float(f"{q:.2g}") for q in table["q"]]
    table["rows"] = [_first_rows(rows) for rows in table["rows"]]
    yield Sheet("findings", table)
    yield BlockSheet("shares", shares)
    if banner:
        yield banner
    for column, blocks in crosstabs.items():
        yield BlockSheet(f"by {column}", blocks)
    notes = [("Note", str(note)) for note in [*overview.caveats, *overview.remarks]]
    method = Block("How it was made", pd.DataFrame([*notes, *facts]), header=False)
    yield BlockSheet("method", [method])


def _first_rows(rows: Sequence[int]) -> str:
    return ", ".join(map(str, rows[:_ROWS_IN_A_CELL])) + ", …" * (len(rows) > _ROWS_IN_A_CELL)
