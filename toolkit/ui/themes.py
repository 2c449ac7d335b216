"""The list in which the user reviews and edits a codebook's themes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import ipywidgets as widgets

from toolkit.analysis.theme_rows import ThemeRow, ThemeRows
from toolkit.codebook import Code, Codebook
from toolkit.errors import ToolkitError
from toolkit.question import OTHER
from toolkit.ui.controls import Pager, Screen, row, show, stack
from toolkit.ui.pane import Listener, Notice

# Returns the work that finds the rows behind the themes, or None if there is none to do. Its
# argument says whether the matcher may be run for that.
RowFinder = Callable[[bool], Callable[[], ThemeRows] | None]

_CODES_A_PAGE = 8
_ROWS_A_PAGE = 4


class _Opened(NamedTuple):
    """The theme whose rows are shown. `rows` is None while they are being found."""

    key: str
    found: ThemeRows | None = None
    rows: list[ThemeRow] | None = None
    first: int = 0
    total: int = 0


class ThemeList(widgets.VBox):
    """Shows a codebook for editing, and passes each edited copy to the callback `edited`.

    Each button refers to its code by an earlier name, kept in `origins`, and not by the current
    one. So a click that arrives just after the code was renamed still finds it.
    """

    def __init__(
        self,
        notice: Notice,
        edited: Callable[[Codebook], object],
        undo: Listener,
        row_finder: RowFinder | None,
    ) -> None:
        self.may_match = False
        self._edited, self._row_finder = edited, row_finder
        self.book: Codebook | None = None
        self._can_undo = False
        self._ticked: list[str] = []
        self._sizes: Mapping[Any, int] = {}
        self._found: ThemeRows | None = None
        self._opened: str | None = None
        self._first_row = 0
        self._counting = Notice()
        self._pager = Pager(notice, _CODES_A_PAGE, self._draw)
        self.tools = Screen(notice, add=self._add, merge=self._merge, drop=self._drop, undo=undo)
        self.lines = Screen(
            notice,
            tick=self._tick,
            rename=self._rename,
            describe=self._describe,
            remove_example=self._remove_example,
            open=self._open,
            turn_rows=self._turn_rows,
        )
        super().__init__([stack(row(self.tools, self._pager), self._counting, self.lines)])

    @property
    def codes(self) -> list[Code]:
        """Return the codebook's codes, each with its latest row count as its `size`."""
        return [replace(c, size=self._sizes.get(c.name, c.size)) for c in self.book or ()]

    def load(self, book: Codebook | None, *, can_undo: bool) -> None:
        self.book, self._can_undo, self._sizes = book, can_undo, {}
        keys = {code.origins[0] for code in book or ()}
        self._ticked = [key for key in self._ticked if key in keys]
        self._opened = self._opened if self._opened in {*keys, OTHER} else None
        self._found = None
        self._counting.background.drop()
        self._draw()

    def recount(self) -> None:
        """Find each theme's rows and size again, in the background."""
        self._found = None
        self._counting.background.drop()
        work = None
        with suppress(ToolkitError):  # there may be no table or no column yet
            work = self.book and self._row_finder and self._row_finder(self.may_match)
        if work:
            self._counting.background.start(work, self._counted, failed=self._close)
        else:
            self._opened = None
        self._draw()

    def turn_to_the_end(self) -> None:
        self._pager.rewind(len(self.codes))
        self._draw()

    def _counted(self, found: ThemeRows) -> None:
        self._found, self._sizes, self._first_row = found, found.sizes, 0
        self._draw()

    def _close(self, _: object = None) -> None:
        self._opened = None
        self._draw()

    def _name_of(self, key: str) -> str:
        for code in self.book or ():
            if key in code.origins:
                return code.name
        raise ToolkitError("That code is no longer in the list.")

    def _copy(self) -> Codebook:
        return Codebook(self.codes)

    def _add(self, name: str) -> None:
        self._edited(Codebook([*self.codes, name]))
        self.turn_to_the_end()

    def _rename(self, key: str, name: str) -> None:
        self._edited(self._copy().rename(self._name_of(key), name))

    def _describe(self, key: str, part: str, text: Any) -> None:
        self._edited(self._copy().edit(self._name_of(key), **{part: text}))

    def _remove_example(self, key: str, example: str) -> None:
        book, name = self._copy(), self._name_of(key)
        self._edited(book.edit(name, examples=[x for x in book[name].examples if x != example]))

    def _merge(self) -> None:
        merged = self._copy().merge(map(self._name_of, self._ticked))
        self._ticked = []
        self._edited(merged)

    def _drop(self) -> None:
        self._edited(self._copy().drop(map(self._name_of, self._ticked)))

    def _tick(self, key: str, ticked: bool) -> None:
        self._ticked = [other for other in self._ticked if other != key] + [key] * ticked
        self._draw()

    def _open(self, key: str) -> None:
        assert self._row_finder
        if not self._found and not self._counting.background.wanted:
            work = self._row_finder(True)
            assert work
            self.may_match = True
            self._counting.background.start(work, self._counted, failed=self._close)
        self._opened, self._first_row = None if key == self._opened else key, 0
        self._draw()

    def _turn_rows(self, pages: int) -> None:
        self._first_row = max(0, self._first_row + pages * _ROWS_A_PAGE)
        self._draw()

    def _rows_to_show(self) -> _Opened | None:
        key, found, first = self._opened, self._found, self._first_row
        if key is None:
            return None
        if found is None:
            return _Opened(key)
        name = next((code.name for code in self.codes if key in code.origins), OTHER)
        rows = found.rows(name, slice(first, first + _ROWS_A_PAGE))
        return _Opened(key, found, rows, first, len(found.quotes[name]))

    def _draw(self) -> None:
        codes = self.codes
        page = self._pager.page(len(codes))
        is_last_page = page.stop == len(codes)
        others = self._sizes.get(OTHER) if is_last_page and OTHER not in (self.book or ()) else 0
        self.tools.draw("themes.tools", self._ticked, self._can_undo)
        arguments = codes[page], self._ticked, others, self._rows_to_show(), bool(self._row_finder)
        self.lines.draw("themes.codes", codes, *arguments)
        show(codes, self.lines)
