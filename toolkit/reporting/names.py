"""How columns, values and periods are written for a reader."""

import re
from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from typing import Any

import pandas as pd

from toolkit import counting
from toolkit.counting import Where
from toolkit.reporting.brief import Sentence
from toolkit.text.markup import without_markup

SIGNS = {"higher": "▲", "lower": "▼", "": ""}


def words(name: object, within: bool = False) -> str:
    """Turn the name of a field or column into words for display.

    For example, `sentiment_label` becomes "Sentiment", and `date:month` becomes "Month".

    Args:
        name: The name of the field or column.
        within: Whether it stands within a sentence, where it gets no capital letter.
    """
    text = re.sub(r"^(answer|source|mentions)\.|_(label|name)$", "", plain(name))
    text = re.sub(r"^.*:(?=(net|day|week|month|quarter|year)\??$)|:each$|\?$", "", text)
    text = " ".join(re.sub(r"_|\.(?=\w)", " ", text).split()) or str(name)
    return text if within else text[:1].upper() + text[1:]


def heading(column: Hashable, labels: Mapping[Any, str] | None) -> str:
    """Return the text that names a column within a heading.

    That is its survey question from `labels`, in quotation marks, or else its name in plain words.
    """
    label = (labels or {}).get(column, column)
    return words(column, within=True) if label == column else f"“{plain(label)}”"


def value_name(value: object) -> str:
    """Format an answer's value for display. True and False become "Yes" and "No"."""
    return ("Yes" if value else "No") if isinstance(value, bool) else str(value)


def period_name(label: object) -> str:
    """Format a period's label for display, such as "2024-03" as "March 2024".

    Weeks and quarters are spelled out too. Any other label is returned as a string, unchanged.
    """
    month = re.fullmatch(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])", str(label))
    if month and int(month[2]) != (int(month[1]) + 1) % 100:  # 2011-12 may be a school year
        return f"{pd.Timestamp(int(month[1]), int(month[2]), 1).month_name()} {month[1]}"
    week = re.sub(r"^(\d{4})-W0?(\d+)$", r"week \2 of \1", str(label))
    return re.sub(r"^(\d{4})-(Q[1-4])$", r"\2 \1", week)


def periods_name(labels: Sequence[Any], column: Hashable, unit: str | None) -> str:
    """Name the span of consecutive periods in `labels`, such as "January to June 2024".

    One period gives a name such as "March 2024". Bare numbers get the column's name, as in "wave 3
    to wave 5".
    """
    first, last = (_one_period(label, column, unit) for label in (labels[0], labels[-1]))
    if len(labels) == 1:
        return first
    if unit in ("day", "month", "quarter") and first[-4:] == last[-4:]:
        first = first[:-5]
    return f"{first} to {last}"


def day_name(day: date) -> str:
    return f"{day.day} {pd.Timestamp(2000, day.month, 1).month_name()} {day.year}"


def counted(number: float, noun: str) -> str:
    """A number with its noun, as in "1 row" and "1,200 rows"."""
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"


def series(items: Sequence[str], most: int = 5) -> str:
    """Join items into a phrase such as "a, b and c".

    If there are more than `most`, the rest are only counted, as in "a, b and 4 more".
    """
    return str(listed(items, most))


def listed(items: Sequence[str | Sentence], most: int = 5) -> Sentence:
    """Join items into a `Sentence` such as "a, b and c", keeping any `Name` parts marked.

    If there are more than `most`, the rest are only counted, as in "a, b and 4 more".
    """
    *first, last = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    commas = [part for item in first for part in (", ", item)][1:]
    return Sentence.of(*commas, " and " * bool(first), last)


def plain(heading: object) -> str:
    """A column's heading or survey question, without the HTML that survey tools leave in it."""
    return one_line(without_markup(str(heading)).text)


def one_line(label: object) -> str:
    return " ".join(str(label).split())


def scope_of(weight: Hashable, where: Where) -> list[str]:
    """Return phrases that describe a row filter and a weight column, for a footnote.

    An example is "only where region is North". The list is empty if there is neither.
    """
    parts = [
        f"only where {words(name, True)} is {_alternatives(values)}"
        for name, values in (where or {}).items()
    ]
    return parts + [f"weighted by {weight}, with effective bases"] * (weight is not None)


def _one_period(label: Any, column: Hashable, unit: str | None) -> str:
    """Format a period for a sentence. A bare number gets its column's name, as in "wave 3"."""
    if unit == "day":
        return day_name(date.fromisoformat(label))
    if unit == "month":
        return f"{pd.Timestamp(2000, int(label[-2:]), 1).month_name()} {label[:-3]}"
    name, kind = period_name(label), words(column, within=True)
    return name if unit or "-" in name or any(map(str.isalpha, name)) else f"{kind} {name}"


def _alternatives(values: object) -> str:
    return " or ".join("blank" if one is None else str(one) for one in counting.several(values))
