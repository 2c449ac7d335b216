"""The transformer types, Rowsight's and the user's own."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from toolkit.errors import ToolkitError
from toolkit.transforms.options import options_of
from toolkit.transforms.records import Record, clone, show

# A step edits its record (or reads its line) and returns None, or returns what replaces it.
Step = Callable[[Any], Any]
Factory = TypeVar("Factory", bound=Callable[..., Step])

Key = Annotated[str, "The path of the field to read."]
New = Annotated[str, "The path to write to, if not `key`."]
Stage = Annotated[Literal["before_parser", "after_parser"], "Work on raw lines, or on records."]


@dataclass(frozen=True)
class Kind:
    factory: Callable[..., Step]
    options: dict[str, Record]
    sample: Mapping[str, Any]
    builtin: bool


KINDS: dict[str, Kind] = {}


def transformer(
    name: str, *, sample: Mapping[str, Any] | None = None
) -> Callable[[Factory], Factory]:
    """Register a function that takes options and returns the step to run on each record.

    Its parameters declare the options and its docstring is the description. `sample` holds the
    options of an example. Registering a name again replaces it, so a notebook cell can be rerun.
    """
    if not isinstance(name, str):
        raise ToolkitError('Give the transformer its type name: @transformer("name").')

    def register(factory: Factory) -> Factory:
        if name in KINDS and KINDS[name].builtin:
            raise ToolkitError(f"{name!r} is a built-in transformer. Choose another name.")
        builtin = factory.__module__.startswith(f"{__package__}.")
        KINDS[name] = Kind(factory, options_of(factory), sample or {}, builtin)
        return factory

    return register


def catalog() -> dict[str, dict[str, Any]]:
    """Each type's `description`, `options` and `sample` config, by type name."""
    return {
        name: {
            "description": inspect.getdoc(kind.factory) or "",
            "options": clone(kind.options),
            "sample": {"type": name, **clone(kind.sample)},
        }
        for name, kind in KINDS.items()
    }


def on_a_copy(step: Step) -> Step:
    """Guard a user's step, which may fail half-way. The built-in ones check before they write."""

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
