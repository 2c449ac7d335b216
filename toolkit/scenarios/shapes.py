"""Checks on the objects in a library's files, and errors that say where they arose."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from toolkit.errors import ToolkitError, unknown

T = TypeVar("T")
Kinds = Mapping[str, type | tuple[type, ...]]

_WORDS = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}


@dataclass(frozen=True)
class Shape:
    """The keys that an object must and may have, with the type of each."""

    required: Kinds = field(default_factory=dict)
    optional: Kinds = field(default_factory=dict)

    @property
    def kinds(self) -> Kinds:
        return {**self.required, **self.optional}

    def check(self, content: Any) -> dict[str, Any]:
        """`content` without its null keys, once its keys and their types are right."""
        given = self.check_keys(content)
        for key, value in given.items():
            expect(repr(key), value, self.kinds[key])
        return given

    def check_keys(self, content: Any) -> dict[str, Any]:
        expect("This", content, dict)
        for key in content:
            choose("key", key, self.kinds)
        given = {key: value for key, value in content.items() if value is not None}
        if missing := [key for key in self.required if key not in given]:
            raise ToolkitError(f"The key {missing[0]!r} is missing or empty. Add it.")
        return given


def expect(what: str, value: Any, kind: type | tuple[type, ...]) -> None:
    kinds = kind if isinstance(kind, tuple) else (kind,)
    is_number_in_disguise = isinstance(value, bool) and int in kinds
    if is_number_in_disguise or not isinstance(value, kinds):
        wanted = " or ".join(_WORDS[kind] for kind in kinds)
        raise ToolkitError(f"{what} must be {wanted}, not {reprlib.repr(value)}.")


def names(what: str, value: Any) -> list[str]:
    """One name, or a list of them, as a list."""
    listed = value if isinstance(value, list) else [value]
    for name in listed:
        expect(what, name, str)
    return listed


def choose(kind: str, name: Any, choices: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in choices:
        raise unknown(kind, name, choices)
    return choices[name]
