"""Writes the report sections on themes: their frequency, their effect on the score, and quotes."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from toolkit.charts import round_ticks, short
from toolkit.counting import BLANK, FieldCounter, Finding, is_vague
from toolkit.reporting import charts
from toolkit.reporting.brief import (
    Bar,
    BarChart,
    Block,
    Dot,
    KeyFigure,
    KeyFigures,
    Note,
    Paragraph,
    Quote,
    Quotes,
    Scatter,
    Section,
    Sentence,
    Statements,
    Tone,
)
from toolkit.reporting.highlights import (
    LEVEL,
    goes_without_saying,
    is_row_tone,
    is_specific,
    label_of,
)
from toolkit.reporting.names import period_name, series, value_name, words
from toolkit.reporting.quotes import Passage, Quoter
from toolkit.reporting.sections import SectionMaker
from toolkit.reporting.wording import interval_text, points_number, quoted

_MOST_THEMES, _MOST_DOTS, _MOST_DRIVERS, _MOST_STATEMENTS = 6, 12, 3, 3
_SIGNS: dict[bool, tuple[str, Tone]] = {True: ("−", "negative"), False: ("+", "positive")}


class ShareSections(SectionMaker):
    """Writes the sections of a brief that show how common each answer is."""

    def sections(self) -> Iterator[Section]:
        search = self.search
        if search.complaints and search.praise:
            yield self._opposed("Complaints and praise", search.complaints, search.praise)
            bad, good = (self.nets.get(x.field.name) for x in (search.complaints, search.praise))
            if bad and good:
                yield _with_members(bad, self._opposed("Broader headings", bad, good))
        main_first = sorted(search.counters, key=lambda each: each is not self.highlights.main)
        for counter in (each for each in main_first if not each.field.tone):
            is_topics = counter is self.highlights.themes and search.complaints
            values = search.topics if is_topics else counter.labels
            yield from self._bars(self.field_name(counter), counter, values)
            if (net := self.nets.get(counter.field.name)) and not is_topics:
                yield from map(
                    partial(_with_members, net),
                    self._bars("Broader headings", net, (net.field.nets or {}).values()),
                )

    @cached_property
    def nets(self) -> dict[str, FieldCounter]:
        """A counter of nets for each answer field that has them, keyed by the field's name.

        A net is a broader heading that groups several codes.
        """
        answers, scope = self.search.answers, self.search.scope
        return {
            name: FieldCounter(answers, f"{name}:net", scope.weight, scope.where)
            for name in self.highlights.counters
            if f"{name}:net" in answers.paths
        }

    def _opposed(self, topic: str, complaints: FieldCounter, praise: FieldCounter) -> Section:
        is_tiny = self.wording.is_tiny(complaints)
        chart = charts.opposed_bars(complaints, praise, is_tiny)
        worst, best = _leader(complaints), _leader(praise)
        if worst and worst == best:
            title = f"{worst} draws both the most complaints and the most praise"
        elif worst and best:
            title = f"{worst} draws the most complaints, and {best} the most praise"
        else:
            title = f"{worst or best} draws the most {'complaints' if worst else 'praise'}"
        note = (
            f"The {'number' if is_tiny else 'share'} of {self.wording.nouns} that complain about "
            f"or praise each theme. One {self.wording.noun} can do both, for several themes."
        )
        chart = chart._replace(note=f"{note} {chart.note}".strip())
        return Section(topic, title if worst or best else topic, [chart])

    def _bars(self, topic: str, counter: FieldCounter, values: Any) -> Iterator[Section]:
        wording, is_tiny = self.wording, self.wording.is_tiny(counter)
        values = [value for value in values if value is not False]
        chart = charts.share_bars(counter, values, self.scale_of(counter), is_tiny)
        table = counter.table()
        ranked = table["value"][table["count"] > 0]
        if not (shown := [value for value in ranked if value in values]):
            return
        share, predicate = (
            wording.share_of_all(counter, shown[0]),
            wording.topic(counter, shown[0]).predicate,
        )
        title = f"{share[0].upper()}{share[1:]} {predicate}"
        if counter is self.highlights.themes and not self.search.toned and _leader(counter):
            title = f"{_leader(counter)} comes up most, in {share}"
        note = f"The {'number' if is_tiny else 'share'} of {wording.nouns}."
        note += f" One {wording.noun} can count toward several." * counter.field.several
        yield Section(topic, title, [chart._replace(note=f"{note} {chart.note}".strip())])


class CostSections(SectionMaker):
    """Writes the sections of a brief that show how much each theme lowers or raises the score."""

    def sections(self) -> Iterator[Section]:
        highlights, score, main = self.highlights, self.highlights.score, self.highlights.main
        drivers = [x for x in highlights.find("driver") if x not in highlights.contrary]
        drivers = [found for found in drivers if not is_vague(found.value)]
        if not score or not main or not drivers:
            return
        name = self.wording.short_name(score)
        costly = [found for found in highlights.costly if found in drivers][:_MOST_DOTS]
        charted = costly if len(costly) > 1 else []
        others = [found for found in drivers if found not in charted]
        blocks: list[Block] = [self._ranking(charted, name)] if charted else []
        level = highlights.level_with(costly[0]) if costly else []
        if rivals := self.writer.rivals(level):
            is_missing = any(x.value not in {y.value for y in charted} for x in level)
            why = "The chart shows only the clear effects." * bool(charted and is_missing)
            blocks.append(Paragraph(Sentence.joined("The order is not certain:", rivals, why)))
        if others:
            blocks.append(Statements([*map(self.writer.statement, others[:_MOST_DRIVERS])]))
        blocks.append(Note(self._how_to_read()))
        title = self.writer.heaviest(costly[0]) if costly else self._who_scores(drivers[0], name)
        # That a topic goes with a higher score gives nobody anything to do.
        matters = costly or self.search.toned
        topic, title = f"What goes with the {name}", title.capitalised()
        yield Section(topic, str(title), blocks, "main" if matters else "appendix")
        yield from self._scatter(main, name)

    def _who_scores(self, found: Finding, score: str) -> Sentence:
        """Write a clause such as "reviews that mention “Food” come with a lower rating".

        The wording describes the rows, and avoids claiming that the theme causes the score.
        """
        how = f" come with a {'lower' if found.effect < 0 else 'higher'} {score}"
        return Sentence.of(
            f"{self.wording.nouns} that ", self.wording.topic_of(found).predicate, how
        )

    def _ranking(self, costly: Sequence[Finding], score: str) -> BarChart:
        def write(points: float) -> str:
            return f"{points:+.{1 if abs(costly[0].effect) >= 1 else 2}f}".replace("-", "−")

        bars = [
            Bar(
                short(value_name(found.value), 90),
                -found.effect,
                write(found.effect),
                "negative",
                interval_text(found.impact, write),
                remark=self._working(found),
            )
            for found in costly
        ]
        title = f"Points off the overall average {score}"
        return BarChart(title, bars, "mean", (0, bars[0].value))

    def _working(self, found: Finding) -> str:
        """Explain a theme's impact on the score, as in "25% of reviews, each 1.2 points lower"."""
        share = self.wording.share_of_all(self.highlights.counters[found.field], found.value)
        return f"{share}, each {points_number(found.coefficient.value, least=0.995)} points lower"

    def _how_to_read(self) -> str:
        others = "complaints and praise" if self.search.toned else "themes"
        note = (
            f"“Similar” {self.wording.nouns} are alike in all their other {others}. This shows "
            "what goes together, and does not prove that one causes the other."
        )
        untoned = " A mention may be for or against, so it does not show how well a theme is going."
        return note + untoned * (not self.search.toned)

    def _scatter(self, main: FieldCounter, score: str) -> Iterator[Section]:
        found = self.highlights.find("driver", of=main)
        terms = [x for x in self.search.drivers if x.field == main.field.name]
        dots = [
            Dot(short(value_name(x.value), 32), x.share.value, -x.coefficient.value, x in found)
            for x in charts.first_of(found, terms, len(terms))
            if not is_vague(x.value) and math.isfinite(x.coefficient.value)
        ][:_MOST_DOTS]
        if len(dots) < 3 or not self.highlights.hardest_hitting:
            return
        nouns, verb = self.wording.nouns, "complain about" if self.search.toned else "mention"
        xs, ys = (
            round_ticks(1.08 * min(0, *values), 1.08 * max(0, *values))
            for values in ([dot.x for dot in dots], [dot.y for dot in dots])
        )
        note = f"Further right is more common. Higher up, the {score} drops more."
        columns = [self.wording.column(by) for by in self.highlights.cuts]
        or_else = f", or only reflect a difference in {series(columns)}" if columns else ""
        hollow = f" A faint dot is less certain: it may be chance{or_else}."
        chart = Scatter(
            "",
            dots,
            f"Share of {nouns} that {verb} it",
            f"Points lower than similar {nouns}",
            (0, float(xs[-1])),
            (float(ys[0]), float(ys[-1])),
            note + hollow * (not all(dot.is_finding for dot in dots)),
        )
        yield Section("How common, and how costly", self._scatter_title(dots, score), [chart])

    def _scatter_title(self, dots: Sequence[Dot], score: str) -> str:
        hardest = self.highlights.hardest_hitting
        assert hardest
        costliest = next(x for x in self.highlights.costly if not is_vague(x.value))
        points, own_points = -hardest.coefficient.value, -costliest.coefficient.value
        if hardest is not costliest and own_points >= LEVEL * points:
            pair = f"{quoted(costliest.value)} and {quoted(hardest.value)}"
            return f"{pair} hit the {score} about as hard, but the first is more common"
        title = f"When it does come up, {quoted(hardest.value)} hits the {score} hardest"
        return title + ", among the clear effects" * (max(dot.y for dot in dots) > points)


