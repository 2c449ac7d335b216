"""The shape of an answer, and all that a run needs to know about it."""

import copy
import math
from typing import Any

from toolkit.errors import unknown
from toolkit.presets.answers import Checked, Checker, parse
from toolkit.presets.fields import Spec, check_fields, items_of, leaves, normal_form
from toolkit.presets.json_schema import LEFT_OUT, translate
from toolkit.presets.wording import field_lines, literal

Answer = dict[str, Any]


class Schema:
    """A checked EXPECTED_JSON.

    `columns` maps the name of each answer column to its field. `longest_answer` and
    `typical_answer` estimate the characters in a reply.
    """

    def __init__(self, expected_json: dict[str, Any]) -> None:
        check_fields(expected_json)
        fields = copy.deepcopy(expected_json)
        self._root: Spec = {"type": "object", "properties": fields}
        self.canonical: Spec = normal_form(self._root)["properties"]
        self._leaves = dict(leaves(fields))
        self._checker = Checker(self._root)
        self.columns = {".".join(path): spec for path, spec in self._leaves.items()}
        self.longest_answer = _length(self._root, generous=True)
        self.typical_answer = _length(self._root, generous=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask sends it to its workers, and the validator cannot be pickled.
        return Schema, (self._root["properties"],)

    def wire(self, dialect: str) -> dict[str, Any]:
        """What to send: "strict" for OpenAI, "basic" for Azure, "grammar" for llama.cpp."""
        if dialect not in LEFT_OUT:
            raise unknown("schema dialect", dialect, LEFT_OUT)
        return translate(self._root, dialect)

    def describe(self) -> str:
        """The request for an answer of this shape, in plain words."""
        opening = "Reply with one JSON object and nothing else. Its fields are:"
        return "\n".join([opening, *field_lines(self._root)])

    def read(self, text: str) -> Checked:
        """Validate the text of a reply."""
        try:
            value = parse(text)
        except ValueError as error:
            cause = f"is not one JSON object: {error}" if text.strip() else "is empty"
            return Checked(None, [f"The reply {cause}."], [])
        return self.check(value)

    def check(self, value: Any) -> Checked:
        """Validate an answer that is already parsed."""
        return self._checker.check(value)

    def flatten(self, answer: Answer) -> list[Any]:
        """A valid answer's values, in the order of `columns`."""
        return [_at(answer, path) for path in self._leaves]

    def add_sums(self, merged: Answer, parts: list[Answer]) -> Answer:
        """`merged`, with our own totals over `parts` in the fields marked `"merge": "sum"`."""
        merged = copy.deepcopy(merged)
        for path, spec in self._leaves.items():
            if "merge" in spec:
                _put_sum(merged, parts, path, whole=spec["type"] == "integer")
        return merged


def _at(answer: Answer, path: tuple[str, ...]) -> Any:
    value: Any = answer
    for name in path:
        value = None if value is None else value.get(name)
    return value


def _put_sum(merged: Answer, parts: list[Answer], path: tuple[str, ...], *, whole: bool) -> None:
    known = [value for part in parts if (value := _at(part, path)) is not None]
    if known:
        for name in path[:-1]:
            merged[name] = merged = merged.get(name) or {}
        merged[path[-1]] = sum(known) if whole else math.fsum(known)
    elif _at(merged, path) is not None:
        _at(merged, path[:-1])[path[-1]] = None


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
