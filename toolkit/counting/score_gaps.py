"""Drivers: the values that go with a higher or a lower score, with the others held constant."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolkit.counting.coefficients import Coefficients
from toolkit.counting.drivers import Interval, driver_means
from toolkit.counting.estimates import Figure
from toolkit.counting.fields import Ints
from toolkit.counting.gaps import Gaps, Subject, judge, z_needed
from toolkit.counting.records import Doubt, Finding, Outcome, summarise
from toolkit.counting.significance import Groups, Voices, column_of
from toolkit.counting.statistics import Flags, Floats, Z, ratio


class Drivers(NamedTuple):
    """The result of a driver analysis: the tests' `outcome`, and `every` value that was tested."""

    outcome: Outcome
    every: list[Finding]


class ScoreGaps(Gaps):
    """Tests the effect of each answer value on a score, in one regression.

    Args:
        subjects: The answer fields whose values are the predictors, such as complaints and praise.
        score: The name of the score's column.
        scores: Each row's score, or NaN.
    """

    def __init__(self, subjects: Sequence[Subject], score: Hashable, scores: Floats) -> None:
        self.subject, self.score = subjects[0], score
        counters = [each.field_counter for each in subjects]
        self._values = [(each, at) for each in counters for at in range(len(each.labels))]
        self._means = {each: driver_means(each, scores) for each in counters}
        self._model = model = Coefficients(counters, scores, self.subject.voices)
        self.voices = model.voices
        self._column = column_of(scores, model.scored)
        weights = counters[0].weights * model.scored
        sides = Groups(model.terms, Voices(weights, weights**2)).sums(self._column)
        self._bases = np.array([side.kish_base.T for side in sides]).round(6)
        is_large = self._bases.min(axis=0) >= max(self.subject.min_base, 2)
        reportable = np.hstack([each.reportable for each in subjects])
        self.testable = is_large & reportable & np.isfinite(model.effect.estimate)
        self.direction = np.sign(np.nan_to_num(model.effect.estimate))[None]

    def test(self, *, of_model: bool = False) -> Floats:
        return (self._model.fit_of_model if of_model else self._model.fit).z[None]

    def test_within(self, strata: Ints) -> tuple[Floats, Floats]:
        fit = self._model.fit_within(strata)
        return fit.z[None], ratio(fit.information, self._model.fit.information)[None]

    def without_mirror_images(self, passed: Flags, needed: float) -> Iterator[int]:
        """Yield the position of each significant value that is not just a side effect of another.

        If each row has one code and "late" scores low, every other code scores above the rest for
        that reason alone. Such a code is kept only if its z-score still reaches `needed` without
        the "late" rows. `passed` is a mask of the significant values.
        """
        model = self._model
        if not model.exclusive:
            yield from np.flatnonzero(passed).tolist()
            return
        share = model.share.mean
        size = abs(np.nan_to_num(model.effect.estimate) * np.sqrt(share * (1 - share))).round(9)
        remaining = {direction: model.scored.copy() for direction in (-1, 1)}
        for term in np.lexsort((share, -size)).tolist():
            if not passed[term]:
                continue
            direction = int(self.direction[0, term])
            if not np.array_equal(rows := remaining[direction], model.scored):
                alone = Groups(model.terms[:, [term]], self.voices.among(rows)).t_test(self._column)
                if not alone.item() * direction >= needed:
                    continue
            counter, value = self._values[term]
            remaining[-direction][counter.rows_with(value)] = False
            yield term

    def finding(self, _: int, term: int, q: float = np.nan) -> Finding:
        (counter, value), model = self._values[term], self._model
        means, rows = self._means[counter], counter.rows_with(value)
        share, margin = model.share.mean[term], Z * np.sqrt(model.share.variance[term])
        if np.isnan(model.effect.low[term]):
            margin = np.nan
        return Finding(
            "driver",
            counter.name,
            counter.labels[value],
            _figure(means.having, value),
            base=self._bases[0, 0, term],
            rows=rows[model.scored[rows]],
            by=self.score,
            against=_figure(means.lacking, value),
            q=q,
            effect=model.impact.estimate[term],
            coefficient=_figure(model.effect, term),
            impact=_figure(model.impact, term),
            share=Figure(*np.clip([share, share - margin, share + margin], 0, 1)),
        )


def find_drivers(
    subjects: Sequence[Subject], score: Hashable, scores: Floats, families: int
) -> Drivers:
    """Find the values of these fields that go with a higher or lower score, by one regression."""
    gaps = ScoreGaps(subjects, score, scores)
    (verdict,) = judge([gaps], families)
    tested = np.flatnonzero(gaps.testable).tolist()
    every = {term: gaps.finding(0, term, verdict.q[0, term]) for term in tested}
    terms = gaps.without_mirror_images(verdict.passed[0], z_needed([verdict], families))
    doubts = [Doubt(gaps, *item) for item in verdict.withheld.items()]
    outcome = Outcome([every[term] for term in terms], summarise(doubts), {"driver": len(tested)})
    return Drivers(outcome, list(every.values()))


def _figure(interval: Interval, at: int) -> Figure:
    return Figure(*(float(each[at]) for each in interval))
