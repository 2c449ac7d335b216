"""The steps, joined into one panel."""

from collections.abc import Callable
from urllib.parse import urlsplit

import ipywidgets as widgets
import pandas as pd

from toolkit.analysis import Analysis, Result
from toolkit.asking.plan import source_of
from toolkit.errors import ToolkitError
from toolkit.files import StrPath
from toolkit.models import Model
from toolkit.ui import markup
from toolkit.ui.code import CodeView, Repeat
from toolkit.ui.columns import ColumnPicker
from toolkit.ui.controls import button, row, show, stack, styled
from toolkit.ui.data import DataPicker
from toolkit.ui.model import ModelPicker
from toolkit.ui.question import PromptPreview, QuestionEditor
from toolkit.ui.report import Report
from toolkit.ui.review import Reviewer
from toolkit.ui.run import RunPanel
from toolkit.ui.step import Step


def workbench(table: pd.DataFrame | StrPath | None = None) -> "Workbench":
    """The whole job in one panel, from a spreadsheet to a report. `table` is a frame or a path."""
    return Workbench(table)


class Workbench(Step):
    """`analysis` is the recipe as chosen so far, and `result` that of the run in the report."""

    def __init__(self, table: pd.DataFrame | StrPath | None = None) -> None:
        super().__init__()
        self.data, self.columns = DataPicker(), ColumnPicker()
        self.question, self.preview = QuestionEditor(), PromptPreview()
        self.model, self.run = ModelPicker(), RunPanel(lambda: (self.analysis, self._table()))
        self.report, self.reviewer, self.code = Report(), Reviewer(), CodeView()
        self._steps: dict[str, tuple[widgets.Widget, Callable[[], object] | None]] = {
            "Data": (self.data, None),
            "Columns": (self.columns, None),
            "Question": (stack(self.question, self.preview), self._preview),
            "Model": (self.model, None),
            "Run": (self.run, self.run.refresh),
            "Report": (self.report, self._report_so_far),
            "Check": (self.reviewer, lambda: self.reviewer.load(self.result)),
            "Show as code": (self.code, self._show_code),
        }
        pages = [page for page, _ in self._steps.values()]
        self.tabs = widgets.Tab(pages, titles=list(self._steps))
        self._privacy, self.next = widgets.HTML(), button("", "arrow-right", "end next")
        self._lay_out(self.tabs, self.notice, row(self._privacy, self.next, style="middle footer"))
        styled(self, "bench")
        self.tabs.observe(lambda _: self._enter(), "selected_index")
        self.on(
            self.next, lambda: setattr(self.tabs, "selected_index", self.tabs.selected_index + 1)
        )
        self.data.on_change(lambda: self.columns.load(self.data.table))
        self.run.on_change(lambda: self.report.load(self.run.result))
        self.run.on_change(self._show_privacy)
        self.question.on_change(self._preview)
        self.columns.on_change(self._enter)
        self.model.on_change(self._enter)
        self.data.load(table)

    @property
    def table(self) -> pd.DataFrame | None:
        return self.data.table

    @property
    def analysis(self) -> Analysis:
        """An incomplete choice raises `ToolkitError`, which says what is missing."""
        self._analysis(Model("any"))
        return self.run.savings.applied_to(self._analysis(self.model.model))

    @property
    def result(self) -> Result | None:
        return self.report.result

    def _table(self) -> pd.DataFrame:
        if self.data.table is None:
            raise ToolkitError("Choose a table first, under Data.")
        if not len(self.data.table):
            raise ToolkitError("The table has no rows. Choose another, under Data.")
        return self.data.table

    def _analysis(self, model: Model) -> Analysis:
        self._table()
        picked, question = self.columns, self.question
        if not picked.columns:
            raise ToolkitError("Tick a column to send first, under Columns.")
        return Analysis(
            question.preset,
            picked.columns,
            picked.passthrough,
            picked.group_by,
            question.language,
            model,
            redact=picked.redact,
        )

    def _enter(self) -> None:
        """Bring the open step up to date. The others wait until they are opened."""
        with self.notice.acting():
            titles, at = list(self._steps), self.tabs.selected_index
            self._show_privacy()
            self.next.description = "".join(titles[at + 1 : at + 2])
            show(self.next, self.next.description)
            if refresh := self._steps[titles[at]][1]:
                refresh()

    def _preview(self) -> None:
        try:
            self.preview.load(self._analysis(Model("any")), self._table())
        except ToolkitError as error:
            ready = self.columns.columns and self.table is not None and len(self.table)
            self.preview.clear("Mend the question first." if ready else str(error))

    def _report_so_far(self) -> None:
        if self.run.job and self.run.active:
            self.report.fetch(self.run.job.snapshot)
        else:
            self.report.recount()

    def _show_code(self) -> None:
        by = self.report.segments.by
        if result := self.result:
            about = result.about
            options = (about.source.get("limit"), about.max_usd, about.batch, by)
            self.code.load(Repeat(result.analysis, about.source, *options), "the run in the report")
            return
        try:
            order = self.run.order
        except ToolkitError as error:
            self.code.load(None, str(error))
        else:
            options = (order.limit, order.max_usd, order.batch, by)
            self.code.load(Repeat(order.analysis, source_of(order.table), *options), "your choices")

    def _show_privacy(self) -> None:
        """While a run is under way, it is that run that sends, whatever is ticked since."""
        if self.run.active and self.run.ran:
            ran = self.run.ran.analysis
            where = "local" if ran.model.is_local else urlsplit(ran.model.address).netloc
            self._privacy.value = _privacy_html(ran, where)
        else:
            self._privacy.value = _privacy_html(self.columns, self.model.destination)


def _privacy_html(picked: Analysis | ColumnPicker, destination: str | None) -> str:
    masked = picked.redact
    sent = markup.names([f"“{n}”{' redacted' * (n in masked)}" for n in picked.columns])
    if not sent:
        return markup.text("Nothing is sent: no column is ticked yet.", "privacy")
    if destination == "local":
        words = f"Nothing leaves this machine: the embedded model reads {sent}."
        return markup.text(words, "privacy private")
    where = destination or "the model that you choose"
    return markup.text(f"Sends {sent} to {where}. No other column is sent.", "privacy sending")
