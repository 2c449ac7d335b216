"""Small controls and layouts that several steps use."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import ipywidgets as widgets
import pandas as pd

from toolkit.errors import ToolkitError
from toolkit.tables import looks_like_date, plain_values
from toolkit.ui import markup
from toolkit.ui.step import Notice


def styled(widget: Any, style: str) -> Any:
    for name in style.split():
        widget.add_class(f"rs-{name}")
    return widget


def row(*parts: widgets.Widget, style: str = "") -> widgets.HBox:
    return styled(widgets.HBox(parts), f"row {style}")


def stack(*parts: widgets.Widget, style: str = "") -> widgets.VBox:
    return styled(widgets.VBox(parts), f"stack {style}")


def label(words: str, style: str = "muted") -> widgets.HTML:
    return widgets.HTML(markup.text(words, style))


def field(title: str, control: widgets.Widget, style: str = "") -> widgets.VBox:
    """A control under its title."""
    return styled(widgets.VBox([label(title, "label"), control]), f"field {style}")


def button(words: str, icon: str = "", style: str = "", tooltip: str = "") -> widgets.Button:
    return styled(widgets.Button(description=words, icon=icon, tooltip=tooltip or None), style)


def tick(words: str = "", tooltip: str = "") -> widgets.Checkbox:
    return widgets.Checkbox(description=words, tooltip=tooltip or None, indent=False)


def show(widget: widgets.Widget, visible: object) -> None:
    widget.layout.display = None if visible else "none"


def offer(menu: widgets.Dropdown, options: Iterable[tuple[str, Any]]) -> None:
    """Replace a menu's options, keeping the choice if it is still among them."""
    chosen, options = menu.value, tuple(options)
    if options != menu.options:
        menu.options = options
        values = [value for _, value in options]
        menu.index = values.index(chosen) if chosen in values else 0 if values else None


def number(box: widgets.Text, what: str) -> Any:
    """What was typed into a box that may be left blank."""
    typed = box.value.strip().removeprefix("$")
    if not typed:
        return None
    for kind in (int, float):
        try:
            return kind(typed)
        except ValueError:
            continue
    raise ToolkitError(f"{what} must be a number, such as 2 or 0.5, not {typed!r}.")


class Pager(widgets.HBox):
    """Says which rows of a long list are shown, and calls `draw` when a page is turned."""

    def __init__(self, notice: Notice, size: int, draw: Callable[[], object]) -> None:
        self._size, self._draw, self._first = size, draw, 0
        self._place = widgets.HTML()
        self.back = button("", "chevron-left", "icon", "Previous page")
        self.forward = button("", "chevron-right", "icon", "Next page")
        super().__init__([self._place, self.back, self.forward])
        styled(self, "row pager")
        notice.on(self.back, lambda: self._turn(-1))
        notice.on(self.forward, lambda: self._turn(1))

    def rewind(self, first: int = 0) -> None:
        self._first = first

    def page(self, total: int) -> slice:
        self._first = max(0, min(self._first, (total - 1) // self._size * self._size))
        last = min(self._first + self._size, total)
        span = "–".join(dict.fromkeys([f"{self._first + 1:,}", f"{last:,}"]))
        self._place.value = markup.text(f"{span} of {total:,}", "muted")
        self.back.disabled, self.forward.disabled = not self._first, last == total
        show(self, total > self._size)
        return slice(self._first, last)

    def _turn(self, pages: int) -> None:
        self._first += pages * self._size
        self._draw()


class Segments(widgets.HBox):
    """Two menus of columns, and of their dates' periods, to group or break down by."""

    def __init__(self, notice: Notice, title: str, changed: Callable[[], object]) -> None:
        self.first, self.second = widgets.Dropdown(), widgets.Dropdown()
        super().__init__([field(title, self.first), field("and by", self.second)])
        styled(self, "row")
        self._changed = changed
        notice.on(self.first, self._chosen)
        notice.on(self.second, self._chosen)

    @property
    def by(self) -> list[Hashable]:
        chosen = [] if self.first.value is None else [self.first.value, self.second.value]
        return [spec for spec in dict.fromkeys(chosen) if spec is not None]

    def offer_columns(self, frame: pd.DataFrame) -> None:
        options: list[tuple[str, Hashable]] = [("(nothing)", None)]
        for name, cells in frame.head(50).items():
            options.append((str(name), name))
            if _holds_dates(cells):
                periods = ("week", "month", "quarter", "year")
                options += [(f"{name}: {period}", f"{name}:{period}") for period in periods]
        offer(self.first, options)
        offer(self.second, options)
        show(self.children[1], self.by)

    def _chosen(self) -> None:
        show(self.children[1], self.by)
        self._changed()


def _holds_dates(cells: pd.Series) -> bool:
    texts = (cell for cell in plain_values(cells) if isinstance(cell, str))
    return cells.dtype.kind == "M" or any(map(looks_like_date, texts))
