"""Step 3: find themes, load a codebook or edit a preset, and preview what is sent."""

import csv
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import ipywidgets as widgets
import pandas as pd
import pydantic

from toolkit.analysis import Analysis
from toolkit.asking import row_numbers
from toolkit.config import json_object, unique_keys, validated
from toolkit.errors import ToolkitError
from toolkit.files import StrPath, project, shown
from toolkit.presets import CODEBOOK_KEYS, Preset, list_presets, load_preset
from toolkit.ui.codes import CodebookEditor, ThemeSource
from toolkit.ui.controls import Cards, Fold, Screen, parse_number, show, stack, styled
from toolkit.ui.pane import Choices, Notice, Pane
from toolkit.ui.rendering import error_text, part, render

Spec = dict[str, Any]

BLANK = "(a question of my own)"
_BOUNDS = dict.fromkeys(("number", "integer"), ("min", "max"))
_BOUNDS["string"] = ("min_length", "max_length")


class FieldDraft(pydantic.BaseModel):
    """An answer field as typed in the form. Settings that the form cannot show stay in `spec`."""

    spec: Spec = {"type": "enum"}
    name: str = ""
    values: str = ""
    low: str = ""
    high: str = ""
    about: str = ""
    nullable: bool = False

    @classmethod
    def of(cls, name: str, spec: Spec) -> Self:
        low, high = (str(spec.get(key, "")) for key in _BOUNDS.get(spec["type"], ("", "")))
        said = {"about": spec.get("description", ""), "nullable": spec.get("nullable", False)}
        return cls(spec=spec, name=name, values=_lines(spec), low=low, high=high, **said)

    @property
    def takes_values(self) -> bool:
        items = self.spec.get("items", {}).get("type", "string")
        return self.spec["type"] in ("enum", "array") and items in ("enum", "string")

    def finished(self) -> Spec:
        spec = self.spec
        kind = self.spec["type"]
        typed = {"description": self.about or None, "nullable": self.nullable or None}
        for text, key in zip((self.low, self.high), _BOUNDS.get(kind, ()), strict=False):
            typed[key] = parse_number(text, f"Each bound of “{self.name}”")
        values = _split(self.values)
        if kind == "enum" and not values:
            raise ToolkitError(f"Type the allowed values of “{self.name}”, one to a line.")
        if self.takes_values and self.values != _lines(spec):
            listed = _with_values(spec.get("items", spec if kind == "enum" else {}), values)
            spec = spec | {"items": listed if values else None} if kind == "array" else listed
        return {key: value for key, value in (spec | typed).items() if value is not None}


class QuestionDraft(pydantic.BaseModel):
    """The prompt and answer fields as typed in the form, kept even while they are invalid."""

    prompt: str = ""
    language: str = ""
    description: str = ""
    lines: list[FieldDraft] = [FieldDraft(name="answer")]
    as_json: str | None = None

    @classmethod
    def of(cls, preset: Preset | None) -> Self:
        if preset is None:
            return cls()
        texts = {
            name: getattr(preset, name) or "" for name in ("prompt", "language", "description")
        }
        lines = [FieldDraft.of(name, spec) for name, spec in preset.expected_json.items()]
        return cls(lines=lines, **texts)

    def expected_json(self) -> Spec:
        if self.as_json is not None:
            return json_object(self.as_json, "“Answer fields”")
        if not self.lines or not all(line.name.strip() for line in self.lines):
            raise ToolkitError("Give every answer field a name. At least one field is needed.")
        try:
            return unique_keys([(line.name.strip(), line.finished()) for line in self.lines])
        except ValueError as error:
            raise ToolkitError(f"In “Answer fields”, {error}.") from None


