"""Which fields, themes and findings of a search matter most to a reader."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting import FieldCounter, Figures, Finding, Measure, Search, is_vague
from toolkit.counting.fields import Coded
from toolkit.counting.records import KINDS
from toolkit.mentions import is_tone_scale, layouts

Counted = FieldCounter | Measure

LEVEL = 0.85
"""A runner-up is about level with the first from this part of its share or its cost."""

_ANY: Any = object()
_NAMES_OF_THEMES = re.compile(r"(?i)code|theme|topic|categor|intent|issue|subject|aspect|mention")
# A complaint about things in general says nothing about what to fix.
_GENERAL = re.compile(r"(?i)(overall|general)(\W+(satisfaction|experience|impression|opinion))?")


class Highlights:
    """Selects and ranks the fields, themes and findings of a `Search` that a brief should stress.

    Attributes:
        findings: Those about answers and those about means, by kind.
        withheld: The significant gaps of both sorts that have another explanation.
        counters: The searched fields, by name.
        measures: The score and the number fields, by name.
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        every = [*search.measured.findings, *search.findings]
        self.findings = sorted(every, key=lambda found: KINDS.index(found.kind))
        self.withheld = [*search.measured.withheld, *search.withheld]
        self.counters = {counter.field.name: counter for counter in search.counters}
        self.measures = {measure.name: measure for measure in search.measures}
        self.score = next((measure for measure in search.measures if measure.is_score), None)
        self._figures: dict[tuple[int, int], Figures] = {}

    @cached_property
    def themes(self) -> FieldCounter | None:
        """The field that says what the rows are about, whatever their tone."""
        plain = [each for each in self.search.counters if not each.field.tone]
        named = [each for each in plain if is_about_themes(each)]
        return max(named, key=lambda counter: len(counter.labels), default=None)

    @cached_property
    def tones(self) -> FieldCounter | None:
        """The field that says which rows are negative, or have a complaint, and which do not."""
        search = self.search
        for counter in search.counters:
            if is_row_tone(counter):
                return counter
        if not search.complaints:
            return None
        layout = layouts(search.answers.fields).get(search.complaints.field.column)
        if not layout or {str(tone).lower() for tone in layout.tones} - {"neutral"} != {
            "negative",
            "positive",
        }:
            return None
        name = layout.field_name("tone")
        return FieldCounter(search.answers, name, search.scope.weight, search.scope.where)

    @cached_property
    def main(self) -> FieldCounter | None:
        """The field that the brief is chiefly about."""
        others = (counter for counter in self.search.counters)
        return self.search.complaints or self.themes or self.tones or next(others, None)

    @cached_property
    def costly(self) -> list[Finding]:
        """The findings for values of the main field that go with a lower score, largest impact
        first.
        """
        drivers = self.find("driver", of=self.main) if self.main else []
        return sorted((x for x in drivers if x.effect < 0), key=lambda found: found.effect)

    @cached_property
    def contrary(self) -> list[Finding]:
        """Complaints that go with a higher score, and praise that goes with a lower one."""
        return [
            found
            for found in self.find("driver")
            if self.counters[found.field].field.tone
            == ("complaints" if found.effect > 0 else "praise")
        ]

    @cached_property
    def focus(self) -> dict[Any, FieldCounter]:
        """For each theme that the user named in `focus`, the counter to report it from.

        That is usually the complaints, but all mentions for a theme that is mostly neutral.
        """
        search = self.search
        return {
            value: next(
                counter
                for counter in (
                    self.themes if value in search.topics else self.main,
                    *search.counters,
                )
                if counter and value in counter.labels
            )
            for value in search.focus
        }

    def level_with(self, first: Finding) -> list[Finding]:
        """Return the other themes that may lower the score as much as `first`,
        significant or not.
        """
        least = np.fmax(LEVEL * first.effect, first.impact.high)
        return [
            term
            for term in self.search.drivers
            if term.field == first.field and term is not first and is_specific(term.value)
            if term.effect <= least and term.effect < 0
        ]

    @cached_property
    def hardest_hitting(self) -> Finding | None:
        """Of the themes that lower the score, the one with the largest effect per row, however
        rare.
        """
        specific = (found for found in self.costly if not is_vague(found.value))
        return min(specific, key=lambda found: found.coefficient.value, default=None)

    @cached_property
    def priorities(self) -> list[Any]:
        """The main field's themes in order of priority: the user's `focus`, costliest, then
        commonest.
        """
        if not self.main:
            return []
        ranked = [found.value for found in [*self.costly, *self.commonest(self.main)]]
        focus = [value for value, counter in self.focus.items() if counter is self.main]
        return list(dict.fromkeys([*focus, *filter(is_specific, ranked)]))

    def find(
        self, *kinds: str, of: Counted | None = None, value: Any = _ANY, by: Hashable = _ANY
    ) -> list[Finding]:
        """The findings of these kinds that are `of` one field, about a `value` or `by` a column."""
        return [
            found
            for found in self.findings
            if found.kind in kinds
            and (of is None or self.source_of(found) is of)
            and (value is _ANY or found.value == value)
            and (by is _ANY or found.by == by)
        ]

    def source_of(self, found: Finding) -> Counted:
        return self.measures[found.field] if found.value is None else self.counters[found.field]

    def commonest(self, counter: FieldCounter) -> list[Finding]:
        """The values that occur, the commonest first, without remainders such as "other"."""
        found = [x for x in self.find("top", of=counter) if len(x.rows) and not is_vague(x.value)]
        return sorted((x for x in found if x.value is not False), key=lambda x: -x.figure.value)

    def figures(self, counted: Counted, cut: Coded) -> Figures:
        """A field's shares or a measure's means in each segment. Each is counted only once."""
        if (key := (id(counted), id(cut))) not in self._figures:
            self._figures[key] = counted.by(cut)
        return self._figures[key]

    @cached_property
    def cuts(self) -> dict[Hashable, Coded]:
        """The segments of each column of `by`, under the name that findings have for it."""
        return {self.search.answers.name_of(spec): cut for spec, cut in self.search.cuts.items()}

    def rank_of(self, found: Finding) -> tuple[bool, bool]:
        """Whether a finding's segment is the most extreme: among the large segments, and
        among all.
        """
        source, cut = self.source_of(found), self.cuts[found.by]
        figures = self.figures(source, cut)
        column = source.labels.index(found.value)
        values = figures.share[:, column] * (1 if found.is_higher else -1)
        beyond = values > values[cut.labels.index(found.segment)] + 1e-9
        return not (beyond & self.large_segments(source, found.by)).any(), not beyond.any()

    def large_segments(self, counted: Counted, by: Hashable) -> np.ndarray:
        """Which of a column's segments have enough rows to be shown and compared."""
        bases = self.figures(counted, self.cuts[by]).base[:, 0].round(6)
        return np.asarray((bases >= self.search.scope.min_base) & (bases > 0))

    def rows_in(self, counted: Counted, cut: Coded) -> np.ndarray:
        """How many counted rows each segment has, whatever their weights."""
        return np.bincount(cut.codes, counted.inside[cut.rows], len(cut.labels))


def is_about_themes(counter: FieldCounter) -> bool:
    """Whether a field's values are subjects, unlike those of a priority or a risk level."""
    field = counter.field
    is_named_so = _NAMES_OF_THEMES.search(field.name) or "origins" in field.spec
    return field.spec["type"] == "enum" and not is_tone_scale(field.spec) and bool(is_named_so)


def is_row_tone(counter: FieldCounter) -> bool:
    return not counter.field.several and is_tone_scale(counter.field.spec)


def is_specific(value: Any) -> bool:
    """Whether somebody could act on a theme, unlike on "other" or "Overall satisfaction"."""
    return not is_vague(value) and not _GENERAL.fullmatch(str(value))


def label_of(counter: FieldCounter, tone: str) -> Any:
    """A tone as this field spells it, such as "Negative"."""
    return next(label for label in counter.labels if str(label).lower() == tone)
