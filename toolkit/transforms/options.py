"""Options are declared once, as the keyword parameters of a function, and checked from there."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from toolkit.errors import ToolkitError, unknown, warn
from toolkit.transforms.records import show

T = TypeVar("T")

_JSON_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


@dataclass(frozen=True)
class Option:
    """What `Annotated[type, Option(...)]` says of an option. A plain string is its description."""

    description: str = ""
    alias: str | None = None
    choices: tuple[object, ...] = ()
    may_be_empty: bool = False


@dataclass(frozen=True)
class Declared:
    """An option, with the name, the JSON types and the default of its parameter."""

    name: str
    option: Option
    types: tuple[str, ...]
    required: bool
    default: Any

    def read(self, config: Mapping[str, Any]) -> Any:
        """This option's value in `config`. Empty text gives way to the alias, then the default."""
        given = [name for name in (self.name, self.option.alias) if name and name in config]
        values = [config[name] for name in given if config[name] != "" or self.option.may_be_empty]
        for name in given:
            self._check(name, config[name])
        if values:
            return values[0]
        if self.required:
            needs = f"The option {self.name!r} is missing or empty. {self.option.description}"
            raise ToolkitError(needs.strip())
        return self.default

    def _check(self, name: str, value: Any) -> None:
        kind = next((word for base, word in _JSON_TYPES.items() if isinstance(value, base)), None)
        fits = kind in self.types or (kind == "integer" and "number" in self.types)
        if self.types and not fits:
            wanted = " or ".join(self.types)
            raise ToolkitError(f"The option {name!r} must be a JSON {wanted}, not {show(value)}.")
        if self.option.choices and value not in ("", *self.option.choices):
            raise unknown(name, value, self.option.choices)

    def describe(self) -> dict[str, Any]:
        return {
            "description": self.option.description,
            "type": " or ".join(self.types) or "any",
            "required": self.required,
            "default": self.default,
            "alias": self.option.alias,
            "choices": list(self.option.choices),
        }


def declared_by(function: Callable[..., Any]) -> list[Declared]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [_declared(parameter) for parameter in parameters]


def _declared(parameter: inspect.Parameter) -> Declared:
    hint, option = parameter.annotation, Option()
    if get_origin(hint) is Annotated:
        hint, note, *_ = get_args(hint)
        option = note if isinstance(note, Option) else Option(str(note))
    if get_origin(hint) is Literal:
        hint, option = type(get_args(hint)[0]), replace(option, choices=get_args(hint))
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    types = [_JSON_TYPES.get(get_origin(member) or member, "") for member in members]
    required = parameter.default is parameter.empty
    default = None if required else parameter.default
    return Declared(parameter.name, option, tuple(types) if all(types) else (), required, default)


def build(function: Callable[..., T], config: Mapping[str, Any], where: str) -> T:
    """Call `function` with its options from `config`. Any complaint begins with `where`."""
    options = declared_by(function)
    known = [name for one in options for name in (one.name, one.option.alias) if name]
    for name in config:
        if name not in known:
            warn(f"{where}: {unknown('option', name, known)} It is ignored.")
    try:
        return function(**{one.name: one.read(config) for one in options})
    except (ToolkitError, ValueError, OSError) as error:
        raise ToolkitError(f"{where}: {error}") from error
