"""A prompt with the shape of its answer, and the folders where such presets are kept."""

import copy
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from toolkit.errors import ToolkitError, unknown
from toolkit.files import StrPath, atomic_write, bundled
from toolkit.presets import yaml_text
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
        _check_format(settings.pop("format", FORMAT))
        for key in settings:
            if key not in _KEYS:
                raise unknown("preset key", key, ("format", *_KEYS))
        for key in ("prompt", "expected_json"):
            if key not in settings:
                raise ToolkitError(f"The preset has no {key!r}. Add one.")
        return cls(**settings)

    def save(self, path: StrPath) -> Path:
        """Write a YAML file. In a `presets` folder, its name becomes the name to load it by."""
        data = self.to_dict()
        if self.name == "custom":
            del data["name"]
        with atomic_write(path) as draft:
            draft.write_text(yaml_text.dump(data), encoding="utf-8")
        return Path(path).expanduser()


def list_presets() -> dict[str, Path]:
    """The presets by name: the shipped ones, and over them those in `./presets`."""
    found = {
        path.stem: path
        for folder in (bundled("presets"), Path.cwd() / "presets")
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
    try:
        data = yaml_text.load(path.read_bytes())
        return Preset.from_dict({"name": path.stem} | data if isinstance(data, dict) else data)
    except OSError as error:
        raise ToolkitError(f"Cannot read the preset {path}: {error.strerror}.") from error
    except ValueError as error:
        raise ToolkitError(f"Cannot read the preset {path}: {error}.") from error
    except ToolkitError as error:
        raise ToolkitError(f"In the preset {path}: {error}") from None


def _locate(name: str) -> Path:
    presets, path = list_presets(), Path(name).expanduser()
    if name in presets:
        return presets[name]
    if path.suffix.lower() in _SUFFIXES or len(path.parts) > 1:
        return path
    raise unknown("preset", name, presets)


def _check_format(version: Any) -> None:
    if type(version) is int and version > FORMAT:
        raise ToolkitError(
            f"This preset has format {version}, and this Rowsight reads up to {FORMAT}. "
            "Upgrade Rowsight."
        )
    if version != FORMAT:
        raise ToolkitError(f"A preset's format must be {FORMAT}, not {version!r}.")
