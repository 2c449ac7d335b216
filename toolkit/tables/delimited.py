"""CSV and its kin: bytes to rows of text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

import chardet

from toolkit.tables import limits
from toolkit.tables.dialects import SEPARATORS, Dialect, sniff
from toolkit.tables.layout import Layout, Row, filled_rows, is_filled
from toolkit.tables.limits import UnreadableError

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
        counts.update({mark: outside.count(mark) + lines for mark in SEPARATORS.encode()})
        limits.check_cell_count(max(counts.values()))


def split_rows(file: TextIO, separator: str | None) -> Split:
    """The rows, numbered as Excel would show them."""
    csv.field_size_limit(limits.MAX_FILE_BYTES)
    start = file.tell()
    if declared := _SEPARATOR_LINE.fullmatch(file.readline(100)):
        start, separator = file.tell(), separator or declared[1]
    file.seek(start)
    dialect = Dialect(separator) if separator else sniff(file.read(500_000))
    file.seek(start)
    dialect, lengths = _measure(file, dialect)
    file.seek(start)
    width = max(lengths, default=0)
    rows = filled_rows(
        (number, [cell or None for cell in cells] + [None] * (width - len(cells)))
        for number, cells in enumerate(dialect.records(file), 1)
    )
    return Split(rows, [0, *lengths], dialect.separator)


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


def _measure(file: TextIO, dialect: Dialect) -> tuple[Dialect, list[int]]:
    """Each row's length, and the dialect that gave it: some programs never quote."""
    start, lengths, fault = file.tell(), list[int](), None
    try:
        _add_lengths(lengths, dialect.records(file))
    except csv.Error as error:
        fault = error
    # Two stray quotes can pair up across lines, but text does not hold a row's tabs by chance.
    if fault or dialect.separator in "\t|":
        file.seek(start)
        unquoted, plain = dialect._replace(quote=None), list[int]()
        _add_lengths(plain, unquoted.records(file))
        if len(set(plain) - {0}) == 1 and (fault or len(plain) > len(lengths)):
            return unquoted, plain
    if fault:
        raise UnreadableError(
            f"a quote in row {len(lengths) + 1} is not closed where its cell ends, or the file "
            'is cut short. Inside quoted text, write a quote twice: "a ""good"" one".'
        ) from fault
    return dialect, lengths


def _add_lengths(lengths: list[int], records: Iterator[list[str]]) -> None:
    width = 1
    for cells in records:
        lengths.append(len(cells))
        width = max(width, len(cells))
        limits.check_cells(len(lengths), width)
