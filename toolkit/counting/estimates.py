"""Estimates the share of rows that have each value of a field, overall and by segment."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting import correction
from toolkit.counting.answers import Answers, Where, is_vague
from toolkit.counting.correction import Estimate, Evidence
from toolkit.counting.fields import Coded, Ints, segment_sums
from toolkit.counting.pairing import paired
from toolkit.counting.sample import CheckedSample, checks_to_correct_by
from toolkit.counting.statistics import Flags, Floats, ratio, wilson
from toolkit.errors import ToolkitError
from toolkit.mentions import UNKNOWN

_MOST_CELLS = 10_000_000
_MOST_SEGMENTS_OUTSIDE = 1000
_CHECKS_TO_STAND_ALONE = 10
_MOST_NAMED = 5  # values that a note lists


class Figure(NamedTuple):
    """A share or a mean, with its 95% interval. The interval is NaN where none can be given."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Figures:
    """The share of each value in each segment of the rows, with its interval and counts.

    Each array has a row for each segment and a column for each value.

    Attributes:
        share: The share of the segment's rows that have the value. It is corrected for the model's
            errors if a person has checked enough random rows.
        low: The lower end of the share's 95% interval. It allows for sampling error and, once there
            are checks, for the model's errors. It is NaN if the local matcher gave the answers and
            too few of them were checked.
        high: The upper end.
        count: The number of rows that have the value, neither weighted nor corrected.
        uncorrected: The share according to the model alone.
        size: The segment's total weight, in a single column.
        base: The segment's number of rows, in a single column. With weights, it is Kish's
            effective base.
    """

    share: Floats
    low: Floats
    high: Floats
    count: Floats
    uncorrected: Floats
    size: Floats
    base: Floats

    @property
    def mean(self) -> Floats:
        """Another name for `share`, for figures that are means of a score or a number."""
        return self.share

    def figure(self, segment: int, value: int) -> Figure:
        return Figure(*(float(each[segment, value]) for each in (self.share, self.low, self.high)))


