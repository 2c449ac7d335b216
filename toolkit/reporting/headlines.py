"""The first screen: how are we doing, what should we fix first, where is it worst, what changed?"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from toolkit.counting import BLANK, FieldCounter, Figure, Finding, Measure, is_about_leftovers
from toolkit.reporting.brief import (
    HOW_WE_DO,
    WHAT_CHANGED,
    WHAT_COMES_UP,
    WHAT_TO_FIX,
    WHERE_DIFFERENT,
    WHERE_WORST,
    Headline,
    Sentence,
)
from toolkit.reporting.highlights import Highlights, is_row_tone, is_specific, label_of
from toolkit.reporting.names import listed
from toolkit.reporting.sentences import Claim, Writer, margin_of
from toolkit.reporting.wording import Wording, mean_text, points_number, quoted

# The runner-up is "close behind" from this part of the first one's cost.
_CLOSE = 0.85
# Themes are named together as the most common from this part of the first one's share.
_LEVEL = 0.85
# A rarer complaint hits harder if its rows lose this many times as many points.
_MUCH_HARDER = 1.5
# A segment has clearly more complaints from this many times the overall share.
_CLEARLY_MORE = 1.1


class Answer(NamedTuple):
    """A headline, with `extras` to add to it in order while the first screen has room."""

    headline: Headline
    extras: Sequence[Sentence | str] = ()


class Unhappiest(NamedTuple):
    """A segment's `share` of rows with a complaint, and the `complaints` that set it apart.

    `among` limits the claim, if a segment that is too small to compare has a higher share.
    """

    share: Figure
    complaints: Sequence[Finding]
    among: str


class FirstScreen:
    """Answers each of the four questions that the table can answer."""

    def __init__(self, highlights: Highlights, wording: Wording, writer: Writer) -> None:
        self._highlights, self._search = highlights, highlights.search
        self._wording, self._writer = wording, writer
        self._toned = self._search.toned
        self._told: set[Finding] = set()

    def headlines(self, room: int) -> list[Headline]:
        """The answers, in about this many words."""
        found = (self._how_we_do(), self._what_to_fix(), self._where(), self._what_changed())
        answers = [answer for answer in found if answer]
        headlines = [answer.headline for answer in answers]
        room -= sum(map(word_count, headlines))
        for extras in zip_longest(*(filter(None, answer.extras) for answer in answers)):
            for at, extra in enumerate(extras):
                if extra and (size := len(str(extra).split())) <= room:
                    detail = Sentence.joined(headlines[at].detail, extra)
                    headlines[at], room = headlines[at]._replace(detail=detail), room - size
        return headlines

    def _how_we_do(self) -> Answer | None:
        highlights = self._highlights
        numbers = [each for each in highlights.measures.values() if not each.is_score]
        every = [
            self._average(highlights.score) if highlights.score else "",
            self._balance(),
            self._most_praised(),
            *map(self._average, numbers[:2]),
        ]
        if not (said := [Sentence.of(each) for each in every if each]):
            return None
        return Answer(Headline(HOW_WE_DO, said[0]), said[1:])

    def _average(self, measure: Measure) -> str:
        wording, mean = self._wording, mean_text(measure, measure.overall.value)
        if measure.nps:
            return f"The Net Promoter Score is {mean} ({margin_of(measure, measure.overall)})."
        return f"The average {wording.measure(measure)} is {mean}{wording.scale(measure)}."

    def _balance(self) -> Sentence:
        """How many rows are negative or have a complaint, and how many the opposite."""
        if not (tones := self._highlights.tones):
            return Sentence()
        share = self._wording.share_of_all
        bad = share(tones, label_of(tones, "negative"))
        good = share(tones, label_of(tones, "positive"), with_noun=False)
        if is_row_tone(tones):
            mixed = [
                x for x in self._highlights.commonest(tones) if str(x.value).lower() == "mixed"
            ]
            rest = [f"{share(tones, x.value, with_noun=False)} mixed" for x in mixed]
            verb = "is" if bad.startswith("1 of") else "are"
            said = listed([f"{bad} {verb} negative", *rest, f"{good} positive"])
            return Sentence.of(said, ".").capitalised()
        return Sentence.of(f"{bad} have a complaint, and {good} have praise.").capitalised()

    def _most_praised(self) -> Sentence:
        if not (praise := self._search.praise) or not (ranked := self._specific(praise)):
            return Sentence()
        which = self._qualifier(praise, ranked[0])
        share = self._wording.share_of_all(praise, ranked[0].value, with_noun=False)
        return Sentence.of(
            f"The most praised {which}theme is ", quoted(ranked[0].value), f" ({share})."
        )

    def _what_to_fix(self) -> Answer | None:
        highlights, main = self._highlights, self._highlights.main
        if not main or is_row_tone(main):
            return None
        if costly := [found for found in highlights.costly if is_specific(found.value)]:
            return self._costliest(main, costly)
        question = WHAT_TO_FIX if self._toned else WHAT_COMES_UP
        if not (ranked := self._specific(main)):
            what = "complaint" if self._toned else "answer"
            return Answer(Headline(question, Sentence.of(f"No specific {what} comes up.")))
        first = ranked[0]
        level = [x for x in ranked[:3] if x.figure.value >= _LEVEL * first.figure.value]
        others, detail = ranked[len(level) : 3], Sentence()
        what = f"{self._qualifier(main, first)}{'complaint' if self._toned else 'theme'}"
        if main is not highlights.themes and not self._toned:
            lead, others = self._writer.claim(first).lead, ranked[1:3]
        else:
            share = self._wording.share_of_all(main, first.value)
            if level[1:]:
                named = [Sentence.of(quoted(first.value), f" ({share})")]
                named += map(self._with_share, level[1:])
                lead = Sentence.of(f"The most common {what}s are ", listed(named), ".")
            else:
                lead = Sentence.of(f"The most common {what} is ", quoted(first.value), ".")
                detail = Sentence.of(
                    f"{share} {self._wording.topic_of(first).again}."
                ).capitalised()
        extras = [
            self._next([self._with_share(found) for found in others]),
            self._writer.no_driver() if highlights.score and not highlights.costly else "",
            *self._other_fields(main),
        ]
        return Answer(Headline(question, lead, detail, self._rows_of(first)), extras)

    def _costliest(self, main: FieldCounter, costly: Sequence[Finding]) -> Answer:
        first, *others = costly
        if self._toned:
            which = "specific " * (first is not self._highlights.costly[0])
            which = "reliably coded " if main.unreliable else which
            lead = Sentence.of(f"The costliest {which}complaint is ", quoted(first.value), ".")
        else:
            lead = Sentence.of(self._writer.heaviest(first), ".").capitalised()
        after = [quoted(found.value) for found in others[:2] if found.value is not True]
        is_close = bool(after) and others[0].effect <= _CLOSE * first.effect
        if is_close:
            then = Sentence.of(", then ", after[1]) if after[1:] else ""
            runners_up = Sentence.of(after[0], " is close behind", then, ".")
        else:
            runners_up = self._next(after)
        detail = Sentence.joined(Sentence.of(self._writer.cost(first)).capitalised(), runners_up)
        extras = [
            self._worst_for(main, first.value),
            *self._commoner_than(main, first),
            *self._rarer_but_harder(first),
        ]
        return Answer(Headline(WHAT_TO_FIX, lead, detail, self._rows_of(first)), extras)

    def _commoner_than(self, main: FieldCounter, first: Finding) -> Iterator[Sentence]:
        """The commonest theme, if it is not the costliest."""
        ranked = self._specific(main)
        if ranked and ranked[0].value != first.value and not self._qualifier(main, ranked[0]):
            what = "complaint" if self._toned else "theme"
            yield Sentence.of(f"The most common {what} is ", self._with_share(ranked[0]), ".")

    def _rarer_but_harder(self, first: Finding) -> Iterator[Sentence]:
        hardest = self._highlights.hardest_hitting
        if hardest and hardest.coefficient.value < _MUCH_HARDER * first.coefficient.value:
            points = points_number(hardest.coefficient.value)
            yield Sentence.of(
                quoted(hardest.value), f" is rarer, but hits harder ({points} points)."
            )

    def _other_fields(self, main: FieldCounter) -> Iterator[Sentence]:
        """The commonest answer to each question that the first screen does not speak of."""
        highlights = self._highlights
        spoken_of = (main, highlights.themes, highlights.tones, self._search.praise)
        for counter in self._search.counters:
            if all(counter is not each for each in spoken_of):
                yield from (
                    self._writer.claim(x).sentence for x in highlights.commonest(counter)[:1]
                )

    def _where(self) -> Answer | None:
        if not self._search.scope.by:
            return None
        candidates = [*self._in_focus(), self._lowest_score(), *self._most_complaints()]
        answers = [answer for answer in candidates if answer]
        is_bad = self._toned or self._highlights.score or self._highlights.tones
        if not answers:
            question = WHERE_WORST if is_bad else WHERE_DIFFERENT
            return Answer(Headline(question, Sentence.of(self._no_worst())))
        first, *others = answers
        more = [Sentence.joined(x.headline.lead, x.headline.detail) for x in others[:2]]
        return Answer(first.headline, [*first.extras[:1], *more[:1], *first.extras[1:], *more[1:]])

    def _no_worst(self) -> str:
        if self._highlights.find("segment"):
            return "No segment is clearly worse than the rest."
        if any(x.example.kind == "segment" for x in self._highlights.withheld):
            return "No difference between segments holds up on a closer look."
        return self._writer.no_segment()

    def _in_focus(self) -> Iterator[Answer]:
        main = self._highlights.main
        for value in self._search.focus if main else ():
            assert main
            if found := self._highest(main, value):
                yield self._place_answer(found)
            else:
                subject = self._wording.topic(main, value).subject
                lead = Sentence.of("No segment clearly stands out for ", subject, ".")
                yield Answer(Headline(self._where_question(main), lead))

    def _lowest_score(self) -> Answer | None:
        if not (score := self._highlights.score):
            return None
        lower = [x for x in self._segments(score) if not x.is_higher]
        if not lower:
            return None
        worst, *others = sorted(lower, key=lambda found: found.figure.value)
        place = self._wording.place(worst.by, worst.segment)
        apart = [quoted(x.value) for x in worst.complaints if is_specific(x.value)][:2]
        nouns = self._wording.nouns
        there = f"{nouns.capitalize()} there" if place.is_location else f"Those {nouns}"
        also = [
            Sentence.of(self._wording.place(x.by, x.segment).phrase, f" ({self._mean(score, x)})")
            for x in others[:2]
        ]
        verb = "complain more about" if self._toned else "more often mention"
        extras = [
            Sentence.of(f"{there} {verb} ", listed(apart), ".") if apart else "",
            Sentence.of("It is also low ", listed(also), ".") if also else "",
        ]
        answer = self._place_answer(worst)
        detail = Sentence.joined(answer.headline.detail, extras[0])
        return Answer(answer.headline._replace(detail=detail), extras[1:])

    def _most_complaints(self) -> Iterator[Answer | None]:
        """Without a score: the segment with most complaints, and the main themes' worst places."""
        highlights, main = self._highlights, self._highlights.main
        if not main:
            for measure in highlights.measures.values():
                yield from map(
                    self._place_answer, self._segments(measure)[:1] * (not measure.is_score)
                )
            return
        if is_row_tone(main):
            found = self._highest(main, label_of(main, "negative"))
            yield found and self._place_answer(found)
            return
        if not highlights.score:
            yield self._unhappiest()
        told = [*self._search.focus, *(x.value for x in highlights.costly[:1])]
        higher = [found.value for found in self._segments(main) if found.is_higher]
        for value in dict.fromkeys([*highlights.priorities[:1], *higher]):
            if value not in told and is_specific(value) and (found := self._highest(main, value)):
                yield None if found in self._told else self._place_answer(found)

    def _unhappiest(self) -> Answer | None:
        """The segment where most rows have a complaint, provided that a finding bears it out."""
        wording, tones = self._wording, self._highlights.tones
        candidates = filter(None, map(self._unhappiest_by, self._highlights.cuts))
        if not tones or not (worst := max(candidates, key=lambda x: x.share.value, default=None)):
            return None
        by, segment = worst.complaints[0].by, worst.complaints[0].segment
        place = wording.place(by, segment).phrase
        claim = Claim(
            Sentence.of(worst.among, "complaints are most common ", place),
            f"{wording.share(worst.share)} of those {wording.nouns} have one, against "
            f"{wording.share_of_all(tones, label_of(tones, 'negative'), with_noun=False)} overall.",
        )
        gaps = [
            Sentence.of(quoted(x.value), " ({}, against {})".format(*self._writer.plain_figures(x)))
            for x in worst.complaints[:2]
        ]
        self._told.update(worst.complaints[:2])
        more = Sentence.of("They complain more than the rest about ", listed(gaps), ".")
        detail = Sentence.joined(claim.evidence, more)
        where = {**(self._search.scope.where or {}), by: segment}
        return Answer(Headline(WHERE_WORST, claim.lead, detail, where))

    def _unhappiest_by(self, by: Hashable) -> Unhappiest | None:
        highlights, tones, complaints = (
            self._highlights,
            self._highlights.tones,
            self._search.complaints,
        )
        if not tones or not complaints:
            return None
        cut, at = highlights.cuts[by], tones.labels.index(label_of(tones, "negative"))
        figures, is_large = highlights.figures(tones, cut), highlights.large_segments(tones, by)
        line = int(np.where(is_large, figures.share[:, at], -1).argmax())
        share = figures.figure(line, at)
        own = [x for x in self._segments(complaints) if (x.by, x.segment) == (by, cut.labels[line])]
        apart = [found for found in own if found.is_higher and is_specific(found.value)]
        if not apart or share.value < _CLEARLY_MORE * tones.whole.share[0, at]:
            return None
        is_beaten = bool((figures.share[:, at] > share.value).any())
        return Unhappiest(
            share, apart, self._writer.of_those_compared(is_large.sum(), by) * is_beaten
        )

    def _place_answer(self, found: Finding) -> Answer:
        claim = self._writer.extreme(found)
        question = self._where_question(self._highlights.source_of(found))
        return Answer(
            Headline(question, claim.lead, Sentence.of(claim.evidence), self._rows_of(found))
        )

    def _where_question(self, source: FieldCounter | Measure) -> str:
        is_bad = (
            source.is_score if isinstance(source, Measure) else self._toned or is_row_tone(source)
        )
        return WHERE_WORST if is_bad else WHERE_DIFFERENT

    def _worst_for(self, main: FieldCounter, value: Any) -> Sentence:
        """Where the theme that was just named is commonest."""
        if value in self._search.focus or not (found := self._highest(main, value)):
            return Sentence()
        return self._writer.extreme(found).sentence

    def _what_changed(self) -> Answer | None:
        search = self._search
        if not (search.waves or search.timeline):
            return None
        moved = sorted(
            (
                x
                for x in self._highlights.find("new", "change", "trend")
                if not is_about_leftovers(x)
            ),
            key=self._news_value,
        )
        first_of_each: dict[tuple[str, Any], Finding] = {}
        for found in moved:
            first_of_each.setdefault((found.field, found.value), found)
        since = f"The comparison is with {search.baseline.name}." if search.baseline else ""
        if (timeline := search.timeline) and timeline.too_new is not None:
            since += f" It is too early to judge {self._wording.periods([timeline.too_new])}."
        since = since.strip()
        no_change = "" if self._highlights.find("new", "change") else self._no_change()
        if not first_of_each:
            lead = Sentence.of(no_change or "No specific theme clearly rose or fell.")
            return Answer(Headline(WHAT_CHANGED, lead, Sentence.of(since)))
        first, *others = first_of_each.values()
        claim = self._writer.claim(first)
        detail = Sentence.joined(claim.evidence, since)
        extras = [no_change, *(self._writer.claim(found).sentence for found in others[:2])]
        return Answer(Headline(WHAT_CHANGED, claim.lead, detail, self._rows_of(first)), extras)

    def _no_change(self) -> str:
        if any(x.example.kind == "change" for x in self._highlights.withheld):
            return "No recent change holds up on a closer look."
        return self._writer.no_change()

    def _news_value(self, found: Finding) -> tuple[int, int]:
        """The latest news first. The score comes before complaints, and those before the rest."""
        highlights = self._highlights
        source = highlights.source_of(found)
        is_in_focus = source is highlights.main and found.value in self._search.focus
        order = [is_in_focus, source is highlights.score, source is highlights.main, True]
        return ("new", "change", "trend").index(found.kind), order.index(True)

    def _segments(self, source: FieldCounter | Measure) -> list[Finding]:
        return [x for x in self._highlights.find("segment", of=source) if x.segment != BLANK]

    def _highest(self, counter: FieldCounter, value: Any) -> Finding | None:
        higher = [x for x in self._segments(counter) if x.value == value and x.is_higher]
        return max(higher, key=lambda found: found.figure.value, default=None)

    def _specific(self, counter: FieldCounter) -> list[Finding]:
        return [x for x in self._highlights.commonest(counter) if is_specific(x.value)]

    def _qualifier(self, counter: FieldCounter, first: Finding) -> str:
        """What a superlative needs in order to be true, if other values are commoner."""
        shares = zip(counter.labels, counter.whole.share[0], strict=True)
        commoner = [label for label, share in shares if share > first.figure.value]
        return (
            "reliably coded " if any(map(is_specific, commoner)) else "specific " * bool(commoner)
        )

    def _with_share(self, found: Finding) -> Sentence:
        counter = self._highlights.counters[found.field]
        share = self._wording.share_of_all(counter, found.value, with_noun=False)
        return Sentence.of(quoted(found.value), f" ({share})")

    def _rows_of(self, found: Finding) -> Any:
        return self._writer.statement(found).where

    @staticmethod
    def _mean(score: Measure, found: Finding) -> str:
        return mean_text(score, found.figure.value)

    @staticmethod
    def _next(items: Sequence[Sentence]) -> Sentence:
        if not items:
            return Sentence()
        return Sentence.of("Next come " if items[1:] else "Next comes ", listed(items), ".")


def word_count(headline: Headline) -> int:
    return len(f"{headline.question} {headline.lead} {headline.detail}".split())
