"""What goes into a brief, and in which order. Each section is one method of `Composer`."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.charts import short
from toolkit.counting import FieldCounter, Finding, Search, is_about_leftovers
from toolkit.mentions import layouts
from toolkit.reporting import caveats, charts
from toolkit.reporting.earlier_brief import (
    Block,
    Brief,
    Facts,
    LineCharts,
    Note,
    Overview,
    Quotes,
    Section,
    Sentence,
    Statement,
    Statements,
)
from toolkit.reporting.names import counted, heading, scope_of, value_name, words
from toolkit.reporting.quotes import Quoter
from toolkit.reporting.sentences import Writer

_HEADINGS = {
    "top": "Commonest",
    "segment": "Where",
    "change": "Change",
    "trend": "Trend",
    "driver": "Score",
}
_HEADLINES_PER_KIND = 2
_MOST_SEGMENT_FINDINGS, _MOST_CHANGES, _MOST_LINES, _MOST_DRIVERS, _MOST_THEMES = 8, 6, 6, 12, 8


@dataclass(frozen=True)
class Background:
    """What a brief says of the run behind it.

    Attributes:
        facts: Pairs of a label and a text, such as the model and the cost.
        notes: What a reader must know of the run, as sentences.
        texts: The kept columns that were sent to the model, from which to quote.
        labels: The survey question behind each column that has one.
    """

    title: str = "Findings"
    facts: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    texts: Sequence[Hashable] = ()
    labels: Mapping[Any, str] | None = None


class Composer:
    """Makes the brief of one search. Its parts are made only when they are asked for."""

    def __init__(self, search: Search, background: Background) -> None:
        self.search, self.background = search, background
        self._writer = Writer(search)
        self._counters = {counter.field.name: counter for counter in search.counters}

    @cached_property
    def brief(self) -> Brief:
        sections = (
            self._what_comes_up(),
            self._where_it_differs(),
            self._over_time(),
            self._drivers(),
            Section("In their words", self._quotes),
            self._method(),
        )
        return Brief(self.overview, [section for section in sections if section.blocks])

    @cached_property
    def overview(self) -> Overview:
        search, headlines = self.search, dict[str, list[Statement]]()
        for at in self.headlines:
            statement = self.statements[at]
            headlines.setdefault(_HEADINGS[statement.kind], []).append(statement)
        others = [each for at, each in enumerate(self.statements) if at not in self.headlines]
        return Overview(
            "Draft: " * caveats.is_draft(search) + self.background.title,
            " · ".join(self._subtitle()),
            [*caveats.caveats(search), *self.background.notes],
            headlines,
            [each for each in others if each.kind != "top"],
            list(self._remarks()),
        )

    @cached_property
    def statements(self) -> list[Statement]:
        """Every finding in words, in the order of `search.findings`."""
        return [self._statement(found) for found in self.search.findings]

    @cached_property
    def headlines(self) -> list[int]:
        """The positions of the findings for the first screen: a few of each kind."""
        findings = self.search.findings
        first_of_value: dict[tuple[str, str, Any], int] = {}
        for at, found in enumerate(findings):
            if not is_about_leftovers(found):
                first_of_value.setdefault((found.kind, found.field, found.value), at)
        chosen: list[int] = []
        for kind in _HEADINGS:
            ranked = [at for at in first_of_value.values() if findings[at].kind == kind]
            # What lowers the score most has a place, even beside two things that raise it more.
            worst = [at for at in ranked if kind == "driver" and findings[at].effect < 0][:1]
            chosen += sorted([*dict.fromkeys([*worst, *ranked])][:_HEADLINES_PER_KIND])
        return chosen

    @cached_property
    def facts(self) -> list[tuple[str, str]]:
        return caveats.facts(self.search, self.background.facts)

    @cached_property
    def shares(self) -> dict[str, pd.DataFrame]:
        """For each field and each field's nets, the table of its shares."""
        answers, scope, tables = self.search.answers, self.search.scope, {}
        for name in answers.listed:
            if name in self._counters:
                tables[name] = self._counters[name].table()
            elif name.removesuffix(":net") in self._counters:
                tables[name] = FieldCounter(answers, name, scope.weight, scope.where).table()
        return tables

    def _statement(self, found: Finding) -> Statement:
        search = self.search
        where = dict(search.scope.where or {})
        if found.window and found.by is not None:
            where[found.by] = found.segment if len(found.window.now) == 1 else found.window.now
        elif found.kind == "segment":
            where[found.by] = found.segment
        rows = search.answers.numbers[found.rows].tolist()
        sentence = self._writer.finding(found)
        return Statement(found.kind, sentence, rows, where | {found.field: found.value})

    def _subtitle(self) -> Iterator[str]:
        search, first = self.search, self.search.counters[0]
        yield counted(int(first.inside.sum()), "row")
        if (timeline := search.timeline) and timeline.unit:
            periods = np.unique(timeline.cut.codes[first.inside]).tolist()
            labels = [label for label in timeline.labels(periods) if label != counting.BLANK]
            yield self._writer.periods(labels)
        yield from scope_of(search.scope.weight, search.scope.where)
        if first.corrected:
            yield first.basis["note"]

    def _remarks(self) -> Iterator[Sentence]:
        search = self.search
        yield from map(self._writer.withheld, search.withheld)
        if nothing := " ".join(self._writer.nothing_found()):
            yield Sentence.of(nothing)
        if baseline := search.baseline:
            recoded = (
                " For that comparison, one matcher coded both tables again, so its shares can "
                "differ a little from those of each run."
            )
            text = f"Changes are since {baseline.name}."
            yield Sentence.of(text, recoded * bool(baseline.recoded))
        if any(counter.corrected for counter in search.counters) and self._has_gaps():
            yield Sentence.of("Figures in square brackets are 95% intervals.")

    def _has_gaps(self) -> bool:
        return any(found.kind != "top" for found in self.search.findings)

    def _what_comes_up(self) -> Section:
        first = self.search.counters[0]
        note = "The share of rows with each answer."
        note += " The thin line under a bar is its 95% interval." * first.has_intervals
        note += " A row can have several, so shares may add up to over 100%." * first.field.several
        blocks: list[Block] = [Note(note)]
        tables = {name: table for name, table in self.shares.items() if name not in self._tones}
        for name, table in tables.items():
            if nets := self.search.answers.paths[name].nets:
                table = table[table["value"].isin(nets.values())]
            title = ("Broader headings" if nets else words(name)) * (len(tables) > 1)
            blocks.append(charts.bar_chart(title, table, self._tones_of(name)))
        return Section("What comes up", blocks)

    def _where_it_differs(self) -> Section:
        search, blocks = self.search, self._listed(["segment"], _MOST_SEGMENT_FINDINGS)
        if search.cuts:
            blocks.append(
                Note(
                    "Blue is above the share in all rows, and orange below. ▲ and ▼ mark the "
                    "findings. Other gaps may be chance, or follow from a finding."
                )
            )
        for spec, cut in search.cuts.items():
            by = search.answers.name_of(spec)
            for name, counter in self._counters.items():
                if counter.is_cut_by(spec) or name in self._tones:
                    continue
                found = [x for x in self._of_kind("segment") if (x.by, x.field) == (by, name)]
                title = f"{words(name)} by {heading(by, self.background.labels)}"
                figures = cut.labels, counter.by(cut), counter.whole
                min_base = search.scope.min_base
                blocks.append(charts.heat_map(title, self.shares[name], *figures, found, min_base))
        return Section("Where it differs", blocks)

    def _over_time(self) -> Section:
        search, blocks = self.search, self._listed(["change", "trend"], _MOST_CHANGES)
        title = "What changed" if blocks else "Over time"
        if not (timeline := search.timeline):
            return Section(title, blocks)
        moved = [*self._of_kind("change")[:2], *self._of_kind("trend")[:2]]
        moved += self._of_kind("change", "trend")[:_MOST_CHANGES]
        wanted = dict.fromkeys((x.field, x.value) for x in [*moved, *self._of_kind("top")])
        by_period = {name: c.by(timeline.cut) for name, c in self._counters.items()}
        lines = []
        for name, value in [*wanted][:_MOST_LINES]:
            figures, at = by_period[name], self._counters[name].labels.index(value)
            columns = {part: getattr(figures, part)[:, at] for part in ("share", "low", "high")}
            labels = pd.Index(timeline.cut.labels, dtype=object)
            periods = pd.DataFrame(columns | {"base": figures.base[:, 0]}, labels)
            lines.append(
                charts.line_chart(self._label(name, value), periods, search.scope.min_base)
            )
        interval = ", with its 95% interval" * search.counters[0].has_intervals
        note = (
            f"The share of rows by {words(timeline.column, within=True)}{interval}. The line is "
            f"faint where the base is under {search.scope.min_base:g}."
        )
        return Section(title, [*blocks, Note(note), LineCharts(lines)] if lines else blocks)

    def _drivers(self) -> Section:
        title = f"What goes with {heading(self.search.scope.score, self.background.labels)}"
        if not (drivers := self._of_kind("driver")[:_MOST_DRIVERS]):
            return Section(title, [])
        note = Note(
            "The mean in rows with and without each answer, and the points of the overall mean "
            "that go with it. These are associations: they do not show cause, and they overlap, "
            "so they do not add up."
        )
        labelled = [(self._label(found.field, found.value), found) for found in drivers]
        return Section(title, [note, charts.effect_chart(labelled)])

    @cached_property
    def _quotes(self) -> list[Block]:
        """Quotes for the themes of the first screen, and then for the commonest ones."""
        search, name = self.search, self._themes.field.name
        ranked = [*(search.findings[at] for at in self.headlines), *search.findings]
        values = [x.value for x in ranked if x.field == name and not is_about_leftovers(x)]
        segments = {search.answers.name_of(spec) for spec in search.scope.by}
        quoter = Quoter(self._themes, [x for x in self.background.texts if x not in segments])
        return [
            Quotes(self._label(name, value), quotes)
            for value in [*dict.fromkeys(values)][:_MOST_THEMES]
            if (quotes := quoter.quotes(value))
        ]

    def _method(self) -> Section:
        note = "Rowsight counted every figure and finding from the answers. No model wrote them."
        if self.search.counters[0].corrected:
            note += (
                " The correction assumes that the model errs alike in every segment, unless a "
                "segment's own checks show otherwise."
            )
        if not self._quotes:
            note += " There are no quotes, as neither the text nor verified quotes were kept."
        facts = Facts([(label, short(text, 700)) for label, text in self.facts])
        return Section("How it was made", [facts, Note(note)])

    def _listed(self, kinds: Sequence[str], most: int) -> list[Block]:
        """The first findings of each of these kinds, with rows to read."""
        blocks: list[Block] = []
        for kind in kinds:
            every = [each for each in self.statements if each.kind == kind]
            if every:
                blocks.append(Statements([(x.sentence, _to_read(x.rows)) for x in every[:most]]))
            if len(every) > most:
                first = f"These are the first {most} of {len(every):,}."
                blocks.append(Note(f"{first} The workbook of findings has them all."))
        return blocks

    def _of_kind(self, *kinds: str) -> list[Finding]:
        return [found for found in self.search.findings if found.kind in kinds]

    def _label(self, field: str, value: object) -> str:
        """A value on a chart, with its field's name unless that is the field of the themes."""
        if value is True:
            return words(field)
        name = short(value_name(value), 90)
        return name if field == self._themes.field.name else f"{words(field)}: {name}"

    @cached_property
    def _themes(self) -> FieldCounter:
        """The field that quotes illustrate: the one with the most values that is not a tone."""
        tones = {each.field_name("tone") for each in layouts(self.search.answers.fields).values()}
        return max(
            self.search.counters, key=lambda c: (c.field.name not in tones, len(c.field.listed))
        )

    @cached_property
    def _tones(self) -> dict[str, str]:
        """The tone fields that are drawn beside their codes, each with the field of its codes."""
        every = layouts(self.search.answers.fields).values()
        pairs = ((str(each.field_name("tone")), str(each.field_name("code"))) for each in every)
        return {tone: code for tone, code in pairs if {tone, code} <= self._counters.keys()}

    def _tones_of(self, field: str) -> dict[Any, Any]:
        """For each code of a field, the share of its mentions that have each tone."""
        answers, scope = self.search.answers, self.search.scope
        for tone, code in self._tones.items():
            if code == field:
                split = counting.shares(answers, tone, code, scope.weight, scope.where)
                return split["share"].unstack(fill_value=0).to_dict("index")
        return {}


def _to_read(rows: Sequence[int]) -> str:
    return f"Read row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:3]))}." * bool(rows)
