"""Where a value is more or less common: each segment of a column against all other rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from toolkit.counting.answers import Answers, Where
from toolkit.counting.estimates import FieldCounter, Figure, Figures
from toolkit.counting.fields import Coded, Ints, Variable
from toolkit.counting.gaps import ShareGaps, Subject, judge, z_needed
from toolkit.counting.measures import number_fields
from toolkit.counting.mirrors import lies_within, without_mirror_images
from toolkit.counting.records import Doubt, Finding, Outcome, summarise
from toolkit.counting.significance import FALSE_DISCOVERIES, q_values
from toolkit.counting.statistics import Floats, ratio


class SegmentGaps(ShareGaps):
    """Tests each segment of one column against all other rows, for findings and crosstab marks.

    Args:
        subject: The answer field or score to test, with the settings of its tests.
        by: The name of the column.
        cut: Which rows are in which of the column's segments.
        figures: Each value's share in each segment.
        families: How many sets of tests, this one included, share the 5% limit on false
            discoveries.

    Attributes:
        rest: For each segment and value, the share among all other rows.
        cells: The (segment, value) positions of the differences to report. Each is significant, and
            is not just a side effect of a larger, opposite difference.
    """

    def __init__(
        self, subject: Subject, by: Hashable, cut: Coded, figures: Figures, families: int
    ) -> None:
        counter = subject.counter
        self.labels, self.figures = cut.labels, figures
        self.rest = _elsewhere(figures, counter.whole)
        if not subject.is_number:
            self.rest = self.rest.clip(0, 1)
        gap = figures.share - self.rest
        super().__init__(subject, by, cut.matrix(counter.size), counter.inside, gap)
        (self.verdict,) = judge([self], families)
        self.z_needed = z_needed([self.verdict], families)
        # A gap that the model's errors make has mirror images too, and they are no more true.
        passed = self.verdict.passed
        candidates = passed.copy()
        for cell, objection in self.verdict.withheld.items():
            candidates[cell] = objection.reason == "uneven errors"
        self.cells = [
            x for x in without_mirror_images(self, candidates, self.z_needed) if passed[x]
        ]

    @property
    def marks(self) -> np.ndarray:
        """For each segment and value: "higher" or "lower" if it is a finding, and "" if not."""
        marks = np.full(self.rest.shape, "", dtype="U6")
        for cell in self.cells:
            marks[cell] = "higher" if self.direction[cell] > 0 else "lower"
        return marks

    def higher_in(self, segment: int) -> list[Finding]:
        """Return a finding for each value that is significantly commoner in one segment.

        Use it for a segment that was already singled out, as by a low score. The p-values are
        therefore adjusted only for this segment's tests, and not for those of all segments.
        """
        (q,) = q_values([self.p_values(self.weakest_z)[segment]], 1)
        values = np.flatnonzero((q <= FALSE_DISCOVERIES) & (self.direction[segment] > 0))
        return [replace(self.finding(segment, value), q=q[value]) for value in values.tolist()]

    def finding(self, segment: int, value: int) -> Finding:
        counter, figures, cell = self.subject.counter, self.figures, (segment, value)
        rows_per_weight = ratio(self.subject.rows_counted, counter.whole.size).item()
        return Finding(
            "segment",
            counter.name,
            counter.labels[value],
            figures.figure(*cell),
            base=figures.base[segment, 0],
            rows=self.rows_with(segment, value),
            by=self.by,
            segment=self.labels[segment],
            against=Figure(self.rest[cell]),
            q=self.verdict.q[cell],
            effect=(figures.share - self.rest)[cell] * figures.size[segment, 0] * rows_per_weight,
        )


def segment_findings(tested: Iterable[SegmentGaps]) -> Outcome:
    """Collect the findings of one field from its tests by each breakdown column."""
    outcome = Outcome()
    columns = sorted(tested, key=lambda gaps: np.nanmin(gaps.verdict.q, initial=1))
    # By value and direction, the rows of the segments of earlier columns that have that finding.
    reported: dict[tuple[int, float], list[Ints]] = {}
    for gaps in columns:
        new = []
        for segment, value in gaps.cells:
            earlier = reported.get((value, gaps.direction[segment, value]))
            if not earlier or not lies_within(gaps, segment, value, earlier, gaps.z_needed):
                new.append((segment, value))
        for segment, value in new:
            key = value, gaps.direction[segment, value]
            reported.setdefault(key, []).append(gaps.rows_of(segment))
        doubts = [Doubt(gaps, *item) for item in gaps.verdict.withheld.items()]
        findings = [gaps.finding(*cell) for cell in new]
        outcome.add(Outcome(findings, summarise(doubts), {"segment": int(gaps.testable.sum())}))
    return outcome


def marked_segments(
    counter: FieldCounter,
    columns: Sequence[Hashable],
    cut: Coded,
    figures: Figures,
    min_base: float,
    respondent: Hashable = None,
) -> SegmentGaps:
    """Test each segment of a crosstab against the other rows, to mark it as higher or lower.

    The tests are the same as when `Result.findings` compares by that column alone.
    """
    answers = counter.answers
    own = {field.column for spec in columns if (field := answers.as_field(spec))}
    fields = [each for each in fields_to_test(answers, counter.where) if each.column not in own]
    numbers = [name for name in number_fields(answers) if name not in columns]
    subject = Subject(counter, min_base, respondent)
    return SegmentGaps(subject, None, cut, figures, max(len(fields) + len(numbers), 1))


def fields_to_test(answers: Answers, where: Where) -> list[Variable]:
    """Return the answer fields in which to look for findings: those with a fixed list of values.

    A field is left out if the filter `where` already fixes its value. So are nets (headings that
    group codes), which would repeat the findings of their codes. Complaints and praise come first,
    and replace the tone field that they are derived from.
    """
    closed = [each for each in answers.paths.values() if each.listed and not each.nets]
    toned = [each for each in closed if each.tone]
    columns = {each.column for each in toned}
    closed = toned + [x for x in closed if not (x.tone or (x.is_tone and x.column in columns))]
    fixed = [answers.as_field(spec) for spec in where or ()]
    free = [each for each in closed if each not in fixed or (each.several and not each.is_part)]
    return free or closed


def _elsewhere(segments: Figures, whole: Figures) -> Floats:
    other_size = whole.size - segments.size
    other_size = other_size * (other_size > 1e-9 * whole.size)
    other_hits = whole.share * whole.size - segments.share * segments.size
    return ratio(other_hits, other_size, np.nan)
