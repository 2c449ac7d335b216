"""CSV and its kin: bytes to rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer

from toolkit.tables import limits
from toolkit.tables.layout import Row, filled_rows
from toolkit.tables.limits import UnreadableError

_SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;]*(?:\r\n?|\n)', re.IGNORECASE)
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1251", "cp1252", "cp1250"]


def read_text(path: Path, encoding: str | None, notes: list[str]) -> str:
    data = path.read_bytes()
    if encoding is None:
        guess = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
        if guess is None:
            raise UnreadableError("its encoding is unknown. Save it as UTF-8, or pass encoding=.")
        encoding = guess.encoding
        if not encoding.startswith(("utf", "ascii")):
            notes.append(f"The text was read as {encoding}; if it looks wrong, pass encoding=.")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise UnreadableError(
            f"it is not {encoding} text ({error}). Pass another encoding=, such as 'cp1251'."
        ) from error


def split_rows(text: str, separator: str | None) -> tuple[list[Row], str]:
    """The rows, numbered as Excel would show them, and the separator that split them."""
    csv.field_size_limit(limits.MAX_FILE_BYTES)
    if declared := _SEPARATOR_LINE.match(text):
        text, separator = text[declared.end() :], separator or declared[1]
    separator = separator or _separator(text[:200_000])
    rows = filled_rows(_records(text, separator))
    width = max((len(row.cells) for row in rows), default=0)
    limits.check_cells(len(rows), width)
    return [
        Row(number, [cell or None for cell in cells] + [None] * (width - len(cells)))
        for number, cells in rows
    ], separator


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    return enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=separator), 1)


def _separator(sample: str) -> str:
    return max(_SEPARATORS, key=lambda separator: _fit(sample, separator))


def _fit(sample: str, separator: str) -> float:
    sizes = [len(cells) for _, cells in islice(_records(sample, separator), 200) if cells]
    counts = Counter(size for size in sizes if size > 1)
    return max(counts.values(), default=0) + (separator == ",") / 2
