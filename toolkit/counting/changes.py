"""What rose or fell: since the period before, over the longer run, or since an earlier run."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toolkit.counting.estimates import FieldCounter, Figures
from toolkit.counting.fields import Coded
from toolkit.counting.gaps import Objection, ShareGaps, Subject, Verdict, judge, z_needed
from toolkit.counting.measures import Measure
from toolkit.counting.mirrors import without_mirror_images
from toolkit.counting.periods import Timeline
from toolkit.counting.records import Doubt, Finding, Kind, Outcome, Window, summarise
from toolkit.counting.significance import Groups, p_value, z_score
from toolkit.counting.statistics import Flags, ratio
from toolkit.counting.trends import Shape, best_shapes
from toolkit.counting.waves import Waves

_NOW, _BEFORE = 0, 1
# A trend is seasonal unless it differs from the same periods a year earlier by this z-score.
_BEYOND_SEASON = 3


class TimeGaps(ShareGaps):
    """Tests whether each value's share differs between recent rows and earlier rows.

    Args:
        subject: The answer field or score to test, with the settings of its tests.
        kind: The label that the resulting findings get: "change" or "trend".
        by: The name of the column that gives each row's period. None if two runs are compared.
        sides: A group number for each row: 0 if it is recent and 1 if it is earlier. Rows with a
            higher number are not compared.
        figures: Each value's share in each of those groups.
        window: The labels of the recent periods and of the earlier ones, for the report.
    """

    def __init__(
        self,
        subject: Subject,
        kind: Kind,
        by: Hashable,
        sides: Coded,
        figures: Figures,
        window: Window,
    ) -> None:
        self.kind, self.figures, self.window = kind, figures, window
        self.segment = window.now[-1]
        members = sides.matrix(subject.counter.size)[:, [_NOW]]
        gap = figures.share[[_NOW]] - figures.share[[_BEFORE]]
        super().__init__(subject, by, members, sides.codes <= _BEFORE, gap)

    def objections(self) -> Iterator[Objection]:
        yield from super().objections()
        if self.subject.new_topics:
            # The nearest code takes in the rows of a topic that has none, and so seems to rise.
            counter = self.subject.counter
            others = self.voices.among(~np.isin(np.arange(counter.size), self.subject.new_topics))
            z = Groups(self.members, others).fisher_test(counter.final)
            yield Objection("new topic", z * self.direction)

    def finding(self, _: int, value: int) -> Finding:
        counter, figures = self.subject.counter, self.figures
        now, before = figures.figure(_NOW, value), figures.figure(_BEFORE, value)
        rows_per_weight = ratio(self.subject.rows_counted, counter.whole.size).item()
        return Finding(
            self.kind,
            counter.name,
            counter.labels[value],
            now,
            base=figures.base[_NOW, 0],
            rows=self.rows_with(_NOW, value),
            by=self.by,
            segment=self.segment,
            against=before,
            effect=(now.value - before.value) * figures.size[_NOW, 0] * rows_per_weight,
            window=self.window,
        )


def change_findings(subject: Subject, timeline: Timeline, families: int) -> Outcome:
    """Find the values whose share rose or fell in the latest period, against the one before.

    `families` is the number of sets of tests that share the limit on false discoveries.
    """
    before, now = timeline.steps[-2:]
    gaps = _between(subject, "change", timeline, now, before)
    outcome = _judged([gaps], families)
    outcome.findings = _with_year_before(outcome.findings, subject, timeline, now)
    return outcome


def trend_findings(subject: Subject, timeline: Timeline, families: int) -> Outcome:
    """Find the values whose share has moved to a new level, or has drifted over the periods."""
    counter = subject.counter
    if len(timeline.steps) < 3:
        return Outcome()
    steps = _merged(timeline.cut, timeline.steps).matrix(counter.size)[:, : len(timeline.steps)]
    sums, _ = Groups(steps, subject.voices).sums(counter.final)
    shapes = best_shapes(sums, of_numbers=subject.is_number)
    family = []
    for shape in dict.fromkeys(shape for shape, _ in shapes.values()):
        penalties = np.full(len(counter.labels), np.nan)
        for value, (own_shape, penalty) in shapes.items():
            penalties[value] = penalty if own_shape == shape else np.nan
        family.append(_trend(subject, timeline, shape, penalties))
    searched = int(subject.reportable.sum())
    unremarkable = searched - sum(int(gaps.testable.sum()) for gaps in family)
    outcome = _judged(family, families, unremarkable)
    outcome.tests = {"trend": searched}
    return outcome


def wave_findings(subject: Subject, waves: Waves, families: int) -> Outcome:
    """Find the values whose share rose or fell between an earlier run's rows and the new rows."""
    ours = subject.counter
    if waves.stacked:
        # Each run has already chosen its rows by its own spelling of the kept columns.
        where = {k: v for k, v in (ours.where or {}).items() if ours.answers.as_field(k)}
        if isinstance(ours, Measure):
            ours = ours.on(waves.answers, where, waves.meets, waves.new)
        else:
            ours = FieldCounter(waves.answers, ours.name, ours.weight, where, waves.meets)
        subject = replace(subject, counter=ours)
    codes = np.where(waves.new, _NOW, np.where(waves.old, _BEFORE, 2))
    sides = Coded(np.arange(len(codes)), codes, ["new", "old", "neither"])
    figures = subject.counter.by(sides, apart=waves.stacked)
    window = Window([waves.label], ["the earlier run"])
    return _judged([TimeGaps(subject, "change", None, sides, figures, window)], families)


