"""Lays the estimates out as tables: shares, crosstabs and means."""

from collections.abc import Hashable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers, Where
from toolkit.counting.estimates import FieldCounter, Figures
from toolkit.counting.fields import Coded, segment_sums
from toolkit.counting.pairing import paired
from toolkit.counting.segments import marked_segments
from toolkit.errors import ToolkitError, check_number
from toolkit.recipe import column_list

# The columns that count rows without an answer, and the status of those rows.
_UNANSWERED = {"failed": "error", "skipped": "skipped", "pending": "pending"}
_NON_ANSWERS = {"non_answers": "non-answer"}  # shown only if there are any


class _Breakdown(NamedTuple):
    """A field's figures in each segment. `names` are the columns that the segments come from."""

    counter: FieldCounter
    segments: Coded
    names: list[Hashable]
    figures: Figures


def shares(
    answers: Answers, field: object, by: Any = None, weight: Hashable = None, where: Where = None
) -> pd.DataFrame:
    """Return a table of the share of answered rows that have each value of `field`.

    With `by`, it has the shares within each segment of those columns.
    """
    breakdown = _break_down(answers, field, by, weight, where)
    counter, figures = breakdown.counter, breakdown.figures
    names = ["count", "share"]
    if counter.corrected:
        names = ["share", "low", "high", "count", "uncorrected"]
    elif not counter.is_plain_count and counter.has_intervals:
        names = ["share", "low", "high", "count"]
    if weight is not None:
        names.append("base")
    columns = {name: getattr(figures, name) for name in names}
    members, status = breakdown.segments.matrix(counter.size), counter.answers.frame["status"]
    unanswered = _UNANSWERED | (_NON_ANSWERS if status.isin(_NON_ANSWERS.values()).any() else {})
    for name, state in unanswered.items():
        columns[name] = segment_sums(members, counter.meets & (status == state).to_numpy())
    return _long_table(breakdown, columns).astype(dict.fromkeys(["count", *unanswered], "int64"))


def overview(
    answers: Answers, field: object, weight: Hashable = None, where: Where = None
) -> pd.DataFrame:
    """Return a field's overall shares in the preset's order, for a result's summary.

    Intervals are included only if the shares are corrected or come from a sample.
    """
    counter = FieldCounter(answers, field, weight, where)
    table = counter.table().sort_index()
    return table.drop(columns=["low", "high"], errors="ignore") if counter.is_plain_count else table


def crosstab(
    answers: Answers,
    field: object,
    by: Any,
    weight: Hashable = None,
    where: Where = None,
    min_base: float = 30,
    respondent: Hashable = None,
) -> pd.DataFrame:
    """Return a table of each value's share in each segment of `by`, and in all other rows.

    Its column `mark` says "higher" or "lower" where the difference is significant.
    """
    breakdown = _break_down(answers, field, by, weight, where)
    counter, figures = breakdown.counter, breakdown.figures
    if not breakdown.names:
        raise ToolkitError('Name a column to compare by, as in crosstab("codes", "region").')
    min_base = check_number("min_base", min_base, least=0) or 0
    names, segments = breakdown.names, breakdown.segments
    gaps = marked_segments(counter, names, segments, figures, min_base, respondent)
    columns = {name: getattr(figures, name) for name in ("share", "low", "high", "count", "base")}
    columns |= {"rest": gaps.rest, "q": gaps.verdict.q, "mark": gaps.marks}
    table = _long_table(breakdown, columns, every_value=bool(counter.field.listed))
    table.attrs["all"] = dict(zip(counter.labels, counter.whole.share[0].tolist(), strict=True))
    table.attrs["base"] = counter.whole.base.item()
    table = table[table["base"] > 0]
    return table.astype({"count": "int64", "base": "int64" if weight is None else float})