class FieldCounter:
    """Counts how often each value of one answer field occurs, overall or by segment.

    Only the rows that have an answer and pass the filter `where` are counted.

    Attributes:
        labels: The field's values, in the order of the columns of every array.
        model: A sparse table of rows by values, with a 1 where the model gave the value.
        final: The same table, with a person's checks in place of the model's answers.
        meets: A mask of the rows that pass `where` and are True in the mask `among`.
        inside: A mask of the rows in `meets` that have an answer. These are the counted rows.
        sample: The rows that a person checked, with the model's errors on them.
        corrected: Whether enough random rows were checked to correct some value's share for the
            model's errors.
    """

    def __init__(
        self,
        answers: Answers,
        field: object,
        weight: Hashable = None,
        where: Where = None,
        among: Flags | bool = True,
    ) -> None:
        self.weight, self.where, self._among = weight, where, among
        self.meets = answers.meeting(where) & among
        self.field = answers.find(field)
        self.size = len(answers.frame)
        self.answers = answers = paired(answers, self.field, (), where)
        self.sampled = (answers.population or 0) > self.size
        self.inside = self.meets & answers.done
        self.weights = answers.weights(weight, self.inside)
        source = answers.source_of(self.field)
        self.checks, guesses, self._in_doubt = checks_to_correct_by(source, self.field.column)
        self.audited = bool(guesses)
        self.labels, self.model, self.final = self._tabulate(source, guesses)
        self.sample = CheckedSample(
            self.checks, answers.done, self.field, self.labels, self.model, self.final
        )
        self.drawn, self.unsure = self.sample.drawn, self.sample.unsure
        self.corrected = bool(self.sample.correctable.any())

    @property
    def name(self) -> str:
        return self.field.name

    @cached_property
    def whole(self) -> Figures:
        """Each value's share, interval and count among all counted rows, as a single segment."""
        if not self.corrected:
            return self._figures(self._everyone)
        return self._figures(self._everyone, *self._inside_estimate)

    def by(self, segments: Coded, *, apart: bool = False) -> Figures:
        """Return each value's share, interval and count in each of the `segments`.

        Shares are corrected for the model's errors if enough random rows were checked. The
        segments' corrected counts then add up to the overall ones, unless segments overlap or
        `apart` is set.

        Set `apart` if the model may err quite differently in each segment, as in two separate runs.
        A segment with enough checks is then corrected by its own checks alone.
        """
        if len(segments.labels) * len(self.labels) > _MOST_CELLS:
            raise ToolkitError(
                f"{len(self.labels):,} values of {self.field.name} in {len(segments.labels):,} "
                "segments are too many to count. Choose a column with fewer values."
            )
        members = segments.matrix(self.size)
        if not self.corrected:
            return self._figures(members)
        parts = self.evidence_in(members, self.inside)
        overlap = (np.diff(members.indptr)[self.inside] != 1).any()
        evidence, total = self._inside_estimate
        estimate = self._split(parts, None if overlap or apart else total.share * evidence.size)
        if apart:
            alone = correction.correct_alone(parts, **self._rules)
            has_enough = parts.checks.sum(axis=0) >= _CHECKS_TO_STAND_ALONE
            estimate = Estimate(*np.where(has_enough, alone, estimate))
        return self._figures(members, parts, estimate)

    def table(self) -> pd.DataFrame:
        """Return a DataFrame of the overall shares, from which charts and sheets are made.

        It has a row for each `value`, with its `count`, its `share`, and the interval from `low` to
        `high`. The commonest value comes first, and catch-alls such as "other" come last. The index
        is each value's position in `labels`, and `attrs` holds the dict `basis`.

        If the shares were corrected by checks, the column `uncorrected` has the model's own. `low`
        and `high` are left out if `has_intervals` is False.
        """
        columns = {"count": self.whole.count[0].astype(np.int64)}
        if self.corrected:
            columns["uncorrected"] = self.whole.uncorrected[0]
        columns["share"] = self.whole.share[0]
        if self.has_intervals:
            columns |= {"low": self.whole.low[0], "high": self.whole.high[0]}
        table = pd.DataFrame({"value": pd.Series(self.labels, dtype=object), **columns})
        table = table.iloc[
            np.lexsort((-self.whole.share[0], np.array([*map(is_vague, self.labels)])))
        ]
        table.attrs.update(self.basis)
        return table

    @cached_property
    def untoned(self) -> "FieldCounter":
        """For complaints or praise, a counter of the same codes in any tone. Otherwise, `self`."""
        if not self.field.tone:
            return self
        name = self.field.untoned_name
        return FieldCounter(self.answers, name, self.weight, self.where, self._among)

    @property
    def is_plain_count(self) -> bool:
        """Whether the shares are exact counts of the answers, and not estimates.

        They are estimates if random checks corrected them, or if the run was on a sample.
        """
        return not self.corrected and not self.sampled

    @cached_property
    def has_intervals(self) -> bool:
        """Whether the shares get confidence intervals.

        The matcher's unchecked answers do not, because their errors far exceed any sampling error.
        """
        return not self.answers.by_matcher or self.corrected or not self.sample.rows_left

    @cached_property
    def unreliable(self) -> dict[Any, float]:
        """The values that a person's random checks show to be often wrong, each with its F1."""
        return {} if self.audited else self.sample.unreliable()

    @cached_property
    def uncorrected_codes(self) -> list[Any]:
        """The codes whose shares cannot be corrected, because they changed after the checks.

        These are codes that were added or redefined since a person reviewed the rows.
        """
        left_out = self.sample.is_enough & ~self.sample.correctable
        return [self.labels[at] for at in np.flatnonzero(left_out)]

    @cached_property
    def basis(self) -> dict[str, Any]:
        """A dict that says how the shares were obtained, such as the number of checks behind them.

        Its `note` says the same in words.
        """
        uncovered = self.inside & self._in_doubt & (self.sample.stands_for == 0)
        basis = {
            "corrected": self.corrected,
            "checks": 0 if self.audited else len(self.drawn),
            "missing": 0 if self.corrected else self.sample.missing,
            "unsure": len(self.unsure),
            "uncovered": int(uncovered.sum()) if self.corrected else 0,
        }
        return basis | {"note": "; ".join(self._notes(basis))}

    def is_cut_by(self, spec: Hashable) -> bool:
        """Whether breaking down by `spec` would use the very answer column that is being
        counted.
        """
        part = self.answers.as_field(spec)
        return bool(part and part.column == self.field.column)

    def rows_with(self, value: int) -> Ints:
        """The positions of the counted rows whose final answer has the value at this index."""
        rows = self._by_value.indices[slice(*self._by_value.indptr[value : value + 2])]
        return np.asarray(rows[self.inside[rows]])

    def evidence_in(self, members: Any, rows: Flags) -> Evidence:
        """Total the rows, the checks and the model's errors in each segment, for each value.

        `members` is a sparse 0/1 matrix of rows by segments. Only rows in the mask `rows` count.
        """
        return self.sample.evidence(members, self.weights * (rows & self._in_doubt))

    def _tabulate(self, source: Answers, guesses: dict[int, Any]) -> tuple[list[Any], Any, Any]:
        """Return the field's values, and two sparse 0/1 matrices of rows by values.

        The first matrix has the model's answers, and the second has a person's corrections too. In
        the first, `guesses` replace the answers of the rows at those positions.
        """
        column = self.field.column
        final = self._coded(source.cells(column), ())
        model = final
        if guesses or self.checks.values:
            model = self._coded(source.cells(column, guesses), final.labels)
        labels = model.labels or [UNKNOWN]
        final_table = final._replace(labels=labels).matrix(self.size)
        if model is final:
            return labels, final_table, final_table
        return labels, model._replace(labels=labels).matrix(self.size), final_table

    def _coded(self, cells: Any, labels: Sequence[Any]) -> Coded:
        done = np.flatnonzero(self.answers.done)
        coded = self.field.coded(cells[done] if len(done) < self.size else cells, labels)
        return coded._replace(rows=done[coded.rows])

    @cached_property
    def _by_value(self) -> Any:
        return self.final.tocsc()

    @cached_property
    def _everyone(self) -> Any:
        return Coded.of_all(self.size).matrix(self.size)

    @property
    def _rules(self) -> dict[str, Any]:
        return {"exclusive": not self.field.several, "correctable": self.sample.correctable}

    @cached_property
    def _overall_estimate(self) -> tuple[Evidence, Estimate]:
        """The totals of checks and errors, and the shares corrected by them, ignoring `where`."""
        evidence = self.evidence_in(self._everyone, self.answers.done)
        return evidence, correction.correct_alone(evidence, **self._rules)

    @cached_property
    def _inside_estimate(self) -> tuple[Evidence, Estimate]:
        """The totals of checks and errors, and the shares corrected by them, within `where`."""
        evidence, total = self._overall_estimate
        if (self.inside == self.answers.done).all():
            return evidence, total
        parts = self.evidence_in(self._inside_and_outside().matrix(self.size), self.answers.done)
        split = self._split(parts, total.share * evidence.size)
        return Evidence(*(sums[:, :1] for sums in parts)), Estimate(*(each[:1] for each in split))

    def _inside_and_outside(self) -> Coded:
        """Return segments in which the first holds the rows that pass the filter `where`.

        The other rows are split by their value in the filter's first column. That way, filtering on
        region "North" gives the same shares as the segment "North" of a breakdown by region.
        """
        outside, rows = Coded.of_all(self.size), np.arange(self.size)
        if self.where:
            cut = self.answers.cut_for_filter(*next(iter(self.where.items())))
            if np.array_equal(cut.rows, rows) and len(cut.labels) <= _MOST_SEGMENTS_OUTSIDE:
                outside = cut
        return Coded(rows, np.where(self.meets, 0, outside.codes + 1), ["inside", *outside.labels])

    def _split(self, parts: Evidence, add_up_to: Floats | None) -> Estimate:
        whole, total = self._overall_estimate
        return correction.correct_segments(whole, total, parts, add_up_to=add_up_to, **self._rules)

    def _figures(
        self, members: Any, parts: Evidence | None = None, estimate: Estimate | None = None
    ) -> Figures:
        """Compute each value's count, share and interval in each segment.

        `members` is a sparse 0/1 matrix of rows by segments. If `estimate` is given, its shares,
        which are corrected for the model's errors, replace the plain ones.
        """
        weights = self.weights * self.inside
        size = segment_sums(members, weights)
        base = ratio(size**2, segment_sums(members, weights**2))
        count = segment_sums(members, self.inside, self.final)
        is_weighted = (weights != self.inside).any()
        having = segment_sums(members, weights, self.final) if is_weighted else count
        share = uncorrected = ratio(having, size, np.nan).clip(0, 1)
        if self.model is not self.final and not self.audited:
            uncorrected = ratio(segment_sums(members, weights, self.model), size, np.nan)
        below = above = np.zeros(share.shape)
        if parts and estimate:
            whole, _ = self._overall_estimate
            estimate = correction.with_picked_rows(estimate, whole, parts, **self._rules)
            # After a cascade, the correction is only for the rows that its classifier answered.
            settled = segment_sums(members, weights * ~self._in_doubt, self.final)
            share = ratio(estimate.share * parts.size + settled, size, np.nan).round(10).clip(0, 1)
            below, above = (margin * ratio(parts.size, size) for margin in estimate[1:])
        low, high = self._interval(share, base, below, above)
        return Figures(share, low, high, count, uncorrected, size, base)

    def _interval(
        self, share: Floats, base: Floats, below: Floats, above: Floats
    ) -> tuple[Floats, Floats]:
        """Return the low and high ends of each share's 95% interval.

        It combines the sampling error of `base` rows with the margins `below` and `above`, which
        allow for the model's errors. The margins are added in quadrature (the MOVER method).
        """
        lowest, highest = wilson(share, base)
        low = (share - np.hypot(below, share - lowest)).clip(0)
        high = (share + np.hypot(above, highest - share)).clip(0, 1)
        if self.answers.by_matcher and self.sample.rows_left:
            low, high = np.where(self.sample.correctable, (low, high), np.nan)
        return low, high

    def _notes(self, basis: dict[str, Any]) -> list[str]:
        if self.corrected:
            source = "audited rows" if self.audited else "checks"
            notes = [f"corrected by {len(self.drawn):,} {source}"]
            if unsure := basis["unsure"]:
                verb = "was" if unsure == 1 else "were"
                notes.append(f"{unsure:,} {verb} skipped or could not be told")
            if basis["uncovered"]:
                notes.append(f"no draw covers {basis['uncovered']:,} of the rows")
        elif self.checks.values:
            notes = ["counts of the final values"]
            if missing := basis["missing"]:
                checks = "check" if missing == 1 else "checks"
                notes.append(f"{missing} more random {checks} would correct them")
        else:
            notes = ["plain counts, unchecked"]
        if self.uncorrected_codes:
            notes.append(f"not corrected until checked again: {_listed(self.uncorrected_codes)}")
        if self.sampled:
            notes.append(f"sampled from {self.answers.population or 0:,} rows")
        return notes


def _listed(values: list[Any]) -> str:
    named = ", ".join(map(str, values[:_MOST_NAMED]))
    more = len(values) - _MOST_NAMED
    return f"{named} and {more} more" if more > 0 else named
