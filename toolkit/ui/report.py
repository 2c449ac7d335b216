"""Step 6: the report of a run. Clicking a figure shows the rows that it counts."""

import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.analysis import Result, history, open_run
from toolkit.counting import Answers
from toolkit.recipe import OUR_COLUMNS
from toolkit.reporting import Crosstab, Findings, period_name, words
from toolkit.results import Summary, run_of, summary_of
from toolkit.results.earlier import answers_to_test
from toolkit.tables import DateError, segment
from toolkit.ui.controls import (
    BadDates,
    Cards,
    Download,
    Menu,
    Pager,
    Screen,
    box,
    number,
    row,
    show,
    stack,
)
from toolkit.ui.pane import Choices, Listener, Notice, Pane
from toolkit.ui.rows import Pairs, RowList, result_path
from toolkit.ui.wording import NOTHING, Options, column_options, part, render, value_words

_MOST_RUNS = 200
_MOST_VALUES = 500
_MOST_TRENDS = 30
_SEGMENTS_A_PAGE = 12
_SCORE = re.compile(r"rating|score|stars|nps", re.IGNORECASE)


class Report(Pane):
    """Shows a result's findings, breakdowns and rows, with buttons to download them.

    Args:
        result: The result to show, from `Analysis.run` or `toolkit.open_run`. The user can also
            pick any past run from a menu.

    Example:
        toolkit.ui.Report(result)
    """

    _MENUS = ("by", "and_by", "over", "score", "weight", "respondent", "only", "only_value")
    _SAVED = (*_MENUS, "min_base", "bad_dates")

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result: Result | None = None
        # The columns that the menus were last filled with.
        self._columns: list[Hashable] | None = []
        self._written = Notice()
        self._counting = Notice()
        self._listing = Notice().background
        self.outdated = widgets.HTML(render("report.outdated"), layout={"display": "none"})
        self.runs = self._on(Menu("Run", style="wide"), lambda: self._open(self.runs.value))
        self.downloads = {
            kind: Download(self._written, title, partial(self._export, kind))
            for kind, title in part("report.DOWNLOADS").items()
        }
        self.by = Menu("Break down by")
        self.and_by = Menu("and by")
        self.over = Menu("Over time")
        self.score = Menu("Score")
        self.weight = Menu("Weight")
        self.respondent = Menu("Written by")
        self.only = Menu("Only where")
        self.only_value = Menu("is")
        self.min_base = box("Least base", "30", "narrow", live=False)
        # Clear the filter's value when its column changes.
        self._counting.on(self.only, partial(setattr, self.only_value, "wanted", None))
        settings = [self._counting.on(getattr(self, n), self.recount) for n in self._SAVED[:-1]]
        self.view = Cards(self.notice, part("report.VIEWS"), self._show)
        self.view.value = "findings"
        self.bad_dates = BadDates(self._counting, self.recount)
        self.findings = Screen(self._counting, behind=self._show_behind)
        self.breakdown = Breakdown(self._counting, self.recount, self._show_behind)
        self.rows = RowList(partial(setattr, self, "_current", False))
        views = (
            self.view,
            self.bad_dates,
            self._counting,
            self.findings,
            self.breakdown,
            self.rows,
        )
        self._body = stack(row(*settings, style="even"), *views)
        top = row(self.runs, *self.downloads.values(), style="downloads")
        self._lay_out(top, self._written, self.outdated, self.notice, self._body)
        self.load(result)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments for `Result.findings`, as chosen in the menus."""
        chosen = {name: self.bad_dates.spec(getattr(self, name)) for name in self._MENUS[:-1]}
        by = dict.fromkeys([chosen.pop("by"), chosen.pop("and_by")] if self.by.index else [])
        only = chosen.pop("only")
        filtered = self.only.index and self.only_value.index
        settings = {name: chosen[name] for name in ("over", "score", "weight", "respondent")} | {
            "by": [spec for spec in by if spec is not None] or None,
            "where": {only: self.only_value.value} if filtered else None,
            "min_base": number(self.min_base, whole=True),
        }
        return {name: value for name, value in settings.items() if value is not None}

    def load(self, result: Result | None) -> None:
        """Show another result.

        Args:
            result: The result, or None to show just the list of past runs.

        Example:
            report = toolkit.ui.Report()
            report.load(result)
        """
        with self.notice.acting():
            self.result, self.findings.html = result, ""
            self.sizes: dict[Any, int] = {}
            # Whether the findings on screen are up to date.
            self._current = False
            self._only_listed: Hashable = ()
            self._background.drop()
            self._counting.background.drop()
            self._written.clear()
            self.catch_up()
            show(False, self._body, self.outdated, *self.downloads.values())
            if result:
                self._background.start(lambda: summary_of(result).answers, self._offer, "Counting…")
            else:
                self.notice.say("A run's report appears here. Past runs are in the list.", "empty")
            self._changed()

    def recount(self) -> None:
        """Count again, with the current settings and checks."""
        self._current = False
        if self.result and not self._background.wanted:
            self._show()
            self._changed()

    def fetch(self, result_of: Callable[[], Result]) -> None:
        """Call `result_of` in the background, and show the result that it returns."""
        self._background.start(result_of, self.load, "Opening the run…")

    def choices(self) -> Choices:
        return super().choices() | {"run": self.result and self.result.run_id}

    def restore(self, choices: Mapping[str, Any]) -> None:
        if choices["run"]:
            self._columns = None
            super().restore(choices)
            self._open(choices["run"])

    def catch_up(self) -> None:
        self._listing.start(past_runs, self._listed)

    def _open(self, run_id: str) -> None:
        if run_id:
            self.fetch(partial(open_run, run_id))

    def _listed(self, runs: dict[str, str]) -> None:
        chosen = self.runs.wanted = self.result.run_id if self.result else ""
        unsaved = {} if chosen in runs else {chosen: "This run" if chosen else ""}
        self.runs.offer((title, run_id) for run_id, title in (unsaved | runs).items())

    def _offer(self, answers: Answers) -> None:
        assert self.result
        recipe = self.result.analysis
        source = self.result.about.source
        ours = {*answers.fields, *OUR_COLUMNS, *recipe.origin_columns, "group_number"}
        kept = answers.frame.iloc[:: len(answers.frame) // 2000 + 1].drop(
            columns=[*ours], errors="ignore"
        )
        columns = column_options(kept, source.get("questions") or {})
        numbers = [(t, name) for t, name in columns if name in kept.select_dtypes("number")]
        cuts = columns + [(f"Answer: {words(name)}", name) for name in answers.listed]
        offers = {"by": cuts, "and_by": cuts, "only": cuts, "score": numbers, "weight": numbers}
        offers["respondent"] = [(title, spec) for title, spec in columns if spec in kept]
        offers["over"] = [(title, spec) for title, spec in columns if spec not in kept]
        new = self._columns not in (None, [*kept.columns])
        self._columns = [*kept.columns]
        suggested = _suggestions(kept, offers) if new else {}
        for name, options in offers.items():
            menu = getattr(self, name)
            menu.offer(NOTHING + options)
            menu.wanted = menu.value if menu.index else suggested.get(name)
            show(options, menu)
        self.breakdown.field.offer((words(name), name) for name in _countable(answers))
        self.rows.offer(self.result, answers.listed)
        show(True, self._body, *self.downloads.values())
        show(answers.listed and answers.done.any(), self.downloads["brief"])
        show("options" in source and not recipe.group_by, self.downloads["copy"])
        self.recount()

    def _show(self, title: str = "", behind: Pairs = ()) -> None:
        """Update the view that is open. The other views are updated when they are opened."""
        view = self.view.value
        result = self.result
        only = self.bad_dates.spec(self.only)
        for name in part("report.VIEWS"):
            show(name == view, getattr(self, name))
        show(self.by.index, self.and_by)
        show(self.only.index, self.only_value)
        if not result or (view == "findings" and self._current):
            return
        self.bad_dates.html = ""
        count = partial(self._counting.background.start, busy="Counting…", failed=self._failed)
        if only != self._only_listed:
            count(partial(_values_of, result, only), partial(self._offer_values, only))
        elif view == "findings":
            count(partial(_findings, result, self.settings), self._drawn)
        elif view == "breakdown":
            count(self.breakdown.counting(result, self.settings), self.breakdown.take)
        else:
            self._counting.background.drop()
            self.rows.load(self.settings.get("where", {}), title, behind)

    def _failed(self, error: Exception) -> None:
        # Hide the old figures, which were counted with other settings.
        show(False, self.findings, self.breakdown)
        self.bad_dates.tell(error)

    def _offer_values(self, only: Hashable, options: Options) -> None:
        self._only_listed = only
        self.only_value.offer([("(any)", None), *options])
        self._show()

    def _drawn(self, drawn: tuple[str, dict[Any, int]]) -> None:
        self.findings.html, sizes = drawn
        self.sizes = self.sizes if "where" in self.settings else sizes
        self._current = True
        self._changed()

    def _show_behind(self, title: str, behind: Pairs) -> None:
        self.view.value = "rows"
        self._show(title, behind)

    def _export(self, kind: str) -> Callable[[], Path]:
        result, settings = self.result, self.settings
        assert result
        own = Path(result.about.source.get("path", ""))
        path = partial(result_path, result)
        writers = {
            "brief": lambda: result.findings(**settings).to_html(path("-brief.html")),
            "xlsx": lambda: result.to_excel(path(".xlsx"), **for_workbook(settings)),
            "copy": lambda: result.add_to(own, path(f"-coded{own.suffix}")),
            "json": lambda: result.to_json(path(".json")),
        }
        return writers[kind]


class Breakdown(widgets.VBox):
    """Shows one field by segment and over time. Sorting and paging do not count again."""

    def __init__(self, notice: Notice, changed: Listener, behind: Callable[..., object]) -> None:
        self._table: dict[str, Any] = {}
        self.field = notice.on(Menu("Showing"), changed)
        self.segments = notice.on(Menu("For each", style="broad"), changed)
        self._pager = Pager(notice, _SEGMENTS_A_PAGE, self._draw)
        self.cells = Screen(notice, behind=behind, sort=self._sort, slide=self._slide)
        super().__init__([stack(row(self.field, self.segments, self._pager), self.cells)])

    def counting(self, result: Result, settings: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        by = settings.get("by", [])
        cuts = [(spec,) for spec in [*by, settings.get("over")] if spec is not None]
        cuts += [tuple(by)] * (len(by) > 1)
        self.segments.offer((" and ".join(map(words, cut)), cut) for cut in cuts)
        if not (cuts and self.field.options and result.counts["done"]):
            return dict
        return partial(_breakdown, result, self.field.value, [*self.segments.value], settings)

    def take(self, table: dict[str, Any]) -> None:
        if any(table.get(key) != self._table.get(key) for key in ("field", "by")):
            many = len(table.get("lines", ())) > _SEGMENTS_A_PAGE and ":" not in str(table["by"])
            self._order: tuple[Any, bool] = ("base" if many else None, True)
            self._first_value = 0
            self._pager.rewind()
        self._table = table
        show(table, self.field, self.segments, self._pager)
        self._draw()

    def _sort(self, key: Any) -> None:
        self._order = (key, self._order != (key, True))
        self._pager.rewind()
        self._draw()

    def _slide(self, first: int) -> None:
        self._first_value = first
        self._draw()

    def _draw(self) -> None:
        """Draw a page of segments, sorted by a value's share, by base, or in their own order.

        When sorted by a share, segments that are too small to rank come last.
        """
        if not self._table:
            return self.cells.draw("report.no_breakdown")
        (key, falling) = self._order
        lines = self._table["lines"]
        if key is None:
            lines = lines if falling else lines[::-1]
        elif key == "base":
            lines = sorted(lines, key=lambda line: line["base"], reverse=falling)
        else:
            (value,) = key
            sign = -1 if falling else 1
            lines = sorted(lines, key=lambda n: (n["small"], sign * n["figures"].get(value, 0)))
        page = lines[self._pager.page(len(lines))]
        return self.cells.draw(
            "report.breakdown", self._table, page, self._order, self._first_value
        )


def for_workbook(settings: dict[str, Any]) -> dict[str, Any]:
    """Select the report's settings that `Result.to_excel` also takes."""
    return {name: settings[name] for name in ("by", "weight", "where") if name in settings}


