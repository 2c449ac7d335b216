"""The workbench: all the steps in one panel. The user's choices are saved as they are made."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import ipywidgets as widgets
import pandas as pd
import pydantic

import toolkit
from toolkit.analysis import Analysis, Result, running_jobs
from toolkit.asking import source_of
from toolkit.codebook import Codebook
from toolkit.config import read_config, validated
from toolkit.errors import ToolkitError, listening
from toolkit.files import StrPath, project, write_text
from toolkit.models import Model
from toolkit.recipe import MATCHER, Recipe
from toolkit.store import user_store
from toolkit.tables import Source
from toolkit.ui.code import CodeView, Repeat
from toolkit.ui.columns import ColumnPicker
from toolkit.ui.controls import Screen, button, number, row, show, stack, styled
from toolkit.ui.data import DataPicker
from toolkit.ui.model import ModelPicker
from toolkit.ui.pane import Choices, Listener, Notice, Pane, ignore
from toolkit.ui.question import PromptPreview, QuestionEditor
from toolkit.ui.report import Report
from toolkit.ui.review import Reviewer
from toolkit.ui.run import RunOrder, RunPane

_MOST_SAVED = 20
_latest: list["Workbench"] = []


class SavedChoices(pydantic.BaseModel):
    """The saved choices of one panel, which are a file in the store's folder `workbench`."""

    format: Literal[1]
    project: str
    saved: datetime
    steps: dict[str, Choices]

    @property
    def holds_work(self) -> bool:
        """Whether the user did more than open a file. Such choices are the last to be deleted."""
        question = self.steps["question"]
        return bool(
            self.steps["columns"]["send"] or question["drafts"] or question["codes"]["codes"]
        )


def workbench(table: pd.DataFrame | StrPath | None = None) -> "Workbench":
    """Open the workbench: a panel that goes from a spreadsheet to a brief without code.

    If a run is under way, calling this again shows that run's panel.

    Args:
        table: A DataFrame or the path of a file to start with. Without it, the panel asks for one.

    Example:
        bench = toolkit.workbench("data/reviews.xlsx")
        bench
    """
    if not (_latest and _latest[0].run.active and _same(table, _latest[0].given)):
        _latest[:] = [Workbench(table)]
    return _latest[0]


