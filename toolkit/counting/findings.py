"""The search for findings: the commonest values, segments, changes, trends and drivers."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toolkit.counting.answers import BLANK, Answers, Where, is_vague
from toolkit.counting.changes import change_findings, trend_findings, wave_findings
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded
from toolkit.counting.gaps import Subject
from toolkit.counting.periods import StrayDates, Timeline, timeline_of, without_stray_dates
from toolkit.counting.records import KINDS, Figure, Finding, Outcome
from toolkit.counting.score_gaps import driver_findings
from toolkit.counting.scores import Scale, Scores, read_scores
from toolkit.counting.segments import fields_to_test, segment_findings
from toolkit.counting.voices import Copies, count_copies, respondents_in
from toolkit.counting.waves import Baseline, Waves, waves_of
from toolkit.errors import ToolkitError
from toolkit.messages import Option

_COMMONEST = 10


@dataclass(frozen=True)
class Scope:
    """Which rows are counted, and what they are compared by. `Result.findings` explains each."""

    by: Sequence[Hashable] = ()
    over: Hashable = None
    score: Hashable = None
    weight: Hashable = None
    where: Where = None
    min_base: float = 30
    respondent: Hashable = None
    scale: Scale = None


class Search:
    """Runs every test that a scope calls for.

    Attributes:
        answers: The table, with any stray dates made blank.
        counters: One for each field that is searched.
        timeline: The periods of `over`, if it is given.
        waves: The new rows and the old, if there is a `baseline`.
        findings: By kind, and then the most important first.
        withheld: The significant gaps that have another explanation.
        tests: How many tests of each kind had enough rows.
    """

    def __init__(self, answers: Answers, scope: Scope, baseline: Baseline | None = None) -> None:
        self.scope, self.baseline = scope, baseline
        self.answers, self.stray_dates = answers, StrayDates([], [])
        self.timeline: Timeline | None = None
        self.waves: Waves | None = None
        if scope.over is not None:
            self.answers, self.stray_dates = without_stray_dates(answers, scope.over)
        self.counters = self._counters()
        if scope.over is not None:
            self.timeline = timeline_of(self.counters[0], scope.over, scope.min_base)
        if baseline:
            self.waves = waves_of(answers, baseline, scope.weight, scope.where)
        outcome = Outcome()
        for counter in self.counters:
            for part in self._search(counter):
                outcome.add(part)
        self.findings = sorted(outcome.findings, key=_importance)
        self.withheld, self.tests = outcome.withheld, outcome.tests

    @cached_property
    def cuts(self) -> dict[Hashable, Coded]:
        """The segments of each column of `by`."""
        return {spec: self.answers.cut(spec, bands=True) for spec in self.scope.by}

    @cached_property
    def copies(self) -> Copies:
        return count_copies(self.answers, self.counters[0].inside)

    @cached_property
    def respondents(self) -> int | None:
        """How many people wrote the counted rows, if a column says who wrote each."""
        if self.scope.respondent is None:
            return None
        numbers = respondents_in(self.answers, self.scope.respondent)
        return len(np.unique(numbers[self.counters[0].inside]))

    @cached_property
    def scores(self) -> Scores:
        """Each row's score, with notes on how its column was read."""
        _, column = self.answers.kept(self.scope.score)
        labels = self.answers.value_labels_of(column)
        return read_scores(column, self.scope.scale, labels, among=self.counters[0].inside)

    def _counters(self) -> list[FieldCounter]:
        answers, where = self.answers, self.scope.where
        if not (fields := fields_to_test(answers, where)):
            raise ToolkitError(
                "Findings need a field with a closed list of values: an enum, a boolean or a list "
                "of them. ",
                Option("discover", python="toolkit.discover"),
                " finds such a list for free text.",
            )
        if not len(answers.rows(where)):
            raise ToolkitError(f"No row {'that meets where ' * bool(where)}has an answer.")
        if self.scope.scale is not None and self.scope.score is None:
            raise ToolkitError(Option("scale"), " goes with ", Option("score"), ".")
        if self.scope.respondent is not None:
            respondents_in(answers, self.scope.respondent)
        return [FieldCounter(answers, field.name, self.scope.weight, where) for field in fields]

    def _search(self, counter: FieldCounter) -> Iterator[Outcome]:
        scope, timeline, families = self.scope, self.timeline, self._families()
        subject = Subject(counter, scope.min_base, scope.respondent, scope.by)
        yield Outcome(list(_commonest(subject)))
        cuts = {
            self.answers.name_of(spec): cut
            for spec, cut in self.cuts.items()
            if not counter.is_cut_by(spec)
        }
        yield segment_findings(subject, cuts, families)
        if self.waves:
            yield wave_findings(subject, self.waves, families)
        elif timeline:
            yield change_findings(subject, timeline, families)
        if timeline:
            yield trend_findings(subject, timeline, families)
        if scope.score is not None:
            yield driver_findings(subject, scope.score, self.scores.values, families)

    def _families(self) -> int:
        """A family is the tests of one field: by one column, for change, for trend or by score."""
        columns = sum(not c.is_cut_by(spec) for c in self.counters for spec in self.scope.by)
        change = bool(self.waves or self.timeline)
        trend = bool(self.timeline and len(self.timeline.steps) > 2)
        return columns + len(self.counters) * (change + trend + (self.scope.score is not None))


def is_about_leftovers(finding: Finding) -> bool:
    """Whether a finding is about a catch-all value or a blank segment. Those come last."""
    return is_vague(finding.value) or finding.segment == BLANK


def _importance(finding: Finding) -> tuple[int, bool, float]:
    return KINDS.index(finding.kind), is_about_leftovers(finding), -abs(finding.effect)


def _commonest(subject: Subject) -> Iterator[Finding]:
    counter, whole = subject.counter, subject.counter.whole
    ranked = np.argsort(-whole.share[0], kind="stable")
    for value in ranked[subject.reportable[ranked]][:_COMMONEST].tolist():
        share = Figure(whole.share[0, value], whole.low[0, value], whole.high[0, value])
        label, rows = counter.labels[value], counter.rows_with(value)
        yield Finding("top", counter.field.name, label, share, whole.base.item(), rows)
