"""The brief's opening summary: how are we doing, what to fix, where is it worst, what changed?"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from toolkit.counting import FieldCounter, Finding, Measure, is_about_leftovers, is_vague
from toolkit.reporting.brief import (
    HOW_WE_DO,
    WHAT_CHANGED,
    WHAT_COMES_UP,
    WHAT_TO_FIX,
    Headline,
    Sentence,
)
from toolkit.reporting.highlights import LEVEL, is_row_tone, is_specific, label_of
from toolkit.reporting.names import listed
from toolkit.reporting.sections import Answer, SectionMaker
from toolkit.reporting.segment_sections import TimeSections
from toolkit.reporting.sentences import margin_of
from toolkit.reporting.wording import mean_text, points_number, quoted
from toolkit.reporting.worst_places import WorstPlaces

# A rarer complaint hits harder if its rows lose this many times as many points.
_MUCH_HARDER = 1.5
_NEWEST_FIRST = ("new", "change", "trend")


class FirstScreen(SectionMaker):
    """Writes the summary that opens a report.

    The summary answers up to four questions, such as "What should we fix first?".
    """

    def headlines(self, room: int) -> list[Headline]:
        """Return the headlines of the report's opening summary.

        `room` is the word budget for them all. Each headline's main answer is always included, and
        optional sentences are added while they fit.
        """
        places = WorstPlaces(self.highlights, self.background)
        every = (self._how_we_do(), self._what_to_fix(), places.answer(), self._what_changed())
        answers = [answer for answer in every if answer]
        headlines = [answer.headline for answer in answers]
        room -= sum(map(word_count, headlines))
        # Each answer gets its first extra before any gets a second. "How are we doing?" waits.
        turns = sorted(range(len(answers)), key=lambda at: headlines[at].question == HOW_WE_DO)
        for extras in zip_longest(*(filter(None, answers[at].extras) for at in turns)):
            for at, extra in zip(turns, extras, strict=True):
                if extra and (size := len(str(extra).split())) <= room:
                    detail = Sentence.joined(headlines[at].detail, extra)
                    headlines[at], room = headlines[at]._replace(detail=detail), room - size
        return headlines

    def _how_we_do(self) -> Answer | None:
        score, measures = self.highlights.score, self.highlights.measures.values()
        numbers = [measure for measure in measures if not measure.is_score][:2]
        every = [
            *map(self._average, [score] if score else []),
            self._balance(),
            self._most_praised(),
            *map(self._average, numbers),
        ]
        said = [sentence for sentence in every if sentence]
        return Answer(Headline(HOW_WE_DO, said[0]), said[1:]) if said else None

    def _average(self, measure: Measure) -> Sentence:
        if not measure.inside.any():
            return Sentence()
        name, mean = self.wording.measure(measure), mean_text(measure, measure.overall.value)
        if measure.nps:
            return Sentence.of(f"The {name} is {mean} ({margin_of(measure, measure.overall)}).")
        return Sentence.of(f"The average {name} is {mean}{self.wording.scale(measure)}.")

    def _balance(self) -> Sentence:
        """Write a sentence that gives the shares of negative and of positive rows.

        If tone is recorded for each theme, it gives the shares with a complaint and with praise.
        The sentence is empty if the answers have no tone.
        """
        if not (tones := self.highlights.tones):
            return Sentence()
        share = self.wording.share_of_all
        bad = share(tones, label_of(tones, "negative"))
        good = share(tones, label_of(tones, "positive"), with_noun=False)
        if not is_row_tone(tones):
            return Sentence.of(f"{bad} have a complaint, and {good} have praise.").capitalised()
        mixed = [
            f"{share(tones, found.value, with_noun=False)} mixed"
            for found in self.highlights.commonest(tones)
            if str(found.value).lower() == "mixed"
        ]
        verb = "is" if bad.startswith("1 of") else "are"
        said = listed([f"{bad} {verb} negative", *mixed, f"{good} positive"])
        return Sentence.of(said, ".").capitalised()

    def _most_praised(self) -> Sentence:
        if not (praise := self.search.praise) or not (level := self._leading(praise)[:2]):
            return Sentence()
        themes = f"{self._qualifier(praise, level[-1])}{'themes are' if level[1:] else 'theme is'}"
        return Sentence.of(f"The most praised {themes} ", listed(self._with_shares(level)), ".")

    def _what_to_fix(self) -> Answer | None:
        main = self.highlights.main
        if not main or is_row_tone(main):
            return None
        if costly := [found for found in self.highlights.costly if is_specific(found.value)]:
            return self._costliest(main, costly)
        return self._most_common(main)

    def _costliest(self, main: FieldCounter, costly: Sequence[Finding]) -> Answer:
        first, *others = costly
        if self.search.toned:
            which = "specific " * (first is not self.highlights.costly[0])
            which = "reliably identified " if main.unreliable else which
            assert self.highlights.score
            unit = f"In {self.wording.short_name(self.highlights.score)} points"
            lead = Sentence.of(
                f"{unit}, the costliest {which}complaint is ", quoted(first.value), "."
            )
        else:
            lead = Sentence.of(self.writer.heaviest(first), ".").capitalised()
        level = self.highlights.level_with(first)
        detail = Sentence.joined(
            Sentence.of(self.writer.cost(first)).capitalised(), self.writer.rivals(level)
        )
        after = [quoted(found.value) for found in others[:2] if found not in level]
        extras = [_next(after), *self._more_common_than(main, first), *self._harder_than(first)]
        return Answer(Headline(WHAT_TO_FIX, lead, detail, self.writer.where(first)), extras)

    def _more_common_than(self, main: FieldCounter, first: Finding) -> Iterator[Sentence]:
        level = self._leading(main)
        if level and all(found.value != first.value for found in level):
            what = f"{self._qualifier(main, level[0])}{self._what}"
            yield Sentence.of(f"The most common {what} is ", *self._with_shares(level[:1]), ".")

    def _harder_than(self, first: Finding) -> Iterator[Sentence]:
        hardest = self.highlights.hardest_hitting
        is_harder = hardest and hardest.coefficient.value < _MUCH_HARDER * first.coefficient.value
        if hardest and is_harder and hardest.share.value < first.share.value:
            points = f"{points_number(hardest.coefficient.value)} points"
            yield Sentence.of(quoted(hardest.value), f" is rarer, but hits harder ({points}).")

    def _most_common(self, main: FieldCounter) -> Answer:
        question = WHAT_TO_FIX if self.search.toned else WHAT_COMES_UP
        if not (level := self._leading(main)):
            return Answer(Headline(question, Sentence.of(f"No specific {self._what} comes up.")))
        first, detail = level[0], Sentence()
        share = self.wording.share_of_all(main, first.value)
        what = f"{self._qualifier(main, level[-1])}{self._what}"
        if not self.search.toned and main is not self.highlights.themes:
            level, lead = level[:1], self.writer.claim(first).lead
        elif level[1:]:
            named = [Sentence.of(quoted(first.value), f" ({share})"), *self._with_shares(level[1:])]
            lead = Sentence.of(f"The most common {what}s are ", listed(named), ".")
        else:
            lead = Sentence.of(f"The most common {what} is ", quoted(first.value), ".")
            detail = Sentence.of(f"{share} {self.wording.topic_of(first).again}.").capitalised()
        others = self._specific(main)[len(level) : 3]
        extras = [
            _next(self._with_shares(others), self._among(main, others[-1]) if others else ""),
            Sentence.of(self.writer.no_driver() if self._has_no_driver else ""),
            *self._other_fields(main),
        ]
        return Answer(Headline(question, lead, detail, self.writer.where(first)), extras)

    @property
    def _has_no_driver(self) -> bool:
        return bool(self.highlights.score) and not self.highlights.costly

    @property
    def _what(self) -> str:
        return "complaint" if self.search.toned else "theme"

    def _other_fields(self, main: FieldCounter) -> Iterator[Sentence]:
        """Yield a sentence on the commonest value of each secondary answer field.

        Those are all the fields but `main`, the themes, the tone and the praise.
        """
        highlights = self.highlights
        spoken_of = (main, highlights.themes, highlights.tones, self.search.praise)
        for counter in (each for each in self.search.counters if each not in spoken_of):
            for found in highlights.commonest(counter)[:1]:
                yield self.writer.claim(found).sentence

    def _what_changed(self) -> Answer | None:
        search, highlights = self.search, self.highlights
        if not (search.waves or search.timeline):
            return None
        news: dict[tuple[str, Any], Finding] = {}
        for found in sorted(highlights.find(*_NEWEST_FIRST), key=self._news_value):
            if not is_about_leftovers(found):
                news.setdefault((found.field, found.value), found)
        notes = Sentence.joined(*self._about_the_comparison())
        no_change = "" if highlights.find("new", "change") else self._no_change()
        run = TimeSections(highlights, self.background).unconfirmed_run
        if run and not news:
            return Answer(Headline(WHAT_CHANGED, run.lead, Sentence.joined(run.evidence, notes)))
        if not news:
            lead = Sentence.of(no_change or "No specific theme clearly rose or fell.")
            return Answer(Headline(WHAT_CHANGED, lead, notes))
        first, *others = news.values()
        claim = self.writer.claim(first)
        detail = Sentence.joined(claim.evidence, notes)
        extras = [
            run.sentence if run else Sentence.of(no_change),
            *(self.writer.claim(x).sentence for x in others[:2]),
        ]
        return Answer(Headline(WHAT_CHANGED, claim.lead, detail, self.writer.where(first)), extras)

    def _about_the_comparison(self) -> Iterator[str]:
        if baseline := self.search.baseline:
            yield f"The comparison is with {baseline.name}."
        if (timeline := self.search.timeline) and timeline.too_new is not None:
            yield f"It is too early to judge {self.wording.periods([timeline.too_new])}."

    def _no_change(self) -> str:
        if any(each.example.kind == "change" for each in self.highlights.withheld):
            return "No recent change holds up on a closer look."
        return self.writer.no_change()

    def _news_value(self, found: Finding) -> tuple[int, int]:
        """Return a sort key that puts the most newsworthy changes first.

        New topics come first, then changes in the latest period, then longer trends. Within each
        kind, the user's `focus` themes come first, then the score, then the main answer field.
        """
        highlights = self.highlights
        source = highlights.source_of(found)
        is_in_focus = source is highlights.main and found.value in self.search.focus
        order = [is_in_focus, source is highlights.score, source is highlights.main, True]
        return _NEWEST_FIRST.index(found.kind), order.index(True)

    def _specific(self, counter: FieldCounter) -> list[Finding]:
        return [found for found in self.highlights.commonest(counter) if is_specific(found.value)]

    def _leading(self, counter: FieldCounter) -> list[Finding]:
        """Return the findings for the commonest theme, and for up to two that are nearly as common.

        Catch-all themes, such as "other", are skipped.
        """
        ranked = self._specific(counter)[:3]
        return [found for found in ranked if found.figure.value >= LEVEL * ranked[0].figure.value]

    def _qualifier(self, counter: FieldCounter, found: Finding) -> str:
        """Return the words that keep a claim like "the most common ... complaint" true of `found`.

        They are "reliably identified " if a commoner value was skipped because the model often gets
        it wrong, and "specific " if a commoner catch-all such as "other" was skipped. Otherwise,
        return "".
        """
        ahead = _commoner_than(found, counter)
        if any(label in counter.unreliable for label in ahead):
            return "reliably identified "
        return "" if all(map(is_specific, ahead)) else "specific "

    def _among(self, counter: FieldCounter, found: Finding) -> str:
        """Return the opening that keeps "next comes ..." true of `found`, or "" if none is needed.

        "other" needs none, since a reader does not take it for a theme.
        """
        themes = [label for label in _commoner_than(found, counter) if not is_vague(label)]
        if any(label in counter.unreliable or not is_specific(label) for label in themes):
            return f"of the {self._qualifier(counter, found)}themes, "
        return ""

    def _with_shares(self, findings: Sequence[Finding]) -> list[Sentence]:
        counters, share = self.highlights.counters, self.wording.share_of_all
        return [
            Sentence.of(quoted(x.value), f" ({share(counters[x.field], x.value, with_noun=False)})")
            for x in findings
        ]


def word_count(headline: Headline) -> int:
    return len(f"{headline.question} {headline.lead} {headline.detail}".split())


def _commoner_than(found: Finding, counter: FieldCounter) -> list[Any]:
    shares = zip(counter.labels, counter.whole.share[0], strict=True)
    return [label for label, share in shares if share > found.figure.value]


def _next(items: Sequence[Sentence], among: str = "") -> Sentence:
    if not items:
        return Sentence()
    verb = "next come " if items[1:] else "next comes "
    return Sentence.of(among, verb, listed(items), ".").capitalised()
