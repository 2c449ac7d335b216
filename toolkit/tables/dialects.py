"""How a CSV is written. `csv.Sniffer` is misled by titles and by commas in sentences."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from toolkit.tables.inference import is_text

SEPARATORS = "\t;,|"
_ONE_COLUMN = "\uffff"  # no text holds it, so it splits nothing


class Dialect(NamedTuple):
    separator: str
    spaced: bool = False
    quote: str | None = '"'

    def records(self, lines: Iterable[str], strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=self.spaced,
            strict=strict,
        )


def sniff(sample: str) -> Dialect:
    """The dialect that best splits the start of a file. Of equals, the first separator wins."""
    samples = {separator: _first_rows(sample, separator) for separator in SEPARATORS}
    best = max(samples, key=lambda separator: _fit(samples[separator]))
    if not _fit(samples[best]):
        return Dialect(_ONE_COLUMN)
    split = [row for row in samples[best] if len(row) > 1]
    return Dialect(best, spaced=sum(map(_is_spaced, split)) > 0.75 * len(split))


def _first_rows(sample: str, separator: str) -> list[list[str]]:
    records = Dialect(separator).records(io.StringIO(sample, newline=""), strict=False)
    return list(islice(filter(any, records), 200))


def _fit(rows: list[list[str]]) -> float:
    """How many rows are split alike. Those that read like a sentence count for half."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width = max(widths, key=widths.__getitem__)
    alike = [row for row in rows if len(row) == width]
    spaced = sum(map(_is_spaced, alike))
    is_regular = len(alike) > max(1, (len(rows) - rows.index(alike[0])) / 2)
    is_prose = spaced >= len(alike) / 2 and all(is_text(row[0]) for row in alike)
    if len(rows[0]) == 1:  # a title, or the heading of the only column
        is_table = is_regular and not is_prose and all(map(is_text, alike[0]))
    else:
        is_table = is_regular or not is_prose or len(rows) == 1
    return len(alike) - spaced / 2 if is_table else 0


def _is_spaced(row: list[str]) -> bool:
    return any(row[1:]) and all(cell.startswith(" ") for cell in row[1:] if cell)
