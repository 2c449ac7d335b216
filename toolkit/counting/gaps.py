"""Tests whether a difference (a "gap") between groups of rows is sound enough to report.

A gap is first tested as it stands. One that is significant is then tested against each other
explanation: the other columns, wordier rows, uneven corrections and uneven model errors. Its
p-value is the largest of all those tests, so it passes only if it passes each of them.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded, Ints
from toolkit.counting.measures import Measure
from toolkit.counting.significance import (
    FALSE_DISCOVERIES,
    Groups,
    Sparse,
    Voices,
    fisher_z,
    p_value,
    q_values,
    two_sample_z,
    z_score,
)
from toolkit.counting.statistics import Flags, Floats, ratio
from toolkit.counting.voices import voices_of

Reason = Literal["other column", "wordiness", "uneven corrections", "uneven errors", "new topic"]

# With less of a test's information left than this, one column lies inside the other.
_LEAST_OVERLAP = 0.1
# An explanation is mentioned only if it takes a gap's z-score below this part of what it was.
_CLEARLY_WEAKER = 0.75
# The z-scores from which a group counts as wordier, and the model's errors in it as different.
_WORDIER, _PLAINLY_WORDIER, _ERRS_DIFFERENTLY = 1.64, 3.5, 2.5
# A difference in the share of reviewed rows from which two sides count as unevenly corrected.
_UNEVEN_REVIEW = 0.1


class Objection(NamedTuple):
    """Another explanation for differences between groups, and their z-scores once it is allowed
    for.

    `z` is positive if the gap still points the way that it is shown. It is infinite for gaps to
    which the objection does not apply. `columns` are those that were held constant.
    """

    reason: Reason
    z: Floats
    columns: tuple[Hashable, ...] = ()


class Verdict(NamedTuple):
    """The result of testing differences: their q-values, and why any significant one is
    `withheld`.
    """

    q: Floats
    withheld: dict[tuple[int, int], Objection]

    @property
    def passed(self) -> Flags:
        return self.q <= FALSE_DISCOVERIES


@dataclass(eq=False)
class Subject:
    """The answer field, score or number being tested, with the settings that all its tests share.

    Attributes:
        counter: The field and the rows that are counted.
        min_base: The smallest base that is tested.
        respondent: The kept column that says who wrote each row, if there is one.
        columns: The columns to hold constant, as `by` names them.
        only: The values that may have a finding. By default, all may.
        new_topics: The positions of the rows that raise a topic for which there is no code.
    """

    counter: FieldCounter | Measure
    min_base: float = 30
    respondent: Hashable = None
    columns: Sequence[Hashable] = ()
    only: Collection[Any] | None = None
    new_topics: Sequence[int] = ()

    @property
    def is_number(self) -> bool:
        return isinstance(self.counter, Measure)

    @property
    def field_counter(self) -> FieldCounter:
        """`counter`, asserted to count an answer field's values and not to average a number."""
        assert isinstance(self.counter, FieldCounter)
        return self.counter

    @cached_property
    def tables(self) -> list[Sparse]:
        """The tables to test: the corrected answers and, if only some rows were reviewed, the
        model's.
        """
        counter = self.counter
        if isinstance(counter, Measure) or counter.model is counter.final:
            return [counter.final]
        is_reviewed = self.reviewed[self.voices.weights > 0].all()
        return [counter.final] if is_reviewed else [counter.final, counter.model]

    def two_sample_z(self, hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
        """A quick test of two sums of the subject's outcomes."""
        return two_sample_z(hits, size, other_hits, other_size, of_numbers=self.is_number)

    @cached_property
    def voices(self) -> Voices:
        counter = self.counter
        return voices_of(counter.answers, counter.weights * counter.inside, self.respondent)

    @cached_property
    def rows_counted(self) -> int:
        return int(np.count_nonzero(self.counter.weights[self.counter.inside]))

    @cached_property
    def is_reliable(self) -> Flags:
        """A mask of the field's values: False where checks show that the model is often wrong."""
        unreliable = {} if self.is_number else self.field_counter.unreliable
        return np.array([label not in unreliable for label in self.counter.labels], bool)

    @cached_property
    def reportable(self) -> Flags:
        """A mask of the values that findings may be about.

        It leaves out unreliable and unused values, and False, which would only repeat the finding
        about True.
        """
        counter = self.counter
        wanted = [x is not False and (self.only is None or x in self.only) for x in counter.labels]
        return np.asarray(np.array(wanted, bool) & self.is_reliable & (counter.whole.count[0] > 0))

    @cached_property
    def reviewed(self) -> Flags:
        """The rows whose value a person has confirmed or corrected."""
        counter = self.counter
        checks = (
            None if self.is_number else counter.answers.checks.get(self.field_counter.field.column)
        )
        return np.isin(np.arange(counter.size), list(checks.values) if checks else [])

    @cached_property
    def points(self) -> Sparse:
        """A table of the codes in each row, in any tone, which measures how much each row says.

        More complaints are no sign of wordiness if they come with less praise.
        """
        return self.field_counter.untoned.final

    @cached_property
    def values_per_row(self) -> Ints:
        return np.asarray(np.diff(self.points.indptr), np.intp)

    @cached_property
    def strata(self) -> dict[Hashable, Ints]:
        """For each column to hold constant, a number for each row's segment or set of segments."""
        answers = self.counter.answers
        specs = [spec for spec in self.columns if not self.counter.is_cut_by(spec)]
        cuts = {answers.name_of(spec): answers.cut(spec, bands=True) for spec in specs}
        return {name: _strata_of(cut, self.counter.size) for name, cut in cuts.items()}


class Gaps:
    """Differences between groups of rows that one test covers, as arrays of groups by values.

    Subclasses say which rows are compared.

    Attributes:
        subject: The field whose gaps they are.
        direction: 1 where the figure that is shown is the higher one, and -1 where it is lower.
        testable: Where both sides are large enough to test.
        search_penalty: The factor on p-values, if these rows were chosen as the best of many.
    """

    subject: Subject
    direction: Floats
    testable: Flags
    search_penalty: Floats | float = 1.0
    voices: Voices

    def test(self, *, of_model: bool = False) -> Floats:
        """Return each difference's z-score, in the corrected answers or, if `of_model`, the
        model's.
        """
        raise NotImplementedError

    def test_within(self, strata: Ints) -> tuple[Floats, Floats]:
        """Return each difference's z-score when rows are compared only within the groups in
        `strata`.

        Also return the fraction of the test's information that this leaves.
        """
        raise NotImplementedError

    def is_unevenly_reviewed(self) -> Flags:
        """A mask of the differences where one of the two groups had more of its rows reviewed."""
        return np.zeros(self.direction.shape, bool)

    @cached_property
    def z(self) -> Floats:
        """The z-score of each gap in the final answers."""
        return self.test() * self.direction

    @cached_property
    def z_of_model(self) -> Floats | None:
        """The z-scores in the model's own answers, if only some rows were corrected."""
        if len(self.subject.tables) == 1 or self.subject.reviewed[self.voices.weights > 0].all():
            return None
        return self.test(of_model=True)

    @cached_property
    def raised(self) -> list[Objection]:
        return list(self.objections())

    @cached_property
    def weakest_z(self) -> Floats:
        """The lowest z-score of each difference, over the plain test and each other explanation."""
        return np.asarray(np.min([self.z, *(objection.z for objection in self.raised)], axis=0))

    def p_values(self, z: Floats) -> Floats:
        return np.where(self.testable, p_value(z) * self.search_penalty, np.nan)

    def objections(self) -> Iterator[Objection]:
        if self.z_of_model is not None:
            yield Objection("uneven corrections", self.z_of_model * self.direction)
        yield from self._other_columns()

    def columns_to_hold(self) -> dict[Hashable, Ints]:
        return self.subject.strata

    def _other_columns(self) -> Iterator[Objection]:
        """Retest the differences holding each other column constant, and then all of them
        together.
        """
        separable = {}
        for name, strata in self.columns_to_hold().items():
            z, applies = self._holding(strata)
            yield Objection("other column", z, (name,))
            if applies:
                separable[name] = strata
        if len(separable) > 1:
            together = pd.DataFrame(dict(enumerate(separable.values())))
            crossed = np.asarray(together.groupby(list(together)).ngroup(), np.intp)
            yield Objection("other column", self._holding(crossed)[0], tuple(separable))

    def _holding(self, strata: Ints) -> tuple[Floats, bool]:
        z, overlap = self.test_within(strata)
        applies = overlap >= _LEAST_OVERLAP
        return np.where(applies, z * self.direction, np.inf), bool((applies & self.testable).any())


class ShareGaps(Gaps):
    """Each value's share in groups of rows (down), against its share in the other rows.

    For a score or a number, means take the place of shares.

    Args:
        subject: The field.
        by: The name of the column that makes the groups.
        members: A table of ones, with a line for each row and a column for each group.
        among: The rows that take part, inside the groups or outside them.
        gap: The shares that are shown for the groups, less those shown for the other rows.
    """

    def __init__(
        self, subject: Subject, by: Hashable, members: Sparse, among: Flags, gap: Floats
    ) -> None:
        self.subject, self.by, self.members = subject, by, members
        self.voices = subject.voices.among(among)
        self.groups = Groups(members, self.voices)
        self.direction = np.sign(np.nan_to_num(gap))
        self._weights = subject.counter.weights * (subject.counter.inside & among)
        self.testable = self._is_large_enough()[:, None] & subject.reportable

    def test(self, *, of_model: bool = False) -> Floats:
        test = self.groups.t_test if self.subject.is_number else self.groups.fisher_test
        return test(self.subject.tables[of_model])

    def test_within(self, strata: Ints) -> tuple[Floats, Floats]:
        final = self.subject.counter.final
        return self.groups.stratified_test(final, strata), self.groups.overlap(strata)

    def columns_to_hold(self) -> dict[Hashable, Ints]:
        if not [name for name in self.subject.columns if name != self.by]:
            return {}
        return {name: each for name, each in self.subject.strata.items() if name != self.by}

    def objections(self) -> Iterator[Objection]:
        if not self.subject.is_number and self.subject.field_counter.field.several:
            yield self._wordiness()
        yield from super().objections()
        if self.z_of_model is not None and len(self.subject.field_counter.drawn):
            yield self._uneven_errors()

    def is_unevenly_reviewed(self) -> Flags:
        inside, outside = self.means(self.subject.reviewed)
        return np.broadcast_to(abs(inside - outside)[:, None] > _UNEVEN_REVIEW, self.z.shape)

    def means(self, numbers: Any) -> tuple[Floats, Floats]:
        """The weighted mean of a number for each row, inside each group and outside it."""
        weights = self._weights
        total, size = (weights * numbers) @ self.members, weights @ self.members
        return ratio(total, size), ratio(weights @ numbers - total, weights.sum() - size)

    def rows_of(self, group: int) -> Ints:
        """The positions of a group's rows."""
        return np.asarray(self._by_group.indices[slice(*self._by_group.indptr[group : group + 2])])

    def rows_with(self, group: int, value: int) -> Ints:
        """The positions of a group's counted rows that have a value."""
        rows = self.subject.counter.rows_with(value)
        return np.intersect1d(rows, self.rows_of(group), assume_unique=True)

    @cached_property
    def _by_group(self) -> Sparse:
        return self.members.tocsc()

    def _is_large_enough(self) -> Flags:
        weights = self._weights
        size, squares = weights @ self.members, weights**2 @ self.members
        other_size = weights.sum() - size
        other_base = ratio(other_size**2, weights @ weights - squares) * (other_size > 1e-9)
        smaller = np.minimum(ratio(size**2, squares), other_base)
        return np.asarray(smaller.round(6) >= max(self.subject.min_base, 1))

    def _wordiness(self) -> Objection:
        """Test whether a group has a value more often only because its rows mention more things.

        This is the Mantel-Haenszel test for differential item functioning.
        """
        final, counts = self.subject.counter.final, self.subject.values_per_row
        inside, outside = self.groups.sums(self.subject.points)
        gaps = inside.mean - outside.mean
        # The codes of any tone can have one more column than the complaints: that of a null.
        in_other_values = gaps.sum(axis=1, keepdims=True) - gaps[:, : final.shape[1]]
        variance = counts[self.voices.weights > 0].var()
        error = np.sqrt(variance * (ratio(1, inside.kish_base) + ratio(1, outside.kish_base)))
        z_of_others = ratio(in_other_values, error)
        applies = z_of_others * self.direction > _WORDIER
        # One plainly wordy group also makes every other group look terse beside the rest.
        is_broad = (z_of_others > _PLAINLY_WORDIER).all(1) | (z_of_others < -_PLAINLY_WORDIER).all(
            1
        )
        applies |= is_broad.any()
        z = self.groups.stratified_test(final, counts) * self.direction
        return Objection("wordiness", np.where(applies, z, np.inf))

    def _uneven_errors(self) -> Objection:
        """Where checks show that the model leans one way in a group, test the checked rows alone.

        The model leans if it gives a value more readily to a group's rows than to other rows
        that have the same true value.
        """
        counter = self.subject.field_counter
        drawn = counter.drawn[self.voices.weights[counter.drawn] > 0]
        members = self.members[drawn].T
        said, true = counter.model[drawn].toarray(), counter.final[drawn].toarray()
        excess, variance = np.zeros((2, *self.direction.shape))
        for alike in (true, 1 - true):
            size, total = members @ alike, alike.sum(axis=0)
            rate = ratio((said * alike).sum(axis=0), total)
            excess += members @ (said * alike) - size * rate
            variance += rate * (1 - rate) * ratio(size * (total - size), total - 1)
        leans = ratio(excess * self.direction - 0.5, np.sqrt(variance)) > _ERRS_DIFFERENTLY
        hits, size = members @ true, members.sum(axis=1)[:, None]
        z = fisher_z(hits, size, true.sum(axis=0) - hits, len(drawn) - size) * self.direction
        return Objection("uneven errors", np.where(leans, z, np.inf))


def judge(family: Sequence[Gaps], families: int, unremarkable: int = 0) -> list[Verdict]:
    """Decide which differences in one family of tests are significant and have no other
    explanation.

    Args:
        family: The tests of one field by one column, or over time, or against a score.
        families: How many such families the findings have in all.
        unremarkable: The number of further tests in this family that found nothing.
    """

    def q_of(z_scores: Sequence[Floats]) -> list[Floats]:
        p = [gaps.p_values(z) for gaps, z in zip(family, z_scores, strict=True)]
        return q_values([*p, np.ones(unremarkable)], families)[:-1]

    significant = [q <= FALSE_DISCOVERIES for q in q_of([gaps.z for gaps in family])]
    # The other explanations take time to test, and matter only where a gap is significant.
    weakest = [
        gaps.weakest_z if passed.any() else gaps.z
        for gaps, passed in zip(family, significant, strict=True)
    ]
    of_model = q_of(
        [abs(gaps.z if gaps.z_of_model is None else gaps.z_of_model) for gaps in family]
    )
    verdicts = []
    for at, (gaps, q) in enumerate(zip(family, q_of(weakest), strict=True)):
        withheld = _explanations(gaps, significant[at] & (q > FALSE_DISCOVERIES))
        if gaps.z_of_model is not None:
            # A gap that the corrections of one side have erased is just as much in doubt.
            erased = (of_model[at] <= FALSE_DISCOVERIES) & ~significant[at]
            objection = Objection("uneven corrections", gaps.z)
            withheld |= dict.fromkeys(_cells(erased & gaps.is_unevenly_reviewed()), objection)
        verdicts.append(Verdict(q, withheld))
    return verdicts


def z_needed(verdicts: Sequence[Verdict], families: int, unremarkable: int = 0) -> float:
    """Return the z-score that a test in this family needed to pass, by Benjamini-Hochberg."""
    made = unremarkable + sum(int((verdict.q <= 1).sum()) for verdict in verdicts)
    passed = sum(int(verdict.passed.sum()) for verdict in verdicts)
    return float(z_score(FALSE_DISCOVERIES * max(passed, 1) / max(made, 1) / families))


def _explanations(gaps: Gaps, failed: Flags) -> dict[tuple[int, int], Objection]:
    """For each difference that `failed`, find the other explanation that weakens it most,
    if any.
    """
    found, objections = {}, gaps.raised if failed.any() else []
    for cell in _cells(failed) if objections else ():
        single = [each for each in objections if len(each.columns) < 2]
        for candidates in filter(None, (single, objections)):
            strongest = min(candidates, key=lambda each: each.z[cell])
            if strongest.z[cell] < _CLEARLY_WEAKER * gaps.z[cell]:
                found[cell] = strongest
                break
    uneven = gaps.is_unevenly_reviewed() if failed.any() else failed
    for objection in objections:
        if objection.reason == "uneven corrections":
            in_doubt = failed & uneven & (objection.z < gaps.z)
            found = dict.fromkeys(_cells(in_doubt), objection) | found
    return found


def _cells(flags: Flags) -> list[tuple[int, int]]:
    return [(group, value) for group, value in np.argwhere(flags).tolist()]


def _strata_of(cut: Coded, size: int) -> Ints:
    """Number the rows so that those in exactly the same set of segments get the same number."""
    tags = np.random.default_rng(0).integers(2**40, size=len(cut.labels))
    return pd.factorize(np.bincount(cut.rows, tags[cut.codes], size))[0]
