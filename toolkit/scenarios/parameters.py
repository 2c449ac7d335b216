"""A step's parameters: their types, their checks, and parameters computed from other ones."""

import json
import reprlib
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

import numpy as np
from pydantic import FiniteFloat, IPvAnyAddress, Json, TypeAdapter

from toolkit.config import Section, Whole, choose
from toolkit.errors import ToolkitError, within

_TYPES: dict[str, tuple[TypeAdapter[Any], str]] = {
    "string": (TypeAdapter(Any), "text"),
    "datetime": (TypeAdapter(Any), "a time"),
    "ip_address": (TypeAdapter(IPvAnyAddress), "an IPv4 or IPv6 address"),
    "integer": (TypeAdapter(int), "an integer"),
    "float": (TypeAdapter(FiniteFloat), "a number"),
    "boolean": (TypeAdapter(bool), "true or false"),
    "list": (TypeAdapter(Json[list[Any]]), 'a list, such as ["a", "b"]'),
    "dict": (TypeAdapter(Json[dict[str, Any]]), 'an object, such as {"a": 1}'),
}
# The values of the special defaults `now` and `client_ip`, keyed by type and name. All steps of a
# run share them.
SpecialDefaults = Mapping[tuple[str, str], Any]


def special_defaults_for(address: str = "127.0.0.1") -> SpecialDefaults:
    return {("datetime", "now"): datetime.now(UTC), ("ip_address", "client_ip"): address}


def as_query_text(value: Any, indent: int | None = None) -> str:
    """Write a value as text for a query: as JSON, but with no quotes around text or times."""
    if not isinstance(value, bool | np.bool_ | np.ndarray | list | tuple | dict | None):
        return str(value)
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_for_json)


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def convert(value: Any, kind: str) -> Any:
    """Convert `value` to the parameter type `kind`. Text such as "7" is treated the same as 7."""
    (adapter, wanted), text = _TYPES[kind], as_query_text(value)
    try:
        converted = adapter.validate_python(text.strip())
        if isinstance(value, list | tuple | dict) and kind not in ("list", "dict"):
            raise ValueError
    except ValueError:
        raise ToolkitError(f"Expected {wanted}, not {reprlib.repr(value)}.") from None
    return {"string": text, "datetime": text, "ip_address": text.strip()}.get(kind, converted)


def read_time(value: Any, layout: str) -> datetime:
    if isinstance(value, datetime):
        return value
    text = value.strftime(layout) if isinstance(value, date) else str(value)
    try:
        time = datetime.strptime(text, layout)
    except ValueError:
        example = datetime(2026, 11, 30, 17, 45, tzinfo=UTC).strftime(layout)
        raise ToolkitError(
            f"{reprlib.repr(text)} is not a time in the format {layout!r}, such as {example!r}."
        ) from None
    # strptime accepts a zone's name and then forgets it.
    named_utc = "%Z" in layout and not time.tzinfo and ("UTC" in text or "GMT" in text)
    return time.replace(tzinfo=UTC) if named_utc else time


class Parameter(Section):
    """One parameter declared under a step's `input_parameters`, with its type and default."""

    type: str
    required: bool
    default: Any = None
    description: str = ""
    max_length: Whole | None = None
    format: str = ""

    def model_post_init(self, context: Any) -> None:
        choose("type", self.type, _TYPES)
        needed = {"string": "max_length", "datetime": "format"}.get(self.type, "type")
        if needed not in self.model_fields_set:
            raise ValueError(f"is a {self.type}, and the key {needed!r} is missing")
        with within("default"):
            self.default_for(special_defaults_for())

    def check(self, value: Any) -> Any:
        """Convert `value` to this parameter's type, or raise an error if it does not fit."""
        if self.type == "datetime" and isinstance(value, date):
            value = value.strftime(self.format)
        value = convert(value, self.type)
        if self.type == "datetime":
            read_time(value, self.format)
        if self.type == "string" and self.max_length is not None and len(value) > self.max_length:
            raise ToolkitError(
                f"The value is limited to {self.max_length} characters, but has {len(value)}."
            )
        return value

    def default_for(self, special_defaults: SpecialDefaults) -> Any:
        default = special_defaults.get((self.type, str(self.default)), self.default)
        return None if default is None else self.check(default)


def resolve(
    declared: Mapping[str, Parameter],
    supplied: Mapping[str, Any],
    special_defaults: SpecialDefaults,
) -> dict[str, Any]:
    """Return a value for every declared parameter: the one supplied, or else its default."""
    for name in supplied:
        choose("parameter", name, declared)
    values = {}
    for name, parameter in declared.items():
        with within(f"parameter {name!r}"):
            if (given := supplied.get(name)) is not None:
                values[name] = parameter.check(given)
            elif parameter.required or parameter.default is None:
                reason = "It is required" if parameter.required else "It has no default"
                raise ToolkitError(f"{reason}. Give it a value.")
            else:
                values[name] = parameter.default_for(special_defaults)
    return values


class Rule(Section):
    """A rule that computes a parameter from others: an entry of a step's `generate_parameters`.

    It either copies another parameter, or adds a duration to a time or subtracts one from it.
    """

    type: Literal["copy", "-timedelta", "+timedelta"]
    description: str = ""
    copy_source: str = ""
    timestamp_field: str = ""
    delta_field: str = ""
    output_format: str = ""

    def check(self, formats: Mapping[str, str]) -> None:
        """Check that the rule's keys are present and name real parameters.

        `formats` gives each parameter's time format, or "" if it has none.
        """
        shift = ["timestamp_field", "delta_field", "output_format"]
        for key in ["copy_source"] if self.type == "copy" else shift:
            if not getattr(self, key):
                raise ToolkitError(f"The key {key!r} is missing. Add it.")
            if key != "output_format":
                choose("parameter", getattr(self, key), formats)
        if self.type != "copy" and not formats[self.timestamp_field]:
            raise ToolkitError(
                f"{self.timestamp_field!r} has no format to read it with. "
                "Give it one in input_parameters or in apply."
            )

    def make(self, values: Mapping[str, Any], formats: Mapping[str, str]) -> Any:
        if self.type == "copy":
            return values[self.copy_source]
        time = read_time(values[self.timestamp_field], formats[self.timestamp_field])
        seconds = convert(values[self.delta_field], "integer")
        try:
            time += timedelta(seconds=-seconds if self.type == "-timedelta" else seconds)
        except OverflowError:
            raise ToolkitError(
                f"{seconds} seconds from {time} is outside the range of dates."
            ) from None
        return time.strftime(self.output_format)
