"""Assembles a report of findings (a brief), deciding which sections it has and in which order."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from toolkit import counting
from toolkit.charts import short
from toolkit.counting import Search, Withheld
from toolkit.reporting import caveats
from toolkit.reporting.background import Background, Translate
from toolkit.reporting.brief import (
    Block,
    Brief,
    Facts,
    Note,
    Overview,
    Paragraph,
    Quotes,
    Section,
    Sentence,
    Statement,
    Table,
)
from toolkit.reporting.groups import group_headlines, group_sections
from toolkit.reporting.headlines import FirstScreen, word_count
from toolkit.reporting.highlights import Highlights
from toolkit.reporting.names import counted, scope_of, value_name
from toolkit.reporting.sections import SectionMaker
from toolkit.reporting.segment_sections import SegmentSections, TimeSections
from toolkit.reporting.theme_sections import CostSections, ShareSections, ThemeSections
from toolkit.reporting.wording import interval_text, percent

WORDS_ON_FIRST_SCREEN = 150
_MOST_TABLE_ROWS = 30


class Composer(SectionMaker):
    """Builds a brief from the findings in a `Search`. Each part is built on first use."""

    def __init__(self, search: Search, background: Background) -> None:
        super().__init__(Highlights(search), background)
        self._shares = ShareSections(self.highlights, background)
        self._themes = ThemeSections(self.highlights, background)

    @cached_property
    def brief(self) -> Brief:
        highlights, background = self.highlights, self.background
        sections = [
            *group_sections(background.groups),
            *self._shares.sections(),
            *CostSections(highlights, background).sections(),
            *SegmentSections(highlights, background).sections(),
            *TimeSections(highlights, background).sections(),
            *self._themes.sections(),
        ]
        if background.translate:
            sections = _translated(sections, background.translate)
        body = [section for section in sections if section.role != "appendix"]
        tables = [section for section in sections if section.role == "appendix"]
        appendix = [*self._limits(), *tables, *self._margins(), self._method()]
        return Brief(self.overview, [*body, *appendix])

    @cached_property
    def overview(self) -> Overview:
        search, background = self.search, self.background
        title = "Draft: " * caveats.is_draft(search) + background.title
        subtitle = " · ".join(self._subtitle())
        warning = " ".join(caveats.warnings(self.highlights, background))
        of_groups = [*group_headlines(background.groups)]
        taken = len(f"{title} {subtitle} {warning}".split()) + sum(map(word_count, of_groups))
        screen = FirstScreen(self.highlights, background)
        headlines = screen.headlines(WORDS_ON_FIRST_SCREEN - taken)
        others = [x for x in headlines[1:] if x.question not in {g.question for g in of_groups}]
        return Overview(
            title,
            subtitle,
            warning,
            [*headlines[:1], *of_groups, *others],
            [*caveats.caveats(search), *caveats.about_tones(self.highlights), *background.notes],
            list(self._remarks()),
        )

    @cached_property
    def every_statement(self) -> list[Statement]:
        """Every finding in words, in the order of `highlights.findings`."""
        return [self.writer.statement(found) for found in self.highlights.findings]

    @cached_property
    def facts(self) -> list[tuple[str, str]]:
        return caveats.facts(self.search, self.background.facts)

    @cached_property
    def shares(self) -> dict[str, pd.DataFrame]:
        """A table of each value's share of rows, for each answer field, keyed by the field's name.

        A field whose codes are grouped into nets (broader headings) has a second table for the
        nets.
        """
        nets = self._shares.nets
        counters = (x for each in self.search.counters for x in (each, nets.get(each.field.name)))
        return {counter.field.name: counter.table() for counter in counters if counter}

    def _subtitle(self) -> Iterator[str]:
        search, scope = self.search, self.search.scope
        inside = search.inside
        count = self.wording.count(inside.sum())
        if (question := self.background.question) not in self.background.title:
            count += f" to “{short(question, 120)}”"
        is_sample = (search.answers.population or 0) > len(inside)
        yield f"A random sample of {count}" if is_sample else count
        if (timeline := search.timeline) and timeline.unit:
            periods = np.unique(timeline.cut.codes[inside]).tolist()
            labels = [label for label in timeline.labels(periods) if label != counting.BLANK]
            yield self.wording.periods(labels)
        yield from scope_of(None, scope.where)
        if scope.weight is not None:
            yield "weighted"
        if checks := max((x.basis["checks"] * x.corrected for x in search.counters), default=0):
            yield f"corrected by {counted(checks, 'check')}"

    def _remarks(self) -> Iterator[Sentence]:
        yield from self._withheld
        if nothing := " ".join(self.writer.nothing_found()):
            yield Sentence.of(nothing)
        yield from self._about_the_comparison()

    @cached_property
    def _withheld(self) -> list[Sentence]:
        """Sentences on why some significant differences are not reported as findings."""
        distinct: dict[object, Withheld] = {}
        for at, each in enumerate(self.highlights.withheld):
            found = each.example
            distinct.setdefault(
                (found.by, found.segment) if each.reason == "wordiness" else at, each
            )
        return [*map(self.writer.withheld, distinct.values())]

    def _about_the_comparison(self) -> Iterator[Sentence]:
        if baseline := self.search.baseline:
            recoded = (
                " For that comparison, the earlier rows were analysed again as this run's were, so "
                "their shares can differ from those reported then."
            )
            text = f"Changes are since {baseline.name}."
            yield Sentence.of(text, recoded * bool(baseline.recoded))

    def _limits(self) -> Iterator[Section]:
        blocks: list[Block] = [Paragraph(Sentence.of(text)) for text in self.overview.caveats]
        blocks += map(Paragraph, self._about_the_comparison())
        label = "Differences that are not reported"
        blocks += [Paragraph(text, label * (at == 0)) for at, text in enumerate(self._withheld)]
        if blocks:
            yield Section("Notes", "What to keep in mind", blocks, "appendix")

    def _margins(self) -> Iterator[Section]:
        """Yield an appendix section with a table of the main field's shares and 95% intervals.

        Nothing is yielded if the shares have no intervals, or if there are too few rows.
        """
        search, main = self.search, self.highlights.main
        if not main or not main.has_intervals or self.wording.is_tiny(main):
            return
        sides = [main, *filter(None, [search.praise])]
        drivers = {x.value: x for x in search.drivers if x.field == main.field.name}
        table = main.table()
        rows = []
        for value in table["value"].head(_MOST_TABLE_ROWS):
            figures = [side.whole.figure(0, side.labels.index(value)) for side in sides]
            cells = [_with_interval(figure, percent) for figure in figures]
            if found := drivers.get(value):
                cells += [
                    _with_interval(x, "{:+.2f}".format) for x in (found.coefficient, found.impact)
                ]
            cells += ["–"] * (len(sides) + 2 * bool(drivers) - len(cells))
            rows.append([short(value_name(value), 60), *cells])
        each = "complaint" if search.complaints else "mention"
        names = [self.field_name(side) if side.field.tone else "Share" for side in sides]
        columns = ["", *names, *[f"Points per {each}", "Points on the average"] * bool(drivers)]
        note = "The 95% interval is in brackets."
        note += f" The {len(rows)} most common of {len(table):,} are shown." * (
            len(table) > len(rows)
        )
        yield Section(
            "Margins", "How precise the figures are", [Table("", columns, rows, note)], "appendix"
        )

    def _method(self) -> Section:
        note = "The figures were counted and the sentences filled in by rule. No AI wrote them."
        if self.background.groups:
            note = "A model wrote what is said of each group. Rowsight counted the figures."
        elif not (self._themes.quoter and self._themes.quoter.has_text):
            note += " There are no quotes, as neither the text nor verified quotes were kept."
        if any(counter.corrected for counter in self.search.counters):
            note += (
                " The correction assumes that the model errs alike in every segment, unless a "
                "segment's own checks show otherwise."
            )
        facts = Facts([(label, short(text, 700)) for label, text in self.facts])
        return Section("Method", "How it was made", [facts, Note(note)], "appendix")


def _with_interval(figure: counting.Figure, write: Callable[[float], str]) -> str:
    interval = interval_text(figure, write)
    return (write(figure.value) + f" ({interval})" * bool(interval)).replace("-", "−")


def _translated(sections: Sequence[Section], translate: Translate) -> list[Section]:
    """Return the sections with a translation beside each quote, from one call of `translate`."""
    shown = (block for section in sections for block in section.blocks if isinstance(block, Quotes))
    texts = list(dict.fromkeys(quote.text for block in shown for quote in block.quotes))
    translations = dict(zip(texts, translate(texts) if texts else (), strict=True))

    def with_translations(block: Block) -> Block:
        if not isinstance(block, Quotes):
            return block
        quotes = [quote._replace(translation=translations[quote.text]) for quote in block.quotes]
        return block._replace(quotes=quotes)

    return [each._replace(blocks=[*map(with_translations, each.blocks)]) for each in sections]
