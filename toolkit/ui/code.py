"""The last step: the Python and the papermill command that repeat a run."""

import json
import os
import pprint
import shlex
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from toolkit.analysis import Analysis
from toolkit.errors import ToolkitError
from toolkit.files import bundled, project, shown
from toolkit.models import Model
from toolkit.presets import Preset, load_preset
from toolkit.ui import markup
from toolkit.ui.step import Step

_KEY_VARIABLE = "MODEL_API_KEY"


@dataclass(frozen=True)
class Repeat:
    """`source` has the `options` that read its file, unless the table was a frame in hand."""

    analysis: Analysis
    source: dict[str, Any]
    limit: int | None = None
    max_usd: float | None = None
    batch: bool = False
    by: list[Any] = field(default_factory=list)

    @property
    def needs_key(self) -> bool:
        return bool(self.analysis.model.api_key)

    @property
    def _path(self) -> str | None:
        return self.source["path"] if "options" in self.source else None

    @property
    def _options(self) -> dict[str, Any]:
        return {"limit": self.limit, "max_usd": self.max_usd, "batch": self.batch or None}

    def python(self) -> str:
        settings = {"preset": ""} | _changed_settings(
            self.analysis, Analysis("sentiment", "?", model="?")
        )
        settings |= {"preset": _preset(self.analysis.preset), "model": self._model()}
        where = _given(**self.source.get("options", {}))
        path = self._path
        read = _call("toolkit.read_table", repr(path), *where) if path else "...  # your DataFrame"
        arguments = "".join(f"    {name}={_indented(code)},\n" for name, code in settings.items())
        run = _call("analysis.run", "table", *_given(**self._options))
        export = _call("result.to_excel", "'answers.xlsx'", *_given(by=self.by or None))
        return (
            f"{'import os' + chr(10) if self.needs_key else ''}import toolkit\n\ntable = {read}\n"
            f"analysis = toolkit.Analysis(\n{arguments})\nresult = {run}\n{export}"
        )

    def papermill(self, saved: Path) -> str:
        """To be run in the project's folder. -r keeps text as text, where -p would guess."""
        path, notebook = self._path, project() / "notebooks" / "batch.ipynb"
        notebook = notebook if notebook.exists() else bundled("notebooks") / notebook.name
        texts = {
            "input": shown(Path(path)) if path else "YOUR_TABLE.xlsx",
            "analysis": shown(saved),
            "api_key_env": _KEY_VARIABLE if self.needs_key else None,
            "output": "output/answers.xlsx",
        }
        settings = texts | self.source.get("options", {}) | self._options
        words = ["papermill", shown(notebook), "output/batch.ipynb"]
        for name, value in settings.items():
            flag = "-r" if isinstance(value, str) else "-p"
            words += [] if value is None else [flag, name, str(value)]
        words += ["-y", json.dumps({"by": self.by}, ensure_ascii=False)] if self.by else []
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

    def _model(self) -> str:
        model = self.analysis.model
        settings = _changed_settings(model, Model(model.name))
        settings |= {"api_key": f"os.environ[{_KEY_VARIABLE!r}]"} if self.needs_key else {}
        given = [f"{name}={code}" for name, code in settings.items()]
        return _call("toolkit.Model", repr(model.name), *given) if given else repr(model.name)


class CodeView(Step):
    def __init__(self) -> None:
        super().__init__()
        self._code = widgets.HTML()
        self._lay_out(self.notice, self._code)

    def load(self, repeat: Repeat | None, subject: str = "") -> None:
        with self.notice.acting():
            self._code.value = ""
            self.notice.say("" if repeat else subject, "empty")
            if repeat:
                self._code.value = _html(repeat, subject)


def _html(repeat: Repeat, subject: str) -> str:
    digest = sha256(ascii(repeat.analysis.to_dict()).encode("ascii")).hexdigest()[:8]
    saved = repeat.analysis.save(project() / "output" / f"analysis-{digest}.json")
    key = f" Put your key in the environment variable {_KEY_VARIABLE}." if repeat.needs_key else ""
    return markup.box(
        "stack",
        markup.text(
            f"In the next cell, bench.result and bench.analysis are yours to use.{key}", "muted"
        ),
        markup.text(f"Python that repeats {subject}", "title"),
        markup.text(repeat.python(), "pre copy python"),
        markup.text("The same with papermill, in a terminal at the project's folder", "title"),
        markup.text(repeat.papermill(saved), "pre copy shell"),
        markup.text("A click selects the whole block.", "muted"),
    )


def _changed_settings(chosen: Any, usual: Any) -> dict[str, str]:
    """The code for each setting that differs from the usual one. A key is no such setting."""
    names = [setting.name for setting in fields(chosen) if setting.repr]
    changed = [name for name in names if getattr(chosen, name) != getattr(usual, name)]
    return {name: _literal(getattr(chosen, name)) for name in changed}


def _literal(value: Any) -> str:
    return f"toolkit.{value!r}" if is_dataclass(value) else repr(value)


def _preset(preset: Preset) -> str:
    with suppress(ToolkitError):
        if load_preset(preset.name) == preset:
            return repr(preset.name)
    names = ["name", "prompt", "expected_json", *(["for_groups"] if preset.for_groups else [])]
    code_of = {name: pprint.pformat(getattr(preset, name), sort_dicts=False) for name in names}
    arguments = "".join(f"    {name}={_indented(code)},\n" for name, code in code_of.items())
    return f"toolkit.Preset(\n{arguments})"


def _given(**settings: Any) -> list[str]:
    return [f"{name}={value!r}" for name, value in settings.items() if value is not None]


def _call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"


def _indented(code: str) -> str:
    return code.replace("\n", "\n    ")
