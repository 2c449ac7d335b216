"""Load and run a chain of transformers, and parse lines of text into records."""

import csv
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any

import pandas as pd

from toolkit.config import choose, explain, read_config
from toolkit.errors import ToolkitError, unknown, warn, within
from toolkit.files import StrPath
from toolkit.transforms.convert import Converter, parse_dsl
from toolkit.transforms.records import Failed, Field, Record, SourceFrame, clone, parse_json, show
from toolkit.transforms.registry import KINDS, Step, build, on_a_copy

Config = Mapping[str, Any]

# The position of the record's first line, the record, and what was wrong with it, if anything.
Parsed = tuple[int, Record, str | None]
Parser = Callable[[list[str]], Iterator[Parsed]]


@dataclass
class Stats:
    """How many records one transformer, or the parser, handled with and without an error."""

    type: str
    success: int = 0
    errors: int = 0
    last_error: str | None = None


@dataclass(eq=False)
class Output:
    """The result of `apply`. If lines were given with no parser, `records` holds lines."""

    records: list[Any] = field(repr=False)
    stats: list[Stats]
    parser_stats: Stats | None = None
    _source: SourceFrame | None = field(default=None, repr=False)
    _origins: Sequence[int] = field(default=(), repr=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        if self._source:
            return self._source.rebuild(self.records, self._origins)
        records = [{"raw": one} if isinstance(one, str) else one for one in self.records]
        blank = SourceFrame(pd.DataFrame(index=range(len(records))))
        return blank.rebuild(records, range(len(records)))


@dataclass
class _Transformer:
    where: str
    step: Step
    on_lines: bool
    stats: Stats
    key: str


def apply(
    data: pd.DataFrame | Iterable[Mapping[str, Any]] | Iterable[str],
    transforms: Sequence[Config] | Config | StrPath,
    parser: str | Config | None = None,
    *,
    allow_scripts: bool = False,
) -> Output:
    """Run a chain of transformers on a DataFrame, on records or on lines of text.

    If a transformer fails on a record, the record is passed on unchanged and the failure is
    counted. The exception is `redact`, whose failure raises an error so that nothing passes
    unmasked.

    Args:
        data: A DataFrame, a list of dicts or a list of lines. It is never modified.
        transforms: A list of transformers' settings; or a dict with the keys `parser` and
            `transforms`; or the path of a file that holds such a dict.
        parser: How to turn lines into records: "json", "csv", "raw", or a dict with options.
        allow_scripts: Allow `script` transformers, which run other programs.

    Example:
        toolkit.transforms.apply(table, [{"type": "redact", "key": "text"}]).frame
    """
    if isinstance(transforms, str | os.PathLike):
        transforms = read_config(transforms)
    if isinstance(transforms, Mapping) and transforms.keys() & {"parser", "transforms"}:
        parser = parser or transforms.get("parser")
        transforms = transforms.get("transforms") or []
    source = SourceFrame(data) if isinstance(data, pd.DataFrame) else None
    transformers = copy_context().run(_load, transforms, allow_scripts, hasattr(data, "columns"))
    parse = None if parser is None else _load_parser(parser)
    items = source.records() if source else _copy(data)
    out = Output(
        items, [transformer.stats for transformer in transformers], None, source, range(len(items))
    )
    if items:
        _check_stages(transformers, isinstance(items[0], str), parse is not None)
    for transformer in [transformer for transformer in transformers if transformer.on_lines]:
        _run(transformer, out)
    if parse and items and isinstance(items[0], str):
        _parse(*parse, out)
    for transformer in [transformer for transformer in transformers if not transformer.on_lines]:
        if transformer.stats.type in ("discard", "pick"):
            _warn_of_typos(transformer, out.records)
        _run(transformer, out)
    return out


def _load(entries: object, allow_scripts: bool, in_frame: bool) -> list[_Transformer]:
    if not isinstance(entries, list | tuple):
        raise ToolkitError(
            'Give the transformers as a list, such as [{"type": "discard", "key": "notes"}], or '
            f'as a config with the list under "transforms", not as {show(entries)}.'
        )
    Field.in_frame.set(in_frame)
    return [
        _load_transformer(number, entry, allow_scripts) for number, entry in enumerate(entries, 1)
    ]


def _load_transformer(number: int, entry: object, allow_scripts: bool) -> _Transformer:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("type"), str):
        raise ToolkitError(
            f'Transformer {number} must be an object with a "type", not {show(entry)}.'
        )
    options = dict(entry)
    name = options.pop("type")
    with within(f"Transformer {number}"):
        kind = choose("type", name, KINDS)
    where = f"Transformer {number} ({name})"
    if name == "script" and allow_scripts is not True:
        raise ToolkitError(f"{where} runs a program. If you trust it, pass allow_scripts=True.")
    if "stage" not in kind.options and options.pop("stage", "") not in ("", "after_parser"):
        raise ToolkitError(f"{where} runs only after the parser. Remove its 'stage'.")
    step, arguments = build(kind.factory, options, where)
    on_lines = arguments.get("stage") == "before_parser"
    step = step if kind.builtin else on_a_copy(step)
    return _Transformer(where, step, on_lines, Stats(name), arguments.get("key", ""))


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


