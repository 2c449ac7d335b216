"""The search for findings: the commonest values, segments, changes, trends and drivers."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting.answers import BLANK, Answers, Names, Where, is_vague, several
from toolkit.counting.changes import change_findings, trend_findings, wave_findings
from toolkit.counting.estimates import FieldCounter
from toolkit.counting.fields import Coded
from toolkit.counting.gaps import Subject
from toolkit.counting.measures import Measure, number_fields
from toolkit.counting.periods import StrayDates, Timeline, timeline_of, without_stray_dates
from toolkit.counting.records import KINDS, Finding, Outcome
from toolkit.counting.score_gaps import Drivers, find_drivers
from toolkit.counting.scores import Scale, Scores
from toolkit.counting.segments import SegmentGaps, fields_to_test, segment_findings
from toolkit.counting.voices import Copies, count_copies, respondents_in
from toolkit.counting.waves import Baseline, Waves, waves_of
from toolkit.errors import ToolkitError, unknown
from toolkit.messages import Option, bare
from toolkit.tables import matching

_COMMONEST = 10


@dataclass(frozen=True)
class Scope:
    """The settings of a search for findings: which rows to count, and what to compare them by.

    The attributes that are not listed here are the arguments of `Result.findings`.

    Attributes:
        searches: How many searches are reported together, such as one for each survey question of a
            study. The 5% limit on false discoveries is divided among them.
        grouped: Whether each row is the answer for a group of input rows (`group_by`). A report can
            then be made from the groups' summaries, even if no field can be counted.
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
    grouped: bool = False


