"""Which fields, themes and findings of a search matter most to a reader."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from toolkit.counting import FieldCounter, Figures, Finding, Measure, Search, is_vague
from toolkit.counting.fields import Coded
from toolkit.counting.records import KINDS
from toolkit.embeddings import words_of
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
        findings: All findings, about both answer shares and averages, sorted by their kind.
        withheld: The statistically significant differences that are not reported, because something
            else may explain them.
        counters: The `FieldCounter` of each categorical answer field, by the field's name.
        measures: The `Measure` of the score column and of each numeric answer field, by name.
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
        """The counter of the answer field that holds the rows' themes (topics), or None.

        It counts complaints and praise together. If several fields hold themes, the one with the
        most values is chosen.
        """
        plain = [each for each in self.search.counters if not each.field.tone]
        named = [each for each in plain if is_about_themes(each)]
        return max(named, key=lambda counter: len(counter.labels), default=None)

    @cached_property
    def tones(self) -> FieldCounter | None:
        """The counter of the answer field that tells negative rows from positive ones, or None.

        That is the field with each row's overall sentiment or, failing that, the tones of its
        mentions.
        """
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
        """The counter of the answer field that the report is chiefly about, or None.

        It is the first that exists of the complaints, the themes, the sentiment, and any other
        field.
        """
        others = (counter for counter in self.search.counters)
        return self.search.complaints or self.themes or self.tones or next(others, None)

    @cached_property
    def costly(self) -> list[Finding]:
        """The findings that a theme of the main answer field goes with a lower score.

        The theme that lowers the overall average most comes first.
        """
        drivers = self.find("driver", of=self.main) if self.main else []
        return sorted((x for x in drivers if x.effect < 0), key=lambda found: found.effect)

    @cached_property
    def contrary(self) -> list[Finding]:
        """The findings that link a complaint to a higher score, or praise to a lower score."""
        return [
            found
            for found in self.find("driver")
            if self.counters[found.field].field.tone
            == ("complaints" if found.effect > 0 else "praise")
        ]

    @cached_property
    def focus(self) -> dict[Any, FieldCounter]:
        """Maps each theme that the user named in `focus` to the counter that supplies its figures.

        That is usually the counter of complaints. For a theme that is mostly mentioned neutrally,
        it is the counter of all mentions.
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
        """Return the other themes that may lower the average score about as much as `first` does.

        A theme is included if its estimated effect is close to that of `first`, or within the
        interval of `first`, even if the effect is not statistically significant.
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
        """The finding for the theme that lowers the score most in each row that has it, or None.

        How common the theme is plays no part.
        """
        specific = (found for found in self.costly if not is_vague(found.value))
        return min(specific, key=lambda found: found.coefficient.value, default=None)

    @cached_property
    def priorities(self) -> list[Any]:
        """The themes of the main answer field, in the order in which the report should cover them.

        The user's `focus` themes come first, then those that lower the score most, then the
        commonest.
        """
        if not self.main:
            return []
        ranked = [found.value for found in [*self.costly, *self.commonest(self.main)]]
        focus = [value for value, counter in self.focus.items() if counter is self.main]
        return list(dict.fromkeys([*focus, *filter(is_specific, ranked)]))

    def leading(self, counter: FieldCounter) -> list[Any]:
        """The three values of a field that the report has most to say about."""
        commonest = [found.value for found in self.commonest(counter)]
        return (self.priorities if counter is self.main else commonest)[:3]

    def find(
        self, *kinds: str, of: Counted | None = None, value: Any = _ANY, by: Hashable = _ANY
    ) -> list[Finding]:
        """Return the findings of the given kinds, such as "segment" or "trend".

        Each optional argument narrows the list: `of` to one answer field or score, `value` to one
        answer value, and `by` to the comparisons by one column.
        """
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
        """Return a finding for each of a field's values that occurs in the data, commonest first.

        Catch-all values such as "other", and the value False, are left out.
        """
        found = [x for x in self.find("top", of=counter) if len(x.rows) and not is_vague(x.value)]
        return sorted((x for x in found if x.value is not False), key=lambda x: -x.figure.value)

    def figures(self, counted: Counted, cut: Coded) -> Figures:
        """Return a field's shares, or a score's means, in each segment. The result is cached.

        `cut` assigns the rows to segments.
        """
        if (key := (id(counted), id(cut))) not in self._figures:
            self._figures[key] = counted.by(cut)
        return self._figures[key]

    @cached_property
    def cuts(self) -> dict[Hashable, Coded]:
        """For each column in `by`, keyed by name, the segment that each row belongs to."""
        return {self.search.answers.name_of(spec): cut for spec, cut in self.search.cuts.items()}

    def rank_of(self, found: Finding) -> tuple[bool, bool]:
        """Return whether a finding's segment has the most extreme figure, as a pair of booleans.

        The first compares it with the segments that have enough rows to test, and the second with
        all segments. "Extreme" means highest or lowest, in the direction of the finding.
        """
        source, cut = self.source_of(found), self.cuts[found.by]
        figures = self.figures(source, cut)
        column = source.labels.index(found.value)
        values = figures.share[:, column] * (1 if found.is_higher else -1)
        beyond = values > values[cut.labels.index(found.segment)] + 1e-9
        return not (beyond & self.large_segments(source, found.by)).any(), not beyond.any()

    def large_segments(self, counted: Counted, by: Hashable) -> np.ndarray:
        """Return a boolean for each segment of the column `by`: has it enough rows to compare?"""
        bases = self.figures(counted, self.cuts[by]).base[:, 0].round(6)
        return np.asarray((bases >= self.search.scope.min_base) & (bases > 0))

    def rows_in(self, counted: Counted, cut: Coded) -> np.ndarray:
        """Count each segment's rows that contribute to a field or score, ignoring weights."""
        return np.bincount(cut.codes, counted.inside[cut.rows], len(cut.labels))


def is_about_themes(counter: FieldCounter) -> bool:
    """Return whether an answer field holds topics, rather than ratings such as priority or risk.

    It does if it is an enum that came from a codebook, or has a name such as "theme" or "category".
    """
    field = counter.field
    is_named_so = _NAMES_OF_THEMES.search(field.name) or "origins" in field.spec
    return field.spec["type"] == "enum" and not is_tone_scale(field.spec) and bool(is_named_so)


def is_row_tone(counter: FieldCounter) -> bool:
    return not counter.field.several and is_tone_scale(counter.field.spec)


def is_specific(value: Any) -> bool:
    """Return whether a theme is specific enough to act on.

    Catch-alls such as "other" and "Overall satisfaction" are not.
    """
    return not is_vague(value) and not _GENERAL.fullmatch(str(value))


def goes_without_saying(found: Finding) -> bool:
    """Whether a finding only says that a segment, such as "Trading", talks about its own name."""
    segment, theme = (set(words_of(str(name))) for name in (found.segment, found.value or ""))
    return found.is_higher and bool(segment) and segment <= theme


def label_of(counter: FieldCounter, tone: str) -> Any:
    """Return the field's own spelling of a lower-case `tone`, such as "Negative" for "negative"."""
    return next(label for label in counter.labels if str(label).lower() == tone)
