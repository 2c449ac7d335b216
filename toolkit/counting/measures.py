"""The mean of a score, or of a number in the answers, in any segments."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers, Where
from toolkit.counting.estimates import Figure, Figures
from toolkit.counting.fields import Coded, Ints, segment_sums
from toolkit.counting.scores import Scale, Scores, net_promoter_points, read_scores
from toolkit.counting.significance import Sparse, column_of, t_quantile
from toolkit.counting.statistics import Flags, Floats, Z, ratio


@dataclass(frozen=True, eq=False)
class Measure:
    """A number for each row, to be averaged as a `FieldCounter` counts a field with one value.

    A score is counted in every row that has one, even if its text is blank or has no answer.
    Otherwise it would not be the score that the reader knows from the survey itself.

    Attributes:
        name: The score's column, or the name of the answer field.
        is_score: Whether it is the user's own score, and not a number that the model gave.
        given_scale: The scale, as the user gave it.
        nps: Whether the score is reported as a Net Promoter Score, from -100 to 100.
        among: Rows to count, besides those that `where` selects.
    """

    answers: Answers
    name: Any
    weight: Hashable = None
    where: Where = None
    is_score: bool = False
    given_scale: Scale = None
    nps: bool = False
    among: Flags | bool = True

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
        _, column = answers.kept(self.name)
        return read_scores(column, self.given_scale, answers.value_labels_of(column), self._meets)

    @cached_property
    def values(self) -> Floats:
        """What is averaged: each row's number or, for NPS, 100, 0 or -100. NaN if it has none."""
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
        """The lowest and highest possible figure: as the user gave them, or else as they occur."""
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
        """The figures of all counted rows, as one segment."""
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

    def on(self, answers: Answers, where: Where, among: Flags) -> "Measure":
        """The same measure of another table."""
        return replace(self, answers=answers, where=where, among=among)

    @cached_property
    def final(self) -> Sparse:
        """The numbers as tests take them: one sparse column, with a mean of 0 and a spread of 1."""
        return column_of(self.values, self.inside)

    def is_cut_by(self, spec: Hashable) -> bool:
        """Whether the segments of `spec` come from this very number."""
        return str(self.answers.name_of(spec)) == str(self.answers.name_of(self.name))

    def rows_with(self, _: int) -> Ints:
        return np.flatnonzero(self.inside)

    @cached_property
    def _meets(self) -> Flags:
        return self.answers.meeting(self.where) & self.among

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
