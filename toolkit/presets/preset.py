"""A prompt with the shape of its answer, and the folders where such presets are kept."""

import copy
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from toolkit.config import read_config
from toolkit.errors import ToolkitError, check_format, unknown, within
from toolkit.files import StrPath, atomic_write, bundled, project
from toolkit.presets.schema import Schema

FORMAT = 1

_SUFFIXES = (".yaml", ".yml", ".json")
_KEYS = ("name", "description", "for_groups", "prompt", "expected_json")


@dataclass(frozen=True)
class Preset:
    """What to ask about each row (or each group, if `for_groups`), and the fields of the answer."""

    prompt: str
    expected_json: dict[str, Any] = field(hash=False)
    name: str = "custom"
    description: str = ""
    for_groups: bool = False
    schema: Schema = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for key in ("prompt", "name", "description"):
            if not isinstance(getattr(self, key), str):
                raise ToolkitError(f"A preset's {key} must be text. In YAML, put it in quotes.")
        if not self.prompt.strip():
            raise ToolkitError("The prompt is empty. Say what the model should do with each row.")
        if not isinstance(self.for_groups, bool):
            raise ToolkitError(f"for_groups must be true or false, not {self.for_groups!r}.")
        object.__setattr__(self, "schema", Schema(self.expected_json))
        # Our own copy, in the plain types that a saved preset comes back with.
        object.__setattr__(self, "expected_json", json.loads(json.dumps(self.expected_json)))

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT} | {key: copy.deepcopy(getattr(self, key)) for key in _KEYS}

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        if not isinstance(data, dict):
            raise ToolkitError("A preset must be a mapping with the keys prompt and expected_json.")
        settings = dict(data)
        check_format("A preset", settings.pop("format", FORMAT), FORMAT)
        for key in settings:
            if key not in _KEYS:
                raise unknown("preset key", key, ("format", *_KEYS))
        for key in ("prompt", "expected_json"):
            if key not in settings:
                raise ToolkitError(f"The preset has no {key!r}. Add one.")
        return cls(**settings)

    def save(self, path: StrPath) -> Path:
        """Write a YAML or JSON file. In a `presets` folder, it is loaded by the file's name."""
        target, data = Path(path).expanduser(), self.to_dict()
        if target.suffix.lower() not in _SUFFIXES:
            raise ToolkitError(f"Cannot save a preset as {target}. End the name in .yaml or .json.")
        if self.name == "custom":
            del data["name"]
        if target.suffix.lower() == ".json":
            text = json.dumps(data, ensure_ascii=False, indent=2)
        else:
            text = yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)
        with atomic_write(target) as draft:
            draft.write_text(text, encoding="utf-8")
        return target


def list_presets() -> dict[str, Path]:
    """The presets by name: the shipped ones, and over them the user's own."""
    found = {
        path.stem: path
        for folder in (bundled("presets"), project() / "presets", Path.cwd() / "presets")
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in _SUFFIXES
    }
    return dict(sorted(found.items()))


def load_preset(preset: StrPath | Preset) -> Preset:
    """The preset with this name or in this file."""
    if isinstance(preset, Preset):
        return preset
    if not isinstance(preset, str | os.PathLike):
        raise ToolkitError(
            f"A preset is a name, a path or a toolkit.Preset, not {type(preset).__name__}."
        )
    path = _locate(os.fspath(preset))
    settings = read_config(path)
    with within(f"In the preset {path}"):
        return Preset.from_dict({"name": path.stem} | settings)


def _locate(name: str) -> Path:
    presets, path = list_presets(), Path(name).expanduser()
    if name in presets:
        return presets[name]
    if path.suffix.lower() in _SUFFIXES or len(path.parts) > 1:
        return path
    raise unknown("preset", name, presets)


class _Dumper(yaml.SafeDumper):
    """Writes a prompt as a block of lines, for people to edit."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Unquoted, U+0085 would come back as a line break, and 1.0e5 as a number.
        fragile = "\x85" in data or re.fullmatch(r"[-+.\deE]+", data)
        style = '"' if fragile else "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Dumper.add_representer(str, _Dumper.represent_str)
