"""The sections of a brief that compare segments, and those that follow figures over time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from toolkit.charts import short
from toolkit.counting import BLANK, FieldCounter, Finding, Measure, is_about_leftovers, is_vague
from toolkit.counting.fields import Coded
from toolkit.reporting import charts
from toolkit.reporting.brief import Bar, BarChart, Block, LineChart, LineCharts, Section, Sentence
from toolkit.reporting.charts import MOST_COLUMNS, Scale, Segments, first_of
from toolkit.reporting.highlights import (
    Counted,
    goes_without_saying,
    is_row_tone,
    is_specific,
    label_of,
)
from toolkit.reporting.names import period_name, series
from toolkit.reporting.sections import Answer, SectionMaker
from toolkit.reporting.sentences import Claim
from toolkit.reporting.wording import interval_text
from toolkit.reporting.worst_places import WorstPlaces

_ALWAYS_SHOWN = 6  # of the commonest themes, in a table of segments
_MEASURES_ALWAYS_SHOWN = 2  # any others are shown only where they have findings
_MOST_STATEMENTS, _MOST_LINES, _MOST_SMALL_NAMED = 4, 6, 4
_SHORTEST_RUN = 3  # moves in the same direction
_MARKS = "▲ and ▼ mark clear differences from the rest. Unmarked ones are less certain."


class SegmentSections(SectionMaker):
    """Writes the report sections that compare segments, such as stores or regions.

    For each column in the `by` option, it makes bar charts that rank the segments, and heat maps of
    the themes in each segment.
    """

    def sections(self) -> Iterator[Section]:
        highlights = self.highlights
        for by in highlights.cuts:
            rankings = [*filter(None, self._rankings(by))]
            titles = {section.title for section in rankings}
            tables = [self._table(by, counter, titles) for counter in self._fields_for(by)]
            yield from filter(None, [*rankings, *tables])

    def _rankings(self, by: Hashable) -> Iterator[Section | None]:
        highlights = self.highlights
        for value, counter in highlights.focus.items():
            yield None if counter.is_cut_by(by) else self._ranked_share(by, counter, value)
        for at, measure in enumerate(highlights.measures.values()):
            has_findings = highlights.find("segment", of=measure, by=by)
            if (at < _MEASURES_ALWAYS_SHOWN or has_findings) and not measure.is_cut_by(by):
                yield self._ranked_mean(by, measure)
        tones = highlights.tones
        if tones and is_row_tone(tones) and not tones.is_cut_by(by) and not highlights.score:
            yield self._ranked_share(by, tones, label_of(tones, "negative"))
        if tones and (worst := self._most_complaints) and worst.by == by:
            yield self._ranked_complaints(by, tones, str(worst.headline.lead).rstrip(":."))

    @cached_property
    def _most_complaints(self) -> Answer | None:
        return next(WorstPlaces(self.highlights, self.background).most_complaints(), None)

    def _ranked_complaints(self, by: Hashable, tones: FieldCounter, title: str) -> Section:
        """Rank the segments by the share of their rows that have any complaint."""
        negative = tones.labels.index(label_of(tones, "negative"))
        chart = self._ranking(by, tones, negative, Scale(when_high="negative"), [], {})
        topic = f"{self.wording.nouns} with a complaint, by {self.wording.column(by)}"
        return Section(_capital(topic), title, [chart])

    def _fields_for(self, by: Hashable) -> list[FieldCounter]:
        """Return the counters of the answer fields that get a heat map by the column `by`.

        They are the report's main field, and any other that differs significantly between the
        column's segments. Overall sentiment is left out.
        """
        highlights = self.highlights
        return [
            counter
            for counter in self.search.counters
            if not counter.is_cut_by(by) and not is_row_tone(counter)
            if counter is highlights.main or highlights.find("segment", of=counter, by=by)
        ]

    def _ranked_mean(self, by: Hashable, measure: Measure) -> Section | None:
        found = self.highlights.find("segment", of=measure, by=by)
        verb = "More complaints about" if self.search.complaints else "More mentions of"
        remarks = {
            x.segment: f"{verb} {series(names, 3)}"
            for x in found
            if (names := [f"“{c.value}”" for c in x.complaints if is_specific(c.value)][:3])
        }
        name = self.wording.measure(measure)
        subject = name if measure.nps else f"average {name}"
        chart = self._ranking(by, measure, 0, self.scale_of(measure), found, remarks)
        if (measure.inside & ~self.search.inside).any():
            note = "The counts include those who gave a score but no text."
            chart = chart._replace(note=f"{note} {chart.note}".strip())
        return self._ranked_section(by, subject, chart, found, worst_is_high=not measure.is_score)

    def _ranked_share(self, by: Hashable, counter: FieldCounter, value: Any) -> Section | None:
        found = self.highlights.find("segment", of=counter, value=value, by=by)
        scale = Scale(when_high="negative") if is_row_tone(counter) else self.scale_of(counter)
        chart = self._ranking(by, counter, counter.labels.index(value), scale, found, {})
        subject = str(self.wording.topic(counter, value).subject)
        return self._ranked_section(by, subject, chart, found, worst_is_high=True)

    def _ranking(
        self,
        by: Hashable,
        source: Counted,
        column: int,
        scale: Scale,
        found: Sequence[Finding],
        remarks: Mapping[Any, str],
    ) -> BarChart:
        whole, base = source.whole.figure(0, column), f"{source.inside.sum():,}"
        interval = interval_text(whole, scale.write)
        overall = Bar("All", whole.value, scale.write(whole.value), "neutral", interval, base)
        cut = self.highlights.cuts[by]
        every = self.highlights.figures(source, cut)
        figures = [every.figure(line, column) for line in range(len(cut.labels))]
        return charts.ranking(self._segments(source, by), figures, overall, scale, found, remarks)

    def _ranked_section(
        self,
        by: Hashable,
        subject: str,
        chart: BarChart,
        found: Sequence[Finding],
        *,
        worst_is_high: bool,
    ) -> Section | None:
        if len(chart.bars) < 2:
            return None
        column, sign = self.wording.column(by), -1 if worst_is_high else 1
        worst = min(found, key=lambda x: (x.segment == BLANK, sign * x.figure.value), default=None)
        title = (
            self.writer.extreme(worst, alone=False).title
            if worst
            else self._no_difference(by, subject)
        )
        note = " ".join(filter(None, [_MARKS * bool(found), chart.note]))
        return Section(f"{_capital(subject)} by {column}", title, [chart._replace(note=note)])

    def _table(self, by: Hashable, counter: FieldCounter, titles_taken: set[str]) -> Section | None:
        highlights, segments = self.highlights, self._segments(counter, by)
        found = highlights.find("segment", of=counter, by=by)
        told = self._in_order_of_interest(counter, found)
        values = self._columns(counter, told)
        if segments.is_large.sum() < 2 or not values:
            return None
        figures, name = highlights.figures(counter, highlights.cuts[by]), self.field_name(counter)
        chart = charts.heat_map(counter, values, segments, figures, self.scale_of(counter), found)
        verbs = {"complaints": "complain about each theme", "praise": "praise each theme"}
        plain = "mention each theme" if counter is highlights.themes else "have each value"
        verb = verbs.get(counter.field.tone or "", plain)
        note = f"The share of {self.wording.nouns} that {verb}. {_MARKS * bool(found)} {chart.note}"
        titles = (self.writer.extreme(each, alone=False).title for each in told)
        topic = f"{name} by {self.wording.column(by)}"
        title = (
            next((x for x in titles if x not in titles_taken), topic)
            if told
            else self._no_difference(by, name.lower())
        )
        blocks = [
            chart._replace(note=" ".join(note.split())),
            *self.statements(told, _MOST_STATEMENTS),
        ]
        return Section(topic, title, blocks, "main" if told or not titles_taken else "appendix")

    def _in_order_of_interest(self, counter: FieldCounter, found: list[Finding]) -> list[Finding]:
        """Put first where the leading themes are more common, and last what says little."""
        leading = self.highlights.leading(counter)

        def rank(each: Finding) -> tuple[bool, ...]:
            says_little = is_about_leftovers(each) or goes_without_saying(each)
            return says_little, not each.is_higher, each.value not in leading

        return sorted(found, key=rank)

    def _columns(self, counter: FieldCounter, found: Sequence[Finding]) -> list[Any]:
        """Choose the themes that become the columns of a heat map.

        The user's `focus` themes, the commonest ones and those of the findings that are put into
        words are always included. Those of the rest of `found` are added while there is room.
        """
        table, is_topics = counter.table(), self.search.toned and counter is self.highlights.themes
        commonest = [
            value
            for value in table["value"][table["count"] > 0]
            if value is not False and not is_vague(value)
            if value in self.search.topics or not is_topics
        ]
        focus = [value for value in self.search.focus if value in counter.labels]
        always = first_of(focus, commonest, len(focus) + _ALWAYS_SHOWN)
        always = list(dict.fromkeys([*always, *(x.value for x in found[:_MOST_STATEMENTS])]))
        others = [*(x.value for x in found), *commonest]
        wanted = first_of(always, others, max(MOST_COLUMNS, len(always)))
        return [value for value in table["value"] if value in wanted]

    def _segments(self, source: Counted, by: Hashable) -> Segments:
        cut = self.highlights.cuts[by]
        rows, least = self.highlights.rows_in(source, cut), self.search.scope.min_base
        is_large = self.highlights.large_segments(source, by)
        small = [
            short(period_name(cut.labels[at]), 40) for at in np.flatnonzero(~is_large & (rows > 0))
        ]
        which = (
            series(small)
            if 0 < len(small) <= _MOST_SMALL_NAMED
            else f"{len(small):,} {self.wording.segments(by)}"
        )
        which += " with a score" * (
            len(small) > _MOST_SMALL_NAMED and source is self.highlights.score
        )
        limit = f"under {self.wording.count(least)}"
        if self.search.scope.weight is not None:
            limit = f"once weighted, less precise than {self.wording.count(least)}"
        note = f"Too small to show ({limit}): {which}."
        return Segments(cut.labels, rows, is_large, note * bool(small))

    def _no_difference(self, by: Hashable, subject: str) -> str:
        column = self.wording.column(by)
        if any(each.example.by == by for each in self.highlights.withheld):
            return f"No difference in {subject} by {column} holds up on a closer look"
        return f"No clear difference in {subject} by {column}"


class TimeSections(SectionMaker):
    """Writes the report sections that chart changes over time.

    The score and the numeric answer fields come first, and then the shares of the themes.
    """

    def sections(self) -> Iterator[Section]:
        highlights = self.highlights
        moved = highlights.find("change", "trend")
        for at, measure in enumerate(highlights.measures.values()):
            own = [found for found in moved if highlights.source_of(found) is measure]
            if own or at < _MEASURES_ALWAYS_SHOWN:
                yield from self._of_measure(measure, own)
        yield from self._of_themes([found for found in moved if found.value is not None])

    @cached_property
    def unconfirmed_run(self) -> Claim | None:
        """A claim that the score rose or fell steadily in the latest periods, though unconfirmed.

        It is None unless the score moved the same way at least three times running, the intervals
        at the two ends do not overlap, and no significant trend was found.

        The tests are strict, so a movement that is obvious in the chart can fail them. Saying only
        that nothing clearly changed would then seem to contradict the chart.
        """
        score = self.highlights.score
        if not score or not self.search.timeline or not self._steps:
            return None
        if self.highlights.find("trend", of=score):
            return None
        points = self._line("", score, 0, *self._steps).points
        moves = np.sign(np.diff([point.value for point in points]))[::-1].tolist()
        length = len([*takewhile(lambda move: move == moves[0], moves)])
        if length < _SHORTEST_RUN:
            return None
        first, last = points[-length - 1], points[-1]
        if first.is_small or last.is_small or not (first.interval and last.interval):
            return None
        if first.interval[0] <= last.interval[1] and last.interval[0] <= first.interval[1]:
            return None
        claim = Sentence.of(
            f"{self.wording.average(score)} {'rose' if moves[0] > 0 else 'fell'} from "
            f"{first.text} in {first.label} to {last.text} in {last.label}"
        )
        return Claim(claim, "but that does not yet prove a lasting trend.", ",")

    def _of_measure(self, measure: Measure, moved: list[Finding]) -> Iterator[Section]:
        name = self.wording.measure(measure)
        lines = self._lines([(_capital(name if measure.nps else f"average {name}"), measure, 0)])
        steady = f"No clear change in {self.wording.average(measure)}{self._lately()}"
        if measure.is_score and self.unconfirmed_run:
            steady = str(self.unconfirmed_run.sentence).removesuffix(".")
        if blocks := [*lines, *self.statements(moved, _MOST_STATEMENTS)]:
            title = self.writer.claim(moved[0]).title if moved else steady
            yield Section(f"{_capital(name)} over time", title, blocks)

    def _of_themes(self, moved: list[Finding]) -> Iterator[Section]:
        highlights, main = self.highlights, self.highlights.main
        if not main:
            return
        moved = sorted(moved, key=lambda x: (is_about_leftovers(x), x.field != main.field.name))
        values = [label_of(main, "negative")] if is_row_tone(main) else highlights.priorities
        wanted = first_of(
            [(counter.field.name, value) for value, counter in highlights.focus.items()],
            [
                *((found.field, found.value) for found in moved[:_MOST_STATEMENTS]),
                *((main.field.name, value) for value in values),
            ],
            _MOST_LINES,
        )
        pairs = [(highlights.counters[field], value) for field, value in wanted]
        lines = self._lines(
            [
                (
                    _capital(str(self.wording.topic(each, value).subject)),
                    each,
                    each.labels.index(value),
                )
                for each, value in pairs
            ]
        )
        if blocks := [*lines, *self.statements(moved, _MOST_STATEMENTS)]:
            steady = f"No clear change in what {self.wording.nouns} say{self._lately()}"
            title = self.writer.claim(moved[0]).title if moved else steady
            yield Section("Over time" if lines else "What changed", title, blocks)

    def _lately(self) -> str:
        """Return a phrase such as " between May and June" for the last two periods, or ""."""
        if not self.search.timeline or self.search.waves or not self._steps:
            return ""
        return " between {} and {}".format(*self._steps[1][-2:])

    def _lines(self, wanted: Sequence[tuple[str, Counted, int]]) -> list[Block]:
        timeline = self.search.timeline
        if not timeline or not wanted or not self._steps:
            return []
        cut, names = self._steps
        lines = [self._line(title, source, column, cut, names) for title, source, column in wanted]
        is_share = isinstance(wanted[0][1], FieldCounter)
        unit = self.wording.column(timeline.column)
        note = f"The share of {self.wording.nouns}, by {unit}." if is_share else f"By {unit}."
        if any(len(step) > 1 for step in timeline.steps):
            note += f" Periods with few {self.wording.nouns} are pooled with those before them."
        if any(point.interval for line in lines for point in line.points):
            note += " The band is the 95% interval."
        return [LineCharts(lines, note)]

    def _line(
        self, title: str, source: Counted, column: int, cut: Coded, names: list[str]
    ) -> LineChart:
        figures = self.highlights.figures(source, cut)
        parts = {part: getattr(figures, part)[:-1, column] for part in ("share", "low", "high")}
        index = pd.Index(cut.labels[:-1], dtype=object)
        periods = pd.DataFrame(parts | {"base": figures.base[:-1, 0], "name": names}, index)
        return charts.line_chart(title, periods, self.search.scope.min_base, self.scale_of(source))

    @cached_property
    def _steps(self) -> tuple[Coded, list[str]] | None:
        """The periods for line charts: a pair of each row's period, and the periods' display names.

        Periods with few rows are merged with their neighbours. It is None if there are too few
        periods or rows to chart.
        """
        timeline = self.search.timeline
        assert timeline
        steps = [step for step in timeline.steps if step]
        if len(steps) < 2 or (not self.writer.was_tested("change") and not self.search.waves):
            return None
        step_of = np.full(len(timeline.cut.labels), len(steps))
        for number, step in enumerate(steps):
            step_of[step] = number
        labels = [timeline.labels(step) for step in steps]
        cut = Coded(
            timeline.cut.rows, step_of[timeline.cut.codes], [*(x[-1] for x in labels), BLANK]
        )
        return cut, [*map(self.wording.periods, labels)]


def _capital(text: str) -> str:
    return str(Sentence.of(text).capitalised())
