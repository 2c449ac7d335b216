"""Builds the data for a report's charts, choosing which bars, segments and periods to show."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.charts import round_ticks, short
from toolkit.counting import BLANK, FieldCounter, Figure, Figures, Finding, is_vague
from toolkit.reporting.brief import (
    Bar,
    BarChart,
    HeatCell,
    HeatMap,
    HeatRow,
    Interval,
    LineChart,
    OpposedBar,
    OpposedBars,
    Point,
    Tone,
    Unit,
)
from toolkit.reporting.names import SIGNS, period_name, value_name
from toolkit.reporting.wording import interval_text, percent

MOST_COLUMNS = 8
_MOST_BARS, _MOST_RANKED, _MOST_SEGMENTS = 15, 24, 15
# A gap of this many percentage points gets the deepest tint.
_WIDEST_GAP = 0.25
_FLAG = "\u00a0†"
_PERIOD = re.compile(r"\d{4}(-Q\d|-W\d\d|(-\d\d){1,2})?")
_OPPOSITE: dict[Tone, Tone] = {"negative": "positive", "positive": "negative", "neutral": "neutral"}


class Scale(NamedTuple):
    """Describes the quantity that a chart shows, and how to format and colour it.

    Attributes:
        write: A function that formats a number for display, such as 0.25 as "25%".
        when_high: Whether a high figure is good news, bad news or neither.
        bounds: The least and the most that a figure can be, if that is known.
    """

    unit: Unit = "share"
    write: Callable[[float], str] = percent
    when_high: Tone = "neutral"
    bounds: Interval | None = None

    def tone_of(self, is_higher: bool) -> Tone:
        return self.when_high if is_higher else _OPPOSITE[self.when_high]


class Segments(NamedTuple):
    """The segments (groups of rows) into which one column splits the data, for use in a chart.

    `rows` gives each segment's number of rows, and `is_large` says whether it has enough to be
    shown. `small_note` is a footnote about the segments that do not.
    """

    labels: Sequence[Any]
    rows: np.ndarray
    is_large: np.ndarray
    small_note: str


def share_bars(counter: FieldCounter, values: Iterable[Any], scale: Scale, tiny: bool) -> BarChart:
    """Make a bar chart of the share of rows that have each of `values`, commonest first.

    If `tiny` is true, the table has too few rows for percentages, and bars are labelled with
    counts.
    """
    table = counter.table()
    lines = table[(table["count"] > 0) & table["value"].isin(list(values))].to_dict("records")
    bars = [
        Bar(
            _flagged(line["value"], counter.unreliable),
            line["share"],
            f"{line['count']:,}" if tiny else percent(line["share"]),
            tone_named(line["value"], scale.when_high),
            interval_text(Figure(line["share"], line.get("low", np.nan), line.get("high", np.nan))),
        )
        for line in lines[:_MOST_BARS]
    ]
    end = max((bar.value for bar in bars), default=0) or 1
    return BarChart("", bars, "share", (0, end), _notes(bars, len(lines)))


def opposed_bars(complaints: FieldCounter, praise: FieldCounter, tiny: bool) -> OpposedBars:
    """Make a chart of complaints against praise for the most mentioned themes.

    The themes are sorted by their share of complaints. If `tiny` is true, the bars are labelled
    with counts instead of percentages.
    """
    sides = [each.table().set_index("value")[["share", "count"]] for each in (complaints, praise)]
    table = pd.concat([sides[0].add_suffix("_bad"), sides[1].add_suffix("_good")], axis=1).fillna(0)
    table = table[table["count_bad"] + table["count_good"] > 0]
    shown = table.loc[(table["share_bad"] + table["share_good"]).nlargest(_MOST_BARS).index]
    shown = shown.sort_values(["share_bad", "share_good"], ascending=False, kind="stable")
    order = np.argsort([*map(is_vague, shown.index)], kind="stable")

    unreliable = complaints.unreliable | praise.unreliable

    def text(share: float, count: float) -> str:
        return f"{count:,.0f}" if tiny else percent(share)

    bars = [
        OpposedBar(
            _flagged(value, unreliable), bad, text(bad, bad_rows), good, text(good, good_rows)
        )
        for value, bad, bad_rows, good, good_rows in shown.iloc[order].itertuples()
    ]
    end = max((max(bar.complaints, bar.praise) for bar in bars), default=0) or 1
    return OpposedBars("", bars, end, _notes(bars, len(table)))


def ranking(
    segments: Segments,
    figures: Sequence[Figure],
    overall: Bar,
    scale: Scale,
    findings: Sequence[Finding],
    remarks: Mapping[Any, str],
) -> BarChart:
    """Make a bar chart that ranks segments, such as stores, by one figure, with the worst first.

    Only the segments that differ significantly from the rest, as listed in `findings`, are
    coloured.
    """
    tones = {found.segment: scale.tone_of(found.is_higher) for found in findings}
    marks = {found.segment: SIGNS["higher" if found.is_higher else "lower"] for found in findings}
    large = np.flatnonzero(segments.is_large).tolist()
    shown = _choose(
        large, [segments.labels.index(x.segment) for x in findings], segments, _MOST_RANKED
    )
    direction = 1 if scale.when_high == "positive" else -1
    bars = [
        Bar(
            _label(label := segments.labels[at]),
            figures[at].value,
            f"{marks.get(label, '')} {scale.write(figures[at].value)}".strip(),
            tones.get(label, "neutral"),
            interval_text(figures[at], scale.write),
            f"{segments.rows[at]:,.0f}",
            remarks.get(label, ""),
        )
        for at in sorted(shown, key=lambda at: direction * figures[at].value)
    ]
    values = [0, overall.value, *(bar.value for bar in bars)]
    axis = (
        scale.bounds if scale.bounds and scale.unit == "mean" else (min(values), max(values) or 1)
    )
    note = " ".join(_left_out(segments, len(bars)))
    return BarChart("", bars, scale.unit, axis, note, overall)


def heat_map(
    counter: FieldCounter,
    values: Sequence[Any],
    segments: Segments,
    figures: Figures,
    scale: Scale,
    findings: Sequence[Finding],
) -> HeatMap:
    """Make a heat map of the share of each of `values` in each segment that has enough rows.

    The cells that `findings` lists as significantly higher or lower get an arrow.
    """
    whole, columns = counter.whole, {value: counter.labels.index(value) for value in values}
    marks = {(x.segment, x.value): SIGNS["higher" if x.is_higher else "lower"] for x in findings}

    def cell(line: int, value: Any) -> HeatCell:
        share = figures.share[line, columns[value]]
        gap = share - whole.share[0, columns[value]]
        mark = marks.get((segments.labels[line], value), "")
        high = tone_named(value, scale.when_high)
        # A gap that may be chance is only hinted at, so that the findings stand out.
        depth = min(abs(gap) / _WIDEST_GAP, 1)
        depth = max(depth, 0.35) if mark else depth * 0.4 * (gap > 0)
        depth *= gap > 0 or high != "neutral"
        return HeatCell(f"{share:.0%}", high if gap > 0 else _OPPOSITE[high], depth, mark)

    overall = [HeatCell(f"{whole.share[0, at]:.0%}") for at in columns.values()]
    rows = [HeatRow("All", f"{counter.inside.sum():,}", overall, "total")]
    large = np.flatnonzero(segments.is_large).tolist()
    named = [segments.labels.index(found.segment) for found in findings]
    lines = _choose(large, named, segments, _MOST_SEGMENTS)
    if _is_alphabetical([segments.labels[line] for line in lines]):
        lines.sort(key=lambda line: -figures.share[line, [*columns.values()]].sum())
    for line in lines:
        cells = [cell(line, value) for value in columns]
        label, base = _label(segments.labels[line]), f"{segments.rows[line]:,.0f}"
        rows.append(HeatRow(label, base, cells, "segment"))
    names = [_flagged(value, counter.unreliable, 48) for value in columns]
    note = " ".join([*_left_out(segments, len(rows) - 1), *_flag_note(names)])
    return HeatMap("", names, rows, note)


def _choose(large: list[int], named: list[int], segments: Segments, most: int) -> list[int]:
    """Choose at most `most` segments to chart, and return their positions.

    `large` has the positions of the candidates, and the result keeps their order. Those in `named`,
    which have significant findings, get up to two thirds of the places. The rest go to the segments
    with the most rows.
    """
    by_size = sorted(large, key=lambda line: -segments.rows[line])
    chosen = first_of([*dict.fromkeys(named)][: most * 2 // 3], by_size, most)
    return [line for line in large if line in chosen]


def _is_alphabetical(labels: Sequence[Any]) -> bool:
    """Return whether the labels seem to have no meaningful order, so that a chart may re-sort them.

    That is assumed if there are more than five, they are in alphabetical order, and none has a
    digit.
    """
    names = [str(label).casefold() for label in labels if not is_vague(label)]
    return len(names) > 5 and names == sorted(names) and not re.search(r"\d", "".join(names))


def _left_out(segments: Segments, shown: int) -> Iterator[str]:
    if shown < (large := int(segments.is_large.sum())):
        yield f"{shown} of {large:,} are shown: those that stand out, and the largest."
    if segments.small_note:
        yield segments.small_note


def line_chart(
    title: str, periods: pd.DataFrame, min_base: float, scale: Scale | None = None
) -> LineChart:
    """Make a line chart of one share or mean over time.

    Args:
        title: The chart's title.
        periods: A table indexed by period. Its columns are `share` (the value to plot), `base` (the
            sample size), and optionally `low` and `high` (the interval) and `name` (the label).
        min_base: The smallest sample size at which a period's value is printed.
        scale: The unit and format of the values. By default, they are shares.
    """
    scale = scale or Scale()
    periods = periods.assign(name=periods.get("name", [*map(period_name, periods.index)]))
    periods = periods.reindex(columns=["name", "share", "low", "high", "base"])
    periods = periods[(periods["base"] > 0) & ~periods.index.isin([BLANK])]
    is_large = (periods["base"] >= min_base).to_numpy()
    if is_large.sum() > 2:  # a thin start would show only noise
        periods = periods.iloc[is_large.argmax() :]
    times = _times(periods.index.tolist())
    positions = (times - times[0]) / (np.ptp(times) or 1)
    points = [
        Point(
            name,
            position,
            value,
            "" if base < min_base else scale.write(value),
            None if math.isnan(low) else (low, high),
            base < min_base,
        )
        for position, (name, value, low, high, base) in zip(
            positions.tolist(), periods.itertuples(index=False), strict=True
        )
    ]
    sound = [point for point in points if not point.is_small] or points
    axis = _axis([end for x in sound for end in x.interval or (x.value,)], scale)
    description = ", ".join(f"{x.label}: {x.text or 'too few'}" for x in points[-6:])
    write = "{:.0%}".format if scale.unit == "share" else lambda end: f"{end:g}".replace("-", "−")
    texts = write(axis[0]), write(axis[1])
    tone = scale.when_high if scale.unit == "share" else "neutral"
    return LineChart(title, points, scale.unit, axis, texts, description, tone)


def _axis(values: list[float], scale: Scale) -> Interval:
    """Return the (low, high) ends of a chart axis: round numbers that enclose all the values.

    An axis of shares starts at 0. An axis of means does not go beyond the ends of the rating scale.
    """
    if scale.unit == "share":
        return 0, min(math.ceil(max(values) * 10) / 10, 1) or 0.1
    low, high = scale.bounds or (-math.inf, math.inf)
    # A quarter of the scale at least, so that a small wobble does not fill the chart.
    room = max((high - low) / 4 - np.ptp(values), 0) / 2 if scale.bounds else 0
    ticks = round_ticks(min(values) - room, max(values) + room)
    return max(float(ticks[0]), low), min(float(ticks[-1]), high)


def _times(periods: list[Any]) -> np.ndarray:
    """Return a number for each period label that gives its position on a time axis.

    Calendar labels such as "2024-03" become day numbers, so a missing period leaves a gap. Any
    other labels are spaced evenly.
    """
    if all(isinstance(label, str) and _PERIOD.fullmatch(label) for label in periods):
        with suppress(ValueError):  # a column's own labels, such as Excel's week 53
            days = (date.fromisoformat(p) if "W" in p else pd.Period(p).start_time for p in periods)
            return np.array([day.toordinal() for day in days])
    return np.arange(len(periods))


def first_of(preferred: Iterable[Any], others: Iterable[Any], most: int) -> list[Any]:
    return list(dict.fromkeys([*preferred, *others]))[:most]


def tone_named(value: object, otherwise: Tone = "neutral") -> Tone:
    """Return "negative" or "positive" if the value is that word in any case, or else `otherwise`.

    The result decides the colour in which the value is charted.
    """
    tones: dict[str, Tone] = {"negative": "negative", "positive": "positive"}
    return tones.get(str(value).lower(), otherwise)


def _label(segment: object) -> str:
    return "Not given" if segment == BLANK else short(period_name(segment), 64)


def _flagged(value: Any, unreliable: Collection[Any], longest: int = 90) -> str:
    return short(value_name(value), longest) + _FLAG * (value in unreliable)


def _flag_note(labels: Iterable[str]) -> Iterator[str]:
    if any(label.endswith(_FLAG) for label in labels):
        yield f"{_FLAG.strip()} Often misidentified, so treat its figures as rough."


def _notes(bars: Sequence[Bar | OpposedBar], of: int) -> str:
    more = [f"The {len(bars)} most common of {of:,} are shown."] * (of > len(bars))
    return " ".join([*more, *_flag_note(bar.label for bar in bars)])
