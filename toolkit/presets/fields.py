"""Validating the answer fields that a preset's `expected_json` declares, and describing them.

The descriptions go into the prompt, to tell the model what to reply with.
"""

import json
import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pydantic

from toolkit.config import validated
from toolkit.errors import ToolkitError, unknown, within
from toolkit.messages import bare

Spec = dict[str, Any]

MAX_DEPTH, MAX_FIELDS, MAX_CODES = 8, 1000, 500

# What an enum can record about each of its values. A model is shown only the first group.
_KEYS_IN_PROMPT = ("definitions", "guidance", "examples")
_KEYS_NOT_IN_PROMPT = ("nets", "origins", "numbers", "sources")
CODEBOOK_KEYS = (*_KEYS_IN_PROMPT, *_KEYS_NOT_IN_PROMPT)
_KEYS = {
    "string": ("min_length", "max_length", "quote"),
    "number": ("min", "max", "merge"),
    "integer": ("min", "max", "merge"),
    "boolean": ("guidance", "examples", "sources", "tuned_on"),
    "enum": ("values", *CODEBOOK_KEYS, "tuned_on"),
    "array": ("items", "min_items", "max_items"),
    "object": ("properties", "required"),
    "date": (),
    "datetime": (),
}
_OTHER = re.compile(
    r"(?i)(others?|misc\.?|miscellaneous|sonstiges?|autres?|otr[oa]s?|outros?|altro|overige?"
    r"|другое|прочее|その他|其他)( \(please specify\))?"
)
_NEEDED = {"enum": "values", "object": "properties"}
_RANGES = (("min", "max"), ("min_length", "max_length"), ("min_items", "max_items"))

_FIXED = {
    "boolean": "true or false",
    "date": "a real date, written YYYY-MM-DD",
    "datetime": "a real date and time, written YYYY-MM-DDTHH:MM:SS",
    "object": "a JSON object",
}
# Text that could close the <data> block early, or look like a chat template's control token.
_MARKUP = re.compile(r"<(?=/?data\b|\|)", re.IGNORECASE)


class _Settings(pydantic.BaseModel, strict=True, defer_build=True):
    description: str = ""
    nullable: bool = False
    quote: bool = False
    min: pydantic.FiniteFloat = 0
    max: pydantic.FiniteFloat = 0
    min_length: pydantic.NonNegativeInt = 0
    max_length: pydantic.NonNegativeInt = 0
    min_items: pydantic.NonNegativeInt = 0
    max_items: pydantic.NonNegativeInt = 0
    merge: Literal["sum"] = "sum"
    values: list[Any] = []
    required: list[str] = []
    properties: dict[Any, Any] = {}
    definitions: dict[Any, str] = {}
    guidance: dict[Any, str] = {}
    tuned_on: str = ""
    examples: dict[Any, list[str]] = {}
    nets: dict[Any, str] = {}
    origins: dict[Any, list[str]] = {}
    numbers: dict[Any, str] = {}
    sources: dict[Any, dict[Literal["definitions", "examples"], list[str]]] = {}


def means_other(name: str) -> bool:
    """Whether a code's name means "Other" or "Miscellaneous", in one of the common languages."""
    return bool(_OTHER.fullmatch(name))


def items_of(array: Spec) -> Spec:
    """Return the schema of a list field's items. If none is given, the items are strings."""
    return dict(array.get("items", {"type": "string"}))


def held_by(spec: Spec) -> Spec:
    """Return the schema of the items if `spec` is a list field, and otherwise `spec` itself."""
    return items_of(spec) if spec["type"] == "array" else spec


def values_of(spec: Spec) -> list[Any]:
    """The possible values of an enum or a boolean. For any other type, an empty list."""
    return [True, False] if spec.get("type") == "boolean" else list(spec.get("values", ()))


def value_name(value: Any) -> str:
    """Convert an enum or boolean value to its key in `definitions`, `guidance` or `examples`."""
    return literal(value) if isinstance(value, bool) else str(value)


def closed_parts(specs: Iterable[Spec]) -> Iterator[Spec]:
    """Yield the schema of every enum and boolean field in `specs`, including nested ones."""
    for spec in specs:
        if values_of(spec):
            yield spec
        yield from closed_parts(spec.get("properties", {}).values())
        yield from closed_parts([spec["items"]] if "items" in spec else [])


