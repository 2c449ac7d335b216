"""Decides which of a person's checks form a random sample, and so can measure a model's errors.

A review takes its rows from a "draw", which is a set of rows in a stored random order. Rows that
are added to the table later form a new set. In survey sampling, each set is called a stratum.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.checks.carrying import Check
from toolkit.checks.storage import ColumnChecks
from toolkit.counting import ENOUGH_CHECKS, Checks
from toolkit.question import CANNOT_TELL
from toolkit.run import Places
from toolkit.store.records import Draw
from toolkit.tables import listed

NO_STRATUM = -1
_MOST_SKIPPED = 1 / 5  # with more gaps than this, the person is choosing rows and not chance
_MOST_MISSING_FROM_ALL = 1 / 20  # a table with so few unchecked rows counts as wholly checked
_LEAST_COVERED = 1 / 3  # checks of a smaller part of a table do not speak for the rest


class PlacedDraw(NamedTuple):
    """A stored random order of rows (a `Draw`), matched to the rows of one run.

    `rows` are the rows' positions in the run, in the random order. `ranks` are their positions in
    the stored order. `stratum` numbers the set of rows that the order covers.
    """

    draw: Draw
    stratum: int
    rows: Places
    ranks: Places


class Sample(NamedTuple):
    """The rows that were picked at random for checking one answer column.

    Attributes:
        strata: For each row of the run, the number of the separately sampled set of rows (the
            stratum) that it belongs to, or `NO_STRATUM`.
        rows: The positions of the sampled rows in the order drawn, with any that were skipped.
        first_gap: If the reviewer skipped so many rows that later checks do not count as random,
            the position of the skipped row at which the sample ends. Otherwise None.
    """

    strata: Places
    rows: list[int]
    first_gap: int | None = None


def place_draws(checks: ColumnChecks, draws: Iterable[Draw]) -> tuple[Places, list[PlacedDraw]]:
    """Match stored random orders of rows (`draws`) to the rows of a run.

    Returns each row's stratum, and the orders as positions in the run. A stratum is a set of rows
    that was sampled together. A row that is in several orders belongs to the stratum of the first.
    """
    done = checks.run.done
    strata = np.full(len(done), NO_STRATUM)
    pools: dict[int, int] = {}
    placed = []
    for draw in draws:
        # Draws with other seeds have the same rows in another order, and so the same sum.
        stratum = pools.setdefault(int(draw.rows.sum()), len(pools))
        rows = checks.ids.get_indexer(pd.Index(draw.rows))
        present = rows >= 0
        strata[rows[present & done[rows] & (strata[rows] == NO_STRATUM)]] = stratum
        ranks = np.flatnonzero(present & (strata[rows] == stratum))
        if len(ranks):
            placed.append(PlacedDraw(draw, stratum, rows[ranks], ranks))
    return strata, placed


def random_sample(checks: ColumnChecks, checked_rows: Iterable[int]) -> Sample:
    """Work out which rows count as a random sample for measuring a column's accuracy.

    They are the first rows of each review's random order, for as long as few were skipped. If
    nearly all rows are checked, the sample is the whole table.
    """
    done = checks.run.done
    checked = np.isin(np.arange(len(done)), list(checked_rows))
    if (done & ~checked).sum() <= _MOST_MISSING_FROM_ALL * done.sum():
        return Sample(np.where(done, 0, NO_STRATUM), np.flatnonzero(done).tolist())
    strata, placed = place_draws(checks, checks.draws)
    sample: list[int] = []
    first_gap = None
    for draw, _, rows, ranks in placed:
        reached = rows[ranks < draw.reach]
        end = _length_with_few_gaps(checked[reached])
        sample += reached[:end].tolist()
        if checked[reached[end:]].any():
            first_gap = int(reached[end])
    return Sample(strata, list(dict.fromkeys(sample)), first_gap)


def evidence(checks: ColumnChecks) -> tuple[Checks | None, list[str]]:
    """Return a column's checks in the form that is used to correct shares for the model's errors.

    The result is a pair: the checks, or None if the column has none, and messages for the user
    about any checks that could not be used in full.
    """
    by_row = checks.by_row()
    if not by_row:
        return None, []
    sample = random_sample(checks, by_row)
    used = checks.were_used_for_tuning(sample.rows)
    counted = for_counting(by_row, sorted({*sample.rows} - {*used}))
    counted = _without_thin_strata(replace(counted, draws=sample.strata), checks.run.done)
    notes = list(_notes(checks, by_row, sample))
    if used:
        notes.append(_tuning_note(checks.column, len(used), len(counted.drawn)))
    return counted, notes


def for_counting(by_row: dict[int, Check], sampled: list[int]) -> Checks:
    """Convert checks by row position into the `Checks` object that the counting code takes.

    `sampled` lists the randomly picked rows. Any of them without a usable check is recorded as
    unsure, which widens the confidence intervals.
    """
    usable = {row: c for row, c in by_row.items() if c.value not in (None, CANNOT_TELL)}
    unjudged = defaultdict(list)
    for row, check in usable.items():
        for code in check.unjudged:
            unjudged[code].append(row)
    without_tones = [row for row, check in usable.items() if not check.tones_judged]
    return Checks(
        {row: check.value for row, check in usable.items()},
        [row for row in sampled if row in usable],
        [row for row in sampled if row not in usable],
        unjudged=dict(unjudged),
        unjudged_parts={"tone": without_tones} if without_tones else {},
    )


def _length_with_few_gaps(checked: NDArray[np.bool_]) -> int:
    """Count how many rows from the start of a review still form a random sample.

    `checked` says which rows were checked, in the order shown. The sample is the longest run from
    the start that ends in a checked row, and in which at most about a fifth were skipped.
    """
    allowed = 1 + _MOST_SKIPPED * np.arange(len(checked))
    ends = np.flatnonzero(checked & (np.cumsum(~checked) <= allowed))
    return int(ends[-1]) + 1 if len(ends) else 0


def _without_thin_strata(checks: Checks, done: NDArray[np.bool_]) -> Checks:
    """Return `checks` with any separately sampled set of rows dropped if it has too few checks.

    Otherwise one check could stand for a whole month of new rows. Each set needs a number of checks
    in proportion to its size. If the remaining sets have too few checks or rows, nothing is
    dropped. Instead the required number of checks (`least`) is raised, so that no share is
    corrected for the model's errors until more rows are checked.
    """
    strata = checks.draw_of_each(len(done))
    sampled = [*checks.drawn, *checks.unsure]
    sizes = np.bincount(strata[done] + 1, minlength=1)  # the rows in no stratum come first
    counts = np.bincount(strata[sampled] + 1, minlength=len(sizes))
    needed = np.round(ENOUGH_CHECKS * sizes / max(sizes.sum(), 1)).clip(max=sizes)
    enough = counts >= needed.clip(1)
    if counts[enough].sum() < ENOUGH_CHECKS or sizes[enough].sum() < _LEAST_COVERED * sizes.sum():
        missing = max(int((needed - counts).clip(0).sum()), 1)
        return replace(checks, least=max(ENOUGH_CHECKS, len(sampled) + missing))
    covered = enough[strata + 1]
    drawn = [row for row in checks.drawn if covered[row]]
    unsure = [row for row in checks.unsure if covered[row]]
    draws = np.where(covered, strata, NO_STRATUM)
    return replace(checks, drawn=drawn, unsure=unsure, draws=draws)


def _tuning_note(column: str, used: int, others: int) -> str:
    rest = (
        f"The other {others:,} random checks do."
        if others
        else f"To do that, check {ENOUGH_CHECKS} more rows in a larger review."
    )
    return (
        f"{used:,} checks of {column} shaped or chose this prompt. They correct their own rows, "
        f"but do not measure its accuracy or correct its shares. {rest}"
    )


def _notes(checks: ColumnChecks, by_row: dict[int, Check], sample: Sample) -> Iterator[str]:
    column, layout = checks.column, checks.question.layout
    if sample.first_gap is not None:
        yield (
            f"Some checks of {column} do not count yet, as too many rows were skipped: row "
            f"{checks.run.numbers[sample.first_gap]} was drawn before them and has no check. "
            "Check the skipped rows in the review, so that the sample is random."
        )
    if unfit := sum(check.value is None for check in by_row.values()):
        yield (
            f"{unfit:,} checks of {column} no longer fit its values, and are not used. "
            "Check those rows again."
        )
    if old := [check for check in by_row.values() if check.unjudged]:
        codes: list[Any] = list(dict.fromkeys(c for check in old for c in check.changed_codes))
        yield (
            f"{len(old):,} checks of {column} say nothing about {listed(codes)}, "
            "which you added or redefined later. Until you review again, those rows keep the "
            "model's answer on that, and its share is not corrected. The review asks only about "
            "what changed."
        )
    if layout and (count := sum(not check.tones_judged for check in by_row.values())):
        yield (
            f"{count:,} checks of {column} were made without tones. They count for the codes "
            f'only. To check their tones, use result.review("{layout.field_name("tone")}").'
        )
