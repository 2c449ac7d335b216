"""Transformers that add, move and remove fields and records."""

import re
from functools import lru_cache
from itertools import count
from typing import Annotated, Any

from toolkit.transforms.records import Failed, Field, Record, add, clone, show, write_at
from toolkit.transforms.registry import Key, Option, Stage, Step, transformer

Keys = Annotated[str, "Paths, separated by commas. For lines, the text to look for."]


@transformer("discard", sample={"key": "password, card.cvv"})
def discard(key: Keys, stage: Stage = "after_parser") -> Step:
    """Delete fields, if they are there. Before the parser, drop the lines that contain `key`."""
    if stage == "before_parser":
        return lambda line: [] if key in line else None
    listed, whole = Field.listed(key), [Field(key)]

    def step(record: Record) -> None:
        for field in whole if key in record else listed:
            if found := field.find(record):
                del found[0][found[1]]

    return step


@transformer("pick", sample={"key": "id, customer.city"})
def pick(key: Keys, stage: Stage = "after_parser") -> Step:
    """Keep only these fields, and drop a record that has none of them. Before the parser, keep
    the lines that contain `key`.
    """
    if stage == "before_parser":
        return lambda line: None if key in line else []
    listed, whole = Field.listed(key), [Field(key)]

    def step(record: Record) -> list[Record]:
        picked: Record = {}
        for field in whole if key in record else listed:
            if found := field.find(record):
                write_at(picked, field.path(record), found[0][found[1]])
        return [picked] if picked else []

    return step


@transformer("rename", sample={"key": "Review text", "new": "text"})
def rename(
    key: Key, new: Annotated[str, Option("The path to move it to.", alias="new_key_name")]
) -> Step:
    """Move a field, overwriting what is at the target."""
    source, target = Field(key), Field(new)

    def step(record: Record) -> list[Record] | None:
        holder, name = source.locate(record)
        path = target.path(record)
        if holder is record and len(path) == 1 and path[0] not in record:  # It keeps its place.
            return [{path[0] if old == name else old: value for old, value in record.items()}]
        value = holder.pop(name)
        try:
            write_at(record, path, value)
        except ValueError:
            holder[name] = value
            raise
        return None

    return step


@transformer("label", sample={"key": "channel", "value": "web"})
def label(
    key: Annotated[str, "The path to write to."],
    value: Annotated[str, "The text to write."] = "",
    override: Annotated[bool, "Overwrite a field that exists, instead of failing."] = False,
) -> Step:
    """Give every record the same text."""
    target = Field(key)

    def step(record: Record) -> None:
        if not override and target.find(record):
            raise ValueError(f"{key!r} exists already; set override to replace it")
        target.write(record, value)

    return step


@transformer("arrayexpand", sample={"key": "tags"})
def arrayexpand(key: Key) -> Step:
    """Copy the items of the list `tags` to `tags0`, `tags1` and so on beside it. A name that is
    taken gets `_0`, `_1` and so on.
    """
    source = Field(key)

    def step(record: Record) -> None:
        holder, name = source.locate(record)
        for number, item in enumerate(clone(_list_in(holder, name))):
            add(holder, f"{name}{number}", item, (f"_{n}" for n in count()))

    return step


@transformer("cloudtrail")
def cloudtrail() -> Step:
    """Make a record of each object in the list `Records`. Each also gets the outer record's other
    fields, which win a clash. If an item is no object, the outer record follows them, as an error.
    """
    source = Field("Records")

    def step(record: Record) -> list[Record]:
        items = _list_in(*source.locate(record))
        outer = {name: value for name, value in record.items() if name != "Records"}
        records = [clone(item | outer) for item in items if isinstance(item, dict)]
        if len(records) < len(items):
            raise Failed("an item of 'Records' is not an object", records=[*records, record])
        return records

    return step


@transformer("pandora_key_convert")
def pandora_key_convert() -> Step:
    """Reduce field names, in nested objects too, to ASCII letters, digits and `_`: `user-agent`
    becomes `user_agent` and `5xx` becomes `K5xx`. A name with no such letter or digit stays.
    A record fails if two of its names would become one.
    """
    return lambda record: [_with_plain_names(record)]


def _list_in(holder: Record, name: str) -> list[Any]:
    if not isinstance(value := holder[name], list):
        raise ValueError(f"{name!r} holds {show(value)}, not a list")
    return value


def _with_plain_names(record: Record) -> Record:
    renamed: Record = {}
    for name, value in record.items():
        if (plain := _plain_name(str(name))) in renamed:
            raise ValueError(f"{name!r} and another field would both be named {plain!r}")
        renamed[plain] = _with_plain_names(value) if isinstance(value, dict) else value
    return renamed


@lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_]+", "_", name).lstrip("_")
    if plain[:1].isdigit():
        return f"K{plain}"
    return plain or name or "KEmptyPandoraAutoAdd"