def required_in(parent: Spec) -> list[str]:
    return list(parent["required" if "required" in parent else "properties"])


def leaves(fields: Spec, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Spec]]:
    """Yield each field that becomes a result column, with its path through nested objects."""
    for name, spec in fields.items():
        if spec["type"] == "object":
            yield from leaves(spec["properties"], (*path, name))
        else:
            yield (*path, name), spec


def _normal_form(spec: Spec) -> Spec:
    """Return a field's schema with only the settings that can change an answer, in a fixed order.

    Cache keys are made from this form. So cached answers remain valid if the user writes out a
    default value, or changes a setting that the model never sees, such as how codes are grouped.
    """
    spec = {
        key: value for key, value in spec.items() if key not in (*_KEYS_NOT_IN_PROMPT, "tuned_on")
    }
    spec["description"] = " ".join(spec.get("description", "").split())
    for key in spec.keys() & _KEYS_IN_PROMPT:
        spec[key] = {value: entry for value, entry in sorted(spec[key].items()) if entry}
    if "items" in spec:
        spec["items"] = _normal_form(spec["items"])
    if fields := spec.get("properties", {}):
        spec["properties"] = {name: _normal_form(field) for name, field in fields.items()}
        spec["required"] = sorted(set(required_in(spec)))
    defaults = {"description": "", "nullable": False, "quote": False, "required": sorted(fields)}
    defaults |= {"items": items_of({}), **{key: {} for key in _KEYS_IN_PROMPT}}
    keys = ("type", *_KEYS[spec["type"]], "nullable", "description")
    return {key: spec[key] for key in keys if key in spec and spec[key] != defaults.get(key)}


def checked(fields: Any) -> Spec:
    """Validate an EXPECTED_JSON, and return it in normal form, as one field of type object."""
    if not isinstance(fields, dict) or not fields:
        example = '{"summary": {"type": "string"}}'
        raise ToolkitError(
            bare("expected_json"), f" must map field names to their types, as in {example}."
        )
    for count, (path, spec) in enumerate(_walk_fields(fields, "", 1), 1):
        if count > MAX_FIELDS:
            raise ToolkitError(
                bare("expected_json"), f" has over {MAX_FIELDS:,} fields. Ask for fewer."
            )
        with within(f"Field {path!r} of expected_json"):
            _check_field(spec, in_array="[]" in path)
    column, times = Counter(".".join(path) for path, _ in leaves(fields)).most_common(1)[0]
    if times > 1:
        raise ToolkitError(
            f"Two fields of expected_json would both become the column {column!r}. Rename one."
        )
    return _normal_form({"type": "object", "properties": json.loads(json.dumps(fields))})