class ThemeSections(SectionMaker):
    """Writes a report section for each main theme, with its figures, findings and quotes."""

    def sections(self) -> Iterator[Section]:
        main = self.highlights.main
        if not main or self.background.groups:
            return
        yield from map(self._new_topic, self.highlights.find("new"))
        for counter, value in self._subjects(main):
            quotes = [*self._quotes(counter, value)]
            found = self._findings(value, counter)
            if quotes or found:
                told = [Statements([*map(self.writer.statement, found)])] * bool(found)
                blocks: list[Block] = [*self._key_figures(counter, value), *told, *quotes]
                name = words(counter.field.name) if value is True else short(value_name(value), 90)
                yield Section(name, self._title(counter, value), blocks, "theme")

    @cached_property
    def quoter(self) -> Quoter | None:
        search = self.search
        if not (themes := self.highlights.themes or self.highlights.main):
            return None
        texts = [name for name in self.background.texts if name not in self.highlights.cuts]
        return Quoter(themes, texts, search.complaints, search.praise)

    def _new_topic(self, found: Finding) -> Section:
        assert self.quoter
        quotes = [*map(self.quote, self.quoter.openings(found.rows.tolist(), 3))]
        note = (
            f"These {self.wording.nouns} are unlike the earlier ones. Until the topic is made "
            "a theme, they count toward the nearest themes."
        )
        blocks: list[Block] = [Statements([self.writer.statement(found)])]
        blocks += [Quotes("In their words", quotes)] * bool(quotes)
        return Section("New topic", self.writer.claim(found).title, [*blocks, Note(note)], "theme")

    def _subjects(self, main: FieldCounter) -> list[tuple[FieldCounter, Any]]:
        """Choose the themes that get a section of their own, as (counter, theme) pairs.

        They are the top-priority themes, the most praised one, and up to two of the most mentioned.
        If the main field is overall sentiment, its negative and positive values are returned
        instead.
        """
        highlights, search = self.highlights, self.search
        if is_row_tone(main):
            return [(main, label_of(main, tone)) for tone in ("negative", "positive")]
        most = max(_MOST_THEMES, len(search.focus))
        chosen = highlights.focus | dict.fromkeys(highlights.priorities[:most], main)
        for counter, count in ((search.praise, 1), (search.complaints and highlights.themes, 2)):
            ranked = [x.value for x in highlights.commonest(counter)] if counter else []
            for value in [*filter(is_specific, ranked)][:count]:
                chosen.setdefault(value, counter or main)
        return [(counter, value) for value, counter in chosen.items()]

    def _sides(self, counter: FieldCounter) -> list[FieldCounter]:
        """Return `counter`, then the counters of complaints and praise, without repeats."""
        both = [each for each in (self.search.complaints, self.search.praise) if each]
        return [counter, *(each for each in both if each is not counter)]

    def _sides_taken(self, counter: FieldCounter, value: Any) -> list[FieldCounter]:
        """Return `counter`, and that of the opposite tone unless few take that side of a theme.

        Those few are often miscoded, as when "no crashes so far" counts as praise for crashes.
        """
        others = self._sides(counter)[1:] if counter.field.tone else []
        return [counter, *(x for x in others if _share(x, value) > _share(counter, value) / 3)]

    def _title(self, counter: FieldCounter, value: Any) -> str:
        wording = self.wording
        share = wording.share_of_all(counter, value)
        title = f"{share[0].upper()}{share[1:]} {wording.topic(counter, value).predicate}"
        for other in self._sides_taken(counter, value)[1:]:
            verb = "praise" if other.field.tone == "praise" else "complain about"
            title += f", and {wording.share_of_all(other, value, with_noun=False)} {verb} it"
        return title

    def _key_figures(self, counter: FieldCounter, value: Any) -> Iterator[KeyFigures]:
        """Yield the block of numbers that a theme's section shows in large type.

        They give the theme's effect on the score. They give its share of rows too if there are no
        tones, or if it has no significant effect.
        """
        figures = []
        for side in self._sides(counter):
            drivers = self.highlights.find("driver", of=side, value=value)
            for found in (found for found in drivers if found not in self.highlights.contrary):
                sign, tone = _SIGNS[found.effect < 0]
                # A mention without a tone is neither good nor bad news about its theme.
                tone = tone if side.field.tone or is_row_tone(side) else "neutral"
                assert self.highlights.score
                unit = f"{self.wording.short_name(self.highlights.score)} points"
                label = f"{unit} in {self.wording.nouns} that {self._verb(side, value)}"
                figures.append(
                    KeyFigure(sign + points_number(found.coefficient.value), label, tone)
                )
        if not self.search.toned:
            figures.insert(0, self._share_figure(counter, value))
        sides = self._sides_taken(counter, value) if counter.field.tone else self._sides(counter)
        yield KeyFigures(figures or [self._share_figure(side, value) for side in sides])

    def _verb(self, counter: FieldCounter, value: Any) -> str:
        """Return the words that say what rows do with a theme, such as "complain of it"."""
        is_complaint = counter.field.tone == "complaints"
        return "complain of it" if is_complaint else self.wording.topic(counter, value).again

    def _share_figure(self, counter: FieldCounter, value: Any) -> KeyFigure:
        share = self.wording.share_of_all(counter, value, with_noun=False)
        label = self._verb(counter, value)
        return KeyFigure(share, label, self.scale_of(counter).when_high)

    def _findings(self, value: Any, counter: FieldCounter) -> list[Finding]:
        """Return up to three findings to state in the section on the theme `value`.

        They are the segments in which its share stands out most, followed by any change over time.
        """
        find = self.highlights.find
        places = [x for x in find("segment", of=counter, value=value) if x.segment != BLANK]
        places = [found for found in places if not goes_without_saying(found)]
        places = [found for found in places if found.is_higher] or places[:1]
        places.sort(key=lambda found: -found.figure.value)
        moved = find("change", "trend", of=counter, value=value)[:1]
        return [*places[: _MOST_STATEMENTS - len(moved)], *moved]

    def _quotes(self, counter: FieldCounter, value: Any) -> Iterator[Quotes]:
        assert self.quoter
        titles: dict[str | None, tuple[str, Tone]] = {
            "complaints": ("Complaints", "negative"),
            "praise": ("Praise", "positive"),
        }
        for side in self._sides_taken(counter, value):
            if passages := self.quoter.pick(side, value, 3 if side is counter else 1):
                title, tone = titles.get(
                    side.field.tone, ("In their words", charts.tone_named(value))
                )
                yield Quotes(title, [*map(self.quote, passages)], tone)

    def quote(self, passage: Passage) -> Quote:
        """Make a `Quote` from a passage, with a source such as "Northgate, row 17".

        The row's segment is named only if it has enough rows that the writer cannot be identified.
        """
        number, source = int(self.search.answers.numbers[passage.row]), []
        for by, cut in [*self.highlights.cuts.items()][:1]:
            codes = cut.codes[cut.rows == passage.row]
            label = cut.labels[codes[0]] if len(codes) == 1 else BLANK
            # Naming a tiny segment could give the writer away.
            if label != BLANK and np.sum(cut.codes == codes[0]) >= self.search.scope.min_base:
                name = short(period_name(label), 40)
                is_bare = not any(map(str.isalpha, name))
                source.append(f"{self.wording.column(by)} {name}" if is_bare else name)
        return Quote(passage.text, number, ", ".join([*source, f"row {number}"]))


