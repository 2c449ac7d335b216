"""Fields in plain words, which models follow better than JSON Schema and people can read."""

import json
from collections.abc import Iterator
from typing import Any

from toolkit.presets.fields import Spec, items_of, required_in

_FIXED = {
    "boolean": "true or false",
    "date": "a real date, written YYYY-MM-DD",
    "datetime": "a real date and time, written YYYY-MM-DDTHH:MM:SS",
    "object": "a JSON object",
}


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def field_lines(parent: Spec, indent: str = "") -> Iterator[str]:
    """A line for each field of an object, with the fields inside it indented below."""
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


def expectation(spec: Spec) -> str:
    """What a field must be, to follow the words "must be"."""
    return _kind(spec) + (", or null" if spec.get("nullable") else "")


def _kind(spec: Spec) -> str:
    match spec["type"]:
        case "string":
            return "text" + _bounds(spec, "min_length", "max_length", " characters")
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