class Search:
    """Searches a run's answers for findings, by running all the significance tests at once.

    It compares segments and periods, and tests which answers go with a score, as `scope` asks. The
    results are in its attributes.

    Args:
        answers: The run's answers, with people's checks.
        scope: What to count and compare.
        baseline: An earlier run to compare with.
        find_new_topics: A function that returns findings about topics which only the recent rows
            have. It is called with this search, before the tests are run.

    Attributes:
        answers: The table, with any stray dates made blank.
        inside: The answered rows that meet `where`.
        counters: A `FieldCounter` for each field that is searched, complaints and praise first.
        complaints: The counter of the complaints, if the answers have tones.
        praise: The counter of the praise, if the answers have tones.
        measures: A `Measure` for the score column, if any, and for each numeric answer field.
        focus: The codes that the user asked to have reported first.
        timeline: The periods that are compared, if `scope.over` names a column of dates or waves.
        waves: Which rows are new since the `baseline` run and which are old, if one is given.
        findings: The findings about answer values, sorted by kind and then by importance.
        withheld: Significant differences that are not reported, since something else explains them.
        tests: For each kind of finding, the number of tests that had enough rows to be made.
        drivers: A record for every value that was tested against the score, largest impact first.
            Only those that are also in `findings` count as findings.
        measured: The findings, unreported differences and test counts for the `measures`.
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
        if scope.over is not None:
            self.answers, self.stray_dates = without_stray_dates(answers, scope.over)
        self.inside = self.answers.done & self.answers.meeting(scope.where)
        self._check_scope()
        self.counters, self.measures = self._counters(), self._measures()
        toned = {each.field.tone: each for each in reversed(self.counters)}
        self.complaints, self.praise = toned.get("complaints"), toned.get("praise")
        self.focus = self._focus()
        self.timeline: Timeline | None = None
        self.waves: Waves | None = None
        if scope.over is not None:
            weights = self.answers.weights(scope.weight, self.inside)
            self.timeline = timeline_of(
                self.answers, self.inside, weights, scope.over, scope.min_base
            )
        if baseline:
            self.waves = waves_of(answers, baseline, scope.weight, scope.where)
        self._new_topics = find_new_topics(self) if find_new_topics else []
        self._run_tests()

    @property
    def toned(self) -> bool:
        """Whether the answers have tones, so that complaints and praise are reported separately."""
        return self.complaints is not None

    @cached_property
    def topics(self) -> list[Any]:
        """The codes that are mostly mentioned in a neutral tone.

        Their mentions are tested in any tone, and not only as complaints or praise.
        """
        return self._neutral_topics(self.complaints.untoned) if self.complaints else []

    @cached_property
    def cuts(self) -> dict[Hashable, Coded]:
        """For each column that rows are compared by, which rows are in which of its segments."""
        return {spec: self.answers.cut(spec, bands=True) for spec in self.scope.by}

    @cached_property
    def copies(self) -> Copies:
        return count_copies(self.answers, self.inside)

    @cached_property
    def respondents(self) -> int | None:
        """How many people wrote the counted rows, if a column says who wrote each."""
        if self.scope.respondent is None:
            return None
        return len(np.unique(respondents_in(self.answers, self.scope.respondent)[self.inside]))

    @property
    def scores(self) -> Scores:
        """Each row's score, with notes on how its column was read."""
        return self.measures[0].ratings

    def _check_scope(self) -> None:
        answers, scope = self.answers, self.scope
        if not (answers.listed or number_fields(answers) or scope.grouped):
            raise ToolkitError(
                "Findings need a field with a closed list of values: an enum, a boolean or a list "
                "of them. ",
                Option("discover", python="toolkit.discover"),
                " finds such a list for free text.",
            )
        if not self.inside.any():
            raise ToolkitError(f"No row {'that meets where ' * bool(scope.where)}has an answer.")
        if scope.score is None and scope.scale is not None:
            raise ToolkitError(
                Option("scale"), " goes with ", Option("score"), ". Name the column of ratings too."
            )
        if scope.score is None and scope.nps:
            raise ToolkitError(
                bare("nps"), " goes with ", Option("score"), ". Name the column of ratings too."
            )
        if scope.respondent is not None:
            respondents_in(answers, scope.respondent)

    def _counters(self) -> list[FieldCounter]:
        answers, weight, where = self.answers, self.scope.weight, self.scope.where
        fields = fields_to_test(answers, where)
        counters = {each.name: FieldCounter(answers, each.name, weight, where) for each in fields}
        for counter in counters.values():
            if counter.field.tone and counter.field.untoned_name in counters:
                counter.untoned = counters[counter.field.untoned_name]  # saves counting it again
        return list(counters.values())

    def _measures(self) -> list[Measure]:
        answers, scope = self.answers, self.scope
        numbers = [Measure(answers, x, scope.weight, scope.where) for x in number_fields(answers)]
        if scope.score is None:
            return numbers
        score = Measure(
            answers,
            scope.score,
            scope.weight,
            scope.where,
            is_score=True,
            given_scale=scope.scale,
            nps=scope.nps,
            over=scope.over,
        )
        score.values  # noqa: B018 (a column that holds no scores is refused now, not on display)
        return [score, *(each for each in numbers if not each.is_cut_by(scope.score))]

    def _focus(self) -> list[Any]:
        codes = [x for counter in self.counters for x in counter.labels if not isinstance(x, bool)]
        found = []
        for name in [] if self.scope.focus is None else several(self.scope.focus):
            if not (alike := matching(name, codes)):
                raise unknown("theme", name, codes)
            found.append(alike[0])
        return list(dict.fromkeys(found))

    def _run_tests(self) -> None:
        self._segment_gaps: dict[tuple[Any, Hashable], SegmentGaps] = {}
        subjects = {counter: self._subject(counter) for counter in self.counters}
        regressions = [self._drivers([subjects[x] for x in terms]) for terms in self._regressions]
        self.drivers = sorted((x for each in regressions for x in each.every), key=_importance)
        outcome = _joined(
            [
                Outcome(self._new_topics),
                *(Outcome(list(_commonest(subject))) for subject in subjects.values()),
                *(part for subject in subjects.values() for part in self._compare(subject)),
                *(each.outcome for each in regressions),
            ]
        )
        self.findings, self.withheld, self.tests = outcome.findings, outcome.withheld, outcome.tests
        measured = (part for x in self.measures for part in self._compare(self._subject(x)))
        self.measured = _joined(measured)
        order = [measure.name for measure in self.measures]
        self.measured.findings = sorted(
            map(self._with_complaints, self.measured.findings), key=lambda x: order.index(x.field)
        )

    def _subject(self, counter: FieldCounter | Measure) -> Subject:
        scope = self.scope
        subject = Subject(counter, scope.min_base, scope.respondent, scope.by)
        if isinstance(counter, FieldCounter):
            # Only a code can swallow a new topic. If its rows make a tone rise, the tone has risen.
            column, find = counter.field.column, self.answers.find
            own = [found for found in self._new_topics if find(found.field).column == column]
            subject.new_topics = [row for found in own for row in found.rows.tolist()]
            subject.only = self._neutral_topics(counter) if self._toned(counter) else None
        return subject

    def _toned(self, mentions: FieldCounter) -> list[FieldCounter]:
        """Return the counters that count this field's codes as complaints and as praise, if any."""
        return [x for x in self.counters if x.field.tone and x.field.untoned_name == mentions.name]

    def _neutral_topics(self, mentions: FieldCounter) -> list[Any]:
        codes = len(mentions.field.listed)  # labels start with these, and may have a null after
        with_tone = sum(counter.whole.share[0, :codes] for counter in self._toned(mentions))
        is_neutral = with_tone < mentions.whole.share[0, :codes] / 2
        return [mentions.labels[at] for at in np.flatnonzero(is_neutral)]

    def _compare(self, subject: Subject) -> Iterator[Outcome]:
        """Test one field or measure between segments and over time."""
        counter, timeline, families = subject.counter, self.timeline, self._families
        tested = [
            SegmentGaps(subject, self.answers.name_of(spec), cut, counter.by(cut), families)
            for spec, cut in self.cuts.items()
            if not counter.is_cut_by(spec)
        ]
        self._segment_gaps |= {(counter.name, gaps.by): gaps for gaps in tested}
        yield segment_findings(tested)
        if self.waves:
            yield wave_findings(subject, self.waves, families)
        elif timeline:
            yield change_findings(subject, timeline, families)
        if timeline:
            yield trend_findings(subject, timeline, families)

    @cached_property
    def _regressions(self) -> list[list[FieldCounter]]:
        """The groups of fields whose values predict the score, one group for each regression.

        Complaints and praise form one group. A field that holds only a tone is in no group.
        """
        groups: dict[str, list[FieldCounter]] = {}
        for counter in self.counters if self.scope.score is not None else ():
            if not counter.field.is_tone and not self._toned(counter):
                groups.setdefault(counter.field.untoned_name, []).append(counter)
        return list(groups.values())

    def _drivers(self, subjects: list[Subject]) -> Drivers:
        score = self.measures[0]
        # Among rows with the same score, nothing could go with the score.
        columns = [spec for spec in self.scope.by if not score.is_cut_by(spec)]
        subjects = [replace(subject, columns=columns) for subject in subjects]
        return find_drivers(subjects, score.name, score.values, self._families)

    def _with_complaints(self, found: Finding) -> Finding:
        """If `found` says that a segment has a low score, attach the complaints commoner there.

        The complaints that lower the score most come first. Other findings are returned as is.
        """
        gaps = self.complaints and self._segment_gaps.get((self.complaints.name, found.by))
        if not gaps or found.kind != "segment" or found.field != self.scope.score:
            return found
        if found.is_higher:
            return found
        costs = {
            x.value: max(-x.coefficient.value, 0)
            for x in self.drivers
            if x.field == gaps.subject.counter.name
        }
        complaints = sorted(
            gaps.higher_in(gaps.labels.index(found.segment)),
            key=lambda x: (is_vague(x.value), -x.effect * costs.get(x.value, 0), -x.effect),
        )
        return replace(found, complaints=complaints)

    @cached_property
    def _families(self) -> int:
        """The number of sets (families) of tests that share the limit on false discoveries.

        Each field has one family for each column that it is compared by, one for change since the
        last period, and one for trend. Each regression on the score is a family too.
        """
        searched: list[FieldCounter | Measure] = [*self.counters, *self.measures]
        columns = sum(not each.is_cut_by(spec) for each in searched for spec in self.scope.by)
        change = bool(self.waves or self.timeline)
        trend = bool(self.timeline and len(self.timeline.steps) > 2)
        own = columns + len(searched) * (change + trend) + len(self._regressions)
        return own * self.scope.searches


def is_about_leftovers(finding: Finding) -> bool:
    """Whether a finding is about a catch-all value, such as "other", or about a blank segment.

    Such findings are listed after the others of their kind.
    """
    return (finding.value is not None and is_vague(finding.value)) or finding.segment == BLANK


def _importance(finding: Finding) -> tuple[int, bool, float]:
    return KINDS.index(finding.kind), is_about_leftovers(finding), -abs(finding.effect)


def _joined(parts: Iterable[Outcome]) -> Outcome:
    outcome = Outcome()
    for part in parts:
        outcome.add(part)
    outcome.findings.sort(key=_importance)
    return outcome


def _commonest(subject: Subject) -> Iterator[Finding]:
    counter, whole = subject.counter, subject.counter.whole
    ranked = np.argsort(-whole.share[0], kind="stable")
    for value in ranked[subject.reportable[ranked]][:_COMMONEST].tolist():
        label, rows = counter.labels[value], counter.rows_with(value)
        yield Finding("top", counter.name, label, whole.figure(0, value), whole.base.item(), rows)
