"""A scenario as a form, with its steps' states as it runs."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from toolkit.ui import markup
from toolkit.ui.controls import button, field, label, row, show, tick
from toolkit.ui.step import Step, Task

if TYPE_CHECKING:  # they need an extra, which the workbench does not
    from toolkit.scenarios import Library, Run
    from toolkit.scenarios.parameters import Parameter

_ROWS_SHOWN = 8
_HINTS = {"integer": "0", "float": "0.0", "list": '["a"]', "dict": '{"a": 1}'}
_HINTS |= {"string": "text", "ip_address": "192.0.2.1"}


class ScenarioForm(Step):
    """A box for each of a scenario's parameters. `run` is the latest run, with its `frames`."""

    def __init__(self, library: "Library", scenario: str) -> None:
        super().__init__()
        found = library.scenario(scenario)
        self.run: Run | None = None
        self._start, self._task = partial(library.run, scenario), Task(self.notice)
        defaults = library.defaults(scenario)
        self.boxes = {name: _box(p, defaults[name]) for name, p in found.fields.items()}
        self.start, self.cancel = button("Run", "play", "primary"), button("Cancel", "stop")
        self._steps, self._frames = widgets.HTML(), widgets.HTML()
        boxes = (_titled(name, found.fields[name], box) for name, box in self.boxes.items())
        self._lay_out(
            label(scenario, "title"),
            label(found.description),
            row(*boxes, style="top"),
            row(self.start, self.cancel),
            self.notice,
            self._steps,
            self._frames,
        )
        self.on(self.start, self._launch)
        self.on(self.cancel, lambda: self.run.cancel() if self.run else None)
        self._set_busy(False)

    @property
    def parameters(self) -> dict[str, Any]:
        """What is filled in. A box left empty takes its parameter's default."""
        return {name: box.value for name, box in self.boxes.items() if box.value != ""}

    def _launch(self) -> None:
        if not self.start.disabled:  # a double click must not run it twice
            self._set_busy(True)
            self.run, self._steps.value, self._frames.value = None, "", ""
            self._task.start(partial(self._finish, self.parameters), self._ended)

    def _finish(self, parameters: dict[str, Any]) -> "Run":
        try:
            return self._start(parameters, on_change=self._draw)
        finally:
            self._set_busy(False)

    def _draw(self, run: "Run") -> None:
        self.run, self._steps.value = run, markup.box("table", run._repr_html_())

    def _ended(self, run: "Run") -> None:
        if run.failure:
            self.notice.say(run.failure, "error")
        frames = (
            markup.text(f"{name}: {markup.count(len(frame), 'row')}", "title")
            + markup.table(frame.head(_ROWS_SHOWN))
            for name, frame in run.frames.items()
        )
        self._frames.value = markup.box("stack", *frames)
        self._changed()

    def _set_busy(self, busy: bool) -> None:
        self.start.disabled = busy
        show(self.cancel, busy)


def _box(parameter: "Parameter", default: Any) -> widgets.Widget:
    """Numbers are typed as text too, since a browser would round a long id."""
    if parameter.type == "boolean":
        box = tick()
        box.value = bool(default)
        return box
    text = default if isinstance(default, str) else json.dumps(default, ensure_ascii=False)
    hint = _HINTS.get(parameter.type, parameter.format)
    if parameter.default == "now" and parameter.type == "datetime" and not parameter.required:
        default, hint = None, "now"  # the time of the click, not of the form
    return widgets.Text("" if default is None else text, placeholder=hint)


def _titled(name: str, parameter: "Parameter", box: widgets.Widget) -> widgets.VBox:
    titled = field(name, box)
    titled.children += (label(parameter.description, "label"),)
    return titled
