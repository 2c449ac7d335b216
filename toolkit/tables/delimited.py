"""CSV and its kin: bytes to rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import chardet

from toolkit.tables import limits
from toolkit.tables.inference import is_text
from toolkit.tables.layout import Layout, Row, filled_rows, is_filled
from toolkit.tables.limits import UnreadableError

_SEPARATORS = "\t;,|"
_ONE_COLUMN = "\uffff"  # no text holds it, so it splits nothing
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"),
    *(f"cp{page}" for page in (*range(1250, 1258), 866, 874, 932, 949, 950)),
]


class Split(NamedTuple):
    """A file's filled rows, padded to one length, and how many cells each had by its number."""

    rows: list[Row]
    lengths: list[int]
    separator: str


@contextmanager
def open_text(path: Path, encoding: str | None, notes: list[str]) -> Iterator[TextIO]:
    if encoding is None:
        encoding = chardet.detect(
            path.read_bytes(),
            max_bytes=limits.MAX_FILE_BYTES,
            include_encodings=_ENCODINGS,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise UnreadableError("it is not text. If it is, save it as UTF-8 or pass encoding=.")
        if not encoding.startswith(("utf", "ascii")):
            notes.append(f"The text was read as {encoding}; if it looks wrong, pass encoding=.")
    try:
        with path.open(encoding=encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except (UnicodeError, LookupError) as error:
        raise UnreadableError(
            f"it is not {encoding} text ({error}). Pass another encoding=, such as 'cp1251'."
        ) from error


def check_cell_count(path: Path) -> None:
    """Refuse too many cells before decoding: count separators and line ends outside quotes."""
    counts, quotes = Counter[int](), 0
    for chunk in limits.chunks(path):
        pieces = chunk.split(b'"')
        outside = b"".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        lines = outside.count(b"\n")
        counts.update({mark: outside.count(mark) + lines for mark in _SEPARATORS.encode()})
        limits.check_cell_count(max(counts.values()))


def split_rows(file: TextIO, separator: str | None) -> Split:
    """The rows, numbered as Excel would show them."""
    csv.field_size_limit(limits.MAX_FILE_BYTES)
    start = file.tell()
    if declared := _SEPARATOR_LINE.fullmatch(file.readline(100)):
        start, separator = file.tell(), separator or declared[1]
    file.seek(start)
    separator = separator or _separator(file.read(500_000))
    file.seek(start)
    quoted, lengths = _measure(file, separator)
    file.seek(start)
    width = max(lengths, default=0)
    rows = filled_rows(
        (number, [cell or None for cell in cells] + [None] * (width - len(cells)))
        for number, cells in enumerate(_records(file, separator, quoted), 1)
    )
    return Split(rows, [0, *lengths], separator)


def check_widths(split: Split, layout: Layout) -> None:
    """Refuse a row that outruns the header: its cells would stand under the wrong names."""
    if not layout.header:
        return
    width = split.lengths[layout.header[-1].number]
    for number, cells in layout.body:
        if split.lengths[number] > width and any(map(is_filled, cells[width:])):
            raise UnreadableError(
                f"row {number} has {split.lengths[number]} cells, and the header (row "
                f"{layout.header[-1].number}) has {width}. Put quotes around text that holds "
                f"{split.separator!r}, or give every column a heading."
            )


def _records(lines: Iterable[str], separator: str, quoted: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, quotechar='"' if quoted else None, strict=True)


def _measure(file: TextIO, separator: str) -> tuple[bool, list[int]]:
    """Whether quotes enclose cells, and each row's length. Some programs never quote."""
    start, lengths = file.tell(), list[int]()
    try:
        _add_lengths(lengths, _records(file, separator))
        return True, lengths
    except csv.Error as error:
        file.seek(start)
        plain: list[int] = []
        _add_lengths(plain, _records(file, separator, quoted=False))
        if len(set(plain) - {0}) == 1:
            return False, plain
        raise UnreadableError(
            f"a quote in row {len(lengths) + 1} is not closed where its cell ends, or the file "
            'is cut short. Inside quoted text, write a quote twice: "a ""good"" one".'
        ) from error


def _add_lengths(lengths: list[int], records: Iterator[list[str]]) -> None:
    width = 1
    for cells in records:
        lengths.append(len(cells))
        width = max(width, len(cells))
        limits.check_cells(len(lengths), width)


def _separator(sample: str) -> str:
    fits = {separator: _fit(sample, separator) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else _ONE_COLUMN


def _fit(sample: str, separator: str) -> float:
    """How many rows the separator splits like the header. Commas in sentences count for less."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
    rows = list(islice(filter(any, reader), 200))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width = max(widths, key=widths.__getitem__)
    alike = [row for row in rows if len(row) == width]
    prose = sum(all(cell.startswith(" ") for cell in row[1:]) for row in alike)
    if len(rows[0]) == 1:  # a title, or the heading of the only column
        below = rows[rows.index(alike[0]) :]
        has_header = all(map(is_text, alike[0]))
        is_regular = len(alike) > max(1, len(below) / 2)
        has_values = not all(is_text(row[0]) for row in alike)
        if not (has_header and is_regular and (has_values or prose < len(alike) / 2)):
            return 0
    return len(alike) - prose / 2