def means(shares: pd.DataFrame) -> pd.DataFrame:
    """Summarise a numeric field as each segment's `count`, `min`, `mean` and `max`.

    `shares` is that field's table from `shares` or `crosstab`, with a row for each number.
    """
    table = shares.filter(["count", "share", *_UNANSWERED])
    values = pd.to_numeric(table.index.get_level_values(-1).to_numpy(), errors="coerce")
    table[["count", "share"]] *= pd.notna(values)[:, None]
    table["min"] = table["max"] = np.where(table["count"] > 0, values, np.nan)
    table["mean"] = table["share"] * values
    how = {"count": "sum", "share": "sum", "min": "min", "mean": "sum", "max": "max"}
    segments = [table.index.get_level_values(at) for at in range(table.index.nlevels - 1)]
    lines = table.groupby(segments or [pd.Index([0] * len(table))], sort=False)
    found = lines.agg({name: how.get(name, "first") for name in table.columns})
    found["mean"] /= found.pop("share")
    return found


def sizes(answers: Answers, by: Hashable, weight: Hashable, where: Where) -> pd.DataFrame:
    """Return a table of how many answered rows are in each segment of the column `by`.

    Its columns are `value` (the segment's name), `count` and the weighted `share`.
    """
    inside, cut = answers.meeting(where) & answers.done, answers.cut(by, bands=True)
    weights, members = answers.weights(weight, inside) * inside, cut.matrix(len(inside))
    count, weighted = (segment_sums(members, each)[:, 0] for each in (inside, weights))
    table = pd.DataFrame({"value": cut.labels, "count": count, "share": weighted / weights.sum()})
    return table[count > 0].astype({"count": int})


def _break_down(
    answers: Answers, field: object, by: Any, weight: Hashable, where: Where
) -> _Breakdown:
    specs = column_list("by", by)
    split = paired(answers, answers.find(field), specs, None)
    cuts = [split.cut(spec, bands=True) for spec in specs]
    segments = reduce(Coded.crossed, cuts, Coded.of_all(len(split.frame)))
    counter = FieldCounter(split, field, weight, where)
    # A model can be good at the tone of one code and poor at another's, so each is corrected apart.
    figures = counter.by(segments, apart=split is not answers) if specs else counter.whole
    return _Breakdown(counter, segments, [split.name_of(spec) for spec in specs], figures)


def _long_table(
    breakdown: _Breakdown, columns: dict[str, Any], *, every_value: bool = False
) -> pd.DataFrame:
    """Lay out arrays of segments by values as a DataFrame with a row for each segment and value.

    `columns` maps each column's name to its array. In each segment, the values that the schema
    lists come first, and then any others, the commonest first.
    """
    counter, segments, names, figures = breakdown
    is_listed = np.arange(len(counter.labels)) < len(counter.field.listed)
    shown = _cells_to_show(breakdown, is_listed | every_value)
    lines, values = np.nonzero(shown)
    order = np.lexsort((np.where(is_listed[values], -np.inf, -figures.count[lines, values]), lines))
    lines, values = lines[order], values[order]
    labels = [counter.labels[value] for value in values]
    index = pd.Index(labels, name=counter.field.name, dtype=object)
    if names:
        keys = [(*segments.labels[line], label) for line, label in zip(lines, labels, strict=True)]
        index = pd.MultiIndex.from_tuples(keys, names=[*names, counter.field.name])
    cells = {name: np.broadcast_to(c, shown.shape)[lines, values] for name, c in columns.items()}
    table = pd.DataFrame(cells, index).rename_axis(columns=counter.basis["note"])
    table.attrs.update(counter.basis)
    return table


def _cells_to_show(breakdown: _Breakdown, always: Any) -> Any:
    """Return a mask of the (segment, value) pairs that get a row in the table.

    A pair is shown if some row has it, or if its value is in the mask `always`.
    """
    counter, segments, names, figures = breakdown
    shown = always | (figures.count > 0)
    if counter.corrected:  # a segment can have a corrected share of a value that it was not given
        shown |= figures.count.sum(axis=0) > 0
    shown[:, 0] |= ~shown.any(axis=1)  # a segment without answers still shows its failed rows
    if names:
        present = segments.codes[counter.meets[segments.rows]]
        shown[np.setdiff1d(range(len(shown)), present)] = False
    return shown
