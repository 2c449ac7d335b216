"""The data classes of a brief, which is the report of findings that people read.

`compose.py` builds a brief, and decides its content, order and wording. A renderer, such as the
HTML page or the slides, only draws each kind of block. Every figure comes both as a number to plot
and as a text to print.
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
    """A theme's or segment's name within a sentence, marked so that it can be set in bold."""

    __slots__ = ()


@dataclass(frozen=True)
class Sentence:
    """Text that is kept as a tuple of parts, so that the `Name` parts can be set in bold.

    `str(sentence)` joins the parts into plain text.
    """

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
        """Return a copy that starts with a capital letter, unless its first part is a `Name`."""
        if not self.parts or isinstance(first := self.parts[0], Name):
            return self
        return Sentence((first[0].upper() + first[1:], *self.parts[1:]))

    def after(self, opening: str) -> "Sentence":
        """Return this sentence with `opening` in front, and its own first letter in lower case.

        For example, "Sales fell." after "By region, " gives "By region, sales fell." A `Name` at
        the start keeps its capital.
        """
        if not self.parts or isinstance(first := self.parts[0], Name):
            return Sentence.of(opening, self)
        return Sentence.of(opening, first[0].lower() + first[1:], *self.parts[1:])

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        return "".join(self.parts)


class Statement(NamedTuple):
    """One finding written as a sentence, with pointers to the data behind it.

    Attributes:
        kind: The kind of finding, such as "segment".
        rows: The row numbers of the data rows that the finding is about.
        where: A filter, from column names to values, that selects those rows.
        small_print: A footnote with the sample size, the 95% interval and some example row numbers.
    """

    kind: str
    sentence: Sentence
    rows: Sequence[int]
    where: Mapping[Any, Any]
    small_print: str = ""


class Headline(NamedTuple):
    """The answer to one of the brief's opening questions, such as "What should we fix first?".

    Attributes:
        lead: The answer in a few words, to be set in bold. Its sentence may continue in `detail`.
        detail: The figures that support the answer. It may be empty.
        where: A filter, from column names to values, that selects the rows which the answer is
            about. None if it is about no particular rows.
    """

    question: str
    lead: Sentence
    detail: Sentence = Sentence()
    where: Mapping[Any, Any] | None = None


class Overview(NamedTuple):
    """The summary that opens a brief: its title, subtitle, `warning` and `headlines`.

    Attributes:
        warning: What a reader must know first, such as that this is a draft. It may be empty.
        caveats: Sentences on the limits of the figures. The brief's appendix repeats them.
        remarks: Sentences on what was compared, which differences were left out as misleading, and
            which tests found nothing.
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
    """A paragraph in a brief. Its optional `label`, such as "Suggested action", is shown first."""

    sentence: Sentence
    label: str = ""


class Statements(NamedTuple):
    """A list of findings."""

    items: Sequence[Statement]


class KeyFigure(NamedTuple):
    """A number to show in large type, such as "41%", with a `label`, such as "complain of it"."""

    text: str
    label: str
    tone: Tone = "neutral"


class KeyFigures(NamedTuple):
    items: Sequence[KeyFigure]


class Bar(NamedTuple):
    """One bar of a bar chart. `value` is NaN if there are too few rows to show a figure.

    Attributes:
        interval_text: The 95% interval as small print, or "".
        base: The number of rows behind the bar, as text, or "" if it is the same for all bars.
        remark: A short note to show beside the bar, such as "More complaints about Food".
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
        overall: A bar for all rows together, to show above the segments' bars for comparison.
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
    """A chart with a pair of bars for each theme: complaints to the left, and praise to the right.

    Both sides run from 0 at the centre to `axis_end`.
    """

    title: str
    bars: Sequence[OpposedBar]
    axis_end: float
    note: str = ""


class Dot(NamedTuple):
    """One theme's point in a scatter chart.

    It is drawn solid if `is_finding` is true, meaning that the theme's effect on the score is
    statistically significant. Otherwise it is drawn faint.
    """

    label: str
    x: float
    y: float
    is_finding: bool


class Scatter(NamedTuple):
    """A scatter chart with a dot for each theme.

    `x` is the share of rows that raise the theme. `y` is how many points lower those rows score
    than otherwise similar rows.
    """

    title: str
    dots: Sequence[Dot]
    x_title: str
    y_title: str
    x_axis: Interval
    y_axis: Interval
    note: str = ""


class HeatCell(NamedTuple):
    """One cell of a heat map, whose `text` is a theme's share in one segment.

    `depth` is how strongly to tint the cell, from 0 to 1. `mark` is ▲ or ▼ if the share is
    significantly higher or lower than in the other segments, and otherwise "".
    """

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
    """A shaded table of shares, with a row for each segment and a column for each theme.

    Its first row gives the shares for all the data together.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[HeatRow]
    note: str = ""


class Point(NamedTuple):
    """One point of a line chart, giving the figure for one period.

    `position` runs from 0 at the first period to 1 at the last. `is_small` is true if the period
    has too few rows to be tested.
    """

    label: str
    position: float
    value: float
    text: str
    interval: Interval | None
    is_small: bool


class LineChart(NamedTuple):
    """A line chart of one share or mean over time.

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
    """A block of small line charts, to be shown side by side."""

    charts: Sequence[LineChart]
    note: str = ""


class Table(NamedTuple):
    """A table in a brief, with every cell already formatted as text.

    The first column has labels, and the others have figures.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Quote(NamedTuple):
    """A quotation from the text of one row, to show in a brief.

    Attributes:
        source: Where it is from, as small print, such as "Northgate, row 17".
        translation: The quotation in the reader's language, or "". A renderer must label it as a
            translation.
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
    """A block of labelled facts in a brief, such as ("Source", "reviews.xlsx")."""

    items: Sequence[tuple[str, str]]


Chart = BarChart | OpposedBars | Scatter | HeatMap | LineCharts | Table
Block = Chart | Headlines | Note | Paragraph | Statements | KeyFigures | Quotes | Facts


class Section(NamedTuple):
    """One part of a brief. It is about as much as one slide holds, with one main chart at most.

    Attributes:
        topic: What it is about, in a few words, such as "By airline".
        title: The section's main finding, as a sentence.
        role: The kind of section. "main" is an ordinary one. "question" introduces one survey
            question in a brief that covers several. "theme" is about one theme or one group of
            rows. "appendix" holds supporting detail, such as the method.
    """

    topic: str
    title: str
    blocks: Sequence[Block]
    role: Literal["main", "question", "theme", "appendix"] = "main"


class Brief(NamedTuple):
    overview: Overview
    sections: Sequence[Section]
