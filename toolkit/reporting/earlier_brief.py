"""A brief as plain data. Everything in it is already chosen, ordered and worded.

`compose.py` makes a brief. A layout, in `layouts.py`, only draws each kind of block, and decides
nothing. A new section is a method in `compose.py`, and a new format is a new layout.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Name(str):
    """A part of a sentence that a layout may stress: the name of a value or of a segment."""

    __slots__ = ()


@dataclass(frozen=True)
class Sentence:
    """One or more sentences, in parts. A part is plain text or a `Name`."""

    parts: tuple[str, ...]

    @classmethod
    def of(cls, *parts: "str | Sentence") -> "Sentence":
        """Join texts, names and other sentences, with nothing in between."""
        pieces = (part.parts if isinstance(part, Sentence) else (part,) for part in parts)
        return cls(tuple(piece for some in pieces for piece in some if piece))

    def __str__(self) -> str:
        return "".join(self.parts)


class Statement(NamedTuple):
    """A finding in words.

    Attributes:
        kind: The kind of finding, such as "segment".
        rows: The numbers of the rows behind it.
        where: The `where` that selects those rows.
    """

    kind: str
    sentence: Sentence
    rows: Sequence[int]
    where: Mapping[Any, Any]


class Overview(NamedTuple):
    """The first screen.

    Attributes:
        caveats: What limits the figures.
        headlines: The findings that matter most, under a heading for each kind.
        other_findings: The gaps that did not make the headlines, for a layout that can fold.
        remarks: What was compared, which gaps were withheld, and what was looked for in vain.
    """

    title: str
    subtitle: str
    caveats: Sequence[str]
    headlines: Mapping[str, Sequence[Statement]]
    other_findings: Sequence[Statement]
    remarks: Sequence[Sentence]


class Note(NamedTuple):
    """Small print that explains the blocks around it."""

    text: str


class Statements(NamedTuple):
    """A list of findings. Each has a pointer to some rows to read, which may be empty."""

    items: Sequence[tuple[Sentence, str]]


class Bar(NamedTuple):
    """One value's share. `interval` is None where there is none, and `tones` add up to 1."""

    label: str
    share: float
    share_text: str
    interval: tuple[float, float] | None
    interval_text: str
    tones: Mapping[str, float]
    tones_text: str


class BarChart(NamedTuple):
    """Shares as bars, on an axis from 0 to `axis_end`."""

    title: str
    bars: Sequence[Bar]
    axis_end: float
    note: str


class HeatCell(NamedTuple):
    """A segment's share. `gap` is how far it is above that of all rows, and `mark` a sign or ""."""

    text: str
    gap: float
    mark: str


class HeatRow(NamedTuple):
    label: str
    base: str
    cells: Sequence[HeatCell]
    style: Literal["total", "segment", "small"]


class HeatMap(NamedTuple):
    """Shares by segment (down) and value (across). The first row is that of all rows."""

    title: str
    columns: Sequence[str]
    rows: Sequence[HeatRow]
    note: str


class Point(NamedTuple):
    """One period's share. `position` runs from 0 at the first period to 1 at the last."""

    label: str
    position: float
    share: float
    interval: tuple[float, float] | None
    is_small: bool


class LineChart(NamedTuple):
    """One value's share over time, on an axis from 0 to `axis_end`.

    `description` gives the last figures in words, for readers who cannot see the chart.
    """

    title: str
    points: Sequence[Point]
    axis_end: float
    last_text: str
    description: str


class LineCharts(NamedTuple):
    """Small charts to set side by side."""

    charts: Sequence[LineChart]


class Effect(NamedTuple):
    """A driver: the mean score with and without a value, and its points of the overall mean.

    Each mean is a pair of texts: the figure, and its interval or "".
    """

    label: str
    mean_with: tuple[str, str]
    mean_without: tuple[str, str]
    points: float
    points_text: str


class EffectChart(NamedTuple):
    """Drivers as bars to the left and the right, on an axis from -`axis_end` to `axis_end`."""

    effects: Sequence[Effect]
    axis_end: float


class Quote(NamedTuple):
    text: str
    row: int


class Quotes(NamedTuple):
    title: str
    quotes: Sequence[Quote]


class Facts(NamedTuple):
    """Pairs of a label and a text."""

    items: Sequence[tuple[str, str]]


Block = Note | Statements | BarChart | HeatMap | LineCharts | EffectChart | Quotes | Facts


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


class Brief(NamedTuple):
    overview: Overview
    sections: Sequence[Section]
