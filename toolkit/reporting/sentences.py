"""The sentences of findings, of withheld gaps, and of searches that found nothing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from toolkit.counting import BLANK, Figure, Finding, Search, Withheld, percent
from toolkit.reporting.earlier_brief import Name, Sentence
from toolkit.reporting.names import (
    counted,
    day_name,
    period_name,
    periods_name,
    series,
    words,
)

# Texts count as longer or shorter from this ratio of their mean lengths.
_LONGER = 1.15


class Writer:
    """Puts the results of one search into words."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self._counters = {counter.field.name: counter for counter in search.counters}

    def finding(self, found: Finding) -> Sentence:
        write = {
            "top": self._commonest,
            "segment": self._segment,
            "change": self._change,
            "trend": self._trend,
            "driver": self._driver,
        }
        return write[found.kind](found)

    def withheld(self, withheld: Withheld) -> Sentence:
        """Why some significant gaps are no findings."""
        if withheld.reason == "wordiness":
            return self._wordiness(withheld)
        found = withheld.example
        if withheld.reason == "other column":
            columns = series([words(column, within=True) for column in withheld.columns])
            text = Sentence.of(
                self._gap(found),
                f", but that does not hold up among rows with the same {columns}. ",
                f"The mix of {columns} may explain it.",
            )
        elif withheld.reason == "uneven corrections":
            text = Sentence.of(
                self._gap_in_doubt(found),
                " is not reported, because the rows were corrected unevenly: the corrected "
                "answers and the model's own answers do not agree on it. Review both sides alike "
                "to settle it.",
            )
        else:
            text = Sentence.of(
                self._gap_in_doubt(found),
                " is not reported, because the checks show that the model errs differently on "
                "the two sides.",
            )
        more = f" The same goes for {counted(withheld.others, 'related gap')}."
        return Sentence.of(text, more * bool(withheld.others))

    def nothing_found(self) -> Iterator[str]:
        """What was looked for in vain, and what had too few rows to look for."""
        search, scope = self.search, self.search.scope
        seen = {found.kind for found in search.findings} | {x.example.kind for x in search.withheld}
        least = counted(max(scope.min_base, 1), "row")
        if any(search.tests.values()) and seen <= {"top"}:
            yield "Nothing stands out."
        if scope.by and "segment" not in seen:
            yield (
                "No segment that is large enough to test differs from the rest beyond chance."
                if search.tests.get("segment")
                else f"No segment could be tested: that takes {least} in it, and as many outside."
            )
        if (search.waves or search.timeline) and "change" not in seen:
            yield self._no_change()
        if scope.score is not None and "driver" not in seen:
            score = words(scope.score, within=True)
            yield (
                f"No answer goes with a higher or lower {score} beyond chance."
                if search.tests.get("driver")
                else f"No answer could be tested against {score}: that takes {least} with it, and "
                "as many without."
            )

    def periods(self, labels: Sequence[Any]) -> str:
        timeline = self.search.timeline
        assert timeline
        return periods_name(labels, timeline.column, timeline.unit)

    def _commonest(self, found: Finding) -> Sentence:
        verb = "applies to" if found.value is True else "comes up in"
        share = f"{self._about(found)}{percent(found.figure.value)}"
        interval = _interval(found.figure, percent)
        interval = f" (95% interval {interval})" * bool(interval)
        return Sentence.of(_subject(found), f" {verb} {share} of rows{interval}.")

    def _segment(self, found: Finding) -> Sentence:
        share, elsewhere = self._figures(found)
        rows = f"{abs(found.effect):,.0f}"
        return Sentence.of(
            _subject(found),
            f" is {_more(found)} common ",
            _place(found),
            f": {share} of {self._base(found)}, against {elsewhere} elsewhere. ",
            f"That comes to about {rows} {'more' if found.is_higher else 'fewer'} ",
            "row." if rows == "1" else "rows.",
        )

    def _change(self, found: Finding) -> Sentence:
        share, earlier = self._figures(found)
        now, before = self._times(found)
        window, verb = found.window, "rose" if found.is_higher else "fell"
        text = f" {verb} to {share} in {now} ({self._base(found)}), from {earlier} in {before}."
        if window and window.year_before:
            then = f"{self._about(found)}{percent(window.share_year_before)}"
            text += f" A year earlier, in {self.periods(window.year_before)}, it was {then}."
        timeline = None if self.search.waves else self.search.timeline
        if timeline and timeline.running_until:
            text += (
                f" The last {timeline.unit} is still running: its rows end on "
                f"{day_name(timeline.running_until)}."
            )
        return Sentence.of(_subject(found), text)

    def _trend(self, found: Finding) -> Sentence:
        share, earlier = self._figures(found)
        now, before = self._times(found)
        since, base = self.periods([found.segment]), self._base(found)
        if found.window and found.window.gradual:
            verb = "risen" if found.is_higher else "fallen"
            text = f" has {verb} gradually since {since}: {share} in {now} ({base})"
        else:
            text = f" has been {_more(found)} common since {since}: {share} of {base}"
        return Sentence.of(_subject(found), text, f", against {earlier} in {before}.")

    def _driver(self, found: Finding) -> Sentence:
        mean, without = self._figures(found)
        return Sentence.of(
            "Rows with ",
            _subject(found, within=True),
            f" average {mean} on {words(found.by, within=True)}, against {without} without. ",
            f"That is associated with an overall mean {self._about(found)}",
            f"{abs(found.effect):,.2f} points {'higher' if found.is_higher else 'lower'}.",
        )

    def _gap(self, found: Finding) -> Sentence:
        """A withheld gap, as the start of a sentence."""
        figure, against = self._figures(found, intervals=False)
        if found.kind == "driver":
            score = words(found.by, within=True)
            means = f" average {figure} on {score}, against {against} without"
            return Sentence.of("Rows with ", _subject(found, within=True), means)
        if found.kind == "segment":
            place = _place(found)
        else:
            place = Sentence.of("in {} than in {}".format(*self._times(found)))
        more = f" is {_more(found)} common "
        return Sentence.of(_subject(found), more, place, f" ({figure} against {against})")

    def _gap_in_doubt(self, found: Finding) -> Sentence:
        """A withheld gap, as the subject of a sentence that does not claim it."""
        subject = _subject(found, within=True)
        if found.kind == "driver":
            return Sentence.of(f"A gap in {words(found.by, within=True)} for rows with ", subject)
        if found.kind == "segment":
            return Sentence.of("A gap in ", subject, " ", _place(found))
        now, before = self._times(found)
        return Sentence.of("A gap in ", subject, f" between {before} and {now}")

    def _wordiness(self, withheld: Withheld) -> Sentence:
        found = withheld.example
        assert withheld.values_per_row
        own, others = withheld.values_per_row
        if found.kind == "segment":
            rows, elsewhere = Sentence.of("Rows ", _place(found)), "elsewhere"
        else:
            now, before = self._times(found)
            rows, elsewhere = Sentence.of(f"Rows in {now}"), f"in {before}"
        digits = 1 if abs(own - others) >= 0.2 else 2
        return Sentence.of(
            rows,
            _longer(withheld.text_lengths),
            f" raise {'more' if own > others else 'fewer'} points: {own:.{digits}f} a row, ",
            f"against {others:.{digits}f} {elsewhere}. That alone can make ",
            _subject(found, within=True),
            f" {_more(found)} common there, so gaps of that kind are not listed as findings.",
        )

    def _no_change(self) -> str:
        search, timeline = self.search, self.search.timeline
        was_tested = search.tests.get("change")
        if search.waves and was_tested:
            return "Nothing rose or fell beyond chance since the earlier run."
        if search.waves or not timeline:
            return "There are too few rows that are new since the earlier run to tell what changed."
        now = self.periods(timeline.labels(timeline.steps[-1]))
        if not was_tested:
            return f"There are too few rows in or before {now} to tell what changed."
        before = self.periods(timeline.labels(timeline.steps[-2]))
        running = ", which is still running" * bool(timeline.running_until)
        return f"Compared with {before}, nothing rose or fell beyond chance in {now}{running}."

    def _times(self, found: Finding) -> tuple[str, str]:
        """The recent and the earlier side of a change or a trend."""
        waves = self.search.waves
        if waves and found.kind == "change":
            now = "the new rows" if waves.label == "new rows" else waves.label
            return now, "the earlier run" if waves.stacked else "the earlier rows"
        assert found.window
        return self.periods(found.window.now), self.periods(found.window.before)

    def _figures(self, found: Finding, *, intervals: bool = True) -> tuple[str, str]:
        """The figure and what it is compared with. Corrected figures come with their intervals."""
        with_interval = intervals and self._counters[found.field].corrected
        write = _mean if found.kind == "driver" else percent
        texts = []
        for figure, other in ((found.figure, found.against), (found.against, found.figure)):
            text = self._about(found) + write(figure.value, other.value)
            interval = _interval(figure, write) if with_interval else ""
            texts.append(f"{text} [{interval}]" if interval else text)
        return texts[0], texts[1]

    def _base(self, found: Finding) -> str:
        return counted(found.base, "row" if self.search.scope.weight is None else "effective row")

    def _about(self, found: Finding) -> str:
        """A figure of an unchecked matcher has no interval, and is only a rough guide."""
        return "about " * math.isnan(found.figure.low)


