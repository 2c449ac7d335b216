"""Answers "Where is it worst?" for the summary that opens a brief."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from toolkit.counting import BLANK, FieldCounter, Figure, Finding, Measure
from toolkit.reporting.brief import WHERE_DIFFERENT, WHERE_WORST, Headline, Sentence
from toolkit.reporting.highlights import (
    Counted,
    goes_without_saying,
    is_row_tone,
    is_specific,
    label_of,
)
from toolkit.reporting.names import listed
from toolkit.reporting.sections import Answer, SectionMaker
from toolkit.reporting.sentences import Claim
from toolkit.reporting.wording import mean_text, percent, quoted

# A segment has clearly more complaints from this many times the overall share.
_CLEARLY_MORE = 1.1


class _Unhappiest(NamedTuple):
    """Describes the segment, such as a store, in which the largest share of rows complain.

    `share` is that share, and `rest` is the share in all other rows. `complaints` are the findings
    for the themes that the segment complains about significantly more.

    `among` is an opening such as "of the 5 stores compared, " if a segment that was too small to
    test has a higher share. Otherwise it is "".
    """

    share: Figure
    rest: float
    complaints: Sequence[Finding]
    among: str


class WorstPlaces(SectionMaker):
    """Writes the "Where is it worst?" headline of a report's opening summary.

    It names the segments, such as stores, that do worst on the user's `focus` themes, on the score,
    or on complaints.
    """

    def answer(self) -> Answer | None:
        if not self.search.scope.by:
            return None
        answers = [*self._in_focus(), *self._lowest_score(), *self.most_complaints()]
        answers += map(self._about, self._other_places())
        if not answers:
            is_bad = self.search.toned or self.highlights.score or self.highlights.tones
            question = WHERE_WORST if is_bad else WHERE_DIFFERENT
            return Answer(Headline(question, Sentence.of(self._nowhere())))
        first, *others = answers
        if first.headline.question == WHERE_WORST:  # to mention a topic more is not to do worse
            others = [each for each in others if each.headline.question == WHERE_WORST]
        more = [
            self._turning_to(
                each.by, first.by, Sentence.joined(each.headline.lead, each.headline.detail)
            )
            for each in others[:2]
        ]
        return Answer(first.headline, [*first.extras, *more])

    def _turning_to(self, by: Hashable, previous: Hashable, sentence: Sentence) -> Sentence:
        """Prefix a sentence with the name of the column `by`, as in "By region, ...".

        This tells the reader that the comparison has switched columns. The sentence is returned
        unchanged if `by` is None or the same as `previous`, the column that was discussed first.
        """
        if by in (None, previous) or len(self.highlights.cuts) < 2:
            return sentence
        return sentence.after(f"By {self.wording.column(by)}, ")

    def _nowhere(self) -> str:
        if self.highlights.find("segment"):
            return "No group is clearly worse than the rest."
        if any(each.example.kind == "segment" for each in self.highlights.withheld):
            return "No difference between groups holds up on a closer look."
        return self.writer.no_segment()

    def _in_focus(self) -> Iterator[Answer]:
        focus = self.highlights.focus
        highest = {value: self._highest(counter, value) for value, counter in focus.items()}
        yield from map(self._about, filter(None, highest.values()))
        if even := [value for value, found in highest.items() if not found]:
            first = self.wording.topic(focus[even[0]], even[0]).subject
            subjects = listed([first, *map(quoted, even[1:])])
            lead = Sentence.of("No group clearly stands out for ", subjects, ".")
            yield Answer(Headline(self._question(focus[even[0]]), lead))

    def _lowest_score(self) -> Iterator[Answer]:
        score, wording = self.highlights.score, self.wording
        lower = [found for found in self._places(score) if not found.is_higher] if score else []
        if not score or not lower:
            return
        worst, *others = sorted(lower, key=lambda found: found.figure.value)
        extras = []
        if apart := [quoted(x.value) for x in worst.complaints if is_specific(x.value)][:2]:
            is_location = wording.place(worst.by, worst.segment).is_location
            rows = f"{wording.nouns} there" if is_location else f"those {wording.nouns}"
            verb = "complain more about" if self.search.toned else "more often mention"
            extras.append(Sentence.of(f"{rows} {verb} ", listed(apart), ".").capitalised())
        if others := [found for found in others if found.by == others[0].by]:
            means = (f" ({mean_text(score, found.figure.value)})" for found in others)
            places = (wording.place(found.by, found.segment).phrase for found in others[:2])
            also = listed([*map(Sentence.of, places, means)])
            said = Sentence.of(f"The {wording.short_name(score)} is also low ", also, ".")
            extras.append(self._turning_to(others[0].by, worst.by, said))
        yield self._about(worst)._replace(extras=extras)

    def most_complaints(self) -> Iterator[Answer]:
        """Yield the answer that names the segment where most rows complain, if one stands out."""
        if not (worst := self._unhappiest):
            return
        wording, by, segment = self.wording, worst.complaints[0].by, worst.complaints[0].segment
        place = wording.place(by, segment).phrase
        rest = percent(worst.rest, worst.share.value)
        claim = Claim(
            Sentence.of(worst.among, "complaints are most common ", place),
            f"{wording.share(worst.share)} of those {wording.nouns} have one, against {rest} "
            "of the rest.",
        )
        gaps = [
            Sentence.of(quoted(x.value), " ({}, against {})".format(*self.writer.plain_figures(x)))
            for x in worst.complaints
        ]
        more = Sentence.of("They complain more than the rest about ", listed(gaps), ".")
        where = {**(self.search.scope.where or {}), by: segment}
        headline = Headline(WHERE_WORST, claim.lead, Sentence.of(claim.evidence), where)
        yield Answer(headline, [more], by)

    @cached_property
    def _unhappiest(self) -> _Unhappiest | None:
        """The segment with the largest share of rows that complain, or None if none stands out.

        It is also None if the data has a score or an overall sentiment, since that is then used to
        find the worst segment.
        """
        tones, complaints = self.highlights.tones, self.search.complaints
        if self.highlights.score or not tones or is_row_tone(tones) or not complaints:
            return None
        every = (self._unhappiest_by(by, tones, complaints) for by in self.highlights.cuts)
        return max(filter(None, every), key=lambda each: each.share.value, default=None)

    def _unhappiest_by(
        self, by: Hashable, tones: FieldCounter, complaints: FieldCounter
    ) -> _Unhappiest | None:
        """Find the segment of `by` where the largest share of rows complain.

        That overall share has no significance test. So None is returned unless the segment also has
        significantly more complaints about some specific theme.
        """
        highlights, at = self.highlights, tones.labels.index(label_of(tones, "negative"))
        cut, is_large = highlights.cuts[by], highlights.large_segments(tones, by)
        figures = highlights.figures(tones, cut)
        line = int(np.where(is_large, figures.share[:, at], -1).argmax())
        share = figures.figure(line, at)
        own = [x for x in self._places(complaints) if (x.by, x.segment) == (by, cut.labels[line])]
        apart = [found for found in own if found.is_higher and is_specific(found.value)]
        if not apart or share.value < _CLEARLY_MORE * tones.whole.share[0, at]:
            return None
        is_beaten = bool((figures.share[:, at] > share.value).any())
        among = self.writer.of_those_compared(is_large.sum(), by) * is_beaten
        size, whole = figures.size[line, 0], tones.whole.size.item()
        rest = (tones.whole.share[0, at] * whole - share.value * size) / (whole - size)
        return _Unhappiest(share, max(float(rest), 0), apart[:2], among)

    def _other_places(self) -> Iterator[Finding]:
        """Yield further findings about segments for the "Where is it worst?" headline.

        First comes the segment where each main theme is commonest, unless the headline already
        covers it. Then comes one segment that stands out for each numeric answer field.
        """
        highlights, main = self.highlights, self.highlights.main
        told = self._unhappiest.complaints if self._unhappiest else ()
        if main:
            higher = [found.value for found in self._places(main) if found.is_higher]
            if told:  # with the worst segment named, a minor theme would only distract
                higher = [value for value in higher if value in highlights.leading(main)]
            values = [*highlights.priorities[:1], *filter(is_specific, higher)]
            for value in (
                [label_of(main, "negative")] if is_row_tone(main) else dict.fromkeys(values)
            ):
                found = self._highest(main, value)
                if found and found not in told and value not in self.search.focus:
                    yield found
        for measure in highlights.measures.values():
            yield from () if measure.is_score else self._places(measure)[:1]

    def _about(self, found: Finding) -> Answer:
        claim, question = (
            self.writer.extreme(found),
            self._question(self.highlights.source_of(found)),
        )
        where = self.writer.where(found)
        return Answer(
            Headline(question, claim.lead, Sentence.of(claim.evidence), where), by=found.by
        )

    def _question(self, source: Counted) -> str:
        if isinstance(source, Measure):
            return WHERE_WORST if source.is_score else WHERE_DIFFERENT
        return (
            WHERE_WORST
            if source is self.search.complaints or is_row_tone(source)
            else WHERE_DIFFERENT
        )

    def _places(self, source: Counted) -> list[Finding]:
        found = self.highlights.find("segment", of=source)
        return sorted((x for x in found if x.segment != BLANK), key=goes_without_saying)

    def _highest(self, counter: FieldCounter, value: Any) -> Finding | None:
        higher = [x for x in self._places(counter) if x.value == value and x.is_higher]
        return max(higher, key=lambda found: found.figure.value, default=None)
