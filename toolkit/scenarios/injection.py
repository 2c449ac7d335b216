"""Fill in placeholders such as `%(name)s`.

After `fill`, each string remembers which of its parts came from parameters. The code that sends the
string to SQL, a URL or a search can then escape just those parts.
"""

import json
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self
from urllib.parse import quote

from toolkit.errors import ToolkitError, unknown, within
from toolkit.scenarios.parameters import as_query_text, convert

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
            digits = Decimal(repr(value))
            return cls(name, value, f"{digits:.9f}" if value == round(value, 9) else f"{digits:f}")
        return cls(name, value, as_query_text(value))

    def in_text(self) -> str:
        if self.value is None:
            raise ToolkitError(
                f"{self.name!r} is empty, so it cannot be part of a text. "
                "Drop or fill the empty cells in an earlier step."
            )
        return self.text


class Text(str):
    """A string that remembers its `parts`: the text from the config, and the parameter values."""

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
    """Return `text` as a plain string, with `escape` applied to its parameter values only."""
    return "".join(p if isinstance(p, str) else escape(p.in_text()) for p in parts_of(text))


def inject(query: Any, parameters: Mapping[str, Any]) -> Any:
    """Return a copy of `query` with placeholders such as `%(name)s` replaced by their values.

    Args:
        query: A string, or lists and dicts of strings. Keys are filled in too. The letter after a
            placeholder gives its type: s (text), i (integer), f (float), b (boolean), l (list), d
            (dict) or x (inserted as is, with no escaping).
        parameters: The value for each name. A placeholder with another name stays as it is.

    Example:
        toolkit.scenarios.inject({"size": "%(n)i"}, {"n": 7})  # {"size": 7}
    """
    return plain(fill(query, parameters))


def check_placeholders(block: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise an error for a mistyped placeholder, which would otherwise be sent as plain text."""
    for name, kind in re.findall(r"%\(([^()]+)\)([sifbldx]?)", as_query_text(dict(block))):
        if kind and name not in known:
            raise ToolkitError(f"%({name}){kind}: {unknown('parameter', name, known)}")
        if name in known and not kind:
            raise ToolkitError(
                f"%({name}) needs s, i, f, b, l, d or x right after it, as its type."
            )


def fill(node: Any, parameters: Mapping[str, Any], *, typed: bool = True) -> Any:
    """Fill in the placeholders in every string of `node`.

    With `typed`, a string that is just one placeholder becomes a value of that type, such as an
    integer. SQL turns this off, since it needs text.
    """
    return _mapped(node, lambda text, is_key: _filled(text, parameters, typed and not is_key))


def _filled(text: str, parameters: Mapping[str, Any], typed: bool) -> Any:
    whole = PLACEHOLDER.fullmatch(text)
    if not (typed and whole) or whole[1] not in parameters or whole[2] == "s":
        return _text(text, parameters)
    name, kind = whole.groups()
    value = parameters[name]
    return _parsed(name, value) if kind == "x" else Value.of(name, value, kind).value


def _mapped(node: Any, change: Callable[[str, bool], Any], is_key: bool = False) -> Any:
    """Copy `node`, applying `change` to every string and key."""
    if isinstance(node, list):
        return [_mapped(item, change) for item in node]
    if not isinstance(node, dict):
        return change(node, is_key) if isinstance(node, str) else node
    content = {}
    for written, value in node.items():
        if (key := _mapped(written, change, is_key=True)) in content:
            raise ToolkitError(f"A parameter makes the key {key!r} appear twice in one object.")
        content[key] = _mapped(value, change)
    return content


def plain(node: Any) -> Any:
    """Turn the output of `fill` into ordinary JSON. Values inside a URL are percent-encoded."""
    return _mapped(node, lambda text, _: _plain(text))


def _plain(node: str) -> str | None:
    if not isinstance(node, Text):
        return node
    if node.parts and all(isinstance(part, Value) and part.value is None for part in node.parts):
        return None
    outline = "".join(part if isinstance(part, str) else "_" for part in node.parts)
    return _url(node) if _URL.fullmatch(outline) else escaped(node, str)


def fill_pattern(pattern: str, cell: Value, **about: str) -> Text:
    """Return the text template `pattern` with `cell` in place of `__pattern_value__`.

    This builds a parameter for a step that runs once for each row. Keyword arguments fill the other
    placeholders: `column="city"` replaces `__pattern_column__` with "city".
    """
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
            return parts_of(value if isinstance(value, str) else as_query_text(value))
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


def _parsed(name: str, value: Any) -> Any:
    """Parse the value of the parameter `name` as JSON, and return the result.

    This is used when a string in a query is nothing but the placeholder `%(name)x`. If a table cell
    was inserted into the value's text, it stays a single JSON value: its quotes and brackets cannot
    change the structure.
    """
    text = ""
    values: dict[str, Value] = {}
    for part in parts_of(value if isinstance(value, str) else as_query_text(value)):
        if isinstance(part, Value):
            # Mark the value's place with a lone surrogate, which real text never contains.
            mark = chr(0xDC00 + len(values))
            values[mark] = part
            in_string = re.sub(r"\\.", "", text).count('"') % 2
            part = mark if in_string else json.dumps(part.value, default=str)
        text += part
    try:
        return _mapped(json.loads(text), lambda piece, _: _restore(piece, values))
    except (ValueError, RecursionError):
        raise ToolkitError(
            f"The placeholder %({name})x is a whole value in the query, "
            f"so it must be JSON, and {reprlib.repr(value)} is not."
        ) from None


def _restore(text: str, values: Mapping[str, Value]) -> str:
    pieces = re.split(f"([{''.join(values)}])", text) if values else [text]
    return Text.join_parts(values.get(piece, piece) for piece in pieces)


def _url(text: Text) -> str:
    url = escaped(text, lambda value: quote(value, safe=""))
    outline = escaped(text, lambda _: "_")
    # Percent-encoding leaves dots unchanged, and HTTP clients treat ".." as the parent folder.
    if _dot_segments(url) > _dot_segments(outline):
        raise ToolkitError(f"A parameter of '.' or '..' would change the path of {outline}.")
    return url


def _dot_segments(url: str) -> int:
    return sum(segment in (".", "..") for segment in re.split("[?#]", url)[0].split("/"))
