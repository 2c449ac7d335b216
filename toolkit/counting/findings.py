"""The search for findings: the commonest values, segments, changes, trends and drivers."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting.answers import BLANK, Answers, Names, Where, is_vague, several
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
from toolkit.errors import ToolkitError, unknown
from toolkit.messages import Option
from toolkit.tables import matching

_COMMONEST = 10


@dataclass(frozen=True)
class Scope:
    """Which rows are counted, and what they are compared by. `Result.findings` explains each.

    Attributes:
        searches: The number of searches that share the 5% of false discoveries, such as one for
            each question of a study.
    """

    by: Sequence[Hashable] = ()
    over: Hashable = None
    score: Hashable = None
    weight: Hashable = None
    where: Where = None
    min_base: float = 30
    respondent: Hashable = None
    scale: Scale = None
    nps: bool = False
    focus: Any = ()
    rename: Mapping[Any, Names] | None = None
    searches: int = 1


class Search:
    """Runs every test that a scope calls for.

    Args:
        answers: The table.
        scope: What to count and compare.
        baseline: An earlier run to compare with.
        find_new_topics: Called before the tests, once the rows and periods are known. It returns
            findings of the kind "new".

    Attributes:
        answers: The table, with any stray dates made blank.
        counters: One for each field that is searched. Complaints and praise come first.
        complaints: The counter of the complaints, if the answers have tones.
        praise: That of the praise.
        focus: The codes that the scope's `focus` names.
        timeline: The periods of `over`, if it is given.
        waves: The new rows and the old, if there is a `baseline`.
        findings: By kind, and then the most important first.
        withheld: The significant gaps that have another explanation.
        tests: How many tests of each kind had enough rows.
    """

    def __init__(
        self,
        answers: Answers,
        scope: Scope,
        baseline: Baseline | None = None,
        find_new_topics: Callable[["Search"], list[Finding]] | None = None,
    ) -> None:
        self.scope, self.baseline = scope, baseline
        if scope.rename:
            answers = answers.with_names(scope.rename)
        self.answers, self.stray_dates = answers, StrayDates([], [])
        self.timeline: Timeline | None = None
        self.waves: Waves | None = None
        if scope.over is not None:
            self.answers, self.stray_dates = without_stray_dates(answers, scope.over)
        self.counters = self._counters()
        toned = {each.field.tone: each for each in reversed(self.counters)}
        self.complaints, self.praise = toned.get("complaints"), toned.get("praise")
        self.focus = self._focus()
        if scope.over is not None:
            self.timeline = timeline_of(self.counters[0], scope.over, scope.min_base)
        if baseline:
            self.waves = waves_of(answers, baseline, scope.weight, scope.where)
        self._new_topics = find_new_topics(self) if find_new_topics else []
        outcome = Outcome([*self._new_topics])
        for counter in self.counters:
            for part in self._search(counter):
                outcome.add(part)
        self.findings = sorted(outcome.findings, key=_importance)
        self.withheld, self.tests = outcome.withheld, outcome.tests

    @property
    def toned(self) -> bool:
        """Whether the findings are about complaints and praise."""
        return self.complaints is not None

    @cached_property
    def topics(self) -> list[Any]:
        """The codes that are mostly neither complaint nor praise. Their mentions are searched."""
        return self._neutral_topics(self.complaints.untoned) if self.complaints else []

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
        counters = [FieldCounter(answers, each.name, self.scope.weight, where) for each in fields]
        codes = {each.field.column: each for each in counters if each.field.is_part}
        for counter in counters:
            if counter.field.tone and counter.field.column in codes:
                counter.untoned = codes[counter.field.column]  # saves counting them again
        return counters

    def _focus(self) -> list[Any]:
        codes = [x for counter in self.counters for x in counter.labels if not isinstance(x, bool)]
        found = []
        for name in [] if self.scope.focus is None else several(self.scope.focus):
            if not (alike := matching(name, codes)):
                raise unknown("theme", name, codes)
            found.append(alike[0])
        return list(dict.fromkeys(found))

    def _toned(self, counter: FieldCounter) -> list[FieldCounter]:
        """The complaints and praise in the counter's answer column, if it has any."""
        return [x for x in self.counters if x.field.tone and x.field.column == counter.field.column]

    def _neutral_topics(self, mentions: FieldCounter) -> list[Any]:
        with_tone = sum(counter.whole.share[0] for counter in self._toned(mentions))
        return [
            mentions.labels[at] for at in np.flatnonzero(with_tone < mentions.whole.share[0] / 2)
        ]

    def _search(self, counter: FieldCounter) -> Iterator[Outcome]:
        scope, timeline, families = self.scope, self.timeline, self._families()
        has_tones = self._toned(counter) and not counter.field.tone
        only = self._neutral_topics(counter) if has_tones else None
        new_rows = [row for found in self._new_topics for row in found.rows.tolist()]
        subject = Subject(counter, scope.min_base, scope.respondent, scope.by, only, new_rows)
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
        others = len(self.counters) * (change + trend + (self.scope.score is not None))
        return (columns + others) * self.scope.searches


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
