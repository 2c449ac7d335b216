"""`%(name)T` placeholders.

`fill` substitutes them once, and each string remembers which of its parts are values. Whatever
sends the string on (SQL, a URL, a search) can then escape those parts and no others.
"""

import json
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

from toolkit.errors import ToolkitError, within
from toolkit.scenarios.parameters import as_json, as_text, convert

PLACEHOLDER = re.compile(r"%\(([^()]+)\)([sifbldx])")
_IN_PATTERN = re.compile(r"%%|%\((__pattern_(?:value|column|as|data)__)\)s")
_URL = re.compile(r"https?://\S*", re.IGNORECASE)
_TYPES = {"i": "integer", "f": "float", "b": "boolean", "l": "list", "d": "dict"}


@dataclass(frozen=True)
class Value:
    """A parameter in a string: its name, its value, and how it is written as text."""

    name: str
    value: Any
    text: str

    @classmethod
    def of(cls, name: str, value: Any, kind: str = "s") -> Self:
        if kind in _TYPES:
            with within(f"%({name}){kind}"):
                value = convert(value, _TYPES[kind])
        if kind == "f":
            return cls(name, round(value, 9), f"{value:.9f}")
        return cls(name, value, as_text(value))

    def in_text(self) -> str:
        if self.value is None:
            raise ToolkitError(
                f"{self.name!r} is empty, so it cannot be part of a text. "
                "Drop or fill the empty cells in an earlier step."
            )
        return self.text


class Text(str):
    """A string that knows its `parts`: the author's own text, and values."""

    parts: tuple[str | Value, ...]

    @classmethod
    def join_parts(cls, parts: Iterable[str | Value]) -> Self:
        kept = tuple(part for part in parts if part)
        text = cls("".join(part if isinstance(part, str) else part.text for part in kept))
        text.parts = kept
        return text


def parts_of(text: str) -> tuple[str | Value, ...]:
    return text.parts if isinstance(text, Text) else (text,)


def escaped(text: str, escape: Callable[[str], str]) -> str:
    """`text` as a plain string, with `escape` applied to its values alone."""
    return "".join(p if isinstance(p, str) else escape(p.in_text()) for p in parts_of(text))


def inject(query: Any, parameters: Mapping[str, Any]) -> Any:
    """A copy of `query` with each `%(name)T` replaced, in every string and key."""
    return plain(fill(query, parameters))


def fill(node: Any, parameters: Mapping[str, Any]) -> Any:
    if isinstance(node, list):
        return [fill(item, parameters) for item in node]
    if isinstance(node, dict):
        return _object(
            (_text(key, parameters) if isinstance(key, str) else key, fill(value, parameters))
            for key, value in node.items()
        )
    if not isinstance(node, str):
        return node
    whole = PLACEHOLDER.fullmatch(node)
    if not whole or whole[1] not in parameters or whole[2] == "s":
        return _text(node, parameters)
    name, kind = whole.groups()
    if kind == "x":
        return _parsed(name, parameters[name])
    return Value.of(name, parameters[name], kind).value


def fill_text(node: Any, parameters: Mapping[str, Any]) -> Any:
    """`fill` for SQL, where a placeholder that stands alone is still part of a text."""
    if isinstance(node, list):
        return [fill_text(item, parameters) for item in node]
    if isinstance(node, dict):
        return {_text(key, parameters): fill_text(value, parameters) for key, value in node.items()}
    return _text(node, parameters) if isinstance(node, str) else node


def plain(node: Any) -> Any:
    """What `fill` made, as ordinary JSON. Values in a URL are percent-encoded."""
    if isinstance(node, list):
        return [plain(item) for item in node]
    if isinstance(node, dict):
        return {plain(key): plain(value) for key, value in node.items()}
    if not isinstance(node, Text):
        return node
    if node.parts and all(isinstance(part, Value) and part.value is None for part in node.parts):
        return None
    outline = "".join(part if isinstance(part, str) else "_" for part in node.parts)
    return _url(node) if _URL.fullmatch(outline) else escaped(node, str)


def fill_pattern(pattern: str, cell: Value, **about: str) -> Text:
    """The `pattern` of an `apply` entry for one cell. `about` holds the other pattern names."""
    meanings = {f"__pattern_{key}__": parts_of(text) for key, text in about.items()}
    meanings["__pattern_value__"] = (cell,)

    def expand(part: str | Value) -> Iterable[str | Value]:
        if isinstance(part, Value):
            return [part]
        return _split(part, _IN_PATTERN, lambda match: meanings[match[1]] if match[1] else "%")

    return Text.join_parts(piece for part in parts_of(pattern) for piece in expand(part))


def _text(template: str, parameters: Mapping[str, Any]) -> Text:
    def replace(match: re.Match[str]) -> Iterable[str | Value]:
        name, kind = match.groups()
        if name not in parameters:
            return [match[0]]
        value = parameters[name]
        if kind == "x":
            return parts_of(value if isinstance(value, str) else as_text(value))
        return [Value.of(name, plain(value), kind)]

    return Text.join_parts(_split(template, PLACEHOLDER, replace))


def _split(
    text: str, pattern: re.Pattern[str], replace: Callable[[re.Match[str]], Iterable[str | Value]]
) -> Iterator[str | Value]:
    position = 0
    for match in pattern.finditer(text):
        yield text[position : match.start()]
        yield from replace(match)
        position = match.end()
    yield text[position:]


def _object(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    content = {}
    for key, value in pairs:
        if key in content:
            raise ToolkitError(f"A parameter makes the key {key!r} appear twice in one object.")
        content[key] = value
    return content


def _parsed(name: str, value: Any) -> Any:
    """Parse a whole `x`. The cell in a pattern stays one value, within a JSON string or not."""
    text = ""
    values: dict[str, Value] = {}
    for part in parts_of(value if isinstance(value, str) else as_json(value)):
        if isinstance(part, Value):
            # A lone surrogate, which no real text holds, keeps the value's place.
            values[mark := chr(0xDC00 + len(values))] = part
            in_string = re.sub(r"\\.", "", text).count('"') % 2
            part = mark if in_string else as_json(part.value)
        text += part
    try:
        return _restore(json.loads(text), values)
    except (ValueError, RecursionError):
        raise ToolkitError(
            f"%({name})x stands alone, so it must be JSON, and {reprlib.repr(value)} is not."
        ) from None


def _restore(node: Any, values: Mapping[str, Value]) -> Any:
    if not values:
        return node
    if isinstance(node, list):
        return [_restore(item, values) for item in node]
    if isinstance(node, dict):
        return _object((_restore(k, values), _restore(v, values)) for k, v in node.items())
    if isinstance(node, str):
        pieces = re.split(f"([{''.join(values)}])", node)
        return Text.join_parts(values.get(piece, piece) for piece in pieces)
    return node


def _url(text: Text) -> str:
    url = escaped(text, lambda value: quote(value, safe=""))
    outline = escaped(text, lambda _: "_")
    # Encoding leaves dots alone, and clients resolve them.
    if _dot_segments(url) > _dot_segments(outline):
        raise ToolkitError(f"A parameter of '.' or '..' would change the path of {outline}.")
    return url


def _dot_segments(url: str) -> int:
    return sum(segment in (".", "..") for segment in re.split("[?#]", url)[0].split("/"))
