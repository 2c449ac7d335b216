"""Render the workbench's templates, and format values and messages for them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from os.path import commonprefix
from typing import Any

import jinja2
import pandas as pd

from toolkit.charts import environment, short
from toolkit.checks import as_cell
from toolkit.config import explain
from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option
from toolkit.progress import duration, money
from toolkit.results import percent, words
from toolkit.tables import holds_dates, plain_value

Options = list[tuple[str, Any]]
NOTHING: Options = [("(nothing)", None)]
_HEAD = 22


def render(macro: str, *arguments: Any) -> str:
    """Render a macro as HTML. "parts.notice" is the macro `notice` in templates/parts.html."""
    return str(part(macro)(*arguments)).strip().encode("utf-8", "replace").decode()


def part(name: str) -> Any:
    """Return a macro or a variable that a template defines, such as "parts.CONTROLS"."""
    file, name = name.split(".")
    return getattr(templates.get_template(f"{file}.html").module, name)


def told(error: BaseException) -> str:
    return in_panel_words(explain(error))


def in_panel_words(*messages: object) -> str:
    """The messages, one to a line, with each option named by the control that sets it."""
    controls: dict[object, str] = part("parts.CONTROLS")

    def control(option: Option) -> str:
        for_this_value = controls.get(f"{option.name}={option.value}")
        return for_this_value or controls.get(option.name) or str(option)

    return Message.joined("\n", messages).spelled(control)


def parsed(typed: str, what: str, *, least: float = -math.inf, whole: bool = False) -> Any:
    """Read a number that the user typed. A blank gives None."""
    if not (text := typed.strip().removeprefix("$")):
        return None
    for kind in (int,) if whole else (int, float):
        with suppress(ValueError):
            if least <= kind(text) < math.inf:
                return kind(text)
    wanted = f"a {'whole ' * whole}number" + f" of at least {least:g}" * (least > -math.inf)
    raise ToolkitError(f"{what} must be {wanted}, in plain digits, not {text!r}.")


def value_words(value: object, longest: int = 120) -> str:
    """Format a cell or an answer as text of at most `longest` characters."""
    value = as_cell(plain_value(value))
    if isinstance(value, list):
        value = "; ".join(value_words(item, longest) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return short(value, longest)


def column_options(frame: pd.DataFrame, questions: Mapping[Any, str]) -> Options:
    """List menu options for a table's columns. A date column also gets one for each period."""
    options: Options = []
    for name, title in _short_names(frame.columns, questions).items():
        periods = (
            ("month", "week", "quarter", "year")
            if holds_dates(frame.loc[:, [name]].iloc[:, 0])
            else ()
        )
        options += [(title, name), *((f"{title}: {p}", f"{name}:{p}") for p in periods)]
    return options


def _short_names(names: Iterable[Hashable], questions: Mapping[Any, str]) -> dict[Hashable, str]:
    """Make a menu title for each column.

    Menus are narrow, so where long names start alike, the part that differs is put first.
    """
    full = {
        name: f"{name} · {questions[name]}" if name in questions else str(name) for name in names
    }
    titles: dict[str, str] = {}
    for head, group in groupby(sorted(full.values()), lambda text: text[:_HEAD]):
        alike = list(group)
        start = commonprefix(alike).rfind(" ") + 1 if alike[1:] else 0  # noqa: RUF071
        titles |= {text: f"…{text[start:]} ({head}…)" if start else text for text in alike}
    return {name: titles[text] for name, text in full.items()}


templates = environment("toolkit.ui")
templates.undefined = jinja2.StrictUndefined
templates.policies["json.dumps_kwargs"] = {"default": value_words}
templates.globals["zip"] = zip
templates.filters |= {"clip": value_words, "words": words, "in_panel_words": in_panel_words}
templates.filters |= {"duration": duration, "money": money, "percent": percent, "repr": repr}
templates.filters["joined"] = lambda messages, between: Message.joined(between, messages)
templates.filters["counted"] = lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}"