def past_runs() -> dict[str, str]:
    """The title of each saved run, by its id."""
    return {
        str(run["run_id"]): f"{datetime.fromisoformat(run['started']):%d %b %H:%M:%S} · "
        + "{input} · {preset} · {model} · {done:,} of {rows:,}".format_map(run).lstrip(" ·")
        for run in history().head(_MOST_RUNS).to_dict("records")
    }


def _findings(result: Result, settings: dict[str, Any]) -> tuple[str, dict[Any, int]]:
    """Return the findings as HTML, and the number of rows for each value of the first field."""
    summary = summary_of(result)
    answers = summary.answers
    how = {name: settings.get(name) for name in ("weight", "where")}
    rows = answers.rows(how["where"])
    found = result.findings(**settings) if answers.listed and len(rows) else None
    charts = dict(found.composer.shares) if found else {}
    sizes = [table.set_index("value")["count"].astype(int).to_dict() for table in charts.values()]
    for name in _countable(answers).keys() - answers.listed if len(rows) else ():
        charts[name] = _bars(answers, name, **how)
    if "negativity_score" in charts:
        rows = rows[np.argsort(-answers.numbers_in("negativity_score")[rows], kind="stable")]
    first = answers.final.iloc[rows[:200]].set_axis(answers.numbers[rows[:200]])
    page = render("report.overview", summary, found and _sentences(found, summary), charts, first)
    return page, sizes[0] if sizes else {}


