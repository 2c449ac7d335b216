"""Writes a report's sentences about findings.

It also explains why some differences are not reported, and says which tests found nothing.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any, NamedTuple

from toolkit.counting import FieldCounter, Figure, Finding, Measure, Withheld
from toolkit.reporting.brief import Sentence, Statement
from toolkit.reporting.highlights import Highlights, is_row_tone
from toolkit.reporting.names import counted, day_name, listed, series
from toolkit.reporting.wording import (
    Wording,
    about,
    interval_text,
    mean_text,
    percent,
    points_number,
    quoted,
)

# Texts count as longer or shorter from this ratio of their mean lengths.
_LONGER = 1.15
_ROWS_TO_READ = 3
# From this many segments, “of the 4 shops compared” is worth saying for the sake of a superlative.
_WORTH_COUNTING = 4


class Claim(NamedTuple):
    """A sentence about a finding, split into the assertion and the figures that support it.

    For example, `claim` is "complaints are more common in Leeds", and `evidence` is "30% of reviews
    there, against 12% elsewhere." `joint` is the punctuation between them.
    """

    claim: Sentence
    evidence: str = ""
    joint: str = ":"

    @property
    def lead(self) -> Sentence:
        return Sentence.of(self.claim.capitalised(), self.joint if self.evidence else ".")

    @property
    def sentence(self) -> Sentence:
        return Sentence.joined(self.lead, self.evidence)

    @property
    def title(self) -> str:
        return str(self.claim.capitalised())


class Writer:
    """Writes the sentences that report the results of a search for statistical findings."""

    def __init__(self, highlights: Highlights, wording: Wording) -> None:
        self._highlights, self._search, self._wording = highlights, highlights.search, wording

    def claim(self, found: Finding) -> Claim:
        write = {
            "top": self._commonest,
            "segment": self._segment,
            "change": self._change,
            "trend": self._trend,
            "driver": self._driver,
            "new": self._new_topic,
        }
        return write[found.kind](found)

    def statement(self, found: Finding) -> Statement:
        rows = self._search.answers.numbers[found.rows].tolist()
        small_print = " ".join(self._small_print(found, rows))
        sentence = self.claim(found).sentence
        return Statement(found.kind, sentence, rows, self.where(found), small_print)

    def where(self, found: Finding) -> dict[Any, Any]:
        """Return a filter, from column names to values, that selects the rows behind a finding."""
        where = dict(self._search.scope.where or {})
        if found.window and found.by is not None:
            where[found.by] = found.segment if len(found.window.now) == 1 else found.window.now
        elif found.kind == "segment":
            where[found.by] = found.segment
        if found.value is not None and found.kind != "new":
            where[found.field] = found.value
        return where

    def extreme(self, found: Finding, *, alone: bool = True) -> Claim:
        """Write the claim for a finding about a segment, using "highest" or "lowest" where true.

        `alone` means that the sentence has no chart beside it. If a segment that was too small to
        test is more extreme, the claim then begins with a limit such as "of the 5 stores compared".
        """
        among_large, among_all = self._highlights.rank_of(found)
        large = self._highlights.large_segments(self._highlights.source_of(found), found.by).sum()
        if not among_large or large < (3 if among_all or not alone else _WORTH_COUNTING):
            return self._segment(found)
        said = self._segment(found, superlative=True)
        if among_all or not alone:
            return said
        return said._replace(claim=Sentence.of(self.of_those_compared(large, found.by), said.claim))

    def of_those_compared(self, count: int, by: Hashable) -> str:
        return f"of the {count:,} {self._wording.segments(by)} compared, "

    def heaviest(self, found: Finding) -> Sentence:
        """Write a clause saying that this theme has the greatest impact on the score."""
        topic, score = self._wording.topic_of(found), self._highlights.score
        assert score
        weigh = f" {topic.verb('weighs', 'weigh')} most on the {self._wording.short_name(score)}"
        return Sentence.of(topic.subject, weigh)

    def rivals(self, level: Sequence[Finding]) -> Sentence:
        """Write a sentence such as "“Food” and “Price” may cost as much."

        `level` has the findings for the themes that lower the score about as much as the worst
        theme does. If it is empty, so is the sentence.
        """
        if not level:
            return Sentence()
        return Sentence.of(listed([quoted(term.value) for term in level], 3), " may cost as much.")

    def cost(self, found: Finding) -> str:
        """Write a sentence on how common a theme is, and how far its rows' scores differ."""
        wording, score = self._wording, self._highlights.score
        assert score
        verb = "rate" if wording.short_name(score) == "rating" else "score"
        points = f"{points_number(found.coefficient.value)} {'NPS ' * score.nps}points"
        return (
            f"{wording.share_of_all(self._highlights.counters[found.field], found.value)} "
            f"{wording.topic_of(found).again}, and they {verb} {about(found.coefficient)}{points} "
            f"{'lower' if found.effect < 0 else 'higher'} than otherwise similar {wording.nouns}."
        )

    def plain_figures(self, found: Finding) -> tuple[str, str]:
        """Format a finding's figure and the one it is compared with, as in ("30%", "12%")."""
        write, figure, against = self._writing(found), found.figure.value, found.against.value
        return write(figure, against), write(against, figure)

    def withheld(self, withheld: Withheld) -> Sentence:
        """Write a sentence on why some significant differences are not reported as findings."""
        if withheld.reason == "wordiness":
            return self._wordiness(withheld)
        found, nouns = withheld.example, self._wording.nouns
        if withheld.reason == "other column":
            columns = series([self._wording.column(column) for column in withheld.columns])
            text = Sentence.of(
                self.claim(found).claim.capitalised(),
                " ({}, against {})".format(*self.plain_figures(found)) * (found.kind != "driver"),
                f", but not clearly so among {nouns} with the same {columns}. ",
                f"So it may only reflect a difference in {columns}.",
            )
        elif withheld.reason == "new topic":
            text = Sentence.of(
                self._gap_in_doubt(found),
                f" is not reported, because it comes from {nouns} on a new topic, which has no "
                "theme of its own yet.",
            )
        elif withheld.reason == "uneven corrections":
            text = Sentence.of(
                self._gap_in_doubt(found),
                f" is not reported, because the {nouns} were corrected unevenly: the corrected "
                "answers and the model's own answers do not agree on it. Review both sides alike "
                "to settle it.",
            )
        else:
            text = Sentence.of(
                self._gap_in_doubt(found),
                " is not reported, because the checks show that the model errs differently on "
                "the two sides.",
            )
        verb = "is" if withheld.others == 1 else "are"
        more = f" {counted(withheld.others, 'similar difference')} {verb} also left out."
        return Sentence.of(text, more * bool(withheld.others))

    def nothing_found(self) -> Iterator[str]:
        """Yield sentences on the tests that found nothing, and on those that had too few rows."""
        search, highlights = self._search, self._highlights
        seen = {x.kind for x in highlights.findings} | {x.example.kind for x in highlights.withheld}
        if any(search.tests.values()) and seen <= {"top"}:
            yield "Nothing stands out."
        if search.scope.by and "segment" not in seen:
            yield self.no_segment()
        if (search.waves or search.timeline) and "change" not in seen:
            yield self.no_change()
        if highlights.score and search.counters and "driver" not in seen:
            yield self.no_driver()

    def no_segment(self, columns: Sequence[object] = ()) -> str:
        named = series([self._wording.column(by) for by in columns or self._highlights.cuts])
        if self.was_tested("segment"):
            return f"There is no clear difference by {named}."
        return f"There are too few {self._wording.nouns} to compare by {named}."

    def no_change(self) -> str:
        search, wording = self._search, self._wording
        timeline, was_tested = search.timeline, self.was_tested("change")
        if search.waves and was_tested:
            return f"Nothing clearly rose or fell in the new {wording.nouns}."
        if search.waves or not timeline:
            return f"There are too few new {wording.nouns} to tell what changed."
        now = wording.periods(timeline.labels(timeline.steps[-1]))
        if not was_tested:
            return f"There are too few {wording.nouns} in or before {now} to tell what changed."
        before = wording.periods(timeline.labels(timeline.steps[-2]))
        running = _up_to(timeline.running_until)
        return f"Nothing clearly rose or fell in {now}{running}, compared with {before}."

    def no_driver(self) -> str:
        wording, score = self._wording, self._highlights.score
        assert score
        name, what = wording.short_name(score), "complaint" if self._search.toned else "theme"
        if self.was_tested("driver"):
            return f"No single {what} clearly goes with a lower {name}."
        return f"There are too few {wording.nouns} to tell what goes with a lower {name}."

    def was_tested(self, kind: str) -> bool:
        tests = self._search.tests, self._search.measured.tests
        return any(count for each in tests for tested, count in each.items() if tested == kind)

    def _commonest(self, found: Finding) -> Claim:
        counter = self._highlights.counters[found.field]
        share = self._wording.share_of_all(counter, found.value)
        return Claim(Sentence.of(share, " ", self._wording.topic_of(found).predicate))

    def _segment(self, found: Finding, *, superlative: bool = False) -> Claim:
        topic, place = self._wording.topic_of(found), self._wording.place(found.by, found.segment)
        figure, against = self._figures(found)
        how = _comparison(found, superlative=superlative)
        claim = Sentence.of(topic.subject, f" {topic.verb('is', 'are')} {how} ", place.phrase)
        nouns, is_mean = self._wording.nouns, found.value is None
        if place.is_location:
            own, rest = f" of {nouns} there", "elsewhere"
        else:
            own, rest = f" of those {nouns}", "for the rest" if is_mean else "of the rest"
        return Claim(claim, f"{figure}{'' if is_mean else own}, against {against} {rest}.")

    def _change(self, found: Finding) -> Claim:
        wording, window = self._wording, found.window
        (figure, earlier), (now, before) = self._figures(found), wording.times(found)
        timeline = None if self._search.waves else self._search.timeline
        verb = "rose" if found.is_higher else "fell"
        so_far = _up_to(timeline.running_until if timeline else None)
        moved = f" {verb} to {figure}{self._of_rows(found)} in {now}{so_far}"
        if self._search.waves and found.value is not None:
            moved = f" {verb} to {figure} of {now}"
        evidence = f"from {earlier} in {before}."
        if window and window.year_before:
            then = self._writing(found)(window.share_year_before)
            evidence += f" A year earlier, in {wording.periods(window.year_before)}, it was {then}."
        return Claim(Sentence.of(wording.topic_of(found).subject, moved), evidence, ",")

    def _trend(self, found: Finding) -> Claim:
        topic, since = self._wording.topic_of(found), self._wording.periods([found.segment])
        (figure, earlier), (now, before) = self._figures(found), self._wording.times(found)
        is_gradual = bool(found.window and found.window.gradual)
        moved = "risen gradually" if found.is_higher else "fallen gradually"
        how = moved if is_gradual else f"been {_comparison(found)}"
        claim = Sentence.of(topic.subject, f" {topic.verb('has', 'have')} {how} since {since}")
        recently = f" in {now}" * is_gradual
        return Claim(
            claim, f"{figure}{self._of_rows(found)}{recently}, against {earlier} in {before}."
        )

    def _new_topic(self, found: Finding) -> Claim:
        now, before = self._wording.times(found)
        claim = Sentence.of("a new topic, ", quoted(found.value), f", has come up in {now}")
        earlier = percent(found.against.value) if found.against.value else "none"
        share = f"about {percent(found.figure.value)} of {self._wording.nouns}"
        return Claim(claim, f"{share}, against {earlier} in {before}.")

    def _driver(self, found: Finding) -> Claim:
        topic, score = self._wording.topic_of(found), self._highlights.score
        assert score
        how = f"{'lower' if found.effect < 0 else 'higher'} {self._wording.short_name(score)}"
        claim = Sentence.of(topic.subject, f" {topic.verb('goes', 'go')} with a {how}")
        return Claim(claim, self.cost(found))

    def _small_print(self, found: Finding, rows: Sequence[int]) -> Iterator[str]:
        if found.kind == "driver":
            if interval := interval_text(found.coefficient, "{:+.2f}".format):
                yield f"95% interval {interval.replace('-', '−')} points."
        else:
            is_weighted = self._search.scope.weight is not None
            count = self._wording.count(found.base)
            yield (
                f"After weighting, as precise as {count}." if is_weighted else f"Based on {count}."
            )
            if interval := interval_text(found.figure, self._writing(found)):
                yield f"95% interval {interval}."
        if rows and found.value is not None:
            unit = "group" if self._wording.noun == "group" else "row"
            first = ", ".join(map(str, rows[:_ROWS_TO_READ]))
            yield f"For example, {unit}{'s' * (len(rows) > 1)} {first} of the data."

    def _gap_in_doubt(self, found: Finding) -> Sentence:
        """Return a noun phrase that names a doubtful finding without claiming that it is true.

        An example is "A link between rating and complaints about “Food”".
        """
        subject = self._wording.topic_of(found).subject
        if found.kind == "driver":
            return Sentence.of(f"A link between {self._wording.column(found.by)} and ", subject)
        if found.kind == "segment":
            place = self._wording.place(found.by, found.segment)
            return Sentence.of("A difference in ", subject, " ", place.phrase)
        now, before = self._wording.times(found)
        return Sentence.of("A difference in ", subject, f" between {before} and {now}")

    def _wordiness(self, withheld: Withheld) -> Sentence:
        found, wording = withheld.example, self._wording
        assert withheld.values_per_row
        own, others = withheld.values_per_row
        if found.kind == "segment":
            which, rest = wording.place(found.by, found.segment).phrase, "for the rest"
        else:
            now, before = wording.times(found)
            which, rest = Sentence.of(f"in {now}"), f"in {before}"
        digits = 1 if abs(own - others) >= 0.2 else 2
        return Sentence.of(
            f"{wording.nouns.capitalize()} ",
            which,
            _longer(withheld.text_lengths),
            f" mention {'more' if own > others else 'fewer'} things: {own:.{digits}f} each, ",
            f"against {others:.{digits}f} {rest}. That alone could make ",
            wording.topic_of(found).subject,
            f" {_comparison(found)}, so that difference is not reported. ",
            "It does not explain those that are reported.",
        )

    def _figures(self, found: Finding) -> tuple[str, str]:
        """Return a finding's figure, and the one that it is compared with, as text.

        If the first has no confidence interval, it gets the word "about", as in ("about 30%",
        "12%").
        """
        figure, against = self.plain_figures(found)
        return about(found.figure) + figure, against

    def _writing(self, found: Finding) -> Callable[..., str]:
        source = self._highlights.source_of(found)
        return percent if isinstance(source, FieldCounter) else partial(mean_text, source)

    def _of_rows(self, found: Finding) -> str:
        source = self._highlights.source_of(found)
        goes_without_saying = isinstance(source, Measure) or is_row_tone(source)
        return "" if goes_without_saying else f" of {self._wording.nouns}"


def margin_of(measure: Measure, figure: Figure) -> str:
    """Format a mean's margin of error, which is half the width of its interval, as in "±4"."""
    return f"±{mean_text(measure, (figure.high - figure.low) / 2).lstrip('+')}"


def _up_to(last_day: date | None) -> str:
    return f" (up to {day_name(last_day).rpartition(' ')[0]})" if last_day else ""


def _comparison(found: Finding, *, superlative: bool = False) -> str:
    if found.value is None:
        return ("high" if found.is_higher else "low") + ("est" if superlative else "er")
    more, less = ("most", "least") if superlative else ("more", "less")
    return f"{more if found.is_higher else less} common"


def _longer(lengths: tuple[float, float] | None) -> str:
    ratio = lengths[0] / lengths[1] if lengths and lengths[1] else 1
    if 1 / _LONGER < ratio < _LONGER:
        return ""
    return f" are {abs(ratio - 1):.0%} {'longer' if ratio > 1 else 'shorter'} on average, and"
