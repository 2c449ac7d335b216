"""The workbench: all the steps in one panel. The user's choices are saved as they are made."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import ipywidgets as widgets
import pandas as pd

from toolkit.analysis import Analysis, Result, running_jobs
from toolkit.analysis.theme_rows import ThemeRows
from toolkit.asking import source_of
from toolkit.codebook import Code, Codebook
from toolkit.discovery import discover, estimate_discovery
from toolkit.errors import ToolkitError, listening
from toolkit.files import StrPath
from toolkit.improving import Improvement
from toolkit.models import Model
from toolkit.recipe import MATCHER, Recipe
from toolkit.tables import Source
from toolkit.ui.code import CodeView, Repeat
from toolkit.ui.codes import ThemeFinder, ThemeSource
from toolkit.ui.columns import ColumnPicker
from toolkit.ui.controls import Screen, button, number, row, show, stack, styled
from toolkit.ui.data import DataPicker
from toolkit.ui.first_brief import Approved, FirstBrief
from toolkit.ui.model import ModelPicker
from toolkit.ui.pane import Choices, Listener, Notice, Pane, ignore
from toolkit.ui.question import PromptPreview, QuestionEditor
from toolkit.ui.rendering import render
from toolkit.ui.report import Report
from toolkit.ui.review import Reviewer
from toolkit.ui.run import RunOrder, RunPane
from toolkit.ui.saving import ChoiceSaver
from toolkit.ui.study import StudyContext, StudyPane
from toolkit.ui.teach import TeachPane

_latest: list["Workbench"] = []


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
        self.first_brief = FirstBrief(self._make_first_brief, self._stop_finding, self._own_themes)
        self.data = DataPicker(table, self.first_brief)
        self.columns = ColumnPicker()
        self.model = ModelPicker()
        self.question = QuestionEditor(themes=ThemeSource(self._finder, self._theme_rows))
        self.preview = PromptPreview()
        self.run = RunPane(self._order, partial(self._go, "Report"), self._show_failed)
        self.report = Report()
        self.teach = TeachPane(self._code_again)
        self.reviewer = Reviewer()
        self.study = StudyPane(self._study_context())
        self.code = CodeView(self._repeats)
        self.offer = Screen(self.notice, pick=self._offer, restore=self._restore)
        self.outdated = Screen(self.notice, run=lambda: self._run_matcher(self._step))
        # Each step's page, and what brings that up to date when the user arrives.
        self._steps: dict[str, tuple[widgets.Widget, Listener]] = {
            "Data": (stack(self.offer, self.columns.lacking, self.data), ignore),
            "Columns": (self.columns, ignore),
            "Question": (stack(self.question, self.preview), self._show_question),
            "Model": (self.model, ignore),
            "Run": (stack(self.columns.lacking, self.run), self.run.check_estimate),
            "Report": (stack(self.outdated, self.report), self._report_so_far),
            "Teach": (stack(self.outdated, self.teach), lambda: self.teach.load(self.result)),
            "Check": (stack(self.outdated, self.reviewer), lambda: self.reviewer.load(self.result)),
            "Study": (self.study, self.study.refresh),
            "Show as code": (self.code, self.code.refresh),
        }
        names = ("data", "columns", "question", "model", "run", "report", "study")
        self._panes: dict[str, Pane] = {name: getattr(self, name) for name in names}
        self.given: Any = table
        self.saver = ChoiceSaver()
        self._is_restoring = False
        self._reported: Result | None = None
        # The step to go to when the run under way has ended.
        self._after_run = ""
        self.tabs = widgets.Tab([page for page, _ in self._steps.values()], titles=[*self._steps])
        self._privacy = Notice()
        self.next = button("", "arrow-right", "end next")
        footer = row(self._privacy, self.next, style="middle footer")
        styled(self, "bench")
        self._lay_out(self.tabs, styled(self.notice, "banner"), footer)
        with self.notice.acting():
            self.question.way.act("choose", "find")
            self.saver.written = self.choices()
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
        steps = {name: pane.choices() for name, pane in self._panes.items()}
        if self.study.question_of(self.result):  # its run is not among the user's own
            steps["report"]["run"] = None
        return steps

    def catch_up(self) -> None:
        for pane in self._panes.values():
            pane.catch_up()

    def _join(self) -> None:
        self.tabs.observe(lambda _: self._arrive(), "selected_index")
        self._on(self.next, lambda: self._go(self.next.description))
        self.data.on_change(self._take_table)
        self.columns.on_change(self._enter)
        self.question.on_change(self._follow_question)
        self.model.on_change(self.notice.clear)
        self.model.on_change(self._enter)
        self.model.budget_for = self.run.budget.for_model
        self.reviewer.improver.budget_for = self.run.budget.for_model
        self.reviewer.improver.use = self._use_improvement
        self.report.go, self.report.add_theme = self._go_from_report, self._add_theme
        self.study.on_change(self._show_privacy)
        self.run.on_change(self._follow_run)
        self.report.on_change(self._mark_outdated)
        for pane in self._panes.values():
            pane.on_change(self._save)
        self._take_table()
        self._offer(0)
        for job in running_jobs()[-1:]:
            self.run.follow(None, job)
            self._go("Run")

    def _go(self, title: str) -> None:
        self.tabs.selected_index = list(self._steps).index(title)

    def _go_from_report(self, title: str) -> None:
        """Open a step. The themes of a study's question are edited under Study, not Question."""
        if title == "Question" and (name := self.study.question_of(self.result)):
            self._go("Study")
            self.study.edit_themes(name)
        else:
            self._go(title)

    @property
    def _step(self) -> str:
        return list(self._steps)[int(self.tabs.selected_index)]

    def _take_table(self) -> None:
        self.first_brief.load(self.table)
        self.columns.load(self.table)

    def _own_themes(self) -> tuple[int, bool]:
        version = self.question.codes.version
        return len(version.book or ()), version.is_edited or bool(version.file)

    def _make_first_brief(self, approved: Approved) -> None:
        """Set up every step from the user's `approved` choices, and produce a draft report (brief).

        Themes are found first, if that was asked for. The rows are then coded by the matcher, which
        runs on this machine without a language model, and the Report step opens.
        """
        if self.run.active:
            raise ToolkitError("A run is under way. Wait for it, or cancel it under Run.")
        codes = self.question.codes
        self.columns.choose([approved.text], approved.keep)
        codes.several.value = codes.quotes.value = True
        codes.tone.value = approved.with_tone
        codes.namer.value, codes.about.value = False, ""
        uses_a_file = codes.version.file and not approved.finds_themes
        self.question.way.act("choose", "book" if uses_a_file else "find")
        self.model.place.act("choose", MATCHER)
        self.run.scope.index = self.run.saving.index = 0
        self.report.controls.choose(approved.settings)
        self._offer(None)

        def run() -> None:
            self.first_brief.finished()
            self._run_matcher("Report")

        if approved.finds_themes:
            self.first_brief.say("Finding the themes")
            codes.find_themes(None, run, self.first_brief.say, self.first_brief.stopped)
        else:
            run()

    def _stop_finding(self) -> None:
        self.question.codes.cancel()

    def _run_matcher(self, then: str) -> None:
        """Open the Run step, and start the run if it uses the matcher (the free, local coder).

        When that run ends, the step titled `then` opens. A run with a language model is not started
        here: the user must click Start.
        """
        self._go("Run")
        with self.run.notice.acting():
            if self.analysis.uses_matcher:
                self.run.start()
                self._after_run = then

    def _code_again(self) -> None:
        if self.study.question_of(self.result):
            self._go("Study")
            self.study.estimate_update()
        else:
            self._run_matcher("Check")

    def _add_theme(self, code: Code) -> None:
        """Add `code`, a newly found theme, to the codebook of the run that the report shows."""
        codes = self.question.codes
        if name := self.study.question_of(self.result):
            self._go("Study")
            self.study.add_theme(name, code)
        elif codes.book and self.question.way.value != "preset":
            codes.edit(Codebook([*codes.themes.codes, code]))
            self._go("Question")
            codes.themes.turn_to_the_end()
            codes.notice.say(
                f"Added “{code.name}”. Run again, to code the rows with it.", "success"
            )
        else:
            raise ToolkitError("To add a theme, first open this run's codebook under Question.")

    def _use_improvement(self, better: Improvement) -> None:
        """Switch to an improved codebook or preset, and show what it would cost to run."""
        name = self.study.question_of(self.result)
        if name and self.study.study:
            self.study.study.add(name, Analysis.from_dict(better.analysis.to_dict()))
            return self._code_again()
        if better.codebook and self.result and self._asks_the_codes(self.result.analysis):
            self.question.codes.edit(better.codebook)
        else:
            preset = better.analysis.preset
            self.question.load(replace(preset, name=f"{preset.name} (improved)"))
        return self._go("Run")

    def _study_context(self) -> StudyContext:
        return StudyContext(
            question=self._question_for_study,
            table=lambda: self.data.source,
            model=lambda: self.model.model,
            budget=lambda: self.run.budget.shared,
            report=self.report,
            go=self._go,
        )

    def _question_for_study(self) -> Analysis | Result:
        """Return the current result, or else the analysis, to add to a study as a question.

        The result is used if it covers all rows, matches the current settings, and is not from the
        study.
        """
        analysis, result = self.analysis, self.result
        is_current = not self._is_outdated() and not self.study.question_of(result)
        return result if result and is_current and not result.partial else analysis

    def _show_failed(self, cause: str | None) -> None:
        if self.result is not self.run.result:
            self.report.load(self.run.result)
        self._go("Report")
        self.report.show_failed(cause)

    def _source(self) -> Any:
        self.data.catch_up()
        if self.table is None or not len(self.table):
            raise ToolkitError(
                "There are no rows yet. Choose a table under Data, or wait until it has loaded."
            )
        if not self.columns.columns:
            raise ToolkitError("Tick a column to send first, under Columns.")
        return self.data.source

    def _order(self, model: Model | None = None) -> RunOrder:
        source = self._source()
        self.question.catch_up()
        picked = self.columns
        preset = self.question.preset
        model = model or self.model.model
        if picked.group_by and model.name == MATCHER:
            raise ToolkitError(
                "The matcher reads single rows, and cannot answer for groups of rows. Choose a "
                "language model under Model, or turn grouping off under Columns."
            )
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

    def _finder(self, by_model: bool) -> ThemeFinder:
        source, columns = self._source(), self.columns.columns
        model = self.model.model if by_model else Model(MATCHER)
        budget = self.run.budget.for_model(model)
        return ThemeFinder(
            partial(discover, source, columns, model, max_usd=budget),
            None if model.name == MATCHER else partial(estimate_discovery, source, columns, model),
        )

    def _arrive(self) -> None:
        with self.notice.acting():
            self.notice.clear()
            self.run.leave()
            self.catch_up()
            self._enter()

    def _enter(self) -> None:
        """Update the step that is open. The other steps are updated when they are opened."""
        title, *later = list(self._steps)[self.tabs.selected_index :]
        self.next.description = "".join(later[:1])
        show(later, self.next)
        self._show_privacy()
        self._steps[title][1]()
        self._mark_outdated()

    def _follow_question(self) -> None:
        if self._step == "Question":
            self._preview()
        elif self._step == "Run":
            self.run.check_estimate()
        self._mark_outdated()

    def _show_question(self) -> None:
        self._preview()
        self.question.codes.withdraw_estimate()
        self.question.codes.themes.recount()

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
            step, self._after_run = self._after_run, ""
            if step and self._step == "Run" and self.run.state == "done":
                self._go(step)
            elif self._step in ("Teach", "Check"):
                self._enter()

    def _report_so_far(self) -> None:
        if self.run.job and self.run.active:
            self.report.fetch(self.run.job.snapshot)
        else:
            self.report.recount()

    def _mark_outdated(self) -> None:
        is_outdated = self._step in ("Report", "Teach", "Check") and self._is_outdated()
        self.outdated.html = render("report.outdated") if is_outdated else ""

    def _is_outdated(self) -> bool:
        """Whether the user has changed the settings since the run that the report shows.

        A run from before a restart is compared by its settings and by the file that it read.
        """
        if self.study.question_of(self.result):
            return False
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

    def _theme_rows(self, may_match: bool) -> Callable[[], ThemeRows] | None:
        """Return a function that finds the rows that belong to each theme of the codebook.

        If the last run coded all rows with these themes, its answers are used. Otherwise, if
        `may_match` is set, the function matches rows to themes on this machine. Returns None if
        neither is possible.
        """
        codes, result = self.question.codes, self.result
        is_of_all_rows = result and not (result.partial or result.analysis.group_by)
        is_current = is_of_all_rows and not self._is_outdated()
        if result and is_current and self._asks_the_codes(result.analysis):
            return partial(ThemeRows.of, result)
        if not (may_match and codes.book):
            return None
        question, several = codes.question.value, codes.several.value
        preset = codes.book.preset(several=several, quotes=True, question=question)
        picked = self.columns
        return partial(ThemeRows.matched, preset, self._source(), picked.columns, picked.redact)

    def _asks_the_codes(self, analysis: Recipe) -> bool:
        # An analysis withholds some examples, and the run has already said so.
        with listening(), suppress(ToolkitError):
            return replace(analysis, preset=self.question.codes.preset) == analysis
        return False

    def _repeat(self, analysis: Any, source: Any, options: Choices, *, counted: bool) -> Repeat:
        codes = self.question.codes if self._asks_the_codes(analysis) else None
        given = {name: value for name, value in options.items() if value}
        if options["max_usd"] == 0:  # a budget of nothing is still a budget
            given["max_usd"] = 0
        return Repeat(analysis, source, given, self.report.settings if counted else {}, codes)

    def _repeats(self) -> dict[str, Repeat]:
        repeats = {}
        if self.result and not self.study.question_of(self.result):
            about = self.result.about
            options = {name: about.source.get(name) for name in ("limit", "sample", "seed")}
            # A run records what was left of the budget, and not the budget that the user typed.
            left = about.max_usd and math.ceil(round(100 * about.max_usd, 6)) / 100
            budget = self.run.budget_then if self._ours() and left is not None else left
            options |= {"max_usd": budget, "batch": about.batch}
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
        if self.study.job or (self.study.study and self._step == "Study" and not self.run.active):
            self._privacy.draw("study.privacy", self.study.hosts)
            return
        picked: Any = self.columns
        where = self.model.destination
        if self.run.active and self.run.job:
            picked = self.run.job.plan.recipe
            where = "local" if picked.model.is_local else urlsplit(picked.model.address).netloc
        self._privacy.draw("setup.privacy", picked.columns, picked.redact, where)

    def _save(self) -> None:
        if not self._is_restoring:
            with self.notice.acting():
                self.saver.save(self.choices())

    def _offer(self, place: int | str | None) -> None:
        offers = [] if place is None else [saved for _, saved in self.saver.offers]
        self.offer.draw("parts.saved_choices", offers, int(place or 0))

    def _restore(self, place: int) -> None:
        """Restore the earlier workbench settings at position `place` in the list of saved ones.

        The present settings stay saved, and a table that the user has just chosen is kept.
        """
        file, saved = self.saver.offers[place]
        is_same_file = saved.steps["data"]["file"] == self.data.choices()["file"] != ""
        keeps_table = self.data.is_users_choice and not is_same_file
        work_was_set_aside = self.saver.move_to(None if keeps_table else file)
        self._is_restoring = True
        for name, pane in self._panes.items():
            if pane is not self.data or not keeps_table:
                with pane.notice.acting():
                    pane.restore(saved.steps.get(name, {}))
        self._is_restoring = False
        self._save()
        self._offer(0 if work_was_set_aside else None)
        self._enter()
        needs_key = self.model.place.value == "endpoint"
        self.notice.draw("parts.restored", keeps_table, work_was_set_aside, needs_key)


def _same(one: Any, other: Any) -> bool:
    return one.equals(other) if isinstance(one, pd.DataFrame) else str(one) == str(other)


def _inputs(analysis: Recipe, source: Source) -> list[Any]:
    return [analysis.to_dict(), *map(source.get, ("digest", "sheet", "header_row"))]