def _sentences(found: Findings, summary: Summary) -> dict[str, Any]:
    """What the panel says of the findings. The commonest values come last, beside their chart."""
    overview = found.overview
    headlines = [each for some in overview.headlines.values() for each in some]
    columns = [summary.label(spec) for spec in found.search.scope.by]
    return {
        "headlines": sorted(headlines, key=lambda each: each.kind == "top"),
        "remarks": overview.remarks,
        "columns": [name.removesuffix("?") if ":" in name else name for name in columns],
        "more": overview.other_findings,
        "caveats": overview.caveats,
    }


def _bars(answers: Answers, name: str, weight: Hashable, where: Any) -> pd.DataFrame:
    """Count the rows in each band of a number field, or with each of the commonest texts."""
    table = counting.sizes(answers, name, weight, where)
    if not _countable(answers)[name]:
        return table.nlargest(_MOST_VALUES, "share")
    (table.attrs,) = _means(counting.shares(answers, name, None, weight, where))
    return table


def _means(shares: pd.DataFrame) -> list[dict[Any, float]]:
    """Return the mean of each segment, or an empty dict for one that has no numbers."""
    return [{} if np.isnan(mean) else {"mean": mean} for mean in counting.means(shares)["mean"]]


def _breakdown(result: Result, field: str, by: list[Any], settings: dict[str, Any]) -> Choices:
    how = {key: settings[key] for key in ("weight", "where", "min_base") if key in settings}
    answers = answers_to_test(run_of(result))
    if field in answers.listed and len(by) == 1:
        # The other columns are held constant too, so that the marks are those of the findings.
        table = Crosstab.of_search(result.findings(**settings).search, field, by[0])
    else:
        table = Crosstab.of(answers, field, by, **how, respondent=settings.get("respondent"))
    is_number = _countable(answers)[field]
    lines = table.lines()
    if is_number:
        figures = _means(table)
        whole = counting.shares(answers, field, None, how.get("weight"), how.get("where"))
        (overall,) = _means(whole)
    else:
        figures = [{value: cell.share for value, cell in line["cells"].items()} for line in lines]
        overall = dict(sorted(table.attrs["all"].items(), key=lambda pair: -pair[1]))
    lines = [line | {"figures": found} for line, found in zip(lines, figures, strict=True)]
    trends = {}
    if "over" in settings and field in answers.listed:
        dated, _ = counting.without_stray_dates(answers, settings["over"])
        periods = Crosstab.of(dated, field, settings["over"], **how)
        trends = {value: periods.trend(value, 280) for value in [*overall][:_MOST_TRENDS]}
    counted = {"field": field, "by": by, "is_mean": is_number}
    return counted | {"lines": lines, "all": overall, "trends": trends}


