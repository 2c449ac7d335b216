"""Transformers that edit or cut the text of a field, or unpack the JSON, XML or URL in it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.parsers.expat import ExpatError

from toolkit.config import read_config
from toolkit.errors import needs_extra, unknown, warn
from toolkit.redact import redact_value
from toolkit.transforms.convert import BOOLEANS, to_float, to_text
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
from toolkit.transforms.registry import Key, New, Option, Stage, Step, transformer

DiscardKey = Annotated[bool, "Delete the source field."]

_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_GROUP_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")


@transformer(
    "replace",
    sample={"stage": "after_parser", "key": "text", "old_string": "<br>", "new_string": " "},
)
def replace(
    old_string: Annotated[str, Option("The text or pattern to find.", alias="old")],
    new_string: Annotated[
        str,
        Option(
            "The replacement. With `regex`, `$1`, `${1}` and `${name}` are groups and `$$` is `$`.",
            alias="new",
        ),
    ] = "",
    regex: Annotated[bool, "Read `old_string` as an RE2 pattern."] = False,
    key: Annotated[str, "The path of the field; needed after the parser."] = "",
    stage: Stage = "before_parser",
) -> Step:
    """Replace every match in a line or, with `"stage": "after_parser"`, in a field."""
    edit = _replacer(old_string, new_string, regex)
    if stage == "before_parser":
        if key:
            warn('replace ignores "key" unless it has "stage": "after_parser".')
        return lambda line: [edit(line)]
    if not key:
        raise ValueError(
            "The option 'key' is missing. When this transformer runs after the parser, "
            "set 'key' to the name of the field to change."
        )
    source = Field(key)

    def step(record: Record) -> None:
        holder, name, text = source.text(record)
        holder[name] = edit(text)

    return step


def _replacer(old: str, new: str, regex: bool) -> Callable[[str], str]:
    if not regex:
        return lambda text: text.replace(old, new)
    pattern = _compile_re2(old)
    groups = {str(number): number for number in range(pattern.groups + 1)} | pattern.groupindex

    def expand(match: Any) -> str:
        def group(reference: re.Match[str]) -> str:
            number = groups.get(reference[2] or reference[3])
            return reference[1] or ("" if number is None else match[number] or "")

        return _GROUP_REFERENCE.sub(group, new)

    def edit(text: str) -> str:
        pieces: list[str] = []
        end = 0
        for match in pattern.finditer(text):
            # RE2's own replace skips an empty match that touches the match before it.
            if match.end() > end or not pieces:
                pieces += [text[end : match.start()], expand(match)]
                end = match.end()
        return "".join([*pieces, text[end:]])

    return edit


def _compile_re2(pattern: str) -> Any:
    with needs_extra("pipelines"):
        import re2
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode("utf-8", "replace")
        raise ValueError(
            f"{pattern!r} is not an RE2 pattern ({reason}). "
            "RE2 has no look-around and no back-references."
        ) from error


@transformer("split", sample={"key": "tags", "sep": ";", "new": "tag_list"})
def split(
    key: Key,
    sep: Annotated[str, Option("The separator; empty for single characters.", may_be_empty=True)],
    new: Annotated[str, Option("The list's name (not a path), beside `key`.", alias="newfield")],
) -> Step:
    """Cut text into a list. Pieces are not trimmed, and empty ones stay."""
    source = Field(key)

    def step(record: Record) -> None:
        holder, _, text = source.text(record)
        holder[new] = text.split(sep) if sep else list(text)

    return step


@transformer("mapreplace", sample={"key": "stars", "new": "mood", "map": "1 bad, 5 good"})
def mapreplace(
    key: Key,
    new: New = "",
    map: Annotated[str, "Pairs of words: `from to, from to`. It wins over `map_file`."] = "",
    map_file: Annotated[str, "A file with a JSON object of strings, which may hold spaces."] = "",
) -> Step:
    """Look the whole value up, as text, and write what it maps to. A miss changes nothing."""
    pairs = [pair.split() for pair in map.split(",")]
    table = {words[0]: words[1] for words in pairs if len(words) > 1}
    if map_file and not map:
        table = read_config(map_file)
        if not all(isinstance(word, str) for pair in table.items() for word in pair):
            raise ValueError(f"The map_file {map_file} may hold only strings. Put each in quotes.")
    elif not table:
        raise ValueError("Give a 'map' of pairs, such as 's small, l large', or a 'map_file'.")
    source, target = Field(key), Field(new or key)

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        if (result := table.get(to_text(holder[name]))) is not None:
            target.write(record, result)

    return step


@transformer("k8stag", sample={"sourcefilefield": "file"})
def k8stag(
    sourcefilefield: Annotated[str, "The top-level field that holds the log file's path."],
) -> Step:
    """Read `k8s_pod_name`, `k8s_namespace`, `k8s_container_name` and `k8s_container_id` from a
    file name of the form `pod_namespace_container-id.log`.
    """

    def step(record: Record) -> None:
        if not isinstance(path := record.get(sourcefilefield), str):
            raise ValueError(f"there is no text in the field {sourcefilefield!r}")
        pieces = re.split(r"[/\\]", path)[-1].split("_", 2)
        if len(pieces) < 3:
            raise ValueError(f"{show(path)} is not named pod_namespace_container-id.log")
        container, _, container_id = pieces[2].removesuffix(".log").rpartition("-")
        record.update(
            k8s_pod_name=pieces[0],
            k8s_namespace=pieces[1],
            k8s_container_name=container,
            k8s_container_id=container_id,
        )

    return step


@transformer("redact", sample={"key": "text"})
def redact(key: Key, new: New = "") -> Step:
    """Mask e-mail addresses, phone numbers, card numbers and IBANs, but not names or postal
    addresses. Whole numbers and the insides of lists and objects are masked too; a blank is fine.
    A record without the field stops the chain, since its text may be under another name.
    """
    source, target = Field(key), Field(new or key)

    def step(record: Record) -> None:
        if not (found := source.find(record)):
            raise unknown("field", key, record)
        target.write(record, redact_value(found[0][found[1]]))

    return step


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
