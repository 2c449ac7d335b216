"""Builds the banner table, a wide crosstab in the style of market research.

It has a row for each answer value, and a column for each segment (a group of rows, such as one
region or one month).
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

import numpy as np
from openpyxl.utils import get_column_letter

from toolkit.counting import BLANK, FieldCounter, Figures, Measure, Search, pairwise
from toolkit.counting.fields import Coded, Ints, segment_sums
from toolkit.counting.statistics import Floats
from toolkit.reporting.names import period_name, scope_of, value_name, words
from toolkit.tables import StyledSheet
from toolkit.tables.cells import HEADER, CellStyle
from toolkit.tables.writing import NOTE, TITLE

MOST_SEGMENTS, MOST_PERIODS = 40, 12
FEWEST_ROWS = 10  # a segment with fewer shows no figure, which could give its writers away

_FIRST_WIDTH, _WIDTH = 42, 14
# Headings take these in turn, so that it is clear where one ends.
_HEADS = (HEADER._replace(align="center"), HEADER._replace(align="center", fill="1F3864"))
_HEADING = CellStyle(bold=True, fill="D9E1F2", wrap=False)
_BASE = CellStyle(italic=True, colour="595959", align="center", number_format="#,##0")
_LETTERS = CellStyle(bold=True, size=9, colour="B3261E", align="center")
_NET_FILL = "F2F2F2"

_Row = list[tuple[Any, CellStyle]]
_Counted = FieldCounter | Measure


class _Group(NamedTuple):
    """A group of adjacent columns in the banner table, such as one column for each region.

    Attributes:
        spec: The data column that splits the rows into segments, as the user gave it in `by` or
            `over`. None for the banner's "All" column.
        every: The segment of each row, including segments that are not shown. Those are needed to
            adjust the shares for the model's errors.
        shown: The positions, among the labels of `every`, of the segments that are shown.
        letters: The letter that identifies each shown segment in significance tests.
    """

    spec: Hashable
    every: Coded
    shown: Ints
    letters: Sequence[str]

    @property
    def cut(self) -> Coded:
        """The assignment of rows to segments, limited to the segments that the banner shows."""
        rows, codes, labels = self.every
        is_shown = np.isin(codes, self.shown)
        places = np.searchsorted(self.shown, codes[is_shown])
        return Coded(rows[is_shown], places, [labels[at] for at in self.shown])

    def figures(self, counted: _Counted) -> Figures:
        return counted.whole if self.spec is None else counted.by(self.every)

    def sums(self, numbers: Any) -> Floats:
        """Add up `numbers`, which has one number for each row, within each shown segment."""
        return np.asarray(segment_sums(self.every.matrix(len(numbers)), numbers)[self.shown, 0])


def banner_sheet(
    search: Search, labels: Mapping[Any, str] | None = None, name: str = "banner"
) -> StyledSheet:
    """Make the banner worksheet: each answer's share in each segment and period.

    Each column has a letter. The letters under a figure name the columns that it is significantly
    higher than.

    Args:
        search: The search for findings. Its survey weights, row filter and minimum sample size
            apply.
        labels: The survey question behind each column that has one.
        name: The name of the sheet.
    """
    return _Banner(search, labels or {}).sheet(name)


class _Banner:
    def __init__(self, search: Search, labels: Mapping[Any, str]) -> None:
        self._search, self._scope, self._labels = search, search.scope, labels
        self._left_out: list[str] = []
        self._groups = [_Group(None, Coded.of_all(len(search.inside)), np.arange(1), [""])]
        for spec, cut, shown in self._segments():
            first = sum(len(group.letters) for group in self._groups)
            letters = [get_column_letter(first + at) for at in range(len(shown))]
            self._groups.append(_Group(spec, cut, shown, letters))
        self._width = sum(len(group.letters) for group in self._groups)

    def sheet(self, name: str) -> StyledSheet:
        head = self._head()
        tables = [*map(self._means, self._search.measures), *map(self._shares, self._counters())]
        key = [[(line, NOTE)] for line in self._key()]
        rows = [*head, *chain.from_iterable([*table, []] for table in tables), *key]
        sizes = [len(group.letters) for group in self._groups]
        spans = zip(accumulate(sizes, initial=1), sizes, strict=False)
        merged = [(1, first, size) for first, size in spans if size > 1]
        widths = [_FIRST_WIDTH, *[_WIDTH] * self._width]
        return StyledSheet(name, rows, widths, merged, frozen=(len(head), 1))

    def _title(self, spec: Hashable) -> str:
        column = self._search.answers.name_of(spec)
        return self._labels.get(column) or words(column)

    def _segments(self) -> Iterator[tuple[Hashable, Coded, Ints]]:
        """Yield a tuple for each data column that the banner is broken down by.

        The tuple has the column, the segment of each row, and the positions of the segments to
        show. If there are too many, the largest segments are shown, or the latest for a column of
        periods.
        """
        search, timeline = self._search, self._search.timeline
        for spec, cut in search.cuts.items():
            if not timeline or search.answers.name_of(spec) != timeline.column:
                sizes = self._sizes(cut)
                largest = [at for at in np.argsort(-sizes, kind="stable") if sizes[at]]
                yield spec, cut, self._first(spec, largest, MOST_SEGMENTS, "largest")
        if timeline:
            over, cut = self._scope.over, timeline.cut
            latest = [
                at for at in np.flatnonzero(self._sizes(cut))[::-1] if cut.labels[at] != BLANK
            ]
            yield over, cut, self._first(over, latest, MOST_PERIODS, "latest")

    def _sizes(self, cut: Coded) -> Any:
        return np.bincount(cut.codes, self._search.inside[cut.rows], len(cut.labels))

    def _first(self, spec: Hashable, ranked: Sequence[int], most: int, which: str) -> Ints:
        if len(ranked) > most:
            self._left_out.append(
                f"{self._title(spec)}: only the {most} {which} of {len(ranked):,} are shown. "
                "Its own sheet has them all."
            )
        return np.sort(ranked[:most]).astype(np.intp)

    def _head(self) -> list[_Row]:
        """Return the banner's four header rows.

        They hold the title, the names of the breakdown columns, the names of their segments, and
        the letter that identifies each segment.
        """
        first = [(None, None, None), (None, "All", None)]
        columns: list[_Row] = [[(text, _HEADS[0]) for text in texts] for texts in first]
        for number, group in enumerate(self._groups[1:], 1):
            names = (period_name(value_name(label)) for label in group.cut.labels)
            titles = chain([self._title(group.spec)], repeat(None))
            for texts in zip(titles, names, group.letters, strict=False):
                columns.append([(text, _HEADS[number % 2]) for text in texts])
        scope = "; ".join(scope_of(self._scope.weight, self._scope.where))
        title: _Row = [("Banner" + f" ({scope})" * bool(scope), TITLE)]
        return [title, *map(list, zip(*columns, strict=True))]

    def _counters(self) -> Iterator[FieldCounter]:
        """Yield a `FieldCounter` for each answer field that gets rows in the banner.

        If mentions are split into complaints and praise, one more counter covers all mentions
        together.
        """
        search = self._search
        yield from search.counters
        searched = {counter.field.name for counter in search.counters}
        if search.complaints and search.complaints.untoned.field.name not in searched:
            yield search.complaints.untoned

    def _shares(self, counter: FieldCounter) -> Iterator[_Row]:
        """Yield the banner's rows for one answer field: a heading, sample sizes and shares.

        If codes are grouped into nets (broader headings), each net is followed by its codes,
        commonest first.
        """
        yield self._heading(f"{words(counter.field.name)}: {counter.basis['note']}")
        yield from self._bases(counter)
        plain, own = CellStyle(number_format="0%"), self._cells(counter)
        values = [*counter.table()["value"]]
        if counter.field.is_tone or counter.field.spec["type"] != "enum":
            values = counter.labels
        name = f"{counter.field.name}:net"
        if name not in counter.answers.paths:
            for value in values:
                yield from _lines(value_name(value), own[counter.labels.index(value)], plain)
            return
        nets = FieldCounter(counter.answers, name, self._scope.weight, self._scope.where)
        net_cells, net_of = self._cells(nets), nets.field.nets or {}
        for net in nets.table()["value"]:
            is_net = net in net_of.values()
            if is_net:
                style = plain._replace(bold=True, fill=_NET_FILL)
                yield from _lines(f"{net} (net)", net_cells[nets.labels.index(net)], style)
            for value in (value for value in values if nets.field.label_of(value) == net):
                cells = own[counter.labels.index(value)]
                yield from _lines(value_name(value), cells, plain._replace(indent=2 * is_net))

    def _means(self, measure: Measure) -> Iterator[_Row]:
        yield self._heading(self._title(measure.name))
        yield from self._bases(measure)
        label, shown = ("Net Promoter Score", "+0;-0;0") if measure.nps else ("Average", "0.00")
        yield from _lines(label, self._cells(measure)[0], CellStyle(number_format=shown))

    def _heading(self, text: str) -> _Row:
        return [(text, _HEADING), *[(None, _HEADING)] * self._width]

    def _bases(self, counted: _Counted) -> Iterator[_Row]:
        """Yield the banner's rows of sample sizes.

        The first gives the number of data rows in each banner column. With survey weights, two more
        give the sum of the weights and the effective sample size.
        """
        weight, groups = self._scope.weight, self._groups

        def sums(numbers: Any) -> Floats:
            return np.concatenate([group.sums(numbers) for group in groups])

        bases = {"Base": sums(counted.inside)}
        effective = np.concatenate([each.figures(counted).base[each.shown, 0] for each in groups])
        if weight is not None:
            weights = np.where(counted.inside, counted.answers.numbers_in(weight), 0)
            bases = {"Unweighted base": bases["Base"], "Weighted base": sums(weights)}
            bases["Effective base"] = effective
        marked = _BASE._replace(number_format='#,##0"*"')
        styles = [marked if base < self._scope.min_base else _BASE for base in effective.round(6)]
        for at, (label, numbers) in enumerate(bases.items(), 1):
            own = styles if at == len(bases) else [_BASE] * self._width
            yield [(label, _BASE._replace(align="left")), *zip(numbers.tolist(), own, strict=True)]

    def _cells(self, counted: _Counted) -> list[list[tuple[float | None, str]]]:
        """Compute the banner's cells for one field, as a list of rows with one row for each value.

        Each cell is a pair. Its first item is the share or mean, or None if the segment is too
        small. Its second has the letters of the columns in which the figure is significantly lower.
        """
        cells: list[list[tuple[float | None, str]]] = [[] for _ in counted.labels]
        for group in self._groups:
            is_all, size = group.spec is None, len(group.letters)
            shares = group.figures(counted).share[group.shown]
            is_shown = (
                group.sums(counted.inside) >= min(FEWEST_ROWS, self._scope.min_base)
            ) | is_all
            higher = np.zeros((size, size, len(cells)), bool)
            if size > 1 and not counted.is_cut_by(group.spec):
                higher = pairwise(counted, group.cut, self._scope.min_base, self._scope.respondent)
            for segment, value in np.ndindex(shares.shape):
                share = float(shares[segment, value])
                below = np.flatnonzero(higher[segment, :, value]).tolist()
                figure = share if is_shown[segment] and not math.isnan(share) else None
                cells[value].append((figure, " ".join(group.letters[at] for at in below)))
        return cells

    def _key(self) -> Iterator[str]:
        least = self._scope.min_base
        yield "A letter means that the figure above it is significantly higher than in that column."
        yield (
            "Only columns under one heading are compared, each pair by itself at the 95% level. "
            "About one pair in twenty that does not really differ gets a letter by chance."
        )
        yield "The findings are stricter: they allow for the number of tests and for other causes."
        yield f"* The base is under {least:g}, so the column is not tested."
        yield f"– The column has under {min(FEWEST_ROWS, least):g} rows, so no figure is shown."
        if any(name.endswith(":net") for name in self._search.answers.paths):
            yield "A net counts a row once, even if it has several of the net's codes."
        yield from self._left_out


def _lines(
    label: str, cells: Sequence[tuple[float | None, str]], style: CellStyle
) -> Iterator[_Row]:
    """Yield the worksheet rows for one answer value in the banner.

    The first row has the label and the figures. If any cell has significance letters, a second row
    shows them.
    """
    centred = style._replace(align="center", indent=0)
    figures = [("–" if figure is None else figure, centred) for figure, _ in cells]
    yield [(label, style._replace(align="left", number_format=None)), *figures]
    if any(letters for _, letters in cells):
        small = _LETTERS._replace(fill=style.fill)
        yield [(None, small), *((letters or None, small) for _, letters in cells)]
