"""Converts a result to the variables (columns) of an SPSS file, with one case for each row."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from toolkit.counting import Variable
from toolkit.counting.scores import is_rating, read_scores
from toolkit.errors import ToolkitError
from toolkit.reporting.exports import final_columns, indicators_of
from toolkit.reporting.names import words
from toolkit.reporting.summary import Summary
from toolkit.run import NON_ANSWER_STATUS
from toolkit.tables import SpssVariable, holds_dates, in_order, matching_names, segment, to_dates
from toolkit.tables.scales import Points, is_no_opinion, is_number, simplified
from toolkit.tables.spss_writing import LONGEST_VALUE_LABEL

_STATUSES = {
    "done": "Answered",
    NON_ANSWER_STATUS: "Non-answer",
    "skipped": "Blank",
    "error": "Failed",
    "pending": "Pending",
}
_YES_NO = {0.0: "No", 1.0: "Yes"}
_MOST_CATEGORIES = 200


def variables(summary: Summary) -> list[SpssVariable]:
    """Return a result's SPSS variables: the row number, the kept input columns and the answers."""
    run = summary.run
    name = "group_number" if run.analysis.group_by else "row_number"
    number = SpssVariable(name, pd.Series(run.numbers), measure="nominal")
    return [number, *kept_variables(summary), *answer_variables(summary)]


def kept_variables(summary: Summary) -> list[SpssVariable]:
    """Return an SPSS variable for each input column that was copied into the result.

    Rating scales and categories are stored as numbers with value labels.
    """
    run, answers = summary.run, summary.answers
    labels = list(run.kept.values())
    if run.analysis.group_by:  # a group has no kept cells but its keys and its size
        labels = list(run.frame.loc[:, "group_number":"group_size"])[1:]
    found = []
    for label in labels:
        column = run.frame[label]
        is_text = bool(matching_names(label, run.analysis.columns))
        variable = SpssVariable(str(label), column, summary.labels.get(label, ""))
        found.append(variable if is_text else _typed(variable, answers.value_labels_of(column)))
    return found


def answer_variables(summary: Summary, prefix: str = "") -> list[SpssVariable]:
    """Return SPSS variables for the rows' status, their answers, and a 0/1 flag for each code.

    The answers include people's corrections.

    Args:
        summary: The result.
        prefix: Text to put before every name and label, such as the name of one of two questions.
    """
    answers = summary.answers
    status = answers.frame["status"].map(_STATUSES)
    found = [_labelled(SpssVariable("status", status, "Status"), _numbered(_STATUSES.values()))]
    for name, cells in final_columns(summary).items():
        found.append(_answer(str(name), cells, answers.paths.get(str(name))))
    for name in answers.listed:
        found += _indicators(summary, answers.paths[name])
    lead = f"{prefix.strip(' _.')}: " if prefix else ""
    return [replace(each, name=prefix + each.name, label=lead + each.label) for each in found]


def _answer(name: str, cells: "pd.Series[Any]", field: Variable | None) -> SpssVariable:
    variable = SpssVariable(name, cells, words(name))
    if not field or field.several or not field.listed:
        return variable
    if field.spec["type"] == "boolean":
        return replace(variable, value_labels=_YES_NO, measure="nominal")
    if all(map(is_number, field.listed)):
        return replace(variable, measure="ordinal")
    return _labelled(variable, _numbered(field.listed))


def _indicators(summary: Summary, field: Variable) -> Iterator[SpssVariable]:
    if field.spec["type"] == "boolean" and not field.several:
        return  # its own variable is 0 or 1 already
    ones = indicators_of(summary.answers, field.name)
    stem = field.name.replace(".code", "") if field.part == "code" else field.name
    title = words(stem.replace(":net", " (net)"))
    for value, (_, cells) in zip(field.listed, ones.items(), strict=True):
        name = f"{stem.replace('.', '_')} {value}"
        yield SpssVariable(name, cells, f"{title}: {value}", _YES_NO, "nominal")


