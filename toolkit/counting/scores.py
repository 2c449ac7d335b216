"""A column of ratings as numbers: worded scales get points, and "don't know" codes are left out."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolkit.errors import ToolkitError
from toolkit.messages import Message, Option, bare
from toolkit.tables import numbers_in, scales
from toolkit.tables.scales import Points, simplified
from toolkit.tables.values import as_text, distinct_values, whole

Scale = tuple[float, float] | Mapping[str, float] | Sequence[str] | None
"""A score's lowest and highest number; or its labels, each with a number or from low to high."""
_Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]

# The numbers that survey software gives to "don't know", "refused" and "not asked".
_SHORT_CODES = (-1, -2, -7, -8, -9, 77, 88, 95, 96, 97, 98, 99)
_LONG_CODES = (-77, -88, -97, -98, -99, -998, -999, -9999, 777, 888, 997, 998, 999, 9998, 9999)
# A recognised scale is used only if it covers this share of the answers that are words.
_LEAST_RECOGNISED = 0.9
_RANGE = re.compile(r"\(?(-?[\d.]+)(?: ?(?:-|–|to|,) ?| )(-?[\d.]+)\)?")


class Scores(NamedTuple):
    """Each row's score (NaN where it has none), and sentences on how the column was read."""

    values: _Floats
    notes: list[str]


def read_scores(
    column: "pd.Series[Any]",
    scale: Scale = None,
    value_labels: Points | None = None,
    among: _Flags | None = None,
) -> Scores:
    """Turn a column of ratings into numbers.

    Args:
        column: The ratings.
        scale: The user's range, such as (1, 5), or labels. If None, the scale is detected.
        value_labels: The numbers that the file gives to the column's labels.
        among: A mask of the rows to count in the note on how many ratings were left out. The scale
            is always detected from the whole column.
    """
    name, (bounds, given) = f"“{column.name}”", _checked(scale)
    codes, cells = _distinct(column)
    rows = np.bincount(codes, minlength=len(cells))
    numbers = numbers_in(pd.Series(cells, dtype=object)).copy()
    numbers[~np.isfinite(numbers)] = np.nan
    points = given or _points(cells, numbers, rows, value_labels, bounds)
    numbers = _with_points(cells, numbers, points, only=bool(given))
    is_outside = _outside(numbers, rows, bounds) if not given else np.zeros(len(cells), bool)
    kept = np.where(is_outside, np.nan, numbers)
    is_scored = ~np.isnan(kept) & (rows > 0)
    if not is_scored.any() or (scale is None and _is_free_text(cells, rows, is_scored)):
        raise _no_scores(str(column.name), scale)
    counted = rows if among is None else np.bincount(codes[among], minlength=len(cells))
    is_left_out = np.isnan(kept) & np.array([cell is not None for cell in cells])
    notes = [
        _scale_note(name, cells, np.where(is_scored, kept, np.nan)),
        _left_out_note(name, cells, counted * is_left_out),
        _code_note(kept[is_scored], numbers[is_outside]) if scale is None else "",
        _doubt_note(name, kept[is_scored], rows[is_scored]) if scale is None else "",
    ]
    return Scores(kept[codes], [note for note in notes if note])


def net_promoter_points(ratings: _Floats, name: str, scale: Scale) -> _Floats:
    """Convert ratings from 0 to 10 into numbers whose mean is the Net Promoter Score.

    A promoter (9 or 10) gets 100, a passive (7 or 8) gets 0, and a detractor gets -100. Raises an
    error that names the column `name` if the ratings seem to be on another scale.
    """
    low, high = np.nanmin(ratings), np.nanmax(ratings)
    if low < 0 or high > 10 or (high <= 7 and scale is None):
        hint = Message(" If those are out of 10, add ", Option("scale", (0, 10)), ".")
        raise ToolkitError(
            f"A Net Promoter Score takes ratings from 0 to 10, but {name!r} runs from {low:g} to "
            f"{high:g}.",
            hint if low >= 0 and high <= 10 else "",
        )
    return np.where(np.isnan(ratings), np.nan, 100.0 * (ratings >= 9) - 100.0 * (ratings < 7))


def is_rating(column: "pd.Series[Any]", value_labels: Points | None = None) -> bool:
    """Whether most of a column's cells are numbers, or words of a recognised rating scale."""
    try:
        scores = read_scores(column, None, value_labels).values
    except ToolkitError:
        return False
    return bool(2 * np.isfinite(scores).sum() > column.notna().sum())


