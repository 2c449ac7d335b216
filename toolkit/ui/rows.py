"""A result's rows: filtered, and a page at a time."""

from functools import partial
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from toolkit.analysis import Result
from toolkit.results.shares import UNKNOWN, answer_values
from toolkit.ui import markup
from toolkit.ui.controls import Pager, field, offer, row, show, stack
from toolkit.ui.overview import in_order, listed_fields
from toolkit.ui.step import Notice, Task

_STATUSES = {"done": "done", "error": "failed", "skipped": "blank", "pending": "pending"}


class RowsView(widgets.VBox):
    def __init__(self) -> None:
        self.notice, self._table = Notice(), widgets.HTML()
        self._task = Task(self.notice)
        self._all = self._found = pd.DataFrame()
        self.status, self.answer = widgets.Dropdown(), widgets.Dropdown()
        self.search = widgets.Text(placeholder="any text")
        self._pager = Pager(self.notice, 8, self._draw)
        self._answer_field = field("Answer", self.answer, "wide")
        filters = (field("Status", self.status), self._answer_field, field("Contains", self.search))
        super().__init__([stack(row(*filters, self._pager), self.notice, self._table)])
        for control in (self.status, self.answer, self.search):
            self.notice.on(control, self._filter)

    def load(self, result: Result) -> None:
        frame, answers = result.numbered(), in_order(result)
        places = [place for place, name in enumerate(frame.columns) if name in answers]
        order = [*frame.columns[: places[0]], *answers]
        self._all = frame[[*order, *(name for name in frame.columns if name not in order)]]
        statuses = [(f"{_STATUSES[key]} ({n:,})", key) for key, n in result.counts.items() if n]
        offer(self.status, [("all", None), *statuses])
        values = [
            (f"{name}: {v}", (name, v)) for name, vs in listed_fields(result).items() for v in vs
        ]
        offer(self.answer, [("any", None), *values])
        show(self._answer_field, values)
        self._filter()

    def _filter(self) -> None:
        wanted = (self.status.value, self.answer.value, self.search.value.strip())
        self._task.start(partial(_matching, self._all, *wanted), self._filtered)

    def _filtered(self, found: pd.DataFrame) -> None:
        self._found = found
        self._pager.rewind()
        self._draw()

    def _draw(self) -> None:
        rows = self._found.iloc[self._pager.page(len(self._found))]
        self._table.value = (
            rows_html(rows) if len(rows) else markup.notice("No row matches.", "empty")
        )


def rows_html(rows: pd.DataFrame, *, longest: int = 600) -> str:
    """Result rows, without the columns that say nothing of them."""
    quiet = {"status": "done", "warnings": "", "error": ""}
    unused = [name for name, usual in quiet.items() if (rows[name] == usual).all()]
    shown = rows.drop(columns=unused).rename(columns={"row_number": "row", "group_number": "group"})
    return markup.table(shown, longest=longest, failed=(rows["status"] == "error").tolist())


def _matching(
    frame: pd.DataFrame, status: str | None, answer: tuple[str, Any] | None, text: str
) -> pd.DataFrame:
    if status:
        frame = frame.loc[(frame["status"] == status).to_numpy()]
    if answer:
        name, wanted = answer
        frame = frame.loc[(frame["status"] == "done").to_numpy()]
        values = (UNKNOWN if value is None else value for value in answer_values(frame[name]))
        frame = frame.loc[[wanted in v if isinstance(v, list) else wanted == v for v in values]]
    if text:
        columns = (cells.astype("str").str for _, cells in frame.items())
        hits = [cells.contains(text, case=False, regex=False).to_numpy() for cells in columns]
        frame = frame.loc[np.any(hits, axis=0)]
    return frame
