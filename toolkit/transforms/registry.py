"""The registry of transformer types. Each is a function whose parameters are its options."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, Field, create_model

from toolkit.config import validated
from toolkit.errors import ToolkitError, unknown, warn
from toolkit.transforms.records import Record, clone, show

# A step gets a record or a line. It edits the record and returns None, or returns what should
# replace it.
Step = Callable[[Any], Any]
Factory = TypeVar("Factory", bound=Callable[..., Step])

Key = Annotated[str, "The path of the field to read."]
New = Annotated[str, "The path to write to, if not `key`."]
Stage = Annotated[Literal["before_parser", "after_parser"], "Work on raw lines, or on records."]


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
class Registered:
    factory: Callable[..., Step]
    options: dict[str, Record]
    sample: Mapping[str, Any]
    builtin: bool


KINDS: dict[str, Registered] = {}


def transformer(
    name: str, *, sample: Mapping[str, Any] | None = None
) -> Callable[[Factory], Factory]:
    """Register a function that takes options and returns the step to run on each record.

    Its parameters declare the options and its docstring is the description.

    Args:
        name: The `type` to use in configs. Registering a name again replaces the earlier function,
            so a notebook cell can be run twice.
        sample: The options of an example, for the catalogue.

    Example:
        @toolkit.transforms.transformer("stamp")
        def stamp(value: str = "web"):
            return lambda record: record | {"channel": value}
    """
    if not isinstance(name, str):
        raise ToolkitError('Give the transformer its type name: @transformer("name").')

    def register(factory: Factory) -> Factory:
        if name in KINDS and KINDS[name].builtin:
            raise ToolkitError(f"{name!r} is a built-in transformer. Choose another name.")
        builtin = factory.__module__.startswith(f"{__package__}.")
        KINDS[name] = Registered(factory, options_of(factory), sample or {}, builtin)
        return factory

    return register


def catalog() -> dict[str, dict[str, Any]]:
    """List every transformer type by name, with its `description`, `options` and `sample` config.

    Example:
        toolkit.transforms.catalog()["split"]["sample"]
    """
    return {
        name: {
            "description": inspect.getdoc(kind.factory) or "",
            "options": clone(kind.options),
            "sample": {"type": name, **clone(kind.sample)},
        }
        for name, kind in KINDS.items()
    }


def on_a_copy(step: Step) -> Step:
    """Run a user's step on a copy of the record, so that a failure leaves the record unchanged.

    The built-in steps do not need this, since they check everything before they write.
    """

    def guarded(item: Record | str) -> list[Any]:
        draft = clone(item)
        result = step(draft)
        if result is None:
            return [draft]
        results = clone(result if isinstance(result, list) else [result])
        if any(type(one) is not type(draft) for one in results):
            raise ValueError(f"the step returned {show(result)}, not a record, a list or None")
        return list(results)

    return guarded


@dataclass(frozen=True)
class Option:
    """Describes a transformer's option, as in `Annotated[str, Option(...)]`.

    A plain string in its place is taken as the description.

    Args:
        description: What the option means. It is shown in the catalogue.
        alias: Another name that a config may use for it.
        may_be_empty: Treat "" as a real value. By default, "" is the same as leaving the option
            out.

    Example:
        toolkit.transforms.Option("The path to write to.", alias="target")
    """

    description: str = ""
    alias: str | None = None
    may_be_empty: bool = False


def options_of(function: Callable[..., Any]) -> dict[str, Record]:
    """Describe each parameter of `function` as an option, for the catalogue."""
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


def build(factory: Any, config: Mapping[str, Any], where: str) -> tuple[Step, Record]:
    """Check a transformer's options and build its step. Returns the step and the options.

    An option that is empty text falls back to its alias, and then to its default.
    """
    options = options_of(factory)
    known = [*options, *(option["alias"] for option in options.values() if option["alias"])]
    for name in config.keys() - known:
        warn(f"{where}: {unknown('option', name, known)} It is ignored.")
    given = {
        name: config[written]
        for name, option in options.items()
        for written in (option["alias"], name)
        if written in config and (config[written] != "" or option["may_be_empty"])
    }
    validated(_shape_of(factory), given, where)
    arguments = {name: given.get(name, option["default"]) for name, option in options.items()}
    try:
        if not callable(step := factory(**arguments)):
            raise ValueError(
                "The transformer's function must return another function, to run on each record."
            )
    except (ToolkitError, ValueError, OSError) as error:
        raise ToolkitError(f"{where}: {error}") from error
    return step, arguments


@cache
def _shape_of(function: Callable[..., Any]) -> type[BaseModel]:
    keys: dict[str, Any] = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        option = _describe(parameter)
        hint = Any if option["type"] == "any" else parameter.annotation
        # Under an alias, since an option may be named like one of pydantic's methods.
        keys[f"key_{name}"] = hint, Field(... if option["required"] else None, alias=name)
    return create_model("Options", __config__={"strict": True}, **keys)
