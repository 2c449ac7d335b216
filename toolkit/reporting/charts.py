"""From figures to the charts of a brief: which bars, segments and periods each one shows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from toolkit.charts import short
from toolkit.counting import BLANK, Figure, Figures, Finding, percent
from toolkit.reporting.earlier_brief import (
    Bar,
    BarChart,
    Effect,
    EffectChart,
    HeatCell,
    HeatMap,
    HeatRow,
    LineChart,
    Point,
)
from toolkit.reporting.names import SIGNS, period_name, value_name

_MOST_BARS, _MOST_SEGMENTS, _MOST_COLUMNS = 20, 15, 8
_TONES = ("negative", "mixed", "neutral", "positive")
_PERIOD = re.compile(r"\d{4}(-Q\d|-W\d\d|(-\d\d){1,2})?")


def bar_chart(
    title: str, shares: pd.DataFrame, tones: Mapping[Any, Mapping[Any, float]]
) -> BarChart:
    """The commonest values of a table of shares, each with how its mentions divide by tone."""
    lines = shares[shares["count"] > 0].to_dict("records")
    bars = [_bar(line, tones.get(line["value"], {})) for line in lines[:_MOST_BARS]]
    axis_end = max((bar.interval[1] if bar.interval else bar.share for bar in bars), default=1)
    note = f"The {len(bars)} commonest of {len(lines):,} are shown." * (len(lines) > len(bars))
    return BarChart(title, bars, axis_end or 1, note)


def _bar(line: Mapping[Any, Any], tones: Mapping[Any, float]) -> Bar:
    interval = _interval(line.get("low", np.nan), line.get("high", np.nan))
    by_name = {str(tone).lower(): share for tone, share in tones.items()}
    known = {tone: by_name[tone] for tone in _TONES if by_name.get(tone)}
    return Bar(
        short(value_name(line["value"]), 90),
        line["share"],
        percent(line["share"]),
        interval,
        f"{percent(interval[0])[:-1]}–{percent(interval[1])}" if interval else "",
        {tone: share / sum(known.values()) for tone, share in known.items()},
        f"{known.get('negative', 0):.0%} negative" * bool(known),
    )


def heat_map(
    title: str,
    shares: pd.DataFrame,
    segments: Sequence[Any],
    figures: Figures,
    whole: Figures,
    findings: Sequence[Finding],
    min_base: float,
) -> HeatMap:
    """The commonest values in the largest segments, and those that the findings name.

    Args:
        title: The chart's title.
        shares: The field's table of shares, indexed by each value's column in `figures`.
        segments: The label of each line of `figures`.
        figures: The shares of the segments.
        whole: The shares of all rows.
        findings: The findings of this field in these segments, the most important first.
        min_base: The smallest base that is tested.
    """
    values = shares["value"][shares["count"] > 0]
    ranked = {value: at for at, value in values.items() if value is not False}
    wanted = _first([found.value for found in findings[:_MOST_COLUMNS]], ranked, _MOST_COLUMNS)
    columns = {value: at for value, at in ranked.items() if value in wanted}
    bases = figures.base[:, 0]
    marks = {(x.segment, x.value): SIGNS["higher" if x.is_higher else "lower"] for x in findings}
    overall = [HeatCell(f"{whole.share[0, at]:.0%}", 0, "") for at in columns.values()]
    rows = [HeatRow("All rows", f"{whole.base.item():,.0f}", overall, "total")]
    for line in _segments_to_show(segments, bases, findings, min_base):
        is_small = bases[line] < min_base
        cells = [
            HeatCell(
                f"{figures.share[line, at]:.0%}",
                0 if is_small else figures.share[line, at] - whole.share[0, at],
                marks.get((segments[line], value), ""),
            )
            for value, at in columns.items()
        ]
        label = short(period_name(segments[line]), 64) + "*" * bool(is_small)
        rows.append(
            HeatRow(label, f"{bases[line]:,.0f}", cells, "small" if is_small else "segment")
        )
    note = " ".join(_left_out(rows[1:], bases[bases > 0], len(columns), len(ranked), min_base))
    return HeatMap(title, [short(value_name(value), 48) for value in columns], rows, note)


def _segments_to_show(
    labels: Sequence[Any], bases: np.ndarray, findings: Sequence[Finding], min_base: float
) -> list[int]:
    """All segments in their own order or, if there are too many, a choice of them by size."""
    present = np.flatnonzero(bases > 0).tolist()
    if len(present) <= _MOST_SEGMENTS:
        return list(present)
    by_size = sorted(present, key=lambda line: -bases[line])
    large = [line for line in by_size if bases[line] >= min_base] or by_size
    named = [labels.index(found.segment) for found in findings[:_MOST_COLUMNS]]
    shown = _first(named, large, _MOST_SEGMENTS)
    return [line for line in by_size if line in shown]


def _left_out(
    rows: Sequence[HeatRow], bases: np.ndarray, columns: int, values: int, min_base: float
) -> Iterator[str]:
    if len(rows) < len(bases):
        which = "those with findings, and the largest"
        yield f"{len(rows)} of {len(bases):,} segments are shown: {which}."
    if columns < values:
        yield f"{columns} of {values:,} answers are shown."
    if small := int((bases < min_base).sum()):
        star = "* " * any(row.style == "small" for row in rows)
        have = "segments have" if small > 1 else "segment has"
        yield f"{star}{small:,} {have} a base under {min_base:g}, too small to test."


def line_chart(title: str, periods: pd.DataFrame, min_base: float) -> LineChart:
    """One value over time.

    Args:
        title: The chart's title.
        periods: The value's `share`, `base` and any `low` and `high`, indexed by period.
        min_base: The smallest base that is tested.
    """
    periods = periods.reindex(columns=["share", "low", "high", "base"])
    periods = periods[(periods["base"] > 0) & ~periods.index.isin([BLANK])]
    is_large = (periods["base"] >= min_base).to_numpy()
    if is_large.sum() > 2:  # a thin start would show only noise
        periods = periods.iloc[is_large.argmax() :]
    times = _times(periods.index.tolist())
    positions = (times - times[0]) / (np.ptp(times) or 1)
    points = [
        Point(period_name(label), position, share, _interval(low, high), base < min_base)
        for position, (label, share, low, high, base) in zip(
            positions.tolist(), periods.itertuples(), strict=True
        )
    ]
    sound = [point for point in points if not point.is_small] or points
    highest = max(point.interval[1] if point.interval else point.share for point in sound)
    description = ", ".join(f"{point.label}: {point.share:.0%}" for point in points[-6:])
    axis_end = min(np.ceil(highest * 10) / 10, 1) or 0.1
    return LineChart(title, points, axis_end, percent(points[-1].share), description)


def _times(periods: list[Any]) -> np.ndarray:
    """Where periods lie in time, so that a period without rows leaves a gap on the axis."""
    if all(isinstance(label, str) and _PERIOD.fullmatch(label) for label in periods):
        with suppress(ValueError):  # a column's own labels, such as Excel's week 53
            days = (date.fromisoformat(p) if "W" in p else pd.Period(p).start_time for p in periods)
            return np.array([day.toordinal() for day in days])
    return np.arange(len(periods))


def effect_chart(drivers: Sequence[tuple[str, Finding]]) -> EffectChart:
    """Drivers with their labels, from the one that goes with the lowest score to the highest."""
    effects = [
        Effect(
            label,
            _mean(found.figure),
            _mean(found.against),
            found.effect,
            f"{found.effect:+,.2f}".replace("-", "−"),
        )
        for label, found in sorted(drivers, key=lambda pair: pair[1].effect)
    ]
    return EffectChart(effects, max(abs(effect.points) for effect in effects) or 1)


def _mean(mean: Figure) -> tuple[str, str]:
    interval = "" if np.isnan(mean.low) else f"{mean.low:,.2f}–{mean.high:,.2f}"
    return f"{mean.value:,.2f}", interval


def _interval(low: float, high: float) -> tuple[float, float] | None:
    return None if np.isnan(low) else (low, high)


def _first(preferred: Iterable[Any], others: Iterable[Any], most: int) -> list[Any]:
    return list(dict.fromkeys([*preferred, *others]))[:most]