def _subject(found: Finding, *, within: bool = False) -> Sentence:
    """The value that a finding is about, with its field's name unless that goes without saying."""
    if found.value is True:
        return Sentence.of(Name(f"“{words(found.field)}”"))
    is_code = words(found.field) in ("Code", "Codes")
    field = "" if is_code else f"{words(found.field, within)} "
    return Sentence.of(field, Name(f"“{_one_line(found.value)}”"))


def _place(found: Finding) -> Sentence:
    segment = "blank" if found.segment == BLANK else _one_line(period_name(found.segment))
    return Sentence.of(f"where {words(found.by, within=True)} is ", Name(segment))


def _more(found: Finding) -> str:
    return "more" if found.is_higher else "less"


def _longer(lengths: tuple[float, float] | None) -> str:
    ratio = lengths[0] / lengths[1] if lengths and lengths[1] else 1
    if 1 / _LONGER < ratio < _LONGER:
        return ""
    return f" are {abs(ratio - 1):.0%} {'longer' if ratio > 1 else 'shorter'} on average, and"


def _mean(mean: float, _beside: float = math.nan) -> str:
    return f"{mean:,.2f}"


def _interval(figure: Figure, write: Any) -> str:
    return "" if math.isnan(figure.low) else f"{write(figure.low)} to {write(figure.high)}"


def _one_line(label: object) -> str:
    return " ".join(str(label).split())
