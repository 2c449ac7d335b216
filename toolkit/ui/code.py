"""The last step: show Python code and a papermill command that repeat the run."""

import json
import os
import pprint
import shlex
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from toolkit.analysis import Analysis
from toolkit.codebook import Codebook
from toolkit.errors import ToolkitError
from toolkit.files import bundled, project, shown
from toolkit.models import Model
from toolkit.presets import Preset, load_preset
from toolkit.question import Question
from toolkit.tables import Source
from toolkit.ui.codes import CodebookEditor
from toolkit.ui.controls import output_path, show
from toolkit.ui.menus import Menu
from toolkit.ui.pane import Pane
from toolkit.ui.rendering import templates
from toolkit.ui.settings import for_workbook


@dataclass(frozen=True)
class Repeat:
    """Everything needed to write the code that repeats a run.

    `options` are the arguments of `Analysis.run`, and `counting` those of `Result.findings`.
    `source` says how to read the file, unless the table was given as a DataFrame. `codes` is the
    codebook editor, if the preset came from it.
    """

    analysis: Analysis
    source: Source
    options: dict[str, Any]
    counting: dict[str, Any]
    codes: CodebookEditor | None

    @property
    def key_variable(self) -> str | None:
        """The environment variable from which the code reads the API key, if one may be needed.

        A saved run does not record whether it had a key, so any custom endpoint is assumed to.
        """
        model = self.analysis.model
        return (
            "MODEL_API_KEY" if model.api_key or not (model.is_local or model.is_ambient) else None
        )

    @property
    def has_findings(self) -> bool:
        preset = self.analysis.preset
        return any(Question.of(preset, name).codes for name in preset.schema.columns)

    @property
    def path(self) -> Path | None:
        return Path(self.source["path"]) if "options" in self.source else None

    def python(self) -> str:
        """Write the Python code. A codebook is saved to a file, so that the code uses its edits."""
        analysis = self.analysis
        book = self.codes and self.codes.book
        book_file = _named_after(list(book or ()), "codebook", ".xlsx")
        if book and not book_file.exists():
            book.save(book_file)
        usual = Analysis(Codebook(["any"]), "?", model=analysis.model)
        return templates.get_template("repeat.py.jinja").render(
            it=self,
            model=_changed_settings(analysis.model, Model(analysis.model.name)),
            preset=_preset(analysis.preset),
            settings=_changed_settings(analysis, usual, but="preset"),
            book_file=book_file,
            workbook=for_workbook(self.counting),
        )

    def papermill(self) -> str:
        """Write the papermill command. It names its folder and its Python, to run anywhere.

        Text is passed with -r, since -p would turn text such as "007" into a number.
        """
        notebook = project() / "notebooks" / "batch.ipynb"
        notebook = notebook if notebook.exists() else bundled("notebooks") / notebook.name
        saved = self.analysis.save(_named_after(self.analysis.to_dict(), "analysis", ".json"))
        settings = {"input": shown(self.path) if self.path else "YOUR_TABLE.xlsx"}
        settings |= {"analysis": shown(saved), "output": "output/answers.xlsx"}
        settings |= for_workbook(self.counting)
        if self.has_findings:
            settings |= {"brief": "output/brief.html", **self.counting}
        more = self.source.get("options", {}) | self.options | {"api_key_env": self.key_variable}
        words = [sys.executable, "-m", "papermill", shown(notebook), "output/batch.ipynb"]
        for name, value in (settings | more).items():
            if isinstance(value, list | tuple | dict):
                words += ["-y", json.dumps({name: value}, ensure_ascii=False, default=str)]
            elif value is not None:
                words += ["-r" if isinstance(value, str) else "-p", name, str(value)]
        if os.name == "nt":
            return " && ".join(map(subprocess.list2cmdline, (["pushd", str(project())], words)))
        return " && ".join(map(shlex.join, (["cd", str(project())], words)))


class CodeView(Pane):
    """Shows the code for a run. `repeats` returns the runs by title, the most recent first."""

    def __init__(self, repeats: Callable[[], dict[str, Repeat]]) -> None:
        super().__init__()
        self._repeats = repeats
        self.subject = self._on(Menu("Code that repeats", style="broad"), self._draw)
        self._lay_out(self.subject, self.notice)

    def refresh(self) -> None:
        with self.notice.acting():
            show(False, self.subject)
            self.subject.options = list(self._repeats().items())
            self.subject.index = 0
            show(self.subject.options[1:], self.subject)
            self._draw()

    def _draw(self) -> None:
        self.notice.draw("run.code", self.subject.value)


def _named_after(content: object, kind: str, suffix: str) -> Path:
    return output_path(f"{kind}-{sha256(ascii(content).encode('ascii')).hexdigest()[:8]}", suffix)


def _changed_settings(chosen: Any, usual: Any, but: str = "") -> dict[str, str]:
    """Map each dataclass field in which `chosen` differs from `usual` to Python code for its value.

    The API key, and the field named `but`, are left out.
    """
    names = [setting.name for setting in fields(chosen) if setting.repr and setting.name != but]
    changed = {n: getattr(chosen, n) for n in names if getattr(chosen, n) != getattr(usual, n)}
    return {n: f"toolkit.{v!r}" if is_dataclass(v) else repr(v) for n, v in changed.items()}


def _preset(preset: Preset) -> dict[str, str] | None:
    """Map each argument that is needed to rebuild `preset` to Python code for its value.

    Returns None if the preset can simply be loaded by its name.
    """
    with suppress(ToolkitError):
        if load_preset(preset.name) == preset:
            return None
    given = {name: value for name, value in preset.to_dict().items() if value and name != "format"}
    return {name: pprint.pformat(value, sort_dicts=False) for name, value in given.items()}