def parse_scale(text: str) -> Scale:
    """A scale as it is typed in the command or the workbench: `1-5`, `Cold, Warm, Hot` or JSON."""
    text = text.strip()
    try:
        if found := _RANGE.fullmatch(text):
            return whole(float(found[1])), whole(float(found[2]))
        if text.startswith(("{", "[")):
            parsed: Scale = json.loads(text)
            return parsed
    except ValueError:
        examples = '1-5, as Cold, Warm, Hot, or as {"Cold": 1, "Hot": 3}'
        raise ToolkitError("Write ", bare("scale"), f" as {examples}; not {text!r}.") from None
    return [label.strip() for label in text.split(";" if ";" in text else ",")] if text else None


def _distinct(column: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[Any]]:
    """Return each row's index into a list of the column's distinct cells, and that list.

    The cells may be of mixed types.
    """
    codes, cells = distinct_values(column)
    cells = [as_text(cell) if isinstance(cell, list | dict) else cell for cell in cells]
    places: dict[Any, int] = {}
    merged = np.array([places.setdefault(cell, len(places)) for cell in cells], np.intp)
    return merged[codes], list(places)


def _checked(scale: Any) -> tuple[tuple[float, float] | None, dict[str, float]]:
    """Validate the user's `scale`, and return it as a pair of (range, numbers by label).

    A range such as (1, 5) gives ((1, 5), {}). Labels such as ["Cold", "Hot"] give None, and a dict
    of each label's number.
    """
    if scale is None:
        return None, {}
    if not isinstance(scale, list | tuple) or not all(map(scales.is_number, scale)):
        return None, scales.points_from(scale, "scale")
    if len(scale) != 2 or scale[0] >= scale[1]:
        raise ToolkitError(
            "Give the lowest and then the highest score, as in ", Option("scale", (1, 5)), "."
        )
    return (scale[0], scale[1]), {}


def _points(
    cells: list[Any],
    numbers: _Floats,
    rows: NDArray[np.intp],
    value_labels: Points | None,
    bounds: tuple[float, float] | None,
) -> Points:
    """Return the points for ratings given in words, from the file's labels or a known scale."""
    words = {
        cell: count
        for cell, number, count in zip(cells, numbers, rows, strict=True)
        if isinstance(cell, str) and np.isnan(number) and not scales.is_no_opinion(cell)
    }
    known = {simplified(label): number for label, number in (value_labels or {}).items()}
    if labelled := {label: known[text] for label in words if (text := simplified(label)) in known}:
        return labelled
    if numbered := scales.numbered_points(words):
        return numbered
    worded = scales.worded_points(words)
    if sum(words[label] for label in worded) < _LEAST_RECOGNISED * sum(words.values()):
        return {}
    plain = ~np.isnan(numbers) & ~_outside(numbers, rows, bounds)
    if not plain.any():
        return worded
    if bounds:
        return scales.labelled_ends(worded, [bounds[0] + 1, bounds[1] - 1])
    is_whole_scale = numbers[plain].min() in (1, 2) and numbers[plain].max() in (3, 4, 5, 6, 9)
    return scales.labelled_ends(worded, numbers[plain].tolist()) if is_whole_scale else {}


def _with_points(cells: list[Any], numbers: _Floats, points: Points, only: bool) -> _Floats:
    """Return each cell's score, taken from `points` if the cell is a label and else from `numbers`.

    With `only`, the points define the scale, and a plain number outside their range is dropped.
    """
    if not points:
        return numbers
    if only:
        is_inside = (numbers >= min(points.values())) & (numbers <= max(points.values()))
        numbers = np.where(is_inside, numbers, np.nan)
    by_text = {simplified(label): number for label, number in points.items()}
    pairs = zip(cells, numbers, strict=True)
    return np.array([by_text.get(simplified(c), n) if c is not None else n for c, n in pairs])


