"""Parameters that are made from other parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from toolkit.errors import ToolkitError, unknown, within
from toolkit.scenarios.parameters import convert, read_time
from toolkit.scenarios.shapes import Shape, choose

_TIME_KEYS = ["timestamp_field", "delta_field", "output_format"]
_RULE_KEYS = {"copy": ["copy_source"], "-timedelta": _TIME_KEYS, "+timedelta": _TIME_KEYS}


@dataclass(frozen=True)
class Generator:
    """`generate_parameters`. `formats` has every other parameter, and how to read it as a time."""

    rules: Mapping[str, Any]
    formats: Mapping[str, str]

    def check(self) -> None:
        """Refuse the faults that no value could mend."""
        known = list(self.formats)
        for name, rule in self.rules.items():
            with within(f"generated parameter {name!r}"):
                self._check_rule(rule, known)
            known.append(name)

    def extend(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(parameters)
        for name, rule in self.rules.items():
            with within(f"generated parameter {name!r}"):
                is_copy = rule["type"] == "copy"
                values[name] = values[rule["copy_source"]] if is_copy else self._shift(rule, values)
        return values

    def _check_rule(self, rule: Any, known: list[str]) -> None:
        kind = rule.get("type") if isinstance(rule, dict) else rule
        keys = choose("rule type", kind, _RULE_KEYS)
        Shape(dict.fromkeys(["type", *keys], str), {"description": str}).check(rule)
        for key in keys[:2]:
            if rule[key] not in known:
                raise unknown("parameter", rule[key], known)
        if kind != "copy" and not self.formats.get(rule["timestamp_field"]):
            raise ToolkitError(
                f"{rule['timestamp_field']!r} has no format to read it with. "
                "Give it one in input_parameters or in apply."
            )

    def _shift(self, rule: Mapping[str, str], values: Mapping[str, Any]) -> str:
        time = read_time(values[rule["timestamp_field"]], self.formats[rule["timestamp_field"]])
        seconds = convert(values[rule["delta_field"]], "integer")
        try:
            time += timedelta(seconds=-seconds if rule["type"] == "-timedelta" else seconds)
        except OverflowError:
            raise ToolkitError(f"{seconds} seconds from {time} is off the calendar.") from None
        return time.strftime(rule["output_format"])
