"""The answer's fields, edited in a form or as EXPECTED_JSON."""

import copy
import csv
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from toolkit.errors import ToolkitError
from toolkit.ui.controls import button, label, number, row, show, stack, styled, tick
from toolkit.ui.step import Notice

Spec = dict[str, Any]

_TYPES = {
    "one of a list": "enum",
    "text": "string",
    "number": "number",
    "whole number": "integer",
    "yes or no": "boolean",
    "several": "array",
    "date": "date",
    "date and time": "datetime",
    "nested (JSON)": "object",
}
_BOUNDS = {
    "number": ("min", "max"),
    "integer": ("min", "max"),
    "string": ("min_length", "max_length"),
}
_TITLES = ("Name", "Kind", "Allowed", "What to put in it", "May be unknown", "")


class _Line(widgets.HBox):
    """One field. What the form cannot show of it, such as nested fields, is left as it was."""

    def __init__(self, name: str, spec: Spec) -> None:
        self._spec = spec
        self.name = widgets.Text(name, placeholder="name")
        self.kind = widgets.Dropdown(options=list(_TYPES.items()), value=spec["type"])
        self.values = widgets.Text(_joined(_listed(spec)))
        self.low, self.high = widgets.Text(), widgets.Text()
        for box, key in zip((self.low, self.high), _BOUNDS.get(spec["type"], ()), strict=False):
            box.value = str(spec.get(key, ""))
        self.about = widgets.Textarea(spec.get("description", ""), rows=1, placeholder="optional")
        self.nullable = tick("May be unknown")
        self.nullable.value = spec.get("nullable", False)
        self.remove = button("", "times", "icon plain", "Remove this field")
        allowed = styled(widgets.HBox([self.values, self.low, self.high]), "allowed")
        super().__init__([self.name, self.kind, allowed, self.about, self.nullable, self.remove])
        styled(self, "line answer")
        self._draw()

    def change_kind(self) -> None:
        self._spec = {"type": self.kind.value}
        self.low.value = self.high.value = ""
        self._draw()

    def spec(self) -> Spec:
        spec = copy.deepcopy(self._spec)
        typed = {"description": self.about.value or None, "nullable": self.nullable.value or None}
        for box, key in zip((self.low, self.high), _BOUNDS.get(spec["type"], ()), strict=False):
            typed[key] = number(box, f"The {key} of {self.name.value!r}")
        if self._takes_values and self.values.value != _joined(_listed(spec)):
            cells = next(csv.reader([self.values.value], skipinitialspace=True))
            values = [cell.strip() for cell in cells if cell.strip()]
            items = {"type": "enum", "values": values} if values else None
            typed |= {"items": items} if spec["type"] == "array" else {"values": values}
        return {key: value for key, value in (spec | typed).items() if value is not None}

    @property
    def _takes_values(self) -> bool:
        items = self._spec.get("items", {}).get("type", "string")
        return self.kind.value in ("enum", "array") and items in ("enum", "string")

    def _draw(self) -> None:
        kind = self.kind.value
        self.values.placeholder = "any text, or: red, green" if kind == "array" else "red, green"
        ends = ("shortest", "longest") if kind == "string" else ("min", "max")
        self.low.placeholder, self.high.placeholder = ends
        show(self.values, self._takes_values)
        show(self.low, kind in _BOUNDS)
        show(self.high, kind in _BOUNDS)


class FieldsEditor(widgets.VBox):
    """`expected_json` is read from whichever of the two views is open."""

    def __init__(
        self, notice: Notice, check: Callable[[], object], changed: Callable[[], object]
    ) -> None:
        self._notice, self._check, self._changed = notice, check, changed
        self._as_json = False
        self.switch = button("Edit as JSON", "code", "end plain")
        self.add = button("Add a field", "plus", "plain")
        self.json = styled(widgets.Textarea(rows=14), "code")
        self._lines = widgets.VBox()
        head = styled(
            widgets.HBox([label(title, "label") for title in _TITLES]), "line answer head"
        )
        self._form = stack(widgets.VBox([head, self._lines]))
        title = row(label("Answer fields", "title"), self.add, self.switch, style="middle")
        super().__init__([title, self._form, self.json])
        notice.on(self.switch, self._switch)
        notice.on(self.add, self._add)
        notice.on(self.json, changed)

    @property
    def lines(self) -> tuple[_Line, ...]:
        return tuple(self._lines.children)

    @property
    def expected_json(self) -> Any:
        if not self._as_json:
            if not self.lines:
                raise ToolkitError("Add at least one answer field.")
            if not all(line.name.value.strip() for line in self.lines):
                raise ToolkitError("Give every answer field a name.")
            return _unique([(line.name.value.strip(), line.spec()) for line in self.lines])
        try:
            return json.loads(self.json.value, object_pairs_hook=_unique)
        except json.JSONDecodeError as error:
            raise ToolkitError(f"Line {error.lineno} is not valid JSON: {error.msg}.") from None

    def load(self, expected_json: Spec) -> None:
        self.json.value = json.dumps(expected_json, ensure_ascii=False, indent=2)
        self._lines.children = [self._line(name, spec) for name, spec in expected_json.items()]
        self.switch.description = "Edit in the form" if self._as_json else "Edit as JSON"
        show(self.json, self._as_json)
        show(self._form, not self._as_json)
        show(self.add, not self._as_json)

    def _switch(self) -> None:
        if self._as_json:
            self._check()  # the form can show only well-formed fields
        expected_json = self.expected_json
        self._as_json = not self._as_json
        self.load(expected_json)
        self._changed()

    def _line(self, name: str, spec: Spec) -> _Line:
        line = _Line(name, spec)
        self._notice.on(line.kind, line.change_kind)
        self._notice.on(line.remove, partial(self._remove, line))
        for box in (line.name, line.kind, line.values, line.low, line.high, line.about):
            self._notice.on(box, self._changed)
        self._notice.on(line.nullable, self._changed)
        return line

    def _add(self) -> None:
        self._lines.children = [*self.lines, self._line("", {"type": "string"})]
        self._changed()

    def _remove(self, line: _Line) -> None:
        self._lines.children = [other for other in self.lines if other is not line]
        self._changed()


def _listed(spec: Spec) -> list[Any]:
    return list(spec.get("items", spec).get("values", ()))


def _joined(values: list[Any]) -> str:
    quoted = ('"{}"'.format(str(value).replace('"', '""')) for value in values)
    return ", ".join(text if {*text[1:-1]} & {*',"'} else text[1:-1] for text in quoted)


def _unique(pairs: list[tuple[str, Any]]) -> Spec:
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise ToolkitError(f"The name {name!r} is given twice. Keep one.")
    return dict(pairs)
