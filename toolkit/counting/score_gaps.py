"""What goes with a score: the mean of the rows that have each value, against the other rows."""

from collections.abc import Hashable, Iterator

import numpy as np

from toolkit.counting.drivers import driver_means
from toolkit.counting.fields import Ints
from toolkit.counting.gaps import Gaps, Subject, judge, z_needed
from toolkit.counting.records import Doubt, Figure, Finding, Outcome, summarise
from toolkit.counting.significance import Groups, Sparse, Voices
from toolkit.counting.statistics import Flags, Floats


class ScoreGaps(Gaps):
    """For each value (across), the mean score with it against the mean score without it.

    Args:
        subject: The field.
        score: The name of the score's column.
        scores: Each row's score, or NaN.
    """

    def __init__(self, subject: Subject, score: Hashable, scores: Floats) -> None:
        from scipy.sparse import csr_array

        counter = subject.counter
        self.subject, self.score = subject, score
        self.scored = counter.inside & ~np.isnan(scores)
        self.voices = subject.voices.among(self.scored)
        # Centred, so that sums of squares keep their precision.
        self._column = csr_array(np.nan_to_num(scores - np.nanmean(scores))[:, None])
        self._groups = Groups(counter.final, self.voices)
        weights = counter.weights * self.scored
        sides = Groups(counter.final, Voices(weights, weights**2)).sums(self._column)
        self._bases = np.array([side.kish_base.T for side in sides]).round(6)
        self.testable = (self._bases.min(axis=0) >= max(subject.min_base, 2)) & subject.reportable
        self._means = driver_means(counter, scores)
        self.gap = np.nan_to_num(self._means.gap.estimate)
        self.direction = np.sign(self.gap)[None]

    def test(self, answers: Sparse) -> Floats:
        return self._test_among(answers, self.scored)

    def test_within(self, strata: Ints) -> tuple[Floats, Floats]:
        return self._groups.stratified_test(self._column, strata).T, self._groups.overlap(strata).T

    def without_mirror_images(self, passed: Flags, needed: float) -> Iterator[int]:
        """The values whose gap remains without the rows of stronger values that pull the other way.

        If rows with "late" score low, rows with any other value score higher than the rest.
        """
        counter = self.subject.counter
        share = counter.whole.share[0]
        size = abs(self.gap * np.sqrt(share * (1 - share))).round(9)
        remaining = {direction: self.scored.copy() for direction in (-1, 1)}
        for value in np.lexsort((share, -size)).tolist():
            if not passed[value]:
                continue
            direction = int(self.direction[0, value])
            if not np.array_equal(rows := remaining[direction], self.scored):
                alone = self._test_among(counter.final[:, [value]], rows).item()
                if not alone * direction >= needed:
                    continue
            remaining[-direction][counter.rows_with(value)] = False
            yield value

    def finding(self, _: int, value: int, q: float = np.nan) -> Finding:
        counter, means = self.subject.counter, self._means
        rows = counter.rows_with(value)
        return Finding(
            "driver",
            counter.field.name,
            counter.labels[value],
            Figure(*(each[value] for each in means.having)),
            base=self._bases[0, 0, value],
            rows=rows[self.scored[rows]],
            by=self.score,
            against=Figure(*(each[value] for each in means.lacking)),
            q=q,
            effect=means.mean - means.lacking.estimate[value],
        )

    def _test_among(self, answers: Sparse, rows: Flags) -> Floats:
        return Groups(answers, self.voices.among(rows)).t_test(self._column).T


def driver_findings(subject: Subject, score: Hashable, scores: Floats, families: int) -> Outcome:
    """The values of one field that go with a higher or a lower score."""
    gaps = ScoreGaps(subject, score, scores)
    (verdict,) = judge([gaps], families)
    values = gaps.without_mirror_images(verdict.passed[0], z_needed([verdict], families))
    findings = [gaps.finding(0, value, verdict.q[0, value]) for value in values]
    doubts = [Doubt(gaps, *item) for item in verdict.withheld.items()]
    return Outcome(findings, summarise(doubts), {"driver": int(gaps.testable.sum())})