def _typed(variable: SpssVariable, known: Points | None) -> SpssVariable:
    """Give an input column's SPSS variable the right type: yes/no, rating scale, date or category.

    `known` maps value labels to numbers, if the input file had them. A column that fits none of
    these types is returned unchanged.
    """
    column = variable.cells
    if column.dtype.kind in "iufMm" and not known:
        return variable
    # As the figures read it: "4" is 4, and stray spaces make no new value.
    cleaned = replace(variable, cells=segment(column.to_frame("cells"), "cells"))
    values = cleaned.cells.dropna().unique().tolist()
    texts = [value for value in values if isinstance(value, str)]
    if values and all(isinstance(value, bool) for value in values):
        return replace(variable, value_labels=_YES_NO, measure="nominal")
    if known:
        return _on_scale(cleaned, values, known)
    if holds_dates(column):
        with suppress(ToolkitError):  # a column that has other texts too stays as it is
            return replace(variable, cells=to_dates(column))
    if not 0 < len(texts) <= _MOST_CATEGORIES or not all(map(_can_be_a_label, texts)):
        return variable
    if texts != values and all(map(is_no_opinion, texts)):
        return replace(_on_scale(cleaned, values, {}), measure="scale")
    if points := _recognised_scale(values):
        return _on_scale(cleaned, values, points)
    are_categories = texts == values and 2 * len(values) <= cleaned.cells.count()
    return _labelled(cleaned, _numbered(in_order(texts))) if are_categories else variable


def _recognised_scale(values: list[Any]) -> Points:
    """Map the words of a rating scale, such as "Agree" and "Disagree", to their numeric scores.

    Returns {} if the values are not a recognised scale, or if two different words have the same
    score.
    """
    cells = pd.Series([value for value in values if not is_no_opinion(value)], dtype=object)
    if not is_rating(cells):
        return {}
    scores = dict(zip(cells, read_scores(cells).values.tolist(), strict=True))
    if np.isnan([*scores.values()]).any() or len({*scores.values()}) < len(
        {*map(simplified, cells)}
    ):
        return {}
    return {value: score for value, score in scores.items() if isinstance(value, str)}


def _on_scale(variable: SpssVariable, values: list[Any], points: Points) -> SpssVariable:
    """Convert an SPSS variable of scale labels to numbers with value labels.

    `points` maps each label to its number, and `values` are the distinct values in the column. Any
    other text, such as "Don't know", gets a code from 99 up that is declared as missing.
    """
    by_text = {simplified(label): number for label, number in points.items()}
    numbers = {v: by_text.get(simplified(v), v if is_number(v) else None) for v in values}
    highest = max([*points.values(), *(n for n in numbers.values() if n is not None)])
    first_code = next(10**digits - 1 for digits in count(2) if 10**digits - 1 > highest)
    codes = _numbered(in_order([v for v in values if numbers[v] is None]), first_code)
    is_ordered = any(map(is_number, values)) or _recognised_scale(values)
    return replace(
        variable,
        cells=variable.cells.map(numbers | codes).astype(float),
        value_labels={number: str(label) for label, number in {**points, **codes}.items()},
        measure="ordinal" if is_ordered else "nominal",
        missing=(first_code, max(codes.values())) if codes else None,
    )


def _labelled(variable: SpssVariable, numbers: Mapping[Any, float]) -> SpssVariable:
    return replace(
        variable,
        cells=variable.cells.map(numbers).astype(float),
        value_labels={number: str(value) for value, number in numbers.items()},
        measure="nominal",
    )


def _numbered(values: Iterable[Any], first: int = 1) -> dict[Any, float]:
    return {value: number for number, value in enumerate(values, first)}


def _can_be_a_label(text: str) -> bool:
    """Whether a text can be an SPSS value label: short enough, and not an id such as "007"."""
    return not text.isdigit() and len(text.encode("utf-8")) <= LONGEST_VALUE_LABEL