def _countable(answers: Answers) -> dict[str, bool]:
    """The fields that get a chart, and whether each is a number."""
    kinds = {
        name: path.spec["type"] in ("number", "integer") for name, path in answers.paths.items()
    }
    return {n: kind for n, kind in kinds.items() if kind or n in answers.listed or n == "category"}


def _values_of(result: Result, spec: Hashable) -> Options:
    labels = (
        []
        if spec is None
        else summary_of(result).answers.cut(spec, bands=True).labels[:_MOST_VALUES]
    )
    return [(period_name(value_words(label)), label) for label in labels]


def _suggestions(kept: pd.DataFrame, offers: dict[str, Options]) -> dict[str, Hashable]:
    """Suggest the first settings: segment columns with few values, a date column and a score."""
    periods, numbers = ([spec for _, spec in offers[name]] for name in ("over", "score"))
    texts = [name for name in kept if name not in numbers and f"{name}:month" not in periods]
    few = [name for name in texts if 1 < kept[name].astype("str").nunique() <= len(kept) / 4]
    scores = [name for name in numbers if _SCORE.search(str(name))]
    found: dict[str, Any] = {
        "by": few,
        "and_by": few[1:],
        "over": _coarse_enough(kept, periods),
        "score": scores,
    }
    return {name: choices[0] for name, choices in found.items() if choices}


def _coarse_enough(kept: pd.DataFrame, periods: list[str]) -> list[str]:
    """Keep the period lengths that give at most 24 periods, so that each has rows to test."""
    with suppress(DateError):
        return [spec for spec in periods[:4] if segment(kept, f"{spec}?").nunique() <= 24]
    return periods
