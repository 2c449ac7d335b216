"""EXPECTED_JSON as JSON Schema: in full for our validator, and reduced for each kind of server."""

import math
from typing import Any

from toolkit.presets.fields import Spec, items_of, required_in

_KEYWORDS = {
    "description": "description",
    "min": "minimum",
    "max": "maximum",
    "min_length": "minLength",
    "max_length": "maxLength",
    "min_items": "minItems",
    "max_items": "maxItems",
}
_SIZES = ("minLength", "maxLength", "minItems", "maxItems")
LEFT_OUT = {
    "full": (),
    "strict": ("minLength", "maxLength"),
    "basic": (*_SIZES, "minimum", "maximum", "format", "pattern"),
    "grammar": ("description",),
}
# The format date-time demands a time zone, which a model held to it would have to invent.
_DATETIME = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"
    r"([.][0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})?$"
)
# llama.cpp unrolls a bounded repetition, and refuses a grammar in which that grows too long.
_LONGEST_REPETITION = 1000


def translate(spec: Spec, dialect: str) -> dict[str, Any]:
    schema = _shape(spec, dialect)
    schema |= {keyword: spec[key] for key, keyword in _KEYWORDS.items() if key in spec}
    if dialect == "grammar":
        schema = _for_grammar(schema)
    schema = {key: value for key, value in schema.items() if key not in LEFT_OUT[dialect]}
    return {"anyOf": [schema, {"type": "null"}]} if spec.get("nullable") else schema


def _shape(spec: Spec, dialect: str) -> dict[str, Any]:
    match spec["type"]:
        case "enum":
            kinds = sorted({"string" if isinstance(v, str) else "integer" for v in spec["values"]})
            return {"type": kinds[0] if len(kinds) == 1 else kinds, "enum": list(spec["values"])}
        case "array":
            return {"type": "array", "items": translate(items_of(spec), dialect)}
        case "object":
            return _object(spec, dialect)
        case "date":
            return {"type": "string", "format": "date"}
        case "datetime" if dialect == "full":
            return {"type": "string", "format": "date-time"}
        case "datetime":
            return {"type": "string", "pattern": _DATETIME}
        case kind:
            return {"type": kind}


def _object(spec: Spec, dialect: str) -> dict[str, Any]:
    fields, required = spec["properties"], required_in(spec)
    if dialect != "full":
        # Strict servers want every property required, so null stands for "left out".
        optional = fields.keys() - required
        fields = fields | {name: fields[name] | {"nullable": True} for name in optional}
        required = list(fields)
    return {
        "type": "object",
        "properties": {name: translate(field, dialect) for name, field in fields.items()},
        "required": required,
        "additionalProperties": False,
    }


def _for_grammar(schema: dict[str, Any]) -> dict[str, Any]:
    low, high = schema.get("minimum"), schema.get("maximum")
    if schema["type"] == "number" and low in (-1, 0) and high == 1:
        # A grammar cannot bound a fraction, but it can list the hundredths of a score.
        return {"type": "number", "enum": [step / 100 for step in range(int(low) * 100, 101)]}
    if schema["type"] == "integer":
        inwards = {"minimum": math.ceil, "maximum": math.floor}
        return {key: inwards[key](v) if key in inwards else v for key, v in schema.items()}
    return {key: v for key, v in schema.items() if key not in _SIZES or v <= _LONGEST_REPETITION}
