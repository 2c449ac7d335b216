"""Finding the rows and answer columns of one run in another run of the same table."""

from typing import Any

import numpy as np
import pandas as pd

from toolkit.digests import row_ids
from toolkit.errors import ToolkitError
from toolkit.redact import redact_value
from toolkit.run import Places, Run
from toolkit.tables import matching, plain_values


def shared_rows(run: Run, other: Run, least: float = 0.5) -> Places:
    """Return, for each row of `run`, the position of the same row in `other`, or -1.

    Raises an error if the runs seem to be of different tables. That is when the rows that they
    share are less than the fraction `least` of the shorter run.
    """
    if _what_was_sent(run) == _what_was_sent(other):
        rows = row_ids(other.keys).get_indexer(row_ids(run.keys))
    elif run.sheet_id and run.sheet_id == other.sheet_id:
        rows = row_ids(other.numbers).get_indexer(row_ids(run.numbers))
    else:
        rows = _by_shared_columns(run, other)
    filled = [np.count_nonzero(each.keys) for each in (run, other)]
    shared = np.count_nonzero(run.keys[rows >= 0])  # any two tables have blank rows in common
    if shared < least * min(filled) or (least == 1 and (rows < 0).any()):
        raise ToolkitError("These results hold different rows. Run both on the same table.")
    return rows


def shared_column(run: Run, column: str, other: Run) -> str | None:
    """Find the answer column of `other` that corresponds to `column` of `run`, or None.

    The names may differ: a codebook's column is called `code`, `codes` or `mentions`.
    """
    if column in other.fields:
        return column
    question = run.question(column)
    alike = (name for name in other.fields if question.could_import_checks_of(other.question(name)))
    return next(alike, None)


def _what_was_sent(run: Run) -> tuple[set[str], set[str]]:
    return set(map(str, run.analysis.columns)), set(map(str, run.analysis.redact))


def _by_shared_columns(run: Run, other: Run) -> Places:
    """Find each row of `run` in `other` by the cells of the columns that both runs have.

    Returns positions, or -1 for no match. Duplicate rows are matched only if both runs have the
    same rows in the same order.
    """
    masked = {*run.analysis.redact, *other.analysis.redact}
    ours, theirs = _known_cells(run, masked), _known_cells(other, masked)
    names = ours.columns.intersection(theirs.columns)
    if names.empty:
        raise ToolkitError(
            "The rows of these results cannot be matched. Keep an id column in both runs."
        )
    our_digests = pd.util.hash_pandas_object(ours[names], index=False)
    their_digests = pd.util.hash_pandas_object(theirs[names], index=False)
    if our_digests.equals(their_digests):
        return np.arange(len(our_digests))
    unique = their_digests.drop_duplicates(keep=False)
    rows = np.append(unique.index, -1)[pd.Index(unique).get_indexer(pd.Index(our_digests))]
    return np.where(our_digests.duplicated(keep=False), -1, rows)


def _known_cells(run: Run, masked: set[Any]) -> pd.DataFrame:
    """Return, as text, all the input cells that a run still has, for matching rows across runs.

    These are the cells sent to the model and those kept in the result. Contact details are hidden
    in the columns named in `masked`.
    """
    columns: dict[Any, Any] = {str(name): run.frame[label] for name, label in run.kept.items()}
    columns |= dict(pd.DataFrame(run.sent(range(len(run.frame))), dtype=object).items())
    for name, column in columns.items():
        cells = plain_values(column)
        if matching(name, masked):
            cells = [redact_value(cell) for cell in cells]
        columns[name] = [ascii(cell) for cell in cells]
    return pd.DataFrame(columns)