def _outside(
    numbers: _Floats, rows: NDArray[np.intp], bounds: tuple[float, float] | None
) -> _Flags:
    """Return a mask of the `numbers` that are not real ratings.

    With `bounds`, they are those outside that range. Without, they are the numbers that look like
    survey codes for "don't know", such as 99 on a scale from 1 to 5. `rows` says how many rows have
    each number.
    """
    if bounds:
        return (numbers < bounds[0]) | (numbers > bounds[1])
    is_given = ~np.isnan(numbers) & (rows > 0)
    for top, codes in (
        (5, (8, 9, *_SHORT_CODES, *_LONG_CODES)),
        (11, (*_SHORT_CODES, *_LONG_CODES)),
        (120, (-1, *_LONG_CODES)),
    ):
        is_code = np.isin(numbers, codes)
        is_rating = is_given & (numbers >= 0) & (numbers <= top)
        strays = numbers[is_given & ~is_code & ~is_rating]
        typing_errors = rows[is_given & ~is_code & ~is_rating].sum()
        # Neighbours such as a 6 or a 7 show that the scale is longer, however rare they are.
        if (abs(strays) <= 2 * top).any() or typing_errors > 0.02 * rows[is_given].sum():
            continue
        # A scale from -2 to 2 has no codes, and in a few rows a 9 may well be out of 10.
        if is_rating.sum() > 1 and numbers[is_rating].max() >= 3:
            is_enough = rows[is_rating].sum() >= 20
            return is_code if is_enough else is_code & (abs(numbers) > 10)
    return np.zeros(len(numbers), bool)


def _is_free_text(cells: list[Any], rows: NDArray[np.intp], is_scored: _Flags) -> bool:
    """Whether a column is free text, in which only a few cells could be read as a rating.

    `cells` are its distinct cells, `rows` their counts, and `is_scored` marks those so read.
    """
    return len(cells) > 50 and bool(rows[is_scored].sum() < 0.1 * len(cells))


def _no_scores(name: str, scale: Scale) -> ToolkitError:
    if scale is not None:
        return ToolkitError(f"No value of the score {name!r} is on the ", bare("scale"), " given.")
    return ToolkitError(
        f"The score {name!r} holds no numbers, and no scale that Rowsight knows. Name a column of "
        "ratings, or list this one's answers from low to high in ",
        Option("scale"),
        ".",
    )


def _scale_note(name: str, cells: list[Any], numbers: _Floats) -> str:
    """Return a sentence that says how worded ratings were scored, or "" if none is needed."""
    points = {
        simplified(cell): (number, cell.strip())
        for cell, number in zip(cells, numbers.tolist(), strict=True)
        if isinstance(cell, str) and not np.isnan(number) and f"{abs(number):g}" not in cell
        if re.search(r"[^\W\d]", cell)
    }
    steps = [f"{label} = {number:g}" for number, label in sorted(points.values())]
    shown = steps if len(steps) <= 7 else [*steps[:3], "…", *steps[-3:]]
    return f"{name} is scored as {', '.join(shown)}." if steps else ""


def _left_out_note(name: str, cells: list[Any], rows: NDArray[np.intp]) -> str:
    commonest = [at for at in np.argsort(-rows, kind="stable")[:4] if rows[at]]
    if not commonest:
        return ""
    shown = [f"“{cells[at][:30]}”" if isinstance(cells[at], str) else cells[at] for at in commonest]
    values = " or ".join(map(str, shown[:3])) + " or the like" * (len(shown) > 3)
    count = f"{rows.sum():,} row{'s' * bool(rows.sum() > 1)}"
    return f"The averages of {name} leave out {count} where it is {values}."


def _code_note(scores: _Floats, codes: _Floats) -> str:
    if not len(codes):
        return ""
    listed = " and ".join(f"{code:g}" for code in np.unique(codes))
    low, high = (whole(float(end)) for end in (min(*scores, *codes), max(*scores, *codes)))
    return Message(
        f"The other scores run from {scores.min():g} to {scores.max():g}, so {listed} "
        f"{'are taken as codes' if ' ' in listed else 'is taken as a code'} for no answer. To "
        "count every number, use ",
        Option("scale", (low, high)),
        ".",
    )


def _doubt_note(name: str, scores: _Floats, rows: NDArray[np.intp]) -> str:
    """Return a warning if the highest score lies far above the others, or else "".

    An example is a 50 among ratings from 1 to 5, which may be a typing error but is counted.
    """
    *lower, highest = np.unique(scores).tolist()
    if len(lower) < 3 or lower[-1] > 10 or lower[0] < 0:
        return ""
    is_nine_after_seven = (lower[-1], highest) == (7, 9) and lower[0] == 1
    is_far = highest > 2 * lower[-1] and rows[scores == highest].sum() < rows.sum() / 2
    if not (is_nine_after_seven or is_far):
        return ""
    return Message(
        f"{name} runs from {lower[0]:g} to {lower[-1]:g}, and also has {highest:g}, which is "
        "counted as a score. If it is a code or a typing error, use ",
        Option("scale", (whole(lower[0]), whole(lower[-1]))),
        ".",
    )