def _with_members(net: FieldCounter, section: Section) -> Section:
    """Adapt a report section so that it is clearly about nets (headings that group themes).

    Its title gets the opening "With themes grouped, ", and a note lists the themes in each net.
    """
    members: dict[Any, list[str]] = {}
    for theme, name in (net.field.nets or {}).items():
        members.setdefault(name, []).append(value_name(theme))
    told = [
        f"{quoted(name)} takes in {series(some)}."
        for name, some in members.items()
        if some != [name]
    ]
    title = str(Sentence.of(section.title).after("With themes grouped, "))
    return section._replace(
        title=title, blocks=[*section.blocks, *[Note(" ".join(told))] * bool(told)]
    )


def _share(counter: FieldCounter, value: Any) -> float:
    return float(counter.whole.share[0, counter.labels.index(value)])


def _leader(counter: FieldCounter) -> str:
    """Return a field's commonest value in quotation marks, for use in a title.

    Returns "" if that value is tied for first, is often misidentified by the model, or is a
    catch-all such as "other".
    """
    table = counter.table()
    shares: Sequence[float] = sorted(table["share"], reverse=True)
    first = table.iloc[0]
    is_clear = first["count"] and first["share"] == shares[0] and shares.count(shares[0]) == 1
    is_sound = not is_vague(first["value"]) and first["value"] not in counter.unreliable
    return str(quoted(first["value"])) if is_clear and is_sound else ""