def _between(
    subject: Subject, kind: Kind, timeline: Timeline, now: list[int], before: list[int]
) -> TimeGaps:
    sides = _merged(timeline.cut, [now, before])
    window = Window(timeline.labels(now), timeline.labels(before))
    return TimeGaps(subject, kind, timeline.column, sides, subject.counter.by(sides), window)


def _trend(subject: Subject, timeline: Timeline, shape: Shape, penalties: Any) -> TimeGaps:
    """Set up the test of one shape of trend: a jump to a new level, or a gradual drift.

    Only the values that this shape fits best are tested. For each of them, `penalties` has the
    factor by which to multiply its p-value, because many shapes were tried. It has NaN for the
    other values.
    """
    now, before = ([p for at in x for p in timeline.steps[at]] for x in (shape.now, shape.before))
    gaps = _between(subject, "trend", timeline, now, before)
    gaps.window = gaps.window._replace(gradual=shape.gradual)
    gaps.segment = timeline.cut.labels[timeline.steps[shape.start][0]]
    gaps.search_penalty = penalties
    gaps.testable = gaps.testable & ~np.isnan(penalties) & ~_is_seasonal(gaps, timeline, now)
    return gaps


def _is_seasonal(gaps: TimeGaps, timeline: Timeline, now: list[int]) -> Flags:
    """Return a mask of the values whose trend may only be seasonal.

    Those are the values whose share in the periods `now` has not clearly moved beyond their share
    in the same periods a year earlier.
    """
    counter = gaps.subject.counter
    earlier = timeline.year_before(now)
    sides = _merged(timeline.cut, [now, earlier]).matrix(counter.size)[:, [_NOW, _BEFORE]]
    sums, _ = Groups(sides, gaps.subject.voices).sums(counter.final)
    bases, hits = sums.kish_base, sums.mean * sums.kish_base
    z = gaps.subject.two_sample_z(hits[_NOW], bases[_NOW], hits[_BEFORE], bases[_BEFORE])
    is_known = bases[_BEFORE] >= max(gaps.subject.min_base, 1)
    return np.asarray(is_known & (z * gaps.direction < _BEYOND_SEASON))


def _with_year_before(
    findings: list[Finding], subject: Subject, timeline: Timeline, now: list[int]
) -> list[Finding]:
    """Add to each finding its value's share in the same periods a year earlier, if it is known.

    That lets a reader see whether a rise is only seasonal.
    """
    earlier = timeline.year_before(now)
    if not findings or not earlier or set(earlier) & set(timeline.steps[-2]):
        return findings
    figures = subject.counter.by(_merged(timeline.cut, [earlier]))
    if figures.base[0, 0] < max(subject.min_base, 1):
        return findings
    shares = dict(zip(subject.counter.labels, figures.share[0], strict=True))
    periods = timeline.labels(earlier)
    return [
        replace(x, window=x.window._replace(year_before=periods, share_year_before=shares[x.value]))
        for x in findings
        if x.window
    ]


def _judged(family: Sequence[TimeGaps], families: int, unremarkable: int = 0) -> Outcome:
    verdicts = judge(family, families, unremarkable)
    doubts = [
        Doubt(gaps, *item)
        for gaps, verdict in zip(family, verdicts, strict=True)
        for item in verdict.withheld.items()
    ]
    tests = {gaps.kind: int(gaps.testable.sum()) for gaps in family}
    findings = _findings(family, verdicts, z_needed(verdicts, families, unremarkable))
    return Outcome(list(findings), summarise(doubts), tests)


def _findings(
    family: Sequence[TimeGaps], verdicts: Sequence[Verdict], least_z: float
) -> Iterator[Finding]:
    """Yield a finding for each significant change, unless it is a side effect of a larger one.

    When one value's share rises sharply, the shares of others fall, and those falls are left out.
    That holds even if the rise itself is not reported, as with a seasonal peak.
    """
    for gaps, verdict in zip(family, verdicts, strict=True):
        needed = float(z_score(p_value(least_z) / np.nanmax(gaps.search_penalty)))
        for cell in without_mirror_images(gaps, verdict.passed | (gaps.z > least_z), needed):
            if verdict.passed[cell]:
                yield replace(gaps.finding(*cell), q=verdict.q[cell])


def _merged(cut: Coded, groups: Sequence[Sequence[int]]) -> Coded:
    """Merge each group of periods into one segment. The remaining periods are numbered
    after them.
    """
    grouped = {period: at for at, periods in enumerate(groups) for period in periods}
    rest = [period for period in range(len(cut.labels)) if period not in grouped]
    places = grouped | {period: len(groups) + at for at, period in enumerate(rest)}
    codes = np.array([places[period] for period in range(len(cut.labels))], np.intp)
    return Coded(cut.rows, codes[cut.codes], list(range(len(groups) + len(rest))))
