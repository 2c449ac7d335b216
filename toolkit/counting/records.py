"""What the search for findings hands back: findings, and the gaps that it withheld."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from toolkit.codebook import Code
from toolkit.counting.estimates import Figure
from toolkit.counting.fields import Ints
from toolkit.counting.gaps import Objection, Reason, ShareGaps

Kind = Literal["top", "segment", "change", "trend", "new", "driver"]
KINDS: tuple[Kind, ...] = ("top", "segment", "change", "trend", "new", "driver")
_NO_FIGURE = Figure()


class Window(NamedTuple):
    """The periods that a change or a trend compares, as their labels.

    Attributes:
        now: The recent periods, in which the finding's share or mean was measured.
        before: The periods that they are compared with.
        gradual: Whether a trend is a drift, and not a shift to a new level.
        year_before: The same periods as `now` a year earlier, if the table has them.
        share_year_before: The value's share in the periods of `year_before`.
    """

    now: Sequence[Any]
    before: Sequence[Any]
    gradual: bool = False
    year_before: Sequence[Any] = ()
    share_year_before: float = np.nan


@dataclass(frozen=True, eq=False)
class Finding:
    """One notable fact about one `value` of an answer `field`, such as a rise in its share.

    A "driver" is a finding that rows with the value have a higher or lower score. In a finding
    about the mean of a score or a number, `field` is that column's name and `value` is None.

    Attributes:
        figure: The share in the segment or period, or the mean score of rows with the value.
        base: The number of rows behind `figure`; with weights, their effective base.
        rows: The positions of the rows behind the finding, from which quotes can be taken.
        by: The name of the column that the rows were compared by: segments, periods or a score.
        segment: The segment, the last period of a change, or the first period of a trend.
        against: The share or mean that `figure` is compared with, as in the other rows or the
            earlier periods.
        effect: The size by which findings are ranked. For a difference in shares, it is the number
            of extra or missing rows. For a driver, it is the `impact`.
        coefficient: For a driver, the points by which a row with the value scores higher, with
            the other values held constant. `figure` and `against` hold nothing constant.
        share: For a driver, the share of the scored rows that have the value.
        impact: For a driver, how many points the value adds to the overall mean score. That is
            `coefficient` times `share`.
        complaints: For a segment with a low score, the complaints that are commoner there.
        code: For a new topic, the code that would cover it.
    """

    kind: Kind
    field: str
    value: Any
    figure: Figure
    base: float
    rows: Ints
    by: Hashable = None
    segment: Any = None
    against: Figure = _NO_FIGURE
    q: float = np.nan
    effect: float = 0.0
    window: Window | None = None
    coefficient: Figure = _NO_FIGURE
    share: Figure = _NO_FIGURE
    impact: Figure = _NO_FIGURE
    complaints: Sequence["Finding"] = ()
    code: Code | None = None

    @property
    def is_higher(self) -> bool:
        if self.kind == "driver":
            return self.coefficient.value > 0
        return self.figure.value > self.against.value


class Withheld(NamedTuple):
    """A set of significant differences that are not reported, because something else explains them.

    `example` is the strongest of them, and `reason` is the explanation that they share.

    Attributes:
        columns: The columns that explain the differences, if `reason` is "other column".
        others: How many differences besides `example` have the same explanation.
        values_per_row: If the `reason` is that one group simply writes more, the mean number of
            codes per row in the example's group and in the rows that it is compared with.
        text_lengths: For the same two groups, the mean length of their texts, if it is known.
    """

    example: Finding
    reason: Reason
    columns: tuple[Hashable, ...]
    others: int
    values_per_row: tuple[float, float] | None = None
    text_lengths: tuple[float, float] | None = None


@dataclass
class Outcome:
    """The results of some significance tests.

    It holds the `findings`, the differences `withheld` because something else explains them, and
    the number of `tests` that were made for each kind of finding.
    """

    findings: list[Finding] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)
    tests: dict[Kind, int] = field(default_factory=dict)

    def add(self, other: "Outcome") -> None:
        self.findings += other.findings
        self.withheld += other.withheld
        for kind, count in other.tests.items():
            self.tests[kind] = self.tests.get(kind, 0) + count


class Doubt(NamedTuple):
    """A significant difference that is not reported, because something else may explain it.

    `gaps` is the set of tests that it belongs to, and `cell` its (group, value) position in them.
    `objection` is the other explanation.
    """

    gaps: Any
    cell: tuple[int, int]
    objection: Objection


def summarise(doubts: Sequence[Doubt]) -> list[Withheld]:
    """Group unreported differences by their explanation, and return one record for each group."""
    alike: dict[tuple[Reason, tuple[Hashable, ...]], list[Doubt]] = {}
    for doubt in doubts:
        alike.setdefault((doubt.objection.reason, doubt.objection.columns), []).append(doubt)
    return [_withheld(group) for group in alike.values()]


def _withheld(doubts: list[Doubt]) -> Withheld:
    gaps, cell, objection = max(doubts, key=lambda d: (d.gaps.direction[d.cell], d.gaps.z[d.cell]))
    found = Withheld(gaps.finding(*cell), objection.reason, objection.columns, len(doubts) - 1)
    if objection.reason != "wordiness":
        return found
    lengths = gaps.subject.counter.answers.text_lengths
    return found._replace(
        values_per_row=_means(gaps, cell[0], gaps.subject.values_per_row),
        text_lengths=None if lengths is None else _means(gaps, cell[0], lengths),
    )


def _means(gaps: ShareGaps, group: int, numbers: Any) -> tuple[float, float]:
    inside, outside = gaps.means(numbers)
    return float(inside[group]), float(outside[group])
