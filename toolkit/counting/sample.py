"""Totals the model's errors on the rows of one field that a person has checked."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting.answers import Answers, Checks
from toolkit.counting.correction import Evidence
from toolkit.counting.fields import Coded, Ints, Variable, segment_sums
from toolkit.counting.statistics import Flags, Floats, ratio, wilson

# Skipped rows count toward the number of checks needed, but this part of it must have a value.
_LEAST_ANSWERED = 2 / 3
# A value is unreliable if its F1 is under the first of these, and surely under the second.
_POOR_F1, _FAIR_F1 = 0.5, 0.7


class CheckedSample:
    """The checked rows of one field, with the model's answer and the person's for each.

    A check says nothing about a code that was added or redefined after it was made. Such a pair of
    row and code is called "unjudged", and is left out of every total.

    Attributes:
        drawn: The positions of the rows that were drawn at random and given a value.
        unsure: The positions of the randomly drawn rows that were skipped or marked "can't tell".
        stands_for: For each row of the table, its sampling weight: the number of rows for each
            checked row in the random sample that covers it.
    """

    def __init__(
        self,
        checks: Checks,
        done: Flags,
        field: Variable,
        labels: Sequence[Any],
        model: Any,
        final: Any,
    ) -> None:
        self._checks, self._done, self._labels = checks, done, labels
        self._all_answers = model
        self.drawn, self.unsure = checks.sample(done)
        self.stands_for = checks.stands_for(done)
        # Only checked rows can show an error, so the tables below hold only those.
        known = np.fromiter(checks.values, np.intp)
        self.rows = np.union1d(known[done[known]], self.unsure)
        self.is_drawn = np.isin(self.rows, self.drawn)
        self._is_unsure = np.isin(self.rows, self.unsure)
        self.unjudged = _unjudged(checks, field, labels, self.rows)
        self.given, self.true = (self._judged(table[self.rows]) for table in (model, final))
        self.hits = self.given.multiply(self.true).tocsr()

    @cached_property
    def judged_checks(self) -> Floats:
        """For each value, how many random checks were made while it had its present definition."""
        return np.asarray(len(self.drawn) - self.is_drawn.astype(float) @ self.unjudged)

    @property
    def is_enough(self) -> bool:
        """Whether enough random rows were checked to correct shares, ignoring later
        codebook edits.
        """
        return bool(self._is_enough(len(self.drawn)))

    @cached_property
    def correctable(self) -> Flags:
        """A mask of the values with enough random checks to correct them for the model's errors."""
        return self._is_enough(self.judged_checks)

    @property
    def rows_left(self) -> int:
        """The number of answered rows that nobody has checked for every value."""
        return int(self._done.sum() - (np.diff(self.unjudged.indptr) == 0).sum())

    @property
    def missing(self) -> int:
        """How many more random rows must be checked before the shares can be corrected."""
        least, drawn = self._checks.least, len(self.drawn)
        needed = max(least - len(self.unsure), int(np.ceil(least * _LEAST_ANSWERED))) - drawn
        return max(min(needed, int(self._done.sum()) - len(self.rows)), 0)

    def unreliable(self) -> dict[Any, float]:
        """The values that the random checks show to be often wrong, each with its F1."""
        weights = self.is_drawn * self.stands_for[self.rows]
        hits, given, true = (weights @ table for table in (self.hits, self.given, self.true))
        either = self.is_drawn.astype(float) @ (self.given + self.true - self.hits)
        # F1 is 2J / (1 + J), where the Jaccard index J is a plain share, and so has an interval.
        jaccard = ratio(hits, given + true - hits, 1)
        f1, best_f1 = (2 * each / (1 + each) for each in (jaccard, wilson(jaccard, either)[1]))
        poor = np.flatnonzero((f1 < _POOR_F1) & (best_f1 < _FAIR_F1))
        return {self._labels[at]: float(f1[at]) for at in poor.tolist()}

    def evidence(self, members: Any, weights: Floats) -> Evidence:
        """Sum the checked rows and their errors by segment and value.

        `members` is a sparse table of rows by segments. Rows of weight 0 are left out.
        """
        checked_members = members[self.rows]
        mistakes = self.given - self.hits, self.true - self.hits

        def all_rows(weights: Floats) -> Floats:
            given = segment_sums(members, weights, self._all_answers)
            return np.array([given, segment_sums(members, weights) - given])

        def checked_rows(weights: Any) -> Floats:
            given = segment_sums(checked_members, weights, self.given)
            unjudged = segment_sums(checked_members, weights, self.unjudged)
            return np.array([given, segment_sums(checked_members, weights) - given - unjudged])

        def errors(weights: Any) -> Floats:
            return np.array([segment_sums(checked_members, weights, each) for each in mistakes])

        own = weights[self.rows]
        expanded = own * self.stands_for[self.rows]
        is_picked = ~self.is_drawn & ~self._is_unsure
        evidence = Evidence(
            rows=all_rows(weights),
            covered=all_rows(weights * (self.stands_for > 0)),
            drawn=checked_rows(own * self.is_drawn),
            drawn_errors=errors(own * self.is_drawn),
            picked=checked_rows(own * is_picked),
            picked_errors=errors(own * is_picked),
            checks=checked_rows((own > 0) & self.is_drawn),
            trials=checked_rows(expanded * self.is_drawn),
            trial_errors=errors(expanded * self.is_drawn),
            unsure=checked_rows(expanded * self._is_unsure),
            squares=checked_rows(expanded**2 * ~is_picked),
        )
        return Evidence(*(sums.round(9).clip(0) for sums in evidence))

    def _is_enough(self, checks: Any) -> Flags:
        least = max(self._checks.least, 1)
        return np.asarray(
            (checks + len(self.unsure) >= least) & (checks >= least * _LEAST_ANSWERED)
        )

    def _judged(self, table: Any) -> Any:
        return (table - table.multiply(self.unjudged)).tocsr()