def _check_stages(transformers: list[_Transformer], has_lines: bool, has_parser: bool) -> None:
    for transformer in transformers:
        if transformer.on_lines and not has_lines:
            raise ToolkitError(
                f"{transformer.where} is set to work on raw lines, but the data has fields. "
                'Give it "stage": "after_parser" and a "key".'
            )
        if has_lines and not transformer.on_lines and not has_parser:
            raise ToolkitError(
                f"{transformer.where} works on records, but the data is lines. "
                'Pass parser="json", "csv" or "raw".'
            )


def _warn_of_typos(transformer: _Transformer, records: list[Any]) -> None:
    """Warn if a `pick` or `discard` names a field that looks like a typo.

    Both ignore absent fields, so a typo would otherwise keep or drop the wrong data in silence.
    """
    names = {str(name) for record in records[:1000] for name in record}
    for wanted in [] if transformer.key in names else Field.listed(transformer.key):
        near = get_close_matches(wanted.key.casefold(), map(str.casefold, names), 1, 0.8)
        if near and not any(map(wanted.find, records)):
            warn(f"{transformer.where}: {unknown('field', wanted.key, names)}")


def _run(transformer: _Transformer, out: Output) -> None:
    step, stats, failed = transformer.step, transformer.stats, 0
    replaced: dict[int, list[Any]] = {}
    for position, item in enumerate(out.records):
        try:
            result = step(item)
        except Exception as error:
            # Continuing would let the record through unmasked.
            if stats.type == "redact":
                raise ToolkitError(
                    f"{transformer.where}, {_place(out, position)}: {error}"
                ) from None
            failed += 1
            last = position, error if isinstance(error, ValueError) else explain(error)
            result = error.records if isinstance(error, Failed) else None
            stats.errors += error.count if isinstance(error, Failed) else 1
        if result is not None and len(result) == 1:
            out.records[position] = result[0]
        elif result is not None:
            replaced[position] = result
    stats.success = len(out.records) - failed
    if failed:
        stats.last_error = f"{_place(out, last[0])}: {last[1]}"
        share = f"{failed:,} of {len(out.records):,} records"
        warn(f"{transformer.where} failed on {share}. The last failure: {stats.last_error}")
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


def _parse(name: str, parse: Parser, out: Output) -> None:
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
            f"their text is in the field 'raw'. The last failure: {stats.last_error}"
        )


def raw_parser() -> Parser:
    """Each line becomes a record with the one field `raw`."""
    return lambda lines: ((at, {"raw": one}, None) for at, one in enumerate(lines) if one.strip())


def json_parser() -> Parser:
    """Each line holds a JSON object, or a list of objects that gives a record each."""

    def parse(lines: list[str]) -> Iterator[Parsed]:
        for position, line in enumerate(lines):
            try:
                value = parse_json(line) if line.strip() else []
                records = value if isinstance(value, list) else [value]
                if not all(isinstance(record, dict) for record in records):
                    raise ValueError(f"{show(line)} is not a JSON object")
                yield from ((position, record, None) for record in records)
            except ValueError as error:
                yield position, {"raw": line}, str(error)

    return parse


def csv_parser(
    csv_schema: Annotated[
        str,
        "The columns and their types, written as for `convert`: `id long, text string`. "
        "Without it the first line names the columns, and every value is text.",
    ] = "",
    csv_splitter: Annotated[
        str,
        "The separator, one character. Without it: a tab if the first line has one, else the "
        "commonest of comma, semicolon and bar there.",
    ] = "",
) -> Parser:
    """Each line holds a row of cells; a quoted cell may run over several lines."""
    schema = parse_dsl(csv_schema)
    if len(csv_splitter) > 1 or csv_splitter in {'"', "\r", "\n"}:
        raise ValueError(f"{csv_splitter!r} cannot be the csv_splitter. Give one plain character.")

    def parse(lines: list[str]) -> Iterator[Parsed]:
        first = next(filter(str.strip, lines), "")
        columns = schema
        splitter = csv_splitter or ("\t" if "\t" in first else max(",;|", key=first.count))
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=splitter, strict=True)
        while (start := reader.line_num) < len(lines):
            try:
                cells = next(reader)
                if not "".join(cells).strip():
                    continue
                if columns:
                    yield start, _csv_record(columns, cells), None
                else:
                    columns = _header(cells)
            except (csv.Error, ValueError) as error:
                if not columns:
                    raise ToolkitError(f"Bad csv header line: {error}. Fix its quotes.") from None
                yield start, {"raw": "\n".join(lines[start : reader.line_num])}, str(error)

    return parse


PARSERS: dict[str, Any] = {"json": json_parser, "csv": csv_parser, "raw": raw_parser}


def _load_parser(config: object) -> tuple[str, Parser]:
    """Build a parser from its name or its settings. Returns the name and the parser."""
    options = dict(config) if isinstance(config, Mapping) else {"type": config}
    name = options.pop("type", None)
    options.pop("name", None)
    parse, _ = build(choose("parser type", name, PARSERS), options, f"The {name} parser")
    return str(name), parse


def _header(cells: list[str]) -> dict[str, Converter]:
    names = [cell.strip() for cell in cells]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ToolkitError(
            f"The csv header line names {twice[0]!r} more than once. "
            "Give a csv_schema, or read the file with toolkit.read_table."
        )
    return dict.fromkeys(names, str)


def _csv_record(columns: dict[str, Converter], cells: list[str]) -> Record:
    if len(cells) != len(columns):
        raise ValueError(f"{len(cells)} cells, where the header or schema has {len(columns)}")
    pairs = zip(columns.items(), cells, strict=True)
    return {name: convert(cell) for (name, convert), cell in pairs}
