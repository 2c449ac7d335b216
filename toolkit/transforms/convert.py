"""The `convert` transformer: its type conversions, and the syntax of its `dsl` option."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, time
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from toolkit.errors import unknown
from toolkit.transforms.dates import RFC_3339, read_moment
from toolkit.transforms.records import Failed, Field, Record, finite, parse_json, show
from toolkit.transforms.registry import Step, transformer

# A converter raises ValueError for a bad value, and returns None for a blank one.
Converter = Callable[[Any], Any]

BOOLEANS = dict.fromkeys(["1", "t", "T", "true", "True", "TRUE"], True) | dict.fromkeys(
    ["0", "f", "F", "false", "False", "FALSE"], False
)
MAX_DEPTH = 5
MAX_DIGITS = 1_000  # Reading an integer takes quadratic time.

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_ENTRY = re.compile(
    r"""(?: "(?P<quoted>[^"]+)" | (?P<name>[^\s{}]+) )
        (?: (?:\s+(?:map|m))? \s* \{(?P<members>.*)\}
          | \s+ (?:array|a) \s* \( \s* (?P<item>\w+) \s* \)
          | \s+ (?P<type>[^\s{}]+) (?:\s+(?P<default>[^\s{}]+))?
        )?""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


@transformer("convert", sample={"dsl": "qty long 0, price float, tags array(string)"})
def convert(
    dsl: Annotated[str, "Entries of the form `path type default`, between commas or newlines."],
) -> Step:
    """Change the types of fields. Each entry stands alone, and each that fails counts an error."""
    entries = [(Field(key), converter) for key, converter in parse_dsl(dsl).items()]
    if not entries:
        raise ValueError(
            "The dsl has no entry. In the option 'dsl', list each field to convert "
            "and its type, such as 'qty long'."
        )

    def step(record: Record) -> None:
        problems = []
        for field, converter in entries:
            try:
                holder, name = field.locate(record)
                holder[name] = converter(holder[name])
                if holder[name] is None:
                    del holder[name]
            except ValueError as error:
                problems.append(f"{field.key}: {error}")
        if problems:
            raise Failed(problems[-1], count=len(problems))

    return step


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if _is_null(value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(
            value, ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=to_text
        )
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)), "f").removesuffix(".0")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def to_float(value: Any) -> float | None:
    number = _number(value)
    return finite(number) if isinstance(number, str | Decimal) else number


def _to_long(value: Any) -> int | None:
    number = _number(value)
    return None if number is None else int(Decimal(number) if isinstance(number, str) else number)


def _number(value: Any) -> str | float | Decimal | None:
    """Check that `value` is a finite number or text that spells one. Blank text gives None."""
    if isinstance(value, str):
        text = value.strip()
        if not text or (len(text) <= MAX_DIGITS and _NUMBER.fullmatch(text)):
            return text or None
    elif type(value) is int or (isinstance(value, float | Decimal) and math.isfinite(value)):
        return value
    raise ValueError(f"{show(value)} is not a number")


def _to_bool(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value in BOOLEANS:
        return BOOLEANS[value]
    raise ValueError(f"{show(value)} is not a boolean")


def _to_date(value: Any) -> str:
    return RFC_3339.format(read_moment(value, zone=UTC))


def _to_json_text(value: Any) -> str | None:
    if _is_null(value):
        return None
    if not isinstance(value, str | list | dict):
        raise ValueError(f"{show(value)} is not a list, an object or text")
    return to_text(value)


def _to_array(convert_item: Converter, value: Any) -> list[Any]:
    items = parse_json(value) if isinstance(value, str) else value
    if not isinstance(items, list):
        raise ValueError(f"{show(value)} is not a list")
    return [convert_item(item) for item in items]


def _to_map(converters: dict[str, Converter], value: Any) -> Record:
    members = parse_json(value) if isinstance(value, str) else value
    if not isinstance(members, dict):
        raise ValueError(f"{show(value)} is not an object")
    for name in converters.keys() & members.keys():
        with suppress(ValueError):
            members[name] = converters[name](members[name])
    return members


def _or_default(converter: Converter, default: Any, value: Any) -> Any:
    with suppress(ValueError):
        if not _is_null(value) and (converted := converter(value)) is not None:
            return converted
    return default


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


_SCALARS: dict[str, Converter] = {
    **dict.fromkeys(["long", "l"], _to_long),
    **dict.fromkeys(["float", "f"], to_float),
    **dict.fromkeys(["string", "s"], to_text),
    **dict.fromkeys(["bool", "boolean", "b"], _to_bool),
    **dict.fromkeys(["date", "d"], _to_date),
    **dict.fromkeys(["jsonstring", "json", "j"], _to_json_text),
}


def parse_dsl(dsl: str, depth: int = 0) -> dict[str, Converter]:
    """Parse a `dsl` option into a converter for each field name, in order."""
    if depth > MAX_DEPTH:
        raise ValueError(f"Braces may be nested at most {MAX_DEPTH} deep.")
    converters: dict[str, Converter] = {}
    for text in filter(None, map(str.strip, _entries(dsl))):
        if not (entry := _ENTRY.fullmatch(text)):
            raise ValueError(
                f"Cannot read the entry {text!r}. Write 'name type' or 'name type default', "
                "with double quotes around a name that has spaces."
            )
        if (name := entry["quoted"] or entry["name"]) in converters:
            raise ValueError(f"{name!r} is listed twice. Remove one of its entries.")
        converters[name] = _converter(entry, depth)
    return converters


def _entries(dsl: str) -> Iterator[str]:
    start = depth = 0
    for mark in re.finditer(r'"[^"\n]+"|[{},\n]', dsl):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if depth < 0:
            break
        if depth == 0 and mark[0] in ",\n":
            yield dsl[start : mark.start()]
            start = mark.end()
    if depth:
        raise ValueError(f"The braces of {dsl!r} do not match.")
    yield dsl[start:]


def _converter(entry: re.Match[str], depth: int) -> Converter:
    if entry["members"] is not None:
        return partial(_to_map, parse_dsl(entry["members"], depth + 1))
    name, default = (entry["item"] or entry["type"] or "string").lower(), entry["default"]
    if name not in _SCALARS:
        problem = unknown("type", name, [*_SCALARS, "array(type)", "map{...}"])
        raise ValueError(f"In {entry[0]!r}: {problem} A name with spaces needs double quotes.")
    scalar = _SCALARS[name]
    if entry["item"]:
        return partial(_to_array, scalar)
    if default is None:
        return scalar
    try:
        typed = scalar(default) if scalar in (_to_long, to_float, _to_bool) else default
    except ValueError as error:
        raise ValueError(f"In {entry[0]!r}, the default {error}.") from error
    return partial(_or_default, scalar, typed)
