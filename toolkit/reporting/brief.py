"""A brief as plain data. Everything in it is already chosen, ordered and worded.

`compose.py` makes a brief. A layout, such as the HTML page or the slides, only draws each kind of
block and decides nothing. Every figure comes both as a number to draw and as a text to print.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

# What a chart's numbers are: shares from 0 to 1, mean scores, or Net Promoter Scores.
Unit = Literal["share", "mean", "nps"]
# Whether something is bad news, good news or neither. It decides the colour.
Tone = Literal["negative", "positive", "neutral"]
Interval = tuple[float, float]

# The questions of the first screen. A table with no tone and no score gets the neutral ones.
HOW_WE_DO = "How are we doing?"
WHAT_TO_FIX = "What should we fix first?"
WHAT_COMES_UP = "What comes up most?"
WHERE_WORST = "Where is it worst?"
WHERE_DIFFERENT = "Where does it differ?"
WHAT_CHANGED = "What changed?"


class Name(str):
    """A part of a sentence that a layout may stress: the name of a theme or of a segment."""

    __slots__ = ()


@dataclass(frozen=True)
class Sentence:
    """One or more sentences, in parts. A part is plain text or a `Name`. `str` joins them."""

    parts: tuple[str, ...] = ()

    @classmethod
    def of(cls, *parts: "str | Sentence") -> "Sentence":
        """Join texts, names and other sentences, with nothing in between."""
        pieces = (part.parts if isinstance(part, Sentence) else (part,) for part in parts)
        return cls(tuple(piece for some in pieces for piece in some if piece))

    @classmethod
    def joined(cls, *sentences: "str | Sentence") -> "Sentence":
        """Join sentences with spaces, leaving out the empty ones."""
        spaced = [part for each in sentences if each for part in (" ", each)]
        return cls.of(*spaced[1:])

    def capitalised(self) -> "Sentence":
        """Return a copy that starts with a capital letter. A `Name` at the start is left
        unchanged.
        """
        if not self.parts or isinstance(first := self.parts[0], Name):
            return self
        return Sentence((first[0].upper() + first[1:], *self.parts[1:]))

    def after(self, opening: str) -> "Sentence":
        """The same as the rest of a sentence that starts with these words."""
        if not self.parts or isinstance(first := self.parts[0], Name):
            return Sentence.of(opening, self)
        return Sentence.of(opening, first[0].lower() + first[1:], *self.parts[1:])

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        return "".join(self.parts)


class Statement(NamedTuple):
    """A finding in words.

    Attributes:
        kind: The kind of finding, such as "segment".
        rows: The numbers of the rows behind it.
        where: The `where` that selects those rows.
        small_print: Its base, its interval and some rows to read.
    """

    kind: str
    sentence: Sentence
    rows: Sequence[int]
    where: Mapping[Any, Any]
    small_print: str = ""


class Headline(NamedTuple):
    """The answer to one of the brief's opening questions, such as "What should we fix first?".

    Attributes:
        lead: The answer in a few words, to be set in bold.
            The `detail` may complete its sentence.
        detail: The figures behind it. It may be empty.
        where: The `where` that selects the rows to read, if the answer is about some rows.
    """

    question: str
    lead: Sentence
    detail: Sentence = Sentence()
    where: Mapping[Any, Any] | None = None


class Overview(NamedTuple):
    """The summary that opens a brief: its title, subtitle, `warning` and `headlines`.

    Attributes:
        warning: What a reader must know first, such as that this is a draft. It may be empty.
        caveats: Everything that limits the figures. The last section has these too.
        remarks: What was compared, which gaps were withheld, and what was looked for in vain.
            The sections have these too.
    """

    title: str
    subtitle: str
    warning: str
    headlines: Sequence[Headline]
    caveats: Sequence[str] = ()
    remarks: Sequence[Sentence] = ()


class Headlines(NamedTuple):
    """The opening summary of one survey question, in a brief that covers several."""

    items: Sequence[Headline]


class Note(NamedTuple):
    """A block of small print in a brief, such as a footnote to a chart."""

    text: str


class Paragraph(NamedTuple):
    """Ordinary text, perhaps after a `label` such as "Suggested action"."""

    sentence: Sentence
    label: str = ""


class Statements(NamedTuple):
    """A list of findings."""

    items: Sequence[Statement]


class KeyFigure(NamedTuple):
    """A figure to set large, such as "41%", with its `label`, such as "complain of it"."""

    text: str
    label: str
    tone: Tone = "neutral"


class KeyFigures(NamedTuple):
    items: Sequence[KeyFigure]


class Bar(NamedTuple):
    """One bar. `value` is NaN where the base is too small to show a figure.

    Attributes:
        interval_text: The 95% interval as small print, or "".
        base: The number of rows behind it, or "" if all bars have the same.
        remark: A few words to set beside it, such as the complaints that set a segment apart.
    """

    label: str
    value: float
    text: str
    tone: Tone = "neutral"
    interval_text: str = ""
    base: str = ""
    remark: str = ""


class BarChart(NamedTuple):
    """Horizontal bars, in order from the top: shares of themes, or a ranking of segments.

    Attributes:
        axis: The two ends of the axis. Bars start at 0, or at the lower end if that is above 0.
        overall: The same figure for all rows, to set above the bars of a ranking.
    """

    title: str
    bars: Sequence[Bar]
    unit: Unit
    axis: Interval
    note: str = ""
    overall: Bar | None = None


class OpposedBar(NamedTuple):
    label: str
    complaints: float
    complaints_text: str
    praise: float
    praise_text: str


class OpposedBars(NamedTuple):
    """Each theme's complaints to the left and its praise to the right, from 0 to `axis_end`."""

    title: str
    bars: Sequence[OpposedBar]
    axis_end: float
    note: str = ""


