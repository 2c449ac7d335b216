"""A person's checks of a seeded random sample, kept by each row's cells."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.asking import random_order
from toolkit.errors import ToolkitError, check_number, warn
from toolkit.results.intervals import Codes
from toolkit.results.labels import Labels, Sample
from toolkit.store.reviews import REVIEWS


@dataclass(frozen=True)
class Item:
    """A drawn row: what was sent, the model's answer, and the checked value or None."""

    row_number: int
    cells: dict[str, Any]
    answer: Hashable
    checked: Hashable


class Review:
    """Made by `Result.review`. A larger `size` with the same `seed` goes on from a smaller."""

    def __init__(self, labels: Labels, size: int, seed: int) -> None:
        check_number("size", size or 0, least=1, whole=True)
        check_number("seed", -1 if seed is None else seed, least=0, whole=True)
        self.field, self.values, self._labels = labels.field, labels.values, labels
        self._rows = _shuffled(labels, seed)[:size]
        if not len(self):
            raise ToolkitError("No row has an answer yet, so there is nothing to review.")
        with REVIEWS.open() as db:
            draw = (self.field, labels.table, str(seed), len(self))
            db.execute("INSERT OR IGNORE INTO draws VALUES (?, ?, ?, ?)", draw)

    def __len__(self) -> int:
        return len(self._rows)

    def item(self, number: int) -> Item:
        row, labels = self._row(number), self._labels
        answer, checked = labels.named(np.array([labels.codes[row], self._checks()[number]]))
        return Item(int(labels.numbers[row]), labels.cells(row), answer, checked)

    def record(self, number: int, value: object) -> None:
        """Store the right value of an item, be it the model's or another. None withdraws it."""
        key = (self.field, int(self._labels.keys[self._row(number)]))
        with REVIEWS.open() as db:
            if value is None:
                db.execute("DELETE FROM checks WHERE field = ? AND cells = ?", key)
            else:
                text = json.dumps(self.values[self._labels.code(value)])
                db.execute("INSERT OR REPLACE INTO checks VALUES (?, ?, ?)", (*key, text))

    def next_unchecked(self) -> int | None:
        """The first item without a check, or None when all have one."""
        return next(iter(np.flatnonzero(self._checks() < 0).tolist()), None)

    @property
    def checked(self) -> int:
        """How many items have a check."""
        return int((self._checks() >= 0).sum())

    def __repr__(self) -> str:
        return f"<Review of {self.field}: {self.checked:,} of {len(self):,} checked>"

    def _checks(self) -> Codes:
        return stored_checks(self._labels, self._rows)

    def _row(self, number: int) -> int:
        if not isinstance(number, int | np.integer) or not 0 <= number < len(self):
            raise ToolkitError(f"This review has items 0 to {len(self) - 1}, not {number!r}.")
        return int(self._rows[number])


def reviewed_fields() -> set[str]:
    """The names of the fields that have any check, in any table."""
    if not REVIEWS.path.exists():
        return set()
    with REVIEWS.open() as db:
        return {field for (field,) in db.execute("SELECT DISTINCT field FROM checks")}


def stored_checks(labels: Labels, rows: Codes | slice = slice(None)) -> Codes:
    """The code of each row's checked value, or -1. A value no longer listed is no check."""
    codes = {json.dumps(value): code for code, value in enumerate(labels.values)}
    with REVIEWS.open() as db:
        found = db.execute("SELECT cells, value FROM checks WHERE field = ?", (labels.field,))
        checks = {key: codes.get(value, -1) for key, value in found}
    return np.array([checks.get(key, -1) for key in labels.keys[rows].tolist()], dtype=np.intp)


def random_sample(labels: Labels) -> Sample:
    """The checks that make a random sample of this table: each draw's, up to its first gap.

    Beyond a gap, rows were picked by a person, or checked for another table, not by chance.
    """
    with REVIEWS.open() as db:
        query = "SELECT seed, MAX(size) FROM draws WHERE field = ? AND of_table = ? GROUP BY seed"
        draws = db.execute(query, (labels.field, labels.table)).fetchall()
    checks, gaps = stored_checks(labels), []
    counted: dict[int, int] = {}
    for seed, size in draws:
        rows = _shuffled(labels, int(seed))[:size]
        gap = int(np.logical_and.accumulate(checks[rows] >= 0).sum())
        counted |= {row: checks[row] for row in rows[:gap].tolist()}
        beyond = rows[gap:][checks[rows[gap:]] >= 0]
        if len(np.setdiff1d(labels.keys[beyond], labels.keys[rows[:gap]])):
            gaps.append(int(labels.numbers[rows[gap]]))
    if gaps:
        warn(
            f"Some checks of {labels.field} do not count yet, as row {gaps[0]} was drawn before "
            "them and has none. Check it in the review: a sample with gaps is not random."
        )
    return Sample.of(counted)


def _shuffled(labels: Labels, seed: int) -> Codes:
    rows = labels.answered
    return rows[random_order(labels.keys[rows], str(seed))]
