"""The base class and shared types of the code that writes a report's sections."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from toolkit.counting import FieldCounter, Finding, Measure
from toolkit.reporting.background import Background
from toolkit.reporting.brief import Block, Headline, Note, Sentence, Statements, Tone, Unit
from toolkit.reporting.charts import Scale
from toolkit.reporting.highlights import Counted, Highlights
from toolkit.reporting.names import words
from toolkit.reporting.sentences import Writer
from toolkit.reporting.wording import Wording, mean_text


class Answer(NamedTuple):
    """One headline of a report's opening summary, with optional sentences to follow it.

    The `extras` are added only if the summary has room. If the headline compares segments, such as
    regions, `by` names the column that defines them.
    """

    headline: Headline
    extras: Sequence[Sentence] = ()
    by: Hashable = None


class SectionMaker:
    """The base of the classes that write a brief's sections.

    It gives them the ranked findings, the facts about the run, and helpers that write sentences.
    """

    def __init__(self, highlights: Highlights, background: Background) -> None:
        self.highlights, self.search, self.background = highlights, highlights.search, background
        self.wording = Wording(highlights, background)
        self.writer = Writer(highlights, self.wording)

    def statements(self, findings: Sequence[Finding], most: int) -> list[Block]:
        """Return blocks that state the first `most` findings, with a note if there are more."""
        if not findings:
            return []
        blocks: list[Block] = [Statements([*map(self.writer.statement, findings[:most])])]
        more = f"These are the main {most} of {len(findings):,} clear differences."
        return blocks + [Note(more)] * (len(findings) > most)

    def field_name(self, counter: FieldCounter) -> str:
        """Return the heading under which a report shows an answer field, such as "Complaints"."""
        if counter.field.tone:
            return counter.field.tone.capitalize()
        if counter is self.highlights.themes:
            return "Other topics" if self.search.complaints else "Themes"
        return words(counter.field.name)

    @staticmethod
    def scale_of(source: Counted) -> Scale:
        if isinstance(source, Measure):
            unit: Unit = "nps" if source.nps else "mean"
            when_high: Tone = "positive" if source.is_score else "neutral"
            return Scale(unit, partial(mean_text, source), when_high, source.scale)
        tones: dict[str | None, Tone] = {"complaints": "negative", "praise": "positive"}
        return Scale(when_high=tones.get(source.field.tone, "neutral"))