def _walk_fields(fields: dict[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, spec in fields.items():
        if not isinstance(name, str) or not name.strip():
            raise ToolkitError(f"A field's name must be text, not {name!r}. Put it in quotes.")
        yield from _walk(spec, prefix + name, depth)


def _walk(spec: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the path and schema of a field, and then of each field nested inside it.

    The caller must validate each field before it asks for the next one.
    """
    if depth > MAX_DEPTH:
        raise ToolkitError(f"Field {path!r} is nested over {MAX_DEPTH} levels deep. Flatten it.")
    yield path, spec
    if "items" in spec:
        yield from _walk(spec["items"], f"{path}[]", depth + 1)
    yield from _walk_fields(spec.get("properties", {}), f"{path}.", depth + 1)


def _check_field(spec: Any, *, in_array: bool) -> None:
    if not isinstance(spec, dict) or not isinstance(kind := spec.get("type"), str):
        raise ToolkitError('Give the field exactly one type, as in {"type": "string"}.')
    if kind not in _KEYS:
        raise unknown("type", kind, _KEYS)
    keys = ("type", "description", "nullable", *_KEYS[kind])
    for key in spec.keys() - keys:
        raise unknown(f"{kind} key", key, keys)
    listed = {key: list(value) for key, value in spec.items() if isinstance(value, tuple)}
    validated(_Settings, spec | listed, f"In this {kind}")
    if kind in _NEEDED and not spec.get(_NEEDED[kind]):
        raise ToolkitError(f"An {kind} needs {_NEEDED[kind]!r}, with at least one entry.")
    if in_array and "merge" in spec:
        raise ToolkitError("A field inside an array cannot be summed. Remove 'merge'.")
    for low, high in _RANGES:
        if low in spec and high in spec and spec[low] > spec[high]:
            raise ToolkitError(f"{low} ({spec[low]}) is above {high} ({spec[high]}).")
    if kind == "integer" and "min" in spec and math.ceil(spec["min"]) > spec.get("max", math.inf):
        raise ToolkitError("No whole number lies between min and max. Widen the range.")
    for name in {*spec.get("required", ())} - {*spec.get("properties", ())}:
        raise unknown("required property", name, spec["properties"])
    _check_values(spec)


def _check_values(spec: Spec) -> None:
    for value in spec.get("values", ()):
        if not isinstance(value, str) and type(value) is not int:
            advice = "Put it in quotes; to allow null, set 'nullable' to true."
            raise ToolkitError(
                f"The value {reprlib.repr(value)} is neither text nor a whole number. {advice}"
            )
    names = Counter(map(value_name, values_of(spec)))
    for name in (name for name, times in names.items() if times > 1):
        raise ToolkitError(f"The value {name!r} is listed twice.")
    for key in filter(spec.get, CODEBOOK_KEYS):
        if len(names) > MAX_CODES + 1:  # a full codebook, plus "other"
            raise ToolkitError(
                f"An enum that has {key} can list up to {MAX_CODES} values. "
                f"This one lists {len(names):,}."
            )
        for name in {*map(value_name, spec[key])} - {*names}:
            raise unknown(f"value in {key}", name, names)


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def inert(json_text: str) -> str:
    """Escape any text in JSON that a model could mistake for the markup around the data."""
    return _MARKUP.sub(r"\\u003c", json_text) if "<" in json_text else json_text


def field_lines(parent: Spec, indent: str = "") -> Iterator[str]:
    """Describe an object's fields for the prompt, one line each, with nested fields indented."""
    required = required_in(parent)
    for name, spec in parent["properties"].items():
        wanted = expectation(spec if name in required else spec | {"nullable": True})
        descriptions = [spec.get("description", "")]
        while spec["type"] == "array":
            spec = items_of(spec)
            descriptions.append(spec.get("description", ""))
        meaning = " ".join(" ".join(descriptions).split())
        yield f"{indent}- {literal(name)} ({wanted}){': ' if meaning else ''}{meaning}"
        if spec["type"] == "object":
            yield from field_lines(spec, f"{indent}  ")
        yield from _code_lines(spec, f"{indent}  ")


def _code_lines(spec: Spec, indent: str) -> Iterator[str]:
    for value in values_of(spec):
        name = value_name(value)
        meaning = spec.get("definitions", {}).get(name, "").split()
        if guidance := spec.get("guidance", {}).get(name, "").split():
            meaning = [f"{' '.join(meaning).rstrip('.')}."] if meaning else []
            meaning.append(inert(" ".join(guidance)))
        if examples := spec.get("examples", {}).get(name):
            meaning.append(f"(for example: {inert(', '.join(map(literal, examples)))})")
        if meaning:
            yield f"{indent}* {literal(value)}: {' '.join(meaning)}"


def expectation(spec: Spec) -> str:
    """Describe a field's valid values, in words that can follow "must be"."""
    return _kind(spec) + (", or null" if spec.get("nullable") else "")


def _kind(spec: Spec) -> str:
    match spec["type"]:
        case "string":
            text = "text" + _bounds(spec, "min_length", "max_length", " characters")
            return text + (", one passage copied exactly from the data" if "quote" in spec else "")
        case "number":
            return "a number" + _bounds(spec, "min", "max")
        case "integer":
            return "a whole number" + _bounds(spec, "min", "max")
        case "enum":
            return "one of " + ", ".join(map(literal, spec["values"]))
        case "array":
            size = _bounds(spec, "min_items", "max_items", " items")
            return f"a list{size}, each {expectation(items_of(spec))}"
        case kind:
            return _FIXED[kind]


def _bounds(spec: Spec, low: str, high: str, unit: str = "") -> str:
    if low in spec and high in spec:
        return f" {'of' if unit else 'from'} {spec[low]} to {spec[high]}{unit}"
    if low in spec:
        return f" of at least {spec[low]}{unit}"
    return f" of at most {spec[high]}{unit}" if high in spec else ""
