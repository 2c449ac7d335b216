"""A list of a result's rows, with filters and pages, in which answers can be corrected."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np

from toolkit.checks import as_cell
from toolkit.checks.toggling import toggled, with_tones
from toolkit.question import Question
from toolkit.results import Result, Summary, run_of, summary_of, words
from toolkit.tables import plain_values
from toolkit.ui.controls import Download, Pager, Screen, box, output_path, row, stack
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Listener, Notice
from toolkit.ui.rendering import part, value_words

# Pairs of a column or answer field, and a value.
Pairs = Sequence[tuple[Any, Any]]


class RowList(widgets.VBox):
    """The rows of a result. `corrected` is called after each correction."""

    def __init__(self, corrected: Listener) -> None:
        self.notice, self._corrected = Notice(), corrected
        self._where: dict[Any, Any] | None = None
        self._title = ""
        self._behind: Pairs = ()
        self._open = -1
        self._found = np.arange(0)
        self.status = self.notice.on(Menu("Status", style="narrow"), self._filter)
        self.answer = self.notice.on(Menu("Answer", style="broad"), self._filter)
        self.search = self.notice.on(box("Contains", "any text"), self._filter)
        self.download = Download(self.notice, "Download these rows", self._export)
        self._pager = Pager(self.notice, 6, self._draw)
        self.lines = Screen(
            self.notice,
            open=self._edit,
            all=self._narrow,
            correct=self._correct,
            toggle=self._toggle,
            tone=self._set_tone,
        )
        filters = row(self.status, self.answer, self.search, self.download, self._pager)
        super().__init__([stack(filters, self.notice, self.lines)])

    def offer(self, result: Result, listed: dict[str, list[Any]]) -> None:
        self._result, self._where = result, None
        statuses = part("report.STATUSES").items()
        counts = summary_of(result).counts
        present = [(f"{name} ({counts[key]:,})", key) for key, name in statuses if counts.get(key)]
        self.status.offer([("all", None), *present])
        values = [(name, value) for name in listed for value in listed[name]]
        answers = [(f"{words(name)}: {value_words(v)}", (name, v)) for name, v in values]
        self.answer.offer([("any", None), *answers])

    def load(self, where: dict[Any, Any], title: str, behind: Pairs) -> None:
        """Show the result's rows that match the filter `where`, under the heading `title`.

        If the user clicked a figure in the report, `behind` holds further (column, value)
        conditions that select the rows which that figure counts.
        """
        if where == self._where and not behind:
            self._filter()
        else:
            self._where = where
            self._narrow(title, behind)

    def _narrow(self, title: str = "", behind: Pairs = ()) -> None:
        self._title = title
        self._behind = behind
        self._open = -1
        self.lines.html = ""
        self.status.index = 0
        self.answer.index = 0
        self.search.value = ""
        self._filter()

    def _filter(self) -> None:
        # A figure counts only answered rows, and the link of a failure ignores the report's filter.
        is_failure = any(name in ("error", "status") for name, _ in self._behind)
        is_figure = (self._title and not is_failure) or self.answer.value
        status = self.status.value or ("done" if is_figure else None)
        wheres = _wheres([*({} if is_failure else self._where or {}).items(), *self._behind])
        wheres += _wheres([self.answer.value] if self.answer.value else [])
        find_rows = partial(_filter_rows, self._result, wheres, status, self.search.value.strip())
        self.notice.background.start(find_rows, self._filtered)

    def _filtered(self, found: tuple[Summary, Any]) -> None:
        self._summary, self._found = found
        self._pager.rewind()
        self._draw()

    def _draw(self) -> None:
        places = self._found[self._pager.page(len(self._found))].tolist()
        page = self._result.frame.iloc[places]
        cells = zip(*(plain_values(column) for _, column in page.items()), strict=True)
        rows = {
            at: dict(zip(page, row, strict=True)) for at, row in zip(places, cells, strict=True)
        }
        sent = dict(zip(places, run_of(self._result).sent(places), strict=True))
        total = len(self._found)
        self.lines.draw("report.rows", self._summary, rows, sent, self._open, self._title, total)

    def _edit(self, place: int) -> None:
        self._open = -1 if place == self._open else place
        self._draw()

    def _toggle(self, place: int, name: str, code: Any) -> None:
        question, value = self._list_in(place, name)
        self._correct(place, name, toggled(question, value, code))

    def _set_tone(self, place: int, name: str, code: Any, tones: str) -> None:
        question, value = self._list_in(place, name)
        self._correct(place, name, with_tones(question, value, code, json.loads(tones)))

    def _list_in(self, place: int, name: str) -> tuple[Question, list[Any]]:
        value = self._summary.answers.cells(name)[place]
        return self._summary.run.question(name), value if isinstance(value, list) else []

    def _correct(self, place: int, name: str, value: object) -> None:
        """Save a correction, or withdraw it if `value` is None.

        The row stays in the list, even if it no longer matches the filter.
        """
        self._result.correct(name, {int(self._summary.answers.numbers[place]): value})
        self._summary = summary_of(self._result)
        self._draw()
        self._corrected()

    def _export(self) -> Callable[[], Path]:
        numbers = run_of(self._result).numbers[self._found].tolist()
        return partial(self._result.to_excel, result_path(self._result, "-rows.xlsx"), rows=numbers)


def result_path(result: Result, ending: str) -> Path:
    stem = Path(result.about.file_name).stem[:60] or "table"
    return output_path(f"{stem}-{result.run_id}", ending)


def _wheres(pairs: Pairs) -> list[dict[Any, Any]]:
    """Turn (column, value) pairs into a list of `where` filters, all of which a row must match.

    A filter is a dict, so it can hold only one value for each column. If the pairs require two
    codes in the same column, the extra one gets a filter of its own.
    """
    together = dict(pairs)
    return [together, *({name: value} for name, value in pairs if together[name] != value)]


def _filter_rows(result: Result, wheres: list[Any], status: str | None, text: str) -> Any:
    summary = summary_of(result)
    answers = summary.answers
    meets = np.all([answers.meeting(where) for where in wheres], axis=0)
    if status:
        meets &= (answers.frame["status"] == status).to_numpy(dtype=bool)
    if text:
        rows = answers.final[meets].drop(columns=["status", *result.analysis.origin_columns])
        rows = rows.assign(**{name: rows[name].map(as_cell) for name in answers.fields})
        columns = (cells.astype("str").str for _, cells in rows.items())
        hits = [cells.contains(text, case=False, regex=False).to_numpy() for cells in columns]
        meets[meets] = np.any(hits, axis=0)
    run_of(result).sent(np.flatnonzero(meets)[:1])  # may read the file again, which is slow
    return summary, np.flatnonzero(meets)
