"""Reading CSV and other delimited text into rows of strings.

The separator is detected here, because titles and sentences mislead `csv.Sniffer`.
"""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import chardet

from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option, bare
from toolkit.tables import limits
from toolkit.tables.grid import Grid, filled_rows, is_filled
from toolkit.tables.inference import is_text
from toolkit.tables.limits import UnreadableError
from toolkit.tables.source import Source

_SEPARATORS = "\t;,|"
ONE_COLUMN = "\uffff"  # a separator that occurs in no text, for files with a single column
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_ENCODING = Option("encoding")
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"),
    *(f"cp{page}" for page in (*range(1250, 1258), 866, 874, 932, 949, 950)),
]


def _own_csv() -> Any:
    """Load a private copy of Python's CSV reader, with no practical limit on a cell's length.

    Raising the limit of the shared module would change it for every other library in the process.
    """
    spec: Any = importlib.util.find_spec("_csv")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(limits.MAX_FILE_BYTES)
    return module


_csv = _own_csv()


class Dialect(NamedTuple):
    """How a file is split: its separator, whether a space follows it, and its quote character."""

    separator: str
    spaced: bool = False
    quote: str | None = '"'

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        return _csv.reader(  # type: ignore[no-any-return]
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=self.spaced,
            strict=strict,
        )


