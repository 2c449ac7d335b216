"""Options are declared once, as the keyword parameters of a function, and checked from there."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from toolkit.errors import ToolkitError, unknown, warn
from toolkit.transforms.records import Record, show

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
    may_be_empty: bool = False


def options_of(function: Callable[..., Any]) -> dict[str, Record]:
    """The catalogue's entry for each parameter of `function`."""
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: _describe(parameter) for name, parameter in parameters.items()}


def _describe(parameter: inspect.Parameter) -> Record:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ToolkitError(f"Declare each option as a named parameter, not as {parameter}.")
    hint, note = parameter.annotation, ""
    if get_origin(hint) is Annotated:
        hint, note, *_ = get_args(hint)
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    choices = list(get_args(hint)) if get_origin(hint) is Literal else []
    bases = map(type, choices) if choices else (get_origin(one) or one for one in members)
    types = dict.fromkeys(_JSON_TYPES.get(base, "any") for base in bases)
    required = parameter.default is parameter.empty
    return asdict(note if isinstance(note, Option) else Option(str(note))) | {
        "type": "any" if "any" in types else " or ".join(types),
        "choices": choices,
        "required": required,
        "default": None if required else parameter.default,
    }


def read_options(function: Callable[..., Any], config: Mapping[str, Any], where: str) -> Record:
    """The checked arguments for `function`, defaults included."""
    options = options_of(function)
    known = [*options, *(option["alias"] for option in options.values() if option["alias"])]
    for name in config:
        if name not in known:
            warn(f"{where}: {unknown('option', name, known)} It is ignored.")
    return {name: _read(name, option, config) for name, option in options.items()}


def _read(name: str, option: Record, config: Mapping[str, Any]) -> Any:
    """Empty text gives way to the alias, then to the default."""
    names = [one for one in (name, option["alias"]) if one in config]
    for value in [_checked(one, option, config[one]) for one in names]:
        if value != "" or option["may_be_empty"]:
            return value
    if option["required"]:
        raise ValueError(f"The option {name!r} is missing or empty. {option['description']}")
    return option["default"]


def _checked(name: str, option: Record, value: Any) -> Any:
    kind = next((word for base, word in _JSON_TYPES.items() if isinstance(value, base)), None)
    if not {kind, "any", "number" if kind == "integer" else kind} & set(option["type"].split()):
        raise ValueError(f"The option {name!r} must be a JSON {option['type']}, not {show(value)}.")
    if option["choices"] and value not in ("", *option["choices"]):
        raise unknown(name, value, option["choices"])
    return value


@contextmanager
def loading(where: str) -> Iterator[None]:
    """Begin any complaint about a config with `where`."""
    try:
        yield
    except (ToolkitError, ValueError, OSError) as error:
        raise ToolkitError(f"{where}: {error}") from error
