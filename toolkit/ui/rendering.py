"""Render the workbench's templates, and format values and messages for them."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import jinja2

from toolkit.charts import environment, short
from toolkit.checks import as_cell
from toolkit.checks.toggling import tone_choices, tones_of
from toolkit.config import explain
from toolkit.mentions import layouts
from toolkit.messages import Message, Option
from toolkit.progress import duration, money
from toolkit.results import percent, words
from toolkit.run import Run
from toolkit.tables import plain_value
from toolkit.text.markup import without_markup


class Piece(NamedTuple):
    """A stretch of a row's text, which is highlighted if `is_quoted`.

    `labels` are the codes whose quotes end here.
    """

    text: str
    is_quoted: bool
    labels: list[Any]


def render(macro: str, *arguments: Any) -> str:
    """Render a macro as HTML. "parts.notice" is the macro `notice` in templates/parts.html."""
    return str(part(macro)(*arguments)).strip().encode("utf-8", "replace").decode()


def part(name: str) -> Any:
    """Return a macro or a variable that a template defines, such as "parts.CONTROLS"."""
    file, name = name.split(".")
    return getattr(templates.get_template(f"{file}.html").module, name)


def error_text(error: BaseException) -> str:
    """An error's message, as the panel shows it."""
    return in_panel_words(explain(error))


def in_panel_words(*messages: object) -> str:
    """Join messages, one to a line, naming each option by the workbench control that sets it."""
    controls: dict[object, str] = part("parts.CONTROLS")

    def control(option: Option) -> str:
        for_this_value = controls.get(f"{option.name}={option.value}")
        return for_this_value or controls.get(option.name) or str(option)

    return Message.joined("\n", messages).spelled(control)


def value_words(value: object, longest: int = 120) -> str:
    """Format a cell or an answer as text of at most `longest` characters."""
    value = as_cell(plain_value(value))
    if isinstance(value, list):
        value = "; ".join(value_words(item, longest) for item in value if item is not None)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return short(value, longest)


def heading(name: object, longest: int = 600) -> str:
    """A column's name or a survey's question on one line, without the HTML of a survey tool."""
    return short(" ".join(without_markup(str(name)).text.split()) or str(name), longest)


def marked(text: str, quotes: Mapping[Any, Iterable[str]]) -> list[Piece]:
    """Split `text` into pieces wherever a quote starts or ends, so that quotes can be highlighted.

    `quotes` maps each label, such as a code's name, to the passages of `text` that were quoted for
    it.
    """
    spans = [
        (start, start + len(quote), label)
        for label, own in quotes.items()
        for quote in own
        if quote and (start := text.find(quote)) >= 0
    ]
    edges = sorted({0, len(text), *(edge for span in spans for edge in span[:2])})
    return [
        Piece(
            text[start:end],
            any(first <= start < last for first, last, _ in spans),
            list(dict.fromkeys(label for _, last, label in spans if last == end)),
        )
        for start, end in pairwise(edges)
    ]


def quotes_in(run: Run, cells: Mapping[Any, Any]) -> dict[Any, list[str]]:
    """Map each code (theme) in one row's answers to the passages that were quoted to support it.

    `cells` is that row of the run's result, by column name.
    """
    quotes: dict[Any, list[str]] = {}
    for column, layout in layouts(run.fields).items():
        for mention in layout.read(cells[column]):
            quotes.setdefault(mention.code, []).extend(filter(None, [mention.quote]))
    return quotes


templates = environment("toolkit.ui")
templates.undefined = jinja2.StrictUndefined
templates.policies["json.dumps_kwargs"] = {"default": value_words}
templates.globals |= {
    "zip": zip,
    "marked": marked,
    "quotes_in": quotes_in,
    "tones_of": tones_of,
    "tone_choices": tone_choices,
}
templates.filters |= {"clip": value_words, "heading": heading, "in_panel_words": in_panel_words}
templates.filters["words"] = lambda name: words(heading(name))
templates.filters |= {"duration": duration, "money": money, "percent": percent, "repr": repr}
templates.filters["joined"] = lambda messages, between: Message.joined(between, messages)
templates.filters["counted"] = lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}"
