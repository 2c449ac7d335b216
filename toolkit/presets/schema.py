"""Defines `Schema`, which validates answers and translates their fields to JSON Schema."""

import copy
import math
from collections.abc import Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from toolkit.presets.answers import Cells, Checked, Reading, find_quote, parse, quotes_in
from toolkit.presets.fields import Spec, checked, field_lines, items_of, leaves, literal

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

Answer = dict[str, Any]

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
_LEFT_OUT = {
    "full": (),
    "strict": ("minLength", "maxLength"),
    "basic": (*_SIZES, "minimum", "maximum", "format", "pattern"),
    "types": (*_SIZES, "minimum", "maximum", "format", "pattern", "enum"),
    "grammar": ("description",),
}
# The format date-time demands a time zone, which a model held to it would have to invent.
_DATETIME = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"
    r"([.][0-9]{1,6})?(Z|[+-][0-9]{2}:[0-9]{2})?$"
)
# llama.cpp unrolls a bounded repetition, and refuses a grammar in which that grows too long.
_LONGEST_REPETITION = 1000


class Schema:
    """The validated fields of an answer (`expected_json`), used to request and check answers.

    `columns` maps each answer column to its field's schema, as the user wrote it. `canonical` is
    the normalised form that goes into cache keys. `longest_answer` and `typical_answer` estimate
    the length of a reply, in characters.

    `wire(dialect)` returns the JSON Schema to send to a provider. The dialect is "strict" for
    OpenAI, "basic" (without minimums and maximums) for Azure and Anthropic, and "grammar" for
    llama.cpp. "types" also leaves out the lists of allowed values, for when "basic" is too complex.
    """

    def __init__(self, expected_json: dict[str, Any]) -> None:
        self._root, self.expected_json = checked(expected_json), copy.deepcopy(expected_json)
        self._leaves = dict(leaves(self.expected_json))
        self.wire = cache(partial(_translate, self._root))
        self._validator: Draft202012Validator | None = None
        self.canonical: Spec = self._root["properties"]
        self.columns = {".".join(path): spec for path, spec in self._leaves.items()}
        self.has_quotes = '"quote": true' in literal(self.canonical)
        self.longest_answer = _length(self._root, generous=True)
        self.typical_answer = _length(self._root, generous=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask sends it to its workers, and the validator cannot be pickled.
        return Schema, (self.expected_json,)

    def validator(self) -> "Draft202012Validator":
        """The validator of answers. The first call in a process takes a second or two."""
        if self._validator is None:
            from toolkit.presets.validator import validator_of

            self._validator = validator_of(self.wire("full"))
        return self._validator

    def describe(self) -> str:
        """Return the part of the prompt that tells the model which JSON fields to reply with."""
        opening = "Reply with one JSON object and nothing else. Its fields are:"
        return "\n".join([opening, *field_lines(self._root)])

    def read(self, reply: str, cells: Cells | None = None, last_try: bool = False) -> Checked:
        """Validate the text of a reply, as `check` does."""
        try:
            value = parse(reply)
        except ValueError as error:
            cause = f"is not one JSON object: {error}" if reply.strip() else "is empty"
            return Checked(None, [f"The reply {cause}."], [])
        return self.check(value, cells, last_try)

    def check(self, answer: Any, cells: Cells | None = None, last_try: bool = False) -> Checked:
        """Validate a parsed answer, and return it tidied, or else the errors that were found.

        Each quote must occur in the rows `cells`. One that does not is an error. On the `last_try`,
        it is set to null with a warning instead.
        """
        return Reading(cells, last_try).check(answer, self._root, self.validator())

    def quotes(self, answer: Answer) -> list[str]:
        """A valid answer's quotes, in order."""
        return list(quotes_in(answer, self._root))

    def quoted_rows(self, answer: Answer, cells: Cells) -> list[int | None]:
        """For each quote in `answer`, return the position of the first row that contains it.

        The positions are in the same order as `quotes(answer)`.
        """
        quotes = self.quotes(answer)
        found = (find_quote(text, cells) or find_quote(text, cells, cut=True) for text in quotes)
        return [place[0] if place else None for place in found]

    def flatten(self, answer: Answer) -> list[Any]:
        """A valid answer's values, in the order of `columns`."""
        return [_at(answer, path) for path in self._leaves]

    def nest(self, values: Iterable[Any]) -> Answer:
        """Build a nested answer from values in the order of `columns`. This reverses `flatten`."""
        answer: Answer = {}
        for path, value in zip(self._leaves, values, strict=True):
            _put(answer, path, value)
        return answer

    def add_sums(self, merged: Answer, parts: list[Answer]) -> Answer:
        """Return a copy of `merged` with exact totals in the fields marked `"merge": "sum"`.

        A long group of rows is answered in several `parts`, and the model merges those answers into
        `merged`. Its own totals are replaced here by the sums of the parts' values.
        """
        merged = copy.deepcopy(merged)
        for path in (path for path, spec in self._leaves.items() if "merge" in spec):
            add = sum if self._leaves[path]["type"] == "integer" else math.fsum
            known = [value for part in parts if (value := _at(part, path)) is not None]
            if known or _at(merged, path) is not None:
                _put(merged, path, add(known) if known else None)
        return merged


def _at(answer: Answer, path: tuple[str, ...]) -> Any:
    value: Any = answer
    for name in path:
        value = None if value is None else value.get(name)
    return value


def _put(answer: Answer, path: tuple[str, ...], value: Any) -> None:
    for name in path[:-1]:
        answer[name] = answer = answer.get(name) or {}
    answer[path[-1]] = value


def _length(spec: Spec, *, generous: bool) -> int:
    spacing = 12 if generous else 2  # some models indent their JSON
    match spec["type"]:
        case "string":
            return 2 + _size(spec, "length", usual=100, most=4000, generous=generous)
        case "array":
            count = _size(spec, "items", usual=3, most=50, generous=generous)
            return 2 + count * (_length(items_of(spec), generous=generous) + spacing)
        case "object":
            return 2 + sum(
                len(literal(name)) + 2 + _length(field, generous=generous) + spacing
                for name, field in spec["properties"].items()
            )
        case "enum":
            return max(4, *(len(literal(value)) for value in spec["values"]))
        case "date" | "datetime":
            return 34 if generous else 16
        case _:
            return 24 if generous else 4


def _size(spec: Spec, unit: str, *, usual: int, most: int, generous: bool) -> int:
    low: int = spec.get(f"min_{unit}", 0)
    high: int = spec.get(f"max_{unit}", max(most, 2 * low))
    return high if generous else max(low, min(usual, high))


def _translate(spec: Spec, dialect: str) -> dict[str, Any]:
    schema = _shape(spec, dialect)
    schema |= {keyword: spec[key] for key, keyword in _KEYWORDS.items() if key in spec}
    if dialect == "grammar":
        schema = _for_grammar(schema)
    schema = {key: value for key, value in schema.items() if key not in _LEFT_OUT[dialect]}
    nullable = spec.get("nullable") or (dialect == "full" and "quote" in spec)
    return {"anyOf": [schema, {"type": "null"}]} if nullable else schema


def _shape(spec: Spec, dialect: str) -> dict[str, Any]:
    match spec["type"]:
        case "enum":
            kinds = sorted({"string" if isinstance(v, str) else "integer" for v in spec["values"]})
            return {"type": kinds[0] if len(kinds) == 1 else kinds, "enum": list(spec["values"])}
        case "array":
            return {"type": "array", "items": _translate(items_of(spec), dialect)}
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
    fields, required = spec["properties"], spec.get("required", list(spec["properties"]))
    if dialect != "full":
        # Strict servers want every property required, so null stands for "left out".
        optional = fields.keys() - required
        fields = fields | {name: fields[name] | {"nullable": True} for name in optional}
        required = list(fields)
    return {
        "type": "object",
        "properties": {name: _translate(field, dialect) for name, field in fields.items()},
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
