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
    """Arrays with a line for each segment and a column for each value.

    Attributes:
        share: The share of the segment's rows that have the value, corrected if checks allow.
        low: The lower end of its 95% interval, which allows for the sampling error of the rows
            and, once there are checks, for the model's errors. NaN for an unchecked matcher.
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
    """Counts one field over the answered rows that meet `where`.

    Attributes:
        labels: The field's values, in the order of the columns of every array.
        model: A sparse table of rows by values, with a 1 where the model gave the value.
        final: The same table, with a person's checks in place of the model's answers.
        meets: The rows that meet `where` and are `among` those asked for.
        inside: Those of them that have an answer. These are the rows that are counted.
        sample: The checked rows, and what they are evidence for.
        corrected: Whether there are enough random checks to correct any value.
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
        """The figures of all counted rows, as one segment."""
        if not self.corrected:
            return self._figures(self._everyone)
        return self._figures(self._everyone, *self._inside_estimate)

    def by(self, segments: Coded, *, apart: bool = False) -> Figures:
        """The figures of each segment.

        Corrected segments add up to the whole, unless they overlap or are `apart`. Segments are
        `apart` if the model may err quite differently in each, as it may in two separate runs.
        Each of those is corrected by its own checks alone, if it has enough.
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
        """The overall figures, in the layout that every chart and sheet of shares starts from.

        There is a line for each `value`, with its `count`, `share`, `low` and `high`. The commonest
        value comes first, and remainders such as "other" come last. The index is each value's
        position in `labels`, and `attrs` holds the `basis`. Corrected figures also have
        `uncorrected`. An unchecked matcher's have no `low` and `high`.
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
        """Whether the shares are neither corrected nor from a sample, and so are no estimates."""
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
        """The codes that are new or redefined since the checks, and so are not corrected."""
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
        """What the checks say about these rows, for each segment in the `members` table."""
        return self.sample.evidence(members, self.weights * (rows & self._in_doubt))

    def _tabulate(self, source: Answers, guesses: dict[int, Any]) -> tuple[list[Any], Any, Any]:
        """The field's values, and the tables of the model's answers and of the final ones."""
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
        """The evidence and the corrected shares of all answered rows, whatever `where` is."""
        evidence = self.evidence_in(self._everyone, self.answers.done)
        return evidence, correction.correct_alone(evidence, **self._rules)

    @cached_property
    def _inside_estimate(self) -> tuple[Evidence, Estimate]:
        """The sums of the checks and the corrected shares, for the rows that pass the filter
        `where`.
        """
        evidence, total = self._overall_estimate
        if (self.inside == self.answers.done).all():
            return evidence, total
        parts = self.evidence_in(self._inside_and_outside().matrix(self.size), self.answers.done)
        split = self._split(parts, total.share * evidence.size)
        return Evidence(*(sums[:, :1] for sums in parts)), Estimate(*(each[:1] for each in split))

    def _inside_and_outside(self) -> Coded:
        """The rows that meet `where` as the first segment, and the other rows after them.

        Those are split by the filter's column, so that a filter on one value gives the same
        figures as that value's segment in a breakdown.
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
        """Count each segment, and put the corrected shares in if there is an `estimate`."""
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
        """Join the rows' sampling error with the margins for the model's errors, by MOVER."""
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
