"""What the makers of a brief's sections have in common."""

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
    """A headline of the brief's summary, with optional sentences (`extras`) to add if there is
    room.

    `by` is the column whose segments it compares, if it does.
    """

    headline: Headline
    extras: Sequence[Sentence] = ()
    by: Hashable = None


class SectionMaker:
    """The base of the classes that write a brief's sections.

    It holds the findings and their wording.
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
        """A field as a heading, such as "Complaints"."""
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