class QuestionEditor(Pane):
    """Lets the user find themes, edit a codebook or edit a preset.

    The question is then in `preset` and `language`. Edits to a preset are kept when the user looks
    at another one.

    Args:
        preset: The name or path of the preset to start with, or a `Preset`.
        themes: Finds themes in a table, and the rows behind them. The workbench supplies it.
            Without it, neither is offered.

    Example:
        editor = toolkit.ui.QuestionEditor("support_triage")
    """

    def __init__(
        self, preset: StrPath | Preset = "sentiment", themes: ThemeSource | None = None
    ) -> None:
        super().__init__()
        self._given: dict[str, Preset | None] = {BLANK: None}
        self._drafts: dict[str, QuestionDraft] = {}
        self._name = self._new_name = self._saved_as = ""
        # What is wrong with the open preset's file, if it was saved with a mistake.
        self._mistake = ""
        ways = {way: about for way, about in part("setup.WAYS").items() if themes or way != "find"}
        self.way = Cards(self.notice, ways, self._turn)
        self.codes = CodebookEditor(themes)
        actions: dict[str, Any] = {
            "open": self._open,
            "revert": self._revert,
            "switch": self._switch,
        }
        actions |= {"edit": self._edit, "edit_field": self._edit_field, "add": self._add}
        self.form = Screen(
            self.notice, remove=self._remove, name=self._call, save=self._save, **actions
        )
        self._lay_out(self.way, self.form, self.notice, self.codes)
        self.codes.on_change(self._changed)
        self.load(preset)

    @property
    def preset(self) -> Preset:
        """The question as edited. Raises `ToolkitError` if it is incomplete or invalid."""
        if self.way.value != "preset":
            return self.codes.preset
        if self._mistake:
            raise ToolkitError(self._mistake)
        draft, base = self._draft, self._base
        if not draft.prompt.strip():
            raise ToolkitError("Write the prompt, under Question: what to say about each row.")
        typed: dict[str, Any] = {
            "prompt": draft.prompt,
            "description": draft.description,
            "language": self.language,
        }
        build = partial(replace, base) if base else Preset
        preset = build(expected_json=draft.expected_json(), **typed)
        if base is None or (preset == base and [*preset.schema.columns] == [*base.schema.columns]):
            return base or preset
        return replace(preset, name=f"{base.name} (edited)")

    @property
    def language(self) -> str | None:
        """The language of free-text answers, if one is typed."""
        return self._draft.language.strip() or None if self.way.value == "preset" else None

    def load(self, preset: StrPath | Preset) -> None:
        """Show another preset.

        Args:
            preset: The preset's name or path, or a `Preset`.

        Example:
            editor = toolkit.ui.QuestionEditor()
            editor.load("sentiment_only")
        """
        loaded = load_preset(preset)
        with self.notice.acting():
            if preset not in (loaded.name, list_presets().get(loaded.name)):
                self._given[loaded.name] = loaded
            self._drafts.pop(loaded.name, None)
            self._open(loaded.name)
            self.way.act("choose", "preset")

    def choices(self) -> Choices:
        drafts = {name: draft.model_dump() for name, draft in self._drafts.items()}
        given = {name: preset.to_dict() for name, preset in self._given.items() if preset}
        own = {"name": self._name, "drafts": drafts, "given": given}
        return own | {"way": self.way.value, "codes": self.codes.choices()}

    def restore(self, choices: Mapping[str, Any]) -> None:
        self._given |= {name: Preset.from_dict(saved) for name, saved in choices["given"].items()}
        self._drafts = validated(dict[str, QuestionDraft], choices["drafts"], "The saved question")
        self._open(choices["name"])
        self.codes.restore(choices["codes"])
        self.way.act("choose", choices["way"])

    def catch_up(self) -> None:
        with self.notice.acting():
            self.codes.catch_up()
            known = (self._base, self._listed, self._mistake)
            try:
                now = (self._from_disk(self._name), list_presets(), "")
            except ToolkitError as error:
                self._mistake = f"{error_text(error)} Correct the file, or choose another preset."
                if self._mistake != known[-1]:
                    self._redraw()
            else:
                if now != known:
                    self._open(self._name)

    def _turn(self) -> None:
        show(self.way.value == "preset", self.form)
        show(self.way.value != "preset", self.codes)
        self.codes.enter(finding=self.way.value == "find")
        self._redraw()

    def _from_disk(self, name: str) -> Preset | None:
        """Load a preset by name. Returns None if its file is gone, so that its edits still open."""
        on_disk = name in list_presets().keys() - self._given
        return load_preset(name) if on_disk else self._given.get(name)

    def _open(self, name: str) -> None:
        self._base = self._from_disk(name)
        self._listed = list_presets()
        if name != self._name:
            self._new_name = name if name == self._saved_as else ""
        self._name, self._mistake = name, ""
        self._draft = self._drafts.get(name) or QuestionDraft.of(self._base)
        self._redraw()

    def _revert(self) -> None:
        self._drafts.pop(self._name, None)
        self._open(self._name)

    def _edit(self, part: str, text: str) -> None:
        setattr(self._draft, part, text)
        self._redraw()

    def _edit_field(self, at: int, part: str, value: object) -> None:
        line = self._draft.lines[at]
        if part == "spec":
            value = {"type": value}
            line.low = ""
            line.high = ""
        setattr(line, part, value)
        self._redraw()

    def _add(self) -> None:
        self._draft.lines.append(FieldDraft(spec={"type": "string"}))
        self._redraw()

    def _remove(self, at: int) -> None:
        del self._draft.lines[at]
        self._redraw()

    def _switch(self) -> None:
        draft = self._draft
        fields = self._draft.expected_json()
        if draft.as_json is None:
            draft.as_json = json.dumps(fields, ensure_ascii=False, indent=2)
        else:  # the form can show only well-formed fields
            draft.lines = QuestionDraft.of(Preset("?", fields)).lines
            draft.as_json = None
        self._redraw()

    def _call(self, name: str) -> None:
        self._new_name = name
        self._redraw()

    def _redraw(self, *, name_taken: bool = False) -> None:
        self._drafts[self._name] = self._draft
        if not (edited := self._draft != QuestionDraft.of(self._base)):
            del self._drafts[self._name]
        try:
            advice = self.preset.prompt_advice()
        except ToolkitError as error:
            advice = error_text(error)
        names = sorted({*self._listed, *self._given, *self._drafts, self._name})
        self.form.draw(
            "setup.form", names, self._name, self._draft, edited, advice, self._new_name, name_taken
        )
        self._changed()

    def _save(self, overwrite: bool) -> None:
        if not re.fullmatch(r"\w[\w -]*", name := self._new_name.strip()):
            raise ToolkitError("Give the preset a name made of letters, digits, _ and -.")
        own = project() / "presets"
        there = list_presets().get(name, Path())
        path = there if there.parent == own else own / f"{name}.yaml"
        preset = replace(self.preset, name=name)
        if path.exists() and not overwrite and (self._name, self._base) != (name, preset):
            self._redraw(name_taken=True)
            return
        preset.save(path)
        self._saved_as = name
        self._drafts.pop(self._name, None)
        self._given.pop(name, None)
        self.load(path)
        self.notice.say(f"Saved as {shown(path)}.", "success")