class Workbench(Pane):
    """The panel with all the steps.

    `analysis` is the analysis as chosen so far, and `result` is the run that the report shows.

    Args:
        table: A DataFrame or the path of a file to start with.

    Example:
        bench = toolkit.ui.Workbench("data/reviews.xlsx")
    """

    def __init__(self, table: pd.DataFrame | StrPath | None = None) -> None:
        super().__init__()
        self.data = DataPicker(table)
        self.columns = ColumnPicker()
        self.model = ModelPicker()
        self.question = QuestionEditor(finder=self._finder)
        self.preview = PromptPreview()
        self.run = RunPane(self._order, partial(self._go, "Report"))
        self.report = Report()
        self.reviewer = Reviewer()
        self.code = CodeView(self._repeats)
        self.offer = Screen(self.notice, pick=self._offer, restore=self._take_up)
        self._steps: dict[str, tuple[widgets.Widget, Listener]] = {
            "Data": (stack(self.offer, self.data), ignore),
            "Columns": (self.columns, ignore),
            "Question": (stack(self.question, self.preview), self._preview),
            "Model": (self.model, ignore),
            "Run": (self.run, self.run.refresh),
            "Report": (self.report, self._report_so_far),
            "Check": (self.reviewer, lambda: self.reviewer.load(self.result)),
            "Show as code": (self.code, self.code.refresh),
        }
        names = ("data", "columns", "question", "model", "run", "report")
        self._panes: dict[str, Pane] = {name: getattr(self, name) for name in names}
        self.given: Any = table
        self._reported: Result | None = None
        self._file = user_store().workbench / f"{secrets.token_hex(8)}.json"
        self._offers = _saved_here()
        self.tabs = widgets.Tab([page for page, _ in self._steps.values()], titles=[*self._steps])
        self._privacy = Notice()
        self.next = button("", "arrow-right", "end next")
        footer = row(self._privacy, self.next, style="middle footer")
        styled(self, "bench")
        self._lay_out(self.tabs, styled(self.notice, "banner"), footer)
        with self.notice.acting():
            self._written = self.choices()
            self._join()

    @property
    def table(self) -> pd.DataFrame | None:
        """The table that was chosen in the Data step, once it has been read."""
        return self.data.table

    @property
    def analysis(self) -> Analysis:
        """The analysis as chosen. Raises `ToolkitError` to say what is missing, if anything is."""
        return self.run.order.analysis

    @property
    def result(self) -> Result | None:
        """The result that the Report step shows."""
        return self.report.result

    def choices(self) -> Choices:
        return {name: pane.choices() for name, pane in self._panes.items()}

    def catch_up(self) -> None:
        for pane in self._panes.values():
            pane.catch_up()

    def _join(self) -> None:
        self.tabs.observe(lambda _: self._arrive(), "selected_index")
        self._on(self.next, lambda: self._go(self.next.description))
        self.data.on_change(lambda: self.columns.load(self.table))
        self.columns.on_change(self._enter)
        self.question.on_change(self._preview)
        self.model.on_change(self.notice.clear)
        self.model.on_change(self._enter)
        self.model.budget_for = self.run.budget.for_model
        self.run.on_change(self._follow_run)
        self.report.on_change(self._size_codes)
        self.report.on_change(self._mark_outdated)
        for pane in self._panes.values():
            pane.on_change(self._save)
        self.columns.load(self.table)
        self._offer(0)
        for job in running_jobs()[-1:]:
            self.run.follow(None, job)
            self._go("Run")

    def _go(self, title: str) -> None:
        self.tabs.selected_index = list(self._steps).index(title)

    def _source(self) -> Any:
        self.data.catch_up()
        if self.table is None or not len(self.table):
            raise ToolkitError("There are no rows yet. Choose a table, or let it load, under Data.")
        if not self.columns.columns:
            raise ToolkitError("Tick a column to send first, under Columns.")
        return self.data.source

    def _order(self, model: Model | None = None) -> RunOrder:
        source = self._source()
        picked = self.columns
        preset = self.question.preset
        model = model or self.model.model
        if picked.group_by and model.name == MATCHER:
            raise ToolkitError("The matcher reads single rows. Choose another model, or no groups.")
        analysis = Analysis(
            preset,
            picked.columns,
            picked.passthrough,
            picked.group_by,
            self.question.language,
            model,
            redact=picked.redact,
        )
        return RunOrder(analysis, source, {})

    def _finder(self, by_model: bool) -> Callable[..., Codebook]:
        self._source()
        model = self.model.model if by_model else Model(MATCHER)
        settings = {"max_usd": self.run.budget.for_model(model), "redact": self.columns.redact}
        return partial(toolkit.discover, self.table, self.columns.columns, model, **settings)

    def _arrive(self) -> None:
        with self.notice.acting():
            self.catch_up()
            self._enter()

    def _enter(self) -> None:
        """Update the step that is open. The other steps are updated when they are opened."""
        title, *later = list(self._steps)[self.tabs.selected_index :]
        self.next.description = "".join(later[:1])
        show(later, self.next)
        self._show_privacy()
        self._steps[title][1]()

    def _preview(self) -> None:
        previewed = False
        with suppress(ToolkitError):
            if self.model.place.value != MATCHER and self.table is not None:
                self.preview.load(self._order(Model("any")).analysis, self.table)
                previewed = True
        show(previewed, self.preview)

    def _follow_run(self) -> None:
        self._show_privacy()
        if self.run.result is not self._reported:
            self._reported = self.run.result
            self.report.load(self.run.result)

    def _report_so_far(self) -> None:
        if self.run.job and self.run.active:
            self.report.fetch(self.run.job.snapshot)
        else:
            self.report.recount()
        self._mark_outdated()

    def _mark_outdated(self) -> None:
        show(self._is_outdated(), self.report.outdated)

    def _is_outdated(self) -> bool:
        """Whether the report is of other choices than the current ones.

        A run from before a restart is compared by its settings and by the file that it read.
        """
        if self._ours():
            return not self._is_current()
        with suppress(ToolkitError):
            if self.result:
                order = self.run.order
                now = _inputs(order.analysis, source_of(order.table))
                return now != _inputs(self.result.analysis, self.result.about.source)
        return False

    def _ours(self) -> bool:
        return bool(self.run.ran and self.result and self.result is self.run.result)

    def _is_current(self) -> bool:
        with suppress(ToolkitError):
            return self.run.order.repeats(self.run.chosen_then)
        return False

    def _size_codes(self) -> None:
        if self.result and not self.result.partial and self._asks_the_codes(self.result.analysis):
            self.question.codes.take_sizes(self.report.sizes)

    def _asks_the_codes(self, analysis: Recipe) -> bool:
        if not self.question.codes.book:
            return False
        with listening():  # an analysis withholds some examples, and the run has already said so
            return replace(analysis, preset=self.question.codes.preset) == analysis

    def _repeat(self, analysis: Any, source: Any, options: Choices, *, counted: bool) -> Repeat:
        codes = self.question.codes if self._asks_the_codes(analysis) else None
        given = {name: value for name, value in options.items() if value}
        if options["max_usd"] == 0:  # a budget of nothing is still a budget
            given["max_usd"] = 0
        return Repeat(analysis, source, given, self.report.settings if counted else {}, codes)

    def _repeats(self) -> dict[str, Repeat]:
        repeats = {}
        if self.result:
            about = self.result.about
            options = {name: about.source.get(name) for name in ("limit", "sample", "seed")}
            options |= {"max_usd": about.max_usd, "batch": about.batch}
            ran = self._repeat(self.result.analysis, about.source, options, counted=True)
            repeats["the run in the report"] = ran
        try:
            order = self.run.order
        except ToolkitError:
            if not repeats:
                raise
            return repeats
        options = order.options | {"max_usd": number(self.run.limit)}
        counted = self._ours() and self._is_current()
        chosen = self._repeat(order.analysis, source_of(order.table), options, counted=counted)
        first = {"your choices": chosen} if self._ours() else repeats
        return first | repeats | {"your choices": chosen}

    def _show_privacy(self) -> None:
        """Say which columns are sent where. During a run, this describes that run."""
        picked: Any = self.columns
        where = self.model.destination
        if self.run.active and self.run.job:
            picked = self.run.job.plan.recipe
            where = "local" if picked.model.is_local else urlsplit(picked.model.address).netloc
        self._privacy.draw("setup.privacy", picked.columns, picked.redact, where)

    def _save(self) -> None:
        if (steps := self.choices()) != self._written:
            saved = {"format": 1, "project": project(), "saved": datetime.now(), "steps": steps}
            with self.notice.acting():
                write_text(self._file, json.dumps(saved, default=str))
                self._written = steps

    def _offer(self, place: int | str | None) -> None:
        offers = [] if place is None else [saved for _, saved in self._offers]
        self.offer.draw("parts.saved_choices", offers, int(place or 0))

    def _take_up(self, place: int) -> None:
        self._offer(None)
        file, saved = self._offers[place]
        for name, pane in self._panes.items():
            with pane.notice.acting():
                pane.restore(saved.steps[name])
        self._file.unlink(missing_ok=True)
        self._file = file
        self._save()
        self._enter()
        if self.model.place.value == "endpoint":
            self.notice.say(
                "Restored. API keys are never saved: type yours again under Model.", "success"
            )


def _same(one: Any, other: Any) -> bool:
    return one.equals(other) if isinstance(one, pd.DataFrame) else str(one) == str(other)


def _inputs(analysis: Recipe, source: Source) -> list[Any]:
    return [analysis.to_dict(), *map(source.get, ("digest", "sheet", "header_row"))]


def _saved_here() -> list[tuple[Path, SavedChoices]]:
    """List this project's saved choices, usable and recent ones first, and delete the oldest."""
    found = []
    for file in user_store().workbench.glob("*.json"):
        # A file that is damaged or from a later version is skipped, and left untouched.
        with suppress(ToolkitError):
            found.append((file, validated(SavedChoices, read_config(file), file.name)))
    here = [pair for pair in found if pair[1].project == str(project())]
    here.sort(key=lambda pair: (pair[1].holds_work, pair[1].saved), reverse=True)
    for file, _ in here[_MOST_SAVED:]:
        file.unlink(missing_ok=True)
    return sorted(here[:_MOST_SAVED], key=lambda pair: not pair[1].steps["columns"]["send"])
