"""A form that runs a scenario and shows the status of each step."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.reporting.exports import joint_coverage
from toolkit.results import run_of, words
from toolkit.tables import Sheet, write_workbook
from toolkit.ui.controls import Download, box, button, label, output_path, row, show, stack, tick
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Notice, Pane
from toolkit.ui.report import Report

# These need the extra `pipelines`, which the rest of the workbench does not.
if TYPE_CHECKING:
    from toolkit.scenarios import Library, Parameter, ScenarioRun

_HINTS = {"integer": "0", "float": "0.0", "list": '["a"]', "dict": '{"a": 1}'}
_HINTS |= {"string": "text", "ip_address": "192.0.2.1"}


class ScenarioForm(Pane):
    """A form with a box for each of a scenario's parameters, and a button to run it.

    The latest run is in `run`. Each finished table can be downloaded, and a model's answers open in
    a report.

    Args:
        library: The library, from `toolkit.scenarios.load`.
        scenario: The name of one of its scenarios.

    Example:
        toolkit.ui.ScenarioForm(toolkit.scenarios.load("data/monthly"), "monthly")
    """

    def __init__(self, library: "Library", scenario: str) -> None:
        super().__init__()
        found = library.scenario(scenario)
        self.run: ScenarioRun | None = None
        self._start = partial(library.run, scenario)
        defaults = library.defaults(scenario)
        self.boxes = {n: _box(words(n), each, defaults[n]) for n, each in found.fields.items()}
        self.start = self._on(button("Run", "play", "primary"), self._launch)
        self.cancel = self._on(
            button("Cancel", "stop"), lambda: self.run.cancel() if self.run else None
        )
        self.shown = self._on(Menu("Show", style="broad"), self._show)
        self.report = Report()
        self.download = Download(self.notice, "Download this table", self._export)
        self._steps, self._rows = Notice(), Notice()
        self._outcome = stack(row(self.shown, self.download), self._rows, self.report)
        hints = (label(each.description, "label") for each in found.fields.values())
        boxes = (stack(*p, style="parameter") for p in zip(self.boxes.values(), hints, strict=True))
        form = (label(words(scenario), "title"), label(found.description), row(*boxes, style="top"))
        self._lay_out(*form, row(self.start, self.cancel), self.notice, self._steps, self._outcome)
        show(False, self.cancel, self._outcome)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters as typed. Empty boxes are left out, so that their defaults apply."""
        return {name: typed.value for name, typed in self.boxes.items() if typed.value != ""}

    def _launch(self) -> None:
        if not self._background.wanted:  # a double click must not run it twice
            self.run, self._steps.value = None, ""
            work = partial(self._start, self.parameters, on_change=self._draw)
            self._background.start(work, self._ended, "", self._show_state)
            self._show_state()

    def _draw(self, run: "ScenarioRun") -> None:
        self.run = run
        self._steps.value = run._repr_html_()

    def _show_state(self, _: object = None) -> None:
        self.start.disabled = bool(self._background.wanted)
        show(self._background.wanted, self.cancel)
        show(False, self._outcome)

    def _ended(self, run: "ScenarioRun") -> None:
        self._show_state()
        if run.failure:
            self.notice.draw("run.scenario_ending", run)
        answered = [name for name, result in run.results.items() if result.counts["done"]]
        reports = [(f"The report on {name}", (name, True)) for name in answered]
        self.shown.options = reports + [(f"The table {name}", (name, False)) for name in run.frames]
        self.shown.index = 0 if self.shown.options else None
        if self.shown.options:
            self._show()
        self._changed()

    def _show(self) -> None:
        assert self.run
        name, as_report = self.shown.value
        show(True, self._outcome)
        show(as_report, self.report)
        show(not as_report, self.download, self._rows)
        if as_report:
            self.report.load(self.run.results[name])
        else:
            self._rows.draw("parts.first_rows", self.run.frames[name])

    def _export(self) -> Callable[[], Path]:
        assert self.run
        name, _ = self.shown.value
        path = output_path(f"{self.run.scenario.name}-{name}", ".xlsx")
        sheets = [Sheet("rows", self.run.frames[name])]
        coverage = joint_coverage(map(run_of, self.run.results.values()))
        return partial(write_workbook, path, sheets, coverage=coverage)


def _box(title: str, parameter: "Parameter", default: Any) -> widgets.Widget:
    """Make a parameter's control. Numbers get a text box, since a browser would round a long id."""
    if parameter.type == "boolean":
        flag = tick(title)
        flag.value = bool(default)
        return flag
    text = default if isinstance(default, str) else json.dumps(default, ensure_ascii=False)
    hint = _HINTS.get(parameter.type, parameter.format)
    if parameter.default == "now" and parameter.type == "datetime" and not parameter.required:
        # Leave the box empty, so that "now" is the time of the click and not of opening the form.
        default, hint = None, "now"
    typed = box(title, hint or "")
    typed.value = "" if default is None else text
    return typed
