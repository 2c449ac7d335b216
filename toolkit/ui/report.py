"""Step 6: the report of a run, present or past."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from toolkit.analysis import Result, history, open_run
from toolkit.files import project
from toolkit.ui.browser import Download
from toolkit.ui.controls import Segments, field, offer, row, show, stack
from toolkit.ui.overview import breakdown_html, charted_fields, overview_html
from toolkit.ui.rows import RowsView
from toolkit.ui.step import Notice, Step, Task

_MOST_RUNS = 200
_OURS = ("status", "warnings", "error", "group_number", "group_size", "similarity")


class Report(Step):
    """Tiles, charts, breakdowns, rows and downloads of `result`, or of a past run."""

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result: Result | None = None
        self.runs = widgets.Dropdown()
        self._saved, self._segment_notice = Notice(), Notice()
        self.excel = Download(self._saved, "Download Excel", partial(self._export, "xlsx"))
        self.json = Download(self._saved, "Raw JSON", partial(self._export, "json"))
        self.segments = Segments(self._segment_notice, "Break down by", self._break_down)
        self.measure, self.rows = widgets.Dropdown(), RowsView()
        self._overview, self._breakdown = widgets.HTML(), widgets.HTML()
        self._opening, self._drawing = Task(self.notice), Task(self.notice)
        self._listing, self._splitting = Task(Notice()), Task(self._segment_notice)
        self._measure_field = field("showing", self.measure)
        self._downloads = row(self.excel.add_class("rs-primary"), self.json)
        self._by = stack(
            row(self.segments, self._measure_field),
            self._segment_notice,
            self._breakdown,
            style="section",
        )
        self._view = stack(self._overview, self._by, stack(self.rows, style="section"))
        top = row(field("Run", self.runs, "wide"), self._downloads)
        self._lay_out(top, self._saved, self.notice, self._view)
        self.on(self.runs, self._reopen)
        self._segment_notice.on(self.measure, self._break_down)
        self.load(result)

    def load(self, result: Result | None) -> None:
        with self.notice.acting():
            self.result = result
            self._opening.drop()
            self._saved.clear()
            self._listing.start(past_runs, self._listed)
            show(self._view, False)
            show(self._downloads, result)
            if result:
                self._drawing.start(partial(overview_html, result), self._drawn, "Counting…")
            else:
                self._drawing.drop()
                self.notice.say("A run's report appears here. Past runs are in the list.", "empty")
            self._changed()

    def recount(self) -> None:
        """Take in the checks that were made since the report was drawn."""
        if self.result and self._view.layout.display != "none":
            show_it = partial(setattr, self._overview, "value")
            self._drawing.start(partial(overview_html, self.result), show_it)

    def fetch(self, result_of: Callable[[], Result]) -> None:
        self._opening.start(result_of, self.load, "Opening the run…")

    def _listed(self, runs: dict[str, str]) -> None:
        chosen = self.result.run_id if self.result else ""
        unsaved = {} if chosen in runs else {chosen: "This run" if chosen else ""}
        offer(self.runs, [(title, run_id) for run_id, title in (unsaved | runs).items()])
        self.runs.value = chosen

    def _reopen(self) -> None:
        if self.runs.value:
            self.fetch(partial(open_run, self.runs.value))

    def _drawn(self, overview: str) -> None:
        result = self.result
        assert result
        self._overview.value = overview
        kept = result.frame.drop(columns=[*result.fields, *_OURS], errors="ignore")
        measures = charted_fields(result) if result.counts["done"] else []
        self.segments.offer_columns(kept if measures else kept[[]])
        offer(self.measure, [(name, name) for name in measures])
        show(self._by, measures and kept.shape[1])
        self._break_down()
        self.rows.load(result)
        show(self._view, True)

    def _break_down(self) -> None:
        self._splitting.drop()
        self._segment_notice.clear()
        self._breakdown.value = ""
        show(self._measure_field, self.segments.by)
        if self.result and self.segments.by:
            work = partial(breakdown_html, self.result, self.measure.value, self.segments.by)
            self._splitting.start(work, partial(setattr, self._breakdown, "value"), "Counting…")

    def _export(self, suffix: str) -> Callable[[], Path]:
        result = self.result
        assert result
        path = output_path(result, suffix)
        if suffix == "json":
            return partial(result.to_json, path)
        return partial(result.to_excel, path, by=self.segments.by or None)


def output_path(result: Result, suffix: str) -> Path:
    stem = re.sub(r"\W+", "-", Path(result.about.file_name).stem)[:60] or "table"
    return project() / "output" / f"{stem}-{result.run_id}.{suffix}"


def past_runs() -> dict[str, str]:
    return {
        str(run["run_id"]): _title(run) for run in history().head(_MOST_RUNS).to_dict("records")
    }


def _title(run: dict[Any, Any]) -> str:
    started = f"{datetime.fromisoformat(run['started']):%d %b %H:%M:%S}"
    size = f"{run['done']:,} of {run['rows']:,}"
    return " · ".join(filter(None, [started, run["input"], run["preset"], run["model"], size]))
