"""Step 3: the prompt and the answer's fields."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from toolkit.analysis import Analysis
from toolkit.asking.plan import row_numbers
from toolkit.errors import ToolkitError
from toolkit.files import StrPath, project, shown
from toolkit.presets import Preset, list_presets, load_preset
from toolkit.ui import markup
from toolkit.ui.controls import button, field, offer, row, show, stack
from toolkit.ui.fields import FieldsEditor
from toolkit.ui.step import Notice, Step, Task


class QuestionEditor(Step):
    """Choose a preset and edit it. Gives `preset` and `language`."""

    def __init__(self, preset: StrPath | Preset = "sentiment") -> None:
        super().__init__()
        self._chosen = load_preset(preset)
        self._edited: dict[str, Preset] = {}
        self._replacing: Path | None = None
        self.presets = widgets.Dropdown()
        self.language_box = widgets.Text(placeholder="as the prompt says")
        self.prompt = widgets.Textarea(rows=6)
        self.fields = FieldsEditor(self.notice, lambda: self.preset, self._check)
        self.name, self.save = (
            widgets.Text(placeholder="my_preset"),
            button("Save as preset", "save"),
        )
        self.revert = button("Undo my edits", "undo", "plain")
        self._about, self._saved = widgets.HTML(), Notice()
        language = field("Language of free text", self.language_box)
        self._lay_out(
            row(field("Preset", self.presets), language, self.revert),
            self._about,
            field("Prompt; {row_json} stands for the row", self.prompt, "full"),
            self.fields,
            self.notice,
            row(field("Your own preset's name", self.name), self.save),
            self._saved,
        )
        self.on(self.presets, self._choose)
        self.on(self.revert, lambda: self.load(self._chosen))
        self.on(self.prompt, self._check)
        self.on(self.language_box, self._check)
        self._saved.on(self.save, self._save)
        self.load(self._chosen)

    @property
    def preset(self) -> Preset:
        """The question as edited. A faulty one raises `ToolkitError`."""
        chosen = self._chosen
        preset = replace(chosen, prompt=self.prompt.value, expected_json=self.fields.expected_json)
        same = preset == chosen and [*preset.schema.columns] == [*chosen.schema.columns]
        return chosen if same else replace(preset, name=f"{chosen.name} (edited)")

    @property
    def language(self) -> str | None:
        return self.language_box.value.strip() or None

    def load(self, preset: StrPath | Preset) -> None:
        with self.notice.acting():
            self._chosen = load_preset(preset)
            self._edited.pop(self._chosen.name, None)
            self._fill(self._chosen)

    def _choose(self) -> None:
        """A look at another preset loses no edits: they are back when this one is."""
        try:
            self._chosen = load_preset(self.presets.value)
        finally:
            self._fill(self._edited.get(self._chosen.name, self._chosen))

    def _fill(self, preset: Preset) -> None:
        known: dict[str, Path | Preset] = {self._chosen.name: self._chosen, **list_presets()}
        offer(self.presets, sorted(known.items()))
        self.presets.value = known[self._chosen.name]
        self._about.value = markup.text(preset.description, "muted")
        self.prompt.value = preset.prompt
        self.fields.load(preset.expected_json)
        self._check()

    def _check(self) -> None:
        self._changed()
        show(self.revert, True)
        preset = self._edited[self._chosen.name] = self.preset
        show(self.revert, preset is not self._chosen)

    def _save(self) -> None:
        name, preset = self.name.value.strip(), self.preset
        if not re.fullmatch(r"\w[\w -]*", name):
            raise ToolkitError("Give the preset a name made of letters, digits, _ and -.")
        path = project() / "presets" / f"{name}.yaml"
        if path.exists() and self._replacing != path:
            self._replacing = path
            self._saved.say(f"{name} exists. Save again to replace it.", "warning")
            return
        self._replacing = None
        self.load(replace(preset, name=name).save(path))
        self._saved.say(f"Saved as {shown(path)}.", "success")


class PromptPreview(widgets.VBox):
    """The exact messages for any row or group."""

    def __init__(self) -> None:
        self.notice, self._messages = Notice(), widgets.HTML()
        self.number = widgets.IntText(continuous_update=True)
        self._unit, self._task = widgets.HTML(), Task(self.notice)
        self._subject: tuple[Analysis, pd.DataFrame] | None = None
        title = row(self._unit, self.number, style="middle stepper")
        super().__init__([stack(title, self.notice, self._messages, style="section")])
        self.notice.on(self.number, self._draw)

    def load(self, analysis: Analysis, table: pd.DataFrame) -> None:
        before, self._subject = self._subject, (analysis, table)
        if not before or before[1] is not table or before[0].group_by != analysis.group_by:
            self.number.value = 1 if analysis.group_by else int(row_numbers(table)[0])
        unit = "group" if analysis.group_by else "row"
        self._unit.value = markup.text(f"Exactly what is sent for {unit}", "title")
        show(self.number, True)
        self._draw()

    def clear(self, reason: str) -> None:
        self._task.drop()
        self._unit.value, self._messages.value = markup.text("Exactly what is sent", "title"), ""
        show(self.number, False)
        self.notice.say(reason)

    def _draw(self) -> None:
        if self._subject:
            work = partial(_messages, *self._subject, self.number.value)
            self._task.start(work, partial(setattr, self._messages, "value"))


def _messages(analysis: Analysis, table: pd.DataFrame, number: int) -> str:
    numbers = row_numbers(table)
    if analysis.group_by:
        position = number - 1
    else:
        position = int((numbers == number).argmax()) if number in numbers else -1
    messages = analysis.preview(table, position) if position >= 0 else []
    parts = (
        markup.text(message["role"], "label")
        + markup.text(message["content"], "pre", longest=50_000)
        for message in messages
    )
    nothing = f"Nothing is sent for number {number}: it is blank, or not in the table."
    return markup.box("messages", *parts) if messages else markup.notice(nothing)
