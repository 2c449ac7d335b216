"""Writes and reads the extra columns and ids that let an exported file be imported again."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.checks.carrying import Check
from toolkit.checks.sampling import NO_STRATUM, random_sample
from toolkit.checks.storage import ColumnChecks, shuffled
from toolkit.question import CANNOT_TELL
from toolkit.run import Places, Run
from toolkit.store.records import Draw

STAMP_COLUMN = "rowsight_export"  # a CSV has no sheet `run`, so each line carries the stamp
STAMP_NAMES = ("Run", "Exported", "Fingerprint")
TONES_UNCHECKED = "tones not checked"

_NOT_IN_A_DRAW = "in no draw"
_PICK = re.compile(r"(?:pick (?P<pick>\d+) from (?P<size>\d+) rows)? ?(?:in draw (?P<draw>\d+))?")
_SEED = "0"  # an imported sample is continued by a review with the default seed


def stamp(run: Run) -> dict[str, str]:
    """Return the run's id, the current time and the run's digest, to write into an export.

    An import uses them to find the original answers, and so to tell which cells were edited.
    """
    facts = (run.run_id, datetime.now().astimezone().isoformat(), fingerprint(run))
    return dict(zip(STAMP_NAMES, facts, strict=True))


def fingerprint(run: Run) -> str:
    """Return a hash of a run's input rows and a hash of its answers, joined by a hyphen.

    It is written into exports, so that an import on any machine can tell which run they are from.
    """
    rows = pd.DataFrame({"number": run.numbers, "key": run.keys}, run.frame.index)
    answers = run.frame[list(run.fields)].astype(str).assign(row_number=run.numbers)
    hashes = (pd.util.hash_pandas_object(x, index=False).to_numpy() for x in (rows, answers))
    return "-".join(f"{each.sum():016x}" for each in hashes)


def exported_value(check: Check | None) -> Any:
    """Return the value to write for a row in the export's column `<field>.checked`.

    It is None if the row has no check, or if its check is out of date after a change of codes.
    """
    return check.value if check and check.is_current else None


def check_columns(checks: ColumnChecks, final: Any) -> dict[str, Any]:
    """Build the export columns `<field>.checked`, `.review`, `.final` and `.sample`.

    `final` holds the field's values after corrections. `.sample` is left out if no row was sampled.
    """
    by_row, done = checks.by_row(), checks.run.done
    values, marks = np.full((2, len(done)), None, dtype=object)
    for row, check in by_row.items():
        values[row] = exported_value(check)
        agrees = done[row] and checks.question.agree(check.value, checks.answers[row])
        marks[row] = _mark(check, agrees)
    columns = {"checked": values, "review": marks, "final": final}
    sample = random_sample(checks, by_row)
    if sample.rows:
        columns["sample"] = _sample_labels(sample.strata, sample.rows, done)
    return {f"{checks.column}.{suffix}": cells for suffix, cells in columns.items()}


def draws_in(
    labels: Sequence[Any], rows: Places, checks: ColumnChecks, is_same_table: bool
) -> list[Draw]:
    """Rebuild a review's random samples from an export's column `<field>.sample`.

    Args:
        labels: The column's cells, such as "pick 3 from 200 rows".
        rows: For each cell, the position of its row in the run being imported into, or -1.
        checks: That run's checks of the field.
        is_same_table: Whether the export was made from exactly this run's rows.
    """
    pools, picks, sizes = defaultdict(list), defaultdict(dict), {}  # type: ignore[var-annotated]
    for label, row in zip(labels, rows.tolist(), strict=True):
        if row >= 0 and (found := _PICK.fullmatch(str(label or ""))):
            draw = int(found["draw"] or 1)
            pools[draw].append(row)
            if found["pick"]:
                picks[draw][int(found["pick"])], sizes[draw] = row, int(found["size"])
    done, ids = checks.run.done, checks.ids.to_numpy()
    draws = []
    for draw in sorted(picks):
        # The file may lack rows of the pool, but its size shows if that was the whole table.
        is_whole_run = is_same_table and sizes[draw] == done.sum()
        pool = ids[done] if is_whole_run else ids[pools[draw]]
        picked = ids[_up_to_first_missing(picks[draw])]
        order = np.append(picked, shuffled(np.setdiff1d(pool, picked), _SEED))
        population = checks.run.about.source.get("population") if is_whole_run else None
        draws.append(Draw.of(_SEED, order, len(picked), population))
    return draws


def _mark(check: Check, agrees: bool) -> str:
    if not check.is_current:
        return "check again"
    if check.value == CANNOT_TELL:
        return "can't tell"
    if not check.tones_judged:
        return TONES_UNCHECKED
    return "confirmed" if agrees else "corrected"


def _sample_labels(strata: Places, sampled: list[int], done: NDArray[np.bool_]) -> Any:
    """Build the export column that marks the rows picked for review, as "pick 3 from 200 rows".

    `strata` numbers the sets of rows that were sampled separately, and `sampled` lists the picked
    rows in order. A row that was not picked is blank if it is in the first set, and says "in draw
    2" if in the second. An answered row in no set says "in no draw".
    """
    labels = np.full(len(strata), None, dtype=object)
    labels[done] = _NOT_IN_A_DRAW
    for number, stratum in enumerate(np.unique(strata[strata != NO_STRATUM]), 1):
        members, suffix = strata == stratum, f"in draw {number}" if number > 1 else ""
        labels[members], size = suffix or None, members.sum()
        for pick, row in enumerate((row for row in sampled if members[row]), 1):
            labels[row] = f"pick {pick} from {size} rows {suffix}".strip()
    return labels


def _up_to_first_missing(picks: dict[int, int]) -> list[int]:
    """List the sampled rows in the order they were picked, up to the first missing pick.

    If a picked row was deleted from the file, the later picks no longer form a random sample.
    """
    end = next(number for number in range(1, len(picks) + 2) if number not in picks)
    return [picks[number] for number in range(1, end)]
