"""The EXPECTED_JSON language: which fields may be written, and what they leave unsaid."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from toolkit.errors import ToolkitError, unknown, within

Spec = dict[str, Any]

MAX_DEPTH = 8
MAX_FIELDS = 1000

_SHARED_KEYS = ("type", "description", "nullable")
_KEYS = {
    "string": ("min_length", "max_length"),
    "number": ("min", "max", "merge"),
    "integer": ("min", "max", "merge"),
    "boolean": (),
    "enum": ("values",),
    "array": ("items", "min_items", "max_items"),
    "object": ("properties", "required"),
    "date": (),
    "datetime": (),
}
_NEEDED = {"enum": "values", "object": "properties"}
_RANGES = (("min", "max"), ("min_length", "max_length"), ("min_items", "max_items"))

_Rule = tuple[Callable[[Any], bool], str]
_COUNT: _Rule = (lambda value: type(value) is int and value >= 0, "a whole number, 0 or more")
_NUMBER: _Rule = (lambda value: type(value) in (int, float) and abs(value) < math.inf, "a number")
_RULES: dict[str, _Rule] = {
    "description": (lambda value: isinstance(value, str), "text"),
    "nullable": (lambda value: isinstance(value, bool), "true or false"),
    "merge": (lambda value: value == "sum", "'sum'"),
    "values": (lambda value: isinstance(value, list | tuple), "a list"),
    "required": (lambda value: isinstance(value, list | tuple), "a list of field names"),
    "properties": (lambda value: isinstance(value, dict), "a mapping of names to fields"),
    **dict.fromkeys(("min", "max"), _NUMBER),
    **dict.fromkeys(("min_length", "max_length", "min_items", "max_items"), _COUNT),
}


def items_of(array: Spec) -> Spec:
    return dict(array.get("items", {"type": "string"}))


def required_in(parent: Spec) -> list[str]:
    return list(parent["required" if "required" in parent else "properties"])


def leaves(fields: Spec, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Spec]]:
    """The fields that become columns, each with the names that lead to it."""
    for name, spec in fields.items():
        if spec["type"] == "object":
            yield from leaves(spec["properties"], (*path, name))
        else:
            yield (*path, name), spec


def normal_form(spec: Spec) -> Spec:
    """A field with its settings in one order, and without those that only repeat a default."""
    spec = spec | {"description": " ".join(spec.get("description", "").split())}
    if "items" in spec:
        spec["items"] = normal_form(spec["items"])
    if fields := spec.get("properties"):
        spec["properties"] = {name: normal_form(field) for name, field in fields.items()}
        spec["required"] = [name for name in fields if name in required_in(spec)]
    defaults = {"description": "", "nullable": False, "items": {"type": "string"}}
    defaults["required"] = list(fields or ())
    keys = ("type", *_KEYS[spec["type"]], "nullable", "description")
    return {key: spec[key] for key in keys if key in spec and spec[key] != defaults.get(key)}


def check_fields(fields: Any) -> None:
    """Refuse an EXPECTED_JSON that is not well formed, naming the field at fault."""
    if not isinstance(fields, dict) or not fields:
        raise ToolkitError(
            "expected_json must map field names to their types, as in "
            f'{{"summary": {{"type": "string"}}}}, but it is {reprlib.repr(fields)}.'
        )
    for count, (path, spec) in enumerate(_walk_fields(fields, "", 1), 1):
        if count > MAX_FIELDS:
            raise ToolkitError(f"expected_json has over {MAX_FIELDS:,} fields. Ask for fewer.")
        with within(f"Field {path!r} of expected_json"):
            _check_field(spec, in_array="[]" in path)
    column, times = Counter(".".join(path) for path, _ in leaves(fields)).most_common(1)[0]
    if times > 1:
        raise ToolkitError(f"Two fields of expected_json make the column {column!r}. Rename one.")


def _walk_fields(fields: dict[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, spec in fields.items():
        if not isinstance(name, str) or not name.strip():
            raise ToolkitError(
                f"A field name in expected_json must be text, not {name!r}. "
                "In YAML, put it in quotes."
            )
        yield from _walk(spec, prefix + name, depth)


def _walk(spec: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Lazy, so that the caller has checked a field before we look inside it."""
    if depth > MAX_DEPTH:
        raise ToolkitError(f"Field {path!r} is nested over {MAX_DEPTH} levels deep. Flatten it.")
    yield path, spec
    if "items" in spec:
        yield from _walk(spec["items"], f"{path}[]", depth + 1)
    yield from _walk_fields(spec.get("properties", {}), f"{path}.", depth + 1)


def _check_field(spec: Any, *, in_array: bool) -> None:
    if not isinstance(spec, dict) or not isinstance(spec.get("type"), str):
        raise ToolkitError(f'Write it with one type, as in {{"type": "string"}}. {_found(spec)}')
    kind = spec["type"]
    if kind not in _KEYS:
        raise unknown("type", kind, _KEYS)
    for key, value in spec.items():
        _check_key(kind, key, value)
    if kind in _NEEDED and not spec.get(_NEEDED[kind]):
        raise ToolkitError(f"An {kind} needs {_NEEDED[kind]!r}, with at least one entry.")
    if in_array and "merge" in spec:
        raise ToolkitError("A field inside an array cannot be summed. Remove 'merge'.")
    _check_ranges(spec)
    _check_values(spec.get("values", ()))
    for name in spec.get("required", ()):
        if not isinstance(name, str) or name not in spec["properties"]:
            raise unknown("required property", name, spec["properties"])


def _check_key(kind: str, key: Any, value: Any) -> None:
    keys = (*_SHARED_KEYS, *_KEYS[kind])
    if key not in keys:
        raise unknown(f"{kind} key", key, keys)
    if key in _RULES:
        holds, wanted = _RULES[key]
        if not holds(value):
            raise ToolkitError(f"{key!r} must be {wanted}. {_found(value)}")


def _check_ranges(spec: Spec) -> None:
    for low, high in _RANGES:
        if low in spec and high in spec and spec[low] > spec[high]:
            raise ToolkitError(f"{low} ({spec[low]}) is above {high} ({spec[high]}).")
    if (
        spec["type"] == "integer"
        and "min" in spec
        and math.ceil(spec["min"]) > spec.get("max", math.inf)
    ):
        raise ToolkitError("No whole number lies between min and max.")


def _check_values(values: list[Any]) -> None:
    for value in values:
        if not isinstance(value, str) and type(value) is not int:
            raise ToolkitError(
                f"Each of 'values' must be text or a whole number. {_found(value)} "
                "Put it in quotes; to allow null, set 'nullable' to true."
            )
    for value, times in Counter(map(str, values)).items():
        if times > 1:
            raise ToolkitError(f"The value {value!r} is listed twice.")


def _found(value: Any) -> str:
    return f"Found {reprlib.repr(value)}."
