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
    """An alternative explanation for differences between groups, and the test that allows for it.

    For example, two regions may differ only because they have different mixes of plans. `z` has
    each difference's z-score with that explanation allowed for. It is positive if the difference
    keeps its direction, and infinite where the explanation does not apply. `columns` names any
    columns that were held constant.
    """

    reason: Reason
    z: Floats
    columns: tuple[Hashable, ...] = ()


class Verdict(NamedTuple):
    """The result of testing the differences between groups of rows.

    `q` has a q-value (a p-value adjusted for multiple tests) for each group and value. `withheld`
    maps (group, value) to the reason why a significant difference is not reported.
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
        counter: The object that counts the field's values, or averages the score or number.
        min_base: The fewest rows that a group needs in order to be tested.
        respondent: The kept column that says who wrote each row, if there is one.
        columns: The breakdown columns, such as region and plan. A difference must remain when each
            of the others is held constant.
        only: If given, findings are reported only about these values.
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
        """The sparse matrices of rows by values on which a difference must be significant.

        The first has the answers with a person's corrections. If only some rows were reviewed, a
        second has the model's own answers, since uneven reviewing could create a difference.
        """
        counter = self.counter
        if isinstance(counter, Measure) or counter.model is counter.final:
            return [counter.final]
        is_reviewed = self.reviewed[self.voices.weights > 0].all()
        return [counter.final] if is_reviewed else [counter.final, counter.model]

    def two_sample_z(self, hits: Any, size: Any, other_hits: Any, other_size: Any) -> Floats:
        """Return the z-score of the difference between two groups' shares, or means of a number.

        `hits` is a group's count of a value, or its sum of the number, and `size` its row count.
        """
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

        It leaves out values that no row has, values that the model often gets wrong, and values
        that are not in `only`. It also leaves out False, which would repeat the finding on True.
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
        """A sparse 0/1 matrix of rows by codes, in any tone, to measure how much each row says.

        Tone is ignored because a group with more complaints but less praise is not wordier.
        """
        return self.field_counter.untoned.final

    @cached_property
    def values_per_row(self) -> Ints:
        return np.asarray(np.diff(self.points.indptr), np.intp)

    @cached_property
    def strata(self) -> dict[Hashable, Ints]:
        """For each column to hold constant, an array that gives each row a group number.

        Rows get the same number if they are in exactly the same segments of that column.
        """
        answers = self.counter.answers
        specs = [spec for spec in self.columns if not self.counter.is_cut_by(spec)]
        cuts = {answers.name_of(spec): answers.cut(spec, bands=True) for spec in specs}
        return {name: _strata_of(cut, self.counter.size) for name, cut in cuts.items()}


class Gaps:
    """The base class for testing a set of differences between groups of rows.

    Subclasses say which rows are compared. Arrays have a row for each group, and a column for each
    value of the field.

    Attributes:
        subject: The answer field or score that is tested, with the settings of its tests.
        direction: 1 where the group's reported share or mean is above that of the rows it is
            compared with, and -1 where it is below.
        testable: A mask of the differences that have enough rows on both sides to be tested.
        search_penalty: The factor by which p-values are multiplied, if this comparison was picked
            as the best of many that were tried.
    """

    subject: Subject
    direction: Floats
    testable: Flags
    search_penalty: Floats | float = 1.0
    voices: Voices

    def test(self, *, of_model: bool = False) -> Floats:
        """Return the z-score of each difference.

        It uses the answers with a person's corrections or, if `of_model`, the model's own.
        """
        raise NotImplementedError

    def test_within(self, strata: Ints) -> tuple[Floats, Floats]:
        """Test each difference again, comparing only rows that have the same number in `strata`.

        Returns the z-scores, and the fraction of the plain test's statistical information that is
        left. That fraction is near 0 if the strata nearly coincide with the compared groups.
        """
        raise NotImplementedError

    def is_unevenly_reviewed(self) -> Flags:
        """A mask of the differences where one of the two groups had more of its rows reviewed."""
        return np.zeros(self.direction.shape, bool)

    @cached_property
    def z(self) -> Floats:
        """The z-score of each difference, in the answers with a person's corrections.

        It is positive if the difference has the direction that is reported.
        """
        return self.test() * self.direction

    @cached_property
    def z_of_model(self) -> Floats | None:
        """The z-score of each difference in the model's answers, without a person's corrections.

        It is None if no row was reviewed, or if every row was.
        """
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
        """Yield a retest of the differences for each other breakdown column, held constant.

        For example, regions are compared again within each plan. If several such columns apply, a
        last retest holds them all constant together.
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
    """Tests each value's share in each group of rows against its share in the other rows.

    For a score or a numeric answer, means are compared instead of shares.

    Args:
        subject: The answer field or score to test, with the settings of its tests.
        by: The name of the column that makes the groups.
        members: A table of ones, with a line for each row and a column for each group.
        among: A mask of the rows that are compared at all, whether inside a group or outside it.
        gap: Each group's reported share less that of the other rows. Only its sign is used.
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
        """Average `numbers`, which has one for each row, inside each group and outside it.

        Returns the two arrays of weighted means.
        """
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
        """Test whether a difference comes only from the model erring differently in one group.

        The random checks may show that the model gives a value more readily in one group than
        elsewhere, among rows with the same true value. Where they do, the difference is tested
        again on the checked rows alone, with the person's values.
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
    """Decide which differences are significant and cannot be explained in another way.

    Returns a `Verdict` for each item of `family`.

    Args:
        family: The tests whose p-values are adjusted together. They compare one field by one
            column, or over time, or against a score.
        families: How many such sets of tests share the limit on false discoveries.
        unremarkable: The number of further tests that were made but are not in `family`. They are
            counted with a p-value of 1.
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
    """Return the z-score that one of these tests needed in order to be significant.

    That is the Benjamini-Hochberg threshold. `families` and `unremarkable` are as in `judge`.
    """
    made = unremarkable + sum(int((verdict.q <= 1).sum()) for verdict in verdicts)
    passed = sum(int(verdict.passed.sum()) for verdict in verdicts)
    return float(z_score(FALSE_DISCOVERIES * max(passed, 1) / max(made, 1) / families))


def _explanations(gaps: Gaps, failed: Flags) -> dict[tuple[int, int], Objection]:
    """Find why each difference in the mask `failed` did not survive its further tests.

    Returns a dict from (group, value) to the alternative explanation that weakens it most. A
    difference that no explanation clearly weakens is left out.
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
