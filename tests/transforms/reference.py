"""The reference part of docs/transforms.md: `python -m tests.transforms.reference` prints it."""

import inspect
import json
from typing import Any

from toolkit.transforms.chain import PARSERS
from toolkit.transforms.registry import catalog, options_of


def reference() -> str:
    """Markdown for every registered transformer and every parser."""
    blocks = ["## Transformer reference"]
    for name, entry in catalog().items():
        sample = f"```json\n{json.dumps(entry['sample'])}\n```"
        blocks += [f"### `{name}`", entry["description"], sample, _table(entry["options"])]
    blocks.append("## Parser reference")
    for name, parser in PARSERS.items():
        description = inspect.getdoc(parser) or ""
        blocks += [f"### The `{name}` parser", description, _table(options_of(parser))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(options: dict[str, dict[str, Any]]) -> str:
    rows = [_row(name, option) for name, option in options.items()]
    head = ["| option | type | default | meaning |", "|---|---|---|---|"]
    return "\n".join(head + rows) if rows else ""


def _row(name: str, option: dict[str, Any]) -> str:
    names = " or ".join(f"`{one}`" for one in (name, option["alias"]) if one)
    kind = ", ".join(map(_code, option["choices"])) or option["type"]
    default = "required" if option["required"] else _code(option["default"])
    return f"| {names} | {kind} | {default} | {option['description']} |"


def _code(value: object) -> str:
    return f"`{json.dumps(value, default=str)}`"


if __name__ == "__main__":
    print(reference(), end="")