@contextmanager
def open_text(path: Path, source: Source) -> Iterator[TextIO]:
    """Open a file as text. If `source` names no encoding, detect one and record it there."""
    if not (encoding := source["encoding"]):
        encoding = chardet.detect(
            path.read_bytes(),
            max_bytes=limits.MAX_FILE_BYTES,
            include_encodings=_ENCODINGS,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise UnreadableError(
                "it is not text. If it is, save it as UTF-8 or use ", _ENCODING, "."
            )
        if not encoding.startswith(("utf", "ascii")):
            note = Message(f"The text was read as {encoding}; if wrong, use ", _ENCODING, ".")
            source["notes"].append(note)
        source["encoding"] = encoding.replace("ascii", "utf-8")
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except (UnicodeError, LookupError) as error:
        raise UnreadableError(
            f"it is not {encoding} text ({error}). Choose another ",
            _ENCODING,
            ", such as 'cp1251'.",
        ) from error


def read_grid(path: Path, source: Source, find: Callable[[Grid], None]) -> Grid:
    """Read a CSV file into a `Grid` of rows, numbered as Excel would show them.

    `find` is called with the grid, to pick out the header and remove titles, notes and totals. The
    detected encoding and separator are recorded in `source`.
    """
    separator = "\t" if source["separator"] in ("tab", r"\t") else source["separator"]
    if separator and (len(separator) > 1 or separator in '"\r\n'):
        raise ToolkitError(
            bare("separator"), f" must be one character or 'tab', not {separator!r}."
        )
    _check_cell_count(path)
    with open_text(path, source) as file:
        dialect, records, _ = split(file, separator)
    separator = dialect.separator
    source["separator"] = None if separator == ONE_COLUMN else separator
    lengths = [0, *map(len, records)]  # by row number
    width = max(lengths)
    padded = (_padded(cells, width) for cells in records)
    find(grid := Grid(filled_rows(enumerate(padded, 1)), is_text))
    named = max((lengths[row.number] for row in grid.header), default=width)
    for number, cells in grid.rows if named < width else ():
        if any(map(is_filled, cells[named:])):  # they would stand under the wrong names
            raise UnreadableError(
                f"row {number} has {lengths[number]} cells, and the header (row "
                f"{grid.header_row}) has {named}. Put quotes around text that holds "
                f"{separator!r}, give every column a heading, or use ",
                Option("separator"),
                ".",
            )
    return grid


def _padded(cells: list[Any], width: int) -> list[Any]:
    if len(cells) == width and all(cells):
        return cells
    return [cell or None for cell in cells] + [None] * (width - len(cells))


def _check_cell_count(path: Path) -> None:
    """Refuse too many cells before decoding: count separators and line ends outside quotes."""
    counts, quotes = Counter[int](), 0
    for chunk in limits.chunks(path):
        pieces = chunk.split(b'"')
        outside = b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        lines = outside.count(b"\n")
        counts.update({mark: outside.count(mark) + lines for mark in _SEPARATORS.encode()})
        limits.check_cell_count(max(counts.values()))


def split(file: TextIO, separator: str | None) -> tuple[Dialect, list[list[str]], int]:
    """Parse an open CSV file into rows of cells. If `separator` is None, it is detected.

    Returns the dialect, the rows, and the position in the file at which the first row starts, which
    is after any "sep=;" line.
    """
    start = file.tell()
    if declared := _SEPARATOR_LINE.fullmatch(file.readline(100)):
        start, separator = file.tell(), separator or declared[1]
    file.seek(start)
    dialect = _sniff(file.read(500_000), separator)
    file.seek(start)
    records, is_whole = _records(file, dialect)
    # Some programs never quote cells, so two quotes in the text can seem to enclose several lines.
    # If ignoring quotes gives every line the same number of cells, that reading is the right one.
    if not is_whole or dialect.separator in "\t|":
        file.seek(start)
        plain, _ = _records(file, dialect._replace(quote=None))
        if len(set(map(len, plain)) - {0}) == 1 and (not is_whole or len(plain) > len(records)):
            return dialect._replace(quote=None), plain, start
    if not is_whole:
        raise UnreadableError(
            f"a quote in row {len(records) + 1} is not closed where its cell ends, or the file "
            'is cut short. Inside quoted text, write a quote twice: "a ""good"" one".'
        )
    return dialect, records, start


def _records(file: TextIO, dialect: Dialect) -> tuple[list[list[str]], bool]:
    """Read rows until a quote is malformed. Also return whether the whole file was read."""
    records, width = [], 1
    try:
        for cells in dialect.records(file):
            records.append(cells)
            limits.check_cells(len(records), width := max(width, len(cells)))
    except _csv.Error:
        return records, False
    return records, True


def _sniff(sample: str, given: str | None) -> Dialect:
    """Detect a CSV file's dialect from `sample`, the text at its start.

    If a separator is `given`, only that one is tried. Otherwise the usual separators are scored,
    and in a tie the one that is listed first wins.
    """
    samples = {separator: _first_rows(sample, separator) for separator in given or _SEPARATORS}
    best = max(samples, key=lambda separator: _fit(samples[separator]))
    if not _fit(samples[best]):
        return Dialect(given or ONE_COLUMN)
    spaced = [cell.startswith(" ") for row in samples[best] for cell in row[1:] if cell]
    return Dialect(best, spaced=sum(spaced) > 0.75 * len(spaced))


def _first_rows(sample: str, separator: str) -> list[list[str]]:
    records = Dialect(separator).records(io.StringIO(sample, newline=""), strict=False)
    return list(islice(filter(any, records), 200))


def _fit(rows: list[list[str]]) -> float:
    """Score a separator by how many rows it splits into the same number of cells.

    A row that reads like a sentence with commas counts for half.
    """
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width = max(widths, key=widths.__getitem__)
    alike = [row for row in rows if len(row) == width]
    spaced = sum(map(_is_spaced, alike))
    is_regular = len(alike) > max(1, (len(rows) - rows.index(alike[0])) / 2)
    is_prose = spaced >= len(alike) / 2 and all(is_text(row[0]) for row in alike)
    if len(rows[0]) == 1:  # a title, or the heading of the only column
        first, *rest = alike[0]
        is_header = is_text(first) and (width > 2 or is_text(rest[0]) or len(rest[0]) == 4)
        is_table = is_regular and not is_prose and is_header
    else:
        is_table = is_regular or not is_prose or len(rows) == 1
    return len(alike) - spaced / 2 if is_table else 0


def _is_spaced(row: list[str]) -> bool:
    """Whether every cell after the first starts with a space, as the parts of a sentence do."""
    return any(row[1:]) and all(cell.startswith(" ") for cell in row[1:] if cell)
