"""The report of a run. Clicking a figure shows the rows that it counts."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.analysis import Result, open_run
from toolkit.codebook import Code
from toolkit.counting import Answers
from toolkit.reporting import Findings, period_name, words
from toolkit.reporting.exports import free_prefix
from toolkit.results import run_of, summary_of
from toolkit.ui.breakdown import Breakdown, countable
from toolkit.ui.controls import Cards, Download, Screen, row, show, stack
from toolkit.ui.menus import Menu, Options, past_runs
from toolkit.ui.overview import MOST_VALUES, Overview, overview_of
from toolkit.ui.pane import Choices, Notice, Pane, ignore
from toolkit.ui.rendering import part, render, value_words
from toolkit.ui.rows import Pairs, RowList, result_path
from toolkit.ui.settings import MenuContents, ReportSettings, for_workbook


class Report(Pane):
    """Shows a result's findings, breakdowns and rows, with buttons to download them.

    Args:
        result: The result to show, from `Analysis.run` or `toolkit.open_run`. The user can also
            pick any past run from a menu.

    Example:
        toolkit.ui.Report(result)
    """

    def __init__(self, result: Result | None = None) -> None:
        super().__init__()
        self.result: Result | None = None
        # The workbench sets these, to open one of its steps and to add a theme to the codebook.
        self.go: Callable[[str], object] | None = None
        self.add_theme: Callable[[Code], object] = ignore
        self._overview: Overview | None = None
        self._written = Notice()
        self._counting = Notice()
        self._listing = Notice().background
        self.runs = self._on(Menu("Run", style="wide"), lambda: self._open(self.runs.value))
        self.downloads = {
            kind: Download(self._written, title, partial(self._export, kind))
            for kind, title in part("report.DOWNLOADS").items()
        }
        self.controls = ReportSettings(self._counting, self.recount)
        self.view = Cards(self.notice, part("report.VIEWS"), self._show)
        self.view.value = "findings"
        self.findings = Screen(
            self._counting,
            behind=self._show_behind,
            failed=self.show_failed,
            go=lambda step: self.go and self.go(step),
            accept=self._accept,
        )
        self.page = Screen(self._counting)
        self.breakdown = Breakdown(self._counting, self.recount, self._show_behind)
        self.rows = RowList(partial(setattr, self, "_current", False))
        views = (self.findings, self.breakdown, self.rows, self.page)
        self._body = stack(self.controls, self.view, self._counting, *views)
        top = row(self.runs, row(*self.downloads.values(), style="downloads"))
        self._lay_out(top, self._written, self.notice, self._body)
        self.load(result)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments for `Result.findings`, as chosen in the menus."""
        return self.controls.values

    def load(self, result: Result | None) -> None:
        """Show another result.

        Args:
            result: The result, or None to show just the list of past runs.

        Example:
            report = toolkit.ui.Report()
            report.load(result)
        """
        with self.notice.acting():
            self.result, self._overview = result, None
            self.findings.html = self.page.html = ""
            # Whether the findings on screen are up to date.
            self._current = False
            self._only_listed: Hashable = ()
            # The title and the conditions of a figure whose rows are yet to be shown.
            self._clicked: tuple[str, Pairs] = ("", ())
            self._background.drop()
            self._counting.background.drop()
            self._written.clear()
            self.catch_up()
            show(False, self._body, *self.downloads.values())
            if result:
                self._background.start(partial(_prepared, result), self._offer, "Counting…")
            else:
                self.notice.say("A run's report appears here. Past runs are in the list.", "empty")
            self._changed()

    def recount(self) -> None:
        """Recompute the report's figures, with the current settings and latest corrections."""
        self._current = False
        if self.result and not self._background.wanted:
            self._show()
            self._changed()

    def fetch(self, result_of: Callable[[], Result]) -> None:
        """Call `result_of` in the background, and show the result that it returns."""
        self._background.start(result_of, self.load, "Opening the run…")

    def choices(self) -> Choices:
        return self.controls.choices() | {"run": self.result and self.result.run_id}

    def restore(self, choices: Mapping[str, Any]) -> None:
        self.controls.restore(choices)
        self._open(choices["run"])

    def show_failed(self, cause: str | None) -> None:
        """Show the rows that failed with this error, or all that failed.

        Args:
            cause: The text in the rows' column `error`, or None for every failed row.

        Example:
            toolkit.ui.Report(result).show_failed(None)
        """
        self._show_behind(cause or "failed", [("error", cause) if cause else ("status", "error")])

    def catch_up(self) -> None:
        self._listing.start(past_runs, self._listed)

    def _open(self, run_id: str) -> None:
        if run_id:
            self.fetch(partial(open_run, run_id))

    def _listed(self, runs: dict[str, str]) -> None:
        chosen = self.runs.wanted = self.result.run_id if self.result else ""
        unsaved = {} if chosen in runs else {chosen: "This run" if chosen else ""}
        self.runs.offer((title, run_id) for run_id, title in (unsaved | runs).items())

    def _offer(self, counted: tuple[Answers, MenuContents]) -> None:
        assert self.result
        answers, contents = counted
        recipe, source = self.result.analysis, self.result.about.source
        self.controls.offer(contents)
        self.breakdown.field.offer((words(name), name) for name in countable(answers))
        self.rows.offer(self.result, answers.listed)
        show(True, self._body, *self.downloads.values())
        of_findings = (self.downloads[kind] for kind in ("brief", "slides", "tables"))
        show(answers.listed and answers.done.any(), *of_findings)
        show("options" in source and not recipe.group_by, self.downloads["copy"])
        self.recount()

    def _show(self) -> None:
        """Update the view that is open. The other views are updated when they are opened."""
        view = self.view.value
        result = self.result
        only = self.controls.bad_dates.spec(self.controls.only)
        for name in part("report.VIEWS"):
            show(name == view, getattr(self, name))
        if not result or self._background.wanted or (view == "findings" and self._current):
            return
        self.controls.bad_dates.html = ""
        count = partial(self._counting.background.start, busy="Counting…", failed=self._failed)
        if only != self._only_listed:
            count(partial(_values_of, result, only), partial(self._offer_values, only))
        elif view == "findings":
            work = partial(overview_of, result, self.settings, in_workbench=bool(self.go))
            count(work, self._drawn)
        elif view == "page":
            self.page.html = ""
            page = partial(_page, result, self._findings())
            count(page, partial(setattr, self.page, "html"))
        elif view == "breakdown":
            count(self.breakdown.counting(result, self.settings), self.breakdown.take)
        else:
            self._counting.background.drop()
            self.rows.load(self.settings.get("where", {}), *self._clicked)
            self._clicked = ("", ())

    def _failed(self, error: Exception) -> None:
        # Hide the old figures, which were counted with other settings.
        show(False, self.findings, self.breakdown)
        self.controls.bad_dates.tell(error)

    def _offer_values(self, only: Hashable, options: Options) -> None:
        self._only_listed = only
        self.controls.only_value.offer([("(any)", None), *options])
        self._show()

    def _drawn(self, overview: Overview) -> None:
        self._overview, self.findings.html = overview, overview.html
        self._current = True

    def _accept(self, place: int) -> None:
        if self._overview:
            self.add_theme(self._overview.new_codes[place])

    def _show_behind(self, title: str, behind: Pairs) -> None:
        self.view.value = "rows"
        self._clicked = (title, behind)
        self._show()

    def _findings(self) -> Callable[[], Findings]:
        """Return a function that gives the findings for the present settings.

        If the findings on screen are for those settings, it returns them without computing them
        again.
        """
        assert self.result
        if self._current and self._overview and (found := self._overview.found):
            return lambda: found
        return partial(self.result.findings, **self.settings)

    def _export(self, kind: str) -> Callable[[], Path]:
        result, settings = self.result, self.settings
        assert result
        found = self._findings()
        own = Path(result.about.source.get("path", ""))
        path = partial(result_path, result)
        writers = {
            "brief": lambda: found().to_html(path("-brief.html")),
            "slides": lambda: found().to_pptx(path("-brief.pptx")),
            "tables": lambda: found().to_excel(path("-tables.xlsx")),
            "spss": lambda: result.to_spss(path(".sav")),
            "xlsx": lambda: result.to_excel(path(".xlsx"), **for_workbook(settings)),
            "copy": lambda: result.add_to(
                own, path(f"-coded{own.suffix}"), prefix=free_prefix(run_of(result), own)
            ),
            "json": lambda: result.to_json(path(".json")),
        }
        return writers[kind]


def _prepared(result: Result) -> tuple[Answers, MenuContents]:
    return summary_of(result).answers, MenuContents.of(result)


def _page(result: Result, found: Callable[[], Findings]) -> str:
    answers = summary_of(result).answers
    has_findings = answers.listed and answers.done.any()
    return render("report.page", found() if has_findings else None)


def _values_of(result: Result, spec: Hashable) -> Options:
    labels = (
        []
        if spec is None
        else summary_of(result).answers.cut(spec, bands=True).labels[:MOST_VALUES]
    )
    return [(period_name(value_words(label)), label) for label in labels]