class Dot(NamedTuple):
    """A theme in a scatter chart.

    It is drawn filled if `is_finding` (significant), and else hollow.
    """

    label: str
    x: float
    y: float
    is_finding: bool


class Scatter(NamedTuple):
    """A scatter chart of complaints: how common each is (`x`), against the score points it costs
    (`y`).
    """

    title: str
    dots: Sequence[Dot]
    x_title: str
    y_title: str
    x_axis: Interval
    y_axis: Interval
    note: str = ""


class HeatCell(NamedTuple):
    """A segment's share. `depth` is how strongly to tint it, from 0 to 1. `mark` is ▲, ▼ or ""."""

    text: str
    tone: Tone = "neutral"
    depth: float = 0
    mark: str = ""


class HeatRow(NamedTuple):
    label: str
    base: str
    cells: Sequence[HeatCell]
    style: Literal["total", "segment", "small"]


class HeatMap(NamedTuple):
    """Shares by segment (down) and theme (across). The first row is that of all rows."""

    title: str
    columns: Sequence[str]
    rows: Sequence[HeatRow]
    note: str = ""


class Point(NamedTuple):
    """One period's figure. `position` runs from 0 at the first period to 1 at the last."""

    label: str
    position: float
    value: float
    text: str
    interval: Interval | None
    is_small: bool


class LineChart(NamedTuple):
    """One figure over time.

    Attributes:
        axis_texts: The labels of the two ends of the `axis`.
        description: The last figures in words, for readers who cannot see the chart.
    """

    title: str
    points: Sequence[Point]
    unit: Unit
    axis: Interval
    axis_texts: tuple[str, str]
    description: str
    tone: Tone = "neutral"


class LineCharts(NamedTuple):
    """Small charts to set side by side."""

    charts: Sequence[LineChart]
    note: str = ""


class Table(NamedTuple):
    """Texts in rows. The first column has labels, and the others have figures."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Quote(NamedTuple):
    """A row's own words.

    Attributes:
        source: Where it is from, as small print, such as "Northgate, row 17".
        translation: The same in the reader's language, if it was translated. Mark it as such.
    """

    text: str
    row: int | None
    source: str = ""
    translation: str = ""


class Quotes(NamedTuple):
    title: str
    quotes: Sequence[Quote]
    tone: Tone = "neutral"


class Facts(NamedTuple):
    """Pairs of a label and a text."""

    items: Sequence[tuple[str, str]]


Chart = BarChart | OpposedBars | Scatter | HeatMap | LineCharts | Table
Block = Chart | Headlines | Note | Paragraph | Statements | KeyFigures | Quotes | Facts


class Section(NamedTuple):
    """One part of a brief. It is about as much as one slide holds, with one main chart at most.

    Attributes:
        topic: What it is about, in a few words, such as "By airline".
        title: What it found, as a sentence.
        role: A "question" opens the sections of one question, in a brief of several. A "theme" is
            about one theme or one group. An "appendix" is for those who want to check the rest.
    """

    topic: str
    title: str
    blocks: Sequence[Block]
    role: Literal["main", "question", "theme", "appendix"] = "main"


class Brief(NamedTuple):
    overview: Overview
    sections: Sequence[Section]
