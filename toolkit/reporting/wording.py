"""Makes the phrases from which a report's sentences are built, such as "25% of reviews"."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from toolkit import counting
from toolkit.counting import BLANK, FieldCounter, Figure, Finding, Measure
from toolkit.reporting.background import Background
from toolkit.reporting.brief import Name, Sentence
from toolkit.reporting.highlights import Highlights, is_about_themes, is_row_tone
from toolkit.reporting.names import counted, one_line, period_name, periods_name, words

# The word that goes before a segment, by the last word of its column's name.
_PREPOSITIONS = {
    "at": "store shop branch site outlet hotel restaurant airport lounge office clinic school",
    "in": "region district country city town state area market industry sector department ward",
    "for": "airline brand company product carrier vendor supplier plan channel type class",
    "on": "source platform",
}
_ABOUT_PEOPLE = re.compile(r"\b(age|gender|sex|race|ethnicity|education|income|group)\b")
_SAYS_LITTLE_ALONE = {"yes", "no", "true", "false", "other", "others", "none", "unknown"}
_NAMES_A_SCORE = re.compile(r"(?i)\b(rating|score|satisfaction)$")


class Topic(NamedTuple):
    """The phrases with which a sentence can refer to one answer value, such as the theme "Food".

    Attributes:
        subject: A noun phrase, such as "complaints about “Food”".
        predicate: What the rows do, such as "complain about “Food”".
        again: A short form of `predicate` for when the value was just named, such as "raise it".
    """

    subject: Sentence
    predicate: Sentence
    again: str
    is_plural: bool = True

    def verb(self, singular: str, plural: str) -> str:
        return plural if self.is_plural else singular


class Place(NamedTuple):
    """A phrase that names a segment within a sentence, such as "at Northgate".

    If `is_location` is true, the segment is a place, so the sentence may call the rest "elsewhere".
    """

    phrase: Sentence
    is_location: bool


class Wording:
    """Makes the phrases with which a brief names its columns, segments, periods and figures."""

    def __init__(self, highlights: Highlights, background: Background) -> None:
        self._highlights, self._search = highlights, highlights.search
        self._labels = background.labels
        self.noun, self.nouns = background.noun, f"{background.noun}s"

    def count(self, number: float) -> str:
        return counted(number, self.noun)

    def topic(self, counter: FieldCounter, value: Any) -> Topic:
        name, field = quoted(value), words(counter.field.name, within=True)

        def topic(subject: str, predicate: str, again: str, is_plural: bool = True) -> Topic:
            return Topic(Sentence.of(subject, name), Sentence.of(predicate, name), again, is_plural)

        if counter.field.tone and value == "other":
            name = Sentence.of("things that fit no theme")
        if counter.field.tone == "complaints":
            return topic("complaints about ", "complain about ", "raise it")
        if counter.field.tone == "praise":
            return topic("praise for ", "praise ", "praise it", is_plural=False)
        if is_row_tone(counter):
            tone = Name(str(value).lower())
            return Topic(
                Sentence.of(f"{tone} {self.nouns}"), Sentence.of("are ", tone), f"are {tone}"
            )
        if isinstance(value, bool):
            name, marked = quoted(words(counter.field.name)), "marked " if value else "not marked "
            subject = "the mark " if value else "the lack of the mark "
            return topic(subject, f"are {marked}", f"are {marked}so", is_plural=False)
        if not is_about_themes(counter):
            return topic(f"{field} ", f"have {field} ", "have it", is_plural=False)
        if counter.field.several:
            return topic("mentions of ", "mention ", "mention it")
        return topic("the theme ", "are about ", "are about it", is_plural=False)

    def topic_of(self, found: Finding) -> Topic:
        source = self._highlights.source_of(found)
        if isinstance(source, FieldCounter):
            return self.topic(source, found.value)
        return Topic(Sentence.of(self.average(source)), Sentence(), "", is_plural=False)

    def column(self, spec: Hashable) -> str:
        """Return the words for a column within a sentence: its display label, or else its name.

        A label that is a question, or is longer than three words, is put in quotation marks.
        """
        if not (label := self._labels.get(spec)):
            return words(spec, within=True)
        return f"“{label}”" if len(label.split()) > 3 or label.endswith("?") else _lower(label)

    def segments(self, by: Hashable) -> str:
        """Return a plural noun for the segments of the column `by`, such as "airlines".

        If the column's name does not end in a known noun, return "groups".
        """
        column = self.column(by)
        if column.rpartition(" ")[2] not in " ".join([*_PREPOSITIONS.values(), "group"]).split():
            return "groups"
        return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|ch)$", r"\1e", column)) + "s"

    def place(self, by: Hashable, segment: Any) -> Place:
        column, label = self.column(by), one_line(period_name(segment))
        name, last_word = Name(label), column.lower().rpartition(" ")[2]
        preposition = next(
            (p for p, kinds in _PREPOSITIONS.items() if last_word in kinds.split()), ""
        )
        if segment == BLANK:
            return Place(Sentence.of(f"where {column} is ", Name("blank")), False)
        if label != one_line(segment) or last_word == "year":
            return Place(Sentence.of("in ", name), False)
        if label.lower() in _SAYS_LITTLE_ALONE or "“" in column:
            preposition = ""
        elif not preposition and _ABOUT_PEOPLE.search(column.lower()):
            group = f"in the {column.removesuffix(' group')} group "
            return Place(Sentence.of(group, name), False)
        if not preposition:
            return Place(Sentence.of(f"where {column} is ", name), False)
        speaks_for_itself = last_word in label.lower() or (label[0].isupper() and len(label) > 2)
        before = f"{preposition} " if speaks_for_itself else f"{preposition} {column} "
        return Place(Sentence.of(before, name), preposition in ("at", "in"))

    def periods(self, labels: Sequence[Any]) -> str:
        timeline = self._search.timeline
        assert timeline
        return periods_name(labels, timeline.column, timeline.unit)

    def times(self, found: Finding) -> tuple[str, str]:
        """Return names for the two times that a change or trend compares, the recent one first."""
        if self._search.waves and found.kind != "trend":
            return f"the new {self.nouns}", "the earlier ones"
        assert found.window
        return self.periods(found.window.now), self.periods(found.window.before)

    def share(self, figure: Figure, beside: float = math.nan) -> str:
        """Format a share as a percentage, with "about" in front if it has no interval."""
        return about(figure) + percent(figure.value, beside)

    def share_of_all(self, counter: FieldCounter, value: Any, *, with_noun: bool = True) -> str:
        """Format a value's share as "25% of reviews", or as "3 of 12 reviews" for a tiny table."""
        at, whole = counter.labels.index(value), counter.whole
        figure = whole.figure(0, at)
        if self.is_tiny(counter):
            count = f"{whole.count[0, at]:,.0f}"
            return f"{count} of {self.count(counter.inside.sum())}" if with_noun else count
        return f"{self.share(figure)} of {self.nouns}" if with_noun else percent(figure.value)

    def is_tiny(self, counter: FieldCounter) -> bool:
        return bool(counter.inside.sum() < self._search.scope.min_base)

    def measure(self, measure: Measure) -> str:
        """Return the full name of a score or numeric field, such as "overall rating"."""
        if measure.nps:
            return "Net Promoter Score"
        name = self.column(measure.name)
        if not measure.is_score or _NAMES_A_SCORE.search(name):
            return name
        if name.lower() in ("stars", "nps"):
            return "star rating" if name.lower() == "stars" else "score"
        return f"score for {name if '“' in name else f'“{self._labels.get(measure.name, name)}”'}"

    def short_name(self, measure: Measure) -> str:
        """Return a score's short name, such as "rating" or "NPS", for use after its full name."""
        if measure.nps or not measure.is_score:
            return "NPS" if measure.nps else self.measure(measure)
        return "rating" if "rating" in self.measure(measure).lower() else "score"

    def average(self, measure: Measure) -> str:
        return "the NPS" if measure.nps else f"the average {self.short_name(measure)}"

    def scale(self, measure: Measure) -> str:
        """Return the words that follow a mean to give its scale, such as " out of 5"."""
        if not measure.is_score:
            spec = self._search.answers.find(measure.name).spec
            has_ends = {"min", "max"} <= spec.keys()
            return f", on a scale from {spec['min']:g} to {spec['max']:g}" if has_ends else ""
        if not measure.scale:
            return ""
        low, high = measure.scale
        ends = [self._word_for(measure, end) for end in measure.scale]
        if all(ends):
            return f", on a scale from {low:g} ({ends[0]}) to {high:g} ({ends[1]})"
        if low in (0, 1) and high in (5, 10, 100):
            return f" out of {high:g}"
        which = "on a scale from" if measure.given_scale else "with scores from"
        return f", {which} {low:g} to {high:g}"

    def _word_for(self, measure: Measure, number: float) -> str:
        """Return the label that a score has in the data, such as "Very satisfied" for 5.

        Returns "" if the score column does not give that number in words.
        """
        rows = np.flatnonzero(measure.values == number)[:1]
        cells = self._search.answers.kept(measure.name)[1].iloc[rows]
        return next(
            (x.strip() for x in cells if isinstance(x, str) and not re.search(r"\d", x)), ""
        )


