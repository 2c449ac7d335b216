"""The mean of a score, or of a number in the answers, in any segments."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers, Where
from toolkit.counting.estimates import Figure, Figures
from toolkit.counting.fields import Coded, Ints, segment_sums
from toolkit.counting.scale_changes import (
    ScaleChange,
    Times,
    may_have_changed,
    scale_change_in,
    times_of,
)
from toolkit.counting.scores import Scale, Scores, net_promoter_points, read_scores
from toolkit.counting.significance import Sparse, column_of, t_quantile
from toolkit.counting.statistics import Flags, Floats, Z, ratio
from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option


@dataclass(frozen=True, eq=False)
class Measure:
    """Averages a score or a numeric answer, overall and by segment.

    Its interface is like that of `FieldCounter`, so the same tests work on both.

    A score is counted in every row that has one, even if its text is blank or has no answer.
    Otherwise it would not be the score that the reader knows from the survey itself.

    Attributes:
        name: The score's column, or the name of the answer field.
        is_score: Whether it is the user's own score, and not a number that the model gave.
        given_scale: The score's range, such as (1, 5), or its labels, if the user gave them.
        nps: Whether the score is reported as a Net Promoter Score, from -100 to 100.
        among: A mask that limits the counted rows further. A row must also pass `where`.
        over: The name of the column of periods, or each row's time. It is used to notice whether
            the rating scale changed over time, as from 1-5 to 1-10.
    """

    answers: Answers
    name: Any
    weight: Hashable = None
    where: Where = None
    is_score: bool = False
    given_scale: Scale = None
    nps: bool = False
    among: Flags | bool = True
    over: Hashable | Times = None

    labels = (None,)

    @property
    def size(self) -> int:
        return len(self.answers.frame)

    @cached_property
    def ratings(self) -> Scores:
        """Each row's number as it was given, with notes on how a score's column was read."""
        answers = self.answers
        if not self.is_score:
            field = answers.find(self.name)
            _, cells = field.items(np.where(answers.done, answers.cells(field.column), None))
            return Scores(pd.to_numeric(cells, errors="coerce").astype(float), [])
        if not self._both_scales:
            return self._read(self.given_scale, self._meets)
        change, kept = self._both_scales
        top = change.old_top if kept is change.is_old else change.new_top
        scale = self.given_scale or (np.nanmin(self._as_found), top)
        values, notes = self._read(scale, self._meets & kept)
        if self.scale_change:
            notes = [self._scale_note(change, kept), *notes]
        return Scores(np.where(kept, values, np.nan), notes)

    @property
    def scale_change(self) -> ScaleChange | None:
        """How the rating scale changed over time, as from 1-5 to 1-10, or None.

        It is given only if the change makes the means leave out some rows.
        """
        return self._both_scales[0] if self._both_scales and self.rows_on_other_scale else None

    @property
    def rows_on_other_scale(self) -> int:
        """How many rows are left out of the means because the scale was changed."""
        if not self._both_scales:
            return 0
        return int((self._meets & ~self._both_scales[1] & ~np.isnan(self._as_found)).sum())

    @cached_property
    def values(self) -> Floats:
        """For each row, the number that is averaged, or NaN if the row has none.

        For a Net Promoter Score, it is 100 for a promoter, 0 for a passive and -100 for a
        detractor.
        """
        if self.nps:
            return net_promoter_points(self.ratings.values, str(self.name), self.given_scale)
        return self.ratings.values

    @cached_property
    def inside(self) -> Flags:
        """The rows that are counted."""
        return np.asarray(self._meets & ~np.isnan(self.values))

    @cached_property
    def weights(self) -> Floats:
        return self.answers.weights(self.weight, self.inside, unanswered=True)

    @cached_property
    def scale(self) -> tuple[float, float] | None:
        """The lowest and highest value that a mean can have, or None if there are no numbers.

        They come from the user's scale if one was given, and otherwise from the data.
        """
        given: Any = self.given_scale
        if self.nps:
            return -100, 100
        ends = list(given.values() if isinstance(given, Mapping) else given or ())
        if ends and isinstance(ends[0], str):
            ends = [1, len(ends)]
        known = ends or self.values[~np.isnan(self.values)]
        return (float(np.min(known)), float(np.max(known))) if len(known) else None

    @cached_property
    def whole(self) -> Figures:
        """The mean and its 95% interval over all the counted rows, as a single segment."""
        return self.by(Coded.of_all(self.size))

    @property
    def overall(self) -> Figure:
        return self.whole.figure(0, 0)

    @property
    def base(self) -> float:
        """The number of counted rows; with weights, their effective base."""
        return float(self.whole.base.item())

    @property
    def promoters(self) -> float:
        """For NPS, the share of the rows that gave 9 or 10."""
        return self._mean_of(self.values > 0)

    @property
    def detractors(self) -> float:
        """For NPS, the share of the rows that gave 0 to 6."""
        return self._mean_of(self.values < 0)

    def by(self, segments: Coded, *, apart: bool = False) -> Figures:
        """Each segment's mean with its 95% interval, in a single column."""
        members, weights = segments.matrix(self.size), self.weights * self.inside
        size = segment_sums(members, weights)
        base = ratio(size**2, segment_sums(members, weights**2))
        centre = self._mean_of(self.values)
        offsets = np.where(self.inside, self.values - centre, 0)
        offset, power = (ratio(segment_sums(members, weights * offsets**n), size) for n in (1, 2))
        mean = np.where(size > 0, centre + offset, np.nan)
        variance = (power - offset**2).clip(0)
        if self.nps:
            low, high = _adjusted_wald(mean, variance, base)
        else:
            # One row's worth of the overall spread is added, lest a few rows seem sure by agreeing.
            variance = ratio(base * variance + self._mean_of(offsets**2), base)
            margin = t_quantile((base - 1).clip(1)) * np.sqrt(ratio(variance, base))
            low, high = np.clip([mean - margin, mean + margin], *self.scale or (None, np.inf))
        return Figures(mean, low, high, segment_sums(members, self.inside), mean, size, base)

    def on(self, answers: Answers, where: Where, among: Flags, is_new: Flags) -> "Measure":
        """Return a copy of this measure for `answers`, a table that holds the rows of two runs.

        `is_new` is a mask of the later run's rows. `where` and `among` select the rows to count.
        """
        times = Times(is_new.astype(int), ["the earlier run", "this run"])
        return replace(self, answers=answers, where=where, among=among, over=times)

    @cached_property
    def final(self) -> Sparse:
        """The numbers, standardised to mean 0 and standard deviation 1, as one sparse column."""
        return column_of(self.values, self.inside)

    def is_cut_by(self, spec: Hashable) -> bool:
        """Whether breaking down by `spec` would use the very column that is being averaged."""
        return str(self.answers.name_of(spec)) == str(self.answers.name_of(self.name))

    def rows_with(self, _: int) -> Ints:
        return np.flatnonzero(self.inside)

    @cached_property
    def _meets(self) -> Flags:
        return self.answers.meeting(self.where) & self.among

    def _read(self, scale: Scale, among: Flags) -> Scores:
        _, column = self.answers.kept(self.name)
        return read_scores(column, scale, self.answers.value_labels_of(column), among)

    @cached_property
    def _as_found(self) -> Floats:
        """The ratings as read without the user's `scale`.

        All are NaN if they cannot be read that way.
        """
        with suppress(ToolkitError):
            return self._read(None, self._meets).values
        return np.full(self.size, np.nan)

    @cached_property
    def _both_scales(self) -> tuple[ScaleChange, Flags] | None:
        """How the rating scale changed over time, and a mask of the rows that are averaged.

        Only the rows on one of the two scales are averaged. It is None if there was no change.
        """
        if not self.is_score or not may_have_changed(self._as_found):
            return None
        changes = (scale_change_in(self._as_found, x) for x in times_of(self.answers, self.over))
        if not (change := next(filter(None, changes), None)):
            return None
        by_top = {change.old_top: change.is_old, change.new_top: change.is_new}
        if self.given_scale is not None:  # a scale that takes in both parts settles the doubt
            is_short = isinstance(self.given_scale, tuple | list) and self.given_scale[-1] == min(
                by_top
            )
            return (change, by_top[min(by_top)]) if is_short else None
        if self.nps:
            return change, by_top[min(by_top, key=lambda top: abs(top - 10))]
        return change, max(by_top.values(), key=lambda rows: (rows & self._meets).sum())

    def _scale_note(self, change: ScaleChange, kept: Flags) -> str:
        day = change.day
        when = f"{day.day} {day:%B %Y}" if isinstance(day, date) else day
        ends = (int(np.nanmin(self._as_found)), int(max(change.old_top, change.new_top)))
        count = self.rows_on_other_scale
        return Message(
            f"The scale of “{self.name}” seems to have changed: it goes up to {change.old_top:g} "
            f"before {when}, and up to {change.new_top:g} from then on. Its averages leave out the "
            f"{count:,} {'later' if kept is change.is_old else 'earlier'} row{'s' * (count > 1)}. "
            "If it is all one scale, the analyst can include them with the setting ",
            Option("scale", ends),
            ".",
        )

    def _mean_of(self, numbers: Any) -> float:
        weights = self.weights[self.inside]
        return float(ratio(weights @ numbers[self.inside], weights.sum()))


def number_fields(answers: Answers) -> list[str]:
    """The answer fields that hold one number for each row."""
    return [
        name
        for name, field in answers.paths.items()
        if field.spec["type"] in ("number", "integer") and not field.several and not field.listed
    ]


def _adjusted_wald(score: Floats, variance: Floats, base: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a Net Promoter Score, by the adjusted Wald method.

    Three rows are added before the usual formula: 0.75 promoters, 1.5 passives, 0.75 detractors.
    """
    centre = score * base / (base + 3)
    power = ((variance + score**2) * base + 1.5 * 100**2) / (base + 3)
    margin = Z * np.sqrt((power - centre**2) / (base + 3))
    return (centre - margin).clip(-100, score), (centre + margin).clip(score, 100)