def checks_to_correct_by(answers: Answers, column: str) -> tuple[Checks, dict[int, Any], Flags]:
    """Choose the checks with which to correct a column's shares for wrong answers.

    A person's checks are used if there are enough of them. Otherwise, if a cheaper method such as a
    classifier answered some rows, the language model's spot check of that method is used.

    Returns:
        The checks to use. If they are the audit, also the classifier's guesses for the audited
        rows, which are what it scores. Last, the rows that the checks speak for.
    """
    checks = answers.checks.get(column, Checks({}))
    every_row = np.ones(len(answers.frame), bool)
    guesses = dict(answers.audit.guesses.get(column, {})) if answers.audit else {}
    # A person's sample is better: it measures the errors of both the classifier and the model.
    person_has_enough = sum(map(len, checks.sample(answers.done))) >= checks.least
    if not answers.audit or not guesses or person_has_enough:
        return checks, {}, every_row
    pool = ~every_row
    pool[[*answers.audit.rows, *guesses]] = True
    known = dict.fromkeys([*guesses, *checks.values])
    return Checks(known, list(guesses), draws=np.where(pool, 0, -1), least=1), guesses, pool


def _unjudged(checks: Checks, field: Variable, labels: Sequence[Any], rows: Ints) -> Any:
    """Return a 0/1 table of checked `rows` by values, with 1 where the check predates the value."""
    positions: dict[Any, set[int]] = {label: set() for label in labels}
    if field.part == "code":
        for code, unjudged in checks.unjudged.items():
            positions.get(field.label_of(code), set()).update(unjudged)
    if field.tone or field.part not in (None, "code"):
        for some in positions.values():
            some.update(checks.unjudged_parts.get("tone" if field.tone else str(field.part), ()))
    found = [np.flatnonzero(np.isin(rows, list(some))) for some in positions.values()]
    places, values = np.concatenate(found), np.arange(len(found)).repeat([*map(len, found)])
    order = np.argsort(places, kind="stable")
    return Coded(places[order], values[order], list(labels)).matrix(len(rows))
