"""A result at a glance, as HTML: tiles, charts, causes of failure and breakdowns."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from toolkit import charts
from toolkit.analysis import Result
from toolkit.progress import duration, money
from toolkit.results.display import commonest, share_chart
from toolkit.results.shares import UNKNOWN, listed_values, number_fields
from toolkit.ui import markup

SMALL_SEGMENT = 30

_FIRST = ("summary", "category", "sentiment_label", "negativity_score")
_MOST_SEGMENTS, _MOST_QUOTES, _BINS = 100, 3, 5
_TONES = ("positive", "neutral", "negative")


def in_order(result: Result) -> list[str]:
    """The answer fields, the well-known ones first."""
    fields = result.fields
    return list(dict.fromkeys([*(name for name in _FIRST if name in fields), *fields]))


def listed_fields(result: Result) -> dict[str, list[Any]]:
    """The fields that have a closed list of values, with those values."""
    specs = {name: result.fields[name] for name in in_order(result)}
    return {
        name: [*values, *([UNKNOWN] if spec.get("nullable") else [])]
        for name, spec in specs.items()
        if (values := listed_values(spec))
    }


def charted_fields(result: Result) -> list[str]:
    listed = listed_fields(result)
    return [n for n in in_order(result) if n in listed or n == "category" or _is_number(result, n)]


def overview_html(result: Result) -> str:
    drawn = charted_fields(result) if result.counts["done"] else []
    cards = [_summaries(result), *(_chart(result, name) for name in drawn)]
    return markup.box(
        "stack",
        markup.notice(result.about.stopped, "warning"),
        markup.tiles(_headlines(result, drawn)),
        markup.box("charts", *cards),
        _causes(result),
    )


def breakdown_html(result: Result, name: str, by: list[Hashable]) -> str:
    """One line a segment, with its share of each value or its mean."""
    shares = result.shares(name, by)
    segments = shares.groupby(level=list(range(len(by))), sort=False)
    numeric = _is_number(result, name)
    values = ["mean"] if numeric else commonest(result.shares(name)).index.tolist()
    scale = _range(result, name) if numeric else None
    lines, small = [], False
    for _, (key, part) in zip(range(_MOST_SEGMENTS), segments, strict=False):
        part = part.droplevel(list(range(len(by))))
        size = _answered(part)
        small |= size < SMALL_SEGMENT
        cells = [_mean_cell(part, scale)] if scale else [_share_cell(part, v) for v in values]
        flag = markup.text("small", "flag") if size < SMALL_SEGMENT else ""
        title = markup.text(" · ".join(map(str, key)), longest=80)
        lines.append([title, markup.box("size", markup.text(f"{size:,}"), flag), *cells])
    head = [
        markup.text(title, "label") for title in (" · ".join(map(str, by)), "answered", *values)
    ]
    rows = "".join(f"<tr><td>{'</td><td>'.join(line)}</td></tr>" for line in [head, *lines])
    remarks = [
        f"Small: under {SMALL_SEGMENT} answers, so a difference may well be chance."
        if small
        else "",
        f"The first {len(lines)} of {segments.ngroups:,} segments; the workbook has them all."
        if segments.ngroups > len(lines)
        else "",
    ]
    table = markup.box("table breakdown", f"<table>{rows}</table>")
    return table + markup.text(" ".join(remarks), "muted")


def _headlines(result: Result, drawn: list[str]) -> Iterator[tuple[str, str, str]]:
    counts, usage = result.counts, result.usage
    words = {"error": "failed", "skipped": "blank", "pending": "pending"}
    rest = ", ".join(f"{counts[key]:,} {word}" for key, word in words.items() if counts[key])
    unit = "Groups" if result.analysis.group_by else "Rows"
    yield f"{unit} done", f"{counts['done']:,} of {len(result.frame):,}", rest or "none failed"
    for who, rows in result.answered_by.items():
        if who != "model":
            yield f"Answered by {who}", f"{rows:,}", "without a request"
    for name in drawn[:3]:
        if not _is_number(result, name):
            yield _leading_value(result, name)
        elif len(numbers := _numbers(result, name)):
            yield f"Mean {name}", _figure(numbers.mean()), f"median {_figure(numbers.median())}"
    cost = "unknown" if usage.cost_usd is None else money(usage.cost_usd)
    yield "Cost", cost, f"{markup.count(usage.requests, 'request')}, {duration(usage.seconds)}"


def _leading_value(result: Result, name: str) -> tuple[str, str, str]:
    shares = result.shares(name)
    counts = shares["count"].to_dict()
    telling = next((value for value in ("negative", True) if value in counts), None)
    value = shares["count"].idxmax() if telling is None else telling
    line = shares.to_dict("index")[value]
    detail = f"{line['low']:.0%} to {line['high']:.0%}" if "low" in line else f"{counts[value]:,}"
    return name, f"{line['share']:.0%}", f"{value} ({detail})"


def _chart(result: Result, name: str) -> str:
    return _histogram(result, name) if _is_number(result, name) else share_chart(result, name)


def _histogram(result: Result, name: str) -> str:
    numbers = _numbers(result, name)
    if numbers.empty:
        return ""
    if numbers.nunique() <= _BINS + 1:
        found = numbers.value_counts().sort_index()
        counts = dict(zip(map(_figure, found.index), found, strict=True))
    else:
        sizes, edges = np.histogram(numbers, _BINS, _range(result, name))
        ends = [*map(_figure, edges)]
        counts = {f"{ends[at]} – {ends[at + 1]}": size for at, size in enumerate(sizes)}
    total = len(numbers)
    bars = [(label, n / total, f"{n / total:.0%} ({n:,})") for label, n in counts.items()]
    return charts.bar_chart(name, bars)


def _summaries(result: Result) -> str:
    if "summary" not in result.fields:
        return ""
    rows, title = result.frame.dropna(subset="summary"), "summary: the first ones"
    if "negativity_score" in result.fields and _is_number(result, "negativity_score"):
        rows = rows.sort_values("negativity_score", ascending=False, kind="stable")
        title = "summary: the most negative"
    quotes = rows["summary"].astype("str").drop_duplicates().head(_MOST_QUOTES)
    texts = [markup.text(quote, "quote", longest=160) for quote in quotes]
    return markup.box("", markup.text(title, "name"), *texts) if texts else ""


def _causes(result: Result) -> str:
    causes = result.frame["error"][result.frame["status"] == "error"].value_counts()
    lines = [f"{times:,} failed: {cause}" for cause, times in causes.head(3).items()]
    if len(causes) > len(lines):
        lines.append(
            f"{causes.iloc[3:].sum():,} more failed; filter the rows by status to see why."
        )
    return markup.notice("\n".join(lines), "error")


def _answered(part: pd.DataFrame) -> int:
    """A list counts for each of its values, so the counts need not add up to the rows."""
    top = part.iloc[int(part["count"].argmax())]
    return round(float(top["count"] / top["share"])) if top["count"] else 0


def _share_cell(part: pd.DataFrame, value: Hashable) -> str:
    share = part["share"].to_dict().get(value, 0.0)
    tone = str(value) if value in _TONES else "done"
    return "–" if pd.isna(share) else _cell(f"{share:.0%}", share, tone)


def _mean_cell(part: pd.DataFrame, scale: tuple[float, float]) -> str:
    known = part["count"].drop(UNKNOWN, errors="ignore")
    if not known.sum():
        return "–"
    mean = float(np.average(known.index.astype(float), weights=known))
    return _cell(_figure(mean), (mean - scale[0]) / (scale[1] - scale[0] or 1), "done")


def _cell(caption: str, length: float, tone: str) -> str:
    return markup.box("cell", markup.text(caption), markup.meter((length, tone)))


def _is_number(result: Result, name: str) -> bool:
    return name in number_fields(result)


def _numbers(result: Result, name: str) -> "pd.Series[float]":
    return result.frame[name].dropna().astype(float)


def _range(result: Result, name: str) -> tuple[float, float]:
    spec, numbers = result.fields[name], _numbers(result, name)
    return spec.get("min", numbers.min()), spec.get("max", numbers.max())


def _figure(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
