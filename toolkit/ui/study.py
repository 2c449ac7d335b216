"""The workbench's Study step. A study asks the same questions of each new batch of data (wave)."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import pandas as pd

from toolkit.analysis import Analysis, FileTable, Result
from toolkit.analysis.theme_rows import ThemeRows
from toolkit.asking import source_of
from toolkit.codebook import Code, Codebook
from toolkit.errors import ToolkitError, listening
from toolkit.files import project, shown
from toolkit.models import Budget, Model
from toolkit.study import Study
from toolkit.study.coding import StudyEstimate, StudyJob
from toolkit.ui.controls import (
    Download,
    Screen,
    box,
    button,
    label,
    output_path,
    row,
    show,
    stack,
    typed_path,
)
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Choices, Notice, Pane
from toolkit.ui.rendering import part, render
from toolkit.ui.report import Report
from toolkit.ui.themes import ThemeList

Table = pd.DataFrame | FileTable

_REFRESH_SECONDS = 0.2
# The report's settings that apply to every question of a study.
_SHARED_SETTINGS = ("by", "score", "scale", "nps", "weight", "respondent", "min_base", "title")


class StudyContext(NamedTuple):
    """The callbacks through which the Study step reaches the workbench's other steps.

    Attributes:
        question: Returns the analysis that the user has set up, or its result if it has been run.
        table: Gives the table that is chosen under Data, if any.
        model: Gives the model that is chosen under Model.
        budget: Gives the workbench's budget.
        go: Opens the step with this title.
    """

    question: Callable[[], Analysis | Result]
    table: Callable[[], Table | None]
    model: Callable[[], Model]
    budget: Callable[[], Budget]
    report: Report
    go: Callable[[str], object]


class _Order(NamedTuple):
    """A proposed run of the study, whose cost `estimate` is on screen.

    It would add `table` as the wave named `wave`, without the questions in `skip`. If `table` is
    None, it only brings the existing answers up to date.
    """

    table: Table | None
    wave: str | None
    skip: list[str]
    estimate: StudyEstimate


class _Contents(NamedTuple):
    """What the Study step shows about a study: its questions, waves and notes, as `html`.

    `hosts` lists the hosts to which the study sends its rows, or is None if that is unknown.
    """

    html: str
    has_answers: bool
    hosts: list[str] | None


class StudyPane(Pane):
    """Opens or creates a study, which is then in `study`, and adds questions and waves to it."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        self.study: Study | None = None
        self.job: StudyJob | None = None
        # The hosts that the study's questions send their rows to, once that is known.
        self.hosts: list[str] | None = None
        self._context = context
        self._order: _Order | None = None
        # The result that was handed to the report, and the name of its question.
        self._shown: tuple[Result, str] | None = None
        self._editing: str | None = None
        self._earlier_books: list[Codebook] = []
        # The questions that the next wave did not ask.
        self._skipped: list[str] = []
        self._working, self._listing, self._finding = Notice(), Notice(), Notice()
        on = self._on
        self.studies = on(Menu("Open a study", style="wide"), lambda: self.load(self.studies.value))
        self.folder = box("or type a folder, to open or create", "my-study", "wide")
        self.open_typed = on(button("Open", "folder-open"), self._open_typed)
        self.create = on(button("Create", "plus"), self._create)
        self.removal = Screen(self.notice, remove=self._remove, keep=self._withdraw_offers)
        self.contents = Screen(
            self.notice,
            trust=self._trust,
            update=self.estimate_update,
            prune=self._prune,
            report=self._to_report,
            themes=lambda name: self.edit_themes(None if name == self._editing else name),
            remove=self._ask_to_remove,
        )
        self.themes = ThemeList(self.notice, self._save_book, self._undo, self._theme_rows)
        self.name = box("Name of the question", "such as: complaints", "broad")
        self.wave = box("Name of the wave", "such as: Spring", "broad")
        act = self._working.on
        self.add_question = act(button("Add the question", "plus"), self._add_question)
        self.add_wave = act(button("Add the wave", "plus"), self._estimate_wave)
        self.running = Screen(self._working, run=self._run, cancel=self._cancel, add=self._add)
        self.findings = Screen(self._finding, accept=self._accept)
        self.downloads = {
            kind: Download(self._finding, title, partial(self._export, kind))
            for kind, title in part("study.DOWNLOADS").items()
        }
        self.next_wave = Screen(self._working, asks=self._set_asked)
        adding = row(
            stack(row(self.name, self.add_question), label(part("study.ADDING"), "label")),
            stack(row(self.wave, self.add_wave), self.next_wave),
            style="halves",
        )
        downloads = row(*self.downloads.values(), style="downloads")
        self._outputs = stack(self.findings, downloads, self._finding, style="section")
        self._body = stack(
            self._listing,
            self.contents,
            self.removal,
            self.themes,
            stack(adding, self._working, self.running, style="section"),
            self._outputs,
        )
        self._intro = label(part("study.INTRODUCTION"))
        top = row(self.studies, self.folder, self.open_typed, self.create)
        self._lay_out(top, self.notice, self._intro, self._body)
        show(False, self._body, self.themes, self._outputs)

    def question_of(self, result: Result | None) -> str | None:
        """Return the name of the study question that was opened as `result`, or else None."""
        return self._shown[1] if self._shown and self._shown[0] is result else None

    def choices(self) -> Choices:
        return {"folder": str(self.study.folder) if self.study else ""}

    def restore(self, choices: Mapping[str, Any]) -> None:
        if (folder := choices.get("folder")) and Study.exists(folder):
            self.load(Path(folder))

    def load(self, folder: Path | None) -> None:
        """Open the study in a folder, or create it there."""
        self._list_studies()  # the menu goes back to the open study, if the other cannot be opened
        self._check_not_running()
        self.study = Study(folder) if folder else None
        self._editing = self._shown = self.hosts = None
        self._skipped = []
        self._withdraw_offers()
        self.refresh()
        self._changed()

    def refresh(self, settings: Mapping[str, Any] | None = None) -> None:
        """Read the study's folder again, and count its findings with any new `settings`."""
        study = self.study
        self._list_studies()
        show(not study, self._intro)
        show(study, self._body)
        show(self._editing, self.themes)
        if study and not self.job:
            work = partial(_contents_of, study, self._editing)
            listed = partial(self._listed, settings or self._report_settings())
            self._listing.background.start(work, listed)

    def estimate_update(self) -> None:
        """Show the cost of coding again the study's answers that are out of date."""
        self._estimate(None, None, [])

    def add_theme(self, question: str, code: Code) -> None:
        """Add `code` to the codebook of one of the study's questions.

        Then show the estimated cost of coding that question's rows again.
        """
        assert self.study
        self.study.save_codebook(question, Codebook([*(self.study.codebook(question) or ()), code]))
        self._show_new_theme(question)

    def edit_themes(self, question: str | None) -> None:
        """Open the list of a question's themes. None closes it."""
        self._editing, self._earlier_books = question, []
        self._show_book()

    def _check_not_running(self) -> None:
        waited_for = self._working.background.wanted
        if self.job or (waited_for and self._follow in waited_for):
            raise ToolkitError("The study is running. Wait for it, or cancel it.")

    def _list_studies(self) -> None:
        current = self.study and self.study.folder
        folders = [*filter(Study.exists, sorted(project().glob("[!.]*/"))), current]
        options = {shown(folder): folder for folder in folders if folder}
        self.studies.show([("", None), *options.items()], current)

    def _listed(self, settings: Mapping[str, Any], contents: _Contents) -> None:
        assert self.study
        self.contents.html, has_answers, self.hosts = contents
        self._draw_next_wave()
        self._changed()
        show(has_answers, self._outputs)
        if has_answers:
            work = partial(_findings_html, self.study, settings)
            self._finding.background.start(
                work, partial(setattr, self.findings, "html"), "Counting…"
            )

    def _typed_folder(self) -> Path:
        if not (folder := typed_path(self.folder.value)):
            raise ToolkitError("Type the study's folder first, such as my-study.")
        return folder

    def _open_typed(self) -> None:
        if not Study.exists(folder := self._typed_folder()):
            raise ToolkitError(f"There is no study in {shown(folder)}. To make one, use “Create”.")
        self.load(folder)

    def _create(self) -> None:
        if Study.exists(folder := self._typed_folder()):
            self.notice.say(f"{shown(folder)} holds a study already, so that was opened.")
        self.load(folder)

    def _report_settings(self) -> dict[str, Any]:
        """Return the report's settings if it shows one of the study's questions, or else `{}`."""
        report = self._context.report
        is_ours = self.question_of(report.result) and not report.notice.background.wanted
        return self._shared_settings() if is_ours else {}

    def _shared_settings(self) -> dict[str, Any]:
        settings = self._context.report.settings
        return {name: settings.get(name) for name in _SHARED_SETTINGS}

    def _add_question(self) -> None:
        assert self.study
        if not (name := self.name.value.strip()):
            raise ToolkitError("Give the question a short name first.")
        self._withdraw_offers()
        if name.casefold() in map(str.casefold, self.study.questions):
            self.running.draw("study.replacing", name)
        else:
            self._add(name)

    def _add(self, name: str) -> None:
        assert self.study
        study, question = self.study, self._context.question()
        is_result = isinstance(question, Result)
        wave = ""
        if isinstance(question, Result) and not study.waves:
            wave = self.wave.value.strip() or Path(question.about.file_name).stem
        takes_settings = is_result and not study.report
        settings = self._shared_settings() if takes_settings else {}

        def added(_: object) -> None:
            self._working.value += render("study.added", name, is_result)
            self.name.value = self.wave.value = ""
            self.refresh(settings)

        self._withdraw_offers()
        work = partial(study.add, name, question, wave=wave or None)
        self._working.background.start(
            work, added, "Adding the question…", lambda _: self.refresh()
        )

    def _ask_to_remove(self, kind: str, name: str) -> None:
        self._check_not_running()
        self._withdraw_offers()
        self.removal.draw("study.removing", kind, name)

    def _remove(self, kind: str, name: str) -> None:
        if not (self.study and self.removal.html):
            return
        self._check_not_running()
        self._withdraw_offers()
        remove = self.study.remove if kind == "question" else self.study.remove_wave

        def removed(_: object) -> None:
            self.notice.value += render("parts.notice", f"Removed “{name}”.", "success")
            self._editing = None
            self._show_new_answers()

        self._background.start(partial(remove, name), removed, "Removing…")

    def _draw_next_wave(self) -> None:
        assert self.study
        table, questions = self._context.table(), self.study.questions
        self._skipped = [name for name in self._skipped if name in questions and questions[1:]]
        arguments = table is not None, _file_name(table), questions, self._skipped
        self.next_wave.draw("study.next_wave", *arguments)

    def _set_asked(self, question: str, is_asked: bool) -> None:
        others = [name for name in self._skipped if name != question]
        self._skipped = others if is_asked else [*others, question]
        self._withdraw_offers()
        self._draw_next_wave()

    def _estimate_wave(self) -> None:
        if (table := self._context.table()) is None:
            raise ToolkitError("Choose the wave's file first, under Data.")
        if not (wave := self.wave.value.strip()):
            raise ToolkitError("Give the wave a name first, such as Spring.")
        self._estimate(table, wave, self._skipped)

    def _estimate(self, table: Table | None, wave: str | None, skip: list[str]) -> None:
        assert self.study
        self._check_not_running()
        study = self.study
        self._withdraw_offers()
        self._hand_over_key(study)

        def estimated(estimate: StudyEstimate) -> None:
            if wave and skip != self._skipped:  # the user changed that while this was estimated
                return
            self._order = _Order(table, wave, skip, estimate)
            replaces = str(wave).casefold() in map(str.casefold, study.waves)
            self.running.draw("study.estimate", estimate, wave, _file_name(table), replaces)

        work = partial(study.estimate, table, wave, skip=skip)
        self._working.background.start(work, estimated, "Estimating…")

    def _withdraw_offers(self) -> None:
        """Take any estimate, and any question that awaits the user's yes, off the screen."""
        self._order = None
        self.running.html = self.removal.html = ""
        self._working.clear()

    def _hand_over_key(self, study: Study) -> None:
        """Let the study use the API key from the Model step, for that step's API address only."""
        with suppress(ToolkitError):
            if (model := self._context.model()).api_key:
                study.connect(model.address, model.api_key)

    def _trust(self, address: str) -> None:
        assert self.study
        self.study.connect(address)
        self.refresh()

    def _prune(self) -> None:
        assert self.study
        self._background.start(self.study.prune, lambda _: self.refresh(), "Deleting…")

    def _run(self) -> None:
        study, order, budget = self.study, self._order, self._context.budget()
        if not (study and order):  # a double click must not pay twice
            return

        def start() -> StudyJob:
            # A codebook's file may have been edited since the estimate.
            now = study.estimate(order.table, order.wave, skip=order.skip)
            if now.requests > order.estimate.requests:
                raise ToolkitError(
                    "The study has changed since the estimate, so nothing was sent. "
                    "Get a new estimate, and then start the run."
                )
            return study.start(order.table, order.wave, budget, skip=order.skip)

        self._withdraw_offers()
        self._working.background.start(start, self._follow, "Preparing the rows…")

    def _follow(self, job: StudyJob) -> None:
        self.job = job

        def watch() -> None:
            while not job.done:
                with self._working.acting():
                    self.running.draw("study.progress", job)
                time.sleep(_REFRESH_SECONDS)
            job.result()

        self._set_locked(True)
        self._working.background.start(watch, self._finished, failed=self._ended)

    def _cancel(self) -> None:
        if self.job:
            self.job.cancel()
        else:
            self._withdraw_offers()

    def _finished(self, _: object) -> None:
        self._working.value += render("parts.notice", "The study is up to date.", "success")
        self.wave.value, self._skipped = "", []
        self._ended()

    def _ended(self, _: object = None) -> None:
        self.job, self.running.html = None, ""
        self._set_locked(False)
        self._show_new_answers()

    def _show_new_answers(self) -> None:
        """Update this step, and the report if it shows one of the study's questions."""
        assert self.study
        report = self._context.report
        if name := self.question_of(report.result):
            if name in self.study and self.study.waves:
                self._hand_over(name, self.study[name])
            else:
                report.load(None)
        self.themes.recount()
        self.refresh()

    def _set_locked(self, is_locked: bool) -> None:
        self.add_question.disabled = self.add_wave.disabled = is_locked

    def _hand_over(self, name: str, result: Result) -> None:
        self._shown = (result, name)
        self._context.report.load(result)

    def _to_report(self, name: str) -> None:
        assert self.study
        remembered = self.study.report

        def opened(result: Result) -> None:
            if remembered:
                self._context.report.controls.choose(remembered)
            self._hand_over(name, result)
            self._context.go("Report")

        self._background.start(partial(self.study.__getitem__, name), opened, "Opening…")

    def _show_book(self) -> None:
        assert self.study
        book = self.study.codebook(self._editing) if self._editing else None
        self.themes.load(book, can_undo=bool(self._earlier_books))
        self.themes.recount()
        self._withdraw_offers()
        self.refresh()

    def _save_book(self, book: Codebook) -> None:
        assert self.study
        assert self._editing
        on_disk = self.study.codebook(self._editing)
        if on_disk is None or on_disk != self.themes.book:
            self._show_book()
            raise ToolkitError(
                "The codebook's file had changed on disk, so your edit was not saved. The list now "
                "shows the current file. Make your edit again."
            )
        self.study.save_codebook(self._editing, book)
        self._earlier_books.append(on_disk)
        self._show_book()

    def _undo(self) -> None:
        if self.study and self._editing and self._earlier_books:
            self.study.save_codebook(self._editing, self._earlier_books.pop())
            self._show_book()

    def _theme_rows(self, is_asked_for: bool) -> Callable[[], ThemeRows] | None:
        study, name = self.study, self._editing
        if study and name and _is_up_to_date(study, name):
            return lambda: ThemeRows.of(study[name])
        if is_asked_for:
            raise ToolkitError("To see the rows of these themes, bring the study up to date first.")
        return None

    def _accept(self, question: str, name: str) -> None:
        assert self.study
        accept = partial(self.study.accept, question, name)
        self._finding.background.start(accept, lambda _: self._show_new_theme(question), "Adding…")

    def _show_new_theme(self, question: str) -> None:
        self.edit_themes(question)
        self.themes.turn_to_the_end()
        self.estimate_update()

    def _export(self, kind: str) -> Callable[[], Path]:
        study = self.study
        assert study
        path = partial(output_path, study.folder.name)
        writers = {
            "brief": lambda: study.findings().to_html(path("-brief.html")),
            "slides": lambda: study.findings().to_pptx(path("-brief.pptx")),
            "tables": lambda: study.findings().to_excel(path("-tables.xlsx")),
            "xlsx": lambda: study.to_excel(path(".xlsx")),
            "spss": lambda: study.to_spss(path(".sav")),
        }
        return writers[kind]


def _is_up_to_date(study: Study, name: str) -> bool:
    """Whether the study's question `name` has answers that can be read without any warning."""
    with listening() as warnings, suppress(ToolkitError):
        return bool(study[name]) and not warnings
    return False


def _file_name(table: Table | None) -> str:
    return Path(source_of(table).get("path", "")).name if isinstance(table, FileTable) else ""


def _contents_of(study: Study, editing: str | None) -> _Contents:
    counts = study.frame
    html = render("study.contents", study, counts, editing)
    return _Contents(html, bool(counts["done"].sum()), _hosts_of(study))


def _hosts_of(study: Study) -> list[str] | None:
    with listening(), suppress(ToolkitError):  # the study's notes say what is wrong
        models = (study.analysis(name).model for name in study.questions)
        return sorted({urlsplit(model.address).netloc for model in models if not model.is_local})
    return None


def _findings_html(study: Study, settings: Mapping[str, Any]) -> str:
    return render("study.findings", study.findings(**settings))
