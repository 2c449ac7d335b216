"""Load a chain of transformers and run it."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import pandas as pd

from toolkit.config import read_config
from toolkit.errors import ToolkitError, unknown, warn
from toolkit.files import StrPath
from toolkit.transforms import parsers
from toolkit.transforms.frames import SourceFrame, to_frame
from toolkit.transforms.options import loading, read_options
from toolkit.transforms.records import IN_FRAME, Failed, clone, fields, show
from toolkit.transforms.registry import KINDS, Step, on_a_copy

Config = Mapping[str, Any]

_NEVER = 2**30


@contextmanager
def _no_full_collections() -> Iterator[None]:
    """Each walks every record: 40% of the time at a million. Young garbage is still collected."""
    young, middle, old = gc.get_threshold()
    if old == _NEVER:  # Another chain is running, and will put it back.
        yield
        return
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


@dataclass
class Stats:
    """How one transformer, or the parser, fared. `success` counts the records with no error."""

    type: str
    success: int = 0
    errors: int = 0
    last_error: str | None = None


@dataclass(eq=False)
class Output:
    """The result of `apply`. `records` are still lines if lines came in and no parser ran."""

    records: list[Any] = field(repr=False)
    stats: list[Stats]
    parser_stats: Stats | None = None
    _source: SourceFrame | None = field(default=None, repr=False)
    _origins: Sequence[int] = field(default=(), repr=False)

    @cached_property
    @_no_full_collections()
    def frame(self) -> pd.DataFrame:
        if self._source:
            return self._source.rebuild(self.records, self._origins)
        return to_frame([{"raw": one} if isinstance(one, str) else one for one in self.records])


@dataclass
class _Link:
    where: str
    step: Step
    on_lines: bool
    stats: Stats
    key: str


@_no_full_collections()
def apply(
    data: pd.DataFrame | Iterable[Mapping[str, Any]] | Iterable[str],
    transforms: Sequence[Config] | Config | StrPath,
    parser: str | Config | None = None,
    *,
    allow_scripts: bool = False,
) -> Output:
    """Run `transforms` in order on a copy of a frame, of records or of lines.

    `transforms` is a list of entries, a whole agent config with `parser` and `transforms`, or
    the path of such a config. `parser` turns lines into records. A record that fails goes on
    unchanged and is counted.
    """
    if isinstance(transforms, str | os.PathLike):
        transforms = read_config(transforms)
    if isinstance(transforms, Mapping) and transforms.keys() & {"parser", "transforms"}:
        parser, transforms = parser or transforms.get("parser"), transforms.get("transforms") or []
    links = _load(transforms, allow_scripts, isinstance(data, pd.DataFrame))
    parse = None if parser is None else parsers.load(parser)
    source = SourceFrame(data) if isinstance(data, pd.DataFrame) else None
    items = source.records() if source else _copy(data)
    out = Output(items, [link.stats for link in links], None, source, range(len(items)))
    if items:
        _check_stages(links, isinstance(items[0], str), parse is not None)
    for link in [link for link in links if link.on_lines]:
        _run(link, out)
    if parse and items and isinstance(items[0], str):
        _parse(*parse, out)
    for link in [link for link in links if not link.on_lines]:
        if link.stats.type in ("discard", "pick"):
            _warn_of_typos(link, out.records)
        _run(link, out)
    return out


def _load(entries: object, allow_scripts: bool, in_frame: bool) -> list[_Link]:
    if not isinstance(entries, list | tuple):
        raise ToolkitError(
            'Give the transformers as a list, such as [{"type": "discard", "key": "notes"}], or '
            f'as a config with the list under "transforms", not as {show(entries)}.'
        )
    token = IN_FRAME.set(in_frame)
    try:
        return [_link(number, entry, allow_scripts) for number, entry in enumerate(entries, 1)]
    finally:
        IN_FRAME.reset(token)


def _link(number: int, entry: object, allow_scripts: bool) -> _Link:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("type"), str):
        raise ToolkitError(f'Transformer {number} must be an object with a "type": {show(entry)}.')
    options = dict(entry)
    name = options.pop("type")
    if name not in KINDS:
        raise ToolkitError(f"Transformer {number}: {unknown('type', name, KINDS)}")
    kind, where = KINDS[name], f"Transformer {number} ({name})"
    if name == "script" and allow_scripts is not True:
        raise ToolkitError(f"{where} runs a program. If you trust it, pass allow_scripts=True.")
    if "stage" not in kind.options and options.pop("stage", "") not in ("", "after_parser"):
        raise ToolkitError(f"{where} runs only after the parser. Remove its 'stage'.")
    with loading(where):
        arguments = read_options(kind.factory, options, where)
        if not callable(step := kind.factory(**arguments)):
            raise ValueError("Its function must return the step to run on each record.")
    on_lines = arguments.get("stage") == "before_parser"
    return _Link(
        where,
        step if kind.builtin else on_a_copy(step),
        on_lines,
        Stats(name),
        arguments.get("key", ""),
    )


def _copy(data: object) -> list[Any]:
    if isinstance(data, str | bytes | os.PathLike | Mapping) or not isinstance(data, Iterable):
        raise ToolkitError(
            f"The data must be a DataFrame, a list of records or a list of lines, not {show(data)}."
            " Read a file with toolkit.read_table first."
        )
    items = list(map(clone, data))
    wanted = str if items and isinstance(items[0], str) else dict
    for number, item in enumerate(items, 1):
        if not isinstance(item, wanted):
            raise ToolkitError(
                f"Item {number} of the data is {show(item)}. "
                "The items must be all records (dicts) or all lines (text)."
            )
    return items if wanted is dict else [line.rstrip("\r\n").lstrip("\ufeff") for line in items]


def _check_stages(links: list[_Link], has_lines: bool, has_parser: bool) -> None:
    for link in links:
        if link.on_lines and not has_lines:
            raise ToolkitError(
                f"{link.where} is set to work on raw lines, but the data has fields. "
                'Give it "stage": "after_parser" and a "key".'
            )
        if has_lines and not link.on_lines and not has_parser:
            raise ToolkitError(
                f"{link.where} works on records, but the data is lines. "
                'Pass parser="json", "csv" or "raw".'
            )


def _warn_of_typos(link: _Link, records: list[Any]) -> None:
    """To these an absent field is no error, so a mistyped one would keep or drop all unnoticed."""
    names = {str(name) for record in records[:1000] for name in record}
    for wanted in [] if link.key in names else fields(link.key):
        near = get_close_matches(wanted.key.casefold(), map(str.casefold, names), 1, 0.8)
        if near and not any(map(wanted.find, records)):
            warn(f"{link.where}: {unknown('field', wanted.key, names)}")


def _run(link: _Link, out: Output) -> None:
    step, stats, failed = link.step, link.stats, 0
    replaced: dict[int, list[Any]] = {}
    for position, item in enumerate(out.records):
        try:
            result = step(item)
        except Exception as error:
            failed += 1
            last = position, error
            result = error.records if isinstance(error, Failed) else None
            stats.errors += error.count if isinstance(error, Failed) else 1
        if result is not None and len(result) == 1:
            out.records[position] = result[0]
        elif result is not None:
            replaced[position] = result
    stats.success = len(out.records) - failed
    if failed:
        stats.last_error = f"{_place(out, last[0])}: {_reason(last[1])}"
        share = f"{failed:,} of {len(out.records):,} records"
        warn(f"{link.where} failed on {share}. Last, {stats.last_error}")
    if replaced:
        _splice(out, replaced)


def _splice(out: Output, replaced: dict[int, list[Any]]) -> None:
    records: list[Any] = []
    origins: list[int] = []
    for position, (record, origin) in enumerate(zip(out.records, out._origins, strict=True)):
        results = replaced.get(position, (record,))
        records += results
        origins += [origin] * len(results)
    out.records, out._origins = records, origins


def _place(out: Output, position: int) -> str:
    origin = out._origins[position]
    return f"row {out._source.frame.index[origin]}" if out._source else f"item {origin + 1}"


def _reason(error: Exception) -> str:
    plain = isinstance(error, ValueError | ToolkitError)
    return str(error) if plain else f"{type(error).__name__}: {error}"


def _parse(name: str, parse: parsers.Parser, out: Output) -> None:
    stats = out.parser_stats = Stats(name)
    records, origins = [], []
    for position, record, problem in parse(out.records):
        records.append(record)
        origins.append(out._origins[position])
        if problem:
            stats.errors += 1
            stats.last_error = f"{_place(out, position)}: {problem}"
    stats.success = len(records) - stats.errors
    out.records, out._origins = records, origins
    if stats.errors:
        warn(
            f"The {name} parser could not read {stats.errors:,} of {len(records):,} records; "
            f"their text is in the field 'raw'. Last, {stats.last_error}"
        )
