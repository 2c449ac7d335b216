"""Drop-down menus, and the options that list a table's columns."""

from collections.abc import Hashable, Iterable, Mapping
from datetime import datetime
from itertools import groupby
from os.path import commonprefix
from typing import Any

import ipywidgets as widgets
import pandas as pd
import traitlets

from toolkit.analysis import history
from toolkit.counting.proposal import MOST_PERIODS
from toolkit.tables import holds_dates
from toolkit.ui.controls import styled
from toolkit.ui.rendering import heading

Options = list[tuple[str, Any]]
NOTHING: Options = [("(nothing)", None)]
SEGMENT_TITLES = ("Break down by", "and by", "and also by")
_HEAD = 22
_MOST_RUNS = 200


class Menu(widgets.Dropdown):
    """A drop-down menu whose options can change.

    Setting `wanted` chooses a value as soon as it is among the options, which may be later.
    """

    options: tuple[tuple[str, Any], ...]
    _awaited: tuple[Any, ...] = ()

    def __init__(self, title: str, options: Options | None = None, style: str = "") -> None:
        super().__init__(description=title)
        self.offer(options or ())
        styled(self, f"field {style}")

    @traitlets.observe("value")
    def _propagate_value(self, change: Any) -> None:
        """Let an option whose value is None stay selected. A plain Dropdown would go blank."""
        values = [value for _, value in self.options]
        self.index = values.index(change.new) if change.new in values else None

    @property
    def wanted(self) -> Any:
        return self._awaited[0] if self._awaited else self.value

    @wanted.setter
    def wanted(self, value: Any) -> None:
        self._awaited = (value,)
        self.offer(self.options, final=False)

    def show(self, options: Iterable[tuple[str, Any]], chosen: Any) -> None:
        """Replace the options, and choose this value, or else the first."""
        self._awaited = (chosen,)
        self.offer(options)

    def offer(self, options: Iterable[tuple[str, Any]], *, final: bool = True) -> None:
        """Replace the menu's options, keeping the current choice if it is still among them.

        Otherwise the first option is chosen. With `final=False`, a value that was set through
        `wanted` but is still missing will be chosen if a later call offers it.
        """
        chosen = self.wanted
        options = tuple(options)
        values = [value for _, value in options]
        if options != self.options:
            self.options = options
        self.index = values.index(chosen) if chosen in values else 0 if values else None
        if final or chosen in values:
            self._awaited = ()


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


def time_options(frame: pd.DataFrame, options: Options) -> Options:
    """Pick the menu options that can serve as time: date periods, then columns with few values."""
    columns = frame.loc[:, ~frame.columns.duplicated()]
    few = {name for name, cells in columns.items() if cells.astype("str").nunique() <= MOST_PERIODS}
    periods = [(title, spec) for title, spec in options if spec not in frame]
    return periods + [(title, spec) for title, spec in options if spec in few]


def past_runs() -> dict[str, str]:
    """The title of each saved run, by its id."""
    return {
        str(run["run_id"]): f"{datetime.fromisoformat(run['started']):%d %b %H:%M:%S} · "
        + "{input} · {preset} · {model} · {done:,} of {rows:,}".format_map(run).lstrip(" ·")
        for run in history().head(_MOST_RUNS).to_dict("records")
    }


def _short_names(names: Iterable[Hashable], questions: Mapping[Any, str]) -> dict[Hashable, str]:
    """Make a menu title for each column.

    Menus are narrow, so where long names start alike, the part that differs is put first.
    """
    full = {
        name: heading(f"{name} · {questions[name]}" if name in questions else name)
        for name in names
    }
    titles: dict[str, str] = {}
    for head, group in groupby(sorted(full.values()), lambda text: text[:_HEAD]):
        alike = list(group)
        start = commonprefix(alike).rfind(" ") + 1 if alike[1:] else 0  # noqa: RUF071
        titles |= {text: f"…{text[start:]} ({head}…)" if start else text for text in alike}
    return {name: titles[text] for name, text in full.items()}
