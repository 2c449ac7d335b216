"""Finds the run that `--since last` means: the one on the table that came before this table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from toolkit.counting import Answers, overlap_of
from toolkit.errors import ToolkitError
from toolkit.run import Run
from toolkit.tables import table_source

# Two tables are versions of one if they differ in at most this part of their rows,
_MOST_EDITED = 0.1
# and if one is longer by fewer rows than a test would need, and by less than this part.
_FEW_ROWS, _MOST_GROWTH = 30, 0.05
_MOST_TABLES = 36
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = re.compile(
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)(?![a-z])"
)


class _Table:
    """The input table of one run, with methods that tell whether it came before another table."""

    def __init__(self, run: Run) -> None:
        self.run, self.size = run, len(run.frame)

    @cached_property
    def rows(self) -> Answers:
        run = self.run
        lengths = run.text_lengths
        return Answers(run.frame, run.fields, run.numbers, keys=run.keys, text_lengths=lengths)

    @cached_property
    def end(self) -> pd.Timestamp | None:
        """The date at which the table ends, or None if it has no dates.

        This is the 90th percentile of its first date column, so a few mistyped dates do not move
        it.
        """
        dates, source = self.run.frame.select_dtypes("datetime"), self.run.about.source
        if dates.empty and "path" in source:
            with suppress(ToolkitError):
                table = self.run.read_again(source["path"])
                if table_source(table).get("digest") == source.get("digest"):
                    dates = table.select_dtypes("datetime")
        known = dates.iloc[:, 0].dropna() if dates.size else pd.Series()
        return known.sort_values().iloc[int(0.9 * (len(known) - 1))] if len(known) else None

    def is_version_of(self, other: "_Table") -> bool:
        """Whether this table and `other` are the same, apart from a few edited or added rows."""
        longer = max(self.size, other.size)
        if abs(self.size - other.size) >= min(_FEW_ROWS, _MOST_GROWTH * longer):
            return False
        overlap = overlap_of(self.rows, other.rows)
        return overlap.shares_rows and longer - overlap.seen.sum() <= max(_MOST_EDITED * longer, 1)

    def is_before(self, other: "_Table") -> bool | None:
        """Whether this table came before `other`, judging by their rows, dates or file names.

        Returns None if none of these shows the order.
        """
        shorter, longer = sorted([self, other], key=lambda table: table.size)
        if shorter.size < longer.size and overlap_of(longer.rows, shorter.rows).contains_earlier:
            return shorter is self
        if self.end and other.end and self.end != other.end:
            return self.end < other.end
        return _is_named_earlier(self.run.about.file_name, other.run.about.file_name)


def last_run_before(run: Run) -> Run | None:
    """Find the run that `since="last"` means, or None if there is none.

    It is the newest run of the same analysis on the preceding table in the same folder, such as
    May's file for June's. It is never a run on a later table, or on an edited copy of this one. If
    rows, dates and file names do not show which of two tables came first, the one that was analysed
    first is taken as the earlier.
    """
    ours, best, was_run_first = _Table(run), None, True
    for table in _without_old_versions(_tables_in_the_folder(run)):
        if table.is_version_of(ours):
            was_run_first = False
            continue
        is_earlier = table.is_before(ours)
        if is_earlier is None:
            is_earlier = was_run_first
        if is_earlier and not (best and table.is_before(best)):
            best = table
    return best.run if best else None


def _without_old_versions(runs: Iterator[Run]) -> list[_Table]:
    """Return the input table of each run, keeping only one of any that are nearly identical.

    The version that was run later takes the position of the earlier one in the list.
    """
    tables: list[_Table] = []
    for table in map(_Table, runs):
        same = [at for at, known in enumerate(tables) if table.is_version_of(known)]
        if same:
            tables[same[0]] = table
        else:
            tables.append(table)
    return tables


def _tables_in_the_folder(run: Run) -> Iterator[Run]:
    """Yield the newest complete run of the same analysis on each table in this run's folder.

    They come in the order in which the tables were first run.
    """
    folder, recipe = Path(run.about.source.get("path", "")).parent, run.analysis.to_dict()
    newest: dict[Any, str] = {}
    for saved in reversed([*run.store.runs.describe()]):
        source, counts = saved["about"]["source"], saved["counts"]
        if (
            all(saved["analysis"][key] == recipe[key] for key in ("preset", "columns"))
            and counts["done"]
            and not (counts["pending"] or source.get("partial"))
            and "path" in source
            and Path(source["path"]).parent == folder
        ):
            newest[source.get("digest"), source.get("sheet")] = saved["about"]["run_id"]
    for run_id in [*newest.values()][-_MOST_TABLES:]:
        with suppress(ToolkitError):  # a damaged run is no reason to stop this one
            yield Run.saved(run_id, run.store)


def _is_named_earlier(name: str, other: str) -> bool | None:
    """Whether file `name` comes before `other`, as "wave 2" does "wave 10", or "june" does "july".

    Returns None if the names do not show an order.
    """
    (shape, numbers, month), (other_shape, other_numbers, other_month) = map(_parts, (name, other))
    if shape != other_shape:
        return None
    if numbers != other_numbers:
        return numbers < other_numbers
    if month is None or other_month is None or month == other_month:
        return None
    has_year = any(number > 999 for number in numbers)
    return month < other_month if has_year else (other_month - month) % 12 <= 6


def _parts(name: str) -> tuple[str, list[int], int | None]:
    """Split a file name into its pattern, its numbers (year first) and its month, for ordering.

    The pattern is the name with its numbers and month replaced by placeholders.
    """
    name = name.casefold()
    numbers = [int(digits) for digits in re.findall(r"[0-9]+", name)]
    month = _MONTH.search(name)
    shape = re.sub(r"[0-9]+", "0", _MONTH.sub("month", name))
    years, others = [n for n in numbers if n > 999], [n for n in numbers if n <= 999]
    if len(others) > 1 and not (years and numbers[0] == years[0]):
        return name, [], None  # a day and a month could be in either order
    if month and others:
        return shape, [*years, _MONTHS.index(month[0][:3]), *others] if years else [], None
    return shape, [*years, *others], _MONTHS.index(month[0][:3]) if month else None
