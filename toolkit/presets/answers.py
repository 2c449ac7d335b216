"""From a model's reply to a valid answer, or to the errors that it should be told of."""

import json
import math
import re
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from jsonschema_rs import Draft202012Validator, ValidationError, ValidationErrorKind

from toolkit.presets.fields import Spec, items_of, required_in
from toolkit.presets.json_schema import translate
from toolkit.presets.wording import expectation, literal

_MOST_ERRORS = 20
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATETIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Checked(NamedTuple):
    """A valid `answer`, or None and the `errors` that make it invalid."""

    answer: dict[str, Any] | None
    errors: list[str]
    warnings: list[str]


def parse(reply: str) -> Any:
    """The JSON in a reply, past any thinking and inside any code fence. Raises ValueError."""
    text = reply.strip().removeprefix("\ufeff")
    # Some chat templates open the think block themselves, so a reply may only close it.
    if not text.startswith(("{", "```")) and "</think>" in text:
        text = text.partition("</think>")[2].strip()
    if text.startswith("<think>"):
        raise ValueError("it ends inside its <think> block")
    if not text.startswith("{"):
        text = _unfenced(text)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _unfenced(text: str) -> str:
    start, end = text.find("```"), text.rfind("```")
    if start == end or len(_FENCE.findall(text)) > 2:
        return text
    return re.sub(r"^[A-Za-z]+", "", text[start + 3 : end].strip())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {_quote(key)} appears twice")
    return found


class Checker:
    """Validates answers against one EXPECTED_JSON, given as an object field."""

    def __init__(self, root: Spec) -> None:
        self._root = root
        formats = {"date": _is_date, "date-time": _is_datetime}
        self._validator = Draft202012Validator(
            translate(root, "full"), formats=formats, validate_formats=True
        )

    def check(self, value: Any) -> Checked:
        notes = Checked(None, [], [])
        answer = _tidy(value, self._root, "", notes)
        errors = notes.errors or [self._explain(e) for e in self._validator.iter_errors(answer)]
        if errors:
            return Checked(None, list(dict.fromkeys(errors))[:_MOST_ERRORS], notes.warnings)
        return Checked(answer, [], notes.warnings)

    def _explain(self, error: ValidationError) -> str:
        while isinstance(error.kind, ValidationErrorKind.AnyOf):
            error = error.kind.context[0][0]  # of a nullable field, the cause in the value itself
        spec, path = self._root, ""
        value: Any = error.instance
        for step in error.instance_path:
            in_array = spec["type"] == "array"
            spec = items_of(spec) if in_array else spec["properties"][str(step)]
            path += f"[{step}]" if in_array else f".{step}"
        if error.schema_path[-1] == "required":
            absent = [f"{path}.{name}"[1:] for name in required_in(spec) if name not in value]
            return f"Missing: {', '.join(absent)}."
        found = _quote(value)
        if error.schema_path[-1] in ("minLength", "maxLength", "minItems", "maxItems"):
            found = f"{len(value)} {'characters' if isinstance(value, str) else 'items'}"
        return f"{path[1:] or 'The answer'} must be {expectation(spec)}; got {found}."


def _tidy(value: Any, spec: Spec, path: str, notes: Checked) -> Any:
    """`value` in schema order and without extra keys. Notes what JSON Schema cannot see."""
    if isinstance(value, str):
        if not value.isascii() and _SURROGATE.search(value):
            notes.errors.append(f"{path[1:]} holds half of a Unicode character.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            notes.errors.append(f"{path[1:]} must be {expectation(spec)}; got {_quote(value)}.")
        elif spec["type"] in ("integer", "enum") and value.is_integer():
            return int(value)
    elif isinstance(value, dict) and spec["type"] == "object":
        return _tidy_object(value, spec, path, notes)
    elif isinstance(value, list) and spec["type"] == "array":
        items = items_of(spec)
        return [_tidy(item, items, f"{path}[]", notes) for item in value]
    elif isinstance(value, dict | list):
        return type(value)()  # of the wrong type, whatever it holds
    elif isinstance(value, int) and value.bit_length() > 1023:
        notes.errors.append(f"{path[1:]} is too large a number.")
    return value


def _tidy_object(value: dict[str, Any], spec: Spec, path: str, notes: Checked) -> dict[str, Any]:
    fields = spec["properties"]
    required = required_in(spec)
    for key in value:
        if key not in fields:
            warning = f"Dropped the extra key {_quote(f'{path}.{key}'[1:])}."
            if len(notes.warnings) < _MOST_ERRORS and warning not in notes.warnings:
                notes.warnings.append(warning)
    return {
        name: _tidy(value[name], field, f"{path}.{name}", notes)
        for name, field in fields.items()
        if name in value and (value[name] is not None or name in required or field.get("nullable"))
    }


def _quote(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = _SURROGATE.sub("\ufffd", literal(value))
    return text if len(text) <= 80 else f"{text[:77]}..."


def _is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text)) and _is_datetime(f"{text}T00:00")


def _is_datetime(text: str) -> bool:
    try:
        return bool(_DATETIME.match(text) and datetime.fromisoformat(text))
    except ValueError:
        return False
