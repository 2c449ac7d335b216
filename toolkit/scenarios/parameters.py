"""A step's parameters: the eight types, their checks and their defaults."""

import ipaddress
import json
import math
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from toolkit.errors import ToolkitError, within
from toolkit.scenarios.shapes import Shape, choose


def as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_ | list | dict) or value is None:
        return as_json(value)
    return str(value)


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_for_json)


def _for_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _string(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        raise ValueError
    return as_text(value)


def _address(value: Any) -> str:
    text = str(value).strip()
    ipaddress.ip_address(text)
    return text


def _integer(value: Any) -> int:
    if str(value).strip().lstrip("+-").isdecimal():
        return int(value)
    if not (number := _float(value)).is_integer():
        raise ValueError
    return int(number)


def _float(value: Any) -> float:
    if not math.isfinite(number := float(str(value))):
        raise ValueError
    return number


def _boolean(value: Any) -> bool:
    return {"true": True, "false": False}[str(value).strip().lower()]


def _container(kind: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        parsed = json.loads(value if isinstance(value, str) else as_json(value))
        if not isinstance(parsed, kind):
            raise ValueError
        return parsed

    return convert


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "string": (_string, "text"),
    "datetime": (_string, "a time"),
    "ip_address": (_address, "an IPv4 or IPv6 address"),
    "integer": (_integer, "an integer"),
    "float": (_float, "a number"),
    "boolean": (_boolean, "true or false"),
    "list": (_container(list), 'a list, such as ["a", "b"]'),
    "dict": (_container(dict), 'an object, such as {"a": 1}'),
}
_ALSO_REQUIRED: dict[str, dict[str, type]] = {
    "string": {"max_length": int},
    "datetime": {"format": str},
}


def convert(value: Any, kind: str) -> Any:
    """`value` as the parameter type `kind`."""
    function, wanted = _TYPES[kind]
    try:
        return function(value)
    except (ValueError, KeyError, OverflowError, RecursionError):
        raise ToolkitError(f"Expected {wanted}, not {reprlib.repr(value)}.") from None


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


@dataclass(frozen=True)
class Caller:
    """What the special defaults stand for. All steps of a run share one."""

    now: datetime
    address: str = "127.0.0.1"


@dataclass(frozen=True)
class Parameter:
    """One entry of `input_parameters`."""

    type: str
    required: bool
    default: Any = None
    description: str = ""
    max_length: int | None = None
    format: str = ""

    @classmethod
    def parse(cls, entry: Any) -> "Parameter":
        optional = {"default": object, "description": str, "max_length": int, "format": str}
        required = {"type": str, "required": bool}
        kind = Shape(required, optional).check(entry)["type"]
        choose("type", kind, _TYPES)
        parameter = cls(**Shape(required | _ALSO_REQUIRED.get(kind, {}), optional).check(entry))
        with within("default"):
            parameter.default_for(Caller(datetime.now(UTC)))
        return parameter

    def check(self, value: Any) -> Any:
        """`value`, converted to this type."""
        if self.type == "datetime" and isinstance(value, date):
            value = value.strftime(self.format)
        value = convert(value, self.type)
        if self.type == "datetime":
            read_time(value, self.format)
        if self.type == "string" and self.max_length is not None and len(value) > self.max_length:
            raise ToolkitError(f"At most {self.max_length} characters fit, not {len(value)}.")
        return value

    def default_for(self, caller: Caller) -> Any:
        match self.type, self.default:
            case _, None:
                return None
            case "datetime", "now":
                return self.check(caller.now)
            case "ip_address", "client_ip":
                return self.check(caller.address)
        return self.check(self.default)

    def resolve(self, supplied: Any, caller: Caller) -> Any:
        if supplied is not None:
            return self.check(supplied)
        if self.required or self.default is None:
            reason = "It is required" if self.required else "It has no default"
            raise ToolkitError(f"{reason}. Give it a value.")
        return self.default_for(caller)


def resolve(
    declared: Mapping[str, Parameter], supplied: Mapping[str, Any], caller: Caller
) -> dict[str, Any]:
    """A checked value for every declared parameter."""
    for name in supplied:
        choose("parameter", name, declared)
    values = {}
    for name, parameter in declared.items():
        with within(f"parameter {name!r}"):
            values[name] = parameter.resolve(supplied.get(name), caller)
    return values