def quoted(value: object) -> Sentence:
    return Sentence.of(Name(f"“{one_line(value)}”"))


def percent(share: float, beside: float = math.nan) -> str:
    """Format a share as a whole percentage.

    It gets a decimal if it is near 0% or 100%, or would otherwise look equal to the share `beside`.
    """
    is_plain = 0.015 <= share < 0.995 and f"{share:.0%}" != f"{beside:.0%}"
    return f"{share:.0%}" if is_plain else counting.percent(share, beside)


def about(figure: Figure) -> str:
    return "about " * math.isnan(figure.low)


def mean_text(measure: Measure, mean: float, beside: float = math.nan) -> str:
    """Format a mean for display, with fewer decimals for a wider rating scale.

    One more decimal is shown if the mean would otherwise look equal to `beside`, the mean that it
    is compared with.
    """
    low, high = measure.scale or (0, 2 * abs(measure.overall.value))
    digits = 0 if measure.nps or high - low > 200 else 1 if high - low >= 2 else 2
    digits += round(mean, digits) == round(beside, digits) and mean != beside
    sign = "+" if measure.nps and round(mean, digits) else ""
    return f"{round(mean, digits) + 0:{sign},.{digits}f}".replace("-", "−")


def points_number(points: float, least: float = 0.095) -> str:
    """Format a difference in score points without its sign, such as "1.2".

    It has one decimal as a rule, two if it is smaller than `least`, and none from 10 up.
    """
    size = abs(points)
    return f"{size:,.{0 if size >= 9.95 else 1 if size >= least else 2}f}"


def interval_text(figure: Figure, write: Any = percent) -> str:
    return "" if math.isnan(figure.low) else f"{write(figure.low)} to {write(figure.high)}"


def _lower(label: str) -> str:
    """Return a label in lower case for use within a sentence.

    A label with capitals after its first letter, such as "NPS", is returned unchanged.
    """
    return label.lower() if label[1:].islower() else label
