"""Transformers that unpack JSON, XML and URLs held in a text field."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.parsers.expat import ExpatError

from toolkit.errors import needs_extra
from toolkit.transforms.convert import BOOLEANS, to_float
from toolkit.transforms.records import (
    MAX_NESTING,
    TOO_DEEP,
    Field,
    Record,
    add,
    descend,
    parse_json,
    show,
    write_at,
)
from toolkit.transforms.registry import Key, New, Step, transformer

DiscardKey = Annotated[bool, "Delete the source field."]

_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")


@transformer("json", sample={"key": "payload"})
def json(
    key: Key,
    new: New = "",
    extract: Annotated[bool, "Write the object's members beside `new`; the source stays."] = False,
    discard_key: DiscardKey = False,
) -> Step:
    """Read text as JSON. Blank text changes nothing."""
    source, target = Field(key), Field(new or key)

    def step(record: Record) -> None:
        holder, name, text = source.text(record)
        if not text.strip():
            return
        value, path = parse_json(text), target.path(record)
        if not extract:
            moved = path != source.path(record)
            write_at(record, path, value)
            if discard_key and moved:
                del holder[name]
        elif isinstance(value, dict):
            descend(record, path[:-1]).update(value)
        else:
            raise ValueError(f"extract needs a JSON object, not {show(text)}")

    return step


@transformer("urlparam", sample={"key": "url", "select_keys": "utm_source,page"})
def urlparam(
    key: Key,
    select_keys: Annotated[str, "The parameters to keep, as `a,b`; all if empty."] = "",
) -> Step:
    """Write the parts of the URL or query in `url` beside it, as `url_url_param_host`,
    `url_url_param_path` and `url_<parameter>`. Repeated values are joined with `&`. A name that
    is taken gets a number.
    """
    source, selected = Field(key), set(select_keys.split(",")) - {""}

    def step(record: Record) -> None:
        holder, name, text = source.text(record)
        for part, value in list(_url_parts(text, selected)):
            if value:
                add(holder, f"{name}_{part}", value, count(1))

    return step


def _url_parts(text: str, selected: set[str]) -> Iterator[tuple[str, str]]:
    if _BAD_ESCAPE.search(text):
        raise ValueError(f"{show(text)} has a malformed percent escape")
    address, mark, query = text.partition("?")
    url = urlsplit(address)
    path = unquote(url.path, errors="strict")
    yield "url_param_host", url.netloc.rpartition("@")[2]
    if path.startswith("/") or "&" not in path:
        yield "url_param_path", path
    parameters = parse_qs(query if mark else text, keep_blank_values=True, errors="strict")
    for name, values in parameters.items():
        if not selected or name in selected:
            yield name, "&".join(values)


@transformer("xml", sample={"key": "body", "new": "order"})
def xml(
    key: Key,
    new: New = "",
    keep: Annotated[bool, "Convert leaves that spell a number or a boolean."] = False,
    expand: Annotated[
        bool,
        "Write only the leaves, each under its own name, beside `key` or inside `new`. "
        "A name that is taken gets a number.",
    ] = False,
    no_attr: Annotated[bool, "Drop the attributes."] = False,
    discard_key: DiscardKey = False,
) -> Step:
    """Read text as XML. Attributes become `-name`, text beside them `#text`, and repeated elements
    a list. Blank text changes nothing; a document that declares entities fails.
    """
    source, target = Field(key), Field(new or key)
    read = _xml_reader(typed=keep, ordered=expand, attributes=not no_attr)

    def step(record: Record) -> None:
        holder, name, text = source.text(record)
        if not text.strip():
            return
        tree, origin, path = read(text) or {}, source.path(record), target.path(record)
        if path == origin and not expand:
            holder[name] = tree
            return
        if discard_key or (new and path == origin):
            del holder[name]
        try:
            if expand:
                _write_leaves(list(_leaves(tree)), descend(record, path) if new else holder)
            else:
                write_at(record, path, tree)
        except ValueError:
            holder[name] = text
            raise
        _prune(record, origin[:-1])

    return step


def _xml_reader(*, typed: bool, ordered: bool, attributes: bool) -> Callable[[str], Any]:
    with needs_extra("pipelines"):
        import xmltodict
    serial = count()

    def member(path: list[Any], name: str, value: Any) -> Any:
        if len(path) > MAX_NESTING:
            raise ValueError(f"the XML is {TOO_DEEP}")
        if value is None and path[-1][1]:  # It had only attributes, and they were dropped.
            return None
        if ":" in name:
            name = "-" * name.startswith("-") + name.partition(":")[2]
        if typed and isinstance(value, str):
            value = _typed(value)
        # A serial number keeps repeated elements apart, and so in the document's order.
        return (name, next(serial)) if ordered else name, "" if value is None else value

    def read(text: str) -> Any:
        try:
            return xmltodict.parse(
                text.strip(),
                attr_prefix="-",
                xml_attribs=attributes,
                postprocessor=member,
                disable_entities=True,
            )
        except ExpatError as error:
            raise ValueError(f"{show(text)} is not XML: {error}") from error

    return read


def _typed(text: str) -> object:
    with suppress(ValueError):
        return to_float(text) if text.strip() else text
    return BOOLEANS.get(text, text)


def _write_leaves(leaves: list[tuple[str, Any]], holder: Record) -> None:
    suffixes: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for name, value in leaves:
        add(holder, name, value, suffixes[name])


def _leaves(tree: dict[tuple[str, int], Any]) -> Iterator[tuple[str, Any]]:
    for (name, _), value in sorted(tree.items(), key=lambda item: item[0][0][0] not in "-#"):
        if isinstance(value, dict):
            yield from _leaves(value)
        else:
            yield name, value


def _prune(record: Record, path: tuple[str, ...]) -> None:
    """Delete the objects along `path` that are empty, from the inside out."""
    if path and isinstance(child := record.get(path[0]), dict):
        _prune(child, path[1:])
        if not child:
            del record[path[0]]
