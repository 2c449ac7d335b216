"""Notices a rating scale that was changed part of the way through, as from 1-5 to 1-10.

A mean over both parts is on neither scale, and the change itself looks like a rise or a fall.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from toolkit.counting.answers import Answers
from toolkit.counting.statistics import Flags, Floats
from toolkit.errors import ToolkitError
from toolkit.tables import segment_period, to_dates

_SHORT_TOPS = (4, 5, 7, 10)
_DATE_NAMES = re.compile(r"date|time|created|submitted", re.IGNORECASE)
# The shorter scale needs this many rows, this share of them at its top, and hardly any above it.
_LEAST_ROWS, _LEAST_AT_TOP, _MOST_TYPING_ERRORS = 100, 0.1, 0.002
# The longer scale needs this many rows above the shorter one's top, and this share of its rows.
_LEAST_ROWS_ABOVE, _LEAST_SHARE_ABOVE = 10, 0.2
# In choosing the split, one rating above the top outweighs this many that fit the shorter scale.
_ERROR_COST = 20


class Times(NamedTuple):
    """When each row was written: `places` indexes `labels`, oldest first, and is -1 if unknown."""

    places: Any
    labels: list[Any]


class ScaleChange(NamedTuple):
    """A scale whose top went from `old_top` to `new_top`.

    Attributes:
        day: The first date, or period, on the new scale.
        is_old: The rows on the old scale. A row without a date is on neither.
        is_new: The rows on the new scale.
    """

    day: Any
    old_top: float
    new_top: float
    is_old: Flags
    is_new: Flags


def times_of(answers: Answers, over: Any) -> Iterator[Times]:
    """Yield each way to tell when the rows were written.

    `over` is None, a column of dates or of waves, or ready-made `Times`. Unless it holds dates, the
    kept columns whose names suggest a date come first, since a scale can change within a wave.
    """
    is_column = not isinstance(over, Times | None)
    if is_column and segment_period(answers.frame, answers.kept(over)[0]):
        yield from _days_in(answers, [over])
        return
    kept = [name for name in answers.frame if name not in answers.fields]
    yield from _days_in(answers, filter(_looks_like_a_date, kept))
    if is_column:
        cut = answers.cut(f"{str(over).removesuffix(':each')}:each")
        if len(cut.rows) == len(answers.frame):
            yield Times(np.where(cut.codes < len(cut.labels) - 1, cut.codes, -1), cut.labels)
    elif over:
        yield over


def _days_in(answers: Answers, columns: Iterable[Any]) -> Iterator[Times]:
    for name in columns:
        with suppress(ToolkitError):
            dates = to_dates(answers.kept(name)[1], bad_as_blank=True, days=True)
            places, days = pd.factorize(dates, sort=True)
            if len(days):
                yield Times(places, [day.date() for day in days])


def may_have_changed(ratings: Floats) -> bool:
    """Whether any rating is above 5, without which no change of scale can be detected.

    This quick test saves reading the dates of a column that only runs from 1 to 5.
    """
    return bool((ratings > _SHORT_TOPS[1]).any())


def scale_change_in(ratings: Floats, times: Times) -> ScaleChange | None:
    """Detect whether the rating scale changed over time, as from 1-5 to 1-10. None if not."""
    is_dated = times.places >= 0
    rated = is_dated & ~np.isnan(ratings)
    for top in _SHORT_TOPS:
        for is_reversed in (False, True):
            places = times.places.max() - times.places if is_reversed else times.places
            end = _end_of_short_scale(ratings[rated], places[rated], top)
            if end is None:
                continue
            short, long = is_dated & (places < end), is_dated & (places >= end)
            sides = [(short, float(top)), (long, float(np.nanmax(ratings[long])))]
            (is_old, old_top), (is_new, new_top) = sides[::-1] if is_reversed else sides
            day = times.labels[times.places[is_new & rated].min()]
            return ScaleChange(day, old_top, new_top, is_old, is_new)
    return None


def _end_of_short_scale(ratings: Floats, places: Any, top: float) -> int | None:
    """Find the time at which a scale that ended at `top` was replaced by a longer one.

    `places` numbers each rating's day or period. Returns the first number on the longer scale, or
    None if the ratings show no such change.
    """
    rows, above = np.bincount(places), np.bincount(places, ratings > top)
    if above.sum() < _LEAST_ROWS_ABOVE:
        return None
    before, errors = rows.cumsum() - rows, above.cumsum() - above
    end = int(np.argmax(np.where(above > 0, before - errors * _ERROR_COST, -1)))
    if before[end] < _LEAST_ROWS or errors[end] > _MOST_TYPING_ERRORS * before[end]:
        return None
    reaches_top = np.mean(ratings[places < end] == top) >= _LEAST_AT_TOP
    goes_beyond = np.mean(ratings[places >= end] > top) >= _LEAST_SHARE_ABOVE
    return end if reaches_top and goes_beyond and ratings.max() >= top + 2 else None


def _looks_like_a_date(name: object) -> bool:
    return bool(_DATE_NAMES.search(str(name)))