class PromptPreview(widgets.VBox):
    """Shows the exact messages that would be sent for any row or group."""

    def __init__(self) -> None:
        self._messages = Notice()
        self._subject: tuple[Analysis, pd.DataFrame] | None = None
        self.number = styled(widgets.IntText(continuous_update=True), "stepper")
        self.number.observe(lambda _: self._draw(), "value")
        self.fold = Fold("See exactly what is sent", self.number, self._messages)
        super().__init__([stack(self.fold, style="section")])

    def load(self, analysis: Analysis, table: pd.DataFrame) -> None:
        title = f"Exactly what is sent for {'group' if analysis.group_by else 'row'}"
        same = self._subject and self._subject[1] is table and self.number.description == title
        self._subject = (analysis, table)
        self.number.description = title
        if not same:
            self.number.value = 1 if analysis.group_by else int(row_numbers(table)[0])
        self._draw()

    def _draw(self) -> None:
        assert self._subject
        self._messages.fill(partial(_messages_html, *self._subject, self.number.value))


def _messages_html(analysis: Analysis, table: pd.DataFrame, number: int) -> str:
    places = [number - 1] if analysis.group_by else (row_numbers(table) == number).nonzero()[0]
    messages = analysis.preview(table, int(places[0])) if len(places) and places[0] >= 0 else []
    return render("setup.messages", messages, number)


def _lines(spec: Spec) -> str:
    values = [str(value) for value in spec.get("items", spec).get("values", ())]
    return "\n".join(values) + "\n" * (len(values) == 1)


def _split(typed: str) -> list[str]:
    """Split typed values: one on each line or, if there is only one line, between commas."""
    line = csv.reader([typed], skipinitialspace=True)
    cells = typed.splitlines() if "\n" in typed else next(line, [])
    return [value for cell in cells if (value := cell.strip().rstrip(","))]


def _with_values(enum: Spec, values: list[str]) -> Spec:
    """Replace an enum's values, dropping the definitions and examples of those that are gone."""
    about = {
        key: {value: said for value, said in enum[key].items() if value in values}
        for key in enum.keys() & CODEBOOK_KEYS
    }
    return (enum if enum.get("type") == "enum" else {}) | about | {"type": "enum", "values": values}
