"""The parsers, which turn lines into records. A line that fails is kept in the field `raw`."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from toolkit.errors import ToolkitError, unknown
from toolkit.transforms.convert import Converter, parse_dsl
from toolkit.transforms.options import loading, read_options
from toolkit.transforms.records import Record, parse_json, show

# The position of the record's first line, the record, and what was wrong with it, if anything.
Parsed = tuple[int, Record, str | None]
Parser = Callable[[list[str]], Iterator[Parsed]]


def raw_parser() -> Parser:
    """Each line becomes a record with the one field `raw`."""
    return lambda lines: ((position, {"raw": line}, None) for position, line in _filled(lines))


def json_parser() -> Parser:
    """Each line holds a JSON object, or a list of objects that gives a record each."""

    def parse(lines: list[str]) -> Iterator[Parsed]:
        for position, line in _filled(lines):
            try:
                yield from ((position, record, None) for record in _objects(line))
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
        rows = _csv_rows(lines, csv_splitter or _splitter(lines))
        columns = schema or _header(rows)
        for start, end, cells in rows:
            try:
                yield start, _csv_record(columns, cells), None
            except ValueError as error:
                yield start, {"raw": "\n".join(lines[start:end])}, str(error)

    return parse


PARSERS: dict[str, Callable[..., Parser]] = {
    "json": json_parser,
    "csv": csv_parser,
    "raw": raw_parser,
}


def load(config: object) -> tuple[str, Parser]:
    """The type and the parser that a name or an object with a `type` stands for."""
    options = dict(config) if isinstance(config, Mapping) else {"type": config}
    name = options.pop("type", None)
    options.pop("name", None)
    if not isinstance(name, str) or name not in PARSERS:
        raise unknown("parser type", name, PARSERS)
    with loading(where := f"The {name} parser"):
        return name, PARSERS[name](**read_options(PARSERS[name], options, where))


def _filled(lines: list[str]) -> Iterator[tuple[int, str]]:
    return ((position, line) for position, line in enumerate(lines) if line.strip())


def _objects(line: str) -> list[Record]:
    value = parse_json(line)
    objects = value if isinstance(value, list) else [value]
    if not all(isinstance(one, dict) for one in objects):
        raise ValueError(f"{show(line)} is not a JSON object")
    return objects


def _splitter(lines: list[str]) -> str:
    _, first = next(_filled(lines), (0, ""))
    return "\t" if "\t" in first else max(",;|", key=first.count)


def _csv_rows(lines: list[str], splitter: str) -> Iterator[tuple[int, int, list[str] | csv.Error]]:
    """The span of lines of each row that is not blank, and its cells."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=splitter, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            if "".join(cells := next(reader)).strip():
                yield start, reader.line_num, cells
        except csv.Error as error:
            yield start, reader.line_num, error


def _header(rows: Iterator[tuple[int, int, Any]]) -> dict[str, Converter]:
    _, _, cells = next(rows, (0, 0, []))
    if isinstance(cells, csv.Error):
        raise ToolkitError(f"The csv parser cannot read the header line: {cells}. Fix its quotes.")
    names = [cell.strip() for cell in cells]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ToolkitError(
            f"The csv header line names {twice[0]!r} more than once. "
            "Give a csv_schema, or read the file with toolkit.read_table."
        )
    return dict.fromkeys(names, str)


def _csv_record(columns: dict[str, Converter], cells: list[str] | csv.Error) -> Record:
    if isinstance(cells, csv.Error):
        raise ValueError(str(cells))
    if len(cells) != len(columns):
        raise ValueError(f"{len(cells)} cells, where the header or schema has {len(columns)}")
    pairs = zip(columns.items(), cells, strict=True)
    return {name: convert(cell) for (name, convert), cell in pairs}
